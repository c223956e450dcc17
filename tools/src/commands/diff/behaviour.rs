//! What the program did differently, apart from taking time.

use serde::Serialize;

use super::contents::{self, Contents};
use super::context::{Excerpt, excerpt};
use super::coverage::Coverage;
use super::memory::{self, Growth};
use super::sequence::{self, Divergence};
use super::side::{Run, Side, Sides, differ_in_api};
use crate::model::profile::{CallSite, Profile};

#[derive(Serialize)]
pub struct Behaviour {
    /// Earliest first, as are the old ones.
    pub new_failures: Vec<Failure>,
    pub old_failures: Vec<Failure>,
    pub cut_short: Option<CutShort>,
    /// Only `compare` sees the exit status.
    pub exits_with_failure: bool,
    pub memory: Vec<Growth>,
    pub contents: Option<Contents>,
    pub divergences: Vec<Divergence>,
}

/// A result that one side gets in every run, and the other never or less often.
#[derive(Serialize)]
pub struct Failure {
    pub function: String,
    pub result: String,
    /// How often, on the old side and on the new.
    pub counts: [u64; 2],
    /// Only the first failure has one.
    pub context: Option<Excerpt>,
}

/// A new run crashed, hung or was killed, and no old one was.
#[derive(Serialize)]
pub struct CutShort {
    pub runs: u64,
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
            cut_short: cut_short(sides),
            exits_with_failure,
            memory: if coverage.omits.calls { Vec::new() } else { memory::growth(sides) },
            contents: coverage.same_commands.then(|| contents::compare(sides)).flatten(),
            divergences: if has_same_calls { sequence::divergences(sides) } else { Vec::new() },
        }
    }
}

/// Those that are more frequent on `side`.
fn failures(sides: &Sides, side: usize) -> Vec<Failure> {
    let run = sides[side].first();
    let mut found: Vec<(CallSite, Failure)> = Vec::new();
    for (function, calls) in &run.profile.calls {
        for (result, failures) in &calls.failures {
            let of = |profile: &Profile| {
                let calls = profile.calls.get(function);
                let failed = calls.and_then(|calls| calls.failures.get(result));
                (failed.map_or(0, |failures| failures.count), calls.map_or(0, |calls| calls.count))
            };
            let all = |side: &Side| Vec::from_iter(side.runs.iter().map(|run| of(&run.profile)));
            // A loop that fails once a turn, and ran more turns, is no worse.
            let exceeds = |ours: &(u64, u64), theirs: &(u64, u64)| {
                ours.0 > theirs.0 && (theirs.0 == 0 || ours.1 <= theirs.1)
            };
            let (ours, theirs) = (all(&sides[side]), all(&sides[1 - side]));
            if ours.iter().all(|ours| theirs.iter().all(|theirs| exceeds(ours, theirs))) {
                let counts = sides.each_ref().map(|side| side.mean(|profile| of(profile).0));
                let (function, result) = (function.clone(), result.clone());
                found.push((failures.first, Failure { function, result, counts, context: None }));
            }
        }
    }
    found.sort_by_key(|(site, _)| *site);
    if let Some((site, first)) = found.first_mut() {
        first.context = excerpt(&run.trace, *site);
    }
    found.into_iter().map(|(_, failure)| failure).collect()
}

fn cut_short([old, new]: &Sides) -> Option<CutShort> {
    let endless = |run: &Run| {
        run.trace.processes().iter().filter(|process| process.definitions().end.is_none()).count()
    };
    // Processes that run another program have no end either, on both sides alike.
    let usual = old.runs.iter().map(endless).max()?;
    let runs = Vec::from_iter(
        new.runs.iter().filter(|run| !run.trace.lacks_records() && endless(run) > usual),
    );
    let run = runs.first()?;
    let call = run.profile.unfinished.iter().max_by_key(|(site, _)| site.start);
    Some(CutShort {
        runs: runs.len() as u64,
        function: call.map(|(_, function)| function.clone()),
        context: call.and_then(|(site, _)| excerpt(&run.trace, *site)),
    })
}
