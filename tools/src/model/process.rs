//! One traced process, and the names of the things in it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use xputrace_format::note::{Category, Device};
use xputrace_format::{Chunk, Definitions, FunctionId, HostTicks, LabelId, QueueId, TraceFile};

use super::warnings::Findings;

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

pub struct Process {
    pub(super) file: TraceFile,
    pub(super) findings: Findings,
    /// What the host's raw clock read at [`Time`] zero.
    pub(super) raw_origin: i64,
    /// Tells it from its like in a timeline of several runs.
    pub(super) run_name: Option<&'static str>,
    demangled: BTreeMap<LabelId, String>,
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
            run_name: None,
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
        self.time_of_raw(self.definitions().clock.nanos(ticks).0)
    }

    #[inline]
    pub fn time_of_raw(&self, nanos: u64) -> Time {
        Time((nanos as i64).saturating_sub(self.raw_origin))
    }

    /// From the start of its first call to the end of its last.
    pub fn span(&self) -> Option<(Time, Time)> {
        let spans = self.file.chunks().iter().filter_map(Chunk::event_span);
        let (first, last) = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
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

    /// Calls and device records that the tracer dropped, as far as the file has been read.
    pub fn losses(&self) -> (u64, u64) {
        let found = self.findings.lock();
        (found.lost_calls, found.lost_device_records)
    }
}

fn demangle(name: &str) -> Option<String> {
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
