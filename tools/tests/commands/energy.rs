//! A sum of energy says what it lacks.

use xputrace_format::HostTicks;
use xputrace_format::counters::{Counter, CounterSet, ENERGY, Kind, Row, Sample, Source};
use xputrace_format::note::Note;
use xputrace_format::record::Tag;

use crate::builder::{Builder, FINISH};
use crate::{folder_with, summary_json, transcript};

const PERIOD: u64 = 1_000_000;

fn sampled(joules: &[f64]) -> Builder {
    let mut process = Builder::new("node", 100);
    process.thread(100);
    process.call(FINISH, [1000, 2000], &[1]);
    let energy =
        Counter { name: ENERGY.into(), unit: "J".into(), kind: Kind::Amount, ..Counter::default() };
    let set =
        CounterSet { source: Source::Sysman, counters: vec![energy], ..CounterSet::default() };
    process.note(Note::Counters(set));
    for (number, &value) in (1..).zip(joules) {
        let (end, values) = (HostTicks(number * PERIOD), vec![value]);
        let sample = Sample { end, length_ns: PERIOD, values, ..Sample::default() };
        let (kind, words) = Row::Sample(sample).to_words();
        process.record(Tag::Device, kind, &words);
    }
    process
}

/// What the summary's line says after its heading, and whether `diff` compares the energy.
fn shown(process: Builder) -> (String, bool) {
    let folder = folder_with([process]);
    let summary = transcript(&folder, "summary trace");
    let line = summary.lines().find_map(|line| line.strip_prefix("Energy: ")).expect(&summary);
    (line.into(), transcript(&folder, "diff trace trace --all").contains("nergy"))
}

#[test]
fn the_energy_of_a_whole_run_is_given_plainly() {
    let line = "5.00 J, for all users of these devices.";
    assert_eq!(shown(sampled(&[2.0, 3.0])), (line.into(), true));
}

#[test]
fn energy_with_unread_samples_is_a_lower_bound() {
    let joules = [2.0, f64::NAN, 3.0];
    let line = "at least 5.00 J, for all users of these devices. It lacks 1 sample that could not be read.";
    assert_eq!(shown(sampled(&joules)), (line.into(), false));
    assert_eq!(summary_json(&folder_with([sampled(&joules)]))["counters"]["energy_unread"], 1);
}

#[test]
fn the_energy_of_a_run_that_paused_is_a_lower_bound() {
    let mut process = sampled(&[2.0, 3.0]);
    process.note(Note::Pause { at: HostTicks(3 * PERIOD), is_paused: true });
    let line = "at least 5.00 J, for all users of these devices. It lacks the time that was paused or discarded.";
    assert_eq!(shown(process), (line.into(), false));
}
