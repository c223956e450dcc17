//! Changing the commands of a recorded list.

use std::sync::Arc;

use ze_sys::*;

use super::append::observe;
use super::launch::direct;
use crate::command::{Command, Operation};
use crate::event::{Event, EventUse};
use crate::ffi::*;
use crate::kernel::{Kernel, checked_group_size};
use crate::launch::Launch;
use crate::list::{List, MutableCommand};
use crate::{lock, npu};

const INVALID: ze_result_t = ZE_RESULT_ERROR_INVALID_ARGUMENT;

/// What flags of 0 stand for.
const DEFAULT: ze_mutable_command_exp_flags_t = ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS
    | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT
    | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE
    | ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET
    | ZE_MUTABLE_COMMAND_EXP_FLAG_SIGNAL_EVENT
    | ZE_MUTABLE_COMMAND_EXP_FLAG_WAIT_EVENTS;
pub const SUPPORTED: ze_mutable_command_exp_flags_t =
    DEFAULT | ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION;

/// The id belongs to whatever is appended next, as the specification says.
fn next_id(
    list: &Object<List>,
    flags: ze_mutable_command_exp_flags_t,
    kernels: Vec<Ref<Kernel>>,
) -> Status<u64> {
    if npu::is_npu() {
        return npu::next_command_id(list);
    }
    defined(flags, 0xff)?;
    require(flags & !SUPPORTED == 0, ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION)?;
    require(list.as_regular()?.is_mutable, INVALID)?;
    let mut recording = list.open_recording()?;
    let index = recording.commands.len();
    let allowed = if flags == 0 { DEFAULT } else { flags };
    recording.mutable_commands.push(MutableCommand { index, allowed, kernels });
    Ok(recording.mutable_commands.len() as u64)
}

/// Changes one command, after which the list has to be closed again.
fn update(
    list: &List,
    id: u64,
    aspect: ze_mutable_command_exp_flags_t,
    change: impl FnOnce(&mut Command, &MutableCommand) -> Status,
) -> Status {
    let recording = &mut *lock(&list.as_regular()?.recording);
    let mutable = recording.mutable_commands.get(id.wrapping_sub(1) as usize).ok_or(INVALID)?;
    require(mutable.allowed & aspect != 0, INVALID)?;
    change(Arc::make_mut(&mut recording.commands).get_mut(mutable.index).ok_or(INVALID)?, mutable)?;
    recording.is_closed = false;
    list.origin.mark_changed();
    Ok(())
}

fn launch_of(command: &mut Command) -> Status<&mut Launch> {
    match &mut command.operation {
        Operation::Launch(launch) => Ok(launch),
        _ => Err(INVALID),
    }
}

fn update_argument(list: &List, desc: ze_mutable_kernel_argument_exp_desc_t) -> Status {
    // SAFETY: a field of one of this call's descriptors.
    let value = unsafe { In::field(desc.pArgValue) };
    update(list, desc.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS, |command, _| {
        let launch = launch_of(command)?;
        if let Some(bits) = launch.kernel.decode_argument(desc.argIndex, desc.argSize, &value)? {
            launch.set_argument(desc.argIndex as usize, bits);
        }
        Ok(())
    })
}

fn update_group_count(list: &List, desc: ze_mutable_group_count_exp_desc_t) -> Status {
    // SAFETY: a field of one of this call's descriptors.
    let groups = direct(unsafe { In::field(desc.pGroupCount) }.get()?);
    update(list, desc.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT, |command, _| {
        launch_of(command).map(|launch| launch.groups = groups)
    })
}

fn update_group_size(list: &List, desc: ze_mutable_group_size_exp_desc_t) -> Status {
    let size = checked_group_size([desc.groupSizeX, desc.groupSizeY, desc.groupSizeZ])?;
    update(list, desc.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE, |command, _| {
        launch_of(command).map(|launch| launch.group_size = size)
    })
}

