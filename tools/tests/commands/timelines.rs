//! Ranges, filters, counters, waits and size, for `export` and `open`.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use tempfile::TempDir;
use xputrace_format::note::{Category, Label, MemoryKind, Note, Route};
use xputrace_format::{DeviceRecord, LabelId};

use crate::builder::{Builder, CREATE_BUFFER, CREATE_FENCE, FINISH};
use crate::samples::{self, enqueue, finished, launch, with_opencl_device};
use crate::{folder_with, run};

const MILLISECOND: u64 = 1_000_000;

/// The events, and what was said.
fn export(folder: &TempDir, options: &str) -> (Vec<Value>, String) {
    let output = run(folder, format!("export trace -o out.json {options}").trim_end());
    assert!(output.status.success(), "{output:?}");
    let json = fs::read(folder.path().join("out.json")).unwrap();
    let events = serde_json::from_slice::<Value>(&json).unwrap()["traceEvents"].take();
    (serde_json::from_value(events).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn micros(event: &Value, field: &str) -> f64 {
    event[field].as_f64().unwrap_or(0.0)
}

/// Times in microseconds, each with its value.
fn samples_of(events: &[Value], name: &str) -> Vec<(f64, u64)> {
    let is_its = |event: &&Value| event["ph"] == "C" && event["name"] == name;
    let value = |event: &Value| event["args"].as_object().unwrap().values().next()?.as_u64();
    events.iter().filter(is_its).map(|it| (micros(it, "ts"), value(it).unwrap())).collect()
}

fn allocate(trace: &mut Builder, at: u64, bytes: u64) {
    trace.enter(CREATE_BUFFER, at, &[1, bytes, 0]);
    trace.exit(0, at + 1_000, &[at + 1]);
}

/// Each millisecond has a kernel, whose ending is in a chunk of another thread. The first kernel
/// runs throughout. Gives where each millisecond ends in the file, too.
fn long_run(milliseconds: u64, mut each: impl FnMut(&mut Builder, u64)) -> (Builder, Vec<usize>) {
    let mut trace = with_opencl_device(Builder::new("alpha", 1));
    allocate(&mut trace, 0, 4096);
    let longest = enqueue(&mut trace, 0, 2_000);
    let ends = Vec::from_iter((1..milliseconds).map(|round| {
        let at = round * MILLISECOND;
        trace.thread(1);
        let command = enqueue(&mut trace, round, at);
        each(&mut trace, at + 2_000);
        trace.thread(2);
        trace.device_record(DeviceRecord::Finished(finished(command, [at + 5_000, at + 900_000])));
        trace.end_chunk()
    }));
    let span = [4_000, milliseconds * MILLISECOND];
    trace.device_record(DeviceRecord::Finished(finished(longest, span)));
    (trace, ends)
}

#[test]
fn a_range_has_what_the_whole_has_there_and_reads_little_else() {
    let (trace, ends) = long_run(1_000, |_, _| {});
    let folder = folder_with([trace]);
    let (range, from, to) = ("--from 500.5ms --to 503.5ms", 500_500.0, 503_500.0);
    let slices = |events: &[Value]| {
        let is_within = |event: &&Value| {
            let start = micros(event, "ts");
            event["ph"] == "X" && start <= to && from <= start + micros(event, "dur")
        };
        let fields = |it: &Value| ["ts", "dur", "name", "args"].map(|key| it[key].to_string());
        BTreeSet::from_iter(events.iter().filter(is_within).map(fields))
    };
    let expected = slices(&export(&folder, "").0);
    assert_eq!(expected.len(), 3 + 4 + 1);

    // Reading these chunks of device records gives a warning.
    let path = folder.path().join("trace/alpha-1-1.xtrace");
    let mut bytes = fs::read(&path).unwrap();
    [100, 350, 650, 900].into_iter().for_each(|round| bytes[ends[round] - 1] ^= 1);
    fs::write(path, bytes).unwrap();
    assert!(export(&folder, "").1.contains("the records of 4 chunks are missing"));

    let (events, said) = export(&folder, range);
    assert_eq!((slices(&events), &*said), (expected, ""));
    assert_eq!(events.iter().filter(|it| it["ph"] == "X" || it["cat"] == "pending").count(), 8);
    assert_eq!(samples_of(&events, "device memory allocated"), [(from, 4096)]);
    let depth = samples_of(&events, "queue 0, depth: Example GPU");
    assert_eq!(depth[..3], [(from, 2), (500_900.0, 1), (501_000.0, 2)]);
}

#[test]
fn after_too_many_allocations_to_read_memory_counts_from_the_range_and_says_so() {
    let folder = folder_with([long_run(400, |trace, at| allocate(trace, at, 10)).0]);
    let early = export(&folder, "--from 100.5ms --to 101.5ms").0;
    assert_eq!(
        samples_of(&early, "device memory allocated"),
        [(100_500.0, 5096), (101_003.0, 5106)]
    );
    let late = export(&folder, "--from 300ms --to 301.5ms").0;
    let since = samples_of(&late, "device memory allocated since 300 ms");
    assert_eq!(since, [(300_003.0, 10), (301_003.0, 20)]);
}

#[test]
fn filters_keep_a_process_an_api_or_a_name_and_refuse_mistakes() {
    let folder = folder_with([samples::opencl(), samples::level_zero()]);
    let shown = |options| {
        let events = export(&folder, options).0;
        let is_shown = |event: &&Value| event["ph"] != "M" && event["cat"] != "tracer";
        let label = |event: &Value| format!("{} {}", event["pid"], event["name"].as_str().unwrap());
        Vec::from_iter(BTreeSet::from_iter(events.iter().filter(is_shown).map(label)))
    };
    assert_eq!(shown("--name AXPY,fence"), ["100 axpy(float*)", "200 zeFenceCreate"]);
    assert_eq!(shown("--process 200 --api opencl"), ["200 clFinish"]);
    let level_zero = shown("--api level-zero");
    assert!(level_zero.contains(&"200 submit".into()), "{level_zero:?}");
    assert!(
        !level_zero.iter().any(|it| it.contains(" cl") || it.contains("GPU")),
        "{level_zero:?}"
    );
    assert_eq!(shown("--from 0.5"), ["100 device memory allocated", "200 clFinish"], "it hangs");
    for (options, remedy) in [
        ("--process 300", "no process has the pid"),
        ("--from 2ms --to 1ms", "swap them"),
        ("--from 5", "the trace ends before --from"),
        ("--api cuda", "opencl, level-zero"),
    ] {
        let output = run(&folder, &format!("export trace -o out.pftrace {options}"));
        assert!(String::from_utf8(output.stderr).unwrap().contains(remedy), "{options}");
        assert!(!output.status.success() && !folder.path().join("out.pftrace").exists());
    }
}

#[test]
fn bandwidth_adds_up_the_copies_that_run_at_once() {
    let mut trace = with_opencl_device(Builder::new("alpha", 1));
    let route = Some(Route { from: MemoryKind::Host, to: MemoryKind::Device });
    let (id, category) = (LabelId(9), Category::Transfer);
    trace.note(Note::Label(Label { id, category, route, ..Label::default() }));
    for (sequence, span) in (0..).zip([[10_000, 30_000], [20_000, 25_000]]) {
        let mut copy = finished(enqueue(&mut trace, sequence, 2_000 * sequence), span);
        (copy.command.label, copy.work.bytes) = (id, 1_000);
        trace.device_record(DeviceRecord::Finished(copy));
    }
    let events = export(&folder_with([trace]), "").0;
    let rates = [(10.0, 50_000_000), (20.0, 250_000_000), (25.0, 50_000_000), (30.0, 0)];
    assert_eq!(samples_of(&events, "queue 0, bandwidth: Example GPU"), rates);
}

#[test]
fn a_wait_gets_a_flow_only_from_the_last_work_that_it_waited_for() {
    let mut trace = with_opencl_device(Builder::new("alpha", 1));
    launch(&mut trace, 0, 0, [5_000, 20_000]);
    launch(&mut trace, 1, 2_000, [20_000, 30_000]);
    trace.call(FINISH, [10_000, 31_000], &[0xc000]);
    launch(&mut trace, 2, 40_000, [42_000, 44_000]);
    // By now the work is over.
    trace.call(FINISH, [50_000, 51_000], &[0xc000]);
    trace.thread(2);
    // For another queue, and for this one before the work was submitted.
    trace.call(FINISH, [10_000, 32_000], &[0xc001]);
    trace.call(FINISH, [39_000, 45_000], &[0xc000]);
    let events = export(&folder_with([trace]), "").0;
    let ends = events.iter().filter(|event| event["name"] == "wait");
    let ends = Vec::from_iter(ends.map(|end| (micros(end, "ts"), end["tid"] == 1)));
    assert_eq!(ends, [(29.999, false), (30.999, true)]);
}

#[test]
fn a_timeline_too_large_to_open_comes_with_a_range_that_is_not() {
    let busy = |trace: &mut Builder, at| {
        (0..200)
            .for_each(|call| trace.call(FINISH, [at + call * 90, at + call * 90 + 50], &[call]));
    };
    let folder = folder_with([long_run(400, busy).0]);
    for command in ["export trace -o out.json", "open trace --no-browser"] {
        let output = run(&folder, &format!("{command} --browser-limit 1 --from 20ms"));
        assert_eq!(output.status.success(), command.starts_with("export"));
        let said = String::from_utf8(output.stderr).unwrap();
        let range =
            said.split_once("too large for a browser, at over 1.00 MiB; cut a part out, such as ");
        let range = range.expect(&said).1.trim_end();
        assert!(range.starts_with("--from 0.02 --to "), "{range}");
        let name = if command.starts_with("export") { "out.json" } else { "out.pftrace" };
        let output = run(&folder, &format!("export trace -o {name} --browser-limit 1 {range}"));
        let size = folder.path().join(name).metadata().unwrap().len();
        assert!(
            output.stderr.is_empty() && (500_000..1 << 20).contains(&size),
            "{size} {output:?}"
        );
    }
}

#[test]
fn the_range_that_fits_reaches_past_a_long_gap() {
    let mut trace = Builder::new("alpha", 1);
    trace.call(FINISH, [0, 50], &[0]);
    for call in 0..40_000 {
        if call % 500 == 0 {
            trace.end_chunk();
        }
        let at = 7_200_500 * MILLISECOND + call * 90;
        trace.call(FINISH, [at, at + 50], &[call]);
    }
    let (folder, export) = (folder_with([trace]), "export trace -o out.json --browser-limit 1");
    let said = String::from_utf8(run(&folder, export).stderr).unwrap();
    run(&folder, &format!("{export} {}", said.split_once("such as ").expect(&said).1.trim_end()));
    let size = folder.path().join("out.json").metadata().unwrap().len();
    assert!((500_000..1 << 20).contains(&size), "{size} {said}");
}

#[test]
fn long_work_shows_a_bar_on_a_terminal_only() {
    let folder = folder_with([long_run(300, |_, _| {}).0]);
    samples::opencl().write(&folder.path().join("short"));
    let on_terminal = |arguments: &str| {
        let line = format!("stty cols 80; '{}' {arguments}", env!("CARGO_BIN_EXE_xputrace"));
        let mut script = std::process::Command::new("script");
        script.args(["-qc", &line, "/dev/null"]).env("TERM", "xterm").current_dir(&folder);
        String::from_utf8(script.output().unwrap().stdout).unwrap()
    };
    for arguments in [
        "summary trace",
        "diff trace trace",
        "export trace -o t.pftrace",
        "export trace -o t.parquet",
    ] {
        assert!(on_terminal(arguments).contains(" left"), "{arguments}");
        assert_eq!(run(&folder, arguments).stderr, b"", "{arguments}");
    }
    assert_eq!(on_terminal("export short -o t.pftrace"), "");
}

#[test]
fn calls_that_share_a_spelling_keep_their_own_arguments() {
    let mut trace = Builder::new("alpha", 1);
    let words = [0xa0, 0xb0, 0, 1, 1 << 32, u64::MAX, 0xc0];
    for (at, word) in (0..).step_by(100).zip(words) {
        trace.enter(CREATE_FENCE, at, &[word, 0x7100]);
        // The first pointer is not followed, and the second is.
        trace.exit(0, at + 10, &[u64::MAX, 1, word]);
    }
    let events = export(&folder_with([trace]), "").0;
    let calls = events.iter().filter(|event| event["cat"] == "api");
    let shown = calls.map(|call| ["desc", "phFence"].map(|it| call["args"][it].as_str().unwrap()));
    let expected = ["0xa0", "0xb0", "NULL", "0x1", "0x100000000", "0xffffffffffffffff", "0xc0"];
    assert_eq!(Vec::from_iter(shown), expected.map(|word| [word; 2]));
}
