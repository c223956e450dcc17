//! The layout of a `.rings` file, which holds what has not yet reached the trace file.
//!
//! ```text
//! file:  magic, version (u32), table length (u32), the call table, padding, ring, ring, …
//! ring:  control words, CAPACITY_WORDS of records, MAX_RECORD_WORDS of overhang, padding
//! ```
//!
//! Positions count words since the ring was made. The record at a position starts at that
//! position modulo the capacity and is contiguous: one that passes the end runs into the overhang.

use crate::record::{self, MAX_RECORD_WORDS};
use crate::{FORMAT_VERSION, Malformed};

pub const FILE_EXTENSION: &str = "rings";
pub(crate) const MAGIC: [u8; 8] = *b"\x89XRINGS\n";
pub(crate) const PREAMBLE_BYTES: usize = 16;

/// Rings start at multiples of this, which suits every page size.
const ALIGNMENT: usize = 64 << 10;

pub const CAPACITY_WORDS: usize = 1 << 19;
pub const CONTROL_WORDS: usize = 1024;
pub const DATA_WORDS: usize = CAPACITY_WORDS + MAX_RECORD_WORDS;
pub const RING_BYTES: usize = ((CONTROL_WORDS + DATA_WORDS) * 8).next_multiple_of(ALIGNMENT);

/// Rings in memory are numbered from here, apart from those whose number is their place in the file.
pub const IN_MEMORY: u32 = 1 << 31;

/// One chunk takes the records that start within this many words.
pub const CHUNK_WORDS: usize = 1 << 16;

/// Indices of the control words. What the owner writes and what the flusher writes lie on
/// different cache lines.
pub mod control {
    /// The position after the last whole record.
    pub const HEAD: usize = 0;
    /// Calls dropped since the last `Loss` record.
    pub const LOST_CALLS: usize = 1;
    /// Device records dropped since the last `Loss` record.
    pub const LOST_DEVICE_RECORDS: usize = 2;
    /// The position up to which the words may be reused.
    pub const TAIL: usize = 16;
    /// How many checkpoints have been completed. Its lowest bit picks the one that holds.
    pub const GENERATION: usize = 17;
    pub const CHECKPOINTS: [usize; 2] = [32, 32 + super::CHECKPOINT_WORDS];
}

pub const CHECKPOINT_WORDS: usize = (CONTROL_WORDS - 32) / 2;

/// How far a ring has been flushed. The flusher writes the next one, then the chunk, and only
/// then makes it current, so one of the two always agrees with the trace file.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Checkpoint {
    /// The position of the first record that has not been encoded.
    pub position: u64,
    /// How many chunks the ring has had. Records that only lengthen a run of polls make none.
    pub filed: u64,
    /// The encoder's [`Carry`](crate::Carry), as records.
    pub carry: Vec<u64>,
}

impl Checkpoint {
    pub(crate) const CARRY_WORDS: usize = CHECKPOINT_WORDS - 3;

    pub fn to_words(&self) -> impl Iterator<Item = u64> {
        [self.position, self.filed, self.carry.len() as u64]
            .into_iter()
            .chain(self.carry.iter().copied())
    }

    pub(crate) fn from_words(words: &[u64]) -> Result<Self, Malformed> {
        match *words {
            [position, filed, length, ref rest @ ..] if length <= rest.len() as u64 => {
                Ok(Self { position, filed, carry: rest[..length as usize].to_vec() })
            }
            _ => Err(Malformed("a ring's checkpoint is too long")),
        }
    }
}

/// What precedes the call table at the start of the file.
pub fn preamble(table: &str) -> [u8; PREAMBLE_BYTES] {
    let mut bytes = [0; PREAMBLE_BYTES];
    bytes[..8].copy_from_slice(&MAGIC);
    bytes[8..12].copy_from_slice(&FORMAT_VERSION.to_le_bytes());
    bytes[12..].copy_from_slice(&(table.len() as u32).to_le_bytes());
    bytes
}

/// Where ring `index` starts, in a file whose call table has `table_bytes`.
pub fn offset(table_bytes: usize, index: u32) -> u64 {
    (PREAMBLE_BYTES + table_bytes).next_multiple_of(ALIGNMENT) as u64
        + u64::from(index) * RING_BYTES as u64
}

/// The published words from `position` on that lie in one piece of a ring's data, and how far
/// into them the records of the next chunk may start.
pub fn stretch(position: u64, head: u64) -> (std::ops::Range<usize>, usize) {
    let start = position as usize % CAPACITY_WORDS;
    let starts_within = (CAPACITY_WORDS - start).min(CHUNK_WORDS);
    let words = (head - position).min((starts_within + record::MAX_RECORD_WORDS) as u64);
    (start..start + words as usize, starts_within)
}
