//! A number that threads can wait on. Setting it makes a system call only to wake a sleeper.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::{lock, os};

/// Level Zero's timeout that never expires.
pub const FOREVER: u64 = u64::MAX;

/// Long enough to catch a short command without the cost of sleeping.
const SPIN_NS: u64 = 10_000;

pub struct Counter {
    value: AtomicU64,
    /// The lowest value that a sleeper waits for. Each side stores its own atomic and then loads
    /// the other's, so at least one sees the other.
    wake_at: AtomicU64,
    sleepers: Mutex<()>,
    wake: Condvar,
}

impl Counter {
    pub fn new(value: u64) -> Self {
        Self {
            value: AtomicU64::new(value),
            wake_at: AtomicU64::new(u64::MAX),
            sleepers: Mutex::new(()),
            wake: Condvar::new(),
        }
    }

    pub fn reached(&self, target: u64) -> bool {
        self.value.load(SeqCst) >= target
    }

    pub fn set(&self, value: u64) {
        self.value.store(value, SeqCst);
        if value >= self.wake_at.load(SeqCst) {
            let sleepers = lock(&self.sleepers);
            self.wake_at.store(u64::MAX, SeqCst);
            drop(sleepers);
            self.wake.notify_all();
        }
    }

    /// Returns whether the target was reached in time.
    pub fn wait(&self, target: u64, timeout_ns: u64) -> bool {
        if timeout_ns == 0 || self.reached(target) {
            return self.reached(target);
        }
        let start = os::now_ns();
        while os::now_ns() - start < SPIN_NS.min(timeout_ns) {
            if self.reached(target) {
                return true;
            }
            std::hint::spin_loop();
        }
        loop {
            let sleepers = lock(&self.sleepers);
            self.wake_at.fetch_min(target, SeqCst);
            let left = timeout_ns.saturating_sub(os::now_ns() - start);
            if left == 0 || self.reached(target) {
                return self.reached(target);
            }
            drop(self.wake.wait_timeout(sleepers, Duration::from_nanos(left)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_gives_up_after_its_timeout() {
        let start = os::now_ns();
        assert!(!Counter::new(0).wait(1, 2_000_000));
        assert!(os::now_ns() - start >= 2_000_000);
    }

    #[test]
    fn sleepers_with_different_targets_all_wake() {
        let counter = &Counter::new(0);
        std::thread::scope(|scope| {
            for target in 1..=3 {
                scope.spawn(move || assert!(counter.wait(target, FOREVER)));
            }
            for value in 1..=3 {
                std::thread::sleep(Duration::from_millis(2));
                counter.set(value);
            }
        });
    }
}
