//! The flight recorder. Records go to a series of segment files, of which the oldest are removed,
//! and the trace file keeps only definitions. Removing a file is atomic, and each segment starts
//! with all that a reader needs of those before it, so a kill at any moment leaves a whole trace.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use xputrace_format::capture::{Segment, segments_folder};
use xputrace_format::note::Note;
use xputrace_format::{Command, DeviceRecord, Encoder, Origin, QueueId, record};

use super::Appender;
use crate::os::{clock, files};
use crate::settings;

/// A segment holds at most this part of what is to be kept.
const SEGMENTS: u32 = 8;
/// Time counts only while the program is active, so that a hang does not push out what led to it.
/// The clock readings of an idle program count once they have reached this size.
const IDLE_BYTES: u64 = 16 << 20;
/// Of each kind of definition. One beyond that lasts only as long as its segment.
const MAX_LASTING_BYTES: usize = 4 << 20;
/// Notes that are about a moment.
const PASSING: [&str; 4] = ["clock", "resident", "pause", "checkpoint"];
const MAX_FOLLOWED: usize = 1 << 18;
/// The oldest, since those hold up the rest.
const MAX_RESTATED: usize = 1 << 10;

pub(super) struct Flight {
    folder: PathBuf,
    /// Oldest first, each with its start. There is one at least.
    segments: VecDeque<(Appender, Instant)>,
    number: u64,
    /// How much of the newest segment is its head.
    head_bytes: u64,
    encoder: Encoder,
    lasting_bytes: FxHashMap<Vec<u8>, usize>,
    serials: BTreeMap<u32, u64>,
    /// The commands of which one record has been seen: its submission, or else its end.
    halves: FxHashMap<(QueueId, u64), Option<Command>>,
    /// The latest of each ring.
    pub checkpoints: BTreeMap<u32, Note>,
}

impl Flight {
    pub fn begin(trace: &Path) -> io::Result<Self> {
        let mut flight = Self {
            folder: segments_folder(trace),
            segments: VecDeque::new(),
            number: 0,
            head_bytes: 0,
            encoder: Encoder::new()?,
            lasting_bytes: FxHashMap::default(),
            serials: BTreeMap::new(),
            halves: FxHashMap::default(),
            checkpoints: BTreeMap::new(),
        };
        files::create_private_folder(&flight.folder)?;
        flight.start_segment().map(|()| flight)
    }

    pub fn files(&mut self) -> impl Iterator<Item = &mut Appender> {
        self.segments.iter_mut().map(|(file, _)| file)
    }

    /// A chunk of the definitions among these notes, which is empty if there are none.
    pub fn lasting(&mut self, note_lines: &[u8]) -> io::Result<Vec<u8>> {
        for line in note_lines.split_inclusive(|&byte| byte == b'\n') {
            // A note starts with `{"note":"KIND"`.
            let kind = line.split(|&byte| byte == b'"').nth(3).unwrap_or_default();
            let used = self.lasting_bytes.entry(kind.to_owned()).or_default();
            *used += line.len();
            if *used <= MAX_LASTING_BYTES && !PASSING.iter().any(|it| it.as_bytes() == kind) {
                self.encoder.add_note_lines(line);
            }
        }
        self.take_chunk()
    }

    /// To be shown a ring's records before their chunk. Returns whether any is of a command.
    pub fn follow(&mut self, words: &[u64]) -> bool {
        let mut has_commands = false;
        for record in record::device_records(words) {
            let (command, is_submitted) = match record {
                DeviceRecord::Submitted(command) => (command, true),
                DeviceRecord::Finished(finished) => (finished.command, false),
                DeviceRecord::Untimed(command, _) => (command, false),
                DeviceRecord::Bounded(bounded) => (bounded.command, false),
                other => {
                    has_commands |=
                        matches!(other, DeviceRecord::Unsampled(..) | DeviceRecord::Media(_));
                    continue;
                }
            };
            let key = (command.queue, command.sequence);
            // An end that is not kept would leave its submission pending, so ends have more room.
            let room = if is_submitted { MAX_FOLLOWED } else { 2 * MAX_FOLLOWED };
            if self.halves.remove(&key).is_none() && self.halves.len() < room {
                self.halves.insert(key, is_submitted.then_some(command));
            }
            has_commands = true;
        }
        has_commands
    }

    /// The file for the next chunk. `is_activity` if it has calls or commands.
    pub fn make_room(&mut self, bytes: u64, is_activity: bool) -> io::Result<&mut Appender> {
        let (time, size) = (settings().keep_time, settings().keep_size.map(|size| size.0));
        let (time, size) = (time.unwrap_or(Duration::MAX), size.unwrap_or(u64::MAX));
        let (newest, started) = &self.segments[self.segments.len() - 1];
        let is_active = is_activity || newest.size > IDLE_BYTES;
        let is_full = newest.size + bytes > size / u64::from(SEGMENTS)
            || is_active && started.elapsed() >= time / SEGMENTS;
        if is_full && newest.size > self.head_bytes {
            self.start_segment()?;
        }
        while let Some((_, next_started)) = self.segments.get(1)
            && (is_active && next_started.elapsed() >= time
                || self.segments.iter().map(|(file, _)| file.size).sum::<u64>() + bytes > size)
            && let Some((oldest, _)) = self.segments.pop_front()
        {
            oldest.file.remove();
        }
        Ok(self.newest())
    }

    pub fn newest(&mut self) -> &mut Appender {
        &mut self.segments.back_mut().expect("there is a segment").0
    }

    /// The ring's chunk is in the newest segment.
    pub fn note_filed(&mut self, origin: Origin) {
        self.serials.insert(origin.ring, origin.serial);
        self.checkpoints.remove(&origin.ring);
    }

    fn start_segment(&mut self) -> io::Result<()> {
        let (since, number) = (clock::pair(), self.number + 1);
        let mut pending = Vec::from_iter(self.halves.values().flatten().copied());
        pending.sort_unstable_by_key(|command| (command.submitted_by.at, command.sequence));
        let unlisted = pending.drain(MAX_RESTATED.min(pending.len())..).count();
        let serials = self.serials.clone().into_iter().collect();
        let segment = Segment { number, since: since.ticks, serials, pending, unlisted };
        let pause = crate::is_paused().then_some(Note::Pause { at: since.ticks, is_paused: true });
        let head = [Note::Segment(segment), Note::Clock(since)].into_iter().chain(pause);
        head.for_each(|note| self.encoder.add_note(&note));
        self.checkpoints.values().for_each(|note| self.encoder.add_note(note));
        let head = self.take_chunk()?;
        let mut file = Appender::create(self.folder.join(format!("{number:06}")))?;
        if let Err(error) = file.append(&head) {
            file.file.remove();
            return Err(error);
        }
        (self.number, self.head_bytes) = (number, file.size);
        self.segments.push_back((file, Instant::now()));
        Ok(())
    }

    fn take_chunk(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::new();
        self.encoder.finish_chunk(Origin::default(), &mut chunk).map(|()| chunk)
    }
}
