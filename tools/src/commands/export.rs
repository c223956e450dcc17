//! `xputrace export`: a timeline for Perfetto.

#![forbid(unsafe_code)]

mod json;
mod parquet;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::model::{Process, Selection, Trace};

#[derive(clap::Args)]
pub struct Options {
    /// A trace's folder, or one of its files
    trace: PathBuf,
    /// The file to write, ending in .json or .json.gz, or a folder of tables, ending in .parquet
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy)]
enum Format {
    Json,
    CompressedJson,
}

impl Format {
    fn of(path: &Path) -> Result<Self> {
        match path.as_os_str().as_encoded_bytes() {
            name if name.ends_with(b".json") => Ok(Self::Json),
            name if name.ends_with(b".json.gz") => Ok(Self::CompressedJson),
            _ => bail!(
                "cannot tell a format from the name {}; end it in .json or .json.gz, or for export in .parquet",
                path.display()
            ),
        }
    }

    fn write(
        self,
        trace: &Trace,
        selection: &Selection,
        mut out: impl Write + Send,
    ) -> io::Result<()> {
        match self {
            Self::Json => json::write(trace, selection, &mut out),
            Self::CompressedJson => {
                let mut out = GzEncoder::new(out, Compression::new(2));
                json::write(trace, selection, &mut out)?;
                out.try_finish()
            }
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    if options.output.extension().is_some_and(|ending| ending == "parquet") {
        return super::with_trace(&options.trace, |trace| {
            parquet::write(trace, &options.selection, &options.output)
        });
    }
    // A mistyped name should not have to wait for a large trace to open.
    check_name(&options.output)?;
    super::with_trace(&options.trace, |trace| {
        write_part(trace, &options.selection, &options.output)
    })
}

pub(super) fn check_name(path: &Path) -> Result<()> {
    Format::of(path).map(drop)
}

pub(super) fn write_file(trace: &Trace, path: &Path) -> Result<()> {
    write_part(trace, &Selection::default(), path)
}

fn write_part(trace: &Trace, selection: &Selection, path: &Path) -> Result<()> {
    let format = Format::of(path)?;
    selection.check(trace).map_err(anyhow::Error::msg)?;
    write_whole(path, trace.processes().iter(), |file| format.write(trace, selection, file))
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
        ensure!(
            existing.is_file(),
            "{} is not a regular file; choose another name",
            path.display()
        );
    }
    super::whole_file::write(path, fill).map_err(|error| {
        anyhow!(
            "cannot write {}: {error}; choose a writable folder with enough room",
            path.display()
        )
    })
}
