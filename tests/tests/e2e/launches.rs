//! The shortest way from a program to a summary.

use xputrace_tests::{Sandbox, client};

#[test]
fn each_launch_is_one_call_and_one_timed_command() {
    let sandbox = Sandbox::new();
    let (_, trace) = sandbox.command(client("launch").opencl().build()).arg("3").trace_unchanged();
    let summary = trace.summary();
    assert_eq!((summary.calls("clEnqueueNDRangeKernel"), summary.commands("increment")), (3, 3));
}
