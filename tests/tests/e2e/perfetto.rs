//! Timelines, as Perfetto's own trace processor reads them.

use std::fs;

use xputrace_format::note::{ClockPair, Note};
use xputrace_format::{HostNanos, HostTicks};
use xputrace_tests::perfetto::{Rows, query};
use xputrace_tests::{Sandbox, client};

use crate::builder::{BUILD, Builder, FINISH, UNIX_NANOS};
use crate::common::scenario;
use crate::samples;

const SLICES: &str = "select ts - (select min(ts) from slice) at, dur, depth, category, name,
    (select group_concat(key || '=' || display_value) from
        (select replace(replace(key, 'debug.', ''), 'args.', '') key, display_value from args
        where arg_set_id = s.arg_set_id and key regexp '^(debug|args)[.]' order by 1))
    from slice s order by 1, 2, 3, 4, 5, 6";
/// In JSON, Perfetto binds the flows of an inference to its layers or tasks.
const FLOWS: &str =
    "with ends as materialized (select id end_id, iif(category in ('layer', 'task'),
        (select id from ancestor_slice(s.id) where depth = 0), id) whole from slice s
        where id in (select slice_in from flow union select slice_out from flow))
    select o.ts - (select min(ts) from slice), o.name, i.ts - o.ts, i.name from flow
    join ends a on a.end_id = slice_out join slice o on o.id = a.whole
    join ends b on b.end_id = slice_in join slice i on i.id = b.whole order by 1, 2, 3, 4";
const SAMPLES: &str = "select ts - (select min(ts) from slice), value from counter order by 1, 2";

/// Gives the slices and flows.
#[track_caller]
fn assert_formats_agree(sandbox: &Sandbox, options: &[&str]) -> [Rows; 2] {
    let [json, protobuf] = ["out.json", "out.pftrace"].map(|name| {
        sandbox.xputrace().args(["export", "trace", "-o", name]).args(options).succeed();
        query(sandbox, name, [SLICES, FLOWS, SAMPLES])
    });
    for (json, protobuf) in json.iter().zip(&protobuf) {
        assert_eq!(json.iter().zip(protobuf).find(|(json, protobuf)| json != protobuf), None);
        assert!(json.len() == protobuf.len() && !json.is_empty());
    }
    let [slices, flows, _] = protobuf;
    [slices, flows]
}

fn count(rows: &Rows, column: usize, value: &str) -> u64 {
    rows.iter().filter(|row| row[column] == value).count() as u64
}

#[test]
fn json_and_protobuf_hold_the_same_slices_flows_and_counters_of_real_programs() {
    let sandbox = Sandbox::new();
    let level_zero = |name| sandbox.command(client(name).level_zero().build());
    let traces = [
        scenario(&sandbox, "threads", "shared_queue").trace(),
        level_zero("level_zero_work").software_driver().trace(),
        level_zero("npu_inference")
            .arg("profiled")
            .software_driver()
            .env("ZE_SOFTWARE_NPU", "1")
            .trace(),
    ];
    fs::create_dir(sandbox.path().join("trace")).unwrap();
    for file in traces.iter().flat_map(|(_, trace)| trace.files()) {
        fs::copy(&file, sandbox.path().join("trace").join(file.file_name().unwrap())).unwrap();
    }
    let [slices, flows] = assert_formats_agree(&sandbox, &[]);
    let summary = sandbox.trace("trace").summary_with_warnings();
    assert_eq!(count(&slices, 3, "api"), summary.total("calls"));
    assert_eq!(count(&slices, 3, "device"), summary.counts("device").values().sum::<u64>());
    assert_eq!(count(&slices, 3, "layer"), 10);
    assert_eq!(
        (count(&flows, 1, "clEnqueueNDRangeKernel"), count(&flows, 3, "idle")),
        (1600, 1600)
    );
    // Five launches are immediate, and five executions have the one that was appended to a list.
    let from_launch = flows.iter().filter(|flow| flow[1] == "zeCommandListAppendLaunchKernel");
    let from_launch = Vec::from_iter(from_launch.cloned());
    let reached = ["increment", "zeCommandQueueExecuteCommandLists"];
    assert_eq!(reached.map(|name| count(&from_launch, 3, name)), [5, 5]);
}

/// Slices that start together, abut, come out of order or have no length.
fn ties() -> Builder {
    let mut trace = samples::with_opencl_device(Builder::new("beta", 100));
    trace.enter(BUILD, 10_000, &[0]);
    trace.call(FINISH, [10_000, 11_000], &[1]);
    trace.call(FINISH, [11_000, 12_000], &[2]);
    trace.exit(0, 12_000, &[u64::MAX]);
    let spans = [[40_000, 50_000], [30_000, 40_000], [50_000, 50_000], [60_000, 70_000]];
    for (sequence, span) in (0..).zip(spans) {
        samples::launch(&mut trace, sequence, 12_000 + 1_000 * sequence, span);
    }
    trace.call(FINISH, [20_000, 71_000], &[0xc000]);
    trace
}

