//! What happened on one thread, in the order in which it ended.
//!
//! Every row starts with the gap since the end of the row before, and its duration. The gap of a
//! call that had others inside it is negative, and wraps.
//!
//! | Kind | Further plain columns | Other columns |
//! |---|---|---|
//! | call | status, and perhaps a stack | arguments |
//! | polls | status, count, total, shortest, longest | arguments |
//! | unfinished call | perhaps a stack | arguments on entry |
//! | stall | | |
//! | loss | calls, device records | |

use crate::columns::Table;
use crate::ranges::RangeRow;
use crate::{FunctionId, HostTicks, Malformed, StackId};

pub(crate) const CALL: u32 = 1;
pub(crate) const POLLS: u32 = 2;
pub(crate) const UNFINISHED: u32 = 3;
pub(crate) const STALL: u32 = 4;
pub(crate) const LOSS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    Call(Call<'a>),
    /// The tracer made the thread wait, because its ring was full.
    Stall {
        start: HostTicks,
        end: HostTicks,
    },
    /// Records were dropped before this point.
    Loss {
        at: HostTicks,
        calls: u64,
        device_records: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call<'a> {
    pub function: FunctionId,
    pub start: HostTicks,
    /// Equal to `start` if the call never returned.
    pub end: HostTicks,
    /// Zero is success. `None` if the call never returned.
    pub status: Option<u32>,
    /// If this stands for a run of identical calls, from the first's start to the last's end.
    pub polls: Option<Polls>,
    pub stack: Option<StackId>,
    /// For [`Schema::decode`](crate::Schema::decode). Empty under [`Detail::Times`].
    pub arguments: &'a [u64],
}

/// Durations are in the ticks of the tracer's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Polls {
    pub count: u64,
    pub total: u64,
    pub shortest: u64,
    pub longest: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Leaves out arguments, which is faster.
    Times,
    Arguments,
}

/// The events of one chunk.
#[derive(Default)]
pub struct EventBatch {
    /// Gaps and durations have been replaced by starts and ends.
    table: Table,
    /// Calls that ended earlier are left out, as are ranges that began earlier.
    since: HostTicks,
}

impl EventBatch {
    pub(crate) fn decode(
        bytes: &[u8],
        detail: Detail,
        since: HostTicks,
    ) -> Result<Self, Malformed> {
        let (origin, bytes) = bytes.split_first_chunk().ok_or(Malformed("events end early"))?;
        let mut table = Table::decode(bytes, detail == Detail::Times)?;
        let mut time = u64::from_le_bytes(*origin);
        for index in 0..table.len() {
            let [gap, duration, ..] = table.row_mut(index) else {
                return Err(Malformed("an event has no times"));
            };
            *gap = time.wrapping_add(*gap);
            time = gap.wrapping_add(*duration);
            *duration = time;
        }
        Ok(Self { table, since })
    }

    /// Whether an event began before the one before it had ended.
    pub fn has_nesting(&self) -> bool {
        let spans = (0..self.rows()).filter_map(|index| self.table.row(index).1.first_chunk());
        !spans.is_sorted_by(|[_, end], [start, _]| end <= start)
    }

    /// These rows, or as many as fit in `bytes` of memory, and one at least.
    pub fn select(&self, rows: impl Iterator<Item = usize>, bytes: usize) -> Self {
        Self { table: self.table.select(rows, bytes), since: self.since }
    }

    /// The bound on indices for [`get`](Self::get).
    pub fn rows(&self) -> usize {
        self.table.len()
    }

    /// `None` for a [range](Self::range), a discarded event, and a kind that a later release added.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<Event<'_>> {
        let (shape, row) = self.table.row(index);
        let (plain, arguments) = row.split_at(shape.plain as usize);
        let (&[start, end], plain) = plain.split_first_chunk()?;
        let (start, end) = (HostTicks(start), HostTicks(end));
        let call = |status: Option<u64>, polls, stack: Option<&u64>| {
            let stack = stack.map(|&stack| StackId(stack as u32));
            let (function, status) = (FunctionId(shape.id), status.map(|status| status as u32));
            Event::Call(Call { function, start, end, status, polls, stack, arguments })
        };
        Some(match (shape.kind, plain) {
            (CALL | POLLS | STALL, _) if end < self.since => return None,
            (CALL, &[status, ..]) => call(Some(status), None, plain.get(1)),
            (POLLS, &[status, count, total, shortest, longest, ..]) => {
                call(Some(status), Some(Polls { count, total, shortest, longest }), None)
            }
            (UNFINISHED, _) => call(None, None, plain.first()),
            (STALL, _) => Event::Stall { start, end },
            (LOSS, &[calls, device_records, ..]) => {
                Event::Loss { at: start, calls, device_records }
            }
            _ => return None,
        })
    }

    /// If the row is a call's, this is its function. It is faster than [`get`](Self::get).
    #[inline]
    pub fn function(&self, index: usize) -> FunctionId {
        FunctionId(self.table.shape(index).id)
    }

    #[inline]
    pub fn range(&self, index: usize) -> Option<RangeRow> {
        let (shape, row) = self.table.row(index);
        RangeRow::from_row(shape.kind, shape.id, &row[..shape.plain as usize])
            .filter(|range| range.start >= self.since)
    }

    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        (0..self.rows()).filter_map(|index| self.get(index))
    }
}
