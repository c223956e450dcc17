//! `xputrace export`: a timeline for Perfetto.

#![forbid(unsafe_code)]

mod json;
mod parquet;
pub(super) mod protobuf;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::whole_file;
use crate::model::timeline::{Excess, Timeline};
use crate::model::{Process, Selection, Trace};
use crate::text::{bytes, say};

#[derive(clap::Args)]
pub struct Options {
    /// A trace's folder, or one of its files
    trace: PathBuf,
    /// The file to write, ending in .pftrace, .json or .json.gz, or a folder of tables, ending in .parquet
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    cut: Cut,
}

/// In MiB. Browsers give up near 2 GB, and Perfetto needs more memory than the file takes.
const BROWSER_LIMIT: u32 = 1024;

/// Which part of a trace goes on a timeline.
#[derive(clap::Args)]
pub(super) struct Cut {
    #[command(flatten)]
    selection: Selection,
    /// The size of the largest timeline that your browser opens
    #[arg(long, value_name = "MiB", default_value_t = BROWSER_LIMIT)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    browser_limit: u32,
}

impl Cut {
    pub fn timeline<'a>(&'a self, trace: &'a Trace) -> Result<Timeline<'a>> {
        let (selection, limit) = (&self.selection, u64::from(self.browser_limit) << 20);
        selection.check(trace).map_err(anyhow::Error::msg)?;
        Ok(Timeline { trace, selection, limit, stops_at_limit: false })
    }
}

#[derive(Clone, Copy)]
enum Format {
    Protobuf,
    Json,
    CompressedJson,
}

impl Format {
    fn of(path: &Path) -> Result<Self> {
        match path.as_os_str().as_encoded_bytes() {
            name if name.ends_with(b".pftrace") => Ok(Self::Protobuf),
            name if name.ends_with(b".json") => Ok(Self::Json),
            name if name.ends_with(b".json.gz") => Ok(Self::CompressedJson),
            _ => bail!(
                "cannot tell a format from the name {}; end it in .pftrace, .json or .json.gz, or for export in .parquet",
                path.display()
            ),
        }
    }

    fn write(self, timeline: &Timeline, mut out: &File) -> io::Result<Option<Excess>> {
        match self {
            Self::Protobuf => protobuf::write(timeline, &mut out),
            Self::Json => json::write(timeline, &mut out),
            Self::CompressedJson => {
                let mut out = GzEncoder::new(out, Compression::new(2));
                let excess = json::write(timeline, &mut out)?;
                out.try_finish().map(|()| excess)
            }
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    if options.output.extension().is_some_and(|ending| ending == "parquet") {
        return super::with_trace(&options.trace, |trace| {
            parquet::write(trace, &options.cut.selection, &options.output)
        });
    }
    // A mistyped name should not have to wait for a large trace to open.
    check_name(&options.output)?;
    super::with_trace(&options.trace, |trace| write_cut(trace, &options.cut, &options.output))
}

pub(super) fn check_name(path: &Path) -> Result<()> {
    Format::of(path).map(drop)
}

pub(super) fn write_file(trace: &Trace, path: &Path) -> Result<()> {
    write_cut(trace, &Cut { selection: Selection::default(), browser_limit: BROWSER_LIMIT }, path)
}

fn write_cut(trace: &Trace, cut: &Cut, path: &Path) -> Result<()> {
    let (format, timeline, mut excess) = (Format::of(path)?, cut.timeline(trace)?, None);
    write_whole(path, trace.processes().iter(), |file| {
        excess = crate::progress::during("exporting", || format.write(&timeline, file))?;
        Ok(())
    })?;
    if let Some(excess) = excess {
        say(format_args!("warning: {} is {}", path.display(), describe_excess(&timeline, &excess)));
    }
    Ok(())
}

pub(super) fn describe_excess(timeline: &Timeline, excess: &Excess) -> String {
    let [from, to] = <[_; 2]>::from(excess.fitting).map(|time| time.0 as f64 / 1e9);
    format!(
        "too large for a browser, at over {}; cut a part out, such as --from {from} --to {to}",
        bytes(timeline.limit)
    )
}

/// The file appears whole or not at all, only its owner can read it, and it replaces no input.
pub(super) fn write_whole<'t>(
    path: &Path,
    inputs: impl Iterator<Item = &'t Process>,
    fill: impl FnOnce(&File) -> io::Result<()>,
) -> Result<()> {
    if let Ok(existing) = fs::canonicalize(path) {
        let mut inputs = inputs.flat_map(|process| fs::canonicalize(process.path()));
        ensure!(
            !inputs.any(|input| input == existing),
            "{} is the trace itself; choose another name",
            path.display()
        );
    }
    check_place(path)?;
    whole_file::write(path, fill).map_err(|error| unwritable(path, error))
}

/// Whether a file could be written there now.
pub(super) fn check_place(path: &Path) -> Result<()> {
    let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    ensure!(
        path.is_file() || !(path.exists() || is_folder),
        "{} is not a regular file; choose another name",
        path.display()
    );
    tempfile::tempfile_in(whole_file::folder_of(path))
        .map(drop)
        .map_err(|error| unwritable(path, error))
}

fn unwritable(path: &Path, error: io::Error) -> anyhow::Error {
    anyhow!("cannot write {}: {error}; choose a writable folder with enough room", path.display())
}
