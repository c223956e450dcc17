//! Copies stamps to fresh memory, on the device, just before later work erases them.

use rustc_hash::FxHashMap;

use super::State;
use super::contexts::Slots;
use super::lists::Engine;
use super::stamps::{self, Reading, Stamps};
use crate::ze::ok;
use crate::{Dispatch, Handle};

/// Bounds our share of the driver's memory when a program runs far ahead of its device.
/// Intel's GPU driver takes 64 KiB for each query, besides the list.
pub(super) const MAX_IN_FLIGHT: usize = 1 << 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SaveId(u64);

/// One event's stamps, to be copied.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Item {
    pub event: Handle,
    /// Where they are, if they have been copied out of an event before.
    pub from: Option<Slots>,
    /// The event is ours, and is reset for its next signal.
    pub reset: bool,
}

/// The commands that make a save.
#[derive(Clone)]
pub(super) struct Commands {
    /// Those that are in events come first.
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
    pub fn append(&self, next: &Dispatch, list: Handle) -> Option<()> {
        let (none, no_waits) = (Handle::NULL, std::ptr::null());
        let in_events = self.items.iter().take_while(|item| item.from.is_none());
        let events = Vec::from_iter(in_events.map(|item| item.event));
        // SAFETY: the list is open, the events exist, and there is a slot for each item.
        unsafe {
            let barrier = |signal| ok(next.zeCommandListAppendBarrier(list, signal, 0, no_waits));
            barrier(none)?;
            if !events.is_empty() {
                // Intel's GPU driver reads offsets only when the command runs, and has signalled
                // its event too early on in-order lists. So it gets neither.
                let (count, to, packed) = (events.len() as u32, self.slots.at(0), std::ptr::null());
                ok(next.zeCommandListAppendQueryKernelTimestamps(
                    list,
                    count,
                    events.as_ptr(),
                    to,
                    packed,
                    none,
                    0,
                    no_waits,
                ))?;
            }
            for (index, item) in self.items.iter().enumerate().skip(events.len()) {
                let (to, from) = (self.slots.at(index), item.from?.at(0));
                ok(next.zeCommandListAppendMemoryCopy(
                    list,
                    to,
                    from,
                    Slots::BYTES,
                    none,
                    0,
                    no_waits,
                ))?;
            }
            if self.items.iter().any(|item| item.reset) {
                barrier(none)?;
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
    #[inline]
    pub fn read(&mut self, next: &Dispatch, id: SaveId, index: usize) -> Option<Reading> {
        let save = self.in_flight.get_mut(&id)?;
        let Commands { ready, slots, .. } = save.saver.commands;
        if !save.is_ready
            && let Err(reason) = stamps::read(next, ready, Some(slots))?
        {
            return Some(Err(reason));
        }
        save.is_ready = true;
        Some(Ok(Stamps::in_slot(slots, index)))
    }

    /// An item's event, unless the save is known to have been made.
    pub fn still_to_copy(&self, id: SaveId, index: usize) -> Option<Handle> {
        let save = self.in_flight.get(&id).filter(|save| !save.is_ready)?;
        Some(save.saver.commands.items.get(index)?.event)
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
        engine: Engine,
        items: Vec<Item>,
        as_list: bool,
    ) -> Option<(SaveId, Delivery)> {
        if self.saves.in_flight.len() >= MAX_IN_FLIGHT {
            return None;
        }
        let (generation, readers) = (self.saves.generation, items.len());
        let supplies = self.contexts.get_mut(&engine.context)?;
        let next = supplies.next;
        let suits = |saver: &Saver| saver.engine == engine && saver.list.is_some() == as_list;
        let mut saver = match supplies.idle_savers.iter().rposition(suits) {
            Some(index) => supplies.idle_savers.swap_remove(index),
            None => {
                let commands = Commands {
                    items: Vec::new(),
                    slots: supplies.take_slots(readers)?,
                    ready: supplies.take_event()?,
                };
                let list = if as_list { Some(engine.new_list(next, 0)?) } else { None };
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
                saver.commands.append(next, list)?;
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

    pub(super) fn finish_reading(&mut self, id: SaveId) {
        self.saves.in_flight.entry(id).and_modify(|save| save.readers -= 1);
        self.reuse_if_done(id);
    }

    /// A save whose signals were all given up may yet run, and is kept until it has.
    pub(super) fn reclaim_saves(&mut self) {
        let unwanted = self.saves.in_flight.iter().filter(|(_, save)| save.readers == 0);
        for (id, context) in Vec::from_iter(unwanted.map(|(&id, it)| (id, it.saver.engine.context)))
        {
            self.contexts.get(&context).map(|supplies| self.saves.read(supplies.next, id, 0));
            self.reuse_if_done(id);
        }
    }

    fn reuse_if_done(&mut self, id: SaveId) {
        let Some(save) = self.saves.in_flight.get(&id) else {
            return;
        };
        if save.readers == 0
            && save.is_ready
            && let Some(Save { saver, .. }) = self.saves.in_flight.remove(&id)
            && let Some(supplies) = self.contexts.get_mut(&saver.engine.context)
        {
            // SAFETY: the event is ours. One that cannot be reset would vouch for old copies.
            let is_reset = ok(unsafe { supplies.next.zeEventHostReset(saver.commands.ready) });
            match is_reset {
                Some(()) => supplies.idle_savers.push(saver),
                None => {
                    _ = self.saves.in_flight.insert(id, Save { saver, readers: 0, is_ready: false })
                }
            }
        }
    }
}
