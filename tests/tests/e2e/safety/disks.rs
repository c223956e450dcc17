//! The disk hangs, fills or goes away, or the tracer has a bug. The client checks each call's
//! result and `errno`, and the sandbox's time limit would end a hang.

use std::fs;

use xputrace_tests::{Invocation, Output, Sandbox, Trace, wait_until};

use crate::common::{only_line, scenario};

/// As in `bad_disk.c`.
const MANY: u64 = 200_000;

fn bad_disk<'s>(sandbox: &'s Sandbox, name: &str) -> Invocation<'s> {
    scenario(sandbox, "safety/bad_disk", name)
}

#[track_caller]
fn assert_complains_once(output: &Output, cause: &str) {
    let complaints = output.stderr.lines().filter(|line| !line.contains("recording to"));
    assert!(only_line(&Vec::from_iter(complaints).join("\n")).contains(cause), "{output:?}");
}

#[track_caller]
fn assert_loss_is_counted_and_shown(sandbox: &Sandbox, trace: &Trace) {
    let summary = trace.summary_with_warnings();
    let (kept, lost) = (summary.total("calls"), summary.total("lost_calls"));
    assert!(kept > 0 && lost > 0);
    assert_eq!(kept + lost, MANY);
    for command in [&["summary"][..], &["print"], &["export", "-o", "out.json"], &["top"]] {
        let output = sandbox.xputrace().args(command).arg(trace.path()).succeed();
        assert!(output.stderr.contains("the tracer dropped"), "{command:?}: {}", output.stderr);
    }
}

#[test]
fn a_disk_that_hangs_before_the_first_call_does_not_hold_the_program() {
    let (output, _) = bad_disk(&Sandbox::new(), "hangs_from_start").trace();
    assert_complains_once(&output, "does not answer");
}

#[test]
fn a_disk_that_hangs_for_good_leaves_the_ring_and_the_count_of_the_rest() {
    let sandbox = Sandbox::new();
    let (output, trace) = bad_disk(&sandbox, "hangs_for_good").trace();
    assert_complains_once(&output, "does not answer");
    assert_loss_is_counted_and_shown(&sandbox, &trace);
}

#[test]
fn a_disk_that_hangs_at_exit_loses_nothing() {
    let sandbox = Sandbox::new();
    let (output, trace) = bad_disk(&sandbox, "hangs_at_exit").trace();
    assert_complains_once(&output, "does not answer");
    assert_eq!(trace.summary().total("calls"), 10);
}

#[test]
fn recording_resumes_when_a_hung_disk_does() {
    let sandbox = Sandbox::new();
    let mut command = bad_disk(&sandbox, "hangs_for_a_while");
    let trace = command.prepare_trace();
    let mut running = command.spawn();
    running.wait_for_output("recovered");
    // The copy has no rings beside it. Each write before its last is known to have ended.
    wait_until("a flush", || {
        let copy = sandbox.path().join("copy.xtrace");
        fs::copy(&trace.files()[0], &copy).unwrap();
        xputrace_format::TraceFile::open(&copy).is_ok_and(|file| {
            file.chunks().iter().filter(|chunk| chunk.event_span().is_some()).count() > 2
        })
    });
    running.send_line("");
    assert_complains_once(&running.wait(), "does not answer");
    assert_loss_is_counted_and_shown(&sandbox, &trace);
    assert_eq!(trace.summary_with_warnings()["processes"][0]["exited"], true);
}

#[track_caller]
fn check_no_room(name: &str, variables: &[&str], cause: &str) {
    let sandbox = Sandbox::new();
    let mut command = bad_disk(&sandbox, name);
    variables.iter().for_each(|name| _ = command.env(name, "1"));
    let (output, trace) = command.trace();
    assert_complains_once(&output, cause);
    assert_loss_is_counted_and_shown(&sandbox, &trace);
    let summary = trace.summary_with_warnings();
    assert!(summary.warnings().iter().any(|warning| warning.contains(cause)), "{summary:?}");
}

#[test]
fn recording_stops_before_the_disk_is_full() {
    check_no_room("fills", &[], "nearly full");
    check_no_room("fills", &["NETWORK"], "nearly full");
}

#[test]
fn a_limit_on_file_size_raises_no_signal() {
    check_no_room("is_limited_from_start", &[], "too large");
    check_no_room("is_limited_later", &[], "too large");
}

#[test]
fn a_removed_folder_is_noticed_and_not_made_again() {
    let sandbox = Sandbox::new();
    let mut command = bad_disk(&sandbox, "goes_on_when_told");
    let trace = command.prepare_trace();
    let mut running = command.spawn();
    running.wait_for_output("waiting");
    fs::remove_dir_all(trace.path()).unwrap();
    running.send_line("\n");
    let output = running.wait();
    assert!(output.status.success());
    assert_complains_once(&output, "has been removed");
    assert_eq!(sandbox.file_names(), [""; 0]);
}

#[test]
fn the_file_is_synced_off_the_programs_thread() {
    let sandbox = Sandbox::new();
    assert_eq!(bad_disk(&sandbox, "waits_for_sync").trace().1.summary().total("calls"), 1);
}

#[test]
fn a_bug_of_ours_stops_recording_says_so_once_and_lets_the_program_go_on() {
    let sandbox = Sandbox::new();
    assert_complains_once(&bad_disk(&sandbox, "panics_at_start").trace().0, "a bug in the tracer");
    let (output, trace) = bad_disk(&sandbox, "panics_later").trace();
    assert_complains_once(&output, "a bug in the tracer");
    let summary = trace.summary_with_warnings();
    assert!((10..MANY).contains(&summary.total("calls")));
    assert!(only_line(&summary.warnings().join("\n")).contains("a bug in the tracer"));
}
