//! The driver and its devices, which last as long as the process.

use std::sync::LazyLock;

use ze_sys::*;

use crate::clock::Clock;
use crate::config::{ClockConfig, config};
use crate::ffi::{Kind, Object, Ref, Status, require};
use crate::truth::Line;
use crate::{os, stable_hash};

pub const MEMORY_BYTES: u64 = 16 << 30;
pub const MAX_ALLOCATION_BYTES: usize = 4 << 30;
pub const MAX_GROUP_SIZE: u32 = 1024;
pub const MAX_FILL_PATTERN_BYTES: usize = 128;
pub const QUEUES_PER_GROUP: u32 = 4;
pub const CORE_MHZ: u32 = 1600;

/// Sets devices' clocks apart, so that using the wrong one shows.
const TICKS_BETWEEN_DEVICES: u64 = 1_000_003;

pub struct Driver;

impl Kind for Driver {
    type Opaque = _ze_driver_handle_t;
    const NAME: &str = "driver";
}

pub fn driver() -> &'static Object<Driver> {
    static DRIVER: LazyLock<Ref<Driver>> = LazyLock::new(|| Object::new(None, Driver));
    &DRIVER
}

pub struct Device {
    /// The root device's place in `roots`.
    pub index: u32,
    /// Set for a sub-device.
    pub tile: Option<u32>,
    pub tiles: Vec<Ref<Device>>,
    pub clock: Clock,
}

impl Kind for Device {
    type Opaque = _ze_device_handle_t;
    const NAME: &str = "device";
}

pub fn roots() -> &'static [Ref<Device>] {
    static ROOTS: LazyLock<Vec<Ref<Device>>> =
        LazyLock::new(|| (0..config().devices).map(Device::root).collect());
    &ROOTS
}

impl Device {
    fn root(index: u32) -> Ref<Self> {
        let config = config();
        let start_tick =
            config.clock.start_tick.wrapping_add(u64::from(index) * TICKS_BETWEEN_DEVICES);
        let clock = Clock::new(ClockConfig { start_tick, ..config.clock }, os::now_ns());
        let device = |tile, tiles| Object::new(None, Self { index, tile, tiles, clock });
        let tile_count = if config.tiles > 1 { config.tiles } else { 0 };
        device(None, (0..tile_count).map(|tile| device(Some(tile), Vec::new())).collect())
    }

    /// How many tiles share a launch on this device.
    pub fn tile_count(&self) -> u32 {
        self.tiles.len().max(1) as u32
    }

    pub fn uuid(&self) -> [u8; 16] {
        let mut uuid = driver_uuid();
        uuid[14] = self.index as u8 + 1;
        uuid[15] = self.tile.map_or(0, |tile| tile as u8 + 1);
        uuid
    }

    pub fn pci_address(&self) -> ze_pci_address_ext_t {
        let domain = (stable_hash(&config().library) % 0x1_0000) as u32;
        ze_pci_address_ext_t { domain, bus: 3 + self.index, device: 0, function: 0 }
    }

    pub fn report_clock(&self) {
        let config = &self.clock.config;
        Line::new("clock")
            .value("device", self.index)
            .value("hz", config.hz)
            .value("drift_ppm", config.drift_ppm)
            .value("global_bits", config.global_bits)
            .value("kernel_bits", config.kernel_bits)
            .value("start_tick", config.start_tick)
            .value("start_ns", self.clock.start_ns)
            .write();
    }
}

pub fn driver_uuid() -> [u8; 16] {
    if crate::npu::is_npu() {
        return crate::npu::DRIVER_UUID;
    }
    (u128::from(stable_hash(&config().library)) << 64).to_be_bytes()
}

/// A queue group. Its value is its ordinal.
#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Compute = 0,
    CopyOnly = 1,
}

impl Group {
    pub fn from_ordinal(ordinal: u32) -> Status<Self> {
        let group = [Self::Compute, Self::CopyOnly].get(ordinal as usize).copied();
        group.ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)
    }
}

pub fn require_kernel_timestamps() -> Status {
    require(config().kernel_timestamps, ZE_RESULT_ERROR_UNSUPPORTED_FEATURE)
}
