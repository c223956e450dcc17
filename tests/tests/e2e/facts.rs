//! What explains a command: builds, kernels' resources, the routes of copies, and allocations.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use xputrace_tests::{Export, Invocation, Sandbox, Summary, Trace, client};

fn opencl<'s>(sandbox: &'s Sandbox, scenario: &str) -> Invocation<'s> {
    let mut command = sandbox.command(client("facts_opencl").opencl().build());
    command.arg(scenario);
    command
}

fn level_zero<'s>(sandbox: &'s Sandbox, arguments: &[&str]) -> Invocation<'s> {
    let mut command = sandbox.command(client("facts_level_zero").level_zero().build());
    command.software_driver().args(arguments);
    command
}

/// Those fields of each row that has the first of them, in order of that one.
fn columns(summary: &Summary, table: &str, fields: &[&str]) -> Value {
    let rows = summary[table].as_array().unwrap().iter().filter(|row| !row[fields[0]].is_null());
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| row[fields[0]].to_string());
    let cells = |row: &Value| Value::from_iter(fields.iter().map(|&field| row[field].clone()));
    rows.into_iter().map(cells).collect()
}

fn text(module: &Value, field: &str) -> String {
    module[field].as_str().unwrap().to_owned()
}

/// Of the first call to the function.
fn span(export: &Export, function: &str) -> (i64, i64) {
    Export::span(export.slices("api").into_iter().find(|call| call["name"] == function).unwrap())
}

fn dumped(trace: &Trace) -> BTreeMap<String, String> {
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry.unwrap();
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())
    };
    fs::read_dir(trace.path().join("kernels")).unwrap().map(read).collect()
}

#[test]
fn a_kernel_that_is_built_twice_keeps_the_facts_of_each_build() {
    let sandbox = Sandbox::new();
    let (_, trace) = opencl(&sandbox, "rebuild").trace_unchanged();
    let summary = trace.summary();
    // Local memory is without the 4096 bytes of the argument.
    let kernels = columns(&summary, "device", &["module", "name", "count", "local_bytes"]);
    assert_eq!(kernels, json!([[1, "tile", 2, 64], [2, "tile", 3, 256]]));
    // PoCL's figure for private memory is a placeholder.
    assert_eq!(
        columns(&summary, "kernels", &["module", "private_bytes"]),
        json!([[1, null], [2, null]])
    );
    // PoCL is not asked for binaries, since it would compile every kernel to make them.
    let modules = columns(&summary, "modules", &["number", "options", "input", "binary_hash"]);
    assert_eq!(
        modules,
        json!([[1, "-DWORDS=16", "source", null], [2, "-DWORDS=64", "source", null]])
    );

    let hash = text(&summary["modules"][0], "source_hash");
    assert_eq!(summary["modules"][1]["source_hash"], hash);
    assert!(trace.print().iter().any(|call| call.text.contains(&hash)));
    let export = trace.export();
    let last = &export.slices("device").pop().unwrap()["args"];
    assert_eq!((&last["build_options"], &last["local_bytes"]), (&json!("-DWORDS=64"), &json!(256)));
    assert_eq!(last["build_ns"], summary["modules"][1]["total_ns"]);
    assert_eq!(summary["modules"][1]["count"], 1);
    assert!(!trace.path().join("kernels").exists());
}

#[test]
fn a_build_is_known_within_its_callback_and_a_refused_one_is_none() {
    let sandbox = Sandbox::new();
    let (output, trace) = opencl(&sandbox, "callback").trace_unchanged();
    assert!(output.stdout.starts_with("called back with 2\n") && output.stdout.ends_with("-59\n"));
    let summary = trace.summary();
    assert_eq!(
        columns(&summary, "modules", &["options", "failed"]),
        json!([["-DWORDS=16", false]])
    );
    assert_eq!(columns(&summary, "device", &["name", "module", "count"]), json!([["tile", 1, 3]]));
}

#[test]
fn an_asynchronous_build_lasts_until_its_callback() {
    let sandbox = Sandbox::new();
    let driver = client("facts_other_driver").shared().build();
    let (_, trace) = opencl(&sandbox, "callback").preload_tracer().preload(&driver).trace();
    let (summary, export) = (trace.summary(), trace.export());
    assert_eq!(columns(&summary, "device", &["name", "module", "count"]), json!([["tile", 1, 3]]));
    assert_eq!(columns(&summary, "modules", &["options", "count"]), json!([["-DWORDS=16", 1]]));
    let (start, returned) = span(&export, "clBuildProgram");
    let end = start + summary["modules"][0]["total_ns"].as_i64().unwrap();
    assert!(returned < end && end <= span(&export, "clCreateKernel").0);
}

