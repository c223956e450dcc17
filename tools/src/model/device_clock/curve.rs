//! Fits host time minus device time, as a function of device time, between bounds on it.
//!
//! The curve rests on the lower bounds, which are nearly always tight. That keeps work after its
//! submission and before the end of the wait for it. The curve bends only as a crystal's rate
//! wanders, so it bridges slack bounds, except where an upper bound forces it down.

use std::cell::Cell;

/// No clock is further from its nominal rate, not even one that imitates a long run in a test.
pub const MAX_DRIFT: f64 = 0.05;
/// More drift than this is believed only from ample data.
pub const CRYSTAL_DRIFT: f64 = 200e-6;
/// How fast a rate wanders: ten parts in a million each second, here per nanosecond.
const WANDER: f64 = 10e-6 / 1e9;
/// What reading and rounding clocks can account for, in nanoseconds.
const NOISE: f64 = 1_000.0;

const AMPLE_POINTS: usize = 8;
const GROUPS: usize = 6;
const AMPLE_SPAN: f64 = 20e6;
/// Without ample data, a rate is taken only from points this far apart.
const THIN_BASELINE: f64 = 200e6;
/// A rate at an end of the curve is taken from at least this many points, and this much time.
const END_POINTS: usize = 32;
const END_SPAN: f64 = 1e9;
/// How many upper bounds on each side may speak against a lower one.
const WITNESSES: usize = 16;

/// Both are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub at: f64,
    pub offset: f64,
}

impl Point {
    fn slope_to(self, other: Self) -> f64 {
        (other.offset - self.offset) / (other.at - self.at)
    }

    fn along(self, slope: f64, at: f64) -> f64 {
        self.offset + slope * (at - self.at)
    }

    fn above(self, from: Self, to: Self) -> f64 {
        self.offset - from.along(from.slope_to(to), self.at)
    }

    /// Whether wander explains how far it lies below the chord between two points around it.
    fn is_in_reach(self, from: Self, to: Self, noise: f64) -> bool {
        let sag = WANDER * (self.at - from.at) * (to.at - self.at) / 2.0;
        self.above(from, to) >= -sag - noise
    }
}

#[derive(Debug)]
pub struct Curve {
    /// In order. There is one at least.
    corners: Vec<Point>,
    slope_before: f64,
    slope_after: f64,
    /// The corner after the time that was last asked about, which is nearly always right again.
    recent: Cell<usize>,
}

impl Curve {
    /// `None` without a lower bound. A lower bound counts as wrong if it takes a change of rate
    /// beyond `swing` to reach it.
    pub fn fit(mut lower: Vec<Point>, mut upper: Vec<Point>, swing: f64) -> Option<Self> {
        for points in [&mut lower, &mut upper] {
            points.sort_by(|a, b| a.at.total_cmp(&b.at));
            points.dedup_by_key(|point| point.at);
        }
        let lower = without_contradicted(lower, &upper, swing);
        let (&first, &last) = (lower.first()?, lower.last()?);
        let head = lower.partition_point(|point| point.at <= first.at + END_SPAN);
        let head = &lower[..head.max(END_POINTS).min(lower.len())];
        let tail = lower.partition_point(|point| point.at < last.at - END_SPAN);
        let tail = &lower[tail.min(lower.len().saturating_sub(END_POINTS))..];
        let (slope_before, slope_after) = (drift(head, &upper), drift(tail, &upper));

        // A hull would rest on both end points, however slack they are.
        let mut supports = lower.clone();
        supports[0] = tightened(first, head, &upper, slope_before);
        supports[lower.len() - 1] = tightened(last, tail, &upper, slope_after);
        let mut corners = rest_on(&supports);

        upper.retain(|&bound| is_credible(bound, &lower));
        // Work that was queued long ahead runs where only upper bounds are known.
        if let Some(&bound) = upper.last().filter(|bound| bound.at > last.at) {
            let expected = corners[corners.len() - 1].along(slope_after, bound.at);
            corners.push(Point { offset: expected.min(bound.offset), ..bound });
        }
        Some(Self {
            corners: thread_between(&corners, &lower, &upper),
            slope_before,
            slope_after,
            recent: Cell::new(0),
        })
    }

