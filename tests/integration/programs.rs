//! Real programs, traced. `tests/integration/programs` installs them and runs this.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use xputrace_tests::{Invocation, Sandbox, Summary, Trace, client, product};

fn cached(path: &str) -> PathBuf {
    let cache = std::env::var_os("XPUTRACE_TEST_CACHE").expect("run tests/integration/programs");
    Path::new(&cache).join(path)
}

fn beside_this_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("integration").join(path)
}

fn workload(name: &str) -> [PathBuf; 2] {
    [cached("python/bin/python"), beside_this_file(&format!("workloads/run_{name}.py"))]
}

fn on_cpu<'s>(sandbox: &'s Sandbox, name: &str) -> Invocation<'s> {
    let [python, script] = workload(name);
    let mut command = sandbox.command(python);
    command.arg(script);
    command
}

fn on_intel_gpu<'s>(sandbox: &'s Sandbox, name: &str) -> Invocation<'s> {
    let mut command = sandbox.command(beside_this_file("with-intel-gpu"));
    command.arg(cached("intel-gpu")).args(workload(name));
    command
}

/// A layer that logs OpenCL's calls in the form that Level Zero's loader does.
fn counting_layer() -> PathBuf {
    let list = |header: &str, is_wanted: fn(&str) -> Option<&str>| {
        let text = fs::read_to_string(Path::new("/usr/include/CL").join(header)).unwrap();
        let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        String::from_iter(
            BTreeSet::from_iter(words.filter_map(is_wanted))
                .iter()
                .map(|name| format!("X({name})")),
        )
    };
    let functions = list("cl_icd.h", |word| word.strip_prefix("cl_api_"));
    let extensions = list("cl_ext.h", |word| {
        Some(word).filter(|word| word.starts_with("cl") && word.ends_with("INTEL"))
    });
    let layer = client("routes/counter").shared().arg(format!("-DFUNCTIONS(X)={functions}"));
    layer.arg(format!("-DEXTENSIONS(X)={extensions}")).build()
}

#[derive(Clone, Copy, PartialEq, Debug)]
enum Route {
    Preload,
    OpenClLayer,
}

fn logged_calls(log: &str) -> BTreeMap<&str, u64> {
    let mut counts = BTreeMap::new();
    let names =
        log.lines().filter_map(|line| Some(line.split_once("[trace] ")?.1.split_once('(')?.0));
    for name in names.filter(|name| name.chars().all(char::is_alphanumeric)) {
        *counts.entry(name).or_default() += 1;
    }
    assert!(!counts.is_empty(), "nothing was logged:\n{log}");
    counts
}

/// Runs the program untraced, and traced by each route. Its output must be the same, and the
/// trace's counts those of a log.
///
/// A log below a preloaded tracer would hold the tracer's own calls, so that route is compared
/// with an untraced run, less the functions that such a log cannot predict.
fn compare<'s>(
    sandbox: &'s Sandbox,
    command: impl Fn() -> Invocation<'s>,
    routes: &[Route],
    unpredictable: &[&str],
) -> Vec<Trace<'s>> {
    // The first run fills caches of compiled kernels.
    let untraced = command().succeed();
    let (mut logged, counter) = (command(), counting_layer());
    logged.env("OPENCL_LAYERS", &counter).env("ZE_ENABLE_VALIDATION_LAYER", "1");
    logged.env("ZEL_ENABLE_LOADER_LOGGING", "1").env("ZEL_LOADER_LOGGING_LEVEL", "trace");
    let untraced_log = logged.env("ZEL_LOADER_LOG_CONSOLE", "1").succeed().stderr;

    let trace_by = |&route: &Route| {
        let (mut traced, trace) = (command(), sandbox.trace(format!("{route:?}")));
        let layers = std::env::join_paths([&product().library, &counter]).unwrap();
        match route {
            Route::Preload => traced.preload_tracer(),
            Route::OpenClLayer => traced.env("OPENCL_LAYERS", layers),
        };
        let output = traced.env("XPUTRACE_OUTPUT", trace.path()).succeed();
        assert_eq!(output.stdout, untraced.stdout);
        let summary = trace.summary();
        let log = if route == Route::Preload { &untraced_log } else { &output.stderr };
        let [expected, recorded] =
            [logged_calls(log), summary.counts("calls")].map(|mut counts| {
                counts.retain(|name, _| route != Route::Preload || !unpredictable.contains(name));
                counts
            });
        let names = BTreeSet::from_iter(recorded.keys().chain(expected.keys()));
        let counts = names.into_iter().map(|name| (name, expected.get(name), recorded.get(name)));
        let differing = Vec::from_iter(counts.filter(|(_, logged, recorded)| logged != recorded));
        assert_eq!(differing, [], "{route:?}: (function, logged, recorded)");
        println!(
            "\n  {route:?}: {} calls of {} functions agree; timed {:?}; untimed {:?}; pending {:?}",
            recorded.values().sum::<u64>(),
            recorded.len(),
            summary.counts("device").values().sum::<u64>(),
            summary.counts("untimed").values().sum::<u64>(),
            summary.counts("pending").values().sum::<u64>(),
        );
        trace
    };
    routes.iter().map(trace_by).collect()
}

