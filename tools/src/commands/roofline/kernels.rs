//! Adds up each kernel's launches, device by device.

use std::collections::BTreeMap;
use std::convert::Infallible;

use rustc_hash::FxHashMap;
use xputrace_format::note::{self, Category, Device};

use crate::model::{Outcome, Process, Trace};

#[derive(Clone, Default)]
pub struct Launches {
    /// The timed ones, which are all that the sums cover.
    pub count: u64,
    pub nanos: u64,
    pub items: f64,
    pub lacks_sizes: bool,
    /// The fewest and the most work items of a launch.
    pub sizes: Option<(f64, f64)>,
    /// Each counter's sum, and the number of launches that it is over.
    pub counters: BTreeMap<String, (f64, u64)>,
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

pub fn gather(trace: &Trace) -> Vec<DeviceKernels<'_>> {
    let mut all = Vec::new();
    for process in trace.processes() {
        let mut places = FxHashMap::default();
        let Ok(()) = process.for_each_device_command(|found| {
            let ((name, category), queue) =
                (process.label(found.command.label), found.command.queue);
            if category == Category::Kernel
                && let Some(device) = process.device_of(queue)
            {
                let index =
                    *places.entry(queue).or_insert_with(|| place(&mut all, process, device));
                let launches = all[index].kernels.entry(name).or_default();
                if let Outcome::Timed { duration, .. } = found.outcome {
                    launches.add(duration, found.work.global_size);
                }
            }
            Ok::<_, Infallible>(())
        });
    }
    all
}

fn place<'t>(all: &mut Vec<DeviceKernels<'t>>, process: &'t Process, device: &'t Device) -> usize {
    let process = &process.definitions().process;
    all.iter().position(|known| known.is(process, device)).unwrap_or_else(|| {
        all.push(DeviceKernels { process, device, kernels: BTreeMap::new() });
        all.len() - 1
    })
}

impl Launches {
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
