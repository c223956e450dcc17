//! Everything that a summary says. Its JSON is this, field for field.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use xputrace_format::Work;
use xputrace_format::note::{self, Category, Device, Library, Loader};

use super::facts::{Flow, KernelRow, Memory, MemoryRow, ModuleRow, Modules, Variant};
use super::npu;
use super::overview::Overview;
use super::ranks::Cluster;
use crate::model::counters::Counters;
use crate::model::profile::{Calls, Commands, Estimate, Profile, Series};
use crate::model::{Lengths, Omits, Process, Trace, Untimed, Who};

/// Goes up when a field changes its meaning or is removed.
const JSON_VERSION: u32 = 1;

#[derive(Default, Serialize)]
pub struct Report<'t> {
    version: u32,
    pub totals: Totals,
    /// Longest total first, as is `device`.
    pub calls: Vec<CallRow>,
    pub device: Vec<DeviceRow<'t>>,
    pub kernels: Vec<KernelRow<'t>>,
    pub modules: Vec<ModuleRow<'t>>,
    pub allocations: Vec<MemoryRow>,
    pub pending: Vec<Shortfall<'t>>,
    pub untimed: Vec<Shortfall<'t>>,
    /// Those among the unsampled ones that no estimate has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unestimated: Vec<Shortfall<'t>>,
    pub unfinished: Vec<Unfinished>,
    #[serde(flatten)]
    pub overview: Overview<'t>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub npu: Option<npu::Report<'t>>,
    #[serde(flatten)]
    pub cluster: Cluster<'t>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ranges: Vec<super::ranges::RangeRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub call_sites: Vec<super::call_sites::CallSiteRow<'t>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<super::media::MediaRow>,
    #[serde(skip_serializing_if = "Counters::is_empty")]
    pub counters: Counters,
    pub processes: Vec<Stack<'t>>,
    /// What the recording left out on purpose.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub omissions: Vec<String>,
    #[serde(skip)]
    pub omits: Omits,
    warnings: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Totals {
    /// From the start of the first call to the end of the last.
    pub span_ns: Option<u64>,
    pub calls: u64,
    pub call_ns: u64,
    pub failed_calls: u64,
    pub unfinished_calls: u64,
    pub lost_calls: u64,
    /// The timed ones.
    pub device_commands: u64,
    pub device_ns: u64,
    /// With the commands that were not sampled, if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_device_ns: Option<u64>,
    pub unplaced_commands: u64,
    pub untimed_commands: u64,
    pub pending_commands: u64,
    pub lost_device_records: u64,
    pub stalls: u64,
    pub stall_ns: u64,
}

#[derive(Clone, Copy, Serialize)]
pub struct Times {
    pub total_ns: Option<u64>,
    pub mean_ns: Option<u64>,
    pub min_ns: Option<u64>,
    pub max_ns: Option<u64>,
}

impl From<Lengths> for Times {
    fn from(lengths: Lengths) -> Self {
        let known = |nanos| (lengths.count > 0).then_some(nanos);
        Self {
            total_ns: known(lengths.total),
            mean_ns: lengths.total.checked_div(lengths.count),
            min_ns: known(lengths.shortest),
            max_ns: known(lengths.longest),
        }
    }
}

/// Unknown where polls were recorded as runs.
#[derive(Clone, Copy, Serialize)]
pub struct Percentiles {
    pub median_ns: Option<u64>,
    pub p99_ns: Option<u64>,
}

