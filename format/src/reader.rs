//! Reads a trace file chunk by chunk, in little memory, whatever state it is in.

mod arguments;
mod clock;
mod definitions;
mod recovery;
mod rings;
mod scan;
mod segments;
mod shared;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use arguments::{Argument, DecodedCall, Schema, Value};
pub use clock::HostClock;
pub use definitions::Definitions;
pub use shared::SharedEntries;

use rings::Rings;
use scan::Scan;

use crate::chunk::{self, ChunkHeader, FILE_HEADER_BYTES, FILE_MAGIC};
use crate::{Detail, DeviceRecords, EventBatch, FORMAT_VERSION, HostTicks, Outline, ThreadId};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("the file is not an xputrace trace")]
    Foreign,
    #[error("the file ends within its header")]
    CutOff,
    #[error("the file has format version {found}, and this release reads up to {FORMAT_VERSION}")]
    NewerFormat { found: u32 },
}

/// A reason why a file that opened may not tell the whole story.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    #[error("{bytes} bytes are damaged or cut off, and the records in them are missing")]
    Damaged { bytes: u64 },
    #[error("it has no end, and no .rings file lies beside it, so its last records are missing")]
    NoEnd,
    #[error("it has no end, and its rings were in memory, so its last 100 ms may be missing")]
    RingsInMemory,
    #[error("the last records of a thread are missing: {0}")]
    RingUnreadable(String),
    #[error("all or part of its .segments folder is missing, and the records in it")]
    SegmentsMissing,
    #[error("{0} definitions cannot be understood")]
    BadNotes(u64),
    #[error("its definitions are too large for a file of its size, and the later ones are ignored")]
    TooManyNotes,
}

/// With the next, this bounds the memory for definitions, however well they compress.
const FREE_NOTE_BYTES: u64 = 32 << 20;
const NOTE_BYTES_PER_FILE_BYTE: u64 = 64;

/// One process's part of a trace. It keeps no file open but a few segments.
pub struct TraceFile {
    path: PathBuf,
    chunks: Vec<Chunk>,
    definitions: Definitions,
    warnings: Vec<Warning>,
}

/// A stretch of one thread's records, which can be read without any other.
#[derive(Clone, Debug)]
pub struct Chunk {
    header: ChunkHeader,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    /// In the trace file, or else in that segment.
    File {
        offset: u64,
        segment: Option<Arc<segments::SegmentFile>>,
    },
    Recovered(Arc<[u8]>),
}

impl Chunk {
    pub fn thread(&self) -> ThreadId {
        self.header.origin.thread
    }

    /// The earliest start and the latest end of its events, if it has any.
    pub fn event_span(&self) -> Option<(HostTicks, HostTicks)> {
        self.has(chunk::EVENTS).then_some((self.header.first, self.header.last))
    }

    pub fn has_device_records(&self) -> bool {
        self.has(chunk::DEVICE_RECORDS)
    }

    /// Its size in the file.
    pub fn bytes(&self) -> u64 {
        self.header.chunk_size()
    }

    fn has(&self, kind: u32) -> bool {
        self.header.sections.iter().any(|section| section.kind == kind)
    }
}

impl TraceFile {
    /// Indexes the file and reads its notes. What a killed process left in the `.rings` file
    /// beside it becomes further chunks; neither file is changed.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        Self::open_sharing(path, &SharedEntries::default())
    }

    /// The same, for one of many files.
    pub fn open_sharing(path: &Path, shared: &SharedEntries) -> Result<Self, OpenError> {
        let mut reader = ChunkReader::open(path)?;
        check_file_header(&mut reader.file)?;
        // Rings come first: whatever a running process has moved out of them is then in the file.
        let rings = Rings::read(path);
        let mut scan = scan::find_chunks(&mut reader.file, None)?;
        let segments = segments::add_chunks(path, &mut scan)?;
        let Scan { mut chunks, mut damaged, cut_off } = scan;
        let mut definitions = Definitions::new(shared);
        let mut warnings = Vec::new();

        damaged += reader.add_notes(&chunks, &mut definitions, &mut warnings);
        let (recovered, is_whole) =
            recovery::recover(rings, &mut chunks, &mut definitions, &mut warnings);
        damaged += reader.add_notes(&recovered, &mut definitions, &mut warnings);
        chunks.extend(recovered);
        chunks.shrink_to_fit();
        definitions.finish();
        warnings.extend(segments::check(&segments, &definitions));

        // The records of a chunk that was being written are still in their ring.
        damaged += if is_whole { 0 } else { cut_off };
        if damaged > 0 {
            warnings.insert(0, Warning::Damaged { bytes: damaged });
        }
        if definitions.bad_notes > 0 {
            warnings.push(Warning::BadNotes(definitions.bad_notes));
        }
        Ok(Self { path: path.to_owned(), chunks, definitions, warnings })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The chunks of each thread are in the order of their records.
    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    pub fn definitions(&self) -> &Definitions {
        &self.definitions
    }

    /// See [`HostClock::follow_calendar`].
    pub fn follow_calendar(&mut self) {
        self.definitions.clock.follow_calendar();
    }

    /// What opening found. Damage within a chunk shows when the chunk is read.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub fn reader(&self) -> io::Result<ChunkReader> {
        let since = self.definitions.discarded_until().unwrap_or_default();
        Ok(ChunkReader { since, ..ChunkReader::open(&self.path)? })
    }
}

