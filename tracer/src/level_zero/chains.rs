//! Enters the steps of one run as signals, and makes way for them: stamps that they would erase are
//! read at once, saved on the device, or given up.

use xputrace_format::UntimedReason;

use super::events::Stamping;
use super::lists::{Engine, Job, Step};
use super::queues::Mark;
use super::saves::{Delivery, Item};
use super::signals::{Key, Signal, Source};
use super::submissions::Submission;
use super::{State, stamps};
use crate::Handle;
use crate::ze::ok;

/// How steps reach their queue.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Via {
    /// `is_ordered` if a barrier just before it would hold nothing back.
    Append {
        is_ordered: bool,
    },
    List,
    Graph,
}

/// One list's steps, or one append's, being entered.
struct Run<'s> {
    submission: &'s mut Submission,
    mark: Mark,
    via: Via,
    can_save: bool,
    to_save: Vec<(Key, Item)>,
}

impl Run<'_> {
    fn is_replay(&self) -> bool {
        matches!(self.via, Via::List | Via::Graph)
    }

    /// Whether it comes after that submission on the device, or may be made to.
    fn follows(&self, mark: Mark) -> bool {
        let is_earlier_here = mark.queue == self.mark.queue && mark != self.mark;
        is_earlier_here && self.via != Via::Append { is_ordered: false }
    }
}

impl State {
    /// Gives what has to run just before these steps. Without `engine` nothing can be saved.
    #[inline]
    pub(super) fn enter(
        &mut self,
        submission: &mut Submission,
        steps: &[Step],
        via: Via,
        engine: Option<Engine>,
    ) -> Option<Delivery> {
        let mark = self.queues.get_mut(&submission.queue)?.next_mark();
        let mut run =
            Run { submission, mark, via, can_save: engine.is_some(), to_save: Vec::new() };
        for (index, step) in steps.iter().enumerate() {
            match *step {
                Step::Work(ref job, source) if !run.submission.is_to_time(job) => {
                    source.into_iter().for_each(|event| self.add_unread_signal(&mut run, event))
                }
                Step::Signal(event) if run.submission.is_paused() => {
                    self.add_unread_signal(&mut run, event)
                }
                Step::Work(ref job, Ok(event)) => self.add_signal(&mut run, event, Some(job)),
                Step::Work(ref job, Err(reason)) => run.submission.add_untimed(job, reason),
                Step::Signal(event) => self.add_signal(&mut run, event, None),
                Step::Reset { event, may_wait, is_awaited } => {
                    self.add_reset(&mut run, event, may_wait, is_awaited)
                }
                Step::Keep { event, copied } => {
                    let is_awaited =
                        matches!(steps.get(index + 1), Some(Step::Reset { is_awaited: true, .. }));
                    self.add_keep(&mut run, event, copied, is_awaited)
                }
            }
        }
        self.queues.get_mut(&mark.queue)?.sequence = run.submission.next_sequence();
        if run.to_save.is_empty() { None } else { self.save(run, engine?) }
    }

    #[inline]
    fn add_signal(&mut self, run: &mut Run, handle: Handle, job: Option<&Job>) {
        if job.filter(|_| run.is_replay()).and_then(|job| self.repeat(run, handle, job)).is_some() {
            return;
        }
        let (source, link) = if self.events.contains_key(&handle) {
            self.make_way_for_signal(run, handle, job.is_some());
            (Source::Event(handle), self.link(run, handle, true))
        } else {
            // In a replay it is the program's, and destroyed: the driver will have its say.
            (Source::Single, job.filter(|_| !run.is_replay()).map(|_| (None, false)))
        };
        // With no command to time, one that cannot be read soon would only hold up the rest.
        let Some((previous, needs_finish)) = link.filter(|&(_, late)| job.is_some() || !late)
        else {
            job.inspect(|job| run.submission.add_untimed(job, UntimedReason::Overwritten));
            self.events.entry(handle).and_modify(|event| event.add_unsure(run.mark));
            return;
        };
        let signal = Signal {
            execution: job.map(|job| run.submission.add(job, run.is_replay())),
            event: handle,
            source,
            mark: run.mark,
            previous,
            needs_finish,
            follows_all: job.is_some_and(|job| job.follows_all),
            may_block: job.is_some_and(|job| job.may_block),
        };
        self.push(run, signal);
    }

