//! One row for each kernel, transfer and function: its times on both sides, and what they show.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;
use xputrace_format::note::Category;
use xputrace_format::schema::Role;

use super::causes::{self, Cause, Driver};
use super::coverage::Coverage;
use super::matching::{Matched, direction, match_commands};
use super::side::{Sides, differ_in_api, mean};
use super::statistics::{Change, Comparison, Noise, Reading, compare_all};
use crate::model::profile::{Calls, Distribution, Estimate, Identity, Series};
use crate::text::{Shape, bytes, numbered};

pub const KERNEL_NOISE: Noise =
    Noise { drift: 0.02, jitter: 250.0, max_jitter: 3000.0, hiccup: 0.0, weight: 6.0 };
/// Copies depend on where their pages happen to lie.
const COMMAND_NOISE: Noise =
    Noise { drift: 0.05, jitter: 500.0, max_jitter: 3000.0, hiccup: 0.0, weight: 2.0 };
/// Calls depend on which cores the driver's threads happen to get.
const CALL_NOISE: Noise =
    Noise { drift: 0.2, jitter: 100.0, max_jitter: 0.0, hiccup: 0.0, weight: 2.0 };
pub const DEVICE_TOTAL_NOISE: Noise =
    Noise { drift: 0.1, jitter: 0.0, max_jitter: 0.0, hiccup: 1e7, weight: 2.0 };
const CALL_TOTAL_NOISE: Noise =
    Noise { drift: 0.25, jitter: 0.0, max_jitter: 0.0, hiccup: 2e7, weight: 2.0 };
const WALL_NOISE: Noise =
    Noise { drift: 0.15, jitter: 0.0, max_jitter: 0.0, hiccup: 2e7, weight: 2.0 };

/// The chance of any wrong interval, for the medians of kernels and for each of up to eight other
/// families. Together they are one in a hundred.
pub const KERNEL_RISK: f64 = 0.005;
pub const OTHER_RISK: f64 = 0.005 / 8.0;
/// Anything but a kernel matters only if it changes by this share of the wall time.
const MIN_SHARE: f64 = 0.01;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Judgement {
    Slower,
    Faster,
    /// No change was shown, which the interval bounds.
    Unchanged,
    Appeared,
    Vanished,
}

impl Judgement {
    /// What follows a name in a table.
    pub fn mark(self) -> &'static str {
        match self {
            Self::Slower => " SLOWER",
            Self::Faster => " faster",
            _ => "",
        }
    }
}

#[derive(Serialize)]
pub struct Row {
    /// `None` for a function.
    pub category: Option<Category>,
    pub name: String,
    /// A layer of that NPU graph.
    pub layer: Option<String>,
    /// Launch shape, or size and direction.
    pub work: String,
    /// Its times are those in which no device had work.
    pub is_wait: bool,
    pub judgement: Judgement,
    /// The change of its total. For a function, of the part in which no device had work.
    pub effect_ns: i64,
    pub old: Option<Times>,
    pub new: Option<Times>,
    pub median: Option<Change>,
    pub total: Option<Change>,
    /// Likeliest first. Only a slower row has any.
    pub causes: Vec<Cause>,
}

/// The mean over the runs of one side.
#[derive(Serialize)]
pub struct Times {
    pub count: u64,
    pub median_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub total_ns: u64,
    pub first_ns: Option<u64>,
    /// Its total is, since only some were timed. Its count is of all.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_estimate: bool,
    /// Of all runs.
    #[serde(skip)]
    pub steady: Distribution,
}

/// One run's durations.
#[derive(Clone, Copy)]
pub struct Run<'p> {
    pub series: &'p Series,
    pub estimate: Option<Estimate>,
}

impl Run<'_> {
    fn total(self) -> u64 {
        self.estimate.map_or(self.series.lengths.total, |all| all.total_ns)
    }
}

impl Times {
    fn of(runs: &[Run]) -> Option<Self> {
        let known = |value: &dyn Fn(&Series) -> Option<u64>| {
            let values = Vec::from_iter(runs.iter().filter_map(|run| value(run.series)));
            (!values.is_empty()).then(|| mean(values.into_iter()))
        };
        let mut steady = Distribution::default();
        runs.iter().for_each(|run| steady.merge(&run.series.steady));
        let count = |run: &Run| run.estimate.map_or(run.series.lengths.count, |all| all.count);
        (!runs.is_empty()).then(|| Self {
            count: mean(runs.iter().map(count)),
            median_ns: known(&|series| series.steady_quantile(0.5)),
            p99_ns: known(&|series| series.steady_quantile(0.99)),
            total_ns: mean(runs.iter().map(|run| run.total())),
            first_ns: known(&|series| series.firsts.iter().copied().max()),
            is_estimate: runs.iter().any(|run| run.estimate.is_some()),
            steady,
        })
    }
}

