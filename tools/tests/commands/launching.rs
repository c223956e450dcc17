//! `record`, `lib-path` and `demo`, as far as they go with no driver installed.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use insta::assert_snapshot;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{folder_with, run, samples, summary_json, transcript, xputrace};

const XPUTRACE: &str = env!("CARGO_BIN_EXE_xputrace");

fn record_script(folder: &TempDir, script: &str) -> Command {
    let mut command = xputrace(folder);
    command.args(["record", "--", "sh", "-c", script]);
    command
}

fn stdout(output: Output) -> String {
    String::from_utf8(output.stdout).unwrap()
}

fn lib_path(command: &mut Command) -> PathBuf {
    stdout(command.arg("lib-path").output().unwrap()).trim_end().into()
}

#[test]
fn record_summarises_on_stderr_and_leaves_stdout_to_the_program() {
    let folder = folder_with([]);
    let mut record = xputrace(&folder);
    let output = record
        .args(["record", "-o", "trace", XPUTRACE, "demo-program", "software"])
        .output()
        .unwrap();
    assert!(output.status.success() && output.stdout.is_empty(), "{output:?}");
    let summary = stdout(run(&folder, "summary trace"));
    assert!(summary.contains("vector_add"));
    assert!(String::from_utf8_lossy(&output.stderr).ends_with(&summary));
}

#[test]
fn record_says_why_there_is_no_trace() {
    let folder = folder_with([samples::opencl()]);
    fs::write(folder.path().join("plain"), "").unwrap();
    let commands = [
        "record -- false",
        "record -o trace -- echo ran",
        "record -o plain/trace -- echo ran",
        "record -- ./missing",
        "record -- ./plain",
    ];
    assert_snapshot!(commands.map(|command| transcript(&folder, command)).concat());
    let mut names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(names.all(|name| ["cache", "plain", "trace"].contains(&name.to_str().unwrap())));
}

#[test]
fn record_refuses_a_mistyped_name_and_gives_the_nearest() {
    let folder = folder_with([]);
    for (option, variable, nearest) in [
        ("--dump-kernel", "OTHER", "--dump-kernels"),
        ("--api=opncl", "OTHER", "nearest is opencl"),
        ("--exclude-function=zeGraphCrate2", "OTHER", "nearest is zeGraphCreate2"),
        ("--function=clEnqeue*", "OTHER", "nearest is clEnqueu*"),
        ("--checksums", "XPUTRACE_NPU_LAYER", "nearest is XPUTRACE_NPU_LAYERS"),
    ] {
        let mut record = xputrace(&folder);
        record.args(["record", option, "--", "echo", "ran"]).env(variable, "1");
        let output = record.output().unwrap();
        assert!(output.status.code() == Some(2) && output.stdout.is_empty(), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(nearest), "{output:?}");
    }
}

#[test]
fn record_keeps_other_preloads_and_starts_a_fresh_run() {
    let folder = folder_with([]);
    let mut record =
        record_script(&folder, "echo $LD_PRELOAD $XPUTRACE_OUTPUT; test $XPUTRACE_RUN != old");
    record.envs([("LD_PRELOAD", "libm.so.6"), ("XPUTRACE_OUTPUT", "out"), ("XPUTRACE_RUN", "old")]);
    let output = record.output().unwrap();
    assert!(output.status.success());
    let (tracer, out) =
        (lib_path(&mut xputrace(&folder)), folder.path().canonicalize().unwrap().join("out"));
    assert_eq!(stdout(output), format!("libm.so.6:{} {}\n", tracer.display(), out.display()));
}

#[test]
fn record_ends_as_the_program_did() {
    let folder = folder_with([]);
    let status = |script| record_script(&folder, script).output().unwrap().status;
    assert_eq!(status("exit 42").code(), Some(42));
    assert_eq!(status("kill -PIPE $$").signal(), Some(libc::SIGPIPE));
    assert_eq!(status("ulimit -c 0; kill -SEGV $$").signal(), Some(libc::SIGSEGV));
}

#[test]
fn record_forwards_a_signal() {
    let folder = folder_with([]);
    let mut record =
        record_script(&folder, "trap 'kill $!; exit 7' TERM; sleep 30 & echo ready; wait");
    let mut child = record.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(7));
}

#[test]
fn record_leaves_signals_and_streams_as_they_were() {
    let folder = folder_with([]);
    let observe = |script: &str, wrapper: &[&str]| {
        let mut shell = Command::new("sh");
        shell.current_dir(&folder).env("XDG_CACHE_HOME", folder.path());
        let output = shell.args(["-c", script, "sh"]).args(wrapper).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        stdout(output)
    };
    let show_signals = r#""$@" grep -E '^Sig(Blk|Ign)' /proc/self/status"#;
    for script in [
        show_signals,
        &format!("env --ignore-signal=PIPE,INT,CHLD --block-signal=USR1 {show_signals}"),
        r#"echo input | "$@" cat"#,
        r#""$@" test ! -e /proc/self/fd/0 <&-"#,
    ] {
        assert_eq!(observe(script, &[XPUTRACE, "record", "--"]), observe(script, &[]), "{script}");
    }
}

#[test]
fn the_library_is_unpacked_privately_and_repaired() {
    let folder = folder_with([]);
    let path = lib_path(&mut xputrace(&folder));
    let cache = folder.path().join("cache/xputrace");
    assert!(path.starts_with(&cache));
    assert_eq!(cache.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let whole = fs::read(&path).unwrap();
    fs::write(&path, "cut off").unwrap();
    assert!(fs::read(lib_path(&mut xputrace(&folder))).unwrap() == whole);
}

#[test]
fn an_unsuitable_cache_is_passed_over() {
    let folder = folder_with([]);
    let open = folder.path().join("open/xputrace");
    fs::create_dir_all(&open).unwrap();
    fs::set_permissions(open, Permissions::from_mode(0o777)).unwrap();
    for cache in ["open", "with space", "with:colon"] {
        let mut command = xputrace(&folder);
        command.env_clear().env("XDG_CACHE_HOME", folder.path().join(cache));
        let path = lib_path(command.env("TMPDIR", folder.path().join("temporary")));
        assert!(path.starts_with(folder.path().join("temporary")) && path.is_file(), "{path:?}");
    }
}

#[test]
fn the_demo_needs_no_driver() {
    let folder = folder_with([]);
    let output = run(&folder, "demo --software -o trace");
    assert!(output.status.success(), "{output:?}");
    let said = stdout(output);
    assert!(said.contains("built-in software driver") && said.contains("trace/timeline.json"));
    let timeline = fs::read_to_string(folder.path().join("trace/timeline.json")).unwrap();
    // Two queues run eight commands four times.
    assert_eq!(timeline.matches(r#""cat":"device""#).count(), 64);
    assert_eq!(summary_json(&folder)["totals"]["device_commands"], 64);
}
