//! The part of a trace that the user asked for.

use xputrace_format::FunctionId;
use xputrace_format::note::Device;
use xputrace_format::schema::Api;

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
    /// Only the calls and devices of these APIs: opencl, level-zero, media
    #[arg(long, value_name = "API", value_delimiter = ',', value_parser = parse_api)]
    pub api: Vec<Api>,
    /// Only calls, kernels and the like whose name contains one of these, in any case
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub name: Vec<String>,
}

/// Each with its name on the command line, and in a device's note.
const APIS: &[(Api, &str, &str)] = &[
    (Api::OpenCl, "opencl", "OpenCL"),
    (Api::LevelZero, "level-zero", "Level Zero"),
    (Api::Media, "media", ""),
];

fn parse_api(text: &str) -> Result<Api, String> {
    let found = APIS.iter().find(|(_, name, _)| name.eq_ignore_ascii_case(text));
    let names = || Vec::from_iter(APIS.iter().map(|&(_, name, _)| name)).join(", ");
    found.map(|&(api, ..)| api).ok_or_else(|| format!("expected one of {}", names()))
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

    pub fn window(&self) -> std::ops::RangeInclusive<Time> {
        super::ranges::window(self.from, self.to)
    }

    pub fn admits_process(&self, process: &Process) -> bool {
        self.process.is_empty() || self.process.iter().any(|wanted| goes_by(process, wanted))
    }

    pub fn admits_name(&self, name: &str) -> bool {
        let is_in_name = |wanted: &String| name.to_lowercase().contains(&wanted.to_lowercase());
        self.name.is_empty() || self.name.iter().any(is_in_name)
    }

    /// By its API and its name.
    pub fn admits_function(&self, process: &Process, id: FunctionId) -> bool {
        let api = process.definitions().schema.function(id).map(|function| function.api);
        (self.api.is_empty() || api.is_some_and(|api| self.api.contains(&api)))
            && self.admits_name(&process.function_name(id))
    }

    pub fn admits_device(&self, device: Option<&Device>) -> bool {
        let is_its = |&(api, _, noted): &(Api, _, &str)| {
            self.api.contains(&api) && device.is_some_and(|device| device.api == noted)
        };
        self.api.is_empty() || APIS.iter().any(is_its)
    }

    pub fn admits_media(&self) -> bool {
        self.api.is_empty() || self.api.contains(&Api::Media)
    }

    /// For a progress bar. The device work of a range announces its own.
    pub fn readings(&self, process: &Process) -> usize {
        self.range().map_or_else(|| process.readings(), |_| self.parts(process).len())
    }

    /// The parts that can hold an event of the range.
    pub fn parts<'t>(&self, process: &'t Process) -> Vec<Part<'t>> {
        let mut parts = Vec::from_iter(process.parts());
        // A call that never returned reaches into every later range, from its thread's last part.
        let mut threads = std::collections::BTreeSet::new();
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
