//! A thread that is cancelled while it waits in PoCL 3.1 leaves the lock of that event or queue
//! taken. The program need never touch it again, and so we must not either.

use std::cell::Cell;

use xputrace_format::{DeviceRecord, UntimedReason};

use super::State;
use crate::recorder::record_device;
use crate::timing::PATIENCE;

thread_local!(static MAY_BE_WAITING: Cell<bool> = const { Cell::new(false) });

/// Before and after a call that can block.
#[inline]
pub fn note_waiting(may_be_waiting: bool) {
    MAY_BE_WAITING.set(may_be_waiting);
}

impl State {
    /// As a thread ends. If it does so within such a call, all events that we hold are left alone.
    pub fn notice_ended_thread(&self) {
        let busy = if MAY_BE_WAITING.take() { self.busy.lock().clone() } else { Vec::new() };
        for mut backlog in busy.iter().filter_map(|queue| queue.backlog(PATIENCE)) {
            while let Some(pending) = backlog.pop_front() {
                record_device(&DeviceRecord::Untimed(
                    pending.command,
                    UntimedReason::WouldInterfere,
                ));
            }
        }
    }
}
