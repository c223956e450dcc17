//! The few lines that a report leads with, and its exit status.

use serde::Serialize;

use super::causes::Cause;
use super::phrases::{self, arrow, interval, percent, signed};
use super::ranks::Rank;
use super::report::{Description, Report, grew_most};
use super::rows::{Judgement, Row};
use super::stack::Kind;
use crate::text::{counted, duration, grouped};

/// If a slowdown of this size cannot be ruled out, no all-clear is given.
const BLIND: f64 = 0.5;
/// Nor if the wall time grew by this much, in share and in nanoseconds, with nothing to show for it.
const SUSPICIOUS: (f64, i64) = (0.25, 50_000_000);
/// Device work that is a smaller share of the wall time cannot make a comparison too noisy.
const MIN_DEVICE_SHARE: f64 = 0.1;
const MAX_FINDINGS: usize = 3;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    NoRegression = 0,
    Regression = 1,
    #[default]
    CannotTell = 2,
}

#[derive(Default, Serialize)]
pub struct Verdict {
    pub outcome: Outcome,
    pub lines: Vec<String>,
    /// Of the largest slowdown that has one.
    pub likely_cause: Option<Cause>,
}

impl Verdict {
    pub fn of(report: &Report) -> Self {
        let slowdowns = slowdowns(report);
        let mut findings = Vec::from_iter(
            phrases::worse_behaviour(&report.behaviour).into_iter().map(|text| (text, None)),
        );
        findings.extend(super::media::slowdowns(&report.media).map(|text| (text, None)));
        findings.extend(slowdowns.iter().cloned());

        let (outcome, headline) = match (obstacle(report), doubt(report)) {
            (Some(obstacle), _) => (Outcome::CannotTell, format!("Cannot tell: {obstacle}.")),
            _ if !findings.is_empty() => {
                (Outcome::Regression, format!("Regression: {}.", findings[0].0))
            }
            (_, Some(doubt)) => (Outcome::CannotTell, format!("Cannot tell: {doubt}.")),
            _ => (Outcome::NoRegression, all_clear(report)),
        };
        let mut lines = vec![headline];
        for (index, (text, cause)) in findings.iter().enumerate().take(MAX_FINDINGS) {
            if index > 0 || outcome != Outcome::Regression {
                lines.push(format!("Also: {text}."));
            }
            lines.extend(cause.iter().map(|cause| format!("  Likely cause: {}.", cause.text)));
        }
        if let more @ 1.. = findings.len().saturating_sub(MAX_FINDINGS) {
            lines.push(format!("And {} below.", counted(more as u64, "more regression")));
        }
        lines.extend(
            [
                back_ends(report),
                gains(report),
                wall_time(report),
                ranks(report),
                untimed(report),
                Some(stack(report)),
            ]
            .into_iter()
            .flatten(),
        );
        lines.extend(report.omissions.iter().cloned());
        Self { outcome, lines, likely_cause: slowdowns.into_iter().find_map(|(_, cause)| cause) }
    }
}

fn judged(report: &Report, judgement: Judgement) -> impl Iterator<Item = &Row> {
    report.rows.iter().filter(move |row| row.judgement == judgement)
}

/// Largest first. The wall time is one only where the rows do not account for it.
fn slowdowns(report: &Report) -> Vec<(String, Option<Cause>)> {
    let rows = Vec::from_iter(judged(report, Judgement::Slower));
    let describe =
        |row: &&Row| (phrases::changed(row, report.threshold), row.causes.first().cloned());
    let mut slowdowns = Vec::from_iter(rows.iter().map(describe));
    let explained = rows
        .iter()
        .filter(|row| row.layer.is_none())
        .fold(0_i64, |sum, row| sum.saturating_add(row.effect_ns));
    if report.wall.is_slower(report.threshold) && explained < report.wall.nanos() / 2 {
        let text = format!(
            "the run takes {} longer{}",
            duration(report.wall.nanos().unsigned_abs()),
            String::from_iter(
                grew_most(&report.parts).map(|it| format!(", mostly in {}", it.name()))
            )
        );
        slowdowns.insert(0, (text, report.causes.first().cloned()));
    }
    if is_one_rank_slower(report) {
        slowdowns.extend(worst_rank(report).map(|rank| (rank.describe(), None)));
    }
    let ranges = report.range_rows().filter(|row| row.judgement == Judgement::Slower);
    slowdowns.extend(ranges.map(|row| describe(&row)));
    slowdowns
}

fn worst_rank(report: &Report) -> Option<&Rank> {
    report.ranks.as_ref()?.worst.as_ref()
}

/// And no row shows it, since they pool all ranks.
fn is_one_rank_slower(report: &Report) -> bool {
    worst_rank(report).is_some_and(|rank| rank.device.is_slower(report.threshold))
        && judged(report, Judgement::Slower).all(|row| row.category.is_none())
}

