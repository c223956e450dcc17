//! The times of layers and tasks, and what asking for them must leave alone.

use serde_json::json;
use xputrace_tests::{Export, Sandbox, Trace, client};

use super::{TRUTH, on_npu, only_graph, scenario, summary_text, truly_ran};

#[track_caller]
fn assert_has_layers(trace: &Trace, profiling: &str) {
    let summary = trace.summary();
    let graph = only_graph(&summary);
    assert_eq!(
        (&graph["profiling"], &graph["profiled_inferences"]),
        (&json!(profiling), &json!(5))
    );
    let first = json!({"name": "first", "type": "Convolution", "total_ns": 200_000, "dpu_ns": 150_000, "dma_ns": 50_000, "software_ns": 0});
    assert_eq!(graph["layers"][0], first);

    let export = trace.export();
    let (mut inferences, layers, tasks) =
        (export.slices("device"), export.slices("layer"), export.slices("task"));
    inferences.retain(|slice| slice["name"] == graph["name"]);
    assert_eq!((inferences.len(), layers.len(), tasks.len()), (5, 10, 15));
    for (inference, (layers, tasks)) in inferences.iter().zip(layers.chunks(2).zip(tasks.chunks(3)))
    {
        let (start, end) = Export::span(inference);
        let spans = layers.iter().chain(tasks).map(|part| Export::span(part));
        let micros =
            Vec::from_iter(spans.map(|(from, to)| ((from - start) / 1000, (to - start) / 1000)));
        assert_eq!(micros, [(0, 40), (40, 60), (0, 10), (10, 40), (40, 60)]);
        let mut inner = [&layers[0], &tasks[0], &tasks[1]].into_iter();
        assert!(inner.all(|part| part["tid"] == inference["tid"] && Export::span(part).1 <= end));
        assert_eq!(tasks[1]["name"], "DPU: first");
        assert!(tasks.iter().map(|task| &task["args"]["engine"]).eq(["DMA", "DPU", "software"]));
    }
}

#[test]
fn a_program_that_profiles_gets_layers_without_asking() {
    for layers in ["0", "1"] {
        let sandbox = Sandbox::new();
        let (output, trace) =
            scenario(&sandbox, "profiled").env("XPUTRACE_NPU_LAYERS", layers).trace_unchanged();
        assert_eq!(output.stdout, "the query saw 5 runs\n");
        assert_has_layers(&trace, "by_program");
        assert_eq!(truly_ran(&sandbox, "inference").len(), 5);
    }
}

#[test]
fn a_build_for_layers_reaches_neither_cache() {
    for version in ["1.5", "1.18"] {
        let sandbox = Sandbox::new();
        let settings = [("ZE_SOFTWARE_NPU_CACHE", "."), ("ZE_SOFTWARE_GRAPH_VERSION", version)];
        let mut record = sandbox.xputrace();
        on_npu(&mut record).args(["record", "--npu-layers", "-o", "layers", "--"]);
        record.arg(client("npu_inference").level_zero().build()).arg("compiled");
        settings
            .iter()
            .fold(&mut record, |record, (name, value)| record.env(name, value))
            .succeed();
        assert_has_layers(&sandbox.trace("layers"), "by_tracer");
        assert!(truly_ran(&sandbox, "inference").iter().all(|run| run["profiled"] == true));

        // The driver refuses to run a profiled blob without a query, and these give it none.
        for name in ["from_blob", "compiled"] {
            let mut untraced = scenario(&sandbox, name);
            settings
                .iter()
                .fold(&mut untraced, |run, (name, value)| run.env(name, value))
                .succeed();
            assert_eq!(truly_ran(&sandbox, "inference").len(), 5);
        }
    }
}

#[test]
fn layers_that_the_driver_cannot_decode_are_asked_for_once() {
    let sandbox = Sandbox::new();
    let mut program = scenario(&sandbox, "compiled");
    program.env("XPUTRACE_NPU_LAYERS", "1").env("ZE_SOFTWARE_FAIL", "zeGraphProfilingQueryGetData");
    let summary = program.trace().1.summary_with_warnings();
    assert!(summary.warnings().concat().contains("cannot decode them"));
    assert_eq!(decodings(&sandbox), 2, "once for layers, and once for tasks");
}

fn decodings(sandbox: &Sandbox) -> serde_json::Value {
    let truth = std::fs::read_to_string(sandbox.path().join(TRUTH)).unwrap();
    let mut lines = truth.lines().map(|line| line.parse::<serde_json::Value>().unwrap());
    lines.find(|line| line["function"] == "zeGraphProfilingQueryGetData").unwrap()["count"].take()
}

#[test]
fn only_the_first_inference_is_decoded_twice() {
    for (name, count) in [("compiled", 5), ("synchronous", 3)] {
        let sandbox = Sandbox::new();
        let summary = scenario(&sandbox, name).env("XPUTRACE_NPU_LAYERS", "1").trace().1.summary();
        assert_eq!(only_graph(&summary)["profiled_inferences"], count);
        assert_eq!(decodings(&sandbox), 2 * (count + 1));
    }
}

#[test]
fn the_programs_graphs_get_their_memory_and_their_logs_before_our_copies() {
    for (room, profiled, warnings) in [("2", 0, 1), ("3", 5, 0)] {
        let sandbox = Sandbox::new();
        let mut program = scenario(&sandbox, "two_graphs");
        program.env("XPUTRACE_NPU_LAYERS", "1").env("ZE_SOFTWARE_NPU_MAX_GRAPHS", room);
        let (output, trace) = program.env("ZE_SOFTWARE_NPU_CACHE", ".").trace();
        assert_eq!(output.stdout, "58 ZE DynamicCaching cache_status_t: cache_status_t::stored\n");
        let summary = trace.summary_with_warnings();
        assert_eq!(only_graph(&summary)["profiled_inferences"], profiled);
        assert_eq!(summary.warnings().len(), warnings);
        assert_eq!(truly_ran(&sandbox, "inference").len(), 5);
    }
}

#[test]
fn the_graph_itself_runs_if_its_copy_is_refused() {
    for (name, count) in [("compiled", 5), ("synchronous", 3)] {
        let sandbox = Sandbox::new();
        let mut program = scenario(&sandbox, name);
        program.env("XPUTRACE_NPU_LAYERS", "1").env("ZE_SOFTWARE_NPU_REFUSE_PROFILED", "1");
        let summary = program.trace_unchanged().1.summary_with_warnings();
        assert!(summary.warnings().concat().contains("refused to run"));
        assert_eq!(only_graph(&summary)["count"], count);
        assert_eq!(truly_ran(&sandbox, "inference").len(), count);
    }
}

#[test]
fn the_summary_says_why_there_are_no_layers() {
    let sandbox = Sandbox::new();
    for (name, layers, (variable, value), reason) in [
        ("compiled", "0", ("GRAPH_VERSION", "1.18"), "record with --npu-layers"),
        ("from_blob", "1", ("GRAPH_VERSION", "1.18"), "a precompiled blob gives them only if"),
        ("compiled", "1", ("GRAPH_VERSION", "1.4"), "needs version 1.5"),
        ("compiled", "1", ("FAIL", "zeGraphProfilingPoolCreate"), "would not compile"),
    ] {
        let mut program = scenario(&sandbox, name);
        program.env("XPUTRACE_NPU_LAYERS", layers).env(&format!("ZE_SOFTWARE_{variable}"), value);
        let text = summary_text(&sandbox, &program.trace().1);
        assert!(text.contains(reason), "{text}");
        assert!(truly_ran(&sandbox, "inference").iter().all(|run| run["profiled"] == false));
    }
}
