//! `xputrace print`: one line a call.

#![forbid(unsafe_code)]

mod filter;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;

use crate::model::{HostCall, HostEvent, Part, Time};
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
        super::to_stdout(|out| {
            trace.for_each_event_by_start(|part, event| match options.filter.admits(part, &event) {
                true => write_line(out, part, event),
                false => Ok(()),
            })
        })
    })
}

fn write_line(out: &mut impl Write, part: &Part, event: HostEvent) -> io::Result<()> {
    let (start, end) = match &event {
        HostEvent::Call(call) => (call.start, call.has_returned().then_some(call.end)),
        HostEvent::Stall { start, end } => (*start, Some(*end)),
        HostEvent::Loss { at, .. } => (*at, None),
    };
    let (process, has_times) = (&part.process.definitions().process, part.process.has_times());
    if has_times {
        let nanos = start.since(Time(0));
        write!(out, "{:4}.{:09} ", nanos / 1_000_000_000, nanos % 1_000_000_000)?;
    } else {
        write!(out, "{:>14} ", "?")?;
    }
    if let Some(rank) = part.process.rank() {
        write!(out, "rank {rank} ")?;
    }
    if let Some(host) = part.process.shown_host() {
        write!(out, "{}:", Escaped(host))?;
    }
    let length = end.filter(|_| has_times).map(|end| duration(end.since(start)));
    write!(out, "{}/{} {:>8} ", process.pid, part.thread().0, length.as_deref().unwrap_or("?"))?;
    match event {
        HostEvent::Call(call) => write_call(out, &call)?,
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
