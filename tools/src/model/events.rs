//! What the threads of a process did.

use std::borrow::Cow;
use std::io;

use xputrace_format::ranges::RangeRow;
use xputrace_format::schema::{Api, Pointee, Returns, Type};
use xputrace_format::{
    Call, Chunk, ChunkReader, DecodedCall, Detail, Event, EventBatch, FunctionId, ThreadId, Value,
    media,
};

use super::{CallStack, Process, Time};

/// A stretch of one thread's events, which can be read without any other.
#[derive(Clone, Copy)]
pub struct Part<'t> {
    pub process: &'t Process,
    /// The earliest start of its events.
    pub start: Time,
    /// Their latest end.
    pub end: Time,
    pub(super) chunk: &'t Chunk,
}

impl Part<'_> {
    pub fn thread(&self) -> ThreadId {
        self.chunk.thread()
    }

    pub fn stored_bytes(&self) -> u64 {
        self.chunk.bytes()
    }
}

impl Process {
    /// Those of each thread are in order.
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.file.chunks().iter().filter_map(|chunk| {
            let (start, end) = chunk.event_span()?;
            Some(Part { process: self, start: self.time(start), end: self.time(end), chunk })
        })
    }

    #[inline]
    pub fn is_failure(&self, call: &Call) -> bool {
        call.status.is_some_and(|status| status != 0 && self.means_failure(call.function, status))
    }

    pub(super) fn decode(&self, call: &Call) -> Option<DecodedCall<'_>> {
        let decoded = self.definitions().schema.decode(call);
        decoded.inspect_err(|_| self.findings.lock().undecodable_calls += 1).ok()
    }

    fn means_failure(&self, function: FunctionId, status: u32) -> bool {
        self.definitions().schema.function(function).is_none_or(|function| match function.api {
            Api::OpenCl => true,
            // It answers a question.
            Api::LevelZero => status != ze_sys::ZE_RESULT_NOT_READY,
            Api::Media => media::status::is_failure(&function.name, status as i32),
        })
    }
}

/// Keeps one file open, however many the trace has.
#[derive(Default)]
pub struct BatchReader<'t> {
    open: Option<(&'t Process, ChunkReader)>,
}

impl<'t> BatchReader<'t> {
    /// A part that cannot be read is empty, and becomes a warning of the trace.
    pub fn read(&mut self, part: Part<'t>, detail: Detail) -> Batch<'t> {
        crate::progress::advance();
        let events = self.with(part.process, |reader| reader.events(part.chunk, detail));
        Batch { events: part.process.findings.or_empty(part.chunk, events), part }
    }

    pub(super) fn with<T>(
        &mut self,
        process: &'t Process,
        read: impl FnOnce(&mut ChunkReader) -> io::Result<T>,
    ) -> io::Result<T> {
        let open = match self.open.take() {
            Some(open) if std::ptr::eq(open.0, process) => open,
            _ => (process, process.file.reader()?),
        };
        read(&mut self.open.insert(open).1)
    }
}

/// The events of a [`Part`], in the order in which they ended.
pub struct Batch<'t> {
    pub part: Part<'t>,
    events: EventBatch,
}

pub enum HostEvent<'b> {
    Call(HostCall<'b>),
    /// The tracer made the thread wait.
    Stall {
        start: Time,
        end: Time,
    },
    /// The tracer dropped records after this point.
    Loss {
        at: Time,
        calls: u64,
        device_records: u64,
    },
}

