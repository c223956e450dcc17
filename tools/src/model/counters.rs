//! Hardware counters and sensors, added up over a run and for each kernel.

mod readings;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rangemap::RangeSet;
use serde::Serialize;
use xputrace_format::counters::{Card, CounterSet, ENERGY, Kind, Source};
use xputrace_format::{DeviceRecord, LabelId};

pub use readings::Reading;

use super::{Process, Time, Trace};

#[derive(Default, Serialize)]
pub struct Counters {
    /// What the cards in use took, for all their users, while the run lasted.
    pub energy_joules: Option<f64>,
    /// Samples that `energy_joules` lacks, since a card's counter could not be read.
    pub energy_unread: u64,
    /// The samples lack what a pause or the flight recorder left out.
    pub omits_time: bool,
    /// They lack the end of the run, whose last process did not exit.
    pub is_cut_short: bool,
    /// Over time: sysman's sensors, and metric groups.
    pub sampled: Vec<Totals>,
    /// Of `--metrics-per-kernel`.
    pub kernels: Vec<Totals>,
}

/// One group's counters on one device or tile, over the run or over one kernel's launches.
#[derive(Serialize)]
pub struct Totals {
    pub source: Source,
    pub group: String,
    pub device: String,
    pub pci_address: Option<String>,
    pub tile: Option<u32>,
    /// The program made a queue on it.
    pub is_used: bool,
    /// Demangled, or an NPU graph's name.
    pub kernel: Option<String>,
    /// Of that kernel. `samples` of them were measured.
    pub launches: u64,
    pub samples: u64,
    pub dropped_samples: u64,
    /// The time that the samples cover.
    pub covered_ns: u64,
    pub counters: Vec<Total>,
}

#[derive(Serialize)]
pub struct Total {
    pub name: String,
    pub unit: String,
    pub kind: Kind,
    /// An amount's sum, or else the mean over time. `None` if it has neither, as an id has not.
    pub value: Option<f64>,
    /// Of one sample.
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// Samples in which it could not be read.
    pub unread: u64,
    #[serde(skip)]
    weight: f64,
}

/// Sets with one key are added up: by source, host and device, tile, group and kernel.
type Key<'t> = (Source, [Option<&'t str>; 3], Option<u32>, &'t str, Option<&'t str>);

impl Counters {
    /// It reads nothing of a trace that has no counters.
    pub fn of(trace: &Trace) -> Self {
        let (mut all, mut covered) = (BTreeMap::new(), BTreeMap::new());
        let processes = trace.processes().iter();
        let processes = processes.filter(|it| !it.definitions().counter_sets.is_empty());
        let last = processes.clone().max_by_key(|process| process.last_known());
        for process in processes {
            add_process(trace, process, &mut all, &mut covered);
        }
        let (kernels, mut sampled): (Vec<_>, Vec<_>) =
            all.into_values().partition(|totals| totals.kernel.is_some());
        if sampled.iter().any(|totals| totals.source == Source::Sysman && totals.is_used) {
            sampled.retain(|totals| totals.is_used);
        }
        let cards = sampled.iter().filter(|totals| totals.source == Source::Sysman);
        let energies = cards.flat_map(|card| &card.counters).filter(|total| total.name == ENERGY);
        Self {
            energy_joules: energies.clone().filter_map(|total| total.value).reduce(|a, b| a + b),
            energy_unread: energies.map(|total| total.unread).sum(),
            omits_time: trace.omits().time,
            is_cut_short: last.is_some_and(|process| process.definitions().end.is_none()),
            sampled,
            kernels,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sampled.is_empty() && self.kernels.is_empty()
    }

    /// An amount such as `GPU_MEMORY_BYTE_READ`, over all tiles, for an average measured launch.
    pub fn per_launch(&self, kernel: &str, counter: &str) -> Option<f64> {
        let rows = self.kernels.iter().filter(|totals| totals.kernel.as_deref() == Some(kernel));
        let parts = rows.filter_map(|totals| {
            let launches = if totals.tile.unwrap_or(0) == 0 { totals.samples } else { 0 };
            Some((totals.value(counter)?, launches))
        });
        let (sum, launches) = parts.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
        (launches > 0).then(|| sum / launches as f64)
    }
}

impl Totals {
    pub fn value(&self, counter: &str) -> Option<f64> {
        self.counters.iter().find(|total| total.name == counter)?.value
    }

    /// For a kernel, amounts are those of an average measured launch.
    pub fn typical(&self, total: &Total) -> Option<f64> {
        let is_per_launch = self.kernel.is_some() && total.kind == Kind::Amount;
        Some(total.value? / if is_per_launch { self.samples as f64 } else { 1.0 })
    }

    fn new(trace: &Trace, process: &Process, set: &CounterSet, kernel: Option<&str>) -> Self {
        let Card { name, uuid, pci_address } = process.card(set);
        let host = &process.definitions().process.host;
        let uses = |process: &Process| {
            process.used_devices().any(|device| {
                device.uuid.is_some() && device.uuid == uuid
                    || device.pci_address.is_some() && device.pci_address == pci_address
            })
        };
        let mut neighbours =
            trace.processes().iter().filter(|it| it.definitions().process.host == *host);
        let total = |counter: &xputrace_format::counters::Counter| Total {
            name: counter.name.clone(),
            unit: counter.unit.clone(),
            kind: counter.kind,
            value: None,
            min: None,
            max: None,
            unread: 0,
            weight: 0.0,
        };
        Self {
            source: set.source,
            group: set.group.clone(),
            is_used: set.device.is_some() || neighbours.any(uses),
            device: match process.shown_host().filter(|_| kernel.is_none()) {
                Some(host) => format!("{name} on {host}"),
                None => name,
            },
            pci_address: pci_address.filter(|_| kernel.is_none()),
            tile: set.tile,
            kernel: kernel.map(String::from),
            launches: 0,
            samples: 0,
            dropped_samples: 0,
            covered_ns: 0,
            counters: set.counters.iter().map(total).collect(),
        }
    }

