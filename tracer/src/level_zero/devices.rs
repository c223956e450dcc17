//! Notes Level Zero's devices and loader, and reads the devices' clocks.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::time::{Duration, Instant};

use xputrace_format::note::{self, Loader, Note};
use xputrace_format::{ClockSync, DeviceId, DeviceRecord, DeviceTicks, HostNanos};
use ze_sys::*;

use super::{State, lock, with_state};
use crate::arrays::{returned, text};
use crate::os::clock;
use crate::recorder::{record_device, record_note};
use crate::timing::Timing;
use crate::ze::ok;
use crate::{Dispatch, Handle, stack};

const SYNC_PERIOD: Duration = Duration::from_millis(20);

pub(super) struct Device {
    pub id: DeviceId,
    pub driver: Handle,
    /// Its events can carry kernel timestamps.
    pub can_stamp: bool,
    /// For each queue group, whether it runs kernels.
    computes: Vec<bool>,
    next: &'static Dispatch,
    last_sync: Option<Instant>,
    /// Work has been submitted or collected since then.
    needs_sync: bool,
}

impl Device {
    pub fn computes(&self, ordinal: u32) -> bool {
        self.computes.get(ordinal as usize) == Some(&true)
    }
}

pub fn note_loader(next: &Dispatch) {
    /// The loader's `zel_component_version_t`.
    #[derive(Clone)]
    #[repr(C)]
    struct Component {
        name: [c_char; 64],
        specification: u32,
        version: [i32; 3],
    }
    type GetVersions = unsafe extern "C" fn(*mut usize, *mut Component) -> u32;

    if with_state(|state, _| Some(std::mem::replace(&mut state.has_noted_loader, true)))
        != Some(false)
    {
        return;
    }
    let Some(function) = next.find(c"zelLoaderGetVersions") else {
        return;
    };
    with_state(|_, _| {
        let mut count = 0;
        // SAFETY: the loader's header gives this signature, and the array has `count` elements.
        let components = unsafe {
            let get = std::mem::transmute::<*mut c_void, GetVersions>(function.as_ptr());
            ok(get(&mut count, std::ptr::null_mut()))?;
            let mut components =
                vec![Component { name: [0; 64], specification: 0, version: [0; 3] }; count];
            ok(get(&mut count, components.as_mut_ptr()))?;
            components
        };
        for Component { name, version: [major, minor, patch], .. } in components {
            let (name, version) =
                (format!("Level Zero {}", text(&name)), format!("{major}.{minor}.{patch}"));
            record_note(&Note::Loader(Loader { name, version }));
        }
        Some(())
    });
}

/// The program has listed the devices of `driver`, or the tiles of `parent`.
pub unsafe fn found(
    next: &'static Dispatch,
    driver: Handle,
    parent: Handle,
    devices: *const Handle,
    capacity: u64,
    count: *const u32,
) {
    with_state(|state, timing| {
        let parent = state.devices.get(&parent).map(|parent| (parent.id, parent.driver));
        let driver = parent.map_or(driver, |(_, driver)| driver);
        // SAFETY: the call succeeded, and filled as many as it had room for.
        for &handle in unsafe { returned(devices, capacity as u32, count) } {
            let describe = || describe(timing, next, driver, handle, parent.map(|(id, _)| id));
            state.devices.entry(handle).or_insert_with(describe);
        }
        Some(())
    });
}

impl State {
    pub(super) fn note_busy_devices(&mut self) {
        for queue in self.queues.values_mut() {
            let was_busy = queue.take_was_busy();
            self.devices.entry(queue.device).and_modify(|device| device.needs_sync |= was_busy);
        }
    }

    /// The driver must have vouched for `handle`.
    pub(super) fn device(
        &mut self,
        timing: &Timing,
        next: &'static Dispatch,
        handle: Handle,
    ) -> &mut Device {
        self.devices
            .entry(handle)
            .or_insert_with(|| describe(timing, next, Handle::NULL, handle, None))
    }
}

fn extension_versions(next: &Dispatch, driver: Handle) -> Option<BTreeMap<String, String>> {
    let (driver, mut count) = (driver.non_null()?, 0);
    // SAFETY: the handle is valid, and the array has room for `count`.
    let found = unsafe {
        ok(next.zeDriverGetExtensionProperties(driver, &mut count, std::ptr::null_mut()))?;
        count = count.min(256);
        let mut found = vec![ze_driver_extension_properties_t::default(); count as usize];
        ok(next.zeDriverGetExtensionProperties(driver, &mut count, found.as_mut_ptr().cast()))?;
        found
    };
    let version = |version: u32| format!("{}.{}", version >> 16, version & 0xffff);
    Some(
        found.iter().take(count as usize).map(|it| (text(&it.name), version(it.version))).collect(),
    )
}

