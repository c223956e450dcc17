//! Devices and their properties.

use ze_sys::*;

use super::{handles, image, mutable, synchronize};
use crate::config::config;
use crate::counter::FOREVER;
use crate::device::*;
use crate::engine::Engine;
use crate::ffi::*;
use crate::npu::{self, is_npu};
use crate::os;

pub const NAME: &str = "xputrace software device";
/// Intel's, because runtimes and tools pass over other vendors' devices.
const VENDOR_ID: u32 = 0x8086;
const DEVICE_ID: u32 = 0xfffe;

/// A bit for the root of each device in a list. An empty list means all.
pub fn root_mask(count: u32, devices: &In<Handle<Device>>) -> Status<u32> {
    let devices = devices.slice(count as usize).map_err(|_| ZE_RESULT_ERROR_INVALID_SIZE)?;
    let none = if devices.is_empty() { u32::MAX } else { 0 };
    devices.iter().try_fold(none, |mask, device| Ok(mask | 1 << device.get()?.index))
}

/// The caller's `stype` decides what `timerResolution` means.
pub fn properties(device: &Device, stype: ze_structure_type_t) -> ze_device_properties_t {
    let config = config();
    let unless = |hidden, value| if hidden { 0 } else { value };
    ze_device_properties_t {
        stype,
        type_: if is_npu() { ZE_DEVICE_TYPE_VPU } else { ZE_DEVICE_TYPE_GPU },
        vendorId: VENDOR_ID,
        deviceId: if is_npu() { npu::DEVICE_ID } else { DEVICE_ID },
        flags: unless(device.tile.is_none(), ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE)
            | unless(!is_npu(), ZE_DEVICE_PROPERTY_FLAG_INTEGRATED),
        subdeviceId: device.tile.unwrap_or(0),
        coreClockRate: CORE_MHZ,
        maxMemAllocSize: MAX_ALLOCATION_BYTES as u64,
        maxHardwareContexts: 1024,
        numThreadsPerEU: 8,
        physicalEUSimdWidth: 16,
        numEUsPerSubslice: 8,
        numSubslicesPerSlice: 4,
        numSlices: device.tile_count(),
        timerResolution: match stype {
            _ if config.hide_resolution => 0,
            ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 => config.clock.hz,
            _ => 1_000_000_000 / config.clock.hz,
        },
        timestampValidBits: unless(config.hide_bits, config.clock.global_bits),
        kernelTimestampValidBits: unless(
            config.hide_bits || !config.kernel_timestamps,
            config.clock.kernel_bits,
        ),
        uuid: ze_device_uuid_t { id: device.uuid() },
        name: c_array(if is_npu() { npu::DEVICE_NAME } else { NAME }),
        ..Default::default()
    }
}

/// Waits for every engine of a device.
pub fn synchronize_device(function: &str, device: &Device) -> Status {
    let engines = Engine::all_on(device);
    synchronize(function, FOREVER, |timeout| engines.iter().all(|engine| engine.wait_idle(timeout)))
}

