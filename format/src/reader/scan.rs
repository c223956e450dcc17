//! Finds a file's chunks, stepping over damage.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::segments::SegmentFile;
use super::{Chunk, Place, read_at};
use crate::chunk::{ChunkHeader, FILE_HEADER_BYTES, MAX_HEADER_BYTES};

const SEARCH_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Scan {
    pub chunks: Vec<Chunk>,
    /// The bytes that belong to no chunk, up to the last whole one.
    pub damaged: u64,
    /// The bytes after it.
    pub cut_off: u64,
}

pub(super) fn find_chunks(file: &mut File, segment: Option<&Arc<SegmentFile>>) -> io::Result<Scan> {
    let size = file.metadata()?.len();
    let mut scan = Scan::default();
    let mut offset = FILE_HEADER_BYTES as u64;
    let mut buffer = vec![0; SEARCH_BYTES + MAX_HEADER_BYTES];
    // In an intact file the next chunk starts at the first place tried.
    let mut starts = 1;
    while offset < size {
        let window =
            &mut buffer[..(size - offset).min((starts + MAX_HEADER_BYTES) as u64) as usize];
        read_at(file, offset, window)?;
        let tried = starts.min(window.len());
        let found = (0..tried).find_map(|skipped| {
            let header = ChunkHeader::parse(&window[skipped..])?;
            (header.chunk_size() <= size - offset - skipped as u64).then_some((skipped, header))
        });
        let skipped = found.as_ref().map_or(tried, |(skipped, _)| *skipped) as u64;
        scan.cut_off += skipped;
        offset += skipped;
        starts = SEARCH_BYTES;
        if let Some((_, header)) = found {
            let chunk = Chunk { header, place: Place::File { offset, segment: segment.cloned() } };
            offset += chunk.bytes();
            scan.chunks.push(chunk);
            scan.damaged += std::mem::take(&mut scan.cut_off);
            starts = 1;
        }
    }
    Ok(scan)
}
