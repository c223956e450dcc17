//! Percentiles of any number of durations, in bounded memory.

use hdrhistogram::Histogram;

/// So many durations are kept as they are.
const MAX_EXACT: usize = 2048;
/// Beyond that, percentiles are right to this many digits.
const DIGITS: u8 = 3;

#[derive(Clone, Debug)]
pub enum Distribution {
    Exact(Vec<u64>),
    Binned(Box<Histogram<u64>>),
}

impl Default for Distribution {
    fn default() -> Self {
        Self::Exact(Vec::new())
    }
}

impl Distribution {
    #[inline]
    pub fn add(&mut self, nanos: u64) {
        match self {
            Self::Exact(values) if values.len() < MAX_EXACT => values.push(nanos),
            _ => record(self.bins(), nanos, 1),
        }
    }

    #[inline]
    pub fn add_all(&mut self, durations: &[u64]) {
        // Most calls take under a microsecond, and counting those first is far quicker.
        const SHORT: usize = 1 << 10;
        if durations.len() < SHORT || matches!(self, Self::Exact(_)) {
            return durations.iter().for_each(|&nanos| self.add(nanos));
        }
        let (bins, mut counts) = (self.bins(), vec![0; SHORT]);
        for &nanos in durations {
            match counts.get_mut(nanos as usize) {
                Some(count) => *count += 1,
                None => record(bins, nanos, 1),
            }
        }
        let counted = (0..).zip(counts).filter(|&(_, count)| count > 0);
        counted.for_each(|(nanos, count)| record(bins, nanos, count));
    }

    pub fn merge(&mut self, other: &Self) {
        match other {
            Self::Exact(values) => values.iter().for_each(|&nanos| self.add(nanos)),
            Self::Binned(_) => other.for_each(|nanos, count| record(self.bins(), nanos, count)),
        }
    }

    /// Visits durations, each with how often it occurred.
    pub fn for_each(&self, mut visit: impl FnMut(u64, u64)) {
        match self {
            Self::Exact(values) => values.iter().for_each(|&nanos| visit(nanos, 1)),
            Self::Binned(bins) => bins.iter_recorded().for_each(|bin| {
                visit(bins.median_equivalent(bin.value_iterated_to()), bin.count_at_value());
            }),
        }
    }

    /// The shortest duration that this share of all do not exceed.
    pub fn quantile(&self, share: f64) -> Option<u64> {
        match self {
            Self::Exact(values) if values.is_empty() => None,
            Self::Exact(values) => {
                let rank = ((share * values.len() as f64).ceil() as usize).clamp(1, values.len());
                Some(*values.clone().select_nth_unstable(rank - 1).1)
            }
            Self::Binned(bins) => Some(bins.median_equivalent(bins.value_at_quantile(share))),
        }
    }

    #[inline]
    fn bins(&mut self) -> &mut Histogram<u64> {
        if let Self::Exact(values) = self {
            let mut bins = Histogram::new(DIGITS).expect("three digits are within the limit");
            values.iter().for_each(|&nanos| record(&mut bins, nanos, 1));
            *self = Self::Binned(bins.into());
        }
        match self {
            Self::Binned(bins) => bins,
            Self::Exact(_) => unreachable!("it has just been binned"),
        }
    }
}

#[inline]
fn record(bins: &mut Histogram<u64>, nanos: u64, count: u64) {
    // Only a damaged trace has a duration too long for the bins to grow to.
    if bins.record_n(nanos, count).is_err() {
        bins.saturating_record_n(nanos, count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl Iterator<Item = u64>) -> Distribution {
        let mut distribution = Distribution::default();
        values.for_each(|nanos| distribution.add(nanos));
        distribution
    }

    #[test]
    fn few_durations_give_exact_percentiles() {
        let few = of((1..=200).rev().map(|step| step * 1_000_003));
        assert_eq!([0.5, 0.99].map(|q| few.quantile(q)), [Some(100_000_300), Some(198_000_594)]);
        assert_eq!(Distribution::default().quantile(0.5), None);
    }

    #[test]
    fn adding_at_once_and_one_by_one_agree() {
        let durations = Vec::from_iter((0..9000).map(|step| step * step % 1500));
        let mut at_once = Distribution::default();
        durations.chunks(3000).for_each(|some| at_once.add_all(some));
        let shares = [0.0, 0.3, 0.5, 0.99, 1.0];
        let singly = of(durations.into_iter());
        assert_eq!(shares.map(|it| at_once.quantile(it)), shares.map(|it| singly.quantile(it)));
    }

    #[test]
    fn many_durations_give_three_digits_also_when_merged() {
        let mut many = of((1..=100).map(|step| step * 1000));
        many.merge(&of((101..=100_000).map(|step| step * 1000)));
        for (share, truth) in [(0.5, 50_000_000), (0.99, 99_000_000)] {
            assert!(many.quantile(share).unwrap().abs_diff(truth) < truth / 1000);
        }
    }
}