#[test]
fn the_formats_agree_on_ties_failures_and_hangs_across_hosts() {
    let sandbox = Sandbox::new();
    for process in [samples::opencl(), samples::level_zero(), ties()] {
        process.write(&sandbox.path().join("trace"));
    }
    let [slices, flows] = assert_formats_agree(&sandbox, &[]);
    assert_eq!(count(&slices, 4, "failed: CL_INVALID_BUFFER_SIZE"), 1);
    assert_eq!(count(&slices, 1, "-1"), 1, "one call never returned");
    assert_eq!((count(&flows, 3, "axpy(float*)"), count(&flows, 3, "work done")), (6, 2));

    let tracks =
        "select parent.name, own.name, extract_arg(own.source_arg_set_id, 'sibling_order_rank')
        from track own join track parent on parent.id = own.parent_id
        where parent.name = 'Example NPU' order by 3";
    let [tracks] = query(&sandbox, "out.pftrace", [tracks]);
    let names = Vec::from_iter(tracks.iter().map(|track| &track[1]));
    assert_eq!(names, ["queue 1", "queue 1, not timed", "queue 1, depth"]);

    let [slices, _] = assert_formats_agree(&sandbox, &["--from", "33us", "--to", "56us"]);
    assert_eq!(count(&slices, 3, "device"), 6);
}

/// A field of a protobuf message.
fn number(field: u32, value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::uint64::encode(field, &value, &mut out);
    out
}

fn message(field: u32, parts: &[Vec<u8>]) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(field, &parts.concat(), &mut out);
    out
}

#[test]
fn a_system_trace_lines_up_before_or_after_ours() {
    const RAW: u64 = 7_000_000_000;
    const BOOTTIME: u64 = 900_000_000_000;
    let (sandbox, mut trace) = (Sandbox::new(), Builder::uncalibrated("alpha", 100));
    for ticks in [0, 2_000_000_000] {
        trace.note(Note::Clock(ClockPair {
            ticks: HostTicks(ticks),
            monotonic_raw: HostNanos(RAW + ticks),
            boottime_ns: BOOTTIME + ticks,
            unix_ns: UNIX_NANOS + ticks,
        }));
    }
    trace.call(FINISH, [10_000, 30_000], &[1]);
    trace.write(&sandbox.path().join("trace"));
    sandbox.xputrace().args(["export", "trace", "-o", "ours.pftrace"]).succeed();
    let ours = fs::read(sandbox.path().join("ours.pftrace")).unwrap();

    // As Perfetto's service writes them: a snapshot that makes BOOTTIME the trace's clock, and the
    // kernel's events on that clock. It has no reading of the raw clock, so only ours relates the two.
    let boottime = message(1, &[number(1, 6), number(2, BOOTTIME)]);
    let snapshot = message(6, &[boottime, number(2, 6)]);
    let mark = |at, text: &str| {
        let print = message(3, &[message(2, &[text.into()])]);
        message(2, &[number(1, BOOTTIME + at), number(2, 100), print])
    };
    let kernel =
        message(1, &[number(1, 0), mark(15_000, "B|100|system\n"), mark(40_000, "E|100\n")]);
    let system = [snapshot, kernel].map(|data| message(1, &[data, number(10, 1)])).concat();

    let slices = "select s.name, ts - (select min(ts) from slice), dur, tid, utid from slice s
        join thread_track t on t.id = track_id join thread using (utid) order by ts";
    for files in [[&ours[..], &system], [&system, &ours]] {
        fs::write(sandbox.path().join("both.pftrace"), files.concat()).unwrap();
        let [slices] = query(&sandbox, "both.pftrace", [slices]);
        let thread = &slices[0][4];
        let expected =
            [["clFinish", "0", "20000", "100", thread], ["system", "5000", "25000", "100", thread]];
        assert_eq!(slices, expected);
    }
}

#[test]
fn diff_aligns_two_runs_in_protobuf_too() {
    let sandbox = Sandbox::new();
    for (name, at) in [("old", 10_000), ("new", 500_000)] {
        let mut trace = samples::with_opencl_device(Builder::new("alpha", 100));
        trace.call(FINISH, [0, 1_000], &[1]);
        samples::launch(&mut trace, 0, at, [at + 2_000, at + 9_000]);
        trace.write(&sandbox.path().join(name));
    }
    sandbox.xputrace().args(["diff", "old", "new", "--perfetto", "both.pftrace"]).run();
    let kernels =
        "select ts - (select min(ts) from slice), dur from slice where category = 'device'";
    let processes = "select name from process where name not null order by name";
    let [kernels, processes] = query(&sandbox, "both.pftrace", [kernels, processes]);
    assert_eq!(kernels, [["502000", "7000"]; 2]);
    assert_eq!(processes, [["new: solver (pid 100)"], ["old: solver"]]);
}
