//! Time and memory of each `xputrace` command, on traces from tiny to huge.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;

use super::Findings;
use super::calls::{CALLS, MODE};
use crate::markdown::Table;
use crate::process::Usage;
use crate::runner::{Recording, Runner};
use crate::samples::{Samples, figure};
use crate::target::{COMMAND_GROWTH, COMMAND_MEMORY, SMALL_TRACE_TIME, SUMMARY_TIME};
use crate::tool::Tool;
use crate::workload::{Api, Job, Length};

/// Calls, threads and ranks. The two largest differ only in length.
const SHAPES: [(u64, u32, u32); 5] = [
    (1_000, 1, 1),
    (1_000_000, 4, 1),
    (1_000_000, 1, 1_000),
    (10_000_000, 4, 4),
    (100_000_000, 4, 4),
];

/// Each with the most calls that it is run on. The JSON of 100 million calls takes 30 GB.
const COMMANDS: [(&str, u64); 9] = [
    ("summary TRACE", u64::MAX),
    ("summary TRACE --json", u64::MAX),
    ("print TRACE", u64::MAX),
    ("diff TRACE TRACE", u64::MAX),
    ("top TRACE --once", u64::MAX),
    ("export TRACE -o x.json", 10_000_000),
    ("export TRACE -o x.pftrace", u64::MAX),
    ("export TRACE -o x.pftrace --from 1s --to 2s", u64::MAX),
    ("export TRACE -o x.parquet", u64::MAX),
];

/// Larger traces are read once.
const MAX_REPEATED_CALLS: u64 = 10_000_000;

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    mebibytes: f64,
}

pub fn measure(runner: &Runner, api: Api) -> Result<Findings> {
    let mut header = vec!["Command".to_owned()];
    let mut costs = vec![Vec::new(); COMMANDS.len()];
    let mut largest_calls = 0;
    for (calls, threads, ranks) in SHAPES {
        let length = runner.operations(calls / u64::from(ranks));
        let trace = runner
            .record_ranks(Job { threads, ..Job::new(api, "mixed") }.lasting(length), ranks)?;
        let totals = runner.summary(&trace)?.totals;
        largest_calls = totals.calls;
        header.push(format!(
            "{} calls, {} commands, {ranks} × {threads} threads",
            totals.calls, totals.device_commands
        ));
        let rounds = if calls <= MAX_REPEATED_CALLS { runner.rounds() } else { 1 };
        for ((line, most_calls), costs) in COMMANDS.into_iter().zip(&mut costs) {
            let fits =
                calls <= most_calls && (calls >= MAX_REPEATED_CALLS || !line.contains("--from"));
            costs.push(fits.then(|| cost(runner, line, &trace, rounds)).transpose()?);
        }
    }

    let mut table = Table::new(header);
    for ((line, _), costs) in COMMANDS.iter().zip(&costs) {
        let shown = |cost: &Option<Cost>| {
            cost.map_or(String::new(), |cost| {
                format!("{} ms, {:.0} MiB", figure(cost.seconds * 1e3), cost.mebibytes)
            })
        };
        table.row(line, costs.iter().map(shown));
    }
    let worst = |of: &dyn Fn(&[Option<Cost>]) -> Option<f64>| {
        costs.iter().filter_map(|costs| of(costs)).reduce(f64::max)
    };
    let summary = costs[0][SHAPES.len() - 1];
    let (launching, setting) = (call_nanos(runner, api, "mixed")?, call_nanos(runner, api, MODE)?);
    let fastest_loop = Job::new(api, MODE).lasting(runner.operations(CALLS));
    let plain =
        cost(runner, COMMANDS[0].0, &runner.record_ranks(fastest_loop, 1)?, runner.rounds())?;
    let Length::Operations(plain_calls) = fastest_loop.length else { unreachable!() };
    Ok(Findings {
        setting: format!(
            "A loop over 300 kernels in three shapes, with allocations, copies and waits. One traced \
             thread takes {launching:.1} ns a call in it, and {setting:.1} ns in a loop that only \
             sets arguments, whose trace `summary` reads in {:.0} ms.",
            plain.seconds * 1e3
        ),
        table,
        verdicts: vec![
            SMALL_TRACE_TIME.judge(worst(&|costs| Some(costs[0]?.seconds * 1e3))),
            COMMAND_GROWTH.judge(worst(&|costs| Some(costs[4]?.seconds / costs[3]?.seconds))),
            COMMAND_MEMORY.judge(summary.map(|cost| cost.mebibytes)),
            SUMMARY_TIME
                .judge(summary.map(|cost| cost.seconds * 1e9 / largest_calls as f64 / launching)),
            SUMMARY_TIME.judge(Some(plain.seconds * 1e9 / plain_calls as f64 / setting)),
        ],
    })
}

fn call_nanos(runner: &Runner, api: Api, mode: &'static str) -> Result<f64> {
    let job = Job::new(api, mode).lasting(runner.operations(CALLS / 10));
    Ok(runner.run(Tool::Xputrace, job)?.report.nanos_per_operation())
}

fn cost(runner: &Runner, line: &str, trace: &Recording, rounds: usize) -> Result<Cost> {
    let trace: &Path = trace.output();
    let word = |word| if word == "TRACE" { trace.as_os_str() } else { OsStr::new(word) };
    let arguments = Vec::from_iter(line.split(' ').map(word));
    let runs: Vec<Usage> =
        (0..rounds).map(|_| Ok(runner.time_command(&arguments)?.0)).collect::<Result<_>>()?;
    Ok(Cost {
        seconds: Samples::of(&runs, |run| run.wall.as_secs_f64()).median(),
        mebibytes: Samples::of(&runs, |run| run.peak_resident_bytes as f64 / 1048576.0).median(),
    })
}
