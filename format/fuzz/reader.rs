//! Reads all that a trace and its rings claim to hold. Errors are fine; panics are not.

#![no_main]

mod pieces;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;

use pieces::*;
use tempfile::TempDir;
use xputrace_format::{Detail, Event, TraceFile, file_header, ring};

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let path = FOLDER.path().join("fuzz.xtrace");
    write(input, &path).unwrap();
    read(&TraceFile::open(&path).unwrap());
});

fn write(mut input: &[u8], path: &Path) -> io::Result<()> {
    let mut trace = file_header().to_vec();
    let [mut control, mut records, mut table] = [&[][..]; 3];
    while let Some((kind, rest)) = input.split_first() {
        let length = rest.windows(SEPARATOR.len()).position(|bytes| bytes == SEPARATOR);
        let (piece, rest) = rest.split_at(length.unwrap_or(rest.len()));
        input = rest.get(SEPARATOR.len()..).unwrap_or_default();
        match kind % 8 {
            RAW => trace.extend(piece),
            CONTROL => control = piece,
            RECORDS => records = piece,
            TABLE => table = piece,
            section => trace.extend(chunk(section.into(), (kind / 8).into(), piece)?),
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

/// A chunk of ring 0 with one section.
fn chunk(kind: u32, serial: u32, section: &[u8]) -> io::Result<Vec<u8>> {
    let stored = zstd::bulk::compress(section, -5)?;
    let descriptor = [kind, stored.len() as u32, section.len() as u32, crc32fast::hash(&stored)];
    let fields = [1, 0, 1, serial, 0, 0, 0, 0, 0].into_iter().chain(descriptor);
    let header = Vec::from_iter(b"XCHK".iter().copied().chain(fields.flat_map(u32::to_le_bytes)));
    Ok([&header[..], &crc32fast::hash(&header).to_le_bytes(), &stored].concat())
}

fn read(file: &TraceFile) {
    let (definitions, mut reader) = (file.definitions(), file.reader().unwrap());
    for chunk in file.chunks() {
        let _ = reader.device_records(chunk);
        let _ = reader.events(chunk, Detail::Times).map(|batch| batch.iter().count());
        // A few bytes can stand for a million calls, and the later ones reach no new code.
        for event in reader.events(chunk, Detail::Arguments).unwrap_or_default().iter().take(500) {
            if let Event::Call(call) = event {
                definitions.clock.nanos(call.start);
                let _ = definitions.schema.decode(&call);
            }
        }
    }
}
