//! Command queues and immediate lists: their outstanding signals, and what the program's own
//! waits tell of their progress.

use std::collections::VecDeque;
use std::sync::Arc;

use xputrace_format::QueueId;

use super::signals::Signal;
use super::{State, devices, succeeded, with_state};
use crate::guard::guarded;
use crate::timing::Timing;
use crate::{Dispatch, Handle};

pub(super) struct Queue {
    pub next: &'static Dispatch,
    pub context: Handle,
    pub device: Handle,
    /// In order of submission. A resolved one is `None` until those before it are too.
    pub signals: VecDeque<Option<Signal>>,
    /// How many signals came before `signals[0]`.
    pub resolved: u64,
    pub sequence: u64,
    pub submissions: u64,
    /// The program has seen this many submissions finish.
    finished: u64,
    pub is_destroyed: bool,
    submitting: Submitting,
}

/// One exists for each call that has entered its work here and has yet to hear from the driver.
#[derive(Clone, Default)]
pub(super) struct Submitting(Arc<()>);

impl Queue {
    pub fn start_submitting(&self) -> Submitting {
        self.submitting.clone()
    }

    fn is_submitting(&self) -> bool {
        Arc::strong_count(&self.submitting.0) > 1
    }
}

/// One submission: a list's execution, or an append to an immediate list.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Mark {
    pub queue: QueueId,
    /// Counts from one.
    pub submission: u64,
}

pub fn created(next: &'static Dispatch, context: Handle, device: Handle, handle: Handle) {
    add(next, context, device, handle, "queue");
}

pub(super) fn add(
    next: &'static Dispatch,
    context: Handle,
    device: Handle,
    handle: Handle,
    kind: &str,
) -> Option<QueueId> {
    let (id, timing) = with_state(|state, timing: &'static Timing| {
        let known = state.device(timing, next, device);
        known.needs_sync = true;
        let id = timing.add_queue(known.id, handle, kind);
        let signals = VecDeque::new();
        let queue = Queue {
            next,
            context,
            device,
            signals,
            resolved: 0,
            sequence: 0,
            submissions: 0,
            finished: 0,
            is_destroyed: false,
            submitting: Submitting::default(),
        };
        state.supplies(next, context);
        state.queues.insert(id, queue);
        state.queue_ids.insert(handle, id);
        Some((id, timing))
    })?;
    // With a pair from before its first command, the device can be placed whenever we are killed.
    guarded(|| devices::synchronise_clocks(timing, false));
    Some(id)
}

/// The handle is forgotten first, since another thread may be given it as soon as it is free.
pub fn destroy(handle: Handle, call: impl FnOnce() -> u64) -> u64 {
    let id = with_state(|state, _| state.queue_ids.remove(&handle));
    let result = call();
    if let Some(id) = id {
        with_state(|state, _| {
            if !succeeded(result) {
                return state.queue_ids.insert(handle, id).map(drop);
            }
            let queue = state.queues.get_mut(&id)?;
            (queue.is_destroyed, queue.finished) = (true, u64::MAX);
            state.sweep(id, 0);
            Some(())
        });
    }
    result
}

pub fn wait(queue: Handle, call: impl FnOnce() -> u64) -> u64 {
    let mark = with_state(|state, _| state.last_mark(*state.queue_ids.get(&queue)?));
    finish_if_successful(mark, call())
}

pub fn wait_for_fence(fence: Handle, call: impl FnOnce() -> u64) -> u64 {
    let mark = with_state(|state, _| state.fences.get(&fence).copied());
    finish_if_successful(mark, call())
}

/// A new fence may be signalled from the start, and have the handle of one that is gone.
pub fn fence_created(fence: Handle) {
    with_state(|state, _| state.fences.remove(&fence));
}

fn finish_if_successful(mark: Option<Mark>, result: u64) -> u64 {
    if let Some(mark) = mark.filter(|_| succeeded(result)) {
        with_state(|state, _| {
            state
                .queues
                .get_mut(&mark.queue)
                .map(|queue| queue.finished = queue.finished.max(mark.submission))
        });
    }
    result
}

impl State {
    /// A submission that another thread is still making is not covered by a wait that starts now.
    fn last_mark(&self, queue: QueueId) -> Option<Mark> {
        let known = self.queues.get(&queue)?;
        Some(Mark { queue, submission: known.submissions }).filter(|_| !known.is_submitting())
    }

    pub(super) fn is_finished(&self, mark: Mark) -> bool {
        self.queues.get(&mark.queue).is_none_or(|queue| mark.submission <= queue.finished)
    }

    pub(super) fn busy_queues(&self) -> Vec<QueueId> {
        self.queues
            .iter()
            .filter(|(_, queue)| !queue.signals.is_empty())
            .map(|(&id, _)| id)
            .collect()
    }

    /// Their events are about to go, so they stay pending.
    pub(super) fn forget_signals_in(&mut self, context: Handle) {
        self.queues.retain(|_, queue| queue.context != context);
        self.queue_ids.retain(|_, id| self.queues.contains_key(id));
    }
}
