//! Command queues and immediate lists: their outstanding signals, and what the program's own
//! waits tell of their progress.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use xputrace_format::QueueId;

use super::signals::Signal;
use super::{State, devices, with_state, with_state_quickly};
use crate::guard::guarded;
use crate::timing::Timing;
use crate::ze::succeeded;
use crate::{Dispatch, Handle};

/// Command queues and immediate lists. One outlives its handle while it has signals.
///
/// They are kept by id. A replay asks for its queue a dozen times a command, and among the few
/// that a program has, this is several times quicker than hashing.
#[derive(Default)]
pub(super) struct Queues(Vec<Queue>);

impl Queues {
    #[inline(always)]
    fn place(&self, id: QueueId) -> Option<usize> {
        match &self.0[..] {
            [first, ..] if first.id == id => Some(0),
            all => all.binary_search_by_key(&id, |queue| queue.id).ok(),
        }
    }

    #[inline(always)]
    pub fn get(&self, id: &QueueId) -> Option<&Queue> {
        self.0.get(self.place(*id)?)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: &QueueId) -> Option<&mut Queue> {
        self.place(*id).and_then(|place| self.0.get_mut(place))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Queue> {
        self.0.iter_mut()
    }
}

pub(super) struct Queue {
    id: QueueId,
    pub next: &'static Dispatch,
    pub context: Handle,
    pub device: Handle,
    /// The next command's.
    pub sequence: u64,
    /// In order of submission. A resolved one is `None` until those before it are too.
    signals: VecDeque<Option<Signal>>,
    /// How many signals came before `signals[0]`.
    resolved: u64,
    submissions: u64,
    /// This many submissions are known to have finished: [`u64::MAX`] once it is destroyed.
    finished: u64,
    submitting: Submitting,
    /// The position of the latest submission's first signal.
    submitting_from: u64,
    /// It has had work since its device's clock was last read.
    was_busy: bool,
}

/// One exists for each call that has entered its work here and has yet to hear from the driver.
#[derive(Clone, Default)]
pub(super) struct Submitting(Arc<()>);

impl Queue {
    pub fn start_submitting(&mut self) -> Submitting {
        self.drop_resolved();
        (self.submitting_from, self.was_busy) = (self.end(), true);
        self.submitting.clone()
    }

    fn is_submitting(&self) -> bool {
        Arc::strong_count(&self.submitting.0) > 1
    }

    pub fn next_mark(&mut self) -> Mark {
        self.submissions += 1;
        self.last_mark()
    }

    pub fn last_mark(&self) -> Mark {
        Mark { queue: self.id, submission: self.submissions }
    }

    pub fn finished(&self) -> u64 {
        self.finished
    }

    pub fn finish(&mut self, submissions: u64) {
        self.finished = self.finished.max(submissions);
    }

    /// The position of the next signal.
    pub fn end(&self) -> u64 {
        self.resolved + self.signals.len() as u64
    }

    #[inline(always)]
    pub fn push(&mut self, signal: Signal) -> u64 {
        self.signals.push_back(Some(signal));
        self.end() - 1
    }

    #[inline]
    pub fn place(&mut self, position: u64) -> Option<&mut Option<Signal>> {
        self.signals.get_mut(position.checked_sub(self.resolved)? as usize)
    }

    #[inline]
    fn drop_resolved(&mut self) {
        while let Some(None) = self.signals.front() {
            self.signals.pop_front();
            self.resolved += 1;
        }
    }

    /// The positions from the first unresolved signal on, without those whose events the driver
    /// may be setting up at this moment.
    #[inline]
    pub fn settled(&mut self) -> Range<u64> {
        self.drop_resolved();
        self.resolved..if self.is_submitting() { self.submitting_from } else { self.end() }
    }

    /// Whether it has had work since this was last asked.
    pub fn take_was_busy(&mut self) -> bool {
        std::mem::replace(&mut self.was_busy, !self.signals.is_empty())
    }
}

/// One submission: a list's execution, or an append to an immediate list.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Mark {
    pub queue: QueueId,
    /// Counts from one.
    pub submission: u64,
}

impl Mark {
    #[inline]
    pub fn is_finished(self, queues: &Queues) -> bool {
        queues.get(&self.queue).is_none_or(|queue| self.submission <= queue.finished)
    }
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
        let id = timing.add_queue(state.device(timing, next, device).id, handle, kind);
        let queue = Queue {
            id,
            next,
            context,
            device,
            sequence: 0,
            signals: VecDeque::new(),
            resolved: 0,
            submissions: 0,
            finished: 0,
            submitting: Submitting::default(),
            submitting_from: 0,
            was_busy: true,
        };
        state.supplies(next, context);
        // Ids only rise, and this one was taken under the lock.
        state.queues.0.push(queue);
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
            state.queues.get_mut(&id)?.finish(u64::MAX);
            state.sweep(id, 0);
            Some(())
        });
    }
    result
}

pub fn wait(queue: Handle, call: impl FnOnce() -> u64) -> u64 {
    let mark = with_state_quickly(|state, _| {
        let queue = state.queues.get(state.queue_ids.get(&queue)?)?;
        // A submission that another thread is still making is not covered by a wait that starts now.
        Some(queue.last_mark()).filter(|_| !queue.is_submitting())
    });
    finish_if_successful(mark, call())
}

pub fn wait_for_fence(fence: Handle, call: impl FnOnce() -> u64) -> u64 {
    let mark = with_state_quickly(|state, _| state.fences.get(&fence).copied());
    finish_if_successful(mark, call())
}

/// A new fence may be signalled from the start, and have the handle of one that is gone.
pub fn fence_created(fence: Handle) {
    with_state(|state, _| state.fences.remove(&fence));
}

fn finish_if_successful(mark: Option<Mark>, result: u64) -> u64 {
    if let Some(mark) = mark.filter(|_| succeeded(result)) {
        with_state(|state, _| {
            state.queues.get_mut(&mark.queue).map(|queue| queue.finish(mark.submission))
        });
    }
    result
}

impl State {
    pub(super) fn busy_queues(&self) -> Vec<QueueId> {
        self.queues
            .0
            .iter()
            .filter(|queue| !queue.signals.is_empty())
            .map(|queue| queue.id)
            .collect()
    }

    pub(super) fn forget_queue_if_done(&mut self, id: QueueId) {
        if self.queues.get(&id).is_some_and(|it| it.finished == u64::MAX && it.signals.is_empty()) {
            self.note_busy_devices();
            self.queues.0.retain(|queue| queue.id != id);
        }
    }

    /// Their events are about to go, so their signals stay pending.
    pub(super) fn forget_queues_in(&mut self, context: Handle) {
        self.note_busy_devices();
        self.queues.0.retain(|queue| queue.context != context);
        self.queue_ids.retain(|_, id| self.queues.get(id).is_some());
    }
}