const BOTH: &[Route] = &[Route::Preload, Route::OpenClLayer];

fn assert_each_command_is_on_the_timeline(traces: Vec<Trace>) {
    for trace in traces {
        let summary = trace.summary();
        let calls = summary.counts("calls");
        let enqueued = calls.iter().filter(|(name, _)| name.starts_with("clEnqueue"));
        let export = trace.export();
        let slices = export.slices("device");
        assert_eq!(slices.len() as u64, enqueued.map(|(_, count)| count).sum::<u64>());
        let kernels =
            slices.iter().filter(|slice| !calls.contains_key(slice["name"].as_str().unwrap()));
        let launches = summary.calls("clEnqueueNDRangeKernel");
        assert!(launches >= 3 && kernels.count() as u64 == launches, "{:#}", summary["device"]);
        println!("  {launches} kernels are on the timeline");
    }
}

#[test]
fn pyopencl_on_pocl() {
    let sandbox = Sandbox::new();
    let command = || {
        let mut command = on_cpu(&sandbox, "pyopencl");
        command.env("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd");
        command
    };
    assert_each_command_is_on_the_timeline(compare(&sandbox, command, BOTH, &[]));
}

#[test]
fn tinygrad_on_pocl() {
    let sandbox = Sandbox::new();
    let command = || {
        let mut command = on_cpu(&sandbox, "tinygrad");
        command.env("DEV", "CL");
        command
    };
    assert_each_command_is_on_the_timeline(compare(&sandbox, command, BOTH, &[]));
}

/// Intel's runtime comes with a build of the Khronos loader.
#[test]
fn dpnp_on_intel_cpu_opencl_under_the_khronos_loader() {
    let sandbox = Sandbox::new();
    let command = || {
        let mut command = on_cpu(&sandbox, "dpnp");
        command.env("LD_LIBRARY_PATH", cached("python/lib")).env("OCL_ICD_VENDORS", sandbox.path());
        command.env("OCL_ICD_FILENAMES", cached("python/lib/libintelocl.so"));
        command.env("ONEAPI_DEVICE_SELECTOR", "opencl:cpu");
        command
    };
    // SYCL waits only for what it finds unfinished.
    let traces = compare(&sandbox, command, BOTH, &["clGetEventInfo", "clWaitForEvents"]);
    assert_each_command_is_on_the_timeline(traces);
}

#[test]
fn openvino_on_intel_gpu_driver() {
    let sandbox = Sandbox::new();
    compare(&sandbox, || on_intel_gpu(&sandbox, "openvino"), &[Route::Preload], &[]);
}

