//! What became of each command that a process handed to a device.
//!
//! The records are read twice: first to fit each device's clock and to learn which commands ended,
//! then to hand the commands out.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;

use serde::Serialize;
use xputrace_format::note::{Category, Device};
use xputrace_format::npu::{Bounded, Part};
use xputrace_format::{
    Checksum, Chunk, Command, DeviceId, DeviceRecord, DeviceRecords, Finished, Moment, QueueId,
    UntimedReason, Work,
};

use super::ahead::read_ahead;
use super::device_clock::{Counter, DeviceClock, Evidence, StageStamps, Stamps};
use super::queue_order::{InSequence, QueueHistory, Sequences};
use super::{BatchReader, Process, Time};

/// One execution of a command.
#[derive(Clone, Copy, Debug)]
pub struct DeviceCommand {
    pub command: Command,
    /// All zero unless it finished, or was not sampled.
    pub work: Work,
    pub appended_by: Option<Moment>,
    pub outcome: Outcome,
    /// With [`Untimed::HostBounded`]: when the host knew that it had ended.
    pub ended_by: Option<Time>,
}

impl DeviceCommand {
    fn outlasts(&self, time: Time) -> bool {
        match self.outcome {
            Outcome::Timed { duration, placement: Some(at) } => at.start.plus(duration) > time,
            outcome => outcome == Outcome::Pending || self.ended_by > Some(time),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Timed {
        /// The device's ticks at their nominal rate, in nanoseconds.
        duration: u64,
        /// `None` if its ticks cannot be related to the host's clock.
        placement: Option<Placement>,
    },
    Untimed(Untimed),
    /// It had not been seen to end when the trace did.
    Pending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub start: Time,
    /// OpenCL's stages, where the driver's stamps for them are credible.
    pub queued: Option<Time>,
    pub submitted: Option<Time>,
}

/// Why a command that ended has no duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Untimed {
    Failed,
    NoStamps,
    WouldInterfere,
    Overwritten,
    MayHaveWrapped,
    UnknownRate,
    HostBounded,
    NotSampled,
    Other,
}

impl Untimed {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Failed => "it failed",
            Self::NoStamps => "the driver gave no usable timestamps",
            Self::WouldInterfere => "timing it would have changed the program",
            Self::Overwritten => "the program erased its timestamps",
            Self::MayHaveWrapped => "it may have outlasted a wrap of the device's counter",
            Self::UnknownRate => "the rate of the device's counter is unknown",
            Self::HostBounded => "only its submission and the host's wait for it were seen",
            Self::NotSampled => "--device-timing passed it over",
            Self::Other => "for a reason that this release does not know",
        }
    }
}

impl From<UntimedReason> for Untimed {
    fn from(reason: UntimedReason) -> Self {
        match reason {
            UntimedReason::Failed => Self::Failed,
            UntimedReason::NoStamps => Self::NoStamps,
            UntimedReason::WouldInterfere => Self::WouldInterfere,
            UntimedReason::Overwritten => Self::Overwritten,
            UntimedReason::Other => Self::Other,
        }
    }
}

#[derive(Clone, Copy)]
enum Ending {
    Finished(Finished),
    Untimed(Command, UntimedReason),
    Bounded(Bounded),
}

/// How far beyond a range evidence about clocks is gathered, at the first try and the second.
const FITTING_MARGINS_NANOS: [i64; 2] = [100_000_000, 10_000_000_000];

struct Survey {
    /// Some commands cannot be placed.
    lacks_clock: bool,
    has_checksums: bool,
    clocks: BTreeMap<DeviceId, DeviceClock>,
    queues: BTreeMap<QueueId, (InSequence<Ending>, QueueHistory)>,
}

impl Process {
    /// The commands of a queue that ended come in the order of their submission.
    pub fn for_each_device_command<E>(
        &self,
        mut visit: impl FnMut(DeviceCommand) -> Result<(), E>,
    ) -> Result<(), E> {
        self.for_each_command_with_parts(|command, _| visit(command))
    }

