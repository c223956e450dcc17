//! The memory that a process allocated through either API, worked out from its calls.
//!
//! Memory lives from the end of the call that made it to the start of the one that gave it up. A
//! driver may keep it for longer, for commands that are still running.

mod calls;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use xputrace_format::note::MemoryKind;
use xputrace_format::{Detail, FunctionId};

use super::ahead::read_ahead;
use super::{Batch, BatchReader, Part, Process, Time};
use calls::{Change, Key, Meaning};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// The call that made it.
    pub function: FunctionId,
    pub kind: MemoryKind,
    /// `None` for an image, whose layout is the driver's secret.
    pub bytes: Option<u64>,
    pub start: Time,
    /// Or handle.
    pub address: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryEvent {
    Allocated(Allocation),
    /// With no time if the call that freed it was lost, and its address has been given out again.
    Freed(Allocation, Option<Time>),
}

/// The functions of a process that make, keep or free memory.
pub struct MemoryFunctions(FxHashMap<FunctionId, Meaning>);

impl MemoryFunctions {
    /// There are none if calls were left out: what is freed unseen would seem to be held for ever.
    pub fn of(process: &Process) -> Self {
        let is_whole = !process.omits().calls;
        let functions = process.definitions().schema.functions().filter(|_| is_whole);
        Self(functions.filter_map(|(id, function)| Some((id, Meaning::of(function)?))).collect())
    }

    pub fn contains(&self, function: FunctionId) -> bool {
        self.0.contains_key(&function)
    }

    /// In order of time. `parts` are the process's, and may leave out those that call none of
    /// these functions. Memory grows only with what is allocated at once.
    pub fn replay(&self, parts: Vec<Part>, mut visit: impl FnMut(MemoryEvent)) {
        let mut live = Live::default();
        let changes = |batch: &Batch| self.changes(batch).0;
        in_time_order(parts, changes, |at, change| live.apply(at, change, &mut visit));
    }

    /// For a [`MemoryReplay`]. The batch must have its arguments.
    pub fn changes(&self, batch: &Batch) -> MemoryChanges {
        let calls = batch.calls_of(|function| self.contains(function));
        MemoryChanges(calls.flat_map(|call| self.0[&call.stored.function].changes(&call)).collect())
    }
}

#[derive(Default)]
pub struct MemoryChanges(Vec<(Time, Change)>);

/// Does as [`MemoryFunctions::replay`], for one who reads the parts anyway.
#[derive(Default)]
pub struct MemoryReplay {
    live: Live,
    waiting: Vec<(Time, Change)>,
}

impl MemoryReplay {
    /// Parts come in the order of their starts, each with that of the next.
    pub fn add(
        &mut self,
        changes: MemoryChanges,
        next: Option<Time>,
        mut visit: impl FnMut(MemoryEvent),
    ) {
        for (at, change) in take_due(&mut self.waiting, changes.0, next) {
            self.live.apply(at, change, &mut visit);
        }
    }
}

/// Applies what the calls of one process's threads change, each at a time within its call.
pub(super) fn in_time_order<C: Send>(
    mut parts: Vec<Part>,
    changes: impl Fn(&Batch) -> Vec<(Time, C)> + Sync,
    mut apply: impl FnMut(Time, C),
) {
    parts.sort_by_key(|part| part.start);
    let read = |reader: &mut _, &part| changes(&BatchReader::read(reader, part, Detail::Arguments));
    let mut waiting = Vec::new();
    read_ahead(&parts, read, |all| {
        for (index, found) in all.enumerate() {
            let horizon = parts.get(index + 1).map(|next| next.start);
            take_due(&mut waiting, found, horizon).for_each(|(at, change)| apply(at, change));
        }
    });
}

/// Adds what was `found`, and gives all that lies before the horizon, in order.
fn take_due<C>(
    waiting: &mut Vec<(Time, C)>,
    found: Vec<(Time, C)>,
    horizon: Option<Time>,
) -> std::vec::Drain<'_, (Time, C)> {
    waiting.extend(found);
    waiting.sort_by_key(|&(at, _)| at);
    let due = waiting.partition_point(|&(at, _)| horizon.is_none_or(|horizon| at < horizon));
    waiting.drain(..due)
}

struct Object {
    /// `None` for a view of its parent's memory.
    allocation: Option<Allocation>,
    references: u64,
    parent: Option<Key>,
    context: u64,
}

#[derive(Default)]
struct Live(BTreeMap<Key, Object>);

impl Live {
    fn apply(&mut self, at: Time, change: Change, visit: &mut impl FnMut(MemoryEvent)) {
        match change {
            Change::Made { key, allocation, parent, context } => {
                self.end(key, None, visit);
                if let Some(parent) = parent {
                    self.apply(at, Change::Retained(parent), visit);
                }
                allocation.inspect(|&allocation| visit(MemoryEvent::Allocated(allocation)));
                self.0.insert(key, Object { allocation, references: 1, parent, context });
            }
            Change::Retained(key) => {
                self.0.entry(key).and_modify(|object| object.references += 1);
            }
            Change::Released(key) => {
                let mut next = Some(key);
                while let Some(key) = next
                    && let Some(object) = self.0.get_mut(&key)
                {
                    object.references -= 1;
                    next =
                        if object.references == 0 { self.end(key, Some(at), visit) } else { None };
                }
            }
            Change::ContextDestroyed(context) => {
                let owned = self.0.iter().filter(|(_, object)| object.context == context);
                for key in Vec::from_iter(owned.map(|(&key, _)| key)) {
                    self.end(key, Some(at), visit);
                }
            }
        }
    }

    /// Gives the object's parent.
    fn end(
        &mut self,
        key: Key,
        at: Option<Time>,
        visit: &mut impl FnMut(MemoryEvent),
    ) -> Option<Key> {
        let object = self.0.remove(&key)?;
        object.allocation.inspect(|&allocation| visit(MemoryEvent::Freed(allocation, at)));
        object.parent
    }
}
