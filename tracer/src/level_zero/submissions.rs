//! Turns steps into signals as they are handed to a device, and saves what they would erase.
//!
//! Signals are entered before the driver is called, because another thread may see an event
//! signalled, and reset it, before that call returns. If the driver refuses, they are withdrawn.

use std::ops::Range;

use xputrace_format::{Command, DeviceRecord, LabelId, Moment, QueueId, UntimedReason};

use super::events::{Event, Stamping};
use super::lists::{Engine, Job, Step};
use super::queues::{Mark, Submitting};
use super::saves::{Commands, Delivery, Item};
use super::signals::{Execution, Key, Signal, Source};
use super::{State, slice, succeeded, update, with_state};
use crate::calls::Context;
use crate::guard::{guarded, is_broken};
use crate::recorder::record_device;
use crate::timing::Timing;
use crate::{Dispatch, Handle};

/// Which earlier signals are sure to have happened where a save could be put.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    None,
    /// Those of earlier submissions to the same queue.
    SameQueue,
    /// All: the program is resetting the event, and has seen to that.
    All,
}

impl Order {
    pub fn of_append(is_in_order: bool, is_reset: bool) -> Self {
        match (is_reset, is_in_order) {
            (true, _) => Self::All,
            (false, true) => Self::SameQueue,
            (false, false) => Self::None,
        }
    }
}

/// One call that hands over work, between our preparations and the driver's answer.
pub(super) struct Submission {
    timing: &'static Timing,
    _submitting: Submitting,
    queue: QueueId,
    submitted_by: Moment,
    positions: Range<u64>,
    sequences: Range<u64>,
    /// The first command's label is kept apart, so that a lone command allocates nothing.
    first: Option<Entry>,
    others: Vec<Entry>,
    /// The signals whose stamps its saves copy.
    saved: Vec<Key>,
    /// Saves to append to an immediate list, and whether a barrier must come first.
    saves: Vec<(Commands, bool)>,
}

/// A command's label, and the reason if it is untimed from the start.
type Entry = (LabelId, Option<UntimedReason>);

/// One list's steps, or one append's, being entered.
struct Run<'s> {
    submission: &'s mut Submission,
    next: &'static Dispatch,
    mark: Mark,
    order: Order,
    /// The commands were appended by an earlier call.
    is_replay: bool,
    to_save: Vec<(Key, Item)>,
}

pub unsafe fn execute(
    context: Context,
    target: Handle,
    count: u32,
    lists: *const Handle,
    fence: Handle,
    event: Handle,
    call: impl FnOnce(u64, u64) -> u64,
) -> u64 {
    let prepared = with_state(|state, timing| {
        let queue = *state.queue_ids.get(&target).filter(|_| !is_broken())?;
        // SAFETY: the queue is valid, so the driver is about to read the array too.
        let lists = unsafe { slice(lists, count) };
        let mut submission = state.begin(context, timing, queue)?;
        let (mut with_savers, mut is_complete) = (Vec::with_capacity(lists.len()), true);
        for &handle in lists {
            match state.lists.get_mut(&handle) {
                Some(list) => {
                    let (steps, engine) = (
                        std::mem::take(&mut list.recording.steps),
                        list.can_save.then_some(list.engine),
                    );
                    with_savers.extend(state.enter(
                        &mut submission,
                        context.next,
                        &steps,
                        Order::SameQueue,
                        engine,
                        Via::List,
                    ));
                    state.lists.get_mut(&handle)?.recording.steps = steps;
                }
                None => is_complete = false,
            }
            with_savers.push(handle);
        }
        if state.has_stamps(event) {
            state.enter(
                &mut submission,
                context.next,
                &[Step::Signal(event)],
                Order::None,
                None,
                Via::Append,
            );
        }
        if fence != Handle::NULL {
            state
                .fences
                .insert(fence, Mark { queue, submission: state.queues.get(&queue)?.submissions });
        }
        Some((submission, Some(with_savers).filter(|all| all.len() > lists.len()), is_complete))
    });
    let result = match &prepared {
        Some((_, Some(all), _)) => call(all.len() as u64, all.as_ptr() as u64),
        _ => call(count.into(), lists as u64),
    };
    if succeeded(result) && !is_broken() && !matches!(prepared, Some((_, _, true))) {
        update(State::note_unknown_list);
    }
    if let Some((submission, ..)) = prepared {
        submission.conclude(result);
    }
    result
}

