//! `xputrace record`: runs a program with the tracer in it, then summarises the trace.

#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Result;
use xputrace_format::settings::Settings;

use super::summary;
use crate::launch::{self, Ending, Recording, RecordingOptions, Refusal, TRACER};
use crate::text::say;

/// As shells report them.
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    recording: RecordingOptions,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let program = Path::new(&options.command[0]);
    let mut command = Command::new(program);
    command.args(&options.command[1..]);
    let recording = match Recording::begin_or_join(&options.recording, program) {
        Ok(recording) => {
            recording.apply(&mut command, &TRACER.unpack()?)?;
            Some(recording)
        }
        // The program may have waited hours for its turn, and matters more than its trace.
        Err(refusal @ Refusal::Unwritable { .. }) => {
            say(format_args!("running untraced: {refusal}"));
            None
        }
        Err(refusal) => return Err(refusal.into()),
    };
    let status = match launch::supervise(&mut command) {
        Ok(status) => status,
        Err(error) => {
            say(format_args!("cannot run {}: {error}", program.display()));
            let is_missing = error.kind() == io::ErrorKind::NotFound;
            return Ok(if is_missing { NOT_FOUND } else { CANNOT_EXECUTE }.into());
        }
    };
    match recording.map_or(Ending::Nothing, Recording::end) {
        Ending::Trace(folder) => summarise(&folder, &options.recording.settings)
            .unwrap_or_else(|error| say(format_args!("{error:#}"))),
        Ending::NoTrace => match launch::obstacle(program) {
            Some(why) => say(format_args!("{} cannot be traced: {why}", program.display())),
            None => say(format_args!(
                "there is no trace: {}",
                launch::why_no_calls(program, Some(status))
            )),
        },
        Ending::Unfinished(folder) => say(format_args!(
            "once all ranks have ended, see `xputrace summary {}`",
            folder.display()
        )),
        Ending::Nothing => {}
    }
    Ok(launch::end_like(status))
}

fn summarise(folder: &Path, settings: &Settings) -> Result<()> {
    super::with_trace(folder, |trace| {
        let mut out = BufWriter::new(io::stderr());
        writeln!(out)?;
        summary::write_text(&mut out, trace)?;
        out.flush()?;
        super::metrics::say_if_out_of_reach(trace, settings);
        Ok(())
    })
}
