//! The tracks of a process's device queues, and the commands on them.

mod parts;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use xputrace_format::npu::{Part, PartKind};
use xputrace_format::{LabelId, QueueId, Value, Work};

use super::calls::Calls;
use super::gauge::Gauge;
use super::lanes::Lanes;
use super::{Canvas, Detail, Extent, Place, Slice, Track};
use crate::model::facts::bytes_per_second;
use crate::model::{DeviceCommand, Outcome, Placement, Process, Time};

const MAX_LOOKS: usize = 1 << 12;

pub fn draw(canvas: &mut Canvas, calls: &mut Calls) {
    let (process, output) = (canvas.process, canvas.output);
    let (queues, looks, details) = Default::default();
    let mut own =
        Queues { process, canvas, queues, looks, details, has_all: !process.omits().device_times };
    // The error is the output's to report.
    let _ = process.for_each_command_around(own.canvas.selection.range(), |command, parts| {
        own.add(&command, parts, calls);
        output.is_open().then_some(()).ok_or(())
    });
    for queue in own.queues.values_mut() {
        queue.draw_counters(Time(i64::MAX), own.canvas);
    }
}

struct Queues<'a, 'c> {
    process: &'a Process,
    canvas: &'a mut Canvas<'c>,
    queues: BTreeMap<QueueId, Queue>,
    /// What the executions of a command share, unless it is filtered out.
    looks: FxHashMap<(QueueId, LabelId, Work), Option<Look>>,
    /// If not, nothing tells how full a queue was, or which command ended a wait.
    has_all: bool,
    details: Vec<Detail<'static>>,
}

struct Look {
    spelled: Vec<u8>,
    is_copy: bool,
}

struct Queue {
    lanes: Lanes,
    part_lanes: BTreeMap<PartKind, Lanes>,
    tracks: BTreeMap<Row, Track>,
    /// Commands from their submission to their end.
    depth: Gauge,
    bandwidth: Gauge,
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

impl Queue {
    fn new(id: QueueId, canvas: &mut Canvas) -> Self {
        let (device, name) = (device_track(id, canvas), row_name(canvas.process, id, Row::Lane(0)));
        let mut gauge = |what, unit| {
            let order = id.0.saturating_mul(2) | 1;
            Gauge::new(canvas.counter(Some(device), order, format!("{name}, {what}"), unit))
        };
        Self {
            depth: gauge("depth", "timed commands"),
            bandwidth: gauge("bandwidth", "bytes/s"),
            lanes: Lanes::default(),
            part_lanes: BTreeMap::new(),
            tracks: [(Row::Lane(0), new_row(id, Row::Lane(0), canvas))].into(),
        }
    }

    fn draw_counters(&mut self, until: Time, canvas: &mut Canvas) {
        self.depth.draw_until(until, canvas);
        self.bandwidth.draw_until(until, canvas);
    }
}

impl Queues<'_, '_> {
    fn add(&mut self, found: &DeviceCommand, parts: &[Part], calls: &mut Calls) {
        let submitted = self.process.time(found.command.submitted_by.at);
        let (category, why) = match (found.ended_by, found.outcome) {
            (Some(end), _) => return self.add_timed(found, submitted, end, parts, calls),
            (_, Outcome::Timed { duration, placement: Some(Placement { start, .. }) }) => {
                return self.add_timed(found, start, start.plus(duration), parts, calls);
            }
            (_, Outcome::Timed { duration, placement: None }) => {
                ("unplaced", Some(("duration_ns", Value::Unsigned(duration))))
            }
            (_, Outcome::Untimed(reason)) => {
                ("untimed", Some(("reason", Value::Named(reason.explanation()))))
            }
            (_, Outcome::Pending) => ("pending", None),
        };
        if !self.canvas.selection.admits_command_api(
            self.process,
            found.command.queue,
            found.command.label,
        ) {
            return;
        }
        let mut details = describe(self.process, found);
        details
            .extend(found.command.place().map(|sequence| ("sequence", Value::Unsigned(sequence))));
        details.extend(why);
        let track = self.track(found.command.queue, Row::NotTimed);
        self.canvas.slice(Slice {
            track,
            category,
            name: &format!("{} ({category})", self.process.label(found.command.label).0),
            start: submitted,
            extent: Extent::Instant,
            details: &details,
        });
    }

