//! Makes chunks of what a process left in its rings, with the encoder that it would have used.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;

use super::{Chunk, Definitions, Place, Warning, read_at};
use crate::chunk::ChunkHeader;
use crate::ring::{self, CHECKPOINT_WORDS, CONTROL_WORDS, Checkpoint, control};
use crate::{Carry, Encoder, FORMAT_VERSION, Malformed, Origin};

const MAX_TABLE_BYTES: usize = 16 << 20;

/// `None` if the trace file has no `.rings` file.
pub(super) fn recover(
    trace: &Path,
    filed: &[Chunk],
    definitions: &mut Definitions,
    warnings: &mut Vec<Warning>,
) -> Option<Vec<Chunk>> {
    let mut file = File::open(trace.with_extension(ring::FILE_EXTENSION)).ok()?;
    let mut chunks = Vec::new();
    let mut warn = |error: io::Error| warnings.push(Warning::RingUnreadable(error.to_string()));
    let (table, size) = match read_table(&mut file) {
        Ok(found) => found,
        Err(error) => {
            warn(error);
            return Some(chunks);
        }
    };
    definitions.add_table(&String::from_utf8_lossy(&table));

    let mut filed_up_to = HashMap::new();
    for Origin { ring, serial, .. } in filed.iter().map(|chunk| chunk.header.origin) {
        let up_to = filed_up_to.entry(ring).or_default();
        *up_to = serial.max(*up_to);
    }
    for index in (0..).take_while(|&index| ring::offset(table.len(), index) < size) {
        let offset = ring::offset(table.len(), index);
        let filed = filed_up_to.get(&index).copied().unwrap_or(0);
        if let Err(error) = recover_ring(&mut file, offset, index, filed, &mut chunks) {
            warn(error);
        }
    }
    Some(chunks)
}

/// The call table, and the file's size.
fn read_table(file: &mut File) -> io::Result<(Vec<u8>, u64)> {
    let mut preamble = [0; ring::PREAMBLE_BYTES];
    read_at(file, 0, &mut preamble)?;
    let [_, _, version, length] = bytemuck::cast::<_, [u32; 4]>(preamble).map(u32::from_le);
    if !preamble.starts_with(&ring::MAGIC)
        || version > FORMAT_VERSION
        || length as usize > MAX_TABLE_BYTES
    {
        return Err(Malformed("the .rings file has a foreign header").into());
    }
    let mut table = vec![0; length as usize];
    read_at(file, ring::PREAMBLE_BYTES as u64, &mut table)?;
    Ok((table, file.metadata()?.len()))
}

fn read_words(file: &mut File, offset: u64, count: usize) -> io::Result<Vec<u64>> {
    let mut words = vec![0_u64; count];
    read_at(file, offset, bytemuck::cast_slice_mut(&mut words))?;
    Ok(words)
}

fn recover_ring(
    file: &mut File,
    offset: u64,
    index: u32,
    filed: u64,
    chunks: &mut Vec<Chunk>,
) -> io::Result<()> {
    let state = read_words(file, offset, CONTROL_WORDS)?;
    let (head, generation) = (state[control::HEAD], state[control::GENERATION]);
    let checkpoint = |generation: u64| {
        Checkpoint::from_words(
            &state[control::CHECKPOINTS[generation as usize % 2]..][..CHECKPOINT_WORDS],
        )
    };
    // The process may have died between writing a chunk and making its checkpoint current.
    let start = match checkpoint(generation)? {
        current if current.filed == filed => current,
        _ => checkpoint(generation ^ 1).ok().filter(|next| next.filed == filed).ok_or(MOVED_ON)?,
    };
    if start.position > head || head - start.position > ring::CAPACITY_WORDS as u64 {
        return Err(Malformed("its ring's positions are impossible").into());
    }

    let mut recovered = Vec::new();
    let mut encoder = Encoder::new()?;
    let mut carry = Carry::default();
    let mut finish_chunk = |encoder: &mut Encoder, carry: &Carry| {
        let mut bytes = Vec::new();
        encoder
            .finish_chunk(Origin { ring: index, thread: carry.thread(), serial: 0 }, &mut bytes)?;
        let header = ChunkHeader::parse(&bytes);
        recovered
            .extend(header.map(|header| Chunk { header, place: Place::Recovered(bytes.into()) }));
        io::Result::Ok(())
    };
    encoder.add_records(&mut carry, &start.carry)?;
    let mut position = start.position;
    let mut outcome = Ok(());
    while position < head && outcome.is_ok() {
        let (range, starts_within) = ring::stretch(position, head);
        let words =
            read_words(file, offset + 8 * (CONTROL_WORDS + range.start) as u64, range.len())?;
        // Threads that came and went share a stretch, and each gets a chunk.
        let mut used = 0;
        while used < starts_within.min(words.len()) && outcome.is_ok() {
            let added = encoder.add_stretch(&mut carry, &words[used..], starts_within - used);
            outcome = added.map(|added| used += added);
            finish_chunk(&mut encoder, &carry)?;
        }
        position += used as u64;
    }
    let lost = [control::LOST_CALLS, control::LOST_DEVICE_RECORDS].map(|index| state[index]);
    if lost != [0, 0] {
        encoder.add_loss(&mut carry, lost[0], lost[1]);
    }
    encoder.close(&mut carry);
    finish_chunk(&mut encoder, &carry)?;

    // A running process may have reused the words while they were being read.
    if read_words(file, offset, CONTROL_WORDS)?[control::GENERATION] != generation {
        return Err(MOVED_ON.into());
    }
    chunks.append(&mut recovered);
    Ok(outcome?)
}

const MOVED_ON: Malformed =
    Malformed("its ring is ahead of the file, which is damaged or still being written");
