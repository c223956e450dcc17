//! The media part of a summary: a row for each session and kind of operation.

use std::io::{self, Write};

use serde::Serialize;

use super::report::Percentiles;
use super::tables::{Row, table};
use crate::model::Trace;
use crate::model::media::{four_characters, kind_name, tallies, title};
use crate::text::{counted, duration_or_blank, grouped, rate};

#[derive(Serialize)]
pub struct MediaRow {
    name: String,
    pid: u32,
    session: u32,
    operation: &'static str,
    codec: Option<String>,
    pixel_format: Option<String>,
    width: u16,
    height: u16,
    frames: u64,
    chained: u64,
    failed: u64,
    unsynchronised: u64,
    frames_per_second: Option<f64>,
    #[serde(flatten)]
    latency: Percentiles,
    p90_ns: Option<u64>,
    max_ns: Option<u64>,
}

pub fn rows(trace: &Trace) -> Vec<MediaRow> {
    let rows = tallies(trace).into_iter().map(|((_, stream), tally)| MediaRow {
        name: title(stream),
        pid: tally.pid,
        session: stream.session,
        operation: kind_name(stream.kind),
        codec: four_characters(stream.frames.codec),
        pixel_format: four_characters(stream.frames.pixels),
        width: stream.frames.width,
        height: stream.frames.height,
        frames: tally.frames,
        chained: tally.chained,
        failed: tally.failed,
        unsynchronised: tally.unsynchronised,
        frames_per_second: tally.frames_per_second(),
        latency: (&tally.latencies).into(),
        p90_ns: tally.latencies.quantile(0.9),
        max_ns: (tally.latencies.lengths.count > 0).then_some(tally.latencies.lengths.longest),
    });
    rows.collect()
}

pub fn write(out: &mut impl Write, rows: &[MediaRow]) -> io::Result<()> {
    const HEADINGS: [&str; 9] =
        ["Frames", "Frames/s", "Median", "p90", "p99", "Max", "Chained", "No sync", "Failed"];
    let Some(first) = rows.first() else { return Ok(()) };
    let shows_pids = rows.iter().any(|row| row.pid != first.pid);
    let count = rows.iter().map(|row| row.frames + row.failed + row.unsynchronised).sum();
    writeln!(
        out,
        "\nMedia: {}. Times are bounded by the host: from submission to the sync that saw the end\n",
        counted(count, "operation")
    )?;
    let if_any = |count| if count > 0 { grouped(count) } else { String::new() };
    let rows = rows.iter().map(|row| {
        let pid = if shows_pids { format!("pid {}, ", row.pid) } else { String::new() };
        Row {
            name: format!("{pid}{}: {}", row.session, row.name).into(),
            cells: [
                grouped(row.frames),
                row.frames_per_second.map(rate).unwrap_or_default(),
                duration_or_blank(row.latency.median_ns),
                duration_or_blank(row.p90_ns),
                duration_or_blank(row.latency.p99_ns),
                duration_or_blank(row.max_ns),
                if_any(row.chained),
                if_any(row.unsynchronised),
                if_any(row.failed),
            ],
        }
    });
    writeln!(out, "{}", table("Session and operation", HEADINGS, rows.collect()))
}
