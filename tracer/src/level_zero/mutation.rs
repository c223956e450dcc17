//! Keeps a list's steps true when the program changes commands that it has recorded.

use std::ffi::c_void;
use std::sync::Arc;

use xputrace_format::UntimedReason;
use ze_sys::*;

use super::lists::Step;
use super::{State, with_state};
use crate::Handle;
use crate::arrays::elements;
use crate::ze::succeeded;

pub fn id_taken(list: Handle, id: u64) {
    with_state(|state, _| state.recording(list).map(|recording| recording.next_id = Some(id)));
}

pub unsafe fn kernels_changed(list: Handle, count: u32, ids: *const u64, kernels: *const Handle) {
    with_state(|state, _| {
        // SAFETY: the call succeeded.
        for (&id, kernel) in unsafe { elements(ids, count).iter().zip(elements(kernels, count)) } {
            if let (Some(kernel), Some(Step::Work(job, _))) =
                (state.kernels.get(kernel).copied(), state.step(list, id))
            {
                (job.label, job.size.group_size) = (kernel.label, kernel.group_size);
            }
        }
        Some(())
    });
}

/// `call` takes the event. A command that loses the program's gets one of ours.
pub fn change_event(list: Handle, id: u64, event: Handle, call: impl Fn(u64) -> u64) -> u64 {
    let own = with_state(|state, _| {
        let traits = state.lists.get(&list).filter(|_| event == Handle::NULL)?.traits;
        matches!(state.step(list, id)?, Step::Work(_, Ok(_)))
            .then(|| state.own_event(traits, None))?
    });
    let (event, result) = match own.map(|own| (own, call(own.0 as u64))) {
        Some((own, result)) if succeeded(result) => (own, result),
        _ => (event, call(event.0 as u64)),
    };
    with_state(|state, _| {
        let source = state.has_stamps(event).then_some(event).ok_or(UntimedReason::WouldInterfere);
        let step = state.step(list, id).filter(|_| succeeded(result))?;
        let old @ Step::Work(job, _) = *step else {
            return None;
        };
        *step = Step::Work(job, source);
        state.release_events(&[old]);
        Some(())
    });
    result
}

pub unsafe fn commands_changed(list: Handle, desc: *const c_void) {
    with_state(|state, _| {
        // SAFETY: the call succeeded, so the driver has followed this chain, by the same types.
        unsafe {
            let mut link = desc.cast::<ze_base_desc_t>();
            while let Some(base) = link.as_ref() {
                if base.stype == ZE_STRUCTURE_TYPE_MUTABLE_GROUP_COUNT_EXP_DESC {
                    let change = &*link.cast::<ze_mutable_group_count_exp_desc_t>();
                    if let Some(Step::Work(job, _)) = state.step(list, change.commandId) {
                        job.size.groups = *change.pGroupCount.cast::<[u32; 3]>().as_ref()?;
                    }
                } else if base.stype == ZE_STRUCTURE_TYPE_MUTABLE_GROUP_SIZE_EXP_DESC {
                    let change = &*link.cast::<ze_mutable_group_size_exp_desc_t>();
                    if let Some(Step::Work(job, _)) = state.step(list, change.commandId) {
                        job.size.group_size =
                            [change.groupSizeX, change.groupSizeY, change.groupSizeZ];
                    }
                }
                link = base.pNext.cast();
            }
        }
        Some(())
    });
}

impl State {
    fn step(&mut self, list: Handle, id: u64) -> Option<&mut Step> {
        let recording = self.recording(list)?;
        Arc::make_mut(&mut recording.steps).get_mut(*recording.ids.get(&id)?)
    }
}
