//! Pauses, filters and sampling of inferences.

use xputrace_tests::{Sandbox, Summary};

use super::{only_graph, scenario, truly_ran};

/// Of 47 inferences, of which 5 come before the program resumes. With the timestamps that ran.
fn summary_with(setting: &str, value: &str) -> (Summary, usize) {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "resumed").env(setting, value).trace();
    (trace.summary(), truly_ran(&sandbox, "write_timestamp").len())
}

#[test]
fn a_graph_made_and_appended_while_paused_is_named_and_timed_afterwards() {
    let (summary, _) = summary_with("XPUTRACE_START_PAUSED", "1");
    let graph = only_graph(&summary);
    assert_eq!(summary.commands(graph["name"].as_str().unwrap()), 42);
    assert_eq!(summary.calls("zeGraphCreate2"), 0);
    assert!(graph["build_ns"].is_u64() && graph["first_ns"].is_null(), "{graph}");
}

#[test]
fn inferences_are_sampled_or_only_counted() {
    let counts = |window| {
        let (summary, stamps) = summary_with("XPUTRACE_DEVICE_TIMING", window);
        assert_eq!(only_graph(&summary)["count"], 47);
        (summary.total("device_commands"), summary.total("untimed_commands"), stamps)
    };
    assert_eq!((counts("5"), counts("none")), ((11, 36, 94), (0, 47, 0)));
}

#[test]
fn the_npu_is_an_api_of_its_own() {
    let counts = |setting| {
        let (summary, _) = summary_with(setting, "npu");
        let [graph, core] = ["zeGraphDestroy", "zeContextDestroy"].map(|name| summary.calls(name));
        [graph, core, summary.total("device_commands")]
    };
    assert_eq!((counts("XPUTRACE_API"), counts("XPUTRACE_EXCLUDE_API")), ([1, 0, 47], [0, 1, 0]));
}

#[test]
fn readers_split_the_apis_as_the_tracer_does() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "resumed").trace();
    let counts = |api| {
        let options = ["-o", "one.json", "--api", api];
        sandbox.xputrace().arg("export").arg(trace.path()).args(options).succeed();
        let json = std::fs::read_to_string(sandbox.path().join("one.json")).unwrap();
        let name = only_graph(&trace.summary())["name"].to_string();
        [r#""zeGraphDestroy""#, r#""zeContextDestroy""#, &name]
            .map(|name| json.matches(&format!(r#""name":{name},"cat""#)).count())
    };
    assert_eq!((counts("npu"), counts("level-zero")), ([1, 0, 47], [0, 1, 0]));
}
