//! Every slot of every version reaches the driver and the trace.

use std::collections::BTreeMap;

use xputrace_tests::{Output, Sandbox, Trace, client};

use super::{TRUTH, on_npu, summary_text};

const BARE: &str = "ZE_extension_graph";
const NEWER: &str = "newer than this tool";
/// Those of the profiling, queue and context tables.
const OTHER_FUNCTIONS: usize = 10;

/// The driver's tables end at an unreadable page, so reading past one crashes.
fn call_all<'s>(
    sandbox: &'s Sandbox,
    minor: u32,
    name: &str,
    by_driver: bool,
) -> (Output, Trace<'s>) {
    let mut program = sandbox.command(client("npu_slots").level_zero().build());
    on_npu(&mut program).arg(name).env("ZE_SOFTWARE_GRAPH_VERSION", format!("1.{minor}"));
    program.env("ZE_SOFTWARE_NPU_DRIVER_EXTENSION", u8::from(by_driver).to_string());
    program.trace_unchanged()
}

fn is_npu_function(name: &str) -> bool {
    ["Graph", "Profiling", "Workload", "ContextSetProp", "ReleaseMemory"]
        .iter()
        .any(|part| name.contains(part))
}

/// Checks them against what the driver counted in the untraced run, and returns how many differ.
#[track_caller]
fn recorded_functions(sandbox: &Sandbox, trace: &Trace) -> usize {
    let truth = std::fs::read_to_string(sandbox.path().join(TRUTH)).unwrap();
    let lines =
        Vec::from_iter(truth.lines().map(|line| line.parse::<serde_json::Value>().unwrap()));
    let untraced = lines.iter().filter(|line| line["pid"] == lines[0]["pid"]);
    let mut counted = BTreeMap::from_iter(
        untraced.filter_map(|line| Some((line["function"].as_str()?, line["count"].as_u64()?))),
    );
    let summary = trace.summary();
    let mut recorded = summary.counts("calls");
    counted.retain(|name, _| is_npu_function(name));
    recorded.retain(|name, _| is_npu_function(name) && !name.contains("[slot"));
    assert_eq!(recorded, counted);
    recorded.len()
}

#[test]
fn each_published_version_is_traced_whole() {
    let slots = [9, 11, 12, 15, 16, 19, 20, 21, 23, 23, 23, 25, 29, 29, 29, 30, 31, 31, 31];
    for (minor, slots) in (0..).zip(slots) {
        let sandbox = Sandbox::new();
        let (output, trace) = call_all(&sandbox, minor, BARE, false);
        assert!(output.stdout.starts_with(&format!("version 1.{minor}, one table: 1")));
        assert!(output.stdout.lines().skip(1).all(|line| line.ends_with(": 0")), "{output:?}");
        assert_eq!(recorded_functions(&sandbox, &trace), slots + OTHER_FUNCTIONS, "1.{minor}");
        assert!(!summary_text(&sandbox, &trace).contains(NEWER));
    }
}

#[test]
fn suffixed_names_and_the_driver_extension_lead_to_the_same_calls() {
    let suffixed = (2..=8).map(|minor| (format!("{BARE}_1_{minor}"), minor == 5));
    for (name, by_driver) in suffixed.chain([(BARE.to_owned(), true)]) {
        let sandbox = Sandbox::new();
        let (_, trace) = call_all(&sandbox, 18, &name, by_driver);
        assert_eq!(recorded_functions(&sandbox, &trace), 31 + OTHER_FUNCTIONS, "{name}");
        assert_eq!(trace.summary().calls("zeDriverGetExtension") > 0, by_driver);
    }
}

#[test]
fn arguments_are_decoded() {
    let sandbox = Sandbox::new();
    let calls = call_all(&sandbox, 18, BARE, true).1.print();
    for (name, part) in [
        ("zeGraphCreate3", r#"format=ZE_GRAPH_FORMAT_NGRAPH_LITE, inputSize=58"#),
        (
            "zeGraphGetArgumentProperties3",
            r#"name="y", type=ZE_GRAPH_ARGUMENT_TYPE_OUTPUT, dims=[1, 8, 1, 1, 1], networkPrecision=ZE_GRAPH_ARGUMENT_PRECISION_FP16"#,
        ),
        ("zeGraphGetArgumentMetadata", r#"input_name="x""#),
        ("zeGraphGetProperties3", "flags=ZE_GRAPH_PROPERTIES_FLAG_COMPILED"),
        ("zeGraphSetArgumentValue2", "userStrides=[8, 0, 0, 0, 0]"),
        ("zeGraphQueryNetworkGetSupportedLayers", r#""<only>""#),
        ("zeCommandQueueSetWorkloadType", "ZE_WORKLOAD_TYPE_BACKGROUND"),
        ("zeDriverGetExtension", r#"name="ZE_extension_graph", version=65554"#),
    ] {
        let call = calls.iter().find(|call| call.name == name).unwrap();
        assert!(call.text.contains(part), "{}", call.text);
    }
}

#[test]
fn a_future_version_keeps_known_slots_and_forwards_the_others() {
    let sandbox = Sandbox::new();
    let (output, trace) = call_all(&sandbox, 99, BARE, false);
    let last = output.stdout.lines().find(|line| line.starts_with("slot 255 gave 255")).unwrap();
    assert!(
        last.contains("saw 1 2 3 4 5 3fb999999999999a") && last.ends_with("18 19 1a"),
        "{last}"
    );
    assert!(output.stdout.contains("slot 32 is null: 1"));
    assert_eq!(recorded_functions(&sandbox, &trace), 31 + OTHER_FUNCTIONS);

    let unknown = trace.records().calls.into_iter().filter(|call| call.name.contains('['));
    let expected = [31, 33, 255].map(|slot| (format!("zeGraph[slot {slot}]"), Some(slot)));
    assert_eq!(Vec::from_iter(unknown.map(|call| (call.name, call.status))), expected);
    assert_eq!(summary_text(&sandbox, &trace).matches(NEWER).count(), 1);
}
