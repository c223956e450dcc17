//! A trace is a folder with a file for each process of one run. This is how they are named, and
//! how `xputrace record` and a parent process tell `libtrace.so` where to put them.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{fs, io};

use chrono::{Datelike, Timelike};

use crate::FILE_EXTENSION;
use crate::launcher::Rank;

/// Names the trace's folder.
pub const OUTPUT_VARIABLE: &str = "XPUTRACE_OUTPUT";
/// Processes that share its value write one trace.
pub const RUN_VARIABLE: &str = "XPUTRACE_RUN";
/// Within the trace's folder.
pub const KERNELS_FOLDER: &str = "kernels";

pub fn new_run_id() -> String {
    format!("{:016x}", random())
}

fn random() -> u64 {
    // A forked child has its parent's keys, but not its process id.
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}

/// Such as `clpeak-20270102-113000`. Ranks differ in their times, and may in their programs, so
/// they take their launch's name.
pub fn default_name(program: &Path, rank: Option<&Rank>) -> String {
    if let Some(rank) = rank.filter(|rank| rank.has_peers()) {
        return rank.launch.clone();
    }
    let program = program.file_name().unwrap_or_default().to_string_lossy();
    // chrono's formatter would be a hundredth of `libtrace.so`.
    let now = chrono::Local::now();
    let date = format!("{}{:02}{:02}", now.year(), now.month(), now.day());
    format!("{}-{date}-{:02}{:02}{:02}", plain(&program), now.hour(), now.minute(), now.second())
}

/// `folder`, then `folder-2`, `folder-3` and so on.
pub fn numbered(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let folder: PathBuf = folder.components().collect();
    std::iter::once(folder.clone()).chain((2_u32..).map(move |number| {
        let mut name = folder.clone().into_os_string();
        name.push(format!("-{number}"));
        name.into()
    }))
}

/// A name that no other process picks, and from which the run can be told without opening it.
pub fn new_file_name(host: &str, pid: u32, run: &str) -> String {
    format!("{}-{pid}-{:08x}{}", plain(host), random() as u32, ending(run))
}

fn ending(run: &str) -> String {
    format!("-{:08x}.{FILE_EXTENSION}", crc32fast::hash(run.as_bytes()))
}

/// Text that is safe in a file name, and short enough.
fn plain(text: &str) -> String {
    let keep = |c: char| {
        if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' }
    };
    text.trim_start_matches(['.', '-']).chars().take(48).map(keep).collect()
}

/// The trace files in a folder, by name. Hidden ones are not ours: macOS leaves `._*` in archives.
pub fn trace_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, hidden) = (entry.path(), entry.file_name().as_encoded_bytes().starts_with(b"."));
        if !hidden && path.extension().is_some_and(|extension| extension == FILE_EXTENSION) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// False for a folder that does not exist.
pub fn holds_another_run(folder: &Path, run: &str) -> io::Result<bool> {
    Ok(holds_files_of_another_run(folder, run)? || crate::run::is_claimed_by_another(folder, run))
}

pub fn holds_files_of_another_run(folder: &Path, run: &str) -> io::Result<bool> {
    let ending = ending(run);
    let is_foreign =
        |path: &PathBuf| !path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes());
    match trace_files(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        files => Ok(files?.iter().any(is_foreign)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_belongs_to_the_run_that_wrote_into_it() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("notes.txt"), "")?;
        assert!(!holds_another_run(folder.path(), "second")?);
        fs::write(folder.path().join(new_file_name("node/1", 7, "first")), "")?;
        assert!(!holds_another_run(folder.path(), "first")?);
        assert!(holds_another_run(folder.path(), "second")?);
        Ok(())
    }

    #[test]
    fn numbered_folders_lie_beside_the_one_named() {
        let names: Vec<_> = numbered(Path::new("out/run/")).take(2).collect();
        assert_eq!(names, [Path::new("out/run"), Path::new("out/run-2")]);
    }
}
