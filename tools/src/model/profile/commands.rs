//! Groups device commands by what they are, which no handle or address has a part in.

use std::collections::BTreeMap;
use std::convert::Infallible;

use rustc_hash::{FxHashMap, FxHashSet};
use xputrace_format::note::{Category, Device, Resources, Route};
use xputrace_format::npu::PartKind;
use xputrace_format::{LabelId, QueueId, Work};

use super::busy::{Busy, Cover, Intervals};
use super::estimates::BySize;
use super::{ProcessTotals, Profile, Series};
use crate::model::{Lengths, Outcome, Process, Time, Trace, Untimed};

/// A label's further shapes are grouped as one, so that ever-changing sizes take no more memory.
const MAX_SHAPES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub name: String,
    pub category: Category,
    /// A layer of that NPU graph, whose time is also in the graph's.
    pub layer: Option<String>,
    /// Its times are the host's bounds on inferences, which are also counted as untimed.
    pub is_bound: bool,
    pub route: Option<Route>,
    /// `None` for commands that could not be timed, and for shapes beyond the limit.
    pub work: Option<Work>,
    pub device: String,
    /// If its process used several of that name.
    pub device_number: Option<u32>,
    pub build: Build,
}

/// How a kernel came to be. Each fact is absent if the trace does not tell.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Build {
    pub source_hash: Option<String>,
    pub binary_hash: Option<String>,
    /// Those of the modules that were linked into it come first.
    pub options: Option<String>,
    pub resources: Resources,
}

impl Build {
    fn of(process: &Process, label: LabelId) -> Self {
        let facts = process.facts(label);
        let plain = Self { resources: facts.resources.unwrap_or_default(), ..Self::default() };
        if let Some(build) = facts.module.map(|module| process.build_key(module)) {
            return Self {
                source_hash: build.source_hash.map(String::from),
                binary_hash: build.binary_hash.map(String::from),
                options: Some([build.linked_options, vec![build.options]].concat().join(" ")),
                ..plain
            };
        }
        let graph = process.definitions().graphs.values().find(|graph| graph.label == label);
        Self {
            source_hash: graph.and_then(|graph| graph.hash.clone()),
            options: graph.map(|graph| graph.build_flags.clone()),
            ..plain
        }
    }
}

#[derive(Clone, Default)]
pub struct Commands {
    pub series: Series,
    pub bytes: u64,
    pub unplaced: u64,
    pub pending: u64,
    pub untimed: BTreeMap<Untimed, u64>,
    /// Of those that were not sampled. The time is an estimate.
    pub unsampled_nanos: u64,
    pub unsampled_bytes: u64,
    /// How many of them that time lacks.
    pub unestimated: u64,
    /// What that time is estimated from. Empty unless commands were sampled.
    pub by_size: BySize,
    /// The first process that had one, by its index, and its label there.
    pub example: (usize, LabelId),
    /// The length of a tick of the device's counter, rounded up.
    pub tick_nanos: u64,
}

impl Commands {
    pub fn merge(&mut self, other: &Self) {
        self.series.merge(&other.series);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.unsampled_nanos = self.unsampled_nanos.saturating_add(other.unsampled_nanos);
        self.unsampled_bytes = self.unsampled_bytes.saturating_add(other.unsampled_bytes);
        self.unestimated += other.unestimated;
        self.unplaced += other.unplaced;
        self.pending += other.pending;
        for (&reason, count) in &other.untimed {
            *self.untimed.entry(reason).or_default() += count;
        }
        self.tick_nanos = self.tick_nanos.max(other.tick_nanos);
    }
}

pub struct DeviceUse {
    pub name: String,
    /// If its first process used several of that name.
    pub number: Option<u32>,
    /// If the trace has several.
    pub host: Option<String>,
    /// The start of its first command, and the end of its last.
    pub first: Time,
    pub last: Time,
    /// How long at least one command ran. Barriers and markers are no work.
    pub busy_nanos: u64,
    pub commands: u64,
}

impl DeviceUse {
    pub fn idle_nanos(&self) -> u64 {
        self.last.since(self.first).saturating_sub(self.busy_nanos)
    }
}

/// Which times of a command a group holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum View {
    Whole,
    Layer(LabelId),
    Bound,
}

/// Processes know one device by different ids.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DeviceKey<'t> {
    name: &'t str,
    host: &'t str,
    unique: Result<&'t str, u32>,
}

impl<'t> DeviceKey<'t> {
    fn of(process: &'t Process, device: &'t Device) -> Self {
        let unique = device.uuid.as_deref().or(device.pci_address.as_deref()).ok_or(device.id.0);
        Self { name: &device.name, host: &process.definitions().process.host, unique }
    }
}

#[derive(Default)]
struct Groups<'t> {
    by_identity: BTreeMap<Identity, usize>,
    commands: Vec<Commands>,
    /// Each with its index and its number.
    by_device: BTreeMap<DeviceKey<'t>, (usize, Option<u32>)>,
    intervals: Intervals,
}

