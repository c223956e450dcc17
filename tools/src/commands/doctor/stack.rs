//! Examines one API: its loader, each driver alone, all together, and then each device.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use xputrace_format::note::{Library, Loader};

use super::drivers::{self, Driver, FILENAMES, Source};
use super::finding::{Finding, Search, install};
use super::library::{self, Opened};
use super::timing::{self, Check};
use super::{Options, at_once, variables};
use crate::probe::{self, Api, Failure, Inventory, Kind, Probe, Task};
use crate::text::shell_word;

#[derive(Serialize)]
pub struct Stack {
    pub api: Api,
    pub loader: Option<PathBuf>,
    pub loader_versions: BTreeSet<Loader>,
    pub drivers: Vec<Driver>,
    /// All parts of the stack that listing the devices loaded.
    libraries: BTreeSet<Library>,
    pub devices: Vec<Device>,
    #[serde(skip)]
    pub environment: BTreeMap<String, String>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
    /// The kinds of Intel's hardware whose drivers start here, but find no device.
    #[serde(skip)]
    pub unserved: Vec<Kind>,
}

#[derive(Serialize)]
pub struct Device {
    #[serde(flatten)]
    pub listed: probe::Device,
    /// Its index among the other API's devices.
    pub same_hardware_as: Option<usize>,
    pub checks: Vec<Check>,
}

