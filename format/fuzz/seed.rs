//! Usage: seed CORPUS FILE...
//! Unpacks intact trace files into inputs for the fuzzer.

mod pieces;

use std::path::PathBuf;
use std::{env, fs, io};

// The coverage counters need its symbols.
use libfuzzer_sys as _;
use pieces::*;
use xputrace_format::record::{Header, Tag};
use xputrace_format::{file_header, ring};

fn main() -> io::Result<()> {
    let mut paths = env::args_os().skip(1).map(PathBuf::from);
    let corpus = paths.next().ok_or(io::ErrorKind::InvalidInput)?;
    for (index, path) in paths.enumerate() {
        let mut pieces = sections(&fs::read(path)?)?;
        fs::write(corpus.join(format!("file{index}")), pieces.join(&SEPARATOR[..]))?;
        pieces.extend(rings());
        fs::write(corpus.join(format!("killed{index}")), pieces.join(&SEPARATOR[..]))?;
    }
    fs::write(corpus.join("rings"), rings().join(&SEPARATOR[..]))
}

fn sections(file: &[u8]) -> io::Result<Vec<Vec<u8>>> {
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
fn rings() -> Vec<Vec<u8>> {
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
