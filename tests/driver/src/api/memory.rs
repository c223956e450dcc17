//! Allocating, freeing and asking about memory.

use std::sync::Arc;

use ze_sys::*;

use super::device::synchronize_device;
use crate::context::Context;
use crate::device::{Device, roots};
use crate::ffi::*;
use crate::memory::{Allocation, Owner};
use crate::os::PAGE_SIZE;

fn allocate(
    memory_type: ze_memory_type_t,
    context: &Object<Context>,
    device: Option<&Object<Device>>,
    size: usize,
    alignment: usize,
) -> Status<Address> {
    let owner = Owner { memory_type, context: context.share(), device: device.map(Object::share) };
    Ok(Address(Allocation::new(owner, size, alignment)?.address))
}

fn free(address: Address) -> Status {
    let allocation = Allocation::find(address.get()?).filter(|found| found.address == address.0);
    allocation.ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?.free()
}

fn find_live(address: Address) -> Status<Option<Arc<Allocation>>> {
    Ok(Allocation::find(address.get()?).filter(|found| !found.is_freed()))
}

/// Memory is always resident, so only the arguments can be wrong.
fn check_residency(context: Handle<Context>, device: Handle<Device>, address: Address) -> Status {
    context.get().and(device.get())?;
    require(find_live(address)?.is_some(), ZE_RESULT_ERROR_INVALID_ARGUMENT)
}

entry_points!(
    fn zeMemAllocHost(
        context: Handle<Context>,
        desc: In<ze_host_mem_alloc_desc_t>,
        size: usize,
        alignment: usize,
        address: Out<Address>,
    ) -> Status {
        let context = context.get()?;
        desc.get()?;
        address.set_with(|| allocate(ZE_MEMORY_TYPE_HOST, context, None, size, alignment))
    }

    fn zeMemAllocDevice(
        context: Handle<Context>,
        desc: In<ze_device_mem_alloc_desc_t>,
        size: usize,
        alignment: usize,
        device: Handle<Device>,
        address: Out<Address>,
    ) -> Status {
        let (context, device) = (context.get()?, device.get()?);
        desc.get()?;
        address.set_with(|| allocate(ZE_MEMORY_TYPE_DEVICE, context, Some(device), size, alignment))
    }

    fn zeMemAllocShared(
        context: Handle<Context>,
        device_desc: In<ze_device_mem_alloc_desc_t>,
        host_desc: In<ze_host_mem_alloc_desc_t>,
        size: usize,
        alignment: usize,
        device: Handle<Device>,
        address: Out<Address>,
    ) -> Status {
        let (context, device) = (context.get()?, device.optional()?);
        device_desc.get().and(host_desc.get())?;
        address.set_with(|| allocate(ZE_MEMORY_TYPE_SHARED, context, device, size, alignment))
    }

    fn zeMemFree(context: Handle<Context>, address: Address) -> Status {
        context.get()?;
        free(address)
    }

    fn zeMemFreeExt(
        context: Handle<Context>,
        desc: In<ze_memory_free_ext_desc_t>,
        address: Address,
    ) -> Status {
        context.get()?;
        match desc.get()?.freePolicy {
            0 => {}
            ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE => {
                roots().iter().try_for_each(|device| synchronize_device("zeMemFreeExt", device))?;
            }
            _ => return Err(ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION),
        }
        free(address)
    }

    fn zeMemGetAllocProperties(
        context: Handle<Context>,
        address: Address,
        properties: Out<ze_memory_allocation_properties_t>,
        device: Out<Handle<Device>>,
    ) -> Status {
        context.get()?;
        let Some(allocation) = find_live(address)? else {
            device.set_if_wanted(Handle::NULL);
            return properties.describe(Default::default());
        };
        device
            .set_if_wanted(allocation.owner.device.as_deref().map_or(Handle::NULL, Object::handle));
        properties.describe(ze_memory_allocation_properties_t {
            type_: allocation.owner.memory_type,
            id: allocation.id,
            pageSize: PAGE_SIZE as u64,
            ..Default::default()
        })
    }

    fn zeMemGetAddressRange(
        context: Handle<Context>,
        address: Address,
        base: Out<Address>,
        size: Out<usize>,
    ) -> Status {
        context.get()?;
        let allocation = find_live(address)?.ok_or(ZE_RESULT_ERROR_ADDRESS_NOT_FOUND)?;
        base.set_if_wanted(Address(allocation.address));
        size.set_if_wanted(allocation.size);
        Ok(())
    }

    fn zeContextMakeMemoryResident(
        context: Handle<Context>,
        device: Handle<Device>,
        address: Address,
        _size: usize,
    ) -> Status {
        check_residency(context, device, address)
    }

    fn zeContextEvictMemory(
        context: Handle<Context>,
        device: Handle<Device>,
        address: Address,
        _size: usize,
    ) -> Status {
        check_residency(context, device, address)
    }
);
