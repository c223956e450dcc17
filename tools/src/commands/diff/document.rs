//! Lays a report out as blocks, which the terminal, Markdown and HTML each spell in their own way.

use super::context::Excerpt;
use super::phrases::{self, arrow, interval, signed};
use super::report::Report;
use super::rows::{Judgement, Row, Times};
use super::stack::{Difference, Kind};
use super::statistics::Change;
use crate::text::{counted, duration, duration_or_blank, grouped};

const MAX_LOG_LINES: usize = 20;

/// All text in it is plain, and may come from a trace.
pub enum Block<'r> {
    Heading(&'static str),
    Text(String),
    /// Lines to be shown as they are.
    Code(Vec<String>),
    /// The first row has the headings.
    Table(Vec<Vec<String>>),
    /// Rows whose distributions are worth a picture.
    Plots(Vec<&'r Row>),
}

/// What follows the verdict. A list or table shows `limit` entries, and all that changed.
pub fn evidence(report: &Report, limit: usize) -> Vec<Block<'_>> {
    let of_kind =
        |on_device| report.rows.iter().filter(move |row| row.category.is_some() == on_device);
    let sections = [
        ("Regressions", regressions(report)),
        ("Behaviour", behaviour(report, limit)),
        ("Stack", stack(report, limit)),
        ("Wall time", wall_time(report)),
        ("Ranges", ranges(report, limit)),
        ("Device work", table("Kernel or command", of_kind(true), limit)),
        ("Media", super::media::blocks(&report.media)),
        ("Host calls", table("Function", of_kind(false), limit)),
        ("Counters", report.counters.iter().flat_map(|it| it.blocks(limit)).collect()),
        ("Appeared and vanished", strangers(report, limit)),
        ("Warnings", report.warnings.iter().cloned().map(Block::Text).collect()),
    ];
    let sections = sections.into_iter().filter(|(_, blocks)| !blocks.is_empty());
    sections.flat_map(|(title, blocks)| [Block::Heading(title)].into_iter().chain(blocks)).collect()
}

pub fn title(report: &Report) -> String {
    let programs = Vec::from_iter(report.old.programs.union(&report.new.programs).take(3).cloned());
    let [old, new] = [("old run", &report.old), ("new run", &report.new)]
        .map(|(noun, side)| counted(side.runs, noun));
    format!("{}: {old} against {new}", programs.join(", "))
}

pub fn more<'r>(count: usize, shown: usize) -> Option<Block<'r>> {
    (count > shown).then(|| {
        Block::Text(format!("And {} more, which --all shows.", grouped((count - shown) as u64)))
    })
}

fn regressions(report: &Report) -> Vec<Block<'_>> {
    let mut lines = Vec::new();
    for row in report.all_rows().filter(|row| row.judgement == Judgement::Slower) {
        lines.push(format!(
            "{}; {} in all{}",
            phrases::changed(row, report.threshold),
            signed(row.effect_ns),
            if row.is_estimate() { ", as estimated" } else { "" },
        ));
        lines.extend(row.causes.iter().map(|cause| format!("  {}", cause.text)));
    }
    Vec::from_iter((!lines.is_empty()).then_some(Block::Code(lines)))
}

fn excerpt<'r>(context: Option<&Excerpt>) -> Vec<Block<'r>> {
    let mut blocks = Vec::from_iter(context.map(|context| Block::Code(context.calls.clone())));
    if let Some(log) = context.and_then(|context| context.build_log.as_ref()) {
        let lines = log.lines().take(MAX_LOG_LINES).map(String::from).collect();
        blocks.extend([Block::Text("Its build log:".into()), Block::Code(lines)]);
    }
    blocks
}

