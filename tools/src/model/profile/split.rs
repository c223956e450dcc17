//! Divides wall time among activities, so that the parts add up.
//!
//! Each instant goes to the first [`Activity`] that any queue or thread was engaged in.

use serde::Serialize;

use super::busy::{Busy, Cursor};
use crate::model::Time;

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
struct Span {
    start: Time,
    end: Time,
    /// Zero for compiling, one for a host call, and two for a wait.
    rank: usize,
}

/// The calls of one rank and all before it.
struct Union<'b> {
    covered_until: Time,
    /// How long they ran while no device did.
    nanos: u64,
    busy: Cursor<'b>,
}

pub struct Splitter<'b> {
    busy: &'b Busy,
    unions: [Union<'b>; 3],
    unsorted: Vec<Span>,
    /// How many spans the last sweep left.
    left: usize,
}

impl<'b> Splitter<'b> {
    pub fn new(busy: &'b Busy) -> Self {
        let union = |()| Union { covered_until: Time(i64::MIN), nanos: 0, busy: busy.cursor() };
        Self { busy, unions: [(); 3].map(union), unsorted: Vec::new(), left: 0 }
    }

    /// `activity` is one of those that calls have.
    #[inline]
    pub fn add(&mut self, activity: Activity, start: Time, end: Time) {
        self.unsorted.push(Span { start, end, rank: activity as usize - 1 });
    }

    /// To be told that no span still to come starts before `time`.
    pub fn advance(&mut self, time: Time) {
        // With many threads, sorting what is left for each small addition would be quadratic.
        if self.unsorted.len() >= 2 * self.left {
            self.sweep(time);
        }
    }

    fn sweep(&mut self, time: Time) {
        self.unsorted.sort_by_key(|span| span.start);
        let due = self.unsorted.partition_point(|span| span.start <= time);
        for Span { start, end, rank } in self.unsorted.drain(..due) {
            // Nearly always the unions gain the same stretch, which is then looked up once.
            let mut gain = None;
            for union in self.unions[rank..].iter_mut().filter(|union| union.covered_until < end) {
                let from = start.max(union.covered_until);
                let known = gain.filter(|&(known, _)| known == from);
                let (_, nanos) =
                    *gain.insert(known.unwrap_or_else(|| (from, union.busy.idle(from, end))));
                (union.covered_until, union.nanos) = (end, union.nanos + nanos);
            }
        }
        self.left = self.unsorted.len();
    }

    /// `start` and `end` enclose all calls.
    pub fn finish(mut self, (start, end): (Time, Time)) -> Split {
        self.sweep(Time(i64::MAX));
        let end = self.busy.end.map_or(end, |busy| busy.max(end));
        let idle = self.busy.cursor().idle(start, end);
        let [compiling, calling, in_calls] = self.unions.map(|union| union.nanos.min(idle));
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
                device.add(Time(at), Time(at + length));
            }
            let busy = Busy::from(device);
            let mut splitter = Splitter::new(&busy);
            for (index, &(at, length, activity)) in spans.iter().enumerate() {
                splitter.advance(Time(spans[index..].iter().map(|span| span.0).min().unwrap()));
                splitter.add(Activity::ALL[activity], Time(at), Time(at + length));
            }
            prop_assert_eq!(splitter.finish((Time(0), Time(END))), Split(expected));
        }
    }
}
