//! The program's own ranges, from `xputrace.h`.

mod itt;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;
use xputrace_tests::{Export, Sandbox, Summary, Trace, client, perfetto, wait_until};

fn with_opencl() -> PathBuf {
    client("ranges").arg("-DWITH_OPENCL").arg(header_as_input()).opencl().build()
}

/// So that a client is built again when the header changes.
fn header_as_input() -> String {
    let header = include_bytes!("../../../include/xputrace.h");
    format!("-DHEADER_SUM={}", header.iter().map(|&byte| u64::from(byte)).sum::<u64>())
}

/// For each range, under its name and domain: those fields.
fn columns<const N: usize>(summary: &Summary, fields: [&str; N]) -> BTreeMap<String, [u64; N]> {
    let row = |row: &Value| {
        let [domain, name] = ["domain", "name"].map(|field| row[field].as_str().unwrap());
        let name = if domain.is_empty() { name.into() } else { format!("{domain}/{name}") };
        (name, fields.map(|field| row[field].as_u64().unwrap()))
    };
    summary["ranges"].as_array().expect("there are no ranges").iter().map(row).collect()
}

fn expected<const N: usize>(rows: &[(&str, [u64; N])]) -> BTreeMap<String, [u64; N]> {
    rows.iter().map(|&(name, numbers)| (name.to_owned(), numbers)).collect()
}

/// The lines of `print`, from the name on.
fn printed(sandbox: &Sandbox, trace: &Trace, options: &[&str]) -> Vec<String> {
    let text = sandbox.xputrace().arg("print").arg(trace.path()).args(options).succeed().stdout;
    let tail = |line: &str| match line.find("<range>").or(line.find("<mark>")) {
        Some(at) => line[at..].to_owned(),
        None => line.split('(').next().unwrap().split(' ').next_back().unwrap().to_owned(),
    };
    text.lines().map(tail).collect()
}

const PLAIN: [&str; 7] = [
    "<range> outer",
    "<range> inner",
    "<range> first",
    "<range> second",
    "<mark> \\u{1b}[31m \"mark\"",
    "<range> (unnamed)",
    "<range> last",
];

#[test]
fn a_process_with_only_ranges_has_them_all_and_no_calls() {
    let sandbox = Sandbox::new();
    let program = client("ranges").arg(header_as_input()).build();
    let (output, trace) = sandbox.command(program).arg("plain").trace_unchanged();
    assert_eq!(output.stdout, "1\n");
    assert_eq!(printed(&sandbox, &trace, &[]), PLAIN);
    let summary = trace.summary();
    assert_eq!(summary.total("calls"), 0);
    let rows = columns(&summary, ["count", "marks"]);
    assert_eq!((rows["second"], rows["\u{1b}[31m \"mark\""]), ([1, 0], [0, 1]));
    let text = sandbox.xputrace().arg("summary").arg(trace.path()).succeed().stdout;
    assert!(text.contains("\nouter ") && !text.contains('\u{1b}'), "{text}");
}

#[test]
fn the_printed_header_works_with_nothing_linked_in_any_kind_of_program() {
    let sandbox = Sandbox::new();
    let header = sandbox.xputrace().arg("header").succeed().stdout;
    let source = include_str!("../../clients/ranges.c").replace("../../include/", "");
    std::fs::write(sandbox.path().join("xputrace.h"), header).unwrap();
    std::fs::write(sandbox.path().join("ranges.c"), source).unwrap();
    let build = |compiler, flags: &str| {
        let strict = "-Wall -Wextra -Wpedantic -Wshadow -Werror -pthread -o program ranges.c";
        sandbox.command(compiler).args(flags.split(' ')).args(strict.split(' ')).succeed();
        sandbox.path().join("program")
    };
    for (compiler, flags) in [
        ("cc", "-std=gnu99 -O2 -fno-pie -no-pie"),
        ("cc", "-O2 -fno-pie -no-pie -Wl,-z,nodynamic-undefined-weak -masm=intel"),
        ("c++", "-xc++ -std=c++11 -O0 -fpie -pie"),
    ] {
        let (_, trace) = sandbox.command(build(compiler, flags)).arg("plain").trace_unchanged();
        assert_eq!(printed(&sandbox, &trace, &[]), PLAIN, "{compiler} {flags}");
    }
    for flags in ["-static", "-DXPUTRACE_DISABLE"] {
        let (_, trace) = sandbox.command(build("cc", flags)).arg("plain").trace_unchanged();
        assert!(!trace.path().exists(), "{flags}");
    }
}

#[test]
fn ranges_hold_their_calls_and_device_work_by_either_route() {
    let sandbox = Sandbox::new();
    for via in ["preload", "layer"] {
        let mut record = sandbox.xputrace();
        record.args(["record", "--via", via, "-o", via, "--"]).arg(with_opencl()).arg("work");
        assert_eq!(record.succeed().stdout, "120\n");
        let summary = sandbox.trace(via).summary();
        let mut rows = columns(&summary, ["count", "calls", "device_commands"]);
        assert_eq!(rows.remove("set-up").map(|[count, ..]| count), Some(1));
        let wanted = [
            ("step", [40, 160, 120]),
            ("launches", [40, 120, 120]),
            ("polling", [1, 5, 0]),
            ("from a callback", [1, 1, 1]),
        ];
        assert_eq!(rows, expected(&wanted), "{via}");
        let launches = summary.row("ranges", "launches");
        assert_eq!(launches["device_ns"], summary.row("device", "increment")["total_ns"]);
        assert_eq!(launches["call_ns"], summary.row("calls", "clEnqueueNDRangeKernel")["total_ns"]);
    }
    let lines = printed(&sandbox, &sandbox.trace("preload"), &[]);
    let step = lines.iter().position(|line| line == "<range> step").unwrap();
    assert_eq!(lines[step + 1..][..2], ["<range> launches", "clEnqueueNDRangeKernel"]);
    assert_eq!(lines[step + 5..][..2], ["clFinish", "<range> step"]);
}

