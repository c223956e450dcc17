//! A counter that adds up overlapping spans.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Canvas, Track};
use crate::model::Time;

pub struct Gauge {
    track: Track,
    changes: BinaryHeap<Reverse<(Time, i64)>>,
    level: i64,
    /// Up to here it has been drawn.
    now: Time,
}

impl Gauge {
    pub fn new(track: Track) -> Self {
        Self { track, changes: BinaryHeap::new(), level: 0, now: Time::default() }
    }

    /// What lies before the time that has been drawn is left out.
    pub fn add(&mut self, start: Time, end: Time, amount: i64) {
        let start = start.max(self.now);
        if start < end {
            self.changes.push(Reverse((start, amount)));
            self.changes.push(Reverse((end, -amount)));
        }
    }

    /// To be told that no span still to come starts before `time`.
    #[inline]
    pub fn draw_until(&mut self, time: Time, canvas: &mut Canvas) {
        let mut shown = self.level;
        while let Some(&Reverse((at, change))) = self.changes.peek()
            && at < time
        {
            self.changes.pop();
            (self.now, self.level) = (at, self.level.wrapping_add(change));
            if self.level != shown && self.changes.peek().is_none_or(|next| next.0.0 > at) {
                shown = self.level;
                canvas.sample(self.track, at, shown as f64);
            }
        }
    }
}
