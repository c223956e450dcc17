//! The events and memory that we own in each of the program's contexts.

use std::ffi::c_void;

use ze_sys::*;

use super::lists::Engine;
use super::saves::Saver;
use super::{State, update, with_state};
use crate::ze::{make, ok};
use crate::{Dispatch, Handle};

const POOL_EVENTS: u32 = 256;
/// Bounds what we take from a driver whose events never come back.
const MAX_POOLS: usize = 1 << 12;
const BLOCK_SLOTS: usize = 2048;
/// One `ze_kernel_timestamp_result_t`.
const SLOT_BYTES: usize = 32;

pub(super) struct Supplies {
    pub next: &'static Dispatch,
    context: Handle,
    /// Null if we did not see the context being made.
    pub driver: Handle,
    /// That of some list in the context.
    pub engine: Option<Engine>,
    pools: Vec<Handle>,
    events: Vec<Handle>,
    /// Unsignalled, with timestamps.
    free_events: Vec<Handle>,
    /// Events without timestamps: one unsignalled, one signalled.
    stand_ins: Option<[Handle; 2]>,
    stand_in_pool: Option<Handle>,
    blocks: Vec<usize>,
    /// What is left of the last block.
    unused: Slots,
    free_slots: Vec<Slots>,
    pub idle_savers: Vec<Saver>,
}

/// Host memory for timestamp results.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Slots {
    address: usize,
    pub count: usize,
}

impl Slots {
    pub const BYTES: u64 = SLOT_BYTES as u64;

    pub fn at(self, index: usize) -> *mut c_void {
        assert!(index < self.count);
        (self.address + index * SLOT_BYTES) as *mut c_void
    }
}

impl State {
    /// The driver must have vouched for `context`.
    pub(super) fn supplies(&mut self, next: &'static Dispatch, context: Handle) -> &mut Supplies {
        self.contexts.entry(context).or_insert_with(|| Supplies {
            next,
            context,
            driver: Handle::NULL,
            engine: None,
            pools: Vec::new(),
            events: Vec::new(),
            free_events: Vec::new(),
            stand_ins: None,
            stand_in_pool: None,
            blocks: Vec::new(),
            unused: Slots::default(),
            free_slots: Vec::new(),
            idle_savers: Vec::new(),
        })
    }
}

pub fn created(next: &'static Dispatch, driver: Handle, context: Handle) {
    update(|state| state.supplies(next, context).driver = driver);
}

/// Collects what has finished, and destroys all that we made. The rest stays pending.
pub fn destroying(context: Handle) {
    with_state(|state, _| {
        state.contexts.get(&context)?;
        state.sweep_thoroughly();
        state.destroy_banks_in(context);
        state.forget_queues_in(context);
        let left = state.lists.iter().filter(|(_, list)| list.traits.engine.context == context);
        for list in Vec::from_iter(left.map(|(&list, _)| list)) {
            state.destroy_twins(list);
        }
        state.lists.retain(|_, list| list.traits.engine.context != context);
        state.events.retain(|_, event| event.context != context);
        state.pools.retain(|_, pool| pool.context != context);
        let mut supplies = state.contexts.remove(&context)?;
        supplies.idle_savers.extend(state.saves.take_those_in(context));
        supplies.destroy();
        Some(())
    });
}

/// The context must be valid.
pub(super) fn new_pool(next: &Dispatch, context: Handle, flags: u32, count: u32) -> Option<Handle> {
    let flags = flags | ZE_EVENT_POOL_FLAG_HOST_VISIBLE;
    let desc = ze_event_pool_desc_t {
        stype: ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
        flags,
        count,
        ..Default::default()
    };
    // SAFETY: the context is valid. With no devices named, the pool is for all of them.
    make(|pool| unsafe {
        next.zeEventPoolCreate(context, (&raw const desc).cast(), 0, std::ptr::null(), pool)
    })
}

pub(super) fn event_in(next: &Dispatch, pool: Handle, index: u32) -> Option<Handle> {
    let desc = ze_event_desc_t {
        stype: ZE_STRUCTURE_TYPE_EVENT_DESC,
        index,
        signal: ZE_EVENT_SCOPE_FLAG_HOST,
        ..Default::default()
    };
    // SAFETY: the pool is ours, and the index is unused.
    make(|event| unsafe { next.zeEventCreate(pool, (&raw const desc).cast(), event) })
}

