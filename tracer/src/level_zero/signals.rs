//! Follows each submitted signal of an event until its stamps have been read.
//!
//! An event shows only its last signal. So the signals of one event form a chain, each is read
//! only after the one before, and a reading counts only if it differs from that one's.

use xputrace_format::{QueueId, UntimedReason};

use super::State;
use super::events::Stamping;
use super::queues::Mark;
use super::saves::SaveId;
use super::stamps::{self, Execution, Reading};
use crate::ze::ok;
use crate::{Dispatch, Handle};

/// How many unfinished signals of a queue are looked past.
const MAX_OVERTAKEN: usize = 1024;

/// A signal's place among all that its queue has had.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Key {
    pub queue: QueueId,
    pub position: u64,
}

pub(super) struct Signal {
    /// `None` if only its place in the chain matters.
    pub execution: Option<Execution>,
    pub event: Handle,
    pub source: Source,
    /// The submission that writes to the source.
    pub mark: Mark,
    pub previous: Option<Key>,
    /// Earlier signals were given up on, so only the end of its submission tells it from them.
    pub needs_finish: bool,
    /// It shows that the queue's earlier submissions have finished.
    pub follows_all: bool,
    /// Intel's GPU driver (26.27) answers a query of a counter-based event with timestamps only
    /// when its kernel has ended. So this one is read once that is known in another way.
    pub may_block: bool,
}

/// Where a signal's stamps will be found.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// In its event, which is ours and serves it alone.
    Single,
    /// In this event, or in the copy that this event vouches for.
    Event(Handle),
    Saved(SaveId, usize),
}

impl State {
    /// `None` once it has been resolved.
    #[inline]
    pub(super) fn signal(&mut self, key: Key) -> Option<&mut Signal> {
        self.queues.get_mut(&key.queue)?.place(key.position)?.as_mut()
    }

    fn take_signal(&mut self, key: Key) -> Option<Signal> {
        self.queues.get_mut(&key.queue)?.place(key.position)?.take()
    }

    #[inline]
    pub(super) fn if_unresolved(&mut self, key: Option<Key>) -> Option<Key> {
        key.filter(|&key| self.signal(key).is_some())
    }

    /// Resolves a queue's signals in order, up to the first that is not ready. Returns how many.
    pub(super) fn sweep(&mut self, id: QueueId, at_most: usize) -> usize {
        let mut swept = 0;
        while let Some(queue) = self.queues.get_mut(&id) {
            let first = queue.settled().next();
            match first {
                Some(position) if swept < at_most && self.resolve(Key { queue: id, position }) => {
                    swept += 1;
                }
                _ => break,
            }
        }
        self.forget_queue_if_done(id);
        swept
    }

    /// Also looks past signals that are not ready, since out-of-order work can overtake them. It
    /// looks once, and not far: the device would otherwise keep it going, with the lock held.
    pub(super) fn sweep_thoroughly(&mut self) -> usize {
        self.reclaim_saves();
        let mut total = self.sweep_all();
        for queue in self.busy_queues() {
            let mut misses = 0;
            for position in self.queues.get_mut(&queue).map_or(0..0, |known| known.settled()) {
                let key = Key { queue, position };
                if self.resolve(key) {
                    total += 1;
                } else if self.signal(key).is_some() {
                    misses += 1;
                }
                if misses == MAX_OVERTAKEN {
                    break;
                }
            }
        }
        total + self.sweep_all()
    }

    /// Goes round the queues, because a chain can pass from one to another.
    fn sweep_all(&mut self) -> usize {
        let (busy, mut total) = (self.busy_queues(), 0);
        loop {
            let swept: usize = busy.iter().map(|&queue| self.sweep(queue, usize::MAX)).sum();
            total += swept;
            if swept == 0 || busy.len() == 1 {
                return total;
            }
        }
    }

    /// Records the signal's stamps if they are there. False if it has to wait, or is gone.
    #[inline]
    fn resolve(&mut self, key: Key) -> bool {
        self.try_resolve(key).is_some()
    }

