//! The arithmetic of a counter that wraps.

use xputrace_format::DeviceTicks;

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// A count of ticks that does not wrap. Only differences mean anything.
pub type Unwrapped = i128;

#[derive(Clone, Copy, Debug)]
pub struct Counter {
    ticks_per_second: u64,
    mask: u64,
}

impl Counter {
    /// `None` if the driver's description is impossible.
    pub fn new(ticks_per_second: u64, valid_bits: u32) -> Option<Self> {
        (ticks_per_second > 0 && (1..=64).contains(&valid_bits))
            .then(|| Self { ticks_per_second, mask: u64::MAX >> (64 - valid_bits) })
    }

    /// The ticks of one wrap.
    pub fn period(self) -> Unwrapped {
        Unwrapped::from(self.mask) + 1
    }

    pub fn elapsed(self, from: DeviceTicks, to: DeviceTicks) -> Unwrapped {
        (to.0.wrapping_sub(from.0) & self.mask).into()
    }

    /// At the nominal rate, rounded down, so that the parts of a span never exceed it.
    #[inline]
    pub fn nanos(self, ticks: Unwrapped) -> i128 {
        match i128::from(self.ticks_per_second) {
            NANOS_PER_SECOND => ticks,
            rate => ticks.saturating_mul(NANOS_PER_SECOND).div_euclid(rate),
        }
    }

    #[inline]
    pub fn ticks(self, nanos: i128) -> Unwrapped {
        match i128::from(self.ticks_per_second) {
            NANOS_PER_SECOND => nanos,
            rate => nanos.saturating_mul(rate) / NANOS_PER_SECOND,
        }
    }

    /// The latest count that reads as `reading` and is not after `limit`.
    pub fn latest(self, reading: DeviceTicks, limit: Unwrapped) -> Unwrapped {
        limit - self.elapsed(reading, DeviceTicks(limit as u64))
    }

    pub fn nearest(self, reading: DeviceTicks, expected: Unwrapped) -> Unwrapped {
        self.latest(reading, expected + self.period() / 2)
    }
}