/// How steps reach their queue, which decides how a save can be put before them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Via {
    Append,
    List,
    Graph,
}

impl State {
    #[inline]
    pub(super) fn begin(
        &mut self,
        context: Context,
        timing: &'static Timing,
        id: QueueId,
    ) -> Option<Submission> {
        let queue = self.queues.get(&id)?;
        let position = queue.resolved + queue.signals.len() as u64;
        Some(Submission {
            timing,
            _submitting: queue.start_submitting(),
            queue: id,
            submitted_by: context.call.moment(),
            positions: position..position,
            sequences: queue.sequence..queue.sequence,
            first: None,
            others: Vec::new(),
            saved: Vec::new(),
            saves: Vec::new(),
        })
    }

    #[inline]
    pub(super) fn submit_append(
        &mut self,
        context: Context,
        timing: &'static Timing,
        queue: QueueId,
        list: Handle,
        order: Order,
        steps: [Option<Step>; 2],
    ) -> Option<Submission> {
        let mut submission = self.begin(context, timing, queue)?;
        let engine = self.lists.get(&list).filter(|list| list.can_save).map(|list| list.engine);
        match steps {
            [Some(step), None] => {
                self.enter(&mut submission, context.next, &[step], order, engine, Via::Append)
            }
            [Some(step), Some(signal)] => self.enter(
                &mut submission,
                context.next,
                &[step, signal],
                order,
                engine,
                Via::Append,
            ),
            _ => None,
        };
        Some(submission)
    }

    /// Returns a list of ours, if one is to run just before these steps. Without `engine`
    /// nothing can be saved.
    #[inline]
    pub(super) fn enter(
        &mut self,
        submission: &mut Submission,
        next: &'static Dispatch,
        steps: &[Step],
        order: Order,
        engine: Option<Engine>,
        via: Via,
    ) -> Option<Handle> {
        let queue = self.queues.get_mut(&submission.queue)?;
        queue.submissions += 1;
        let mark = Mark { queue: submission.queue, submission: queue.submissions };
        let order = if engine.is_some() { order } else { Order::None };
        let mut run = Run {
            submission,
            next,
            mark,
            order,
            is_replay: via != Via::Append,
            to_save: Vec::new(),
        };
        for &step in steps {
            match step {
                Step::Work(job, Ok(event)) => self.add_signal(&mut run, event, Some(job)),
                Step::Work(job, Err(reason)) => _ = self.add_command(&mut run, job, Some(reason)),
                Step::Signal(event) => self.add_signal(&mut run, event, None),
                Step::Reset(event) => self.displace(&mut run, event),
                Step::Keep { event, copied } => self.keep(&mut run, event, copied),
            }
        }
        if run.to_save.is_empty() { None } else { self.save(run, engine?, via) }
    }

    #[inline]
    fn add_command(
        &mut self,
        run: &mut Run,
        job: Job,
        untimed: Option<UntimedReason>,
    ) -> Execution {
        let Submission { queue, submitted_by, sequences, first, others, .. } = run.submission;
        let command = Command {
            queue: *queue,
            sequence: sequences.end,
            label: job.label,
            submitted_by: *submitted_by,
        };
        sequences.end += 1;
        if let Some(queue) = self.queues.get_mut(queue) {
            queue.sequence = sequences.end;
        }
        match first {
            None => *first = Some((job.label, untimed)),
            Some(_) => others.push((job.label, untimed)),
        }
        Execution { command, size: job.size, appended_by: run.is_replay.then_some(job.appended_by) }
    }

    #[inline]
    fn push_signal(&mut self, run: &mut Run, signal: Signal) -> Option<Key> {
        let queue = self.queues.get_mut(&run.mark.queue)?;
        let position = queue.resolved + queue.signals.len() as u64;
        queue.signals.push_back(Some(signal));
        run.submission.positions.end = position + 1;
        Some(Key { queue: run.mark.queue, position })
    }