    /// A short way for the commonest case, since the device is idle meanwhile: the event is ours,
    /// and all that has used it is an earlier run on this queue, which has finished. `None` if not.
    #[inline(always)]
    fn repeat(&mut self, run: &mut Run, handle: Handle, job: &Job) -> Option<()> {
        let (id, next) = (run.mark.queue, run.submission.next);
        let event = self.events.get_mut(&handle).filter(|event| event.is_only_replayed_on(id))?;
        let queue = self.queues.get_mut(&id).filter(|_| !job.is_bridged)?;
        let (latest, finished) = (event.latest.filter(|key| key.queue == id)?, queue.finished());
        if let Some(place) = queue.place(latest.position)
            && let Some(signal) = place
        {
            let is_alone = signal.previous.is_none() && signal.source == Source::Event(handle);
            let is_over = is_alone && signal.mark.submission <= finished;
            let execution = signal.execution.as_ref().filter(|it| is_over && !it.is_bridged)?;
            let stamps = stamps::read(next, handle, None)?.ok()?;
            // SAFETY: the event is ours, and no later run that signals it has been submitted.
            ok(unsafe { next.zeEventHostReset(handle) })?;
            self.readings.add(*execution, Ok(stamps));
            (*place, event.stale) = (None, None);
        }
        let position = queue.push(Signal {
            execution: Some(run.submission.add(job, true)),
            follows_all: job.follows_all,
            may_block: job.may_block,
            ..Signal::new(handle, Source::Event(handle), run.mark)
        });
        run.submission.positions.end = position + 1;
        event.latest = Some(Key { queue: id, position });
        event.signals_since_reset = event.signals_since_reset.saturating_add(1);
        Some(())
    }

    /// A signal whose stamps nobody wants. They still replace others, and must not pass for a later
    /// signal's.
    fn add_unread_signal(&mut self, run: &mut Run, handle: Handle) {
        if self.events.contains_key(&handle) {
            self.make_way_for_signal(run, handle, false);
            self.link(run, handle, false);
            self.events.entry(handle).and_modify(|event| event.add_unsure(run.mark));
        }
    }

    /// Enters an event of ours that an in-order immediate list signals after its last command.
    pub(super) fn add_marker(&mut self, submission: &mut Submission, event: Handle) -> Option<()> {
        let queue = self.queues.get_mut(&submission.queue)?;
        let mark = queue.next_mark();
        let marker = Signal { follows_all: true, ..Signal::new(event, Source::Single, mark) };
        submission.positions.end = queue.push(marker) + 1;
        Some(())
    }

    #[inline]
    fn push(&mut self, run: &mut Run, signal: Signal) -> Option<()> {
        let (queue, source) = (run.mark.queue, signal.source);
        let position = self.queues.get_mut(&queue)?.push(signal);
        run.submission.positions.end = position + 1;
        if let Source::Event(holder) = source {
            self.events.get_mut(&holder)?.latest = Some(Key { queue, position });
        }
        Some(())
    }

    #[inline]
    fn make_way_for_signal(&mut self, run: &mut Run, handle: Handle, is_work: bool) -> Option<()> {
        let key = self.unread_signal(handle)?;
        let &mut Signal { mark, execution, .. } = self.signal(key)?;
        // A save is costly, and no use between two signals that time nothing.
        let can_save = run.follows(mark) && (is_work || execution.is_some());
        self.save_or_give_up(run, key, handle, can_save);
        Some(())
    }

    /// The signal that a new one of this event comes after, and whether the new one `needs_finish`.
    /// `None` if it cannot be told from what else writes to the event.
    #[inline]
    fn link(&mut self, run: &Run, handle: Handle, is_read: bool) -> Option<(Option<Key>, bool)> {
        let event = self.events.get_mut(&handle)?;
        // An append detaches a counter-based event from all earlier commands.
        let is_detached = event.is_counter_based && !run.is_replay();
        let elsewhere =
            event.signalled_on.replace(run.mark.queue).filter(|&it| it != run.mark.queue);
        let (latest, needs_look, is_unsure) =
            (event.latest, event.needs_look, !event.unsure.is_empty());
        let mut previous = self.if_unresolved(latest);
        if let Some(key) = previous.filter(|_| needs_look && is_read) {
            self.sweep(key.queue, usize::MAX);
            previous = self.if_unresolved(previous);
        }
        // Nothing tells that this signal comes after those of another queue, or after their saves.
        if let Some(queue) = elsewhere.filter(|_| !is_detached && (is_unsure || previous.is_some()))
        {
            self.give_up_all(queue, handle);
            previous = self.if_unresolved(previous);
        }
        let event = self.events.get_mut(&handle)?;
        if is_detached {
            (event.unsure, event.needs_look) = (Vec::new(), false);
        }
        event.signals_since_reset = event.signals_since_reset.saturating_add(1);
        event.forget_finished(&self.queues);
        if event.early_reset.is_some_and(|reset| reset.queue != run.mark.queue) {
            return None;
        }
        if is_read && event.needs_look && previous.is_none() && event.unsure.is_empty() {
            let shown = stamps::read(run.submission.next, handle, event.copy);
            (event.stale, event.needs_look) = (shown.and_then(Result::ok), false);
        }
        let comes_last = event.unsure.iter().all(|&mark| run.follows(mark));
        comes_last.then_some((previous, event.needs_look || !event.unsure.is_empty()))
    }