/// Viewers drop a slice that neither nests with those of its track nor lies beside them.
#[track_caller]
fn assert_tracks_nest(export: &Export) {
    let mut slices = [export.slices("range"), export.slices("api")].concat();
    slices.sort_by_key(|slice| (slice["tid"].as_u64(), Export::span(slice).0));
    for track in slices.chunk_by(|a, b| a["tid"] == b["tid"]) {
        let mut ends = Vec::new();
        for slice in track {
            let (start, end) = Export::span(slice);
            ends.retain(|&outer| outer > start);
            assert!(ends.last().is_none_or(|&outer| end <= outer), "{slice}");
            ends.push(end);
        }
    }
}

#[test]
fn on_the_timeline_ranges_enclose_their_calls_or_get_a_row() {
    let sandbox = Sandbox::new();
    let (_, trace) = sandbox.command(with_opencl()).arg("work").trace();
    sandbox.xputrace().arg("export").arg(trace.path()).args(["-o", "a.pftrace"]).succeed();
    let parents = "select parent.name, child.name, count(*) from slice child
        join slice parent on parent.id = child.parent_id
        where parent.name in ('step', 'launches') group by 1, 2 order by 1, 2";
    let wanted = [
        ["launches", "clEnqueueNDRangeKernel", "120"],
        ["step", "clFinish", "40"],
        ["step", "launches", "40"],
    ];
    assert_eq!(perfetto::query(&sandbox, "a.pftrace", [parents]), [wanted]);

    let export = trace.export();
    assert_tracks_nest(&export);
    let (ranges, thread) = (export.slices("range"), &export.slices("api")[0]["tid"]);
    let apart = ranges.iter().filter(|range| range["tid"] != *thread).map(|range| &range["name"]);
    assert_eq!((ranges.len(), Vec::from_iter(apart)), (83, vec![&"from a callback".into()]));
}

#[test]
fn ranges_that_span_chunks_are_counted_once() {
    let sandbox = Sandbox::new();
    let (_, trace) = sandbox.command(with_opencl()).arg("flood").trace();
    let summary = trace.summary();
    let wanted = [("all", [1, 0, 330_000]), ("ten", [30_000, 0, 300_000])];
    assert_eq!(columns(&summary, ["count", "unfinished", "calls"]), expected(&wanted));
    assert_eq!(summary.total("calls"), 330_000);
    let middle = format!("{}ns", summary.total("span_ns") / 2);
    let lines = printed(&sandbox, &trace, &["--from", &middle, "--to", &middle]);
    assert!(lines[0] == "<range> all" && lines.len() <= 4, "{lines:?}");
}

#[test]
fn ranges_survive_a_kill() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(with_opencl());
    let trace = command.arg("killed").prepare_trace();
    assert!(!command.run().status.success());
    let wanted = [("done", [100_000, 0]), ("open", [0, 1]), ("overlapped", [0, 1])];
    assert_eq!(columns(&trace.summary_with_warnings(), ["count", "unfinished"]), expected(&wanted));
    assert_eq!(printed(&sandbox, &trace, &["--to", "0"]), ["<range> open <unfinished>"]);
}

#[test]
fn a_forked_child_names_its_ranges_again_and_ends_none_of_its_parents() {
    let sandbox = Sandbox::new();
    let (_, trace) = sandbox.command(with_opencl()).arg("fork").trace();
    assert_eq!(trace.files().len(), 2);
    assert_eq!(columns(&trace.summary(), ["count"]), expected(&[("both", [3]), ("parent", [1])]));
}

#[test]
fn a_delay_ends_in_a_process_that_makes_no_call() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(with_opencl());
    let trace = command.arg("endless").env("XPUTRACE_DELAY", "300ms").prepare_trace();
    let _running = command.spawn();
    wait_until("a range", || {
        sandbox.xputrace().arg("print").arg(trace.path()).run().stdout.contains("<range> tick")
    });
}

#[test]
fn nesting_beyond_the_limit_is_reported() {
    let sandbox = Sandbox::new();
    let summary = sandbox.command(with_opencl()).arg("deep").trace().1.summary_with_warnings();
    assert_eq!(columns(&summary, ["count", "unfinished"])["deep"], [200, 50]);
    assert!(summary.warnings()[0].contains("too many ranges were open"));
}

#[test]
fn diff_has_a_row_for_each_range() {
    let sandbox = Sandbox::new();
    let run = |delay| sandbox.command(with_opencl()).args(["work", delay]).trace().1;
    let (old, new) = (run("0"), run("1000"));
    let diff = |options: &[&str]| {
        sandbox.xputrace().arg("diff").arg(old.path()).arg(new.path()).args(options).run().stdout
    };
    let report: Value = serde_json::from_str(&diff(&["--json"])).unwrap();
    let step = report["ranges"].as_array().unwrap().iter().find(|row| row["name"] == "step");
    let step = step.unwrap();
    assert!(step["median"]["interval"].is_array(), "{step:#}");
    assert_eq!(step["new"]["total_ns"], new.summary().row("ranges", "step")["total_ns"]);
    assert_eq!((&step["old_inside"]["calls"], &step["new"]["count"]), (&160.into(), &40.into()));
    assert!(report["rows"].as_array().unwrap().iter().all(|row| row["name"] != "step"));
    let text = diff(&[]);
    assert!(text.contains("Ranges") && text.contains("160 → 160"), "{text}");
}
