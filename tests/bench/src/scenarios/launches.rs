//! Time added to a timed launch, beyond what a program pays to time its own launches.

use std::fmt::Display;

use anyhow::Result;

use super::Findings;
use super::loop_cost::LoopCost;
use crate::markdown::Table;
use crate::runner::Runner;
use crate::target::{LAUNCH_LOOP_TIME, LAUNCH_PROCESS_TIME};
use crate::tool::Tool;
use crate::workload::{Api, Job};

const LAUNCHES: u64 = 200_000;
/// The software driver launches so quickly that it takes this many to fill the tracer's rings.
const SOFTWARE_DRIVER_LAUNCHES: u64 = 2_000_000;

pub fn count_for(api: Api) -> u64 {
    match api {
        Api::OpenCl => LAUNCHES,
        Api::LevelZero | Api::Npu | Api::Media => SOFTWARE_DRIVER_LAUNCHES,
    }
}

pub fn one_by_one(runner: &Runner, api: Api) -> Result<Findings> {
    measure(runner, api, "launch", "launch-self-timed")
}

pub fn replayed(runner: &Runner, api: Api) -> Result<Findings> {
    measure(runner, api, "replay", "replay-self-timed")
}

fn measure(
    runner: &Runner,
    api: Api,
    plain_mode: &'static str,
    self_timed_mode: &'static str,
) -> Result<Findings> {
    let launches = count_for(api);
    let job = |mode, count| Job::new(api, mode).lasting(runner.operations(count));
    let (plain, self_timed) = (job(plain_mode, launches), job(self_timed_mode, launches));
    let mut contenders =
        vec![(Tool::Untraced, plain), (Tool::Untraced, self_timed), (Tool::Xputrace, plain)];
    contenders.extend(runner.peer(api, true).map(|peer| (peer, job(plain_mode, LAUNCHES))));
    let costs = LoopCost::measure(runner, &contenders)?;
    let floor = &costs[1];
    let added: Vec<_> = costs.iter().map(|cost| cost.beyond(floor)).collect();

    let mut table = Table::new([
        "Per launch",
        "Launches",
        "Loop, ns",
        "Loop beyond the floor, ns",
        "Process, ns",
        "Process beyond the floor, ns",
        "Bytes",
    ]);
    for (((tool, job), cost), added) in contenders.iter().zip(&costs).zip(&added) {
        let role = if job.mode == self_timed_mode { &Tool::Floor } else { tool };
        table.row(
            role.name(),
            [
                &cost.report.operations as &dyn Display,
                &cost.loop_nanos,
                &added.loop_nanos,
                &cost.process_nanos,
                &added.process_nanos,
                &cost.bytes,
            ],
        );
    }
    let (traced, peer) = (&added[2], added.get(3));
    Ok(Findings {
        setting: format!(
            "Launches through `{}` on {}, in batches that each end in a wait. The floor is the \
             program timing each launch itself. Process time includes exit, and leaves out set-up.",
            floor.report.repeated_call, floor.report.device
        ),
        table,
        verdicts: vec![
            LAUNCH_LOOP_TIME
                .judge(peer.and_then(|peer| traced.loop_nanos.ratio_to(&peer.loop_nanos))),
            LAUNCH_PROCESS_TIME
                .judge(peer.and_then(|peer| traced.process_nanos.ratio_to(&peer.process_nanos))),
        ],
    })
}