fn behaviour(report: &Report, limit: usize) -> Vec<Block<'_>> {
    let (behaviour, mut blocks) = (&report.behaviour, Vec::new());
    for (lead, failures) in
        [("Worse", &behaviour.new_failures), ("Better", &behaviour.old_failures)]
    {
        for failure in failures.iter().take(limit) {
            blocks.push(Block::Text(format!("{lead}: {}.", phrases::failure(failure))));
            blocks.extend(excerpt(failure.context.as_ref()));
        }
        blocks.extend(more(failures.len(), limit));
    }
    for (lead, noun, end) in [
        ("Worse", "new run", &behaviour.cut_short),
        ("Better", "old run", &behaviour.old_cut_short),
    ] {
        if let Some(end) = end {
            let (runs, rank) = (counted(end.runs, noun), phrases::in_rank(end.rank));
            blocks.push(Block::Text(format!("{lead}: {runs} did not reach the exit{rank}.")));
            blocks.extend(excerpt(end.context.as_ref()));
        }
    }
    blocks.extend(
        behaviour
            .memory
            .iter()
            .map(|growth| Block::Text(format!("Worse: {}.", phrases::growth(growth)))),
    );
    blocks.extend(contents(report).into_iter().map(Block::Text));
    for found in &behaviour.divergences {
        let [old, new] = [&found.only_old, &found.only_new].map(|names| names.join(", "));
        let what = match (old.is_empty(), new.is_empty()) {
            _ if found.new.is_none() => format!("ends where the old called {old}"),
            (true, _) => format!("adds {new}"),
            (_, true) => format!("leaves out {old}"),
            _ if old == new => format!("gets another result from {new}"),
            _ => format!("has {new} in place of {old}"),
        };
        let after = counted(found.after_calls, "call");
        blocks.push(Block::Text(format!(
            "Thread {}{} diverges after {after}: the new run {what}.",
            found.thread,
            phrases::in_rank(found.rank)
        )));
        let is_told = |context: &&Excerpt| {
            let first = behaviour.new_failures.first().and_then(|first| first.context.as_ref());
            first.is_some_and(|first| first.at_ns == context.at_ns)
        };
        blocks.extend(excerpt(
            found.new.as_ref().or(found.old.as_ref()).filter(|context| !is_told(context)),
        ));
    }
    blocks
}

fn contents(report: &Report) -> Vec<String> {
    let Some(contents) = &report.behaviour.contents else {
        return Vec::new();
    };
    if contents.recorded != [true, true] {
        return vec!["Results were not compared: only one side has checksums.".into()];
    }
    let mut text = format!(
        "Results: {} of {} to the host differ",
        grouped(contents.different),
        counted(contents.compared, "transfer")
    );
    for (count, why) in [
        (contents.unsteady, "vary among the old runs"),
        (contents.unchecked, "could not be compared"),
    ] {
        if count > 0 {
            text += &format!("; {} more {why}", grouped(count));
        }
    }
    let first = contents.first.iter().map(|first| {
        let (at, kernels) = (duration(first.at_ns), phrases::values(&first.kernels_before));
        format!(
            "The first is number {}{}, at {at}. Kernels before it, latest last: {kernels}.",
            first.number,
            phrases::in_rank(first.rank)
        )
    });
    [text + "."].into_iter().chain(first).collect()
}

fn stack(report: &Report, limit: usize) -> Vec<Block<'_>> {
    let (extensions, others): (Vec<&Difference>, Vec<_>) =
        report.stack.iter().partition(|found| found.kind == Kind::Extension);
    let mut lines = Vec::new();
    for found in others {
        lines.push(phrases::subject(found));
        for (sign, own, other) in [('-', &found.old, &found.new), ('+', &found.new, &found.old)] {
            let only = Vec::from_iter(own.iter().filter(|value| !other.contains(value)));
            // A cluster can have one of these for each rank.
            let is_per_rank = matches!(found.kind, Kind::Host | Kind::Arguments);
            let (shown, left) =
                only.split_at(if is_per_rank { limit.min(only.len()) } else { only.len() });
            lines.extend(shown.iter().map(|value| format!("  {sign} {value}")));
            lines.extend((!left.is_empty()).then(|| format!("  {sign} and {} more", left.len())));
        }
    }
    let mut blocks = Vec::from_iter((!lines.is_empty()).then_some(Block::Code(lines)));
    if !extensions.is_empty() {
        // Those that came are the least likely to matter.
        let mut extensions = extensions.clone();
        extensions.sort_by_key(|found| found.old.is_empty());
        let row = |found: &&Difference| {
            vec![found.name.clone(), phrases::values(&found.old), phrases::values(&found.new)]
        };
        let headings = ["Extension", "Old", "New"].map(String::from).into();
        blocks.push(Block::Table(
            [headings].into_iter().chain(extensions.iter().take(limit).map(row)).collect(),
        ));
    }
    blocks.extend(more(extensions.len(), limit));
    if report.binaries.different > 0 {
        blocks.push(Block::Text(format!(
            "{} of {} with the same source and options gave a different binary.",
            grouped(report.binaries.different),
            counted(report.binaries.compared, "build"),
        )));
    }
    blocks
}

