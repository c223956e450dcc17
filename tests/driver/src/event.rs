//! Events, their pools, and the timestamps that they hold.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use std::sync::{Arc, Mutex};

use ze_sys::*;

use crate::config::config;
use crate::context::Context;
use crate::counter::Counter;
use crate::device::{self, Device};
use crate::ffi::{Kind, Object, Ref};
use crate::lock;
use crate::truth::Rule;

/// Stand in for host times in a packet that has none.
const CLEARED: u64 = u64::MAX;
const UNTIMED: u64 = 0;

/// What Intel's GPU driver leaves in the stamps of such packets.
const CLEARED_STAMP: u64 = 0xffff_ffff;
const UNTIMED_STAMP: u64 = 2;

/// When a command ran, in host time. Ticks are a function of that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Interval {
    /// Staggered parts that together cover the whole.
    pub fn per_tile(self, tiles: u32) -> impl Iterator<Item = Self> {
        let tiles = u64::from(tiles);
        let is_timed = self.start_ns != UNTIMED && self.end_ns != CLEARED;
        let step =
            if is_timed { self.end_ns.saturating_sub(self.start_ns) / (4 * tiles) } else { 0 };
        (0..tiles).map(move |tile| Self {
            start_ns: self.start_ns + tile * step,
            end_ns: self.end_ns - (tiles - 1 - tile) * step,
        })
    }
}

/// The memory behind an event. Signalling publishes the stamps, so they can be relaxed.
pub struct Packet {
    signalled: Counter,
    start_ns: AtomicU64,
    end_ns: AtomicU64,
    device: AtomicU32,
    tiles: AtomicU32,
}

impl Packet {
    fn new() -> Self {
        Self {
            signalled: Counter::new(0),
            start_ns: AtomicU64::new(CLEARED),
            end_ns: AtomicU64::new(CLEARED),
            device: AtomicU32::new(0),
            tiles: AtomicU32::new(1),
        }
    }

    pub fn wait(&self, timeout_ns: u64) -> bool {
        self.signalled.wait(1, timeout_ns)
    }

    pub fn stamp_start(&self, device: &Device, tiles: u32, start_ns: u64) {
        self.device.store(device.index, Relaxed);
        self.tiles.store(tiles, Relaxed);
        self.start_ns.store(start_ns, Relaxed);
    }

    pub fn signal_at(&self, end_ns: u64) {
        self.end_ns.store(end_ns, Relaxed);
        self.signalled.set(1);
    }

    pub fn signal_untimed(&self) {
        self.start_ns.store(UNTIMED, Relaxed);
        self.signal_at(UNTIMED);
    }

    pub fn reset(&self) {
        if config().reset_keeps_stamps { self.signalled.set(0) } else { self.clear() }
    }

    fn clear(&self) {
        self.signalled.set(0);
        self.start_ns.store(CLEARED, Relaxed);
        self.end_ns.store(CLEARED, Relaxed);
    }

    /// Whether a host query answers.
    pub fn has_stamps(&self) -> bool {
        self.wait(0) || (config().reset_keeps_stamps && self.interval().end_ns != CLEARED)
    }

    pub fn interval(&self) -> Interval {
        Interval { start_ns: self.start_ns.load(Relaxed), end_ns: self.end_ns.load(Relaxed) }
    }

    pub fn tile_intervals(&self) -> impl Iterator<Item = Interval> {
        self.interval().per_tile(self.tiles.load(Relaxed))
    }

    /// Start and end on the clock of the device that signalled.
    pub fn stamps(&self, interval: Interval) -> [u64; 2] {
        let clock = &device::roots()[self.device.load(Relaxed) as usize].clock;
        [interval.start_ns, interval.end_ns].map(|host_ns| match host_ns {
            CLEARED => CLEARED_STAMP,
            UNTIMED => UNTIMED_STAMP,
            _ => clock.kernel_stamp(host_ns),
        })
    }
}

#[derive(Clone)]
pub struct Pool {
    pub context: Ref<Context>,
    pub flags: ze_event_pool_flags_t,
    /// Not 0 if the pool makes counter-based events.
    pub counter_flags: ze_event_counter_based_flags_t,
    /// A bit for each root device that can reach the events.
    pub devices: u32,
    pub is_imported: bool,
    pub count: u32,
    /// By index, made on first use, and shared with the pool's imports.
    pub packets: Arc<Mutex<BTreeMap<u32, Arc<Packet>>>>,
}

impl Kind for Pool {
    type Opaque = _ze_event_pool_handle_t;
    const NAME: &str = "event pool";
}

impl Pool {
    fn packet(&self, index: u32) -> Arc<Packet> {
        let mut packets = lock(&self.packets);
        Arc::clone(packets.entry(index).or_insert_with(|| Arc::new(Packet::new())))
    }

    fn timestamps(&self) -> Timestamps {
        Timestamps::from_flags(
            self.flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP,
            self.flags & ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP,
        )
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Timestamps {
    None,
    Device,
    /// In host time as well.
    Mapped,
}

impl Timestamps {
    fn from_flags(device: u32, mapped: u32) -> Self {
        match (device, mapped) {
            (0, 0) => Self::None,
            (_, 0) => Self::Device,
            _ => Self::Mapped,
        }
    }
}

/// The append of a command that signals a counter-based event. Each run of it has its own packet.
struct SignalPoint {
    latest_run: Mutex<Arc<Packet>>,
    was_submitted: AtomicBool,
}

impl SignalPoint {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            latest_run: Mutex::new(Arc::new(Packet::new())),
            was_submitted: AtomicBool::new(false),
        })
    }

    fn packet(&self) -> Arc<Packet> {
        Arc::clone(&lock(&self.latest_run))
    }
}

