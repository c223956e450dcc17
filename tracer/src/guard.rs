//! The one place where a bug of ours is stopped from reaching the program.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::os::process::{self, KeepErrno};
use crate::os::threads::PostponeCancellation;

static BROKEN: AtomicBool = AtomicBool::new(false);

/// Runs the tracer's own work, leaving `errno` as it was, and a request to cancel the thread for
/// the program's next cancellation point. `None` if it panicked.
///
/// The program's call to the driver is never made in here, so it is made exactly once.
#[inline]
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    let _cancellation = PostponeCancellation::new();
    guarded_quickly(work)
}

/// For what each launch or call does, to which postponing cancellation would add 25 ns. The work must
/// reach no cancellation point, except in a [`guarded`] of its own.
#[inline]
pub(crate) fn guarded_quickly<T>(work: impl FnOnce() -> T) -> Option<T> {
    let _errno = KeepErrno::new();
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// After a panic nothing new is recorded or timed. What was added is still hidden.
#[inline]
pub(crate) fn is_broken() -> bool {
    BROKEN.load(Relaxed)
}

/// For a helper process, in which no call is a program's.
pub(crate) fn record_nothing() {
    BROKEN.store(true, Relaxed);
}

/// The hook belongs to this library's own copy of the standard library, not to the program's.
pub(crate) fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        if !BROKEN.swap(true, Relaxed) {
            process::say(format_args!(
                "recording stops because of a bug in the tracer, which {panic}"
            ));
        }
    }));
}
