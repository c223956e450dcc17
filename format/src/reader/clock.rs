//! Turns the tracer's ticks into host time.

use crate::note::ClockPair;
use crate::{HostNanos, HostTicks};

/// Pairs this close to a straight line differ from it only by the noise of reading them.
const TOLERANCE_NANOS: u64 = 500;

/// Straight lines through the recorded clock pairs: nearly always one.
#[derive(Clone, Debug)]
pub struct HostClock {
    /// By their start. There is one at least.
    lines: Vec<Line>,
    first: Option<ClockPair>,
    last: Option<ClockPair>,
}

#[derive(Clone, Copy, Debug)]
struct Line {
    ticks: u64,
    nanos: u64,
    nanos_per_tick: f64,
}

impl Line {
    fn through(from: &ClockPair, to: &ClockPair) -> Self {
        let nanos = to.monotonic_raw.0 - from.monotonic_raw.0;
        let nanos_per_tick = nanos as f64 / (to.ticks.0 - from.ticks.0) as f64;
        Self { ticks: from.ticks.0, nanos: from.monotonic_raw.0, nanos_per_tick }
    }

    #[inline]
    fn at(&self, ticks: HostTicks) -> u64 {
        let elapsed = ticks.0.wrapping_sub(self.ticks) as i64 as f64 * self.nanos_per_tick;
        self.nanos.saturating_add_signed(elapsed as i64)
    }
}

impl Default for HostClock {
    fn default() -> Self {
        Self {
            lines: vec![Line { ticks: 0, nanos: 0, nanos_per_tick: 1.0 }],
            first: None,
            last: None,
        }
    }
}

impl HostClock {
    pub(super) fn fit(mut pairs: Vec<ClockPair>) -> Self {
        pairs.sort_by_key(|pair| pair.monotonic_raw);
        pairs.dedup_by(|later, earlier| later.ticks <= earlier.ticks);
        if pairs.len() < 2 {
            return Self::default();
        }
        let mut lines = Vec::new();
        fit_lines(&pairs, &mut lines);
        Self { lines, first: Some(pairs[0]), last: pairs.pop() }
    }

    /// False if damage took the clock pairs. Times are then ticks, and must not be shown.
    pub fn is_calibrated(&self) -> bool {
        self.first.is_some()
    }

    /// The earliest pair, which relates host time to the calendar.
    pub fn first_pair(&self) -> Option<ClockPair> {
        self.first
    }

    pub fn last_pair(&self) -> Option<ClockPair> {
        self.last
    }

    /// Never runs backwards.
    #[inline]
    pub fn nanos(&self, ticks: HostTicks) -> HostNanos {
        HostNanos(self.line_at(ticks).at(ticks))
    }

    /// The length of a tick around that time, for durations.
    #[inline]
    pub fn nanos_per_tick(&self, around: HostTicks) -> f64 {
        self.line_at(around).nanos_per_tick
    }

    #[inline]
    fn line_at(&self, ticks: HostTicks) -> &Line {
        &self.lines[self.lines[1..].partition_point(|line| line.ticks <= ticks.0)]
    }
}

fn fit_lines(pairs: &[ClockPair], lines: &mut Vec<Line>) {
    let line = Line::through(&pairs[0], &pairs[pairs.len() - 1]);
    let fits =
        |pair: &ClockPair| line.at(pair.ticks).abs_diff(pair.monotonic_raw.0) <= TOLERANCE_NANOS;
    if pairs.len() == 2 || pairs.iter().all(fits) {
        lines.push(line);
    } else {
        fit_lines(&pairs[..=pairs.len() / 2], lines);
        fit_lines(&pairs[pairs.len() / 2..], lines);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(pairs: &[(u64, u64)]) -> HostClock {
        let pair = |&(ticks, nanos)| ClockPair {
            ticks: HostTicks(ticks),
            monotonic_raw: HostNanos(nanos),
            boottime_ns: 0,
            unix_ns: 0,
        };
        HostClock::fit(pairs.iter().map(pair).collect())
    }

    #[test]
    fn noise_in_close_pairs_does_not_bend_the_line() {
        let clock = clock(&[(0, 1_000), (200, 1_140), (2_000_000, 1_001_000)]);
        assert_eq!(clock.nanos(HostTicks(200)), HostNanos(1_100));
        assert_eq!(clock.nanos(HostTicks(4_000_000)), HostNanos(2_001_000));
    }

    #[test]
    fn a_change_of_rate_is_followed() {
        let clock = clock(&[(0, 0), (2_000_000, 1_000_000), (3_000_000, 2_000_000)]);
        assert_eq!(clock.nanos(HostTicks(1_000_000)), HostNanos(500_000));
        assert_eq!(clock.nanos(HostTicks(2_500_000)), HostNanos(1_500_000));
    }

    #[test]
    fn one_pair_is_no_calibration() {
        assert!(!clock(&[(5, 5), (5, 5)]).is_calibrated());
    }
}
