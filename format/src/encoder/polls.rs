//! Folds each run of identical polls into one row.

use super::{Carry, Encoder};
use crate::event;

/// A longer poll is stored as a plain call, so that a run always fits in a checkpoint.
pub(super) const MAX_POLL_WORDS: usize = 32;

/// Identical polls, one after the other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub(super) function: u32,
    /// Start, end, status, count, total, shortest, longest.
    pub(super) head: [u64; 7],
    pub(super) arguments: Vec<u64>,
}

impl Encoder {
    #[inline]
    pub(super) fn add_poll(
        &mut self,
        carry: &mut Carry,
        function: u32,
        [start, end, status]: [u64; 3],
        inputs: &[u64],
        outputs: &[u64],
    ) {
        let duration = end - start;
        if let Some(run) = &mut carry.polls
            && let [_, run_end, run_status, count, total, shortest, longest] = &mut run.head
            && (run.function, *run_status) == (function, status)
            && start >= *run_end
            && run.arguments.iter().eq(inputs.iter().chain(outputs))
        {
            *run_end = end;
            *count = count.saturating_add(1);
            *total = total.saturating_add(duration);
            *shortest = duration.min(*shortest);
            *longest = duration.max(*longest);
            return;
        }
        let mut arguments = self.end_polls(carry);
        arguments.clear();
        arguments.extend(inputs.iter().chain(outputs));
        let head = [start, end, status, 1, duration, duration, duration];
        carry.polls = Some(Run { function, head, arguments });
    }

    /// Stores the run of polls that was being held back. Returns its buffer, for the next.
    pub fn end_polls(&mut self, carry: &mut Carry) -> Vec<u64> {
        let Some(Run { function, head, arguments }) = carry.polls.take() else {
            return Vec::new();
        };
        let [start, end, status, count, ..] = head;
        let times = self.span(start, end);
        if count == 1 {
            self.events.push(event::CALL, function, 3, [&times, &[status], &arguments]);
        } else {
            self.events.push(event::POLLS, function, 7, [&times, &head[2..], &arguments]);
        }
        arguments
    }
}
