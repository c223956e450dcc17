//! Adds timestamps to the program's events, hides that, and reads them before they are erased.

use std::ffi::c_void;

use xputrace_format::settings::Api;
use xputrace_format::{QueueId, UntimedReason};
use ze_sys::*;

use super::contexts::Slots;
use super::queues::{Mark, Queues};
use super::signals::{Key, Signal};
use super::stamps::{self, Reading, Stamps};
use super::{State, lock, update, with_state, with_state_quickly};
use crate::capture::read_integer;
use crate::control::selection::may_time;
use crate::guard::{guarded, guarded_quickly, is_broken};
use crate::session::Session;
use crate::ze::{ok, succeeded};
use crate::{Dispatch, Handle};

const ANY_TIMESTAMPS: u32 =
    ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP | ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP;
const COUNTER_BASED_TIMESTAMPS: u32 =
    ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP | ZE_EVENT_COUNTER_BASED_FLAG_HOST_TIMESTAMP;

/// Whether an event has timestamps, and on whose account.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stamping {
    /// It cannot have any: it is shared between processes, or counter-based.
    None,
    /// The program asked for them, so the event must stay on its command.
    Asked,
    Added,
    /// The event is ours, and part of this many recorded lists.
    Own {
        lists: u32,
    },
}

pub(super) struct Pool {
    pub context: Handle,
    stamping: Stamping,
    added_flags: u32,
    is_counter_based: bool,
    live_events: usize,
}

pub(super) struct Event {
    pub context: Handle,
    pool: Handle,
    pub stamping: Stamping,
    pub is_counter_based: bool,
    /// It has been reset on a device, or signalled again before it was read.
    pub is_contended: bool,
    /// For an event of ours that tells when stamps have been copied: where to.
    pub copy: Option<Slots>,
    /// The last signal whose stamps are, were or will be here. It may have been resolved.
    pub latest: Option<Key>,
    /// Old stamps that the event may still show. A new signal differs in both.
    pub stale: Option<Stamps>,
    /// It may show old stamps that we have not seen.
    pub needs_look: bool,
    /// Submissions whose signals were given up on, and may yet write to it.
    pub unsure: Vec<Mark>,
    /// The list that last waited for it, and the queue that was last given a signal of it.
    pub awaited_by: Handle,
    pub signalled_on: Option<QueueId>,
    /// The immediate list on which a bridge has signalled it for a kernel.
    pub bridged_on: Option<QueueId>,
    /// In the order of submission.
    pub signals_since_reset: u32,
    /// A reset that may be waiting for a signal which had not been submitted yet.
    pub early_reset: Option<Mark>,
}

impl Event {
    pub fn new(context: Handle, stamping: Stamping) -> Self {
        Self {
            context,
            pool: Handle::NULL,
            stamping,
            copy: None,
            latest: None,
            stale: None,
            needs_look: false,
            unsure: Vec::new(),
            is_counter_based: false,
            is_contended: false,
            signals_since_reset: 0,
            early_reset: None,
            awaited_by: Handle::NULL,
            signalled_on: None,
            bridged_on: None,
        }
    }

    pub fn is_own(&self) -> bool {
        matches!(self.stamping, Stamping::Own { .. })
    }

    /// It is ours and in a list, and nothing but that queue's signals has happened to it.
    #[inline]
    pub fn is_only_replayed_on(&self, queue: QueueId) -> bool {
        matches!(self.stamping, Stamping::Own { lists: 1.. })
            && self.signalled_on == Some(queue)
            && !(self.needs_look || self.is_counter_based)
            && self.unsure.is_empty()
            && self.copy.is_none()
            && self.early_reset.is_none()
    }

    pub fn add_unsure(&mut self, mark: Mark) {
        self.needs_look = true;
        match self.unsure.iter_mut().find(|known| known.queue == mark.queue) {
            Some(known) => known.submission = known.submission.max(mark.submission),
            None => self.unsure.push(mark),
        }
    }

    #[inline]
    pub fn forget_finished(&mut self, queues: &Queues) {
        self.unsure.retain(|mark| !mark.is_finished(queues));
        self.early_reset.take_if(|mark| mark.is_finished(queues));
    }

    /// `None` while what it shows may be older than `signal`, whose submission `is_finished` or not.
    #[inline]
    pub fn read_new(
        &self,
        next: &Dispatch,
        handle: Handle,
        signal: &Signal,
        is_finished: bool,
    ) -> Option<Reading> {
        if is_finished {
            // If it is not signalled, it was reset unseen, such as from another process.
            return stamps::read(next, handle, self.copy).or(Some(Err(UntimedReason::Overwritten)));
        }
        // The host may have signalled it while the command still runs.
        let is_new = |stamps: Stamps| {
            stamps.differs_in_both(self.stale) && (stamps.are_real() || signal.execution.is_none())
        };
        let reading = (!signal.needs_finish && !signal.may_block)
            .then(|| stamps::read(next, handle, self.copy))??;
        Some(reading).filter(|reading| reading.map_or(true, is_new))
    }
}

