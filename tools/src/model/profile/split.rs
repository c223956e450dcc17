//! Divides wall time among activities, so that the parts add up.
//!
//! Each instant goes to the first [`Activity`] that any queue or thread was engaged in.

use serde::Serialize;

use super::busy::{Busy, Cursor};
use crate::model::Time;
use crate::model::spill::Sorter;

/// Hundreds of threads that run at once leave more spans waiting than this.
const MAX_UNSORTED: usize = if cfg!(test) { 16 } else { 1 << 19 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Device,
    Compiling,
    HostCalls,
    Waiting,
    Application,
}

impl Activity {
    pub const ALL: [Self; 5] =
        [Self::Device, Self::Compiling, Self::HostCalls, Self::Waiting, Self::Application];

    pub fn name(self) -> &'static str {
        ["device work", "compiling", "host calls", "waiting", "application"][self as usize]
    }
}

/// Nanoseconds for each [`Activity`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Split([u64; 5]);

impl Split {
    pub fn of(&self, activity: Activity) -> u64 {
        self.0[activity as usize]
    }

    /// From the first call to the end of the last call or device command.
    pub fn wall(&self) -> u64 {
        self.0.iter().sum()
    }
}

#[derive(Clone, Copy)]
pub struct Span {
    start: Time,
    end: Time,
    /// How much of it no device had work.
    idle: u64,
    /// Zero for compiling, one for a host call, and two for a wait.
    rank: usize,
}

impl Span {
    /// `activity` is one of those that calls have. A call that work covers changes no part.
    #[inline]
    pub fn new(activity: Activity, start: Time, end: Time, idle: u64) -> Option<Self> {
        (idle > 0).then(|| Self { start, end, idle, rank: activity as usize - 1 })
    }
}

pub struct Splitter<'b> {
    busy: Cursor<'b>,
    busy_end: Time,
    /// How far the calls of each rank and all before it reach.
    covered_until: [Time; 3],
    /// How long those ran while no device did.
    nanos: [u64; 3],
    unsorted: Vec<Span>,
    /// How many spans the last sweep left.
    left: usize,
    /// Once there have been too many, all further spans wait here for the end.
    spilled: Option<Sorter<[i64; 4]>>,
}

impl<'b> Splitter<'b> {
    pub fn new(busy: &'b Busy) -> Self {
        Self {
            busy: busy.cursor(),
            busy_end: busy.end,
            covered_until: [Time(i64::MIN); 3],
            nanos: [0; 3],
            unsorted: Vec::new(),
            left: 0,
            spilled: None,
        }
    }

    pub fn add(&mut self, spans: &[Span]) {
        self.unsorted.extend_from_slice(spans);
    }

    /// To be told that no span still to come starts before `time`.
    pub fn advance(&mut self, time: Time) {
        // With many threads, sorting what is left for each small addition would be quadratic.
        if self.spilled.is_none() && self.unsorted.len() >= 2 * self.left {
            self.sweep(time);
        }
        if self.spilled.is_some() || self.left > MAX_UNSORTED {
            let spilled = self.spilled.get_or_insert_default();
            for Span { start, end, idle, rank } in self.unsorted.drain(..) {
                spilled.push([start.0, end.0, idle as i64, rank as i64]);
            }
        }
    }

    fn sweep(&mut self, time: Time) {
        self.unsorted.sort_by_key(|span| span.start);
        let due = self.unsorted.partition_point(|span| span.start <= time);
        let (mut covered_until, mut nanos) = (self.covered_until, self.nanos);
        for Span { start, end, idle, rank } in self.unsorted.drain(..due) {
            for (index, (until, nanos)) in covered_until.iter_mut().zip(&mut nanos).enumerate() {
                if index >= rank && *until < end {
                    *nanos += if *until <= start { idle } else { self.busy.idle(*until, end) };
                    *until = end;
                }
            }
        }
        (self.covered_until, self.nanos, self.left) = (covered_until, nanos, self.unsorted.len());
    }

    /// `start` and `end` enclose all calls.
    pub fn finish(mut self, (start, end): (Time, Time)) -> Split {
        self.advance(Time(i64::MAX));
        for [start, end, idle, rank] in self.spilled.take().unwrap_or_default().sorted() {
            let (start, end) = (Time(start), Time(end));
            self.unsorted.push(Span { start, end, idle: idle as u64, rank: rank as usize });
            if self.unsorted.len() >= MAX_UNSORTED {
                self.sweep(start);
            }
        }
        self.sweep(Time(i64::MAX));
        let end = end.max(self.busy_end);
        let idle = self.busy.idle(start, end);
        let [compiling, calling, in_calls] = self.nanos.map(|nanos| nanos.min(idle));
        Split([
            end.since(start) - idle,
            compiling,
            calling.saturating_sub(compiling),
            in_calls.saturating_sub(calling),
            idle - in_calls,
        ])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::super::busy::Intervals;
    use super::*;

    const END: i64 = 300;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn each_instant_goes_to_the_first_activity_that_has_it(
            mut spans in prop::collection::vec((0..END - 40, 0..40_i64, 0..4_usize), 0..40),
        ) {
            let mut expected = [0; 5];
            for instant in 0..END {
                let covering = spans.iter().filter(|(at, length, _)| (*at..at + length).contains(&instant));
                expected[covering.map(|span| span.2).min().unwrap_or(4)] += 1;
            }
            let mut device = Intervals::default();
            for (at, length, _) in spans.extract_if(.., |span| span.2 == 0) {
                device.add(0, Time(at), Time(at + length));
            }
            let (covers, busy) = device.settle(1);
            prop_assert_eq!(covers[0].map_or(0, |cover| cover.nanos), expected[0]);
            let mut splitter = Splitter::new(&busy);
            for (index, &(at, length, activity)) in spans.iter().enumerate() {
                splitter.advance(Time(spans[index..].iter().map(|span| span.0).min().unwrap()));
                let (start, end) = (Time(at), Time(at + length));
                let idle = busy.cursor().idle(start, end);
                splitter.add(Span::new(Activity::ALL[activity], start, end, idle).as_slice());
            }
            prop_assert_eq!(splitter.finish((Time(0), Time(END))), Split(expected));
        }
    }
}
