//! One figure, measured once a round.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn of<T>(rounds: &[T], figure: impl Fn(&T) -> f64) -> Self {
        Self(rounds.iter().map(figure).collect())
    }

    /// Subtracts round by round, so that drift between rounds cancels.
    pub fn beyond(&self, baseline: &Self) -> Self {
        Self(self.0.iter().zip(&baseline.0).map(|(own, base)| own - base).collect())
    }

    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
    }

    /// The ratio of the medians. There is none when noise has swallowed the reference.
    pub fn ratio_to(&self, reference: &Self) -> Option<f64> {
        (reference.median() > 0.0).then(|| self.median() / reference.median())
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let sorted = self.sorted();
        let (lowest, highest) = (figure(sorted[0]), figure(sorted[sorted.len() - 1]));
        write!(formatter, "{}", figure(self.median()))?;
        if lowest != highest {
            write!(formatter, " ({lowest} to {highest})")?;
        }
        Ok(())
    }
}

/// Rounds to about three digits.
pub fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_ignores_an_outlier() {
        assert_eq!(Samples(vec![900.0, 1.0, 2.0]).median(), 2.0);
        assert_eq!(Samples(vec![900.0, 1.0, 2.0, 4.0]).median(), 3.0);
    }

    #[test]
    fn drift_between_rounds_cancels() {
        let added = Samples(vec![30.0, 70.0]).beyond(&Samples(vec![10.0, 50.0]));
        assert_eq!(added, Samples(vec![20.0, 20.0]));
    }

    #[test]
    fn a_ratio_needs_a_positive_reference() {
        let own = Samples(vec![-5.0]);
        assert_eq!(own.ratio_to(&Samples(vec![20.0])), Some(-0.25));
        assert_eq!(own.ratio_to(&Samples(vec![-20.0])), None);
        assert_eq!(own.ratio_to(&Samples(vec![0.0])), None);
    }

    #[test]
    fn a_spread_is_shown_only_when_rounds_differ() {
        assert_eq!(Samples(vec![564.4, 0.25, 19.04]).to_string(), "19.0 (0.250 to 564)");
        assert_eq!(Samples(vec![6.0, 6.001]).to_string(), "6.00");
    }
}
