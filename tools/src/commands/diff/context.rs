//! A call with the ones before it, as `print` shows them.

use std::collections::VecDeque;

use serde::Serialize;
use xputrace_format::Detail;

use crate::commands::print;
use crate::model::profile::CallSite;
use crate::model::{BatchReader, Time, Trace};

const CALLS: usize = 4;

#[derive(Serialize)]
pub struct Excerpt {
    /// The start of the call that it is about.
    pub at_ns: u64,
    /// That call is the last.
    pub calls: Vec<String>,
    /// Of that call, if it built a module.
    pub build_log: Option<String>,
}

pub fn excerpt(trace: &Trace, site: CallSite) -> Option<Excerpt> {
    let process = &trace.processes()[site.process];
    let parts = Vec::from_iter(process.parts().filter(|part| part.thread() == site.thread));
    let mut reader = BatchReader::default();
    let mut candidates = (0..parts.len()).rev().filter(|&index| parts[index].start <= site.start);
    let last = candidates.find(|&index| {
        reader.read(parts[index], Detail::Times).calls().any(|call| call.start == site.start)
    })?;

    let batches = Vec::from_iter(
        parts[last.saturating_sub(1)..=last]
            .iter()
            .map(|&part| reader.read(part, Detail::Arguments)),
    );
    let mut recent = VecDeque::new();
    for call in batches.iter().flat_map(|batch| batch.calls()) {
        let is_last = call.start == site.start;
        recent.drain(..recent.len().saturating_sub(CALLS - 1));
        recent.push_back(call);
        if is_last {
            break;
        }
    }
    let mut modules = process.definitions().modules.values();
    let built = modules.find(|module| {
        module.thread == site.thread
            && process.time(module.start) == site.start
            && !module.log.is_empty()
    });
    let end = recent.back()?.end;
    let mut graphs = process.definitions().graphs.values();
    let graph = graphs.find(|graph| {
        (site.start..=end).contains(&process.time(graph.start)) && !graph.build_log.is_empty()
    });
    Some(Excerpt {
        at_ns: site.start.since(Time(0)),
        calls: recent.iter().map(print::describe_call).collect(),
        build_log: built.map(|module| &module.log).or(graph.map(|graph| &graph.build_log)).cloned(),
    })
}
