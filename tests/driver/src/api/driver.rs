//! Start-up, the driver's properties and extensions, contexts, and the `zer` functions.

use std::ffi::{CStr, c_char};

use ze_sys::*;

use super::event::zexCounterBasedEventCreate2;
use crate::config::config;
use crate::context::{Context, default_context};
use crate::device::{Device, Driver, driver, driver_uuid, roots};
use crate::ffi::*;
use crate::memory::Allocation;
use crate::npu::{self, is_npu};
use crate::truth::Rule;

/// 1.0.1 in Intel's encoding: a byte each for major and minor, then the build.
const DRIVER_VERSION: u32 = 0x0100_0001;

/// Failures carry no text beyond their result.
const NO_DESCRIPTION: &CStr = c"";

fn extensions() -> Vec<ze_driver_extension_properties_t> {
    let mut extensions: Vec<(&[u8], u32)> = vec![
        (ZE_COMMAND_LIST_CLONE_EXP_NAME, 0),
        (ZE_EVENT_POOL_COUNTER_BASED_EXP_NAME, 0),
        (ZE_EVENT_QUERY_KERNEL_TIMESTAMPS_EXT_NAME, 0),
        (ZE_EVENT_QUERY_TIMESTAMPS_EXP_NAME, 0),
        (ZE_GET_KERNEL_BINARY_EXP_NAME, 0),
        (ZE_GLOBAL_OFFSET_EXP_NAME, 0),
        (ZE_IMAGE_COPY_EXT_NAME, 0),
        (ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_NAME, 0),
        (ZE_MEMORY_FREE_POLICIES_EXT_NAME, 0),
        (ZE_MUTABLE_COMMAND_LIST_EXP_NAME, 1),
        (ZE_PCI_PROPERTIES_EXT_NAME, 0),
        (ZE_RECORD_REPLAY_GRAPH_EXT_NAME, 0),
        (b"ZEX_counter_based_event", 0),
    ];
    let of_npu = if is_npu() { npu::extensions() } else { Vec::new() };
    if is_npu() {
        extensions = of_npu.iter().map(|(name, minor)| (&name[..], *minor)).collect();
    }
    if config().ddi_handles {
        extensions.push((ZE_DRIVER_DDI_HANDLES_EXT_NAME, 1));
    }
    let describe = |(name, minor)| ze_driver_extension_properties_t {
        name: c_array(name),
        version: ZE_API_VERSION_1_0 + minor,
    };
    extensions.into_iter().map(describe).collect()
}

fn create_context(desc: &In<ze_context_desc_t>, context: &Out<Handle<Context>>) -> Status {
    defined(desc.get()?.flags, ZE_CONTEXT_FLAG_TBD)?;
    context.set_with(|| Ok(Handle::give(Object::new(None, Context))))
}

fn enable_tools() -> Status {
    crate::sensors::enable_if_wanted();
    crate::meter::enable_if_wanted()
}

