//! Spells a timeline as Perfetto's track events.

mod clocks;
mod messages;
mod wire;

use std::io::{self, Write};

use prost::Message;
use rustc_hash::FxHashMap;
use xputrace_format::Value;

use crate::model::Time;
use crate::model::timeline::{
    Detail, Encoder, Encoding, Excess, Extent, Item, Phase, Place, Timeline, Track, TrackKind,
};
use crate::text::{Lossless, More, Shown};
use clocks::Axis;
use messages::*;
use wire::{Rising, Wire};

/// The numbers of the fields that [`Wire`] writes.
mod field {
    pub const PACKET: u32 = 1;

    // TracePacket
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;

    // TrackEvent
    pub const CATEGORY_IID: u32 = 3;
    pub const DEBUG_ANNOTATION: u32 = 4;
    pub const LEGACY_EVENT: u32 = 6;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const NAME: u32 = 23;
    pub const COUNTER_VALUE: u32 = 30;
    pub const DOUBLE_COUNTER_VALUE: u32 = 44;

    // LegacyEvent
    pub const PHASE: u32 = 2;
    pub const UNSCOPED_ID: u32 = 6;
    pub const BIND_TO_ENCLOSING: u32 = 12;

    // DebugAnnotation
    pub const KEY_IID: u32 = 1;
    pub const BOOL: u32 = 2;
    pub const UNSIGNED: u32 = 3;
    pub const SIGNED: u32 = 4;
    pub const DOUBLE: u32 = 5;
    pub const STRING: u32 = 6;
    pub const POINTER: u32 = 7;
    pub const DICT_ENTRY: u32 = 11;
    pub const ARRAY_VALUE: u32 = 12;
    pub const STRING_IID: u32 = 17;
}

const SLICE_BEGIN: u8 = 1;
const SLICE_END: u8 = 2;
const INSTANT: u8 = 3;
const COUNTER: u8 = 4;

const MAX_SIGNED: u64 = i64::MAX as u64;

/// An encoder clears its sequence first, so these can be those of a trace that comes before.
const LASTING_SEQUENCE: u32 = 126;
const BRIEF_SEQUENCE: u32 = 127;
/// A program can make up names without end. Further ones are written out each time.
const MAX_INTERNED_NAMES: usize = 1 << 16;
const BUFFER_SLOTS: usize = 128;

pub fn write(timeline: &Timeline, out: &mut (impl Write + Send)) -> io::Result<Option<Excess>> {
    let processes = timeline.trace.processes();
    let axis = Axis::of(timeline.processes().next().unwrap_or(&processes[0]));
    let mut head = Vec::new();
    // Perfetto refuses an empty file.
    Packets::new(axis, true).begin(&mut head);
    for snapshot in axis.snapshots(timeline) {
        let packet = TracePacket { clock_snapshot: Some(snapshot), ..Default::default() };
        put(packet, LASTING_SEQUENCE, &mut head);
    }
    out.write_all(&head)?;
    timeline.encode(&axis, |piece| out.write_all(piece))
}

fn put(packet: TracePacket, sequence: u32, out: &mut Vec<u8>) {
    let packet = TracePacket { trusted_packet_sequence_id: sequence, ..packet };
    Trace { packet }.encode(out).expect("a vector has room");
}

impl Encoding for Axis {
    fn encoder(&self, lasting: bool) -> Box<dyn Encoder> {
        Box::new(Packets::new(*self, lasting))
    }
}

struct Packets {
    axis: Axis,
    timestamps: Rising,
    sequence: u32,
    has_begun: bool,
    /// A brief encoder's events are all on one, and need not name it.
    default_track: Option<Track>,
    strings: Strings,
    /// The end of a slice with no length waits for the flows that arrive there.
    held_end: Option<(Track, Time)>,
    details: Vec<u8>,
    flow_looks: Vec<(&'static str, [u64; 2])>,
}

#[derive(Clone, Copy)]
enum Table {
    Categories,
    Names,
    Keys,
    Values,
}

struct Strings {
    sequence: u32,
    tables: [FxHashMap<Box<str>, u64>; 4],
    /// Kernel arguments of eight bytes that were met lately, by a hash. Each has its iid once it
    /// has been met again, as buffers are.
    buffers: [(u64, Option<u64>); BUFFER_SLOTS],
}

impl Strings {
    /// Defines it in `out` the first time.
    fn intern(&mut self, table: Table, text: &str, out: &mut Vec<u8>) -> u64 {
        let known = &mut self.tables[table as usize];
        if let Some(&iid) = known.get(text) {
            return iid;
        }
        let (iid, mut data) = (known.len() as u64 + 1, InternedData::default());
        known.insert(text.into(), iid);
        *match table {
            Table::Categories => &mut data.event_categories,
            Table::Names => &mut data.event_names,
            Table::Keys => &mut data.debug_annotation_names,
            Table::Values => &mut data.debug_annotation_string_values,
        } = Some(Interned { iid, name: text.into() });
        put(TracePacket { interned_data: Some(data), ..Default::default() }, self.sequence, out);
        iid
    }

