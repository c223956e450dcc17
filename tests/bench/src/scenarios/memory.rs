//! Peak resident memory after few calls and after many.

use anyhow::Result;

use super::Findings;
use super::calls::{MODE, PEER_CALLS};
use crate::markdown::Table;
use crate::runner::{Run, Runner, interleave};
use crate::samples::Samples;
use crate::target::MEMORY_GROWTH;
use crate::tool::Tool;
use crate::workload::{Api, Job};

const FEW_CALLS: u64 = 1_000_000;
const MANY_CALLS: u64 = 100_000_000;

pub fn measure(runner: &Runner, api: Api) -> Result<Findings> {
    let run = |tool, calls| runner.run(tool, Job::new(api, MODE).lasting(runner.operations(calls)));
    // A driver's compiler uses more memory when its cache is cold.
    run(Tool::Untraced, 0)?;
    let mut contenders = vec![(Tool::Untraced, MANY_CALLS), (Tool::Xputrace, MANY_CALLS)];
    contenders.extend(runner.peer(api, false).map(|peer| (peer, PEER_CALLS)));
    let runs = interleave(runner.rounds(), &contenders, |&(tool, many_calls)| {
        Ok([run(tool, FEW_CALLS)?, run(tool, many_calls)?])
    })?;

    let mut table =
        Table::new(["Peak", "Short run, calls", "MiB", "Long run, calls", "MiB", "Growth, MiB"]);
    let mut verdicts = Vec::new();
    for ((tool, _), rounds) in contenders.iter().zip(&runs) {
        let short = Samples::of(rounds, |[short, _]| peak_mebibytes(short));
        let long = Samples::of(rounds, |[_, long]| peak_mebibytes(long));
        let growth = long.beyond(&short);
        let [few, many] = rounds[0].each_ref().map(|run| run.report.operations.to_string());
        table
            .row(tool.name(), [few, short.to_string(), many, long.to_string(), growth.to_string()]);
        if let Tool::Xputrace = tool {
            verdicts.push(MEMORY_GROWTH.judge(Some(growth.median())));
        }
    }
    let report = &runs[0][0][0].report;
    let setting = format!(
        "Resident memory of the whole process, in a loop of `{}` on {}.",
        report.repeated_call, report.device
    );
    Ok(Findings { setting, table, verdicts })
}

fn peak_mebibytes(run: &Run) -> f64 {
    run.usage.peak_resident_bytes as f64 / f64::from(1 << 20)
}
