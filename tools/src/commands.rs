//! One module for each subcommand.

pub mod compare;
pub mod demo;
pub mod diff;
pub mod doctor;
pub mod export;
pub mod header;
pub mod lib_path;
mod live;
pub mod manual;
pub mod metrics;
pub mod open;
pub mod pause;
pub mod print;
pub mod record;
pub mod roofline;
pub mod summary;
pub mod top;
mod whole_file;

use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::Path;

use anyhow::{Context, Result};

use crate::model::Trace;
use crate::text::say;

/// Runs `read` on a trace, then shows all that is wrong with the trace, where it is seen last.
fn with_trace<T>(path: &Path, read: impl FnOnce(&Trace) -> Result<T>) -> Result<T> {
    let trace = Trace::open(path)?;
    let outcome = read(&trace);
    for omission in trace.untold_omissions() {
        say(format_args!("note: {omission}"));
    }
    for warning in trace.warnings() {
        say(format_args!("warning: {warning}"));
    }
    outcome
}

fn write_json(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

/// A reader that leaves early, as `head` does, is no error.
fn to_stdout(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}
