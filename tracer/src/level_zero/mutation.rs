//! Keeps a list's steps true when the program changes commands that it has recorded.

use std::ffi::c_void;

use xputrace_format::UntimedReason;
use ze_sys::*;

use super::lists::Step;
use super::{State, slice, with_state};
use crate::Handle;

pub fn id_taken(list: Handle, id: u64) {
    with_state(|state, _| state.recording(list).map(|recording| recording.next_id = Some(id)));
}

pub unsafe fn kernels_changed(list: Handle, count: u32, ids: *const u64, kernels: *const Handle) {
    with_state(|state, _| {
        // SAFETY: the call succeeded.
        for (&id, kernel) in unsafe { slice(ids, count).iter().zip(slice(kernels, count)) } {
            if let (Some(kernel), Some(Step::Work(job, _))) =
                (state.kernels.get(kernel).copied(), state.step(list, id))
            {
                job.label = kernel.label;
            }
        }
        Some(())
    });
}

pub fn event_changed(list: Handle, id: u64, event: Handle) {
    with_state(|state, _| {
        let source =
            if state.has_stamps(event) { Ok(event) } else { Err(UntimedReason::WouldInterfere) };
        let step = state.step(list, id)?;
        let old @ Step::Work(job, _) = *step else {
            return None;
        };
        *step = Step::Work(job, source);
        state.release_events(&[old]);
        Some(())
    });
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
        recording.steps.get_mut(*recording.ids.get(&id)?)
    }
}