/// A way to list the devices.
enum Listing<'d> {
    Without(Vec<&'static str>),
    Alone(&'d Driver),
}

pub fn examine(api: Api, options: &Options) -> Result<Stack> {
    let (drivers, findings) = drivers::find(api, options.timeout)?;
    let mut stack = Stack {
        api,
        loader: None,
        loader_versions: BTreeSet::new(),
        drivers,
        libraries: BTreeSet::new(),
        devices: Vec::new(),
        environment: BTreeMap::new(),
        findings,
        unserved: Vec::new(),
    };
    let (name, export) = (Path::new(api.loader()), ["clGetPlatformIDs", "zeInit"][api as usize]);
    let search = stack.loader_search();
    match library::open(name, export, &search, options.timeout)? {
        Opened::At(path) => {
            stack.loader = Some(path);
            stack.examine_drivers(options)?;
        }
        Opened::Absent if stack.drivers.is_empty() => {}
        Opened::Absent => {
            let driver = stack.drivers[0].name.display();
            let cause = format!("there is none, so no program can reach the driver {driver}");
            stack.findings.push(search.broken("no_loader", cause, install_loader(api)));
        }
        Opened::Unusable(finding) => stack.findings.push(finding),
    }
    Ok(stack)
}

fn install_loader(api: Api) -> String {
    install(match api {
        Api::Opencl => ["ocl-icd-libopencl1", "ocl-icd"],
        Api::LevelZero => ["libze1", "oneapi-level-zero"],
    })
}

impl Stack {
    fn loader_search(&self) -> Search {
        let name = Path::new(self.api.loader());
        let place =
            self.loader.as_ref().map_or(library::places(name), |it| it.display().to_string());
        Search::new(format!("the {} loader, {}", self.api.name(), name.display()), place)
    }

    fn lister(&self, listing: &Listing, options: &Options) -> Result<Probe> {
        let mut probe = Probe::new(&Task::List(self.api), options.timeout)?;
        match listing {
            Listing::Without(names) => {
                for name in names {
                    probe.command.env_remove(name);
                }
            }
            Listing::Alone(driver) => driver.isolate(&mut probe.command),
        }
        Ok(probe)
    }

    fn examine_drivers(&mut self, options: &Options) -> Result<()> {
        let mut drivers = std::mem::take(&mut self.drivers);
        let usable = Vec::from_iter(drivers.iter().filter(|driver| driver.path.is_some()));
        let mut listings = vec![Listing::Without(Vec::new())];
        listings.extend(usable.iter().map(|driver| Listing::Alone(driver)));
        listings.extend(variables::trials(self.api).into_iter().map(Listing::Without));
        let taken = at_once(&listings, |listing| Inventory::take(self.lister(listing, options)?))?;
        let (together, (alone, trials)) = (&taken[0], taken[1..].split_at(usable.len()));
        self.loader_versions = taken.iter().flat_map(|it| it.loaders.clone()).collect();
        self.libraries = together.libraries.clone();
        self.environment = together.process.environment.clone();

        let counts = Vec::from_iter(trials.iter().map(Inventory::count));
        let verdict = variables::judge(self.api, together, &counts);
        self.findings.extend(verdict.findings);
        let each = Vec::from_iter(usable.iter().copied().zip(alone));
        if !verdict.explains_drivers {
            let found =
                at_once(&each, |&(driver, own)| self.judge(driver, own, together, options))?;
            let is_served =
                |kind| each.iter().any(|(it, own)| it.serves() == Some(kind) && own.count() > 0);
            let idle = each.iter().zip(&found).filter(|(_, finding)| finding.is_none());
            self.unserved =
                idle.filter_map(|(it, _)| it.0.serves()).filter(|&it| !is_served(it)).collect();
            self.findings.extend(found.into_iter().flatten());
            self.findings.dedup();
        }
        if let Err(failure) = &together.devices
            && self.findings.is_empty()
            && (is_abrupt(failure) || alone.iter().any(|own| own.count() > 0))
        {
            let fix = "keep only one of its drivers, or install the loader again";
            self.findings.push(self.loader_search().failed(failure, fix));
        }

        // A broken driver does not keep the others' devices from being tried.
        let api = self.api;
        let sources = match together.devices {
            Ok(_) => vec![(None, together)],
            Err(_) => each.iter().map(|&(driver, own)| (Some(driver), own)).collect(),
        };
        let subjects = sources.into_iter().flat_map(|(driver, inventory)| {
            let devices = inventory.devices.iter().flatten().enumerate();
            devices.map(move |(index, device)| timing::Subject { api, driver, index, device })
        });
        let subjects = Vec::from_iter(subjects);
        for (subject, (checks, findings)) in
            subjects.iter().zip(at_once(&subjects, |it| it.check(options))?)
        {
            self.devices.push(Device {
                listed: subject.device.clone(),
                same_hardware_as: None,
                checks,
            });
            self.findings.extend(findings);
        }

        let names = |own: &Inventory| {
            Vec::from_iter(own.devices.iter().flatten().map(|it| it.note.name.clone()))
        };
        for (driver, own) in drivers.iter_mut().filter(|driver| driver.path.is_some()).zip(alone) {
            driver.devices = names(own);
        }
        self.drivers = drivers;
        Ok(())
    }

    /// `own` has what the driver gave when it was alone.
    fn judge(
        &self,
        driver: &Driver,
        own: &Inventory,
        together: &Inventory,
        options: &Options,
    ) -> Result<Option<Finding>> {
        let failure = match &own.devices {
            Ok(devices) => {
                return Ok(devices.first().and_then(|it| self.passed_over(driver, it, together)));
            }
            Err(failure) => failure,
        };
        let untraced =
            self.lister(&Listing::Alone(driver), options)?.ask::<serde::de::IgnoredAny>()?;
        if untraced.is_ok() {
            return Ok(Some(driver.search().tracer_fault(failure)));
        }
        if self.api == Api::LevelZero && !is_abrupt(failure) {
            let task = Task::StartAlone(driver.path.clone().unwrap_or_default());
            if let Ok(version) = Probe::new(&task, options.timeout)?.ask::<String>()? {
                let name = driver.name.display();
                return Ok(Some(self.too_old(format!(
                    "{name}, of API {version}, starts on its own, but under this loader {failure}"
                ))));
            }
        }
        // So says a driver that has no hardware, or may not use it. The hardware tells which.
        let lacks_device =
            |why: &str| ["UNINITIALIZED", "PERMISSIONS"].iter().any(|it| why.ends_with(it));
        let fix = format!("update the driver, or {}", driver.removal());
        Ok(match failure {
            Failure::Refused(why) if lacks_device(why) => {
                let is_asked_for = driver.serves().is_none();
                is_asked_for.then(|| driver.search().failed(failure, fix).lesser())
            }
            _ => Some(driver.search().failed(failure, fix)),
        })
    }

    /// For a driver that works, with `device` among its own.
    fn passed_over(
        &self,
        driver: &Driver,
        device: &probe::Device,
        together: &Inventory,
    ) -> Option<Finding> {
        let name = driver.name.display();
        let is_listed = match &together.devices {
            Ok(all) => all.iter().any(|it| it.note.name == device.note.name),
            Err(failure) => is_abrupt(failure) || !matches!(driver.source, Source::KnownName),
        };
        match driver.source {
            _ if is_listed => self.lags_behind(device),
            Source::KnownName => {
                Some(self.too_old(format!("it does not look for {name}, which works")))
            }
            Source::Variable(FILENAMES) => Some(driver.search().broken(
                "variable_ignored",
                format!("{name} works, but this loader does not read {FILENAMES}"),
                format!(
                    "echo {} | sudo tee /etc/OpenCL/vendors/own.icd",
                    shell_word(&name.to_string())
                ),
            )),
            _ => Some(driver.search().broken(
                "drivers_clash",
                format!("{name} has devices when it is alone, and none beside the other drivers"),
                "keep only one of the drivers",
            )),
        }
    }

    /// Runtimes that see a driver of API 1.10 look for `zeInitDrivers`, which came with loader 1.18.
    fn lags_behind(&self, device: &probe::Device) -> Option<Finding> {
        let minor = |version: &str| version.split('.').nth(1)?.parse::<u32>().ok();
        let loader = self.loader_versions.iter().find(|it| it.name == "Level Zero loader")?;
        let api = &device.note.platform;
        (minor(&loader.version)? < 18 && minor(api)? >= 10).then(|| {
            let cause = format!("the driver has {api}, whose newer functions this loader lacks");
            self.too_old(cause).lesser()
        })
    }

    fn too_old(&self, cause: String) -> Finding {
        let fix =
            format!("get the loader from where the driver came: {}", install_loader(self.api));
        self.loader_search().broken("loader_too_old", cause, fix)
    }
}

fn is_abrupt(failure: &Failure) -> bool {
    !matches!(failure, Failure::Refused(_))
}

pub fn pair_devices(stacks: &mut [Stack]) {
    let [opencl, level_zero] = stacks else { return };
    let others = Vec::from_iter(opencl.devices.iter().map(|device| &device.listed.note));
    for device in &mut level_zero.devices {
        device.same_hardware_as = probe::same_hardware(&device.listed.note, &others);
    }
    for (index, device) in level_zero.devices.iter().enumerate() {
        if let Some(other) = device.same_hardware_as {
            opencl.devices[other].same_hardware_as = Some(index);
        }
    }
}
