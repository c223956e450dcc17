//! Decides what is recorded.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_PAUSED: AtomicBool = AtomicBool::new(false);

/// Stops recording in every thread of this process. Pauses do not nest.
pub fn pause() {
    IS_PAUSED.store(true, Relaxed);
}

/// Ends a pause, whatever began it.
pub fn resume() {
    IS_PAUSED.store(false, Relaxed);
}

#[inline(always)]
pub fn is_paused() -> bool {
    IS_PAUSED.load(Relaxed)
}
