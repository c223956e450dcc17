//! `xputrace summary`: where the time went.

#![forbid(unsafe_code)]

mod call_sites;
mod counters;
mod fact_tables;
mod facts;
mod findings;
mod leaks;
mod media;
mod no_kernels;
mod npu;
mod overview;
mod ranges;
mod ranks;
mod report;
mod stack;
mod tables;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;

use crate::model::Trace;
pub(super) use no_kernels::why_no_kernels;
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
        super::to_stdout(|out| match options.json {
            true => super::write_json(out, &report(trace)),
            false => write_text(out, trace),
        })
    })
}

pub(super) fn write_text(out: &mut impl Write, trace: &Trace) -> io::Result<()> {
    let report = report(trace);
    stack::write(out, &report.processes)?;
    tables::write(out, &report)?;
    ranges::write(out, &report.ranges)?;
    call_sites::write(out, &report.call_sites)?;
    media::write(out, &report.media)?;
    report.npu.iter().try_for_each(|npu| npu::text::write(out, npu))?;
    counters::write(out, &report.counters)?;
    report.cluster.write(out)?;
    report.overview.write_findings(out)
}

fn report(trace: &Trace) -> Report<'_> {
    crate::progress::during("reading", || Report::of(trace))
}
