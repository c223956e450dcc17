//! Short threads, jumps out of calls and forks, and all the unsafe code under valgrind.

use xputrace_tests::{Sandbox, client};

use crate::common::{only_line, scenario};

#[test]
fn ten_thousand_short_threads_share_one_ring() {
    let sandbox = Sandbox::new();
    let (output, trace) = scenario(&sandbox, "safety/habits", "has_short_threads").trace();
    let range = only_line(&output.stdout).split([' ', '-']).take(2);
    let range = Vec::from_iter(range.map(|address| usize::from_str_radix(address, 16).unwrap()));
    assert_eq!(range[1] - range[0], xputrace_format::ring::RING_BYTES);
    assert!(trace.records().calls.iter().map(|call| call.arguments[2]).eq(0..10_000));
}

#[test]
fn a_jump_out_of_an_inner_call_leaves_that_one_unfinished() {
    let sandbox = Sandbox::new();
    let records = scenario(&sandbox, "safety/habits", "jumps_out_of_a_call").trace().1.records();
    let last = records.calls.last_chunk::<2>().unwrap().each_ref();
    let last = last.map(|call| (call.name.as_str(), call.status));
    assert_eq!(last, [("clReleaseMemObject", Some(0)), ("clBuildProgram", None)]);
}

#[test]
fn a_forked_child_does_not_see_the_profiling_added_to_its_parents_queue() {
    let sandbox = Sandbox::new();
    let (output, _) = scenario(&sandbox, "safety/habits", "queries_in_a_child").trace_unchanged();
    assert_eq!(output.stdout, "properties 0\n");
}

#[test]
fn a_child_forked_beside_a_lookup_can_load_libraries() {
    let sandbox = Sandbox::new();
    let (output, _) = scenario(&sandbox, "safety/habits", "forks_beside_lookups").trace();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_thread_is_cancelled_at_its_own_cancellation_point_and_not_in_the_tracer() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "safety/habits", "cancels_a_thread").trace_unchanged();
    assert_eq!(trace.summary().total("calls"), 300_000);
}

#[test]
fn a_lock_that_a_cancelled_wait_left_taken_does_not_hang_the_exit() {
    let sandbox = Sandbox::new();
    let summary = scenario(&sandbox, "safety/habits", "cancels_a_wait").trace().1.summary();
    // It stays pending if the collector met the lock first.
    assert_eq!(summary.total("untimed_commands") + summary.total("pending_commands"), 1);
}

#[test]
fn a_fork_that_waits_for_the_program_holds_up_only_one_lookup() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "safety/habits", "looks_up_while_a_fork_waits").trace();
    assert_eq!(trace.summary().total("calls"), 1);
}

#[test]
fn valgrind_finds_nothing_in_reused_rings_or_device_timing() {
    let sandbox = Sandbox::new();
    let valgrind = || {
        let mut command = sandbox.command("valgrind");
        command.args(["--quiet", "--error-exitcode=99", "--fair-sched=try"]);
        command
    };
    let numbers = client("safety/bad_disk").opencl().arg("-DMANY=60000").build();
    let (_, trace) = valgrind().arg(numbers).arg("goes_on_when_told").trace();
    assert_eq!(trace.summary().total("calls"), 60_000);

    let work = client("level_zero_work").level_zero().build();
    let (_, trace) = valgrind().software_driver().arg(work).trace();
    assert!(trace.summary().total("device_commands") > 0);

    let npu = client("npu_inference").level_zero().build();
    let mut program = valgrind();
    program.software_driver().env("ZE_SOFTWARE_NPU", "1").env("XPUTRACE_NPU_LAYERS", "1");
    let summary = program.arg(npu).arg("compiled").trace().1.summary();
    assert_eq!(summary["npu"]["graphs"][0]["profiled_inferences"], 5);

    // PoCL's compiler would take minutes here.
    let driver = client("safety/odd_driver").shared().arg("-DANSWERS").build();
    let mut program = valgrind();
    program.arg(client("launch").arg(driver).build()).arg("20").env("ANSWER", "sense");
    assert_eq!(program.trace().1.summary().total("device_commands"), 21);
}