    fn add_timed(
        &mut self,
        found: &DeviceCommand,
        start: Time,
        end: Time,
        parts: &[Part],
        calls: &mut Calls,
    ) {
        let (process, command, nanos) = (self.process, found.command, end.since(start));
        if self.looks.len() >= MAX_LOOKS {
            self.looks.clear();
        }
        let canvas = &mut *self.canvas;
        let look =
            self.looks.entry((command.queue, command.label, found.work)).or_insert_with(|| {
                let name = process.label(command.label).0;
                canvas.selection.admits_command(process, command.queue, command.label).then(|| {
                    Look {
                        spelled: canvas.look("device", name, &describe(process, found)),
                        is_copy: process.facts(command.label).route.is_some(),
                    }
                })
            });
        let is_copy = match look {
            Some(look) => look.is_copy,
            None => process.facts(command.label).route.is_some(),
        };
        let rate = is_copy.then(|| bytes_per_second(found.work.bytes, nanos)).flatten();

        let queue = self.queues.entry(command.queue);
        let queue = queue.or_insert_with(|| Queue::new(command.queue, canvas));
        let submitted = process.time(command.submitted_by.at);
        queue.draw_counters(submitted, canvas);
        if self.has_all {
            queue.depth.add(submitted, end, 1);
        }
        if let Some(rate) = rate.filter(|_| self.has_all).and_then(|rate| rate.try_into().ok()) {
            queue.bandwidth.add(start, end, rate);
        }
        let Some(look) = look.as_ref().filter(|_| canvas.selection.overlaps(start, end)) else {
            return;
        };

        let details = &mut self.details;
        details.clear();
        details.push(("sequence", Value::Unsigned(command.sequence)));
        details.extend(rate.map(|rate| ("bytes_per_second", Value::Unsigned(rate))));
        match found.outcome {
            Outcome::Timed { placement: Some(placement), .. } => {
                describe_stages(placement, details);
            }
            _ => details.push(("timing", Value::Named("bounded by the host"))),
        }
        let lane = queue.lanes.place(start, nanos);
        let row = found.ended_by.map_or(Row::Lane(lane), |_| Row::Bounded(lane));
        let track = *queue.tracks.entry(row).or_insert_with(|| new_row(command.queue, row, canvas));
        calls.draw_until(end, canvas);
        let (place, extent) = (Place { track, time: start }, Extent::Nanos(nanos));
        if let Some(shown) = canvas.slice_with_look(place, extent, &look.spelled, details) {
            calls.links.connect(found, shown, self.has_all.then_some(end), canvas);
            self.add_parts(parts, (track, start, nanos));
        }
    }

    fn queue(&mut self, id: QueueId) -> &mut Queue {
        self.queues.entry(id).or_insert_with(|| Queue::new(id, self.canvas))
    }

    fn track(&mut self, id: QueueId, row: Row) -> Track {
        let queue = self.queues.entry(id).or_insert_with(|| Queue::new(id, self.canvas));
        *queue.tracks.entry(row).or_insert_with(|| new_row(id, row, self.canvas))
    }
}

fn device_track(id: QueueId, canvas: &mut Canvas) -> Track {
    canvas.device(canvas.process.device_of(id).map(|device| device.id))
}

fn new_row(id: QueueId, row: Row, canvas: &mut Canvas) -> Track {
    let device = device_track(id, canvas);
    canvas.track(Some(device), id.0.saturating_mul(2), row_name(canvas.process, id, row))
}

fn row_name(process: &Process, id: QueueId, row: Row) -> String {
    let queue = process.definitions().queues.get(&id);
    let kind = queue.map_or("queue", |queue| &queue.kind);
    let row = match row {
        Row::Lane(0) => String::new(),
        Row::Lane(lane) => format!(", lane {}", lane + 1),
        Row::Bounded(0) => ", bounded by the host".into(),
        Row::Bounded(lane) => format!(", bounded by the host, lane {}", lane + 1),
        Row::Part(kind, 0) => format!(", {}", parts::kind_name(kind)),
        Row::Part(kind, lane) => format!(", {} {}", parts::kind_name(kind), lane + 1),
        Row::NotTimed => ", not timed".into(),
    };
    format!("{kind} {}{row}", id.0)
}

/// What does not change from one execution to the next.
fn describe<'p>(process: &'p Process, found: &DeviceCommand) -> Vec<Detail<'p>> {
    let mut details = vec![("queue", Value::Unsigned(found.command.queue.0.into()))];
    describe_work(found.work, &mut details);
    super::facts::describe_command(process, found.command.label, &mut details);
    details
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
