//! Puts the timeline on a clock of the system, so that it lines up with other traces.

use super::messages::{BOOTTIME, Clock, ClockSnapshot, MONOTONIC_RAW, REALTIME};
use crate::model::timeline::Timeline;
use crate::model::{Process, Time};

/// Closer ones would add only the noise of reading the clocks.
const SNAPSHOT_GAP_NANOS: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct Axis {
    pub clock: u32,
    /// What that clock read at [`Time`] zero.
    origin: i64,
}

impl Axis {
    /// The clock that the reader's times run by, so that converting changes no duration.
    pub fn of(first: &Process) -> Self {
        match first.shown_host().and(first.unix_nanos(Time(0))) {
            Some(origin) => Self { clock: REALTIME, origin },
            None => Self { clock: MONOTONIC_RAW, origin: -first.time_of_raw(0).0 },
        }
    }

    #[inline]
    pub fn timestamp(self, time: Time) -> u64 {
        self.origin.max(0) as u64 + time.since(Time(0))
    }

    /// Of several hosts, only the calendar is common.
    pub fn snapshots(self, timeline: &Timeline) -> Vec<ClockSnapshot> {
        let snapshot = |clocks: &[(u32, u64)]| ClockSnapshot {
            clocks: clocks
                .iter()
                .map(|&(clock_id, timestamp)| Clock { clock_id, timestamp })
                .collect(),
            primary_trace_clock: self.clock,
        };
        if self.clock == REALTIME {
            return vec![snapshot(&[(REALTIME, self.timestamp(Time(0)))])];
        }
        let processes = timeline.processes().filter(|&it| Self::of(it).origin == self.origin);
        let mut pairs = Vec::from_iter(processes.flat_map(|it| &it.definitions().clock_pairs));
        pairs.sort_by_key(|pair| pair.monotonic_raw);
        pairs.dedup_by(|later, earlier| {
            later.monotonic_raw.0 - earlier.monotonic_raw.0 < SNAPSHOT_GAP_NANOS
                || later.boottime_ns <= earlier.boottime_ns
        });
        let snapshots = pairs.into_iter().map(|pair| {
            let raw = pair.monotonic_raw.0;
            snapshot(&[
                (MONOTONIC_RAW, raw),
                (BOOTTIME, pair.boottime_ns),
                (REALTIME, pair.unix_ns),
            ])
        });
        snapshots.collect()
    }
}
