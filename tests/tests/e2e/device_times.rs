//! OpenCL commands and their times, on PoCL.

use std::collections::BTreeMap;

use xputrace_tests::{Export, Sandbox, client, wait_until};

use crate::common::{assert_times_are_the_drivers, scenario, time_witness};

fn check_every_command(mode: [&str; 2]) {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(client("every_command").opencl().build());
    let untraced = command.args(mode).succeed();
    let (output, trace) = command.preload_tracer().preload(&time_witness()).trace();
    assert_eq!(output.stdout, untraced.stdout);

    let (records, summary) = (trace.records(), trace.summary());
    let finished = records.finished();
    let recorded = finished.iter().map(|finished| {
        let function = &records.call_at(finished.command.submitted_by).name;
        format!("{function} {} {}", records.name(&finished.command), finished.work.bytes)
    });
    assert_eq!(Vec::from_iter(recorded), Vec::from_iter(output.stdout.lines()));
    assert_eq!((finished[0].work.global_size, finished[0].work.group_size), ([8, 6, 1], [4, 2, 1]));
    assert_times_are_the_drivers(&sandbox, &records);
    let missing = ["pending_commands", "untimed_commands", "unplaced_commands"];
    assert_eq!(missing.map(|name| summary.total(name)), [0; 3]);

    let export = trace.export();
    let (calls, commands) = (export.slices("api"), export.slices("device"));
    let named = |prefix| {
        calls.iter().filter(move |call| call["name"].as_str().unwrap().starts_with(prefix))
    };
    let (submissions, waits) =
        (Vec::from_iter(named("clEnqueue")), Vec::from_iter(named("clFinish")));
    assert_eq!([submissions.len(), waits.len(), commands.len()], [finished.len(); 3]);
    for (index, command) in commands.iter().enumerate() {
        let (start, end) = Export::span(command);
        let (submission, wait) = (submissions[index], waits[index]);
        assert_eq!((end - start) as u64, finished[index].end.0 - finished[index].start.0);
        assert!(start >= Export::span(submission).0, "{command} starts before {submission}");
        assert!(end <= Export::span(wait).1, "{command} ends after {wait}");
    }
}

#[test]
fn every_command_is_timed_when_the_program_profiles_its_events() {
    check_every_command(["profiled", "events"]);
}

#[test]
fn every_command_is_timed_when_the_program_profiles_but_takes_no_events() {
    check_every_command(["profiled", "no-events"]);
}

#[test]
fn every_command_is_timed_when_the_program_takes_events_but_does_not_profile() {
    check_every_command(["unprofiled", "events"]);
}

#[test]
fn every_command_is_timed_when_the_program_asks_for_nothing() {
    check_every_command(["unprofiled", "no-events"]);
}

#[test]
fn an_unfinished_command_does_not_hide_later_ones_on_an_out_of_order_queue() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "device_work", "out_of_order").trace_unchanged();
    assert_eq!(trace.summary().counts("pending"), [("never", 1)].into());
    let export = trace.export();
    let names = Vec::from_iter(export.slices("device").into_iter().map(|slice| &slice["name"]));
    assert_eq!(names, ["early", "early", "early", "late"]);
}

#[test]
fn a_failed_command_is_shown_as_failed_and_the_next_is_timed() {
    let sandbox = Sandbox::new();
    let summary = scenario(&sandbox, "device_work", "failure").trace_unchanged().1.summary();
    assert_eq!(summary.row("untimed", "doomed")["reason"], "failed");
    assert_eq!((summary.commands("fine"), summary.total("device_commands")), (1, 1));
    assert_eq!(summary.total("pending_commands"), 0);
}

#[test]
fn work_is_timed_and_named_after_its_kernel_event_and_queue_are_released() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "device_work", "released_early").trace_unchanged();
    let wanted = BTreeMap::from([("even", 11), ("odd", 10), ("clEnqueueMarkerWithWaitList", 21)]);
    assert_eq!(trace.summary().counts("device"), wanted);
    assert_eq!(trace.records().definitions().queues.len(), 21);
}

#[test]
fn times_are_collected_while_the_program_makes_no_call() {
    let sandbox = Sandbox::new();
    let mut command = scenario(&sandbox, "device_work", "never_waits");
    let trace = command.prepare_trace();
    let mut running = command.spawn();
    running.wait_for_output("flushed");
    wait_until("all times", || trace.summary_with_warnings().commands("increment") == 50);
    running.signal(libc::SIGKILL);
    running.wait();
    let summary = trace.summary_with_warnings();
    assert_eq!((summary.commands("increment"), summary.total("pending_commands")), (50, 0));
}

#[test]
fn work_that_is_unfinished_at_exit_is_pending_and_is_not_waited_for() {
    let sandbox = Sandbox::new();
    let summary = scenario(&sandbox, "device_work", "pending_at_exit").trace().1.summary();
    assert_eq!(summary.commands("increment"), 1);
    assert_eq!(summary.counts("pending"), [("increment", 2)].into());
}

#[test]
fn a_barrier_that_cannot_have_an_event_is_listed_as_untimed() {
    let sandbox = Sandbox::new();
    let summary = scenario(&sandbox, "device_work", "eventless_barrier").trace().1.summary();
    assert_eq!(summary.counts("untimed"), [("clEnqueueBarrier", 1)].into());
}

#[test]
fn a_launch_from_a_drivers_callback_is_timed_and_linked_to_that_thread() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "device_work", "launch_from_callback").trace_unchanged();
    assert_eq!(trace.summary().commands("increment"), 2);
    let records = trace.records();
    let from_callback = records.call_at(records.finished()[0].command.submitted_by);
    assert_eq!(from_callback.name, "clEnqueueNDRangeKernel");
    assert_ne!(from_callback.thread.0, records.definitions().process.pid);
}

#[test]
fn work_from_an_exit_handler_is_timed() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "device_work", "work_from_exit_handler").trace_unchanged();
    assert_eq!(trace.summary().commands("clEnqueueFillBuffer"), 2);
}
