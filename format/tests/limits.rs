//! Files that claim much cost a reader little.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use xputrace_format::note::Note;
use xputrace_format::{Encoder, HostTicks, Origin, TraceFile, Warning, file_header, ring};

/// A file with one chunk for each note.
fn write(folder: &Path, notes: impl IntoIterator<Item = Vec<u8>>) -> io::Result<PathBuf> {
    let (mut encoder, mut bytes) = (Encoder::new()?, file_header().to_vec());
    for note in notes {
        encoder.add_note_lines(&note);
        encoder.finish_chunk(Origin::default(), &mut bytes)?;
    }
    let path = folder.join("a.xtrace");
    fs::write(&path, bytes).map(|()| path)
}

fn end() -> Vec<u8> {
    Note::End { at: HostTicks(0) }.to_json()
}

fn problem(letter: char, bytes: usize) -> Vec<u8> {
    format!(r#"{{"note":"problem","text":"{}"}}"#, letter.to_string().repeat(bytes)).into_bytes()
}

#[test]
fn notes_that_swell_far_beyond_their_file_are_ignored_with_a_warning() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let problems = ('a'..='f').map(|letter| problem(letter, 7 << 20));
    let file =
        TraceFile::open(&write(folder.path(), [end()].into_iter().chain(problems))?).unwrap();
    assert_eq!(file.warnings(), [Warning::TooManyNotes]);
    assert_eq!(file.definitions().problems.len(), 4);
    Ok(())
}

#[test]
fn one_huge_note_is_not_parsed() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let file = TraceFile::open(&write(folder.path(), [problem('a', 9 << 20), end()])?).unwrap();
    assert_eq!(file.warnings(), [Warning::BadNotes(1)]);
    Ok(())
}

#[test]
fn a_cut_off_rings_file_gets_a_warning() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = write(folder.path(), [])?;
    let mut rings = File::create(path.with_extension(ring::FILE_EXTENSION))?;
    rings.write_all(&ring::preamble(""))?;
    rings.set_len(ring::offset(0, 1) + 100)?;
    let file = TraceFile::open(&path).unwrap();
    assert!(matches!(file.warnings(), [Warning::RingUnreadable(_)]), "{:?}", file.warnings());
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_pipe_in_place_of_either_file_is_not_waited_for() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = write(folder.path(), [])?;
    let pipe = path.with_extension(ring::FILE_EXTENSION);
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status()?.success());
    assert_eq!(TraceFile::open(&path).unwrap().warnings(), [Warning::NoEnd]);
    assert!(TraceFile::open(&pipe).is_err());
    Ok(())
}
