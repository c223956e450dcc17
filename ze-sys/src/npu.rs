//! The types of Intel's NPU extensions. No package has their headers, so these are written by hand.
//!
//! A later version of a struct starts with the earlier one, which is its first field here.

use core::ffi::{CStr, c_char, c_void};

pub const GRAPH_EXTENSION: &CStr = c"ZE_extension_graph";
pub const PROFILING_EXTENSION: &CStr = c"ZE_extension_profiling_data";
pub const QUEUE_EXTENSION: &CStr = c"ZE_extension_command_queue_npu";
pub const CONTEXT_EXTENSION: &CStr = c"ZE_extension_context_npu";
pub const DRIVER_EXTENSION: &CStr = c"ZE_extension_driver_npu";

/// An extension's version 1.`minor`.
pub const fn version(minor: u32) -> u32 {
    1 << 16 | minor
}

pub const FORMAT_BLOB: u32 = 1;
pub const FORMAT_MODEL: u32 = 2;

pub const CREATE_WITHOUT_CACHE: u32 = 1;
pub const CREATE_WITH_PROFILING: u32 = 2;

pub const GRAPH_FROM_CACHE: u32 = 1;
pub const GRAPH_COMPILED: u32 = 2;
pub const GRAPH_PRECOMPILED: u32 = 4;
pub const GRAPH_PROFILED: u32 = 16;

pub const STAGE_INITIALIZE: u32 = 2;

pub const ARGUMENT_INPUT: u32 = 0;
pub const ARGUMENT_OUTPUT: u32 = 1;

pub const PROFILE_LAYERS: u32 = 1;
pub const PROFILE_TASKS: u32 = 2;
pub const PROFILE_RAW: u32 = 4;

pub const LAYER_EXECUTED: u32 = 3;
pub const ENGINE_DPU: u32 = 1;
pub const ENGINE_SOFTWARE: u32 = 2;
pub const ENGINE_DMA: u32 = 3;

/// Values of `stype`. They collide with those of the core API.
pub mod stype {
    pub const DEVICE_PROPERTIES: u32 = 1;
    pub const DRIVER_EXTENSION: u32 = 1;
    pub const GRAPH_PROPERTIES: u32 = 3;
    pub const ARGUMENT_PROPERTIES: u32 = 4;
    pub const OLD_MUTABLE_ARGUMENT: u32 = 7;
    pub const TENSOR: u32 = 10;
    pub const STRIDES: u32 = 11;
    pub const ARGUMENT_PROPERTIES_3: u32 = 13;
    pub const GRAPH_DESC_2: u32 = 14;
    pub const GRAPH_PROPERTIES_3: u32 = 17;
}

/// The name and width in bits of each precision, by its number.
pub const PRECISIONS: [(&str, u32); 24] = [
    ("unknown", 0),
    ("f32", 32),
    ("f16", 16),
    ("u16", 16),
    ("u8", 8),
    ("i32", 32),
    ("i16", 16),
    ("i8", 8),
    ("u1", 1),
    ("bf16", 16),
    ("u32", 32),
    ("u4", 4),
    ("i4", 4),
    ("dynamic", 0),
    ("boolean", 8),
    ("f64", 64),
    ("u64", 64),
    ("i64", 64),
    ("nf4", 4),
    ("f8e4m3", 8),
    ("f8e5m2", 8),
    ("f8e8m0", 8),
    ("u2", 2),
    ("i2", 2),
];

pub type Name = [c_char; 256];

macro_rules! structs {
    ($($name:ident ($bytes:literal) { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type),* }

        const _: () = assert!(size_of::<$name>() == $bytes);

        impl Default for $name {
            fn default() -> Self {
                // SAFETY: every field is made of numbers and raw pointers.
                unsafe { core::mem::zeroed() }
            }
        }
    )*};
}

structs! {
    Head(16) { stype: u32, next: *const c_void }
    GraphDesc(48) {
        head: Head,
        format: u32,
        input_size: usize,
        input: *const u8,
        build_flags: *const c_char,
    }
    GraphDesc2(56) { first: GraphDesc, flags: u32 }
    DeviceProperties(32) {
        head: Head,
        extension_version: u32,
        compiler_version: [u16; 2],
        formats: u32,
        newest_opset: u32,
    }
    DeviceProperties2(56) { first: DeviceProperties, elf_version: [u32; 3], runtime_version: [u32; 3] }
    // The first two versions end after `arguments` and `stage`, and are both 24 bytes long.
    GraphProperties(32) { head: Head, arguments: u32, stage: u32, flags: u32 }
    ArgumentProperties(312) {
        head: Head,
        name: Name,
        direction: u32,
        dimensions: [u32; 5],
        model_precision: u32,
        model_layout: u32,
        device_precision: u32,
        device_layout: u32,
    }
    ArgumentProperties2(320) { first: ArgumentProperties, reverse_scale: f32, zero_point: u8 }
    ArgumentProperties3(8776) {
        second: ArgumentProperties2,
        rank: u32,
        friendly_name: Name,
        tensor_names: [Name; 32],
        tensor_name_count: u32,
    }
    ArgumentMetadata(8800) {
        head: Head,
        direction: u32,
        friendly_name: Name,
        data_type: u32,
        shape: [u64; 8],
        rank: u32,
        tensor_names: [Name; 32],
        tensor_name_count: u32,
        input_name: Name,
    }
    TensorValue(24) { head: Head, tensor: *const c_void }
    MemoryUse(16) { total: u64, allocated: u64 }
    ProfilingProperties(24) { head: Head, extension_version: u32 }
    Layer(368) {
        name: Name,
        kind: [c_char; 50],
        status: u32,
        start_ns: u64,
        duration_ns: u64,
        id: u32,
        fused_id: u64,
        dpu_ns: u64,
        software_ns: u64,
        dma_ns: u64,
    }
    Task(344) {
        name: Name,
        kind: [c_char; 50],
        engine: u32,
        start_ns: u64,
        duration_ns: u64,
        active_cycles: u32,
        stall_cycles: u32,
        id: u32,
        layer_id: u32,
    }
    ContextProperties(24) { head: Head, options: u32 }
    ExtensionRequest(40) { head: Head, name: *const c_char, version: u32, table: *mut *mut c_void }
}
