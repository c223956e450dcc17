//! How the software and the devices of the two sides differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use xputrace_format::note::{Device, Library};
use xputrace_format::npu;

use super::side::{Side, Sides, differ_in_api};

/// In the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Driver,
    Platform,
    Device,
    Program,
    Arguments,
    Loader,
    Compiler,
    Library,
    Variable,
    Host,
    Extension,
}

/// A side lacks it if its list is empty.
#[derive(Serialize)]
pub struct Difference {
    pub kind: Kind,
    pub name: String,
    pub old: Vec<String>,
    pub new: Vec<String>,
}

#[derive(Serialize)]
pub struct SameDevice {
    pub old: String,
    pub new: String,
    /// `UUID` or `PCI address`.
    pub by: &'static str,
}

/// Of the sources that both sides built with the same options, and whose binaries are known.
#[derive(Serialize)]
pub struct Binaries {
    pub compared: u64,
    pub different: u64,
}

type Facts = BTreeMap<(Kind, String), BTreeSet<String>>;

pub fn differences(sides: &Sides) -> Vec<Difference> {
    // Arguments may be private, so each list of them is known only by a number.
    let mut lists = BTreeMap::new();
    let [old, new] = sides.each_ref().map(|side| facts(side, &mut lists));
    // The extensions of different APIs have nothing in common.
    let is_wanted = |key: &&(Kind, String)| key.0 != Kind::Extension || !differ_in_api(sides);
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()).filter(is_wanted));
    let difference = |key: &(Kind, String)| {
        let [old, new] =
            [&old, &new].map(|facts| Vec::from_iter(facts.get(key).into_iter().flatten().cloned()));
        (old != new).then(|| Difference { kind: key.0, name: key.1.clone(), old, new })
    };
    keys.into_iter().filter_map(difference).collect()
}

fn facts<'s>(side: &'s Side, argument_lists: &mut BTreeMap<&'s [String], usize>) -> Facts {
    let mut facts = Facts::new();
    let mut add = |kind, name: &str, value: &str| {
        facts.entry((kind, name.to_owned())).or_default().insert(value.to_owned());
    };
    for device in side.devices() {
        add(Kind::Driver, "", &device.driver_version);
        add(
            Kind::Platform,
            "",
            if device.platform.is_empty() { &device.api } else { &device.platform },
        );
        add(Kind::Device, "", &device.name);
        device.extensions.iter().for_each(|(name, version)| add(Kind::Extension, name, version));
    }
    for process in side.processes() {
        let definitions = process.definitions();
        let own = &definitions.process;
        let (arguments, next) =
            (own.command_line.get(1..).unwrap_or_default(), argument_lists.len() + 1);
        add(Kind::Program, "", &own.program);
        add(
            Kind::Arguments,
            "",
            &format!("list {}", argument_lists.entry(arguments).or_insert(next)),
        );
        add(Kind::Host, "", &own.host);
        for loader in &definitions.loaders {
            add(Kind::Loader, &loader.name, &loader.version);
        }
        for npu::Extension { name, version: [major, minor], .. } in &definitions.extensions {
            add(Kind::Extension, name, &format!("{major}.{minor}"));
        }
        for version in definitions.graphs.values().flat_map(|graph| &graph.compiler_version) {
            add(Kind::Compiler, "for graphs", version);
        }
        for library in &definitions.libraries {
            add(Kind::Library, &library.role, &describe(library));
        }
        for (name, value) in &own.environment {
            add(Kind::Variable, name, value);
        }
    }
    for (name, value) in &side.variables {
        facts.entry((Kind::Variable, name.clone())).or_insert_with(|| [value.clone()].into());
    }
    facts
}

fn describe(library: &Library) -> String {
    let id = library.build_id.as_ref().map(|id| format!(" (build {id:.12})"));
    format!("{}{}", library.path, id.unwrap_or_default())
}

/// Whether the runs of a side were not all made with the same drivers.
pub fn is_mixed(side: &Side) -> bool {
    let drivers = side.runs.iter().map(|run| {
        let libraries =
            run.trace.processes().iter().flat_map(|process| &process.definitions().libraries);
        BTreeSet::from_iter(libraries.filter(|library| library.role == "driver"))
    });
    BTreeSet::from_iter(drivers).len() > 1
}

pub fn same_devices([old, new]: &Sides) -> Vec<SameDevice> {
    // Some drivers give every device a UUID of zeros.
    let uuid =
        |device: &Device| device.uuid.clone().filter(|uuid| uuid.contains(|c| !"0-".contains(c)));
    let same = |old: &Device, new: &Device| {
        let by = match () {
            () if uuid(old).is_some() && uuid(old) == uuid(new) => "UUID",
            () if old.pci_address.is_some() && old.pci_address == new.pci_address => "PCI address",
            () => return None,
        };
        Some(SameDevice { old: old.name.clone(), new: new.name.clone(), by })
    };
    let new = new.devices();
    old.devices().into_iter().filter_map(|old| new.iter().find_map(|new| same(old, new))).collect()
}

pub fn binaries(sides: &Sides) -> Binaries {
    let [old, new] = sides.each_ref().map(|side| {
        let mut binaries = BTreeMap::<_, BTreeSet<_>>::new();
        for module in side.processes().flat_map(|process| process.definitions().modules.values()) {
            if let Some((source, binary)) =
                module.source_hash.as_ref().zip(module.binary_hash.as_ref())
            {
                binaries.entry((source, &module.options)).or_default().insert(binary);
            }
        }
        binaries
    });
    let differs =
        Vec::from_iter(old.iter().filter_map(|(key, old)| Some(new.get(key)?.is_disjoint(old))));
    Binaries {
        compared: differs.len() as u64,
        different: differs.iter().filter(|&&differs| differs).count() as u64,
    }
}
