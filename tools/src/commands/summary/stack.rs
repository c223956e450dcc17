//! The head of a summary: what ran, and on what software.

use std::io::{self, Write};

use chrono::{DateTime, Local};
use itertools::Itertools;
use xputrace_format::note::{Device, Library};

use super::report::Stack;
use crate::text::{Escaped, shell_word};

/// A job can have thousands.
const MAX_PROCESSES: usize = 4;
pub const MAX_DEVICES: usize = 16;
const MAX_VARIABLES: usize = 32;

/// What several processes share is said once.
pub fn write(out: &mut impl Write, stacks: &[Stack]) -> io::Result<()> {
    let mut entry = |title: &str, lines: &[String]| {
        let titles = std::iter::once(title).chain(std::iter::repeat(""));
        let mut lines = titles.zip(lines.iter().filter(|line| !line.is_empty()));
        lines.try_for_each(|(title, line)| writeln!(out, "{title:<9} {}", Escaped(line)))
    };
    let more = |count: usize, shown: usize| match count.saturating_sub(shown) {
        0 => String::new(),
        more => format!("and {more} more, which --json lists"),
    };
    for stack in stacks.iter().take(MAX_PROCESSES) {
        entry("Program", &program(stack))?;
    }
    entry("", &[more(stacks.len(), MAX_PROCESSES)])?;

    let devices = Vec::from_iter(
        stacks.iter().flat_map(|stack| &stack.devices).map(|it| device(it)).unique(),
    );
    // Of a cluster's devices, a few show what the others are like.
    let shown = if devices.len() > MAX_DEVICES { MAX_PROCESSES } else { MAX_DEVICES };
    for lines in devices.iter().take(shown) {
        entry("Device", lines)?;
    }
    entry("", &[more(devices.len(), shown)])?;

    for loader in stacks.iter().flat_map(|stack| stack.loaders).unique() {
        entry("Loader", &[format!("{} {}", loader.name, loader.version)])?;
    }
    for found in stacks.iter().flat_map(|stack| stack.libraries).unique() {
        entry("Library", &library(found))?;
    }
    let variables = Vec::from_iter(stacks.iter().flat_map(|it| &it.process.environment).unique());
    let shown = variables.iter().take(MAX_VARIABLES).map(|(name, value)| format!("{name}={value}"));
    entry("Variables", &Vec::from_iter(shown.chain([more(variables.len(), MAX_VARIABLES)])))
}

fn program(stack: &Stack) -> Vec<String> {
    let process = stack.process;
    if process.pid == 0 {
        return vec!["unknown: the file does not say".into()];
    }
    let arguments = process.command_line.iter().skip(1);
    let words = std::iter::once(&process.program).chain(arguments);
    let words = words.map(|word| shell_word(word));
    let started = DateTime::from_timestamp_nanos(process.started_unix_ns as i64);
    let started = started.with_timezone(&Local).format("%Y-%m-%d %H:%M:%S %:z");
    let rank =
        process.rank.as_ref().map_or(String::new(), |rank| format!("rank {}, ", rank.number));
    let mut lines = vec![
        Vec::from_iter(words).join(" "),
        format!("{rank}pid {} on {}, from {started}", process.pid, process.host),
    ];
    if !stack.exited {
        lines
            .push("no exit was recorded: it was killed, ran another program, or still runs".into());
        let window = process.loss_window_ms;
        lines.extend(window.map(|ms| format!("up to its last {ms} ms may be missing")));
    }
    lines
}

fn device(device: &Device) -> [String; 3] {
    let known = |facts: &[(&str, Option<&String>)]| {
        let facts = facts.iter().filter_map(|&(title, fact)| {
            fact.filter(|fact| !fact.is_empty()).map(|fact| format!("{title}{fact}"))
        });
        Vec::from_iter(facts).join(", ")
    };
    [
        known(&[
            ("", Some(&device.name)),
            ("", Some(&device.api)),
            ("driver ", Some(&device.driver_version)),
        ]),
        device.platform.clone(),
        known(&[("UUID ", device.uuid.as_ref()), ("PCI ", device.pci_address.as_ref())]),
    ]
}

fn library(library: &Library) -> [String; 2] {
    let build_id = library.build_id.as_deref().unwrap_or("none");
    [library.path.clone(), format!("{}, build id {build_id}", library.role)]
}
