//! The rows of a summary that explain the others: modules, kernels' resources, routes and memory.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use xputrace_format::LabelId;
use xputrace_format::note::{Input, MemoryKind, Module, Resources, Route};

use super::report::Times;
use crate::model::facts::{BuildKey, bytes_per_second, direction};
use crate::model::{Lengths, MemoryEvent, MemoryFunctions, Part, Process};

/// Builds that made the same of the same.
#[derive(Serialize)]
pub struct ModuleRow<'t> {
    /// Its place in the summary, from 1.
    pub number: usize,
    #[serde(flatten)]
    pub key: BuildKey<'t>,
    input: Input,
    parts: &'t [String],
    pub count: u64,
    #[serde(flatten)]
    pub times: Times,
    /// The first that is not empty: a build from a cache may have none.
    pub log: &'t str,
    #[serde(skip)]
    lengths: Lengths,
}

#[derive(Default)]
pub struct Modules<'t> {
    pub rows: Vec<ModuleRow<'t>>,
    numbers: HashMap<BuildKey<'t>, usize>,
}

impl<'t> Modules<'t> {
    pub fn add_process(&mut self, process: &'t Process) {
        process.definitions().modules.values().for_each(|module| self.add(process, module));
    }

    fn add(&mut self, process: &'t Process, module: &'t Module) {
        let number = *self.numbers.entry(process.build_key(module)).or_insert_with_key(|key| {
            self.rows.push(ModuleRow {
                number: self.rows.len() + 1,
                key: key.clone(),
                input: module.input,
                parts: &module.parts,
                count: 0,
                times: Lengths::default().into(),
                log: "",
                lengths: Lengths::default(),
            });
            self.rows.len()
        });
        let row = &mut self.rows[number - 1];
        row.count += 1;
        row.lengths.add(process.build_time(module).map(Lengths::one).unwrap_or_default());
        row.times = row.lengths.into();
        if row.log.is_empty() {
            row.log = &module.log;
        }
    }

    /// The process must have been added.
    pub fn variant(&self, process: &'t Process, label: LabelId) -> Variant {
        let facts = process.facts(label);
        let module = facts.module.map(|module| self.numbers[&process.build_key(module)]);
        Variant { module, resources: facts.resources, route: facts.route }
    }
}

/// What keeps commands of one name apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Variant {
    /// The number of a [`ModuleRow`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<usize>,
    #[serde(flatten)]
    pub resources: Option<Resources>,
    #[serde(flatten)]
    pub route: Option<Route>,
}

/// A kernel that was launched, whether or not it was timed.
#[derive(Serialize)]
pub struct KernelRow<'t> {
    pub name: &'t str,
    #[serde(flatten)]
    pub variant: Variant,
}

#[derive(Serialize)]
pub struct Flow {
    direction: Option<&'static str>,
    pub bytes_per_second: Option<u64>,
}

impl Flow {
    pub fn of(route: Route, bytes: u64, nanos: u64) -> Self {
        Self { direction: direction(route), bytes_per_second: bytes_per_second(bytes, nanos) }
    }
}

/// The allocations of one kind. Sizes leave out those whose size is not known.
#[derive(Serialize)]
pub struct MemoryRow {
    pub kind: MemoryKind,
    pub count: u64,
    pub unknown_sizes: u64,
    pub bytes: u64,
    pub largest_bytes: u64,
    /// The most that one process had at once.
    pub peak_bytes: u64,
    pub unfreed: u64,
    pub unfreed_bytes: u64,
    /// Of those that were freed.
    pub lifetime: Times,
    #[serde(skip)]
    lengths: Lengths,
}

#[derive(Default)]
pub struct Memory(pub BTreeMap<MemoryKind, MemoryRow>);

impl Memory {
    pub fn add_process(&mut self, process: &Process, parts: Vec<Part>) {
        // A damaged trace can claim any size, and sums must still come back to zero.
        let mut held = BTreeMap::<_, u128>::new();
        MemoryFunctions::of(process).replay(parts, |event| {
            let (MemoryEvent::Allocated(allocation) | MemoryEvent::Freed(allocation, _)) = event;
            let (row, bytes) = (self.row(allocation.kind), allocation.bytes.unwrap_or(0));
            let held = held.entry(allocation.kind).or_default();
            if let MemoryEvent::Freed(_, end) = event {
                *held -= u128::from(bytes);
                row.unfreed -= 1;
                let lifetime =
                    end.filter(|_| process.has_times()).map(|end| end.since(allocation.start));
                row.lengths.add(lifetime.map(Lengths::one).unwrap_or_default());
                row.lifetime = row.lengths.into();
            } else {
                *held += u128::from(bytes);
                row.count += 1;
                row.unfreed += 1;
                row.unknown_sizes += u64::from(allocation.bytes.is_none());
                row.bytes = row.bytes.saturating_add(bytes);
                row.largest_bytes = row.largest_bytes.max(bytes);
                row.peak_bytes = row.peak_bytes.max(clamped(*held));
            }
        });
        for (kind, held) in held {
            let row = self.row(kind);
            row.unfreed_bytes = row.unfreed_bytes.saturating_add(clamped(held));
        }
    }

    fn row(&mut self, kind: MemoryKind) -> &mut MemoryRow {
        self.0.entry(kind).or_insert_with(|| MemoryRow {
            kind,
            count: 0,
            unknown_sizes: 0,
            bytes: 0,
            largest_bytes: 0,
            peak_bytes: 0,
            unfreed: 0,
            unfreed_bytes: 0,
            lifetime: Lengths::default().into(),
            lengths: Lengths::default(),
        })
    }
}

fn clamped(bytes: u128) -> u64 {
    bytes.try_into().unwrap_or(u64::MAX)
}
