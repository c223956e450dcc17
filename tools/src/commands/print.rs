//! `xputrace print`: one line a call.

#![forbid(unsafe_code)]

mod filter;

use std::io::{self, Write};
use std::path::PathBuf;
use std::ptr;

use anyhow::Result;
use rustc_hash::FxHashMap;
use xputrace_format::{Argument, ThreadId, Value};

use crate::model::looks::{Ending, Look, Looks, Spell};
use crate::model::ranges::{Range, RangeEnd, RangesByStart, title};
use crate::model::{CallStack, HostCall, HostEvent, Process, Selection, Time};
use crate::text::{Escaped, Shown, counted, duration};
use filter::Filter;

#[derive(clap::Args)]
pub struct Options {
    /// A trace's folder, or one of its files
    trace: PathBuf,
    #[command(flatten)]
    filter: Filter,
}

/// Shared among the processes.
const MAX_LOOK_BYTES: usize = 32 << 20;

pub fn run(options: &Options) -> Result<()> {
    super::with_trace(&options.trace, |trace| {
        let (filter, selection) = (&options.filter, &options.filter.selection);
        selection.check(trace).map_err(anyhow::Error::msg)?;
        let share = MAX_LOOK_BYTES / trace.processes().len();
        let mut printers = FxHashMap::from_iter(trace.processes().iter().map(|process| {
            (ptr::from_ref(process), (Heads::of(process), Looks::new(process, selection, share)))
        }));
        super::to_stdout(|out| {
            let mut ranges = RangesByStart::new(trace, selection.window());
            let mut write_ranges = |out: &mut _, until| {
                std::iter::from_fn(|| ranges.next_by(until))
                    .filter(|(process, range)| filter.admits_range(process, range))
                    .try_for_each(|(process, range)| write_range(out, process, range))
            };
            trace.for_each_event_by_start(|part, event| {
                write_ranges(out, span(&event).0)?;
                match printers.get_mut(&ptr::from_ref(part.process)) {
                    Some((heads, looks)) if filter.admits(part, &event) => {
                        write_line(out, heads, looks, part.thread(), event)
                    }
                    _ => Ok(()),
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

/// Begins the lines of one process. It avoids `write!`, which would take most of the time.
struct Heads {
    /// From the time to the thread.
    who: String,
    has_times: bool,
}

impl Heads {
    fn of(process: &Process) -> Self {
        let rank = String::from_iter(process.rank().map(|rank| format!("rank {rank} ")));
        let host = String::from_iter(process.shown_host().map(|it| format!("{}:", Escaped(it))));
        let who = format!(" {rank}{host}{}/", process.definitions().process.pid);
        Self { who, has_times: process.has_times() }
    }

    /// The time, the thread and the duration.
    fn write(
        &self,
        out: &mut impl Write,
        thread: ThreadId,
        (start, end): (Time, Option<Time>),
    ) -> io::Result<()> {
        let nanos = start.since(Time(0));
        if self.has_times {
            write_number(out, nanos / 1_000_000_000, "    ")?;
            out.write_all(b".")?;
            write_number(out, nanos % 1_000_000_000, "000000000")?;
        } else {
            write!(out, "{:>14}", "?")?;
        }
        out.write_all(self.who.as_bytes())?;
        write_number(out, thread.0.into(), "")?;
        match end.filter(|_| self.has_times).map(|end| end.since(start)) {
            Some(nanos @ ..1000) => {
                write_number(out, nanos, "      ").and_then(|()| out.write_all(b" ns "))
            }
            length => write!(out, " {:>8} ", length.map(duration).as_deref().unwrap_or("?")),
        }
    }
}

/// Over the end of `blank`.
#[inline]
fn write_number(out: &mut impl Write, number: u64, blank: &str) -> io::Result<()> {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    out.write_all(blank.as_bytes().get(digits.len()..).unwrap_or_default())?;
    out.write_all(digits)
}

fn write_range(out: &mut impl Write, process: &Process, range: Range) -> io::Result<()> {
    Heads::of(process).write(out, range.thread, (range.start, range.last()))?;
    let (domain, name) = process.range_name(range.name);
    let (kind, ending) = match range.end {
        RangeEnd::AtOnce => ("mark", ""),
        RangeEnd::At(_) => ("range", ""),
        RangeEnd::Never => ("range", " <unfinished>"),
    };
    writeln!(out, "<{kind}> {}{ending}", Escaped(&title(domain, name)))
}

fn write_line(
    out: &mut impl Write,
    heads: &Heads,
    looks: &mut Looks,
    thread: ThreadId,
    event: HostEvent,
) -> io::Result<()> {
    let span = span(&event);
    match event {
        HostEvent::Call(call) => {
            let Some(look) = looks.spell(&call, &mut Plain) else { return Ok(()) };
            heads.write(out, thread, span)?;
            write_call(out, &call, look)?;
            let mut lines = call.stack().into_iter().flat_map(CallStack::lines);
            lines.try_for_each(|line| write!(out, "\n{:>14} {}", "from", Escaped(&line)))?;
        }
        HostEvent::Stall { .. } => {
            heads.write(out, thread, span)?;
            write!(out, "<stalled by the tracer>")?;
        }
        HostEvent::Loss { calls, device_records, .. } => {
            heads.write(out, thread, span)?;
            let [calls, records] =
                [counted(calls, "call"), counted(device_records, "device record")];
            write!(out, "<the tracer dropped {calls} and {records}>")?;
        }
    }
    out.write_all(b"\n")
}

/// Its line, from the name on.
pub(super) fn describe_call(call: &HostCall) -> String {
    let (mut line, everything) = (Vec::new(), Selection::default());
    if let Some(look) = Looks::new(call.process, &everything, 0).spell(call, &mut Plain) {
        write_call(&mut line, call, look).expect("writing to memory does not fail");
    }
    String::from_utf8_lossy(&line).into_owned()
}

fn write_call(out: &mut impl Write, call: &HostCall, look: &Look) -> io::Result<()> {
    out.write_all(&look.spelled)?;
    match call.count() {
        ..=1 => Ok(()),
        polls => write!(out, " <{}>", counted(polls, "poll")),
    }
}

struct Plain;

impl Spell for Plain {
    fn begin(&mut self, function: &str, look: &mut Vec<u8>) {
        look.extend(function.bytes().chain(*b"("));
    }

    fn key(&mut self, index: usize, argument: &Argument, key: &mut Vec<u8>) {
        let separator = if index == 0 { "" } else { ", " };
        let sign = if argument.is_output { "=>" } else { "=" };
        key.extend([separator, argument.name, sign].into_iter().flat_map(str::bytes));
    }

    fn value(&mut self, key: &[u8], value: &Value, look: &mut Vec<u8>) {
        look.extend_from_slice(key);
        Shown(value).append_to(look);
    }

    fn end(&mut self, call: &HostCall, ending: Ending, look: &mut Vec<u8>) {
        look.extend(if ending.is_decoded { ")" } else { "?)" }.bytes());
        let result = match (ending.returned, call.status().as_ref()) {
            (Some(value), Some(status)) => format!(" = {} ({})", Shown(value), Shown(status)),
            (Some(result), None) => format!(" = {}", Shown(result)),
            (None, Some(status)) => format!(" = {}", Shown(status)),
            (None, None) if call.has_returned() => return,
            (None, None) => " <unfinished>".into(),
        };
        look.extend(result.bytes());
    }
}
