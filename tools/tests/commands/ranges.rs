//! Ranges in traces whose every time is chosen.

use insta::assert_snapshot;
use xputrace_format::RangeNameId;
use xputrace_format::note::Note;
use xputrace_format::ranges::RangeName;
use xputrace_format::record::Tag;

use crate::builder::{Builder, FINISH};
use crate::{folder_with, run, samples, summary_json, transcript};

const MILLI: u64 = 1_000_000;

fn name(trace: &mut Builder, id: u32, domain: &str, name: &str) {
    let (domain, name) = (domain.into(), name.into());
    trace.note(Note::RangeName(RangeName { id: RangeNameId(id), domain, name }));
}

/// Each step launches a kernel and waits for it. Before that the program loads data, with no call.
pub fn training(steps: u64, loading: u64) -> Builder {
    let mut trace = samples::with_opencl_device(Builder::new("alpha", 1));
    trace.label(0, xputrace_format::note::Category::Kernel, "axpy");
    for (id, (domain, text)) in
        (1..).zip([("", "epoch"), ("net", "step"), ("", "load"), ("", "saved")])
    {
        name(&mut trace, id, domain, text);
    }
    trace.record(Tag::RangeBegin, 1, &[1_000, 0]);
    let mut at = 2_000;
    for step in 0..steps {
        let loaded = at + loading + step % 5 * 1_000;
        let end = loaded + 4 * MILLI;
        trace.record(Tag::RangeBegin, 2, &[at, 0]);
        trace.record(Tag::RangeBegin, 3, &[at + 100, 0]);
        trace.record(Tag::RangeEnd, 3, &[at + 100, loaded, 0]);
        samples::launch(&mut trace, step, loaded + 100, [loaded + 3_000, end - 5_000]);
        trace.end_chunk();
        trace.call(FINISH, [loaded + 2_000, end - 1_000], &[0xc000]);
        trace.record(Tag::RangeEnd, 2, &[at, end, 0]);
        at = end + 1_000;
    }
    trace.record(Tag::RangeBegin, 4, &[at]);
    trace
}

/// From one heading to the next that is named.
fn section<'t>(text: &'t str, from: &str, to: &str) -> &'t str {
    let rest = &text[text.find(from).expect(text)..];
    &rest[..rest.find(to).unwrap_or(rest.len())]
}

#[test]
fn print_and_summary_show_ranges() {
    let folder = folder_with([training(2, MILLI / 10)]);
    let summary = transcript(&folder, "summary trace");
    let cut = transcript(&folder, "print trace --from 50us --to 60us");
    assert_snapshot!(
        [&transcript(&folder, "print trace"), &cut, section(&summary, "Ranges", "Findings")]
            .concat()
    );
}

#[test]
fn a_late_cut_has_the_range_that_never_ended_and_no_other_early_one() {
    let mut trace = training(0, 0);
    trace.record(Tag::RangeBegin, 3, &[3_000, 0]);
    trace.end_chunk();
    trace.record(Tag::RangeEnd, 3, &[3_000, 4_000, 0]);
    trace.end_chunk();
    trace.call(FINISH, [10 * MILLI, 12 * MILLI], &[0xc000]);
    let folder = folder_with([trace]);
    assert!(run(&folder, "export trace -o cut.json --from 11ms").status.success());
    let timeline = std::fs::read_to_string(folder.path().join("cut.json")).unwrap();
    assert_eq!(timeline.matches("\"epoch\"").count(), 1, "{timeline}");
    assert!(timeline.contains("unfinished") && !timeline.contains("\"load\""), "{timeline}");
}

#[test]
fn diff_names_the_range_that_became_slower_and_passes_one_that_did_not() {
    let folder = folder_with([training(40, MILLI / 10)]);
    training(40, MILLI / 2).write(&folder.path().join("slower"));
    assert_eq!(run(&folder, "diff trace trace").status.code(), Some(0));
    let text = transcript(&folder, "diff trace slower");
    assert!(text.ends_with("exit status: 1\n"), "{text}");
    assert_snapshot!(
        [section(&text, "Regression", "Wall time"), section(&text, "Ranges", "Device work")]
            .concat()
    );
}

#[test]
fn too_many_frequent_names_lose_their_percentiles_but_not_their_sums() {
    let mut trace = Builder::new("alpha", 1);
    for id in 0..1_030 {
        name(&mut trace, id, "", &id.to_string());
        for start in (0..40).map(|round| u64::from(id) * 1_000 + round * 20) {
            trace.record(Tag::RangeBegin, id, &[start, 0]);
            trace.record(Tag::RangeEnd, id, &[start, start + 10, 0]);
        }
    }
    let summary = summary_json(&folder_with([trace]));
    let rows = summary["ranges"].as_array().unwrap();
    assert!(rows.iter().all(|row| row["count"] == 40 && row["total_ns"] == 400));
    let with =
        |median: serde_json::Value| rows.iter().filter(|row| row["median_ns"] == median).count();
    assert_eq!((with(10.into()), with(().into())), (1_024, 6));
}

/// Viewers nest what has the same time by its order in the file.
#[test]
fn ranges_and_calls_with_the_same_times_are_written_from_the_outside_in_and_left_to_right() {
    let mut trace = training(0, 0);
    for start in [10_000, 20_000] {
        trace.record(Tag::RangeBegin, 2, &[start, 0]);
        trace.record(Tag::RangeBegin, 3, &[start, 0]);
        trace.call(FINISH, [start, start + 5_000], &[0xc000]);
        // The second round's ranges end in another chunk.
        if start == 20_000 {
            trace.end_chunk();
        }
        trace.record(Tag::RangeEnd, 3, &[start, start + 5_000, 0]);
        trace.call(FINISH, [start + 5_000, start + 10_000], &[0xc000]);
        trace.record(Tag::RangeEnd, 2, &[start, start + 10_000, 0]);
    }
    let folder = folder_with([trace]);
    assert!(run(&folder, "export trace -o all.json").status.success());
    let timeline = std::fs::read(folder.path().join("all.json")).unwrap();
    let timeline: serde_json::Value = serde_json::from_slice(&timeline).unwrap();
    let slices = timeline["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == "X");
    let round = ["step", "load", "clFinish", "clFinish"];
    assert_eq!(Vec::from_iter(slices.map(|it| &it["name"])), [round, round].concat());
}
