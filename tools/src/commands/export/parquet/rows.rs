//! The tables' columns, and their rows for one process. `docs/clusters.md` explains each column.

use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use serde::Serialize;
use xputrace_format::{Detail, LabelId, QueueId};

use super::super::json::Arguments;
use super::table::Kind::{Flag, Number, Rising, Text as Textual};
use super::table::{Columns, Table, Text, lasting};
use crate::model::facts::kind_name;
use crate::model::looks::Looks;
use crate::model::media;
use crate::model::objects::ObjectFunctions;
use crate::model::ranges::RangeEnd;
use crate::model::{BatchReader, HostEvent, Outcome, Part, Process, Selection, Time};
use crate::text::Shown;

const MAX_LOOK_BYTES: usize = 6 << 20;

pub const TABLES: [&str; 7] =
    ["processes", "calls", "device_work", "media", "objects", "gaps", "ranges"];

macro_rules! columns {
    ($($name:ident: $kind:ident),+) => {
        &[("process", Number), ("host", Textual), $((stringify!($name), $kind)),+]
    };
}

const PROCESSES: Columns = columns!(pid: Number, parent_pid: Number, program: Textual,
    command_line: Textual, run: Textual, launch: Textual, ranks: Number, file: Textual,
    start_ns: Number, end_ns: Number, exited: Flag, clock_synchronised: Flag,
    clock_error_ns: Number, warnings: Textual, omissions: Textual);
const CALLS: Columns = columns!(thread: Number, name: Textual, start_ns: Rising, end_ns: Rising,
    duration_ns: Number, calls: Number, failed: Flag, result: Textual, arguments: Textual);
const DEVICE_WORK: Columns = columns!(device: Textual, device_id: Number, queue: Number,
    sequence: Number, name: Textual, category: Textual, source_hash: Textual, from_memory: Textual,
    to_memory: Textual, untimed: Textual, start_ns: Rising, duration_ns: Number,
    call_thread: Number, call_start_ns: Number, bytes: Number, global_x: Number, global_y: Number,
    global_z: Number, group_x: Number, group_y: Number, group_z: Number);
const MEDIA: Columns = columns!(session: Number, sequence: Number, operation: Textual,
    codec: Textual, pixel_format: Textual, width: Number, height: Number, ended_by: Textual,
    call_thread: Number, start_ns: Rising, end_ns: Number);
const OBJECTS: Columns = columns!(kind: Textual, handle: Textual, made_by: Textual, bytes: Number,
    start_ns: Number, end_ns: Number, released: Flag);
const GAPS: Columns = columns!(thread: Number, kind: Textual, start_ns: Number,
    duration_ns: Number, lost_calls: Number, lost_device_records: Number);
const RANGES: Columns = columns!(thread: Number, domain: Textual, name: Textual, is_mark: Flag,
    start_ns: Number, end_ns: Number, duration_ns: Number);

pub struct Rows<'a> {
    process: &'a Process,
    selection: &'a Selection,
    folder: &'a Path,
    /// The name of its file, without the ending.
    pub stem: String,
    id: u64,
    host: Text,
}

impl<'a> Rows<'a> {
    pub fn new(process: &'a Process, selection: &'a Selection, folder: &'a Path) -> Self {
        let stem = process.path().file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let host = lasting(&process.definitions().process.host);
        let id = xxhash_rust::xxh3::xxh3_64(stem.as_bytes()) >> 1;
        Self { process, selection, folder, stem, id, host }
    }

    pub fn partition(&self, table: &str) -> PathBuf {
        self.folder.join(table).join(format!("rank={}", self.process.rank().map_or(-1, i64::from)))
    }

    fn table(&self, name: &str, piece: usize, columns: Columns) -> Table {
        Table::new(self.partition(name).join(format!("{}.{piece}", self.stem)), columns)
    }

