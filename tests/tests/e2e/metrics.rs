//! Hardware metrics and sysman, on the software driver.

mod refusals;
mod sysman;

use std::fs;

use serde_json::Value;
use xputrace_tests::{Export, Invocation, Sandbox, client, product};

const TRUTH: &str = "truth.jsonl";
const BY_TIME: (&str, &str) = ("XPUTRACE_METRICS", "ComputeBasic");
const PER_KERNEL: (&str, &str) = ("XPUTRACE_METRICS_PER_KERNEL", "1");
const SYSMAN: (&str, &str) = ("XPUTRACE_SYSMAN", "1");
/// How often `work` launches each kernel, and with how many work items.
const LAUNCHES: f64 = 15.0;
const ITEMS: f64 = 1000.0;

fn with<'s>(mut invocation: Invocation<'s>, variables: &[(&str, &str)]) -> Invocation<'s> {
    invocation.software_driver().env("ZE_SOFTWARE_TRUTH", TRUTH);
    variables.iter().for_each(|(name, value)| _ = invocation.env(name, value));
    invocation
}

/// A scenario of `metrics.c`.
fn scenario<'s>(sandbox: &'s Sandbox, name: &str, variables: &[(&str, &str)]) -> Invocation<'s> {
    let mut invocation = sandbox.command(client("metrics").level_zero().build());
    invocation.arg(name);
    with(invocation, variables)
}

/// No run may have broken a rule of the driver's.
#[track_caller]
fn truth(sandbox: &Sandbox) -> Vec<Value> {
    let text = fs::read_to_string(sandbox.path().join(TRUTH)).unwrap();
    let lines = Vec::from_iter(text.lines().map(|line| line.parse::<Value>().unwrap()));
    assert_eq!(lines.iter().find(|line| line["type"] == "violation"), None);
    lines
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
fn named<'v>(array: &'v Value, key: &str, name: &str) -> &'v Value {
    let found = items(array).iter().find(|item| item[key] == name);
    found.unwrap_or_else(|| panic!("no {name} in {array:#}"))
}

#[track_caller]
fn value(totals: &Value, counter: &str) -> f64 {
    named(&totals["counters"], "name", counter)["value"].as_f64().unwrap()
}

/// The times and values of the counter track whose name starts so.
fn track(export: &Export, name: &str) -> Vec<(i64, f64)> {
    let is_sample = |it: &&Value| it["ph"] == "C" && it["name"].as_str().unwrap().starts_with(name);
    let value = |it: &Value| it["args"].as_object().unwrap().values().next().unwrap().as_f64();
    export
        .events
        .iter()
        .filter(is_sample)
        .map(|it| (Export::span(it).0, value(it).unwrap()))
        .collect()
}

#[test]
fn the_command_lists_groups_and_counters() {
    let sandbox = Sandbox::new();
    let list =
        |arguments: &[&str]| with(sandbox.xputrace(), &[]).arg("metrics").args(arguments).run();
    assert_eq!(list(&[]).stdout.matches("counters, by time or per kernel").count(), 2);
    let one = list(&["VectorEngine138"]).stdout;
    assert!(one.contains("XVE_INST_EXECUTED_FP32") && !one.contains("ComputeBasic"), "{one}");
    let json: Value = list(&["--json"]).stdout.parse().unwrap();
    let group = named(&json["devices"][0]["groups"], "name", "ComputeBasic");
    assert_eq!(named(&group["counters"], "name", "XVE_ACTIVE")["kind"], "level");
    assert!(list(&["ComputeBasik"]).stderr.contains("the nearest is ComputeBasic"));
}

#[test]
fn samples_add_up_by_their_type_and_the_program_notices_nothing() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "work", &[BY_TIME, SYSMAN]).trace_unchanged();
    let summary = trace.summary();
    let group = named(&summary["counters"]["sampled"], "group", "ComputeBasic");
    assert_eq!(value(group, "GPU_MEMORY_BYTE_READ"), LAUNCHES * ITEMS * 8.0);
    assert_eq!(value(group, "GPU_MEMORY_BYTE_WRITE"), LAUNCHES * ITEMS * 8.0);
    assert_eq!(value(group, "AvgGpuCoreFrequencyMHz"), 1600.0);
    let active = value(group, "XVE_ACTIVE");
    assert!(0.0 < active && active < 100.0, "{active}");
    assert_eq!(named(&group["counters"], "name", "ContextId")["value"], Value::Null);
    let calls = summary.counts("calls");
    let of_tools = calls.iter().filter(|(name, _)| ["zet", "zes"].contains(&&name[..3]));
    assert_eq!(Vec::from_iter(of_tools), [(&"zesDeviceEnumPowerDomains", &1)]);
    assert_eq!((summary.calls("zeContextCreate"), trace.files().len()), (1, 1));
    let text = sandbox.xputrace().arg("summary").arg(trace.path()).succeed().stdout;
    assert!(
        text.contains("117 KiB") && text.contains("1,600 MHz") && text.contains("Energy: "),
        "{text}"
    );
    truth(&sandbox);
}

