//! The program cannot tell that it is traced.

use xputrace_tests::Sandbox;

use crate::common::scenario;

/// `sign` is some of the output, which shows that the program saw what it came for.
#[track_caller]
fn observes_no_change(name: &str, sign: &str) {
    let sandbox = Sandbox::new();
    let (output, trace) = scenario(&sandbox, "observer", name).trace_unchanged();
    assert!(output.stdout.contains(sign), "{}", output.stdout);
    let summary = trace.summary();
    let outcomes = ["device_commands", "pending_commands", "untimed_commands"];
    assert!(outcomes.iter().any(|outcome| summary.total(outcome) > 0));
}

#[test]
fn queue_properties_and_profiling_queries_do_not_show_the_added_profiling() {
    observes_no_change("queues", "null: profiling 0x1283: -7, kept");
}

#[test]
fn reference_counts_do_not_show_the_events_that_the_tracer_holds() {
    observes_no_change("reference_counts", "released: CL_MEM_REFERENCE_COUNT 1");
}

#[test]
fn destructor_callbacks_run_in_the_same_call_and_thread() {
    observes_no_change("destructors", "context destroyed on main");
}

#[test]
fn a_failed_command_does_not_keep_its_context_alive() {
    observes_no_change("destructor_after_failure", "context destroyed on main");
}

#[test]
fn errno_signals_and_descriptors_are_left_alone() {
    observes_no_change("process_state", &format!("clFinish(queue): errno {},", libc::EXDEV));
}

#[test]
fn the_tracers_threads_take_no_signal() {
    observes_no_change("signal_delivery", &format!("took {}", libc::SIGUSR1));
}
