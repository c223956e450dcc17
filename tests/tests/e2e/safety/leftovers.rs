//! The commands leave nothing behind, and say why a program cannot be traced.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use xputrace_tests::{Sandbox, client, wait_until};

use crate::common::{only_line, scenario};

#[test]
fn an_interrupted_export_leaves_no_file() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "safety/bad_disk", "goes_on_when_told").trace();
    fs::create_dir(sandbox.path().join("out")).unwrap();
    let is_in_out = |path: &Path| path.starts_with(sandbox.path().join("out"));
    // An export that finishes before the signal proves nothing, and is tried again.
    wait_until("an interrupted export", || {
        let running = sandbox
            .xputrace()
            .arg("export")
            .arg(trace.path())
            .args(["-o", "out/a.json.gz"])
            .spawn();
        let finished = sandbox.path().join("out/a.json.gz");
        wait_until("the output to be opened", || {
            let open =
                fs::read_dir(format!("/proc/{}/fd", running.pid())).into_iter().flatten().flatten();
            open.flat_map(|entry| fs::read_link(entry.path())).any(|path| is_in_out(&path))
                || finished.exists()
        });
        running.signal(libc::SIGINT);
        assert_eq!(running.wait().stderr, "");
        fs::remove_file(finished).is_err()
    });
    assert_eq!(fs::read_dir(sandbox.path().join("out")).unwrap().count(), 0);
}

#[track_caller]
fn assert_explains(sandbox: &Sandbox, program: &Path, cause: &str) {
    let output = sandbox.xputrace().args(["record", "-o", "trace", "--"]).arg(program).run();
    assert!(only_line(&output.stderr).contains(cause), "{output:?}");
    assert_eq!(output.status.code(), Some(7));
    assert!(!sandbox.path().join("trace").exists());
}

#[test]
fn record_explains_a_static_program_and_one_for_another_processor() {
    let bare = || client("safety/bare").arg("-c");
    let sandbox = Sandbox::new();
    for (width, target, cause) in
        [("-m64", "elf_x86_64", "statically"), ("-m32", "elf_i386", "32-bit")]
    {
        let object = bare().arg(width).arg("-fno-pic").build();
        sandbox.command("ld").args(["-m", target, "-o", "bare"]).arg(object).succeed();
        assert_explains(&sandbox, Path::new("./bare"), cause);
    }
}

#[test]
fn record_explains_a_program_that_runs_as_somebody_else() {
    let sandbox = Sandbox::new();
    let program = sandbox.path().join("privileged");
    sandbox
        .command("cp")
        .arg(client("safety/bare").arg("-nostartfiles").build())
        .arg(&program)
        .succeed();
    // Only root can give a file away. Others have a set-uid program of the system's.
    if chown(&program, Some(65534), None).is_ok() {
        fs::set_permissions(&program, Permissions::from_mode(0o4755)).unwrap();
        assert_explains(&sandbox, &program, "set-uid");
    } else {
        let output = sandbox.xputrace().args(["record", "--", "su", "--version"]).succeed();
        assert!(output.stderr.contains("set-uid"), "{output:?}");
    }
}
