//! One call that hands work to a device, from our preparations to the driver's answer.
//!
//! Signals are entered before the driver is called, because another thread may see an event
//! signalled, and reset it, before that call returns. If the driver refuses, they are withdrawn.

use std::ops::Range;

use smallvec::SmallVec;
use xputrace_format::settings::Api;
use xputrace_format::{Command, DeviceRecord, LabelId, Moment, QueueId, UntimedReason};

use super::chains::Via;
use super::kernels::Size;
use super::lists::{Job, Step};
use super::queues::Submitting;
use super::saves::Delivery;
use super::signals::Key;
use super::stamps::Execution;
use super::{State, update, with_state};
use crate::arrays::elements;
use crate::calls::Context;
use crate::control::selection::Fate;
use crate::guard::{guarded, guarded_quickly, is_broken};
use crate::recorder::{Call, record_device, record_device_inline};
use crate::timing::Timing;
use crate::ze::succeeded;
use crate::{Dispatch, Handle};

pub(super) struct Submission {
    pub next: &'static Dispatch,
    pub queue: QueueId,
    /// Of the signals that it has entered.
    pub positions: Range<u64>,
    /// Earlier signals whose stamps it copies.
    pub moved: Vec<Key>,
    timing: &'static Timing,
    call: Call,
    submitted_by: Moment,
    /// That of an append's command, which had to be settled before its event was.
    pub fate: Option<Fate>,
    /// The commands that are only counted.
    unsampled: Vec<(LabelId, Size)>,
    first_sequence: u64,
    /// Each command's label, and the reason if it is untimed from the start.
    commands: SmallVec<[(LabelId, Option<UntimedReason>); 2]>,
    _submitting: Submitting,
}

impl State {
    #[inline]
    pub(super) fn begin(
        &mut self,
        context: Context,
        timing: &'static Timing,
        id: QueueId,
    ) -> Option<Submission> {
        let queue = self.queues.get_mut(&id)?;
        Some(Submission {
            next: queue.next,
            queue: id,
            positions: queue.end()..queue.end(),
            moved: Vec::new(),
            timing,
            call: context.call,
            submitted_by: context.call.moment(),
            fate: None,
            unsampled: Vec::new(),
            first_sequence: queue.sequence,
            commands: SmallVec::new(),
            _submitting: queue.start_submitting(),
        })
    }
}

