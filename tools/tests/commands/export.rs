//! `export`.

use std::collections::BTreeSet;
use std::fs;
use std::io::read_to_string;
use std::os::unix::fs::PermissionsExt;

use flate2::read::GzDecoder;
use insta::assert_snapshot;
use serde_json::Value;
use tempfile::TempDir;
use xputrace_format::record::Tag;
use xputrace_format::{Command, DeviceRecord, HostTicks};

use crate::builder::{Builder, FINISH, QUERY};
use crate::samples::{self, enqueue, finished, launch, with_opencl_device};
use crate::{folder_with, run, transcript};

fn export(folder: &TempDir) -> String {
    assert!(run(folder, "export trace -o out.json").status.success());
    fs::read_to_string(folder.path().join("out.json")).unwrap()
}

fn events(json: &str, phase: &str) -> Vec<Value> {
    let parsed: Value = serde_json::from_str(json).unwrap();
    let events = parsed["traceEvents"].as_array().unwrap().iter();
    events.filter(|event| event["ph"] == phase).cloned().collect()
}

#[test]
fn the_timeline_has_calls_device_work_flows_and_marks() {
    let json = export(&folder_with([samples::opencl(), samples::level_zero()]));
    assert_eq!(events(&json, "s").len(), 6);
    assert_snapshot!(json.replace('\u{202e}', "<right-to-left override>"));
}

#[test]
fn a_trace_with_nothing_to_draw_is_still_json() {
    let json = export(&folder_with([Builder::uncalibrated("alpha", 1)]));
    assert_eq!(events(&json, "X").len(), 0);
}

#[test]
fn compression_changes_nothing_and_files_are_private() {
    let folder = folder_with([samples::opencl()]);
    run(&folder, "export trace -o out.json.gz");
    let compressed = fs::File::open(folder.path().join("out.json.gz")).unwrap();
    assert_eq!(compressed.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(read_to_string(GzDecoder::new(compressed)).unwrap(), export(&folder));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn processes_that_share_a_pid_get_tracks_of_their_own() {
    let process = |host| {
        let mut trace = with_opencl_device(Builder::new(host, 7));
        launch(&mut trace, 0, 1_000, [3_000, 4_000]);
        trace.thread(8);
        trace.call(FINISH, [1_000, 2_000], &[1]);
        trace
    };
    let slices = events(&export(&folder_with(["alpha", "alpha", "beta"].map(process))), "X");
    let distinct =
        |field| BTreeSet::from_iter(slices.iter().map(|slice| slice[field].as_u64())).len();
    assert_eq!((slices.len(), distinct("pid"), distinct("tid")), (9, 3, 9));
}

#[test]
fn no_flow_starts_at_a_call_that_was_lost() {
    let mut trace = with_opencl_device(Builder::new("alpha", 1));
    let kept = enqueue(&mut trace, 0, 1_000);
    trace.record(Tag::Loss, 0, &[1, 1]);
    trace.call(FINISH, [9_000, 9_500], &[1]);
    let mut lost = Command { sequence: 1, ..kept };
    lost.submitted_by.at = HostTicks(5_000);
    trace.device_record(DeviceRecord::Finished(finished(kept, [3_000, 4_000])));
    trace.device_record(DeviceRecord::Finished(finished(lost, [7_000, 8_000])));
    let json = export(&folder_with([trace]));
    assert_eq!((events(&json, "X").len(), events(&json, "s").len()), (4, 1));
}

#[test]
fn an_unusable_output_is_refused_and_the_trace_is_kept() {
    let folder = folder_with([]);
    let disguised = folder.path().join("trace.json");
    fs::rename(samples::opencl().write(folder.path()), &disguised).unwrap();
    let before = fs::read(&disguised).unwrap();
    let outputs = ["out.csv", "./trace.json", "missing/out.json"];
    let refusals =
        outputs.map(|output| transcript(&folder, &format!("export trace.json -o {output}")));
    assert_snapshot!(refusals.concat());
    assert_eq!(fs::read(&disguised).unwrap(), before);
}

#[test]
fn polls_in_a_callback_stay_inside_their_caller() {
    let mut trace = Builder::new("alpha", 1);
    let poll = |trace: &mut Builder, start| {
        trace.enter(QUERY, start, &[1]);
        trace.record(Tag::PollExit, 1, &[start + 1_000]);
    };
    poll(&mut trace, 1_000);
    trace.enter(FINISH, 3_000, &[1]);
    poll(&mut trace, 4_000);
    trace.exit(0, 6_000, &[]);
    let slices = events(&export(&folder_with([trace])), "X");
    let spans =
        slices.iter().map(|slice| ["ts", "dur"].map(|field| slice[field].as_f64().unwrap()));
    assert_eq!(Vec::from_iter(spans), [[0.0, 1.0], [2.0, 3.0], [3.0, 1.0]]);
}
