//! Filters and sampling on OpenCL, and what `diff` makes of them.

use serde_json::Value;
use xputrace_tests::{Sandbox, Trace};

use super::{conclusions, program, record, run};

fn diff(sandbox: &Sandbox, old: &Trace, new: &Trace) -> Value {
    let mut command = sandbox.xputrace();
    command.args(["diff", "--json"]).args([old.path(), new.path()]).run().stdout.parse().unwrap()
}

#[test]
fn a_filter_on_functions_keeps_the_device_work() {
    let sandbox = Sandbox::new();
    let settings = "FUNCTION=clCreate*,clEnqueue* EXCLUDE_FUNCTION=*Kernel";
    let summary = record(&sandbox, settings, "setup launch=3 release").summary();
    let calls = Vec::from_iter(summary.counts("calls").into_keys());
    assert!(calls.contains(&"clCreateBuffer") && calls.contains(&"clEnqueueReadBuffer"));
    assert!(!calls.iter().any(|name| name.ends_with("Kernel") || name.starts_with("clRelease")));
    assert_eq!((summary.commands("slow"), summary.total("unplaced_commands")), (3, 0));
    assert_eq!(conclusions(&summary), ["utilisation"]);
    let said = "Filtered by --exclude-function '*Kernel' --function 'clCreate*,clEnqueue*'";
    assert_eq!(summary["omissions"][0], said);
}

#[test]
fn filters_on_kernels_and_apis_leave_out_device_work() {
    let sandbox = Sandbox::new();
    let words = "setup launch=3";
    let (_, trace) = program(&sandbox, "KERNEL=inc*,slov", words).trace_unchanged();
    let summary = trace.summary();
    assert_eq!(
        Vec::from_iter(summary.counts("device")),
        [("clEnqueueReadBuffer", 1), ("increment", 3)]
    );
    assert_eq!(summary.calls("clEnqueueNDRangeKernel"), 6);
    assert_eq!(summary["omissions"][1], "No kernel matches slov; the nearest is slow");
    assert_eq!(conclusions(&summary), ["allocations", "leaks"]);
    let nothing = record(&sandbox, "EXCLUDE_API=opencl", words).summary();
    assert_eq!(
        ["calls", "device_commands", "untimed_commands"].map(|it| nothing.total(it)),
        [0; 3]
    );
}

#[test]
fn the_bare_library_names_a_mistake_once_and_records_anyway() {
    let sandbox = Sandbox::new();
    let mut command = program(&sandbox, "FUNCTION=clFinsh DELAI=1h", "call=2 fork call=1");
    let (output, trace) = command.trace();
    for nearest in ["clFinish", "XPUTRACE_DELAY"] {
        let said = format!("the nearest is {nearest}; it is ignored");
        assert_eq!(output.stderr.matches(&said).count(), 1, "{output:?}");
    }
    assert_eq!(trace.summary().total("calls"), 3);
}

#[test]
fn sampling_counts_every_launch_and_marks_its_estimates() {
    let sandbox = Sandbox::new();
    let (_, trace) = program(&sandbox, "DEVICE_TIMING=10", "setup launch=1002").trace_unchanged();
    let summary = trace.summary();
    let row = summary.row("device", "slow");
    assert_eq!([&row["count"], &row["estimate"]["count"]], [102, 1002]);
    assert_eq!(summary.row("untimed", "slow")["reason"], "not_sampled");
    assert!(summary.total("estimated_device_ns") > summary.total("device_ns"));
    assert_eq!(conclusions(&summary), ["allocations", "leaks"]);
    let text = run(&sandbox, "summary trace1");
    let line = text.lines().find(|line| line.starts_with("slow")).unwrap();
    assert!(line.contains(" 1,002 ") && line.matches('~').count() == 7, "{text}");

    let report = diff(&sandbox, &record(&sandbox, "", "setup launch=1002"), &trace);
    let slow = report["rows"].as_array().unwrap().iter().find(|row| row["name"] == "slow").unwrap();
    assert_eq!([&slow["old"]["count"], &slow["new"]["count"]], [1002, 1002]);
    assert!(slow["new"]["is_estimate"] == true && slow["old"]["is_estimate"].is_null());
    assert_eq!(report["new"]["other_commands"], 0);
}

#[test]
fn with_no_device_timing_commands_are_counted_and_checksums_still_taken() {
    let sandbox = Sandbox::new();
    let summary = record(&sandbox, "DEVICE_TIMING=none", "setup launch=3").summary();
    assert_eq!((summary.total("device_commands"), summary.counts("untimed")["slow"]), (0, 3));
    let [old, new] = ["setup launch=3", "setup launch=4"]
        .map(|words| record(&sandbox, "DEVICE_TIMING=none CHECKSUMS=1", words));
    assert_eq!(diff(&sandbox, &old, &new)["behaviour"]["contents"]["different"], 1);
}

#[test]
fn diff_concludes_nothing_from_what_one_side_left_out() {
    let sandbox = Sandbox::new();
    let words = "setup launch=20 fail launch=20";
    let whole = record(&sandbox, "CHECKSUMS=1", words);
    let without = diff(&sandbox, &record(&sandbox, "", "setup launch=20 launch=20"), &whole);
    assert_eq!(without["behaviour"]["new_failures"][0]["function"], "clFlush");

    let paused = record(&sandbox, "CHECKSUMS=1", "setup pause launch=20 fail resume launch=20");
    let filtered = record(&sandbox, "EXCLUDE_FUNCTION=clFlush EXCLUDE_KERNEL=slow", words);
    for old in [paused, filtered] {
        let report = diff(&sandbox, &old, &whole);
        let behaviour = report["behaviour"].as_object().unwrap();
        let is_empty = |found: &Value| ["[]", "null", "false"].contains(&&*found.to_string());
        assert!(behaviour.values().all(is_empty), "{behaviour:#?}");
        assert!(is_empty(&report["parts"]) && is_empty(&report["wall"]["change"]));
        let rows = report["rows"].as_array().unwrap();
        assert!(rows.iter().any(|row| row["name"] == "increment" && row["median"].is_object()));
        assert!(rows.iter().all(|row| row["total"].is_null() && row["judgement"] != "appeared"));
        assert!(report["verdict"]["lines"].to_string().contains("Partial, old: "));
    }
}
