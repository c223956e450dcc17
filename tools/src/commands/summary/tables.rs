//! The body of a summary: tables of calls and device work, and what they leave out.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};

use super::fact_tables;
use super::report::{DeviceRow, Launch, Percentiles, Report, Shortfall, Times, Totals};
use crate::model::profile::Estimate;
use crate::text::{self, Shape, bytes, counted, duration, grouped, shortened};

const WIDTH: usize = 120;
const MAX_UNFINISHED: usize = 20;

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let totals = &report.totals;
    write_omissions(out, report)?;
    if report.calls.is_empty() {
        writeln!(out, "\nNo calls were recorded.")?;
    } else {
        write!(out, "\nHost: {}", counted(totals.calls, "call"))?;
        if let Some(span) = totals.span_ns {
            write!(out, " took {}, over {}", duration(totals.call_ns), duration(span))?;
        }
        let rows = report.calls.iter().map(|row| Row {
            name: Cow::Borrowed(&row.name),
            cells: cells(
                row.count,
                (row.times, row.percentiles),
                totals.call_ns,
                row.failures,
                String::new(),
            ),
        });
        writeln!(out, "\n\n{}", table("Call", HEADINGS, rows.collect()))?;
    }
    if !report.device.is_empty() {
        let commands = counted(totals.device_commands, "command");
        write!(out, "\nDevice: {commands} took {}", duration(totals.device_ns))?;
        match totals.estimated_device_ns.map(duration) {
            Some(all) => {
                let more = if report.unestimated.is_empty() { "" } else { LACKING };
                writeln!(out, ", and with the unsampled ones ~{all}{more}. A ~ marks an estimate.")?
            }
            None => writeln!(out)?,
        }
        let mut namesakes = HashMap::<_, u64>::new();
        report.device.iter().for_each(|row| *namesakes.entry(row.name).or_default() += 1);
        let rows = report.device.iter().map(|row| Row {
            name: match fact_tables::distinction(row).filter(|_| namesakes[row.name] > 1) {
                Some(distinction) => format!("{} ({distinction})", row.name).into(),
                None => row.name.into(),
            },
            cells: device_cells(row, report),
        });
        writeln!(out, "\n{}", table("Kernel or command", HEADINGS, rows.collect()))?;
    } else if report.pending.is_empty() && report.untimed.is_empty() {
        writeln!(out, "\nNo device work was recorded.")?;
    } else {
        writeln!(out, "\nNo device work was timed.")?;
    }
    fact_tables::write(out, report)?;
    report.overview.write_tables(out)?;
    write_shortfalls(out, report)?;
    write_tracer_notes(out, totals)
}

/// Follows a total that some commands are missing from.
const LACKING: &str = " + ?";

const HEADINGS: [&str; 10] =
    ["Count", "Total", "Share", "Mean", "Median", "p99", "Min", "Max", "Failed", "Work"];

pub struct Row<'a, const N: usize> {
    pub name: Cow<'a, str>,
    pub cells: [String; N],
}

fn cells(
    count: u64,
    (times, percentiles): (Times, Percentiles),
    all_nanos: u64,
    failures: u64,
    work: String,
) -> [String; HEADINGS.len()] {
    let time = |nanos: Option<u64>| nanos.map_or("?".into(), duration);
    let share = match times.total_ns {
        Some(total) if all_nanos > 0 => format!("{:.1}%", 100.0 * total as f64 / all_nanos as f64),
        _ => "?".into(),
    };
    let failures = if failures > 0 { grouped(failures) } else { String::new() };
    [
        grouped(count),
        time(times.total_ns),
        share,
        time(times.mean_ns),
        time(percentiles.median_ns),
        time(percentiles.p99_ns),
        time(times.min_ns),
        time(times.max_ns),
        failures,
        work,
    ]
}

