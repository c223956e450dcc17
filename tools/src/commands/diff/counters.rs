//! Compares hardware counters and energy, and finds runs that were throttled. None of it enters
//! the verdict.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use xputrace_format::counters::{ENERGY, GPU_FREQUENCY, Kind, Source, THROTTLED};

use super::causes::{self, Cause};
use super::document::{Block, more};
use super::side::{NAMES, Sides};
use crate::model::counters::{Counters, Totals};
use crate::text::{counted, measure};

/// A run was throttled if that lasted for this share of its time.
const THROTTLED_SHARE: f64 = 0.05;

#[derive(Serialize)]
pub struct Comparison {
    /// Of the old side and of the new.
    pub energy_joules: [Option<Spread>; 2],
    pub throttling: [Option<Throttling>; 2],
    /// Those that both sides have, largest change first.
    pub rows: Vec<Row>,
}

/// Over a side's runs.
#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    mean: f64,
    min: f64,
    max: f64,
}

#[derive(Serialize)]
pub struct Throttling {
    throttled_runs: u64,
    sampled_runs: u64,
    /// Of the time of all sampled runs.
    share: f64,
    reasons: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    name: Name,
    kind: Kind,
    old: Spread,
    new: Spread,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Name {
    group: String,
    /// Its amounts are those of one launch.
    kernel: Option<String>,
    tile: Option<u32>,
    counter: String,
    unit: String,
}

impl Spread {
    fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let values = Vec::from_iter(values);
        let (min, max) =
            (values.iter().copied().reduce(f64::min)?, values.iter().copied().reduce(f64::max)?);
        Some(Self { mean: values.iter().sum::<f64>() / values.len() as f64, min, max })
    }

    fn text(self, unit: &str, kind: Kind) -> String {
        match [self.mean, self.min, self.max].map(|value| measure(value, unit, kind)) {
            [mean, min, max] if min == max => mean,
            [mean, min, max] => format!("{mean} ({min} to {max})"),
        }
    }

    fn change_to(self, new: Self) -> String {
        match new.mean / self.mean {
            ratio if ratio.is_finite() => format!("{:+.1}%", 100.0 * (ratio - 1.0)),
            _ => String::new(),
        }
    }
}

impl Comparison {
    /// `None` if no run has counters.
    pub fn of(sides: &Sides) -> Option<Self> {
        let runs = sides
            .each_ref()
            .map(|side| Vec::from_iter(side.runs.iter().map(|run| Counters::of(&run.trace))));
        runs.iter().flatten().find(|run| !run.is_empty())?;
        let [old, mut new] = runs.each_ref().map(|runs| spreads(runs));
        let row = |(name, (kind, old))| Some(Row { new: new.remove(&name)?.1, name, kind, old });
        let mut rows = Vec::from_iter(old.into_iter().filter_map(row));
        // A sum over the run lacks what a pause, the flight recorder or a sudden end left out.
        let is_whole = runs.iter().flatten().all(|run| !run.omits_time && !run.is_cut_short);
        rows.retain(|row| is_whole || row.kind != Kind::Amount || row.name.kernel.is_some());
        let has_all_energy = is_whole && runs.iter().flatten().all(|run| run.energy_unread == 0);
        rows.retain(|row| has_all_energy || row.name.counter != ENERGY);
        let size = |Row { old, new, .. }: &Row| {
            (new.mean - old.mean).abs() / old.mean.abs().max(new.mean.abs()).max(f64::MIN_POSITIVE)
        };
        rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
        Some(Self {
            energy_joules: runs.each_ref().map(|runs| {
                Spread::of(runs.iter().filter_map(|run| run.energy_joules))
                    .filter(|_| has_all_energy)
            }),
            throttling: runs.each_ref().map(|runs| Throttling::of(runs)),
            rows,
        })
    }

    /// If the new runs were throttled for longer than the old.
    pub fn cause(&self) -> Option<Cause> {
        let [old, new] = &self.throttling;
        let old_share = old.as_ref().map_or(0.0, |old| old.share);
        let new = new.as_ref().filter(|new| new.share >= old_share + THROTTLED_SHARE)?;
        let mut text = format!("the device was throttled {}", new.extent());
        if let Some(Row { name, kind, old, new }) =
            self.rows.iter().find(|row| row.name.counter.starts_with(GPU_FREQUENCY))
        {
            let [old, new] = [old, new].map(|spread| measure(spread.mean, &name.unit, *kind));
            text += &format!(": {old} → {new}");
        }
        Some(Cause { kind: causes::Kind::Throttling, text })
    }