    fn add_reset(&mut self, run: &mut Run, handle: Handle, may_wait: bool, is_awaited: bool) {
        if let Some(key) = self.unread_signal(handle)
            && let Some(&mut Signal { mark, .. }) = self.signal(key)
        {
            // A save runs before the whole list, and so before the waits in it.
            let is_at_reset = !(may_wait && run.is_replay()) && mark != run.mark;
            let can_save =
                run.follows(mark) || is_at_reset && self.is_before_reset(run, key, is_awaited);
            self.save_or_give_up(run, key, handle, can_save);
        }
        if let Some(event) = self.events.get_mut(&handle)
            && std::mem::take(&mut event.signals_since_reset) == 0
            && may_wait
        {
            event.early_reset = Some(run.mark);
        }
    }

    /// Whether a reset of this run finds that signal's stamps in the event. On another queue that
    /// takes a wait for the event, which no other signal can end.
    fn is_before_reset(&mut self, run: &Run, key: Key, is_awaited: bool) -> bool {
        let Some(&mut Signal { event, needs_finish, .. }) = self.signal(key) else {
            return false;
        };
        let is_alone = self.events.get(&event).is_some_and(|event| event.signals_since_reset <= 1);
        key.queue == run.mark.queue || is_awaited && is_alone && !needs_finish
    }

    /// The list copies an event's stamps, so its signal will be read from the copy.
    fn add_keep(&mut self, run: &mut Run, event: Handle, copied: Handle, is_awaited: bool) {
        self.make_way_for_signal(run, copied, true);
        let (link, source, mark) = (self.link(run, copied, true), Source::Event(copied), run.mark);
        let unread = self.unread_signal(event);
        let kept =
            unread.filter(|&key| link.is_some() && self.is_before_reset(run, key, is_awaited));
        if let (Some(key), None) = (unread, kept) {
            self.give_up(key);
        }
        let Some((previous, needs_finish)) = link else {
            self.events.entry(copied).and_modify(|event| event.add_unsure(mark));
            return;
        };
        let copy = Signal { previous, needs_finish, ..Signal::new(copied, source, mark) };
        if let Some(signal) = kept.and_then(|key| self.signal(key)) {
            let previous = previous.or(signal.previous);
            *signal = Signal { execution: signal.execution, event, previous, ..copy };
            run.submission.moved.extend(kept);
            self.events.entry(copied).and_modify(|event| event.latest = kept);
        } else {
            self.push(run, copy);
            self.settle_by_copy(run, event, copied);
        }
    }

    /// The copy shows what given-up signals left in the event, so the next can be told from them.
    fn settle_by_copy(&mut self, run: &Run, handle: Handle, copied: Handle) -> Option<()> {
        let key = self.events.get(&copied)?.latest?;
        let is_here = |mark: &Mark| mark.queue == run.mark.queue;
        let event = self.events.get_mut(&handle).filter(|event| !event.unsure.is_empty())?;
        if event.unsure.iter().all(is_here) {
            (event.unsure, event.needs_look) = (Vec::new(), false);
            let earlier = event.latest.replace(key);
            let copy = self.signal(key)?;
            (copy.event, copy.previous) = (handle, copy.previous.or(earlier));
        }
        Some(())
    }

    fn save_or_give_up(&mut self, run: &mut Run, key: Key, handle: Handle, is_in_time: bool) {
        let Some(event) = self.events.get_mut(&handle).filter(|_| is_in_time && run.can_save)
        else {
            return self.give_up(key);
        };
        // The save comes after all that this queue was given before.
        event.unsure.retain(|mark| mark.queue != run.mark.queue);
        event.needs_look = !event.unsure.is_empty();
        let reset = matches!(event.stamping, Stamping::Own { .. });
        run.to_save.push((key, Item { event: handle, from: event.copy, reset }));
        // Until the save exists, the signal must not pass for one that still needs the event.
        if let Some(signal) = self.signal(key) {
            signal.source = Source::Event(Handle::NULL);
        }
    }

    #[cold]
    fn save(&mut self, mut run: Run, engine: Engine) -> Option<Delivery> {
        run.to_save.sort_by_key(|(_, item)| item.from.is_some());
        let (keys, items): (Vec<_>, Vec<_>) = run.to_save.into_iter().unzip();
        let Some((save, delivery)) = self.begin_save(engine, items, run.via == Via::List) else {
            self.abandon_saves(&keys, run.submission);
            return None;
        };
        for (index, &key) in keys.iter().enumerate() {
            self.signal(key)?.source = Source::Saved(save, index);
        }
        run.submission.moved.extend(keys);
        Some(delivery)
    }

    /// Saves will not be made after all. Their signals are lost, and the ones that follow them can
    /// no longer count on a reset.
    pub(super) fn abandon_saves(&mut self, saved: &[Key], submission: &Submission) {
        saved.iter().for_each(|&key| self.give_up(key));
        for key in submission.keys() {
            if let Some(signal) = self.signal(key) {
                signal.needs_finish = true;
            }
        }
    }
}
