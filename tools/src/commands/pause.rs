//! `xputrace pause` and `xputrace resume`: add a line to a file that traced processes watch.

#![forbid(unsafe_code)]

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xputrace_format::capture::{REQUESTS_FILE, request};
use xputrace_format::{FILE_EXTENSION, folder};

use super::live;

#[derive(clap::Args)]
pub struct Options {
    /// A trace's folder, for all its processes; or one of its files, or the id of a process
    #[arg(value_name = "TRACE|PID")]
    target: PathBuf,
}

pub fn run(options: &Options, is_paused: bool) -> Result<()> {
    let target = live::resolve(&options.target)?;
    let is_file = target.is_file() && target.extension().is_some_and(|it| it == FILE_EXTENSION);
    ensure!(
        is_file || is_for_a_trace(&target),
        "{} is not a trace; name the folder that was printed when the program started",
        target.display()
    );
    let path =
        if is_file { target.with_file_name(REQUESTS_FILE) } else { target.join(REQUESTS_FILE) };
    let line = request(is_paused, is_file.then_some(&target));
    let file = File::options().append(true).create(true).mode(0o600).open(&path);
    file.and_then(|mut file| file.write_all(line.as_bytes()).and_then(|()| file.sync_all()))
        .with_context(|| format!("cannot write {}; only the trace's owner can", path.display()))
}

/// The program may have made no call yet.
fn is_for_a_trace(path: &Path) -> bool {
    let is_ours = |entry: fs::DirEntry| {
        entry.file_name() == REQUESTS_FILE
            || entry.file_name() == xputrace_format::run::CLAIMS_FOLDER
    };
    folder::trace_files(path).is_ok_and(|files| !files.is_empty())
        || fs::read_dir(path).is_ok_and(|entries| entries.flatten().all(is_ours))
}
