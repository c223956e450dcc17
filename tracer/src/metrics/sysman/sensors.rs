//! A card's sensors: which there are, and how each is read.

use xputrace_format::counters::{Counter, ENERGY, GPU_FREQUENCY, Kind, THROTTLED};
use ze_sys::*;

use super::rising::{MAX_ENGINES, Rising};
use crate::ze::{blank, filled, handles};
use crate::{Dispatch, Handle};

/// No card takes more, so a counter that seems to rise faster has been reset.
const MAX_WATTS: f64 = 5000.0;

const THROTTLE_REASONS: [(&str, u32); 3] = [
    (
        "power",
        ZES_FREQ_THROTTLE_REASON_FLAG_AVE_PWR_CAP
            | ZES_FREQ_THROTTLE_REASON_FLAG_BURST_PWR_CAP
            | ZES_FREQ_THROTTLE_REASON_FLAG_PSU_ALERT
            | ZES_FREQ_THROTTLE_REASON_FLAG_POWER,
    ),
    (
        "temperature",
        ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL_LIMIT | ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL,
    ),
    (
        "current",
        ZES_FREQ_THROTTLE_REASON_FLAG_CURRENT_LIMIT | ZES_FREQ_THROTTLE_REASON_FLAG_VOLTAGE,
    ),
];

/// Gives a value for each of its counters, over the microseconds since it last did.
pub type Sensor = Box<dyn FnMut(f64) -> Vec<Option<f64>>>;

/// `None` if it gave nothing this time.
type Read = Box<dyn FnMut(f64) -> Option<Vec<f64>>>;

struct Sensors {
    next: &'static Dispatch,
    device: Handle,
    counters: Vec<Counter>,
    sensors: Vec<Sensor>,
}

/// Those that can be read, and their counters in the same order.
///
/// # Safety
/// `device` is valid.
pub unsafe fn of(next: &'static Dispatch, device: Handle) -> (Vec<Counter>, Vec<Sensor>) {
    let mut all = Sensors { next, device, counters: Vec::new(), sensors: Vec::new() };
    // SAFETY: the caller vouches for it.
    unsafe {
        all.add_energy();
        all.add_frequencies();
        all.add_temperatures();
        all.add_memory();
        all.add_engines();
    }
    (all.counters, all.sensors)
}

/// The value for a key, in a list sorted by those. Each type of `BTreeMap` would add kilobytes to
/// the library.
fn entry<K: Ord, V: Default>(sorted: &mut Vec<(K, V)>, key: K) -> &mut V {
    let at = sorted.partition_point(|it| it.0 < key);
    if sorted.get(at).is_none_or(|it| it.0 != key) {
        sorted.insert(at, (key, V::default()));
    }
    &mut sorted[at].1
}

/// For each component that the first function lists, its handle and what the second tells of it.
macro_rules! components {
    ($sensors:expr, $list:ident, $describe:ident, $blank:expr) => {{
        let (next, device) = ($sensors.next, $sensors.device);
        // SAFETY: the device is valid, and the struct is the one that the call fills.
        Vec::from_iter(unsafe {
            let describe = move |it| Some((it, filled($blank, |out| next.$describe(it, out))?));
            handles(|count, out| next.$list(device, count, out)).into_iter().filter_map(describe)
        })
    }};
}

fn on_tile(name: &str, is_on_tile: ze_bool_t, tile: u32) -> String {
    if is_on_tile != 0 { format!("{name}, tile {tile}") } else { name.to_owned() }
}

/// Each of these needs `device` to be valid.
impl Sensors {
    /// Leaves out a sensor that cannot be read, as for want of permission.
    fn add(
        &mut self,
        counters: &[(&str, &str, Kind)],
        read: impl FnMut(f64) -> Option<Vec<f64>> + 'static,
    ) {
        self.add_boxed(counters, Box::new(read));
    }

    /// One copy serves all kinds of sensor.
    #[inline(never)]
    fn add_boxed(&mut self, counters: &[(&str, &str, Kind)], mut read: Read) {
        // A counter's first reading gives no difference yet.
        let works = read(0.0).or_else(|| read(1e6)).is_some();
        if works && self.counters.iter().all(|known| known.name != counters[0].0) {
            self.counters.extend(counters.iter().map(|&(name, unit, kind)| Counter {
                name: name.into(),
                unit: unit.into(),
                kind,
                ..Counter::default()
            }));
            let count = counters.len();
            self.sensors.push(Box::new(move |micros| match read(micros) {
                Some(values) => values.into_iter().map(Some).collect(),
                None => vec![None; count],
            }));
        }
    }

