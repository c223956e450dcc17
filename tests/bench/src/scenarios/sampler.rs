//! The share of a core that sampling metrics and sysman takes, at the default rates.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Findings;
use crate::markdown::Table;
use crate::runner::{Runner, interleave};
use crate::samples::Samples;
use crate::target::SAMPLER_CPU;
use crate::tool::Tool;
use crate::workload::Api;

const SECONDS: u32 = 3;

pub fn measure(runner: &Runner, api: Api) -> Result<Findings> {
    let (metrics, sysman) = (("XPUTRACE_METRICS", "ComputeBasic"), ("XPUTRACE_SYSMAN", "1"));
    let ways = [
        ("off", &[][..]),
        ("metrics", &[metrics]),
        ("sysman", &[sysman]),
        ("both", &[metrics, sysman]),
    ];
    let program = runner.idle_program()?;
    let runs = interleave(runner.rounds(), &ways, |(name, variables)| {
        let variables =
            Vec::from_iter(variables.iter().map(|&(name, value)| (name, PathBuf::from(value))));
        let recording = runner.record_with(
            &variables,
            Tool::Xputrace,
            api,
            &program,
            &[SECONDS.to_string()],
        )?;
        let has_counters = runner.summary(&recording)?.counters.is_some();
        ensure!(
            has_counters != variables.is_empty(),
            "the trace with {name} has the wrong counters"
        );
        recording.stdout().trim().parse::<f64>().context("the workload gave no figure")
    })?;
    let shares = Vec::from_iter(runs.iter().map(|runs| Samples::of(runs, |percent| *percent)));
    let mut table = Table::new(["Sampling", "One core, %", "Added, %"]);
    for ((name, _), share) in ways.iter().zip(&shares) {
        table.row(name, [share, &share.beyond(&shares[0])]);
    }
    let setting = format!(
        "CPU time of a traced program that holds a queue and sleeps for {SECONDS} s, with that of \
         the tracer's helper process."
    );
    Ok(Findings {
        setting,
        table,
        verdicts: vec![SAMPLER_CPU.judge(Some(shares[3].beyond(&shares[0]).median()))],
    })
}