fn ranks(report: &Report) -> Option<String> {
    let rank = worst_rank(report).filter(|_| !is_one_rank_slower(report))?;
    Some(format!("Ranks: {}.", rank.describe()))
}

fn untimed(report: &Report) -> Option<String> {
    let (old, new) = (report.old.other_commands, report.new.other_commands);
    (old != new).then(|| format!("Device commands with no times: {}.", arrow(old, new, grouped)))
}

/// Why even a finding would mean little: the sides do not hold the same work.
fn obstacle(report: &Report) -> Option<String> {
    let sides = [("old", &report.old), ("new", &report.new)];
    if let Some((name, _)) = sides.into_iter().find(|(_, side)| side.lacks_records) {
        return Some(format!("records of the {name} side are missing"));
    }
    if let Some(ranks) = report.ranks.as_ref().filter(|ranks| !ranks.are_the_same) {
        let counts = arrow(ranks.counts[0], ranks.counts[1], grouped);
        return Some(format!("the runs do not have the same ranks: {counts} have a file"));
    }
    let end = report.behaviour.old_cut_short.as_ref()?;
    Some(format!("{}, so the totals are of different work", phrases::cut_short(end, "old run")))
}

/// The largest work that only one side has, if such work takes most of that side's device time.
fn stranger<'r>(report: &'r Report, side: usize, more: &'r [Row]) -> Option<&'r Row> {
    let time = |row: &&Row| [&row.old, &row.new][side].as_ref().map_or(0, |times| times.total_ns);
    let work = report.rows.iter().chain(more).filter(|row| row.is_work());
    let (own, common): (Vec<_>, Vec<_>) =
        work.partition(|row| row.old.is_none() || row.new.is_none());
    let sum = |rows: &[&Row]| rows.iter().map(|row| time(row) as f64).sum::<f64>();
    let wall = [report.wall.old_ns, report.wall.new_ns][side] as f64;
    let is_most = sum(&own) > sum(&common).max(MIN_DEVICE_SHARE * wall);
    own.into_iter().max_by_key(time).filter(|_| is_most)
}

/// Why the lack of a finding would mean little.
fn doubt(report: &Report) -> Option<String> {
    const MORE_RUNS: &str = "record three runs a side or more, as `xputrace compare` does";
    let is_untimed = |side: &Description| {
        side.other_commands > side.timed_commands.saturating_add(side.estimated_commands)
    };
    let on_device = Vec::from_iter(device_rows(report));
    let time = |rows: &mut dyn Iterator<Item = &&Row>| {
        rows.flat_map(|row| &row.old).map(|old| old.total_ns as f64).sum::<f64>()
    };
    let limit = BLIND.max(report.threshold);
    let blind = time(
        &mut on_device.iter().filter(|row| row.worst_case().is_none_or(|worst| worst > limit)),
    );
    let telling =
        if on_device.is_empty() { Vec::from_iter(report.all_rows()) } else { on_device.clone() };
    let has_samples =
        telling.iter().any(|row| row.median.is_some_and(|median| median.interval.is_some()));
    let has_runs = report.old.runs.min(report.new.runs) >= 3;
    Some(if is_untimed(&report.old) || is_untimed(&report.new) {
        "most device work has no times; `xputrace summary` says why".into()
    } else if !report.warnings.is_empty() {
        "a trace is incomplete; see the warnings".into()
    } else if on_device.is_empty() && report.old.timed_commands + report.new.timed_commands > 0 {
        "the sides have no device work in common".into()
    } else if let Some(row) = stranger(report, 1, &[]) {
        format!("most device time is in work that the old side lacks, such as {}", row.title())
    } else if let Some(row) =
        stranger(report, 0, &[]).filter(|_| report.new.other_commands > report.old.other_commands)
    {
        format!("the new side has no times for {}; `xputrace summary` says why", row.title())
    } else if let Some(row) = (0..2).find_map(|side| stranger(report, side, &report.one_sided))
        && report.coverage.is_some_and(|it| it.same_commands && it.omits.device_times)
    {
        format!("sampling missed {} on one side; time more of the launches", row.title())
    } else if !has_samples && !has_runs {
        format!("too few samples; repeat the work more often, or {MORE_RUNS}")
    } else if blind > time(&mut on_device.iter()) / 2.0
        && blind > MIN_DEVICE_SHARE * report.wall.old_ns as f64
    {
        format!(
            "the device's times are too few or too noisy to rule out {}; use a quieter machine, or record more runs",
            percent(limit)
        )
    } else if report.wall.change > Some(SUSPICIOUS.0.max(report.threshold))
        && report.wall.nanos() > SUSPICIOUS.1
    {
        let remedy =
            if has_runs { "use a quieter machine, or record more runs" } else { MORE_RUNS };
        format!("the wall time grew, but runs can differ by as much; {remedy}")
    } else if report
        .behaviour
        .contents
        .as_ref()
        .is_some_and(|contents| contents.recorded == [true, true] && contents.compared == 0)
    {
        "no checksum could be compared; only what a GPU transfers to the host is hashed".into()
    } else {
        return None;
    })
}

