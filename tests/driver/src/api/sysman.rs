//! System management. It shares the core handles.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ze_sys::*;

use super::device::{NAME, properties};
use super::handles;
use crate::config::config;
use crate::device::{CORE_MHZ, Device, Driver, MEMORY_BYTES, driver, roots};
use crate::ffi::*;
use crate::memory::Allocation;
use crate::sensors::*;

/// The value of a reading that the device cannot give.
const UNKNOWN: f64 = -1.0;

const CELSIUS: f64 = 55.0;

fn initialized() -> Status {
    require(IS_INITIALIZED.load(Relaxed), ZE_RESULT_ERROR_UNINITIALIZED)
}

/// A core handle serves too, after either way of initialising.
fn parts(device: Handle<Device>) -> Status<&'static Components> {
    if !IS_INITIALIZED_BY_CORE.load(Relaxed) {
        initialized()?;
    }
    Ok(components(device.get()?.index))
}

entry_points!(
    fn zesInit(flags: zes_init_flags_t) -> Status {
        defined(flags, 0x1).map(|()| IS_INITIALIZED.store(true, Relaxed))
    }

    fn zesDriverGet(count: Out<u32>, drivers: Out<Handle<Driver>>) -> Status {
        initialized()?;
        drivers.list(&count, &[driver().handle()])
    }

    fn zesDeviceGet(
        driver: Handle<Driver>,
        count: Out<u32>,
        devices: Out<Handle<Device>>,
    ) -> Status {
        initialized()?;
        driver.get()?;
        devices.list(&count, &handles(roots()))
    }

    fn zesDeviceGetProperties(device: Handle<Device>, out: Out<zes_device_properties_t>) -> Status {
        parts(device)?;
        let device = device.get()?;
        out.describe(zes_device_properties_t {
            core: properties(device, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES),
            numSubdevices: device.tiles.len() as u32,
            serialNumber: c_array("unknown"),
            boardNumber: c_array("unknown"),
            brandName: c_array("xputrace"),
            modelName: c_array(NAME),
            vendorName: c_array("xputrace"),
            driverVersion: c_array(env!("CARGO_PKG_VERSION")),
            ..Default::default()
        })
    }

    fn zesDevicePciGetProperties(
        device: Handle<Device>,
        properties: Out<zes_pci_properties_t>,
    ) -> Status {
        let ze_pci_address_ext_t { domain, bus, device, function } = device.get()?.pci_address();
        properties.describe(zes_pci_properties_t {
            address: zes_pci_address_t { domain, bus, device, function },
            maxSpeed: zes_pci_speed_t { gen_: -1, width: -1, maxBandwidth: -1 },
            ..Default::default()
        })
    }

    fn zesDeviceEnumMemoryModules(
        device: Handle<Device>,
        count: Out<u32>,
        modules: Out<Handle<MemoryModule>>,
    ) -> Status {
        modules.list(&count, &handles(&parts(device)?.memory))
    }

    fn zesMemoryGetState(module: Handle<MemoryModule>, state: Out<zes_mem_state_t>) -> Status {
        static READINGS: AtomicU64 = AtomicU64::new(0);
        if config().sensors.hang_after.is_some_and(|most| READINGS.fetch_add(1, Relaxed) >= most) {
            std::thread::sleep(Duration::MAX);
        }
        let index = module.get()?.device_index;
        let held = Allocation::live(|owner| {
            owner.device.as_ref().is_some_and(|device| device.index == index)
        });
        state.describe(zes_mem_state_t {
            health: ZES_MEM_HEALTH_OK,
            free: MEMORY_BYTES
                .saturating_sub(held.iter().map(|allocation| allocation.size as u64).sum()),
            size: MEMORY_BYTES,
            ..Default::default()
        })
    }

    fn zesDeviceEnumFrequencyDomains(
        device: Handle<Device>,
        count: Out<u32>,
        domains: Out<Handle<FrequencyDomain>>,
    ) -> Status {
        domains.list(&count, &handles(&parts(device)?.frequencies))
    }

    fn zesFrequencyGetState(
        domain: Handle<FrequencyDomain>,
        state: Out<zes_freq_state_t>,
    ) -> Status {
        domain.get()?;
        let reasons = config().sensors.throttle_reasons;
        state.describe(zes_freq_state_t {
            currentVoltage: UNKNOWN,
            request: CORE_MHZ.into(),
            tdp: UNKNOWN,
            efficient: UNKNOWN,
            actual: (if reasons == 0 { CORE_MHZ } else { CORE_MHZ / 2 }).into(),
            throttleReasons: reasons,
            ..Default::default()
        })
    }

    fn zesFrequencyGetProperties(
        domain: Handle<FrequencyDomain>,
        out: Out<zes_freq_properties_t>,
    ) -> Status {
        let tile = domain.get()?.tile;
        out.describe(zes_freq_properties_t {
            type_: ZES_FREQ_DOMAIN_GPU,
            onSubdevice: tile.is_some().into(),
            subdeviceId: tile.unwrap_or(0),
            max: CORE_MHZ.into(),
            ..Default::default()
        })
    }

    fn zesDeviceEnumPowerDomains(
        device: Handle<Device>,
        count: Out<u32>,
        domains: Out<Handle<PowerDomain>>,
    ) -> Status {
        domains.list(&count, &handles(&parts(device)?.power))
    }

    fn zesPowerGetProperties(
        power: Handle<PowerDomain>,
        out: Out<zes_power_properties_t>,
    ) -> Status {
        let power = power.get()?;
        out.describe(zes_power_properties_t {
            onSubdevice: power.tile.is_some().into(),
            subdeviceId: power.tile.unwrap_or(0),
            ..Default::default()
        })?;
        out.describe_extension(zes_power_ext_properties_t {
            domain: power.domain,
            ..Default::default()
        })
    }

    fn zesPowerGetEnergyCounter(
        power: Handle<PowerDomain>,
        out: Out<zes_power_energy_counter_t>,
    ) -> Status {
        let (energy, timestamp) = count(config().sensors.watts, power.get()?.percent);
        out.set(zes_power_energy_counter_t { energy, timestamp })
    }

    fn zesDeviceEnumTemperatureSensors(
        device: Handle<Device>,
        count: Out<u32>,
        sensors: Out<Handle<Thermometer>>,
    ) -> Status {
        sensors.list(&count, &handles(&parts(device)?.thermometers))
    }

    fn zesTemperatureGetProperties(
        sensor: Handle<Thermometer>,
        out: Out<zes_temp_properties_t>,
    ) -> Status {
        sensor.get()?;
        out.describe(zes_temp_properties_t { type_: ZES_TEMP_SENSORS_GPU, ..Default::default() })
    }

    fn zesTemperatureGetState(sensor: Handle<Thermometer>, celsius: Out<f64>) -> Status {
        sensor.get()?;
        celsius.set(CELSIUS)
    }

    fn zesDeviceEnumEngineGroups(
        device: Handle<Device>,
        count: Out<u32>,
        engines: Out<Handle<EngineGroup>>,
    ) -> Status {
        engines.list(&count, &handles(&parts(device)?.engines))
    }

    fn zesEngineGetProperties(
        engine: Handle<EngineGroup>,
        out: Out<zes_engine_properties_t>,
    ) -> Status {
        out.describe(zes_engine_properties_t { type_: engine.get()?.kind, ..Default::default() })
    }

    fn zesEngineGetActivity(engine: Handle<EngineGroup>, out: Out<zes_engine_stats_t>) -> Status {
        engine.get()?;
        let (active, timestamp) = count(1, config().sensors.load_percent);
        out.set(zes_engine_stats_t { activeTime: active, timestamp })
    }

    fn zesMemoryGetProperties(
        module: Handle<MemoryModule>,
        out: Out<zes_mem_properties_t>,
    ) -> Status {
        module.get()?;
        out.describe(zes_mem_properties_t {
            location: ZES_MEM_LOC_DEVICE,
            physicalSize: MEMORY_BYTES,
            ..Default::default()
        })
    }
);
