//! The commands that begin and end one query.

use std::sync::Arc;

use xputrace_format::LabelId;

use super::{Pending, Placed, accepted};
use crate::guard::guarded;
use crate::level_zero::appends::bridge;
use crate::level_zero::lists::Traits;
use crate::level_zero::with_state;
use crate::ze::ok;
use crate::{Dispatch, Handle};

pub(in crate::level_zero) struct Probe {
    pub(super) next: &'static Dispatch,
    pub(super) bank: [Handle; 2],
    pub(super) query: Handle,
    pub(super) event: Handle,
}

impl Probe {
    /// The list is one that we know, and the events are the program's for its next command.
    pub fn begin(
        &self,
        list: Handle,
        traits: Traits,
        (count, waits): (u32, *const Handle),
    ) -> Option<()> {
        // SAFETY: as above.
        guarded(|| unsafe {
            // The command waits for the same, and that time is not to be counted.
            if count > 0 {
                ok(self.next.zeCommandListAppendWaitOnEvents(list, count, waits))?;
            }
            self.drain(list, traits)?;
            let result = self.next.zetCommandListAppendMetricQueryBegin(list, self.query);
            accepted("zetCommandListAppendMetricQueryBegin", result)
        })?
    }

    pub fn end(self: &Arc<Self>, list: Handle, traits: Traits, label: Option<LabelId>) {
        let has_ended = guarded(|| {
            self.drain(list, traits);
            // The validation layer of loader 1.8 refuses a null array, though it is empty.
            let (next, no_waits) = (self.next, &raw const self.event);
            // SAFETY: the driver has just accepted the list, and the rest is ours.
            let result = unsafe {
                next.zetCommandListAppendMetricQueryEnd(list, self.query, self.event, 0, no_waits)
            };
            accepted("zetCommandListAppendMetricQueryEnd", result).or_else(|| {
                // The probe would otherwise never be free again.
                bridge(next, list, traits, self.event);
                None
            })
        });
        let placed = Placed { probe: self.clone(), label: has_ended.flatten().and(label) };
        with_state(|state, timing| {
            match state.lists.get_mut(&list)? {
                list if list.queue.is_none() => list.recording.probes.push(placed),
                _ => {
                    let pending = Pending { placed, runs: 1, submitting: 0, marks: Vec::new() };
                    state.queries.pending.insert(self.event, pending);
                    timing.expect_work();
                }
            }
            Some(())
        });
    }

    /// Counters are the whole device's, so nothing else of this list may run beside the command.
    fn drain(&self, list: Handle, traits: Traits) -> Option<()> {
        if traits.is_in_order && traits.can_stamp {
            return Some(());
        }
        // SAFETY: the list is one that we know.
        ok(unsafe { self.next.zeCommandListAppendBarrier(list, Handle::NULL, 0, std::ptr::null()) })
    }
}