/// With no hardware, the driver crashes in `zeInit` if metrics are switched on.
#[test]
fn metrics_spare_the_intel_gpu_driver() {
    let sandbox = Sandbox::new();
    let command = |variable, value| {
        let mut command = sandbox.command(beside_this_file("with-intel-gpu"));
        command.arg(cached("intel-gpu")).arg(client("metrics").level_zero().build());
        command.arg("finds_devices").env(variable, value);
        command
    };
    assert!(!command("ZET_ENABLE_METRICS", "1").run().status.success());
    let (output, _) = command("XPUTRACE_METRICS", "ComputeBasic").trace();
    assert_eq!(output.stdout, "GPU 1, NPU 0\n");
    let parts = ["tracing without metrics: with ZET_ENABLE_METRICS=1", "intel-metrics-discovery"];
    assert!(parts.iter().all(|part| output.stderr.contains(part)), "{}", output.stderr);
}

#[test]
fn dpnp_over_level_zero_on_intel_gpu_driver() {
    let sandbox = Sandbox::new();
    let command = || {
        let mut command = on_intel_gpu(&sandbox, "dpnp");
        command.arg("blind").env("ONEAPI_DEVICE_SELECTOR", "level_zero:gpu");
        // This is the adapter that runs with no hardware.
        command.env("SYCL_UR_USE_LEVEL_ZERO_V2", "0");
        command
    };
    // The loader logs only the first `zeInit`, and nothing that goes by an extension pointer.
    // Polls, waits and the reuse of events depend on a race between the runtime's threads.
    let unpredictable = [
        "zeInit",
        "zeIntelGetDriverVersionString",
        "zeEventCreate",
        "zeEventHostReset",
        "zeEventQueryStatus",
        "zeEventHostSynchronize",
    ];
    compare(&sandbox, command, &[Route::Preload], &unpredictable);
}

/// The summary's row for an ITT task.
#[track_caller]
fn task<'s>(summary: &'s Summary, domain: &str, name: &str) -> &'s serde_json::Value {
    let mut rows = summary["ranges"].as_array().expect("there are no ranges").iter();
    let row = rows.find(|row| row["domain"] == domain && row["name"] == name);
    row.unwrap_or_else(|| panic!("{name} is not in {:#}", summary["ranges"]))
}

#[test]
fn itt_tasks_of_openvino_enclose_its_launches() {
    let sandbox = Sandbox::new();
    let mut command = on_intel_gpu(&sandbox, "openvino");
    let summary = command.env("XPUTRACE_ITT", "1").trace_unchanged().1.summary();
    assert_eq!(task(&summary, "ov::phases", "Compile model")["count"], 1);
    let softmax = task(&summary, "ov::op::gpu", "softmax:Softmax_4");
    assert!(softmax["count"] == 3 && softmax["device_commands"] == 3, "{softmax:#}");
}

#[test]
#[ignore = "it needs 5 GB more: tests/integration/programs pytorch --ignored"]
fn itt_tasks_of_pytorch_and_onednn() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(cached("pytorch/bin/python"));
    command.arg(beside_this_file("workloads/run_pytorch.py")).env("OMP_NUM_THREADS", "1");
    let summary = command.env("XPUTRACE_ITT", "1").trace_unchanged().1.summary();
    let tasks = [
        ("PyTorch", "step"),
        ("PyTorch", "aten::conv2d"),
        ("dnnl::primitive::execute", "convolution"),
    ];
    for (domain, name) in tasks {
        assert_eq!(task(&summary, domain, name)["count"], 3, "{name}");
    }
}

fn run_level_zero_tests(loader: Option<PathBuf>) {
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "test",
        "--quiet",
        "--package",
        "xputrace-tests",
        "--test",
        "e2e",
        "--profile",
        profile,
    ]);
    cargo.args(["--", "routes", "level_zero", "npu"]).env_remove("XPUTRACE_TEST_LOADER");
    cargo.envs(loader.map(|folder| ("XPUTRACE_TEST_LOADER", folder)));
    assert!(cargo.status().unwrap().success());
}

#[test]
fn suite_under_the_systems_level_zero_loader() {
    run_level_zero_tests(None);
}

#[test]
fn suite_under_level_zero_loader_1_33() {
    run_level_zero_tests(Some(cached("level-zero/lib")));
}
