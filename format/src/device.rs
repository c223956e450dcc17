//! Device records: what was handed to a device, and when it ran.
//!
//! Every command gets a `Submitted` record from the thread that submits it, and later one
//! `Finished` or `Untimed` record. A command with neither was still pending when the trace ended.
//! The later record repeats what the first one said, so it can be read alone.

use serde::{Deserialize, Serialize};

use crate::columns::Table;
use crate::media::Operation;
use crate::npu::{Bounded, Part};
use crate::{DeviceId, DeviceTicks, HostNanos, HostTicks, LabelId, Malformed, QueueId, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceRecord {
    Submitted(Command),
    Finished(Finished),
    Untimed(Command, UntimedReason),
    /// Stored as `Untimed`, with further columns.
    Bounded(Bounded),
    /// Submitted, and only counted. It has no other record, and [`Command::NO_SEQUENCE`].
    Unsampled(Command, Work),
    Part(Part),
    ClockSync(ClockSync),
    Checksum(Checksum),
    Media(Operation),
}

/// The start of a call, which identifies it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Moment {
    pub thread: ThreadId,
    pub at: HostTicks,
}

/// One execution of a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub queue: QueueId,
    /// Counts the queue's commands from zero.
    pub sequence: u64,
    pub label: LabelId,
    pub submitted_by: Moment,
}

/// How much a command had to do. Zero means not known, or not applicable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Work {
    /// In work items.
    pub global_size: [u64; 3],
    pub group_size: [u64; 3],
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Finished {
    pub command: Command,
    pub work: Work,
    pub start: DeviceTicks,
    pub end: DeviceTicks,
    /// A time at which the command was known to have ended.
    pub seen: HostTicks,
    /// OpenCL only.
    pub stages: Option<Stages>,
    /// The call that put the command in a Level Zero list, unless that call also submitted it.
    pub appended_by: Option<Moment>,
}

/// `queued` lies within the submitting call, which ties the device's clock to the host's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stages {
    pub queued: DeviceTicks,
    pub submitted: DeviceTicks,
    /// Or a later time, if the driver may have put the stamp off.
    pub call_end: HostTicks,
}

/// What a transfer brought to the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checksum {
    pub submitted_by: Moment,
    /// Orders the commands that one call submitted.
    pub sequence: u64,
    pub label: LabelId,
    pub bytes: u64,
    /// XXH3. `None` if the memory could not be read, or might have held something else.
    pub hash: Option<u64>,
}

/// The device's counter read `ticks` at some time between `before` and `after`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClockSync {
    pub device: DeviceId,
    pub ticks: DeviceTicks,
    pub before: HostTicks,
    pub after: HostTicks,
    /// The driver's own word for that time. Not every driver uses the clock that it should.
    pub driver_host_time: HostNanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum UntimedReason {
    /// A reason that a later release added.
    Other = 0,
    /// The command ended with an error.
    Failed = 1,
    /// The driver gave no timestamps, or impossible ones.
    NoStamps = 2,
    /// Timing it would have changed what the program does.
    WouldInterfere = 3,
    /// The program erased the timestamps before they could be read.
    Overwritten = 4,
}

const SUBMITTED: u32 = 1;
const UNTIMED: u32 = 2;
const CLOCK_SYNC: u32 = 3;
/// Finished rows: duration, two more spans, the call's length, then columns that change slowly.
const FINISHED_WITH_STAGES: u32 = 4;
/// Finished rows: duration, then columns that change slowly.
const FINISHED: u32 = 5;
const CHECKSUM: u32 = 24;
const PART: u32 = 16;
const MEDIA_SUBMITTED: u32 = 48;
const MEDIA_ENDED: u32 = 49;
const UNSAMPLED: u32 = 40;

/// The number of leading columns that hold spans, which differences would only make noisier.
pub(crate) fn plain_columns(kind: u32) -> usize {
    match kind {
        PART => 5,
        FINISHED_WITH_STAGES => 4,
        FINISHED | CLOCK_SYNC | CHECKSUM => 1,
        _ => 0,
    }
}

impl Moment {
    /// No thread has the id zero.
    fn from_words(thread: u64, at: u64) -> Option<Self> {
        (thread != 0).then_some(Self { thread: ThreadId(thread as u32), at: HostTicks(at) })
    }
}

