//! What system management reports. Each reading is a function of the host's time and of variables,
//! so that all processes see the same device.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ze_sys::*;

use crate::config::config;
use crate::device::{Device, roots};
use crate::ffi::{Kind, Object, Ref};
use crate::{npu, os};

pub struct Settings {
    pub watts: u64,
    pub has_card_power: bool,
    pub load_percent: u64,
    pub throttle_reasons: zes_freq_throttle_reason_flags_t,
    /// Counters have 32 bits, and wrap this long after the first reading.
    pub wrap_after_ms: Option<u64>,
    pub hang_after: Option<u64>,
}

/// Set by `zesInit`.
pub static IS_INITIALIZED: AtomicBool = AtomicBool::new(false);
/// Set by `zeInit` under `ZES_ENABLE_SYSMAN=1`.
pub static IS_INITIALIZED_BY_CORE: AtomicBool = AtomicBool::new(false);

pub fn enable_if_wanted() {
    let is_wanted = std::env::var_os("ZES_ENABLE_SYSMAN").is_some_and(|value| value == "1");
    IS_INITIALIZED_BY_CORE.fetch_or(is_wanted, Relaxed);
}

/// A counter that gains `percent` of `rate` each microsecond, and the microseconds.
pub fn count(rate: u64, percent: u64) -> (u64, u64) {
    static FIRST_US: LazyLock<u64> = LazyLock::new(|| os::now_ns() / 1000);
    let (first_us, now_us) = (*FIRST_US, os::now_ns() / 1000);
    let at = |us: u64| (u128::from(us) * u128::from(rate * percent) / 100) as u64;
    match config().sensors.wrap_after_ms.map(|ms| first_us + 1000 * ms) {
        Some(wrap_us) => {
            let cut = |value: u64| value & u64::from(u32::MAX);
            (cut(at(now_us).wrapping_sub(at(wrap_us))), cut(now_us.wrapping_sub(wrap_us)))
        }
        None => (at(now_us), now_us),
    }
}

macro_rules! components {
    ($($name:ident { $($field:ident: $type:ty),* } = $opaque:ty,)*) => {$(
        pub struct $name { $(pub $field: $type),* }

        impl Kind for $name {
            type Opaque = $opaque;
            const NAME: &str = stringify!($name);
        }
    )*};
}

components! {
    MemoryModule { device_index: u32 } = _zes_mem_handle_t,
    FrequencyDomain { tile: Option<u32> } = _zes_freq_handle_t,
    PowerDomain { domain: zes_power_domain_t, tile: Option<u32>, percent: u64 } = _zes_pwr_handle_t,
    Thermometer {} = _zes_temp_handle_t,
    EngineGroup { kind: zes_engine_group_t } = _zes_engine_handle_t,
}

#[derive(Default)]
pub struct Components {
    pub memory: Vec<Ref<MemoryModule>>,
    pub frequencies: Vec<Ref<FrequencyDomain>>,
    pub power: Vec<Ref<PowerDomain>>,
    pub thermometers: Vec<Ref<Thermometer>>,
    pub engines: Vec<Ref<EngineGroup>>,
}

pub fn components(device_index: u32) -> &'static Components {
    static COMPONENTS: LazyLock<Vec<Components>> =
        LazyLock::new(|| roots().iter().map(|device| Components::of(device)).collect());
    &COMPONENTS[device_index as usize]
}

fn objects<T: Kind>(values: impl IntoIterator<Item = T>) -> Vec<Ref<T>> {
    values.into_iter().map(|value| Object::new(None, value)).collect()
}

impl Components {
    fn of(device: &Device) -> Self {
        if npu::is_npu() {
            let engines = objects([EngineGroup { kind: ZES_ENGINE_GROUP_COMPUTE_SINGLE }]);
            return Self { engines, ..Self::default() };
        }
        let tiles = Vec::from_iter(device.tiles.iter().map(|tile| tile.tile));
        let power = |(domain, percent), tile| PowerDomain { domain, tile, percent };
        let share = (ZES_POWER_DOMAIN_PACKAGE, 80 / u64::from(device.tile_count()));
        let mut domains = Vec::from_iter(tiles.iter().map(|&tile| power(share, tile)));
        if config().sensors.has_card_power {
            let whole = [(ZES_POWER_DOMAIN_PACKAGE, 80), (ZES_POWER_DOMAIN_CARD, 100)];
            domains.extend(whole.map(|domain| power(domain, None)));
        }
        let parts = if tiles.is_empty() { vec![None] } else { tiles };
        let engines = [ZES_ENGINE_GROUP_COMPUTE_ALL, ZES_ENGINE_GROUP_COMPUTE_SINGLE];
        Self {
            memory: objects([MemoryModule { device_index: device.index }]),
            frequencies: objects(parts.into_iter().map(|tile| FrequencyDomain { tile })),
            power: objects(domains),
            thermometers: objects([Thermometer {}]),
            engines: objects(engines.map(|kind| EngineGroup { kind })),
        }
    }
}
