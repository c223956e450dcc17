//! What tracing adds to an NPU graph's calls, its inferences and its load.

use anyhow::{Context, Result};

use super::loop_cost::LoopCost;
use super::{Findings, calls};
use crate::markdown::Table;
use crate::runner::{Runner, interleave};
use crate::samples::Samples;
use crate::target::{BLOB_IDENTIFYING, GRAPH_CALL_TIME, INFERENCE_TIME};
use crate::tool::Tool;
use crate::workload::{Api, Job};

const INFERENCES: u64 = 1_000_000;

pub fn graph_calls(runner: &Runner, api: Api) -> Result<Findings> {
    let job = |api| Job::new(api, calls::MODE).lasting(runner.operations(calls::CALLS));
    let pairs =
        [api, Api::LevelZero].map(|api| [(Tool::Untraced, job(api)), (Tool::Xputrace, job(api))]);
    let costs = LoopCost::measure(runner, pairs.as_flattened())?;
    let added = [0, 2].map(|untraced| costs[untraced + 1].beyond(&costs[untraced]));
    let mut table = Table::new(["Per call", "Time added, ns", "CPU time added, ns"]);
    for cost in &added {
        table.row(&cost.report.repeated_call, [&cost.loop_nanos, &cost.cpu_nanos]);
    }
    Ok(Findings {
        setting: "A call through the graph table, beside one through the loader.".to_owned(),
        table,
        verdicts: vec![GRAPH_CALL_TIME.judge(added[0].loop_nanos.ratio_to(&added[1].loop_nanos))],
    })
}

pub fn inferences(runner: &Runner, api: Api) -> Result<Findings> {
    let job = |mode| Job::new(api, mode).lasting(runner.operations(INFERENCES));
    let contenders = [(Tool::Untraced, job("infer-self-timed")), (Tool::Xputrace, job("infer"))];
    let costs = LoopCost::measure(runner, &contenders)?;
    let added = costs[1].beyond(&costs[0]);
    let mut table = Table::new(["Per inference", "Loop, ns", "CPU time, ns"]);
    for (name, cost) in [
        (Tool::Floor.name(), &costs[0]),
        (Tool::Xputrace.name(), &costs[1]),
        ("Difference", &added),
    ] {
        table.row(name, [&cost.loop_nanos, &cost.cpu_nanos]);
    }
    Ok(Findings {
        setting:
            "Lists of one empty graph, executed in batches that each end in a wait. The floor \
                  is the program appending the same timestamps itself."
                .to_owned(),
        table,
        verdicts: vec![INFERENCE_TIME.judge(Some(added.loop_nanos.median()))],
    })
}

/// Loads vary by far more than is looked for, so the trace itself tells the two parts apart.
pub fn load(runner: &Runner, api: Api) -> Result<Findings> {
    let rounds = interleave(runner.rounds(), &[Job::new(api, "load")], |&job| {
        runner.summary_of(job)?.only_graph_creation().context("the trace lacks the graph")
    })?;
    let added = |&(call, driver): &(u64, u64)| call.saturating_sub(driver) as f64;
    let share = Samples::of(&rounds[0], |round| 100.0 * added(round) / round.1 as f64);
    let mut table = Table::new(["Per load", "Driver, ms", "Tracer, ms", "Added, %"]);
    let (driver, tracer) = (
        Samples::of(&rounds[0], |round| round.1 as f64 / 1e6),
        Samples::of(&rounds[0], |round| added(round) / 1e6),
    );
    table.row(Tool::Xputrace.name(), [&driver, &tracer, &share]);
    Ok(Findings {
        setting:
            "A blob of 1 GiB, which the driver copies. The tracer's part is the recorded call \
                  less the driver's own time in it."
                .to_owned(),
        table,
        verdicts: vec![BLOB_IDENTIFYING.judge(Some(share.median()))],
    })
}
