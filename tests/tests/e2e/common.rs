//! What several topics need.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use xputrace_tests::{Invocation, PrintedCall, Records, Sandbox, client};

/// A scenario of an OpenCL client.
pub fn scenario<'s>(sandbox: &'s Sandbox, program: &str, name: &str) -> Invocation<'s> {
    let mut command = sandbox.command(client(program).opencl().arg("-rdynamic").build());
    command.arg(name);
    command
}

/// Another process writes it. A child that another test forks meanwhile would inherit the open
/// file from this one, and Linux runs no file that is open for writing.
pub fn write_script(sandbox: &Sandbox, path: &Path, text: &str) {
    let script = r#"printf %s "$1" >"$0" && chmod 700 "$0""#;
    sandbox.command("sh").args(["-c", script]).arg(path).arg(text).succeed();
}

/// The numbers that calls of `mark`, in `marks.h`, carried.
pub fn marks<'c>(calls: impl IntoIterator<Item = &'c PrintedCall>) -> Vec<u64> {
    let marks = calls.into_iter().filter(|call| call.name == "clGetPlatformInfo");
    let number = |text: &str| text.split_once("size=")?.1.split_once(',')?.0.parse().ok();
    marks.map(|call| number(&call.text).expect(&call.text)).collect()
}

/// Long lists make a poor message, so this names only the first difference.
#[track_caller]
pub fn assert_counts_up(marks: &[u64], range: std::ops::Range<u64>) {
    assert_eq!(marks.iter().zip(range.clone()).find(|(found, wanted)| *found != wanted), None);
    assert_eq!(marks.len(), range.count());
}

#[track_caller]
pub fn only_line(text: &str) -> &str {
    assert_eq!(text.lines().count(), 1, "{text}");
    text.trim_end()
}

/// The names of a program's or library's dynamic symbols, `--defined-only` or `--undefined-only`.
pub fn dynamic_symbols(file: impl AsRef<OsStr>, which: &str) -> BTreeSet<String> {
    let listing = Sandbox::new().command("nm").args(["-D", which]).arg(file).succeed().stdout;
    let names =
        listing.lines().filter_map(|line| line.split_whitespace().last()?.split('@').next());
    names.map(str::to_owned).collect()
}

/// Goes behind the tracer, and writes down the times that the driver itself gives.
pub fn time_witness() -> PathBuf {
    client("time_witness").shared().build()
}

#[track_caller]
pub fn assert_times_are_the_drivers(sandbox: &Sandbox, records: &Records) {
    let parse = |line: &str| Vec::from_iter(line.split(' ').map(|time| time.parse().unwrap()));
    let witnessed = fs::read_to_string(sandbox.path().join("times.txt")).unwrap();
    let witnessed: BTreeSet<Vec<u64>> = witnessed.lines().map(parse).collect();
    let recorded = BTreeSet::from_iter(records.finished().iter().map(|finished| {
        let stages = finished.stages.expect("an OpenCL command has four times");
        vec![stages.queued.0, stages.submitted.0, finished.start.0, finished.end.0]
    }));
    assert_eq!(recorded.symmetric_difference(&witnessed).next(), None);
    assert_eq!(records.finished().len(), witnessed.len());
}