    #[inline]
    fn add_signal(&mut self, run: &mut Run, handle: Handle, job: Option<Job>) {
        let mark = run.mark;
        if !self.events.contains_key(&handle) {
            // In a replay it is the program's, and destroyed: the driver will have its say.
            let untimed = run.is_replay.then_some(UntimedReason::NoStamps);
            let execution = job.map(|job| self.add_command(run, job, untimed));
            if execution.is_some() && untimed.is_none() {
                self.push_signal(
                    run,
                    Signal {
                        execution,
                        event: handle,
                        source: Source::Single,
                        mark,
                        previous: None,
                        needs_finish: false,
                    },
                );
            }
            return;
        }
        let Some((previous, needs_finish)) = self.clear_for_signal(run, handle) else {
            job.map(|job| self.add_command(run, job, Some(UntimedReason::Overwritten)));
            return;
        };
        let execution = job.map(|job| self.add_command(run, job, None));
        let key = self.push_signal(
            run,
            Signal {
                execution,
                event: handle,
                source: Source::Event(handle),
                mark,
                previous,
                needs_finish,
            },
        );
        self.events.entry(handle).and_modify(|event| event.latest = key);
    }

    /// Makes way for a new signal of an event. Gives the one before it, and whether it can be told
    /// from earlier ones only once its submission has finished. `None` if it cannot be at all.
    fn clear_for_signal(&mut self, run: &mut Run, handle: Handle) -> Option<(Option<Key>, bool)> {
        self.displace(run, handle);
        let is_unsure = self.is_unsure(handle);
        let previous = self.events.get(&handle)?.latest.filter(|&key| self.signal(key).is_some());
        let look = (self.events[&handle].needs_look && previous.is_none() && !is_unsure)
            .then(|| self.look_at(run.next, handle));
        let event = self.events.get_mut(&handle)?;
        if let Some(shown) = look {
            (event.stale, event.needs_look) = (shown.and_then(Result::ok), false);
        }
        if event.unsure.iter().any(|mark| mark.queue != run.mark.queue) {
            event.add_unsure(run.mark);
            return None;
        }
        Some((previous, is_unsure))
    }

    /// Whether a signal that was given up on may yet write to the event.
    pub(super) fn is_unsure(&mut self, handle: Handle) -> bool {
        let Some(event) = self.events.get_mut(&handle).filter(|event| !event.unsure.is_empty())
        else {
            return false;
        };
        let mut unsure = std::mem::take(&mut event.unsure);
        unsure.retain(|&mark| !self.is_finished(mark));
        let is_unsure = !unsure.is_empty();
        self.events.entry(handle).and_modify(|event| event.unsure = unsure);
        is_unsure
    }

    /// The event's stamps are about to be erased: reads them, has them saved, or gives them up.
    fn displace(&mut self, run: &mut Run, handle: Handle) {
        let Some(key) = self.unread_signal(handle) else {
            return;
        };
        let Some(signal) = self.signal(key) else {
            return;
        };
        let is_earlier_here = signal.mark.queue == run.mark.queue && signal.mark != run.mark;
        if run.order == Order::None
            || (run.order == Order::SameQueue || signal.needs_finish) && !is_earlier_here
        {
            return self.give_up(key);
        }
        // Until the save exists, the signal must not pass for one that still needs the event.
        signal.source = Source::Event(Handle::NULL);
        if let Some(Event { copy, stamping, unsure, .. }) = self.events.get_mut(&handle) {
            // The save comes after all that this queue was given before.
            unsure.retain(|mark| mark.queue != run.mark.queue);
            let item = Item {
                event: handle,
                from: copy.map(|slot| slot.address),
                reset: matches!(stamping, Stamping::Own { .. }),
            };
            run.to_save.push((key, item));
        }
    }

    /// The list copies an event's stamps, so its signal will be read from the copy.
    fn keep(&mut self, run: &mut Run, event: Handle, copied: Handle) {
        let (mark, unread) = (run.mark, self.unread_signal(event));
        let Some((previous, needs_finish)) = self.clear_for_signal(run, copied) else {
            return unread.into_iter().for_each(|key| self.give_up(key));
        };
        let source = Source::Event(copied);
        let key = match unread.and_then(|key| self.signal(key)) {
            Some(signal) => {
                (signal.source, signal.mark, signal.needs_finish) = (source, mark, needs_finish);
                signal.previous = previous.or(signal.previous);
                unread
            }
            None => self.push_signal(
                run,
                Signal { execution: None, event: copied, source, mark, previous, needs_finish },
            ),
        };
        self.events.entry(copied).and_modify(|event| event.latest = key);
    }

