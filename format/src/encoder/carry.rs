//! What one chunk of a ring leaves to the next.

use super::polls::Run;
use crate::record::{Header, Tag};
use crate::ring::Checkpoint;
use crate::{FunctionId, ThreadId};

/// The calls of a ring's thread that cannot be stored yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Carry {
    pub(super) thread: ThreadId,
    /// The `Enter` records of the calls that have not returned, outermost first. A `Stack` and an
    /// `Awaited` record may follow each.
    pub(super) open: Vec<Vec<u64>>,
    pub(super) polls: Option<Run>,
    /// The open ranges that began inside a call: the start of each, and of that call. They only
    /// tell whether a range nests, so a checkpoint does without them.
    pub(super) ranges_in_calls: Vec<(u64, u64)>,
    /// The latest time that the ring has shown.
    pub(super) now: u64,
}

impl Carry {
    pub fn thread(&self) -> ThreadId {
        self.thread
    }

    /// The functions of the calls that it holds back.
    pub fn functions(&self) -> impl Iterator<Item = FunctionId> {
        let open = self.open.iter().map(|enter| Header(enter[0]).payload());
        open.chain(self.polls.as_ref().map(|run| run.function)).map(FunctionId)
    }

    /// How many calls it holds back.
    pub fn calls(&self) -> u64 {
        self.open.len() as u64 + self.polls.as_ref().map_or(0, |run| run.head[3])
    }

    /// Records that bring a fresh carry to this state. Of calls nested too deeply for a
    /// checkpoint, the outermost are left out.
    pub fn to_records(&self) -> Vec<u64> {
        let mut records = vec![Header::new(Tag::Thread, 2, self.thread.0).word(), self.now];
        let mut polls = Vec::new();
        if let Some(Run { function, head, arguments }) = &self.polls {
            polls.push(Header::new(Tag::Polls, 8 + arguments.len(), *function).word());
            polls.extend(head.iter().chain(arguments));
        }
        let mut room = Checkpoint::CARRY_WORDS - records.len() - polls.len();
        let fits =
            |enter: &&Vec<u64>| room.checked_sub(enter.len()).map(|left| room = left).is_some();
        let kept = self.open.iter().rev().take_while(fits).count();
        records.extend(self.open[self.open.len() - kept..].iter().flatten());
        // Last, since an entry would end the run.
        records.extend(polls);
        records
    }
}

/// An open call's entry, its stack, and its `Awaited` record.
pub(super) fn split_open(records: &[u64]) -> (&[u64], Option<u64>, &[u64]) {
    match records.split_at(Header(records[0]).words()) {
        (enter, [stack, awaited @ ..]) if Header(*stack).is(Tag::Stack) => {
            (enter, Some(Header(*stack).payload().into()), awaited)
        }
        (enter, awaited) => (enter, None, awaited),
    }
}
