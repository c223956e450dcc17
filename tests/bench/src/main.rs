//! Measures xputrace beside the untraced program, the floor and its peers, and prints Markdown.

mod completeness;
mod machine;
mod markdown;
mod options;
mod process;
mod product;
mod runner;
mod samples;
mod scenarios;
mod target;
mod tool;
mod workload;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;

use crate::options::Options;
use crate::runner::Runner;

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xputrace-bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<()> {
    let selected = scenarios::select(&options.scenarios)?;
    if options.list {
        for scenario in &selected {
            println!("{}", scenario.name);
        }
        return Ok(());
    }
    let runner = Runner::new(options, selected.iter().map(|scenario| scenario.api))?;
    if runner.options.prepare {
        return Ok(());
    }
    println!("# xputrace benchmark\n\n{}\n", runner.describe()?);

    let mut verdicts = Vec::new();
    let mut failed = Vec::new();
    // One scenario's failure must not cost the others' figures.
    for scenario in selected {
        println!("## {}\n", scenario.name);
        match scenario.measure(&runner) {
            Ok(findings) => {
                println!("{}\n\n{}", findings.setting, findings.table);
                verdicts.extend(findings.verdicts.into_iter().map(|v| (scenario.name, v)));
            }
            Err(error) => {
                println!("Not measured: {error:#}\n");
                failed.push(scenario.name);
            }
        }
    }
    print!("## Targets\n\n{}", target::table(&verdicts));
    if !failed.is_empty() {
        bail!("could not measure {}", failed.join(", "));
    }
    Ok(())
}
