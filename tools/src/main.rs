use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xputrace::commands::{compare, demo, diff, export, lib_path, print, record, summary, top};
use xputrace::text::say;

/// The exit status of a command that could not do its job.
const TROUBLE: u8 = 2;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Trace a small built-in program, and write its timeline
    Demo(demo::Options),
    /// Trace a program, then show its summary
    Record(record::Options),
    /// Show where the time went, for each call and each kernel
    Summary(summary::Options),
    /// List every call with its arguments and result
    Print(print::Options),
    /// Write a timeline that Perfetto opens
    Export(export::Options),
    /// Say what changed between two traces, and why
    Diff(diff::Options),
    /// Run a program under two environments, and diff the runs
    Compare(compare::Options),
    /// Show what a running program is doing, or what it hangs in
    Top(top::Options),
    /// Print the path of libtrace.so, for LD_PRELOAD
    LibPath,
    #[command(name = demo::program::SUBCOMMAND, hide = true)]
    DemoProgram(demo::program::Options),
}

fn main() -> ExitCode {
    run(Command::parse()).unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::from(TROUBLE)
    })
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Demo(options) => demo::run(&options)?,
        Command::Record(options) => return record::run(&options),
        Command::Summary(options) => summary::run(&options)?,
        Command::Print(options) => print::run(&options)?,
        Command::Export(options) => export::run(&options)?,
        Command::Diff(options) => return diff::run(&options),
        Command::Compare(options) => return compare::run(&options),
        Command::Top(options) => top::run(&options)?,
        Command::LibPath => lib_path::run()?,
        Command::DemoProgram(options) => demo::program::run(&options)?,
    }
    Ok(ExitCode::SUCCESS)
}
