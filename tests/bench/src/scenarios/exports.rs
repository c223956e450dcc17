//! How fast timelines are written, beside a program that only writes as many bytes.

use std::io::Write;
use std::time::Instant;

use anyhow::Result;

use super::Findings;
use crate::markdown::Table;
use crate::runner::Runner;
use crate::samples::{Samples, figure};
use crate::target::{JSON_TIME, PROTOBUF_TIME};
use crate::workload::{Api, Job};

/// Workload, calls, threads and ranks.
const SHAPES: [(&str, u64, u32, u32); 4] = [
    ("mixed", 1_000_000, 4, 1),
    ("mixed", 4_000_000, 1, 1),
    ("mixed", 10_000_000, 4, 4),
    ("arguments", 10_000_000, 1, 1),
];

pub fn measure(runner: &Runner, api: Api) -> Result<Findings> {
    let mut table = Table::new([
        "Export",
        "Events",
        "Bytes an event",
        "Time, ns an event",
        "CPU time, ns",
        "Writing alone, ns",
    ]);
    let mut verdicts = Vec::new();
    for (mode, calls, threads, ranks) in SHAPES {
        let job = Job { threads, ..Job::new(api, mode) };
        let trace =
            runner.record_ranks(job.lasting(runner.operations(calls / u64::from(ranks))), ranks)?;
        let totals = runner.summary(&trace)?.totals;
        let events = (totals.calls + totals.device_commands) as f64;
        for (file, target) in [("x.pftrace", PROTOBUF_TIME), ("x.json", JSON_TIME)] {
            let arguments =
                ["export".as_ref(), trace.output().as_os_str(), "-o".as_ref(), file.as_ref()];
            let round = |_| {
                let (usage, bytes) = runner.time_command(&arguments)?;
                Ok((usage, bytes, seconds_to_write(runner, bytes)?))
            };
            let runs = (0..runner.rounds()).map(round).collect::<Result<Vec<_>>>()?;
            let wall = Samples::of(&runs, |run| run.0.wall.as_secs_f64() * 1e9 / events);
            let cpu = Samples::of(&runs, |run| run.0.cpu.as_secs_f64() * 1e9 / events);
            let writing = Samples::of(&runs, |run| run.2 * 1e9 / events);
            verdicts.push(target.judge(Some(wall.median())));
            let sizes = [events.to_string(), figure(runs[0].1 as f64 / events)];
            let times = [wall, cpu, writing].map(|samples| samples.to_string());
            let name = format!("{file} of {mode}, {ranks} × {threads} threads");
            table.row(&name, sizes.into_iter().chain(times));
        }
    }
    let setting = "An event is a call or a device command, with its flows and counters.".into();
    Ok(Findings { setting, table, verdicts })
}

fn seconds_to_write(runner: &Runner, bytes: u64) -> Result<f64> {
    let (mut file, piece) = (tempfile::tempfile_in(runner.scratch())?, vec![b'x'; 1 << 20]);
    let start = Instant::now();
    (0..bytes.div_ceil(1 << 20)).try_for_each(|_| file.write_all(&piece))?;
    Ok(start.elapsed().as_secs_f64())
}
