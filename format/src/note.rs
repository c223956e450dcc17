//! Notes: the rare facts of a trace, each one JSON object. A reader skips kinds and fields that it
//! does not know, and reading a note twice changes nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::call_stacks::{Binary, CallStack};
use crate::capture::{Segment, Selection};
use crate::launcher::Rank;
use crate::ranges::RangeName;
use crate::ring::Checkpoint;
use crate::{
    BinaryId, DeviceId, FunctionId, HostNanos, HostTicks, LabelId, ModuleId, QueueId, ThreadId, npu,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "note", rename_all = "snake_case")]
pub enum Note {
    Process(Process),
    Clock(ClockPair),
    CalendarError(CalendarError),
    Thread {
        id: ThreadId,
        name: String,
    },
    /// A function's line of the call table.
    Function {
        id: FunctionId,
        line: String,
    },
    /// An enum's or struct's line of the call table.
    Type {
        line: String,
    },
    Library(Library),
    Loader(Loader),
    Device(Device),
    Queue(Queue),
    Label(Label),
    Module(Module),
    RangeName(RangeName),
    CallStack(CallStack),
    Binary {
        id: BinaryId,
        #[serde(flatten)]
        binary: Binary,
    },
    Counters(crate::counters::CounterSet),
    Extension(npu::Extension),
    Graph(npu::Graph),
    GraphInitialized(npu::Initialization),
    /// What a ring is holding back, for when its `.rings` file does not outlast the process.
    Checkpoint {
        ring: u32,
        #[serde(flatten)]
        checkpoint: Checkpoint,
    },
    /// The process's resident memory that no other shares: times, each with the bytes.
    Resident {
        samples: Vec<(HostTicks, u64)>,
    },
    Selection(Selection),
    /// Recording was paused or resumed.
    Pause {
        at: HostTicks,
        is_paused: bool,
    },
    Segment(Segment),
    /// Something that the user must know to trust the trace.
    Problem {
        text: String,
    },
    /// The process reached its exit, and all that came before is in the file.
    End {
        at: HostTicks,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// The executable's path.
    pub program: String,
    pub command_line: Vec<String>,
    pub host: String,
    pub pid: u32,
    pub parent_pid: u32,
    /// Shared by all processes of one trace.
    pub run: String,
    #[serde(flatten)]
    pub rank: Option<Rank>,
    /// When recording began, at the first traced call, in nanoseconds since 1970.
    pub started_unix_ns: u64,
    pub tracer_version: String,
    /// Only the variables that steer loaders and drivers.
    pub environment: BTreeMap<String, String>,
    /// With rings in memory: how much a killed process may lose.
    pub loss_window_ms: Option<u32>,
}

/// The tracer's clock and the system's, read together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockPair {
    pub ticks: HostTicks,
    pub monotonic_raw: HostNanos,
    pub boottime_ns: u64,
    pub unix_ns: u64,
}

/// What the kernel knows of how far its calendar is from the true time. The worse is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CalendarError {
    pub unsynchronised: bool,
    pub max_error_ns: u64,
}

/// A part of the software stack that was mapped into the process.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Library {
    /// `loader`, `layer`, `driver` or `compiler`.
    pub role: String,
    /// With symbolic links resolved.
    pub path: String,
    /// In hexadecimal; absent if the library has none.
    pub build_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Loader {
    pub name: String,
    pub version: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub id: DeviceId,
    /// `OpenCL` or `Level Zero`.
    pub api: String,
    pub name: String,
    pub uuid: Option<String>,
    /// As `0000:03:00.0`.
    pub pci_address: Option<String>,
    pub driver_version: String,
    /// OpenCL's platform name and version, or Level Zero's API version.
    pub platform: String,
    /// Its driver's, each with its version, or `present` if it has none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub extensions: BTreeMap<String, String>,
    /// The device that this one is a tile or partition of.
    pub parent: Option<DeviceId>,
    /// The nominal rate of its [`DeviceTicks`](crate::DeviceTicks).
    pub ticks_per_second: u64,
    /// How many low bits of its ticks count, from 1 to 64.
    pub valid_bits: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    pub id: QueueId,
    pub device: DeviceId,
    /// The program's handle for it. Drivers reuse handles; ids are unique.
    pub handle: u64,
    /// `queue` or `immediate list`.
    pub kind: String,
}

/// The name of a device command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Label {
    pub id: LabelId,
    pub category: Category,
    /// A kernel's name as its driver spells it, or else the function that made the command.
    pub name: String,
    /// Kernels of one name get a label for each module, and for each set of facts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<ModuleId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// Copies get a label for each pair of memory kinds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<Route>,
}

/// What the compiler made of a kernel. Each is absent if the driver does not tell.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(default)]
pub struct Resources {
    /// Work items to a sub-group.
    pub simd_width: Option<u64>,
    pub spill_bytes: Option<u64>,
    pub private_bytes: Option<u64>,
    /// What the kernel declares, without what its arguments add.
    pub local_bytes: Option<u64>,
}

/// Where a copy reads, and where it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Route {
    pub from: MemoryKind,
    pub to: MemoryKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryKind {
    /// Host memory that no driver allocated, such as `malloc`'s.
    Plain,
    /// Host memory of the driver's, and OpenCL buffers that were asked to lie on the host.
    Host,
    /// Other OpenCL buffers too.
    Device,
    /// SVM too.
    Shared,
    Image,
    #[serde(other)]
    Unknown,
}

/// One build of a Level Zero module, or of an OpenCL program for one device, failed or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    pub id: ModuleId,
    pub device: Option<DeviceId>,
    /// The call that built it, by its name, thread and start. A build for several OpenCL devices
    /// gives modules that share these.
    pub function: String,
    pub thread: ThreadId,
    pub start: HostTicks,
    /// Later than the call's end if the build was asynchronous. Absent if that was not seen.
    pub end: Option<HostTicks>,
    pub failed: bool,
    pub input: Input,
    /// Of the input, in 16 hexadecimal digits. It covers the inputs of a link, and the headers of a
    /// compile that were given as programs.
    pub source_hash: Option<String>,
    /// If there were several inputs, the hash of each.
    pub parts: Vec<String>,
    /// Of the device's code, where the driver hands that out with no side effect.
    pub binary_hash: Option<String>,
    pub options: String,
    /// The compiled modules that were linked into this one.
    pub linked: Vec<ModuleId>,
    /// Cut short if it is long. It quotes no source unless kernels are dumped.
    pub log: String,
}

/// What a module was made from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Source,
    /// SPIR-V, as a rule.
    Intermediate,
    Binary,
    /// Other modules.
    Link,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Kernel,
    /// Copies, reads, writes, maps and migrations.
    Transfer,
    Fill,
    /// Barriers and markers.
    Barrier,
    /// One run of an NPU graph.
    Inference,
    /// An NPU graph's initialisation.
    GraphSetup,
    #[default]
    #[serde(other)]
    Other,
}

impl Category {
    /// An inference counts as one too.
    pub fn is_kernel(self) -> bool {
        matches!(self, Self::Kernel | Self::Inference)
    }
}

impl Note {
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a note holds only strings, numbers and maps by string")
    }
}
