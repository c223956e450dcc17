use std::process::ExitCode;

use clap::Parser;
use xputrace::commands::{export, print, summary};
use xputrace::text::say;

/// The exit status of a command that could not do its job.
const TROUBLE: u8 = 2;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Show where the time went, for each call and each kernel
    Summary(summary::Options),
    /// List every call with its arguments and result
    Print(print::Options),
    /// Write a timeline that Perfetto opens
    Export(export::Options),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Summary(options) => summary::run(&options),
        Command::Print(options) => print::run(&options),
        Command::Export(options) => export::run(&options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            say(format_args!("{error:#}"));
            ExitCode::from(TROUBLE)
        }
    }
}