impl Row {
    pub fn title(&self) -> String {
        format!("{} {}", self.name, self.work).trim_end().to_owned()
    }

    pub fn is_estimate(&self) -> bool {
        [&self.old, &self.new].into_iter().flatten().any(|times| times.is_estimate)
    }

    pub fn is_kernel(&self) -> bool {
        self.category.is_some_and(Category::is_kernel)
    }

    /// Whether it keeps a device busy, for a time that is in no other row.
    pub fn is_work(&self) -> bool {
        self.category.is_some_and(|category| category != Category::Barrier) && self.layer.is_none()
    }

    /// The largest slowdown that its intervals allow.
    pub fn worst_case(&self) -> Option<f64> {
        let intervals = [self.median, self.total].into_iter().flatten().flat_map(|of| of.interval);
        intervals.map(|[_, high]| high).reduce(f64::min)
    }
}

/// A row that has yet to be judged.
struct Candidate {
    row: Row,
    median: Option<Comparison>,
    total: Option<Comparison>,
    /// It is of layers or of bounds, which are not estimated where launches were sampled.
    is_of_timed_alone: bool,
    /// What differs between the sides, and could explain a slowdown.
    suspects: Vec<Cause>,
}

pub fn wall_time(sides: &Sides) -> Change {
    let runs = sides
        .each_ref()
        .map(|side| side.runs.iter().map(|run| Reading::once(run.profile.split.wall())).collect());
    compare_all(&[&Comparison { runs, noise: WALL_NOISE }], OTHER_RISK)[0]
}

/// Largest effect first. The second list is the device work that one side did not time or record.
pub fn rows(sides: &Sides, threshold: f64) -> [Vec<Row>; 2] {
    let coverage = Coverage::of(sides);
    let drivers = sides.each_ref().map(Driver::of);
    let mut candidates =
        Vec::from_iter(match_commands(sides).iter().map(|matched| of_commands(matched, &drivers)));
    if !differ_in_api(sides) {
        let runs = sides.iter().flat_map(|side| &side.runs);
        let names = BTreeSet::from_iter(runs.flat_map(|run| run.profile.calls.keys()));
        candidates.extend(names.into_iter().filter_map(|name| of_function(sides, name, coverage)));
    }
    let one_sided = candidates.extract_if(.., |candidate| !candidate.keep_to(coverage));
    let one_sided = Vec::from_iter(one_sided.map(|candidate| candidate.row).filter(Row::is_work));
    let is_function = |row: &Row| row.category.is_none();
    let is_command = |row: &Row| !row.is_kernel() && !is_function(row);
    estimate_medians(&mut candidates, Row::is_kernel, KERNEL_RISK);
    estimate_medians(&mut candidates, is_command, OTHER_RISK);
    estimate_medians(&mut candidates, is_function, OTHER_RISK);
    for functions in [false, true] {
        let family = candidates.iter_mut().filter(|member| is_function(&member.row) == functions);
        estimate_totals(family);
    }
    let wall = sides[0].mean(|profile| profile.split.wall());
    let rows =
        Vec::from_iter(candidates.into_iter().map(|candidate| candidate.judge(threshold, wall)));
    [rows, one_sided].map(|mut rows| {
        rows.sort_by_key(|row| Reverse(row.effect_ns.unsigned_abs()));
        rows
    })
}

/// In the order given. Like calls, ranges are the host's time.
pub fn of_ranges<'s>(
    sides: &Sides,
    ranges: impl Iterator<Item = (String, [Vec<&'s Series>; 2])>,
    threshold: f64,
) -> Vec<Row> {
    let coverage = Coverage::of(sides);
    let mut candidates = Vec::from_iter(ranges.map(|(name, series)| {
        let run = |series| Run { series, estimate: None };
        let series = series.map(|runs| Vec::from_iter(runs.into_iter().map(run)));
        let mut candidate = Candidate::new(&name, None, &series);
        candidate.row.work = "range".into();
        candidate.median = medians(&series, CALL_NOISE);
        candidate.total = totals(&series, CALL_TOTAL_NOISE);
        candidate.keep_to(Coverage { same_calls: !coverage.omits.time, ..coverage });
        candidate
    }));
    estimate_medians(&mut candidates, |_| true, OTHER_RISK);
    estimate_totals(candidates.iter_mut());
    let wall = sides[0].mean(|profile| profile.split.wall());
    candidates.into_iter().map(|candidate| candidate.judge(threshold, wall)).collect()
}

fn estimate_totals<'a>(family: impl Iterator<Item = &'a mut Candidate>) {
    estimate(family.filter_map(|it| Some((it.total.as_ref()?, &mut it.row.total))), OTHER_RISK);
}