    pub fn offset(&self, at: f64) -> f64 {
        let is_before = |corner: &Point| corner.at <= at;
        let (before, rest) = self.corners.split_at(self.recent.get());
        if !before.last().is_none_or(is_before) || rest.first().is_some_and(is_before) {
            self.recent.set(self.corners.partition_point(is_before));
        }
        let after = self.recent.get();
        match (self.corners[..after].last(), self.corners.get(after)) {
            (Some(from), Some(&to)) => from.along(from.slope_to(to), at),
            (Some(last), None) => last.along(self.slope_after, at),
            (None, _) => self.corners[0].along(self.slope_before, at),
        }
    }
}

/// Those from `from` to `to`, inclusive.
fn within(points: &[Point], from: f64, to: f64) -> &[Point] {
    let points = &points[points.partition_point(|point| point.at < from)..];
    &points[..points.partition_point(|point| point.at <= to)]
}

fn sample(points: &[Point]) -> impl Iterator<Item = Point> + Clone {
    points.iter().copied().step_by(points.len() / 64 + 1)
}

/// The slope of a stretch of lower bounds: zero unless they, or the upper bounds, show otherwise.
fn drift(lower: &[Point], upper: &[Point]) -> f64 {
    let [first, .., last] = *lower else {
        return 0.0;
    };
    let span = last.at - first.at;
    let is_ample = lower.len() >= AMPLE_POINTS && span >= AMPLE_SPAN;
    let (baseline, limit) = match is_ample {
        true => (span / 4.0, MAX_DRIFT),
        false => (THIN_BASELINE, CRYSTAL_DRIFT),
    };
    let pairs = |others| sample(lower).flat_map(move |a| sample(others).map(move |b| (a, b)));
    let mut median = median_slope(&Vec::from_iter(sample(lower)), baseline, limit);
    // Calls made with cold caches are all slack, by tens of microseconds on an H100. The tightest
    // of each group then show the rate far better.
    if let Some(rough) = median.filter(|_| lower.len() >= AMPLE_POINTS * GROUPS) {
        let height = |point: &Point| point.along(rough, first.at);
        let tightest =
            |group: &[Point]| group.iter().copied().max_by(|a, b| height(a).total_cmp(&height(b)));
        let envelope =
            Vec::from_iter(lower.chunks(lower.len().div_ceil(GROUPS)).filter_map(tightest));
        median = median_slope(&envelope, baseline, limit).or(median);
    }
    let slope = median.filter(|slope| slope.abs() * span > 2.0 * NOISE);
    if is_ample {
        return slope.unwrap_or(0.0);
    }
    let (mut least, mut most) = (-MAX_DRIFT, MAX_DRIFT);
    for (low, mut high) in pairs(within(upper, first.at, last.at)) {
        high.offset += NOISE;
        if high.at < low.at {
            least = least.max(low.slope_to(high));
        } else if high.at > low.at {
            most = most.min(low.slope_to(high));
        }
    }
    let slope = slope.unwrap_or(0.0);
    if least <= most { slope.clamp(least, most) } else { slope }
}

fn median_slope(points: &[Point], baseline: f64, limit: f64) -> Option<f64> {
    let mut slopes: Vec<_> = (points.iter().flat_map(|a| points.iter().map(move |b| (a, b))))
        .filter(|(a, b)| b.at - a.at >= baseline)
        .map(|(a, b)| a.slope_to(*b))
        .filter(|slope| slope.abs() <= limit)
        .collect();
    slopes.sort_by(f64::total_cmp);
    slopes.get(slopes.len() / 2).copied()
}

