//! The devices that an API has on this machine. They are read from the trace of a child that lists
//! them, so they are described exactly as in any other trace.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xputrace_format::note::{self, Library, Loader};

use super::{Api, Failure, Probe, level_zero, opencl, symbols};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Gpu,
    Npu,
    Cpu,
    Other,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["GPU", "NPU", "CPU", "accelerator"][self as usize]
    }
}

/// What a trace does not say of a device.
#[derive(Serialize, Deserialize)]
pub(super) struct Listed {
    pub kind: Kind,
    pub compute_units: u32,
    pub extension_versions: BTreeMap<String, String>,
}

#[derive(Clone, Serialize)]
pub struct Device {
    pub kind: Kind,
    pub compute_units: u32,
    #[serde(flatten)]
    pub note: note::Device,
}

pub struct Inventory {
    pub devices: Result<Vec<Device>, Failure>,
    pub loaders: BTreeSet<Loader>,
    pub libraries: BTreeSet<Library>,
    /// The child, with the host's name and the variables that steer drivers.
    pub process: note::Process,
}

impl Inventory {
    /// The probe's task must be to list.
    pub fn take(mut probe: Probe) -> Result<Self> {
        let (listed, trace) = probe.ask_traced::<Vec<Listed>>()?;
        let none = Default::default();
        let found = trace.as_ref().map_or(&none, |trace| trace.processes()[0].definitions());
        let devices = listed.and_then(|listed| {
            let notes = found.devices.values().filter(|device| device.parent.is_none());
            let (count, noted) = (listed.len(), notes.clone().count());
            if count != noted {
                return Err(Failure::Refused(format!("the trace has {noted} of {count} devices")));
            }
            let join = |(listed, note): (Listed, &note::Device)| {
                let mut note = note.clone();
                note.extensions.extend(listed.extension_versions);
                Device { kind: listed.kind, compute_units: listed.compute_units, note }
            };
            Ok(listed.into_iter().zip(notes).map(join).collect())
        });
        Ok(Self {
            devices,
            loaders: found.loaders.clone(),
            libraries: found.libraries.clone(),
            process: found.process.clone(),
        })
    }

    pub fn count(&self) -> usize {
        self.devices.as_ref().map_or(0, Vec::len)
    }
}

pub(super) fn list(api: Api) -> Result<Vec<Listed>> {
    symbols::load(api.loader())?;
    match api {
        Api::Opencl => opencl::devices()?.into_iter().map(opencl::describe).collect(),
        Api::LevelZero => Ok(level_zero::devices(0)?.iter().map(|it| it.describe()).collect()),
    }
}

/// The index of the one of `others`, from another API, that is the same hardware as `device`.
pub fn same_hardware(device: &note::Device, others: &[&note::Device]) -> Option<usize> {
    let only = |key: fn(&note::Device) -> Option<&String>| {
        // A driver with nothing to tell answers with zeros.
        let wanted =
            key(device).filter(|key| key.chars().any(|c| c.is_alphanumeric() && c != '0'))?;
        let mut found = (0..others.len()).filter(|&index| key(others[index]) == Some(wanted));
        found.next().filter(|_| found.next().is_none())
    };
    // A tile has the address of its whole card.
    only(|it| it.uuid.as_ref())
        .or_else(|| only(|it| it.pci_address.as_ref().filter(|_| it.parent.is_none())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device(uuid: &str, address: &str) -> note::Device {
        let [uuid, pci_address] = [uuid, address].map(|text| Some(text.to_owned()));
        note::Device { uuid, pci_address, ..Default::default() }
    }

    #[test]
    fn hardware_is_matched_by_uuid_or_else_by_an_address_that_only_one_has() {
        let others = [("a1", "03:00.0"), ("a2", "03:00.0"), ("b", "04:00.0"), ("00-00", "00:00.0")];
        let others = others.map(|(uuid, address)| device(uuid, address));
        let find = |wanted: note::Device| same_hardware(&wanted, &others.each_ref());
        assert_eq!(find(device("a2", "03:00.0")), Some(1));
        assert_eq!(find(device("c", "04:00.0")), Some(2));
        assert_eq!(find(device("c", "03:00.0")), None);
        assert_eq!(find(device("00-00", "00:00.0")), None);
        assert_eq!(
            find(note::Device { parent: Some(<_>::default()), ..device("c", "04:00.0") }),
            None
        );
    }
}
