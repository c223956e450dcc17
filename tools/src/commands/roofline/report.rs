//! Places each kernel under its device's roofs. The JSON is this, field for field.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use itertools::Itertools;
use serde::Serialize;
use xputrace_format::settings::nearest;

use super::counters::{self, Counted};
use super::counts::{Per, Row, Table};
use super::kernels::{self, DeviceKernels, Launches};
use super::roofs::{MAX_SPREAD, Measured, Supply};
use crate::commands::summary::why_no_kernels;
use crate::model::Trace;
use crate::model::profile::Profile;
use crate::probe::roofs::{Precision, Roofs};

/// Goes up when a field changes its meaning or is removed.
const JSON_VERSION: u32 = 1;
/// Roofs are measured too, so a little more is noise.
const ABOVE_THE_ROOF: f64 = 1.1;

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub program: Option<String>,
    pub devices: Vec<Device>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Device {
    pub name: String,
    pub roofs: Option<Measured>,
    pub why_no_roofs: Option<String>,
    /// Longest total first.
    pub kernels: Vec<Kernel>,
}

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    /// The timed ones.
    pub launches: u64,
    pub total_ns: u64,
    #[serde(flatten)]
    pub place: Option<Place>,
    /// Why it has no place, or why its place is in doubt.
    pub note: Option<String>,
}

#[derive(Serialize)]
pub struct Place {
    /// `table` or `counters`.
    pub source: &'static str,
    /// Over all launches, as is `bytes`.
    pub operations: BTreeMap<Precision, f64>,
    bytes: f64,
    pub operations_per_second: f64,
    pub bytes_per_second: f64,
    /// Absent if it moves no bytes.
    pub operations_per_byte: Option<f64>,
    pub bound: Bound,
    /// The least time that the roofs allow, over the time that it took.
    pub share_of_roof: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Memory,
    Compute,
}

enum Counts<'t> {
    Table(&'t Row),
    Counters(Counted),
}

impl Report {
    pub fn of_roofs(all: Vec<Measured>) -> Self {
        let device = |roofs: Measured| {
            let name = roofs.device.name.clone();
            Device { name, roofs: Some(roofs), why_no_roofs: None, kernels: Vec::new() }
        };
        Self::new(None, all.into_iter().map(device).collect(), Vec::new())
    }

    /// Times come from the first trace.
    pub fn of(traces: &[Trace], table: &Table, supply: &mut Supply) -> Result<Self> {
        let passes = Vec::from_iter(traces.iter().map(kernels::gather));
        if passes[0].is_empty() {
            let why = why_no_kernels(&traces[0], &Profile::of(&traces[0]));
            bail!(
                "the trace has no kernel: {}",
                why.as_deref().unwrap_or("only kernels have a roofline")
            );
        }
        let mut warnings = Vec::from_iter(traces.iter().flat_map(Trace::warnings));
        let omissions = traces.iter().flat_map(Trace::omissions).unique();
        warnings.extend(omissions.map(|text| format!("only timed launches are shown. {text}")));
        let devices = passes[0].iter().map(|timed| {
            let same = passes.iter().flatten().filter(|it| it.is(timed.process, timed.device));
            let device = Device::of(timed, &Vec::from_iter(same), table, supply);
            if device.roofs.is_some() && supply.is_steered_otherwise(timed.process) {
                warnings.push(format!(
                    "{} was traced under other driver variables than those set now, which the roofs are for",
                    device.name
                ));
            }
            device
        });
        let devices = Vec::from_iter(devices);
        let names = BTreeSet::from_iter(passes[0].iter().flat_map(|it| it.kernels.keys().copied()));
        let is_used = |row: &&Row| names.iter().any(|name| table.row_of(name) == Some(row));
        warnings.extend(table.0.iter().filter(|row| !is_used(row)).map(
            |Row { kernel, .. }| {
                let nearest = nearest(kernel, names.iter().copied()).unwrap_or_default();
                format!("the table's kernel {kernel} is not in the trace; the nearest is {nearest}")
            },
        ));
        Ok(Self::new(Some(traces[0].processes()[0].program_name().into()), devices, warnings))
    }

