//! The tracer as a collector for Intel's own ITT library.

use std::path::Path;

use xputrace_tests::{Sandbox, Trace, product};

use super::{assert_tracks_nest, columns, expected};

const CLIENT: &str = env!("CARGO_BIN_EXE_itt-client");
const VARIABLE: &str = "INTEL_LIBITTNOTIFY64";

#[track_caller]
fn assert_has_all(trace: &Trace) {
    let wanted = [
        ("early/outer", [1, 0, 0, 7]),
        ("early/inner", [3, 0, 0, 6]),
        ("late/crossing", [1, 0, 0, 4]),
        ("late/first", [1, 0, 0, 3]),
        ("late/second", [1, 0, 0, 6]),
        ("late/region", [1, 0, 0, 0]),
        ("late/frame", [1, 0, 0, 0]),
        ("late/marker", [0, 0, 1, 0]),
        ("early/frame", [1, 0, 0, 3]),
        ("event", [1, 0, 1, 1]),
        ("late/endless", [0, 1, 0, 0]),
    ];
    let summary = trace.summary();
    assert_eq!(columns(&summary, ["count", "unfinished", "marks", "calls"]), expected(&wanted));
    assert_eq!(summary.total("calls"), 22);
}

#[test]
fn every_kind_of_annotation_arrives_by_each_way_of_asking() {
    let sandbox = Sandbox::new();
    let (_, trace) = sandbox.command(CLIENT).env("XPUTRACE_ITT", "1").trace_unchanged();
    assert_has_all(&trace);
    let is_named =
        |event: &serde_json::Value| event["args"]["name"] == "the main thread of this program";
    let export = trace.export();
    assert!(export.events.iter().any(is_named));
    assert_tracks_nest(&export);
    let ranges = export.events.iter().filter(|event| event["cat"] == "range");
    let mut phases = Vec::from_iter(ranges.map(|event| event["ph"].as_str().unwrap()));
    phases.sort();
    assert_eq!(phases.concat(), "BXXXXXXXXXXXii");

    for via in ["preload", "layer"] {
        sandbox.xputrace().args(["record", "--itt", "--via", via, "-o", via, CLIENT]).succeed();
    }
    assert_has_all(&sandbox.trace("preload"));
    assert_eq!(columns(&sandbox.trace("layer").summary(), ["count"])["early/inner"], [3]);

    let copy = sandbox.path().join("copy.so");
    std::fs::copy(&product().library, &copy).unwrap();
    assert_has_all(&sandbox.command(CLIENT).env(VARIABLE, copy).trace().1);
}

#[test]
fn it_is_off_unless_asked_for_and_leaves_another_collector_alone() {
    let sandbox = Sandbox::new();
    let other = Path::new("/lib/x86_64-linux-gnu/libm.so.6");
    let (_, unasked) = sandbox.command(CLIENT).trace();
    let (output, taken) =
        sandbox.command(CLIENT).env("XPUTRACE_ITT", "1").env(VARIABLE, other).trace();
    assert!(output.stderr.contains("ITT tasks are not recorded"), "{}", output.stderr);
    for summary in [unasked.summary(), taken.summary()] {
        assert_eq!((summary.get("ranges"), summary.total("calls")), (None, 27));
    }
    let mut record = sandbox.xputrace();
    record.env(VARIABLE, other).args(["record", "--itt", "printenv", VARIABLE]);
    assert_eq!(Path::new(record.run().stdout.trim_end()), other);
}

#[test]
fn names_beyond_the_limit_share_one() {
    let sandbox = Sandbox::new();
    let (_, trace) = sandbox.command(CLIENT).arg("many").env("XPUTRACE_ITT", "1").trace();
    let mut counts = columns(&trace.summary(), ["count"]);
    counts.retain(|name, _| name.contains("name"));
    assert!((65_000..65_536).contains(&counts.len()), "{}", counts.len());
    assert_eq!(counts.values().map(|[count]| count).sum::<u64>(), 70_000);
}
