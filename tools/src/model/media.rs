//! The asynchronous operations of oneVPL and Media SDK. Their times are the host's bounds, so they
//! are kept apart from device work.

use std::collections::BTreeMap;

use xputrace_format::DeviceRecord;
use xputrace_format::media::{Frames, Kind, Operation, Outcome, Stream};
use xputrace_format::schema::Api;

use super::profile::Series;
use super::{Lengths, Process, Time, Trace};

impl Process {
    /// Each once: those that a wait saw end, and then the others.
    pub fn for_each_media_operation(&self, visit: impl FnMut(Operation)) {
        self.for_each_media_operation_around(None, visit);
    }

    /// The same, for those that were under way in the range and for some others.
    pub fn for_each_media_operation_around(
        &self,
        range: Option<(Time, Time)>,
        mut visit: impl FnMut(Operation),
    ) {
        let mut functions = self.definitions().schema.functions();
        if !functions.any(|(_, function)| function.api == Api::Media) && !self.omits().calls {
            return;
        }
        // Either row of an operation can come first in the file.
        let mut unpaired = BTreeMap::new();
        let since = self.definitions().discarded_until().unwrap_or_default();
        for record in self.device_records(range) {
            let DeviceRecord::Media(operation) = record else { continue };
            if operation.submitted_by.at < since {
                continue;
            } else if unpaired.remove(&operation.sequence).is_none() {
                unpaired.insert(operation.sequence, operation);
            }
            if operation.end.is_some() {
                visit(operation);
            }
        }
        let is_open = |it: &Operation| it.end.is_none() && self.is_within(range, it.submitted_by);
        unpaired.into_values().filter(is_open).for_each(visit);
    }
}

/// What became of one stream's operations.
#[derive(Default)]
pub struct Tally {
    pub pid: u32,
    /// Those that were seen to end well, and of them the ones that a later operation's wait ended.
    pub frames: u64,
    pub chained: u64,
    pub failed: u64,
    pub unsynchronised: u64,
    /// From a frame's submission to the return of the wait.
    pub latencies: Series,
    /// From the first frame's submission to the last one's end.
    span: Option<(Time, Time)>,
    /// Between the first frame's submission and the last one's.
    paused_nanos: u64,
    last_submission: Time,
}

/// By the place of the process among those that have any, and by stream.
pub type Tallies = BTreeMap<(usize, Stream), Tally>;

pub fn tallies(trace: &Trace) -> Tallies {
    let mut tallies = Tallies::new();
    for process in trace.processes() {
        let place = tallies.last_key_value().map_or(0, |((place, _), _)| place + 1);
        process.for_each_media_operation(|operation| {
            tallies.entry((place, operation.stream)).or_default().add(process, operation);
        });
        let pauses = process.pauses();
        for tally in tallies.iter_mut().filter(|(key, _)| key.0 == place).map(|(_, tally)| tally) {
            let within = tally.span.unwrap_or_default().0..tally.last_submission;
            let pauses = pauses.iter().filter(|(start, _)| within.contains(start));
            tally.paused_nanos = pauses
                .filter_map(|&(start, end)| Some(end?.since(start)))
                .fold(0, u64::saturating_add);
        }
    }
    tallies
}

impl Tally {
    fn add(&mut self, process: &Process, operation: Operation) {
        self.pid = process.definitions().process.pid;
        match operation.end {
            None => self.unsynchronised += 1,
            Some(end) if end.outcome == Outcome::Failed => self.failed += 1,
            Some(end) => {
                self.frames += 1;
                self.chained += u64::from(end.outcome == Outcome::Chained);
                if process.has_times() {
                    let [start, end] =
                        [operation.submitted_by.at, end.at].map(|at| process.time(at));
                    self.latencies.add(0, Lengths::one(end.since(start)));
                    self.last_submission = self.last_submission.max(start);
                    let (first, last) = self.span.unwrap_or((start, end));
                    self.span = Some((first.min(start), last.max(end)));
                }
            }
        }
    }

    pub fn span_nanos(&self) -> Option<u64> {
        self.span
            .map(|(first, last)| last.since(first).saturating_sub(self.paused_nanos))
            .filter(|&nanos| nanos > 0)
    }

    pub fn frames_per_second(&self) -> Option<f64> {
        Some(self.frames as f64 * 1e9 / self.span_nanos()? as f64)
    }
}

pub fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Decode => "decode",
        Kind::DecodeVpp => "decode+VPP",
        Kind::Vpp => "VPP",
        Kind::Encode => "encode",
        Kind::Enc => "ENC",
        Kind::Pak => "PAK",
        Kind::Other => "plugin",
    }
}

pub fn ended_by(operation: Operation) -> &'static str {
    match operation.end.map(|end| end.outcome) {
        Some(Outcome::Awaited) => "own sync",
        Some(Outcome::Chained) => "chained sync",
        Some(Outcome::Failed) => "failed sync",
        None => "no sync",
    }
}

/// A codec or pixel format, such as `HEVC` and `NV12`.
pub fn four_characters(code: u32) -> Option<String> {
    let bytes = code.to_le_bytes();
    match bytes.trim_ascii_end() {
        [0, 0, 0, 0] => None,
        b"MPG2" => Some("MPEG2".into()),
        text if text.iter().all(u8::is_ascii_alphanumeric) => String::from_utf8(text.into()).ok(),
        _ => Some(format!("{code:#x}")),
    }
}

/// Such as `decode HEVC 1920x1080`. Where there is no codec, the pixel format takes its place.
pub fn title(stream: Stream) -> String {
    let Frames { codec, pixels, width, height } = stream.frames;
    let format = four_characters(codec).or_else(|| four_characters(pixels));
    let size = (width > 0).then(|| format!("{width}x{height}"));
    let parts = [Some(kind_name(stream.kind).to_owned()), format, size];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}
