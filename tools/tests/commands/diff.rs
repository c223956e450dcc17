//! `diff` on traces whose every time is chosen.

mod unlike;

use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};
use tempfile::TempDir;
use xputrace_format::note::{Category, Device, Label, Library, MemoryKind, Module, Note, Route};
use xputrace_format::npu::{Part, PartKind};
use xputrace_format::{DeviceId, DeviceRecord, LabelId, ModuleId, QueueId, Work};

use crate::builder::{APPEND, Builder, FINISH};
use crate::{folder_with, run, samples, transcript};

const MILLI: u64 = 1_000_000;

/// Each step launches a kernel and waits for it, and then the program works for a while.
#[derive(Clone, Copy)]
struct Run {
    steps: u64,
    kernel: u64,
    first_kernel: u64,
    pause: u64,
    name: &'static str,
    driver: &'static str,
    api: &'static str,
}

const USUAL: Run = Run {
    steps: 40,
    kernel: MILLI,
    first_kernel: 3 * MILLI,
    pause: MILLI / 10,
    name: "axpy",
    driver: "1.0",
    api: "OpenCL",
};

impl Run {
    fn slower(self, percent: u64) -> Self {
        Self { kernel: self.kernel * (100 + percent) / 100, driver: "2.0", ..self }
    }

    fn build(self) -> Builder {
        self.build_with(|_, _| {})
    }

    fn build_with(self, each_step: impl Fn(&mut Builder, u64)) -> Builder {
        self.build_in(Builder::new("alpha", 1), each_step)
    }

    fn build_in(self, process: Builder, each_step: impl Fn(&mut Builder, u64)) -> Builder {
        let mut trace = samples::with_opencl_device(process);
        trace.label(0, Category::Kernel, self.name);
        trace.note(Note::Device(Device {
            id: DeviceId(0),
            api: self.api.into(),
            name: "Example GPU".into(),
            pci_address: Some("0000:03:00.0".into()),
            driver_version: self.driver.into(),
            ticks_per_second: 1_000_000_000,
            valid_bits: 64,
            ..Default::default()
        }));
        let path = format!("/usr/lib/libexample.so.{}", self.driver);
        trace.note(Note::Library(Library { role: "driver".into(), path, build_id: None }));
        let mut at = 1_000;
        for step in 0..self.steps {
            let length = if step == 0 { self.first_kernel } else { self.kernel + step % 5 * 1_000 };
            let end = at + 2_000 + length;
            each_step(&mut trace, step);
            samples::launch(&mut trace, step, at, [at + 2_000, end]);
            trace.call(FINISH, [at + 1_000, end + 4_000], &[0xc000]);
            at = end + 4_000 + self.pause;
        }
        trace
    }
}

fn sides<const N: usize>(old: [Builder; N], new: [Builder; N]) -> TempDir {
    let folder = folder_with([]);
    for (name, runs) in [("old", old), ("new", new)] {
        for (number, run) in runs.into_iter().enumerate() {
            run.write(&folder.path().join(name).join(number.to_string()));
        }
    }
    folder
}

fn pair(old: Run, new: Run) -> TempDir {
    sides([old.build()], [new.build()])
}

fn status(folder: &TempDir, options: &str) -> i32 {
    run(folder, format!("diff old new {options}").trim()).status.code().unwrap()
}

fn report(folder: &TempDir) -> Value {
    serde_json::from_slice(&run(folder, "diff old new --json").stdout).unwrap()
}

#[test]
fn the_terminal_markdown_and_json_keep_their_form() {
    let folder = pair(USUAL, USUAL.slower(30));
    let outputs = ["", " --markdown", " --json"];
    assert_snapshot!(
        outputs.map(|output| transcript(&folder, &format!("diff old new{output}"))).concat()
    );
}

#[test]
fn a_wait_is_not_counted_on_top_of_its_kernel() {
    let report = report(&pair(USUAL, USUAL.slower(30)));
    let changes =
        report["parts"].as_array().unwrap().iter().map(|part| part["change_ns"].as_i64().unwrap());
    assert_eq!(Vec::from_iter(changes), [39 * 300_000, 0, 0, 0, 0]);
    assert_eq!(report["parts"][0]["activity"], "device");
    let wait = report["rows"].as_array().unwrap().iter().find(|row| row["name"] == "clFinish");
    assert_eq!(
        (&wait.unwrap()["effect_ns"], &wait.unwrap()["judgement"]),
        (&json!(0), &json!("unchanged"))
    );
}

