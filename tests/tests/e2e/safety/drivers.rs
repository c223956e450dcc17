//! An OpenCL driver lacks functions, or answers nonsense. `level_zero/faults.rs` has the other API.

use xputrace_tests::{Sandbox, client};

/// Returns how many of the 21 commands were timed.
#[track_caller]
fn run_on(definition: &str, answer: &str) -> u64 {
    let sandbox = Sandbox::new();
    let driver = client("safety/odd_driver").shared().arg(definition).build();
    let mut program = sandbox.command(client("launch").arg(driver).build());
    let (output, trace) = program.arg("20").env("ANSWER", answer).trace_unchanged();
    assert_eq!(output.stdout, "done\n");

    let summary = trace.summary_with_warnings();
    assert_eq!(summary.calls("clEnqueueNDRangeKernel"), 20, "{answer}");
    assert!(!summary.warnings().concat().contains("a bug"), "{answer}: {summary:?}");
    let [timed, untimed, pending] =
        ["device_commands", "untimed_commands", "pending_commands"].map(|name| summary.total(name));
    assert_eq!(timed + untimed + pending, 21, "{answer}");
    for command in [&["summary"][..], &["print"], &["top"], &["export", "-o", "out.json"]] {
        let output = sandbox.xputrace().args(command).arg(trace.path()).succeed();
        assert!(!output.stdout.contains('\x1b'), "{answer}: {output:?}");
    }
    let export = std::fs::read(sandbox.path().join("out.json")).unwrap();
    serde_json::from_slice::<serde_json::Value>(&export).unwrap();
    timed
}

#[test]
fn a_driver_that_lacks_every_query_costs_only_the_times() {
    assert_eq!(run_on("-UANSWERS", ""), 0);
}

#[test]
fn a_driver_that_answers_nonsense_harms_neither_program_nor_trace() {
    for answer in ["silence", "error"] {
        assert_eq!(run_on("-DANSWERS", answer), 0);
    }
    for answer in ["ones", "size", "text", "noise"] {
        run_on("-DANSWERS", answer);
    }
}

#[test]
fn a_null_slot_in_the_drivers_own_table_is_not_called_by_the_tracer() {
    for (slot, timed) in [
        ("clGetEventProfilingInfo", 0),
        ("clGetDeviceInfo", 21),
        ("clGetProgramBuildInfo", 21),
        ("clGetKernelInfo", 21),
        ("clReleaseEvent", 21),
    ] {
        let sandbox = Sandbox::new();
        let layer = client("safety/null_slot").shared().arg(format!("-DSLOT={slot}")).build();
        let mut program = sandbox.command(client("launch").opencl().build());
        let (_, trace) = program.arg("20").env("OPENCL_LAYERS", layer).trace_unchanged();
        let summary = trace.summary_with_warnings();
        assert_eq!(summary.calls("clEnqueueNDRangeKernel"), 20, "{slot}");
        assert_eq!(summary.total("device_commands"), timed, "{slot}");
    }
}
