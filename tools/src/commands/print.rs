//! `xputrace print`: one line a call.

#![forbid(unsafe_code)]

mod filter;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use xputrace_format::ThreadId;

use crate::model::ranges::{Range, RangeEnd, RangesByStart, title};
use crate::model::{CallStack, HostCall, HostEvent, Part, Process, Time};
use crate::text::{Escaped, Shown, counted, duration};
use filter::Filter;

#[derive(clap::Args)]
pub struct Options {
    /// A trace's folder, or one of its files
    trace: PathBuf,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(options: &Options) -> Result<()> {
    super::with_trace(&options.trace, |trace| {
        let filter = &options.filter;
        super::to_stdout(|out| {
            let mut ranges = RangesByStart::new(trace, filter.window());
            let mut write_ranges = |out: &mut _, until| {
                std::iter::from_fn(|| ranges.next_by(until))
                    .filter(|(process, range)| filter.admits_range(process, range))
                    .try_for_each(|(process, range)| write_range(out, process, range))
            };
            trace.for_each_event_by_start(|part, event| {
                write_ranges(out, span(&event).0)?;
                match filter.admits(part, &event) {
                    true => write_line(out, part, event),
                    false => Ok(()),
                }
            })?;
            write_ranges(out, Time(i64::MAX))
        })
    })
}

fn span(event: &HostEvent) -> (Time, Option<Time>) {
    match event {
        HostEvent::Call(call) => (call.start, call.has_returned().then_some(call.end)),
        HostEvent::Stall { start, end } => (*start, Some(*end)),
        HostEvent::Loss { at, .. } => (*at, None),
    }
}

/// The time, the thread and the duration.
fn write_head(
    out: &mut impl Write,
    (process, thread): (&Process, ThreadId),
    (start, end): (Time, Option<Time>),
) -> io::Result<()> {
    let (pid, has_times) = (process.definitions().process.pid, process.has_times());
    if has_times {
        let nanos = start.since(Time(0));
        write!(out, "{:4}.{:09} ", nanos / 1_000_000_000, nanos % 1_000_000_000)?;
    } else {
        write!(out, "{:>14} ", "?")?;
    }
    if let Some(rank) = process.rank() {
        write!(out, "rank {rank} ")?;
    }
    if let Some(host) = process.shown_host() {
        write!(out, "{}:", Escaped(host))?;
    }
    let length = end.filter(|_| has_times).map(|end| duration(end.since(start)));
    write!(out, "{}/{} {:>8} ", pid, thread.0, length.as_deref().unwrap_or("?"))
}

fn write_range(out: &mut impl Write, process: &Process, range: Range) -> io::Result<()> {
    write_head(out, (process, range.thread), (range.start, range.last()))?;
    let (domain, name) = process.range_name(range.name);
    let (kind, ending) = match range.end {
        RangeEnd::AtOnce => ("mark", ""),
        RangeEnd::At(_) => ("range", ""),
        RangeEnd::Never => ("range", " <unfinished>"),
    };
    writeln!(out, "<{kind}> {}{ending}", Escaped(&title(domain, name)))
}

fn write_line(out: &mut impl Write, part: &Part, event: HostEvent) -> io::Result<()> {
    write_head(out, (part.process, part.thread()), span(&event))?;
    match event {
        HostEvent::Call(call) => {
            write_call(out, &call)?;
            let mut lines = call.stack().into_iter().flat_map(CallStack::lines);
            lines.try_for_each(|line| write!(out, "\n{:>14} {}", "from", Escaped(&line)))?;
        }
        HostEvent::Stall { .. } => write!(out, "<stalled by the tracer>")?,
        HostEvent::Loss { calls, device_records, .. } => write!(
            out,
            "<the tracer dropped {} and {}>",
            counted(calls, "call"),
            counted(device_records, "device record"),
        )?,
    }
    writeln!(out)
}

/// Its line, from the name on.
pub(super) fn describe_call(call: &HostCall) -> String {
    let mut line = Vec::new();
    write_call(&mut line, call).expect("writing to memory does not fail");
    String::from_utf8_lossy(&line).into_owned()
}

fn write_call(out: &mut impl Write, call: &HostCall) -> io::Result<()> {
    write!(out, "{}(", call.name())?;
    let decoded = call.decode();
    match &decoded {
        None => write!(out, "?")?,
        Some(decoded) => {
            for (index, argument) in decoded.arguments.iter().enumerate() {
                let separator = if index == 0 { "" } else { ", " };
                let sign = if argument.is_output { "=>" } else { "=" };
                write!(out, "{separator}{}{sign}{}", argument.name, Shown(&argument.value))?;
            }
        }
    }
    write!(out, ")")?;
    match (decoded.and_then(|decoded| decoded.returned), call.status()) {
        (Some(value), Some(status)) => write!(out, " = {} ({})", Shown(&value), Shown(&status))?,
        (Some(result), None) | (None, Some(result)) => write!(out, " = {}", Shown(&result))?,
        (None, None) if call.has_returned() => {}
        (None, None) => write!(out, " <unfinished>")?,
    }
    if call.count() > 1 {
        write!(out, " <{}>", counted(call.count(), "poll"))?;
    }
    Ok(())
}
