//! Where metrics cannot work, the program runs as it would without, and the user learns why.

use super::*;

const FORBIDDEN: (&str, &str) = ("ZE_SOFTWARE_FORBID_METRICS", "1");

#[test]
fn a_driver_that_would_not_start_is_spared_and_the_remedy_is_named() {
    let sandbox = Sandbox::new();
    let folder = sandbox.path().join("proc/sys/dev/xe");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("observation_paranoid"), "1\n").unwrap();
    let variables = [FORBIDDEN, ("XPUTRACE_TEST_ROOT", ".")];
    let enabled = [FORBIDDEN, ("ZET_ENABLE_METRICS", "1")];
    assert!(!scenario(&sandbox, "overlapping", &enabled).run().status.success());

    let (bare, trace) =
        scenario(&sandbox, "overlapping", &variables).env(BY_TIME.0, BY_TIME.1).trace();
    assert_eq!(trace.summary_with_warnings().commands("triad"), 3);
    let mut record = with(sandbox.xputrace(), &variables);
    record
        .args(["record", "--metrics", "ComputeBasic"])
        .arg(client("metrics").level_zero().build());
    let listing = with(sandbox.xputrace(), &variables).arg("metrics").run();
    assert_eq!(listing.status.code(), Some(2));
    for said in [bare.stderr, record.arg("overlapping").succeed().stderr, listing.stderr] {
        let parts =
            ["with ZET_ENABLE_METRICS=1, zeInit returned", "sysctl dev.xe.observation_paranoid=0"];
        assert!(parts.iter().all(|part| said.contains(part)) && !said.contains("i915"), "{said}");
    }
}

#[test]
fn a_gpu_does_not_vanish_beside_an_npu_that_has_metrics() {
    let sandbox = Sandbox::new();
    let (gpu, npu) = (&product().software_driver, sandbox.path().join("libze_npu.so"));
    fs::copy(gpu, &npu).unwrap();
    let mut both = scenario(&sandbox, "finds_devices", &[FORBIDDEN, ("XPUTRACE_METRICS", "NOC")]);
    let (output, _) =
        both.env("ZE_ENABLE_ALT_DRIVERS", format!("{},{}", gpu.display(), npu.display())).trace();
    assert_eq!(output.stdout, "GPU 1, NPU 1\n");
    assert!(
        output.stderr.contains("tracing without metrics: with ZET_ENABLE_METRICS=1"),
        "{}",
        output.stderr
    );
}

#[test]
fn each_failure_costs_only_the_counters_and_is_named() {
    let fail = |function| ("ZE_SOFTWARE_FAIL", function);
    for (way, setting, expected) in [
        (BY_TIME, ("XPUTRACE_METRICS", "ComputeBasik"), "the nearest is ComputeBasic"),
        (BY_TIME, ("ZET_ENABLE_METRICS", "0"), "is set, and not to 1"),
        (BY_TIME, fail("zetMetricGroupGet"), "no device has metric groups"),
        (BY_TIME, fail("zetMetricStreamerOpen=0x78000006"), "stop the other profiler"),
        (BY_TIME, fail("zetMetricStreamerReadData"), "metrics end early"),
        (PER_KERNEL, fail("zetMetricQueryPoolCreate=0x70010000"), "no permission"),
        (SYSMAN, fail("zesDeviceGetProperties"), "no device has a sensor"),
    ] {
        let sandbox = Sandbox::new();
        let (output, trace) = scenario(&sandbox, "overlapping", &[way, setting]).trace();
        let summary = trace.summary_with_warnings();
        assert!(output.stderr.contains(expected), "{expected}: {}", output.stderr);
        assert!(summary.warnings()[0].contains(expected), "{expected}");
        assert_eq!(summary.commands("triad"), 3);
        truth(&sandbox);
    }
}

#[test]
fn queries_without_device_timing_are_refused() {
    let sandbox = Sandbox::new();
    let variables = [PER_KERNEL, ("XPUTRACE_DEVICE_TIMING", "none")];
    let summary = scenario(&sandbox, "overlapping", &variables).trace().1.summary_with_warnings();
    assert!(summary.warnings()[0].contains("leave out --device-timing none"));
}

#[test]
fn record_says_that_an_opencl_program_has_no_metrics() {
    let sandbox = Sandbox::new();
    let says_so = |variables: &[_], program, argument| {
        let mut record = with(sandbox.xputrace(), variables);
        record.arg("record").arg(program).arg(argument).succeed().stderr.contains("need Level Zero")
    };
    let (opencl, level_zero) = (client("diff_habits").opencl(), client("metrics").level_zero());
    let (opencl, level_zero) = (opencl.build(), level_zero.build());
    assert!(says_so(&[BY_TIME], &opencl, "good") && !says_so(&[], &opencl, "good"));
    assert!(!says_so(&[BY_TIME], &level_zero, "overlapping"));
}

#[test]
fn a_refused_query_leaves_its_kernel_unmeasured() {
    for function in [
        "zetCommandListAppendMetricQueryBegin",
        "zetCommandListAppendMetricQueryEnd",
        "zetMetricQueryGetData",
    ] {
        let sandbox = Sandbox::new();
        let summary =
            scenario(&sandbox, "overlapping", &[PER_KERNEL, ("ZE_SOFTWARE_FAIL", function)])
                .trace()
                .1
                .summary_with_warnings();
        assert!(summary.warnings()[0].contains(function));
        let triad = named(&summary["counters"]["kernels"], "kernel", "triad");
        assert_eq!([&triad["samples"], &triad["launches"]], [0, 3]);
        assert_eq!(summary.commands("triad"), 3);
    }
}

#[test]
fn the_sampler_lets_the_process_end_and_survives_closed_descriptors() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "ends_by_thread", &[BY_TIME, SYSMAN]).trace();
    assert!(trace.summary()["counters"]["energy_joules"].as_f64() > Some(0.0));
    let (output, _) = scenario(&sandbox, "closes_descriptors", &[SYSMAN]).trace();
    assert!(output.stderr.contains("sysman's samples end early"), "{}", output.stderr);
}
