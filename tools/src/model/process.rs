//! One traced process, and the names of the things in it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::path::Path;
use std::sync::OnceLock;

use serde::Serialize;
use xputrace_format::note::{Category, Device};
use xputrace_format::settings::parse_time;
use xputrace_format::{
    Chunk, Definitions, FunctionId, HostNanos, HostTicks, LabelId, QueueId, StackId, TraceFile,
};

use super::CallStack;
use super::warnings::Findings;
use crate::text::{Escaped, numbered};

/// Nanoseconds since the first call of the trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
    /// Zero if `earlier` is not.
    #[inline]
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0).max(0) as u64
    }

    pub fn plus(self, nanos: u64) -> Self {
        Self(self.0.saturating_add_unsigned(nanos))
    }
}

impl std::str::FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_time(text.as_ref()).map(|time| Time(time.as_nanos() as i64))
    }
}

/// What tells a process from the others of its trace.
#[derive(Serialize)]
pub struct Who {
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// Absent for a trace of one host and no ranks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Display for Who {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.rank.map_or(Ok(()), |rank| write!(f, "rank {rank}, "))?;
        write!(f, "pid {}", self.pid)?;
        self.host.as_ref().map_or(Ok(()), |host| write!(f, " on {}", Escaped(host)))
    }
}

pub struct Process {
    /// Its trace has ranks, or several hosts.
    pub(super) is_of_cluster: bool,
    pub(super) file: TraceFile,
    pub(super) findings: Findings,
    /// What the host's raw clock read at [`Time`] zero.
    pub(super) raw_origin: i64,
    /// Tells it from its like in a timeline of several runs.
    pub(super) run_name: Option<&'static str>,
    demangled: BTreeMap<LabelId, String>,
    pub(super) call_stacks: OnceLock<BTreeMap<StackId, CallStack>>,
}

impl Process {
    pub(super) fn new(file: TraceFile) -> Self {
        let labels = file.definitions().labels.values();
        Self {
            demangled: labels
                .filter_map(|label| Some((label.id, demangle(&label.name)?)))
                .collect(),
            file,
            findings: Findings::default(),
            raw_origin: 0,
            is_of_cluster: false,
            run_name: None,
            call_stacks: OnceLock::new(),
        }
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    #[inline]
    pub fn definitions(&self) -> &Definitions {
        self.file.definitions()
    }

    /// Without its folder.
    pub fn program_name(&self) -> &str {
        match self.definitions().process.program.rsplit('/').next() {
            None | Some("") => "unknown program",
            Some(name) => name,
        }
    }

    /// If not, its [`Time`]s only tell the order of its events, and must not be shown.
    #[inline]
    pub fn has_times(&self) -> bool {
        self.definitions().clock.is_calibrated()
    }

    #[inline]
    pub fn time(&self, ticks: HostTicks) -> Time {
        self.time_of_nanos(self.definitions().clock.nanos(ticks))
    }

    #[inline]
    pub fn time_of_raw(&self, nanos: u64) -> Time {
        self.time_of_nanos(self.definitions().clock.nanos_of_raw(HostNanos(nanos)))
    }

    #[inline]
    fn time_of_nanos(&self, nanos: HostNanos) -> Time {
        Time((nanos.0 as i64).saturating_sub(self.raw_origin))
    }

    /// Nanoseconds since 1970. For a rank they do not depend on what other files were opened.
    #[inline]
    pub fn unix_nanos(&self, time: Time) -> Option<i64> {
        let pair = self.definitions().clock.last_pair()?;
        let since = time.0.saturating_sub(self.time_of_nanos(pair.monotonic_raw).0);
        Some((pair.unix_ns as i64).saturating_add(since))
    }

    pub fn who(&self) -> Who {
        let host = self.shown_host().map(String::from);
        Who { pid: self.definitions().process.pid, rank: self.rank(), host }
    }

    pub fn shown_host(&self) -> Option<&str> {
        self.is_of_cluster.then_some(&self.definitions().process.host)
    }

    pub fn rank(&self) -> Option<u32> {
        self.definitions().process.rank.as_ref().map(|rank| rank.number)
    }

    /// From the start of its first call to the end of its last.
    pub fn span(&self) -> Option<(Time, Time)> {
        let spans = self.file.chunks().iter().filter_map(Chunk::event_span);
        let (first, last) = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let first = first.max(self.definitions().discarded_until().unwrap_or_default().min(last));
        self.has_times().then(|| (self.time(first), self.time(last)))
    }

    /// A time at which it is known to have been alive.
    pub fn last_known(&self) -> Option<Time> {
        self.definitions().clock.last_pair().map(|pair| self.time(pair.ticks))
    }

    pub fn function_name(&self, id: FunctionId) -> Cow<'_, str> {
        match self.definitions().schema.function(id) {
            Some(function) => Cow::Borrowed(&function.name),
            None => format!("unknown function {}", id.0).into(),
        }
    }

    /// A device command's demangled name, and its category.
    pub fn label(&self, id: LabelId) -> (&str, Category) {
        match self.definitions().labels.get(&id) {
            Some(label) => (self.demangled.get(&id).unwrap_or(&label.name), label.category),
            None => ("unknown command", Category::Other),
        }
    }

    pub fn device_of(&self, queue: QueueId) -> Option<&Device> {
        let definitions = self.definitions();
        definitions.devices.get(&definitions.queues.get(&queue)?.device)
    }

    /// Its id, if the process has queues on another device of the same name.
    pub fn device_number(&self, device: &Device) -> Option<u32> {
        let is_namesake = |other: &Device| other.id != device.id && other.name == device.name;
        self.used_devices().any(is_namesake).then_some(device.id.0)
    }

    pub fn device_title(&self, device: &Device) -> String {
        numbered(&device.name, self.device_number(device))
    }

    /// That of each queue, so some come more than once.
    pub fn used_devices(&self) -> impl Iterator<Item = &Device> {
        self.definitions().queues.keys().filter_map(|&queue| self.device_of(queue))
    }

    /// As far as the file has been read.
    pub fn warnings(&self) -> Vec<String> {
        self.findings.warnings(&self.file)
    }

    /// Calls and device records that the tracer dropped, as far as the file has been read.
    pub fn losses(&self) -> (u64, u64) {
        let found = self.findings.lock();
        (found.lost_calls, found.lost_device_records)
    }
}

pub(super) fn demangle(name: &str) -> Option<String> {
    // Without the prefix, a kernel called `f` would become the type `float`.
    name.strip_prefix("_Z")?;
    let plain = cpp_demangle::Symbol::new(name).ok()?.demangle().ok()?;
    // SYCL names a kernel after the type information of its class.
    let class = plain.strip_prefix("typeinfo name for ");
    Some(class.unwrap_or(&plain).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(demangle("_Z4axpyPf").unwrap(), "axpy(float*)");
        assert_eq!(demangle("_ZTS6Reduce").unwrap(), "Reduce");
        assert_eq!(demangle("f"), None);
        assert_eq!(demangle("_Znot"), None);
    }
}
