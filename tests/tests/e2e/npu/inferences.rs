//! A graph's life, and the times of its inferences against the driver's own record.

use std::fs;

use serde_json::{Value, json};
use xputrace_format::DeviceRecord;
use xputrace_tests::{Export, Sandbox, Trace, client, product};

use super::{TRUTH, direct_scenario, only_graph, scenario, summary_text, truly_ran};

fn number(line: &Value, key: &str) -> u64 {
    line[key].as_u64().unwrap()
}

/// Each recorded inference must lie around its own true one, and touch no other.
#[track_caller]
fn assert_stamped(sandbox: &Sandbox, trace: &Trace, count: usize) {
    let (records, truth) = (trace.records(), truly_ran(sandbox, "inference"));
    let mut finished = records.finished();
    finished.retain(|finished| records.name(&finished.command).starts_with("x[1x8] -> y #"));
    assert_eq!((finished.len(), truth.len()), (count, count));
    let mut previous_end = 0;
    for (finished, truth) in finished.iter().zip(&truth) {
        let (start, end) = (number(truth, "start_tick"), number(truth, "end_tick"));
        assert!(
            [previous_end, finished.start.0, start, end, finished.end.0].is_sorted(),
            "{finished:?} {truth}"
        );
        previous_end = finished.end.0;
        assert_eq!(
            records.call_at(finished.command.submitted_by).name,
            "zeCommandQueueExecuteCommandLists"
        );
        assert_eq!(records.call_at(finished.appended_by.unwrap()).name, "zeAppendGraphExecute");
    }
}

/// Each bound must hold its true inference.
#[track_caller]
fn assert_bounded(sandbox: &Sandbox, trace: &Trace, count: usize) {
    let (records, truth) = (trace.records(), truly_ran(sandbox, "inference"));
    let bounded = Vec::from_iter(records.device.iter().filter_map(|record| match record {
        DeviceRecord::Bounded(bounded) => Some(bounded),
        _ => None,
    }));
    assert_eq!(bounded.len(), count);
    for bounded in bounded {
        let truth = &truth[bounded.command.sequence as usize];
        let [from, to] = [bounded.command.submitted_by.at, bounded.seen]
            .map(|ticks| records.definitions().clock.nanos(ticks).0);
        // The tracer's clock is fitted to the system's, to within a microsecond or so.
        assert!(from <= number(truth, "start_ns") + 5_000 && number(truth, "end_ns") <= to + 5_000);
    }
    assert_eq!(only_graph(&trace.summary())["host_bounded"], count);
    let export = trace.export();
    let marked = export
        .slices("device")
        .into_iter()
        .filter(|slice| slice["args"]["timing"] == "bounded by the host");
    assert_eq!(marked.count(), count);
}

#[test]
fn a_graph_has_one_name_whether_compiled_cached_or_loaded() {
    for version in ["1.4", "1.18"] {
        let sandbox = Sandbox::new();
        let graph_of = |name| {
            let mut program = scenario(&sandbox, name);
            program.env("ZE_SOFTWARE_NPU_CACHE", ".").env("ZE_SOFTWARE_GRAPH_VERSION", version);
            only_graph(&program.trace().1.summary()).clone()
        };
        let [first, second, loaded] = ["compiled", "compiled", "from_blob"].map(graph_of);
        assert_eq!(
            [&first, &second, &loaded].map(|graph| &graph["origin"]),
            ["compiled", "cache", "blob"]
        );
        assert_eq!(
            [&second["name"], &loaded["name"], &second["hash"]],
            [&first["name"], &first["name"], &first["hash"]]
        );
        assert_ne!(loaded["hash"], first["hash"]);
        assert_eq!(loaded["compiler_version"], Value::Null);
        assert_eq!(first["is_gap_bounded"], false);
        assert_eq!(loaded["bytes"], fs::metadata(sandbox.path().join("blob")).unwrap().len());
        assert_eq!(
            [&first["build_flags"], &first["compiler_version"]],
            ["--config A=\"1\"", "7.4"]
        );
        let output = json!({"name": "y", "is_output": true, "shape": [1, 8], "precision": "u32"});
        assert_eq!((&first["arguments"][1], &first["count"]), (&output, &json!(5)));
        for time in ["build_ns", "initialize_ns", "first_ns", "p50_ns", "p99_ns", "gap_ns"] {
            assert!(first[time].is_u64(), "{version}: {time}");
        }
    }
}

