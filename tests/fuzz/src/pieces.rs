//! The fuzzer's input is a list of pieces. The target packs them into a trace, because mutations
//! of the file itself would never get past its checksums and compression.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use xputrace_format::record::{Header, Tag};
use xputrace_format::{file_header, ring};

/// Goes between pieces. The first byte of a piece is its kind: that of a section, or one of these.
pub const SEPARATOR: &[u8; 4] = b"\xfe<>\xfd";
/// Goes into the trace file as it is.
const RAW: u8 = 4;
/// The first control words of a ring.
const CONTROL: u8 = 5;
/// The first records of that ring.
const RECORDS: u8 = 6;
/// The call table of the `.rings` file.
const TABLE: u8 = 7;

/// Packs pieces into a trace file, and its rings.
pub fn write(mut input: &[u8], path: &Path) -> io::Result<()> {
    let mut trace = file_header().to_vec();
    let [mut control, mut records, mut table] = [&[][..]; 3];
    while let Some((kind, rest)) = input.split_first() {
        let length = memchr::memmem::find(rest, SEPARATOR);
        let (piece, rest) = rest.split_at(length.unwrap_or(rest.len()));
        input = rest.get(SEPARATOR.len()..).unwrap_or_default();
        match kind % 8 {
            RAW => trace.extend(piece),
            CONTROL => control = piece,
            RECORDS => records = piece,
            TABLE => table = piece,
            section => trace.extend(chunk(section.into(), (kind / 8).into(), piece)),
        }
    }
    fs::write(path, trace)?;

    let path = path.with_extension(ring::FILE_EXTENSION);
    let _ = fs::remove_file(&path);
    if !control.is_empty() {
        let (rings, table) = (File::create(path)?, String::from_utf8_lossy(table));
        let start = ring::offset(table.len(), 0);
        rings.set_len(ring::offset(table.len(), 1))?;
        rings.write_all_at(&[&ring::preamble(&table), table.as_bytes()].concat(), 0)?;
        rings.write_all_at(control, start)?;
        rings.write_all_at(records, start + 8 * ring::CONTROL_WORDS as u64)?;
    }
    Ok(())
}

/// A zstd frame of one uncompressed block, which is much quicker to make than a real one.
fn frame(bytes: &[u8]) -> Vec<u8> {
    let (size, last_block) = (bytes.len() as u32, (bytes.len() as u32) << 3 | 1);
    [&b"\x28\xb5\x2f\xfd\xa0"[..], &size.to_le_bytes(), &last_block.to_le_bytes()[..3], bytes]
        .concat()
}

/// A chunk of ring 0 with one section.
fn chunk(kind: u32, serial: u32, section: &[u8]) -> Vec<u8> {
    let stored = frame(section);
    let descriptor = [kind, stored.len() as u32, section.len() as u32, crc32fast::hash(&stored)];
    let fields = [1, 0, 1, serial, 0, 0, 0, 0, 0].into_iter().chain(descriptor);
    let header = Vec::from_iter(b"XCHK".iter().copied().chain(fields.flat_map(u32::to_le_bytes)));
    [&header[..], &crc32fast::hash(&header).to_le_bytes(), &stored].concat()
}

/// The pieces of an intact trace file.
pub fn sections(file: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let number = |at: usize| u32::from_le_bytes(*file[at..].first_chunk().unwrap()) as usize;
    let (mut pieces, mut at) = (Vec::new(), file_header().len());
    while at < file.len() {
        let descriptors = at + 40..at + 40 + 16 * number(at + 4);
        at = descriptors.end + 4;
        for descriptor in descriptors.step_by(16) {
            let stored = &file[at..][..number(descriptor + 4)];
            pieces.push([vec![number(descriptor) as u8], zstd::decode_all(stored)?].concat());
            at += stored.len();
        }
    }
    Ok(pieces)
}

/// A ring with a record of each kind.
pub fn rings() -> Vec<Vec<u8>> {
    use Tag::*;
    let tags = [(Thread, 2), (Enter, 3), (Exit, 4), (Enter, 3), (PollExit, 2), (Note, 2)];
    let tags = tags.into_iter().chain([(Device, 6), (Stall, 3), (Loss, 3), (Polls, 9)]);
    let record =
        |(tag, words)| [Header::new(tag, words, 1).word()].into_iter().chain(1..words as u64);
    let records = Vec::from_iter(tags.chain([(Enter, 4), (Awaited, 3)]).flat_map(record));
    let mut control = [0; 48];
    control[ring::control::HEAD] = records.len() as u64;
    let piece = |kind, words: &[u64]| {
        Vec::from_iter([kind].into_iter().chain(words.iter().flat_map(|word| word.to_le_bytes())))
    };
    vec![piece(CONTROL, &control), piece(RECORDS, &records), vec![TABLE], vec![RAW]]
}
