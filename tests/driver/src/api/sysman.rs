//! A little of system management: identity, memory and frequency. It shares the core handles.

use std::sync::LazyLock;

use ze_sys::*;

use super::device::{NAME, properties};
use super::handles;
use crate::device::{CORE_MHZ, Device, Driver, MEMORY_BYTES, driver, roots};
use crate::ffi::*;
use crate::memory::Allocation;

/// The value of a reading that the device cannot give.
const UNKNOWN: f64 = -1.0;

pub struct MemoryModule {
    device_index: u32,
}

impl Kind for MemoryModule {
    type Opaque = _zes_mem_handle_t;
    const NAME: &str = "memory module";
}

pub struct FrequencyDomain;

impl Kind for FrequencyDomain {
    type Opaque = _zes_freq_handle_t;
    const NAME: &str = "frequency domain";
}

struct Components {
    memory: Ref<MemoryModule>,
    frequency: Ref<FrequencyDomain>,
}

fn components(device: &Device) -> &'static Components {
    static COMPONENTS: LazyLock<Vec<Components>> = LazyLock::new(|| {
        let components = |device: &Ref<Device>| Components {
            memory: Object::new(None, MemoryModule { device_index: device.index }),
            frequency: Object::new(None, FrequencyDomain),
        };
        roots().iter().map(components).collect()
    });
    &COMPONENTS[device.index as usize]
}

entry_points!(
    fn zesInit(flags: zes_init_flags_t) -> Status {
        defined(flags, 0x1)
    }

    fn zesDriverGet(count: Out<u32>, drivers: Out<Handle<Driver>>) -> Status {
        drivers.list(&count, &[driver().handle()])
    }

    fn zesDeviceGet(
        driver: Handle<Driver>,
        count: Out<u32>,
        devices: Out<Handle<Device>>,
    ) -> Status {
        driver.get()?;
        devices.list(&count, &handles(roots()))
    }

    fn zesDeviceGetProperties(device: Handle<Device>, out: Out<zes_device_properties_t>) -> Status {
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
        modules.list(&count, &[components(device.get()?).memory.handle()])
    }

    fn zesMemoryGetState(module: Handle<MemoryModule>, state: Out<zes_mem_state_t>) -> Status {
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
        domains.list(&count, &[components(device.get()?).frequency.handle()])
    }

    fn zesFrequencyGetState(
        domain: Handle<FrequencyDomain>,
        state: Out<zes_freq_state_t>,
    ) -> Status {
        domain.get()?;
        state.describe(zes_freq_state_t {
            currentVoltage: UNKNOWN,
            request: CORE_MHZ.into(),
            tdp: UNKNOWN,
            efficient: UNKNOWN,
            actual: CORE_MHZ.into(),
            ..Default::default()
        })
    }
);
