//! Turns the tracer's ticks into host time.

use crate::note::ClockPair;
use crate::{HostNanos, HostTicks};

/// Pairs this close to a straight line differ from it only by the noise of reading them.
const TOLERANCE_NANOS: u64 = 500;

/// The kernel steers the calendar's rate by a thousandth at most. More is a step.
const RAW_NANOS_PER_STEERED_NANO: u64 = 1_000;
/// Less is the noise of reading the clocks one after another.
const SMALLEST_STEP_NANOS: u64 = 50_000;

/// Straight lines through the recorded clock pairs: nearly always one.
#[derive(Clone, Debug)]
pub struct HostClock {
    /// By their start. There is one at least.
    lines: Vec<Line>,
    /// The same, at the calendar's rate. They meet the others at the last pair.
    steered: Vec<Line>,
    /// Empty, unless `lines` are the steered ones.
    raw: Vec<Line>,
    stepped_nanos: u64,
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
            steered: Vec::new(),
            raw: Vec::new(),
            stepped_nanos: 0,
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
        let (first, last) = (pairs.first().copied(), pairs.last().copied());
        let (mut steered, stepped_nanos) = (Vec::new(), steer(&mut pairs));
        fit_lines(&pairs, &mut steered);
        Self { lines, steered, raw: Vec::new(), stepped_nanos, first, last }
    }

    /// Has time run at the calendar's rate from now on, which keeps hosts together over a long
    /// run. Host time is then the calendar's less a constant, which [`last_pair`](Self::last_pair)
    /// gives, except that it makes none of the calendar's steps.
    pub fn follow_calendar(&mut self) {
        if !self.steered.is_empty() {
            self.raw = std::mem::replace(&mut self.lines, std::mem::take(&mut self.steered));
        }
    }

    /// How far steps took the calendar from where the last setting puts it.
    pub fn stepped_nanos(&self) -> u64 {
        self.stepped_nanos
    }

    /// The host time of a reading of `CLOCK_MONOTONIC_RAW`.
    #[inline]
    pub fn nanos_of_raw(&self, raw: HostNanos) -> HostNanos {
        let Some(later) = self.raw.get(1..) else { return raw };
        let line = &self.raw[later.partition_point(|line| line.nanos <= raw.0)];
        let elapsed = raw.0.wrapping_sub(line.nanos) as i64 as f64 / line.nanos_per_tick;
        self.nanos(HostTicks(line.ticks.saturating_add_signed(elapsed as i64)))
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

/// Moves the host times before the last to the calendar's rate. Returns the steps' largest sum.
fn steer(pairs: &mut [ClockPair]) -> u64 {
    let (mut later, mut steps, mut largest) = (pairs[pairs.len() - 1], 0_i64, 0);
    let mut nanos = later.monotonic_raw.0;
    for pair in pairs.iter_mut().rev().skip(1) {
        let raw = later.monotonic_raw.0 - pair.monotonic_raw.0;
        let gained = later.unix_ns.wrapping_sub(pair.unix_ns).wrapping_sub(raw) as i64;
        let is_steered = gained.unsigned_abs() <= raw / RAW_NANOS_PER_STEERED_NANO;
        if !is_steered && gained.unsigned_abs() >= SMALLEST_STEP_NANOS {
            steps = steps.saturating_add(gained);
            largest = largest.max(steps.unsigned_abs());
        }
        nanos =
            nanos.saturating_sub(raw.saturating_add_signed(if is_steered { gained } else { 0 }));
        later = *pair;
        pair.monotonic_raw = HostNanos(nanos);
    }
    largest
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
