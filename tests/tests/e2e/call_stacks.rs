//! Host call stacks of chosen functions.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use xputrace_tests::{Client, Sandbox, Summary, client};

fn optimised() -> Client {
    client("call_stacks").arg("-O2").arg("-fomit-frame-pointer").opencl()
}

fn site(summary: &Summary, count: u64) -> &Value {
    let sites = summary["call_sites"].as_array().unwrap();
    sites.iter().find(|site| site["count"] == count).unwrap_or_else(|| panic!("{sites:#?}"))
}

fn functions(site: &Value) -> Vec<&str> {
    let frames = site["stack"].as_array().unwrap().iter();
    frames.map(|frame| frame["function"].as_str().unwrap_or("?")).collect()
}

#[test]
fn chosen_calls_have_their_functions_files_and_lines() {
    let sandbox = Sandbox::new();
    for flags in [["-pie", "-gz"], ["-no-pie", "-Wl,--build-id=none"]] {
        let mut command = sandbox.command(optimised().arg(flags[0]).arg(flags[1]).build());
        let (output, trace) = command.env("XPUTRACE_STACKS", "clFl*").trace_unchanged();
        let (summary, line) = (trace.summary(), output.stdout.lines().next().unwrap());
        assert_eq!(summary["call_sites"].as_array().unwrap().len(), 2);
        assert_eq!(functions(site(&summary, 7))[..3], ["inlined", "often", "main"]);
        assert_eq!(functions(site(&summary, 1)), ["deep"; 64]);
        assert_eq!(site(&summary, 1)["is_cut"], true);
        assert_eq!(trace.records().definitions().call_stacks.len(), 2);

        let place = format!("clients/call_stacks.c:{line} [call_stacks+0x");
        let show = |command| sandbox.xputrace().arg(command).arg(trace.path()).succeed().stdout;
        assert_eq!(show("print").matches(&place).count(), 7);
        assert!(show("print").lines().last().unwrap().contains("clFinish("));
        assert!(show("summary").contains(&place));
        let export = trace.export();
        let innermost = |slice: &&Value| slice["args"]["stack"][0].to_string().contains(&place);
        assert_eq!(export.slices("api").into_iter().filter(innermost).count(), 7);
    }
}

#[test]
fn a_call_that_never_returned_has_its_stack() {
    let sandbox = Sandbox::new();
    let mut record = sandbox.xputrace();
    record.args(["record", "-o", "trace", "--stacks", "clReleaseMemObject"]);
    assert!(!record.arg(optimised().build()).arg("die").run().status.success());
    let summary = sandbox.trace("trace").summary_with_warnings();
    assert_eq!(summary["unfinished"][0]["name"], "clReleaseMemObject");
    assert_eq!(functions(site(&summary, 1))[..2], ["model::release()", "main"]);
}

#[test]
fn a_child_forked_during_a_walk_can_load_libraries() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(client("fork_in_walk").opencl().arg("-rdynamic").build());
    let (_, trace) = command.env("XPUTRACE_STACKS", "clFlush").trace();
    assert_eq!(trace.records().definitions().call_stacks.len(), 2);
}

#[test]
fn names_come_only_from_the_file_that_ran() {
    let sandbox = Sandbox::new();
    let program = sandbox.path().join("program");
    // Not by this process, whose other tests' children would keep the file open for writing.
    let install = |built: PathBuf| sandbox.command("cp").arg(built).arg(&program).succeed();
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        install(optimised().arg(build_id).build());
        let (_, trace) = sandbox.command(&program).env("XPUTRACE_STACKS", "clFlush").trace();
        let innermost = || {
            let frame = site(&trace.summary(), 7)["stack"][0].clone();
            ["function", "refusal"].map(|field| frame[field].as_str().unwrap_or("").to_owned())
        };
        if build_id == "-Wl,--build-id" {
            sandbox.command("strip").arg("--strip-debug").arg(&program).succeed();
            assert_eq!(innermost(), ["often", ""]);
            sandbox.command("strip").arg(&program).succeed();
            assert_eq!(innermost(), ["", ""]);
        }
        install(optimised().arg(build_id).arg("-DTIMES=8").build());
        assert_eq!(innermost(), ["", "file is another build"]);
        fs::remove_file(&program).unwrap();
        assert_eq!(innermost(), ["", "file not found"]);
    }
}
