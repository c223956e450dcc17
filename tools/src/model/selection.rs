//! The part of a trace that the user asked for.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use xputrace_format::note::{Category, Device};
use xputrace_format::schema::{self, Function};
use xputrace_format::settings::{Api, Choice};
use xputrace_format::{FunctionId, LabelId, QueueId};

use super::{Part, Process, Time, Trace};

/// What passes every filter given. The default is everything.
#[derive(Clone, Default, clap::Args)]
pub struct Selection {
    /// Only what had not ended by this time, such as 1.5 (seconds), 20ms or 300us
    #[arg(long, value_name = "TIME")]
    pub from: Option<Time>,
    /// Only what had begun by this time
    #[arg(long, value_name = "TIME")]
    pub to: Option<Time>,
    /// Only these processes, by pid, program, host, or rank as in rank3
    #[arg(long, value_name = "PROCESS", value_delimiter = ',')]
    pub process: Vec<String>,
    /// Only the calls and devices of these APIs: opencl, level-zero, npu, media
    #[arg(long, value_name = "API", value_delimiter = ',', value_parser = parse_api)]
    pub api: Vec<Api>,
    /// Only calls, kernels and the like whose name contains one of these, in any case
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub name: Vec<String>,
}

fn parse_api(text: &str) -> Result<Api, String> {
    let found = Api::WORDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    let names = || Vec::from_iter(Api::WORDS.iter().map(|&(name, _)| name)).join(", ");
    found.map(|&(_, api)| api).ok_or_else(|| format!("expected one of {}", names()))
}

/// A trace files the NPU's functions under Level Zero, so the tracer's table must tell them apart.
fn api_of(function: &Function) -> Api {
    static NPU: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
        let lines = include_str!("../../../tracer/npu.table").lines();
        lines.filter_map(|line| Some(line.split_once(" fn ")?.1.split_once('(')?.0)).collect()
    });
    match function.api {
        schema::Api::OpenCl => Api::OpenCl,
        schema::Api::Media => Api::Media,
        _ if NPU.contains(&*function.name) || function.name.contains("[slot ") => Api::Npu,
        schema::Api::LevelZero => Api::LevelZero,
    }
}

fn api_of_device(device: &Device) -> Api {
    if device.api == "OpenCL" { Api::OpenCl } else { Api::LevelZero }
}

/// In any case. True if nothing is wanted.
pub fn contains_any(name: &str, wanted: &[String]) -> bool {
    wanted.is_empty()
        || wanted.iter().any(|part| name.to_lowercase().contains(&part.to_lowercase()))
}

impl Selection {
    /// Refuses what can only be a mistake.
    pub fn check(&self, trace: &Trace) -> Result<(), String> {
        if self.from.zip(self.to).is_some_and(|(from, to)| from > to) {
            return Err("--from is after --to; swap them".into());
        }
        let is_unknown =
            |wanted: &&String| !trace.processes().iter().any(|process| goes_by(process, wanted));
        let last = trace.processes().iter().flat_map(Process::last_known).max();
        let last =
            last.max(trace.processes().iter().flat_map(Process::span).map(|span| span.1).max());
        if let Some((_, last)) = self.from.zip(last).filter(|(from, last)| from > last) {
            let length = crate::text::duration(last.since(Time(0)));
            return Err(format!(
                "the trace ends before --from, at {length}; choose an earlier time"
            ));
        }
        match self.process.iter().find(is_unknown) {
            Some(wanted) => Err(format!(
                "no process has the pid, program, host or rank {wanted}; `xputrace summary` lists them"
            )),
            None => Ok(()),
        }
    }

    /// `None` if it is all of time.
    pub fn range(&self) -> Option<(Time, Time)> {
        let range = (self.from.unwrap_or_default(), self.to.unwrap_or(Time(i64::MAX)));
        self.from.or(self.to).map(|_| range)
    }

    #[inline]
    pub fn overlaps(&self, start: Time, end: Time) -> bool {
        self.from.is_none_or(|from| from <= end) && self.to.is_none_or(|to| start <= to)
    }

    /// With no end, it lasts for ever. With no times, it is in no range.
    #[inline(always)]
    pub fn admits_span(&self, process: &Process, start: Time, end: Option<Time>) -> bool {
        match process.has_times() {
            true => self.overlaps(start, end.unwrap_or(Time(i64::MAX))),
            false => self.from.or(self.to).is_none(),
        }
    }

    pub fn window(&self) -> std::ops::RangeInclusive<Time> {
        super::ranges::window(self.from, self.to)
    }

    pub fn admits_process(&self, process: &Process) -> bool {
        self.process.is_empty() || self.process.iter().any(|wanted| goes_by(process, wanted))
    }

    pub fn admits_name(&self, name: &str) -> bool {
        contains_any(name, &self.name)
    }

    fn admits_api(&self, api: Option<Api>) -> bool {
        self.api.is_empty() || api.is_some_and(|api| self.api.contains(&api))
    }

    /// By its API and its name.
    pub fn admits_function(&self, process: &Process, id: FunctionId) -> bool {
        self.admits_api(process.definitions().schema.function(id).map(api_of))
            && self.admits_name(&process.function_name(id))
    }

    /// Likewise. A graph's work is the NPU's, whatever its queue.
    pub fn admits_command(&self, process: &Process, queue: QueueId, label: LabelId) -> bool {
        self.admits_command_api(process, queue, label) && self.admits_name(process.label(label).0)
    }

    pub fn admits_command_api(&self, process: &Process, queue: QueueId, label: LabelId) -> bool {
        self.api.is_empty()
            || self.admits_api(match process.label(label).1 {
                Category::Inference | Category::GraphSetup => Some(Api::Npu),
                _ => process.device_of(queue).map(api_of_device),
            })
    }

    /// Whether it may have work of the wanted APIs.
    pub fn admits_device(&self, process: &Process, device: Option<&Device>) -> bool {
        let (api, has_graphs) =
            (device.map(api_of_device), !process.definitions().graphs.is_empty());
        self.admits_api(api)
            || api == Some(Api::LevelZero) && has_graphs && self.admits_api(Some(Api::Npu))
    }

    pub fn admits_media(&self) -> bool {
        self.admits_api(Some(Api::Media))
    }

    /// For a progress bar. The device work of a range announces its own.
    pub fn readings(&self, process: &Process) -> usize {
        self.range().map_or_else(|| process.readings(), |_| self.parts(process).len())
    }

    /// The parts that can hold an event of the range.
    pub fn parts<'t>(&self, process: &'t Process) -> Vec<Part<'t>> {
        let mut parts = Vec::from_iter(process.parts());
        // A call that never returned reaches into every later range, from its thread's last part.
        let mut threads = BTreeSet::new();
        parts.reverse();
        parts.retain(|part| {
            let end = if threads.insert(part.thread()) { Time(i64::MAX) } else { part.end };
            self.overlaps(part.start, end)
        });
        parts.reverse();
        parts
    }
}

fn goes_by(process: &Process, wanted: &str) -> bool {
    let own = &process.definitions().process;
    wanted.parse() == Ok(own.pid)
        || wanted == process.program_name()
        || wanted == own.host
        || process.rank().is_some_and(|rank| wanted == format!("rank{rank}"))
}