entry_points!(
    fn zeDeviceGet(
        driver: Handle<Driver>,
        count: Out<u32>,
        devices: Out<Handle<Device>>,
    ) -> Status {
        driver.get()?;
        devices.list(&count, &handles(roots()))
    }

    fn zeDeviceGetSubDevices(
        device: Handle<Device>,
        count: Out<u32>,
        tiles: Out<Handle<Device>>,
    ) -> Status {
        tiles.list(&count, &handles(&device.get()?.tiles))
    }

    fn zeDeviceGetRootDevice(device: Handle<Device>, root: Out<Handle<Device>>) -> Status {
        let device = device.get()?;
        root.set(device.tile.map_or(Handle::NULL, |_| roots()[device.index as usize].handle()))
    }

    fn zeDeviceGetProperties(device: Handle<Device>, out: Out<ze_device_properties_t>) -> Status {
        out.describe(properties(device.get()?, out.get()?.stype))?;
        out.describe_extension(ze_mutable_command_list_exp_properties_t {
            mutableCommandFlags: mutable::SUPPORTED,
            ..Default::default()
        })?;
        out.describe_extension(ze_record_replay_graph_ext_properties_t {
            graphFlags: ZE_RECORD_REPLAY_GRAPH_EXT_FLAG_IMMUTABLE_GRAPH
                | ZE_RECORD_REPLAY_GRAPH_EXT_FLAG_SUBGRAPHS
                | ZE_RECORD_REPLAY_GRAPH_EXT_FLAG_APPEND_COMMANDLIST,
            ..Default::default()
        })?;
        let both_domains = ZE_EVENT_QUERY_KERNEL_TIMESTAMPS_EXT_FLAG_KERNEL
            | ZE_EVENT_QUERY_KERNEL_TIMESTAMPS_EXT_FLAG_SYNCHRONIZED;
        out.describe_extension(ze_event_query_kernel_timestamps_ext_properties_t {
            flags: if config().kernel_timestamps { both_domains } else { 0 },
            ..Default::default()
        })
    }

    fn zeDeviceGetComputeProperties(
        device: Handle<Device>,
        properties: Out<ze_device_compute_properties_t>,
    ) -> Status {
        device.get()?;
        properties.describe(ze_device_compute_properties_t {
            maxTotalGroupSize: MAX_GROUP_SIZE,
            maxGroupSizeX: MAX_GROUP_SIZE,
            maxGroupSizeY: MAX_GROUP_SIZE,
            maxGroupSizeZ: MAX_GROUP_SIZE,
            maxGroupCountX: u32::MAX,
            maxGroupCountY: u32::MAX,
            maxGroupCountZ: u32::MAX,
            maxSharedLocalMemory: 64 << 10,
            numSubGroupSizes: 3,
            subGroupSizes: [8, 16, 32, 0, 0, 0, 0, 0],
            ..Default::default()
        })
    }

    fn zeDeviceGetModuleProperties(
        device: Handle<Device>,
        properties: Out<ze_device_module_properties_t>,
    ) -> Status {
        device.get()?;
        properties.describe(ze_device_module_properties_t {
            fp32flags: ZE_DEVICE_FP_FLAG_DENORM
                | ZE_DEVICE_FP_FLAG_INF_NAN
                | ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST,
            maxArgumentsSize: 2048,
            ..Default::default()
        })
    }

    fn zeDeviceGetCommandQueueGroupProperties(
        device: Handle<Device>,
        count: Out<u32>,
        groups: Out<ze_command_queue_group_properties_t>,
    ) -> Status {
        device.get()?;
        let group = |flags| ze_command_queue_group_properties_t {
            flags: flags | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY,
            maxMemoryFillPatternSize: MAX_FILL_PATTERN_BYTES,
            numQueues: QUEUES_PER_GROUP,
            ..Default::default()
        };
        let compute = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE
            | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COOPERATIVE_KERNELS;
        groups.describe_list(&count, &[group(compute), group(0)])
    }

    fn zeDeviceGetMemoryProperties(
        device: Handle<Device>,
        count: Out<u32>,
        memories: Out<ze_device_memory_properties_t>,
    ) -> Status {
        device.get()?;
        let memory = ze_device_memory_properties_t {
            maxClockRate: CORE_MHZ,
            maxBusWidth: 64,
            totalSize: MEMORY_BYTES,
            name: c_array("DDR"),
            ..Default::default()
        };
        memories.describe_list(&count, &[memory])
    }

    fn zeDeviceGetMemoryAccessProperties(
        device: Handle<Device>,
        properties: Out<ze_device_memory_access_properties_t>,
    ) -> Status {
        device.get()?;
        properties.describe(ze_device_memory_access_properties_t {
            hostAllocCapabilities: ZE_MEMORY_ACCESS_CAP_FLAG_RW,
            deviceAllocCapabilities: ZE_MEMORY_ACCESS_CAP_FLAG_RW,
            sharedSingleDeviceAllocCapabilities: ZE_MEMORY_ACCESS_CAP_FLAG_RW,
            sharedCrossDeviceAllocCapabilities: ZE_MEMORY_ACCESS_CAP_FLAG_RW,
            ..Default::default()
        })
    }

    fn zeDeviceGetCacheProperties(
        device: Handle<Device>,
        count: Out<u32>,
        caches: Out<ze_device_cache_properties_t>,
    ) -> Status {
        device.get()?;
        let cache = ze_device_cache_properties_t { cacheSize: 4 << 20, ..Default::default() };
        caches.describe_list(&count, &[cache])
    }

    fn zeDeviceGetImageProperties(
        device: Handle<Device>,
        properties: Out<ze_device_image_properties_t>,
    ) -> Status {
        device.get()?;
        properties.describe(ze_device_image_properties_t {
            maxImageDims1D: image::MAX_LENGTH,
            maxImageDims2D: image::MAX_LENGTH,
            maxImageDims3D: image::MAX_LENGTH,
            maxImageBufferSize: image::MAX_LENGTH.into(),
            maxImageArraySlices: image::MAX_LENGTH,
            ..Default::default()
        })
    }

    fn zeDeviceGetExternalMemoryProperties(
        device: Handle<Device>,
        properties: Out<ze_device_external_memory_properties_t>,
    ) -> Status {
        device.get()?;
        properties.describe(Default::default())
    }

    fn zeDeviceGetP2PProperties(
        device: Handle<Device>,
        peer: Handle<Device>,
        properties: Out<ze_device_p2p_properties_t>,
    ) -> Status {
        device.get().and(peer.get())?;
        properties.describe(ze_device_p2p_properties_t {
            flags: ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS,
            ..Default::default()
        })
    }

    fn zeDeviceCanAccessPeer(
        device: Handle<Device>,
        peer: Handle<Device>,
        can_access: Out<ze_bool_t>,
    ) -> Status {
        device.get().and(peer.get())?;
        can_access.set(true.into())
    }

    fn zeDevicePciGetPropertiesExt(
        device: Handle<Device>,
        properties: Out<ze_pci_ext_properties_t>,
    ) -> Status {
        properties.describe(ze_pci_ext_properties_t {
            address: device.get()?.pci_address(),
            maxSpeed: ze_pci_speed_ext_t { genVersion: -1, width: -1, maxBandwidth: -1 },
            ..Default::default()
        })
    }

    fn zeDeviceGetStatus(device: Handle<Device>) -> Status {
        device.get().map(drop)
    }

    fn zeDeviceGetGlobalTimestamps(
        device: Handle<Device>,
        host_ns: Out<u64>,
        tick: Out<u64>,
    ) -> Status {
        let now = os::now_ns();
        tick.set(device.get()?.clock.global_stamp(now))?;
        host_ns.set(now)
    }

    fn zeDeviceSynchronize(device: Handle<Device>) -> Status {
        synchronize_device("zeDeviceSynchronize", device.get()?)
    }
);