    fn new(program: Option<String>, devices: Vec<Device>, mut warnings: Vec<String>) -> Self {
        let measured = devices.iter().filter_map(|device| device.roofs.as_ref());
        warnings.extend(measured.filter(|it| it.roofs.spread > MAX_SPREAD).map(|it| {
            let (name, spread) = (&it.device.name, 100.0 * it.roofs.spread);
            format!("the roofs of {name} may be too low, as their runs differed by {spread:.0}%; use --remeasure when it is idle")
        }));
        Self { version: JSON_VERSION, program, devices, warnings }
    }
}

impl Device {
    fn of(
        timed: &DeviceKernels,
        passes: &[&DeviceKernels],
        table: &Table,
        supply: &mut Supply,
    ) -> Self {
        let roofs = supply.find(timed.process, timed.device).map_err(|why| format!("{why:#}"));
        let kernel = |(&name, launches): (&&str, &Launches)| {
            let passes = Vec::from_iter(passes.iter().filter_map(|pass| pass.kernels.get(name)));
            let counts = (table.row_of(name).map(|row| Ok(Counts::Table(row))))
                .or_else(|| Some(counters::count(&passes)?.map(Counts::Counters)))
                .unwrap_or_else(|| Err("it has no counts; give it a row in --counts".into()));
            let placed = counts.and_then(|counts| {
                let roofs = roofs.as_ref().map_err(|_| "its device has no roofs")?;
                let place = Place::of(&counts, launches, &roofs.roofs)?;
                Ok((doubt(&counts, launches, &place), place))
            });
            let (note, place) =
                placed.map_or_else(|why| (Some(why), None), |it| (it.0, Some(it.1)));
            Kernel {
                name: name.into(),
                launches: launches.count,
                total_ns: launches.nanos,
                place,
                note,
            }
        };
        let mut kernels = Vec::from_iter(timed.kernels.iter().map(kernel));
        kernels.sort_by_key(|kernel| Reverse(kernel.total_ns));
        let (name, why_no_roofs) = (timed.device.name.clone(), roofs.as_ref().err().cloned());
        Self { name, roofs: roofs.ok(), why_no_roofs, kernels }
    }
}

impl Place {
    fn of(counts: &Counts, launches: &Launches, roofs: &Roofs) -> Result<Self, String> {
        if launches.nanos == 0 {
            return Err("none of its launches was timed".into());
        }
        let (source, (bytes, mut operations)) = match counts {
            Counts::Table(row) => ("table", (row.bytes, [(row.precision, row.operations)].into())),
            Counts::Counters(counted) => ("counters", counted.work(roofs)),
        };
        let times = match counts {
            Counts::Table(Row { per: Per::WorkItem, .. }) if launches.lacks_sizes => {
                return Err("the trace lacks the size of a launch; count it per launch".into());
            }
            Counts::Table(Row { per: Per::WorkItem, .. }) => launches.items,
            _ => launches.count as f64,
        };
        operations.retain(|_, count| *count != 0.0);
        let mut compute_seconds = 0.0;
        for (precision, count) in &mut operations {
            *count *= times;
            let roof = roofs.operations_per_second.get(precision).filter(|_| count.is_finite());
            compute_seconds += *count
                / roof.ok_or(format!("its device has no {}-precision roof", precision.name()))?;
        }
        let (bytes, total) = (bytes * times, operations.values().fold(0.0, |sum, it| sum + it));
        let (memory_seconds, seconds) =
            (bytes / roofs.bytes_per_second, launches.nanos as f64 / 1e9);
        Ok(Self {
            source,
            operations,
            bytes,
            operations_per_second: total / seconds,
            bytes_per_second: bytes / seconds,
            operations_per_byte: (bytes > 0.0).then(|| total / bytes),
            bound: if memory_seconds >= compute_seconds { Bound::Memory } else { Bound::Compute },
            share_of_roof: memory_seconds.max(compute_seconds) / seconds,
        })
    }
}

fn doubt(counts: &Counts, launches: &Launches, place: &Place) -> Option<String> {
    let note = match (counts, place.bound) {
        (Counts::Table(Row { per: Per::Launch, .. }), _) if launches.vary_in_size() => {
            "its launches differ in size, so its count per launch must be their mean"
        }
        _ if place.share_of_roof <= ABOVE_THE_ROOF => return None,
        (_, Bound::Memory) => {
            "it is above the roof: its data stays in a cache, or its count is too high"
        }
        (_, Bound::Compute) => {
            "it is above the roof: it has independent operations for a CPU to overlap, or its count is too high"
        }
    };
    Some(note.into())
}
