//! The size of a real program's trace.

use anyhow::{Result, ensure};

use super::Findings;
use crate::markdown::Table;
use crate::runner::Runner;
use crate::samples::figure;
use crate::target::{CLPEAK_BYTES, clpeak_budget_bytes};
use crate::tool::Tool;
use crate::workload::Api;

pub fn measure(runner: &Runner, api: Api) -> Result<Findings> {
    let options = &runner.options;
    let tests: Vec<_> = options.clpeak_tests.iter().map(|test| format!("--{test}")).collect();
    let record = |tool| runner.record(tool, api, &options.clpeak, &tests);

    let trace = record(Tool::Xputrace)?;
    let summary = runner.summary(&trace)?;
    summary.check_every_enqueue_is_timed()?;
    let (calls, commands) = (summary.totals.calls, summary.totals.device_commands);
    let budget = clpeak_budget_bytes(calls, commands);
    let share_of_budget = |bytes: u64| bytes as f64 / budget as f64;

    let traced_bytes = trace.bytes()?;
    let mut sizes = vec![("budget", budget), (Tool::Xputrace.name(), traced_bytes)];
    if let Some(peer) = runner.peer(api, true) {
        let bytes = record(peer)?.bytes()?;
        ensure!(bytes > calls, "{} wrote only {bytes} bytes for {calls} calls", peer.name());
        sizes.push((peer.name(), bytes));
    }
    let mut table = Table::new(["Trace", "Bytes", "× the budget"]);
    for (name, bytes) in sizes {
        table.row(name, [bytes.to_string(), figure(share_of_budget(bytes))]);
    }
    Ok(Findings {
        setting: format!(
            "One run of `clpeak {}`: {calls} calls and {commands} device commands. The budget is \
             {} bytes a call and {} a device command.",
            tests.join(" "),
            clpeak_budget_bytes(1, 0),
            clpeak_budget_bytes(0, 1),
        ),
        table,
        verdicts: vec![CLPEAK_BYTES.judge(Some(share_of_budget(traced_bytes)))],
    })
}