    fn details(&mut self, field: u32, details: &[Detail], into: &mut Wire, out: &mut Vec<u8>) {
        for (name, value) in details.iter().filter(|(_, value)| !is_empty(value)) {
            into.message(field, |into| {
                into.number(field::KEY_IID, self.intern(Table::Keys, name, out));
                self.value(value, into, out);
            });
        }
    }

    #[inline(always)]
    fn value(&mut self, value: &Value, into: &mut Wire, out: &mut Vec<u8>) {
        match *value {
            // Perfetto would show a larger one as negative.
            Value::Unsigned(number @ ..=MAX_SIGNED) => into.number(field::UNSIGNED, number),
            Value::Handle(address @ 1..) | Value::Address(address @ 1..) => {
                into.number(field::POINTER, address)
            }
            Value::Bits { bits, bytes } => match (bytes == 8).then(|| self.buffer(bits, out)) {
                Some(Some(iid)) => into.number(field::STRING_IID, iid),
                _ => into.message(field::STRING, |into| Shown(value).append_to(into.0)),
            },
            _ => {
                self.rarer_value(value, into, out);
                into
            }
        };
    }

    #[inline]
    fn buffer(&mut self, bits: u64, out: &mut Vec<u8>) -> Option<u64> {
        let slot = (bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % BUFFER_SLOTS;
        match self.buffers[slot] {
            (known, iid @ Some(_)) => return iid.filter(|_| known == bits),
            (known, None) if known == bits && self.has_room(Table::Values) => {
                let text = Shown(&Value::Bits { bits, bytes: 8 }).to_string();
                self.buffers[slot].1 = Some(self.intern(Table::Values, &text, out));
            }
            _ => self.buffers[slot].0 = bits,
        }
        self.buffers[slot].1
    }

    fn rarer_value(&mut self, value: &Value, into: &mut Wire, out: &mut Vec<u8>) {
        match *value {
            Value::Signed(number) => into.number(field::SIGNED, number as u64),
            Value::Float(number) if number.is_finite() => into.double(field::DOUBLE, number),
            Value::Bool(truth) => into.number(field::BOOL, truth.into()),
            Value::Handle(0) | Value::Address(0) => {
                into.number(field::STRING_IID, self.intern(Table::Values, "NULL", out))
            }
            Value::Named(name) if self.has_room(Table::Values) => {
                into.number(field::STRING_IID, self.intern(Table::Values, name, out))
            }
            Value::Text { ref bytes, omitted } => {
                into.text(field::STRING, format_args!("{}{}", Lossless(bytes), More(omitted)))
            }
            Value::Struct { ref fields, .. } if !is_empty(value) => {
                self.details(field::DICT_ENTRY, fields, into, out);
                into
            }
            Value::List { ref items, omitted } if !is_empty(value) => {
                let more = (omitted > 0).then(|| Value::Text { bytes: Vec::new(), omitted });
                for item in items.iter().chain(&more) {
                    into.message(field::ARRAY_VALUE, |into| self.value(item, into, out));
                }
                into
            }
            _ => into.message(field::STRING, |into| Shown(value).append_to(into.0)),
        };
    }

    fn has_room(&self, table: Table) -> bool {
        self.tables[table as usize].len() < MAX_INTERNED_NAMES
    }
}

/// The format has no way to say so, and Perfetto leaves such a value out of JSON too.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::List { items, omitted } => items.is_empty() && *omitted == 0,
        Value::Struct { fields, .. } => fields.iter().all(|(_, field)| is_empty(field)),
        _ => false,
    }
}

