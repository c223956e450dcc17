//! What a range and a call's stack cost, beside a plain call.

use anyhow::Result;

use super::loop_cost::LoopCost;
use super::{Findings, calls};
use crate::markdown::Table;
use crate::runner::Runner;
use crate::tool::Tool;
use crate::workload::{Api, Job};

const OPERATIONS: u64 = 10_000_000;
const STACKS: u64 = 500_000;

pub fn ranges(runner: &Runner, api: Api) -> Result<Findings> {
    let cases = [
        ("A range", Tool::Xputrace, "ranges", OPERATIONS),
        ("A call", Tool::Xputrace, calls::MODE, OPERATIONS),
    ];
    let setting = "A begin and an end from `xputrace.h`, with four names in turn.";
    measure(runner, api, &cases, setting)
}

pub fn stacks(runner: &Runner, api: Api) -> Result<Findings> {
    let cases = [
        ("A call with its stack", Tool::XputraceWithStacks("clSetKernelArg"), calls::MODE, STACKS),
        (
            "With another function's stacks",
            Tool::XputraceWithStacks("clFinish"),
            calls::MODE,
            OPERATIONS,
        ),
        ("With no stacks", Tool::Xputrace, calls::MODE, OPERATIONS),
    ];
    measure(runner, api, &cases, "`clSetKernelArg`, called from a shallow stack.")
}

fn measure(
    runner: &Runner,
    api: Api,
    cases: &[(&str, Tool, &'static str, u64)],
    setting: &str,
) -> Result<Findings> {
    let pair = |&(_, tool, mode, count): &(_, _, _, _)| {
        let job = Job::new(api, mode).lasting(runner.operations(count));
        [(Tool::Untraced, job), (tool, job)]
    };
    let costs = LoopCost::measure(runner, &Vec::from_iter(cases.iter().flat_map(pair)))?;
    let mut table =
        Table::new(["Each", "Untraced, ns", "Added, ns", "CPU time added, ns", "Bytes"]);
    for ((name, ..), pair) in cases.iter().zip(costs.chunks(2)) {
        let added = pair[1].beyond(&pair[0]);
        let figures = [&pair[0].loop_nanos, &added.loop_nanos, &added.cpu_nanos, &added.bytes];
        table.row(name, figures.map(ToString::to_string));
    }
    Ok(Findings { setting: setting.into(), table, verdicts: Vec::new() })
}
