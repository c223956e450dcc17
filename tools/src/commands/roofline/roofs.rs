//! Finds the roofs of a trace's device: in a file, in the cache, or by measuring.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use xputrace_format::note::{Device, Process};

use crate::commands::whole_file;
use crate::probe::roofs::Roofs;
use crate::probe::{Api, Inventory, Probe, Task, same_hardware};
use crate::text::say;
use crate::{launch, machine};

const LIST_LIMIT: Duration = Duration::from_secs(30);
const MEASURE_LIMIT: Duration = Duration::from_secs(300);
/// Runs that differ by more were disturbed.
pub const MAX_SPREAD: f64 = 0.15;
const CARRY_THEM: &str = "run `xputrace roofline --json > roofs.json` where the trace was made, and give that file to --roofs";

#[derive(Clone, Serialize, Deserialize)]
pub struct Measured {
    /// As OpenCL describes it.
    pub device: Device,
    pub date: String,
    #[serde(flatten)]
    pub roofs: Roofs,
}

pub enum Supply {
    File(Vec<Measured>),
    Machine {
        remeasures: bool,
        /// Drivers are loaded only once they are needed.
        inventory: Option<Box<Inventory>>,
        done: BTreeMap<usize, Measured>,
    },
}

impl Supply {
    pub fn of_this_machine(remeasures: bool) -> Self {
        Self::Machine { remeasures, inventory: None, done: BTreeMap::new() }
    }

    pub fn read(file: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Saved {
            devices: Vec<SavedDevice>,
        }
        #[derive(Deserialize)]
        struct SavedDevice {
            roofs: Option<Measured>,
        }
        let read = || {
            let Saved { devices } = serde_json::from_slice(&fs::read(file)?)?;
            let all = Vec::from_iter(devices.into_iter().filter_map(|device| device.roofs));
            ensure!(all.iter().all(Measured::is_sound), "a roof is not above zero");
            Ok(Self::File(all))
        };
        read().with_context(|| {
            format!("cannot read {} as the output of `xputrace roofline --json`", file.display())
        })
    }

    pub fn all(&mut self) -> Result<Vec<Measured>> {
        let count = self.devices()?.len();
        ensure!(count > 0, "there is no OpenCL device to measure; `xputrace doctor` says why");
        (0..count).map(|index| self.at(index)).collect()
    }

    /// `traced` is the process that used the device.
    pub fn find(&mut self, traced: &Process, device: &Device) -> Result<Measured> {
        let is_file = matches!(self, Self::File(_));
        // Cards of one model in one slot share even their UUID, so only the host tells them apart.
        ensure!(
            is_file || traced.host == machine::host_name(),
            "the trace was made on another machine; {CARRY_THEM}"
        );
        let known = self.devices()?;
        let index = match device.api == Api::Opencl.name() {
            true => known.iter().position(|it| identity(it) == identity(device)),
            false => same_hardware(device, &Vec::from_iter(&known)),
        };
        let namesake = known.iter().find(|it| it.name == device.name && it.api == device.api);
        match (index, namesake) {
            (Some(index), _) => self.at(index),
            (_, Some(other)) if other.driver_version != device.driver_version => bail!(
                "it was traced with driver {}, and these roofs would be those of {}; record it again",
                device.driver_version,
                other.driver_version
            ),
            _ if is_file => bail!("the file of roofs does not have this device; {CARRY_THEM}"),
            _ => bail!(
                "roofs are measured through OpenCL, which has no device here that is this hardware; \
                 `xputrace doctor` says what it has"
            ),
        }
    }

    /// Whether the variables that steer drivers are not those that the roofs were measured under.
    pub fn is_steered_otherwise(&self, traced: &Process) -> bool {
        matches!(self, Self::Machine { inventory: Some(it), .. } if it.process.environment != traced.environment)
    }

    fn devices(&mut self) -> Result<Vec<Device>> {
        let inventory = match self {
            Self::File(all) => return Ok(all.iter().map(|it| it.device.clone()).collect()),
            Self::Machine { inventory: Some(inventory), .. } => inventory,
            Self::Machine { inventory, .. } => {
                let probe = Probe::new(&Task::List(Api::Opencl), LIST_LIMIT)?;
                inventory.insert(Inventory::take(probe)?.into())
            }
        };
        match &inventory.devices {
            Ok(devices) => Ok(devices.iter().map(|it| it.note.clone()).collect()),
            Err(failure) => {
                bail!("cannot list OpenCL's devices: {failure}; `xputrace doctor` says why")
            }
        }
    }

    /// The index is among [`Self::devices`].
    fn at(&mut self, index: usize) -> Result<Measured> {
        match self {
            Self::File(all) => Ok(all[index].clone()),
            Self::Machine { done, .. } if done.contains_key(&index) => Ok(done[&index].clone()),
            Self::Machine { remeasures, inventory, done } => {
                let measured =
                    obtain(inventory.as_ref().context("no devices")?, index, *remeasures)?;
                Ok(done.entry(index).or_insert(measured).clone())
            }
        }
    }
}

fn identity(it: &Device) -> impl PartialEq + Hash {
    (&it.name, &it.uuid, &it.pci_address, &it.driver_version, &it.platform)
}

impl Measured {
    fn is_sound(&self) -> bool {
        let Roofs { bytes_per_second, operations_per_second, .. } = &self.roofs;
        operations_per_second.values().chain([bytes_per_second]).all(|&roof| roof >= 1.0)
    }
}

fn obtain(inventory: &Inventory, index: usize, remeasures: bool) -> Result<Measured> {
    let listed = &inventory.devices.as_ref().map_err(Clone::clone)?[index];
    let device = Device { extensions: BTreeMap::new(), ..listed.note.clone() };
    // Hosts share home folders, a job may get a few of the cores, and variables steer compilers.
    let (host, variables) = (&inventory.process.host, &inventory.process.environment);
    let cores = (listed.compute_units, std::thread::available_parallelism().ok());
    let mut key = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), host, identity(&device), cores, variables).hash(&mut key);
    let file =
        launch::cache_folder().map(|it| it.join(format!("roofs-{:016x}.json", key.finish())));
    let cached = file.as_ref().and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
    if let Some(cached) = cached.filter(|it: &Measured| it.is_sound() && !remeasures) {
        return Ok(cached);
    }

    say(format_args!("measuring the roofs of {}; keep it idle for some seconds", device.name));
    let roofs = Probe::new(&Task::MeasureRoofs(index), MEASURE_LIMIT)?.ask()?;
    let roofs = roofs.with_context(|| format!("cannot measure the roofs of {}", device.name))?;
    let measured = Measured { device, date: chrono::Local::now().date_naive().to_string(), roofs };
    if let Some(file) = file {
        // Without a cache they are only measured again.
        let _ = whole_file::write(&file, |file| Ok(serde_json::to_writer(file, &measured)?));
    }
    Ok(measured)
}
