//! Level Zero device timing. `docs/device-timing.md` explains the scheme and its limits.
//!
//! A command's times are the timestamps of the event that it signals: the program's, or one of
//! ours. [`appends`] picks that event, and [`chains`] makes a [`signals::Signal`] of each
//! execution, and [`saves`] the stamps that it is about to erase. Nothing here waits for a device.
//!
//! The `unsafe fn`s here are hooks. They follow the program's pointers after a call that succeeded,
//! or when the handles beside them are valid, so that the driver is about to follow them too. Our
//! own calls use only handles that the driver gave out and that have not been destroyed.

pub mod appends;
mod chains;
pub mod contexts;
pub mod devices;
pub mod events;
pub mod graphs;
pub mod images;
pub mod kernels;
pub mod lists;
pub mod mutation;
pub mod queries;
pub mod queues;
mod saves;
mod signals;
mod stamps;
pub mod submissions;
pub mod twins;

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::MutexGuard;

use rustc_hash::FxHashMap;
use xputrace_format::QueueId;

use crate::Handle;
use crate::guard::guarded_quickly;
use crate::os::threads::PostponeCancellation;
use crate::session::Session;
use crate::timing::{Effort, Harvest, Timing};

/// It is under one lock, which is never held across a call that can block.
#[derive(Default)]
pub(crate) struct State {
    devices: FxHashMap<Handle, devices::Device>,
    contexts: FxHashMap<Handle, contexts::Supplies>,
    pools: FxHashMap<Handle, events::Pool>,
    events: FxHashMap<Handle, events::Event>,
    kernels: FxHashMap<Handle, kernels::Kernel>,
    lists: FxHashMap<Handle, lists::List>,
    twins: FxHashMap<Handle, twins::Twins>,
    images: FxHashMap<Handle, images::Image>,
    graphs: graphs::Graphs,
    queues: queues::Queues,
    queue_ids: FxHashMap<Handle, QueueId>,
    fences: FxHashMap<Handle, queues::Mark>,
    saves: saves::Saves,
    queries: queries::Queries,
    readings: stamps::Readings,
    has_noted_loader: bool,
    has_noted_unknown_list: bool,
}

thread_local! {
    static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) };
}

struct Locked<'t>(MutexGuard<'t, State>);

/// `None` within a call of our own, from which another tool's callback has called Level Zero.
#[inline]
fn lock(timing: &Timing) -> Option<Locked<'_>> {
    (!HOLDS_LOCK.replace(true)).then(|| Locked(timing.level_zero.lock()))
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        self.readings.record();
        HOLDS_LOCK.set(false);
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.0
    }
}

/// Runs a hook's work under the lock. `None` if nothing is being recorded.
#[inline]
fn with_state<T>(work: impl FnOnce(&mut State, &'static Timing) -> Option<T>) -> Option<T> {
    let _cancellation = PostponeCancellation::new();
    with_state_quickly(work)
}

/// The same, by [`guarded_quickly`].
#[inline]
fn with_state_quickly<T>(work: impl FnOnce(&mut State, &'static Timing) -> Option<T>) -> Option<T> {
    let timing = &Session::existing()?.timing;
    guarded_quickly(|| work(&mut *lock(timing)?, timing))?
}

/// As [`with_state`], for work that gives nothing.
fn update(work: impl FnOnce(&mut State)) {
    with_state(|state, _| {
        work(state);
        Some(())
    });
}

/// How many commands are collected before the lock is offered to the program's threads.
const SLICE: usize = 128;

pub(crate) fn collect(timing: &Timing, effort: Effort) -> Harvest {
    let mut harvest = Harvest::default();
    let busy = lock(timing).map(|state| state.busy_queues()).unwrap_or_default();
    for &queue in &busy {
        let mut left = effort.limit();
        while left > 0 {
            let collected = lock(timing).map_or(0, |mut state| state.sweep(queue, left.min(SLICE)));
            harvest.collected += collected;
            left = if collected < SLICE { 0 } else { left - collected };
        }
    }
    if !busy.is_empty()
        && let Some(mut state) = lock(timing)
    {
        if effort == Effort::Thorough {
            harvest.collected += state.sweep_thoroughly();
        }
        harvest.has_pending = !state.busy_queues().is_empty();
    }
    harvest
}

/// The driver must have vouched for `device`.
pub(crate) fn device_id(
    next: &'static crate::Dispatch,
    device: Handle,
) -> Option<xputrace_format::DeviceId> {
    with_state(|state, timing| Some(state.device(timing, next, device).id))
}
