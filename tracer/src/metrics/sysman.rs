//! Reads sysman, in the helper process.
//!
//! In the program's own process, `zesInit` would make its sysman calls succeed where they failed,
//! and Intel's GPU driver would stop taking the core handles that `ZES_ENABLE_SYSMAN` allows.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use xputrace_format::counters::*;
use ze_sys::*;

use super::groups::{blank, filled, handles};
use super::{START_LIMIT, answer, survey};
use crate::level_zero::devices::text;
use crate::level_zero::ok;
use crate::os::{helper, process};
use crate::{Dispatch, Handle, stack};

/// The helper's first line: a set for each card, or why there is none.
pub(super) type Greeting = Result<Vec<CounterSet>, String>;
/// Each later line: the nanoseconds since the last, and each set's values.
pub(super) type Readings = (u64, Vec<Vec<Option<f64>>>);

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
type Sensor = Box<dyn FnMut(f64) -> Vec<Option<f64>>>;

struct Sensors {
    next: &'static Dispatch,
    device: Handle,
    counters: Vec<Counter>,
    sensors: Vec<Sensor>,
}

pub(super) fn serve(
    load: impl FnOnce() -> Result<&'static Dispatch, String>,
    out: &mut impl Write,
) -> io::Result<()> {
    helper::limit_time(START_LIMIT);
    let (sets, mut cards): (Vec<_>, Vec<_>) = match load().and_then(cards) {
        Ok(cards) => cards.into_iter().unzip(),
        Err(why) => return answer(out, &Greeting::Err(why)),
    };
    let mut last = Instant::now();
    let mut read = || -> Readings {
        helper::limit_time(START_LIMIT);
        let length = last.elapsed();
        last += length;
        let micros = length.as_secs_f64() * 1e6;
        let of = |card: &mut Vec<Sensor>| card.iter_mut().flat_map(|read| read(micros)).collect();
        let values = cards.iter_mut().map(of).collect();
        helper::limit_time(Duration::ZERO);
        (length.as_nanos() as u64, values)
    };
    read();
    answer(out, &Greeting::Ok(sets))?;
    while io::stdin().read(&mut [0])? > 0 {
        answer(out, &read())?;
    }
    Ok(())
}

fn cards(next: &'static Dispatch) -> Result<Vec<(CounterSet, Vec<Sensor>)>, String> {
    // SAFETY: each handle comes from the call before, and each array has room for its count.
    let mut devices = Vec::from_iter(unsafe {
        let drivers =
            ok(next.zesInit(0)).map(|()| handles(|count, out| next.zesDriverGet(count, out)));
        let of = |driver| handles(|count, out| next.zesDeviceGet(driver, count, out));
        drivers.into_iter().flatten().flat_map(of)
    });
    if devices.is_empty() {
        // Before version 1.5 of the API, and only for whole cards.
        process::set_variable("ZES_ENABLE_SYSMAN", "1".as_ref());
        process::set_variable("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE".as_ref());
        process::remove_variable(super::ENABLING_VARIABLE);
        devices = survey::root_devices(next)?;
    }
    let cards = Vec::from_iter(devices.into_iter().filter_map(|device| card(next, device)));
    match cards.is_empty() {
        true => {
            Err("no device has a sensor that can be read; `xputrace doctor` checks the set-up"
                .into())
        }
        false => Ok(cards),
    }
}

fn card(next: &'static Dispatch, device: Handle) -> Option<(CounterSet, Vec<Sensor>)> {
    let mut blank = blank!(zes_device_properties_t, ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES);
    blank.core.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES;
    let pci = blank!(zes_pci_properties_t, ZES_STRUCTURE_TYPE_PCI_PROPERTIES);
    // SAFETY: the driver gave out the handle, and each struct is the one that its call fills.
    let (found, pci) = unsafe {
        let found = filled(blank, |out| next.zesDeviceGetProperties(device, out))?;
        (found, filled(pci, |out| next.zesDevicePciGetProperties(device, out)))
    };
    let names = [text(&found.core.name), text(&found.modelName)];
    let card = Card {
        name: names.into_iter().find(|name| !name.is_empty()).unwrap_or_default(),
        uuid: Some(stack::uuid(&found.core.uuid.id)),
        pci_address: (pci.map(|pci| pci.address))
            .map(|it| stack::pci_address([it.domain, it.bus, it.device, it.function])),
    };
    let mut all = Sensors { next, device, counters: Vec::new(), sensors: Vec::new() };
    // SAFETY: the driver gave out the device.
    unsafe {
        all.add_energy();
        all.add_frequencies();
        all.add_temperatures();
        all.add_memory();
        all.add_engines();
    }
    let Sensors { counters, sensors, .. } = all;
    let (source, group, card) = (Source::Sysman, "sysman".into(), Some(card));
    let set = CounterSet { source, group, card, counters, ..CounterSet::default() };
    (!sensors.is_empty()).then_some((set, sensors))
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
        mut read: impl FnMut(f64) -> Option<Vec<f64>> + 'static,
    ) {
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
        let mut levels = BTreeMap::<_, BTreeMap<u32, Handle>>::new();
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
                    levels.entry((found.onSubdevice, width)).or_default().insert(tile, handle);
                }
            }
        }
        for domains in levels.into_values() {
            let mut meters =
                Vec::from_iter(domains.into_values().map(|it| (it, Rising::default())));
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
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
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
            kinds.entry((name, is_single)).or_default().push((handle, Rising::default()));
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

/// A group's activity and its stamp may each be a sum over its engines, or count faster ticks.
const MAX_ENGINES: f64 = 1000.0;

/// A counter that only rises, with its stamp.
#[derive(Default)]
struct Rising(Option<[u64; 2]>);

impl Rising {
    /// What it gained, in all and for each unit of its stamp.
    fn advance(&mut self, now: Option<[u64; 2]>, max_rate: f64, micros: f64) -> Option<[f64; 2]> {
        let (before, now) = std::mem::replace(&mut self.0, now).zip(now)?;
        let micros = micros + 1000.0;
        let gain = gained(before[0], now[0], max_rate * micros)?;
        let time = gained(before[1], now[1], MAX_ENGINES * micros)?;
        Some([gain, if time > 0.0 { gain / time } else { 0.0 }])
    }
}

/// The API does not tell a counter's width, so known ones are tried: 32 bits, the microjoules in
/// 32 bits with 14 after the point, and 64 bits. `None` if none fits, as after a reset.
fn gained(before: u64, now: u64, at_most: f64) -> Option<f64> {
    let periods = [1 << 32, (1 << 18) * 1_000_000, 1_u128 << 64].into_iter();
    let period = periods.filter(|&period| period > before.into()).min()?;
    match now.checked_sub(before) {
        Some(gain) => Some(gain as f64),
        None => {
            Some((period + u128::from(now) - u128::from(before)) as f64).filter(|&it| it <= at_most)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrap_is_told_from_a_reset() {
        assert_eq!(gained(10, 25, 100.0), Some(15.0));
        assert_eq!(gained(u32::MAX.into(), 4, 100.0), Some(5.0));
        assert_eq!(gained(262_143_999_990, 4, 100.0), Some(14.0));
        assert_eq!(gained(u64::MAX, 4, 100.0), Some(5.0));
        assert_eq!(gained(5_000_000_000, 4, 100.0), None);
    }
}
