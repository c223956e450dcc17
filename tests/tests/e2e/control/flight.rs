//! The flight recorder.

use std::fs;
use std::path::PathBuf;

use xputrace_format::capture::segments_folder;
use xputrace_format::{Detail, Event, TraceFile};
use xputrace_tests::{Sandbox, Trace, client, wait_until};

use super::{Driven, conclusions, numbers, program, run};

fn segments(trace: &Trace) -> Vec<PathBuf> {
    let entries = fs::read_dir(segments_folder(&trace.files()[0])).unwrap();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

fn has_discarded(trace: &Trace) -> bool {
    !segments(trace)[0].ends_with("000001")
}

#[test]
fn the_latest_megabyte_is_kept_with_its_names_and_clocks() {
    let sandbox = Sandbox::new();
    let (mut driven, trace) = Driven::start(&mut program(&sandbox, "KEEP_SIZE=1MB", ""));
    driven.obey("setup");
    let mut rounds = 0;
    while !has_discarded(&trace) {
        driven.obey("launch=2000 call=100000");
        // The newest first, since it grows only after the oldest has gone.
        let sizes = segments(&trace).into_iter().rev().filter_map(|path| path.metadata().ok());
        assert!(sizes.map(|facts| facts.len()).sum::<u64>() <= 1_000_000);
        rounds += 1;
    }
    wait_until("a rate", || run(&sandbox, "top trace1").contains("calls/s"));
    driven.obey("launch=7 call=1");
    driven.finish();

    let kept = numbers(&trace);
    assert!(kept.iter().copied().eq(kept[0]..=rounds * 100_000) && kept.len() > 10_000);
    let summary = trace.summary();
    assert!(summary.commands("slow") >= 7 && summary.row("device", "slow")["module"].is_u64());
    assert_eq!(["pending_commands", "unplaced_commands"].map(|it| summary.total(it)), [0, 0]);
    assert_eq!((summary.calls("clCreateKernel"), conclusions(&summary)), (0, vec![]));
    assert!(summary["omissions"][0].as_str().unwrap().starts_with("The flight recorder discarded"));
    assert!(trace.files()[0].metadata().unwrap().len() < 50_000);

    fs::remove_file(&segments(&trace)[1]).unwrap();
    assert!(run(&sandbox, "summary trace1").contains(".segments folder is missing"));
}

/// Other calls go on until the start of the hang has been discarded.
fn check_old_hang(variable: &str) {
    let sandbox = Sandbox::new();
    let mut command = program(&sandbox, "KEEP_TIME=100ms", "");
    let (mut driven, trace) = Driven::start(command.env(variable, "1"));
    driven.obey("setup hang");
    wait_until("the hang", || run(&sandbox, "top trace1").contains(" in clFinish"));
    // The rings of the launch and the wait are flushed only now and then.
    let records = || TraceFile::open(&trace.files()[0]).unwrap();
    let mut listed_in = None;
    wait_until("the launch to be discarded", || {
        driven.obey("call=20000 sleep=20");
        let file = records();
        let kept = &file.definitions().segments;
        listed_in =
            listed_in.or(kept.values().find(|it| !it.pending.is_empty()).map(|it| it.number));
        listed_in.is_some_and(|number| kept.keys().all(|&kept| kept > number))
    });
    driven.running.signal(libc::SIGKILL);
    driven.running.wait();
    let report = run(&sandbox, "top trace1");
    assert!(
        report.contains(" in clFinish") && report.contains("waits for 1 × increment"),
        "{report}"
    );
    let summary = trace.summary_with_warnings();
    assert_eq!(
        (summary.total("pending_commands"), summary.calls("clEnqueueNDRangeKernel")),
        (1, 0)
    );
    assert_eq!(summary.warnings().len(), usize::from(variable == "NETWORK"));
}

#[test]
fn a_hang_from_before_the_kept_time_still_shows_its_call_and_its_work() {
    check_old_hang("LOCAL");
}

#[test]
fn so_it_does_on_a_network_disk() {
    check_old_hang("NETWORK");
}

#[test]
fn idle_time_pushes_nothing_out() {
    let sandbox = Sandbox::new();
    let mut command = program(&sandbox, "KEEP_TIME=200ms", "call=5 sleep=1000 kill");
    let trace = command.env("NETWORK", "1").prepare_trace();
    command.run();
    assert_eq!(trace.summary_with_warnings().total("calls"), 5);
}

#[test]
fn kills_at_random_moments_lose_and_double_nothing_of_what_is_kept() {
    let flood = client("safety/flood").opencl().arg("-rdynamic").build();
    let mut discards = 0;
    for seed in 1..=48 {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&flood);
        // Nearly every chunk starts a segment and discards another.
        let trace = command.arg(seed.to_string()).env("XPUTRACE_KEEP_TIME", "1us").prepare_trace();
        assert!(!command.run().status.success());
        let file = TraceFile::open(&trace.files()[0]).unwrap();
        assert_eq!(file.warnings(), [], "seed {seed}");
        let is_cut = file.definitions().discarded_until().is_some();
        discards += u32::from(is_cut);
        let (counts, mut reader) =
            (fs::read(sandbox.path().join("counts")).unwrap(), file.reader().unwrap());
        let word = |index: usize| u64::from_ne_bytes(*counts[8 * index..].first_chunk().unwrap());
        for [thread, returned] in [[word(0), word(1)], [word(2), word(3)]] {
            let mut next = (!is_cut).then_some(0);
            for chunk in file.chunks().iter().filter(|it| u64::from(it.thread().0) == thread) {
                for event in reader.events(chunk, Detail::Arguments).unwrap().iter() {
                    let Event::Call(call) = event else { continue };
                    assert_eq!(call.arguments[2], next.unwrap_or(call.arguments[2]), "seed {seed}");
                    next = Some(call.arguments[2] + u64::from(call.status.is_some()));
                }
            }
            assert!(
                next.is_none_or(|next| (returned..=returned + 1).contains(&next)),
                "seed {seed}"
            );
        }
    }
    assert!(discards > 0);
}