impl Command {
    pub const NO_SEQUENCE: u64 = u64::MAX;

    /// Its sequence, if it has one.
    pub fn place(self) -> Option<u64> {
        (self.sequence != Self::NO_SEQUENCE).then_some(self.sequence)
    }

    fn to_words(self) -> [u64; 5] {
        let Moment { thread, at } = self.submitted_by;
        [self.queue.0.into(), self.sequence, self.label.0.into(), thread.0.into(), at.0]
    }

    fn from_words([queue, sequence, label, thread, at]: [u64; 5]) -> Self {
        Self {
            queue: QueueId(queue as u32),
            sequence,
            label: LabelId(label as u32),
            submitted_by: Moment { thread: ThreadId(thread as u32), at: HostTicks(at) },
        }
    }
}

impl Work {
    fn to_words(self) -> [u64; 7] {
        let ([x, y, z], [gx, gy, gz]) = (self.global_size, self.group_size);
        [x, y, z, gx, gy, gz, self.bytes]
    }

    fn from_words([x, y, z, gx, gy, gz, bytes]: [u64; 7]) -> Self {
        Self { global_size: [x, y, z], group_size: [gx, gy, gz], bytes }
    }
}

impl DeviceRecord {
    /// Hands the row's words to `put`, piece by piece, and returns its kind.
    #[inline(always)]
    pub fn write_row(&self, mut put: impl FnMut(&[u64])) -> u32 {
        match *self {
            Self::Submitted(command) => {
                put(&command.to_words());
                SUBMITTED
            }
            Self::Untimed(command, reason) => {
                put(&command.to_words());
                put(&[reason as u64]);
                UNTIMED
            }
            Self::Bounded(Bounded { command, reason, seen, appended_by }) => {
                let append = appended_by.unwrap_or_default();
                put(&command.to_words());
                put(&[reason as u64, seen.0, append.thread.0.into(), append.at.0]);
                UNTIMED
            }
            Self::Media(operation @ Operation { end: None, .. }) => {
                put(&operation.to_words()[..Operation::SUBMISSION_WORDS]);
                MEDIA_SUBMITTED
            }
            Self::Media(operation) => {
                put(&operation.to_words());
                MEDIA_ENDED
            }
            Self::Unsampled(command, work) => {
                put(&command.to_words());
                put(&work.to_words());
                UNSAMPLED
            }
            Self::Part(part) => {
                put(&part.to_words());
                PART
            }
            Self::ClockSync(sync) => {
                let width = sync.after.0.wrapping_sub(sync.before.0);
                put(&[width, sync.device.0.into(), sync.ticks.0, sync.before.0]);
                put(&[sync.driver_host_time.0]);
                CLOCK_SYNC
            }
            Self::Checksum(Checksum { submitted_by: call, sequence, label, bytes, hash }) => {
                put(&[hash.unwrap_or(0), hash.is_some().into(), call.thread.0.into(), call.at.0]);
                put(&[sequence, label.0.into(), bytes]);
                CHECKSUM
            }
            Self::Finished(finished) => finished.write_row(put),
        }
    }

    /// `None` for a kind that a later release added. Columns that it added are ignored.
    #[inline(always)]
    pub(crate) fn from_row(kind: u32, mut row: &[u64]) -> Option<Self> {
        let row = &mut row;
        Some(match kind {
            SUBMITTED => Self::Submitted(Command::from_words(take(row)?)),
            UNTIMED => {
                use UntimedReason::*;
                let (command, [code]) = (Command::from_words(take(row)?), take(row)?);
                let known = [Failed, NoStamps, WouldInterfere, Overwritten];
                let reason = known.into_iter().find(|&reason| reason as u64 == code);
                let reason = reason.unwrap_or(Other);
                take(row).map_or(Self::Untimed(command, reason), |[seen, thread, at]| {
                    let (seen, appended_by) = (HostTicks(seen), Moment::from_words(thread, at));
                    Self::Bounded(Bounded { command, reason, seen, appended_by })
                })
            }
            MEDIA_SUBMITTED => Self::Media(Operation::from_words(take(row)?, None)),
            MEDIA_ENDED => Self::Media(Operation::from_words(take(row)?, Some(take(row)?))),
            UNSAMPLED => {
                Self::Unsampled(Command::from_words(take(row)?), Work::from_words(take(row)?))
            }
            PART => Self::Part(Part::from_words(take(row)?)),
            CLOCK_SYNC => {
                let [width, device, ticks, before, driver_host_time] = take(row)?;
                Self::ClockSync(ClockSync {
                    device: DeviceId(device as u32),
                    ticks: DeviceTicks(ticks),
                    before: HostTicks(before),
                    after: HostTicks(before.wrapping_add(width)),
                    driver_host_time: HostNanos(driver_host_time),
                })
            }
            CHECKSUM => {
                let [hash, has_hash, thread, at, sequence, label, bytes] = take(row)?;
                Self::Checksum(Checksum {
                    submitted_by: Moment::from_words(thread, at).unwrap_or_default(),
                    sequence,
                    label: LabelId(label as u32),
                    bytes,
                    hash: (has_hash != 0).then_some(hash),
                })
            }
            FINISHED | FINISHED_WITH_STAGES => Self::Finished(Finished::from_row(kind, row)?),
            _ => return None,
        })
    }
}

