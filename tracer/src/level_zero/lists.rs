//! Command lists, and what has been recorded in them.

use std::ffi::c_void;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use xputrace_format::note::Note;
use xputrace_format::{LabelId, Moment, QueueId, UntimedReason};
use ze_sys::*;

use super::events::Stamping;
use super::kernels::Size;
use super::queries::{Placed, Probe};
use super::twins::Script;
use super::{State, queues, update, with_state};
use crate::guard::is_broken;
use crate::recorder::record_note;
use crate::ze::{make, succeeded};
use crate::{Dispatch, Handle};

/// Where a list can run.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Engine {
    pub context: Handle,
    pub device: Handle,
    ordinal: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Traits {
    pub engine: Engine,
    /// As a regular list was made.
    pub flags: ze_command_list_flags_t,
    pub is_in_order: bool,
    pub can_stamp: bool,
    /// False on a copy engine.
    pub computes: bool,
}

#[derive(Clone)]
pub(super) struct List {
    pub traits: Traits,
    /// An immediate list is its own queue.
    pub queue: Option<QueueId>,
    pub recording: Recording,
}

/// What matters to timing in a regular list or a graph. An immediate list has no steps.
#[derive(Clone, Default)]
pub(super) struct Recording {
    pub steps: Arc<Vec<Step>>,
    /// The events that it has signalled and not reset, and whether that signal times a command.
    pub signalled: FxHashMap<Handle, bool>,
    /// Something in it waits, so what follows may be ordered after another queue's work.
    pub has_waits: bool,
    /// Its last command is a barrier for all before it.
    pub is_drained: bool,
    /// The id that the next command will have, for changing it later.
    pub next_id: Option<u64>,
    /// Those ids, with their steps.
    pub ids: FxHashMap<u64, usize>,
    pub script: Script,
    /// Its metric queries, and one that has begun ahead of an NPU's mutable command.
    pub probes: Vec<Placed>,
    pub early_probe: Option<Arc<Probe>>,
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// A command to time, with the event that gets its stamps.
    Work(Job, Result<Handle, UntimedReason>),
    /// Any other signal of an event that has stamps.
    Signal(Handle),
    /// `may_wait` if the list has waited for something before it, `is_awaited` if for this event.
    Reset { event: Handle, may_wait: bool, is_awaited: bool },
    /// Our copy of an event's stamps, and our event that tells when it has been made.
    Keep { event: Handle, copied: Handle },
}

#[derive(Clone, Copy)]
pub(super) struct Job {
    pub label: LabelId,
    pub size: Size,
    pub appended_by: Moment,
    /// It runs after all that its queue was given before.
    pub follows_all: bool,
    /// See [`Signal::may_block`](super::signals::Signal::may_block).
    pub may_block: bool,
    /// A kernel that signals an event of ours in place of the program's.
    pub is_bridged: bool,
}

impl Engine {
    /// A regular list of our own.
    pub fn new_list(self, next: &Dispatch, flags: ze_command_list_flags_t) -> Option<Handle> {
        let desc = ze_command_list_desc_t {
            stype: ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC,
            commandQueueGroupOrdinal: self.ordinal,
            flags,
            ..Default::default()
        };
        // SAFETY: the program has a list on the same context, device and group.
        make(|list| unsafe {
            next.zeCommandListCreate(self.context, self.device, (&raw const desc).cast(), list)
        })
    }
}

impl List {
    /// A device-side timestamp query is a kernel, and crashes on a copy engine.
    pub fn saving_engine(&self) -> Option<Engine> {
        (self.traits.can_stamp && self.traits.computes).then_some(self.traits.engine)
    }
}

impl Recording {
    pub fn add(&mut self, step: Step) {
        match step {
            Step::Work(_, Ok(event)) => _ = self.signalled.insert(event, true),
            Step::Signal(event) => _ = self.signalled.insert(event, false),
            Step::Reset { event, .. } => _ = self.signalled.remove(&event),
            _ => {}
        }
        if let Step::Work(..) = step {
            self.ids.extend(self.next_id.take().map(|id| (id, self.steps.len())));
        }
        Arc::make_mut(&mut self.steps).push(step);
    }

    /// The event whose stamps `step` would erase, where a save ahead of the list comes too early.
    pub fn to_keep(&self, step: &Step, is_ordered: bool) -> Option<Handle> {
        let last = |event| self.signalled.get(&event).copied();
        match *step {
            Step::Reset { event, may_wait, .. } if may_wait || last(event).is_some() => Some(event),
            Step::Work(_, Ok(event)) if is_ordered && last(event).is_some() => Some(event),
            Step::Signal(event) if is_ordered && last(event) == Some(true) => Some(event),
            _ => None,
        }
    }
}