#[test]
fn the_exit_status_follows_the_threshold_and_the_evidence() {
    let slower = pair(USUAL, USUAL.slower(30));
    assert_eq!(["", "--threshold 25", "--threshold 35"].map(|it| status(&slower, it)), [1, 1, 0]);
    assert_eq!(status(&pair(USUAL, USUAL), ""), 0);
    assert_eq!(status(&pair(USUAL.slower(30), USUAL), ""), 0);
    let five = |run: Run| [(); 5].map(|()| run.build());
    assert_eq!(status(&pair(USUAL, USUAL.slower(5)), ""), 0);
    assert_eq!(status(&sides(five(USUAL), five(USUAL.slower(5))), ""), 1);
}

#[test]
fn what_cannot_be_told_is_said_to_be_so() {
    let few = Run { steps: 3, ..USUAL };
    let idle = Run { pause: 3 * MILLI / 2, ..USUAL };
    let folders = [
        pair(few, few.slower(30)),
        pair(USUAL, idle),
        pair(USUAL, Run { name: "gemm", ..USUAL }),
        pair(USUAL, USUAL.slower(30)),
    ];
    let path = folders[3].path().join("new/0/alpha-1-1.xtrace");
    let bytes = fs::read(&path).unwrap();
    fs::write(path, &bytes[..bytes.len() - 1]).unwrap();
    assert!(folders.iter().all(|folder| status(folder, "") == 2));
    assert_snapshot!(
        folders.map(|folder| report(&folder)["verdict"]["lines"][0].to_string()).join("\n")
    );
}

#[test]
fn a_late_divergence_is_found_whatever_the_chunks_and_the_order_of_threads() {
    let program = |chunk: u64, extra: u64, threads: [u32; 2]| {
        let mut trace = Builder::new("alpha", 1);
        for (place, thread) in (0..).zip(threads) {
            trace.thread(thread);
            for call in 0..if thread == 2 { 10_000 } else { 10 } {
                let at = 100 * call + place;
                if call == extra {
                    trace.call(APPEND, [at, at + 10], &[]);
                }
                trace.call(FINISH, [at + 20, at + 30], &[call]);
                if call % chunk == 0 {
                    trace.end_chunk();
                }
            }
        }
        [trace]
    };
    let folder = sides(program(700, u64::MAX, [2, 3]), program(1_100, 9_000, [3, 2]));
    let found = report(&folder)["behaviour"]["divergences"].take();
    let [found] = &found.as_array().unwrap()[..] else { panic!("{found:#}") };
    assert_eq!(
        (&found["after_calls"], &found["only_new"]),
        (&json!(9_000), &json!(["zeCommandListAppendBarrier"]))
    );
    assert_eq!(found["new"]["calls"][2], "clFinish(queue=0x2327) = CL_SUCCESS");
}

#[test]
fn where_binaries_are_unknown_another_compiler_is_the_suspect() {
    let built_by = |run: Run, path: &str| {
        let (mut trace, id) = (run.build(), ModuleId(1));
        trace.note(Note::Library(Library {
            role: "compiler".into(),
            path: path.into(),
            build_id: None,
        }));
        trace.note(Note::Module(Module {
            id,
            source_hash: Some("01".into()),
            ..Module::default()
        }));
        let (category, name) = (Category::Kernel, run.name.into());
        trace.note(Note::Label(Label { category, name, module: Some(id), ..Label::default() }));
        [trace]
    };
    let folder =
        sides(built_by(USUAL, "/a/libigc.so.1"), built_by(USUAL.slower(30), "/b/libigc.so.2"));
    let cause =
        json!({"kind": "compiler", "text": "another compiler built it: libigc.so.1 → libigc.so.2"});
    assert_eq!(report(&folder)["rows"][0]["causes"], json!([cause]));
}

#[test]
fn a_costlier_first_run_is_kept_out_of_the_median() {
    let report = report(&pair(USUAL, Run { first_kernel: 900 * MILLI, ..USUAL }));
    assert_eq!(report["verdict"]["likely_cause"]["kind"], "first_run");
    assert_eq!(report["rows"][0]["median"]["change"], 0.0);
}