pub unsafe fn create_pool(
    context: Handle,
    desc: *const c_void,
    pool: *mut Handle,
    call: impl Fn(u64) -> u64,
) -> u64 {
    let field = |offset, size| read_integer((desc as u64).checked_add(offset)?, size);
    let (Some(stype), Some(chain), Some(flags), Some(count)) =
        (field(0, 4), field(8, 8), field(16, 4), field(20, 4))
    else {
        return call(desc as u64);
    };
    // The only struct that can be chained makes the events counter-based. An unset `pNext` does not.
    let is_counter_based =
        read_integer(chain, 4) == Some(ZE_STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC.into());
    let (flags, wanted) =
        (flags as u32, ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP | ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
    let may_add = flags & (ANY_TIMESTAMPS | ZE_EVENT_POOL_FLAG_IPC) == 0
        && !is_counter_based
        && !is_broken()
        && may_time(Api::LevelZero)
        && with_state(|state, _| Some(state.can_stamp_in(context))) == Some(true);

    let edited = ze_event_pool_desc_t {
        stype: stype as u32,
        pNext: chain as *const c_void,
        flags: flags | wanted,
        count: count as u32,
    };
    let attempt =
        may_add.then(|| call(&raw const edited as u64)).filter(|&result| succeeded(result));
    let result = attempt.unwrap_or_else(|| call(desc as u64));
    if succeeded(result) {
        let (stamping, added_flags) = if attempt.is_some() {
            (Stamping::Added, wanted & !flags)
        } else {
            (stamping_of(flags), 0)
        };
        // SAFETY: the call succeeded.
        let pool = unsafe { *pool };
        with_state(|state, _| {
            state
                .pools
                .insert(
                    pool,
                    Pool { context, stamping, added_flags, is_counter_based, live_events: 0 },
                )
                .map(drop)
        });
    }
    result
}

fn stamping_of(pool_flags: u32) -> Stamping {
    if pool_flags & ANY_TIMESTAMPS == 0 { Stamping::None } else { Stamping::Asked }
}

pub fn pool_opened(next: &Dispatch, context: Handle, pool: Handle) {
    with_state(|state, _| {
        let mut flags = 0;
        // SAFETY: the pool has just been opened, and `flags` is valid to write.
        ok(unsafe { next.zeEventPoolGetFlags(pool, &mut flags) })?;
        state
            .pools
            .insert(
                pool,
                Pool {
                    context,
                    stamping: stamping_of(flags),
                    added_flags: 0,
                    is_counter_based: false,
                    live_events: 0,
                },
            )
            .map(drop)
    });
}

pub unsafe fn hide_flags(pool: Handle, flags: *mut u32) {
    if let Some(added) = with_state(|state, _| Some(state.pools.get(&pool)?.added_flags)) {
        // SAFETY: the driver has just written them there.
        unsafe { *flags &= !added };
    }
}

pub fn created(pool_handle: Handle, event: Handle) {
    with_state(|state, _| {
        let pool = state.pools.get_mut(&pool_handle)?;
        pool.live_events += 1;
        // An event that is counter-based, or shared, may start out signalled.
        let new = Event {
            pool: pool_handle,
            is_counter_based: pool.is_counter_based,
            needs_look: true,
            ..Event::new(pool.context, pool.stamping)
        };
        state.events.insert(event, new).map(drop)
    });
}

/// The core and the `zex` descriptor agree in layout and flags.
pub unsafe fn counter_based_created(context: Handle, desc: *const c_void, event: Handle) {
    with_state(|state, _| {
        // SAFETY: the call succeeded. The `zex` form allows null, for the defaults.
        let desc = unsafe { desc.cast::<ze_event_counter_based_desc_t>().as_ref() }
            .copied()
            .unwrap_or_default();
        let stamping = match desc.flags & COUNTER_BASED_TIMESTAMPS {
            // With a counter of the program's own, moving the signal could change what it counts.
            _ if !desc.pNext.is_null() => return None,
            0 => Stamping::None,
            _ => Stamping::Asked,
        };
        state
            .events
            .insert(
                event,
                Event { needs_look: true, is_counter_based: true, ..Event::new(context, stamping) },
            )
            .map(drop)
    });
}

pub fn destroying(event: Handle) {
    update(|state| state.forget_event(event));
}

pub fn destroying_pool(pool: Handle) {
    with_state(|state, _| {
        state.pools.remove(&pool).filter(|pool| pool.live_events > 0)?;
        let left = state.events.iter().filter(|(_, event)| event.pool == pool);
        for event in Vec::from_iter(left.map(|(&handle, _)| handle)) {
            state.forget_event(event);
        }
        Some(())
    });
}

/// The reset is made under the lock, so that no stamps are read while they are being erased.
pub fn reset_on_host(event: Handle, call: impl FnOnce() -> u64) -> u64 {
    let Some(mut state) = Session::existing().and_then(|session| lock(&session.timing)) else {
        return call();
    };
    guarded(|| {
        state.allow_query(event);
        state.read_before_host_reset(event);
        state.forget_lone_signal(event);
    });
    let result = call();
    if succeeded(result) {
        guarded_quickly(|| state.was_reset_on_host(event));
    }
    result
}

/// The program has seen the event signalled, so that a query of it will not wait.
pub fn seen_signalled(event: Handle) {
    with_state_quickly(|state, _| {
        // Collecting a bridged kernel brings out what it printed, as this wait would have.
        if let Some(queue) = state.events.get_mut(&event)?.bridged_on.take() {
            state.sweep(queue, usize::MAX);
        }
        state.allow_query(event)
    });
}

pub fn signalled_on_host(event: Handle) {
    with_state(|state, _| {
        let event = state.events.get_mut(&event)?;
        event.needs_look = true;
        event.signals_since_reset = event.signals_since_reset.saturating_add(1);
        Some(())
    });
}

/// The event to pass when the program asks for timestamps that it never ordered.
pub fn to_query(next: &'static Dispatch, event: Handle) -> Handle {
    let stand_in = with_state(|state, _| {
        let context =
            state.events.get(&event).filter(|event| event.stamping == Stamping::Added)?.context;
        // SAFETY: the event has not been destroyed.
        let is_signalled = ok(unsafe { next.zeEventQueryStatus(event) }).is_some();
        state.supplies(next, context).stand_in(is_signalled)
    });
    stand_in.unwrap_or(event)
}

impl State {
    #[inline]
    pub(super) fn has_stamps(&self, event: Handle) -> bool {
        let is_stamped = |event: &Event| event.stamping != Stamping::None;
        event != Handle::NULL && self.events.get(&event).is_some_and(is_stamped)
    }

    fn allow_query(&mut self, handle: Handle) -> Option<()> {
        self.signal(self.events.get(&handle)?.latest?).map(|signal| signal.may_block = false)
    }

    /// A signalled event that had one signal to come, which was given up on, has none left.
    fn forget_lone_signal(&mut self, handle: Handle) -> Option<()> {
        let event = self.events.get_mut(&handle).filter(|event| !event.unsure.is_empty())?;
        let next =
            self.contexts.get(&event.context).filter(|_| event.signals_since_reset == 1)?.next;
        // SAFETY: the event has not been destroyed.
        ok(unsafe { next.zeEventQueryStatus(handle) }).map(|()| event.unsure.clear())
    }

    fn was_reset_on_host(&mut self, handle: Handle) -> Option<()> {
        let pending = self.if_unresolved(self.events.get(&handle)?.latest);
        let event = self.events.get_mut(&handle)?;
        event.forget_finished(&self.queues);
        (event.stale, event.needs_look) = (None, !event.unsure.is_empty());
        event.signals_since_reset = match pending {
            None if event.unsure.is_empty() => 0,
            _ => event.signals_since_reset.saturating_sub(1),
        };
        Some(())
    }

    /// False only where we know that no device of the context has timestamps, as on an NPU.
    fn can_stamp_in(&self, context: Handle) -> bool {
        let driver = self.contexts.get(&context).and_then(|supplies| supplies.driver.non_null());
        let mut devices =
            self.devices.values().filter(|device| Some(device.driver) == driver).peekable();
        devices.peek().is_none() || devices.any(|device| device.can_stamp)
    }

    fn forget_event(&mut self, handle: Handle) {
        // Only a counter-based event may be destroyed before its command has ended.
        if self.events.get(&handle).is_some_and(|event| !event.is_counter_based) {
            self.allow_query(handle);
        }
        if let Some(key) = self.unread_signal(handle) {
            self.give_up(key);
        }
        if let Some(event) = self.events.remove(&handle) {
            self.saves.forget_recordings();
            if let Some(pool) = self.pools.get_mut(&event.pool) {
                pool.live_events = pool.live_events.saturating_sub(1);
            }
        }
    }
}
