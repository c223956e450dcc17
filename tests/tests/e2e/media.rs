//! oneVPL and Media SDK: the distribution's dispatchers and tools, over a software runtime.

mod operations;
mod routes;
mod tools;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;

use xputrace_tests::{Client, Invocation, Output, Sandbox, Summary, Trace, client};

const VPL: &str = "libvpl.so.2";
const MEDIA_SDK: &str = "libmfx.so.1";
const DISPATCHERS: [&str; 2] = [VPL, MEDIA_SDK];

/// It has the runtime, under the names that dispatchers look for.
fn sandbox() -> Sandbox {
    // The runtime's symbols get a version of their own, as Intel's have.
    let runtime = client("media/runtime").shared().arg("-Wl,--default-symver,-soname,software");
    let (sandbox, runtime) = (Sandbox::new(), runtime.build());
    for name in ["libvplswref64.so.1", "libmfx-gen.so.1.2", "libmfxsw64.so.1"] {
        fs::copy(&runtime, sandbox.path().join(name)).unwrap();
    }
    sandbox
}

fn command(sandbox: &Sandbox, program: impl AsRef<OsStr>) -> Invocation<'_> {
    let mut command = sandbox.command(program);
    command.env("LD_LIBRARY_PATH", sandbox.path());
    command
}

/// It opens the dispatcher that `LOADER` names.
fn unlinked(dispatcher: &str) -> Client {
    client("media/pipeline").arg(if dispatcher == VPL { "-DVPL" } else { "-DMEDIA_SDK" })
}

fn linked(dispatcher: &str) -> Client {
    unlinked(dispatcher).arg("-DLINKED").arg(format!("-l:{dispatcher}"))
}

fn scenario<'s>(sandbox: &'s Sandbox, dispatcher: &str, name: &str) -> Invocation<'s> {
    let mut command = command(sandbox, linked(dispatcher).build());
    command.env("SCENARIO", name);
    command
}

/// The trace holds just the calls that the program printed.
#[track_caller]
fn exactly_once((output, trace): &(Output, Trace)) -> Summary {
    let mut made = BTreeMap::new();
    for name in output.stdout.lines().filter_map(|line| line.strip_prefix("call ")) {
        *made.entry(name).or_default() += 1;
    }
    let summary = trace.summary();
    assert_eq!(summary.counts("calls"), made);
    summary
}

/// Each row's session and name, and then its frames, and how many were chained, had no sync, and failed.
fn table(summary: &Summary) -> Vec<String> {
    let rows = summary["media"].as_array().unwrap().iter().map(|row| {
        let counts = ["frames", "chained", "unsynchronised", "failed"];
        let counts = counts.map(|name| row[name].as_u64().unwrap());
        format!("{} {} {counts:?}", row["session"], row["name"].as_str().unwrap())
    });
    rows.collect()
}

/// The encoder only takes the first frame in, so no sync shows when that was decoded and scaled.
const TRANSCODED: [&str; 3] = [
    "1 decode HEVC 1920x1080 [39, 39, 1, 0]",
    "1 VPP YUY2 640x360 [39, 39, 1, 0]",
    "1 encode AVC 640x360 [40, 0, 0, 0]",
];
