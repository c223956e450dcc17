//! Where the library puts a trace, who can read it, and what it says about it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use xputrace_tests::{Sandbox, client};

use crate::common::{only_line, scenario};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn by_default_a_folder_is_named_after_the_program_and_the_time_and_announced_in_one_line() {
    let sandbox = Sandbox::new();
    let output = scenario(&sandbox, "processes", "child").preload_tracer().succeed();
    let [name] = &sandbox.file_names()[..] else { panic!("{:?}", sandbox.file_names()) };
    assert_eq!(name.replace(|c: char| c.is_ascii_digit(), "0"), "processes-00000000-000000");
    let trace = sandbox.trace(name);
    assert_eq!(output.stdout, "");
    assert_eq!(output.stderr, format!("xputrace: recording to {}\n", trace.path().display()));

    assert_eq!(fs::read_dir(trace.path()).unwrap().count(), 1, "the rings are left behind");
    let (file, pid) = (&trace.files()[0], &trace.summary()["processes"][0]["pid"]);
    assert!(file.file_name().unwrap().to_str().unwrap().contains(&format!("-{pid}-")), "{file:?}");
}

#[test]
fn another_runs_trace_is_left_alone_and_a_numbered_folder_is_announced() {
    let sandbox = Sandbox::new();
    let mut command = scenario(&sandbox, "processes", "child");
    command.preload_tracer().env("XPUTRACE_OUTPUT", "run").succeed();
    let first = sandbox.trace("run").files();
    let contents = fs::read(&first[0]).unwrap();
    for name in ["run-2", "run-3"] {
        let stderr = command.succeed().stderr;
        assert!(only_line(&stderr).contains(&format!("/{name}, because")), "{stderr}");
        assert_eq!(sandbox.trace(name).summary().total("calls"), 11);
    }
    assert_eq!(sandbox.trace("run").files(), first);
    assert_eq!(fs::read(&first[0]).unwrap(), contents);
}

#[test]
fn an_unwritable_folder_costs_one_line_and_the_program_still_runs() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path().join("file"), "").unwrap();
    let mut command = sandbox.command(client("launch").opencl().build());
    let output = command.arg("3").preload_tracer().env("XPUTRACE_OUTPUT", "file/run").succeed();
    assert_eq!(output.stdout, "done\n");
    for part in ["file/run", "Not a directory", "set XPUTRACE_OUTPUT"] {
        assert!(only_line(&output.stderr).contains(part), "{}", output.stderr);
    }
    assert_eq!(sandbox.file_names(), ["file"]);
}

#[test]
fn traces_rings_and_exports_are_for_their_owner_alone_whatever_the_umask() {
    let sandbox = Sandbox::new();
    let without_umask = || {
        let mut shell = sandbox.command("sh");
        shell.args(["-c", "umask 0; exec \"$@\"", "sh"]);
        shell
    };
    let mut command = without_umask();
    let trace = command.arg(client("processes").opencl().build()).arg("waits").prepare_trace();
    let mut running = command.spawn();
    running.wait_for_output("waiting");
    assert_eq!(mode(trace.path()), 0o700);
    let modes = fs::read_dir(trace.path()).unwrap().map(|file| mode(&file.unwrap().path()));
    assert_eq!(Vec::from_iter(modes), [0o600; 2]);
    running.send_line("");
    assert!(running.wait().status.success());

    let mut export = without_umask();
    export.arg(&xputrace_tests::product().command).arg("export").arg(trace.path());
    export.args(["-o", "out.json"]).succeed();
    assert_eq!(mode(&sandbox.path().join("out.json")), 0o600);
}
