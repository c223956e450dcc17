//! Wording that the verdict and the evidence share.

use super::behaviour::{Behaviour, CutShort, Failure};
use super::memory::{self, Growth};
use super::rows::{Judgement, Row};
use super::stack::{Difference, Kind};
use super::statistics::Change;
use crate::text::{bytes, counted, duration, grouped};

pub fn arrow(old: u64, new: u64, show: fn(u64) -> String) -> String {
    format!("{} → {}", show(old), show(new))
}

pub fn signed(nanos: i64) -> String {
    format!("{}{}", if nanos < 0 { '-' } else { '+' }, duration(nanos.unsigned_abs()))
}

/// Such as `+4.5%`, `-20%` and `×12`.
pub fn percent(change: f64) -> String {
    match change.abs() {
        ..0.0995 => format!("{:+.1}%", 100.0 * change),
        ..9.0 => format!("{:+.0}%", 100.0 * change),
        _ => format!("×{}", grouped((change + 1.0).round() as u64)),
    }
}

/// Such as `+30% (+21% to +40%)`.
pub fn interval(change: &Change) -> String {
    match (change.change, change.interval) {
        (Some(change), Some([..=-1.0, high])) if high > 1.0 => {
            format!("{} (unresolved)", percent(change))
        }
        (Some(change), Some([low, high])) => {
            format!("{} ({} to {})", percent(change), percent(low), percent(high))
        }
        (Some(change), None) => format!("{} (too few)", percent(change)),
        (None, _) => "?".into(),
    }
}

/// The median if that shows the row's change, or there is none to show; else the total.
pub fn evidence(row: &Row, threshold: f64) -> Option<(&'static str, Change)> {
    let shows_it = |change: &Change| match row.judgement {
        Judgement::Slower => change.is_slower(threshold),
        Judgement::Faster => change.is_faster(threshold),
        _ => true,
    };
    let median = row.median.filter(shows_it).map(|median| ("median", median));
    let what = if row.is_estimate() { "estimated total" } else { "total" };
    median.or(row.total.map(|total| (what, total)))
}

/// Of a row that is slower or faster.
pub fn changed(row: &Row, threshold: f64) -> String {
    let way = if row.judgement == Judgement::Slower { "slower" } else { "faster" };
    let evidence = evidence(row, threshold).map(|(what, change)| {
        format!(": {what} {}, {}", arrow(change.old_ns, change.new_ns, duration), interval(&change))
    });
    format!("{} is {way}{}", row.title(), evidence.unwrap_or_default())
}

/// Gravest first.
pub fn worse_behaviour(behaviour: &Behaviour) -> Vec<String> {
    let mut findings = Vec::from_iter(behaviour.new_failures.first().map(failure));
    findings.extend(behaviour.cut_short.iter().map(|end| cut_short(end, "new run")));
    findings.extend(behaviour.contents.iter().flat_map(|contents| &contents.first).map(|first| {
        let after = first.kernels_before.last().map(|kernel| format!(", after {kernel}"));
        format!(
            "the results differ{}, first in transfer {} to the host ({}, {}){}",
            in_rank(first.rank),
            grouped(first.number as u64),
            first.name,
            bytes(first.bytes),
            after.unwrap_or_default(),
        )
    }));
    findings
        .extend(behaviour.exits_with_failure.then(|| "the program now ends with a failure".into()));
    findings.extend(behaviour.memory.iter().map(growth));
    findings
}

pub fn failure(failure: &Failure) -> String {
    let [old, new] = failure.counts;
    format!(
        "{} fails with {}: {} → {}{}{}",
        failure.function,
        failure.result,
        grouped(old),
        counted(new, "time"),
        String::from_iter(failure.only_in_runs.map(|runs| format!(" in {runs} of the runs"))),
        String::from_iter(failure.first_in_rank.map(|rank| format!(", first in rank {rank}"))),
    )
}

pub fn cut_short(end: &CutShort, noun: &str) -> String {
    let place = String::from_iter(end.function.as_ref().map(|function| format!(" in {function}")));
    let (runs, was) = (counted(end.runs, noun), if end.runs == 1 { "was" } else { "were" });
    format!("{runs} crashed, hung or {was} killed{place}{}", in_rank(end.rank))
}

pub fn in_rank(rank: Option<u32>) -> String {
    String::from_iter(rank.map(|rank| format!(" in rank {rank}")))
}

pub fn growth(growth: &Growth) -> String {
    let what = match growth.kind {
        memory::Kind::Allocated => "memory that the program allocates",
        memory::Kind::Resident => "the process's resident memory",
    };
    let ([old, new], [old_peak, new_peak]) = (growth.growth_bytes, growth.peak_bytes);
    format!(
        "{what} now grows: by {} in mid-run; peak {}",
        arrow(old, new, bytes),
        arrow(old_peak, new_peak, bytes)
    )
}

pub fn subject(difference: &Difference) -> String {
    let kind = match difference.kind {
        Kind::Driver => "driver",
        Kind::Platform => "platform",
        Kind::Device => "device",
        Kind::Program => "program",
        Kind::Arguments => "arguments",
        Kind::Host => "host",
        Kind::Loader => "loader",
        Kind::Compiler => "compiler",
        Kind::Extension => "extension",
        Kind::Variable => return difference.name.clone(),
        Kind::Library => return format!("{} library", difference.name),
    };
    format!("{kind} {}", difference.name).trim_end().to_owned()
}

pub fn values(values: &[String]) -> String {
    if values.is_empty() { "none".into() } else { values.join(", ") }
}