/// Drops the lower bounds that upper bounds on both sides rule out: their stamps were wrong.
fn without_contradicted(lower: Vec<Point>, upper: &[Point], swing: f64) -> Vec<Point> {
    let slope = drift(&lower, upper);
    let is_contradicted = |bound: &Point| {
        let rules_out = |witness: &&Point| {
            let leeway = 2.0 * (NOISE + swing * (bound.at - witness.at).abs());
            bound.offset > witness.along(slope, bound.at) + leeway
        };
        let (before, after) = upper.split_at(upper.partition_point(|high| high.at < bound.at));
        let sides = [
            &before[before.len().saturating_sub(WITNESSES)..],
            &after[..after.len().min(WITNESSES)],
        ];
        let votes = sides.map(|side| (side.iter().filter(rules_out).count(), side.len()));
        // Near an end one side is too small to judge by.
        let mut juries = votes.iter().filter(|(_, size)| *size >= WITNESSES / 2).peekable();
        juries.peek().is_some() && juries.all(|(against, _)| *against >= 2)
    };
    let kept: Vec<_> = lower.iter().copied().filter(|bound| !is_contradicted(bound)).collect();
    // If most are contradicted, it is the upper bounds that are wrong.
    if 2 * kept.len() > lower.len() { kept } else { lower }
}

/// Raises an end point to what its neighbours imply, as far as the upper bounds allow.
fn tightened(end: Point, neighbours: &[Point], upper: &[Point], slope: f64) -> Point {
    let floor = |low: &&Point| low.along(slope, end.at) - WANDER * (low.at - end.at).powi(2) / 2.0;
    let tightest = neighbours.iter().max_by(|a, b| floor(a).total_cmp(&floor(b)));
    let implied = tightest.unwrap_or(&end).along(slope, end.at);
    let ceilings = within(upper, end.at - END_SPAN, end.at + END_SPAN)
        .iter()
        .map(|high| high.along(slope, end.at) + MAX_DRIFT * (high.at - end.at).abs())
        .filter(|&ceiling| ceiling >= end.offset - NOISE);
    Point { offset: ceilings.fold(implied, f64::min), ..end }
}

/// The upper hull of the points, but sagging as far as wander allows.
fn rest_on(points: &[Point]) -> Vec<Point> {
    let mut corners: Vec<Point> = Vec::new();
    for &point in points {
        while matches!(corners[..], [.., from, middle] if !middle.is_in_reach(from, point, 0.0)) {
            corners.pop();
        }
        corners.push(point);
    }
    corners
}

/// False for an upper bound that the lower bounds beside it rule out.
fn is_credible(bound: Point, lower: &[Point]) -> bool {
    let after = lower.partition_point(|low| low.at <= bound.at);
    match (lower[..after].last(), lower.get(after)) {
        (Some(&from), Some(&to)) => bound.is_in_reach(from, to, NOISE),
        (Some(last), None) => bound.offset >= last.along(-MAX_DRIFT, bound.at) - NOISE,
        (None, _) => false,
    }
}

/// Splits each edge at the bound that it breaks the most, until none is broken.
fn thread_between(corners: &[Point], lower: &[Point], upper: &[Point]) -> Vec<Point> {
    let mut ahead: Vec<_> = corners[1..].iter().rev().copied().collect();
    let mut threaded = vec![corners[0]];
    while let (Some(&from), Some(&to)) = (threaded.last(), ahead.last()) {
        let breaches = |points, sign: f64| {
            let inside = within(points, from.at.next_up(), to.at.next_down()).iter();
            inside.map(move |&bound| (sign * bound.above(from, to), bound))
        };
        let worst =
            (breaches(lower, 1.0).chain(breaches(upper, -1.0))).max_by(|a, b| a.0.total_cmp(&b.0));
        match worst {
            Some((breach, bound)) if breach > NOISE => ahead.push(bound),
            _ => threaded.extend(ahead.pop()),
        }
    }
    threaded
}
