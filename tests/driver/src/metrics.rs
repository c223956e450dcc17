//! Metric groups, with the names that Intel's drivers use, and the raw reports behind them.

use std::sync::{LazyLock, Mutex};

use ze_sys::*;

use crate::config::config;
use crate::device::{CORE_MHZ, Device, roots};
use crate::ffi::{Kind, Object, Ref, Status, require};
use crate::meter::Meter;
use crate::{lock, npu, os};

pub struct Settings {
    pub are_forbidden: bool,
    /// How many reports a streamer holds.
    pub buffer: u64,
}

/// The words of a raw report: its stamp in ticks, its length and busy time, and the meter's counts.
pub type Report = [u64; 8];
pub const REPORT_BYTES: usize = size_of::<Report>();

#[derive(Clone, Copy)]
enum Formula {
    Length,
    Stamp,
    Clocks,
    Frequency,
    Busy,
    Count(usize),
    ReadRate,
    Zero,
}

pub struct Metric {
    pub name: &'static str,
    pub kind: zet_metric_type_t,
    pub unit: &'static str,
    formula: Formula,
}

impl Kind for Metric {
    type Opaque = _zet_metric_handle_t;
    const NAME: &str = "metric";
}

impl Metric {
    pub fn value_type(&self) -> zet_value_type_t {
        match self.formula {
            Formula::Busy => ZET_VALUE_TYPE_FLOAT32,
            Formula::ReadRate => ZET_VALUE_TYPE_FLOAT64,
            _ => ZET_VALUE_TYPE_UINT64,
        }
    }

    /// Tile `tile` of `tiles` has an even share of each count.
    pub fn value(&self, report: &Report, tile: u64, tiles: u64) -> zet_typed_value_t {
        let [stamp, length, busy, counts @ ..] = *report;
        let share = |index: usize| (counts[index] + tile) / tiles;
        let whole = |ui64| zet_value_t { ui64 };
        let value = match self.formula {
            Formula::Length => whole(length),
            Formula::Stamp => {
                whole((u128::from(stamp) * 1_000_000_000 / u128::from(config().clock.hz)) as u64)
            }
            Formula::Clocks => whole(length * u64::from(CORE_MHZ) / 1000),
            Formula::Frequency => whole(CORE_MHZ.into()),
            Formula::Busy => zet_value_t { fp32: 100.0 * busy as f32 / length.max(1) as f32 },
            Formula::Count(index) => whole(share(index)),
            Formula::ReadRate => zet_value_t { fp64: share(3) as f64 / length.max(1) as f64 },
            Formula::Zero => whole(0),
        };
        zet_typed_value_t { type_: self.value_type(), value }
    }
}

pub struct Group {
    pub name: &'static str,
    pub sampling: zet_metric_group_sampling_type_flags_t,
    pub metrics: Vec<Ref<Metric>>,
    pub device_index: u32,
}

impl Kind for Group {
    type Opaque = _zet_metric_group_handle_t;
    const NAME: &str = "metric group";
}

type Row = (&'static str, zet_metric_type_t, &'static str, Formula);

const GPU_TIME: Row = ("GpuTime", ZET_METRIC_TYPE_DURATION, "ns", Formula::Length);
const STAMP: Row = ("QueryBeginTime", ZET_METRIC_TYPE_TIMESTAMP, "ns", Formula::Stamp);
const COMPUTE_BASIC: &[Row] = &[
    GPU_TIME,
    ("GpuCoreClocks", ZET_METRIC_TYPE_EVENT, "cycles", Formula::Clocks),
    ("AvgGpuCoreFrequencyMHz", ZET_METRIC_TYPE_EVENT, "MHz", Formula::Frequency),
    ("XVE_ACTIVE", ZET_METRIC_TYPE_RATIO, "percent", Formula::Busy),
    ("GPU_MEMORY_BYTE_READ", ZET_METRIC_TYPE_THROUGHPUT, "bytes", Formula::Count(3)),
    ("GPU_MEMORY_BYTE_WRITE", ZET_METRIC_TYPE_THROUGHPUT, "bytes", Formula::Count(4)),
    ("GPU_MEMORY_BYTE_READ_RATE", ZET_METRIC_TYPE_THROUGHPUT, "GBpS", Formula::ReadRate),
    STAMP,
    ("ContextId", ZET_METRIC_TYPE_RAW, "", Formula::Zero),
];
const VECTOR_ENGINE: &[Row] = &[
    GPU_TIME,
    ("XVE_INST_EXECUTED_FP16", ZET_METRIC_TYPE_EVENT, "events", Formula::Count(0)),
    ("XVE_INST_EXECUTED_FP32", ZET_METRIC_TYPE_EVENT, "events", Formula::Count(1)),
    ("XVE_INST_EXECUTED_FP64", ZET_METRIC_TYPE_EVENT, "events", Formula::Count(2)),
    ("XVE_INST_EXECUTED_XMX_FP16", ZET_METRIC_TYPE_EVENT, "events", Formula::Zero),
    ("XVE_INST_EXECUTED_XMX_BF16", ZET_METRIC_TYPE_EVENT, "events", Formula::Zero),
    STAMP,
];
/// An NPU's firmware names its counters, so these names are invented.
const NOC: &[Row] = &[
    ("noc_read", ZET_METRIC_TYPE_THROUGHPUT, "bytes", Formula::Count(3)),
    ("noc_write", ZET_METRIC_TYPE_THROUGHPUT, "bytes", Formula::Count(4)),
    ("npu_active", ZET_METRIC_TYPE_RATIO, "percent", Formula::Busy),
];