#[test]
fn samples_lie_where_their_kernels_ended_though_the_stamps_wrap_and_drift() {
    let sandbox = Sandbox::new();
    // At this rate a report's stamp wraps four times a second.
    let clock =
        [("ZE_SOFTWARE_CLOCK_HZ", "8000000000"), ("ZE_SOFTWARE_DRIFT_PPM", "2000"), BY_TIME];
    let export = scenario(&sandbox, "work", &clock).trace().1.export();
    let ends = Vec::from_iter(export.slices("device").into_iter().map(|it| Export::span(it).1));
    let samples = track(&export, "GPU_MEMORY_BYTE_WRITE");
    let mut counted = 0.0;
    for pair in samples.windows(2) {
        // Where the host's reads put them, their distances would be off by milliseconds.
        assert!((pair[1].0 - pair[0].0 - 10_000_000).abs() < 100_000, "{pair:?}");
        counted += pair[0].1 / (4.0 * ITEMS);
        let ended = ends.iter().filter(|&&end| end <= pair[1].0 + 100_000).count();
        assert!(counted <= ended as f64, "{counted} are counted before {ended} have ended");
    }
    assert_eq!(counted, 2.0 * LAUNCHES);
}

#[test]
fn the_work_just_before_an_exit_counts_and_so_does_that_of_a_worker_between() {
    let sandbox = Sandbox::new();
    let slow = [BY_TIME, ("XPUTRACE_COUNTER_PERIOD", "100ms")];
    let summary = scenario(&sandbox, "launches_worker", &slow).trace().1.summary();
    let read = value(&summary["counters"]["sampled"][0], "GPU_MEMORY_BYTE_READ");
    assert_eq!(read, (3.0 + LAUNCHES) * ITEMS * 8.0);
}

#[test]
fn a_program_that_adopts_orphans_gets_no_helper_for_a_child() {
    let sandbox = Sandbox::new();
    let (output, trace) =
        scenario(&sandbox, "adopts_orphans", &[BY_TIME, SYSMAN]).trace_unchanged();
    assert_eq!(output.stdout, "children: 0, signals: 0\n");
    assert_eq!(items(&trace.summary()["counters"]["sampled"]).len(), 2);
}

#[test]
fn dropped_samples_are_reported() {
    let sandbox = Sandbox::new();
    let small = [BY_TIME, ("ZE_SOFTWARE_METRIC_BUFFER", "4"), ("XPUTRACE_COUNTER_PERIOD", "1ms")];
    let summary = scenario(&sandbox, "work", &small).trace().1.summary_with_warnings();
    let dropped = summary["counters"]["sampled"][0]["dropped_samples"].as_u64().unwrap();
    assert!(dropped >= 100, "{dropped}");
    assert!(summary.warnings()[0].contains("the driver dropped about"));
}

#[test]
fn each_launch_gets_its_own_counts_on_immediate_and_replayed_lists() {
    let checks =
        ["ZE_ENABLE_VALIDATION_LAYER", "ZE_ENABLE_PARAMETER_VALIDATION"].map(|it| (it, "1"));
    for (group, counter, per_item, stack) in [
        (
            "",
            "GPU_MEMORY_BYTE_READ",
            [8.0, 0.0],
            [("ZE_SOFTWARE_OVERLAP", "4"), ("ZE_SOFTWARE_TILES", "2")],
        ),
        ("NOC,VectorEngine138", "XVE_INST_EXECUTED_FP32", [2.0, 512.0], checks),
    ] {
        let sandbox = Sandbox::new();
        let variables = [&stack[..], &[PER_KERNEL, ("XPUTRACE_METRICS", group)]].concat();
        let (_, trace) = scenario(&sandbox, "work", &variables).trace_unchanged();
        let summary = trace.summary();
        assert_eq!(summary.total("device_commands") as f64, 2.0 * LAUNCHES);
        for row in items(&summary["counters"]["kernels"]) {
            assert_eq!([&row["samples"], &row["launches"]], [LAUNCHES; 2]);
        }
        let counters = xputrace::model::counters::Counters::of(
            &xputrace::model::Trace::open(trace.path()).unwrap(),
        );
        let measured = ["triad", "fma"].map(|kernel| counters.per_launch(kernel, counter));
        assert_eq!(measured, per_item.map(|count| Some(count * ITEMS)));
        let mut waits = std::collections::BTreeMap::<_, u64>::new();
        for line in truth(&sandbox).iter().filter(|line| line["type"] == "wait") {
            *waits.entry(line["pid"].as_u64()).or_default() += 1;
        }
        assert_eq!(Vec::from_iter(waits.into_values()), [40, 40]);
    }
}