impl Submission {
    pub fn next_sequence(&self) -> u64 {
        self.first_sequence + self.commands.len() as u64
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = Key> {
        self.positions.clone().map(|position| Key { queue: self.queue, position })
    }

    #[inline]
    pub fn add(&mut self, job: &Job, is_replay: bool) -> Execution {
        let command = self.command(self.next_sequence(), job.label);
        self.commands.push((job.label, None));
        Execution {
            command,
            size: job.size,
            appended_by: is_replay.then_some(job.appended_by),
            is_bridged: job.is_bridged,
        }
    }

    /// Settles that, and counts the command if that is all that it needs.
    #[inline(always)]
    pub fn is_to_time(&mut self, job: &Job) -> bool {
        let choose = || self.timing.selector.fate(self.call, Api::LevelZero, job.label);
        let fate = self.fate.unwrap_or_else(choose);
        if fate == Fate::Counted {
            self.unsampled.push((job.label, job.size));
        }
        fate == Fate::Timed
    }

    pub fn is_paused(&self) -> bool {
        self.call.is_paused
    }

    pub fn add_untimed(&mut self, job: &Job, reason: UntimedReason) {
        self.commands.push((job.label, Some(reason)));
    }

    fn command(&self, sequence: u64, label: LabelId) -> Command {
        Command { queue: self.queue, sequence, label, submitted_by: self.submitted_by }
    }

    /// Appends a save to the immediate list, ahead of the program's command.
    #[inline]
    pub fn deliver(&mut self, save: Option<Delivery>, list: Handle) {
        if let Some(Delivery::Commands(commands)) = save
            && guarded(|| commands.append(self.next, list)).flatten().is_none()
        {
            update(|state| state.abandon_saves(&self.moved, self));
        }
    }

    /// Takes the driver's answer.
    #[inline]
    pub fn conclude(&self, result: u64) {
        if !succeeded(result) {
            return self.withdraw();
        }
        for (sequence, &(label, untimed)) in (self.first_sequence..).zip(&self.commands) {
            let command = self.command(sequence, label);
            record_device_inline(&DeviceRecord::Submitted(command));
            untimed.inspect(|&reason| record_device(&DeviceRecord::Untimed(command, reason)));
        }
        for &(label, size) in &self.unsampled {
            let command = self.command(Command::NO_SEQUENCE, label);
            record_device(&DeviceRecord::Unsampled(command, size.to_work()));
        }
        if !self.positions.is_empty() {
            guarded_quickly(|| self.timing.expect_work());
        }
    }

    #[cold]
    fn withdraw(&self) {
        update(|state| {
            self.keys().rev().for_each(|key| _ = state.remove_signal(key));
            state.abandon_saves(&self.moved, self);
        });
    }
}

/// A call that runs regular lists, on a queue or an immediate list.
pub struct Execute {
    pub context: Context,
    pub target: Handle,
    pub count: u32,
    pub lists: *const Handle,
    pub fence: Handle,
    pub event: Handle,
}

impl Execute {
    /// `call` takes the count and the array.
    pub unsafe fn run(&self, call: &dyn Fn(u64, u64) -> u64) -> u64 {
        let mut may_inject = true;
        loop {
            // SAFETY: passed on.
            let prepared =
                with_state(|state, timing| unsafe { self.prepare(state, timing, may_inject) });
            let Some((submission, lists)) = prepared else {
                return super::lists::after_unknown(call(self.count.into(), self.lists as u64));
            };
            let result = match &lists {
                Some(lists) => call(lists.len() as u64, lists.as_ptr() as u64),
                None => call(self.count.into(), self.lists as u64),
            };
            update(|state| state.readings.record());
            submission.conclude(result);
            // Our lists may be what the driver refused: some do not mix them with cooperative ones.
            if succeeded(result) || lists.is_none() {
                return result;
            }
            may_inject = false;
        }
    }

    /// Also gives the lists to run, unless they are just the program's.
    unsafe fn prepare(
        &self,
        state: &mut State,
        timing: &'static Timing,
        may_inject: bool,
    ) -> Option<(Submission, Option<Vec<Handle>>)> {
        let queue = *state.queue_ids.get(&self.target).filter(|_| !is_broken())?;
        // SAFETY: the queue is valid, so the driver is about to read the array too.
        let given = unsafe { elements(self.lists, self.count) };
        let (mut submission, mut lists) = (state.begin(self.context, timing, queue)?, Vec::new());
        for &handle in given {
            let handle = may_inject.then(|| state.idle_twin(handle)).flatten().unwrap_or(handle);
            if let Some(list) = state.lists.get(&handle) {
                let (steps, engine) = (list.recording.steps.clone(), list.saving_engine());
                let engine = engine.filter(|_| may_inject);
                if let Some(Delivery::List(save)) =
                    state.enter(&mut submission, &steps, Via::List, engine)
                {
                    lists.push(save);
                }
            } else {
                state.note_unknown_list();
            }
            lists.push(handle);
        }
        if let Some(list) = state.lists.get_mut(&self.target) {
            list.recording.is_drained = false;
            let signal = state.has_stamps(self.event).then_some(Step::Signal(self.event));
            state.enter(&mut submission, signal.as_slice(), Via::List, None);
        }
        if self.fence != Handle::NULL {
            state.fences.insert(self.fence, state.queues.get(&queue)?.last_mark());
        }
        state.readings.can_wait = true;
        Some((submission, Some(lists).filter(|lists| lists != given)))
    }
}
