//! What a trace says of an NPU's graphs: notes on their life, and records of their inferences.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Command, HostTicks, LabelId, Moment, QueueId, UntimedReason};

/// An extension table that the program fetched. Versions are major and minor.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Extension {
    pub name: String,
    pub version: [u32; 2],
    pub newest_known: [u32; 2],
}

/// One creation of a graph, whether or not it succeeded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Graph {
    /// Empty after a failure.
    pub name: String,
    /// That of its inferences.
    pub label: LabelId,
    /// Of the driver's work on it.
    pub start: HostTicks,
    pub end: HostTicks,
    pub result: u32,
    pub origin: Origin,
    /// `ze_graph_flags_t`.
    pub flags: u32,
    pub build_flags: String,
    /// Of the model or blob that the program gave.
    pub bytes: u64,
    /// XXH3, in hexadecimal.
    pub hash: Option<String>,
    pub is_hash_sampled: bool,
    pub compiler_version: Option<String>,
    /// Only after a failure.
    pub build_log: String,
    /// There may be more than `arguments` holds.
    pub argument_count: u32,
    pub arguments: Vec<Argument>,
    pub layers: Layers,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Compiled,
    /// The driver found it in its cache.
    Cache,
    /// The program gave it precompiled.
    Blob,
    /// A slot that the tracer did not know made it, so only its arguments are known.
    Unseen,
    /// The program gave a model, and the driver does not say whether its cache had it.
    #[default]
    #[serde(other)]
    Model,
}

/// Who had the graph compiled for profiling, or why nobody did. A blob may have been all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layers {
    ByProgram,
    ByTracer,
    Precompiled,
    /// Before version 1.5 a build cannot be kept out of the driver's cache.
    OldDriver,
    Refused,
    #[default]
    #[serde(other)]
    NotAsked,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Argument {
    pub name: String,
    pub is_output: bool,
    pub shape: Vec<u32>,
    pub precision: String,
}

impl Argument {
    /// As `1x3x224`.
    pub fn shape_text(&self) -> String {
        Vec::from_iter(self.shape.iter().map(u32::to_string)).join("x")
    }
}

/// Graphs' names are hashed from this, so it must stay as it is.
impl fmt::Display for Argument {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let direction = if self.is_output { "out" } else { "in" };
        write!(out, "{direction} {} {}[{}]", self.name, self.precision, self.shape_text())
    }
}

/// An initialisation by a call. One in a command list is a device command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Initialization {
    pub label: LabelId,
    pub start: HostTicks,
    pub end: HostTicks,
}

/// A command with no stamps, which ran at some time between its submission and `seen`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounded {
    pub command: Command,
    pub reason: UntimedReason,
    pub seen: HostTicks,
    pub appended_by: Option<Moment>,
}

/// A layer or task of an inference. It comes before the record of that inference's end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Part {
    pub queue: QueueId,
    pub sequence: u64,
    pub kind: PartKind,
    pub name: LabelId,
    /// The layer's type, such as `Convolution`.
    pub operation: LabelId,
    /// From the start of the inference's first part.
    pub offset_ns: u64,
    pub duration_ns: u64,
    /// A layer's time on the DPU, in DMA and in software.
    pub engine_ns: [u64; 3],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PartKind {
    Layer = 1,
    Dpu = 2,
    Dma = 3,
    Software = 4,
    #[default]
    OtherTask = 0,
    /// No work of the device's: the host time that the tracer took to read the other parts.
    Reading = 5,
}

impl Part {
    /// The first five are spans.
    pub(crate) fn to_words(self) -> [u64; 10] {
        let [dpu, dma, software] = self.engine_ns;
        let [queue, name, operation] = [self.queue.0, self.name.0, self.operation.0].map(u64::from);
        let (offset, duration) = (self.offset_ns, self.duration_ns);
        [
            offset,
            duration,
            dpu,
            dma,
            software,
            queue,
            self.sequence,
            self.kind as u64,
            name,
            operation,
        ]
    }

    pub(crate) fn from_words(words: [u64; 10]) -> Self {
        use PartKind::*;
        let [offset_ns, duration_ns, dpu, dma, software, queue, sequence, kind, name, operation] =
            words;
        let mut kinds = [Layer, Dpu, Dma, Software, Reading].into_iter();
        Self {
            queue: QueueId(queue as u32),
            sequence,
            kind: kinds.find(|&known| known as u64 == kind).unwrap_or(OtherTask),
            name: LabelId(name as u32),
            operation: LabelId(operation as u32),
            offset_ns,
            duration_ns,
            engine_ns: [dpu, dma, software],
        }
    }
}
