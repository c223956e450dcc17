//! Compares the rate and latency of each media session's operations.

use std::collections::BTreeSet;

use serde::Serialize;

use super::document::Block;
use super::phrases::{arrow, interval};
use super::rows::{Judgement, OTHER_RISK, Run, medians};
use super::side::{Sides, mean};
use super::statistics::{Change, Comparison, Noise, Reading, compare_all};
use crate::model::media::{Tally, tallies, title};
use crate::text::{duration, grouped, rate};

/// Both times are the host's, and so depend on when its threads get to run.
const LATENCY_NOISE: Noise =
    Noise { drift: 0.1, jitter: 20_000.0, max_jitter: 0.0, hiccup: 0.0, weight: 2.0 };
const PACE_NOISE: Noise = Noise { jitter: 0.0, hiccup: 1e7, ..LATENCY_NOISE };

#[derive(Serialize)]
pub struct MediaRow {
    session: u32,
    name: String,
    pub judgement: Judgement,
    old: Option<Figures>,
    new: Option<Figures>,
    /// Of the median.
    latency: Option<Change>,
    /// Of the time that the old side's number of frames takes.
    pace: Option<Change>,
}

/// The mean over the runs of one side.
#[derive(Serialize)]
struct Figures {
    frames: u64,
    frames_per_second: f64,
    median_ns: u64,
    p99_ns: u64,
}

impl Figures {
    fn of(runs: &[&Tally]) -> Option<Self> {
        let quantile = |share| mean(runs.iter().filter_map(|run| run.latencies.quantile(share)));
        let rates: f64 = runs.iter().filter_map(|run| run.frames_per_second()).sum();
        (!runs.is_empty()).then(|| Self {
            frames: mean(runs.iter().map(|run| run.frames)),
            frames_per_second: rates / runs.len() as f64,
            median_ns: quantile(0.5),
            p99_ns: quantile(0.99),
        })
    }
}

pub fn rows(sides: &Sides, threshold: f64) -> Vec<MediaRow> {
    let is_covered = super::coverage::Coverage::of(sides).same_commands;
    let sides = sides
        .each_ref()
        .map(|side| Vec::from_iter(side.runs.iter().map(|run| tallies(&run.trace))));
    let timed = sides.iter().flatten().flatten().filter(|(_, tally)| tally.span_nanos().is_some());
    let keys = BTreeSet::from_iter(timed.map(|(key, _)| key));
    let risk = OTHER_RISK / keys.len() as f64;
    let estimate = |comparison: Comparison| compare_all(&[&comparison], risk)[0];
    let row = |key: &(usize, _)| {
        let runs = sides.each_ref().map(|runs| {
            let found = runs.iter().filter_map(|run| run.get(key));
            Vec::from_iter(found.filter(|tally| tally.span_nanos().is_some()))
        });
        let [old, new] = runs.each_ref().map(|runs| Figures::of(runs));
        let series = runs.each_ref().map(|runs| {
            Vec::from_iter(runs.iter().map(|run| Run { series: &run.latencies, estimate: None }))
        });
        let latency = medians(&series, LATENCY_NOISE).map(estimate);
        let pace = old.as_ref().filter(|_| new.is_some()).map(|old| {
            let reading = |run: &&Tally| {
                let seconds = old.frames as f64 / run.frames_per_second().unwrap_or(f64::INFINITY);
                Reading::once((seconds * 1e9) as u64)
            };
            let runs = runs.each_ref().map(|runs| runs.iter().map(reading).collect());
            estimate(Comparison { runs, noise: PACE_NOISE })
        });
        // The rate decides first: a deeper pipeline buys rate with latency.
        let judged = [pace, latency].into_iter().flatten().find_map(|change| match () {
            _ if change.is_slower(threshold) => Some(Judgement::Slower),
            _ => change.is_faster(threshold).then_some(Judgement::Faster),
        });
        let judgement = match (&old, &new) {
            (None, _) => Judgement::Appeared,
            (_, None) => Judgement::Vanished,
            _ => judged.unwrap_or(Judgement::Unchanged),
        };
        MediaRow { session: key.1.session, name: title(key.1), judgement, old, new, latency, pace }
    };
    keys.into_iter().map(row).filter(|row| is_covered || row.pace.is_some()).collect()
}

pub fn slowdowns(rows: &[MediaRow]) -> impl Iterator<Item = String> {
    rows.iter().filter(|row| row.judgement == Judgement::Slower).filter_map(|row| {
        let (old, new) = row.old.as_ref().zip(row.new.as_ref())?;
        Some(format!(
            "{} in media session {} is slower: {} → {} frames/s, median latency {}",
            row.name,
            row.session,
            rate(old.frames_per_second),
            rate(new.frames_per_second),
            arrow(old.median_ns, new.median_ns, duration),
        ))
    })
}

pub fn blocks(rows: &[MediaRow]) -> Vec<Block<'_>> {
    let headings =
        ["Session and operation", "", "Frames", "Frames/s", "Median", "p99", "Change (interval)"];
    let mut table = vec![headings.map(String::from).into()];
    for row in rows {
        let judgement = row.judgement.mark();
        let name = format!("{}: {}", row.session, row.name);
        let below = if row.old.is_some() { judgement.to_owned() } else { name.clone() };
        for (name, side, figures, what, change) in [
            (name, "old", &row.old, "latency", row.latency),
            (below, "new", &row.new, "time a frame", row.pace),
        ] {
            let Some(figures) = figures else { continue };
            table.push(vec![
                name,
                side.into(),
                grouped(figures.frames),
                rate(figures.frames_per_second),
                duration(figures.median_ns),
                duration(figures.p99_ns),
                change.map(|change| format!("{what} {}", interval(&change))).unwrap_or_default(),
            ]);
        }
    }
    Vec::from_iter((!rows.is_empty()).then_some(Block::Table(table)))
}