    /// Only `share` of the reading is new.
    fn add(&mut self, reading: &Reading, share: f64) {
        let nanos = reading.length_ns as f64 * share;
        self.samples += 1;
        self.covered_ns = self.covered_ns.saturating_add(nanos as u64);
        for (total, &value) in self.counters.iter_mut().zip(reading.values) {
            if !value.is_finite() {
                total.unread += 1;
                continue;
            }
            let (before, weight) = (total.value.unwrap_or(0.0), nanos.max(1.0));
            total.weight += weight;
            total.value = Some(match total.kind {
                Kind::Amount => before + value * share,
                Kind::Level | Kind::Flag => before + (value - before) * (weight / total.weight),
                Kind::Timestamp | Kind::Other => continue,
            });
            total.min = Some(total.min.map_or(value, |min| min.min(value)));
            total.max = Some(total.max.map_or(value, |max| max.max(value)));
        }
    }
}

/// The stretches of time that samples cover.
type Covered = RangeSet<Time>;

fn nanos_within(covered: &Covered, span: Range<Time>) -> u64 {
    covered.overlapping(&span).map(|it| it.end.min(span.end).since(it.start.max(span.start))).sum()
}

/// Processes that share a device each see all of it. So of a process's samples only that counts
/// which the processes before it have not `covered`.
fn add_process<'t>(
    trace: &'t Trace,
    process: &'t Process,
    all: &mut BTreeMap<Key<'t>, Totals>,
    covered: &mut BTreeMap<Key<'t>, Covered>,
) {
    let definitions = process.definitions();
    let key = |set: &'t CounterSet, label: LabelId| -> Key<'t> {
        let device = set.device.and_then(|id| definitions.devices.get(&id));
        let (name, uuid, pci_address) = match (&set.card, device) {
            (Some(card), _) => {
                (Some(&*card.name), card.uuid.as_deref(), card.pci_address.as_deref())
            }
            (_, Some(it)) => (Some(&*it.name), it.uuid.as_deref(), it.pci_address.as_deref()),
            _ => Default::default(),
        };
        let (place, kernel) = match set.source {
            Source::Query => ([name, None, None], Some(process.label(label).0)),
            _ => ([Some(&*definitions.process.host), pci_address, uuid], None),
        };
        (set.source, place, set.tile, &set.group, kernel)
    };
    let mut own = BTreeMap::<_, Covered>::new();
    let dropped = process.for_each_reading(|reading| {
        let key = key(reading.set, reading.label);
        let mut share = 1.0;
        if reading.set.source != Source::Query && process.has_times() {
            let start = Time(reading.end.0.saturating_sub_unsigned(reading.length_ns));
            let known_ns = covered.get(&key).map_or(0, |it| nanos_within(it, start..reading.end));
            share -= known_ns as f64 / reading.length_ns.max(1) as f64;
            // Samples follow each other, though their ends are placed only roughly.
            let own = own.entry(key).or_default();
            let follows = |until: &Time| start.since(*until) < reading.length_ns;
            let until = own.last().map(|it| it.end).filter(follows);
            let span = until.map_or(start, |until| until.min(start))..reading.end;
            own.extend((!span.is_empty()).then_some(span));
        }
        if share > 0.0 {
            let new = || Totals::new(trace, process, reading.set, key.4);
            all.entry(key).or_insert_with(new).add(&reading, share);
        }
    });
    for (key, stretches) in own {
        covered.entry(key).or_default().extend(stretches);
    }
    let mut launches = BTreeMap::<_, u64>::new();
    let has_queries = definitions.counter_sets.values().any(|set| set.source == Source::Query);
    for record in has_queries.then(|| process.device_records(None)).into_iter().flatten() {
        if let DeviceRecord::Submitted(command) | DeviceRecord::Unsampled(command, _) = record
            && Some(command.submitted_by.at) >= definitions.discarded_until()
        {
            let device = process.device_of(command.queue).map(|device| device.id);
            *launches.entry((device, command.label)).or_default() += 1;
        }
    }
    let (sets, mut seen) = (definitions.counter_sets.values(), BTreeSet::new());
    for set in sets.clone() {
        if let Some(totals) = all.get_mut(&key(set, LabelId::default())) {
            let count = dropped.get(&set.id).copied().unwrap_or(0);
            totals.dropped_samples = totals.dropped_samples.saturating_add(count);
        }
        // Each context has a set, and one for the whole device gives way to those for its tiles.
        let is_split = set.tile.is_none()
            && sets.clone().any(|it| it.device == set.device && it.tile.is_some());
        if set.source != Source::Query || is_split || !seen.insert((set.device, set.tile)) {
            continue;
        }
        let is_measured = |&(device, label): &(_, LabelId)| {
            device == set.device && process.label(label).1.is_kernel()
        };
        for (&(_, label), count) in launches.iter().filter(|(place, _)| is_measured(place)) {
            let key = key(set, label);
            all.entry(key).or_insert_with(|| Totals::new(trace, process, set, key.4)).launches +=
                count;
        }
    }
}