pub struct Event {
    pub pool: Option<Ref<Pool>>,
    pub timestamps: Timestamps,
    /// 0 unless the event is counter-based.
    pub counter_flags: ze_event_counter_based_flags_t,
    pub signal_scope: ze_event_scope_flags_t,
    pub wait_scope: ze_event_scope_flags_t,
    storage: Storage,
}

enum Storage {
    Slot(Arc<Packet>),
    Follows(Mutex<Arc<SignalPoint>>),
}

impl Kind for Event {
    type Opaque = _ze_event_handle_t;
    const NAME: &str = "event";
}

impl Event {
    /// `desc.index` is within the pool.
    pub fn in_pool(pool: &Object<Pool>, desc: &ze_event_desc_t) -> Self {
        let storage = if pool.counter_flags != 0 {
            Storage::completed_counter()
        } else {
            let packet = pool.packet(desc.index);
            if !pool.is_imported {
                packet.clear();
            }
            Storage::Slot(packet)
        };
        Self {
            pool: Some(pool.share()),
            timestamps: pool.timestamps(),
            counter_flags: pool.counter_flags,
            signal_scope: desc.signal,
            wait_scope: desc.wait,
            storage,
        }
    }

    pub fn counter_based(desc: &ze_event_counter_based_desc_t) -> Self {
        Self {
            pool: None,
            timestamps: Timestamps::from_flags(
                desc.flags & ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP,
                desc.flags & ZE_EVENT_COUNTER_BASED_FLAG_HOST_TIMESTAMP,
            ),
            counter_flags: with_default_list_type(desc.flags),
            signal_scope: desc.signal,
            wait_scope: desc.wait,
            storage: Storage::completed_counter(),
        }
    }

    pub fn is_counter_based(&self) -> bool {
        self.counter_flags != 0
    }

    /// Looks at the event's present state.
    pub fn with_packet<R>(&self, body: impl FnOnce(&Packet) -> R) -> R {
        match &self.storage {
            Storage::Slot(packet) => body(packet),
            Storage::Follows(point) => {
                let packet = lock(point).packet();
                body(&packet)
            }
        }
    }

    fn follow(&self, point: &Arc<SignalPoint>) {
        if let Storage::Follows(followed) = &self.storage {
            *lock(followed) = Arc::clone(point);
        }
    }
}

impl Object<Event> {
    pub fn report_if_untimed(&self) {
        if self.timestamps == Timestamps::None {
            Rule::NoTimestamps.broken(format_args!("{self} was made without timestamps"));
        }
    }
}

impl Storage {
    fn completed_counter() -> Self {
        let point = SignalPoint::new();
        point.packet().signal_untimed();
        Self::Follows(Mutex::new(point))
    }
}

/// A counter-based event that names no type of list is for immediate ones.
pub fn with_default_list_type(
    flags: ze_event_counter_based_flags_t,
) -> ze_event_counter_based_flags_t {
    match flags & ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE {
        0 => flags | ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE,
        _ => flags,
    }
}

/// An event as a command refers to it.
#[derive(Clone)]
pub struct EventUse {
    pub event: Ref<Event>,
    /// For a counter-based event, which may have moved on by the time the command runs.
    pinned: Option<Box<Pinned>>,
}

#[derive(Clone)]
struct Pinned {
    point: Arc<SignalPoint>,
    packet: Arc<Packet>,
}

impl EventUse {
    pub fn observing(event: &Object<Event>) -> Self {
        let point = match &event.storage {
            Storage::Slot(_) => None,
            Storage::Follows(point) => Some(Arc::clone(&lock(point))),
        };
        let pinned = point.map(|point| Box::new(Pinned { packet: point.packet(), point }));
        Self { event: event.share(), pinned }
    }

    pub fn signalling(event: &Object<Event>) -> Self {
        if event.is_counter_based() {
            event.follow(&SignalPoint::new());
        }
        Self::observing(event)
    }

    pub fn is_counter_based(&self) -> bool {
        self.pinned.is_some()
    }

    /// At a submission, ties an observer to the latest run of the command that it observes.
    pub fn observe_latest_run(&mut self) {
        if let Some(pinned) = &mut self.pinned {
            pinned.packet = pinned.point.packet();
        }
    }

    /// At a submission, makes the event follow this run of the command that signals it.
    pub fn begin_run(&mut self) {
        if let Some(Pinned { point, .. }) = self.pinned.as_deref() {
            // The first run keeps the first packet, which earlier submissions may be waiting on.
            if point.was_submitted.swap(true, Relaxed) {
                *lock(&point.latest_run) = Arc::new(Packet::new());
            }
            self.event.follow(point);
        }
        self.observe_latest_run();
    }

    pub fn packet(&self) -> &Packet {
        match (&self.pinned, &self.event.storage) {
            (Some(pinned), _) => &pinned.packet,
            (None, Storage::Slot(packet)) => packet,
            (None, Storage::Follows(_)) => unreachable!("a counter-based event is always pinned"),
        }
    }

    /// A counter-based event owns no memory, so it may go while commands still use it.
    pub fn is_dangling(&self) -> bool {
        !self.is_counter_based() && self.event.destroyed_part().is_some()
    }

    pub fn report_if_dangling(&self) {
        if self.is_dangling() {
            self.event.report_if_destroyed("a command");
        }
    }
}

#[cfg(test)]
pub mod tests;
