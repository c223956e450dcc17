//! Time, CPU time and bytes added to a call with varying arguments.

use std::num::NonZeroU32;

use anyhow::Result;

use super::Findings;
use super::loop_cost::LoopCost;
use crate::machine;
use crate::markdown::Table;
use crate::runner::Runner;
use crate::target::{CALL_BYTES, CALL_CPU, CALL_TIME};
use crate::tool::Tool;
use crate::workload::{Api, Job};

pub const MODE: &str = "arguments";
pub const CALLS: u64 = 30_000_000;
/// unitrace keeps every call in memory, and both peers write about 100 bytes for each.
pub const PEER_CALLS: u64 = 2_000_000;

pub fn on_one_thread(runner: &Runner, api: Api) -> Result<Findings> {
    measure(runner, Job::new(api, MODE))
}

pub fn on_many_threads(runner: &Runner, api: Api) -> Result<Findings> {
    let threads = runner.options.threads.map_or(machine::cores().min(8) as u32, NonZeroU32::get);
    measure(runner, Job { threads, ..Job::new(api, MODE) })
}

fn measure(runner: &Runner, job: Job) -> Result<Findings> {
    // Each thread makes the full count, so that the loop stays long beside the rings' size.
    let long = job.lasting(runner.operations(CALLS * u64::from(job.threads)));
    let short = job.lasting(runner.operations(PEER_CALLS));
    let mut contenders = vec![(Tool::Untraced, long), (Tool::Floor, long), (Tool::Xputrace, long)];
    contenders.extend(runner.peer(job.api, false).map(|peer| (peer, short)));
    let costs = LoopCost::measure(runner, &contenders)?;
    let untraced = &costs[0];
    let added: Vec<_> = costs.iter().map(|cost| cost.beyond(untraced)).collect();

    let mut table = Table::new([
        "Per call",
        "Calls",
        "Time, ns",
        "Time added, ns",
        "CPU time added, ns",
        "Bytes",
    ]);
    for (((tool, _), cost), added) in contenders.iter().zip(&costs).zip(&added) {
        table.row(
            tool.name(),
            [
                cost.report.operations.to_string(),
                cost.loop_nanos.to_string(),
                added.loop_nanos.to_string(),
                added.cpu_nanos.to_string(),
                added.bytes.to_string(),
            ],
        );
    }
    let (floor, traced, peer) = (&added[1], &added[2], added.get(3));
    Ok(Findings {
        setting: format!(
            "`{}` on {}. Threads: {}. Time is as each thread sees it. CPU time covers the whole \
             process and its exit, less set-up.",
            untraced.report.repeated_call, untraced.report.device, job.threads
        ),
        table,
        verdicts: vec![
            CALL_TIME.judge(traced.loop_nanos.ratio_to(&floor.loop_nanos)),
            CALL_CPU.judge(peer.and_then(|peer| traced.cpu_nanos.ratio_to(&peer.cpu_nanos))),
            CALL_BYTES.judge(Some(traced.bytes.median())),
        ],
    })
}
