//! One row for each of the program's own ranges, judged as a function's is.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;

use super::document::Block;
use super::phrases::arrow;
use super::rows::{self, Row};
use super::side::{Sides, mean};
use crate::model::ranges::{Inside, RangeGroup, title};
use crate::text::{duration, grouped};

#[derive(Serialize)]
pub struct RangeRow {
    #[serde(flatten)]
    pub row: Row,
    /// The mean over the runs of each side.
    pub old_inside: Inside,
    pub new_inside: Inside,
}

/// Largest effect first.
pub fn rows(sides: &Sides, threshold: f64) -> Vec<RangeRow> {
    let is_timed = |group: &&RangeGroup| group.series.lengths.count > 0;
    let all = sides.iter().flat_map(|side| &side.runs).flat_map(|run| &run.ranges.0);
    let names = BTreeSet::from_iter(all.filter(|(_, group)| is_timed(group)).map(|(name, _)| name));
    let groups = Vec::from_iter(names.iter().map(|&name| {
        sides.each_ref().map(|side| {
            Vec::from_iter(
                side.runs.iter().filter_map(|run| run.ranges.0.get(name)).filter(is_timed),
            )
        })
    }));
    let series = names.iter().zip(&groups).map(|((domain, name), groups)| {
        let series = groups.each_ref().map(|runs| runs.iter().map(|group| &group.series).collect());
        (title(domain, name), series)
    });
    let judged = rows::of_ranges(sides, series, threshold).into_iter().zip(&groups);
    let mut rows = Vec::from_iter(judged.map(|(row, groups)| {
        let [old_inside, new_inside] = groups.each_ref().map(|runs| mean_inside(runs));
        RangeRow { row, old_inside, new_inside }
    }));
    // A range that one side lacks may have come while that side was not recording.
    let omits_time = super::coverage::Coverage::of(sides).omits.time;
    rows.retain(|range| !omits_time || range.row.old.is_some() && range.row.new.is_some());
    rows.sort_by_key(|range| Reverse(range.row.effect_ns.unsigned_abs()));
    rows
}

fn mean_inside(runs: &[&RangeGroup]) -> Inside {
    let of = |field: fn(&Inside) -> u64| mean(runs.iter().map(|group| field(&group.inside)));
    Inside {
        is_partial: runs.iter().any(|group| group.inside.is_partial),
        calls: of(|inside| inside.calls),
        call_ns: of(|inside| inside.call_ns),
        device_commands: of(|inside| inside.device_commands),
        timed_commands: of(|inside| inside.timed_commands),
        device_ns: of(|inside| inside.device_ns),
    }
}

/// What changed inside the ranges that both sides have.
pub fn inside(ranges: &[RangeRow], limit: usize) -> Option<Block<'static>> {
    let is_telling = |range: &&RangeRow| {
        range.row.old.is_some()
            && range.row.new.is_some()
            && range.old_inside.calls + range.new_inside.calls > 0
    };
    let cells = |RangeRow { row, old_inside: old, new_inside: new }: &RangeRow| {
        let on_device = old.device_commands + new.device_commands > 0;
        let if_on_device = |text: String| if on_device { text } else { String::new() };
        vec![
            row.name.clone(),
            arrow(old.calls, new.calls, grouped),
            arrow(old.call_ns, new.call_ns, duration),
            if_on_device(arrow(old.device_commands, new.device_commands, grouped)),
            if_on_device(format!("{} → {}", old.device_time(), new.device_time())),
        ]
    };
    let mut table =
        vec![["Inside", "Calls", "In calls", "Commands", "On device"].map(String::from).into()];
    table.extend(ranges.iter().filter(is_telling).take(limit).map(cells));
    (table.len() > 1).then_some(Block::Table(table))
}
