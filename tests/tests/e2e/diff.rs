//! `diff` names what was planted in the software driver or its client.
//!
//! The driver stamps `spin` with exactly the time that it was told, however busy the machine is.
//! All other times are real, so no test counts on their being alike.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use xputrace_tests::{Sandbox, client};

const COMPILER: &str = "ZE_SOFTWARE_COMPILER";
const SLOWER: (&str, &str) = ("PLANT_MICROS", "40000");
const SHORT: (&str, &str) = ("PLANT_ROUNDS", "6");

pub fn record(sandbox: &Sandbox, variables: &[(&str, &str)]) -> PathBuf {
    let mut command = sandbox.command(client("diff_level_zero").level_zero().build());
    let trace = command.software_driver().env("XPUTRACE_CHECKSUMS", "1").prepare_trace();
    for (name, value) in variables {
        command.env(name, value);
    }
    command.run();
    trace.path().to_owned()
}

/// The report, whose outcome is checked against the exit status.
pub fn diff(sandbox: &Sandbox, [old, new]: [&PathBuf; 2]) -> Value {
    let output = sandbox.xputrace().arg("diff").args([old, new]).arg("--json").run();
    let report: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
    let outcomes = ["no_regression", "regression", "cannot_tell"];
    assert_eq!(report["verdict"]["outcome"], outcomes[output.status.code().unwrap() as usize]);
    report
}

fn planted(both: &[(&str, &str)], new: &[(&str, &str)]) -> Value {
    let sandbox = Sandbox::new();
    diff(&sandbox, [&record(&sandbox, both), &record(&sandbox, &[both, new].concat())])
}

fn headline(report: &Value) -> &str {
    assert_eq!(report["verdict"]["outcome"], "regression", "{:#}", report["verdict"]);
    report["verdict"]["lines"][0].as_str().unwrap()
}

#[track_caller]
fn assert_named_first(report: &Value, subject: &str, kind: &str, text: &str) {
    let verdict = &report["verdict"];
    assert!(headline(report).starts_with(&format!("Regression: {subject}")), "{verdict:#}");
    assert_eq!(verdict["likely_cause"]["kind"], kind, "{verdict:#}");
    assert!(verdict["lines"][1].as_str().unwrap().contains(text), "{verdict:#}");
}

#[test]
fn each_cause_of_a_slower_kernel_is_named_first() {
    let sandbox = Sandbox::new();
    let old = record(&sandbox, &[SHORT]);
    for (change, kind, text) in [
        ((COMPILER, "# another release"), "binary", "a different binary from the same source"),
        ((COMPILER, "spin busy spill=512"), "spills", "0 B → 512 B"),
        ((COMPILER, "spin busy simd=8"), "simd_width", "32 → 8"),
        (("PLANT_OPTIONS", "-O0"), "build_options", "\"\" → \"-O0\""),
        (("PLANT_GROUP", "4"), "work_group_size", "16 → 4"),
    ] {
        let report = diff(&sandbox, [&old, &record(&sandbox, &[SHORT, SLOWER, change])]);
        assert_named_first(&report, "spin 64/16 is slower", kind, text);
    }
}

#[test]
fn a_cache_miss_is_named_first() {
    let report = planted(&[SHORT], &[(COMPILER, "!build-ns 3000000000")]);
    assert_named_first(&report, "zeModuleCreate is slower", "cache_miss", "1 build of the same");
    assert_eq!(report["parts"][0]["activity"], "compiling");
}

#[test]
fn more_synchronisation_is_named_first_and_found_in_the_calls() {
    let report = planted(&[SHORT, ("PLANT_MICROS", "100000")], &[("PLANT_WAITS", "1")]);
    assert_named_first(&report, "the run takes", "synchronisation", "13 → 55 times");
    let divergence = &report["behaviour"]["divergences"][0];
    assert_eq!(divergence["only_new"], json!(["zeEventHostSynchronize", "zeEventHostReset"]));
    assert_eq!(divergence["only_old"], json!([]));
}

#[test]
fn polling_is_no_divergence_and_equal_results_are_equal() {
    let behaviour = &planted(&[SHORT], &[("PLANT_POLLS", "1")])["behaviour"];
    assert_eq!((&behaviour["divergences"], &behaviour["memory"]), (&json!([]), &json!([])));
    let counts = ["compared", "different", "unchecked"].map(|name| &behaviour["contents"][name]);
    assert_eq!(counts, [6, 0, 0]);
}

#[test]
fn a_call_that_now_fails_comes_with_its_context_and_build_log() {
    let report = planted(&[SHORT], &[(COMPILER, "spin fly")]);
    assert!(headline(&report).contains("zeModuleCreate fails with ZE_RESULT_ERROR_MODULE_BUILD"));
    let context = &report["behaviour"]["new_failures"][0]["context"];
    assert!(context["build_log"].as_str().unwrap().contains("unknown behaviour `fly`"));
    assert!(context["calls"][2].as_str().unwrap().starts_with("zeContextCreate("));
}

#[test]
fn the_first_wrong_result_is_found_with_the_kernels_before_it() {
    let report = planted(&[SHORT], &[("PLANT_WRONG", "4")]);
    assert!(headline(&report).contains("the results differ, first in transfer 4"));
    let contents = &report["behaviour"]["contents"];
    assert_eq!(contents["different"], 3);
    assert_eq!(contents["first"]["kernels_before"], json!(["spin", "step"]));
}