    #[inline(always)]
    fn begin<'t>(&self, table: &'t mut Table) -> &'t mut Table {
        table.number(self.id).text(&self.host)
    }

    #[inline(always)]
    fn unix(&self, time: impl Into<Option<Time>>) -> Option<i64> {
        self.process.unix_nanos(time.into()?)
    }

    #[inline(always)]
    fn is_in_range(&self, start: Time, end: Option<Time>) -> bool {
        self.selection.admits_span(self.process, start, end)
    }

    /// Reading finds warnings, so this comes last.
    pub fn write_process(&self) -> io::Result<()> {
        let (process, mut table) = (self.process, self.table("processes", 0, PROCESSES));
        let (definitions, facts) = (process.definitions(), &process.definitions().process);
        let (rank, span, error) = (facts.rank.as_ref(), process.span(), definitions.calendar_error);
        let bound = error.filter(|error| !error.unsynchronised).map(|error| error.max_error_ns);
        let words = facts.command_line.iter().map(|word| crate::text::shell_word(word));
        let remarks = [process.warnings(), process.omissions()].map(|lines| lines.join("\n"));
        let row = self.begin(&mut table).number(facts.pid).number(facts.parent_pid);
        row.string(&*facts.program).string(&*Vec::from_iter(words).join(" ")).string(&*facts.run);
        row.string(rank.map(|rank| &*rank.launch)).maybe(rank.and_then(|rank| rank.size));
        row.string(process.path().file_name().and_then(|name| name.to_str()));
        row.maybe(self.unix(span.map(|span| span.0))).maybe(self.unix(span.map(|span| span.1)));
        row.number(definitions.end.is_some()).maybe(error.map(|error| !error.unsynchronised));
        row.maybe(bound.map(|bound| bound.saturating_add(definitions.clock.stepped_nanos())));
        remarks.iter().for_each(|text| _ = row.string((!text.is_empty()).then_some(&**text)));
        row.end_row()?;
        table.finish()
    }

    /// Writes `calls` and `gaps`. Returns the parts that make, keep or release an object.
    pub fn write_events(
        &self,
        piece: usize,
        parts: &[Part<'a>],
        objects: &ObjectFunctions,
    ) -> io::Result<Vec<Part<'a>>> {
        let (mut calls, mut gaps) =
            (self.table("calls", piece, CALLS), self.table("gaps", piece, GAPS));
        let (process, mut reader, mut with_objects) =
            (self.process, BatchReader::default(), Vec::new());
        let mut texts = FxHashMap::default();
        let mut looks = Looks::new(process, self.selection, MAX_LOOK_BYTES);
        for &part in parts {
            let (thread, mut has_objects) = (part.thread().0, false);
            for event in reader.read(part, Detail::Arguments).events() {
                let (kind, start, end, lost) = match event {
                    HostEvent::Stall { start, end } => ("stall", start, end, [0, 0]),
                    HostEvent::Loss { at, calls, device_records } => {
                        ("loss", at, at, [calls, device_records])
                    }
                    HostEvent::Call(call) => {
                        let (function, end) =
                            (call.stored.function, call.has_returned().then_some(call.end));
                        has_objects = has_objects || objects.concerns(&call);
                        if !self.is_in_range(call.start, end) {
                            continue;
                        }
                        let Some(look) = looks.spell(&call, &mut Arguments) else { continue };
                        let (name, result) =
                            &*texts.entry((function, call.stored.status)).or_insert_with(|| {
                                let result = call
                                    .status()
                                    .map(|status| lasting(&Shown(&status).to_string()));
                                (lasting(&call.name()), result)
                            });
                        let row = self.begin(&mut calls).number(thread).text(name);
                        row.maybe(self.unix(call.start)).maybe(self.unix(end));
                        row.maybe(call.lengths().map(|lengths| lengths.total)).number(call.count());
                        row.number(process.is_failure(&call.stored));
                        let arguments = Some(&*look.spelled).filter(|text| !text.is_empty());
                        row.text(result.as_ref()).bytes(arguments).end_row()?;
                        continue;
                    }
                };
                if self.is_in_range(start, Some(end)) {
                    let row =
                        self.begin(&mut gaps).number(thread).string(kind).maybe(self.unix(start));
                    row.maybe((kind == "stall" && process.has_times()).then(|| end.since(start)));
                    row.number(lost[0]).number(lost[1]).end_row()?;
                }
            }
            with_objects.extend(has_objects.then_some(part));
        }
        calls.finish().and_then(|()| gaps.finish()).map(|()| with_objects)
    }

    pub fn write_ranges(&self) -> io::Result<()> {
        let (process, mut table) = (self.process, self.table("ranges", 0, RANGES));
        let mut names = FxHashMap::default();
        process.for_each_range(self.selection.window(), |range| {
            let texts = names.entry(range.name).or_insert_with(|| {
                let (domain, name) = process.range_name(range.name);
                self.selection.admits_name(name).then(|| [domain, name].map(Text::from))
            });
            let (start, end) = (range.start, range.last());
            let Some([domain, name]) = texts.as_ref().filter(|_| self.is_in_range(start, end))
            else {
                return Ok(());
            };
            let row = self.begin(&mut table).number(range.thread.0).text(domain).text(name);
            row.number(range.end == RangeEnd::AtOnce).maybe(self.unix(start)).maybe(self.unix(end));
            row.maybe(end.filter(|_| process.has_times()).map(|end| end.since(start))).end_row()
        })?;
        table.finish()
    }

    pub fn write_device_work(&self) -> io::Result<()> {
        let (process, mut table) = (self.process, self.table("device_work", 0, DEVICE_WORK));
        let (mut described, mut reasons) = (FxHashMap::default(), FxHashMap::default());
        process.for_each_command_around(self.selection.range(), |found, _| {
            let (command, work) = (found.command, found.work);
            let submitted = process.time(command.submitted_by.at);
            let (start, duration, untimed) = match found.outcome {
                Outcome::Timed { duration, placement } => {
                    (placement.map(|at| at.start), Some(duration), None)
                }
                Outcome::Untimed(reason) => (None, None, Some(Some(reason))),
                Outcome::Pending => (None, None, Some(None)),
            };
            let end = start.unwrap_or(submitted).plus(duration.unwrap_or(0));
            let end = (found.outcome != Outcome::Pending).then_some(end);
            let describe = || self.describe(command.queue, command.label);
            let Some((device_id, [device, labels @ ..])) =
                described.entry((command.queue, command.label)).or_insert_with(describe)
            else {
                return Ok(());
            };
            if !self.is_in_range(start.unwrap_or(submitted), end) {
                return Ok(());
            }
            let row = self.begin(&mut table).text(device.as_ref()).maybe(*device_id);
            row.number(command.queue.0).maybe(command.place());
            labels.iter().for_each(|text| _ = row.text(text.as_ref()));
            row.text(untimed.map(|reason| {
                &*reasons.entry(reason).or_insert_with(|| reason.map_or("pending".into(), word))
            }));
            row.maybe(self.unix(start)).maybe(duration);
            row.number(command.submitted_by.thread.0).maybe(self.unix(submitted));
            for amount in [[work.bytes].as_slice(), &work.global_size, &work.group_size] {
                amount.iter().for_each(|&amount| _ = row.maybe((amount > 0).then_some(amount)));
            }
            row.end_row()
        })?;
        table.finish()
    }

    /// The device's id and name, and the label's columns. `None` if the filters leave it out.
    fn describe(&self, queue: QueueId, label: LabelId) -> Option<(Option<u32>, [Option<Text>; 6])> {
        let (device, facts) = (self.process.device_of(queue), self.process.facts(label));
        let (name, category) = self.process.label(label);
        let texts = [
            device.map(|device| device.name.as_str().into()),
            Some(name.into()),
            Some(word(category)),
            facts.module.and_then(|module| module.source_hash.as_deref()).map(Text::from),
            facts.route.map(|route| kind_name(route.from).into()),
            facts.route.map(|route| kind_name(route.to).into()),
        ];
        let is_wanted = self.selection.admits_command(self.process, queue, label);
        is_wanted.then_some((device.map(|device| device.id.0), texts))
    }

    pub fn write_media(&self) -> io::Result<()> {
        let (process, mut table, mut outcome) =
            (self.process, self.table("media", 0, MEDIA), Ok(()));
        process.for_each_media_operation(|operation| {
            let (stream, call) = (operation.stream, operation.submitted_by);
            let (start, end) =
                (process.time(call.at), operation.end.map(|end| process.time(end.at)));
            if outcome.is_ok()
                && self.is_in_range(start, end.or(Some(start)))
                && self.selection.admits_media()
                && self.selection.admits_name(&media::title(stream))
            {
                let (frames, row) = (stream.frames, self.begin(&mut table));
                row.number(stream.session)
                    .number(operation.sequence)
                    .string(media::kind_name(stream.kind));
                for code in [frames.codec, frames.pixels] {
                    row.string(media::four_characters(code).as_deref());
                }
                for size in [frames.width, frames.height] {
                    row.maybe((size > 0).then_some(u32::from(size)));
                }
                row.string(media::ended_by(operation)).number(call.thread.0);
                outcome = row.maybe(self.unix(start)).maybe(self.unix(end)).end_row();
            }
        });
        outcome.and_then(|()| table.finish())
    }

    pub fn write_objects(&self, objects: &ObjectFunctions, parts: Vec<Part>) -> io::Result<()> {
        let (mut table, mut outcome) = (self.table("objects", 0, OBJECTS), Ok(()));
        objects.lifetimes(parts, |life| {
            if outcome.is_ok()
                && self.is_in_range(life.start, life.end)
                && self.selection.admits_function(self.process, life.made_by)
            {
                let row = self
                    .begin(&mut table)
                    .string(life.kind)
                    .string(&*format!("{:#x}", life.handle));
                row.string(&*self.process.function_name(life.made_by)).maybe(life.bytes);
                row.maybe(self.unix(life.start)).maybe(self.unix(life.end));
                outcome = row.maybe(life.is_released).end_row();
            }
        });
        outcome.and_then(|()| table.finish())
    }
}

/// As `summary --json` spells it.
fn word(variant: impl Serialize) -> Text {
    serde_json::to_value(variant).unwrap_or_default().as_str().unwrap_or_default().into()
}