    #[cold]
    fn save(&mut self, run: Run, engine: Engine, via: Via) -> Option<Handle> {
        let items = run.to_save.iter().map(|(_, item)| *item).collect();
        let save = self.begin_save(run.next, engine, items, via == Via::List);
        for (index, &(key, item)) in run.to_save.iter().enumerate() {
            let source = save
                .as_ref()
                .map_or(Source::Event(item.event), |(id, _)| Source::Saved(*id, index));
            if let Some(signal) = self.signal(key) {
                signal.source = source;
            }
            run.submission.saved.push(key);
        }
        match save {
            Some((_, Delivery::List(list))) => return Some(list),
            Some((_, Delivery::Commands(commands))) => {
                run.submission.saves.push((commands, via == Via::Graph))
            }
            None => self.abandon_saves(
                &run.to_save.iter().map(|(key, _)| *key).collect::<Vec<_>>(),
                run.submission,
            ),
        }
        None
    }

    /// Saves will not be made after all. Their signals are lost, and the ones that follow them can
    /// no longer count on a reset.
    fn abandon_saves(&mut self, saved: &[Key], submission: &Submission) {
        for &key in saved {
            if let Some(Source::Saved(save, _)) = self.signal(key).map(|signal| signal.source) {
                self.finish_reading(save);
            }
            self.give_up(key);
        }
        for position in submission.positions.clone() {
            if let Some(signal) = self.signal(Key { queue: submission.queue, position }) {
                signal.needs_finish = true;
            }
        }
    }
}

impl Event {
    pub(super) fn add_unsure(&mut self, mark: Mark) {
        self.needs_look = true;
        match self.unsure.iter_mut().find(|known| known.queue == mark.queue) {
            Some(known) => known.submission = known.submission.max(mark.submission),
            None => self.unsure.push(mark),
        }
    }
}

impl Submission {
    /// Appends its saves to the immediate list, ahead of the program's command.
    #[inline]
    pub fn deliver_saves(&mut self, next: &Dispatch, list: Handle) {
        if self.saves.is_empty() {
            return;
        }
        let append = |(commands, barrier_first): &(Commands, bool)| {
            commands.append(next, list, *barrier_first)
        };
        let saved = std::mem::take(&mut self.saved);
        if guarded(|| self.saves.iter().try_for_each(append)).flatten().is_none() {
            update(|state| state.abandon_saves(&saved, self));
        }
    }

    pub fn conclude(self, result: u64) {
        if succeeded(result) { self.confirm() } else { self.withdraw(false) }
    }

    /// The driver took the work.
    #[inline]
    pub fn confirm(self) {
        self.record(None);
        if !self.positions.is_empty() {
            guarded(|| self.timing.expect_work());
        }
    }

    /// The driver refused the work, or took it only `without_our_event`.
    #[cold]
    pub fn withdraw(self, without_our_event: bool) {
        update(|state| {
            state.abandon_saves(&self.saved, &self);
            for position in self.positions.clone().rev() {
                state.withdraw_signal(Key { queue: self.queue, position });
            }
        });
        if without_our_event {
            self.record(Some(UntimedReason::NoStamps));
        }
    }

    #[inline]
    fn record(&self, untimed: Option<UntimedReason>) {
        for (sequence, &(label, reason)) in
            self.sequences.clone().zip(self.first.iter().chain(&self.others))
        {
            let command =
                Command { queue: self.queue, sequence, label, submitted_by: self.submitted_by };
            record_device(&DeviceRecord::Submitted(command));
            reason
                .or(untimed)
                .inspect(|&reason| record_device(&DeviceRecord::Untimed(command, reason)));
        }
    }
}

impl State {
    fn withdraw_signal(&mut self, key: Key) -> Option<()> {
        let signal = self.take_signal(key)?;
        let holder = match signal.source {
            Source::Single => {
                return self
                    .contexts
                    .get_mut(&self.queues.get(&key.queue)?.context)
                    .map(|supplies| supplies.recycle(signal.event));
            }
            Source::Saved(save, _) => {
                self.finish_reading(save);
                return Some(());
            }
            Source::Event(holder) => holder,
        };
        for handle in [signal.event, holder] {
            if let Some(event) =
                self.events.get_mut(&handle).filter(|event| event.latest == Some(key))
            {
                event.latest = signal.previous;
            }
        }
        Some(())
    }
}
