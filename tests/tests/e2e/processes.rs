//! The start and end of a process, and its children.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use xputrace_tests::{Sandbox, Trace, client};

use crate::common::{assert_counts_up, marks, only_line, scenario};

/// As in `processes.c`.
const MANY: u64 = 70_000;

#[track_caller]
fn assert_one_file_each(sandbox: &Sandbox, trace: &Trace) {
    let files = trace.files();
    let mut found = Vec::from_iter(files.iter().map(|file| marks(&sandbox.trace(file).print())));
    found.sort();
    assert_eq!(found, [Vec::from_iter(0..10), Vec::from_iter(100..110)]);
}

#[test]
fn a_child_writes_its_own_file_into_its_parents_trace() {
    for name in ["forks", "clones", "spawns"] {
        let sandbox = Sandbox::new();
        let output = scenario(&sandbox, "processes", name).preload_tracer().succeed();
        let announced = only_line(&output.stderr).strip_prefix("xputrace: recording to ");
        let trace = sandbox.trace(announced.expect(&output.stderr));
        assert_one_file_each(&sandbox, &trace);
        let summary = trace.summary();
        let [one, other] = [0, 1].map(|index| &summary["processes"][index]);
        assert_eq!(one["run"], other["run"], "{name}");
        assert!(one["pid"] == other["parent_pid"] || one["parent_pid"] == other["pid"], "{name}");
    }
}

#[test]
fn a_forked_child_that_makes_no_call_leaves_its_parents_trace_alone() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "processes", "forks_silently").trace();
    assert_eq!((trace.files().len(), trace.summary().total("calls")), (1, 11));
    assert_counts_up(&marks(&trace.print()), 0..10);
}

#[test]
fn calls_before_and_after_an_exec_are_kept() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "processes", "execs").trace();
    assert_one_file_each(&sandbox, &trace);
}

#[track_caller]
fn check_sudden_end(name: &str) -> ExitStatus {
    let sandbox = Sandbox::new();
    let mut command = scenario(&sandbox, "processes", name);
    let trace = command.prepare_trace();
    let output = command.run();
    let calls = trace.print();
    assert_counts_up(&marks(&calls), 0..MANY);
    let open_call = format!("clReleaseMemObject(memobj={}) <unfinished>", output.stdout.trim());
    assert_eq!(calls.last().unwrap().text, open_call);
    let summary = trace.summary_with_warnings();
    assert_eq!((summary.total("unfinished_calls"), summary.total("lost_calls")), (1, 0));
    assert_eq!(summary["processes"][0]["exited"], false);
    output.status
}

#[test]
fn a_kill_keeps_every_finished_call_and_shows_the_open_one() {
    assert_eq!(check_sudden_end("is_killed").signal(), Some(libc::SIGKILL));
}

#[test]
fn an_abort_keeps_every_finished_call_and_shows_the_open_one() {
    assert_eq!(check_sudden_end("aborts").signal(), Some(libc::SIGABRT));
}

#[test]
fn an_exit_without_handlers_keeps_every_finished_call_and_shows_the_open_one() {
    assert_eq!(check_sudden_end("skips_exit_handlers").code(), Some(3));
}

#[test]
fn a_program_that_takes_over_every_descriptor_keeps_its_file_and_its_trace() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "processes", "daemonises").trace();
    assert_eq!(fs::read(sandbox.path().join("own.txt")).unwrap(), b"");
    assert_eq!(trace.summary().calls("clGetPlatformInfo"), MANY);
}

#[test]
fn a_process_with_no_traced_call_gets_no_file_no_thread_and_no_message() {
    let sandbox = Sandbox::new();
    let output = scenario(&sandbox, "processes", "makes_no_call").preload_tracer().succeed();
    assert_eq!((&*output.stdout, &*output.stderr), ("0 other threads\n", ""));
    assert_eq!(sandbox.file_names(), [""; 0]);
}

#[test]
fn calls_from_constructors_destructors_and_late_exit_handlers_are_kept() {
    let sandbox = Sandbox::new();
    let plugin = client("plugin").shared().opencl().arg("-DLATE_HANDLER").build();
    let (output, trace) =
        sandbox.command(client("plugin_user").arg(plugin).build()).trace_unchanged();
    assert_eq!(output.stdout, "constructor\nrun\nrun\nrun\ndestructor\nlate handler\n");
    assert_counts_up(&marks(&trace.print()), 0..6);
    assert_eq!(trace.summary()["processes"][0]["exited"], true);
}

#[test]
fn a_loader_that_comes_and_goes_with_a_private_plugin_is_traced() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(client("plugin_host").build());
    let (_, trace) = command.arg(client("plugin").shared().opencl().build()).trace_unchanged();
    assert_eq!(marks(&trace.print()), [0, 1, 2, 0, 1, 2]);
    assert_eq!(trace.summary().total("failed_calls"), 0);
}
