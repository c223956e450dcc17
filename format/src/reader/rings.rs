//! Makes chunks of what is in a `.rings` file, with the encoder that its process would have used.
//! The process may still be running.

use std::fs::File;
use std::io;
use std::path::Path;

use super::{Chunk, Place, open_regular, read_at};
use crate::chunk::ChunkHeader;
use crate::record::MAX_RECORD_WORDS;
use crate::ring::{self, CAPACITY_WORDS, CHECKPOINT_WORDS, CONTROL_WORDS, Checkpoint, control};
use crate::{Carry, Encoder, FORMAT_VERSION, Malformed, Origin};

const MAX_TABLE_BYTES: usize = 16 << 20;
/// A sparse file can claim any size.
const MAX_RINGS: u32 = 1 << 16;
/// How often a ring is copied, if its owner keeps overwriting it meanwhile.
const ATTEMPTS: usize = 1000;

pub(super) struct Rings {
    file: File,
    pub table: String,
    pub snapshots: Vec<io::Result<Snapshot>>,
}

/// One ring at one moment.
pub(super) struct Snapshot {
    generation: u64,
    /// `chunks` follow on from the ring's chunk with this serial.
    pub filed: u64,
    /// A chunk was on its way to the trace file, and may have got there.
    pub was_filing: bool,
    pub chunks: Vec<Chunk>,
    /// Why there are not more of them.
    pub flaw: Option<io::Error>,
}

impl Rings {
    /// `None` if the trace file has no `.rings` file.
    pub fn read(trace: &Path) -> Option<io::Result<Self>> {
        open_regular(&trace.with_extension(ring::FILE_EXTENSION)).ok().map(Self::from_file)
    }

    fn from_file(mut file: File) -> io::Result<Self> {
        let table = read_table(&mut file)?;
        let (size, mut encoder) = (file.metadata()?.len(), Encoder::new()?);
        let offsets = (0..MAX_RINGS).map(|index| (index, ring::offset(table.len(), index)));
        let snapshots = (offsets.take_while(|&(_, offset)| offset < size))
            .map(|(index, offset)| take_snapshot(&mut file, offset, index, &mut encoder))
            .collect();
        Ok(Self { file, table, snapshots })
    }

    /// Whether its process has flushed that ring since the snapshot.
    pub fn has_moved(&mut self, index: u32, snapshot: &Snapshot) -> bool {
        let offset = ring::offset(self.table.len(), index);
        let now = control_word(&mut self.file, offset, control::GENERATION);
        now.is_ok_and(|generation| generation != snapshot.generation)
    }
}

fn read_table(file: &mut File) -> io::Result<String> {
    let foreign = Malformed("the .rings file has a foreign header");
    let mut preamble = [0; ring::PREAMBLE_BYTES];
    read_at(file, 0, &mut preamble)?;
    let [_, _, version, length] = bytemuck::cast::<_, [u32; 4]>(preamble).map(u32::from_le);
    if !preamble.starts_with(&ring::MAGIC)
        || version > FORMAT_VERSION
        || length as usize > MAX_TABLE_BYTES
    {
        return Err(foreign.into());
    }
    let mut table = vec![0; length as usize];
    read_at(file, ring::PREAMBLE_BYTES as u64, &mut table)?;
    // Damage must not change the length, from which the rings' places follow.
    let plain = |byte: u8| if byte.is_ascii() { char::from(byte) } else { '?' };
    Ok(String::from_utf8(table)
        .unwrap_or_else(|bad| bad.into_bytes().into_iter().map(plain).collect()))
}

fn read_words(file: &mut File, offset: u64, count: usize) -> io::Result<Vec<u64>> {
    let mut words = vec![0_u64; count];
    read_at(file, offset, bytemuck::cast_slice_mut(&mut words))?;
    Ok(words)
}

fn control_word(file: &mut File, offset: u64, index: usize) -> io::Result<u64> {
    Ok(read_words(file, offset + 8 * index as u64, 1)?[0])
}

