//! The times at which a device had work running.

use crate::model::Time;

/// Intervals as they come: in any order, and overlapping.
#[derive(Default)]
pub struct Intervals(Vec<(i64, i64)>);

impl Intervals {
    #[inline]
    pub fn add(&mut self, start: Time, end: Time) {
        self.0.push((start.0, end.0));
    }

    /// Sorts and joins them. Returns their first start, last end and length.
    pub fn settle(&mut self) -> Option<(Time, Time, u64)> {
        self.0.sort_unstable();
        self.0.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        let length = self.0.iter().map(|(start, end)| end.abs_diff(*start)).sum();
        Some((Time(self.0.first()?.0), Time(self.0.last()?.1), length))
    }

    pub fn append(&mut self, mut other: Self) {
        if self.0.len() < other.0.len() {
            std::mem::swap(self, &mut other);
        }
        self.0.extend(other.0);
    }
}

/// For each interval, its start and the busy time up to its end.
#[derive(Default)]
pub struct Busy {
    intervals: Vec<(i64, i64)>,
    pub end: Option<Time>,
}

impl From<Intervals> for Busy {
    fn from(mut all: Intervals) -> Self {
        let end = all.settle().map(|(_, end, _)| end);
        let mut total = 0_i64;
        for (start, end) in &mut all.0 {
            total = total.saturating_add(end.saturating_sub(*start));
            *end = total;
        }
        Self { intervals: all.0, end }
    }
}

impl Busy {
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { intervals: &self.intervals, begun: 0 }
    }
}

/// Answers fastest for times that are close to the one before.
pub struct Cursor<'b> {
    intervals: &'b [(i64, i64)],
    /// How many intervals start at or before the last time asked about.
    begun: usize,
}

impl Cursor<'_> {
    /// How much of the time between the two had no work running.
    #[inline]
    pub fn idle(&mut self, start: Time, end: Time) -> u64 {
        let before = self.busy_until(start.0);
        end.since(start).saturating_sub(self.busy_until(end.0).abs_diff(before))
    }

    #[inline]
    fn busy_until(&mut self, time: i64) -> i64 {
        let intervals = self.intervals;
        let has_begun = |index: usize| intervals.get(index).is_some_and(|next| next.0 <= time);
        self.begun += usize::from(has_begun(self.begun));
        if has_begun(self.begun) || self.begun > 0 && !has_begun(self.begun - 1) {
            self.begun = intervals.partition_point(|interval| interval.0 <= time);
        }
        let Some(last) = self.begun.checked_sub(1) else {
            return 0;
        };
        let before = last.checked_sub(1).map_or(0, |index| intervals[index].1);
        let (start, total) = intervals[last];
        total.min(before.saturating_add(time.saturating_sub(start)))
    }
}
