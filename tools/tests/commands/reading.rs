//! `print` and `summary`, and what all commands say about bad traces.

use std::fs;
use std::process::{Command, Stdio};

use insta::assert_snapshot;
use xputrace_format::file_header;

use crate::builder::{Builder, FINISH};
use crate::{folder_with, run, samples, summary_json, transcript, xputrace};

fn one_call(mut trace: Builder, start: u64) -> Builder {
    trace.call(FINISH, [start, start + 100], &[1]);
    trace
}

#[test]
fn print_merges_threads_and_processes() {
    let folder = folder_with([samples::opencl(), samples::level_zero()]);
    assert_snapshot!(transcript(&folder, "print trace"));
}

#[test]
fn print_filters_by_function_thread_time_handle_and_failure() {
    let folder = folder_with([samples::opencl(), samples::level_zero()]);
    let filters = [
        "--function createbuffer,Fence",
        "--thread 201",
        "--from 55us --to 0.000061",
        "--handle 0xb0f",
        "--handle 0x1000",
        "--failed",
        "--function clFinish --thread 100 --to 20us",
    ];
    let lines = |filter| {
        format!(
            "$ {filter}\n{}",
            String::from_utf8(run(&folder, &format!("print trace {filter}")).stdout).unwrap()
        )
    };
    assert_snapshot!(filters.map(lines).concat());
}

#[test]
fn summary_shows_the_stack_the_tables_and_what_they_lack() {
    let folder = folder_with([samples::opencl(), samples::level_zero()]);
    assert_snapshot!(transcript(&folder, "summary trace"));
}

#[test]
fn summary_as_json_keeps_its_fields() {
    let folder = folder_with([samples::opencl(), samples::level_zero()]);
    assert_snapshot!(transcript(&folder, "summary trace --json"));
}

#[test]
fn without_calibration_counts_are_shown_and_host_times_are_not() {
    let mut trace = samples::with_opencl_device(Builder::uncalibrated("alpha", 1));
    samples::launch(&mut trace, 0, 1_000, [3_000, 4_000]);
    let folder = folder_with([trace]);
    let commands = ["print trace", "summary trace"];
    assert_snapshot!(commands.map(|command| transcript(&folder, command)).concat());
}

#[test]
fn a_bad_file_gets_one_line_with_cause_and_remedy() {
    let folder = folder_with([]);
    let newer = [&file_header()[..8], &[9, 0, 0, 0]].concat();
    for (name, bytes) in [("empty", &b""[..]), ("foreign", b"{}"), ("newer", &newer)] {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let names = ["missing", "empty", "foreign", "newer", "."];
    assert_snapshot!(names.map(|name| transcript(&folder, &format!("summary {name}"))).concat());
}

#[test]
fn damage_costs_only_what_it_touched_and_is_reported() {
    let mut trace = one_call(Builder::new("alpha", 1), 1_000);
    let end_of_first_call = trace.end_chunk();
    let folder = folder_with([one_call(trace, 2_000)]);
    let path = folder.path().join("trace/alpha-1-1.xtrace");
    let mut bytes = fs::read(&path).unwrap();
    bytes[end_of_first_call - 1] ^= 1;
    fs::write(&path, bytes).unwrap();
    fs::write(folder.path().join("trace/empty.xtrace"), "").unwrap();
    let commands = ["print trace", "summary trace"];
    assert_snapshot!(commands.map(|command| transcript(&folder, command)).concat());
}

#[test]
fn hosts_are_aligned_by_the_calendar() {
    let long_ago = Builder::booted_earlier("alpha", 1, 86_400_000_000_000);
    let folder = folder_with([one_call(long_ago, 1_000), one_call(Builder::new("beta", 1), 3_000)]);
    let lines = String::from_utf8(run(&folder, "print trace").stdout).unwrap();
    let heads =
        Vec::from_iter(lines.lines().map(|line| line.split("100 ns").next().unwrap().trim()));
    assert_eq!(heads, ["0.000000000 alpha:1/1", "0.000002000 beta:1/1"]);
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let folder = folder_with([
        (0..20_000).fold(Builder::new("alpha", 1), |trace, index| one_call(trace, index * 200))
    ]);
    let mut print = xputrace(&folder);
    print.args(["print", "trace"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = print.spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn more_files_than_may_be_open_are_read_together() {
    let overlapping = |pid| one_call(one_call(Builder::new("alpha", pid), 1_000), 2_000);
    let folder = folder_with((1..=100).map(overlapping));
    let output = Command::new("sh")
        .args(["-c", "ulimit -n 32 && exec \"$0\" print trace", env!("CARGO_BIN_EXE_xputrace")])
        .env("RAYON_NUM_THREADS", "4")
        .current_dir(&folder)
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().count(), 200);
    assert_eq!(summary_json(&folder)["totals"]["calls"], 200);
}

#[test]
fn print_takes_the_filters_of_export() {
    let folder = folder_with([samples::opencl(), samples::level_zero()]);
    let calls = |filter| {
        let lines =
            String::from_utf8(run(&folder, &format!("print trace {filter}")).stdout).unwrap();
        let names = lines.lines().filter_map(|line| line.split_once('(')?.0.rsplit(' ').next());
        Vec::from_iter(names.map(String::from))
    };
    assert_eq!(calls("--process 200 --api opencl"), ["clFinish"; 2]);
    assert_eq!(calls("--name FENCE"), ["zeFenceCreate"]);
    assert!(transcript(&folder, "print trace --from 2ms --to 1ms").contains("swap them"));
}

#[test]
fn calls_that_share_a_spelling_are_printed_with_their_own_values() {
    let mut trace = Builder::new("alpha", 1);
    for (start, nanos, queue) in [(0, 7, 0xabcdef), (1_000, 999, 0), (12_000_000_345, 1_000, 0x12)]
    {
        trace.call(FINISH, [start, start + nanos], &[queue]);
    }
    let lines = String::from_utf8(run(&folder_with([trace]), "print trace").stdout).unwrap();
    let expected = [
        "   0.000000000 1/1     7 ns clFinish(queue=0xabcdef) = CL_SUCCESS",
        "   0.000001000 1/1   999 ns clFinish(queue=NULL) = CL_SUCCESS",
        "  12.000000345 1/1  1.00 µs clFinish(queue=0x12) = CL_SUCCESS",
    ];
    assert_eq!(Vec::from_iter(lines.lines()), expected);
}
