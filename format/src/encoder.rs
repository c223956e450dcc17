//! Turns ring records into chunks, with each entry paired with its exit.

mod carry;
mod polls;
mod ranges;

use std::io;

pub use self::carry::Carry;
use self::carry::split_open;
use self::polls::{MAX_POLL_WORDS, Run};
use crate::chunk::{self, ChunkHeader, Origin, Packer};
use crate::columns::{Layout, Shape, TableWriter};
use crate::note::Note;
use crate::record::{self, CUT_SHORT, Header, Tag};
use crate::{DeviceRecord, FunctionId, HostTicks, Malformed, Outline, ThreadId, device, event};

/// How many open calls an exit looks past for its entry.
const MAX_ABANDONED: usize = 64;

pub struct Encoder {
    events: TableWriter,
    device_records: TableWriter,
    notes: Vec<u8>,
    /// The ranges that began in this chunk, and have not ended in it.
    begins: Vec<ranges::Begin>,
    outline: Outline,
    /// The start of the chunk's first event, from which gaps count.
    origin: u64,
    previous_end: u64,
    earliest: u64,
    latest: u64,
    packer: Packer,
    section: Vec<u8>,
    packed: Vec<u8>,
}

impl Encoder {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            events: TableWriter::new(),
            device_records: TableWriter::new(),
            notes: Vec::new(),
            begins: Vec::new(),
            outline: Outline::default(),
            origin: 0,
            previous_end: 0,
            earliest: 0,
            latest: 0,
            packer: Packer::new()?,
            section: Vec::new(),
            packed: Vec::new(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
            && self.device_records.is_empty()
            && self.notes.is_empty()
            && self.begins.is_empty()
    }

    pub fn add_note(&mut self, note: &Note) {
        self.add_note_lines(&note.to_json());
    }

    /// Adds notes that are already JSON, one a line.
    pub fn add_note_lines(&mut self, lines: &[u8]) {
        self.notes.extend(lines.strip_suffix(b"\n").unwrap_or(lines));
        self.notes.push(b'\n');
    }

    /// The notes of the chunk so far, one a line.
    pub fn note_lines(&self) -> &[u8] {
        &self.notes
    }

    /// The functions that the chunk so far mentions, some more than once.
    pub fn functions(&self) -> impl Iterator<Item = FunctionId> {
        let calls = [event::CALL, event::POLLS, event::UNFINISHED];
        let shapes = self.events.shapes().filter(move |shape| calls.contains(&shape.kind));
        shapes.map(|shape| FunctionId(shape.id))
    }

    /// As [`add_stretch`](Self::add_stretch), with no bound on where records start.
    pub fn add_records(&mut self, carry: &mut Carry, words: &[u64]) -> Result<usize, Malformed> {
        self.add_stretch(carry, words, words.len())
    }

    /// Adds the records that start in the first `starts_within` words, and returns how many words
    /// they took. A chunk holds one thread's records, so this stops early where another's begin:
    /// finish the chunk, and go on.
    pub fn add_stretch(
        &mut self,
        carry: &mut Carry,
        words: &[u64],
        starts_within: usize,
    ) -> Result<usize, Malformed> {
        let beyond = words.len().saturating_sub(starts_within);
        let mut rest = words;
        while rest.len() > beyond {
            let (header, body, after) = record::split_first(rest).ok_or(CUT_SHORT)?;
            if header.is(Tag::Enter) {
                // Nearly always a call's exit comes next, after the work that it submitted.
                let later = self.add_device_records(after, beyond);
                let ends_it =
                    |(exit, ..): &(Header, _, _)| later.len() > beyond && exit.ends(header);
                rest = match record::split_first(later).filter(ends_it) {
                    Some((exit, [_, ..], _))
                        if exit.is(Tag::Exit)
                            && carry.polls.is_none()
                            && !body.is_empty()
                            && later.len() == after.len() =>
                    {
                        &rest[self.add_calls(header, exit, rest, beyond)..]
                    }
                    Some((exit, exit_body, after))
                        if exit.is(Tag::Exit) || exit.is(Tag::PollExit) =>
                    {
                        self.add_call(carry, (header, body), (exit, exit_body), None)?;
                        after
                    }
                    _ => {
                        self.add_lone_record(carry, header, body)?;
                        later
                    }
                };
                continue;
            } else if header.is(Tag::Device) && !body.is_empty() {
                rest = self.add_device_records(rest, beyond);
                continue;
            } else if header.is(Tag::RangeBegin) || header.is(Tag::RangeEnd) {
                self.add_range(carry, header, body)?;
                rest = after;
                continue;
            } else if header.is(Tag::Thread) {
                self.close(carry);
                if !self.is_empty() {
                    break;
                }
            }
            self.add_lone_record(carry, header, body)?;
            rest = after;
        }
        if !self.events.is_empty() {
            carry.now = self.previous_end;
        }
        Ok(words.len() - rest.len())
    }

