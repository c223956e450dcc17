//! Differences between the sides that are known to cost time.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use xputrace_format::note::{Input, Resources};
use xputrace_format::npu::Origin;

use super::rows::Row;
use super::side::{Side, Sides};
use crate::model::profile::Identity;
use crate::text::{Shape, bytes, counted, duration, grouped};

/// A build from a cache is at least this many times as fast as one that is not.
const CACHE_GAIN: u64 = 3;
/// So many more waits, and half as many again, are no accident.
const MIN_MORE_WAITS: u64 = 5;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Device,
    BuildOptions,
    Spills,
    SimdWidth,
    WorkGroupSize,
    PrivateMemory,
    LocalMemory,
    Source,
    Binary,
    Compiler,
    CacheMiss,
    Synchronisation,
    Throttling,
    Count,
    FirstRun,
    Tail,
}

#[derive(Clone, Serialize)]
pub struct Cause {
    pub kind: Kind,
    pub text: String,
}

/// What a side's kernels were built and run by.
pub struct Driver {
    versions: BTreeSet<String>,
    compilers: BTreeSet<String>,
}

impl Driver {
    pub fn of(side: &Side) -> Self {
        let libraries = side.processes().flat_map(|process| &process.definitions().libraries);
        let compilers = libraries.filter(|library| library.role == "compiler");
        Self {
            versions: side.devices().iter().map(|device| device.driver_version.clone()).collect(),
            compilers: compilers
                .filter_map(|library| library.path.rsplit('/').next())
                .map(String::from)
                .collect(),
        }
    }
}

/// A different binary follows from each of the others, so it comes last.
pub fn of_commands(old: &Identity, new: &Identity, drivers: &[Driver; 2]) -> Vec<Cause> {
    let mut causes = Vec::new();
    let mut differ = |kind, what: &str, fact: &dyn Fn(&Identity) -> Option<String>| {
        let facts = fact(old).zip(fact(new));
        if let Some((old, new)) = facts.filter(|(old, new)| old != new) {
            causes.push(Cause { kind, text: format!("{what}: {old} → {new}") });
        }
    };
    let grew = |size: fn(&Resources) -> Option<u64>| {
        size(&new.build.resources) > size(&old.build.resources)
    };
    differ(Kind::BuildOptions, "other build options", &|of| {
        Some(format!("\"{}\"", of.build.options.as_ref()?))
    });
    if grew(|of| of.spill_bytes) {
        differ(Kind::Spills, "register spills", &|of| of.build.resources.spill_bytes.map(bytes));
    }
    differ(Kind::SimdWidth, "SIMD width", &|of| of.build.resources.simd_width.map(grouped));
    differ(Kind::WorkGroupSize, "work-group size", &|of| {
        let work = of.work.filter(|work| work.global_size[0] > 0)?;
        let shape = Shape(&work).to_string();
        Some(shape.split_once('/').map_or("the driver's choice", |(_, group)| group).to_owned())
    });
    if grew(|of| of.private_bytes) {
        differ(Kind::PrivateMemory, "private memory", &|of| {
            of.build.resources.private_bytes.map(bytes)
        });
    }
    if grew(|of| of.local_bytes) {
        differ(Kind::LocalMemory, "local memory", &|of| of.build.resources.local_bytes.map(bytes));
    }
    if old.build.source_hash.is_some() && old.build.source_hash == new.build.source_hash {
        differ(Kind::Binary, "a different binary from the same source", &|of| {
            of.build.binary_hash.clone()
        });
    } else {
        differ(Kind::Source, "the driver was given other code", &|of| of.build.source_hash.clone());
    }
    // Releases of a driver can have different names for one device.
    if drivers[0].versions == drivers[1].versions {
        differ(Kind::Device, "another device", &|of| Some(of.device.clone()));
    }
    let only =
        |side: usize| drivers[side].compilers.difference(&drivers[1 - side].compilers).next();
    let lacks_binary = old.build.source_hash.is_some()
        && [old, new].iter().any(|of| of.build.binary_hash.is_none());
    if let Some((old, new)) = only(0).zip(only(1)).filter(|_| lacks_binary) {
        causes.push(Cause {
            kind: Kind::Compiler,
            text: format!("another compiler built it: {old} → {new}"),
        });
    }
    causes
}

