//! A Level Zero driver that runs on the CPU and reports what truly ran. README.md is its manual.
//!
//! A call enters through `api`, which checks its arguments with the types in `ffi` and builds a
//! `command`. A `list` records the command or hands it to an `engine`, whose thread performs it,
//! writes the `truth` and signals its `event`.

mod api;
mod calls;
mod clock;
mod command;
mod config;
mod context;
mod counter;
mod device;
mod engine;
mod event;
mod ffi;
mod graph;
mod kernel;
mod launch;
mod list;
mod memory;
mod meter;
mod metrics;
mod npu;
mod os;
mod program;
mod quarantine;
mod sensors;
mod transfer;
mod truth;
mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks, ignoring poison: one call that panicked should not fail all later ones.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// FNV-1a, for identifiers that must be the same in every run.
const fn stable_hash(text: &str) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    let mut index = 0;
    while index < text.len() {
        hash = (hash ^ text.as_bytes()[index] as u64).wrapping_mul(0x100_0000_01b3);
        index += 1;
    }
    hash
}