impl Batch<'_> {
    /// Losses join the trace's warnings as they are handed out, so take each event once.
    #[inline]
    pub fn events(&self) -> impl Iterator<Item = HostEvent<'_>> {
        Events { batch: self, rows: 0..self.events.rows() }
    }

    /// The most events that it can have.
    pub fn rows(&self) -> usize {
        self.events.rows()
    }

    /// Unlike [`events`](Self::events), these can be taken again.
    pub fn calls(&self) -> impl Iterator<Item = HostCall<'_>> {
        self.calls_of(|_| true)
    }

    /// Those of some functions.
    #[inline]
    pub fn calls_of(
        &self,
        wanted: impl Fn(FunctionId) -> bool,
    ) -> impl Iterator<Item = HostCall<'_>> {
        let is_call = move |&row: &usize| {
            wanted(self.events.function(row))
                && matches!(self.events.get(row), Some(Event::Call(_)))
        };
        (0..self.events.rows()).filter(is_call).filter_map(|row| match self.event(row)? {
            HostEvent::Call(call) => Some(call),
            _ => None,
        })
    }

    /// Whether the order in which its events ended is not that of their starts.
    pub(super) fn has_nesting(&self) -> bool {
        self.events.has_nesting()
    }

    pub(super) fn range_rows(&self) -> impl Iterator<Item = RangeRow> {
        (0..self.events.rows()).filter_map(|row| self.events.range(row))
    }

    /// Its rows by their start, after the first `skipped`, as far as they fit in `bytes`; and how
    /// many are left. Of two that start together, the enclosing one is first.
    pub(super) fn by_start(&self, skipped: usize, bytes: usize) -> (Self, Vec<Time>, usize) {
        let span = |row| match self.events.get(row)? {
            Event::Call(Call { status: None, start, .. }) => Some((start, u64::MAX, row)),
            Event::Call(Call { start, end, .. }) | Event::Stall { start, end } => {
                Some((start, end.0, row))
            }
            Event::Loss { at, .. } => Some((at, at.0, row)),
        };
        let mut spans: Vec<_> = (0..self.events.rows()).filter_map(span).collect();
        spans.sort_by_key(|&(start, end, _)| (start, std::cmp::Reverse(end)));
        let spans = spans.get(skipped..).unwrap_or_default();
        let events = self.events.select(spans.iter().map(|span| span.2), bytes);
        let (kept, left) = spans.split_at(events.rows());
        let starts = kept.iter().map(|span| self.part.process.time(span.0)).collect();
        (Self { events, part: self.part }, starts, left.len())
    }

    #[inline(always)]
    pub(super) fn event(&self, row: usize) -> Option<HostEvent<'_>> {
        let process = self.part.process;
        Some(match self.events.get(row)? {
            Event::Call(stored) => HostEvent::Call(HostCall {
                process,
                start: process.time(stored.start),
                end: process.time(stored.end),
                stored,
            }),
            Event::Stall { start, end } => {
                HostEvent::Stall { start: process.time(start), end: process.time(end) }
            }
            Event::Loss { at, calls, device_records } => {
                let mut found = process.findings.lock();
                found.lost_calls = found.lost_calls.saturating_add(calls);
                found.lost_device_records =
                    found.lost_device_records.saturating_add(device_records);
                HostEvent::Loss { at: process.time(at), calls, device_records }
            }
        })
    }
}

/// Unlike `filter_map`, it is always inlined, which keeps each event in registers.
struct Events<'b, 't> {
    batch: &'b Batch<'t>,
    rows: std::ops::Range<usize>,
}

impl<'b> Iterator for Events<'b, '_> {
    type Item = HostEvent<'b>;

    #[inline(always)]
    fn next(&mut self) -> Option<HostEvent<'b>> {
        loop {
            if let event @ Some(_) = self.batch.event(self.rows.next()?) {
                return event;
            }
        }
    }
}

/// A call, or a run of identical polls.
pub struct HostCall<'b> {
    pub process: &'b Process,
    pub start: Time,
    /// Equal to `start` if it never returned.
    pub end: Time,
    pub stored: Call<'b>,
}

/// The nanoseconds that some calls or commands took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lengths {
    pub count: u64,
    pub total: u64,
    pub shortest: u64,
    pub longest: u64,
}

impl Lengths {
    #[inline]
    pub fn one(nanos: u64) -> Self {
        Self { count: 1, total: nanos, shortest: nanos, longest: nanos }
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            self.count = self.count.saturating_add(other.count);
            self.total = self.total.saturating_add(other.total);
            self.shortest = self.shortest.min(other.shortest);
            self.longest = self.longest.max(other.longest);
        }
    }
}

impl<'b> HostCall<'b> {
    pub fn name(&self) -> Cow<'b, str> {
        self.process.function_name(self.stored.function)
    }

    pub fn stack(&self) -> Option<&'b CallStack> {
        self.process.call_stack(self.stored.stack?)
    }

    /// How many calls this stands for.
    #[inline]
    pub fn count(&self) -> u64 {
        self.stored.polls.map_or(1, |polls| polls.count)
    }

    #[inline]
    pub fn has_returned(&self) -> bool {
        self.stored.status.is_some()
    }

    /// Without the gaps between polls. `None` if it never returned, or its times are unknown.
    #[inline(always)]
    pub fn lengths(&self) -> Option<Lengths> {
        if !self.has_returned() || !self.process.has_times() {
            return None;
        }
        let Some(polls) = self.stored.polls else {
            return Some(Lengths::one(self.end.since(self.start)));
        };
        let clock = &self.process.definitions().clock;
        let nanos = |ticks| (ticks as f64 * clock.nanos_per_tick(self.stored.start)).round() as u64;
        Some(Lengths {
            count: polls.count,
            total: nanos(polls.total),
            shortest: nanos(polls.shortest),
            longest: nanos(polls.longest),
        })
    }

    /// Needs [`Detail::Arguments`]. A failure becomes a warning of the trace.
    pub fn decode(&self) -> Option<DecodedCall<'b>> {
        self.process.decode(&self.stored)
    }

    /// `None` if it never returned, or its function reports no status.
    pub fn status(&self) -> Option<Value<'b>> {
        let (schema, status) = (&self.process.definitions().schema, self.stored.status?);
        let Some(function) = schema.function(self.stored.function) else {
            return Some(Value::Unsigned(status.into()));
        };
        let reports = function.returns == Returns::Status
            || function.params.iter().any(|param| is_status(&param.ty));
        (reports || status != 0).then(|| schema.status(function.api, status))
    }
}

fn is_status(parameter: &Type) -> bool {
    matches!(parameter, Type::Pointer(_, pointee) if **pointee == Pointee::Status)
}