    /// The same, with the layers and tasks of each NPU inference that has them.
    pub fn for_each_command_with_parts<E>(
        &self,
        visit: impl FnMut(DeviceCommand, &[Part]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.for_each_command_around(None, visit)
    }

    /// The same, for those that were under way in the range and for some others. It reads little
    /// more than the range, and fits the clocks to what it reads.
    pub fn for_each_command_around<E>(
        &self,
        range: Option<(Time, Time)>,
        mut visit: impl FnMut(DeviceCommand, &[Part]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (chunks, Survey { clocks, mut queues, .. }) = self.survey_around(range);
        let parts = RefCell::new(BTreeMap::<_, Vec<Part>>::new());
        let since = self.definitions().discarded_until().unwrap_or_default();
        let mut visit = |found: DeviceCommand| {
            let own = parts.borrow_mut().remove(&(found.command.queue, found.command.sequence));
            if found.command.submitted_by.at < since && !found.outlasts(self.time(since)) {
                return Ok(());
            }
            visit(found, &own.unwrap_or_default())
        };
        self.for_each_record(&chunks, |record| {
            let (command, ending) = match record {
                // Its end may have been discarded. If it has none, the last segment lists it.
                DeviceRecord::Submitted(command) if command.submitted_by.at < since => {
                    return Ok(());
                }
                DeviceRecord::Submitted(command) => (command, None),
                DeviceRecord::Unsampled(command, work) => {
                    let counted = without_times(command, Outcome::Untimed(Untimed::NotSampled));
                    return visit(DeviceCommand { work, ..counted });
                }
                DeviceRecord::Finished(finished) => {
                    (finished.command, Some(Ending::Finished(finished)))
                }
                DeviceRecord::Untimed(command, why) => {
                    (command, Some(Ending::Untimed(command, why)))
                }
                DeviceRecord::Bounded(bounded) => (bounded.command, Some(Ending::Bounded(bounded))),
                DeviceRecord::Part(part) => {
                    parts.borrow_mut().entry((part.queue, part.sequence)).or_default().push(part);
                    return Ok(());
                }
                DeviceRecord::ClockSync(_) | DeviceRecord::Checksum(_) | DeviceRecord::Media(_) => {
                    return Ok(());
                }
            };
            match (queues.get_mut(&command.queue), ending) {
                (Some((order, history)), Some(ending)) => {
                    let mut due = order.push(command.sequence, ending);
                    while let Some(ending) = due.take().or_else(|| order.pop_ready()) {
                        visit(self.resolve(ending, &clocks, history))?;
                    }
                }
                (Some((order, _)), None) if order.expects(command.sequence) => {}
                _ if !self.is_within(range, command.submitted_by) => {}
                _ => visit(without_times(command, Outcome::Pending))?,
            }
            Ok(())
        })?;
        for &command in
            self.definitions().segments.values().rev().take(1).flat_map(|it| &it.pending)
        {
            let has_end =
                queues.get(&command.queue).is_some_and(|it| it.0.expects(command.sequence));
            if command.submitted_by.at < since
                && !has_end
                && self.is_within(range, command.submitted_by)
            {
                visit(without_times(command, Outcome::Pending))?;
            }
        }
        for (order, history) in queues.values_mut() {
            while let Some(ending) = order.pop() {
                visit(self.resolve(ending, &clocks, history))?;
            }
        }
        Ok(())
    }

    /// In no particular order. It reads nothing if an earlier reading has shown that there are none.
    pub fn checksums(&self) -> impl Iterator<Item = Checksum> {
        let records = (!self.findings.lock().lacks_checksums).then(|| self.device_records(None));
        records.into_iter().flatten().filter_map(|record| match record {
            DeviceRecord::Checksum(checksum) => Some(checksum),
            _ => None,
        })
    }

    pub(super) fn device_clocks(&self) -> BTreeMap<DeviceId, DeviceClock> {
        self.survey_around(None).1.clocks
    }

    pub(super) fn device_records(
        &self,
        range: Option<(Time, Time)>,
    ) -> impl Iterator<Item = DeviceRecord> {
        let mut reader = BatchReader::default();
        let chunks = self.device_chunks(range).into_iter();
        chunks.flat_map(move |chunk| self.records_in(chunk, &mut reader))
    }

    #[inline]
    fn for_each_record<E>(
        &self,
        chunks: &[&Chunk],
        mut visit: impl FnMut(DeviceRecord) -> Result<(), E>,
    ) -> Result<(), E> {
        let read = |reader: &mut _, chunk: &&Chunk| self.records_in(chunk, reader);
        read_ahead(chunks, read, |all| {
            // Unlike `flatten`, this is inlined, which saves copying each record twice.
            for records in all {
                for record in records {
                    visit(record)?;
                }
            }
            Ok(())
        })
    }

    fn records_in<'t>(&'t self, chunk: &Chunk, reader: &mut BatchReader<'t>) -> DeviceRecords {
        crate::progress::advance();
        self.findings.or_empty(chunk, reader.with(self, |reader| reader.device_records(chunk)))
    }

    /// Gives the chunks of the range too. It looks further afield until each clock has a fit.
    fn survey_around(&self, range: Option<(Time, Time)>) -> (Vec<&Chunk>, Survey) {
        for margin in FITTING_MARGINS_NANOS.into_iter().filter(|_| range.is_some()) {
            let widened =
                |(from, to): (Time, Time)| (Time(from.0 - margin), to.plus(margin as u64));
            let chunks = self.device_chunks(range.map(widened));
            crate::progress::expect(2 * chunks.len());
            let survey = self.survey(&chunks);
            if !survey.lacks_clock {
                return (chunks, survey);
            }
        }
        let chunks = self.device_chunks(None);
        let survey = self.survey(&chunks);
        self.findings.lock().lacks_checksums = !survey.has_checksums;
        (chunks, survey)
    }

    fn survey(&self, chunks: &[&Chunk]) -> Survey {
        let devices = self.definitions().devices.values();
        let mut evidence: BTreeMap<_, _> = devices
            .filter(|_| self.has_times())
            .filter_map(|device| Some((device.id, Evidence::new(counter_of(device)?))))
            .collect();
        let mut ended = BTreeMap::<_, Sequences>::new();
        let (mut has_checksums, mut timed) = (false, Vec::new());
        let mut note_end = |Command { queue, sequence, .. }| {
            ended.entry(queue).or_default().insert(sequence);
        };
        let is_npus = |category| matches!(category, Category::Inference | Category::GraphSetup);
        let has_npu = self.definitions().labels.values().any(|label| is_npus(label.category));
        let Ok(()) = self.for_each_record(chunks, |record| {
            match record {
                DeviceRecord::Submitted(_)
                | DeviceRecord::Unsampled(..)
                | DeviceRecord::Part(_)
                | DeviceRecord::Media(_) => {}
                DeviceRecord::Checksum(_) => has_checksums = true,
                DeviceRecord::Bounded(bounded) => note_end(bounded.command),
                DeviceRecord::Untimed(command, _) => note_end(command),
                DeviceRecord::Finished(finished) => {
                    note_end(finished.command);
                    if let Some(device) = self.device_of(finished.command.queue)
                        && let Some(evidence) = evidence.get_mut(&device.id)
                    {
                        if !timed.contains(&device.id) {
                            timed.push(device.id);
                        }
                        // Other commands cannot be unwrapped without a sync.
                        if finished.stages.is_some()
                            || has_npu && is_npus(self.label(finished.command.label).1)
                        {
                            evidence.add_bounds(&self.stamps(&finished));
                        }
                    }
                }
                DeviceRecord::ClockSync(sync) => {
                    if let Some(evidence) = evidence.get_mut(&sync.device) {
                        let (before, after) = (self.time(sync.before), self.time(sync.after));
                        let driver = self.time_of_raw(sync.driver_host_time.0);
                        evidence.add_sync(sync.ticks, before, after, driver);
                    }
                }
            }
            Ok::<_, Infallible>(())
        });
        // The reading that follows counts them again.
        self.findings.lock().unplaced_commands.clear();
        let fit = |(device, evidence): (_, Evidence)| Some((device, evidence.fit()?));
        let clocks = BTreeMap::from_iter(evidence.into_iter().filter_map(fit));
        Survey {
            lacks_clock: timed.iter().any(|device| !clocks.contains_key(device)),
            has_checksums,
            clocks,
            queues: (ended.into_iter())
                .map(|(queue, ended)| (queue, (InSequence::new(ended), QueueHistory::default())))
                .collect(),
        }
    }

    fn stamps(&self, finished: &Finished) -> Stamps {
        Stamps {
            start: finished.start,
            end: finished.end,
            submitted: self.time(finished.command.submitted_by.at),
            seen: self.time(finished.seen),
            stages: finished.stages.map(|stages| StageStamps {
                queued: stages.queued,
                submitted: stages.submitted,
                call_end: self.time(stages.call_end),
            }),
        }
    }

    fn resolve(
        &self,
        ending: Ending,
        clocks: &BTreeMap<DeviceId, DeviceClock>,
        history: &mut QueueHistory,
    ) -> DeviceCommand {
        let finished = match ending {
            Ending::Finished(finished) => finished,
            Ending::Untimed(command, why) => {
                return without_times(command, Outcome::Untimed(why.into()));
            }
            Ending::Bounded(Bounded { command, seen, appended_by, .. }) => {
                let untimed = without_times(command, Outcome::Untimed(Untimed::HostBounded));
                let ended_by = self.has_times().then(|| self.time(seen));
                return DeviceCommand { appended_by, ended_by, ..untimed };
            }
        };
        let mut time = || {
            let device = self.device_of(finished.command.queue);
            let (device, counter) =
                (device.zip(device.and_then(counter_of))).ok_or(Untimed::UnknownRate)?;
            let clock = clocks.get(&device.id);
            let (duration, placement) = history.time(&self.stamps(&finished), counter, clock)?;
            if placement.is_none() {
                let unplaced = &mut self.findings.lock().unplaced_commands;
                *unplaced.entry(device.id).or_default() += 1;
            }
            Ok(Outcome::Timed { duration, placement })
        };
        DeviceCommand {
            command: finished.command,
            work: finished.work,
            appended_by: finished.appended_by,
            outcome: time().unwrap_or_else(Outcome::Untimed),
            ended_by: None,
        }
    }
}

fn counter_of(device: &Device) -> Option<Counter> {
    Counter::new(device.ticks_per_second, device.valid_bits)
}

fn without_times(command: Command, outcome: Outcome) -> DeviceCommand {
    DeviceCommand { command, work: Work::default(), appended_by: None, outcome, ended_by: None }
}