    /// Domains lie within each other, so only the widest that can be read counts.
    unsafe fn add_energy(&mut self) {
        let next = self.next;
        let mut levels = Vec::<(_, Vec<(u32, Handle)>)>::new();
        // SAFETY: the device is valid, and each struct is the one that its call fills.
        unsafe {
            for handle in
                handles(|count, out| next.zesDeviceEnumPowerDomains(self.device, count, out))
            {
                let mut more =
                    blank!(zes_power_ext_properties_t, ZES_STRUCTURE_TYPE_POWER_EXT_PROPERTIES);
                let mut limit =
                    blank!(zes_power_limit_ext_desc_t, ZES_STRUCTURE_TYPE_POWER_LIMIT_EXT_DESC);
                more.defaultLimit = &raw mut limit;
                let mut blank = blank!(zes_power_properties_t, ZES_STRUCTURE_TYPE_POWER_PROPERTIES);
                blank.pNext = (&raw mut more).cast();
                let found = filled(blank, |out| next.zesPowerGetProperties(handle, out));
                let widths = [
                    ZES_POWER_DOMAIN_CARD,
                    ZES_POWER_DOMAIN_PACKAGE,
                    ZES_POWER_DOMAIN_STACK,
                    ZES_POWER_DOMAIN_UNKNOWN,
                ];
                if let Some((found, width)) =
                    found.zip(widths.iter().position(|&it| it == more.domain))
                {
                    let tile = if found.onSubdevice != 0 { found.subdeviceId } else { 0 };
                    *entry(entry(&mut levels, (found.onSubdevice, width)), tile) = handle;
                }
            }
        }
        for (_, domains) in levels {
            let mut meters =
                Vec::from_iter(domains.into_iter().map(|(_, it)| (it, Rising::default())));
            self.add(&[(ENERGY, "J", Kind::Amount), ("power", "W", Kind::Level)], move |micros| {
                let read = |(handle, rising): &mut (Handle, Rising)| {
                    let blank = zes_power_energy_counter_t::default();
                    // SAFETY: the driver gave out the handle, and the struct is the one that it fills.
                    let now =
                        filled(blank, |out| unsafe { next.zesPowerGetEnergyCounter(*handle, out) });
                    rising.advance(now.map(|now| [now.energy, now.timestamp]), MAX_WATTS, micros)
                };
                let steps = Vec::from_iter(meters.iter_mut().map(read));
                let add = |sum: Vec<f64>, step: Option<[f64; 2]>| {
                    step.map(|[gain, rate]| vec![sum[0] + gain / 1e6, sum[1] + rate])
                };
                steps.into_iter().try_fold(vec![0.0; 2], add)
            });
        }
    }

    unsafe fn add_frequencies(&mut self) {
        let (next, mut of_gpu) = (self.next, Vec::new());
        let state = move |handle| {
            let blank = blank!(zes_freq_state_t, ZES_STRUCTURE_TYPE_FREQ_STATE);
            // SAFETY: the driver gave out the handle, and the struct is the one that the call fills.
            filled(blank, |out| unsafe { next.zesFrequencyGetState(handle, out) })
        };
        let blank = blank!(zes_freq_properties_t, ZES_STRUCTURE_TYPE_FREQ_PROPERTIES);
        for (handle, found) in
            components!(self, zesDeviceEnumFrequencyDomains, zesFrequencyGetProperties, blank)
        {
            let name = match found.type_ {
                ZES_FREQ_DOMAIN_GPU => GPU_FREQUENCY,
                ZES_FREQ_DOMAIN_MEMORY => "memory frequency",
                _ => "media frequency",
            };
            of_gpu.extend((name == GPU_FREQUENCY).then_some(handle));
            let name = on_tile(name, found.onSubdevice, found.subdeviceId);
            self.add(&[(&name, "MHz", Kind::Level)], move |_| {
                state(handle).filter(|it| it.actual >= 0.0).map(|it| vec![it.actual])
            });
        }
        // The two range reasons are left out: they only say that it runs at its allowed maximum.
        let any = THROTTLE_REASONS.iter().fold(0, |any, (_, flags)| any | flags);
        let reasons =
            THROTTLE_REASONS.map(|(name, flags)| (format!("{THROTTLED} by {name}"), flags));
        let (names, masks): (Vec<_>, Vec<_>) =
            [(THROTTLED.into(), any)].into_iter().chain(reasons).unzip();
        let counters = Vec::from_iter(names.iter().map(|name| (name.as_str(), "", Kind::Flag)));
        self.add(&counters, move |_| {
            let all = of_gpu.iter().filter_map(|&it| Some(state(it)?.throttleReasons));
            let flags = all.reduce(|a, b| a | b)?;
            Some(masks.iter().map(|mask| u8::from(flags & mask != 0).into()).collect())
        });
    }

