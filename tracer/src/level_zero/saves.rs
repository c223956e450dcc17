//! Copies stamps to fresh memory, on the device, just before later work erases them.

use std::ffi::c_void;

use rustc_hash::FxHashMap;
use ze_sys::*;

use super::contexts::{SLOT_BYTES, Slots};
use super::lists::Engine;
use super::signals::Stamps;
use super::{State, make, ok};
use crate::{Dispatch, Handle};

/// Bounds our share of the driver's memory when a program runs far ahead of its device.
const MAX_IN_FLIGHT: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SaveId(u64);

/// One event's stamps, to be copied.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Item {
    pub event: Handle,
    /// Where they are, if they have been copied out of an event before.
    pub from: Option<usize>,
    /// The event is ours, and is reset for its next signal.
    pub reset: bool,
}

/// The commands that make a save.
#[derive(Clone)]
pub(super) struct Commands {
    pub items: Vec<Item>,
    pub slots: Slots,
    /// Signalled when the copies can be read.
    pub ready: Handle,
}

pub(super) struct Saver {
    engine: Engine,
    commands: Commands,
    /// A list that holds `commands`, to run before one of the program's.
    pub list: Option<Handle>,
    /// [`Saves::generation`] when it was recorded.
    generation: u64,
}

struct Save {
    saver: Saver,
    readers: usize,
    is_ready: bool,
}

#[derive(Default)]
pub(super) struct Saves {
    in_flight: FxHashMap<SaveId, Save>,
    count: u64,
    generation: u64,
}

impl Commands {
    /// Appends them to `list`. Barriers alone order them: a wait on an event could hang, if
    /// someone reset that event first.
    pub fn append(&self, next: &Dispatch, list: Handle, barrier_first: bool) -> Option<()> {
        let none = std::ptr::null();
        let in_events = self.items.iter().enumerate().filter(|(_, item)| item.from.is_none());
        let (offsets, events): (Vec<u64>, Vec<Handle>) =
            in_events.map(|(index, item)| ((index * SLOT_BYTES) as u64, item.event)).unzip();
        let slot = |index: usize| (self.slots.address + index * SLOT_BYTES) as *mut c_void;
        // SAFETY: the list is open, the events exist, and there is a slot for each item.
        unsafe {
            let barrier = |signal| ok(next.zeCommandListAppendBarrier(list, signal, 0, none));
            if barrier_first {
                barrier(Handle::NULL)?;
            }
            if !events.is_empty() {
                // Intel's GPU driver has signalled this command's own event too early on in-order lists.
                let offsets = if events.len() == self.items.len() {
                    std::ptr::null()
                } else {
                    offsets.as_ptr()
                };
                ok(next.zeCommandListAppendQueryKernelTimestamps(
                    list,
                    events.len() as u32,
                    events.as_ptr(),
                    slot(0),
                    offsets,
                    Handle::NULL,
                    0,
                    none,
                ))?;
            }
            for (index, from) in
                self.items.iter().enumerate().filter_map(|(index, item)| Some((index, item.from?)))
            {
                ok(next.zeCommandListAppendMemoryCopy(
                    list,
                    slot(index),
                    from as *mut c_void,
                    SLOT_BYTES as u64,
                    Handle::NULL,
                    0,
                    none,
                ))?;
            }
            if self.items.iter().any(|item| item.reset) {
                barrier(Handle::NULL)?;
                for item in self.items.iter().filter(|item| item.reset) {
                    ok(next.zeCommandListAppendEventReset(list, item.event))?;
                }
            }
            barrier(self.ready)
        }
    }
}

impl Saves {
    /// `None` until the device has made the copies.
    pub fn read(&mut self, next: &Dispatch, id: SaveId, index: usize) -> Option<Stamps> {
        let save = self.in_flight.get_mut(&id)?;
        let Commands { ready, slots, .. } = save.saver.commands;
        // SAFETY: the event and the slots are ours, and there is one for each item.
        unsafe {
            save.is_ready = save.is_ready || ok(next.zeEventQueryStatus(ready)).is_some();
            save.is_ready.then(|| Stamps::in_slot(slots.address, index))
        }
    }