pub const BY_QUERY: u32 = ZET_METRIC_GROUP_SAMPLING_TYPE_FLAG_EVENT_BASED;
pub const BY_TIME: u32 = ZET_METRIC_GROUP_SAMPLING_TYPE_FLAG_TIME_BASED;

/// A root device's counters, which its tiles share. All groups are in one domain.
pub struct Unit {
    pub groups: Vec<Ref<Group>>,
    pub meter: Meter,
    pub usage: Mutex<Usage>,
}

/// As on Intel's GPUs, a streamer shuts out queries and other streamers.
#[derive(Default)]
pub struct Usage {
    pub active: Option<Ref<Group>>,
    pub has_streamer: bool,
    pub pools: u32,
}

pub fn unit(device_index: u32) -> &'static Unit {
    static UNITS: LazyLock<Vec<Unit>> =
        LazyLock::new(|| roots().iter().map(|device| Unit::new(device.index)).collect());
    &UNITS[device_index as usize]
}

impl Unit {
    fn new(device_index: u32) -> Self {
        let group = |(name, rows, sampling): (_, &[Row], _)| {
            let metric = |&(name, kind, unit, formula): &Row| {
                Object::new(None, Metric { name, kind, unit, formula })
            };
            let metrics = rows.iter().map(metric).collect();
            Object::new(None, Group { name, sampling, metrics, device_index })
        };
        // Intel's GPU driver lists a name once for each way of sampling.
        let of_gpu = [BY_TIME, BY_QUERY].into_iter().flat_map(|way| {
            [("ComputeBasic", COMPUTE_BASIC, way), ("VectorEngine138", VECTOR_ENGINE, way)]
        });
        let groups = match npu::is_npu() {
            true => vec![group(("NOC", NOC, BY_TIME | BY_QUERY))],
            false => of_gpu.map(group).collect(),
        };
        Self { groups, meter: Meter::default(), usage: Mutex::default() }
    }
}

impl Object<Group> {
    pub fn unit(&self) -> &'static Unit {
        unit(self.device_index)
    }

    pub fn is_active(&self) -> bool {
        lock(&self.unit().usage).active.as_ref().is_some_and(|active| active.is(self))
    }

    pub fn check(&self, device: &Device, way: u32) -> Status {
        let fits = self.device_index == device.index && self.sampling & way != 0;
        require(fits, ZE_RESULT_ERROR_INVALID_ARGUMENT)
    }

    /// Its stamp has one valid bit fewer than a kernel's, as on several of Intel's GPUs.
    fn report(&self, from_ns: u64, to_ns: u64) -> Report {
        let [from, to] = [from_ns, to_ns].map(|at| self.unit().meter.at(at));
        let clock = &roots()[self.device_index as usize].clock;
        let stamp = clock.tick(to_ns) & u64::MAX >> (65 - clock.config.kernel_bits);
        let mut report = [stamp, to_ns - from_ns, to.busy_ns - from.busy_ns, 0, 0, 0, 0, 0];
        for (index, count) in report[3..].iter_mut().enumerate() {
            *count = to.counts[index] - from.counts[index];
        }
        report
    }
}

pub struct Streamer {
    pub group: Ref<Group>,
    pub period_ns: u64,
    /// The end of the last report that was read or dropped.
    pub read_until_ns: Mutex<u64>,
}

impl Kind for Streamer {
    type Opaque = _zet_metric_streamer_handle_t;
    const NAME: &str = "metric streamer";
}

impl Streamer {
    /// Also tells whether older reports were dropped.
    pub fn read(&self, at_most: u64) -> (Vec<Report>, bool) {
        let mut until = lock(&self.read_until_ns);
        let due = (os::now_ns() - *until) / self.period_ns;
        let dropped = due.saturating_sub(config().metrics.buffer);
        *until += dropped * self.period_ns;
        let next = |_| {
            *until += self.period_ns;
            self.group.report(*until - self.period_ns, *until)
        };
        ((0..at_most.min(due - dropped)).map(next).collect(), dropped > 0)
    }
}

pub struct QueryPool {
    pub group: Ref<Group>,
    pub count: u32,
}

impl Kind for QueryPool {
    type Opaque = _zet_metric_query_pool_handle_t;
    const NAME: &str = "metric query pool";
}

pub struct Query {
    pub group: Ref<Group>,
    /// Its latest begin and end. Each run overwrites them.
    pub times_ns: Mutex<[Option<u64>; 2]>,
}

impl Kind for Query {
    type Opaque = _zet_metric_query_handle_t;
    const NAME: &str = "metric query";
}

impl Query {
    pub fn mark(&self, is_end: bool) {
        let (mut times, now) = (lock(&self.times_ns), Some(os::now_ns()));
        *times = if is_end { [times[0], now] } else { [now, None] };
    }

    pub fn report(&self) -> Option<Report> {
        let [begin, end] = *lock(&self.times_ns);
        Some(self.group.report(begin?, end?))
    }
}
