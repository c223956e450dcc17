//! Graphs on an NPU: their life, their inferences and their layers. `docs/npu.md` has the scheme.
//!
//! An NPU has no kernel timestamps, so [`appends`] puts two of the global kind around each graph in
//! a list, and [`runs`] reads them after each execution. Nothing here waits for the device.
//!
//! The `unsafe fn`s here are hooks. They follow the program's pointers after a call that succeeded,
//! or when the handles beside them are valid, so that the driver is about to follow them too.

pub(crate) mod appends;
mod describe;
pub(crate) mod graphs;
pub(crate) mod layers;
pub(crate) mod lists;
pub(crate) mod runs;
mod stamps;
pub mod tables;
pub(crate) mod twins;

use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::{FxHashMap, FxHashSet};
use xputrace_format::DeviceId;

use crate::Handle;
use crate::guard::guarded;
use crate::session::Session;
use crate::timing::Timing;

/// Until an NPU has a list or a graph, hooks on core functions cost one load.
static IS_USED: AtomicBool = AtomicBool::new(false);

/// It is under one lock, which is never held across a call that waits for the device.
#[derive(Default)]
pub(crate) struct State {
    /// `None` for a device of another type.
    devices: FxHashMap<Handle, Option<DeviceId>>,
    graphs: FxHashMap<Handle, graphs::Graph>,
    names: describe::Names,
    lists: FxHashMap<Handle, lists::List>,
    stamps: FxHashMap<Handle, stamps::Supply>,
    runs: runs::Runs,
    /// Unknown slots that have been noted.
    unknown_functions: FxHashSet<usize>,
    /// What is known of drivers' ways may no longer hold.
    has_newer_driver: bool,
}

#[inline(always)]
fn is_used() -> bool {
    IS_USED.load(Relaxed)
}

/// Runs a hook's work under the lock. `None` if nothing is being recorded.
#[inline]
fn with_state<T>(work: impl FnOnce(&mut State, &'static Timing) -> Option<T>) -> Option<T> {
    let timing = &Session::existing()?.timing;
    guarded(|| holding(timing.npu.lock(), |state| work(state, timing)))?
}

#[inline]
fn holding<T>(mut state: MutexGuard<State>, work: impl FnOnce(&mut State) -> T) -> T {
    let outcome = work(&mut state);
    if !state.runs.readings.due.is_empty() {
        let due = std::mem::take(&mut state.runs.readings.due);
        drop(state);
        layers::complete(due);
    }
    outcome
}

/// For hooks that calls to other devices pass too.
#[inline(always)]
fn if_used(work: impl FnOnce(&mut State) -> Option<()>) {
    #[inline(never)]
    fn run(work: impl FnOnce(&mut State) -> Option<()>) {
        with_state(|state, _| work(state));
    }
    if is_used() {
        run(work);
    }
}
