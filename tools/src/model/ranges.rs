//! The program's own ranges and marks. Nothing here reads a process that named none.

mod groups;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};
use std::iter::Peekable;
use std::ops::RangeInclusive;

pub use groups::{Inside, RangeGroup, RangeGroups};
use xputrace_format::ranges::{RangeRow, RangeState};
use xputrace_format::{Detail, HostTicks, RangeNameId, ThreadId};

use super::{Batch, BatchReader, Part, Process, Time, Trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RangeEnd {
    /// It is a mark.
    AtOnce,
    At(Time),
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    pub start: Time,
    pub end: RangeEnd,
    /// The one that began it.
    pub thread: ThreadId,
    pub name: RangeNameId,
    /// If not, it nests with the others of its thread.
    pub may_overlap: bool,
    /// Its begin is not in the part that has its end.
    pub is_split: bool,
}

impl Range {
    fn of(part: &Part, row: &RangeRow) -> Self {
        Self {
            start: part.process.time(row.start),
            end: match row.state {
                RangeState::Begun => RangeEnd::Never,
                _ if row.start == row.end => RangeEnd::AtOnce,
                _ => RangeEnd::At(part.process.time(row.end)),
            },
            thread: row.overlapped_on.unwrap_or(part.thread()),
            name: row.name,
            may_overlap: row.overlapped_on.is_some(),
            is_split: matches!(row.state, RangeState::Begun | RangeState::Ended),
        }
    }

    /// Whether it encloses calls of its thread, or lies within one.
    pub fn nests(&self) -> bool {
        !self.may_overlap && self.end != RangeEnd::AtOnce
    }

    /// `None` if it never ended.
    pub fn last(&self) -> Option<Time> {
        match self.end {
            RangeEnd::AtOnce => Some(self.start),
            RangeEnd::At(end) => Some(end),
            RangeEnd::Never => None,
        }
    }
}

/// A range's name for people.
pub fn title(domain: &str, name: &str) -> String {
    if domain.is_empty() { name.to_owned() } else { format!("{name} [{domain}]") }
}

/// A bound that is missing is no bound.
pub fn window(from: Option<Time>, to: Option<Time>) -> RangeInclusive<Time> {
    from.unwrap_or(Time(i64::MIN))..=to.unwrap_or(Time(i64::MAX))
}

/// Begins and ends that have not met their other half, which may be in any part.
#[derive(Default)]
struct Halves(HashMap<(ThreadId, RangeNameId, HostTicks), (i64, Range)>);

impl Halves {
    fn add(&mut self, row: &RangeRow, range: Range) {
        let step = match row.state {
            RangeState::Begun => 1,
            RangeState::Ended => -1,
            RangeState::Whole | RangeState::Mark => return,
        };
        let key = (range.thread, row.name, row.start);
        let (balance, _) = self.0.entry(key).or_insert((0, range));
        *balance += step;
        if *balance == 0 {
            self.0.remove(&key);
        }
    }

    fn begins(&self) -> impl Iterator<Item = Range> {
        self.0.values().filter(|(balance, _)| *balance > 0).map(|&(_, range)| range)
    }
}

fn overlaps(part: &Part, window: &RangeInclusive<Time>) -> bool {
    part.start <= *window.end() && *window.start() <= part.end
}

impl Process {
    pub fn has_ranges(&self) -> bool {
        !self.definitions().range_names.is_empty()
    }

    /// Its domain, which may be empty, and its name.
    pub fn range_name(&self, id: RangeNameId) -> (&str, &str) {
        let known = self.definitions().range_names.get(&id);
        known.map_or(("", "unknown range"), |known| (&known.domain, &known.name))
    }

    /// Those that touch the window. A thread's come in the order in which they ended, and last
    /// those that never ended.
    pub fn for_each_range<E>(
        &self,
        window: RangeInclusive<Time>,
        mut visit: impl FnMut(Range) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan_ranges(window, |_, range| visit(range))?.into_iter().try_for_each(visit)
    }

    /// Visits those that ended, and returns the others by their start.
    fn scan_ranges<E>(
        &self,
        window: RangeInclusive<Time>,
        mut visit: impl FnMut(usize, Range) -> Result<(), E>,
    ) -> Result<Vec<Range>, E> {
        let (mut reader, mut halves) = (BatchReader::default(), Halves::default());
        let parts = || self.parts().filter(|_| self.has_ranges()).enumerate();
        for (index, part) in parts().filter(|(_, part)| overlaps(part, &window)) {
            for row in reader.read(part, Detail::Times).range_rows() {
                let range = Range::of(&part, &row);
                halves.add(&row, range);
                if range.last().is_some_and(|last| *window.start() <= last)
                    && range.start <= *window.end()
                {
                    visit(index, range)?;
                }
            }
        }
        // One that never ended reaches into the window from however early a part.
        let is_early = |part: &Part| part.end < *window.start();
        let (mut starts, mut holders) = (HashSet::new(), BTreeMap::new());
        if parts().any(|(_, part)| is_early(&part)) {
            let near = parts().map(|(_, part)| part).filter(|part| part.start <= *window.start());
            for (start, part) in self.open_ranges(near).into_iter().filter(|it| is_early(&it.1)) {
                starts.insert(start);
                holders.insert(std::ptr::from_ref(part.chunk), part);
            }
        }
        for part in holders.into_values() {
            let batch = reader.read(part, Detail::Times);
            let begins = batch.range_rows().filter(|row| row.state == RangeState::Begun);
            for row in begins.filter(|row| starts.contains(&row.start)) {
                halves.add(&row, Range::of(&part, &row));
            }
        }
        // A part spans the starts of the ranges that end in it.
        let starts = Vec::from_iter(halves.begins().map(|range| range.start));
        let may_end_one = |part: &Part| starts.iter().any(|&at| overlaps(part, &(at..=at)));
        for (_, part) in parts().filter(|(_, part)| !overlaps(part, &window) && may_end_one(part)) {
            let batch = reader.read(part, Detail::Times);
            let ends = batch.range_rows().filter(|row| row.state == RangeState::Ended);
            ends.for_each(|row| halves.add(&row, Range::of(&part, &row)));
        }
        let mut open = Vec::from_iter(halves.begins().filter(|range| range.start <= *window.end()));
        open.sort();
        Ok(open)
    }
}

/// Sorts by start and then outermost first. The number is that of the process.
type Due = Reverse<(Time, Reverse<RangeEnd>, usize, Range)>;

/// The ranges of all processes by their start, outermost first. It holds only those of the parts
/// that span the time it has reached.
pub struct RangesByStart<'t> {
    processes: &'t [Process],
    unread: Peekable<std::vec::IntoIter<(usize, Part<'t>)>>,
    reader: BatchReader<'t>,
    due: BinaryHeap<Due>,
}

impl<'t> RangesByStart<'t> {
    /// It may also give some outside the window.
    pub fn new(trace: &'t Trace, window: RangeInclusive<Time>) -> Self {
        let (processes, mut parts, mut open) = (trace.processes(), Vec::new(), Vec::new());
        for (index, process) in processes.iter().enumerate().filter(|(_, it)| it.has_ranges()) {
            let (ended, never_ended) = process.survey_ranges(window.clone(), |_| {});
            parts.extend(ended.into_iter().map(|part| (index, part)));
            open.extend(never_ended.into_iter().map(|range| Self::entry(index, range)));
        }
        parts.sort_by_key(|(_, part)| part.start);
        let (unread, reader) = (parts.into_iter().peekable(), BatchReader::default());
        Self { processes, unread, reader, due: open.into() }
    }

    fn entry(process: usize, range: Range) -> Due {
        Reverse((range.start, Reverse(range.end), process, range))
    }

    /// The next, if it starts by that time.
    pub fn next_by(&mut self, time: Time) -> Option<(&'t Process, Range)> {
        loop {
            let until = self.due.peek().map_or(time, |next| next.0.0.min(time));
            let Some((index, part)) = self.unread.next_if(|(_, part)| part.start <= until) else {
                break;
            };
            self.due.extend(
                self.reader.ended_ranges(part).into_iter().map(|it| Self::entry(index, it)),
            );
        }
        self.due.peek().filter(|next| next.0.0 <= time)?;
        self.due.pop().map(|Reverse((_, _, index, range))| (&self.processes[index], range))
    }
}

impl Process {
    /// Visits those that ended. Returns the parts that hold them, and those that never ended.
    fn survey_ranges(
        &self,
        window: RangeInclusive<Time>,
        mut visit: impl FnMut(Range),
    ) -> (Vec<Part<'_>>, Vec<Range>) {
        let (all, mut holders) = (Vec::from_iter(self.parts()), Vec::new());
        let Ok(open) = self.scan_ranges(window, |index, range| {
            holders.extend((holders.last() != Some(&index)).then_some(index));
            visit(range);
            Ok::<_, std::convert::Infallible>(())
        });
        (holders.into_iter().map(|index| all[index]).collect(), open)
    }
}

impl Batch<'_> {
    /// Those that begin and end in it.
    pub fn whole_ranges(&self) -> impl Iterator<Item = Range> {
        self.range_rows().map(|row| Range::of(&self.part, &row)).filter(|range| !range.is_split)
    }
}

impl<'t> BatchReader<'t> {
    fn ended_ranges(&mut self, part: Part<'t>) -> Vec<Range> {
        let batch = self.read(part, Detail::Times);
        let rows = batch.range_rows().filter(|row| row.state != RangeState::Begun);
        rows.map(|row| Range::of(&part, &row)).collect()
    }
}
