//! Finds the segments that the flight recorder has kept, which it may be discarding meanwhile.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use super::scan::{self, Scan};
use super::{Definitions, Warning, open_regular, read_at};
use crate::capture::segments_folder;

/// An open segment can still be read once it is removed. But a trace may have thousands.
const MAX_HELD: usize = 256;
static HELD: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub(super) enum SegmentFile {
    Held(Mutex<File>),
    Named(PathBuf),
}

impl SegmentFile {
    fn new(path: PathBuf, file: &File) -> io::Result<Self> {
        let file = file.try_clone()?;
        let claim =
            HELD.fetch_update(Relaxed, Relaxed, |held| (held < MAX_HELD).then_some(held + 1));
        Ok(if claim.is_ok() { Self::Held(file.into()) } else { Self::Named(path) })
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self {
            Self::Held(file) => {
                read_at(&mut file.lock().unwrap_or_else(PoisonError::into_inner), offset, buffer)
            }
            Self::Named(path) => read_at(&mut open_regular(path)?, offset, buffer),
        }
    }
}

impl Drop for SegmentFile {
    fn drop(&mut self) {
        HELD.fetch_sub(matches!(self, Self::Held(_)).into(), Relaxed);
    }
}

/// Adds their chunks, oldest first, and returns their numbers.
pub(super) fn add_chunks(trace: &Path, all: &mut Scan) -> io::Result<Vec<u64>> {
    let entries = fs::read_dir(segments_folder(trace)).into_iter().flatten().flatten();
    let numbered =
        |entry: fs::DirEntry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path()));
    let mut segments: Vec<(u64, _)> = entries.filter_map(numbered).collect();
    segments.sort();
    let (own_chunks, mut numbers) = (all.chunks.len(), Vec::new());
    for (number, path) in segments {
        let mut file = match open_regular(&path) {
            // So have all before it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                all.chunks.truncate(own_chunks);
                numbers.clear();
                continue;
            }
            file => file?,
        };
        let segment = Arc::new(SegmentFile::new(path, &file)?);
        let scan = scan::find_chunks(&mut file, Some(&segment))?;
        all.chunks.extend(scan.chunks);
        all.damaged += scan.damaged;
        all.cut_off += scan.cut_off;
        numbers.push(number);
    }
    Ok(numbers)
}

/// For a file whose segments had these numbers.
pub(super) fn check(numbers: &[u64], definitions: &Definitions) -> Option<Warning> {
    let has_gap = numbers.windows(2).any(|pair| pair[0] + 1 != pair[1]);
    let has_none = definitions.selection.has_segments && numbers.is_empty();
    (has_gap || has_none).then_some(Warning::SegmentsMissing)
}