impl Finished {
    #[inline(always)]
    fn write_row(&self, mut put: impl FnMut(&[u64])) -> u32 {
        let duration = self.end.0.wrapping_sub(self.start.0);
        let kind = match self.stages {
            Some(Stages { queued, submitted, call_end }) => {
                put(&[
                    duration,
                    self.start.0.wrapping_sub(submitted.0),
                    submitted.0.wrapping_sub(queued.0),
                    call_end.0.wrapping_sub(self.command.submitted_by.at.0),
                    queued.0,
                ]);
                FINISHED_WITH_STAGES
            }
            None => {
                let append = self.appended_by.unwrap_or_default();
                put(&[duration, self.start.0, append.thread.0.into(), append.at.0]);
                FINISHED
            }
        };
        put(&self.command.to_words());
        put(&self.work.to_words());
        put(&[self.seen.0]);
        kind
    }

    #[inline(always)]
    fn from_row(kind: u32, row: &mut &[u64]) -> Option<Self> {
        let mut finished = Self::default();
        let [duration] = take(row)?;
        if kind == FINISHED_WITH_STAGES {
            let [until_start, until_submitted, call_length, queued] = take(row)?;
            finished.command = Command::from_words(take(row)?);
            let submitted = queued.wrapping_add(until_submitted);
            finished.start = DeviceTicks(submitted.wrapping_add(until_start));
            finished.stages = Some(Stages {
                queued: DeviceTicks(queued),
                submitted: DeviceTicks(submitted),
                call_end: HostTicks(finished.command.submitted_by.at.0.wrapping_add(call_length)),
            });
        } else {
            let [start, thread, at] = take(row)?;
            finished.command = Command::from_words(take(row)?);
            finished.start = DeviceTicks(start);
            finished.appended_by = Moment::from_words(thread, at);
        }
        finished.end = DeviceTicks(finished.start.0.wrapping_add(duration));
        finished.work = Work::from_words(take(row)?);
        finished.seen = HostTicks(take::<1>(row)?[0]);
        Some(finished)
    }
}

/// The device records of one chunk.
#[derive(Default)]
pub struct DeviceRecords {
    table: Table,
    next: usize,
}

impl DeviceRecords {
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        Ok(Self { table: Table::decode(bytes, false)?, next: 0 })
    }

    /// The rows that it skips as an iterator.
    pub fn counter_rows(&self) -> impl Iterator<Item = crate::counters::Row> {
        let rows = (0..self.table.len()).map(|index| self.table.row(index));
        rows.filter_map(|(shape, row)| crate::counters::Row::from_words(shape.kind, row))
    }
}

impl Iterator for DeviceRecords {
    type Item = DeviceRecord;

    // A record is large, so it should be built where it is used.
    #[inline(always)]
    fn next(&mut self) -> Option<DeviceRecord> {
        while self.next < self.table.len() {
            let (shape, row) = self.table.row(self.next);
            self.next += 1;
            if let Some(record) = DeviceRecord::from_row(shape.kind, row) {
                return Some(record);
            }
        }
        None
    }
}

#[inline(always)]
fn take<const N: usize>(row: &mut &[u64]) -> Option<[u64; N]> {
    let (first, rest) = row.split_first_chunk()?;
    *row = rest;
    Some(*first)
}
