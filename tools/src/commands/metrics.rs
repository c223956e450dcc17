//! `xputrace metrics`: the groups of hardware counters that this machine's devices have.

#![forbid(unsafe_code)]

use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use xputrace_format::counters::{Group, HELPER_VARIABLE, Kind, LIST_JOB, LOADER, Survey};
use xputrace_format::settings::{Settings, nearest};

use crate::launch::TRACER;
use crate::model::{Process, Trace};
use crate::probe::Api;
use crate::text::{Escaped, counted, say};

#[derive(clap::Args)]
pub struct Options {
    /// List this group's counters
    group: Option<String>,
    /// Write JSON, with the counters of each group
    #[arg(long)]
    json: bool,
}

/// The check that a traced program gets before its `zeInit`. It runs in child processes with time
/// limits, so no driver can take this one down.
pub fn survey() -> Result<Survey> {
    let mut helper = crate::probe::own_command()?;
    helper.env("LD_PRELOAD", TRACER.unpack()?).env(HELPER_VARIABLE, format!("{LIST_JOB}:{LOADER}"));
    let output = helper.output().context("cannot start a child process")?;
    serde_json::from_slice(&output.stdout).context("the check of metrics gave no answer")
}

/// The tracer tells of metrics that fail, but not of those that it never came to try.
pub fn say_if_out_of_reach(trace: &Trace, settings: &Settings) {
    let has_tried =
        |process: &Process| process.used_devices().any(|it| it.api != Api::Opencl.name());
    if settings.wants_metrics() && !trace.processes().iter().any(has_tried) {
        say("there are no metrics: they need Level Zero, and the program made no queue with it");
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut survey = survey()?;
    let all = survey.devices.iter().flat_map(|device| &device.groups);
    let names = Vec::from_iter(all.map(|group| group.name.as_str()));
    match (&survey.failure, &options.group) {
        (Some(failure), _) if names.is_empty() => bail!("no metrics: {}", survey.explain(failure)),
        (_, Some(given)) if !names.contains(&given.as_str()) => {
            bail!(
                "no device has a group {given}; the nearest is {}",
                nearest(given, names).unwrap_or_default()
            )
        }
        (Some(failure), _) => {
            say(format_args!("record cannot use these: {}", survey.explain(failure)))
        }
        _ => {}
    }
    for device in &mut survey.devices {
        device.groups.retain(|it| options.group.as_ref().is_none_or(|given| *given == it.name));
    }
    super::to_stdout(|out| {
        if options.json {
            return super::write_json(out, &survey);
        }
        for device in survey.devices.iter_mut().filter(|device| !device.groups.is_empty()) {
            writeln!(out, "{}", Escaped(&device.name))?;
            device.groups.sort_by(|a, b| a.name.cmp(&b.name));
            for namesakes in device.groups.chunk_by(|a, b| a.name == b.name) {
                write_group(out, namesakes, options.group.is_some())?;
            }
        }
        match options.group {
            Some(_) => Ok(()),
            None => writeln!(out, "\n`xputrace metrics GROUP` lists a group's counters."),
        }
    })
}

/// A driver may list a group once for each way of sampling it.
fn write_group(out: &mut impl Write, namesakes: &[Group], has_counters: bool) -> io::Result<()> {
    let ways =
        match (namesakes.iter().any(|it| it.by_time), namesakes.iter().any(|it| it.per_kernel)) {
            (true, true) => "by time or per kernel",
            (true, false) => "by time",
            (false, true) => "per kernel",
            (false, false) => "not for xputrace",
        };
    let Group { name, description, counters, .. } = &namesakes[0];
    let count = counted(counters.len() as u64, "counter");
    writeln!(out, "  {:<24} {count}, {ways}: {}", Escaped(name).to_string(), Escaped(description))?;
    for counter in counters.iter().filter(|_| has_counters) {
        let total = match counter.kind {
            Kind::Amount => "summed",
            Kind::Level | Kind::Flag => "averaged",
            Kind::Timestamp | Kind::Other => "",
        };
        let [name, unit] = [&counter.name, &counter.unit].map(|text| Escaped(text).to_string());
        writeln!(out, "    {name:<40} {unit:<9} {total:<9} {}", Escaped(&counter.description))?;
    }
    Ok(())
}