impl Supplies {
    #[inline]
    pub fn take_event(&mut self) -> Option<Handle> {
        if self.free_events.is_empty() {
            self.add_pool();
        }
        self.free_events.pop()
    }

    #[cold]
    fn add_pool(&mut self) -> Option<()> {
        let engine = self.engine.filter(|_| self.pools.len() < MAX_POOLS)?;
        let pool =
            new_pool(self.next, self.context, ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP, POOL_EVENTS)?;
        self.pools.push(pool);
        let events =
            Vec::from_iter((0..POOL_EVENTS).map_while(|index| event_in(self.next, pool, index)));
        self.events.extend(&events);
        self.free_events.extend(&events);
        // Intel's GPU driver (26.27) may turn an event into a counter-based one, and a query of
        // its status then waits for the kernel. It spares events that a list has had a reset of.
        let unused = engine.new_list(self.next, 0)?;
        // SAFETY: the list and the events are ours.
        unsafe {
            events
                .iter()
                .for_each(|&event| _ = self.next.zeCommandListAppendEventReset(unused, event));
            ok(self.next.zeCommandListDestroy(unused))
        }
    }

    /// Takes back one of our events that no command will touch again.
    #[inline]
    pub fn recycle(&mut self, event: Handle) {
        // SAFETY: the event is ours.
        if ok(unsafe { self.next.zeEventHostReset(event) }).is_some() {
            self.free_events.push(event);
        }
    }

    pub fn is_out_of_events(&self) -> bool {
        self.free_events.is_empty()
    }

    /// An event as the program's would be, had we not added timestamps to its pool.
    pub fn stand_in(&mut self, is_signalled: bool) -> Option<Handle> {
        if self.stand_in_pool.is_none() {
            let pool = *self.stand_in_pool.insert(new_pool(self.next, self.context, 0, 2)?);
            let events = [event_in(self.next, pool, 0)?, event_in(self.next, pool, 1)?];
            // SAFETY: the event is ours.
            unsafe { self.next.zeEventHostSignal(events[1]) };
            self.stand_ins = Some(events);
        }
        Some(self.stand_ins?[usize::from(is_signalled)])
    }

    pub fn take_slots(&mut self, at_least: usize) -> Option<Slots> {
        let count = at_least.next_power_of_two();
        if let Some(index) = self.free_slots.iter().rposition(|slots| slots.count == count) {
            return Some(self.free_slots.swap_remove(index));
        }
        if self.unused.count < count {
            let desc = ze_host_mem_alloc_desc_t {
                stype: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC,
                ..Default::default()
            };
            let (mut address, count) = (std::ptr::null_mut::<c_void>(), count.max(BLOCK_SLOTS));
            let bytes = (count * SLOT_BYTES) as u64;
            // SAFETY: the context is valid, and `address` is valid to write.
            ok(unsafe {
                self.next.zeMemAllocHost(
                    self.context,
                    (&raw const desc).cast(),
                    bytes,
                    64,
                    &mut address,
                )
            })?;
            self.blocks.push(address as usize);
            self.unused = Slots { address: address as usize, count };
        }
        let slots = Slots { address: self.unused.address, count };
        self.unused =
            Slots { address: slots.address + count * SLOT_BYTES, count: self.unused.count - count };
        Some(slots)
    }

    pub fn give_back_slots(&mut self, slots: Slots) {
        self.free_slots.push(slots);
    }

    fn destroy(self) {
        let next = self.next;
        // SAFETY: all of these are ours, and each goes before what it was made from.
        unsafe {
            for list in self.idle_savers.iter().filter_map(|saver| saver.list) {
                next.zeCommandListDestroy(list);
            }
            for &event in self.events.iter().chain(self.stand_ins.iter().flatten()) {
                next.zeEventDestroy(event);
            }
            for &pool in self.pools.iter().chain(&self.stand_in_pool) {
                next.zeEventPoolDestroy(pool);
            }
            for &block in &self.blocks {
                next.zeMemFree(self.context, block as *mut c_void);
            }
        }
    }
}
