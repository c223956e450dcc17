//! The few messages of Perfetto's `trace.proto` that are written seldom. Names and numbers are
//! those of its definitions.

use prost::Message;

/// A file is any number of these, one after the other.
#[derive(Message)]
pub struct Trace {
    #[prost(message, required, tag = "1")]
    pub packet: TracePacket,
}

#[derive(Message)]
pub struct TracePacket {
    #[prost(message, tag = "6")]
    pub clock_snapshot: Option<ClockSnapshot>,
    #[prost(uint32, tag = "10")]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, tag = "12")]
    pub interned_data: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    pub sequence_flags: u32,
    #[prost(message, tag = "59")]
    pub trace_packet_defaults: Option<TracePacketDefaults>,
    #[prost(message, tag = "60")]
    pub track_descriptor: Option<TrackDescriptor>,
}

pub const SEQ_INCREMENTAL_STATE_CLEARED: u32 = 1;

#[derive(Message)]
pub struct ClockSnapshot {
    #[prost(message, repeated, tag = "1")]
    pub clocks: Vec<Clock>,
    #[prost(uint32, tag = "2")]
    pub primary_trace_clock: u32,
}

#[derive(Message)]
pub struct Clock {
    #[prost(uint32, tag = "1")]
    pub clock_id: u32,
    #[prost(uint64, required, tag = "2")]
    pub timestamp: u64,
}

pub const REALTIME: u32 = 1;
pub const MONOTONIC_RAW: u32 = 5;
pub const BOOTTIME: u32 = 6;

#[derive(Message)]
pub struct InternedData {
    #[prost(message, tag = "1")]
    pub event_categories: Option<Interned>,
    #[prost(message, tag = "2")]
    pub event_names: Option<Interned>,
    #[prost(message, tag = "3")]
    pub debug_annotation_names: Option<Interned>,
    #[prost(message, tag = "29")]
    pub debug_annotation_string_values: Option<Interned>,
}

#[derive(Message)]
pub struct Interned {
    #[prost(uint64, tag = "1")]
    pub iid: u64,
    #[prost(string, required, tag = "2")]
    pub name: String,
}

#[derive(Message)]
pub struct TracePacketDefaults {
    #[prost(message, tag = "11")]
    pub track_event_defaults: Option<TrackEventDefaults>,
    #[prost(uint32, tag = "58")]
    pub timestamp_clock_id: u32,
}

#[derive(Message)]
pub struct TrackEventDefaults {
    #[prost(uint64, tag = "11")]
    pub track_uuid: u64,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, tag = "3")]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, tag = "4")]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = "5")]
    pub parent_uuid: u64,
    #[prost(message, tag = "8")]
    pub counter: Option<CounterDescriptor>,
    #[prost(bool, tag = "9")]
    pub disallow_merging_with_system_tracks: bool,
    #[prost(uint32, tag = "11")]
    pub child_ordering: u32,
    #[prost(uint32, tag = "12")]
    pub sibling_order_rank: u32,
    #[prost(uint32, tag = "15")]
    pub sibling_merge_behavior: u32,
}

pub const CHILD_ORDERING_EXPLICIT: u32 = 3;
pub const SIBLING_MERGE_BEHAVIOR_NONE: u32 = 2;

#[derive(Message)]
pub struct ProcessDescriptor {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(string, tag = "6")]
    pub process_name: String,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(string, tag = "5")]
    pub thread_name: String,
}

#[derive(Message)]
pub struct CounterDescriptor {
    #[prost(uint32, tag = "3")]
    pub unit: u32,
    #[prost(string, tag = "6")]
    pub unit_name: String,
}

pub const UNIT_SIZE_BYTES: u32 = 3;
