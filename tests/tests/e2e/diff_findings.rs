//! `summary` finds bad habits and leaks in a program that has them, and none in one that does not.

use std::collections::BTreeMap;

use serde_json::json;
use xputrace_tests::{Sandbox, Summary, client};

fn summary(argument: &str) -> Summary {
    let sandbox = Sandbox::new();
    let (_, trace) = sandbox.command(client("diff_habits").opencl().build()).arg(argument).trace();
    trace.summary()
}

/// Whether the device starved is up to the machine's load.
fn findings(summary: &Summary) -> BTreeMap<&str, u64> {
    let all = summary["findings"].as_array().unwrap().iter();
    let steady = all.filter(|finding| finding["kind"] != "starved_device");
    steady.map(|it| (it["kind"].as_str().unwrap(), it["count"].as_u64().unwrap())).collect()
}

#[test]
fn each_habit_and_each_leak_is_counted() {
    let summary = summary("bad");
    let expected = [
        ("allocation_in_loop", 120),
        ("compiled_again", 2),
        ("tiny_transfers", 121),
        ("wait_after_every_launch", 120),
    ];
    assert_eq!(findings(&summary), expected.into());
    let leaks = [("cl_event", 5), ("cl_kernel", 2), ("cl_program", 2)];
    assert_eq!(
        summary["leaks"],
        json!(leaks.map(|(object, count)| json!({"object": object, "count": count})))
    );
    assert!(summary["peak_resident_bytes"].as_u64() > Some(1 << 20));
}

#[test]
fn a_tidy_program_has_none() {
    let summary = summary("good");
    assert_eq!((findings(&summary), &summary["leaks"]), (BTreeMap::new(), &json!([])));
}