    /// An event has been destroyed, so its handle in a recorded list may come to mean another.
    pub fn forget_recordings(&mut self) {
        self.generation += 1;
    }

    pub fn take_those_in(&mut self, context: Handle) -> impl Iterator<Item = Saver> {
        self.in_flight
            .extract_if(move |_, save| save.saver.engine.context == context)
            .map(|(_, save)| save.saver)
    }
}

/// How a save gets to the device.
pub(super) enum Delivery {
    List(Handle),
    /// To be appended to an immediate list.
    Commands(Commands),
}

impl State {
    /// Each item must be read once, and then passed to [`finish_reading`](Self::finish_reading).
    pub(super) fn begin_save(
        &mut self,
        next: &'static Dispatch,
        engine: Engine,
        items: Vec<Item>,
        as_list: bool,
    ) -> Option<(SaveId, Delivery)> {
        if self.saves.in_flight.len() >= MAX_IN_FLIGHT {
            return None;
        }
        let (generation, readers) = (self.saves.generation, items.len());
        let supplies = self.supplies(next, engine.context);
        let suits = |saver: &Saver| saver.engine == engine && saver.list.is_some() == as_list;
        let mut saver = match supplies.idle_savers.iter().rposition(suits) {
            Some(index) => supplies.idle_savers.swap_remove(index),
            None => {
                let commands = Commands {
                    items: Vec::new(),
                    slots: supplies.take_slots(readers)?,
                    ready: supplies.take_event()?,
                };
                let list = if as_list { Some(new_list(next, engine)?) } else { None };
                Saver { engine, commands, list, generation }
            }
        };
        // A list that is replayed needs the same save each time.
        let is_recorded = saver.commands.items == items && saver.generation == generation;
        let mut prepare = || {
            if saver.commands.slots.count < readers {
                let outgrown =
                    std::mem::replace(&mut saver.commands.slots, supplies.take_slots(readers)?);
                supplies.give_back_slots(outgrown);
            }
            (saver.commands.items, saver.generation) = (items.clone(), generation);
            let Some(list) = saver.list else {
                return Some(());
            };
            // SAFETY: the list is ours, and its last run has finished.
            unsafe {
                ok(next.zeCommandListReset(list))?;
                saver.commands.append(next, list, true)?;
                ok(next.zeCommandListClose(list))
            }
        };
        if !is_recorded && prepare().is_none() {
            saver.commands.items.clear();
            supplies.idle_savers.push(saver);
            return None;
        }
        let delivery =
            saver.list.map_or_else(|| Delivery::Commands(saver.commands.clone()), Delivery::List);
        self.saves.count += 1;
        let id = SaveId(self.saves.count);
        self.saves.in_flight.insert(id, Save { saver, readers, is_ready: false });
        Some((id, delivery))
    }

    /// A save that was never seen to be ready may yet run, and is kept until its context goes.
    pub(super) fn finish_reading(&mut self, id: SaveId) {
        let Some(save) = self.saves.in_flight.get_mut(&id) else {
            return;
        };
        save.readers -= 1;
        if save.readers == 0
            && save.is_ready
            && let Some(Save { saver, .. }) = self.saves.in_flight.remove(&id)
            && let Some(supplies) = self.contexts.get_mut(&saver.engine.context)
        {
            supplies.keep_saver(saver.commands.ready, saver);
        }
    }
}

fn new_list(next: &Dispatch, engine: Engine) -> Option<Handle> {
    let desc = ze_command_list_desc_t {
        stype: ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC,
        commandQueueGroupOrdinal: engine.ordinal,
        ..Default::default()
    };
    // SAFETY: the program has a list on the same context, device and group.
    make(|list| unsafe {
        next.zeCommandListCreate(engine.context, engine.device, (&raw const desc).cast(), list)
    })
}
