//! Spreads the slices of one queue over sibling tracks, so that none overlap.

use std::collections::VecDeque;
use std::ops::Range;

use crate::model::Time;

/// How many slices of a lane are remembered, for a late one to fit between.
const REMEMBERED: usize = 1024;

#[derive(Default)]
pub struct Lanes(Vec<Lane>);

#[derive(Default)]
struct Lane {
    /// Everything before this counts as taken.
    horizon: Time,
    /// In order.
    taken: VecDeque<Range<Time>>,
}

impl Lanes {
    /// The first lane with room, which may be a new one. Slices may come in any order.
    pub fn place(&mut self, start: Time, nanos: u64) -> usize {
        // Viewers nest slices that start together, so even an empty one needs its instant.
        let span = start..start.plus(nanos.max(1));
        let found = self.0.iter_mut().position(|lane| lane.try_take(&span));
        found.unwrap_or_else(|| {
            self.0.push(Lane { horizon: Time::default(), taken: [span].into() });
            self.0.len() - 1
        })
    }
}

impl Lane {
    fn try_take(&mut self, span: &Range<Time>) -> bool {
        let is_before = |taken: &Range<Time>| taken.end <= span.start;
        let next = match self.taken.back().is_none_or(is_before) {
            true => self.taken.len(),
            false => self.taken.partition_point(is_before),
        };
        // A viewer would take this slice's end for that of one which starts there and came before.
        let has_room = self.taken.get(next).is_none_or(|taken| span.end < taken.start);
        if span.start < self.horizon || !has_room {
            return false;
        }
        match next == self.taken.len() {
            true => self.taken.push_back(span.clone()),
            false => self.taken.insert(next, span.clone()),
        }
        if self.taken.len() > REMEMBERED
            && let Some(oldest) = self.taken.pop_front()
        {
            self.horizon = oldest.end;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn slices_that_abut_share_a_lane_only_from_left_to_right() {
        let mut lanes = Lanes::default();
        let placed = [(30, 10), (0, 10), (10, 10), (20, 10)]
            .map(|(start, nanos)| lanes.place(Time(start), nanos));
        assert_eq!(placed, [0, 0, 0, 1]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 32, ..Config::default() })]

        #[test]
        fn no_two_slices_of_a_lane_overlap(
            slices in prop::collection::vec((0..60_000_i64, 0..20_u64), 0..3 * REMEMBERED),
        ) {
            let mut lanes = Lanes::default();
            let place = |&(start, nanos)| (lanes.place(Time(start), nanos), Time(start), nanos);
            let mut placed: Vec<_> = slices.iter().map(place).collect();
            placed.sort();
            for (&(lane, start, nanos), &(next_lane, next, _)) in placed.iter().zip(placed.iter().skip(1)) {
                prop_assert!(lane != next_lane || (start < next && start.plus(nanos) <= next));
            }
        }
    }
}
