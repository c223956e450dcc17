//! What a device has done so far, of which metrics are differences.

use std::array;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ze_sys::ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE;

use crate::config::config;
use crate::ffi::{Status, require};
use crate::{lock, os};

/// Operations on 16, 32 and 64 bits, then bytes read and bytes written.
pub type Counts = [u64; 5];

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

/// Part of initialising, which fails as on Intel's GPUs if metrics are wanted and not allowed.
pub fn enable_if_wanted() -> Status {
    if std::env::var_os("ZET_ENABLE_METRICS").is_some_and(|value| value == "1") {
        require(!config().metrics.are_forbidden, ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE)?;
        IS_ENABLED.store(true, Relaxed);
    }
    Ok(())
}

#[inline]
pub fn is_enabled() -> bool {
    IS_ENABLED.load(Relaxed)
}

#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub at_ns: u64,
    pub busy_ns: u64,
    pub counts: Counts,
    running: u32,
}

/// A reading for each start and end of work. A kernel's counts come at its end.
#[derive(Default)]
pub struct Meter(Mutex<Vec<Reading>>);

impl Meter {
    pub fn start_work(&self) {
        self.change(|reading| reading.running += 1);
    }

    pub fn end_work(&self, counts: Counts) {
        self.change(|reading| {
            reading.running -= 1;
            reading.counts = array::from_fn(|index| reading.counts[index] + counts[index]);
        });
    }

    fn change(&self, change: impl FnOnce(&mut Reading)) {
        let mut history = lock(&self.0);
        let mut reading = history.last().copied().unwrap_or_default().carried_to(os::now_ns());
        change(&mut reading);
        history.push(reading);
    }

    /// `at_ns` is not in the future.
    pub fn at(&self, at_ns: u64) -> Reading {
        let history = lock(&self.0);
        let earlier = &history[..history.partition_point(|reading| reading.at_ns <= at_ns)];
        earlier.last().copied().unwrap_or_default().carried_to(at_ns)
    }
}

impl Reading {
    fn carried_to(self, at_ns: u64) -> Self {
        let busy = if self.running > 0 { at_ns - self.at_ns } else { 0 };
        Self { at_ns, busy_ns: self.busy_ns + busy, ..self }
    }
}