fn describe(
    timing: &Timing,
    next: &'static Dispatch,
    driver: Handle,
    handle: Handle,
    parent: Option<DeviceId>,
) -> Device {
    // Under this type the resolution is in ticks per second. Under the older one it is rounded to
    // whole nanoseconds, which is off by 0.16% at 19.2 MHz.
    let mut properties = ze_device_properties_t {
        stype: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2,
        ..Default::default()
    };
    let mut pci = ze_pci_ext_properties_t {
        stype: ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES,
        ..Default::default()
    };
    let mut of_driver =
        ze_driver_properties_t { stype: ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES, ..Default::default() };
    let group = ze_command_queue_group_properties_t {
        stype: ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES,
        ..Default::default()
    };
    let (mut api_version, mut group_count) = (0, 0);
    // SAFETY: the handles are valid, and each pointer leads to what its call fills.
    let (has_properties, has_pci, groups) = unsafe {
        if driver != Handle::NULL {
            next.zeDriverGetProperties(driver, (&raw mut of_driver).cast());
            next.zeDriverGetApiVersion(driver, &mut api_version);
        }
        next.zeDeviceGetCommandQueueGroupProperties(handle, &mut group_count, std::ptr::null_mut());
        let mut groups = vec![group; group_count.min(256) as usize];
        group_count = groups.len() as u32;
        next.zeDeviceGetCommandQueueGroupProperties(
            handle,
            &mut group_count,
            groups.as_mut_ptr().cast(),
        );
        let has_properties = ok(next.zeDeviceGetProperties(handle, (&raw mut properties).cast()));
        (
            has_properties,
            ok(next.zeDevicePciGetPropertiesExt(handle, (&raw mut pci).cast())),
            groups,
        )
    };
    let (ticks_per_second, address) = (ticks_per_second(properties.timerResolution), pci.address);
    let id = timing.add_device(note::Device {
        api: "Level Zero".to_owned(),
        name: text(&properties.name),
        uuid: has_properties.map(|()| stack::uuid(&properties.uuid.id)),
        pci_address: has_pci.map(|()| {
            stack::pci_address([address.domain, address.bus, address.device, address.function])
        }),
        driver_version: driver_version(of_driver.driverVersion),
        platform: format!("Level Zero {}.{}", api_version >> 16, api_version & 0xffff),
        extensions: extension_versions(next, driver).unwrap_or_default(),
        parent,
        ticks_per_second,
        valid_bits: valid_bits(properties.timestampValidBits, properties.kernelTimestampValidBits),
        ..Default::default()
    });
    // An NPU gives a width for global timestamps alone.
    let lacks_stamps = properties.type_ == ZE_DEVICE_TYPE_VPU
        || properties.kernelTimestampValidBits == 0 && properties.timestampValidBits > 0;
    Device {
        id,
        driver,
        can_stamp: ticks_per_second > 0 && !lacks_stamps,
        computes: groups
            .iter()
            .map(|group| group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0)
            .collect(),
        next,
        last_sync: None,
        needs_sync: false,
    }
}

/// A driver older than 1.2 answers in nanoseconds per tick whatever it is asked.
fn ticks_per_second(resolution: u64) -> u64 {
    if resolution < 10_000 {
        1_000_000_000_u64.checked_div(resolution).unwrap_or(0)
    } else {
        resolution
    }
}

/// Kernel stamps are compared with global ones, so the narrower counts. A driver that reports no
/// width is taken to have the narrowest known.
fn valid_bits(global: u32, kernel: u32) -> u32 {
    [global, kernel]
        .map(|bits| if bits == 0 { 32 } else { bits.min(64) })
        .into_iter()
        .min()
        .unwrap_or(32)
}

/// The specification leaves the packing to the driver, so the number is given as well.
fn driver_version(version: u32) -> String {
    match version {
        0 => String::new(),
        _ => format!(
            "{}.{}.{} ({version:#x})",
            version >> 24,
            version >> 16 & 0xff,
            version & 0xffff
        ),
    }
}

/// Pairs each busy device's clock with the host's, if that is due or `at_once`.
pub(crate) fn synchronise_clocks(timing: &Timing, at_once: bool) {
    let mut due = Vec::new();
    if let Some(mut state) = lock(timing) {
        state.note_busy_devices();
        for (&handle, device) in &mut state.devices {
            let is_due = at_once || device.last_sync.is_none_or(|at| at.elapsed() >= SYNC_PERIOD);
            if device.needs_sync && device.can_stamp && is_due {
                (device.needs_sync, device.last_sync) = (false, Some(Instant::now()));
                due.push((handle, device.id, device.next));
            }
        }
    }
    // The call may go to the kernel, so it is made without the lock.
    due.into_iter().for_each(|(handle, device, next)| read_clock(next, handle, device));
}

pub(crate) fn read_clock(next: &Dispatch, handle: Handle, device: DeviceId) {
    let (mut host, mut ticks, before) = (0, 0, clock::now());
    // SAFETY: a device is never destroyed, and both pointers are valid to write.
    if ok(unsafe { next.zeDeviceGetGlobalTimestamps(handle, &mut host, &mut ticks) }).is_some() {
        let (ticks, driver_host_time) = (DeviceTicks(ticks), HostNanos(host));
        record_device(&DeviceRecord::ClockSync(ClockSync {
            device,
            ticks,
            before,
            after: clock::now(),
            driver_host_time,
        }));
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Identity {
    pub id: DeviceId,
    /// Null if we did not see the device being listed.
    pub driver: Handle,
    pub can_stamp: bool,
}

/// The driver must have vouched for `device`.
pub(crate) fn identity(next: &'static Dispatch, device: Handle) -> Option<Identity> {
    with_state(|state, timing| {
        let &mut Device { id, driver, can_stamp, .. } = state.device(timing, next, device);
        Some(Identity { id, driver, can_stamp })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_meanings_of_the_timer_resolution_give_a_rate() {
        assert_eq!([19_200_000, 80, 0].map(ticks_per_second), [19_200_000, 12_500_000, 0]);
    }

    #[test]
    fn the_narrower_counter_decides_the_valid_bits() {
        assert_eq!(
            [(36, 32), (64, 64), (0, 0), (64, 0)].map(|(a, b)| valid_bits(a, b)),
            [32, 64, 32, 32]
        );
    }
}
