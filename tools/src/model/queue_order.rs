//! Takes the commands of one queue in order, and gives each its duration and its place.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;

use super::device_clock::{Counter, DeviceClock, Stamps, Unwrapped};
use super::{Placement, Time, Untimed};

/// How many commands wait for an earlier one before it is passed over.
const MAX_WAITING: usize = 1 << 16;
/// How many commands of one queue are remembered as running at once.
const MAX_RUNNING: usize = 1 << 10;
/// How much later than its time a command is shown, to keep clear of the one before.
const MAX_NUDGE_NANOS: u64 = 2_000;
/// No error in relating clocks is this large, so stamps that are further off are wrong.
const CONTRADICTION_NANOS: u64 = 100_000_000;

/// A set of sequence numbers, most of which come one after the other.
#[derive(Default)]
pub(super) struct Sequences {
    latest: Option<RangeInclusive<u64>>,
    earlier: RangeInclusiveSet<u64>,
}

impl Sequences {
    #[inline]
    pub fn insert(&mut self, sequence: u64) {
        let first = match self.latest.take() {
            Some(latest) if latest.end().checked_add(1) == Some(sequence) => *latest.start(),
            latest => {
                self.earlier.extend(latest);
                sequence
            }
        };
        self.latest = Some(first..=sequence);
    }
}

/// Hands out items by their sequence numbers, whatever order they come in.
pub(super) struct InSequence<T> {
    /// The numbers that will come.
    expected: RangeInclusiveSet<u64>,
    next: u64,
    /// Items with consecutive numbers, by the first.
    waiting: BTreeMap<u64, Vec<T>>,
    waiting_items: usize,
    /// Those that have ceased to wait.
    ready: std::vec::IntoIter<T>,
}

impl<T> InSequence<T> {
    pub fn new(Sequences { latest, earlier: mut expected }: Sequences) -> Self {
        expected.extend(latest);
        let (waiting, ready) = Default::default();
        Self { expected, next: 0, waiting, waiting_items: 0, ready }
    }

    pub fn expects(&self, sequence: u64) -> bool {
        self.expected.contains(&sequence)
    }

    /// Returns the item if it is the next, or if another had the same number, which only a damaged
    /// trace has. Those that are ready must have been taken.
    #[inline(always)]
    pub fn push(&mut self, sequence: u64, item: T) -> Option<T> {
        if sequence == self.next {
            self.next = sequence.saturating_add(1);
            return Some(item);
        }
        // Most continue the last run, which is found without a search.
        let before = match self.waiting.last_entry().filter(|last| *last.key() <= sequence) {
            Some(last) => Some((*last.key(), last.into_mut())),
            None => {
                self.waiting.range_mut(..=sequence).next_back().map(|(&first, run)| (first, run))
            }
        };
        match before {
            Some((first, run)) if sequence - first < run.len() as u64 => return Some(item),
            Some((first, run)) if sequence - first == run.len() as u64 => run.push(item),
            _ => _ = self.waiting.insert(sequence, vec![item]),
        }
        self.waiting_items += 1;
        None
    }

    /// The next item, once no earlier one is still to come.
    #[inline]
    pub fn pop_ready(&mut self) -> Option<T> {
        let is_ready = |(&first, _)| {
            first <= self.next
                || self.waiting_items > MAX_WAITING
                || !self.expected.overlaps(&(self.next..=first - 1))
        };
        (self.ready.len() > 0 || self.waiting.first_key_value().is_some_and(is_ready))
            .then(|| self.pop())?
    }

    pub fn pop(&mut self) -> Option<T> {
        if self.ready.len() == 0 {
            let (first, run) = self.waiting.pop_first()?;
            self.next = self.next.max(first.saturating_add(run.len() as u64));
            self.waiting_items -= run.len();
            self.ready = run.into_iter();
        }
        self.ready.next()
    }
}

/// The end of a command, by the device's counter and as it is shown.
type End = (Unwrapped, Time);

/// What a queue's earlier commands say about the next.
#[derive(Default)]
pub(super) struct QueueHistory {
    running: BinaryHeap<Reverse<End>>,
    finished: Option<End>,
}

impl QueueHistory {
    /// The command's duration in nanoseconds, and its place if it has one.
    pub fn time(
        &mut self,
        stamps: &Stamps,
        counter: Counter,
        clock: Option<&DeviceClock>,
    ) -> Result<(u64, Option<Placement>), Untimed> {
        let ticks = counter.elapsed(stamps.start, stamps.end);
        let window = stamps.seen.since(stamps.submitted);
        let longest = (window + window / 4).saturating_add(CONTRADICTION_NANOS);
        let duration = u64::try_from(counter.nanos(ticks)).ok();
        let duration = duration.filter(|&nanos| nanos <= longest);
        let duration = duration.ok_or(Untimed::NoStamps)?;
        let outlasts_wrap = |nanos: u64| i128::from(nanos) > counter.nanos(counter.period());
        let Some(clock) = clock else {
            return match outlasts_wrap(window) {
                true => Err(Untimed::MayHaveWrapped),
                false => Ok((duration, None)),
            };
        };

        let end = clock.unwrap(stamps.end, stamps.seen);
        let (start, end_time) = (end - ticks, clock.time(end));
        let mapped = clock.time(start);
        if stamps.submitted.since(end_time) > CONTRADICTION_NANOS {
            return Err(Untimed::NoStamps);
        }
        let previous = self.last_finished_by(start);
        let may_have_wrapped = outlasts_wrap(end_time.since(stamps.submitted))
            && previous.is_none_or(|(previous, _)| end - previous > counter.period());
        // Durations are nominal, so on a fast clock they can reach into the next command. A small
        // move keeps the two in one lane. Without a limit, a long chain would add those moves up.
        let clear = previous.map(|(_, end)| end).filter(|end| end.since(mapped) <= MAX_NUDGE_NANOS);
        let shown = clear.unwrap_or(mapped).max(mapped).max(stamps.submitted);
        if self.running.len() < MAX_RUNNING {
            self.running.push(Reverse((end, shown.plus(duration))));
        }
        if may_have_wrapped {
            return Err(Untimed::MayHaveWrapped);
        }

        let stages = stamps.credible_stages(counter);
        let stage = |reading| {
            let until_start = counter.elapsed(reading, stamps.start);
            let is_in_order = until_start <= counter.elapsed(stages?.queued, stamps.start);
            is_in_order.then(|| clock.time(start - until_start).clamp(stamps.submitted, shown))
        };
        let placement = Placement {
            start: shown,
            queued: stages.and_then(|stages| stage(stages.queued)),
            submitted: stages.and_then(|stages| stage(stages.submitted)),
        };
        Ok((duration, Some(placement)))
    }

    fn last_finished_by(&mut self, start: Unwrapped) -> Option<End> {
        self.finished = self.finished.filter(|&(end, _)| end <= start);
        while let Some(&Reverse((end, shown))) = self.running.peek()
            && end <= start
        {
            self.running.pop();
            let (latest, latest_shown) = self.finished.unwrap_or((end, shown));
            self.finished = Some((end.max(latest), shown.max(latest_shown)));
        }
        self.finished
    }
}
