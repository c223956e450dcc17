//! Adds up each kernel's launches, device by device.

use std::collections::BTreeMap;
use std::convert::Infallible;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use xputrace_format::counters::Kind;
use xputrace_format::note::{self, Category, Device};

use crate::model::counters::Counters;
use crate::model::{Outcome, Process, Time, Trace};
use crate::probe::Api;

/// Commands that follow each other can seem to overlap by this much.
const SLACK_NANOS: u64 = 2_000;

#[derive(Clone, Default)]
pub struct Launches {
    /// The timed ones, which are all that the sums cover.
    pub count: u64,
    pub nanos: u64,
    pub items: f64,
    pub lacks_sizes: bool,
    /// The fewest and the most work items of a launch.
    pub sizes: Option<(f64, f64)>,
    /// Each hardware counter, for the mean launch.
    pub counters: BTreeMap<String, f64>,
    /// That mean is of only some launches.
    pub is_partly_counted: bool,
    /// In a trace with counters: its device had other work at the same time.
    pub has_shared: bool,
    /// Likewise, its device has several queues, whose work was not all timed.
    pub may_have_shared: bool,
}

pub struct DeviceKernels<'t> {
    /// The first that used it.
    pub process: &'t note::Process,
    pub device: &'t Device,
    pub kernels: BTreeMap<&'t str, Launches>,
}

impl DeviceKernels<'_> {
    /// Processes know one device by different ids.
    pub fn is(&self, process: &note::Process, device: &Device) -> bool {
        let key = |it: &Device| {
            (it.api.clone(), it.name.clone(), it.uuid.clone(), it.pci_address.clone())
        };
        self.process.host == process.host && key(self.device) == key(device)
    }
}

/// A command's device by its index, its start and end, and its name if it is a kernel.
type Span<'t> = (usize, Time, Time, Option<&'t str>);

pub fn gather(trace: &Trace) -> Vec<DeviceKernels<'_>> {
    let (mut all, mut spans, mut queues) = (Vec::new(), Vec::new(), Vec::new());
    let has_counters = trace.processes().iter().any(|it| !it.definitions().counter_sets.is_empty());
    for process in trace.processes() {
        let mut places = FxHashMap::default();
        for &queue in process.definitions().queues.keys() {
            places.extend(process.device_of(queue).map(|it| (queue, place(&mut all, process, it))));
        }
        queues.extend(places.values().copied());
        let Ok(()) = process.for_each_device_command(|found| {
            let (name, category) = process.label(found.command.label);
            let kernel = (category == Category::Kernel).then_some(name);
            if let Some(&index) = places.get(&found.command.queue) {
                let launches = kernel.map(|name| all[index].kernels.entry(name).or_default());
                if let Outcome::Timed { duration, placement } = found.outcome {
                    // Durations are nominal, and the device's clock may run fast.
                    let length = duration - duration / 1000;
                    let placed =
                        placement.filter(|_| has_counters && category != Category::Barrier);
                    spans.extend(placed.map(|it| (index, it.start, it.start.plus(length), kernel)));
                    launches.into_iter().for_each(|it| it.add(duration, found.work.global_size));
                }
            }
            Ok::<_, Infallible>(())
        });
    }
    add_counters(&mut all, trace);
    add_overlaps(&mut all, spans);
    for index in queues.into_iter().duplicates().filter(|_| trace.omits().device_times) {
        all[index].kernels.values_mut().for_each(|it| it.may_have_shared = has_counters);
    }
    all.retain(|device| !device.kernels.is_empty());
    all
}

/// However short the other command is, it can have most of the counts.
fn add_overlaps<'t>(all: &mut [DeviceKernels<'t>], mut spans: Vec<Span<'t>>) {
    spans.sort_unstable();
    for of_device in spans.chunk_by(|a, b| a.0 == b.0) {
        let (device, _, mut busy_until, mut busy_with) = of_device[0];
        for &(_, start, end, kernel) in &of_device[1..] {
            if busy_until.since(start) > SLACK_NANOS {
                for name in [kernel, busy_with].into_iter().flatten() {
                    all[device].kernels.entry(name).or_default().has_shared = true;
                }
            }
            (busy_until, busy_with) = (busy_until, busy_with).max((end, kernel));
        }
    }
}

fn add_counters(all: &mut [DeviceKernels], trace: &Trace) {
    let mut by_kernel = BTreeMap::<_, Counters>::new();
    for totals in Counters::of(trace).kernels {
        let key = (totals.device.clone(), totals.kernel.clone().unwrap_or_default());
        by_kernel.entry(key).or_default().kernels.push(totals);
    }
    for DeviceKernels { device, kernels, .. } in
        all.iter_mut().filter(|it| it.device.api == Api::LevelZero.name())
    {
        for (&name, launches) in kernels {
            let Some(found) = by_kernel.get(&(device.name.clone(), name.to_owned())) else {
                continue;
            };
            let totals = found.kernels.iter().flat_map(|totals| &totals.counters);
            let whole = totals.filter(|total| total.kind == Kind::Amount && total.unread == 0);
            let means =
                whole.filter_map(|it| Some((it.name.clone(), found.per_launch(name, &it.name)?)));
            launches.counters = means.collect();
            launches.is_partly_counted = found.kernels.iter().any(|it| it.samples < it.launches);
        }
    }
}

fn place<'t>(all: &mut Vec<DeviceKernels<'t>>, process: &'t Process, device: &'t Device) -> usize {
    let process = &process.definitions().process;
    all.iter().position(|known| known.is(process, device)).unwrap_or_else(|| {
        all.push(DeviceKernels { process, device, kernels: BTreeMap::new() });
        all.len() - 1
    })
}

impl Launches {
    pub fn vary_in_size(&self) -> bool {
        self.sizes.is_some_and(|(fewest, most)| fewest != most)
    }

    fn add(&mut self, nanos: u64, global_size: [u64; 3]) {
        let items = global_size.iter().map(|&size| size.max(1) as f64).product();
        let (fewest, most) = self.sizes.unwrap_or((items, items));
        self.count += 1;
        self.nanos = self.nanos.saturating_add(nanos);
        self.items += items;
        self.lacks_sizes |= global_size[0] == 0;
        self.sizes = Some((fewest.min(items), most.max(items)));
    }
}