    #[inline]
    fn try_resolve(&mut self, key: Key) -> Option<()> {
        let &mut Signal { event, source, mark, previous, follows_all, may_block, .. } =
            self.signal(key)?;
        if self.if_unresolved(previous).is_some() {
            return None;
        }
        let marker = Key { position: key.position + 1, ..key };
        if may_block && self.signal(marker).is_some_and(|it| it.source == Source::Single) {
            self.resolve(marker);
        }
        if let Source::Saved(save, index) = source {
            self.read_ahead_of_save(key, save, index);
        }
        let is_finished = matches!(source, Source::Event(_)) && mark.is_finished(&self.queues);
        let queue = self.queues.get_mut(&key.queue)?;
        let (next, context) = (queue.next, queue.context);
        let place = queue.place(key.position)?;
        let signal = place.as_ref()?;
        let reading = match source {
            Source::Single => stamps::read(next, event, None),
            Source::Saved(save, index) => self.saves.read(next, save, index),
            Source::Event(holder) => {
                self.events.get(&holder)?.read_new(next, holder, signal, is_finished)
            }
        }?;
        if let Some(execution) = &signal.execution {
            self.readings.add(*execution, reading);
            if execution.is_bridged && !matches!(source, Source::Saved(..)) {
                // Intel's GPU driver (26.27) writes a kernel's `printf` output in a wait for the
                // launch's own event, which the program cannot make.
                // SAFETY: the event is ours, and with no timeout the call cannot block.
                unsafe { next.zeEventHostSynchronize(event, 0) };
            }
        }
        *place = None;
        if follows_all && reading.is_ok() {
            queue.finish(mark.submission - 1);
        }

        match source {
            Source::Single => return self.contexts.get_mut(&context).map(|own| own.recycle(event)),
            Source::Saved(save, _) => self.finish_reading(save),
            Source::Event(holder) if holder != event => {
                self.after_reading(next, holder, reading, true)
            }
            Source::Event(_) => {}
        }
        self.after_reading(next, event, reading, source == Source::Event(event));
        Some(())
    }

    /// Notes what the event may still show. One of ours is made ready for its list's next run.
    #[inline]
    fn after_reading(&mut self, next: &Dispatch, handle: Handle, reading: Reading, is_last: bool) {
        let Some(event) = self.events.get_mut(&handle) else {
            return;
        };
        let lists = if let Stamping::Own { lists } = event.stamping { Some(lists) } else { None };
        // A save resets the events of ours that it copies.
        // SAFETY: the event is ours, and no later run that signals it has been submitted.
        if lists.is_some() && (!is_last || ok(unsafe { next.zeEventHostReset(handle) }).is_some()) {
            event.stale = None;
        } else {
            event.stale = reading.ok();
            event.needs_look |= reading.is_err();
        }
        if lists == Some(0) {
            self.recycle_if_unused(handle);
        }
    }

    /// Takes back an event of ours once no list has it and nothing is left to write to it.
    pub(super) fn recycle_if_unused(&mut self, handle: Handle) -> Option<()> {
        let event = self.events.get(&handle)?;
        if event.stamping == (Stamping::Own { lists: 0 })
            && self.if_unresolved(event.latest).is_none()
        {
            let event = self.events.remove(&handle)?;
            let supplies = self.contexts.get_mut(&event.context)?;
            supplies.recycle(handle);
            supplies.give_back_slots(event.copy?);
        }
        Some(())
    }

    /// The signal that still needs what is or will be in this event, after an attempt to read it.
    #[inline]
    pub(super) fn unread_signal(&mut self, handle: Handle) -> Option<Key> {
        let key = self.events.get(&handle)?.latest?;
        let signal = self.signal(key).filter(|signal| signal.source == Source::Event(handle))?;
        let previous = signal.previous;
        if let Some(previous) = self.if_unresolved(previous) {
            self.sweep(previous.queue, usize::MAX);
            self.resolve(previous);
        }
        self.resolve(key);
        self.if_unresolved(Some(key))
    }

