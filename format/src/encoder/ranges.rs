//! Stores the records of ranges, and drops each begin whose end is in the same chunk.

use super::{Carry, Encoder};
use crate::ranges::{BEGUN, ENDED, MARK, WHOLE};
use crate::record::{CUT_SHORT, Header, Tag};
use crate::{HostTicks, Malformed};

/// How many begins an end looks past for its own.
const MAX_SEARCHED: usize = 64;

pub(super) struct Begin {
    name: u32,
    start: u64,
    thread: u64,
}

impl Encoder {
    #[inline]
    pub(super) fn add_range(
        &mut self,
        carry: &mut Carry,
        header: Header,
        body: &[u64],
    ) -> Result<(), Malformed> {
        // A run of polls lies inside a range or outside it.
        if carry.polls.is_some() {
            self.end_polls(carry);
        }
        let (name, own_thread) = (header.payload(), u64::from(carry.thread.0));
        let call = carry.open.last().map(|enter| enter[1]);
        match (header.is(Tag::RangeEnd), body) {
            (false, &[at]) => self.push_range(MARK, name, [at, at, 0]),
            (false, &[start, mut thread]) => {
                if let Some(call) = call.filter(|_| thread == 0) {
                    if carry.ranges_in_calls.len() == MAX_SEARCHED {
                        carry.ranges_in_calls.remove(0);
                    }
                    carry.ranges_in_calls.push((start, call));
                    thread = own_thread;
                }
                self.begins.push(Begin { name, start, thread });
            }
            (true, &[start, end, mut thread]) => {
                // A range nests with calls only if it ends in the one that it began in.
                let place = carry.ranges_in_calls.iter().rposition(|range| range.0 == start);
                if place.map(|place| carry.ranges_in_calls.remove(place).1) != call && thread == 0 {
                    thread = own_thread;
                }
                let is_its = |begin: &Begin| (begin.name, begin.start) == (name, start);
                let found = self.begins.iter().rev().take(MAX_SEARCHED).position(is_its);
                let found = found.filter(|_| thread == 0 || thread == own_thread);
                found.map(|back| self.begins.remove(self.begins.len() - 1 - back));
                let kind = if found.is_some() { WHOLE } else { ENDED };
                self.push_range(kind, name, [start, end.max(start), thread]);
            }
            _ => return Err(CUT_SHORT),
        }
        Ok(())
    }

    /// For the end of a chunk.
    pub(super) fn store_begins(&mut self) {
        for Begin { name, start, thread } in std::mem::take(&mut self.begins) {
            self.push_range(BEGUN, name, [start, start, thread]);
        }
    }

    #[inline]
    fn push_range(&mut self, kind: u32, name: u32, [start, end, thread]: [u64; 3]) {
        if kind == BEGUN || kind == ENDED {
            self.outline.range_halves.push((HostTicks(start), kind == ENDED));
        }
        let [gap, duration] = self.span(start, end);
        self.events.push(kind, name, 3, [&[gap, duration, thread]]);
    }
}
