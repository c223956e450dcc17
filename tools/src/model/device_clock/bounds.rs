//! Keeps the tightest of any number of bounds on a device's clock, in little memory.

use std::collections::BTreeMap;

use crate::model::Time;

/// Slots begin at two milliseconds, and double whenever there are too many.
const FIRST_SLOT_SHIFT: u32 = 21;
const MAX_SLOTS: usize = 1 << 16;

/// A time of the device, in nominal nanoseconds, and a bound on the host's time at that moment.
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub device: i128,
    pub host: Time,
}

impl Bound {
    pub fn offset(self) -> i128 {
        i128::from(self.host.0) - self.device
    }
}

pub struct Bounds {
    /// The host's clock had reached this.
    pub lower: Tightest,
    /// The host's clock had not passed this.
    pub upper: Tightest,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { lower: Tightest::new(1), upper: Tightest::new(-1) }
    }
}

impl Bounds {
    pub fn add_bracket(&mut self, device: i128, earliest: Time, latest: Time) {
        self.lower.add(device, earliest);
        self.upper.add(device, latest);
    }
}

/// One bound for each slot of host time.
pub struct Tightest {
    slots: BTreeMap<i64, Bound>,
    slot_shift: u32,
    /// One if a larger offset is tighter, and minus one if a smaller is.
    sign: i128,
}

impl Tightest {
    fn new(sign: i128) -> Self {
        Self { slots: BTreeMap::new(), slot_shift: FIRST_SLOT_SHIFT, sign }
    }

    pub fn add(&mut self, device: i128, host: Time) {
        self.keep(Bound { device, host });
        while self.slots.len() > MAX_SLOTS {
            self.slot_shift += 1;
            for bound in std::mem::take(&mut self.slots).into_values() {
                self.keep(bound);
            }
        }
    }

    fn keep(&mut self, bound: Bound) {
        let slot = bound.host.0 >> self.slot_shift;
        let kept = match self.slots.last_entry() {
            Some(last) if *last.key() == slot => last.into_mut(),
            _ => self.slots.entry(slot).or_insert(bound),
        };
        if (bound.offset() - kept.offset()) * self.sign > 0 {
            *kept = bound;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Bound> {
        self.slots.values().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_few_bounds_and_the_tightest_among_them() {
        let mut bounds = Bounds::default();
        for index in 0..300_000_i64 {
            let (host, slack) = (index * 3_000_000, if index == 7 { 1 } else { 50 });
            bounds.add_bracket(host.into(), Time(host - slack), Time(host + slack));
        }
        assert!(bounds.lower.iter().count() <= MAX_SLOTS);
        assert_eq!(bounds.lower.iter().map(Bound::offset).max(), Some(-1));
        assert_eq!(bounds.upper.iter().map(Bound::offset).min(), Some(1));
    }
}
