//! Everything that a summary says. Its JSON is this, field for field.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;
use serde::Serialize;
use xputrace_format::note::{self, Category, Device, Library, Loader};

use super::facts::{Flow, KernelRow, Memory, MemoryRow, ModuleRow, Modules, Variant};
use super::npu;
use super::tally::{CallTally, CommandTally, HostTally, Launch};
use crate::model::{Lengths, Process, Trace, Untimed};

/// Goes up when a field changes its meaning or is removed.
const JSON_VERSION: u32 = 1;

#[derive(Default, Serialize)]
pub struct Report<'t> {
    version: u32,
    pub totals: Totals,
    /// Longest total first, as is `device`.
    pub calls: Vec<CallRow<'t>>,
    pub device: Vec<DeviceRow<'t>>,
    pub kernels: Vec<KernelRow<'t>>,
    pub modules: Vec<ModuleRow<'t>>,
    pub allocations: Vec<MemoryRow>,
    pub pending: Vec<Shortfall<'t>>,
    pub untimed: Vec<Shortfall<'t>>,
    pub unfinished: Vec<Unfinished<'t>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub npu: Option<npu::Report<'t>>,
    pub processes: Vec<Stack<'t>>,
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

#[derive(Serialize)]
pub struct CallRow<'t> {
    pub name: Cow<'t, str>,
    pub count: u64,
    pub failures: u64,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Serialize)]
pub struct DeviceRow<'t> {
    pub name: &'t str,
    category: Category,
    pub count: u64,
    pub failures: u64,
    #[serde(flatten)]
    pub times: Times,
    pub bytes: u64,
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
pub struct Unfinished<'t> {
    pub name: Cow<'t, str>,
    pub pid: u32,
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
        let tally =
            |process| rayon::join(|| HostTally::of(process), || CommandTally::by_label(process));
        let tallies: Vec<_> = trace.processes().par_iter().map(tally).collect();

        let mut report = Self { version: JSON_VERSION, ..Self::default() };
        let (mut modules, mut memory) = (Modules::default(), Memory::default());
        report.npu = npu::Report::of(trace);
        let mut calls = BTreeMap::<_, CallTally>::new();
        let mut commands = HashMap::<_, CommandTally>::new();
        for (process, (host, device)) in trace.processes().iter().zip(tallies) {
            for (&function, &tally) in &host.calls {
                calls.entry(process.function_name(function)).or_default().add(tally);
            }
            modules.add_process(process);
            for (label, tally) in device {
                let key = (process.label(label), modules.variant(process, label));
                commands.entry(key).or_default().add(tally);
            }
            report.add_process(process, &host);
            memory.add_process(process, host.memory_parts);
        }
        report.modules = modules.rows;
        report.allocations = memory.0.into_values().collect();
        report.warnings = trace.warnings();
        calls.into_iter().for_each(|(name, tally)| report.add_calls(name, tally));
        let mut commands = Vec::from_iter(commands);
        commands.sort_by_key(|&(((name, category), variant), _)| (name, category as u8, variant));
        commands
            .into_iter()
            .for_each(|((label, variant), tally)| report.add_commands(label, variant, tally));
        report.calls.sort_by_key(|row| Reverse(row.times.total_ns));
        report.device.sort_by_key(|row| Reverse(row.times.total_ns));

        let spans = trace.processes().iter().filter_map(Process::span);
        let span = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        report.totals.span_ns = span.map(|(first, last)| last.since(first));
        report
    }

    fn add_process(&mut self, process: &'t Process, host: &HostTally) {
        let (totals, (lost_calls, lost_device_records)) = (&mut self.totals, process.losses());
        add(&mut totals.lost_calls, lost_calls);
        add(&mut totals.lost_device_records, lost_device_records);
        add(&mut totals.unfinished_calls, host.unfinished.len() as u64);
        add(&mut totals.stalls, host.stalls);
        add(&mut totals.stall_ns, host.stall_nanos);
        for &(thread, function) in &host.unfinished {
            self.unfinished.push(Unfinished {
                name: process.function_name(function),
                pid: process.definitions().process.pid,
                thread: thread.0,
            });
        }
        self.processes.push(Stack::of(process));
    }

    fn add_calls(&mut self, name: Cow<'t, str>, CallTally { count, failures, lengths }: CallTally) {
        add(&mut self.totals.calls, count);
        add(&mut self.totals.failed_calls, failures);
        add(&mut self.totals.call_ns, lengths.total);
        self.calls.push(CallRow { name, count, failures, times: lengths.into() });
    }

    fn add_commands(
        &mut self,
        (name, category): (&'t str, Category),
        variant: Variant,
        tally: CommandTally,
    ) {
        add(&mut self.totals.device_commands, tally.lengths.count);
        add(&mut self.totals.device_ns, tally.lengths.total);
        add(&mut self.totals.unplaced_commands, tally.unplaced);
        add(&mut self.totals.pending_commands, tally.pending);
        if tally.pending > 0 {
            Shortfall { name, count: tally.pending, reason: None }.add_to(&mut self.pending);
        }
        for (&reason, &count) in &tally.untimed {
            add(&mut self.totals.untimed_commands, count);
            Shortfall { name, count, reason: Some(reason) }.add_to(&mut self.untimed);
        }
        if variant.module.is_some() || variant.resources.is_some() {
            self.kernels.push(KernelRow { name, variant });
        }
        let work = match tally.launch {
            Launch::Always(work) => Some(work),
            Launch::None | Launch::Varies => None,
        };
        if tally.lengths.count > 0 {
            self.device.push(DeviceRow {
                name,
                category,
                count: tally.lengths.count,
                failures: tally.untimed.get(&Untimed::Failed).copied().unwrap_or(0),
                times: tally.lengths.into(),
                bytes: tally.bytes,
                global_size: work.map(|work| work.global_size),
                group_size: work.map(|work| work.group_size).filter(|size| size[0] > 0),
                variant,
                flow: variant.route.map(|route| Flow::of(route, tally.bytes, tally.lengths.total)),
                launch: tally.launch,
            });
        }
    }
}

/// A damaged trace can claim any number.
fn add(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}
