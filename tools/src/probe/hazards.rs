//! Small programs that each do something which has made tracers lose or mistime device work. They
//! read their own times, for `doctor` to hold the trace against.

mod level_zero;
mod opencl;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Api, Device, Kind};
use crate::machine::raw_clock as now;

const ITEMS: usize = 1 << 14;
const BYTES: usize = ITEMS * size_of::<f32>();
const PAUSE: Duration = Duration::from_millis(25);
const MIN_ROUNDS: usize = 8;
/// More than the 128 that a tracer's event pool once held.
const MANY: usize = 300;
const SEVERAL: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hazard {
    Kernel,
    NpuCopy,
    Drift,
    Burst,
    NoEvents,
    Transfers,
    HeldBack,
    TwoQueues,
    NoBlockingCall,
    OutOfOrder,
    EarlyRelease,
    PoolWithoutStamps,
    ListRunAgain,
    ResetOnDevice,
    SignalledAgain,
    CounterBased,
}

impl Hazard {
    /// Those that apply. The first is the plainest.
    pub fn all(api: Api, device: &Device) -> Vec<Self> {
        use Hazard::*;
        let mut all = vec![Kernel, Burst, NoEvents, Transfers, HeldBack, TwoQueues, NoBlockingCall];
        match api {
            _ if device.kind == Kind::Npu => all = vec![NpuCopy],
            Api::Opencl => all.extend([OutOfOrder, EarlyRelease]),
            Api::LevelZero => {
                all.extend([PoolWithoutStamps, ListRunAgain, ResetOnDevice, SignalledAgain]);
                let extension = "ZE_experimental_event_pool_counter_based";
                all.extend(device.note.extensions.contains_key(extension).then_some(CounterBased));
            }
        }
        all.push(Drift);
        all
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Kernel => "a kernel and the clocks",
            Self::NpuCopy => "a copy and the clocks",
            Self::Drift => "the clocks over a long run",
            Self::Burst => "many launches at once",
            Self::NoEvents => "launches with no event",
            Self::Transfers => "copies and fills",
            Self::HeldBack => "work held back by an event",
            Self::TwoQueues => "two queues",
            Self::NoBlockingCall => "an exit with no blocking call",
            Self::OutOfOrder => "an out-of-order queue",
            Self::EarlyRelease => "objects released before the work ends",
            Self::PoolWithoutStamps => "events made without timestamps",
            Self::ListRunAgain => "a list run again with no wait",
            Self::ResetOnDevice => "an event reset on the device",
            Self::SignalledAgain => "one event signalled again and again",
            Self::CounterBased => "counter-based events",
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub api: Api,
    pub device: usize,
    pub hazard: Hazard,
    /// For how long [`Hazard::Drift`] runs.
    pub follow: Duration,
}

/// What the program itself saw of one kernel, copy or fill.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reading {
    /// It cannot have begun earlier, nor ended later. In the host's raw nanoseconds.
    pub earliest: u64,
    pub latest: u64,
    /// Its start and end in the device's ticks, if the program can know them.
    pub stamps: Option<[u64; 2]>,
}

/// In the order of submission. Empty if the device lacks what the hazard needs.
pub(super) fn provoke(request: &Request) -> Result<Vec<Reading>> {
    match request.api {
        Api::Opencl => opencl::provoke(request),
        Api::LevelZero => level_zero::provoke(request),
    }
}

/// Readings of commands that began after `earliest`, and have ended by now.
fn ended(earliest: u64, stamps: impl IntoIterator<Item = Option<[u64; 2]>>) -> Vec<Reading> {
    let latest = now();
    stamps.into_iter().map(|stamps| Reading { earliest, latest, stamps }).collect()
}

/// Does rounds of one command with pauses between, which ties the two clocks together.
fn paced(request: &Request, mut round: impl FnMut() -> Result<[u64; 2]>) -> Result<Vec<Reading>> {
    let length = if request.hazard == Hazard::Drift { request.follow } else { Duration::ZERO };
    let (start, mut readings) = (Instant::now(), Vec::new());
    while readings.len() < MIN_ROUNDS || start.elapsed() < length {
        sleep(PAUSE);
        let earliest = now();
        readings.extend(ended(earliest, [Some(round()?)]));
    }
    Ok(readings)
}

/// Each launch adds one to every element.
fn check_sums(sums: &[f32], launches: usize) -> Result<()> {
    let has_run = sums.iter().any(|&sum| sum != 0.0);
    ensure!(has_run, "the driver said that the work had ended, but the device executed nothing");
    let wrong = sums.iter().filter(|&&sum| sum != launches as f32).count();
    ensure!(
        wrong == 0,
        "the work was said to have ended, but {wrong} of {ITEMS} results are wrong"
    );
    Ok(())
}
