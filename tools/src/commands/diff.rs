//! `xputrace diff`: what changed between two sets of runs, and why.

#![forbid(unsafe_code)]

mod behaviour;
mod causes;
mod contents;
mod context;
mod counters;
mod coverage;
mod document;
mod html;
mod markdown;
mod matching;
mod media;
mod memory;
mod phrases;
mod ranges;
mod ranks;
mod report;
mod rows;
mod sequence;
mod side;
mod stack;
mod statistics;
mod terminal;
mod verdict;

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::export;
use crate::model::{Time, Trace};
use crate::progress;
use report::Report;
pub(super) use side::FAILURE_FILE;
use side::{NAMES, Side, Sides};

/// How many entries a table shows without `--all`.
const TERMINAL_ROWS: usize = 8;
const PAGE_ROWS: usize = 30;

#[derive(clap::Args)]
#[command(
    override_usage = "xputrace diff [OPTIONS] OLD NEW\n       xputrace diff [OPTIONS] OLD... --vs NEW...",
    after_help = "Exit status: 0 for no regression, 1 for a regression, 2 if it cannot tell."
)]
pub struct Options {
    /// Each is a trace, or a folder with a trace for each run
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// The new runs, where all before are old ones
    #[arg(long, num_args = 1.., value_name = "NEW")]
    vs: Vec<PathBuf>,
    #[command(flatten)]
    outputs: Outputs,
}

#[derive(clap::Args)]
pub struct Outputs {
    /// The slowdown in percent that is no regression yet
    #[arg(long, value_name = "PERCENT", default_value = "3", value_parser = parse_threshold)]
    threshold: f64,
    /// Write JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
    /// Write Markdown, for a bug report
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Also write one page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write a timeline of the first old and the first new run, aligned
    #[arg(long, value_name = "FILE")]
    perfetto: Option<PathBuf>,
    /// Show every row
    #[arg(long)]
    all: bool,
}

fn parse_threshold(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse::<f64>().ok();
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or("expected a percentage, such as 5")
}

impl Outputs {
    /// A mistyped name should not have to wait for the runs.
    pub(super) fn check(&self) -> Result<()> {
        self.perfetto.as_deref().map_or(Ok(()), export::check_name)?;
        self.html.iter().chain(&self.perfetto).try_for_each(|path| export::check_place(path))
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    options.outputs.check()?;
    let traces = match (&options.traces[..], &options.vs[..]) {
        ([_, _], []) => [&options.traces[..1], &options.traces[1..]],
        (_, []) => bail!("expected OLD and NEW; put --vs between several old and several new runs"),
        (old, new) => [old, new],
    };
    compare(traces, Default::default(), false, &options.outputs)
}

/// Traces do not record all variables. `has_failed` is for a new run that is not among them.
pub(super) fn compare(
    [old, new]: [&[PathBuf]; 2],
    [old_variables, new_variables]: [Vec<(String, String)>; 2],
    has_failed: bool,
    outputs: &Outputs,
) -> Result<ExitCode> {
    let (old, new) = progress::during("reading", || {
        rayon::join(|| Side::open(old, old_variables), || Side::open(new, new_variables))
    });
    let sides = [old?, new?];
    let report = Report::of(
        &sides,
        outputs.threshold,
        has_failed || sides[1].has_failed && !sides[0].has_failed,
    );
    let limit = |rows| if outputs.all { usize::MAX } else { rows };
    super::to_stdout(|out| match outputs {
        Outputs { json: true, .. } => super::write_json(out, &report),
        Outputs { markdown: true, .. } => markdown::write(out, &report, limit(TERMINAL_ROWS)),
        _ => terminal::write(out, &report, limit(TERMINAL_ROWS)),
    })?;
    if let Some(path) = &outputs.html {
        export::write_whole(path, sides.iter().flat_map(Side::processes), |file| {
            let mut out = BufWriter::new(file);
            html::write(&mut out, &report, limit(PAGE_ROWS))?;
            out.flush()
        })?;
    }
    if let Some(path) = &outputs.perfetto {
        write_timeline(sides, path)?;
    }
    Ok(ExitCode::from(report.verdict.outcome as u8))
}

/// The runs begin their device work together, however long each took to get there.
fn write_timeline(sides: Sides, path: &Path) -> Result<()> {
    let runs = sides.map(|mut side| side.runs.swap_remove(0));
    let anchors = runs.each_ref().map(|run| run.profile.device_span().map(|(first, _)| first));
    let anchors = anchors[0].zip(anchors[1]).map_or([Time(0); 2], <[_; 2]>::from);
    let traces = NAMES.into_iter().zip(runs).zip(anchors);
    let traces = traces
        .map(|((name, run), anchor)| (name, run.trace, anchors[0].max(anchors[1]).since(anchor)));
    export::write_file(&Trace::side_by_side(traces), path)
}
