//! `xputrace demo`: traces a small built-in program, and shows what comes of it.

mod level_zero;
mod npu;
mod opencl;
pub mod program;

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xputrace_format::settings;

use super::{export, summary};
use crate::launch::{Recording, RecordingOptions, TRACER};
use crate::probe::{Failure, Probe, own_command};
use crate::text::{Escaped, say, shell_word};
use program::Backend;

/// A driver can hang as it starts.
const PROBE_LIMIT: Duration = Duration::from_secs(10);
const TIMELINE_FILE: &str = "timeline.json";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    recording: RecordingOptions,
    /// Use the built-in software driver, even if there is a real device
    #[arg(long)]
    software: bool,
    /// Show a language model's prefill and decode steps, on the software driver as an NPU
    #[arg(long)]
    npu: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let recording = Recording::begin(&options.recording, Path::new("demo"))?;
    let real = [Backend::OpenclGpu, Backend::LevelZeroGpu, Backend::OpenclAny];
    let mut real = real.into_iter().filter(|_| !options.software && !options.npu);
    let found = real.find_map(|backend| Some((backend, probe(backend)?)));
    let (backend, device) = found.unwrap_or_else(|| {
        if options.npu {
            return (
                Backend::SoftwareNpu,
                "the built-in software NPU, whose times are made up".into(),
            );
        }
        (Backend::Software, "the built-in software driver, which runs Level Zero on the CPU".into())
    });
    super::to_stdout(|out| writeln!(out, "Tracing a small program on {}.", Escaped(&device)))?;

    let mut command = child(backend)?;
    recording.apply(&mut command, &TRACER.unpack()?)?;
    if options.npu {
        command.env("ZE_SOFTWARE_NPU", "1").env(settings::variable("npu_layers"), "1");
    }
    let status = command.status().context("cannot start the demo program")?;
    let remedy = if options.npu || backend == Backend::Software {
        ""
    } else {
        "; --software needs no driver"
    };
    ensure!(status.success(), "the demo program failed ({status}){remedy}");
    let folder = recording.finish().context("the demo program left no trace")?;

    super::with_trace(&folder, |trace| {
        let timeline = folder.join(TIMELINE_FILE);
        export::write_file(trace, &timeline)?;
        let [folder, timeline] = [&folder, &timeline].map(|path| path.to_string_lossy());
        super::to_stdout(|out| {
            writeln!(out)?;
            summary::write_text(out, trace)?;
            writeln!(
                out,
                "\nTo see the timeline, go to https://ui.perfetto.dev and open {timeline}"
            )?;
            writeln!(out, "To list the calls:          xputrace print {}", shell_word(&folder))?;
            writeln!(out, "To trace your own program:  xputrace record -- ./app")
        })
    })
}

fn child(backend: Backend) -> Result<Command> {
    let mut command = own_command()?;
    command.arg(program::SUBCOMMAND);
    command.args(backend.to_possible_value().map(|value| value.get_name().to_owned()));
    Ok(command)
}

/// Describes the backend's device, if it has one. Drivers are loaded only in a child.
fn probe(backend: Backend) -> Option<String> {
    let mut command = child(backend).ok()?;
    command.arg("--probe");
    let answer = Probe::of(command, PROBE_LIMIT).ok()?.ask().ok()?;
    if let Err(Failure::Hung { .. }) = answer {
        say(format_args!(
            "warning: a driver did not answer in {PROBE_LIMIT:?}, and is passed over"
        ));
    }
    answer.ok()
}
