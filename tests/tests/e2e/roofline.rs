//! `roofline`. Its arithmetic is checked against roofs from a file, since measured ones vary.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};
use xputrace_tests::{Invocation, Sandbox, client};

use crate::doctor::odd_driver;

const ITEMS: f64 = 4096.0;
const COUNTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/clients/roofline.csv");

/// As `trace1`.
fn trace_workload(sandbox: &Sandbox) {
    sandbox.command(client("roofline").opencl().build()).arg(ITEMS.to_string()).trace();
}

fn roofline<'s>(sandbox: &'s Sandbox, arguments: &[&str]) -> Invocation<'s> {
    let mut command = sandbox.xputrace();
    command.arg("roofline").args(arguments).env("XDG_CACHE_HOME", sandbox.path());
    command
}

fn device(command: &mut Invocation) -> Value {
    serde_json::from_str::<Value>(&command.arg("--json").succeed().stdout).unwrap()["devices"][0]
        .take()
}

#[track_caller]
fn kernel<'d>(device: &'d Value, name: &str) -> &'d Value {
    device["kernels"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
}

/// Writes `roofs.json` for the device of `trace1`: 10 TB/s, and 100 and 25 TFLOP/s.
fn invent_roofs(sandbox: &Sandbox, change: impl FnOnce(&mut Value)) {
    let summary = sandbox.xputrace().args(["summary", "--json", "trace1"]).succeed().stdout;
    let mut device =
        serde_json::from_str::<Value>(&summary).unwrap()["processes"][0]["devices"][0].take();
    change(&mut device);
    let roofs = json!({"device": device, "date": "2027-01-01", "bytes_per_second": 1e13,
        "operations_per_second": {"single": 1e14, "double": 2.5e13}, "cycles_per_second": 1e14 / 32.0, "spread": 0});
    fs::write(
        sandbox.path().join("roofs.json"),
        json!({"devices": [{"roofs": roofs}]}).to_string(),
    )
    .unwrap();
}

#[track_caller]
fn assert_placed(kernel: &Value, bound: &str, least_seconds: f64) {
    let expected = least_seconds * 1e9 / kernel["total_ns"].as_f64().unwrap();
    let share = kernel["share_of_roof"].as_f64().unwrap_or_else(|| panic!("{kernel:#}"));
    assert!(
        (share / expected - 1.0).abs() < 1e-9 && kernel["bound"] == bound,
        "{expected} {kernel:#}"
    );
}

#[test]
fn kernels_are_placed_by_the_table_and_one_without_counts_is_only_listed() {
    let sandbox = Sandbox::new();
    trace_workload(&sandbox);
    invent_roofs(&sandbox, |_| {});
    let placed =
        |counts| roofline(&sandbox, &["trace1", "--roofs", "roofs.json", "--counts", counts]);
    let found = device(&mut placed(COUNTS));
    assert_placed(kernel(&found, "triad"), "memory", 10.0 * ITEMS * 48.0 / 1e13);
    assert_placed(kernel(&found, "fma_loop"), "compute", 10.0 * ITEMS / 8.0 * 8192.0 / 1e14);
    let uncounted = kernel(&found, "uncounted");
    assert!(uncounted["launches"] == 10 && uncounted["bound"].is_null(), "{uncounted}");

    // As Excel's "Unicode text".
    let text = "\u{feff}Kernel\tFLOPs\tBytes\tPer\tPrecision\r\ntriad\t1000\t0\tlaunch\tdouble\r\n\
        fma_loop\t1\t1\tlaunch\thalf\r\nuncounted\t0\t1e15\tlaunch\r\n<b>triad\t1\t1\tlaunch\r\n";
    fs::write(
        sandbox.path().join("other"),
        Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
    )
    .unwrap();
    assert_placed(
        kernel(&device(&mut placed("other")), "triad"),
        "compute",
        10.0 * 1000.0 / 2.5e13,
    );
    let output = placed("other").args(["--html", "page.html"]).succeed();
    for part in
        ["compute (double)", "fma_loop: its device has no half", "uncounted: it is above the roof"]
    {
        assert!(output.stdout.contains(part), "{output:?}");
    }
    assert!(output.stderr.contains("<b>triad is not in the trace; the nearest is triad"));
    let page = fs::read_to_string(sandbox.path().join("page.html")).unwrap();
    assert_eq!(page.matches("<circle").count(), 1);
    assert!(
        page.contains("&lt;b&gt;triad")
            && !["<b>", "<script", "http:", "NaN", "inf"].iter().any(|it| page.contains(it))
    );
    assert_eq!(sandbox.path().join("page.html").metadata().unwrap().mode() & 0o077, 0);

    invent_roofs(&sandbox, |device| device["driver_version"] = "0.1".into());
    let found = device(&mut placed(COUNTS));
    assert!(found["why_no_roofs"].as_str().unwrap().contains("those of 0.1"), "{found:#}");
    assert!(kernel(&found, "triad")["bound"].is_null());
}

