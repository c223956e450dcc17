//! The tables that explain the device's work: kernels, modules, copies and memory.

use std::cmp::Reverse;
use std::io::{self, Write};

use xputrace_format::note::Route;

use super::facts::{KernelRow, MemoryRow, ModuleRow};
use super::report::{DeviceRow, Report};
use super::tables::{Row, write_table};
use crate::model::facts::kind_name;
use crate::text::{Escaped, bytes, counted, duration, grouped};

/// Beyond these, the JSON has the rest.
const MAX_MODULES: usize = 20;
const MAX_LOG_LINES: usize = 6;
const MAX_LINE_CHARS: usize = 160;

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let kernels = report.kernels.iter().map(kernel).collect();
    write_table(out, "Kernel", ["Module", "SIMD", "Spill", "Private", "Local"], kernels)?;
    write_modules(out, &report.modules)?;
    let copies = report.device.iter().filter_map(copy).collect();
    write_table(out, "Copy", ["From", "To", "Count", "Bytes", "Mean", "Bandwidth"], copies)?;
    let headings = ["Count", "Bytes", "Largest", "Peak", "Mean life", "Unfreed"];
    write_table(out, "Memory", headings, report.allocations.iter().map(memory).collect())
}

/// What tells the row from others of its name.
pub fn distinction(row: &DeviceRow) -> Option<String> {
    let route = |Route { from, to }| format!("{} to {}", kind_name(from), kind_name(to));
    row.variant.route.map(route).or(row.variant.module.map(|number| format!("module {number}")))
}

fn shown(amount: Option<u64>, show: fn(u64) -> String) -> String {
    amount.map(show).unwrap_or_default()
}

fn kernel<'r>(row: &'r KernelRow) -> Row<'r, 5> {
    let (module, resources) = (row.variant.module, row.variant.resources.unwrap_or_default());
    let cells = [
        module.map(|number| number.to_string()).unwrap_or_default(),
        shown(resources.simd_width, grouped),
        shown(resources.spill_bytes, bytes),
        shown(resources.private_bytes, bytes),
        shown(resources.local_bytes, bytes),
    ];
    Row { name: row.name.into(), cells }
}

fn copy<'r>(row: &'r DeviceRow) -> Option<Row<'r, 6>> {
    let (count, total) = row.estimate.map_or((row.count, row.bytes), |all| (all.count, all.bytes));
    let (route, total) = (row.variant.route?, Some(total).filter(|&total| total > 0));
    // The bandwidth is that of the timed ones.
    let mark = if row.estimate.is_some() { "~" } else { "" };
    let rate = row.flow.as_ref()?.bytes_per_second;
    let cells = [
        kind_name(route.from).into(),
        kind_name(route.to).into(),
        grouped(count),
        shown(total, bytes),
        shown(total.and_then(|total| total.checked_div(count)), bytes),
        rate.map(|rate| format!("{mark}{}/s", bytes(rate))).unwrap_or_default(),
    ];
    Some(Row { name: row.name.into(), cells })
}

fn memory(row: &MemoryRow) -> Row<'static, 6> {
    let size = |amount| if row.unknown_sizes > 0 { "?".into() } else { bytes(amount) };
    let unfreed = match row.unfreed {
        0 => String::new(),
        count => format!("{} ({})", grouped(count), size(row.unfreed_bytes)),
    };
    let cells = [
        grouped(row.count),
        size(row.bytes),
        size(row.largest_bytes),
        size(row.peak_bytes),
        shown(row.lifetime.mean_ns, duration),
        unfreed,
    ];
    Row { name: kind_name(row.kind).into(), cells }
}

fn write_modules(out: &mut impl Write, modules: &[ModuleRow]) -> io::Result<()> {
    let mut listed = Vec::from_iter(modules);
    listed.sort_by_key(|row| (!row.key.failed, Reverse(row.times.total_ns)));
    listed.truncate(MAX_MODULES);
    listed.sort_by_key(|row| row.number);
    let row = |row: &&ModuleRow| Row {
        name: format!("{} {}", row.number, row.key.function).into(),
        cells: [
            grouped(row.count),
            row.times.total_ns.map_or("?".into(), duration),
            line(row.key.source_hash.unwrap_or_default()),
            line(row.key.binary_hash.unwrap_or_default()),
            if row.key.failed { "failed".into() } else { String::new() },
        ],
    };
    let headings = ["Builds", "Total", "Source", "Binary", "Result"];
    write_table(out, "Module", headings, listed.iter().map(row).collect())?;
    if modules.len() > listed.len() {
        let more = counted((modules.len() - listed.len()) as u64, "more module");
        writeln!(out, "and {more}, which --json lists")?;
    }
    listed.into_iter().try_for_each(|row| write_options_and_log(out, row))
}

fn write_options_and_log(out: &mut impl Write, row: &ModuleRow) -> io::Result<()> {
    if row.key.options.is_empty() && row.log.is_empty() {
        return Ok(());
    }
    match row.key.options {
        "" => writeln!(out, "\nModule {}:", row.number)?,
        options => writeln!(out, "\nModule {}, with {}", row.number, line(options))?,
    }
    // Warnings can crowd out the error that ended the build.
    let lines = Vec::from_iter(row.log.lines().filter(|line| !line.trim().is_empty()));
    let first_error = lines.iter().position(|line| line.contains("error")).unwrap_or(0);
    let skipped = first_error.min(lines.len().saturating_sub(MAX_LOG_LINES));
    for text in lines.iter().skip(skipped).take(MAX_LOG_LINES) {
        writeln!(out, "  {}", line(text))?;
    }
    if lines.len() > MAX_LOG_LINES {
        let more = counted((lines.len() - MAX_LOG_LINES) as u64, "other line");
        writeln!(out, "  and {more}, which --json has")?;
    }
    Ok(())
}

fn line(text: &str) -> String {
    match text.char_indices().nth(MAX_LINE_CHARS) {
        Some((end, _)) => format!("{}…", Escaped(&text[..end])),
        None => Escaped(text).to_string(),
    }
}
