//! Time added to a process's start and exit.

use anyhow::Result;

use super::Findings;
use crate::markdown::Table;
use crate::runner::{Run, Runner, interleave};
use crate::samples::Samples;
use crate::target::{IDLE_START, START};
use crate::tool::Tool;
use crate::workload::{Api, Job};

/// These runs are short and noisy, so more of them are both cheap and needed.
const RUNS_PER_ROUND: usize = 5;

pub fn measure(runner: &Runner, api: Api) -> Result<Findings> {
    let mut tools = vec![Tool::Untraced, Tool::Xputrace];
    tools.extend(runner.peer(api, true));
    let count = runner.rounds() * RUNS_PER_ROUND;
    let run_all = |mode| interleave(count, &tools, |&tool| runner.run(tool, Job::new(api, mode)));
    let (no_call, one_call) = (run_all("no-call")?, run_all("one-call")?);

    let millis = |runs: &[Run]| Samples::of(runs, |run| run.usage.wall.as_secs_f64() * 1e3);
    let mut table =
        Table::new(["Process", "No call, ms", "Added, ms", "One call, ms", "Added, ms"]);
    for (index, tool) in tools.iter().enumerate() {
        let cells = [&no_call, &one_call].into_iter().flat_map(|runs| {
            let time = millis(&runs[index]);
            let added = time.beyond(&millis(&runs[0]));
            [time, added]
        });
        table.row(tool.name(), cells);
    }
    let mut setting = format!(
        "{count} runs of a program that links the loader, and makes no call or only `{}`.",
        one_call[0][0].report.repeated_call
    );
    if api == Api::LevelZero && runner.peer(api, true).is_some() {
        setting += " unitrace does not record that call, so it writes no file.";
    }
    let added = |runs: &[Vec<Run>]| Some(millis(&runs[1]).beyond(&millis(&runs[0])).median());
    let verdicts = vec![IDLE_START.judge(added(&no_call)), START.judge(added(&one_call))];
    Ok(Findings { setting, table, verdicts })
}