#[test]
fn a_failed_build_has_its_log() {
    let sandbox = Sandbox::new();
    let (_, trace) = opencl(&sandbox, "fail").trace_unchanged();
    let summary = trace.summary();
    assert_eq!(columns(&summary, "modules", &["options", "failed"]), json!([["-DBROKEN", true]]));
    let log = text(&summary["modules"][0], "log");
    assert!(log.contains("undeclared identifier 'missing'"), "{log}");

    let shown = sandbox.xputrace().arg("summary").arg(trace.path()).succeed().stdout;
    assert!(shown.contains("Module 1, with -DBROKEN") && shown.contains("'missing'"), "{shown}");
    let export = trace.export();
    let build = export.slices("api").into_iter().find(|call| call["name"] == "clBuildProgram");
    assert_eq!(build.unwrap()["args"]["built"][0]["log"], log);
}

#[test]
fn a_linked_kernel_leads_to_the_dumped_source_and_header() {
    let sandbox = Sandbox::new();
    let program = client("facts_opencl").opencl().build();
    let record = ["record", "--dump-kernels", "-o", "trace", "--"];
    sandbox.xputrace().args(record).arg(program).arg("link").succeed();
    let trace = sandbox.trace("trace");
    let summary = trace.summary();
    assert_eq!(
        columns(&summary, "modules", &["number", "function", "options", "linked_options"]),
        json!([[1, "clCompileProgram", "-DPART", []], [2, "clLinkProgram", "", ["-DPART"]]])
    );
    assert_eq!(columns(&summary, "device", &["module", "local_bytes"]), json!([[2, 128]]));
    let files = dumped(&trace);
    let part = |index: usize| {
        &files[&format!("{}.cl", summary["modules"][1]["parts"][index].as_str().unwrap())]
    };
    assert!(part(0).starts_with("#include \"words.h\"\nkernel void tile("));
    assert_eq!((part(1).as_str(), files.len()), ("#define WORDS 32\n", 2));
}

const ROUTE: [&str; 5] = ["bytes", "from", "to", "direction", "count"];

fn copies(summary: &Summary) -> Value {
    let all = columns(summary, "device", &ROUTE);
    all.as_array().unwrap().iter().filter(|row| !row[1].is_null()).cloned().collect()
}

#[test]
fn opencl_copies_tell_their_kinds_of_memory() {
    let sandbox = Sandbox::new();
    let (_, trace) = opencl(&sandbox, "copy").trace_unchanged();
    let summary = trace.summary();
    let expected = json!([
        [1, "plain", "device", "host_to_device", 1],
        [2, "host", "device", "host_to_device", 1],
        [3, "device", "shared", null, 1],
        [4, "shared", "plain", null, 1],
        [5, "device", "host", "device_to_host", 1],
    ]);
    assert_eq!(copies(&summary), expected);
    let row = summary.row("device", "clEnqueueCopyBuffer");
    let rate = 5_000_000_000_u64.checked_div(row["total_ns"].as_u64().unwrap());
    assert_eq!(row["bytes_per_second"].as_u64(), rate);
    let export = trace.export();
    let last = &export.slices("device").pop().unwrap()["args"];
    assert_eq!((&last["to"], last["bytes_per_second"].as_u64()), (&json!("host"), rate));
}

const MEMORY: [&str; 6] = ["kind", "count", "bytes", "peak_bytes", "unfreed", "unfreed_bytes"];

#[test]
fn a_buffer_lives_until_its_last_reference_and_sub_buffer_are_gone() {
    let sandbox = Sandbox::new();
    let (_, trace) = opencl(&sandbox, "allocate").trace_unchanged();
    let summary = trace.summary();
    let expected = json!([
        ["device", 4, 1730, 1230, 1, 200],
        ["host", 1, 7, 7, 1, 7],
        ["shared", 2, 192, 128, 0, 0],
    ]);
    assert_eq!(columns(&summary, "allocations", &MEMORY), expected);
}