impl From<&Series> for Percentiles {
    fn from(series: &Series) -> Self {
        Self { median_ns: series.quantile(0.5), p99_ns: series.quantile(0.99) }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Launch {
    #[default]
    None,
    Always(Work),
    Varies,
}

impl Launch {
    /// `None` stands for shapes too many to tell apart.
    fn add(&mut self, work: Option<Work>) {
        *self = match (*self, work) {
            (_, Some(work)) if work.global_size[0] == 0 => *self,
            (Self::None, None) => Self::None,
            (Self::None, Some(work)) => Self::Always(work),
            (Self::Always(known), Some(work)) if known == work => *self,
            _ => Self::Varies,
        };
    }
}

#[derive(Serialize)]
pub struct CallRow {
    pub name: String,
    pub count: u64,
    pub failures: u64,
    #[serde(flatten)]
    pub times: Times,
    #[serde(flatten)]
    pub percentiles: Percentiles,
}

#[derive(Serialize)]
pub struct DeviceRow<'t> {
    pub name: &'t str,
    category: Category,
    pub count: u64,
    pub failures: u64,
    #[serde(flatten)]
    pub times: Times,
    #[serde(flatten)]
    pub percentiles: Percentiles,
    pub bytes: u64,
    /// If some were not sampled. The other fields are of the timed ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Estimate>,
    /// Known if all launches had the same.
    global_size: Option<[u64; 3]>,
    group_size: Option<[u64; 3]>,
    #[serde(flatten)]
    pub variant: Variant,
    #[serde(flatten)]
    pub flow: Option<Flow>,
    #[serde(skip)]
    pub launch: Launch,
}

impl DeviceRow<'_> {
    fn whole_nanos(&self) -> Option<u64> {
        self.estimate.map(|estimate| estimate.total_ns).or(self.times.total_ns)
    }
}

/// Commands of one name that have no duration.
#[derive(Serialize)]
pub struct Shortfall<'t> {
    pub name: &'t str,
    pub count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Untimed>,
}

impl Shortfall<'_> {
    /// The variants of a name come one after another, and share its rows.
    fn add_to(self, rows: &mut Vec<Self>) {
        let mut namesakes = rows.iter_mut().rev().take_while(|row| row.name == self.name);
        match namesakes.find(|row| row.reason == self.reason) {
            Some(row) => add(&mut row.count, self.count),
            None => rows.push(self),
        }
    }
}

#[derive(Serialize)]
pub struct Unfinished {
    pub name: String,
    #[serde(flatten)]
    pub process: Who,
    pub thread: u32,
}

#[derive(Serialize)]
pub struct Stack<'t> {
    file: Cow<'t, str>,
    #[serde(flatten)]
    pub process: &'t note::Process,
    /// False if it was killed, ran another program, or still runs.
    pub exited: bool,
    pub devices: Vec<&'t Device>,
    pub loaders: &'t BTreeSet<Loader>,
    pub libraries: &'t BTreeSet<Library>,
}

impl<'t> Stack<'t> {
    fn of(process: &'t Process) -> Self {
        let definitions = process.definitions();
        Self {
            file: process.path().file_name().unwrap_or_default().to_string_lossy(),
            process: &definitions.process,
            exited: definitions.end.is_some(),
            devices: definitions.devices.values().collect(),
            loaders: &definitions.loaders,
            libraries: &definitions.libraries,
        }
    }
}

impl<'t> Report<'t> {
    pub fn of(trace: &'t Trace) -> Self {
        let profile = Profile::of(trace);
        let mut report = Self { version: JSON_VERSION, ..Self::default() };
        let (mut modules, mut memory) = (Modules::default(), Memory::default());
        report.counters = Counters::of(trace);
        report.npu = npu::Report::of(trace);
        (report.ranges, report.call_sites) =
            (super::ranges::rows(trace), super::call_sites::rows(trace));
        for (index, process) in trace.processes().iter().enumerate() {
            modules.add_process(process);
            memory.add_process(process, profile.memory_parts(trace, index));
            report.add_process(process);
        }
        let mut commands = BTreeMap::<_, (Commands, Launch)>::new();
        for (identity, found) in profile.whole_commands() {
            let (process, label) = (&trace.processes()[found.example.0], found.example.1);
            let key = (process.label(label), modules.variant(process, label));
            let (all, launch) = commands.entry(key).or_default();
            all.merge(found);
            if found.series.lengths.count + found.unsampled() > 0 {
                launch.add(identity.work);
            }
        }
        report.media = super::media::rows(trace);
        report.modules = modules.rows;
        report.allocations = memory.0.into_values().collect();
        report.warnings = trace.warnings();
        profile.calls.iter().for_each(|(name, calls)| report.add_calls(name, calls));
        for ((label, variant), (all, launch)) in commands {
            report.add_commands(label, variant, &all, launch);
        }
        report.calls.sort_by_key(|row| Reverse(row.times.total_ns));
        report.device.sort_by_key(|row| Reverse(row.whole_nanos()));
        if report.device.iter().any(|row| row.estimate.is_some()) {
            let all = report.device.iter().filter_map(DeviceRow::whole_nanos);
            report.totals.estimated_device_ns = all.reduce(u64::saturating_add);
        }
        (report.omissions, report.omits) = (trace.omissions(), trace.omits());
        report.add_run(trace, &profile);
        report
    }