fn update_global_offset(list: &List, desc: ze_mutable_global_offset_exp_desc_t) -> Status {
    update(list, desc.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET, |command, _| {
        launch_of(command).map(|launch| launch.global_offset = desc.offsetX)
    })
}

fn update_kernel(list: &List, id: u64, kernel: &Object<Kernel>) -> Status {
    update(list, id, ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION, |command, mutable| {
        let was_announced = mutable.kernels.iter().any(|announced| announced.is(kernel));
        require(was_announced, ZE_RESULT_ERROR_INVALID_KERNEL_HANDLE)?;
        launch_of(command).map(|launch| *launch = Launch::new(kernel, launch.groups.clone()))
    })
}

entry_points!(
    fn zeCommandListGetNextCommandIdExp(
        list: Handle<List>,
        desc: In<ze_mutable_command_id_exp_desc_t>,
        id: Out<u64>,
    ) -> Status {
        let (list, desc) = (list.get()?, desc.get()?);
        id.set_with(|| next_id(list, desc.flags, Vec::new()))
    }

    fn zeCommandListGetNextCommandIdWithKernelsExp(
        list: Handle<List>,
        desc: In<ze_mutable_command_id_exp_desc_t>,
        count: u32,
        kernels: In<Handle<Kernel>>,
        id: Out<u64>,
    ) -> Status {
        let (list, desc) = (list.get()?, desc.get()?);
        let kernels =
            kernels.slice(count as usize)?.iter().map(|kernel| kernel.get().map(Object::share));
        id.set_with(|| next_id(list, desc.flags, kernels.collect::<Status<_>>()?))
    }

    fn zeCommandListUpdateMutableCommandsExp(
        list: Handle<List>,
        desc: In<ze_mutable_commands_exp_desc_t>,
    ) -> Status {
        let list = list.get()?;
        desc.get()?;
        if npu::is_npu() {
            return npu::update_commands(list, &desc);
        }
        desc.chain().try_for_each(|link| {
            None.or_else(|| Some(update_argument(list, link.read()?)))
                .or_else(|| Some(update_group_count(list, link.read()?)))
                .or_else(|| Some(update_group_size(list, link.read()?)))
                .or_else(|| Some(update_global_offset(list, link.read()?)))
                .unwrap_or(Err(INVALID))
        })
    }

    fn zeCommandListUpdateMutableCommandSignalEventExp(
        list: Handle<List>,
        id: u64,
        event: Handle<Event>,
    ) -> Status {
        let (list, event) = (list.get()?, event.optional()?);
        update(list, id, ZE_MUTABLE_COMMAND_EXP_FLAG_SIGNAL_EVENT, |command, _| {
            // The command was encoded for one type of event, and has no room for another.
            let encoding = |event: &Object<Event>| (event.timestamps, event.is_counter_based());
            let old = command.signal.as_ref().ok_or(INVALID)?;
            if let Some(event) = event {
                require(encoding(event) == encoding(&old.event), INVALID)?;
                list.check_signal(event)?;
            }
            command.signal = event.map(EventUse::signalling);
            Ok(())
        })
    }

    fn zeCommandListUpdateMutableCommandWaitEventsExp(
        list: Handle<List>,
        id: u64,
        count: u32,
        events: In<Handle<Event>>,
    ) -> Status {
        let (list, waits) = (list.get()?, observe(count, &events)?);
        update(list, id, ZE_MUTABLE_COMMAND_EXP_FLAG_WAIT_EVENTS, |command, _| {
            require(waits.len() == command.waits.len(), INVALID)?;
            command.waits = waits;
            Ok(())
        })
    }

    fn zeCommandListUpdateMutableCommandKernelsExp(
        list: Handle<List>,
        count: u32,
        ids: In<u64>,
        kernels: In<Handle<Kernel>>,
    ) -> Status {
        let list = list.get()?;
        let mut updates = ids.slice(count as usize)?.iter().zip(kernels.slice(count as usize)?);
        updates.try_for_each(|(&id, kernel)| update_kernel(list, id, kernel.get()?))
    }
);