#[test]
fn refused_calls_keep_their_results_and_a_failed_build_its_log() {
    for layers in ["0", "1"] {
        let sandbox = Sandbox::new();
        let (output, trace) =
            scenario(&sandbox, "refused").env("XPUTRACE_NPU_LAYERS", layers).trace_unchanged();
        assert!(output.stdout.lines().all(|result| result.starts_with("0x78")), "{output:?}");
        let summary = trace.summary();
        for build in 0..2 {
            let log = &summary["npu"]["failed_builds"][build]["build_log"];
            assert_eq!(log, "line 1: cannot compile `no such thing`\n");
        }
        assert_eq!(only_graph(&summary)["count"], 0);
        assert!(truly_ran(&sandbox, "inference").is_empty());
    }
}

#[test]
fn a_list_that_is_changed_and_run_again_gives_every_inference() {
    for layers in ["0", "1"] {
        let sandbox = Sandbox::new();
        let (_, trace) = direct_scenario(&sandbox, "mutated")
            .env("XPUTRACE_NPU_LAYERS", layers)
            .trace_unchanged();
        assert_stamped(&sandbox, &trace, 2000);
        let export = trace.export();
        let flows =
            export.events.iter().filter(|event| event["ph"] == "f" && event["name"] == "submit");
        assert_eq!((export.slices("device").len(), flows.count()), (2000, 2000));
    }
}

#[test]
fn nothing_of_ours_comes_between_an_id_and_its_graph() {
    let sandbox = Sandbox::new();
    let mut program = direct_scenario(&sandbox, "mutated_once");
    program.env("ZE_SOFTWARE_FAIL", "zeCommandListAppendWriteGlobalTimestamp");
    assert_bounded(&sandbox, &program.trace_unchanged().1, 2);

    let sandbox = Sandbox::new();
    let (_, trace) = direct_scenario(&sandbox, "initialized_after_id").trace_unchanged();
    assert_eq!(only_graph(&trace.summary())["count"], 2);
}

#[test]
fn an_appended_initialisation_is_timed_by_its_call_and_gets_no_stamps() {
    let sandbox = Sandbox::new();
    let mut program = scenario(&sandbox, "compiled");
    let (_, trace) = program.env("ZE_SOFTWARE_GRAPH_VERSION", "1.7").trace_unchanged();
    assert_eq!(trace.summary().calls("zeAppendGraphInitialize"), 1);
    assert_eq!(trace.records().definitions().graph_initializations.len(), 1);
    assert_eq!(truly_ran(&sandbox, "write_timestamp").len(), 2 * 5);
}

#[test]
fn one_model_with_other_options_is_another_graph() {
    let sandbox = Sandbox::new();
    let summary = scenario(&sandbox, "with_other_options").trace_unchanged().1.summary();
    let graphs = summary["npu"]["graphs"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(graphs.iter().map(|graph| json!([graph["build_flags"], graph["count"]]))),
        [json!(["--config A=\"1\"", 2]), json!(["--config A=\"2\"", 3])]
    );
}

#[test]
fn an_inference_on_a_synchronous_list_ends_with_its_append() {
    for version in ["1.18", "1.99"] {
        let sandbox = Sandbox::new();
        let mut program = scenario(&sandbox, "synchronous");
        let (_, trace) = program.env("ZE_SOFTWARE_GRAPH_VERSION", version).trace_unchanged();
        assert_bounded(&sandbox, &trace, 3);
        let export = trace.export();
        let spans = export.slices("device").into_iter().map(Export::span);
        assert!(spans.flat_map(|(start, end)| [start, end]).is_sorted(), "bounds overlap");
    }
}

#[test]
fn bounds_are_marked_in_steps_and_compared_by_diff() {
    let sandbox = Sandbox::new();
    let [old, new] = [1, 2].map(|layers| {
        let layers = "layer only MatMul dpu=1000\n".repeat(layers);
        let model = format!("model m\ninput x u32 1x8\noutput y u32 1x8\n{layers}");
        scenario(&sandbox, "long_immediate").env("MODEL", model).trace().1
    });
    assert_eq!(old.summary()["npu"]["steps"][0]["is_host_bounded"], true);
    let text = summary_text(&sandbox, &old);
    assert!(text.contains("First step ended ≤") && text.contains("Later steps: p50 ≈"), "{text}");

    let output = sandbox.xputrace().args(["diff", "--json"]).args([old.path(), new.path()]).run();
    let report = output.stdout.parse::<Value>().unwrap();
    let row = report["rows"].as_array().unwrap().iter().find(|row| row["category"] == "inference");
    let row = row.expect(&output.stdout);
    assert_eq!(
        json!([row["work"], row["old"]["count"], row["new"]["count"]]),
        json!(["as the host saw it", 8, 8])
    );
    assert!(row["median"].is_object(), "{row}");
    assert!(!output.stdout.contains("has no times"), "{}", report["verdict"]);
}