entry_points!(
    fn zeInit(flags: ze_init_flags_t) -> Status {
        defined(flags, 0x3)?;
        let other = if is_npu() { ZE_INIT_FLAG_GPU_ONLY } else { ZE_INIT_FLAG_VPU_ONLY };
        require(flags != other, ZE_RESULT_ERROR_UNINITIALIZED)?;
        enable_tools()
    }

    fn zeInitDrivers(
        count: Out<u32>,
        drivers: Out<Handle<Driver>>,
        desc: In<ze_init_driver_type_desc_t>,
    ) -> Status {
        let flags = desc.get()?.flags;
        require(flags != 0, ZE_RESULT_ERROR_INVALID_ENUMERATION)?;
        let own =
            if is_npu() { ZE_INIT_DRIVER_TYPE_FLAG_NPU } else { ZE_INIT_DRIVER_TYPE_FLAG_GPU };
        let wanted = (flags & own != 0).then(|| driver().handle());
        wanted.map_or(Ok(()), |_| enable_tools())?;
        drivers.list(&count, wanted.as_slice())
    }

    fn zeDriverGet(count: Out<u32>, drivers: Out<Handle<Driver>>) -> Status {
        drivers.list(&count, &[driver().handle()])
    }

    fn zeDriverGetApiVersion(driver: Handle<Driver>, version: Out<ze_api_version_t>) -> Status {
        driver.get()?;
        version.set(config().api_version)
    }

    fn zeDriverGetProperties(
        driver: Handle<Driver>,
        properties: Out<ze_driver_properties_t>,
    ) -> Status {
        driver.get()?;
        properties.describe(ze_driver_properties_t {
            uuid: ze_driver_uuid_t { id: driver_uuid() },
            driverVersion: DRIVER_VERSION,
            ..Default::default()
        })?;
        let supported = ZE_DRIVER_DDI_HANDLE_EXT_FLAG_DDI_HANDLE_EXT_SUPPORTED;
        properties.describe_extension(ze_driver_ddi_handles_ext_properties_t {
            flags: if config().ddi_handles { supported } else { 0 },
            ..Default::default()
        })
    }

    fn zeDriverGetIpcProperties(
        driver: Handle<Driver>,
        properties: Out<ze_driver_ipc_properties_t>,
    ) -> Status {
        driver.get()?;
        properties.describe(ze_driver_ipc_properties_t {
            flags: ZE_IPC_PROPERTY_FLAG_EVENT_POOL,
            ..Default::default()
        })
    }

    fn zeDriverGetExtensionProperties(
        driver: Handle<Driver>,
        count: Out<u32>,
        properties: Out<ze_driver_extension_properties_t>,
    ) -> Status {
        driver.get()?;
        properties.list(&count, &extensions())
    }

    fn zeDriverGetExtensionFunctionAddress(
        driver: Handle<Driver>,
        name: In<c_char>,
        function: Out<Address>,
    ) -> Status {
        driver.get()?;
        if is_npu() {
            return function.set_with(|| npu::find_table(name.text()?));
        }
        let name = name.text()?.to_string_lossy();
        function.set_with(|| {
            let is_known = name == "zexCounterBasedEventCreate2" && !config().is_missing(&name);
            require(is_known, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
            Ok(Address(zexCounterBasedEventCreate2 as usize))
        })
    }

    fn zeDriverGetLastErrorDescription(driver: Handle<Driver>, text: Out<*const c_char>) -> Status {
        driver.get()?;
        text.set(NO_DESCRIPTION.as_ptr())
    }

    fn zeDriverGetDefaultContext(driver: Handle<Driver>) -> Status<Handle<Context>> {
        driver.get()?;
        Ok(default_context().handle())
    }

    fn zeContextCreate(
        driver: Handle<Driver>,
        desc: In<ze_context_desc_t>,
        context: Out<Handle<Context>>,
    ) -> Status {
        driver.get()?;
        create_context(&desc, &context)
    }

    fn zeContextCreateEx(
        driver: Handle<Driver>,
        desc: In<ze_context_desc_t>,
        device_count: u32,
        devices: In<Handle<Device>>,
        context: Out<Handle<Context>>,
    ) -> Status {
        driver.get()?;
        super::device::root_mask(device_count, &devices)?;
        create_context(&desc, &context)
    }

    fn zeContextDestroy(context: Handle<Context>) -> Status {
        require(!context.get()?.is(default_context()), ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        let context = context.destroy()?;
        let leaked = Allocation::live(|owner| owner.context.is(&context));
        if let count @ 1.. = leaked.len() {
            Rule::Leak
                .broken(format_args!("{context} is destroyed with {count} live allocation(s)"));
        }
        leaked.iter().try_for_each(|allocation| allocation.free())
    }

    fn zeContextGetStatus(context: Handle<Context>) -> Status {
        context.get().map(drop)
    }

    fn zerGetLastErrorDescription(text: Out<*const c_char>) -> Status {
        text.set(NO_DESCRIPTION.as_ptr())
    }

    fn zerTranslateDeviceHandleToIdentifier(device: Handle<Device>) -> Status<u32> {
        let device = device.get()?;
        require(device.tile.is_none(), ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        Ok(device.index)
    }

    fn zerTranslateIdentifierToDeviceHandle(identifier: u32) -> Status<Handle<Device>> {
        let device = roots().get(identifier as usize).ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        Ok(device.handle())
    }

    fn zerGetDefaultContext() -> Status<Handle<Context>> {
        Ok(default_context().handle())
    }
);
