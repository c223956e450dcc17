//! The loop of calls for long enough that a flusher or a disk that cannot keep up must show it.

use std::time::Duration;

use anyhow::Result;

use super::Findings;
use super::calls::{CALLS, MODE};
use crate::markdown::Table;
use crate::runner::{Run, Runner, interleave};
use crate::samples::{Samples, figure};
use crate::target::{CALL_BYTES, CALL_TIME};
use crate::tool::Tool;
use crate::workload::{Api, Job, Length};

pub fn measure(runner: &Runner, api: Api) -> Result<Findings> {
    let job = Job::new(api, MODE);
    let seconds = runner.options.seconds;
    let long = job.lasting(Length::Time(Duration::from_secs(seconds.get().into())));
    let short = job.lasting(runner.operations(CALLS));

    // The references run on both sides of the long run, so that steady drift cancels.
    let references = || {
        let tools = [Tool::Untraced, Tool::Floor];
        interleave(runner.rounds(), &tools, |&tool| runner.run(tool, short))
    };
    let mut runs = references()?;
    let traced = runner.run(Tool::Xputrace, long)?;
    for (before, after) in runs.iter_mut().zip(references()?) {
        before.extend(after);
    }

    let time = |runs: &[Run]| Samples::of(runs, |run| run.report.nanos_per_operation());
    let (untraced, floor) = (time(&runs[0]), time(&runs[1]));
    let floor_added = floor.beyond(&untraced);
    let traced_nanos = traced.report.nanos_per_operation();
    let traced_added = Samples::of(&[traced_nanos], |nanos| nanos - untraced.median());
    let bytes = traced.output_bytes as f64 / traced.report.calls as f64;

    let mut table = Table::new(["Per call", "Time, ns", "Time added, ns", "Bytes"]);
    table.row(Tool::Untraced.name(), [untraced]);
    table.row(Tool::Floor.name(), [&floor, &floor_added]);
    table.row(Tool::Xputrace.name(), [traced_nanos, traced_added.median(), bytes].map(figure));
    Ok(Findings {
        setting: format!(
            "`{}` on {}: one traced run of {seconds} s and {} calls, with rounds of the other two \
             before and after it.",
            traced.report.repeated_call, traced.report.device, traced.report.operations
        ),
        table,
        verdicts: vec![
            CALL_TIME.judge(traced_added.ratio_to(&floor_added)),
            CALL_BYTES.judge(Some(bytes)),
        ],
    })
}