    /// Counts a signal as untimed, because its stamps are about to be erased unread.
    pub(super) fn give_up(&mut self, key: Key) {
        let Some(signal) = self.remove_signal(key) else {
            return;
        };
        signal
            .execution
            .inspect(|execution| self.readings.add(*execution, Err(UntimedReason::Overwritten)));
        for handle in signal.events() {
            self.events.entry(handle).and_modify(|event| event.add_unsure(signal.mark));
        }
    }

    /// Gives up the signals on `queue` that pass through an event and cannot be read yet.
    #[cold]
    pub(super) fn give_up_all(&mut self, queue: QueueId, handle: Handle) -> Option<()> {
        let (known, mut unread) = (self.queues.get_mut(&queue)?, Vec::new());
        for key in (known.settled().start..known.end()).map(|position| Key { queue, position }) {
            let Some(&mut Signal { event, source, .. }) = self.signal(key) else {
                continue;
            };
            let holder = match source {
                Source::Single => None,
                Source::Event(holder) => Some(holder),
                Source::Saved(save, index) => self.saves.still_to_copy(save, index),
            };
            if (event == handle || holder == Some(handle)) && !self.resolve(key) {
                unread.push(key);
            }
        }
        // Only now, or a signal would seem to be the first of its chain.
        unread.into_iter().for_each(|key| self.give_up(key));
        Some(())
    }

    /// Takes a signal out of its queue and its chain, unread.
    pub(super) fn remove_signal(&mut self, key: Key) -> Option<Signal> {
        let signal = self.take_signal(key)?;
        for handle in signal.events() {
            if let Some(event) = self.events.get_mut(&handle).filter(|it| it.latest == Some(key)) {
                event.latest = signal.previous;
            }
        }
        match signal.source {
            Source::Single => {
                let context = self.queues.get(&key.queue)?.context;
                self.contexts.get_mut(&context)?.recycle(signal.event);
            }
            Source::Saved(save, _) => self.finish_reading(save),
            Source::Event(_) => {}
        }
        Some(signal)
    }

    /// Records a command that has ended while its save still waits behind other work.
    fn read_ahead_of_save(&mut self, key: Key, save: SaveId, index: usize) -> Option<()> {
        let handle = self.saves.still_to_copy(save, index)?;
        let queue = self.queues.get_mut(&key.queue)?;
        let next = queue.next;
        let signal = queue.place(key.position)?.as_mut().filter(|it| it.execution.is_some())?;
        let stamps = self.events.get(&handle)?.read_new(next, handle, signal, false)?.ok()?;
        // While the copy has not been made, nothing after it has run, so these are its own stamps.
        if self.saves.read(next, save, index).is_none() {
            self.readings.add(signal.execution.take()?, Ok(stamps));
        }
        Some(())
    }

    /// A reset from the host can come before the save that was to copy the same stamps.
    pub(super) fn read_before_host_reset(&mut self, handle: Handle) -> Option<()> {
        self.unread_signal(handle);
        let mut earliest = self.if_unresolved(self.events.get(&handle)?.latest)?;
        loop {
            let previous = self.signal(earliest)?.previous;
            match self.if_unresolved(previous) {
                Some(previous) => earliest = previous,
                None => return self.try_resolve(earliest),
            }
        }
    }
}

impl Signal {
    /// One that times nothing and follows no other.
    pub fn new(event: Handle, source: Source, mark: Mark) -> Self {
        let (needs_finish, follows_all, may_block) = (false, false, false);
        Self {
            execution: None,
            event,
            source,
            mark,
            previous: None,
            needs_finish,
            follows_all,
            may_block,
        }
    }

    /// Its own event, and the one that vouches for its copy.
    fn events(&self) -> [Handle; 2] {
        [self.event, if let Source::Event(holder) = self.source { holder } else { self.event }]
    }
}
