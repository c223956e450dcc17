//! Counters that only rise, and wrap at a width that nothing tells.

/// A group's activity and its stamp may each be a sum over its engines, or count faster ticks.
pub const MAX_ENGINES: f64 = 1000.0;

/// The last reading, with its stamp.
#[derive(Default)]
pub struct Rising(Option<[u64; 2]>);

impl Rising {
    /// What it gained, in all and for each unit of its stamp.
    pub fn advance(
        &mut self,
        now: Option<[u64; 2]>,
        max_rate: f64,
        micros: f64,
    ) -> Option<[f64; 2]> {
        let (before, now) = std::mem::replace(&mut self.0, now).zip(now)?;
        let micros = micros + 1000.0;
        let gain = gained(before[0], now[0], max_rate * micros)?;
        let time = gained(before[1], now[1], MAX_ENGINES * micros)?;
        Some([gain, if time > 0.0 { gain / time } else { 0.0 }])
    }
}

/// The API does not tell a counter's width, so known ones are tried: 32 bits, the microjoules in
/// 32 bits with 14 after the point, and 64 bits. `None` if none fits, as after a reset.
fn gained(before: u64, now: u64, at_most: f64) -> Option<f64> {
    let periods = [1 << 32, (1 << 18) * 1_000_000, 1_u128 << 64].into_iter();
    let period = periods.filter(|&period| period > before.into()).min()?;
    match now.checked_sub(before) {
        Some(gain) => Some(gain as f64),
        None => {
            Some((period + u128::from(now) - u128::from(before)) as f64).filter(|&it| it <= at_most)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrap_is_told_from_a_reset() {
        assert_eq!(gained(10, 25, 100.0), Some(15.0));
        assert_eq!(gained(u32::MAX.into(), 4, 100.0), Some(5.0));
        assert_eq!(gained(262_143_999_990, 4, 100.0), Some(14.0));
        assert_eq!(gained(u64::MAX, 4, 100.0), Some(5.0));
        assert_eq!(gained(5_000_000_000, 4, 100.0), None);
    }
}
