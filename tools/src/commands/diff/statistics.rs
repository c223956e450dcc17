//! Tells a change from chance. `docs/diff.md` gives the reasons; this is the arithmetic.
//!
//! The unit of evidence is a run, never a sample: each run gives one [`Reading`]. Everything is
//! done on logarithms, where a variance is the square of a relative error.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// A single run needs this many samples to show how far its median can be trusted.
pub const MIN_SAMPLES: usize = 5;
/// With this many degrees of freedom, as from three runs a side, the runs show their own spread.
const ENOUGH_FREEDOM: f64 = 4.0;
/// The stretches of a run that are compared to see whether the machine's speed wandered.
const BLOCKS: usize = 8;
const MIN_BLOCK: usize = 3;
/// The spread of samples where there are too few to show it.
const UNKNOWN_SPREAD: f64 = 0.1;
/// Student's distribution is the normal one by then.
const MAX_FREEDOM: f64 = 1000.0;

/// What is assumed of a kind of time, where the runs do not show more.
#[derive(Clone, Copy)]
pub struct Noise {
    /// The most by which runs on a quiet machine differ, as a relative standard deviation.
    pub drift: f64,
    /// The same in nanoseconds, which matters for short times.
    pub jitter: f64,
    /// Where samples differ widely, runs do too: by up to this many nanoseconds.
    pub max_jitter: f64,
    /// What one interruption can add, in nanoseconds. A median is safe from that.
    pub hiccup: f64,
    /// How many runs' worth of evidence the assumption counts for, beside real runs.
    pub weight: f64,
}

/// One run's value, in nanoseconds.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    nanos: f64,
    samples: usize,
    /// What the choice of samples adds to its variance, if they were independent.
    sampling: f64,
    /// The range of the middle four fifths of its samples, in nanoseconds.
    spread: f64,
    /// The same value for each stretch of the run, as a logarithm.
    blocks: Vec<f64>,
}

impl Reading {
    /// A value that a run has only one of.
    pub fn once(nanos: u64) -> Self {
        Self { nanos: nanos as f64, samples: usize::MAX, ..Self::default() }
    }

    /// `sample` is in the order of time.
    pub fn median(nanos: u64, sample: &[u64]) -> Self {
        let (logs, count) = (Vec::from_iter(sample.iter().map(|&n| log(n as f64))), sample.len());
        // The true median lies within two standard errors of ranks, whatever the distribution.
        let reach = 1.0 / (count as f64).sqrt();
        let error = match count {
            MIN_SAMPLES.. => (quantile(&logs, 0.5 + reach) - quantile(&logs, 0.5 - reach)) / 4.0,
            _ => UNKNOWN_SPREAD * reach,
        };
        let blocks = blocks(&logs, |block| quantile(block, 0.5));
        let spread = quantile(&logs, 0.9).exp() - quantile(&logs, 0.1).exp();
        Self { nanos: nanos as f64, samples: count, spread, sampling: error.powi(2), blocks }
    }

    /// A sum, of which `sample` holds some terms. It is as unsure as their mean.
    pub fn total(nanos: u64, sample: &[u64]) -> Self {
        let values = Vec::from_iter(sample.iter().map(|&nanos| nanos as f64));
        let means = blocks(&values, mean);
        let terms = if means.is_empty() { &values } else { &means };
        let sampling = match terms.len() {
            count @ 2.. => {
                squares(terms) / (count * (count - 1)) as f64 / mean(terms).max(1.0).powi(2)
            }
            _ => 0.0,
        };
        Self { sampling, ..Self::once(nanos) }
    }
}

/// From the mean of the old runs to that of the new. Changes are relative: 0.2 is 20% longer.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    pub old_ns: u64,
    pub new_ns: u64,
    /// `None` if the old time is zero.
    pub change: Option<f64>,
    /// `None` also if there are too few samples.
    pub interval: Option<[f64; 2]>,
}

impl Change {
    /// Without an interval.
    pub fn between(old_ns: u64, new_ns: u64) -> Self {
        let change = (old_ns > 0).then(|| new_ns as f64 / old_ns as f64 - 1.0);
        Self { old_ns, new_ns, change, interval: None }
    }

    pub fn nanos(&self) -> i64 {
        self.new_ns.wrapping_sub(self.old_ns) as i64
    }

    pub fn is_slower(&self, threshold: f64) -> bool {
        self.interval.is_some_and(|[low, _]| low > 0.0) && self.change > Some(threshold)
    }

    pub fn is_faster(&self, threshold: f64) -> bool {
        self.interval.is_some_and(|[_, high]| high < 0.0) && self.change < Some(-threshold)
    }
}

/// The readings of one time, from the old runs and from the new. Neither is empty.
pub struct Comparison {
    pub runs: [Vec<Reading>; 2],
    pub noise: Noise,
}

/// The chance that any interval of `family` misses the truth is at most `risk`.
pub fn compare_all(family: &[&Comparison], risk: f64) -> Vec<Change> {
    // Runs that by luck agree on one time are doubted if they disagree on most others.
    let measured = Vec::from_iter(family.iter().filter_map(|member| member.measured_variance()));
    let typical = if measured.is_empty() { 0.0 } else { quantile(&measured, 0.5) };
    family.iter().map(|member| member.change(risk / family.len() as f64, typical)).collect()
}

