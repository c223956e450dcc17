//! `xputrace doctor`: says whether this machine's drivers work and can be traced, and if not, why.

#![forbid(unsafe_code)]

mod drivers;
mod finding;
mod hardware;
mod library;
mod media;
mod metrics;
mod program;
mod stack;
mod text;
mod timing;
mod variables;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::probe::Api;
use crate::text::say;
use finding::{Finding, Severity};

/// Goes up when a field changes its meaning or is removed.
const JSON_VERSION: u32 = 1;

#[derive(clap::Args)]
pub struct Options {
    /// Also run each pattern of use that is hard to time, on every device
    #[arg(long)]
    thorough: bool,
    /// Write JSON, for a bug report
    #[arg(long)]
    json: bool,
    /// Examine only this API
    #[arg(long, value_name = "API")]
    only: Option<Api>,
    /// How long to wait for each answer of a driver
    #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = seconds)]
    timeout: Duration,
    /// How long --thorough follows each clock. Minutes take a 32-bit counter through a wrap
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    follow: Duration,
    /// A program to run as well, to see what the tracer gets of it
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).context("expected seconds, from 0.001 to a day")
}

/// Its JSON is this, field for field. It has neither the host's name nor a program's arguments.
#[derive(Serialize)]
struct Report {
    version: u32,
    xputrace: &'static str,
    kernel: Option<String>,
    in_container: bool,
    /// Only the variables that steer loaders and drivers.
    environment: BTreeMap<String, String>,
    hardware: Vec<hardware::Card>,
    apis: Vec<stack::Stack>,
    /// Absent without a Level Zero device.
    metrics: Option<metrics::Metrics>,
    media: Vec<media::Part>,
    program: Option<program::Run>,
    /// The worst first.
    findings: Vec<Finding>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    if options.thorough {
        say(format_args!("this takes a little over {:?}", options.follow));
    }
    let machine = hardware::Machine::new();
    let apis = options.only.map_or(vec![Api::Opencl, Api::LevelZero], |api| vec![api]);
    let mut apis = at_once(&apis, |&api| stack::examine(api, options))?;
    stack::pair_devices(&mut apis);

    let mut findings = machine.findings(&apis);
    findings.extend(apis.iter_mut().flat_map(|stack| std::mem::take(&mut stack.findings)));
    let media = match options.only {
        None => media::examine(options.timeout, &mut findings)?,
        Some(_) => Vec::new(),
    };
    let has_hung = findings.iter().any(|finding| finding.kind == finding::HANGS);
    let has_level_zero = apis.iter().any(|it| it.api == Api::LevelZero && !it.devices.is_empty());
    let metrics =
        (has_level_zero && !has_hung).then(|| metrics::examine(&mut findings)).transpose()?;
    let limit = if has_hung { options.timeout } else { Duration::MAX };
    let program = program::examine(&options.command, limit, &mut findings)?;
    findings.sort_by_key(|finding| finding.severity);

    let report = Report {
        version: JSON_VERSION,
        xputrace: env!("CARGO_PKG_VERSION"),
        kernel: machine.read("proc/sys/kernel/osrelease"),
        in_container: machine.is_container,
        environment: apis.iter().flat_map(|stack| stack.environment.clone()).collect(),
        hardware: machine.cards,
        apis,
        metrics,
        media,
        program,
        findings,
    };
    super::to_stdout(|out| match options.json {
        true => super::write_json(out, &report),
        false => text::write(out, &report),
    })?;
    let is_broken = report.findings.iter().any(|finding| finding.severity == Severity::Broken);
    Ok(u8::from(is_broken).into())
}

/// A thread for each, since each may wait for a child until its time limit.
fn at_once<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(items.iter().map(|item| scope.spawn(|| work(item))));
        let outcomes = threads.into_iter().map(|thread| thread.join());
        outcomes.map(|outcome| outcome.unwrap_or_else(|it| std::panic::resume_unwind(it))).collect()
    })
}
