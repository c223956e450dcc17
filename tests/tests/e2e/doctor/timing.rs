//! The checks of device times pass on sound drivers, and can fail.

use xputrace_tests::{Invocation, Sandbox, product};

use super::{Report, doctor, odd_driver, report};

fn thorough<'s>(sandbox: &'s Sandbox, api: &str) -> Invocation<'s> {
    let mut command = doctor(sandbox, api);
    command.args(["--thorough", "--follow", "0.3"]).software_driver();
    command
}

fn failed(report: &Report) -> Vec<&str> {
    let failed = report.checks().iter().filter(|check| check["passed"] == false);
    failed.map(|check| check["hazard"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_all_pass(report: &Report, count: usize) {
    assert_eq!(report.broken(), [""; 0], "{:#}", report.0["findings"]);
    let has_run = |check: &&serde_json::Value| check["passed"] == true && check["commands"] != 0;
    assert_eq!(report.checks().iter().filter(has_run).count(), count);
}

#[test]
fn every_hazard_passes_on_pocl_and_on_a_driver_that_defers_commands_as_nvidias_does() {
    let sandbox = Sandbox::new();
    assert_all_pass(&report(&mut thorough(&sandbox, "opencl")), 10);
    let mut deferring = thorough(&sandbox, "opencl");
    assert_all_pass(&report(deferring.env("OPENCL_LAYERS", odd_driver()).env("DEFERS", "1")), 10);
}

#[test]
fn every_hazard_passes_on_a_gpu_and_an_npu_with_no_misuse_of_the_api() {
    let sandbox = Sandbox::new();
    let (gpu, npu) = (&product().software_driver, sandbox.path().join("libnpu.so"));
    std::fs::copy(gpu, &npu).unwrap();
    let mut command = thorough(&sandbox, "level-zero");
    command.env("ZE_ENABLE_ALT_DRIVERS", format!("{},{}", gpu.display(), npu.display()));
    command.env("ZE_SOFTWARE_OVERLAP", "3").env("ZE_SOFTWARE_DRIFT_PPM", "100");
    let found = report(command.env("ZE_SOFTWARE_TRUTH", "truth"));
    assert_all_pass(&found, 13);
    assert_eq!(found.0["apis"][0]["devices"][1]["checks"][0]["hazard"], "npu_copy");
    let truth = std::fs::read_to_string(sandbox.path().join("truth")).unwrap();
    assert_eq!(truth.lines().find(|line| line.contains("violation")), None);
}

#[test]
fn a_clock_at_the_wrong_rate_fails() {
    let sandbox = Sandbox::new();
    let found = report(
        doctor(&sandbox, "level-zero").software_driver().env("ZE_SOFTWARE_DRIFT_PPM", "-400000"),
    );
    found.assert_only_broken("wrong_clock", ["software device", "of the 19200000 Hz", "update"]);
}

#[test]
fn a_duration_other_than_the_programs_own_fails() {
    let sandbox = Sandbox::new();
    let found =
        report(doctor(&sandbox, "opencl").env("OPENCL_LAYERS", odd_driver()).env("VARIES", "1"));
    found.assert_only_broken(
        "wrong_trace",
        ["through OpenCL", "as the program read it", "report it"],
    );
}

/// The tracer needs that call to save the stamps of a list that runs again.
#[test]
fn thorough_finds_what_the_plain_check_misses() {
    let sandbox = Sandbox::new();
    let mut command = thorough(&sandbox, "level-zero");
    let found = report(command.env("ZE_SOFTWARE_FAIL", "zeCommandListAppendQueryKernelTimestamps"));
    assert_eq!(failed(&found), ["list_run_again", "reset_on_device"]);
    found.assert_has("wrong_trace", ["software device", "is untimed", "report it"]);
    found.assert_has("fails", ["software device", "fails untraced too", "update the driver"]);
}