fn take_snapshot(
    file: &mut File,
    offset: u64,
    index: u32,
    encoder: &mut Encoder,
) -> io::Result<Snapshot> {
    for _ in 0..ATTEMPTS {
        // The current checkpoint changes only after the generation has.
        let generation = control_word(file, offset, control::GENERATION)?;
        let state = read_words(file, offset, CONTROL_WORDS)?;
        let head = control_word(file, offset, control::HEAD)?;
        if control_word(file, offset, control::GENERATION)? != generation {
            continue;
        }
        let [start, next] = [generation, generation ^ 1].map(|generation| {
            let at = control::CHECKPOINTS[generation as usize % 2];
            Checkpoint::from_words(&state[at..][..CHECKPOINT_WORDS])
        });
        let start = start?;
        let unfiled = head.checked_sub(start.position).filter(|&n| n <= CAPACITY_WORDS as u64);
        let unfiled = unfiled.ok_or(Malformed("its ring's positions are impossible"))?;
        let words = copy_words(file, offset, start.position, unfiled as usize)?;

        let written = control_word(file, offset, control::HEAD)?.wrapping_sub(start.position);
        let may_have_lapped = written >= (CAPACITY_WORDS - MAX_RECORD_WORDS) as u64;
        if may_have_lapped && control_word(file, offset, control::GENERATION)? != generation {
            continue;
        }
        let mut replay = Replay::new(encoder, index);
        let flaw = replay.add(&start.carry).and_then(|()| replay.add_ring(words)).err();
        let lost = [control::LOST_CALLS, control::LOST_DEVICE_RECORDS].map(|index| state[index]);
        return Ok(Snapshot {
            generation,
            filed: start.filed,
            was_filing: next.is_ok_and(|next| next.filed > start.filed),
            chunks: replay.finish(lost)?,
            flaw,
        });
    }
    Err(Malformed("its ring is being overwritten faster than it can be read").into())
}

/// A copy of the words from a checkpoint to the head.
struct Unfiled {
    /// Up to the ring's end, and on into the overhang.
    first: Vec<u64>,
    before_end: usize,
    /// From the ring's beginning.
    second: Vec<u64>,
}

fn copy_words(file: &mut File, offset: u64, position: u64, count: usize) -> io::Result<Unfiled> {
    let start = position as usize % CAPACITY_WORDS;
    let before_end = count.min(CAPACITY_WORDS - start);
    let mut read =
        |start: usize, count| read_words(file, offset + 8 * (CONTROL_WORDS + start) as u64, count);
    let first = read(start, count.min(before_end + MAX_RECORD_WORDS))?;
    Ok(Unfiled { first, before_end, second: read(0, count - before_end)? })
}

/// Encodes records that never reached the trace file.
pub(super) struct Replay<'e> {
    encoder: &'e mut Encoder,
    ring: u32,
    carry: Carry,
    chunks: Vec<Chunk>,
}

impl<'e> Replay<'e> {
    pub fn new(encoder: &'e mut Encoder, ring: u32) -> Self {
        Self { encoder, ring, carry: Carry::default(), chunks: Vec::new() }
    }

    pub fn add(&mut self, records: &[u64]) -> io::Result<()> {
        self.add_from(records, 0, records.len()).map(drop)
    }

    fn add_ring(&mut self, Unfiled { first, before_end, second }: Unfiled) -> io::Result<()> {
        // The record that ran into the overhang skips as many words at the beginning.
        let skipped = self.add_from(&first, 0, before_end)? - before_end;
        self.add_from(&second, skipped, second.len()).map(drop)
    }

    /// Adds the records that start from `at` to before `until`, and returns where they end.
    fn add_from(&mut self, words: &[u64], mut at: usize, until: usize) -> io::Result<usize> {
        // Threads that came and went share a stretch, and each gets a chunk.
        while at < until {
            let starts_within = (until - at).min(ring::CHUNK_WORDS);
            let added = self.encoder.add_stretch(&mut self.carry, &words[at..], starts_within);
            self.finish_chunk()?;
            at += added?;
        }
        Ok(at)
    }

    pub fn finish(mut self, [lost_calls, lost_device_records]: [u64; 2]) -> io::Result<Vec<Chunk>> {
        if lost_calls > 0 || lost_device_records > 0 {
            self.encoder.add_loss(&mut self.carry, lost_calls, lost_device_records);
        }
        self.encoder.close(&mut self.carry);
        self.finish_chunk()?;
        Ok(self.chunks)
    }

    fn finish_chunk(&mut self) -> io::Result<()> {
        let origin = Origin { ring: self.ring, thread: self.carry.thread(), serial: 0 };
        let mut bytes = Vec::new();
        self.encoder.finish_chunk(origin, &mut bytes)?;
        let header = ChunkHeader::parse(&bytes);
        let place = Place::Recovered(bytes.into());
        self.chunks.extend(header.map(|header| Chunk { header, place }));
        Ok(())
    }
}
