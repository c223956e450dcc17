//! The times at which a device had work running.

use std::borrow::Cow;

use itertools::Itertools;

use crate::model::Time;
use crate::model::spill::{BLOCK_ROWS, Blocks, Sorter};

/// Intervals as they come: in any order, and overlapping. A row is start, end and device.
#[derive(Default)]
pub struct Intervals(Sorter<[i64; 3]>);

/// What the intervals of one device cover.
#[derive(Clone, Copy)]
pub struct Cover {
    pub first: Time,
    pub last: Time,
    pub nanos: u64,
    pub intervals: u64,
}

impl Intervals {
    #[inline]
    pub fn add(&mut self, device: usize, start: Time, end: Time) {
        self.0.push([start.0, end.0, device as i64]);
    }

    /// Gives the cover of each device that has one, and their union.
    pub fn settle(mut self, devices: usize) -> (Vec<Option<Cover>>, Busy) {
        let mut covers = vec![None; devices];
        let intervals = self.0.sorted().map(|[start, end, device]| {
            let (start, end) = (Time(start), Time(end));
            let empty = Cover { first: start, last: start, nanos: 0, intervals: 0 };
            let cover = covers[device as usize].get_or_insert(empty);
            cover.nanos += end.since(start.max(cover.last));
            cover.last = cover.last.max(end);
            cover.intervals += 1;
            (start.0, end.0)
        });
        // With one before all others, every time has an interval at or before it.
        let all = [(i64::MIN, i64::MIN)].into_iter().chain(intervals);
        let joined = all.coalesce(|kept, next| match next.0 <= kept.1 {
            true => Ok((kept.0, kept.1.max(next.1))),
            false => Err((kept, next)),
        });
        let (mut busy, mut block, mut total) = (Busy::default(), Vec::new(), 0_i64);
        for (start, end) in joined {
            if block.len() == BLOCK_ROWS {
                busy.push(&mut block);
            }
            block.push([start, end, total]);
            total = total.wrapping_add(end.wrapping_sub(start));
            busy.end = Time(end);
        }
        busy.push(&mut block);
        (covers, busy)
    }
}

/// Disjoint intervals in order. A row is start, end, and the busy time before it.
#[derive(Default)]
pub struct Busy {
    blocks: Blocks<[i64; 3]>,
    block_starts: Vec<i64>,
    pub end: Time,
}

impl Busy {
    fn push(&mut self, block: &mut Vec<[i64; 3]>) {
        self.block_starts.push(block[0][0]);
        self.blocks.push(block);
        block.clear();
    }

    pub fn cursor(&self) -> Cursor<'_> {
        let rows = self.blocks.get(0);
        Cursor { busy: self, block: 0, row: 0, current: rows[0], next_start: i64::MIN, rows }
    }
}

/// Answers fastest for times that are close to the one before.
pub struct Cursor<'b> {
    busy: &'b Busy,
    block: usize,
    rows: Cow<'b, [[i64; 3]]>,
    row: usize,
    /// The last interval that starts at or before the time last asked about.
    current: [i64; 3],
    next_start: i64,
}

impl Cursor<'_> {
    /// How much of the time between the two had no work running.
    #[inline(always)]
    pub fn idle(&mut self, start: Time, end: Time) -> u64 {
        let before = self.busy_until(start.0);
        end.since(start).saturating_sub(self.busy_until(end.0).wrapping_sub(before) as u64)
    }

    #[inline(always)]
    fn busy_until(&mut self, time: i64) -> i64 {
        if time < self.current[0] || time >= self.next_start {
            self.seek(time);
        }
        let [start, end, before] = self.current;
        before.wrapping_add(time.min(end).wrapping_sub(start))
    }

    fn seek(&mut self, time: i64) {
        let starts = &self.busy.block_starts;
        let end_of = |block: usize| starts.get(block + 1).copied().unwrap_or(i64::MAX);
        if !(starts[self.block]..end_of(self.block)).contains(&time) {
            self.block = starts.partition_point(|&start| start <= time) - 1;
            self.rows = self.busy.blocks.get(self.block);
        }
        let start_of = |row: usize| self.rows.get(row).map_or(end_of(self.block), |row| row[0]);
        self.row = match (start_of(self.row + 1)..start_of(self.row + 2)).contains(&time) {
            true => self.row + 1,
            false => self.rows.partition_point(|row| row[0] <= time) - 1,
        };
        (self.current, self.next_start) = (self.rows[self.row], start_of(self.row + 1));
    }
}