fn estimate_medians(candidates: &mut [Candidate], is_member: impl Fn(&Row) -> bool, risk: f64) {
    let family = candidates.iter_mut().filter(|member| is_member(&member.row));
    estimate(
        family.filter_map(|member| Some((member.median.as_ref()?, &mut member.row.median))),
        risk,
    );
}

fn estimate<'a>(family: impl Iterator<Item = (&'a Comparison, &'a mut Option<Change>)>, risk: f64) {
    let (comparisons, places): (Vec<_>, Vec<_>) = family.unzip();
    for (place, change) in places.into_iter().zip(compare_all(&comparisons, risk)) {
        *place = Some(change);
    }
}

fn of_commands(
    Matched { runs: matched, device_number }: &Matched,
    drivers: &[Driver; 2],
) -> Candidate {
    let all = || matched.iter().flatten();
    let identity = all().next().expect("a match has a member").0;
    let series =
        matched.each_ref().map(|runs| {
            Vec::from_iter(runs.iter().map(|(_, commands)| Run {
                series: &commands.series,
                estimate: commands.estimate(),
            }))
        });
    let mut candidate = Candidate::new(&identity.name, Some(identity.category), &series);
    candidate.is_of_timed_alone = identity.layer.is_some() || identity.is_bound;
    candidate.row.layer = identity.layer.clone();
    candidate.row.work = numbered(&describe_work(identity), *device_number).trim().into();
    if let Some((other, _)) = matched[1].first().filter(|(other, _)| other.name != identity.name) {
        candidate.row.name += &format!(" / {}", other.name);
    }
    if identity.is_bound {
        // A bound ends in a call of the host's, and is as noisy as one.
        candidate.median = medians(&series, CALL_NOISE);
        candidate.total = totals(&series, CALL_TOTAL_NOISE);
    } else if identity.category != Category::Barrier {
        // A barrier is left out: it lasts as long as the work that it waits for.
        let noise = if candidate.row.is_kernel() { KERNEL_NOISE } else { COMMAND_NOISE };
        let tick = all().map(|(_, commands)| commands.tick_nanos).max().unwrap_or(0);
        let noise = Noise { jitter: noise.jitter.max(tick as f64), ..noise };
        candidate.median = medians(&series, noise);
        candidate.total = totals(&series, DEVICE_TOTAL_NOISE);
    }
    if let [Some(old), Some(new)] = matched.each_ref().map(|runs| runs.first()) {
        candidate.suspects = causes::of_commands(old.0, new.0, drivers);
    }
    candidate
}

/// `None` if no call of it has a known length.
fn of_function(sides: &Sides, name: &str, coverage: Coverage) -> Option<Candidate> {
    let calls = sides.each_ref().map(|side| {
        let calls = side.runs.iter().filter_map(|run| run.profile.calls.get(name));
        Vec::from_iter(calls.filter(|calls| calls.series.lengths.count > 0))
    });
    let &&Calls { role, ref exposed, .. } = calls.iter().flatten().next()?;
    // Work that has no times would pass for an idle device.
    let knows_idle_times = !coverage.omits.device_times;
    let series = calls.each_ref().map(|runs| {
        Vec::from_iter(runs.iter().map(|calls| {
            let exposed = calls.exposed.as_ref().filter(|_| knows_idle_times);
            Run { series: exposed.unwrap_or(&calls.series), estimate: None }
        }))
    });
    let mut candidate = Candidate::new(name, None, &series);
    let [old, new] =
        calls.each_ref().map(|runs| mean(runs.iter().map(|calls| calls.exposed_nanos)));
    if knows_idle_times {
        candidate.row.effect_ns = Change::between(old, new).nanos();
        candidate.row.is_wait = exposed.is_some();
    }
    // How long a program polls is up to what it polls for.
    if role != Role::Poll {
        candidate.median = medians(&series, CALL_NOISE);
        candidate.total = totals(&series, CALL_TOTAL_NOISE);
    }
    candidate.suspects.extend(match role {
        Role::Compile => causes::cache_miss(sides),
        Role::Wait => causes::more_synchronisation(sides),
        _ => None,
    });
    Some(candidate)
}

