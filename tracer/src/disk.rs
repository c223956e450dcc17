//! The program's threads never touch the trace's disk, which may hang. They wait for ours, for as
//! long as those get somewhere.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::guard::guarded;
use crate::os::{process, threads};
use crate::sync::{Bell, Lock};

/// Waits are counted in steps, so that a process that was stopped and continued blames no disk.
const STEP: Duration = Duration::from_millis(100);
/// How long the program waits for a disk that takes nothing.
const PATIENCE: Duration = Duration::from_secs(3);
/// For one that has hung before.
const WARY_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Disk {
    writes: AtomicU64,
    /// One more than `writes` was when a thread last gave up.
    hung_at: AtomicU64,
    change: Bell,
}

impl Disk {
    pub fn note_write(&self) {
        self.writes.fetch_add(1, Relaxed);
    }

    /// Has those who wait look again.
    pub fn wake_waiters(&self) {
        self.change.ring_for_all();
    }

    pub fn is_hung(&self) -> bool {
        self.hung_at.load(Relaxed) > self.writes.load(Relaxed)
    }

    /// Asks until there is an outcome. `None` if the disk hangs.
    pub fn wait_for<T>(&self, mut outcome: impl FnMut() -> Option<T>) -> Option<T> {
        let (mut writes, mut idle) = (self.writes.load(Relaxed), Duration::ZERO);
        loop {
            let (rung, since) = (self.change.count(), Instant::now());
            if let Some(outcome) = outcome() {
                return Some(outcome);
            } else if self.is_hung() {
                return None;
            }
            self.change.wait(rung, STEP);
            idle += since.elapsed().min(STEP);
            let patience = if self.hung_at.load(Relaxed) == 0 { PATIENCE } else { WARY_PATIENCE };
            if self.writes.load(Relaxed) != writes {
                (writes, idle) = (self.writes.load(Relaxed), Duration::ZERO);
            } else if idle >= patience && self.hung_at.swap(writes + 1, Relaxed) == 0 {
                process::say(format_args!(
                    "the trace's disk does not answer; the program goes on, and records may be dropped"
                ));
            }
        }
    }

    /// Has a new thread do `work`, and then `afterwards`. `None` if the work panicked, or if the
    /// disk hangs, in which case it may yet get done.
    pub fn run<T: Send + 'static>(
        &'static self,
        work: impl FnOnce() -> T + Send + 'static,
        afterwards: fn(),
    ) -> Option<T> {
        let errand = Arc::new((Lock::new(Some(work)), Lock::new(None)));
        let shared = Arc::clone(&errand);
        let perform = move |(work, outcome): &(Lock<_>, Lock<_>)| {
            let result = Option::take(&mut work.lock()).and_then(guarded);
            *outcome.lock() = Some(result);
            self.note_write();
            self.wake_waiters();
        };
        let body = move || {
            perform(&shared);
            afterwards();
        };
        if threads::spawn("xputrace-disk", body).is_err() {
            perform(&errand);
        }
        self.wait_for(|| errand.1.lock().take())?
    }
}
