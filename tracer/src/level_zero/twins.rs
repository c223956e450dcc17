//! A copy engine cannot save stamps. So when a copy-only list is run while its last run is unread,
//! a *twin* runs in its place: the same commands, recorded again with other events of ours.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::State;
use super::appends::bridge;
use super::lists::{List, Recording, Step, Traits};
use super::saves::MAX_IN_FLIGHT;
use crate::arrays::elements;
use crate::ze::ok;
use crate::{Dispatch, Handle};

/// The commands that can be recorded again. Addresses are the program's.
#[derive(Clone)]
pub enum Operation {
    Copy { to: usize, from: usize, bytes: u64 },
    Fill { to: usize, pattern: Vec<u8>, bytes: u64 },
    Barrier,
    Signal,
    Wait,
    Reset(Handle),
}

impl Operation {
    pub unsafe fn fill(to: usize, pattern: usize, pattern_bytes: u64, bytes: u64) -> Self {
        // SAFETY: the driver has accepted the pattern.
        let pattern = unsafe { elements(pattern as *const u8, pattern_bytes as u32) };
        Self::Fill { to, pattern: pattern.to_vec(), bytes }
    }
}

#[derive(Clone)]
struct Command {
    operation: Operation,
    own_event: Option<Handle>,
    /// The program's.
    event: Handle,
    waits: Vec<Handle>,
}

#[derive(Clone, Default)]
pub(super) struct Script {
    commands: Vec<Command>,
    /// The list has something that cannot be recorded again.
    pub is_partial: bool,
}

/// A list's twins, from the one that ran longest ago.
pub(super) type Twins = VecDeque<Handle>;

impl State {
    pub(super) fn note_for_twins(
        &mut self,
        list: Handle,
        operation: Option<Operation>,
        own_event: Option<Handle>,
        event: Handle,
        waits: &[Handle],
    ) -> Option<()> {
        // What a counter-based event stands for depends on when it is appended.
        let is_plain = |event| self.events.get(event).is_some_and(|it| !it.is_counter_based);
        let has_plain_events = waits.iter().chain(&event.non_null()).all(is_plain);
        let Recording { script, ids, .. } = self.recording(list)?;
        match operation.filter(|_| has_plain_events && ids.is_empty()) {
            Some(operation) => {
                script.commands.push(Command { operation, own_event, event, waits: waits.to_vec() })
            }
            None => script.is_partial = true,
        }
        Some(())
    }

    /// `None` if the list itself is to run.
    pub(super) fn idle_twin(&mut self, list: Handle) -> Option<Handle> {
        self.lists
            .get(&list)
            .filter(|it| !it.traits.computes && !it.recording.script.is_partial)?;
        if self.is_idle(list) {
            return None;
        }
        let twins = self.twins.entry(list).or_default();
        let (oldest, count) = (twins.front().copied(), twins.len());
        let twin = match oldest.filter(|&oldest| self.is_idle(oldest)) {
            Some(_) => self.twins.get_mut(&list)?.pop_front(),
            None => (count < MAX_IN_FLIGHT).then(|| self.new_twin(list))?,
        }?;
        self.twins.get_mut(&list)?.push_back(twin);
        Some(twin)
    }

    fn is_idle(&mut self, list: Handle) -> bool {
        let steps = self.lists.get(&list).map(|list| list.recording.steps.clone());
        steps.iter().flat_map(|steps| steps.iter()).filter_map(Step::event).all(|event| {
            !self.events.get(&event).is_some_and(|it| it.is_own())
                || self.unread_signal(event).is_none()
        })
    }

    fn new_twin(&mut self, original: Handle) -> Option<Handle> {
        let List { traits, recording, .. } = self.lists.get(&original)?.clone();
        let next = self.contexts.get(&traits.engine.context)?.next;
        let (twin, mut fresh) = (traits.engine.new_list(next, traits.flags)?, FxHashMap::default());
        let recorded = recording.script.commands.iter().try_for_each(|command| {
            let Some(old) = command.own_event else {
                return command.append(next, twin, command.event);
            };
            let own = *fresh.entry(old).or_insert(self.own_event(traits, None)?);
            command.append(next, twin, own)?;
            command.bridge(next, twin, traits)
        });
        let steps = recording.steps.iter().map(|&step| match step {
            Step::Work(job, Ok(event)) => Step::Work(job, Ok(*fresh.get(&event).unwrap_or(&event))),
            step => step,
        });
        let steps = Arc::new(Vec::from_iter(steps));
        // SAFETY: the list is ours.
        if recorded.and_then(|()| ok(unsafe { next.zeCommandListClose(twin) })).is_none() {
            // SAFETY: as above. Its events are left for the end of the context.
            unsafe { next.zeCommandListDestroy(twin) };
            self.lists.get_mut(&original)?.recording.script.is_partial = true;
            return None;
        }
        let recording = Recording { steps, ..Recording::default() };
        self.lists.insert(twin, List { traits, queue: None, recording });
        Some(twin)
    }

    /// The program vouches that none is running, as it is about to reset or destroy the list.
    pub(super) fn destroy_twins(&mut self, original: Handle) -> Option<()> {
        for twin in self.twins.remove(&original)? {
            let list = self.lists.remove(&twin)?;
            let next = self.contexts.get(&list.traits.engine.context)?.next;
            // SAFETY: the list is ours.
            unsafe { next.zeCommandListDestroy(twin) };
            self.release_events(&list.recording.steps);
        }
        Some(())
    }
}

impl Command {
    fn append(&self, next: &Dispatch, list: Handle, signal: Handle) -> Option<()> {
        let count = self.waits.len() as u32;
        let waits = if count == 0 { std::ptr::null() } else { self.waits.as_ptr() };
        let pointer = |address: usize| address as *mut c_void;
        // SAFETY: the program is running a list that has the same arguments.
        ok(unsafe {
            match self.operation {
                Operation::Copy { to, from, bytes } => {
                    let (to, from) = (pointer(to), pointer(from));
                    next.zeCommandListAppendMemoryCopy(list, to, from, bytes, signal, count, waits)
                }
                Operation::Fill { to, ref pattern, bytes } => {
                    let (pattern, length) = (pattern.as_ptr() as *mut c_void, pattern.len() as u64);
                    next.zeCommandListAppendMemoryFill(
                        list,
                        pointer(to),
                        pattern,
                        length,
                        bytes,
                        signal,
                        count,
                        waits,
                    )
                }
                Operation::Barrier => next.zeCommandListAppendBarrier(list, signal, count, waits),
                Operation::Signal => next.zeCommandListAppendSignalEvent(list, signal),
                Operation::Wait => next.zeCommandListAppendWaitOnEvents(list, count, waits),
                Operation::Reset(event) => next.zeCommandListAppendEventReset(list, event),
            }
        })
    }

    fn bridge(&self, next: &Dispatch, list: Handle, traits: Traits) -> Option<()> {
        self.event.non_null().map_or(Some(()), |event| ok(bridge(next, list, traits, event)))
    }
}
