//! Locks that ignore poisoning, since a panic is dealt with where it is caught.

use std::sync::{Condvar, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

#[derive(Default)]
pub(crate) struct Lock<T>(std::sync::Mutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(error)) => Some(error.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// For a lock whose holder may be stuck in a driver or on a disk, or may be this thread.
    pub fn lock_within(&self, patience: Duration) -> Option<MutexGuard<'_, T>> {
        self.try_lock().or_else(|| {
            let start = Instant::now();
            while start.elapsed() < patience {
                std::thread::sleep(Duration::from_micros(50));
                if let Some(guard) = self.try_lock() {
                    return Some(guard);
                }
            }
            None
        })
    }
}

/// Wakes waiting threads. A ring between `count` and `wait` is not missed.
#[derive(Default)]
pub(crate) struct Bell {
    count: Lock<u64>,
    rung: Condvar,
}

impl Bell {
    pub fn count(&self) -> u64 {
        *self.count.lock()
    }

    pub fn ring_for_one(&self) {
        *self.count.lock() += 1;
        self.rung.notify_one();
    }

    pub fn ring_for_all(&self) {
        *self.count.lock() += 1;
        self.rung.notify_all();
    }

    pub fn wait(&self, seen: u64, at_most: Duration) {
        drop(self.rung.wait_timeout_while(self.count.lock(), at_most, |count| *count == seen));
    }
}
