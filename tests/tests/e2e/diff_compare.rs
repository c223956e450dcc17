//! `compare` runs both sides in turn, and checks what they loaded.

use std::fs;

use serde_json::Value;
use xputrace_tests::{Output, Sandbox, client, product};

fn compare(sandbox: &Sandbox, [old, new]: [&str; 2], options: &[&str]) -> Output {
    // The script notes whose turn it was.
    let script = r#"printf %s "$SIDE" >> turns; "$0"; exit ${STATUS:-0}"#;
    let mut command = sandbox.xputrace();
    command.software_driver().env("PLANT_ROUNDS", "2");
    command.args(["compare", "-o", "runs", "--json", "--old", old, "--old", "SIDE=o"]);
    command.args(["--new", new, "--new", "SIDE=n"]).args(options).args(["--", "sh", "-c", script]);
    command.arg(client("diff_level_zero").level_zero().build()).run()
}

#[test]
fn the_runs_take_turns_after_a_warm_up_and_the_other_driver_is_named() {
    let sandbox = Sandbox::new();
    let other = sandbox.path().join("libze_other.so");
    fs::copy(&product().software_driver, &other).unwrap();
    let new = format!("ZE_ENABLE_ALT_DRIVERS='{}' PLANT_MICROS=40000", other.display());
    let output = compare(&sandbox, ["", &new], &["--runs", "3"]);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert_eq!(fs::read_to_string(sandbox.path().join("turns")).unwrap(), "ononnoon");

    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!([&report["old"]["runs"], &report["new"]["runs"]], [3, 3]);
    let library = report["stack"].as_array().unwrap().iter().find(|it| it["kind"] == "library");
    assert!(library.unwrap()["new"][0].as_str().unwrap().contains("libze_other.so"));
    let again = sandbox.xputrace().args(["diff", "runs/old", "runs/new", "--json"]).run();
    let again: Value = serde_json::from_str(&again.stdout).unwrap();
    assert_eq!([&again["rows"], &again["wall"]], [&report["rows"], &report["wall"]]);
}

#[test]
fn a_variable_that_failed_to_choose_another_driver_stops_it() {
    let sandbox = Sandbox::new();
    let output = compare(&sandbox, ["", "LD_LIBRARY_PATH=mistyped"], &[]);
    assert_eq!(output.status.code(), Some(2));
    assert!(output.stderr.contains("although LD_LIBRARY_PATH differs"), "{output:?}");
    assert_eq!(fs::read_to_string(sandbox.path().join("turns")).unwrap(), "on");
}

#[test]
fn a_driver_that_is_added_and_not_used_stops_it() {
    let sandbox = Sandbox::new();
    let (usual, other) = (&product().software_driver, sandbox.path().join("libze_other.so"));
    fs::copy(usual, &other).unwrap();
    let new = format!("ZE_ENABLE_ALT_DRIVERS='{},{}'", usual.display(), other.display());
    let output = compare(&sandbox, ["", &new], &[]);
    assert_eq!(output.status.code(), Some(2));
    assert!(output.stderr.contains("one side only adds a driver"), "{output:?}");
}

#[test]
fn a_failure_is_trouble_on_the_old_side_and_a_regression_on_the_new() {
    let output = compare(&Sandbox::new(), ["STATUS=3", ""], &[]);
    assert!(output.stderr.contains("the old run ended with exit status: 3"), "{output:?}");
    assert_eq!(output.status.code(), Some(2));
    let sandbox = Sandbox::new();
    let first = compare(&sandbox, ["", "STATUS=3"], &["--runs", "1"]);
    for output in [first, sandbox.xputrace().args(["diff", "runs/old", "runs/new"]).run()] {
        assert!(
            output.stdout.contains("Regression: the program now ends with a failure"),
            "{output:?}"
        );
        assert_eq!(output.status.code(), Some(1));
    }
}

#[test]
fn the_variables_that_it_set_are_listed_where_they_differ() {
    let variables = ["SAME=1 LANG=C", "SAME=1 LANG=POSIX LD_PRELOAD=libm.so.6"];
    let output = compare(&Sandbox::new(), variables, &["--runs", "1"]);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let find = |name| report["stack"].as_array().unwrap().iter().find(|it| it["name"] == name);
    assert_eq!(find("LD_PRELOAD").unwrap()["new"][0], "libm.so.6");
    assert_eq!(["old", "new"].map(|side| &find("LANG").unwrap()[side][0]), ["C", "POSIX"]);
    assert!(find("SAME").is_none());
}

#[test]
fn an_output_that_cannot_be_written_stops_it_before_any_run() {
    let sandbox = Sandbox::new();
    for options in [["--html", "missing/x.html"], ["--html", "."], ["--perfetto", "missing/x.json"]]
    {
        let output = compare(&sandbox, ["", ""], &options);
        assert!(
            output.status.code() == Some(2) && output.stderr.contains("; choose"),
            "{output:?}"
        );
        assert!(!sandbox.path().join("turns").exists() && !sandbox.path().join("runs").exists());
    }
}

#[test]
fn it_can_be_retried_after_a_failed_warm_up_and_overwrites_no_runs() {
    let (sandbox, options) = (Sandbox::new(), ["--runs", "1", "--html", "runs/x.html"]);
    let output = compare(&sandbox, ["STATUS=3", ""], &options);
    assert!(output.stderr.contains("see runs/warm-up/old/output.txt"), "{output:?}");
    assert!(sandbox.path().join("runs/warm-up/old/output.txt").exists());
    let output = compare(&sandbox, ["", ""], &options);
    assert!(sandbox.path().join("runs/x.html").exists(), "{output:?}");
    let output = compare(&sandbox, ["", ""], &options);
    assert!(output.stderr.contains("runs is not empty"), "{output:?}");
}
