//! Programs that others wrote, checked against counts and times taken apart from the tracer.

use std::collections::BTreeMap;
use std::fs;

use xputrace_tests::{Invocation, Output, Sandbox, Summary, client};

use crate::common::{assert_times_are_the_drivers, dynamic_symbols, time_witness};

/// Runs the program untraced, and counts its calls of each OpenCL function that it imports.
fn count_calls(sandbox: &Sandbox, program: &str, arguments: &[&str]) -> BTreeMap<String, u64> {
    let path = sandbox.command("sh").args(["-c", "command -v \"$0\"", program]).succeed().stdout;
    let mut imports = dynamic_symbols(path.trim(), "--undefined-only");
    imports.retain(|name| {
        name.strip_prefix("cl").is_some_and(|rest| rest.starts_with(char::is_uppercase))
    });
    let list = String::from_iter(imports.iter().map(|name| format!("X({name})")));
    let counter = client("call_counter").shared().arg(format!("-DFUNCTIONS={list}")).build();
    sandbox.command(program).args(arguments).preload(&counter).succeed();
    let counts = fs::read_to_string(sandbox.path().join("calls.txt")).unwrap();
    let counts = counts.lines().map(|line| line.split_once(' ').unwrap());
    counts.map(|(name, count)| (name.to_owned(), count.parse().unwrap())).collect()
}

fn owned_counts(summary: &Summary) -> BTreeMap<String, u64> {
    summary.counts("calls").into_iter().map(|(name, count)| (name.to_owned(), count)).collect()
}

/// PoCL otherwise derives its memory size from what is free at the time.
fn steady<'s>(sandbox: &'s Sandbox, program: &str) -> Invocation<'s> {
    let mut command = sandbox.command(program);
    command.env("POCL_MEMORY_LIMIT", "1");
    command
}

#[test]
fn clinfo_prints_the_same_and_its_call_counts_are_exact() {
    let sandbox = Sandbox::new();
    let counted = count_calls(&sandbox, "clinfo", &[]);
    assert!(counted["clGetDeviceInfo"] > 100);
    // Without cpufreq, PoCL reports the speed that the processor has at that moment.
    let lasting = |output: Output| {
        String::from_iter(
            output.stdout.split_inclusive('\n').filter(|line| !line.contains("Max clock")),
        )
    };
    let mut clinfo = steady(&sandbox, "clinfo");
    let (untraced, (traced, trace)) = (clinfo.succeed(), clinfo.trace());
    assert_eq!(lasting(traced), lasting(untraced));
    assert_eq!(owned_counts(&trace.summary()), counted);
}

#[test]
fn clpeaks_counts_are_exact_its_durations_are_the_drivers_and_its_trace_is_small() {
    let sandbox = Sandbox::new();
    let counted = count_calls(&sandbox, "clpeak", &["--kernel-latency"]);
    let mut command = sandbox.command("clpeak");
    let (_, trace) =
        command.arg("--kernel-latency").preload_tracer().preload(&time_witness()).trace();
    let (summary, records) = (trace.summary(), trace.records());
    assert_eq!(owned_counts(&summary), counted);

    let (calls, commands) = (summary.total("calls"), summary.total("device_commands"));
    assert_eq!(commands, counted["clEnqueueNDRangeKernel"]);
    assert_times_are_the_drivers(&sandbox, &records);
    let durations = records.finished().into_iter().map(|kernel| kernel.end.0 - kernel.start.0);
    assert_eq!(summary.total("device_ns"), durations.sum::<u64>());

    let (bytes, budget) =
        (fs::metadata(&trace.files()[0]).unwrap().len(), 8 * calls + 24 * commands);
    assert!(bytes <= budget, "{bytes} bytes for {calls} calls and {commands} commands");
}