/// Returns the times at which any device had work.
pub(super) fn add(profile: &mut Profile, trace: &Trace) -> Busy {
    let mut groups = Groups::default();
    for (index, process) in trace.processes().iter().enumerate() {
        let commands = groups.add_process(index, process);
        profile.processes.push(ProcessTotals { commands, ..ProcessTotals::default() });
    }
    let Groups { by_identity, mut commands, by_device, intervals } = groups;
    let take = |(identity, index): (_, usize)| (identity, std::mem::take(&mut commands[index]));
    profile.commands = by_identity.into_iter().map(take).collect();
    let (covers, busy) = intervals.settle(by_device.len());
    let has_several_hosts = trace.has_several_hosts();
    for (key, (index, number)) in by_device {
        if let Some(Cover { first, last, nanos: busy_nanos, intervals: commands }) = covers[index] {
            let (name, host) =
                (key.name.to_owned(), has_several_hosts.then(|| key.host.to_owned()));
            profile.devices.push(DeviceUse {
                name,
                number,
                host,
                first,
                last,
                busy_nanos,
                commands,
            });
        }
    }
    busy
}

impl<'t> Groups<'t> {
    /// Returns the durations of its commands.
    fn add_process(&mut self, index: usize, process: &'t Process) -> Lengths {
        let mut all = Lengths::default();
        let mut places = FxHashMap::default();
        let mut views = FxHashMap::default();
        let mut shapes = FxHashMap::<LabelId, Vec<Work>>::default();
        let is_sampled = process.definitions().selection.timed_one_in.is_some();
        let mut launched = FxHashSet::default();
        let Ok(()) = process.for_each_command_with_parts(|found, parts| {
            let (label, queue) = (found.command.label, found.command.queue);
            let work = matches!(
                found.outcome,
                Outcome::Timed { .. } | Outcome::Untimed(Untimed::NotSampled)
            )
            .then_some(found.work);
            let known = places.get(&(label, queue, work)).copied();
            let (group, device) = known.unwrap_or_else(|| {
                let work = work.filter(|&work| admits(shapes.entry(label).or_default(), work));
                let place = || self.place((index, process), (label, View::Whole), queue, work);
                *places.entry((label, queue, work)).or_insert_with(place)
            });
            let commands = &mut self.commands[group];
            match found.outcome {
                Outcome::Pending => commands.pending += 1,
                Outcome::Untimed(reason) => {
                    *commands.untimed.entry(reason).or_default() += 1;
                    if reason == Untimed::NotSampled {
                        commands.by_size.add_unsampled(found.work);
                    }
                    commands.unsampled_bytes =
                        commands.unsampled_bytes.saturating_add(found.work.bytes);
                }
                Outcome::Timed { duration, placement } => {
                    commands.series.add(index, Lengths::one(duration));
                    all.add(Lengths::one(duration));
                    if is_sampled && !launched.insert(label) {
                        commands.by_size.add_warm(found.work, duration);
                    }
                    commands.bytes = commands.bytes.saturating_add(found.work.bytes);
                    commands.unplaced += u64::from(placement.is_none());
                    if let Some((placement, device)) = placement.zip(device) {
                        self.intervals.add(device, placement.start, placement.start.plus(duration));
                    }
                }
            }
            let layers = parts.iter().filter(|part| part.kind == PartKind::Layer);
            let layers = layers.map(|part| (View::Layer(part.name), part.duration_ns));
            let bound = found.ended_by.filter(|_| process.label(label).1 == Category::Inference);
            let bound = bound.map(|end| end.since(process.time(found.command.submitted_by.at)));
            for (view, nanos) in layers.chain(bound.map(|nanos| (View::Bound, nanos))) {
                let place =
                    || self.place((index, process), (label, view), queue, Some(found.work)).0;
                let group = *views.entry((label, view, queue)).or_insert_with(place);
                self.commands[group].series.add(index, Lengths::one(nanos));
            }
            Ok::<_, Infallible>(())
        });
        all
    }

    /// The index of the command's group, and that of its device if it keeps one busy.
    fn place(
        &mut self,
        (index, process): (usize, &'t Process),
        (id, view): (LabelId, View),
        queue: QueueId,
        work: Option<Work>,
    ) -> (usize, Option<usize>) {
        let ((name, category), facts) = (process.label(id), process.facts(id));
        let device = process.device_of(queue);
        let device_number = device.and_then(|device| process.device_number(device));
        let identity = Identity {
            name: name.to_owned(),
            category,
            layer: match view {
                View::Layer(name) => Some(process.label(name).0.to_owned()),
                _ => None,
            },
            is_bound: view == View::Bound,
            route: facts.route,
            work,
            device: device.map(|device| device.name.clone()).unwrap_or_default(),
            device_number,
            build: Build::of(process, id),
        };
        let group = *self.by_identity.entry(identity).or_insert_with(|| {
            let rate = device.map_or(0, |device| device.ticks_per_second);
            self.commands.push(Commands {
                example: (index, id),
                tick_nanos: 1_000_000_000_u64.div_ceil(rate.max(1)),
                ..Commands::default()
            });
            self.commands.len() - 1
        });
        let device = device.filter(|_| category != Category::Barrier).map(|device| {
            let next = self.by_device.len();
            self.by_device.entry(DeviceKey::of(process, device)).or_insert((next, device_number)).0
        });
        (group, device)
    }
}

fn admits(shapes: &mut Vec<Work>, work: Work) -> bool {
    let is_known = shapes.contains(&work);
    let has_room = !is_known && shapes.len() < MAX_SHAPES;
    shapes.extend(has_room.then_some(work));
    is_known || has_room
}
