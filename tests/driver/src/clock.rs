//! A device's clock, as a pure function of the host's.

use std::f64::consts::TAU;

use crate::config::ClockConfig;

const FRACTION_BITS: u32 = 60;

#[derive(Clone, Copy)]
pub struct Clock {
    pub config: ClockConfig,
    /// The host time at which the clock showed `config.start_tick`.
    pub start_ns: u64,
    /// Fixed point, so that rounding adds no drift of its own.
    ticks_per_ns: u128,
}

impl Clock {
    pub fn new(config: ClockConfig, start_ns: u64) -> Self {
        let nominal = (u128::from(config.hz) << FRACTION_BITS).div_ceil(1_000_000_000);
        let drift = (nominal as f64 * config.drift_ppm / 1e6) as i128;
        Self { config, start_ns, ticks_per_ns: nominal.saturating_add_signed(drift) }
    }

    /// The tick at a host time, not yet cut to the valid bits.
    pub fn tick(&self, host_ns: u64) -> u64 {
        let elapsed = host_ns.saturating_sub(self.start_ns);
        let elapsed = elapsed.saturating_add_signed(self.wander_ns(elapsed));
        let ticks = (u128::from(elapsed) * self.ticks_per_ns) >> FRACTION_BITS;
        self.config.start_tick.wrapping_add(ticks as u64)
    }

    /// The integral of a rate error that follows a sine.
    fn wander_ns(&self, elapsed_ns: u64) -> i64 {
        if self.config.wander_ppm == 0.0 {
            return 0;
        }
        let ns_per_radian = self.config.wander_ms as f64 * 1e6 / TAU;
        let phase = elapsed_ns as f64 / ns_per_radian;
        (self.config.wander_ppm / 1e6 * ns_per_radian * (1.0 - phase.cos())) as i64
    }

    pub fn global_stamp(&self, host_ns: u64) -> u64 {
        low_bits(self.tick(host_ns), self.config.global_bits)
    }

    pub fn kernel_stamp(&self, host_ns: u64) -> u64 {
        low_bits(self.tick(host_ns), self.config.kernel_bits)
    }
}

fn low_bits(value: u64, bits: u32) -> u64 {
    value & (u64::MAX >> (64 - bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;
    const PLAIN: ClockConfig = ClockConfig {
        hz: 19_200_000,
        start_tick: 0,
        drift_ppm: 0.0,
        wander_ppm: 0.0,
        wander_ms: 1000,
        global_bits: 36,
        kernel_bits: 32,
    };

    #[test]
    fn a_day_passes_without_rounding_drift() {
        assert_eq!(Clock::new(PLAIN, 7).tick(7 + 86_400 * SECOND), 86_400 * 19_200_000);
    }

    #[test]
    fn ten_minutes_at_100_ppm_are_off_by_60_ms() {
        for (drift_ppm, expected) in [(100.0, 600_060 * 19_200), (-100.0, 599_940 * 19_200)] {
            let clock = Clock::new(ClockConfig { drift_ppm, ..PLAIN }, 0);
            assert!(clock.tick(600 * SECOND).abs_diff(expected) <= 1);
        }
    }

    #[test]
    fn each_width_wraps_by_itself() {
        let clock = Clock::new(ClockConfig { start_tick: (1 << 32) - 1, ..PLAIN }, 0);
        assert_eq!(clock.kernel_stamp(SECOND), 19_199_999);
        assert_eq!(clock.global_stamp(SECOND), (1 << 32) + 19_199_999);
    }

    #[test]
    fn a_64_bit_counter_wraps_too() {
        let clock = Clock::new(ClockConfig { start_tick: u64::MAX, kernel_bits: 64, ..PLAIN }, 0);
        assert_eq!([0, SECOND].map(|ns| clock.kernel_stamp(ns)), [u64::MAX, 19_199_999]);
    }

    #[test]
    fn wander_peaks_at_half_its_period_and_cancels_over_a_whole_one() {
        let clock = Clock::new(ClockConfig { wander_ppm: 1000.0, ..PLAIN }, 0);
        assert_eq!(clock.tick(SECOND / 2) - 9_600_000, 6111);
        assert_eq!(clock.tick(SECOND), 19_200_000);
    }
}