    /// Takes the device records at the start of `words`, and returns what follows them.
    #[inline(always)]
    fn add_device_records<'w>(&mut self, mut words: &'w [u64], beyond: usize) -> &'w [u64] {
        while words.len() > beyond
            && Header(words[0]).is(Tag::Device)
            && let Some((header, row @ [_, ..], after)) = record::split_first(words)
        {
            let kind = header.payload();
            self.device_records.push(kind, 0, device::plain_columns(kind).min(row.len()), [row]);
            DeviceRecord::from_row(kind, row).inspect(|record| self.outline.add(record));
            words = after;
        }
        words
    }

    /// The fast path: takes the calls at the start of `words` that have the same two headers as
    /// the first, short of the last `beyond` words. Returns how many words they took.
    #[inline(always)]
    fn add_calls(&mut self, enter: Header, exit: Header, words: &[u64], beyond: usize) -> usize {
        let (at, stride) = (enter.words(), enter.words() + exit.words());
        let is_alike = |call: &&[u64]| call[0] == enter.word() && call[at] == exit.word();
        // In pieces that stay in the nearest cache between the passes over them.
        let others =
            words.get(stride..words.len() - beyond).unwrap_or_default().chunks_exact(stride);
        let rows = 1 + others.take(128).take_while(is_alike).count();
        if self.events.is_empty() {
            self.span(words[1], words[1]);
        }
        let shape =
            Shape { kind: event::CALL, id: enter.payload(), width: stride as u32 - 1, plain: 3 };
        let buffer = self.events.buffer(Layout { shape, exit: at as u32 }, rows);
        let first = buffer.len();
        buffer.extend_from_slice(&words[..rows * stride]);
        let (mut previous_end, mut earliest, mut latest) =
            (self.previous_end, self.earliest, self.latest);
        for (row, call) in buffer[first..].chunks_exact_mut(stride).zip(words.chunks_exact(stride))
        {
            let (start, end) = (call[1], call[at + 1].max(call[1]));
            (row[0], row[1]) = (start.wrapping_sub(previous_end), end - start);
            (row[at], row[at + 1]) = (exit.payload().into(), 0);
            (previous_end, earliest, latest) = (end, earliest.min(start), latest.max(end));
        }
        (self.previous_end, self.earliest, self.latest) = (previous_end, earliest, latest);
        rows * stride
    }

    #[inline(always)]
    fn add_call(
        &mut self,
        carry: &mut Carry,
        (enter, enter_body): (Header, &[u64]),
        (exit, exit_body): (Header, &[u64]),
        stack: Option<u64>,
    ) -> Result<(), Malformed> {
        let ([start, inputs @ ..], [end, outputs @ ..]) = (enter_body, exit_body) else {
            return Err(CUT_SHORT);
        };
        let (function, status) = (enter.payload(), u64::from(exit.payload()));
        // A thread that moves to another core can see the counter step back by a few ticks.
        let (start, end) = (*start, *end.max(start));
        if exit.is(Tag::PollExit)
            && stack.is_none()
            && inputs.len() + outputs.len() <= MAX_POLL_WORDS
        {
            self.add_poll(carry, function, [start, end, status], inputs, outputs);
        } else {
            if carry.polls.is_some() {
                self.end_polls(carry);
            }
            let [gap, duration] = self.span(start, end);
            let (times, stack) = ([gap, duration, status], stack.as_slice());
            self.events.push(
                event::CALL,
                function,
                3 + stack.len(),
                [&times, stack, inputs, outputs],
            );
        }
        Ok(())
    }

    fn add_lone_record(
        &mut self,
        carry: &mut Carry,
        header: Header,
        body: &[u64],
    ) -> Result<(), Malformed> {
        match (header.tag()?, body) {
            (Tag::Enter, [_, ..]) => {
                // A run must not reach from before a call into a callback inside it.
                if (carry.polls.as_ref()).is_some_and(|run| run.function != header.payload()) {
                    self.end_polls(carry);
                }
                carry.open.push([&[header.word()], body].concat());
            }
            (Tag::Exit | Tag::PollExit, _) => {
                // An exit has no entry in a child that was forked inside a call.
                let innermost = carry.open.iter().rev().take(MAX_ABANDONED + 1);
                let abandoned =
                    innermost.map(|enter| Header(enter[0])).position(|enter| header.ends(enter));
                if let Some(abandoned @ 1..) = abandoned {
                    self.abandon(carry, carry.open.len() - abandoned);
                }
                if let Some(records) = abandoned.and_then(|_| carry.open.pop()) {
                    let (enter, stack, _) = split_open(&records);
                    self.add_call(carry, (Header(enter[0]), &enter[1..]), (header, body), stack)?;
                }
            }
            (Tag::Awaited, _) | (Tag::Stack, []) => {
                let is_bare = |records: &&mut Vec<u64>| match split_open(records) {
                    (_, stack, []) => stack.is_none() || header.is(Tag::Awaited),
                    _ => false,
                };
                if let Some(enter) = carry.open.last_mut().filter(is_bare) {
                    enter.extend([header.word()].iter().chain(body));
                }
            }
            (Tag::Thread, &[now]) => (carry.thread, carry.now) = (ThreadId(header.payload()), now),
            (Tag::Note, _) => {
                let json = bytemuck::cast_slice(body).get(..header.payload() as usize);
                self.add_note_lines(json.ok_or(CUT_SHORT)?);
            }
            (Tag::Stall, &[start, end]) => {
                // A stall within a run of polls is part of the run's span, and ends before it.
                let times = self.span(start, end.max(start));
                self.events.push(event::STALL, 0, 2, [&times]);
            }
            (Tag::Loss, &[calls, device_records]) => self.add_loss(carry, calls, device_records),
            (Tag::Polls, _) => {
                let (head, arguments) = body.split_first_chunk().ok_or(CUT_SHORT)?;
                let (function, arguments) = (header.payload(), arguments.to_vec());
                carry.polls = Some(Run { function, head: *head, arguments });
            }
            _ => return Err(CUT_SHORT),
        }
        Ok(())
    }

    /// The open calls are lost too, since their exits may have been dropped. An exit that was is
    /// not among `calls`.
    pub fn add_loss(&mut self, carry: &mut Carry, calls: u64, device_records: u64) {
        self.end_polls(carry);
        let calls = calls.saturating_add(carry.open.drain(..).count() as u64);
        let now = if self.events.is_empty() { carry.now } else { self.previous_end };
        let times = self.span(now, now);
        self.events.push(event::LOSS, 0, 4, [&times, &[calls, device_records]]);
    }

    /// Stores all that was held back: the thread will add nothing more.
    pub fn close(&mut self, carry: &mut Carry) {
        self.abandon(carry, 0);
    }

    /// Stores the open calls from that depth on as ones that never returned.
    fn abandon(&mut self, carry: &mut Carry, depth: usize) {
        self.end_polls(carry);
        for records in carry.open.drain(depth..) {
            let (enter, stack, awaited) = split_open(&records);
            let times = self.span(enter[1], enter[1]);
            let row = [&times, stack.as_slice(), &enter[2..], awaited.get(1..).unwrap_or_default()];
            self.events.push(event::UNFINISHED, Header(enter[0]).payload(), 2 + row[1].len(), row);
        }
    }

    /// The gap and duration of the next event.
    #[inline(always)]
    fn span(&mut self, start: u64, end: u64) -> [u64; 2] {
        if self.events.is_empty() {
            (self.origin, self.previous_end, self.earliest, self.latest) =
                (start, start, start, end);
        }
        self.earliest = self.earliest.min(start);
        self.latest = self.latest.max(end);
        let gap = start.wrapping_sub(std::mem::replace(&mut self.previous_end, end));
        [gap, end.wrapping_sub(start)]
    }

    /// Appends the chunk to `out`, unless it is empty, and starts the next.
    pub fn finish_chunk(&mut self, origin: Origin, out: &mut Vec<u8>) -> io::Result<()> {
        self.store_begins();
        let (first, last) =
            if self.events.is_empty() { (0, 0) } else { (self.earliest, self.latest) };
        let mut sections = Vec::new();
        self.packed.clear();
        for kind in [chunk::OUTLINE, chunk::NOTES, chunk::EVENTS, chunk::DEVICE_RECORDS] {
            self.section.clear();
            let noise_size = match kind {
                chunk::OUTLINE if !self.events.is_empty() || !self.device_records.is_empty() => {
                    self.outline.functions = self.functions().collect();
                    std::mem::take(&mut self.outline).write(&mut self.section);
                    0
                }
                chunk::NOTES if !self.notes.is_empty() => {
                    self.section.append(&mut self.notes);
                    0
                }
                chunk::EVENTS if !self.events.is_empty() => {
                    self.section.extend(self.origin.to_le_bytes());
                    self.events.finish(&mut self.section)
                }
                chunk::DEVICE_RECORDS if !self.device_records.is_empty() => {
                    self.device_records.finish(&mut self.section)
                }
                _ => continue,
            };
            sections.push(self.packer.pack(kind, &self.section, noise_size, &mut self.packed)?);
        }
        if !sections.is_empty() {
            ChunkHeader { origin, first: HostTicks(first), last: HostTicks(last), sections }
                .write(out);
            out.extend(&self.packed);
        }
        Ok(())
    }
}
