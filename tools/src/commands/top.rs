//! `xputrace top`: what a running program is doing, read from its rings without stopping it.

#![forbid(unsafe_code)]

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use xputrace_format::{Command, ThreadId};

use super::live;
use crate::machine;
use crate::model::{CallState, LatestCall, Process, Time, Trace};
use crate::text::{Escaped, counted, duration, grouped};

const WINDOW_NANOS: i64 = 1_000_000_000;
/// The window of a running program ends this long ago, since device times and rings in memory
/// reach the trace that much later.
const LAG_NANOS: i64 = 150_000_000;
const MAX_LISTED: usize = 8;
/// Its last record can be seconds older than its death.
const UNENDED: &str = "killed, ran another program, or runs elsewhere; ages end at its last record";
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Options {
    /// A trace's folder, one of its files, or the id of a traced process
    #[arg(value_name = "TRACE|PID")]
    target: PathBuf,
    /// Print one report and exit, as it does when the output is no terminal
    #[arg(long)]
    once: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let path = live::resolve(&options.target)?;
    let repeats = !options.once && io::stdout().is_terminal();
    loop {
        // Before the trace is read, so that all up to this time is in it.
        let now = machine::raw_clock();
        let is_any_running = super::with_trace(&path, |trace| {
            let (report, is_any_running) = report(trace, now)?;
            super::to_stdout(|out| {
                write!(out, "{}", if repeats { CLEAR_SCREEN } else { "" })?;
                out.write_all(&report)
            })?;
            Ok(is_any_running)
        })?;
        if !repeats || !is_any_running {
            return Ok(());
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

fn report(trace: &Trace, raw_now: u64) -> io::Result<(Vec<u8>, bool)> {
    let (mut out, mut is_any_running) = (Vec::new(), false);
    for process in trace.processes() {
        let (is_running, facts) = (live::is_running(process), process.definitions());
        let (name, who) = (Escaped(process.program_name()), process.who());
        let pid = if who.host.is_some() { who.to_string() } else { who.pid.to_string() };
        is_any_running |= is_running;
        let pause = process.pauses().pop();
        if pause.is_some_and(|(_, end)| end.is_none()) && is_running {
            writeln!(out, "{name} ({pid}): running, with recording paused")?;
            continue;
        }
        let Some((first, last)) = process.span() else {
            let state = if is_running { "running, with " } else { "" };
            writeln!(out, "{name} ({pid}): {state}no call with a known time")?;
            if pause.is_some() {
                writeln!(out, "  a call that began during a pause is not shown")?;
            }
            continue;
        };
        let (state, now, lag) = match (is_running, facts.end) {
            (_, Some(end)) => ("exited", process.time(end), 0),
            (true, None) => ("running", process.time_of_raw(raw_now).max(last), LAG_NANOS),
            (false, None) => (UNENDED, process.last_known().unwrap_or(last).max(last), 0),
        };
        writeln!(out, "{name} ({pid}): {state}")?;
        let first = pause.map_or(first, |(_, end)| end.unwrap_or(now).max(first));
        let to = Time(now.0.saturating_sub(lag));
        write_process(
            &mut out,
            process,
            [Time(to.0.saturating_sub(WINDOW_NANOS)).max(first), to],
            now,
        )?;
    }
    Ok((out, is_any_running))
}

fn write_process(
    out: &mut Vec<u8>,
    process: &Process,
    window: [Time; 2],
    now: Time,
) -> io::Result<()> {
    let activity = process.activity(window, |call| {
        super::print::describe_call(call).trim_end_matches(" <unfinished>").to_owned()
    });
    if let length @ 1.. = window[1].since(window[0]) {
        let rate = |count: f64| grouped((count * 1e9 / length as f64).round() as u64);
        let (calls, kernels) = (rate(activity.calls), rate(activity.kernels as f64));
        writeln!(out, "  last {}: {calls} calls/s, {kernels} kernels/s", duration(length))?;
        // The flight recorder keeps all that ran since its start.
        let facts = process.definitions();
        let is_whole = facts.pauses.is_empty()
            && !facts.selection.filters_commands()
            && facts.selection.timed_one_in.is_none();
        for (device, &busy) in activity.busy.iter().filter(|_| is_whole) {
            let name = process.device_title(&facts.devices[device]);
            let share = 100.0 * busy as f64 / length as f64;
            writeln!(
                out,
                "  {}: {share:.1}% busy with commands that have finished",
                Escaped(&name)
            )?;
        }
    } else {
        writeln!(out, "  too little time is on record for rates")?;
    }
    let mut others = activity.pending.clone();
    for (&thread, call) in &activity.threads {
        write_thread(out, process, thread, call, now)?;
        if !matches!(call.state, CallState::Returned(_)) {
            let awaited = process.awaited(call, &activity.pending);
            for (heading, awaited) in [
                ("    waits for", awaited.commands),
                ("    waits for a list with", awaited.in_part),
            ] {
                write_commands(out, process, heading, &awaited, now)?;
                let key = |command: &Command| (command.queue, command.sequence);
                others.retain(|command| awaited.binary_search_by_key(&key(command), key).is_err());
            }
        }
    }
    write_commands(out, process, "  pending:", &others, now)
}

fn write_thread(
    out: &mut Vec<u8>,
    process: &Process,
    thread: ThreadId,
    call: &LatestCall,
    now: Time,
) -> io::Result<()> {
    let name = process.definitions().threads.get(&thread).map_or("?", String::as_str);
    write!(out, "  thread {} ({}): ", thread.0, Escaped(name))?;
    let (age, text) = (duration(now.since(call.start)), &call.text);
    match call.state {
        CallState::Open => writeln!(out, "for {age} in {text}"),
        CallState::Polling => writeln!(out, "for {age} polling {text}"),
        CallState::Returned(end) => writeln!(out, "{} after {text}", duration(now.since(end))),
    }
}

/// One line for each run of like commands.
fn write_commands(
    out: &mut Vec<u8>,
    process: &Process,
    heading: &str,
    commands: &[Command],
    now: Time,
) -> io::Result<()> {
    let mut runs = commands.chunk_by(|a, b| (a.queue, a.label) == (b.queue, b.label));
    for run in runs.by_ref().take(MAX_LISTED) {
        let Command { queue, label, submitted_by, .. } = run[0];
        write!(
            out,
            "{heading} {} × {}",
            grouped(run.len() as u64),
            Escaped(process.label(label).0)
        )?;
        if let Some(queue) = process.definitions().queues.get(&queue) {
            write!(out, " on {} {:#x}", Escaped(&queue.kind), queue.handle)?;
        }
        writeln!(out, ", submitted {} ago", duration(now.since(process.time(submitted_by.at))))?;
    }
    match runs.map(<[_]>::len).sum() {
        0 => Ok(()),
        more => writeln!(out, "{heading} {}", counted(more as u64, "other command")),
    }
}