impl Comparison {
    fn change(&self, risk: f64, typical: f64) -> Change {
        let [old, new] = self.runs.each_ref().map(|runs| mean_of(runs, |run| run.nanos));
        let mut change = Change::between(old.round() as u64, new.round() as u64);
        let is_thin = self.runs.iter().flatten().any(|run| run.samples < MIN_SAMPLES);
        if change.change.is_none() || is_thin && self.freedom() < ENOUGH_FREEDOM {
            return change;
        }
        let (variance, freedom) = self.variance_of_a_run(old.max(new), typical);
        let Ok(student) = StudentsT::new(0.0, 1.0, freedom.clamp(1.0, MAX_FREEDOM)) else {
            return change;
        };
        let runs: f64 = self.runs.iter().map(|runs| 1.0 / runs.len() as f64).sum();
        let reach = student.inverse_cdf(1.0 - risk / 2.0) * (variance * runs).sqrt();
        let shift = self.shift();
        let bound = |reach: f64| ((new + shift) * reach.exp() - shift).max(0.0) / old - 1.0;
        change.interval = Some([bound(-reach), bound(reach).min(f64::MAX)]);
        change
    }

    /// With its degrees of freedom.
    fn variance_of_a_run(&self, nanos: f64, typical: f64) -> (f64, f64) {
        let Noise { drift, jitter, max_jitter, weight, .. } = self.noise;
        let (freedom, measured) = (self.freedom(), self.measured_variance().unwrap_or(0.0));
        let sampling = mean(&self.runs.each_ref().map(|runs| mean_of(runs, |run| run.sampling)));
        let spread = self.runs.iter().flatten().map(|run| run.spread).fold(0.0, f64::max);
        let assumed = drift.powi(2) + (jitter.max(max_jitter.min(spread)) / nanos).powi(2);
        if freedom >= ENOUGH_FREEDOM {
            // The assumed is an upper bound, and a third of it is usual.
            let expected = typical.max(assumed / 9.0 + sampling);
            let variance = (weight * expected + freedom * measured) / (weight + freedom);
            return (variance, weight + freedom);
        }
        let wander = self.wander(sampling);
        let variance = assumed + sampling + wander;
        // Welch and Satterthwaite's sum, in which what is assumed counts as exact.
        let samples = self.runs.iter().flatten().map(|run| run.samples).min().unwrap_or(0);
        let sampling_freedom =
            if samples == usize::MAX { BLOCKS as f64 } else { (samples as f64).sqrt() * 2.0 };
        let doubt = sampling.powi(2) / (2.0 * sampling_freedom) + wander.powi(2) / BLOCKS as f64;
        (variance.max(measured).max(typical), variance.powi(2) / doubt)
    }

    /// How much more the stretches of a run differ than their samples explain. A whole run can be
    /// off by as much. Stretches are taken against the other side's, so a program's phases cancel.
    fn wander(&self, sampling: f64) -> f64 {
        let pairs = self.runs[0].iter().zip(&self.runs[1]);
        let of_pair = |(old, new): (&Reading, &Reading)| {
            let ratios = old.blocks.iter().zip(&new.blocks).map(|(old, new)| new - old);
            let ratios = Vec::from_iter(ratios);
            if ratios.is_empty() {
                return 0.0;
            }
            // For eight normal values, this range is on average 1.13 standard deviations.
            let deviation = (quantile(&ratios, 0.75) - quantile(&ratios, 0.25)) / 1.13;
            deviation.powi(2) / 2.0 - 2.0 * sampling * BLOCKS as f64
        };
        pairs.map(of_pair).fold(0.0, f64::max)
    }

    fn freedom(&self) -> f64 {
        (self.runs[0].len() + self.runs[1].len() - 2) as f64
    }

    /// Added to a time before its logarithm is taken, so that a hiccup is a small change.
    fn shift(&self) -> f64 {
        self.noise.hiccup / self.runs[0].len().min(self.runs[1].len()) as f64
    }

    fn measured_variance(&self) -> Option<f64> {
        let logs = |runs: &Vec<Reading>| {
            Vec::from_iter(runs.iter().map(|run| log(run.nanos + self.shift())))
        };
        let sum: f64 = self.runs.iter().map(|runs| squares(&logs(runs))).sum();
        (self.freedom() > 0.0).then(|| sum / self.freedom())
    }
}

fn log(nanos: f64) -> f64 {
    nanos.max(1.0).ln()
}

fn mean(values: &[f64]) -> f64 {
    mean_of(values, |&value| value)
}

fn mean_of<T>(items: &[T], value: impl Fn(&T) -> f64) -> f64 {
    items.iter().map(value).sum::<f64>() / items.len() as f64
}

/// The sum of the squared distances from the mean.
fn squares(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum()
}

/// Interpolated. `values` is not empty.
fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = share.clamp(0.0, 1.0) * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

/// Empty if there are too few values.
fn blocks(values: &[f64], summarise: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    let edge = |block| block * values.len() / BLOCKS;
    let count = if values.len() >= BLOCKS * MIN_BLOCK { BLOCKS } else { 0 };
    (0..count).map(|block| summarise(&values[edge(block)..edge(block + 1)])).collect()
}

#[cfg(test)]
mod tests;