/// Why a total grew although the median did not.
pub fn of_total(row: &Row, threshold: f64) -> Option<Cause> {
    let (old, new, growth) = (row.old.as_ref()?, row.new.as_ref()?, row.total?.nanos());
    let explains =
        |before: u64, after: u64| after.saturating_sub(before) >= growth.unsigned_abs() / 2;
    let at_the_old_pace = (old.total_ns / old.count.max(1)).saturating_mul(new.count);
    let (kind, text) = match (old.first_ns.zip(new.first_ns), old.p99_ns.zip(new.p99_ns)) {
        _ if row.median.is_some_and(|median| median.is_slower(threshold)) => return None,
        _ if explains(old.total_ns, at_the_old_pace) => (
            Kind::Count,
            format!("it ran more often: {} → {}", grouped(old.count), counted(new.count, "time")),
        ),
        (Some((old, new)), Some(_)) if explains(old, new) => {
            (Kind::FirstRun, format!("its first run: {} → {}", duration(old), duration(new)))
        }
        (_, Some((old, new))) if new / 2 > old => {
            (Kind::Tail, format!("its slowest runs: p99 {} → {}", duration(old), duration(new)))
        }
        _ => return None,
    };
    Some(Cause { kind, text })
}

/// Only the NPU's driver says whether it used its cache. For others this goes by input and time.
pub fn cache_miss(sides: &Sides) -> Option<Cause> {
    let from_binary = |side: &Side| {
        let modules = side.processes().flat_map(|process| process.definitions().modules.values());
        let graphs = side.processes().flat_map(|process| process.definitions().graphs.values());
        let graphs = graphs.filter(|graph| matches!(graph.origin, Origin::Cache | Origin::Blob));
        (modules.filter(|module| module.input == Input::Binary).count() + graphs.count())
            / side.runs.len()
    };
    let [old, new] = sides.each_ref().map(from_binary);
    if new < old {
        let text = format!("a cache miss: modules and graphs loaded ready-made: {old} → {new}");
        return Some(Cause { kind: Kind::CacheMiss, text });
    }
    let [old, new] = sides.each_ref().map(build_times);
    let pairs = new.iter().filter_map(|(build, &new)| Some((*old.get(build)?, new)));
    let missed = Vec::from_iter(pairs.filter(|&(old, new)| new / CACHE_GAIN > old));
    let (old, new): (u64, u64) =
        (missed.iter().map(|pair| pair.0).sum(), missed.iter().map(|pair| pair.1).sum());
    let text = format!(
        "a cache miss, or a slower compiler: {} of the same source and options: {} → {}",
        counted(missed.len() as u64, "build"),
        duration(old),
        duration(new),
    );
    (!missed.is_empty()).then_some(Cause { kind: Kind::CacheMiss, text })
}

/// The time that a run spent on each source with its options.
fn build_times(side: &Side) -> BTreeMap<(&str, &str), u64> {
    let mut times = BTreeMap::<_, u64>::new();
    for process in side.processes() {
        for module in process.definitions().modules.values() {
            if let Some((source, nanos)) =
                module.source_hash.as_deref().zip(process.build_time(module))
            {
                *times.entry((source, &*module.options)).or_default() +=
                    nanos / side.runs.len() as u64;
            }
        }
    }
    times
}

/// More waits for the same work. A program that merely ran longer has more of both.
pub fn more_synchronisation(sides: &Sides) -> Option<Cause> {
    let [old, new] = sides.each_ref().map(|side| side.mean(|profile| profile.habits.round_trips));
    let [old_work, new_work] = sides.each_ref().map(|side| {
        side.mean(|profile| profile.devices.iter().map(|device| device.commands).sum()).max(1)
    });
    let is_denser = new as f64 / new_work as f64 >= 1.5 * old as f64 / old_work as f64;
    let text = format!(
        "more synchronisation: the host waited for the device {} → {}",
        grouped(old),
        counted(new, "time")
    );
    let is_known = !super::coverage::Coverage::of(sides).omits.anything();
    (is_known && is_denser && new >= old + MIN_MORE_WAITS)
        .then_some(Cause { kind: Kind::Synchronisation, text })
}
