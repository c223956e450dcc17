//! The tracks of a process's device queues, and the commands on them.

mod parts;

use std::collections::BTreeMap;

use xputrace_format::npu::{Part, PartKind};
use xputrace_format::{Moment, QueueId, Value, Work};

use super::lanes::Lanes;
use super::{Coverage, Extent, Ids, Item, Slice, Threads, Track};
use crate::model::{DeviceCommand, Outcome, Placement, Process, Time};

/// Each queue gets this many ids at a time, since viewers order tracks by id.
const IDS_AT_ONCE: usize = 16;

pub struct Queues<'a> {
    process: &'a Process,
    threads: &'a Threads,
    coverage: &'a Coverage,
    ids: &'a mut Ids,
    queues: BTreeMap<QueueId, Queue>,
}

#[derive(Default)]
struct Queue {
    lanes: Lanes,
    part_lanes: BTreeMap<PartKind, Lanes>,
    tids: BTreeMap<Row, u32>,
    spare_tids: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Row {
    Lane(usize),
    /// The host's bounds on commands that have no stamps.
    Bounded(usize),
    Part(PartKind, usize),
    /// Marks, at the time of their submission, the commands that cannot be drawn.
    NotTimed,
}

impl<'a> Queues<'a> {
    pub fn new(
        process: &'a Process,
        threads: &'a Threads,
        coverage: &'a Coverage,
        ids: &'a mut Ids,
    ) -> Self {
        Self { process, threads, coverage, ids, queues: BTreeMap::new() }
    }

    pub fn add(&mut self, found: &DeviceCommand, parts: &[Part], put: &mut impl FnMut(Item)) {
        let (command, (name, _)) = (found.command, self.process.label(found.command.label));
        let mut details = Vec::with_capacity(16);
        details.push(("queue", Value::Unsigned(command.queue.0.into())));
        details.push(("sequence", Value::Unsigned(command.sequence)));
        describe_work(found.work, &mut details);
        super::facts::describe_command(self.process, found, &mut details);
        if let Some(end) = found.ended_by {
            let start = self.process.time(command.submitted_by.at);
            details.push(("timing", Value::Named("bounded by the host")));
            let slice = self.add_timed(found, start, end.since(start), &details, put);
            return self.add_parts(parts, slice, put);
        }
        let category = match found.outcome {
            Outcome::Timed { duration, placement: Some(placement) } => {
                describe_stages(placement, &mut details);
                let slice = self.add_timed(found, placement.start, duration, &details, put);
                return self.add_parts(parts, slice, put);
            }
            Outcome::Timed { duration, placement: None } => {
                details.push(("duration_ns", Value::Unsigned(duration)));
                "unplaced"
            }
            Outcome::Untimed(reason) => {
                details.push(("reason", Value::Named(reason.explanation())));
                "untimed"
            }
            Outcome::Pending => "pending",
        };
        let track = self.track(command.queue, Row::NotTimed, put);
        put(Item::Slice(Slice {
            track,
            category,
            name: &format!("{name} ({category})"),
            start: self.process.time(command.submitted_by.at),
            extent: Extent::Instant,
            details: &details,
        }));
    }

    fn add_timed(
        &mut self,
        found: &DeviceCommand,
        start: Time,
        duration: u64,
        details: &[(&str, Value)],
        put: &mut impl FnMut(Item),
    ) -> (Track, Time, u64) {
        let command = found.command;
        let lane = self.queues.entry(command.queue).or_default().lanes.place(start, duration);
        let track = self.track(
            command.queue,
            found.ended_by.map_or(Row::Lane(lane), |_| Row::Bounded(lane)),
            put,
        );
        put(Item::Slice(Slice {
            track,
            category: "device",
            name: self.process.label(command.label).0,
            start,
            extent: Extent::Nanos(duration),
            details,
        }));
        for (name, call) in [("append", found.appended_by), ("submit", Some(command.submitted_by))]
        {
            if let Some(from) =
                call.and_then(|call| self.place_of(call)).filter(|from| from.1 <= start)
            {
                put(Item::Flow { id: self.ids.flow(), name, from, to: (track, start) });
            }
        }
        (track, start, duration)
    }

    /// `None` if the call was lost.
    fn place_of(&self, Moment { thread, at }: Moment) -> Option<(Track, Time)> {
        let time = self.process.time(at);
        (self.coverage.includes(thread, time)).then(|| (self.threads.track(thread), time))
    }

    /// Names the track at its first use.
    fn track(&mut self, id: QueueId, row: Row, put: &mut impl FnMut(Item)) -> Track {
        let (pid, queue) = (self.threads.pid, self.queues.entry(id).or_default());
        let tid = *queue.tids.entry(row).or_insert_with(|| {
            if queue.spare_tids.is_empty() {
                queue.spare_tids.extend((0..IDS_AT_ONCE).map(|_| self.ids.invent()));
            }
            let tid = queue.spare_tids.remove(0);
            put(Item::Track {
                track: Track { pid, tid },
                name: &track_name(self.process, id, row),
            });
            tid
        });
        Track { pid, tid }
    }
}

fn track_name(process: &Process, id: QueueId, row: Row) -> String {
    let queue = process.definitions().queues.get(&id);
    let kind = queue.map_or("queue", |queue| &queue.kind);
    let device = process.device_of(id).map_or("unknown device", |device| &device.name);
    let row = match row {
        Row::Lane(0) => String::new(),
        Row::Lane(lane) => format!(", lane {}", lane + 1),
        Row::Bounded(0) => ", bounded by the host".into(),
        Row::Bounded(lane) => format!(", bounded by the host, lane {}", lane + 1),
        Row::Part(kind, 0) => format!(", {}", parts::kind_name(kind)),
        Row::Part(kind, lane) => format!(", {} {}", parts::kind_name(kind), lane + 1),
        Row::NotTimed => ", not timed".into(),
    };
    // Viewers cut long names short, and devices have long names.
    format!("{kind} {}{row}: {device}", id.0)
}

fn describe_work(work: Work, details: &mut Vec<(&str, Value)>) {
    for (name, size) in [("global_size", work.global_size), ("group_size", work.group_size)] {
        if size[0] > 0 {
            details
                .push((name, Value::List { items: size.map(Value::Unsigned).into(), omitted: 0 }));
        }
    }
    if work.bytes > 0 {
        details.push(("bytes", Value::Unsigned(work.bytes)));
    }
}

fn describe_stages(placement: Placement, details: &mut Vec<(&str, Value)>) {
    for (name, time) in [("queued_ns", placement.queued), ("submitted_ns", placement.submitted)] {
        details.extend(time.map(|time| (name, Value::Signed(time.0))));
    }
}