impl Packets {
    fn new(axis: Axis, lasting: bool) -> Self {
        let sequence = if lasting { LASTING_SEQUENCE } else { BRIEF_SEQUENCE };
        Self {
            axis,
            timestamps: Rising::new(field::TIMESTAMP),
            sequence,
            has_begun: false,
            default_track: None,
            strings: Strings {
                sequence,
                tables: Default::default(),
                buffers: [(0, None); BUFFER_SLOTS],
            },
            held_end: None,
            details: Vec::new(),
            flow_looks: Vec::new(),
        }
    }

    #[inline]
    fn begin(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.put_defaults(SEQ_INCREMENTAL_STATE_CLEARED, out);
        }
    }

    #[cold]
    fn put_defaults(&self, sequence_flags: u32, out: &mut Vec<u8>) {
        let track = |track: Track| TrackEventDefaults { track_uuid: track.tid.into() };
        let trace_packet_defaults = Some(TracePacketDefaults {
            track_event_defaults: self.default_track.map(track),
            timestamp_clock_id: self.axis.clock,
        });
        let packet = TracePacket { sequence_flags, trace_packet_defaults, ..Default::default() };
        put(packet, self.sequence, out);
    }

    #[inline(always)]
    fn event(&mut self, track: Track, time: Time, out: &mut Vec<u8>, fill: impl FnOnce(&mut Wire)) {
        let wire = &mut Wire(out);
        let [packet, event] = wire
            .open_two([field::PACKET, field::TRACK_EVENT], (field::SEQUENCE, self.sequence as u8));
        if self.default_track != Some(track) {
            wire.number(field::TRACK_UUID, track.tid.into());
        }
        fill(wire);
        self.timestamps.put(self.axis.timestamp(time), wire.close(event));
        wire.close(packet);
    }

    #[inline(always)]
    fn end(&mut self, track: Track, time: Time, out: &mut Vec<u8>) {
        self.event(track, time, out, |event| _ = event.small_number(field::TYPE, SLICE_END));
    }

    /// A flow id on a slice can only make a chain, and would have to be known when the slice is
    /// written. Events of their own, as JSON has them, can fan out and can come later.
    fn flow(&mut self, name: &'static str, out: &mut Vec<u8>) -> [u64; 2] {
        if let Some(&(_, iids)) = self.flow_looks.iter().find(|(known, _)| *known == name) {
            return iids;
        }
        let iids = [(Table::Categories, "flow"), (Table::Names, name)];
        let iids = iids.map(|(table, text)| self.strings.intern(table, text, out));
        self.flow_looks.push((name, iids));
        iids
    }

    fn describe(&self, descriptor: TrackDescriptor, out: &mut Vec<u8>) {
        let packet = TracePacket { track_descriptor: Some(descriptor), ..Default::default() };
        put(packet, self.sequence, out);
    }
}

/// A track's uuid is its `tid`, which the main thread shares with its process.
fn process_uuid(pid: u32) -> u64 {
    1 << 32 | u64::from(pid)
}

fn track_descriptor(track: Track, kind: TrackKind, name: &str) -> TrackDescriptor {
    let (Track { pid, tid }, mut descriptor) = (track, TrackDescriptor::default());
    match kind {
        TrackKind::Thread => {
            descriptor.thread = Some(ThreadDescriptor { pid, tid, thread_name: name.into() });
            // A system trace's slices need not nest with the calls.
            descriptor.disallow_merging_with_system_tracks = true;
        }
        TrackKind::Row => {
            descriptor.child_ordering = CHILD_ORDERING_EXPLICIT;
            descriptor.sibling_merge_behavior = SIBLING_MERGE_BEHAVIOR_NONE;
        }
        TrackKind::Counter { unit: "bytes" } => {
            descriptor.counter =
                Some(CounterDescriptor { unit: UNIT_SIZE_BYTES, ..Default::default() });
        }
        TrackKind::Counter { unit } => {
            descriptor.counter = Some(CounterDescriptor { unit: 0, unit_name: unit.into() });
        }
    }
    let name = if kind == TrackKind::Thread { String::new() } else { name.into() };
    TrackDescriptor { uuid: tid.into(), name, ..descriptor }
}

impl Encoder for Packets {
    fn spell_name(
        &mut self,
        category: &'static str,
        name: &str,
        look: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) {
        self.begin(out);
        let (strings, look) = (&mut self.strings, &mut Wire(look));
        look.number(field::CATEGORY_IID, strings.intern(Table::Categories, category, out));
        match strings.has_room(Table::Names) {
            true => look.number(field::NAME_IID, strings.intern(Table::Names, name, out)),
            false => look.text(field::NAME, name),
        };
    }

