//! What tracing adds to a oneVPL call, and to a frame.

use anyhow::Result;

use super::loop_cost::LoopCost;
use super::{Findings, calls};
use crate::markdown::Table;
use crate::runner::Runner;
use crate::tool::Tool;
use crate::workload::{Api, Job};

const FRAMES: u64 = 1_000_000;

pub fn measure(runner: &Runner, api: Api) -> Result<Findings> {
    let mut table =
        Table::new(["Per call or frame", "Time added, ns", "CPU time added, ns", "Bytes"]);
    for (mode, count) in [(calls::MODE, calls::CALLS), ("process", FRAMES), ("decode", FRAMES)] {
        let job = Job::new(api, mode).lasting(runner.operations(count));
        let costs = LoopCost::measure(runner, &[(Tool::Untraced, job), (Tool::Xputrace, job)])?;
        let added = costs[1].beyond(&costs[0]);
        table.row(&added.report.repeated_call, [&added.loop_nanos, &added.cpu_nanos, &added.bytes]);
    }
    Ok(Findings {
        setting:
            "Through libvpl to a runtime that does nothing. A frame is a submission and its sync."
                .to_owned(),
        table,
        verdicts: Vec::new(),
    })
}
