//! The program's own ranges, by name.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::Serialize;

use super::report::{Percentiles, Times};
use crate::model::Trace;
use crate::model::ranges::{Inside, RangeGroups, title};
use crate::text::{self, counted, duration_or_blank, grouped};

const WIDTH: usize = 120;
const MAX_ROWS: usize = 40;

#[derive(Serialize)]
pub struct RangeRow {
    domain: String,
    name: String,
    count: u64,
    unfinished: u64,
    marks: u64,
    #[serde(flatten)]
    times: Times,
    #[serde(flatten)]
    percentiles: Percentiles,
    #[serde(flatten)]
    inside: Inside,
}

/// Longest total first.
pub fn rows(trace: &Trace) -> Vec<RangeRow> {
    let groups = RangeGroups::of(trace).0.into_iter();
    let mut rows = Vec::from_iter(groups.map(|((domain, name), group)| RangeRow {
        domain,
        name,
        count: group.count,
        unfinished: group.unfinished,
        marks: group.marks,
        times: group.series.lengths.into(),
        percentiles: (&group.series).into(),
        inside: group.inside,
    }));
    rows.sort_by_key(|row| Reverse(row.times.total_ns));
    rows
}

pub fn write(out: &mut impl Write, rows: &[RangeRow]) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let headings = [
        "Range",
        "Count",
        "Total",
        "Median",
        "p99",
        "Max",
        "Calls",
        "In calls",
        "Commands",
        "On device",
        "Marks",
        "Never ended",
    ];
    let mut table = vec![headings.map(String::from).into()];
    // Where a killed program was matters more than how long that took.
    let is_shown = |(place, row): &(usize, &RangeRow)| *place < MAX_ROWS || row.unfinished > 0;
    table.extend(
        rows.iter().enumerate().filter(is_shown).take(2 * MAX_ROWS).map(|(_, row)| cells(row)),
    );
    writeln!(
        out,
        "\nRanges, with the calls and device work that their threads began inside them:"
    )?;
    writeln!(out, "\n{}", text::table(&table, WIDTH))?;
    match rows.len() + 1 - table.len() {
        0 => Ok(()),
        more => writeln!(out, "And {}, which --json shows.", counted(more as u64, "more name")),
    }
}

fn cells(row: &RangeRow) -> Vec<String> {
    let count = |count: u64| if count > 0 { grouped(count) } else { String::new() };
    let inside = &row.inside;
    vec![
        title(&row.domain, &row.name),
        count(row.count),
        duration_or_blank(row.times.total_ns),
        duration_or_blank(row.percentiles.median_ns),
        duration_or_blank(row.percentiles.p99_ns),
        duration_or_blank(row.times.max_ns),
        count(inside.calls),
        duration_or_blank(Some(inside.call_ns).filter(|&nanos| nanos > 0)),
        count(inside.device_commands),
        inside.device_time(),
        count(row.marks),
        count(row.unfinished),
    ]
}
