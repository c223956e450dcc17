//! NPU graphs, on the software driver's NPU personality.

mod control;
mod inferences;
mod layers;
mod tables;

use std::fs;

use serde_json::Value;
use xputrace_tests::{Invocation, Sandbox, client, product};

const TRUTH: &str = "truth.jsonl";

fn on_npu<'i, 's>(invocation: &'i mut Invocation<'s>) -> &'i mut Invocation<'s> {
    invocation.software_driver().env("ZE_SOFTWARE_NPU", "1").env("ZE_SOFTWARE_TRUTH", TRUTH)
}

/// A scenario of `npu_inference.c`, under the system's loader.
fn scenario<'s>(sandbox: &'s Sandbox, name: &str) -> Invocation<'s> {
    let mut invocation = sandbox.command(client("npu_inference").level_zero().build());
    on_npu(&mut invocation).arg(name);
    invocation
}

/// The same with no loader, since the system's is too old for mutable commands.
fn direct_scenario<'s>(sandbox: &'s Sandbox, name: &str) -> Invocation<'s> {
    let mut invocation =
        sandbox.command(client("npu_inference").arg(&product().software_driver).build());
    on_npu(&mut invocation).arg(name);
    invocation
}

/// The commands of that kind in the last run. No run may have broken a rule of the driver's.
#[track_caller]
fn truly_ran(sandbox: &Sandbox, kind: &str) -> Vec<Value> {
    let text = fs::read_to_string(sandbox.path().join(TRUTH)).unwrap();
    let mut lines = Vec::from_iter(text.lines().map(|line| line.parse::<Value>().unwrap()));
    assert_eq!(lines.iter().find(|line| line["type"] == "violation"), None);
    let pid = lines.last().unwrap()["pid"].clone();
    lines.retain(|line| line["pid"] == pid && line["kind"] == kind);
    lines
}

#[track_caller]
fn only_graph(summary: &Value) -> &Value {
    let graphs = summary["npu"]["graphs"].as_array().unwrap();
    assert_eq!(graphs.len(), 1, "{graphs:#?}");
    &graphs[0]
}

fn summary_text(sandbox: &Sandbox, trace: &xputrace_tests::Trace) -> String {
    sandbox.xputrace().arg("summary").arg(trace.path()).succeed().stdout
}