    fn spell_details(&mut self, details: &[Detail], look: &mut Vec<u8>, out: &mut Vec<u8>) {
        self.strings.details(field::DEBUG_ANNOTATION, details, &mut Wire(look), out);
    }

    fn spell_key(&mut self, name: &str, key: &mut Vec<u8>, out: &mut Vec<u8>) {
        Wire(key).number(field::KEY_IID, self.strings.intern(Table::Keys, name, out));
    }

    fn spell_value(&mut self, key: &[u8], value: &Value, look: &mut Vec<u8>, out: &mut Vec<u8>) {
        Wire(look).message(field::DEBUG_ANNOTATION, |into| {
            key.iter().for_each(|&byte| into.0.push(byte));
            self.strings.value(value, into, out);
        });
    }

    fn slice(
        &mut self,
        Place { track, time: start }: Place,
        extent: Extent,
        look: &[u8],
        details: &[Detail],
        out: &mut Vec<u8>,
    ) {
        self.begin(out);
        self.flush(out);
        if self.default_track.is_none() && self.sequence == BRIEF_SEQUENCE {
            self.default_track = Some(track);
            self.put_defaults(0, out);
        }
        let kind = if matches!(extent, Extent::Instant) { INSTANT } else { SLICE_BEGIN };
        let begin =
            |event: &mut Wire| event.small_number(field::TYPE, kind).0.extend_from_slice(look);
        if details.is_empty() {
            self.event(track, start, out, begin);
        } else {
            // What they intern must come before the event.
            let mut spelled = std::mem::take(&mut self.details);
            self.strings.details(field::DEBUG_ANNOTATION, details, &mut Wire(&mut spelled), out);
            self.event(track, start, out, |event| {
                begin(event);
                event.0.append(&mut spelled);
            });
            self.details = spelled;
        }
        match extent {
            Extent::Nanos(0) => self.held_end = Some((track, start)),
            Extent::Nanos(nanos) => self.end(track, start.max(Time(0)).plus(nanos), out),
            Extent::Open | Extent::Instant => {}
        }
    }

    fn encode(&mut self, item: Item, out: &mut Vec<u8>) {
        self.begin(out);
        if !matches!(item, Item::Flow { .. }) {
            self.flush(out);
        }
        match item {
            Item::Process { pid, name } => {
                let descriptor = TrackDescriptor {
                    uuid: process_uuid(pid),
                    process: Some(ProcessDescriptor { pid, process_name: name.into() }),
                    child_ordering: CHILD_ORDERING_EXPLICIT,
                    ..Default::default()
                };
                self.describe(descriptor, out);
            }
            Item::Track { track, kind, parent, order, name, .. } => {
                let descriptor = TrackDescriptor {
                    parent_uuid: parent.map_or(process_uuid(track.pid), |it| it.tid.into()),
                    sibling_order_rank: order,
                    ..track_descriptor(track, kind, name)
                };
                self.describe(descriptor, out);
            }
            Item::Counter { track, time, value, .. } => self.event(track, time, out, |event| {
                event.small_number(field::TYPE, COUNTER);
                match value as i64 {
                    whole if whole as f64 == value => {
                        event.number(field::COUNTER_VALUE, whole as u64)
                    }
                    _ => event.double(field::DOUBLE_COUNTER_VALUE, value),
                };
            }),
            Item::Flow { id, name, phase, track, time } => {
                let [category, name] = self.flow(name, out);
                self.event(track, time, out, |event| {
                    event.number(field::CATEGORY_IID, category).number(field::NAME_IID, name);
                    event.message(field::LEGACY_EVENT, |flow| {
                        match phase {
                            Phase::Leaves => flow.number(field::PHASE, b's'.into()),
                            Phase::Arrives => flow
                                .number(field::PHASE, b'f'.into())
                                .number(field::BIND_TO_ENCLOSING, 1),
                        };
                        flow.number(field::UNSCOPED_ID, id);
                    });
                });
            }
        }
    }

    #[inline]
    fn flush(&mut self, out: &mut Vec<u8>) {
        if let Some((track, time)) = self.held_end.take() {
            self.end(track, time, out);
        }
    }
}