    unsafe fn add_temperatures(&mut self) {
        let (next, blank) =
            (self.next, blank!(zes_temp_properties_t, ZES_STRUCTURE_TYPE_TEMP_PROPERTIES));
        for (handle, found) in
            components!(self, zesDeviceEnumTemperatureSensors, zesTemperatureGetProperties, blank)
        {
            let name = match found.type_ {
                ZES_TEMP_SENSORS_GLOBAL => "temperature",
                ZES_TEMP_SENSORS_GPU => "GPU temperature",
                ZES_TEMP_SENSORS_MEMORY => "memory temperature",
                _ => continue,
            };
            let name = on_tile(name, found.onSubdevice, found.subdeviceId);
            self.add(&[(&name, "°C", Kind::Level)], move |_| {
                // SAFETY: the driver gave out the handle, and the call stores one number.
                filled(0.0, |out| unsafe { next.zesTemperatureGetState(handle, out.cast()) })
                    .map(|it| vec![it])
            });
        }
    }

    unsafe fn add_memory(&mut self) {
        let (next, blank) =
            (self.next, blank!(zes_mem_properties_t, ZES_STRUCTURE_TYPE_MEM_PROPERTIES));
        for (handle, found) in
            components!(self, zesDeviceEnumMemoryModules, zesMemoryGetProperties, blank)
        {
            let name = on_tile("memory in use", found.onSubdevice, found.subdeviceId);
            self.add(&[(&name, "bytes", Kind::Level)], move |_| {
                let blank = blank!(zes_mem_state_t, ZES_STRUCTURE_TYPE_MEM_STATE);
                // SAFETY: the driver gave out the handle, and the struct is the one that it fills.
                let state = filled(blank, |out| unsafe { next.zesMemoryGetState(handle, out) })?;
                Some(vec![state.size.checked_sub(state.free)? as f64])
            });
        }
    }

    /// Engines of one kind are shown together, by their group if there is one.
    unsafe fn add_engines(&mut self) {
        let (next, blank) =
            (self.next, blank!(zes_engine_properties_t, ZES_STRUCTURE_TYPE_ENGINE_PROPERTIES));
        let mut kinds = Vec::<(_, Vec<_>)>::new();
        for (handle, found) in
            components!(self, zesDeviceEnumEngineGroups, zesEngineGetProperties, blank)
        {
            let (is_single, name) = match found.type_ {
                ZES_ENGINE_GROUP_COMPUTE_ALL => (false, "compute"),
                ZES_ENGINE_GROUP_COMPUTE_SINGLE => (true, "compute"),
                ZES_ENGINE_GROUP_COPY_ALL => (false, "copy"),
                ZES_ENGINE_GROUP_COPY_SINGLE => (true, "copy"),
                ZES_ENGINE_GROUP_RENDER_ALL => (false, "render"),
                ZES_ENGINE_GROUP_RENDER_SINGLE => (true, "render"),
                ZES_ENGINE_GROUP_MEDIA_ALL => (false, "media"),
                ZES_ENGINE_GROUP_MEDIA_DECODE_SINGLE | ZES_ENGINE_GROUP_MEDIA_CODEC_SINGLE => {
                    (true, "media")
                }
                _ => continue,
            };
            let name = on_tile(&format!("{name} load"), found.onSubdevice, found.subdeviceId);
            entry(&mut kinds, (name, is_single)).push((handle, Rising::default()));
        }
        for ((name, _), mut engines) in kinds {
            self.add(&[(&name, "percent", Kind::Level)], move |micros| {
                let read = |(handle, rising): &mut (Handle, Rising)| {
                    let blank = zes_engine_stats_t::default();
                    // SAFETY: the driver gave out the handle, and the struct is the one that it fills.
                    let now =
                        filled(blank, |out| unsafe { next.zesEngineGetActivity(*handle, out) });
                    let step = rising.advance(
                        now.map(|now| [now.activeTime, now.timestamp]),
                        MAX_ENGINES,
                        micros,
                    );
                    step.map(|[_, rate]| 100.0 * rate)
                };
                let loads = Vec::from_iter(engines.iter_mut().map(read));
                Some(vec![loads.iter().copied().sum::<Option<f64>>()? / loads.len() as f64])
            });
        }
    }
}
