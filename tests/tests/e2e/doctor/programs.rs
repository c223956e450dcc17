//! Why a program leaves no calls or no kernels, as `doctor`, `record` and `summary` say it.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;

use xputrace_tests::{Sandbox, client};

use super::{Report, doctor, report};

fn examine(sandbox: &Sandbox, line: &[&dyn AsRef<OsStr>]) -> Report {
    report(doctor(sandbox, "level-zero").software_driver().arg("--").args(line))
}

fn no_kernels() -> PathBuf {
    client("doctor/no_kernels").opencl().level_zero().build()
}

#[test]
fn a_traceable_program_is_run_and_its_output_stays_out_of_the_report() {
    let found = examine(&Sandbox::new(), &[&client("launch").opencl().build(), &"0000000003"]);
    assert_eq!(found.broken(), [""; 0]);
    assert_eq!(found.0["program"]["timed_commands"], 4);
    assert!(found.0["program"]["libraries"].to_string().contains("libpocl"));
    assert!(!found.0.to_string().contains("0000000003"));
}

#[test]
fn a_static_32_bit_or_set_uid_program_is_explained() {
    let sandbox = Sandbox::new();
    for (width, target, cause, fix) in [
        ("-m64", "elf_x86_64", "statically", "link it dynamically"),
        ("-m32", "elf_i386", "32-bit", "build it for x86-64"),
    ] {
        let object = client("safety/bare").arg("-c").arg(width).arg("-fno-pic").build();
        sandbox.command("ld").args(["-m", target, "-o", "bare"]).arg(object).succeed();
        examine(&sandbox, &[&"./bare"])
            .assert_only_broken("untraceable_program", ["./bare", cause, fix]);
    }
    // Only root can give a file away. Others have a set-uid program of the system's.
    let mut program = sandbox.path().join("privileged");
    fs::copy("/bin/true", &program).unwrap();
    match chown(&program, Some(65534), None) {
        Ok(()) => fs::set_permissions(&program, Permissions::from_mode(0o4755)).unwrap(),
        Err(_) => program = "su".into(),
    }
    examine(&sandbox, &[&program])
        .assert_only_broken("untraceable_program", ["", "set-uid", "plain copy"]);
}

#[test]
fn a_program_that_makes_no_call_is_explained() {
    let sandbox = Sandbox::new();
    let gone = client("doctor/bad_driver")
        .shared()
        .arg("-DFAULT=")
        .arg("-Wl,-soname,libgone.so.3")
        .build();
    let needy = client("launch").opencl().arg("-Wl,--no-as-needed").arg(gone).build();
    for (program, cause) in [
        (no_kernels(), "links libOpenCL.so.1 and never called it"),
        (needy, "needs libgone.so.3"),
        ("true".into(), "links no OpenCL or Level Zero loader"),
        ("false".into(), "failed (exit status: 1) before any call"),
    ] {
        examine(&sandbox, &[&program, &"silent"]).assert_only_broken("no_calls", ["", cause, ""]);
        let recorded = sandbox.xputrace().args(["record", "--"]).arg(program).arg("silent").run();
        assert!(recorded.stderr.contains(cause), "{recorded:?}");
    }
}

#[test]
fn record_and_summary_say_why_there_is_no_kernel() {
    let sandbox = Sandbox::new();
    for (index, (way, fault, cause)) in [
        ("append", "zeInit", "found no device that it could use: zeInit returned ZE_RESULT_ERROR_"),
        ("append", "zeKernelCreate", "zeKernelCreate returned ZE_RESULT_ERROR_UNKNOWN"),
        (
            "append",
            "",
            "zeCommandListAppendLaunchKernel was called, but its work was never submitted",
        ),
        ("lists", "", "listed devices and made no queue"),
        ("build", "", "a build failed"),
        ("launch", "", "clEnqueueNDRangeKernel returned CL_INVALID_WORK_DIMENSION"),
        ("copies", "", "only copies"),
    ]
    .into_iter()
    .enumerate()
    {
        let (mut record, trace) = (sandbox.xputrace(), index.to_string());
        record.args(["record", "-o", &trace, "--"]).arg(no_kernels()).arg(way).software_driver();
        let recorded = record.env("ZE_SOFTWARE_FAIL", fault).run().stderr;
        let summary = sandbox.xputrace().args(["summary", &trace]).succeed().stdout;
        for text in [recorded, summary] {
            let line = text.lines().find(|line| line.starts_with("The trace has no kernel: "));
            assert!(line.is_some_and(|line| line.contains(cause)), "{text}");
        }
    }
    let mut filtered = sandbox.xputrace();
    filtered.args(["record", "--kernel", "other", "--"]).arg(client("launch").opencl().build());
    assert!(filtered.arg("1").succeed().stderr.contains("no kernel: a filter"));
    examine(&sandbox, &[&no_kernels(), &"lists"])
        .assert_has("no_kernels", ["", "no queue", "check how"]);
}