#[test]
fn of_runs_that_overlap_only_the_last_is_measured_and_that_is_said() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "overlapping", &[PER_KERNEL]).trace();
    let summary = trace.summary();
    assert_eq!(
        value(named(&summary["counters"]["kernels"], "kernel", "triad"), "GPU_MEMORY_BYTE_READ"),
        8.0 * ITEMS
    );
    let text = sandbox.xputrace().arg("summary").arg(trace.path()).succeed().stdout;
    assert_eq!(text.matches("1 of 3").count(), 2, "{text}");
}

#[test]
fn the_program_gets_the_counters_when_it_activates_a_group_after_ours() {
    for (way, table, launches) in [(BY_TIME, "sampled", LAUNCHES), (PER_KERNEL, "kernels", 10.0)] {
        let sandbox = Sandbox::new();
        let (output, trace) =
            scenario(&sandbox, "own_group", &[way, ("ZET_ENABLE_METRICS", "1")]).trace_unchanged();
        assert_eq!(output.stdout, "640 bytes\n");
        let summary = trace.summary_with_warnings();
        assert!(summary.warnings()[0].ends_with("the program uses metric groups itself"));
        let read =
            items(&summary["counters"][table]).iter().map(|it| value(it, "GPU_MEMORY_BYTE_READ"));
        assert_eq!(read.sum::<f64>(), launches * ITEMS * 8.0);
        truth(&sandbox);
    }
}

#[test]
fn an_npu_is_sampled_and_each_inference_measured_with_its_ids_intact() {
    let on_npu = [
        ("ZE_SOFTWARE_NPU", "1"),
        ("ZE_SOFTWARE_METRIC_BUFFER", "1000000"),
        ("XPUTRACE_METRICS", "ComputeBasic,NOC"),
        SYSMAN,
    ];
    let program = client("npu_inference").arg(&product().software_driver).build();
    let sandbox = Sandbox::new();
    let run = |name: &str, more| {
        let mut invocation = with(sandbox.command(&program), &[&on_npu[..], &[more]].concat());
        let (_, trace) = invocation.arg(name).trace();
        truth(&sandbox);
        trace.summary()["counters"].clone()
    };
    for name in ["compiled", "mutated", "with_events", "initialized_after_id"] {
        let counters = run(name, PER_KERNEL);
        let graph = &counters["kernels"][0];
        let samples = graph["samples"].as_f64().unwrap();
        assert!(
            samples > 0.0 && (name == "with_events" || graph["launches"] == samples),
            "{name}: {graph:#}"
        );
        assert_eq!(value(graph, "noc_read"), 32.0 * samples, "{name}");
    }
    let counters = run("compiled", ("XPUTRACE_COUNTER_PERIOD", "100us"));
    assert!(named(&counters["sampled"], "group", "NOC")["samples"].as_u64() > Some(0));
    assert_eq!(items(&named(&counters["sampled"], "group", "sysman")["counters"]).len(), 1);
    assert_eq!(counters["energy_joules"], Value::Null);
}

#[test]
fn a_pause_leaves_out_its_own_counts_and_none_from_before_it() {
    for (way, table) in [(BY_TIME, "sampled"), (PER_KERNEL, "kernels")] {
        let sandbox = Sandbox::new();
        let (_, trace) =
            scenario(&sandbox, "between_pauses", &[way, ("XPUTRACE_START_PAUSED", "1")]).trace();
        let summary = trace.summary_with_warnings();
        let read =
            items(&summary["counters"][table]).iter().map(|it| value(it, "GPU_MEMORY_BYTE_READ"));
        assert_eq!(read.sum::<f64>(), LAUNCHES * ITEMS * 8.0, "{table}");
    }
}

#[test]
fn when_off_nothing_of_this_runs() {
    let sandbox = Sandbox::new();
    let summary = scenario(&sandbox, "overlapping", &[]).trace().1.summary();
    assert_eq!(summary["counters"], Value::Null);
    let lines = truth(&sandbox);
    let is_extra = |line: &&Value| {
        line["pid"] != lines[0]["pid"]
            || line["function"].as_str().is_some_and(|it| ["zes", "zet"].contains(&&it[..3]))
    };
    assert_eq!(lines.iter().find(is_extra), None);
}
