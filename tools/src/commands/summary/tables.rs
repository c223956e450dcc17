//! The body of a summary: tables of calls and device work, and what they leave out.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};

use super::fact_tables;
use super::report::{DeviceRow, Report, Shortfall, Times, Totals};
use super::tally::Launch;
use crate::text::{Escaped, Shape, bytes, counted, duration, grouped};

const WIDTH: usize = 100;
const GAP: usize = 2;
/// Names are cut to fit the width, but not to less than this.
const MIN_NAME_WIDTH: usize = 24;
const MAX_UNFINISHED: usize = 20;

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let totals = &report.totals;
    if report.calls.is_empty() {
        writeln!(out, "\nNo calls were recorded.")?;
    } else {
        write!(out, "\nHost: {}", counted(totals.calls, "call"))?;
        if let Some(span) = totals.span_ns {
            write!(out, " took {}, over {}", duration(totals.call_ns), duration(span))?;
        }
        let rows = report.calls.iter().map(|row| Row {
            name: Cow::Borrowed(&row.name),
            cells: cells(row.count, row.times, totals.call_ns, row.failures, String::new()),
        });
        writeln!(out, "\n\n{}", table("Call", HEADINGS, rows.collect()))?;
    }
    if !report.device.is_empty() {
        let commands = counted(totals.device_commands, "command");
        writeln!(out, "\nDevice: {commands} took {}", duration(totals.device_ns))?;
        let mut namesakes = HashMap::<_, u64>::new();
        report.device.iter().for_each(|row| *namesakes.entry(row.name).or_default() += 1);
        let rows = report.device.iter().map(|row| Row {
            name: match fact_tables::distinction(row).filter(|_| namesakes[row.name] > 1) {
                Some(distinction) => format!("{} ({distinction})", row.name).into(),
                None => row.name.into(),
            },
            cells: cells(row.count, row.times, totals.device_ns, row.failures, work(row)),
        });
        writeln!(out, "\n{}", table("Kernel or command", HEADINGS, rows.collect()))?;
    } else if report.pending.is_empty() && report.untimed.is_empty() {
        writeln!(out, "\nNo device work was recorded.")?;
    } else {
        writeln!(out, "\nNo device work was timed.")?;
    }
    fact_tables::write(out, report)?;
    write_shortfalls(out, report)?;
    write_tracer_notes(out, totals)
}

const HEADINGS: [&str; 8] = ["Count", "Total", "Share", "Mean", "Min", "Max", "Failed", "Work"];

pub struct Row<'a, const N: usize> {
    pub name: Cow<'a, str>,
    pub cells: [String; N],
}

fn cells(
    count: u64,
    times: Times,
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
        time(times.min_ns),
        time(times.max_ns),
        failures,
        work,
    ]
}

fn work(row: &DeviceRow) -> String {
    match row.launch {
        Launch::Always(work) => Shape(&work).to_string(),
        Launch::Varies => "varies".into(),
        Launch::None if row.bytes > 0 => bytes(row.bytes),
        Launch::None => String::new(),
    }
}

/// Leaves out the columns that are empty.
pub fn table<const N: usize>(subject: &str, headings: [&str; N], rows: Vec<Row<N>>) -> String {
    let is_used = |&column: &usize| rows.iter().any(|row| !row.cells[column].is_empty());
    let columns: Vec<_> = (0..N).filter(is_used).collect();
    let width = |&column: &usize| {
        let widths = rows.iter().map(|row| row.cells[column].chars().count());
        GAP + widths.fold(headings[column].len(), usize::max)
    };
    let name_width = WIDTH.saturating_sub(columns.iter().map(width).sum());

    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_row(std::iter::once(subject).chain(columns.iter().map(|&column| headings[column])));
    for row in &rows {
        let name = shortened(&row.name, name_width.max(MIN_NAME_WIDTH));
        table.add_row(
            std::iter::once(&name).chain(columns.iter().map(|&column| &row.cells[column])),
        );
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { GAP as u16 }, 0));
        if index > 0 {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// Cuts out the middle, since names that begin alike often differ at the end.
fn shortened(name: &str, width: usize) -> String {
    let mut name: Vec<_> = Escaped(name).to_string().chars().collect();
    if name.len() > width {
        let tail = width / 2;
        name.splice(width - tail - 1..name.len() - tail, ['…']);
    }
    String::from_iter(name)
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

    if totals.unfinished_calls > 0 {
        let calls = counted(totals.unfinished_calls, "call");
        writeln!(out, "\nUnfinished: {calls} had not returned")?;
    }
    for call in report.unfinished.iter().take(MAX_UNFINISHED) {
        writeln!(out, "  {} in thread {} of pid {}", call.name, call.thread, call.pid)?;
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
