//! Command lists, and what has been recorded in them.

use std::ffi::c_void;

use rustc_hash::{FxHashMap, FxHashSet};
use xputrace_format::note::Note;
use xputrace_format::{LabelId, Moment, QueueId, UntimedReason};
use ze_sys::*;

use super::events::Stamping;
use super::kernels::Size;
use super::{State, queues, succeeded, with_state};
use crate::recorder::record_note;
use crate::{Dispatch, Handle};

/// Where a list can run.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Engine {
    pub context: Handle,
    pub device: Handle,
    pub ordinal: u32,
}

#[derive(Clone)]
pub(super) struct List {
    pub engine: Engine,
    pub can_stamp: bool,
    /// It can hold commands that copy stamps.
    pub can_save: bool,
    pub is_in_order: bool,
    /// An immediate list is its own queue.
    pub queue: Option<QueueId>,
    pub recording: Recording,
}

/// What matters to timing in a regular list or a graph, in the order of appending.
#[derive(Clone, Default)]
pub(super) struct Recording {
    pub steps: Vec<Step>,
    /// The program's events that it has signalled and not reset.
    pub signalled: FxHashSet<Handle>,
    /// Something in it waits, so what follows may be ordered after another queue's work.
    pub has_waits: bool,
    /// The id that the next command will have, for changing it later.
    pub next_id: Option<u64>,
    /// Those ids, with their steps.
    pub ids: FxHashMap<u64, usize>,
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// A command to time, with the event that gets its stamps.
    Work(Job, Result<Handle, UntimedReason>),
    /// Any other signal of an event that has stamps.
    Signal(Handle),
    Reset(Handle),
    /// Our copy of an event's stamps, and our event that tells when it has been made.
    Keep {
        event: Handle,
        copied: Handle,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Job {
    pub label: LabelId,
    pub size: Size,
    pub appended_by: Moment,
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
        add(next, list, engine, desc.flags & ZE_COMMAND_LIST_FLAG_IN_ORDER != 0, None);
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
        let engine = Engine { context, device, ordinal: desc.ordinal };
        add(next, list, engine, desc.flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0, Some(queue));
    }
}

fn add(
    next: &'static Dispatch,
    handle: Handle,
    engine: Engine,
    is_in_order: bool,
    queue: Option<QueueId>,
) {
    with_state(|state, timing| {
        let device = state.device(timing, next, engine.device);
        let (can_stamp, can_save) = (device.can_stamp, device.can_save(engine.ordinal));
        state.supplies(next, engine.context);
        let list = List {
            engine,
            can_stamp,
            can_save,
            is_in_order,
            queue,
            recording: Recording::default(),
        };
        state.lists.insert(handle, list).map(drop)
    });
}

pub fn cloned(original: Handle, clone: Handle) {
    with_state(|state, _| {
        let list = state.lists.get(&original)?.clone();
        state.retain_events(&list.recording.steps);
        state.lists.insert(clone, list).map(drop)
    });
}

pub fn was_reset(list: Handle) {
    with_state(|state, _| {
        let recording = std::mem::take(&mut state.lists.get_mut(&list)?.recording);
        state.release_events(&recording.steps);
        Some(())
    });
}

/// The handle is forgotten first, since another thread may be given it as soon as it is free.
pub fn destroy(handle: Handle, call: impl FnOnce() -> u64) -> u64 {
    let list = with_state(|state, _| state.lists.remove(&handle));
    let result = queues::destroy(handle, call);
    with_state(|state, _| match succeeded(result) {
        true => list.map(|list| state.release_events(&list.recording.steps)),
        false => state.lists.insert(handle, list?).map(drop),
    });
    result
}

impl Step {
    fn signalled_event(self) -> Option<Handle> {
        match self {
            Self::Work(_, Ok(event)) | Self::Keep { copied: event, .. } => Some(event),
            _ => None,
        }
    }
}

impl State {
    /// For steps that are now in one more list or graph.
    pub(super) fn retain_events(&mut self, steps: &[Step]) {
        self.count_lists(steps, |lists| lists + 1);
    }

    pub(super) fn release_events(&mut self, steps: &[Step]) {
        self.count_lists(steps, |lists| lists.saturating_sub(1));
    }

    fn count_lists(&mut self, steps: &[Step], change: impl Fn(u32) -> u32) {
        for handle in steps.iter().filter_map(|step| step.signalled_event()) {
            if let Some(Stamping::Own { lists }) =
                self.events.get_mut(&handle).map(|event| &mut event.stamping)
            {
                *lists = change(*lists);
                self.recycle_if_unused(handle);
            }
        }
    }

    /// The driver has accepted a list or queue that was made by a route which we do not see.
    pub(super) fn note_unknown_list(&mut self) {
        if !std::mem::replace(&mut self.has_noted_unknown_list, true) {
            let text =
                "some Level Zero commands are missing, because their list or queue was made unseen";
            record_note(&Note::Problem { text: text.to_owned() });
        }
    }
}
