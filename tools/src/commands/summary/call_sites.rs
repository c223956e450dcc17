//! Where the calls that have a stack came from.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use serde::Serialize;
use xputrace_format::Detail;

use super::report::Times;
use crate::model::{BatchReader, Frame, Lengths, Trace};
use crate::text::{Escaped, counted, duration};

const MAX_SITES: usize = 10;
const MAX_FRAMES: usize = 6;

#[derive(Serialize)]
pub struct CallSiteRow<'t> {
    name: String,
    count: u64,
    #[serde(flatten)]
    times: Times,
    stack: Vec<&'t Frame>,
    is_cut: bool,
}

/// One for each function and stack, longest total first.
pub fn rows(trace: &Trace) -> Vec<CallSiteRow<'_>> {
    let (mut sites, mut reader) = (BTreeMap::<_, (u64, Lengths)>::new(), BatchReader::default());
    for process in trace.processes().iter().filter(|it| !it.definitions().call_stacks.is_empty()) {
        let mut own = HashMap::<_, (u64, Lengths)>::new();
        for part in process.parts() {
            for call in reader.read(part, Detail::Times).calls() {
                let Some(stack) = call.stored.stack else { continue };
                let (count, lengths) = own.entry((call.stored.function, stack)).or_default();
                *count += 1;
                lengths.add(call.lengths().unwrap_or_default());
            }
        }
        for ((function, stack), (count, lengths)) in own {
            let Some(stack) = process.call_stack(stack) else { continue };
            let site = sites.entry((process.function_name(function), stack)).or_default();
            site.0 += count;
            site.1.add(lengths);
        }
    }
    let mut rows = Vec::from_iter(sites.into_iter().map(|((name, stack), (count, lengths))| {
        let (name, times, is_cut) = (name.into_owned(), lengths.into(), stack.is_cut);
        CallSiteRow { name, count, times, stack: stack.frames().collect(), is_cut }
    }));
    rows.sort_by_key(|row| Reverse(row.times.total_ns));
    rows
}

pub fn write(out: &mut impl Write, rows: &[CallSiteRow]) -> io::Result<()> {
    if !rows.is_empty() {
        writeln!(out, "\nHottest call sites:")?;
    }
    for row in rows.iter().take(MAX_SITES) {
        let took = row.times.total_ns.map(|nanos| format!(" took {}", duration(nanos)));
        let (name, calls) = (Escaped(&row.name), counted(row.count, "call"));
        writeln!(out, "\n{name}: {calls}{}", took.unwrap_or_default())?;
        for frame in row.stack.iter().take(MAX_FRAMES) {
            writeln!(out, "    {}", Escaped(&frame.to_string()))?;
        }
        if let more @ 1.. = row.stack.len().saturating_sub(MAX_FRAMES) {
            writeln!(out, "    and {}", counted(more as u64, "more frame"))?;
        }
    }
    match rows.len().saturating_sub(MAX_SITES) {
        0 => Ok(()),
        more => writeln!(out, "\nAnd {}, which --json shows.", counted(more as u64, "more site")),
    }
}