    fn add_run(&mut self, trace: &'t Trace, profile: &Profile) {
        self.totals.span_ns = profile.span.map(|(first, last)| last.since(first));
        self.totals.unfinished_calls = profile.unfinished.len() as u64;
        (self.totals.stalls, self.totals.stall_ns) = (profile.stalls, profile.stall_nanos);
        self.unfinished.extend(profile.unfinished.iter().map(|(site, name)| Unfinished {
            name: name.clone(),
            process: trace.processes()[site.process].who(),
            thread: site.thread.0,
        }));
        self.cluster = Cluster::of(trace, profile);
        self.overview = Overview::of(trace, profile);
    }

    fn add_process(&mut self, process: &'t Process) {
        let (lost_calls, lost_device_records) = process.losses();
        add(&mut self.totals.lost_calls, lost_calls);
        add(&mut self.totals.lost_device_records, lost_device_records);
        self.processes.push(Stack::of(process));
    }

    fn add_calls(&mut self, name: &str, calls: &Calls) {
        let (count, failures, series) = (calls.count, calls.failed(), &calls.series);
        add(&mut self.totals.calls, count);
        add(&mut self.totals.failed_calls, failures);
        add(&mut self.totals.call_ns, series.lengths.total);
        let (times, percentiles) = (series.lengths.into(), series.into());
        self.calls.push(CallRow { name: name.to_owned(), count, failures, times, percentiles });
    }

    fn add_commands(
        &mut self,
        (name, category): (&'t str, Category),
        variant: Variant,
        tally: &Commands,
        launch: Launch,
    ) {
        let lengths = tally.series.lengths;
        add(&mut self.totals.device_commands, lengths.count);
        add(&mut self.totals.device_ns, lengths.total);
        add(&mut self.totals.unplaced_commands, tally.unplaced);
        add(&mut self.totals.pending_commands, tally.pending);
        if tally.pending > 0 {
            Shortfall { name, count: tally.pending, reason: None }.add_to(&mut self.pending);
        }
        if tally.unestimated > 0 {
            Shortfall { name, count: tally.unestimated, reason: None }
                .add_to(&mut self.unestimated);
        }
        for (&reason, &count) in &tally.untimed {
            add(&mut self.totals.untimed_commands, count);
            Shortfall { name, count, reason: Some(reason) }.add_to(&mut self.untimed);
        }
        if variant.module.is_some() || variant.resources.is_some() {
            self.kernels.push(KernelRow { name, variant });
        }
        let work = match launch {
            Launch::Always(work) => Some(work),
            Launch::None | Launch::Varies => None,
        };
        if lengths.count > 0 {
            self.device.push(DeviceRow {
                name,
                category,
                count: lengths.count,
                failures: tally.untimed.get(&Untimed::Failed).copied().unwrap_or(0),
                times: lengths.into(),
                percentiles: (&tally.series).into(),
                bytes: tally.bytes,
                estimate: tally.estimate(),
                global_size: work.map(|work| work.global_size),
                group_size: work.map(|work| work.group_size).filter(|size| size[0] > 0),
                variant,
                flow: variant.route.map(|route| Flow::of(route, tally.bytes, lengths.total)),
                launch,
            });
        }
    }
}

/// A damaged trace can claim any number.
fn add(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}