impl Step {
    /// The event that tells when its stamps can be read.
    pub fn event(&self) -> Option<Handle> {
        match *self {
            Self::Work(_, Ok(event)) | Self::Keep { copied: event, .. } => Some(event),
            _ => None,
        }
    }
}

pub unsafe fn created(
    next: &'static Dispatch,
    context: Handle,
    device: Handle,
    desc: *const c_void,
    list: Handle,
) {
    // SAFETY: the call succeeded.
    if let Some(desc) = unsafe { desc.cast::<ze_command_list_desc_t>().as_ref() } {
        let engine = Engine { context, device, ordinal: desc.commandQueueGroupOrdinal };
        add(next, list, engine, desc.flags, None);
    }
}

pub unsafe fn immediate_created(
    next: &'static Dispatch,
    context: Handle,
    device: Handle,
    desc: *const c_void,
    list: Handle,
) {
    // SAFETY: the call succeeded.
    if let Some(desc) = unsafe { desc.cast::<ze_command_queue_desc_t>().as_ref() }
        && let Some(queue) = queues::add(next, context, device, list, "immediate list")
    {
        let is_in_order = desc.flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0;
        let flags = if is_in_order { ZE_COMMAND_LIST_FLAG_IN_ORDER } else { 0 };
        add(next, list, Engine { context, device, ordinal: desc.ordinal }, flags, Some(queue));
    }
}

fn add(next: &'static Dispatch, list: Handle, engine: Engine, flags: u32, queue: Option<QueueId>) {
    with_state(|state, timing| {
        let device = state.device(timing, next, engine.device);
        let (can_stamp, computes) = (device.can_stamp, device.computes(engine.ordinal));
        let is_in_order = flags & ZE_COMMAND_LIST_FLAG_IN_ORDER != 0;
        let traits = Traits { engine, flags, is_in_order, can_stamp, computes };
        state.supplies(next, engine.context).engine = Some(engine);
        state.lists.insert(list, List { traits, queue, recording: Recording::default() })
    });
}

pub fn cloned(original: Handle, clone: Handle) {
    with_state(|state, _| {
        let list = state.lists.get(&original)?.clone();
        state.retain_events(&list.recording.steps);
        state.lists.insert(clone, list)
    });
}

pub fn was_reset(list: Handle) {
    with_state(|state, _| {
        state.destroy_twins(list);
        let recording = std::mem::take(&mut state.lists.get_mut(&list)?.recording);
        state.release_events(&recording.steps);
        Some(())
    });
}

/// The handle is forgotten first, since another thread may be given it as soon as it is free.
pub fn destroy(handle: Handle, call: impl FnOnce() -> u64) -> u64 {
    let list = with_state(|state, _| {
        state.destroy_twins(handle);
        state.lists.remove(&handle)
    });
    let result = queues::destroy(handle, call);
    with_state(|state, _| match succeeded(result) {
        true => list.map(|list| state.release_events(&list.recording.steps)),
        false => state.lists.insert(handle, list?).map(drop),
    });
    result
}

/// Takes the result of a call on a list or queue that we do not know.
#[cold]
pub(super) fn after_unknown(result: u64) -> u64 {
    if succeeded(result) && !is_broken() {
        update(State::note_unknown_list);
    }
    result
}

impl State {
    /// Where a list's appends are being recorded.
    pub(super) fn recording(&mut self, list: Handle) -> Option<&mut Recording> {
        self.graphs.recording(list).or(self.lists.get_mut(&list).map(|list| &mut list.recording))
    }

    /// For steps that are now in one more list or graph.
    pub(super) fn retain_events(&mut self, steps: &[Step]) {
        self.count_lists(steps, |lists| lists + 1);
    }

    pub(super) fn release_events(&mut self, steps: &[Step]) {
        self.count_lists(steps, |lists| lists.saturating_sub(1));
    }

    fn count_lists(&mut self, steps: &[Step], change: impl Fn(u32) -> u32) {
        for handle in steps.iter().filter_map(Step::event) {
            if let Some(Stamping::Own { lists }) =
                self.events.get_mut(&handle).map(|event| &mut event.stamping)
            {
                *lists = change(*lists);
                self.recycle_if_unused(handle);
            }
        }
    }

    /// The program uses a list or queue that was made by a route which we do not see.
    pub(super) fn note_unknown_list(&mut self) {
        if !std::mem::replace(&mut self.has_noted_unknown_list, true) {
            let text =
                "some Level Zero commands are missing, because their list or queue was made unseen";
            record_note(&Note::Problem { text: text.to_owned() });
        }
    }
}
