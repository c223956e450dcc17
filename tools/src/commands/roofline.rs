//! `xputrace roofline`: what holds each kernel back, memory or compute, and how far it is from that
//! limit.

#![forbid(unsafe_code)]

mod counters;
mod counts;
mod html;
mod kernels;
mod report;
mod roofs;
mod terminal;

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::whole_file;
use crate::model::Trace;
use crate::text::say;
use counts::Table;
use report::Report;
use roofs::Supply;

#[derive(clap::Args)]
pub struct Options {
    /// A trace, then any further passes with other hardware counters. With none, shows the roofs
    /// of this machine's devices
    #[arg(value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// A CSV table with the columns kernel, operations, bytes, per and, if need be, precision
    #[arg(long, value_name = "FILE", requires = "traces")]
    counts: Option<PathBuf>,
    /// Take the roofs from what `xputrace roofline --json` wrote on the trace's machine
    #[arg(long, value_name = "FILE", requires = "traces", conflicts_with = "remeasure")]
    roofs: Option<PathBuf>,
    /// Measure the roofs even if they are cached
    #[arg(long)]
    remeasure: bool,
    /// Write JSON
    #[arg(long)]
    json: bool,
    /// Also write a page with a chart
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let table = options.counts.as_deref().map(Table::read).transpose()?.unwrap_or_default();
    let traces =
        options.traces.iter().map(|path| Trace::open(path)).collect::<Result<Vec<_>, _>>()?;
    let mut supply = match &options.roofs {
        Some(file) => Supply::read(file)?,
        None => Supply::of_this_machine(options.remeasure),
    };
    let report = match traces.is_empty() {
        true => Report::of_roofs(supply.all()?),
        false => Report::of(&traces, &table, &mut supply)?,
    };
    if let Some(path) = &options.html {
        whole_file::write(path, |file| {
            let mut out = BufWriter::new(file);
            html::write(&mut out, &report).and_then(|()| out.flush())
        })
        .with_context(|| format!("cannot write {}", path.display()))?;
    }
    super::to_stdout(|out| match options.json {
        true => super::write_json(out, &report),
        false => terminal::write(out, &report),
    })?;
    report.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    Ok(())
}
