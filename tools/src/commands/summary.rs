//! `xputrace summary`: where the time went.

#![forbid(unsafe_code)]

mod report;
mod stack;
mod tables;
mod tally;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;

use report::Report;

#[derive(clap::Args)]
pub struct Options {
    /// A trace's folder, or one of its files
    trace: PathBuf,
    /// Write JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<()> {
    super::with_trace(&options.trace, |trace| {
        let report = Report::of(trace);
        super::to_stdout(|out| {
            if options.json {
                serde_json::to_writer_pretty(&mut *out, &report)?;
                writeln!(out)
            } else {
                write_text(out, &report)
            }
        })
    })
}

fn write_text(out: &mut impl Write, report: &Report) -> io::Result<()> {
    stack::write(out, &report.processes)?;
    tables::write(out, report)
}
