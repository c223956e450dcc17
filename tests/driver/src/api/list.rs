//! The life of command lists, and their getters.

use std::sync::Mutex;

use ze_sys::*;

use super::queue::start_engine;
use super::synchronize;
use crate::context::Context;
use crate::device::{Device, Group};
use crate::ffi::*;
use crate::list::{List, Mode, Recording, Regular};
use crate::{graph, lock};

/// Intel's driver waits without limit, but a test must be able to end with work blocked.
const DESTROY_TIMEOUT_NS: u64 = 2_000_000_000;

entry_points!(
    fn zeCommandListCreate(
        context: Handle<Context>,
        device: Handle<Device>,
        desc: In<ze_command_list_desc_t>,
        list: Out<Handle<List>>,
    ) -> Status {
        let (context, device) = (context.get()?, device.get()?);
        let &ze_command_list_desc_t { flags, commandQueueGroupOrdinal: ordinal, .. } =
            desc.get()?;
        defined(flags, 0x3f)?;
        let group = Group::from_ordinal(ordinal)?;
        let is_mutable = desc.extension::<ze_mutable_command_list_exp_desc_t>().is_some();
        let regular = Regular { flags, is_mutable, recording: Mutex::default() };
        list.set_with(|| {
            Ok(Handle::give(List::regular(context.share(), device.share(), group, regular)))
        })
    }

    fn zeCommandListCreateImmediate(
        context: Handle<Context>,
        device: Handle<Device>,
        desc: In<ze_command_queue_desc_t>,
        list: Out<Handle<List>>,
    ) -> Status {
        let (context, device) = (context.get()?, device.get()?);
        list.set_with(|| {
            let engine = start_engine(device, &desc)?;
            Ok(Handle::give(List::immediate(context.share(), device.share(), engine)))
        })
    }

    fn zeCommandListCreateCloneExp(list: Handle<List>, clone: Out<Handle<List>>) -> Status {
        let list = list.get()?;
        let original = list.as_regular()?;
        let recording = lock(&original.recording).clone();
        let is_cloneable = original.flags & ZE_COMMAND_LIST_FLAG_EXP_CLONEABLE != 0;
        require(is_cloneable && recording.is_closed, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        let regular = Regular { recording: Mutex::new(recording), ..*original };
        let (context, device) = (list.context.clone(), list.device.clone());
        clone.set_with(|| Ok(Handle::give(List::regular(context, device, list.group, regular))))
    }

    fn zeCommandListDestroy(list: Handle<List>) -> Status {
        let list = list.destroy()?;
        match &list.mode {
            Mode::Immediate(engine) => {
                engine.wait_idle(DESTROY_TIMEOUT_NS);
                engine.stop();
            }
            Mode::Regular(regular) => {
                list.origin.mark_destroyed();
                *lock(&regular.recording) = Recording::default();
            }
        }
        Ok(())
    }

    fn zeCommandListClose(list: Handle<List>) -> Status {
        if let Mode::Regular(regular) = &list.get()?.mode {
            lock(&regular.recording).is_closed = true;
        }
        Ok(())
    }

    fn zeCommandListReset(list: Handle<List>) -> Status {
        let list = list.get()?;
        if let Mode::Regular(regular) = &list.mode {
            list.origin.mark_changed();
            *lock(&regular.recording) = Recording::default();
        }
        Ok(())
    }

    fn zeCommandListHostSynchronize(list: Handle<List>, timeout: u64) -> Status {
        let list = list.get()?;
        let engine = list.engine()?;
        require(graph::capture_of(list).is_none(), ZE_RESULT_ERROR_GRAPH_CAPTURE_UNSUPPORTED)?;
        synchronize("zeCommandListHostSynchronize", timeout, |timeout| engine.wait_idle(timeout))
    }

    fn zeCommandListGetDeviceHandle(list: Handle<List>, device: Out<Handle<Device>>) -> Status {
        device.set(list.get()?.device.handle())
    }

    fn zeCommandListGetContextHandle(list: Handle<List>, context: Out<Handle<Context>>) -> Status {
        context.set(list.get()?.context.handle())
    }

    fn zeCommandListGetOrdinal(list: Handle<List>, ordinal: Out<u32>) -> Status {
        ordinal.set(list.get()?.group as u32)
    }

    fn zeCommandListGetFlags(list: Handle<List>, flags: Out<ze_command_list_flags_t>) -> Status {
        let list = list.get()?;
        flags.set(match &list.mode {
            Mode::Regular(regular) => regular.flags,
            Mode::Immediate(_) if list.origin.in_order => ZE_COMMAND_LIST_FLAG_IN_ORDER,
            Mode::Immediate(_) => 0,
        })
    }

    fn zeCommandListIsImmediate(list: Handle<List>, is_immediate: Out<ze_bool_t>) -> Status {
        is_immediate.set(list.get()?.engine().is_ok().into())
    }

    fn zeCommandListIsMutableExp(list: Handle<List>, is_mutable: Out<ze_bool_t>) -> Status {
        is_mutable.set(list.get()?.as_regular().is_ok_and(|regular| regular.is_mutable).into())
    }

    fn zeCommandListImmediateGetIndex(list: Handle<List>, index: Out<u32>) -> Status {
        index.set(list.get()?.engine()?.settings.index)
    }

    fn zeCommandListImmediateGetFlags(
        list: Handle<List>,
        flags: Out<ze_command_queue_flags_t>,
    ) -> Status {
        flags.set(list.get()?.engine()?.settings.flags)
    }

    fn zeCommandListImmediateGetMode(
        list: Handle<List>,
        mode: Out<ze_command_queue_mode_t>,
    ) -> Status {
        mode.set(list.get()?.engine()?.settings.mode)
    }

    fn zeCommandListImmediateGetPriority(
        list: Handle<List>,
        priority: Out<ze_command_queue_priority_t>,
    ) -> Status {
        priority.set(list.get()?.engine()?.settings.priority)
    }
);
