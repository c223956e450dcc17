//! Hardware counters and sensors: what a set of them is, and the rows of their values.

use serde::{Deserialize, Serialize};

use crate::{CounterSetId, DeviceId, HostTicks, LabelId};

/// With this variable, `libtrace.so` does a job in place of the program: `JOB:LOADER`.
pub const HELPER_VARIABLE: &str = "XPUTRACE_HELPER";
/// The job that prints a [`Survey`].
pub const LIST_JOB: &str = "list";
pub const LOADER: &str = "libze_loader.so.1";

/// It takes all samples over time but the last.
pub const SAMPLER_THREAD: &str = "xputrace-sample";

/// Sysman's counters that readers look for.
pub const ENERGY: &str = "energy";
pub const THROTTLED: &str = "throttled";
pub const GPU_FREQUENCY: &str = "GPU frequency";

/// Counters that are read together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CounterSet {
    pub id: CounterSetId,
    pub source: Source,
    /// The metric group, or `sysman`.
    pub group: String,
    pub device: Option<DeviceId>,
    /// In place of `device`, for a card that the program may never have seen.
    pub card: Option<Card>,
    /// The driver reports a root device's tiles one by one.
    pub tile: Option<u32>,
    pub counters: Vec<Counter>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// A metric group, sampled by time.
    Stream,
    /// A metric group, for each kernel or inference.
    Query,
    Sysman,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    pub name: String,
    pub uuid: Option<String>,
    pub pci_address: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counter {
    pub name: String,
    pub unit: String,
    pub kind: Kind,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
}

/// How a counter's values add up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// What happened during the sample: values are summed.
    Amount,
    /// A ratio, rate or reading: values are averaged over time.
    Level,
    /// 0 or 1: its average is the share of time in which it was set.
    Flag,
    /// The device's time in nanoseconds.
    Timestamp,
    /// Such as an id.
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Row {
    Sample(Sample),
    /// The driver dropped about this many samples.
    Dropped {
        set: CounterSetId,
        count: u64,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    pub set: CounterSetId,
    /// A query's kernel or graph.
    pub label: LabelId,
    /// When it ended, as far as the host can tell.
    pub end: HostTicks,
    /// A streamer's later samples were read along with it, and ended this much later.
    pub earlier_ns: u64,
    /// Zero for a query.
    pub length_ns: u64,
    /// One for each counter. NaN if it could not be read.
    pub values: Vec<f64>,
}

const SAMPLE: u32 = 32;
const DROPPED: u32 = 33;

impl Row {
    /// Its kind and words.
    pub fn to_words(&self) -> (u32, Vec<u64>) {
        match self {
            Self::Sample(Sample { set, label, end, earlier_ns, length_ns, values }) => {
                let head = [set.0.into(), label.0.into(), end.0, *earlier_ns, *length_ns];
                (SAMPLE, head.into_iter().chain(values.iter().map(|it| it.to_bits())).collect())
            }
            Self::Dropped { set, count } => (DROPPED, vec![set.0.into(), *count]),
        }
    }

    pub(crate) fn from_words(kind: u32, words: &[u64]) -> Option<Self> {
        Some(match (kind, words) {
            (SAMPLE, &[set, label, end, earlier_ns, length_ns, ref values @ ..]) => {
                Self::Sample(Sample {
                    set: CounterSetId(set as u32),
                    label: LabelId(label as u32),
                    end: HostTicks(end),
                    earlier_ns,
                    length_ns,
                    values: values.iter().map(|&bits| f64::from_bits(bits)).collect(),
                })
            }
            (DROPPED, &[set, count, ..]) => Self::Dropped { set: CounterSetId(set as u32), count },
            _ => return None,
        })
    }
}

/// Whether metrics work on this machine, as child processes found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// Those that are there with metrics switched on.
    pub devices: Vec<MetricDevice>,
    /// Why metrics must not be switched on, or give nothing.
    pub failure: Option<String>,
    /// What is known to stop metrics and is so here, each with its remedy.
    pub obstacles: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MetricDevice {
    pub name: String,
    pub is_intel_gpu: bool,
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub description: String,
    pub by_time: bool,
    pub per_kernel: bool,
    pub counters: Vec<Counter>,
}

impl Survey {
    /// `failure`, followed by what may have caused it.
    pub fn explain(&self, failure: &str) -> String {
        match self.obstacles.is_empty() {
            true => failure.to_owned(),
            false => format!("{failure}. Likely: {}", self.obstacles.join(". Also: ")),
        }
    }
}
