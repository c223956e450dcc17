//! How long the commands took that were counted and not timed.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Commands, Identity, Series};
use crate::model::Untimed;

/// Of the timed commands and the unsampled ones together. Only the time is uncertain.
#[derive(Clone, Copy, Serialize)]
pub struct Estimate {
    pub count: u64,
    pub total_ns: u64,
    pub bytes: u64,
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
        })
    }
}

/// Each gets the mean of the timed ones of its shape, or else of its name. A first launch is always
/// timed and often slow, so it stands for others only where nothing else does.
pub(super) fn add(all: &mut BTreeMap<Identity, Commands>) {
    if all.values().all(|commands| commands.unsampled() == 0) {
        return;
    }
    let mut by_name = BTreeMap::<_, Series>::new();
    for (identity, commands) in
        all.iter().filter(|(identity, _)| identity.layer.is_none() && !identity.is_bound)
    {
        by_name.entry(identity.name.clone()).or_default().merge(&commands.series);
    }
    for (identity, commands) in all.iter_mut().filter(|(_, it)| it.unsampled() > 0) {
        let mean = mean(&commands.series).or_else(|| mean(by_name.get(&identity.name)?));
        commands.unsampled_nanos = (mean.unwrap_or(0.0) * commands.unsampled() as f64) as u64;
    }
}

fn mean(Series { lengths, firsts, .. }: &Series) -> Option<f64> {
    let (total, count) = (lengths.total as f64, lengths.count as f64);
    let in_firsts: f64 = firsts.iter().map(|&nanos| nanos as f64).sum();
    match count - firsts.len() as f64 {
        later @ 1.0.. => Some((total - in_firsts) / later),
        _ => (lengths.count > 0).then(|| total / count),
    }
}