#[test]
fn back_ends_are_matched_by_kernel_direction_and_device() {
    let with_copy = |run: Run, name: &str, to| {
        let mut trace = run.build();
        let route = Some(Route { from: MemoryKind::Device, to });
        trace.note(Note::Label(Label {
            id: LabelId(1),
            category: Category::Transfer,
            name: name.into(),
            route,
            ..Label::default()
        }));
        let mut copy = samples::finished(
            samples::enqueue(&mut trace, 40, 99 * MILLI),
            [100 * MILLI, 101 * MILLI],
        );
        (copy.command.label, copy.work) = (LabelId(1), Work { bytes: 1 << 20, ..Work::default() });
        trace.device_record(DeviceRecord::Finished(copy));
        [trace]
    };
    let old = with_copy(USUAL.slower(40), "clEnqueueReadBuffer", MemoryKind::Plain);
    let new = with_copy(
        Run { api: "Level Zero", ..USUAL },
        "zeCommandListAppendMemoryCopy",
        MemoryKind::Host,
    );
    assert_snapshot!(transcript(&sides(old, new), "diff old new"));
}

#[test]
fn the_layers_of_a_graph_are_judged_one_by_one() {
    let graph = |attention: u64| {
        let mut trace =
            Run { kernel: attention + MILLI / 2, ..USUAL }.build_with(|trace, sequence| {
                for (name, duration_ns) in [(5, attention), (6, MILLI / 2)] {
                    let part = Part {
                        queue: QueueId(0),
                        sequence,
                        kind: PartKind::Layer,
                        name: LabelId(name),
                        duration_ns,
                        ..Part::default()
                    };
                    trace.device_record(DeviceRecord::Part(part));
                }
            });
        trace.label(0, Category::Inference, "decode");
        trace.label(5, Category::Other, "attention");
        trace.label(6, Category::Other, "softmax");
        [trace]
    };
    let report = report(&sides(graph(MILLI / 2), graph(MILLI)));
    let rows = report["rows"].as_array().unwrap().iter().filter(|row| row["name"] == "decode");
    let mut rows =
        Vec::from_iter(rows.map(|row| (row["layer"].as_str(), row["judgement"].as_str().unwrap())));
    rows.sort();
    assert_eq!(
        rows,
        [(None, "slower"), (Some("attention"), "slower"), (Some("softmax"), "unchanged")]
    );
    assert_eq!(report["new"]["timed_commands"], 40);
}

#[test]
fn what_is_shared_has_no_arguments_and_takes_no_markup_from_a_trace() {
    let odd = Run { name: "<img src=x>|[a](http://b)@c\u{1b}[2J\n#", ..USUAL };
    let folder = pair(odd, odd.slower(30));
    let markdown = transcript(&folder, "diff old new --markdown --html page.html");
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    assert!(markdown.contains(r"\<img src=x\>\|\[a\](http:&#8203;//b)@&#8203;c\\u{1b}\[2J\\n#"));
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img"));
    for text in [markdown, page, transcript(&folder, "diff old new")] {
        assert!(text.contains("solver") && !text.contains("two words") && !text.contains('\u{1b}'));
    }
}

#[test]
fn the_timeline_has_both_runs_from_their_first_device_work() {
    let mut late = USUAL.build();
    late.thread(2);
    late.call(FINISH, [0, 500], &[0]);
    let folder = sides([USUAL.build()], [late]);
    run(&folder, "diff old/0 --vs new/0 --perfetto both.json");
    let timeline: Value =
        serde_json::from_slice(&fs::read(folder.path().join("both.json")).unwrap()).unwrap();
    let events = timeline["traceEvents"].as_array().unwrap();
    let processes = events.iter().filter(|event| event["name"] == "process_name").map(|process| {
        let kernels = Vec::from_iter(
            events.iter().filter(|it| it["pid"] == process["pid"] && it["cat"] == "device"),
        );
        (
            process["args"]["name"].as_str().unwrap(),
            kernels.len(),
            kernels[0]["ts"].as_f64().unwrap(),
        )
    });
    assert_eq!(
        Vec::from_iter(processes),
        [("old: solver", 40, 3.0), ("new: solver (pid 1)", 40, 3.0)]
    );
}

#[test]
fn summary_puts_a_cost_on_waits_and_on_a_starved_device() {
    let folder = folder_with([Run { pause: 3 * MILLI, ..USUAL }.build()]);
    let findings = crate::summary_json(&folder)["findings"].take();
    let costs = findings
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["kind"].as_str().unwrap(), it["cost_ns"].as_u64().unwrap()));
    let expected =
        [("starved_device", 39 * (3 * MILLI + 6_000)), ("wait_after_every_launch", 40 * 5_000)];
    assert_eq!(Vec::from_iter(costs), expected);
}