fn wall_time(report: &Report) -> Vec<Block<'_>> {
    if report.parts.is_empty() {
        return Vec::new();
    }
    let row = |name: &str, old, new| {
        vec![name.into(), duration(old), duration(new), signed(Change::between(old, new).nanos())]
    };
    let mut rows = vec![["Part", "Old", "New", "Change"].map(String::from).into()];
    rows.extend(
        report.parts.iter().map(|part| row(part.activity.name(), part.old_ns, part.new_ns)),
    );
    rows.push(row("all", report.wall.old_ns, report.wall.new_ns));
    let causes = report.causes.iter().map(|cause| Block::Text(format!("Of note: {}.", cause.text)));
    [Block::Table(rows)].into_iter().chain(causes).collect()
}

fn ranges(report: &Report, limit: usize) -> Vec<Block<'_>> {
    let mut blocks = table("Range", report.range_rows(), limit);
    let is_comparable = report.coverage.is_none_or(|it| it.same_calls && it.same_commands);
    blocks.extend(super::ranges::inside(&report.ranges, limit).filter(|_| is_comparable));
    blocks
}

fn table<'r>(subject: &str, rows: impl Iterator<Item = &'r Row>, limit: usize) -> Vec<Block<'r>> {
    let members = Vec::from_iter(rows.filter(|row| row.old.is_some() && row.new.is_some()));
    let is_shown =
        |&(place, row): &(usize, &Row)| place < limit || row.judgement == Judgement::Slower;
    let shown =
        Vec::from_iter(members.iter().copied().enumerate().filter(is_shown).map(|(_, row)| row));
    if shown.is_empty() {
        return Vec::new();
    }
    let mut rows = vec![
        [subject, "", "Count", "First", "Median", "p99", "Total", "Change (interval)"]
            .map(String::from)
            .into(),
    ];
    for row in &shown {
        let cells = |name: String, side: &str, times: &Times, change: String| {
            let [first, median, p99] =
                [times.first_ns, times.median_ns, times.p99_ns].map(duration_or_blank);
            vec![
                name,
                side.into(),
                grouped(times.count),
                first,
                median,
                p99,
                format!("{}{}", if times.is_estimate { "~" } else { "" }, duration(times.total_ns)),
                change,
            ]
        };
        let change = |what, change: Option<Change>| {
            change.map(|change| format!("{what} {}", interval(&change))).unwrap_or_default()
        };
        let judgement = row.judgement.mark();
        let (name, work) = (
            row.name.clone() + if row.is_wait { " *" } else { "" },
            format!(" {}{judgement}", row.work),
        );
        rows.extend(
            row.old.iter().map(|old| cells(name.clone(), "old", old, change("median", row.median))),
        );
        rows.extend(
            row.new.iter().map(|new| cells(work.clone(), "new", new, change("total", row.total))),
        );
    }
    let mut blocks = vec![Block::Table(rows)];
    if shown.iter().any(|row| row.is_wait) {
        blocks.push(Block::Text(
            "* It can wait, and only its time with no device work running is shown.".into(),
        ));
    }
    if shown.iter().any(|row| row.is_estimate()) {
        blocks.push(Block::Text("~ An estimate, from the launches that were timed.".into()));
    }
    blocks.extend(more(members.len(), shown.len()));
    blocks.push(Block::Plots(shown));
    blocks
}

fn strangers(report: &Report, limit: usize) -> Vec<Block<'_>> {
    let found =
        Vec::from_iter(report.all_rows().filter(|row| row.old.is_none() || row.new.is_none()));
    let cells = |row: &&Row| {
        let [old, new] =
            [&row.old, &row.new].map(|times| times.as_ref().map_or(0, |times| times.count));
        vec![row.title(), arrow(old, new, grouped), signed(row.effect_ns)]
    };
    let rows =
        [["Kernel, command or function", "Count", "Change"].map(String::from).into()].into_iter();
    let table = Block::Table(rows.chain(found.iter().take(limit).map(cells)).collect());
    (!found.is_empty()).then_some(table).into_iter().chain(more(found.len(), limit)).collect()
}