#[test]
fn memory_that_now_grows_is_found_also_where_no_call_shows_it() {
    for (leak, kind) in [("PLANT_DEVICE_LEAK", "allocated"), ("PLANT_HOST_LEAK", "resident")] {
        let report = planted(&[("PLANT_MICROS", "40000")], &[(leak, "1")]);
        assert_eq!(report["behaviour"]["memory"][0]["kind"], kind, "{:#}", report["behaviour"]);
        assert_eq!(report["verdict"]["outcome"], "regression");
    }
}

#[test]
fn a_run_that_now_dies_is_worse_and_one_that_died_is_no_measure() {
    let sandbox = Sandbox::new();
    let [whole, dead] =
        [&[SHORT][..], &[SHORT, ("PLANT_CRASH", "1")]].map(|it| record(&sandbox, it));
    let report = diff(&sandbox, [&whole, &dead]);
    assert!(headline(&report).contains("1 new run crashed, hung or was killed"));

    let verdict = diff(&sandbox, [&dead, &whole])["verdict"].take();
    assert!(verdict["lines"][0].as_str().unwrap().starts_with("Cannot tell: 1 old run crashed"));
}

#[test]
fn more_launches_are_not_put_down_to_another_binary() {
    let report = planted(&[SHORT], &[("PLANT_ROUNDS", "60"), (COMPILER, "# another release")]);
    let spin = report["rows"].as_array().unwrap().iter().find(|row| row["name"] == "spin").unwrap();
    assert_eq!([0, 1].map(|place| &spin["causes"][place]["kind"]), ["count", "binary"]);
}

#[test]
fn opencl_results_are_hashed_before_the_program_can_change_them() {
    let sandbox = Sandbox::new();
    let record = |name: &str, option: &str, turns: &str| {
        let program = client("diff_opencl").opencl().build();
        sandbox
            .xputrace()
            .args(["record", option, "-o", name])
            .arg(program)
            .args(["2", "5", turns])
            .succeed();
        sandbox.path().join(name)
    };
    let old = record("old", "--checksums", "7");
    let contents = |new| diff(&sandbox, [&old, &new])["behaviour"]["contents"].take();
    let counts = |contents: Value| {
        ["compared", "different", "unchecked"].map(|name| contents[name].as_u64().unwrap())
    };
    assert_eq!(counts(contents(record("same", "--checksums", "7"))), [4, 0, 1]);
    let other = contents(record("other", "--checksums", "8"));
    assert_eq!(other["first"]["kernels_before"], json!(["spin", "stir"]));
    assert_eq!(counts(other), [4, 4, 1]);
    assert_eq!(contents(record("plain", "--via=preload", "7"))["recorded"], json!([true, false]));
}

#[test]
fn rectangles_images_and_maps_are_hashed_without_the_bytes_between_their_rows() {
    let sandbox = Sandbox::new();
    let program = client("diff_shapes").opencl().level_zero().build();
    let record = |name: &str, value: &str| {
        let mut command = sandbox.xputrace();
        command.software_driver();
        command.args(["record", "--checksums", "-o", name]).arg(&program).arg(value).succeed();
        sandbox.path().join(name)
    };
    let old = record("old", "1");
    let counts = |new| {
        let contents = diff(&sandbox, [&old, &new])["behaviour"]["contents"].take();
        ["compared", "different", "unchecked"].map(|name| contents[name].as_u64().unwrap())
    };
    assert_eq!([counts(record("same", "1")), counts(record("other", "2"))], [[6, 0, 0], [6, 6, 0]]);
}

#[test]
fn a_browser_shows_the_page_and_takes_no_markup_from_a_trace() {
    let sandbox = Sandbox::new();
    let options = ("PLANT_OPTIONS", "</p><img src=x><script>document.body.remove()</script>");
    let traces = [record(&sandbox, &[SHORT]), record(&sandbox, &[SHORT, SLOWER, options])];
    sandbox.xputrace().arg("diff").args(&traces).args(["--html", "page.html"]).run();
    let page = fs::read_to_string(sandbox.path().join("page.html")).unwrap();

    // A frame with the same page, which the script around it measures as the browser laid it out.
    let probe = r#"<iframe width=1200 height=900 srcdoc="PAGE" onload="
        const all = query => [...this.contentDocument.querySelectorAll(query)];
        const drawn = query => all(query).filter(it => it.getBoundingClientRect().height > 20).length;
        document.body.textContent = JSON.stringify({
            verdict: all('#verdict')[0].innerText.includes('img src=x'),
            injected: all('img, script').length,
            bars: [drawn('figure:first-child rect.old') > 0, drawn('figure:first-child rect.new') > 0],
            overflows: all('html')[0].scrollWidth > 1200,
        })"></iframe>"#;
    let page = page.replace('&', "&amp;").replace('"', "&quot;");
    fs::write(sandbox.path().join("probe.html"), probe.replace("PAGE", &page)).unwrap();
    let mut browser = sandbox.command("chromium");
    browser.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
    ]);
    let shown =
        browser.args(["--user-data-dir=browser", "--dump-dom", "probe.html"]).succeed().stdout;
    let expected = r#"{"verdict":true,"injected":0,"bars":[true,true],"overflows":false}"#;
    assert!(shown.contains(expected), "{shown:.2000}");
}
