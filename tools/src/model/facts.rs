//! What explains a command: the build that its kernel came from, or the way that its bytes went.

use serde::Serialize;
use xputrace_format::LabelId;
use xputrace_format::note::{MemoryKind, Module, Resources, Route};

use super::Process;

#[derive(Clone, Copy, Default)]
pub struct Facts<'p> {
    pub module: Option<&'p Module>,
    pub resources: Option<Resources>,
    pub route: Option<Route>,
}

/// Equal for builds that made the same of the same, in whichever process.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct BuildKey<'p> {
    pub function: &'p str,
    pub device: Option<&'p str>,
    pub source_hash: Option<&'p str>,
    pub binary_hash: Option<&'p str>,
    pub options: &'p str,
    /// The options of each module that was linked into it.
    pub linked_options: Vec<&'p str>,
    pub failed: bool,
}

impl Process {
    pub fn facts(&self, id: LabelId) -> Facts<'_> {
        let definitions = self.definitions();
        definitions.labels.get(&id).map_or_else(Facts::default, |label| Facts {
            module: label.module.and_then(|id| definitions.modules.get(&id)),
            resources: label.resources,
            route: label.route,
        })
    }

    /// In nanoseconds. The modules of a build for several devices each took all of it.
    pub fn build_time(&self, module: &Module) -> Option<u64> {
        let end = module.end.filter(|_| self.has_times())?;
        Some(self.time(end).since(self.time(module.start)))
    }

    pub fn build_key<'p>(&'p self, module: &'p Module) -> BuildKey<'p> {
        let definitions = self.definitions();
        let linked = module.linked.iter().filter_map(|id| definitions.modules.get(id));
        BuildKey {
            function: &module.function,
            device: module.device.and_then(|id| Some(&*definitions.devices.get(&id)?.name)),
            source_hash: module.source_hash.as_deref(),
            binary_hash: module.binary_hash.as_deref(),
            options: &module.options,
            linked_options: linked.map(|linked| linked.options.as_str()).collect(),
            failed: module.failed,
        }
    }
}

pub fn kind_name(kind: MemoryKind) -> &'static str {
    match kind {
        MemoryKind::Plain => "plain",
        MemoryKind::Host => "host",
        MemoryKind::Device => "device",
        MemoryKind::Shared => "shared",
        MemoryKind::Image => "image",
        MemoryKind::Unknown => "unknown",
    }
}

/// `None` if one end is shared memory, which may lie on either side.
pub fn direction(route: Route) -> Option<&'static str> {
    let is_on_host = |kind| match kind {
        MemoryKind::Plain | MemoryKind::Host => Some(true),
        MemoryKind::Device | MemoryKind::Image => Some(false),
        MemoryKind::Shared | MemoryKind::Unknown => None,
    };
    Some(match (is_on_host(route.from)?, is_on_host(route.to)?) {
        (true, true) => "host_to_host",
        (true, false) => "host_to_device",
        (false, true) => "device_to_host",
        (false, false) => "device_to_device",
    })
}

/// `None` unless both are known.
pub fn bytes_per_second(bytes: u64, nanos: u64) -> Option<u64> {
    let rate = (u128::from(bytes) * 1_000_000_000).checked_div(nanos.into())?;
    rate.try_into().ok().filter(|_| bytes > 0)
}