fn check_file_header(file: &mut File) -> Result<(), OpenError> {
    let mut header = Vec::new();
    file.take(FILE_HEADER_BYTES as u64).read_to_end(&mut header)?;
    if header.is_empty() {
        return Err(OpenError::Empty);
    } else if !FILE_MAGIC.starts_with(&header[..header.len().min(FILE_MAGIC.len())]) {
        return Err(OpenError::Foreign);
    }
    let version = header.get(FILE_MAGIC.len()..).and_then(|bytes| bytes.first_chunk());
    match u32::from_le_bytes(*version.ok_or(OpenError::CutOff)?) {
        0 => Err(OpenError::Foreign),
        found if found > FORMAT_VERSION => Err(OpenError::NewerFormat { found }),
        _ => Ok(()),
    }
}

/// An open file, from which one thread reads chunks. An error costs only that chunk.
pub struct ChunkReader {
    file: File,
    decompressor: zstd::bulk::Decompressor<'static>,
    stored: Vec<u8>,
    /// Some calls that ended earlier have been discarded, so all are left out.
    since: HostTicks,
}

impl ChunkReader {
    fn open(path: &Path) -> io::Result<Self> {
        let (file, decompressor) = (open_regular(path)?, zstd::bulk::Decompressor::new()?);
        Ok(Self { file, decompressor, stored: Vec::new(), since: HostTicks(0) })
    }

    pub fn events(&mut self, chunk: &Chunk, detail: Detail) -> io::Result<EventBatch> {
        match self.section(chunk, chunk::EVENTS)? {
            Some(bytes) => Ok(EventBatch::decode(&bytes, detail, self.since)?),
            None => Ok(EventBatch::default()),
        }
    }

    pub fn device_records(&mut self, chunk: &Chunk) -> io::Result<DeviceRecords> {
        match self.section(chunk, chunk::DEVICE_RECORDS)? {
            Some(bytes) => Ok(DeviceRecords::decode(&bytes)?),
            None => Ok(DeviceRecords::default()),
        }
    }

    pub fn outline(&mut self, chunk: &Chunk) -> io::Result<Option<Outline>> {
        Ok(self.section(chunk, chunk::OUTLINE)?.as_deref().map(Outline::decode).transpose()?)
    }

    /// Returns how many bytes are damaged.
    fn add_notes(
        &mut self,
        chunks: &[Chunk],
        definitions: &mut Definitions,
        warnings: &mut Vec<Warning>,
    ) -> u64 {
        let stored: u64 = chunks.iter().map(Chunk::bytes).sum();
        let (mut allowed, mut damaged) = (FREE_NOTE_BYTES + NOTE_BYTES_PER_FILE_BYTE * stored, 0);
        for chunk in chunks {
            let Ok(notes) = self.section(chunk, chunk::NOTES).map(Option::unwrap_or_default) else {
                damaged += chunk.bytes();
                continue;
            };
            let Some(left) = allowed.checked_sub(notes.len() as u64) else {
                warnings.push(Warning::TooManyNotes);
                break;
            };
            allowed = left;
            definitions.add_note_lines(&notes);
        }
        damaged
    }

    fn section(&mut self, chunk: &Chunk, kind: u32) -> io::Result<Option<Vec<u8>>> {
        let mut start = chunk.header.size();
        for section in &chunk.header.sections {
            let size = section.stored_bytes as usize;
            if section.kind == kind {
                let stored = match &chunk.place {
                    Place::Recovered(bytes) => &bytes[start..start + size],
                    Place::File { offset, segment } => {
                        self.stored.resize(size, 0);
                        let at = offset + start as u64;
                        match segment {
                            Some(segment) => segment.read_at(at, &mut self.stored)?,
                            None => read_at(&mut self.file, at, &mut self.stored)?,
                        }
                        &self.stored
                    }
                };
                return section.unpack(stored, &mut self.decompressor).map(Some);
            }
            start += size;
        }
        Ok(None)
    }
}

/// Opening a pipe would wait for its other end.
fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

fn read_at(file: &mut File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(buffer)
}
