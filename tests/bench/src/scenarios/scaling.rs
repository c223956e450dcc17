//! How the cost of a call grows with the number of threads, and with its arguments.

use anyhow::Result;

use super::Findings;
use super::calls::{CALLS, MODE, PEER_CALLS};
use super::loop_cost::LoopCost;
use crate::markdown::Table;
use crate::runner::Runner;
use crate::target::CALL_CPU;
use crate::tool::Tool;
use crate::workload::{Api, Job};

pub fn threads(runner: &Runner, api: Api) -> Result<Findings> {
    let job = |threads| (format!("{threads} threads"), Job { threads, ..Job::new(api, MODE) });
    measure(runner, &[1, 2, 4, 8, 16].map(job), CALLS)
}

pub fn large_arguments(runner: &Runner, api: Api) -> Result<Findings> {
    measure(runner, &[("1 thread".into(), Job::new(api, "large-answer"))], PEER_CALLS)
}

fn measure(runner: &Runner, jobs: &[(String, Job)], calls: u64) -> Result<Findings> {
    let mut table = Table::new([
        "Per call",
        "Untraced, ns",
        "Time added, ns",
        "CPU time added, ns",
        "Bytes",
        "Peer's time, ns",
        "Peer's CPU time, ns",
    ]);
    let (mut verdicts, mut setting) = (Vec::new(), String::new());
    for (name, job) in jobs {
        let long = job.lasting(runner.operations(calls));
        let short = job.lasting(runner.operations(PEER_CALLS / 4));
        let mut contenders = vec![(Tool::Untraced, long), (Tool::Xputrace, long)];
        contenders.extend(runner.peer(job.api, false).map(|peer| (peer, short)));
        let costs = LoopCost::measure(runner, &contenders)?;
        let (traced, peer) =
            (costs[1].beyond(&costs[0]), costs.get(2).map(|peer| peer.beyond(&costs[0])));
        let own = [&costs[0].loop_nanos, &traced.loop_nanos, &traced.cpu_nanos, &traced.bytes];
        let peers = peer.iter().flat_map(|peer| [&peer.loop_nanos, &peer.cpu_nanos]);
        table.row(name, own.into_iter().chain(peers));
        verdicts
            .push(CALL_CPU.judge(peer.and_then(|peer| traced.cpu_nanos.ratio_to(&peer.cpu_nanos))));
        let report = &costs[0].report;
        setting = format!("`{}` on {}.", report.repeated_call, report.device);
    }
    Ok(Findings { setting, table, verdicts })
}
