//! Where the time of one run went. `summary` shows one of these, and `diff` compares them.

mod busy;
mod calls;
mod commands;
mod distribution;
mod estimates;
mod series;
mod split;
mod tally;

use std::collections::{BTreeMap, BTreeSet};

pub use calls::{CallSite, Calls, Failures, Habits, Step, ThreadCalls};
pub use commands::{Build, Commands, DeviceUse, Identity};
pub use distribution::Distribution;
pub use estimates::Estimate;
pub use series::Series;
pub use split::{Activity, Split};

use super::{Lengths, Part, Process, Time, Trace};

#[derive(Default)]
pub struct Profile {
    /// By function.
    pub calls: BTreeMap<String, Calls>,
    pub commands: BTreeMap<Identity, Commands>,
    pub devices: Vec<DeviceUse>,
    pub split: Split,
    /// In the trace's order.
    pub processes: Vec<ProcessTotals>,
    /// In the order of their first calls.
    pub threads: Vec<ThreadCalls>,
    /// The calls that never returned, each with its function.
    pub unfinished: Vec<(CallSite, String)>,
    pub habits: Habits,
    pub stalls: u64,
    pub stall_nanos: u64,
    /// From the start of the first call to the end of the last.
    pub span: Option<(Time, Time)>,
    /// The starts of the parts with a call that makes, keeps or frees memory.
    memory_parts: BTreeSet<CallSite>,
}

#[derive(Clone, Copy, Default)]
pub struct ProcessTotals {
    pub calls: u64,
    pub call_nanos: u64,
    /// The timed ones.
    pub commands: Lengths,
}

impl Profile {
    /// Reads the trace once.
    pub fn of(trace: &Trace) -> Self {
        crate::progress::expect(trace.processes().iter().map(Process::readings).sum());
        let spans = trace.processes().iter().filter_map(Process::span);
        let span = spans.reduce(enclose);
        let mut profile = Self { span, ..Self::default() };
        let busy = commands::add(&mut profile, trace);
        estimates::add(&mut profile.commands);
        calls::add(&mut profile, trace, &busy);
        profile
    }

    /// Without the layers of NPU graphs, and the bounds on them.
    pub fn whole_commands(&self) -> impl Iterator<Item = (&Identity, &Commands)> {
        self.commands.iter().filter(|(identity, _)| identity.layer.is_none() && !identity.is_bound)
    }

    /// From the start of the first kernel or transfer to the end of the last.
    pub fn device_span(&self) -> Option<(Time, Time)> {
        let spans = self.devices.iter().map(|device| (device.first, device.last));
        spans.reduce(enclose)
    }

    /// The parts that tell what the process with this index allocated.
    pub fn memory_parts<'t>(&self, trace: &'t Trace, process: usize) -> Vec<Part<'t>> {
        let site = |part: &Part| CallSite { start: part.start, process, thread: part.thread() };
        let parts = trace.processes()[process].parts();
        parts.filter(|part| self.memory_parts.contains(&site(part))).collect()
    }
}

fn enclose(a: (Time, Time), b: (Time, Time)) -> (Time, Time) {
    (a.0.min(b.0), a.1.max(b.1))
}
