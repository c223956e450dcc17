//! The trace file: choosing its folder, and appending chunks.

mod flight;

use std::io;
use std::path::{Path, PathBuf};

use xputrace_format::note::Note;
use xputrace_format::ring::Checkpoint;
use xputrace_format::run::RANK_PREFIX;
use xputrace_format::{Encoder, FunctionId, Origin, file_header, folder};

use crate::calls;
use crate::os::files::{self, PrivateFile};
use crate::os::process;
use flight::Flight;

/// How much is written between looks at the free space.
const SPACE_CHECK_BYTES: u64 = 1 << 20;
/// Definitions are written again this often, so that damage to one place does not take them.
const REPEAT_BYTES: u64 = 8 << 20;
const MAX_REPEATED_BYTES: usize = 8 << 20;
/// What is kept free under a limit on the file's size, to say what was lost.
const LAST_WORDS_BYTES: u64 = 16 << 10;

pub(crate) struct Output {
    file: Appender,
    /// If it is there, it takes all but definitions.
    flight: Option<Flight>,
    chunk: Vec<u8>,
    /// For each line of the call table, whether the file has it.
    described: Vec<bool>,
    notes: Vec<u8>,
    notes_repeated_at: u64,
}

impl Output {
    /// In `wanted`, or in a numbered folder beside it if that holds another run's trace.
    pub fn create(wanted: &Path, run: &str) -> io::Result<Self> {
        let name = folder::new_file_name(&process::host_name(), std::process::id(), run);
        for candidate in folder::numbered(wanted) {
            if folder::holds_another_run(&candidate, run)? {
                continue;
            }
            files::create_private_folder(&candidate)?;
            let file = Appender::create(candidate.join(&name))?;
            // Of two runs that start at once, at least one sees the other here.
            let outcome = folder::holds_another_run(&candidate, run);
            if let Ok(false) = outcome {
                return Ok(Self::after_header(file));
            }
            file.file.remove();
            outcome?;
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }

    /// In a folder that the run has claimed.
    pub fn create_for_rank(claimed: &Path, run: &str, rank: Option<u32>) -> io::Result<Self> {
        let name = folder::new_file_name(&process::host_name(), std::process::id(), run);
        let prefix = rank.map_or(String::new(), |rank| format!("{RANK_PREFIX}{rank}-"));
        Appender::create(claimed.join(prefix + &name)).map(Self::after_header)
    }

    fn after_header(file: Appender) -> Self {
        Self {
            file,
            flight: None,
            chunk: Vec::new(),
            described: vec![false; calls::LINES.len()],
            notes: Vec::new(),
            notes_repeated_at: 0,
        }
    }

    pub fn path(&self) -> PathBuf {
        self.file.file.path().to_owned()
    }

    pub fn suits_shared_mappings(&mut self) -> bool {
        self.file.file.file_system().is_ok_and(|file_system| file_system.suits_shared_mappings)
    }

    pub fn discard(self) {
        self.file.file.remove();
    }

    /// From now on, old records make way for new ones.
    pub fn start_flight_recorder(&mut self) -> io::Result<()> {
        Flight::begin(&self.path()).map(|flight| self.flight = Some(flight))
    }

    /// Writes a chunk of notes alone.
    pub fn write_notes(&mut self, encoder: &mut Encoder, notes: &[Note]) -> io::Result<()> {
        notes.iter().for_each(|note| encoder.add_note(note));
        self.remember(encoder.note_lines())?;
        self.write_own_chunk(encoder)
    }

    /// Each replaces the one before, so it is never repeated.
    pub fn write_checkpoint(
        &mut self,
        encoder: &mut Encoder,
        ring: u32,
        checkpoint: Checkpoint,
    ) -> io::Result<()> {
        let note = Note::Checkpoint { ring, checkpoint };
        encoder.add_note(&note);
        self.flight.as_mut().map(|flight| flight.checkpoints.insert(ring, note));
        self.write_own_chunk(encoder)
    }

    /// Writes a small chunk into the room that [`Appender::append`] leaves.
    pub fn write_last_words(&mut self, encoder: &mut Encoder, origin: Origin) -> io::Result<()> {
        let mut chunk = Vec::new();
        encoder.finish_chunk(origin, &mut chunk)?;
        self.flight.as_mut().map_or(&mut self.file, Flight::newest).write(&chunk)
    }

    /// `None` if nothing has been written since the last.
    pub fn syncer(&mut self) -> io::Result<Option<impl FnOnce() -> io::Result<()> + use<>>> {
        let mut syncers = Vec::new();
        for file in self.flight.iter_mut().flat_map(Flight::files).chain([&mut self.file]) {
            if std::mem::replace(&mut file.synced_size, file.size) < file.size {
                syncers.push(file.file.syncer()?);
            }
        }
        Ok((!syncers.is_empty()).then_some(|| syncers.into_iter().try_for_each(|sync| sync())))
    }

    /// Writes the definitions that `functions` need and the file lacks, and keeps `note_lines`.
    /// `encoder` must be empty.
    pub fn define(
        &mut self,
        encoder: &mut Encoder,
        functions: &[FunctionId],
        note_lines: &[u8],
    ) -> io::Result<()> {
        self.remember(note_lines)?;
        let mut notes = Vec::new();
        for &function in functions {
            calls::describe(function, &mut self.described, &mut notes);
        }
        self.write_notes(encoder, &notes).inspect_err(|_| self.described.fill(false))?;
        let period = REPEAT_BYTES.max(16 * self.notes.len() as u64);
        if self.file.size - self.notes_repeated_at > period && self.flight.is_none() {
            self.notes_repeated_at = self.file.size;
            encoder.add_note_lines(&self.notes);
            self.write_own_chunk(encoder)?;
        }
        Ok(())
    }

    fn remember(&mut self, note_lines: &[u8]) -> io::Result<()> {
        if let Some(flight) = &mut self.flight {
            self.file.append(&flight.lasting(note_lines)?)?;
        } else if self.notes.len() + note_lines.len() <= MAX_REPEATED_BYTES {
            self.notes.extend(note_lines);
        }
        Ok(())
    }

    fn write_own_chunk(&mut self, encoder: &mut Encoder) -> io::Result<()> {
        let mut chunk = std::mem::take(&mut self.chunk);
        chunk.clear();
        let outcome = encoder.finish_chunk(Origin::default(), &mut chunk).and_then(|()| {
            match &mut self.flight {
                Some(flight) if !chunk.is_empty() => {
                    flight.make_room(chunk.len() as u64, false)?.append(&chunk)
                }
                _ => self.file.append(&chunk),
            }
        });
        self.chunk = chunk;
        outcome
    }

    /// The chunk that was made of a ring's `records`.
    pub fn append(
        &mut self,
        chunk: &[u8],
        origin: Origin,
        records: &[u64],
        has_calls: bool,
    ) -> io::Result<()> {
        let Some(flight) = &mut self.flight else {
            return self.file.append(chunk);
        };
        let has_commands = flight.follow(records);
        flight.make_room(chunk.len() as u64, has_calls || has_commands)?.append(chunk)?;
        flight.note_filed(origin);
        Ok(())
    }
}

/// A file of chunks.
struct Appender {
    file: PrivateFile,
    size: u64,
    synced_size: u64,
    space_checked_until: u64,
}

impl Appender {
    fn create(path: PathBuf) -> io::Result<Self> {
        let mut file = PrivateFile::create(path)?;
        if let Err(error) = file.write_at(&file_header(), 0) {
            file.remove();
            return Err(error);
        }
        Ok(Self { file, size: file_header().len() as u64, synced_size: 0, space_checked_until: 0 })
    }

    fn append(&mut self, chunk: &[u8]) -> io::Result<()> {
        if chunk.is_empty() {
            return Ok(());
        }
        let end = self.size + chunk.len() as u64;
        files::check_size_limit(end + LAST_WORDS_BYTES.min(files::size_limit() / 4))?;
        if end > self.space_checked_until {
            has_space_for(&mut self.file, chunk.len() as u64 + SPACE_CHECK_BYTES)?;
            self.space_checked_until = end + SPACE_CHECK_BYTES;
        }
        self.write(chunk)
    }

    fn write(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.file.check_not_removed()?;
        self.file.write_at(chunk, self.size)?;
        self.size += chunk.len() as u64;
        Ok(())
    }
}

/// Leaves the program a twentieth of the disk, or 256 MiB if that is less.
pub(crate) fn has_space_for(file: &mut PrivateFile, bytes: u64) -> io::Result<()> {
    let file_system = file.file_system()?;
    let reserve = (file_system.bytes / 20).min(256 << 20);
    // Some file systems do not tell their size.
    if file_system.bytes > 0 && file_system.free_bytes < reserve + bytes {
        return Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is nearly full"));
    }
    Ok(())
}
