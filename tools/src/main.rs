use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use xputrace::commands::*;
use xputrace::probe;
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
    /// Show a trace in the Perfetto UI
    Open(open::Options),
    /// Say what changed between two traces, and why
    Diff(diff::Options),
    /// Run a program under two environments, and diff the runs
    Compare(compare::Options),
    /// Show what a running program is doing, or what it hangs in
    Top(top::Options),
    /// List the groups of hardware counters, or say why there are none
    Metrics(metrics::Options),
    /// Have a running program stop recording
    Pause(pause::Options),
    /// Have it record again
    Resume(pause::Options),
    /// Say whether the drivers here work and can be traced, and if not, why
    Doctor(doctor::Options),
    /// Show whether memory or compute holds each kernel back
    Roofline(roofline::Options),
    /// Print the path of libtrace.so, for LD_PRELOAD
    LibPath,
    /// Print xputrace.h, with which a program names its own ranges
    Header,
    /// Print a shell's completions for xputrace
    Completions { shell: manual::Shell },
    /// Write a man page for each command
    ManPages { folder: PathBuf },
    #[command(name = demo::program::SUBCOMMAND, hide = true)]
    DemoProgram(demo::program::Options),
    #[command(name = probe::SUBCOMMAND, hide = true)]
    Probe(probe::Options),
}

fn main() -> ExitCode {
    keep_freed_memory();
    run(Command::parse()).unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::from(TROUBLE)
    })
}

/// Each chunk is decoded into new buffers, whose pages glibc would return and fault in again.
fn keep_freed_memory() {
    for (parameter, bytes) in
        [(libc::M_MMAP_THRESHOLD, 16 << 20), (libc::M_TRIM_THRESHOLD, 32 << 20)]
    {
        // SAFETY: it takes two numbers, and no other thread exists yet.
        unsafe { libc::mallopt(parameter, bytes) };
    }
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Demo(options) => demo::run(&options)?,
        Command::Record(options) => return record::run(&options),
        Command::Summary(options) => summary::run(&options)?,
        Command::Print(options) => print::run(&options)?,
        Command::Export(options) => export::run(&options)?,
        Command::Open(options) => open::run(&options)?,
        Command::Diff(options) => return diff::run(&options),
        Command::Compare(options) => return compare::run(&options),
        Command::Top(options) => top::run(&options)?,
        Command::Metrics(options) => metrics::run(&options)?,
        Command::Pause(options) => pause::run(&options, true)?,
        Command::Resume(options) => pause::run(&options, false)?,
        Command::Doctor(options) => return doctor::run(&options),
        Command::Roofline(options) => roofline::run(&options)?,
        Command::LibPath => lib_path::run()?,
        Command::Header => header::run()?,
        Command::Completions { shell } => manual::completions(Command::command(), shell)?,
        Command::ManPages { folder } => manual::man_pages(Command::command(), &folder)?,
        Command::Probe(options) => probe::run(&options)?,
        Command::DemoProgram(options) => demo::program::run(&options)?,
    }
    Ok(ExitCode::SUCCESS)
}
