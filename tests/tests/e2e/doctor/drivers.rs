//! Loaders, drivers and the variables that steer them.

use std::fs;
use std::path::Path;

use xputrace_tests::{Client, Invocation, Sandbox, client};

use super::{doctor, install_driver, report};

fn bad_driver(fault: &str) -> Client {
    client("doctor/bad_driver").shared().arg(format!("-DFAULT={fault}"))
}

/// A folder of ICD files, with PoCL's and `bad.icd`.
fn beside_pocl<'s>(sandbox: &'s Sandbox, library: impl AsRef<Path>) -> Invocation<'s> {
    fs::copy("/etc/OpenCL/vendors/pocl.icd", sandbox.path().join("pocl.icd")).unwrap();
    fs::write(sandbox.path().join("bad.icd"), format!("{}\n", library.as_ref().display())).unwrap();
    let mut command = doctor(sandbox, "opencl");
    command.env("OCL_ICD_VENDORS", sandbox.path());
    command
}

#[test]
fn an_icd_file_that_names_no_usable_library_is_named() {
    for (library, kind, cause, fix) in [
        ("/opt/gone/libigdrcl.so", "missing_library", "no such file", "sudo rm /"),
        ("libpocl.so.2\r", "bad_icd_file", "ends in white space", "sudo sed -i"),
        ("libm.so.6", "unusable_library", "no clGetExtensionFunctionAddress", "install libm.so.6"),
    ] {
        let sandbox = Sandbox::new();
        report(&mut beside_pocl(&sandbox, library))
            .assert_only_broken(kind, ["bad.icd", cause, fix]);
    }
}

#[test]
fn an_icd_file_that_is_not_text_is_not_taken_for_an_unreadable_one() {
    let sandbox = Sandbox::new();
    let mut command = beside_pocl(&sandbox, "");
    fs::write(sandbox.path().join("bad.icd"), b"\xff\xfel\0i\0b\0").unwrap();
    report(&mut command).assert_only_broken("bad_icd_file", ["bad.icd", "not plain", "sudo rm /"]);
}

#[test]
fn a_missing_dependency_is_named() {
    let sandbox = Sandbox::new();
    let gone = bad_driver("").arg("-Wl,-soname,libgone.so.3").build();
    let driver = bad_driver("").arg("-Wl,--no-as-needed").arg(gone).build();
    let parts = ["bad.icd", "needs libgone.so.3", "apt-file search libgone.so.3"];
    report(&mut beside_pocl(&sandbox, driver)).assert_only_broken("missing_dependency", parts);
}

#[test]
fn a_driver_that_crashes_is_named_and_the_others_are_still_tried() {
    let sandbox = Sandbox::new();
    let found = report(&mut beside_pocl(&sandbox, bad_driver("raise(SIGABRT)").build()));
    found.assert_only_broken("crashes", ["bad.icd", "SIGABRT)) in clGetPlatformIDs", "sudo rm /"]);
    assert_eq!(found.checks()[0]["passed"], true);
}

#[test]
fn a_driver_that_hangs_is_given_up_on() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.xputrace();
    command.args(["doctor", "--json", "--only", "opencl", "--timeout", "2"]);
    let found = report(command.env("OCL_ICD_VENDORS", bad_driver("for (;;) pause()").build()));
    found.assert_has("hangs", ["OCL_ICD_VENDORS", "after 2s", "--timeout"]);
}

#[test]
fn a_missing_loader_is_a_failure_only_if_a_driver_needs_it() {
    let sandbox = Sandbox::new();
    let without = |api, loader: &str| {
        let hider = client("doctor/hider").shared().arg(format!("-DHIDDEN=\"{loader}\"")).build();
        let mut command = doctor(&sandbox, api);
        command.env("LD_AUDIT", hider);
        command
    };
    let parts = ["/etc/ld.so.cache", "no program can reach the driver", " install "];
    report(&mut without("opencl", "libOpenCL")).assert_only_broken("no_loader", parts);
    report(without("level-zero", "libze_loader").software_driver())
        .assert_only_broken("no_loader", parts);
    assert_eq!(report(&mut without("level-zero", "libze_")).findings().count(), 0);
}

/// Debian 12's loader is older than the NPU's driver has had its name.
#[test]
fn a_loader_too_old_for_a_driver_is_named() {
    let sandbox = Sandbox::new();
    let mut command = doctor(&sandbox, "level-zero");
    install_driver(&sandbox, &mut command, "libze_intel_npu.so.1");
    let parts = ["libze_loader.so.1", "does not look for libze_intel_npu.so.1", " install "];
    report(&mut command).assert_only_broken("loader_too_old", parts);

    let works = report(
        doctor(&sandbox, "level-zero")
            .env("ZE_ENABLE_ALT_DRIVERS", sandbox.path().join("libze_intel_npu.so.1")),
    );
    works.assert_has("loader_too_old", ["libze_loader.so.1", "newer functions", " install "]);
    assert_eq!(works.broken(), [""; 0]);
}

#[test]
fn a_variable_that_hides_devices_is_found_among_harmless_ones() {
    let sandbox = Sandbox::new();
    let mut command = doctor(&sandbox, "opencl");
    command.env("POCL_DEVICES", "cuda").env("CUDA_VISIBLE_DEVICES", "0");
    let parts = ["environment", "POCL_DEVICES=cuda leaves 0 of 1", "unset POCL_DEVICES"];
    report(&mut command).assert_only_broken("variable_hides_devices", parts);
}

#[test]
fn a_variable_that_breaks_the_start_is_named_and_the_driver_is_not_blamed() {
    let sandbox = Sandbox::new();
    let assert_breaks = |command: &mut Invocation, name: &str| {
        let parts = [
            "environment",
            &format!("with {name}=1, zeInit returned ZE_RESULT_ERROR_"),
            &format!("unset {name}"),
        ];
        report(command.software_driver().env(name, "1"))
            .assert_only_broken("variable_breaks_start", parts);
    };
    let old_tracing = "ZET_ENABLE_API_TRACING_EXP";
    let fussy = client("doctor/fussy").shared().build();
    assert_breaks(doctor(&sandbox, "level-zero").preload(&fussy), old_tracing);
    assert_breaks(
        doctor(&sandbox, "level-zero").env("ZE_SOFTWARE_FORBID_METRICS", "1"),
        "ZET_ENABLE_METRICS",
    );

    let harmless = report(doctor(&sandbox, "level-zero").software_driver().env(old_tracing, "1"));
    harmless.assert_has("deprecated_variable", ["environment", old_tracing, "unset"]);
    assert_eq!(harmless.broken(), [""; 0]);
}
