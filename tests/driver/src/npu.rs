//! The NPU personality, after Intel's Linux NPU driver. README.md lists what it takes from there.

mod graph;
mod inference;
mod loader;
mod model;
mod openvino;
mod profiling;
mod tables;

pub use inference::{Inference, next_command_id, update_commands};
pub use tables::{extensions, find_table};

use std::path::PathBuf;

use crate::config::config;

/// OpenVINO knows the driver and the device by these.
pub const DRIVER_UUID: [u8; 16] = 0x017d_e931_6b4d_4fd4_aa9b_5bed_77fc_8e89_u128.to_be_bytes();
pub const DEVICE_ID: u32 = 0x643e;
pub const DEVICE_NAME: &str = "xputrace software NPU";

pub struct Settings {
    pub graph_minor: u32,
    pub has_driver_extension: bool,
    pub refuses_profiled: bool,
    pub max_graphs: u32,
    pub cache: Option<PathBuf>,
}

#[inline]
pub fn is_npu() -> bool {
    config().npu.is_some()
}

fn settings() -> &'static Settings {
    config().npu.as_ref().expect("only an NPU hands out its tables")
}
