//! What the program did differently, apart from taking time.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::contents::{self, Contents};
use super::context::{Excerpt, excerpt};
use super::coverage::Coverage;
use super::memory::{self, Growth};
use super::sequence::{self, Divergence};
use super::side::{Run, Side, Sides, differ_in_api, mean};

#[derive(Serialize)]
pub struct Behaviour {
    /// Earliest first, as are the old ones.
    pub new_failures: Vec<Failure>,
    pub old_failures: Vec<Failure>,
    pub cut_short: Option<CutShort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_cut_short: Option<CutShort>,
    /// Only `compare` sees the exit status.
    pub exits_with_failure: bool,
    pub memory: Vec<Growth>,
    pub contents: Option<Contents>,
    pub divergences: Vec<Divergence>,
}

/// A result that one side never gets, or gets less often than every run of the other.
#[derive(Serialize)]
pub struct Failure {
    pub function: String,
    pub result: String,
    /// How often in a run that has it, on the old side and on the new.
    pub counts: [u64; 2],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_in_runs: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_in_rank: Option<u32>,
    /// Only the first failure has one.
    pub context: Option<Excerpt>,
}

/// A run crashed, hung or was killed, and none of the other side was.
#[derive(Serialize)]
pub struct CutShort {
    pub runs: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// The call that it was in, if any.
    pub function: Option<String>,
    pub context: Option<Excerpt>,
}

impl Behaviour {
    pub fn of(sides: &Sides, exits_with_failure: bool) -> Self {
        let coverage = Coverage::of(sides);
        let has_same_calls = !differ_in_api(sides) && coverage.same_calls;
        let failures = |side| if has_same_calls { failures(sides, side) } else { Vec::new() };
        Self {
            new_failures: failures(1),
            old_failures: failures(0),
            cut_short: cut_short(&sides[1], &sides[0]),
            old_cut_short: cut_short(&sides[0], &sides[1]),
            exits_with_failure,
            memory: if coverage.omits.calls { Vec::new() } else { memory::growth(sides) },
            contents: coverage.same_commands.then(|| contents::compare(sides)).flatten(),
            divergences: if has_same_calls { sequence::divergences(sides) } else { Vec::new() },
        }
    }
}

/// Those that are more frequent on `side`.
fn failures(sides: &Sides, side: usize) -> Vec<Failure> {
    let runs = &sides[side].runs;
    let mut firsts = BTreeMap::new();
    for (number, run) in runs.iter().enumerate() {
        for (function, calls) in &run.profile.calls {
            for (result, failures) in &calls.failures {
                firsts.entry((function, result)).or_insert((number, failures.first));
            }
        }
    }
    let mut found = Vec::new();
    for ((function, result), first) in firsts {
        let of = |run: &Run| {
            let calls = run.profile.calls.get(function);
            let failed = calls.and_then(|calls| calls.failures.get(result));
            (failed.map_or(0, |failures| failures.count), calls.map_or(0, |calls| calls.count))
        };
        let all = sides.each_ref().map(|side| Vec::from_iter(side.runs.iter().map(of)));
        let (ours, theirs) = (&all[side], &all[1 - side]);
        // A loop that fails once a turn, and ran more turns, is no worse.
        let exceeds = |ours: &(u64, u64), theirs: &(u64, u64)| {
            ours.0 > theirs.0 && (theirs.0 == 0 || ours.1 <= theirs.1)
        };
        if theirs.iter().all(|theirs| theirs.0 == 0)
            || ours.iter().all(|ours| theirs.iter().all(|theirs| exceeds(ours, theirs)))
        {
            let failed = |side: usize| all[side].iter().map(|run| run.0).filter(|&count| count > 0);
            let failure = Failure {
                function: function.clone(),
                result: result.clone(),
                counts: [0, 1].map(|side| mean(failed(side))),
                only_in_runs: Some(failed(side).count()).filter(|&count| count < runs.len()),
                first_in_rank: runs[first.0].rank(first.1.process),
                context: None,
            };
            found.push((first, failure));
        }
    }
    found.sort_by_key(|(first, _)| *first);
    if let Some(((number, site), first)) = found.first_mut() {
        first.context = excerpt(&runs[*number].trace, *site);
    }
    found.into_iter().map(|(_, failure)| failure).collect()
}

fn cut_short(side: &Side, other: &Side) -> Option<CutShort> {
    let endless = |run: &Run| {
        let processes = run.trace.processes().iter();
        Vec::from_iter(processes.positions(|process| process.definitions().end.is_none()))
    };
    // Processes that run another program have no end either, on both sides alike.
    let usual = other.runs.iter().map(|run| endless(run).len()).max()?;
    let runs = Vec::from_iter(
        side.runs.iter().filter(|run| !run.trace.lacks_records() && endless(run).len() > usual),
    );
    let run = runs.first()?;
    let ended_early = endless(run);
    // A process that exits may leave a thread in a call too.
    let calls =
        run.profile.unfinished.iter().filter(|(site, _)| ended_early.contains(&site.process));
    let call = calls.max_by_key(|(site, _)| site.start);
    let process = call.map(|(site, _)| site.process).or((usual == 0).then_some(ended_early[0]));
    Some(CutShort {
        runs: runs.len() as u64,
        rank: process.and_then(|process| run.rank(process)),
        function: call.map(|(_, function)| function.clone()),
        context: call.and_then(|(site, _)| excerpt(&run.trace, *site)),
    })
}
