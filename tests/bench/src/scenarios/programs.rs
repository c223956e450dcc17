//! What tracing adds to whole programs that others wrote, from start to exit.

use std::path::Path;

use anyhow::{Context, Result};

use super::Findings;
use crate::markdown::Table;
use crate::runner::{Runner, interleave};
use crate::samples::{Samples, figure};
use crate::target::{LONG_KERNEL_SLOWDOWN, PROGRAM_TIME};
use crate::tool::Tool;
use crate::workload::Api;

const LONG_KERNEL_NANOS: u64 = 1_000_000;
const TINYGRAD: &str = include_str!("../../workloads/tinygrad_layers.py");
const DPNP: &str = include_str!("../../workloads/dpnp_layers.py");

pub fn measure(runner: &Runner, api: Api) -> Result<Findings> {
    let options = &runner.options;
    let python =
        options.python.as_ref().context("name a Python with tinygrad and dpnp with --python")?;
    let words = |line: &str| Vec::from_iter(line.split(' ').map(String::from));
    let script = |text: &str, line| [vec!["-c".into(), text.into()], words(line)].concat();
    let gemm = runner.clblast_program()?;
    let programs: [(&str, &Path, Vec<String>); 8] = [
        ("clpeak, computing", &options.clpeak, words("--compute-integer")),
        ("clpeak, latency", &options.clpeak, words("--kernel-latency")),
        ("CLBlast, large", &gemm, words("512 60")),
        ("CLBlast, small", &gemm, words("16 20000")),
        ("tinygrad, large", python, script(TINYGRAD, "512 40")),
        ("tinygrad, small", python, script(TINYGRAD, "16 20000")),
        ("dpnp, large", python, script(DPNP, "16000000 60")),
        ("dpnp, small", python, script(DPNP, "256 10000")),
    ];
    let libraries = python.with_file_name("../lib");
    let on_intel_cpu = [
        ("OCL_ICD_FILENAMES", libraries.join("libintelocl.so")),
        ("OCL_ICD_VENDORS", libraries.clone()),
        // CLIntercept would take the system's loader, and find no device.
        ("CLI_OpenCLFileName", libraries.join("libOpenCL.so.1")),
        ("LD_LIBRARY_PATH", libraries),
        ("ONEAPI_DEVICE_SELECTOR", "opencl:cpu".into()),
    ];
    let mut tools = vec![Tool::Untraced, Tool::Xputrace];
    tools.extend(runner.peer(api, true));

    let mut table = Table::new([
        "Program",
        "Calls",
        "Commands",
        "Mean command, µs",
        "Untraced, ms",
        "xputrace adds, ms",
        "Peer adds, ms",
    ]);
    let mut verdicts = Vec::new();
    for (name, program, arguments) in programs {
        let variables = if name.starts_with("dpnp") { &on_intel_cpu[..] } else { &[] };
        let record =
            |tool| runner.record_with(variables, tool, api, program, &arguments).context(name);
        // This run also fills the caches of compiled kernels.
        let summary = runner.summary(&record(Tool::Xputrace)?)?;
        summary.check_every_enqueue_is_timed().context(name)?;
        let runs = interleave(runner.rounds(), &tools, |&tool| Ok(record(tool)?.usage().wall))?;
        let millis = |runs: &Vec<_>| {
            Samples::of(runs, |wall: &std::time::Duration| wall.as_secs_f64() * 1e3)
        };
        let untraced = millis(&runs[0]);
        let added = Vec::from_iter(runs[1..].iter().map(|runs| millis(runs).beyond(&untraced)));
        let totals = summary.totals;
        let mean_nanos = totals.device_ns / totals.device_commands;
        let counts = [totals.calls.to_string(), totals.device_commands.to_string()];
        let times = [figure(mean_nanos as f64 / 1e3), untraced.to_string()];
        table
            .row(name, counts.into_iter().chain(times).chain(added.iter().map(Samples::to_string)));
        verdicts.push(match mean_nanos >= LONG_KERNEL_NANOS {
            true => {
                LONG_KERNEL_SLOWDOWN.judge(added[0].ratio_to(&untraced).map(|share| 100.0 * share))
            }
            false => PROGRAM_TIME.judge(added.get(1).and_then(|peer| added[0].ratio_to(peer))),
        });
    }
    let setting = "Wall time of the whole process. No floor is taken off what a tool adds.".into();
    Ok(Findings { setting, table, verdicts })
}