#[test]
fn stamps_stay_between_a_graphs_events() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "with_events").trace_unchanged();
    assert_stamped(&sandbox, &trace, 1);
    let (stamps, export) = (truly_ran(&sandbox, "write_timestamp"), trace.export());
    assert!(stamps[1]["signal"].is_string(), "the event must come after the last stamp");
    assert!(number(&stamps[0], "start_ns") - number(&stamps[0], "submit_ns") >= 20_000_000);
    let calls = export.slices("api");
    let submit = calls.iter().find(|call| call["name"] == "zeCommandQueueExecuteCommandLists");
    assert!(Export::span(submit.unwrap()).0 <= Export::span(export.slices("device")[0]).0);
}

#[test]
fn an_immediate_list_gets_no_stamps_and_is_bounded_by_the_host() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "immediate").trace_unchanged();
    assert!(truly_ran(&sandbox, "write_timestamp").is_empty());
    let text = summary_text(&sandbox, &trace);
    assert!(text.lines().any(|line| line.starts_with("x[1x8]") && line.contains('≥')), "{text}");
    assert_bounded(&sandbox, &trace, 3);
}

#[test]
fn executions_that_share_stamps_are_bounded_until_one_runs_alone() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "overlapping").trace_unchanged();
    assert_bounded(&sandbox, &trace, 20);
    assert_eq!(trace.summary().total("device_commands"), 1);
}

#[test]
fn a_driver_that_refuses_stamps_still_runs_the_graph_and_sets_its_event() {
    for (fault, name, count) in
        [("@1", "compiled", 5), ("@2", "compiled", 5), ("@2", "with_events", 1)]
    {
        let sandbox = Sandbox::new();
        let mut program = scenario(&sandbox, name);
        program.env("ZE_SOFTWARE_FAIL", format!("zeCommandListAppendWriteGlobalTimestamp{fault}"));
        assert_bounded(&sandbox, &program.trace_unchanged().1, count);
    }
}

#[test]
fn graphs_that_unknown_slots_make_or_change_still_run_right_and_are_timed() {
    let sandbox = Sandbox::new();
    let mut program = scenario(&sandbox, "by_new_slots");
    program.env("ZE_SOFTWARE_GRAPH_VERSION", "1.99").env("XPUTRACE_NPU_LAYERS", "1");
    let (_, trace) = program.trace_unchanged();
    assert_stamped(&sandbox, &trace, 8);
    let unseen = &trace.summary()["npu"]["graphs"][1];
    assert_eq!(
        json!([unseen["origin"], unseen["build_ns"], unseen["count"]]),
        json!(["unseen", null, 3])
    );
}

#[test]
fn a_gpu_and_an_npu_are_timed_side_by_side() {
    let sandbox = Sandbox::new();
    let (gpu, npu) = (&product().software_driver, sandbox.path().join("libze_npu.so"));
    fs::copy(gpu, &npu).unwrap();
    let mut program = sandbox.command(client("npu_inference").level_zero().build());
    program.env("ZE_ENABLE_ALT_DRIVERS", format!("{},{}", gpu.display(), npu.display()));
    let (_, trace) = program.env("ZE_SOFTWARE_TRUTH", TRUTH).arg("beside_gpu").trace_unchanged();
    assert_stamped(&sandbox, &trace, 5);
    assert_eq!(trace.summary().commands("zeCommandListAppendMemoryCopy"), 1);
}

#[test]
fn the_demo_shows_a_prefill_and_the_steps_after_it() {
    let sandbox = Sandbox::new();
    let output = sandbox.xputrace().args(["demo", "--npu", "-o", "demo"]).succeed();
    assert!(output.stdout.contains("repeated a sequence of 5 inferences 16 times"), "{output:?}");
    let summary = sandbox.trace("demo").summary();
    let steps = &summary["npu"]["steps"][0];
    let latencies = steps["latencies_ns"].as_array().unwrap();
    assert_eq!((number(steps, "lead_in"), latencies.len()), (1, 15));
    let seconds = latencies.iter().map(|nanos| nanos.as_f64().unwrap() / 1e9).sum::<f64>();
    assert!((steps["steps_per_second"].as_f64().unwrap() * seconds - 15.0).abs() < 1e-6);
}
