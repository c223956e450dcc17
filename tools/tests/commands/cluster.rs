//! Traces of many ranks on several hosts.

use insta::assert_snapshot;
use serde_json::json;
use xputrace_format::launcher::Rank;
use xputrace_format::note::{CalendarError, ClockPair, Note};
use xputrace_format::{HostNanos, HostTicks};

use crate::builder::*;
use crate::{folder_with, run, samples, summary_json, transcript};

const SECOND: u64 = 1_000_000_000;

/// Two to a host. `calendar` gives the nanoseconds that it has counted by a tick.
pub fn rank(number: u32, size: u32, seconds: u64, calendar: impl Fn(u64) -> u64) -> Builder {
    let (host, launch) = (number / 2, "slurm-7.0".into());
    let rank = Rank { number, size: Some(size), launch };
    let mut trace =
        Builder::uncalibrated_rank(&format!("node{host}"), 100 + number % 2, Some(rank));
    for ticks in (0..=seconds).step_by(10).map(|second| second * SECOND) {
        let raw = ticks + u64::from(host + 1) * 1_000 * SECOND;
        let (monotonic_raw, unix_ns) = (HostNanos(raw), UNIX_NANOS + calendar(ticks));
        let ticks = HostTicks(ticks);
        trace.note(Note::Clock(ClockPair { ticks, monotonic_raw, boottime_ns: raw, unix_ns }));
    }
    trace.note(Note::CalendarError(CalendarError {
        unsynchronised: false,
        max_error_ns: 2_000_000,
    }));
    trace
}

/// Each launches a kernel, which takes twice as long in rank 2, and waits for it.
pub fn job(size: u32) -> impl Iterator<Item = Builder> {
    (0..size).map(move |number| {
        let mut trace = samples::with_opencl_device(rank(number, size, 10, |ticks| ticks));
        let end = if number == 2 { 205_000 } else { 105_000 };
        samples::launch(&mut trace, 0, 1_000, [5_000, end]);
        trace.call(FINISH, [end - 1_000, end + 1_000], &[0xc000]);
        trace.call(FINISH, [300_000, 301_000], &[0xc000]);
        trace
    })
}

fn starts(printed: &[u8]) -> Vec<f64> {
    let lines = str::from_utf8(printed).unwrap().lines();
    lines.map(|line| line.split_whitespace().next().unwrap().parse().unwrap()).collect()
}

#[test]
fn every_command_names_ranks_and_hosts_and_summary_the_slowest() {
    let folder = folder_with(job(5).take(4));
    let text = String::from_utf8(run(&folder, "summary trace").stdout).unwrap();
    assert!(text.contains("rank 3, pid 101 on node1, from"), "{text}");
    let printed = transcript(&folder, "print trace --to 2us");
    assert_snapshot!(printed + &text[text.find("Launch").unwrap()..]);
    assert!(transcript(&folder, "top trace").contains("solver (rank 3, pid 101 on node1): exited"));
    assert!(run(&folder, "export trace -o t.json").status.success());
    let timeline = std::fs::read_to_string(folder.path().join("t.json")).unwrap();
    assert!(timeline.contains("solver, rank 3 on node1"));

    let summary = summary_json(&folder);
    let slowest = json!({"measure": "device_ns", "rank": 2, "host": "node1",
        "min_ns": 100_000, "mean_ns": 125_000, "max_ns": 200_000, "imbalance": 1.6 - 1.0});
    assert_eq!(summary["launches"][0]["slowest"], slowest);
    assert_eq!(summary["clocks"]["uncertainty_ns"], 4_000_000);
}

#[test]
fn hosts_stay_together_while_their_clocks_drift_apart() {
    // In the second half hour, the second host's oscillator is slow by 50 in a million.
    let drifting = |ticks: u64| ticks + ticks.saturating_sub(1_800 * SECOND) / 20_000;
    let mut ranks = [rank(0, 3, 3_600, |ticks| ticks), rank(2, 3, 3_600, drifting)];
    for ticks in [1, 1_000, 2_000, 3_500].map(|second| second * SECOND) {
        ranks[0].call(FINISH, [drifting(ticks), drifting(ticks) + 1_000], &[0]);
        ranks[1].call(FINISH, [ticks, ticks + 1_000], &[0]);
    }
    let starts = starts(&run(&folder_with(ranks), "print trace").stdout);
    assert_eq!(starts.len(), 8);
    assert!(starts.chunks(2).all(|pair| pair[1] - pair[0] < 1e-8), "{starts:?}");
}

#[test]
fn a_clock_that_was_unsynchronised_or_set_is_named_and_changes_no_duration() {
    let set = |ticks| if ticks < 15 * SECOND { ticks } else { ticks + 5 * SECOND };
    let mut ranks = [rank(0, 3, 30, |ticks| ticks), rank(2, 3, 30, set)];
    ranks[1].call(FINISH, [SECOND, 29 * SECOND], &[0]);
    let folder = folder_with(ranks);
    let summary = summary_json(&folder);
    assert_eq!(summary["totals"]["call_ns"], 28 * SECOND);
    assert_eq!(summary["clocks"]["uncertainty_ns"], 5 * SECOND + 4_000_000);
    assert!(transcript(&folder, "print trace").contains("the clock of node1 jumped by up to 5"));

    let mut adrift = rank(1, 3, 30, |ticks| ticks);
    adrift.note(Note::CalendarError(CalendarError { unsynchronised: true, max_error_ns: 0 }));
    adrift.write(&folder.path().join("trace"));
    assert!(summary_json(&folder)["clocks"]["uncertainty_ns"].is_null());
    let said = transcript(&folder, "summary trace");
    assert!(said.contains("node0 was not synchronised") && said.contains("by an unknown amount"));
}

#[test]
fn a_long_rank_keeps_its_peak_memory() {
    let mut long = rank(0, 2, 10, |ticks| ticks);
    let bytes = |second| if second == 1_234 { 9_000 } else { second };
    let samples = (0..5_000).map(|second| (HostTicks(second * SECOND), bytes(second))).collect();
    long.note(Note::Resident { samples });
    assert_eq!(summary_json(&folder_with([long]))["peak_resident_bytes"], 9_000);
}

#[test]
fn a_thousand_ranks_need_few_descriptors_and_get_a_short_summary() {
    let mut ranks = Vec::from_iter(job(1_000));
    // More than the share of memory that `print` gives to one of a thousand.
    (0..5_000).for_each(|index| ranks[7].call(FINISH, [302_000 + index; 2], &[index]));
    let folder = folder_with(ranks);
    let limited = |arguments: &str| {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!("ulimit -n 64; exec \"$0\" {arguments}")]);
        shell.arg(env!("CARGO_BIN_EXE_xputrace")).env("RAYON_NUM_THREADS", "4");
        let output = shell.current_dir(&folder).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let summary = limited("summary trace");
    assert!(summary.contains("1,000 ranks on 500 hosts") && summary.contains("Slowest: rank 2 "));
    assert!(summary.lines().count() < 70, "{summary}");
    let printed = limited("print trace");
    assert_eq!(printed.lines().count(), 8_000);
    let starts = starts(printed.as_bytes());
    assert!(starts.is_sorted() && starts[3_000..].is_sorted_by(|a, b| a < b));
    assert_eq!(limited("top trace").matches(": exited").count(), 1_000);
    limited("export trace -o t.json");
    limited("export trace -o t.pftrace --from 2us --to 400us");
    limited("export trace -o t.parquet");
}
