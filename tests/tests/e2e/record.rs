//! `xputrace record`, `demo` and `lib-path`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use serde_json::Value;
use xputrace_tests::{Invocation, Sandbox, client, product};

use crate::common::{assert_counts_up, marks, only_line};

fn record<'s>(sandbox: &'s Sandbox, folder: &str, program: impl AsRef<OsStr>) -> Invocation<'s> {
    let mut command = sandbox.xputrace();
    command.args(["record", "-o", folder, "--"]).arg(program);
    command
}

#[test]
fn record_leaves_stdout_to_the_program_and_prints_the_summary_to_stderr() {
    let sandbox = Sandbox::new();
    let output = record(&sandbox, "run", client("launch").opencl().build()).arg("3").succeed();
    assert_eq!(output.stdout, "done\n");
    assert_eq!(sandbox.trace("run").summary().commands("increment"), 3);
    let summary = sandbox.xputrace().args(["summary", "run"]).succeed().stdout;
    assert!(summary.contains("increment") && output.stderr.ends_with(&summary), "{output:?}");
}

#[test]
fn record_passes_on_the_exit_status_and_the_fatal_signal() {
    let (sandbox, program) = (Sandbox::new(), client("processes").opencl().build());
    let output = record(&sandbox, "exits", &program).arg("skips_exit_handlers").run();
    assert_eq!(output.status.code(), Some(3));
    let output = record(&sandbox, "aborts", &program).arg("aborts").run();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    assert!(output.stderr.contains("clReleaseMemObject"), "{output:?}");
}

#[test]
fn record_forwards_a_signal_and_still_prints_the_summary() {
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        let sandbox = Sandbox::new();
        let mut command = record(&sandbox, "run", client("processes").opencl().build());
        let mut running = command.arg("waits").spawn();
        running.wait_for_output("waiting");
        running.signal(signal);
        let output = running.wait();
        assert_eq!(output.status.signal(), Some(signal));
        assert!(output.stderr.contains("clGetPlatformInfo"), "{output:?}");
        assert_counts_up(&marks(&sandbox.trace("run").print()), 100..110);
    }
}

#[test]
fn record_refuses_another_runs_folder_without_starting_the_program() {
    let sandbox = Sandbox::new();
    let mut command = record(&sandbox, "run", client("launch").opencl().build());
    command.arg("1").succeed();
    let output = command.run();
    assert_eq!((output.status.code(), &*output.stdout), (Some(2), ""));
    assert!(only_line(&output.stderr).contains("run holds the trace of another run"), "{output:?}");
    assert_eq!((sandbox.file_names(), sandbox.trace("run").files().len()), (vec!["run".into()], 1));
}

#[test]
fn record_runs_the_program_untraced_if_the_folder_is_unwritable() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path().join("file"), "").unwrap();
    let output = record(&sandbox, "file/run", client("launch").opencl().build()).arg("1").succeed();
    assert_eq!(output.stdout, "done\n");
    assert!(only_line(&output.stderr).contains("cannot write to file/run"), "{output:?}");
}

#[test]
fn record_leaves_no_folder_for_a_program_that_is_missing_or_makes_no_call() {
    let sandbox = Sandbox::new();
    for (program, status, cause) in
        [("./absent", 127, "cannot run ./absent"), ("true", 0, "no trace")]
    {
        let output = record(&sandbox, "run", program).run();
        assert_eq!(output.status.code(), Some(status));
        assert!(only_line(&output.stderr).contains(cause), "{output:?}");
        assert_eq!(sandbox.file_names(), [""; 0]);
    }
}

#[test]
fn lib_path_names_a_private_library_that_records() {
    let (sandbox, cache) = (Sandbox::new(), Sandbox::new());
    let output = sandbox.xputrace().env("XDG_CACHE_HOME", cache.path()).arg("lib-path").succeed();
    let library = Path::new(only_line(&output.stdout));
    assert!(library.starts_with(cache.path()), "{library:?}");
    assert_eq!(fs::metadata(library.parent().unwrap()).unwrap().permissions().mode() & 0o077, 0);
    let mut command = sandbox.command(client("launch").opencl().build());
    command.arg("2").preload(library).env("XPUTRACE_OUTPUT", "run").succeed();
    assert_eq!(sandbox.trace("run").summary().commands("increment"), 2);
}

/// Runs a copy of the command that lies alone, as after `cargo install`.
#[track_caller]
fn check_demo(prepare: impl FnOnce(&mut Invocation), api: &str, announced: &str) {
    let sandbox = Sandbox::new();
    sandbox.command("cp").arg(&product().command).arg("xputrace").succeed();
    let mut command = sandbox.command(sandbox.path().join("xputrace"));
    prepare(command.args(["demo", "-o", "run"]));
    let stdout = command.succeed().stdout;
    assert!(stdout.lines().next().unwrap().contains(announced), "{stdout}");
    assert!(stdout.contains("run/timeline.json"), "{stdout}");

    let summary = sandbox.trace("run").summary();
    assert_eq!(summary["processes"][0]["devices"][0]["api"], api);
    let missing = ["failed_calls", "pending_commands", "untimed_commands", "unplaced_commands"];
    assert_eq!(missing.map(|name| summary.total(name)), [0; 4]);
    assert!(summary["device"].as_array().unwrap().iter().any(|row| row["category"] == "kernel"));
    assert!(summary.counts("device").keys().all(|name| stdout.contains(name)), "{stdout}");

    let timeline = fs::read(sandbox.path().join("run/timeline.json")).unwrap();
    let timeline: Value = serde_json::from_slice(&timeline).unwrap();
    let commands = timeline["traceEvents"].as_array().unwrap().iter();
    let commands = commands.filter(|event| event["cat"] == "device");
    assert_eq!(commands.count() as u64, summary.total("device_commands"));
}

#[test]
fn demo_uses_a_real_device_if_there_is_one() {
    // A Level Zero GPU, if this machine has one, would come before PoCL.
    let hide_gpus = |command: &mut Invocation| {
        command.env("ZE_ENABLE_ALT_DRIVERS", "absent.so");
    };
    check_demo(hide_gpus, "OpenCL", "OpenCL");
}

#[test]
fn demo_uses_the_software_driver_when_asked_or_when_no_loader_can_be_loaded() {
    let broken = Sandbox::new();
    for loader in ["libOpenCL.so.1", "libze_loader.so.1"] {
        fs::write(broken.path().join(loader), "").unwrap();
    }
    for (asks, hides_loaders) in [(true, false), (true, true), (false, true)] {
        let prepare = |command: &mut Invocation| {
            command.args(asks.then_some("--software"));
            if hides_loaders {
                command.env("LD_LIBRARY_PATH", broken.path());
            }
        };
        check_demo(prepare, "Level Zero", "software driver");
    }
}
