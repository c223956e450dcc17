//! The program's own ranges and marks, as rows among a thread's events.
//!
//! A range's end says all about it, so no chunk depends on another. Its begin is only for a range
//! that never ends: it is stored if the end is not in the same chunk, and a reader cancels the two.

use serde::{Deserialize, Serialize};

use crate::{HostTicks, RangeNameId, ThreadId};

pub(crate) const WHOLE: u32 = 6;
pub(crate) const BEGUN: u32 = 7;
pub(crate) const ENDED: u32 = 8;
pub(crate) const MARK: u32 = 9;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RangeName {
    pub id: RangeNameId,
    /// ITT's domain. Empty for a range of `xputrace.h`.
    pub domain: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RangeState {
    Whole,
    /// Any end that it had is in another chunk, perhaps of another thread.
    Begun,
    /// Its begin is in another chunk.
    Ended,
    Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RangeRow {
    pub name: RangeNameId,
    pub state: RangeState,
    pub start: HostTicks,
    /// Equal to `start` for a begin or a mark, and for an end that turns its begin into a mark.
    pub end: HostTicks,
    /// If it need not nest with other ranges: the thread that began it.
    pub overlapped_on: Option<ThreadId>,
}

impl RangeRow {
    #[inline]
    pub(crate) fn from_row(kind: u32, id: u32, plain: &[u64]) -> Option<Self> {
        let state = match kind {
            WHOLE => RangeState::Whole,
            BEGUN => RangeState::Begun,
            ENDED => RangeState::Ended,
            MARK => RangeState::Mark,
            _ => return None,
        };
        let &[start, end, thread] = plain.first_chunk()?;
        Some(Self {
            name: RangeNameId(id),
            state,
            start: HostTicks(start),
            end: HostTicks(end),
            overlapped_on: (thread != 0).then_some(ThreadId(thread as u32)),
        })
    }
}