const NARROW: &str = "_Z4spinm nothing simd=16 spill=128 private=64 local=1024\n!warning spilled";
const WIDE: &str = "_Z4spinm nothing";
const BROKEN: &str = "_Z4spinm nonsense";

#[test]
fn level_zero_kernels_have_their_module_whether_or_not_the_program_reads_logs() {
    let modules = [NARROW, WIDE, BROKEN, WIDE];
    for options in [&[][..], &["--read-log"]] {
        let sandbox = Sandbox::new();
        let (_, trace) = level_zero(&sandbox, options).args(modules).trace_unchanged();
        let summary = trace.summary();
        let fields = [
            "module",
            "name",
            "count",
            "simd_width",
            "spill_bytes",
            "private_bytes",
            "local_bytes",
        ];
        let name = "spin(unsigned long)";
        assert_eq!(
            columns(&summary, "device", &fields),
            json!([[1, name, 1, 16, 128, 64, 1024], [2, name, 2, 32, 0, 0, 0]])
        );
        assert_eq!(
            columns(&summary, "modules", &["number", "count", "options", "failed"]),
            json!([[1, 1, "-O2", false], [2, 2, "-O2", false], [3, 1, "-O2", true]])
        );
        assert!(text(&summary["modules"][0], "log").contains("spilled"));
        assert!(text(&summary["modules"][2], "log").contains("nonsense"));
        let log_calls = summary.calls("zeModuleBuildLogGetString");
        assert_eq!(log_calls, 4 * options.len() as u64);
    }
}

#[test]
fn a_failed_build_is_survived_where_the_loader_wraps_handles() {
    let sandbox = Sandbox::new();
    let mut command = level_zero(&sandbox, &[BROKEN, NARROW]);
    let (_, trace) = command.env("ZE_ENABLE_LOADER_INTERCEPT", "1").trace_unchanged();
    let summary = trace.summary();
    assert!(text(&summary["modules"][0], "log").contains("wraps handles"));
    assert!(text(&summary["modules"][1], "log").contains("spilled"));
}

#[test]
fn level_zero_copies_and_allocations_tell_their_kinds() {
    let sandbox = Sandbox::new();
    let (_, trace) = level_zero(&sandbox, &[]).trace_unchanged();
    let summary = trace.summary();
    let expected = json!([
        [1, "plain", "device", "host_to_device", 1],
        [2, "device", "host", "device_to_host", 1],
        [3, "host", "shared", null, 1],
    ]);
    assert_eq!(copies(&summary), expected);
    let expected = json!([
        ["device", 1, 200, 200, 0, 0],
        ["host", 1, 100, 100, 0, 0],
        ["shared", 1, 300, 300, 1, 300],
    ]);
    assert_eq!(columns(&summary, "allocations", &MEMORY), expected);

    let export = trace.export();
    let lifetime = span(&export, "zeMemFree").0 - span(&export, "zeMemAllocHost").1;
    assert_eq!(summary["allocations"][0]["lifetime"]["total_ns"], lifetime);
}

#[test]
fn the_variable_dumps_sources_and_binaries_unless_it_is_off() {
    let sandbox = Sandbox::new();
    let (_, trace) = level_zero(&sandbox, &[NARROW]).env("XPUTRACE_DUMP_KERNELS", "0").trace();
    assert!(!trace.path().join("kernels").exists());

    let (_, trace) = level_zero(&sandbox, &[NARROW]).env("XPUTRACE_DUMP_KERNELS", "1").trace();
    let summary = trace.summary();
    let file = |field, ending| (text(&summary["modules"][0], field) + ending, NARROW.to_owned());
    assert_eq!(dumped(&trace), [file("source_hash", ".spv"), file("binary_hash", ".bin")].into());
}

#[test]
fn a_log_quotes_source_only_if_kernels_are_dumped() {
    let sandbox = Sandbox::new();
    let driver = client("facts_other_driver").shared().build();
    for (dumps, quotation) in [("0", ""), ("1", "\nint secret;\n    ^")] {
        let mut command = opencl(&sandbox, "link");
        command.preload_tracer().preload(&driver).env("XPUTRACE_DUMP_KERNELS", dumps);
        let log = text(&command.trace().1.summary()["modules"][0], "log");
        assert_eq!(log, format!("1:7:5: warning: unused{quotation}"));
    }
}
