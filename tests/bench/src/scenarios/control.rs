//! What recording costs when it is paused, filtered, sampled, or keeps only its latest records.

use anyhow::Result;

use super::Findings;
use super::calls::{CALLS, MODE};
use super::launches::count_for;
use super::loop_cost::LoopCost;
use crate::markdown::Table;
use crate::runner::{Runner, interleave};
use crate::samples::Samples;
use crate::target::{
    CALL_TIME, FLIGHT_BYTES, MEMORY_GROWTH, SAMPLED_LOOP_TIME, UNRECORDED_CALL_TIME,
};
use crate::tool::{Control, Tool};
use crate::workload::{Api, Job};

/// Enough to fill the flight recorder many times over.
const FLIGHT_CALLS: u64 = 100_000_000;

fn table(subject: &str, contenders: &[(Tool, Job)], costs: &[LoopCost]) -> Table {
    let mut table =
        Table::new([subject, "Time, ns", "Time added, ns", "CPU time added, ns", "Bytes"]);
    for ((tool, _), cost) in contenders.iter().zip(costs) {
        let added = cost.beyond(&costs[0]);
        table
            .row(tool.name(), [&cost.loop_nanos, &added.loop_nanos, &added.cpu_nanos, &cost.bytes]);
    }
    table
}

pub fn calls(runner: &Runner, api: Api) -> Result<Findings> {
    let job = Job::new(api, MODE).lasting(runner.operations(CALLS));
    let controlled = [Control::Paused, Control::Filtered, Control::Flight].map(Tool::Controlled);
    let tools = [Tool::Untraced, Tool::Floor, Tool::Xputrace].into_iter().chain(controlled);
    let contenders = Vec::from_iter(tools.map(|tool| (tool, job)));
    let costs = LoopCost::measure(runner, &contenders)?;
    let added = |index: usize| costs[index].loop_nanos.beyond(&costs[0].loop_nanos);
    let report = &costs[0].report;
    Ok(Findings {
        setting: format!("`{}` on {}.", report.repeated_call, report.device),
        table: table("Per call", &contenders, &costs),
        verdicts: vec![
            UNRECORDED_CALL_TIME.judge(Some(added(3).median().max(added(4).median()))),
            CALL_TIME.judge(added(5).ratio_to(&added(1))),
        ],
    })
}

pub fn launches(runner: &Runner, api: Api) -> Result<Findings> {
    measure_launches(runner, api, "launch")
}

pub fn replays(runner: &Runner, api: Api) -> Result<Findings> {
    measure_launches(runner, api, "replay")
}

fn measure_launches(runner: &Runner, api: Api, mode: &'static str) -> Result<Findings> {
    let job = Job::new(api, mode).lasting(runner.operations(count_for(api)));
    let controlled = [Control::Sampled, Control::Untimed, Control::Paused].map(Tool::Controlled);
    let tools = [Tool::Untraced, Tool::Xputrace].into_iter().chain(controlled);
    let contenders = Vec::from_iter(tools.map(|tool| (tool, job)));
    let costs = LoopCost::measure(runner, &contenders)?;
    let report = &costs[0].report;
    // The software driver's launches take next to no time, so a share of that says nothing.
    let ratio = (api == Api::OpenCl).then(|| costs[2].loop_nanos.ratio_to(&costs[0].loop_nanos));
    Ok(Findings {
        setting: format!("Launches through `{}` on {}.", report.repeated_call, report.device),
        table: table("Per launch", &contenders, &costs),
        verdicts: Vec::from_iter(ratio.map(|ratio| SAMPLED_LOOP_TIME.judge(ratio))),
    })
}

pub fn flight_recorder(runner: &Runner, api: Api) -> Result<Findings> {
    let run = |&calls: &u64| {
        let job = Job::new(api, MODE).lasting(runner.operations(calls));
        runner.run(Tool::Controlled(Control::Flight), job)
    };
    let runs = interleave(runner.rounds(), &[FLIGHT_CALLS / 10, FLIGHT_CALLS], run)?;
    let mut table = Table::new(["Calls", "On disk, MB", "Peak memory, MiB"]);
    let figures = Vec::from_iter(runs.iter().map(|rounds| {
        let disk = Samples::of(rounds, |run| run.output_bytes as f64 / 1e6);
        let memory =
            Samples::of(rounds, |run| run.usage.peak_resident_bytes as f64 / f64::from(1 << 20));
        table.row(&rounds[0].report.operations.to_string(), [&disk, &memory]);
        (disk, memory)
    }));
    Ok(Findings {
        setting: format!(
            "A loop of `{}`, with `--keep-size 4MB`.",
            runs[0][0].report.repeated_call
        ),
        table,
        verdicts: vec![
            FLIGHT_BYTES.judge(Some(figures[1].0.median())),
            MEMORY_GROWTH.judge(Some(figures[1].1.beyond(&figures[0].1).median())),
        ],
    })
}
