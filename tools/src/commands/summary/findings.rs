//! Habits of the program that cost time, each with what it cost.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;
use serde::Serialize;
use xputrace_format::note::Category;
use xputrace_format::schema::Role;

use crate::model::Trace;
use crate::model::profile::Profile;
use crate::text::{bytes, counted, grouped, numbered};

/// Anything less frequent is no habit.
const MIN_REPEATS: u64 = 20;
const MIN_TINY_TRANSFERS: u64 = 100;
/// Up to this size, starting a transfer costs more than moving its bytes.
const TINY_BYTES: u64 = 4096;

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    WaitAfterEveryLaunch,
    CompiledAgain,
    AllocationInLoop,
    TinyTransfers,
    StarvedDevice,
}

#[derive(Serialize)]
pub struct Finding {
    kind: Kind,
    count: u64,
    /// Findings can share some of their cost.
    pub cost_ns: u64,
    pub text: String,
    pub advice: &'static str,
}

/// Costliest first.
pub fn find(trace: &Trace, profile: &Profile) -> Vec<Finding> {
    // Builds are noted whatever else is left out.
    if trace.omits().anything() {
        return Vec::from_iter(builds(trace));
    }
    let found = [waits(profile), builds(trace), allocations(profile), transfers(profile)];
    let mut findings = Vec::from_iter(found.into_iter().flatten().chain(starved_devices(profile)));
    findings.sort_by_key(|finding| Reverse(finding.cost_ns));
    findings
}

fn sum(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, u64::saturating_add)
}

/// The cost is the time in those waits with no device work running.
fn waits(profile: &Profile) -> Option<Finding> {
    let kernels = profile.commands.iter().filter(|(of, _)| of.category == Category::Kernel);
    let (launches, waits) =
        (sum(kernels.map(|(_, kernel)| kernel.series.lengths.count)), profile.habits.round_trips);
    (launches >= MIN_REPEATS && waits >= launches - launches / 10).then(|| Finding {
        kind: Kind::WaitAfterEveryLaunch,
        count: waits,
        cost_ns: profile.habits.round_trip_nanos,
        text: format!(
            "A wait after every launch: {} for {} launches",
            counted(waits, "wait"),
            grouped(launches)
        ),
        advice: "Submit several launches before waiting.",
    })
}

fn builds(trace: &Trace) -> Option<Finding> {
    let mut repeats = Vec::new();
    for process in trace.processes() {
        let (mut built, mut calls) = (HashSet::new(), HashSet::new());
        for module in process.definitions().modules.values().filter(|module| !module.failed) {
            let key = process.build_key(module);
            // A call that builds for several devices has a module for each, and took its time once.
            if key.source_hash.is_some()
                && !built.insert((
                    key.function,
                    key.source_hash,
                    key.options,
                    key.linked_options,
                    module.device,
                ))
                && calls.insert((module.thread, module.start))
            {
                repeats.push(process.build_time(module).unwrap_or(0));
            }
        }
    }
    let count = repeats.len() as u64;
    (count > 0).then(|| Finding {
        kind: Kind::CompiledAgain,
        count,
        cost_ns: sum(repeats.into_iter()),
        text: format!("The same program compiled again: {}", counted(count, "repeated build")),
        advice: "Keep the program or module.",
    })
}

/// The cost is that of those allocations, and of as many frees.
fn allocations(profile: &Profile) -> Option<Finding> {
    let frees = || {
        profile
            .calls
            .values()
            .filter(|calls| calls.role == Role::Free)
            .map(|calls| calls.series.lengths)
    };
    let (count, freed) =
        (profile.habits.late_allocations, sum(frees().map(|lengths| lengths.count)));
    let freeing = sum(frees().map(|lengths| lengths.total))
        .checked_div(freed)
        .unwrap_or(0)
        .saturating_mul(count.min(freed));
    (count >= MIN_REPEATS).then(|| Finding {
        kind: Kind::AllocationInLoop,
        count,
        cost_ns: profile.habits.late_allocation_nanos.saturating_add(freeing),
        text: format!(
            "Allocation in a hot loop: {} between submissions",
            counted(count, "allocation")
        ),
        advice: "Allocate once, and reuse the memory.",
    })
}

/// The cost is their time on the device, and their share of the calls' time beside it.
fn transfers(profile: &Profile) -> Option<Finding> {
    let tiny = profile.commands.iter().filter(|(of, _)| {
        of.category == Category::Transfer
            && of.work.is_some_and(|work| (1..=TINY_BYTES).contains(&work.bytes))
    });
    let count = sum(tiny.clone().map(|(_, transfer)| transfer.series.lengths.count));
    let costs = tiny.map(|(of, transfer)| {
        let (lengths, calls) = (transfer.series.lengths, profile.calls.get(&of.name));
        let share = |calls: u64| (lengths.count as f64 / calls as f64).min(1.0);
        lengths.total.saturating_add(
            calls.map_or(0.0, |calls| calls.exposed_nanos as f64 * share(calls.count)) as u64,
        )
    });
    (count >= MIN_TINY_TRANSFERS).then(|| Finding {
        kind: Kind::TinyTransfers,
        count,
        cost_ns: sum(costs),
        text: format!("Many tiny transfers: {} of {} or less", grouped(count), bytes(TINY_BYTES)),
        advice: "Join them into fewer.",
    })
}

/// The cost is the idle time between a device's first command and its last.
fn starved_devices(profile: &Profile) -> impl Iterator<Item = Finding> {
    // Work that has no times would pass for idleness.
    let unknown = profile
        .commands
        .values()
        .map(|of| of.pending + of.unplaced + sum(of.untimed.values().copied()));
    let unknown = sum(unknown);
    let devices = profile.devices.iter().filter(move |device| {
        device.commands >= MIN_REPEATS
            && unknown <= device.commands / 10
            && device.idle_nanos() > device.busy_nanos
    });
    // A cluster has thousands of one name. The worst stands for them.
    let by_name = devices.into_group_map_by(|device| &device.name).into_values();
    let worst = by_name.filter_map(|alike| {
        Some((*alike.iter().max_by_key(|device| device.idle_nanos())?, alike.len() as u64 - 1))
    });
    worst.sorted_by_key(|(device, _)| &device.name).map(|(device, others)| Finding {
        kind: Kind::StarvedDevice,
        count: device.commands,
        cost_ns: device.idle_nanos(),
        text: format!(
            "A device starved by the host: {}{} was idle for {:.0}% of the time{}",
            numbered(&device.name, device.number),
            device.host.as_ref().map_or(String::new(), |host| format!(" on {host}")),
            100.0 * device.idle_nanos() as f64 / device.last.since(device.first) as f64,
            if others > 0 {
                format!(", and {others} more of its kind for over half")
            } else {
                String::new()
            },
        ),
        advice: "Submit more at once, or sooner.",
    })
}