/// Where commands were sampled, the count is of all, and percentiles are of the timed ones.
fn device_cells(row: &DeviceRow, report: &Report) -> [String; HEADINGS.len()] {
    let totals = &report.totals;
    let (mut count, mut times) = (row.count, row.times);
    if let Some(all) = row.estimate {
        (count, times.total_ns, times.mean_ns) =
            (all.count, Some(all.total_ns), Some(all.total_ns / all.count));
    }
    let all_nanos = totals.estimated_device_ns.unwrap_or(totals.device_ns);
    let mut cells = cells(count, (times, row.percentiles), all_nanos, row.failures, work(row));
    for (cell, heading) in cells.iter_mut().zip(HEADINGS) {
        *cell = match (heading, row.estimate) {
            ("Share", _) if !report.unestimated.is_empty() => "?".into(),
            ("Share", _) if totals.estimated_device_ns.is_some() => format!("~{cell}"),
            ("Count" | "Failed" | "Work", _) | (_, None) => continue,
            ("Total", Some(Estimate { unestimated: 1.., .. })) => format!("~{cell}{LACKING}"),
            ("Mean", Some(Estimate { unestimated: 1.., .. })) => "?".into(),
            _ => format!("~{cell}"),
        };
    }
    cells
}

fn write_omissions(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let left_out = match (report.omits.calls, report.omits.device_times) {
        (false, false) => return Ok(()),
        (true, false) => "wall time, memory, leaks",
        (false, true) => "wall time, busy share",
        (true, true) => "wall time, busy share, memory, leaks",
    };
    writeln!(out, "\nThis is a partial recording, which cannot tell {left_out} or most findings.")?;
    report.omissions.iter().try_for_each(|text| writeln!(out, "  {}", text::Escaped(text)))
}

fn work(row: &DeviceRow) -> String {
    match row.launch {
        Launch::Always(work) => Shape(&work).to_string(),
        Launch::Varies => "varies".into(),
        Launch::None if row.bytes > 0 => bytes(row.estimate.map_or(row.bytes, |all| all.bytes)),
        Launch::None => String::new(),
    }
}

/// Leaves out the columns that are empty.
pub fn table<const N: usize>(subject: &str, headings: [&str; N], rows: Vec<Row<N>>) -> String {
    let headings = std::iter::once(subject).chain(headings).map(String::from).collect();
    let cells = |row: Row<N>| std::iter::once(row.name.into_owned()).chain(row.cells).collect();
    text::table(
        &Vec::from_iter(std::iter::once(headings).chain(rows.into_iter().map(cells))),
        WIDTH,
    )
}

/// Nothing if there are no rows.
pub fn write_table<const N: usize>(
    out: &mut impl Write,
    subject: &str,
    headings: [&str; N],
    rows: Vec<Row<N>>,
) -> io::Result<()> {
    if rows.is_empty() { Ok(()) } else { writeln!(out, "\n{}", table(subject, headings, rows)) }
}

fn write_shortfalls(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let totals = &report.totals;
    let mut list = |title: &str, total, meaning: &str, rows: &[Shortfall]| {
        if total > 0 {
            writeln!(out, "\n{title}: {} {meaning}", counted(total, "command"))?;
        }
        rows.iter().try_for_each(|row| {
            let reason = row.reason.map(|reason| format!(": {}", reason.explanation()));
            let (count, name) = (grouped(row.count), shortened(row.name, WIDTH / 3));
            writeln!(out, "{count:>9}  {name}{}", reason.unwrap_or_default())
        })
    };
    list("Pending", totals.pending_commands, "with no recorded end", &report.pending)?;
    list("Untimed", totals.untimed_commands, "with no known duration", &report.untimed)?;
    if !report.device.is_empty() {
        let count = report.unestimated.iter().map(|row| row.count).sum();
        list(
            "In no estimate",
            count,
            "with no timed one of about their size",
            &report.unestimated,
        )?;
    }

    if totals.unfinished_calls > 0 {
        let calls = counted(totals.unfinished_calls, "call");
        writeln!(out, "\nUnfinished: {calls} had not returned")?;
    }
    for call in report.unfinished.iter().take(MAX_UNFINISHED) {
        writeln!(out, "  {} in thread {} of {}", call.name, call.thread, call.process)?;
    }
    if report.unfinished.len() > MAX_UNFINISHED {
        writeln!(out, "  and more, which --json lists")?;
    }
    Ok(())
}

fn write_tracer_notes(out: &mut impl Write, totals: &Totals) -> io::Result<()> {
    if totals.lost_calls > 0 || totals.lost_device_records > 0 {
        let calls = counted(totals.lost_calls, "call");
        let records = counted(totals.lost_device_records, "device record");
        writeln!(out, "\nLost: {calls} and {records}, which the tables lack")?;
    }
    if totals.stalls > 0 {
        let (time, times) = (duration(totals.stall_ns), counted(totals.stalls, "time"));
        writeln!(out, "\nStalled: the tracer made the program wait {times}, for {time} in all")?;
    }
    Ok(())
}
