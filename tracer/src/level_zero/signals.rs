//! Follows each submitted signal of an event until its stamps have been read.
//!
//! An event shows only its last signal. So the signals of one event form a chain, each is read
//! only after the one before, and a reading counts only if it differs from that one's.

use xputrace_format::{
    Command, DeviceRecord, DeviceTicks, Finished, Moment, QueueId, UntimedReason,
};
use ze_sys::*;

use super::contexts::SLOT_BYTES;
use super::events::Stamping;
use super::kernels::Size;
use super::queues::Mark;
use super::saves::SaveId;
use super::{State, ok};
use crate::os::clock;
use crate::recorder::record_device;
use crate::{Dispatch, Handle};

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
    /// Earlier signals were given up on, so only the end of the submission tells that it is this one.
    pub needs_finish: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Execution {
    pub command: Command,
    pub size: Size,
    pub appended_by: Option<Moment>,
}

/// Where a signal's stamps will be found.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// In its event, which is ours and serves it alone.
    Single,
    /// In this event, or in the copy that this event stands for.
    Event(Handle),
    Saved(SaveId, usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamps {
    start: u64,
    end: u64,
}

type Reading = Result<Stamps, UntimedReason>;

impl Stamps {
    /// # Safety
    /// `slots` must be memory of ours with more than `index` slots.
    pub unsafe fn in_slot(slots: usize, index: usize) -> Self {
        // SAFETY: the caller vouches for it. The device writes there, hence volatile.
        let [start, end] =
            unsafe { ((slots + index * SLOT_BYTES) as *const [u64; 2]).read_volatile() };
        Self { start, end }
    }

    /// Signalling an event again writes the new start beside the old end.
    fn differs_in_both(self, stale: Option<Self>) -> bool {
        stale.is_none_or(|stale| stale.start != self.start && stale.end != self.end)
    }

    /// Drivers fill stamps that no command wrote with one small number, or with all ones.
    fn are_real(self) -> bool {
        self.start != self.end || !matches!(self.start, 0..=2 | 0xffff_ffff | u64::MAX)
    }
}

/// `None` until the event is signalled. Some drivers answer a reset event's query with old stamps.
#[inline]
fn read_event(next: &Dispatch, event: Handle) -> Option<Reading> {
    let mut result = ze_kernel_timestamp_result_t::default();
    // SAFETY: the event has not been destroyed, and `result` is valid to write.
    unsafe {
        ok(next.zeEventQueryStatus(event))?;
        match next.zeEventQueryKernelTimestamp(event, (&raw mut result).cast()) {
            ZE_RESULT_SUCCESS => {
                Some(Ok(Stamps { start: result.global.kernelStart, end: result.global.kernelEnd }))
            }
            ZE_RESULT_NOT_READY => None,
            _ => Some(Err(UntimedReason::NoStamps)),
        }
    }
}

#[inline]
fn record(Execution { command, size, appended_by }: Execution, reading: Reading) {
    record_device(&match reading {
        Ok(stamps) if stamps.are_real() => DeviceRecord::Finished(Finished {
            command,
            work: size.to_work(),
            start: DeviceTicks(stamps.start),
            end: DeviceTicks(stamps.end),
            seen: clock::coarse_now(),
            stages: None,
            appended_by,
        }),
        Ok(_) => DeviceRecord::Untimed(command, UntimedReason::NoStamps),
        Err(reason) => DeviceRecord::Untimed(command, reason),
    });
}

impl State {
    fn place(&mut self, key: Key) -> Option<&mut Option<Signal>> {
        let queue = self.queues.get_mut(&key.queue)?;
        queue.signals.get_mut(key.position.checked_sub(queue.resolved)? as usize)
    }

    /// `None` once it has been resolved.
    pub(super) fn signal(&mut self, key: Key) -> Option<&mut Signal> {
        self.place(key)?.as_mut()
    }

    pub(super) fn take_signal(&mut self, key: Key) -> Option<Signal> {
        self.place(key)?.take()
    }

    /// What an event shows now, or the copy that it stands for.
    pub(super) fn look_at(&self, next: &Dispatch, handle: Handle) -> Option<Reading> {
        match self.events.get(&handle)?.copy {
            None => read_event(next, handle),
            // SAFETY: the event is ours, and so is its slot.
            Some(slot) => unsafe {
                ok(next.zeEventQueryStatus(handle)).map(|()| Ok(Stamps::in_slot(slot.address, 0)))
            },
        }
    }

    /// Resolves a queue's signals in order, up to the first that is not ready. Returns how many.
    pub(super) fn sweep(&mut self, id: QueueId, at_most: usize) -> usize {
        let mut swept = 0;
        loop {
            let Some(queue) = self.queues.get_mut(&id) else {
                return swept;
            };
            // The common case needs no look-up for each command.
            let mut supplies = self.contexts.get_mut(&queue.context);
            while let Some(first) = queue.signals.front() {
                if let Some(signal) = first {
                    let is_single = signal.source == Source::Single;
                    let Some(reading) = (is_single && swept < at_most)
                        .then(|| read_event(queue.next, signal.event))
                        .flatten()
                    else {
                        break;
                    };
                    signal.execution.inspect(|&execution| record(execution, reading));
                    if let Some(supplies) = &mut supplies {
                        supplies.recycle(signal.event);
                    }
                    swept += 1;
                }
                queue.signals.pop_front();
                queue.resolved += 1;
            }
            let (first, device) = (Key { queue: id, position: queue.resolved }, queue.device);
            let is_single =
                matches!(queue.signals.front(), Some(Some(Signal { source: Source::Single, .. })));
            if queue.is_destroyed && queue.signals.is_empty() {
                self.queues.remove(&id);
            } else if swept < at_most && !is_single && self.resolve(first) {
                swept += 1;
                continue;
            }
            if let Some(device) = self.devices.get_mut(&device).filter(|_| swept > 0) {
                device.needs_sync = true;
            }
            return swept;
        }
    }

    /// Also looks past signals that are not ready, since out-of-order work can overtake them.
    pub(super) fn sweep_thoroughly(&mut self) -> usize {
        let mut total = 0;
        loop {
            let before = total;
            for queue in self.busy_queues() {
                total += self.sweep(queue, usize::MAX);
                let positions = self
                    .queues
                    .get(&queue)
                    .map(|known| known.resolved..known.resolved + known.signals.len() as u64);
                total += positions
                    .unwrap_or_default()
                    .filter(|&position| self.resolve(Key { queue, position }))
                    .count();
            }
            // A chain can pass from queue to queue.
            if total == before {
                return total;
            }
        }
    }

    /// Records the signal's stamps if they are there. False if it has to wait, or is gone.
    fn resolve(&mut self, key: Key) -> bool {
        let Some(reading) = self.read(key) else {
            return false;
        };
        let Some(signal) = self.take_signal(key) else {
            return false;
        };
        signal.execution.inspect(|&execution| record(execution, reading));
        if let Some(event) = self.events.get_mut(&signal.event) {
            (event.stale, event.needs_look) = (reading.ok(), event.needs_look || reading.is_err());
        }
        let (next, context) = (self.queues[&key.queue].next, self.queues[&key.queue].context);
        match signal.source {
            Source::Single => self.supplies(next, context).recycle(signal.event),
            Source::Event(holder) => self.after_reading(next, holder),
            Source::Saved(save, _) => self.finish_reading(save),
        }
        self.recycle_if_unused(signal.event);
        true
    }

    fn read(&mut self, key: Key) -> Option<Reading> {
        let &mut Signal { event, source, mark, previous, needs_finish, .. } = self.signal(key)?;
        if previous.is_some_and(|previous| self.signal(previous).is_some()) {
            return None;
        }
        let next = self.queues[&key.queue].next;
        let holder = match source {
            Source::Single => return read_event(next, event),
            Source::Saved(save, index) => return self.saves.read(next, save, index).map(Ok),
            Source::Event(holder) => holder,
        };
        let is_finished = self.is_finished(mark);
        match (!needs_finish || is_finished).then(|| self.look_at(next, holder))? {
            Some(Ok(stamps))
                if is_finished || stamps.differs_in_both(self.events.get(&holder)?.stale) =>
            {
                Some(Ok(stamps))
            }
            Some(Err(reason)) => Some(Err(reason)),
            // It was reset in a way that we could not see, such as from another process.
            None if is_finished => Some(Err(UntimedReason::Overwritten)),
            _ => None,
        }
    }

    /// An event of ours is made ready for its list's next run.
    fn after_reading(&mut self, next: &Dispatch, holder: Handle) {
        if let Some(event) = self.events.get_mut(&holder)
            && matches!(event.stamping, Stamping::Own { .. })
        {
            // SAFETY: the event is ours, and no later run that signals it has been submitted.
            let is_reset = ok(unsafe { next.zeEventHostReset(holder) }).is_some();
            (event.stale, event.needs_look) = (None, !is_reset);
            self.recycle_if_unused(holder);
        }
    }

    /// Takes back an event of ours once no list has it and nothing is left to write to it.
    pub(super) fn recycle_if_unused(&mut self, handle: Handle) {
        let Some(event) =
            self.events.get(&handle).filter(|event| event.stamping == Stamping::Own { lists: 0 })
        else {
            return;
        };
        let (latest, is_quiet) =
            (event.latest, event.unsure.iter().all(|&mark| self.is_finished(mark)));
        if is_quiet
            && latest.is_none_or(|key| self.signal(key).is_none())
            && let Some(event) = self.events.remove(&handle)
            && let Some(supplies) = self.contexts.get_mut(&event.context)
        {
            supplies.recycle(handle);
            event.copy.inspect(|&slot| supplies.give_back_slots(slot));
        }
    }

    /// The signal that still needs what is or will be in this event, after an attempt to read it.
    pub(super) fn unread_signal(&mut self, handle: Handle) -> Option<Key> {
        let key = self.events.get(&handle)?.latest?;
        let signal = self.signal(key).filter(|signal| signal.source == Source::Event(handle))?;
        if let Some(previous) = signal.previous.filter(|&previous| self.signal(previous).is_some())
        {
            self.sweep(previous.queue, usize::MAX);
            self.resolve(previous);
        }
        self.resolve(key);
        self.signal(key).map(|_| key)
    }

    /// Counts a signal as untimed, because its stamps are about to be erased unread.
    pub(super) fn give_up(&mut self, key: Key) {
        let Some(signal) = self.take_signal(key) else {
            return;
        };
        signal.execution.inspect(|&execution| record(execution, Err(UntimedReason::Overwritten)));
        let holder = if let Source::Event(holder) = signal.source { holder } else { signal.event };
        for handle in [signal.event, holder] {
            if let Some(event) = self.events.get_mut(&handle) {
                event.add_unsure(signal.mark);
                event.latest =
                    if event.latest == Some(key) { signal.previous } else { event.latest };
            }
        }
    }

    pub(super) fn read_before_host_reset(&mut self, handle: Handle) {
        let unread = self.unread_signal(handle);
        let mut earliest = None;
        let mut link = self.events.get(&handle).and_then(|event| event.latest);
        while let Some((key, signal)) = link.and_then(|key| Some((key, self.signal(key)?))) {
            (earliest, link) = (Some((key, signal.source)), signal.previous);
        }
        let Some((key, source)) = earliest else {
            return;
        };
        let next = self.queues[&key.queue].next;
        let Some(Ok(stamps)) = self.look_at(next, handle) else {
            return;
        };
        let is_new = stamps.differs_in_both(self.events[&handle].stale);
        match source {
            // The copy has not been made, so nothing after it has run, and these stamps are its.
            Source::Saved(save, index)
                if is_new && self.saves.read(next, save, index).is_none() =>
            {
                let execution = self.signal(key).and_then(|signal| signal.execution.take());
                execution.inspect(|&execution| record(execution, Ok(stamps)));
            }
            Source::Event(_) if is_new && unread == Some(key) && !self.resolve(key) => {
                self.give_up(key)
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_start_beside_the_old_end_is_not_a_new_signal() {
        let old = Some(Stamps { start: 10, end: 20 });
        assert!(!Stamps { start: 30, end: 20 }.differs_in_both(old));
        assert!(Stamps { start: 30, end: 40 }.differs_in_both(old));
    }

    #[test]
    fn fillers_are_not_times() {
        assert!(!Stamps { start: 2, end: 2 }.are_real());
        assert!(Stamps { start: 0xffff_ffff, end: 1 }.are_real());
        assert!(Stamps { start: 77, end: 77 }.are_real());
    }
}