    pub fn blocks<'r>(&self, limit: usize) -> Vec<Block<'r>> {
        let mut blocks = Vec::new();
        for (side, found) in NAMES.iter().zip(&self.throttling) {
            blocks.extend(found.iter().filter(|found| found.throttled_runs > 0).map(|found| {
                let runs = counted(found.sampled_runs, &format!("{side} run"));
                Block::Text(format!(
                    "Throttled: {} of {runs}, {}.",
                    found.throttled_runs,
                    found.extent()
                ))
            }));
        }
        if let [Some(old), Some(new)] = self.energy_joules {
            let [before, after] = [old, new].map(|joules| joules.text("J", Kind::Amount));
            blocks.push(Block::Text(format!(
                "Energy per run: {before} → {after}, {}.",
                old.change_to(new)
            )));
        }
        let cells = |Row { name, kind, old, new }: &Row| {
            let mut title =
                format!("{}: {}", name.kernel.as_ref().unwrap_or(&name.group), name.counter);
            title.extend(name.tile.map(|tile| format!(", tile {tile}")));
            vec![
                title,
                old.text(&name.unit, *kind),
                new.text(&name.unit, *kind),
                old.change_to(*new),
            ]
        };
        let headings = [["Counter", "Old", "New", "Change"].map(String::from).into()].into_iter();
        blocks.push(match self.rows.is_empty() {
            true => Block::Text(
                "The sides have no counter in common; record both with the same options.".into(),
            ),
            false => {
                Block::Table(headings.chain(self.rows.iter().take(limit).map(cells)).collect())
            }
        });
        blocks.extend(more(self.rows.len(), limit));
        blocks
    }
}

/// Within a run, devices' amounts over time are summed, and all else is averaged.
fn spreads(runs: &[Counters]) -> BTreeMap<Name, (Kind, Spread)> {
    let mut all = BTreeMap::<Name, (Kind, Vec<Vec<f64>>)>::new();
    for (index, run) in runs.iter().enumerate() {
        for totals @ Totals { group, kernel, tile, .. } in run.sampled.iter().chain(&run.kernels) {
            for total in &totals.counters {
                let (counter, unit) = (total.name.clone(), total.unit.clone());
                let name = Name {
                    group: group.clone(),
                    kernel: kernel.clone(),
                    tile: *tile,
                    counter,
                    unit,
                };
                let (_, values) =
                    all.entry(name).or_insert_with(|| (total.kind, vec![Vec::new(); runs.len()]));
                values[index].extend(totals.typical(total));
            }
        }
    }
    let spread = |(name, (kind, runs)): (Name, (Kind, Vec<Vec<f64>>))| {
        let is_sum = kind == Kind::Amount && name.kernel.is_none();
        let of_run = |values: &Vec<f64>| {
            values.iter().sum::<f64>() / if is_sum { 1.0 } else { values.len() as f64 }
        };
        Some((name, (kind, Spread::of(runs.iter().filter(|it| !it.is_empty()).map(of_run))?)))
    };
    all.into_iter().filter_map(spread).collect()
}

impl Throttling {
    /// A run counts as much as the worst of the cards that it used.
    fn of(runs: &[Counters]) -> Option<Self> {
        let is_used_card = |totals: &&Totals| totals.source == Source::Sysman && totals.is_used;
        let cards = runs.iter().map(|run| run.sampled.iter().filter(is_used_card));
        let shares = cards
            .clone()
            .filter_map(|cards| cards.filter_map(|it| it.value(THROTTLED)).reduce(f64::max));
        let flags =
            cards.flatten().flat_map(|card| &card.counters).filter(|it| it.value > Some(0.0));
        let reasons =
            flags.filter_map(|flag| flag.name.strip_prefix(THROTTLED)?.strip_prefix(" by "));
        Some(Self {
            throttled_runs: shares.clone().filter(|&share| share >= THROTTLED_SHARE).count() as u64,
            sampled_runs: shares.clone().count() as u64,
            share: Spread::of(shares)?.mean,
            reasons: reasons.map(String::from).collect(),
        })
    }

    fn extent(&self) -> String {
        let reasons = Vec::from_iter(self.reasons.iter().map(String::as_str)).join(" and ");
        format!("for {:.0}% of the time, by {reasons}", 100.0 * self.share)
    }
}
