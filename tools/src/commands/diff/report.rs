//! Everything that a comparison says. Its JSON is this, field for field.

use std::collections::BTreeSet;

use serde::Serialize;
use xputrace_format::note::Category;

use super::behaviour::Behaviour;
use super::causes::{self, Cause};
use super::counters::Comparison;
use super::coverage::Coverage;
use super::ranges::{self, RangeRow};
use super::ranks::Ranks;
use super::rows::{self, Judgement, Row};
use super::side::{NAMES, Side, Sides, differ_in_api};
use super::stack::{self, Binaries, Difference, SameDevice};
use super::statistics::Change;
use super::verdict::Verdict;
use crate::model::Untimed;
use crate::model::profile::{Activity, Commands, Identity, Profile};

/// Goes up when a field changes its meaning or is removed.
const JSON_VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub verdict: Verdict,
    /// Smaller changes are no regression.
    pub threshold: f64,
    pub old: Description,
    pub new: Description,
    pub differ_in_api: bool,
    pub same_devices: Vec<SameDevice>,
    pub stack: Vec<Difference>,
    pub binaries: Binaries,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<Ranks>,
    /// Absent if both sides are whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub omissions: Vec<String>,
    /// It has no change unless the sides recorded the same calls.
    pub wall: Change,
    /// Largest change first. They add up to `wall`. Empty unless both sides are whole.
    pub parts: Vec<Part>,
    /// What could explain a longer wall time.
    pub causes: Vec<Cause>,
    pub rows: Vec<Row>,
    /// The device work that one side did not time or record. `omissions` names it.
    #[serde(skip)]
    pub one_sided: Vec<Row>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ranges: Vec<RangeRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<super::media::MediaRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counters: Option<Comparison>,
    pub behaviour: Behaviour,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Description {
    /// Names only: a report is for sharing, and arguments may be private.
    pub programs: BTreeSet<String>,
    pub apis: BTreeSet<String>,
    pub runs: u64,
    /// In each run, on average. The others are pending or untimed, and have no bound or estimate.
    pub timed_commands: u64,
    pub other_commands: u64,
    #[serde(skip)]
    pub estimated_commands: u64,
    pub lacks_records: bool,
}

#[derive(Serialize)]
pub struct Part {
    pub activity: Activity,
    pub old_ns: u64,
    pub new_ns: u64,
    pub change_ns: i64,
}

impl Report {
    pub fn of(sides: &Sides, threshold: f64, has_failed: bool) -> Self {
        let ([mut rows, one_sided], behaviour) =
            rayon::join(|| rows::rows(sides, threshold), || Behaviour::of(sides, has_failed));
        let mut parts = Vec::from(Activity::ALL.map(|activity| {
            let [old_ns, new_ns] =
                sides.each_ref().map(|side| side.mean(|profile| profile.split.of(activity)));
            Part { activity, old_ns, new_ns, change_ns: Change::between(old_ns, new_ns).nanos() }
        }));
        parts.sort_by_key(|part| std::cmp::Reverse(part.change_ns.unsigned_abs()));
        // Means are rounded one by one, and must still add up.
        let (old_ns, new_ns) = (
            parts.iter().map(|part| part.old_ns).sum(),
            parts.iter().map(|part| part.new_ns).sum(),
        );
        let compiles_longer = grew_most(&parts) == Some(Activity::Compiling);
        let counters = Comparison::of(sides);
        let throttling = counters.as_ref().and_then(Comparison::cause);
        for row in
            rows.iter_mut().filter(|it| it.category.is_some() && it.judgement == Judgement::Slower)
        {
            row.causes.extend(throttling.clone());
        }
        let (coverage, mut wall) =
            (Coverage::of(sides), Change { old_ns, new_ns, ..rows::wall_time(sides) });
        parts.retain(|_| !coverage.omits.anything());
        if !coverage.same_calls {
            (wall.change, wall.interval) = (None, None);
        }
        let causes = [
            causes::cache_miss(sides).filter(|_| compiles_longer),
            causes::more_synchronisation(sides),
            throttling,
        ];
        let mut report = Self {
            version: JSON_VERSION,
            verdict: Verdict::default(),
            threshold,
            old: Description::of(&sides[0]),
            new: Description::of(&sides[1]),
            differ_in_api: differ_in_api(sides),
            same_devices: stack::same_devices(sides),
            stack: stack::differences(sides),
            binaries: stack::binaries(sides),
            ranks: Ranks::of(
                sides,
                coverage.same_commands && !coverage.omits.device_times,
                threshold,
            ),
            coverage: Some(coverage).filter(|it| it.omits.anything()),
            omissions: coverage.describe(sides, &one_sided),
            wall,
            parts,
            causes: causes.into_iter().flatten().collect(),
            rows,
            one_sided,
            ranges: ranges::rows(sides, threshold),
            media: super::media::rows(sides, threshold),
            counters,
            behaviour,
            warnings: NAMES
                .iter()
                .zip(sides)
                .flat_map(|(name, side)| warnings(name, side))
                .collect(),
        };
        report.verdict = Verdict::of(&report);
        report
    }

    pub fn range_rows(&self) -> impl Iterator<Item = &Row> {
        self.ranges.iter().map(|range| &range.row)
    }

    /// Those of ranges come last, since they enclose the others.
    pub fn all_rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().chain(self.range_rows())
    }
}

/// The largest change may be a gain.
pub fn grew_most(parts: &[Part]) -> Option<Activity> {
    parts.iter().find(|part| part.change_ns > 0).map(|part| part.activity)
}

impl Description {
    fn of(side: &Side) -> Self {
        let count = |of: &dyn Fn(&Commands) -> u64| {
            side.mean(|profile| work_to_time(profile).map(of).sum())
        };
        let estimated = |it: &Commands| it.unsampled() - it.unestimated;
        Self {
            programs: side.processes().map(|process| process.program_name().to_owned()).collect(),
            apis: side.apis().into_iter().map(String::from).collect(),
            runs: side.runs.len() as u64,
            timed_commands: count(&|commands| commands.series.lengths.count),
            estimated_commands: count(&estimated),
            other_commands: count(&|commands| {
                let unbounded =
                    commands.untimed.iter().filter(|(why, _)| **why != Untimed::HostBounded);
                commands.pending + unbounded.map(|(_, count)| count).sum::<u64>()
                    - estimated(commands)
            }),
            lacks_records: side.runs.iter().any(|run| run.trace.lacks_records()),
        }
    }
}

/// Barriers are no work, and an NPU has times only for its inferences.
fn work_to_time(profile: &Profile) -> impl Iterator<Item = &Commands> {
    let inferences = profile.commands.keys().filter(|it| it.category == Category::Inference);
    let npus = BTreeSet::from_iter(inferences.map(|inference| &inference.device));
    let is_work = move |identity: &Identity| match identity.category {
        Category::Barrier => false,
        category => category == Category::Inference || !npus.contains(&identity.device),
    };
    profile.whole_commands().filter(move |it| is_work(it.0)).map(|(_, commands)| commands)
}

fn warnings(name: &str, side: &Side) -> Vec<String> {
    let mut warnings = Vec::from_iter(side.runs.iter().flat_map(|run| run.trace.warnings()));
    warnings
        .extend(stack::is_mixed(side).then(|| "its runs did not all load the same drivers".into()));
    warnings.into_iter().map(|warning| format!("{name}: {warning}")).collect()
}
