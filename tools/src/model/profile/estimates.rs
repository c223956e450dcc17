//! How long the commands took that were counted and not timed.

use std::collections::BTreeMap;

use serde::Serialize;
use xputrace_format::Work;

use super::{Commands, Identity, Series};
use crate::model::Untimed;

/// Of the timed commands and the unsampled ones together. Only the time is uncertain.
#[derive(Clone, Copy, Serialize)]
pub struct Estimate {
    pub count: u64,
    pub total_ns: u64,
    pub bytes: u64,
    /// Those that `total_ns` lacks, since none of about their size was timed.
    pub unestimated: u64,
}

impl Commands {
    pub fn unsampled(&self) -> u64 {
        self.untimed.get(&Untimed::NotSampled).copied().unwrap_or(0)
    }

    /// `None` if all were timed, or none.
    pub fn estimate(&self) -> Option<Estimate> {
        let timed = self.series.lengths;
        (self.unsampled() > 0 && timed.count > 0).then(|| Estimate {
            count: timed.count.saturating_add(self.unsampled()),
            total_ns: timed.total.saturating_add(self.unsampled_nanos),
            bytes: self.bytes.saturating_add(self.unsampled_bytes),
            unestimated: self.unestimated,
        })
    }
}

/// A size stands for another that is at most this many times as large, or as small.
const ALIKE: f64 = 2.0;

/// Each gets the mean of the timed ones of its shape, or else of those of its name that are of
/// about its size. A first launch is always timed and often slow, so it stands for others only
/// where nothing else does.
pub(super) fn add(all: &mut BTreeMap<Identity, Commands>) {
    if all.values().all(|commands| commands.unsampled() == 0) {
        return;
    }
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (identity, commands) in all.iter().filter(|it| it.0.layer.is_none() && !it.0.is_bound) {
        if let Some((work, mean)) = identity.work.zip(mean(&commands.series)) {
            let sample = (size(work), mean, commands.series.lengths.count as f64);
            by_name.entry(identity.name.clone()).or_default().push(sample);
        }
    }
    let of_alike = |identity: &Identity| {
        let (own, samples) = (size(identity.work?), by_name.get(&identity.name)?);
        let alike = samples.iter().filter(|(size, ..)| (own / ALIKE..=own * ALIKE).contains(size));
        let sums = alike.map(|&(_, mean, count)| (mean * count, count));
        sums.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|(nanos, count)| nanos / count)
    };
    for (identity, commands) in all.iter_mut().filter(|(_, it)| it.unsampled() > 0) {
        match mean(&commands.series).or_else(|| of_alike(identity)) {
            Some(mean) => commands.unsampled_nanos = (mean * commands.unsampled() as f64) as u64,
            None => commands.unestimated = commands.unsampled(),
        }
    }
}

/// In work items or bytes.
fn size(work: Work) -> f64 {
    work.global_size.iter().chain([&work.bytes]).map(|&factor| factor.max(1) as f64).product()
}

fn mean(Series { lengths, firsts, .. }: &Series) -> Option<f64> {
    let (total, count) = (lengths.total as f64, lengths.count as f64);
    let in_firsts: f64 = firsts.iter().map(|&nanos| nanos as f64).sum();
    match count - firsts.len() as f64 {
        later @ 1.0.. => Some((total - in_firsts) / later),
        _ => (lengths.count > 0).then(|| total / count),
    }
}
