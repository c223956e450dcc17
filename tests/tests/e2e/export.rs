//! The exported timeline of a real trace.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;
use xputrace_tests::{Export, Sandbox, client};

use crate::common::scenario;

fn track(event: &Value) -> (u64, u64) {
    (event["pid"].as_u64().unwrap(), event["tid"].as_u64().unwrap())
}

fn count_by_name<'e>(slices: &[&'e Value]) -> BTreeMap<&'e str, u64> {
    let mut counts = BTreeMap::new();
    for slice in slices {
        *counts.entry(slice["name"].as_str().unwrap()).or_default() += 1;
    }
    counts
}

#[test]
fn every_call_and_command_is_a_slice_on_a_named_track_where_none_overlaps() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "threads", "shared_queue").trace();
    let (summary, export) = (trace.summary(), trace.export());
    let (calls, commands) = (export.slices("api"), export.slices("device"));
    assert_eq!(count_by_name(&calls), summary.counts("calls"));
    assert_eq!(count_by_name(&commands), [("idle", 1600)].into());

    let names = export.events.iter().filter(|event| event["name"] == "thread_name");
    let mut free_from = BTreeMap::from_iter(names.map(|name| (track(name), 0)));
    for slice in calls.iter().chain(&commands) {
        let (start, end) = Export::span(slice);
        let free = free_from.insert(track(slice), end).expect("the track has a name");
        assert!(free <= start, "{slice} overlaps the slice before it");
    }
}

#[test]
fn each_command_has_one_flow_that_runs_forwards_from_its_launch() {
    let sandbox = Sandbox::new();
    let export = scenario(&sandbox, "threads", "shared_queue").trace().1.export();
    let mut flows = BTreeMap::<u64, Vec<&Value>>::new();
    for end in
        export.events.iter().filter(|event| event["cat"] == "flow" && event["name"] != "wait")
    {
        flows.entry(end["id"].as_u64().unwrap()).or_default().push(end);
    }
    let by_start = |category| {
        let slices = export.slices(category).into_iter();
        BTreeMap::from_iter(slices.map(|slice| ((track(slice), Export::span(slice).0), slice)))
    };
    let (mut calls, mut commands) = (by_start("api"), by_start("device"));
    assert_eq!(flows.len(), 1600);
    for flow in flows.values() {
        let [from, to] = flow[..] else { panic!("a flow has two ends: {flow:?}") };
        assert_eq!([&from["ph"], &to["ph"], &to["bp"]], ["s", "f", "e"]);
        assert_eq!(from["name"], to["name"]);
        let (left, arrived) = (Export::span(from).0, Export::span(to).0);
        assert!(left <= arrived, "{flow:?} runs backwards");
        let launch = calls.remove(&(track(from), left)).expect("it leaves a call of its own");
        assert_eq!(launch["name"], "clEnqueueNDRangeKernel");
        commands.remove(&(track(to), arrived)).expect("it reaches a command of its own");
    }
}

#[test]
fn the_compressed_export_holds_the_same_json() {
    let sandbox = Sandbox::new();
    let (_, trace) = sandbox.command(client("launch").opencl().build()).arg("3").trace();
    for name in ["out.json", "out.json.gz"] {
        sandbox.xputrace().arg("export").arg(trace.path()).args(["-o", name]).succeed();
    }
    let unpacked = sandbox.command("gzip").args(["-dc", "out.json.gz"]).succeed().stdout;
    assert_eq!(unpacked, fs::read_to_string(sandbox.path().join("out.json")).unwrap());
    assert!(unpacked.contains(r#""kernel_name":"increment""#), "{unpacked}");
}
