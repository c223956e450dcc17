//! Rows pool the ranks of a run, in which a missing or a slow one would go unseen.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::phrases::{arrow, interval};
use super::rows::{DEVICE_TOTAL_NOISE, OTHER_RISK};
use super::side::{Run, Sides};
use super::statistics::{Change, Comparison, Reading, compare_all};
use crate::text::duration;

#[derive(Serialize)]
pub struct Ranks {
    /// Those with a file, in the run of each side that has the fewest.
    pub counts: [u64; 2],
    pub are_the_same: bool,
    /// The one whose device time grew most.
    pub worst: Option<Rank>,
}

#[derive(Serialize)]
pub struct Rank {
    rank: u32,
    pub device: Change,
}

impl Ranks {
    /// `None` unless a run has several. `has_all_times` is false if device work was left out.
    pub fn of(sides: &Sides, has_all_times: bool, threshold: f64) -> Option<Self> {
        let times = sides.each_ref().map(|side| Vec::from_iter(side.runs.iter().map(device_times)));
        let first = times.iter().flatten().find(|run| !run.is_empty())?;
        let are_the_same = times.iter().flatten().all(|run| run.keys().eq(first.keys()));
        let comparison = |rank| {
            let readings = |runs: &Vec<BTreeMap<u32, u64>>| {
                runs.iter().map(|run| Reading::once(run[rank])).collect()
            };
            Comparison { runs: times.each_ref().map(readings), noise: DEVICE_TOTAL_NOISE }
        };
        let compared = first.keys().filter(|_| are_the_same && has_all_times);
        let comparisons = compared.map(comparison).collect_vec();
        let changes = compare_all(&comparisons.iter().collect_vec(), OTHER_RISK);
        let ranks = first.keys().zip(changes).map(|(&rank, device)| Rank { rank, device });
        let worst = ranks
            .filter(|it| it.device.change > Some(threshold))
            .max_by_key(|it| (it.device.is_slower(threshold), it.device.nanos()));
        let counts = times.map(|runs| runs.iter().map(|run| run.len().max(1) as u64).min());
        Some(Self { counts: counts.map(Option::unwrap_or_default), are_the_same, worst })
    }
}

impl Rank {
    pub fn describe(&self) -> String {
        let times = arrow(self.device.old_ns, self.device.new_ns, duration);
        format!("device time grew most in rank {}: {times}, {}", self.rank, interval(&self.device))
    }
}

fn device_times(run: &Run) -> BTreeMap<u32, u64> {
    let mut times = BTreeMap::<_, u64>::new();
    for (index, totals) in run.profile.processes.iter().enumerate() {
        if let Some(rank) = run.rank(index) {
            let time = times.entry(rank).or_default();
            *time = time.saturating_add(totals.commands.total);
        }
    }
    times
}