/// The device work that both sides have, and that is judged.
fn device_rows(report: &Report) -> impl Iterator<Item = &Row> {
    report.rows.iter().filter(|row| {
        row.category.is_some() && row.layer.is_none() && row.total.or(row.median).is_some()
    })
}

fn all_clear(report: &Report) -> String {
    let largest = device_rows(report).max_by_key(|row| row.old.as_ref().map(|old| old.total_ns));
    let bound = |row: &Row| {
        let bounds = [("median", row.median), ("total", row.total)].into_iter();
        let mut bounds = bounds.filter_map(|(what, change)| Some((what, change?.interval?[1])));
        let (what, worst) = bounds.find(|&(_, worst)| worst <= BLIND)?;
        let (title, change) = (row.title(), percent(worst));
        (worst > 0.0).then(|| {
            format!(" The {what} of the largest device work, {title}, changed by {change} at most.")
        })
    };
    format!("No regression.{}", largest.and_then(bound).unwrap_or_default())
}

fn gains(report: &Report) -> Option<String> {
    let mut faster = judged(report, Judgement::Faster);
    let first = phrases::changed(faster.next()?, report.threshold);
    Some(match faster.count() {
        0 => format!("Better: {first}."),
        more => format!("Better: {first}, and {} more.", grouped(more as u64)),
    })
}

fn back_ends(report: &Report) -> Option<String> {
    let rows = Vec::from_iter(device_rows(report));
    let [old, new] = [&report.old, &report.new]
        .map(|side| Vec::from_iter(side.apis.iter().cloned()).join(" and "));
    let sum = |of: fn(&Row) -> Option<u64>| {
        rows.iter().filter_map(|row| of(row)).fold(0, u64::saturating_add)
    };
    let (old_ns, new_ns) =
        (sum(|row| Some(row.old.as_ref()?.total_ns)), sum(|row| Some(row.new.as_ref()?.total_ns)));
    let wins = |judgement| rows.iter().filter(|row| row.judgement == judgement).count();
    let device = match report.same_devices.first() {
        Some(same) => format!("the same device, by its {}", same.by),
        None => "devices not known to be the same".into(),
    };
    let winner = match (wins(Judgement::Slower), wins(Judgement::Faster)) {
        (1.., _) if old_ns < new_ns => format!("{old} was faster than {new}"),
        (_, 1..) if new_ns < old_ns => format!("{new} was faster than {old}"),
        _ => format!("Neither {old} nor {new} was clearly faster"),
    };
    report.differ_in_api.then(|| {
        if rows.is_empty() {
            return format!("{old} and {new}, on {device}, have no timed work in common.");
        }
        if report.coverage.is_some_and(|it| it.omits.device_times) {
            let (old_wins, new_wins) = (wins(Judgement::Slower), wins(Judgement::Faster));
            return format!(
                "On {device}, {old} won {old_wins} kinds of work, and {new} {new_wins}."
            );
        }
        format!(
            "{winner}, on {device}. Of {} in common, {old} won {} and {new} {}: {} in all.",
            counted(rows.len() as u64, "kind") + " of work",
            wins(Judgement::Slower),
            wins(Judgement::Faster),
            arrow(old_ns, new_ns, duration),
        )
    })
}

fn wall_time(report: &Report) -> Option<String> {
    let wall = Some(&report.wall).filter(|_| report.coverage.is_none_or(|it| it.same_calls))?;
    let times = arrow(wall.old_ns, wall.new_ns, duration);
    let part = report.parts.first();
    let part = part.map(|part| format!("; {} {}", part.activity.name(), signed(part.change_ns)));
    Some(format!("Wall time: {times}, {}{}.", interval(wall), part.unwrap_or_default()))
}

fn stack(report: &Report) -> String {
    let others = |shown| match report.stack.len() - shown {
        0 => String::new(),
        more => format!(", and {}", counted(more as u64, "more difference")),
    };
    match report.stack.first() {
        None => "Stack: the same program, arguments, hosts, drivers, loaders and driver variables."
            .into(),
        Some(first) if first.kind == Kind::Arguments => {
            format!("Stack: other arguments{}.", others(1))
        }
        Some(first) if first.kind == Kind::Host && first.old.len() + first.new.len() > 2 => {
            format!("Stack: other hosts{}.", others(1))
        }
        Some(first) if first.kind == Kind::Library => {
            format!("Stack: another {} library{}.", first.name, others(1))
        }
        Some(first) => {
            let [old, new] = [&first.old, &first.new].map(|values| phrases::values(values));
            format!("Stack: {} {old} → {new}{}.", phrases::subject(first), others(1))
        }
    }
}
