//! The durations of one function or kernel over a run.

use super::Distribution;
use crate::model::Lengths;

/// The sample is halved when it reaches this size.
const MAX_SAMPLE: usize = 2048;

#[derive(Clone, Debug, Default)]
pub struct Series {
    /// Of all.
    pub lengths: Lengths,
    /// The first in each process, which often pays for compiling, paging and cold caches.
    pub firsts: Vec<u64>,
    /// All others.
    pub steady: Distribution,
    /// The trace holds only the sum of a run of polls, so percentiles are then unknown.
    has_sums: bool,
    last_process: Option<usize>,
    sample: Sample,
}

/// Some that are to be added to a series at once.
#[derive(Default)]
pub struct Durations {
    singles: Vec<u64>,
    sums: Option<Lengths>,
}

impl Durations {
    #[inline]
    pub fn add(&mut self, lengths: Lengths) {
        match lengths.count {
            1 => self.singles.push(lengths.total),
            _ => self.sums.get_or_insert_default().add(lengths),
        }
    }
}

impl Series {
    #[inline]
    pub fn add(&mut self, process: usize, lengths: Lengths) {
        match lengths.count {
            1 => _ = self.add_singles(process, &[lengths.total]),
            _ => self.add_sum(lengths),
        }
    }

    fn add_sum(&mut self, lengths: Lengths) {
        self.has_sums = true;
        self.lengths.add(lengths);
    }

    /// Returns their lengths.
    pub fn add_all(&mut self, process: usize, durations: &Durations) -> Lengths {
        let mut lengths = self.add_singles(process, &durations.singles);
        if let Some(sums) = durations.sums {
            self.add_sum(sums);
            lengths.add(sums);
        }
        lengths
    }

    #[inline(always)]
    fn add_singles(&mut self, process: usize, mut singles: &[u64]) -> Lengths {
        let mut lengths = Lengths::default();
        singles.iter().for_each(|&nanos| lengths.add(Lengths::one(nanos)));
        self.lengths.add(lengths);
        if self.last_process.is_none_or(|last| last < process)
            && let Some(&first) = singles.split_off_first()
        {
            self.last_process = Some(process);
            self.firsts.push(first);
        }
        self.steady.add_all(singles);
        self.sample.add_all(singles);
        lengths
    }

    /// The sample of the result is that of the series which has the most durations.
    pub fn merge(&mut self, other: &Self) {
        if other.lengths.count > self.lengths.count {
            self.sample = other.sample.clone();
        }
        self.lengths.add(other.lengths);
        self.firsts.extend(&other.firsts);
        self.steady.merge(&other.steady);
        self.has_sums |= other.has_sums;
    }

    /// Without the first in each process.
    pub fn steady_quantile(&self, share: f64) -> Option<u64> {
        self.bounded(self.steady.quantile(share)?)
    }

    pub fn quantile(&self, share: f64) -> Option<u64> {
        let mut all = self.steady.clone();
        self.firsts.iter().for_each(|&nanos| all.add(nanos));
        self.bounded(all.quantile(share)?)
    }

    /// Steady durations from all over the run, in their order: all of them, or over a thousand.
    pub fn sample(&self) -> &[u64] {
        &self.sample.kept
    }

    /// The middle of a bin can lie beyond all that is in it.
    fn bounded(&self, nanos: u64) -> Option<u64> {
        (!self.has_sums).then(|| nanos.max(self.lengths.shortest).min(self.lengths.longest))
    }
}

/// Keeps one of each window of `1 << halvings` values. Which one varies, since always taking the
/// first would see only one phase of a loop.
#[derive(Clone, Debug, Default)]
struct Sample {
    kept: Vec<u64>,
    halvings: u32,
    seen: u64,
    next: u64,
}

impl Sample {
    #[inline]
    fn add_all(&mut self, values: &[u64]) {
        while let Some(&value) = values.get((self.next - self.seen) as usize) {
            self.keep(value);
        }
        self.seen += values.len() as u64;
    }

    fn keep(&mut self, value: u64) {
        let mut random = fastrand::Rng::with_seed(self.next);
        self.kept.push(value);
        if self.kept.len() == MAX_SAMPLE {
            self.kept = self.kept.chunks(2).map(|pair| pair[random.usize(..2)]).collect();
            self.halvings += 1;
        }
        let window = 1 << self.halvings;
        self.next = self.kept.len() as u64 * window + random.u64(..window);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_of_each_process_is_kept_apart() {
        let mut series = Series::default();
        for (process, nanos) in [(0, 900), (0, 10), (1, 800), (1, 12), (1, 11)] {
            series.add(process, Lengths::one(nanos));
        }
        assert_eq!((&series.firsts[..], series.sample()), (&[900, 800][..], &[10, 12, 11][..]));
        assert_eq!((series.steady_quantile(1.0), series.quantile(1.0)), (Some(12), Some(900)));
    }

    #[test]
    fn the_sample_covers_the_whole_run_and_both_phases_of_a_loop() {
        let mut series = Series::default();
        (0..100_000).for_each(|index| series.add(0, Lengths::one(index)));
        let sample = series.sample();
        assert!(sample.is_sorted() && sample[0] < 100 && sample[sample.len() - 1] > 99_800);
        let odd = sample.iter().filter(|&&value| value % 2 == 1).count();
        assert!((45..55).contains(&(100 * odd / sample.len())));
    }
}
