//! Reads a command's start and end from an event or from memory, and records them.

use xputrace_format::{
    Command, DeviceRecord, DeviceTicks, Finished, HostTicks, Moment, UntimedReason,
};
use ze_sys::*;

use super::contexts::Slots;
use super::kernels::Size;
use crate::os::clock;
use crate::recorder::{record_device, record_device_inline};
use crate::{Dispatch, Handle};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamps {
    start: u64,
    end: u64,
}

pub(super) type Reading = Result<Stamps, UntimedReason>;

impl Stamps {
    pub fn in_slot(slots: Slots, index: usize) -> Self {
        // SAFETY: slots last as long as their context. The device writes there, hence volatile.
        let [start, end] = unsafe { slots.at(index).cast::<[u64; 2]>().read_volatile() };
        Self { start, end }
    }

    /// Signalling an event again writes the new start beside the old end.
    pub fn differs_in_both(self, stale: Option<Self>) -> bool {
        stale.is_none_or(|stale| stale.start != self.start && stale.end != self.end)
    }

    /// Drivers put all ones in a stamp that a reset has erased.
    fn are_erased(self) -> bool {
        [self.start, self.end].iter().any(|stamp| matches!(*stamp, 0xffff_ffff | u64::MAX))
    }

    /// They put one small number in both stamps of an event that no command timed.
    pub fn are_real(self) -> bool {
        !(self.are_erased() || self.start == self.end && self.start <= 2)
    }
}

/// Reads an event's stamps, or the `copy` that it vouches for. `None` until it is signalled.
#[inline]
pub(super) fn read(next: &Dispatch, event: Handle, copy: Option<Slots>) -> Option<Reading> {
    let mut result = ze_kernel_timestamp_result_t::default();
    // Some drivers answer a reset event's query with its old stamps, so the status comes first.
    // SAFETY: the event has not been destroyed, and `result` is valid to write.
    let status = unsafe {
        match (next.zeEventQueryStatus(event), copy) {
            (ZE_RESULT_SUCCESS, Some(slots)) => return Some(Ok(Stamps::in_slot(slots, 0))),
            (ZE_RESULT_SUCCESS, None) => {
                next.zeEventQueryKernelTimestamp(event, (&raw mut result).cast())
            }
            (status, _) => status,
        }
    };
    match status {
        ZE_RESULT_SUCCESS => {
            Some(Ok(Stamps { start: result.global.kernelStart, end: result.global.kernelEnd }))
        }
        ZE_RESULT_NOT_READY => None,
        _ => Some(Err(UntimedReason::NoStamps)),
    }
}

/// One run of a command.
#[derive(Clone, Copy)]
pub(super) struct Execution {
    pub command: Command,
    pub size: Size,
    pub appended_by: Option<Moment>,
    pub is_bridged: bool,
}

/// Readings that have yet to be recorded. That is done for many at once, as the lock is let go.
#[derive(Default)]
pub(super) struct Readings {
    taken: Vec<(Execution, Reading)>,
    /// They wait for the next holder of the lock, because a device is waiting for this one.
    pub can_wait: bool,
}

impl Readings {
    #[inline(always)]
    pub fn add(&mut self, execution: Execution, reading: Reading) {
        self.taken.push((execution, reading));
    }

    #[inline]
    pub fn record(&mut self) {
        if !std::mem::take(&mut self.can_wait) && !self.taken.is_empty() {
            let seen = clock::coarse_now();
            self.taken.iter().for_each(|(execution, reading)| execution.record(*reading, seen));
            self.taken.clear();
        }
    }
}

impl Execution {
    #[inline]
    fn record(&self, reading: Reading, seen: HostTicks) {
        let reason = match reading {
            Ok(stamps) if stamps.are_real() => {
                return record_device_inline(&DeviceRecord::Finished(Finished {
                    command: self.command,
                    work: self.size.to_work(),
                    start: DeviceTicks(stamps.start),
                    end: DeviceTicks(stamps.end),
                    seen,
                    stages: None,
                    appended_by: self.appended_by,
                }));
            }
            Ok(stamps) if stamps.are_erased() => UntimedReason::Overwritten,
            Ok(_) => UntimedReason::NoStamps,
            Err(reason) => reason,
        };
        record_device(&DeviceRecord::Untimed(self.command, reason));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_start_beside_the_old_end_is_not_a_new_signal() {
        let old = Some(Stamps { start: 10, end: 20 });
        assert!(!Stamps { start: 30, end: 20 }.differs_in_both(old));
        assert!(Stamps { start: 30, end: 40 }.differs_in_both(old));
    }

    #[test]
    fn fillers_and_half_erased_stamps_are_not_times() {
        assert!(!Stamps { start: 2, end: 2 }.are_real());
        assert!(!Stamps { start: 77, end: 0xffff_ffff }.are_real());
        assert!(Stamps { start: 0xffff_fff0, end: 1 }.are_real());
        assert!(Stamps { start: 77, end: 77 }.are_real());
    }
}