#[test]
fn a_trace_from_another_machine_does_not_get_this_ones_roofs() {
    let sandbox = Sandbox::new();
    let mut elsewhere = sandbox.command(client("roofline").opencl().build());
    elsewhere.arg("64").preload(&client("other_host").shared().build()).trace();
    let found = device(&mut roofline(&sandbox, &["trace1", "--counts", COUNTS]));
    assert!(found["why_no_roofs"].as_str().unwrap().contains("another machine"), "{found:#}");
    assert!(found["roofs"].is_null() && kernel(&found, "triad")["bound"].is_null());
}

/// PoCL is given the software driver's PCI address.
#[test]
fn roofs_are_measured_once_and_a_level_zero_trace_finds_them_by_its_address() {
    let sandbox = Sandbox::new();
    sandbox.command(client("diff_level_zero").level_zero().build()).software_driver().trace();
    let mut address = String::new();
    invent_roofs(&sandbox, |device| address = device["pci_address"].as_str().unwrap().into());
    let unrelated = device(&mut roofline(&sandbox, &["trace1"]));
    assert!(
        unrelated["why_no_roofs"]
            .as_str()
            .unwrap()
            .contains("no device here that is this hardware")
    );

    let on_that_card = |arguments| {
        let mut command = roofline(&sandbox, arguments);
        command.env("OPENCL_LAYERS", odd_driver()).env("PCI_DOMAIN", &address[..4]);
        command
    };
    let measured = device(&mut on_that_card(&[]))["roofs"].take();
    assert!(measured["bytes_per_second"].as_f64().unwrap() > 0.0);
    assert!(measured["operations_per_second"]["single"].as_f64().unwrap() > 0.0);
    let cached = device(&mut on_that_card(&["trace1"]))["roofs"].take();
    let rounded = |roofs: &Value| roofs["bytes_per_second"].as_f64().unwrap() as f32;
    assert_eq!((rounded(&cached), &cached["device"]), (rounded(&measured), &measured["device"]));
}

#[test]
fn counters_from_two_passes_place_a_kernel_and_one_pass_is_not_enough() {
    let sandbox = Sandbox::new();
    let program = client("diff_level_zero").level_zero().build();
    for (group, waits) in [("ComputeBasic", "1"), ("VectorEngine138", "1"), ("ComputeBasic", "0")] {
        let mut command = sandbox.command(&program);
        command.env(
            "ZE_SOFTWARE_COMPILER",
            "step increment fp32=100 fp64=10 read=5 write=3;spin busy fp32=1 read=900",
        );
        command.env("XPUTRACE_METRICS", group).env("XPUTRACE_METRICS_PER_KERNEL", "1");
        command.env("PLANT_WAITS", waits).env("PLANT_ROUNDS", "4").software_driver().trace();
    }
    invent_roofs(&sandbox, |_| {});
    let found = device(&mut roofline(&sandbox, &["trace1", "trace2", "--roofs", "roofs.json"]));
    let [step, spin] = ["step", "spin"].map(|name| kernel(&found, name));
    let launches = |kernel: &Value| kernel["launches"].as_f64().unwrap();
    // A launch has 64 work items, and in `step` their 110 slots each take a cycle.
    assert_placed(step, "compute", launches(step) * 64.0 * 110.0 / (1e14 / 32.0));
    assert_eq!(step["bytes"], launches(step) * 64.0 * 8.0);
    assert_placed(spin, "memory", launches(spin) * 64.0 * 900.0 / 1e13);

    let found = device(&mut roofline(&sandbox, &["trace3", "trace2", "--roofs", "roofs.json"]));
    assert!(kernel(&found, "spin")["note"].as_str().unwrap().contains("ran beside"), "{found:#}");

    let mut filtered = sandbox.command(&program);
    filtered.env("XPUTRACE_METRICS_PER_KERNEL", "1").env("XPUTRACE_KERNEL", "spin");
    filtered.env("PLANT_WAITS", "0").env("PLANT_ROUNDS", "4").software_driver().trace();
    let said = roofline(&sandbox, &["trace4", "trace2", "--roofs", "roofs.json"]).succeed();
    assert!(said.stderr.contains("Filtered by --kernel spin"), "{said:?}");
    assert!(said.stdout.contains("beside"), "{said:?}");

    for (pass, lacking) in
        [("trace1", "XVE_INST_EXECUTED_FP32"), ("trace2", "GPU_MEMORY_BYTE_READ")]
    {
        let found = device(&mut roofline(&sandbox, &[pass, "--roofs", "roofs.json"]));
        let step = kernel(&found, "step");
        assert!(
            step["bound"].is_null() && step["note"].as_str().unwrap().contains(lacking),
            "{step}"
        );
    }
}