pub fn medians(series: &[Vec<Run>; 2], noise: Noise) -> Option<Comparison> {
    comparison(series, noise, |Run { series, .. }| {
        Some(Reading::median(series.steady_quantile(0.5)?, series.sample()))
    })
}

fn totals(series: &[Vec<Run>; 2], noise: Noise) -> Option<Comparison> {
    comparison(series, noise, |run| Some(Reading::total(run.total(), run.series.sample())))
}

fn comparison(
    series: &[Vec<Run>; 2],
    noise: Noise,
    read: impl Fn(Run) -> Option<Reading>,
) -> Option<Comparison> {
    let runs =
        series.each_ref().map(|runs| Vec::from_iter(runs.iter().filter_map(|&run| read(run))));
    runs.iter().all(|runs| !runs.is_empty()).then_some(Comparison { runs, noise })
}

fn describe_work(identity: &Identity) -> String {
    let size = match identity.work {
        _ if identity.layer.is_some() => {
            format!("layer {}", identity.layer.as_deref().unwrap_or_default())
        }
        _ if identity.is_bound => "as the host saw it".into(),
        None => "of other sizes".into(),
        Some(work) if work.global_size[0] > 0 => Shape(&work).to_string(),
        Some(work) if work.bytes > 0 => bytes(work.bytes),
        Some(_) => String::new(),
    };
    format!("{size} {}", identity.route.map(direction).unwrap_or_default()).trim().to_owned()
}

impl Candidate {
    fn new(name: &str, category: Option<Category>, series: &[Vec<Run>; 2]) -> Self {
        let [old, new] = series.each_ref().map(|runs| Times::of(runs));
        let total = |times: &Option<Times>| times.as_ref().map_or(0, |times| times.total_ns);
        let row = Row {
            category,
            name: name.to_owned(),
            layer: None,
            work: String::new(),
            is_wait: false,
            judgement: Judgement::Unchanged,
            effect_ns: Change::between(total(&old), total(&new)).nanos(),
            old,
            new,
            median: None,
            total: None,
            causes: Vec::new(),
        };
        Self { row, median: None, total: None, is_of_timed_alone: false, suspects: Vec::new() }
    }

    /// Forgets what the recordings cannot show. False if that is all of it.
    fn keep_to(&mut self, coverage: Coverage) -> bool {
        let is_command = self.row.category.is_some();
        let is_covered = if is_command { coverage.same_commands } else { coverage.same_calls };
        // Sampling may have missed a rare shape on one side.
        let is_thinned = is_command && coverage.omits.device_times;
        let Some((old, new)) = self.row.old.as_ref().zip(self.row.new.as_ref()) else {
            return is_covered && !is_thinned;
        };
        if !is_covered || is_thinned && self.is_of_timed_alone {
            let [old_ns, new_ns] = [old, new].map(|times| times.median_ns.unwrap_or(0));
            let count = old.count.min(new.count).try_into().unwrap_or(i64::MAX);
            self.row.effect_ns = Change::between(old_ns, new_ns).nanos().saturating_mul(count);
            self.total = None;
        }
        true
    }

    fn judge(self, threshold: f64, wall: u64) -> Row {
        let Self { mut row, suspects, .. } = self;
        let mut changes = [row.median, row.total].into_iter().flatten();
        let matters =
            |sign: i64| row.is_kernel() || (sign * row.effect_ns) as f64 > MIN_SHARE * wall as f64;
        // Less of the same is no gain in speed.
        let ran_less =
            row.old.as_ref().zip(row.new.as_ref()).is_some_and(|(old, new)| new.count < old.count);
        let gains = [row.median, row.total.filter(|_| !ran_less)];
        row.judgement = match (&row.old, &row.new) {
            (None, _) => Judgement::Appeared,
            (_, None) => Judgement::Vanished,
            _ if matters(1) && changes.any(|of| of.is_slower(threshold)) => Judgement::Slower,
            _ if matters(-1) && gains.iter().flatten().any(|of| of.is_faster(threshold)) => {
                Judgement::Faster
            }
            _ => Judgement::Unchanged,
        };
        if row.judgement == Judgement::Slower {
            row.causes = suspects;
            match causes::of_total(&row, threshold) {
                // How a kernel was built has no part in how often it ran.
                Some(cause) if cause.kind == causes::Kind::Count => row.causes.insert(0, cause),
                cause => row.causes.extend(cause),
            }
        }
        row
    }
}
