//! Event pools and events, from the host's side.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use ze_sys::*;

use super::device::root_mask;
use super::synchronize;
use crate::context::Context;
use crate::device::{Device, require_kernel_timestamps};
use crate::event::{Event, Interval, Packet, Pool, Timestamps, with_default_list_type};
use crate::ffi::*;
use crate::truth::Rule;
use crate::{graph, lock};

const ALL_SCOPES: ze_event_scope_flags_t = 0x7;

type IpcKey = [std::ffi::c_char; ZE_MAX_IPC_HANDLE_SIZE as usize];

/// Pools that have an IPC handle, by its bytes.
static EXPORTED: Mutex<BTreeMap<IpcKey, Weak<Object<Pool>>>> = Mutex::new(BTreeMap::new());

fn ipc_key(pool: &Object<Pool>) -> IpcKey {
    c_array(format!("{} {pool}", std::process::id()))
}

fn exported_pool(handle: &ze_ipc_event_pool_handle_t) -> Status<Ref<Pool>> {
    lock(&EXPORTED)
        .get(&handle.data)
        .and_then(Weak::upgrade)
        .ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)
}

fn has_both(flags: u32, first: u32, second: u32) -> bool {
    flags & first != 0 && flags & second != 0
}

fn create_counter_based(
    context: Handle<Context>,
    device: Handle<Device>,
    desc: In<ze_event_counter_based_desc_t>,
    event: Out<Handle<Event>>,
) -> Status {
    let context = context.get()?;
    device.get()?;
    // Extensions ask for external counters or interrupts, which this device lacks.
    require(desc.chain().next().is_none(), ZE_RESULT_ERROR_UNSUPPORTED_FEATURE)?;
    let desc = desc.get()?;
    defined(desc.flags, 0x7f)?;
    defined(desc.signal | desc.wait, ALL_SCOPES)?;
    let (on_device, on_host) =
        (ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP, ZE_EVENT_COUNTER_BASED_FLAG_HOST_TIMESTAMP);
    let conflicts = has_both(desc.flags, on_device, on_host)
        || has_both(desc.flags, on_device | on_host, ZE_EVENT_COUNTER_BASED_FLAG_IPC);
    require(!conflicts, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
    event.set_with(|| Ok(Handle::create(context, Event::counter_based(desc))))
}

fn change_from_host(event: &Object<Event>, verb: &str, change: fn(&Packet)) -> Status {
    if event.is_counter_based() {
        Rule::CounterBasedEvent.broken(format_args!("the host {verb} {event}"));
        return Err(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
    }
    event.with_packet(change);
    Ok(())
}

fn with_stamps(event: &Object<Event>, query: impl FnOnce(&Packet) -> Status) -> Status {
    require_kernel_timestamps()?;
    event.report_if_untimed();
    event.with_packet(query)
}

/// The context is never switched out, so its stamps equal the global ones.
fn device_result(packet: &Packet, interval: Interval) -> ze_kernel_timestamp_result_t {
    let [start, end] = packet.stamps(interval);
    let data = ze_kernel_timestamp_data_t { kernelStart: start, kernelEnd: end };
    ze_kernel_timestamp_result_t { global: data, context: data }
}

fn device_results(packet: &Packet) -> Vec<ze_kernel_timestamp_result_t> {
    packet.tile_intervals().map(|interval| device_result(packet, interval)).collect()
}

fn host_result(interval: Interval) -> ze_synchronized_timestamp_result_ext_t {
    let data = ze_synchronized_timestamp_data_ext_t {
        kernelStart: interval.start_ns,
        kernelEnd: interval.end_ns,
    };
    ze_synchronized_timestamp_result_ext_t { global: data, context: data }
}

entry_points!(
    fn zeEventPoolCreate(
        context: Handle<Context>,
        desc: In<ze_event_pool_desc_t>,
        device_count: u32,
        devices: In<Handle<Device>>,
        pool: Out<Handle<Pool>>,
    ) -> Status {
        let context = context.get()?;
        let &ze_event_pool_desc_t { flags, count, .. } = desc.get()?;
        defined(flags, 0xf)?;
        let conflicts = has_both(
            flags,
            ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP,
            ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP,
        );
        require(!conflicts, ZE_RESULT_ERROR_INVALID_ENUMERATION)?;
        require(count > 0, ZE_RESULT_ERROR_INVALID_SIZE)?;
        let counter_based = desc.extension::<ze_event_pool_counter_based_exp_desc_t>();
        let is_shared = flags & ZE_EVENT_POOL_FLAG_IPC != 0;
        require(!(is_shared && counter_based.is_some()), ZE_RESULT_ERROR_UNSUPPORTED_FEATURE)?;
        let new_pool = Pool {
            context: context.share(),
            flags,
            counter_flags: counter_based.map_or(0, |desc| with_default_list_type(desc.flags)),
            devices: root_mask(device_count, &devices)?,
            is_imported: false,
            count,
            packets: Arc::default(),
        };
        pool.set_with(|| Ok(Handle::create(context, new_pool)))
    }

    fn zeEventPoolDestroy(pool: Handle<Pool>) -> Status {
        let pool = pool.destroy()?;
        lock(&EXPORTED).remove(&ipc_key(&pool));
        Ok(())
    }

    fn zeEventPoolGetContextHandle(pool: Handle<Pool>, context: Out<Handle<Context>>) -> Status {
        context.set(pool.get()?.context.handle())
    }

    fn zeEventPoolGetFlags(pool: Handle<Pool>, flags: Out<ze_event_pool_flags_t>) -> Status {
        flags.set(pool.get()?.flags)
    }

    fn zeEventPoolGetIpcHandle(
        pool: Handle<Pool>,
        handle: Out<ze_ipc_event_pool_handle_t>,
    ) -> Status {
        let pool = pool.get()?;
        require(
            pool.flags & ZE_EVENT_POOL_FLAG_IPC != 0,
            ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT,
        )?;
        let data = ipc_key(pool);
        lock(&EXPORTED).insert(data, Arc::downgrade(&pool.share()));
        handle.set(ze_ipc_event_pool_handle_t { data })
    }

    fn zeEventPoolPutIpcHandle(
        context: Handle<Context>,
        handle: ze_ipc_event_pool_handle_t,
    ) -> Status {
        context.get()?;
        exported_pool(&handle).map(drop)
    }

    fn zeEventPoolOpenIpcHandle(
        context: Handle<Context>,
        handle: ze_ipc_event_pool_handle_t,
        pool: Out<Handle<Pool>>,
    ) -> Status {
        let context = context.get()?;
        let exported = exported_pool(&handle)?;
        let imported =
            Pool { context: context.share(), is_imported: true, ..Pool::clone(&exported) };
        pool.set_with(|| Ok(Handle::create(context, imported)))
    }

    fn zeEventPoolCloseIpcHandle(pool: Handle<Pool>) -> Status {
        require(pool.get()?.is_imported, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        pool.destroy().map(drop)
    }

    fn zeEventCreate(
        pool: Handle<Pool>,
        desc: In<ze_event_desc_t>,
        event: Out<Handle<Event>>,
    ) -> Status {
        let (pool, desc) = (pool.get()?, desc.get()?);
        defined(desc.signal | desc.wait, ALL_SCOPES)?;
        require(desc.index < pool.count, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        event.set_with(|| Ok(Handle::create(pool, Event::in_pool(pool, desc))))
    }

    fn zeEventCounterBasedCreate(
        context: Handle<Context>,
        device: Handle<Device>,
        desc: In<ze_event_counter_based_desc_t>,
        event: Out<Handle<Event>>,
    ) -> Status {
        create_counter_based(context, device, desc, event)
    }

    // Intel's older descriptor has the same layout and flag values as the core one.
    fn zexCounterBasedEventCreate2(
        context: Handle<Context>,
        device: Handle<Device>,
        desc: In<ze_event_counter_based_desc_t>,
        event: Out<Handle<Event>>,
    ) -> Status {
        create_counter_based(context, device, desc, event)
    }

    fn zeEventDestroy(event: Handle<Event>) -> Status {
        event.destroy().map(drop)
    }

    fn zeEventHostSignal(event: Handle<Event>) -> Status {
        change_from_host(event.get()?, "signals", Packet::signal_untimed)
    }

    fn zeEventHostReset(event: Handle<Event>) -> Status {
        change_from_host(event.get()?, "resets", Packet::reset)
    }

    fn zeEventHostSynchronize(event: Handle<Event>, timeout: u64) -> Status {
        let event = event.get()?;
        require(
            graph::capture_signalling(event).is_none(),
            ZE_RESULT_ERROR_GRAPH_CAPTURE_UNSUPPORTED,
        )?;
        event.with_packet(|packet| {
            synchronize("zeEventHostSynchronize", timeout, |timeout| packet.wait(timeout))
        })
    }

    fn zeEventQueryStatus(event: Handle<Event>) -> Status {
        ready(event.get()?.with_packet(|packet| packet.wait(0)))
    }

    fn zeEventQueryKernelTimestamp(
        event: Handle<Event>,
        result: Out<ze_kernel_timestamp_result_t>,
    ) -> Status {
        with_stamps(event.get()?, |packet| {
            result.set_with(|| {
                ready(packet.has_stamps()).map(|()| device_result(packet, packet.interval()))
            })
        })
    }

    fn zeEventQueryTimestampsExp(
        event: Handle<Event>,
        device: Handle<Device>,
        count: Out<u32>,
        results: Out<ze_kernel_timestamp_result_t>,
    ) -> Status {
        device.get()?;
        with_stamps(event.get()?, |packet| results.list(&count, &device_results(packet)))
    }

    fn zeEventQueryKernelTimestampsExt(
        event: Handle<Event>,
        device: Handle<Device>,
        count: Out<u32>,
        results: In<ze_event_query_kernel_timestamps_results_ext_properties_t>,
    ) -> Status {
        let event = event.get()?;
        device.get()?;
        let results = results.optional().copied().unwrap_or_default();
        // SAFETY: fields of this call's descriptor, or null.
        let (on_device, on_host) = unsafe {
            (
                Out::field(results.pKernelTimestampsBuffer),
                Out::field(results.pSynchronizedTimestampsBuffer),
            )
        };
        with_stamps(event, |packet| {
            let wants_stamps = count.get()? != 0;
            ready(!wants_stamps || packet.has_stamps())?;
            if wants_stamps && event.timestamps == Timestamps::Mapped && !on_host.is_null() {
                on_host
                    .list(&count, &packet.tile_intervals().map(host_result).collect::<Vec<_>>())?;
            }
            on_device.list(&count, &device_results(packet))
        })
    }

    fn zeEventGetEventPool(event: Handle<Event>, pool: Out<Handle<Pool>>) -> Status {
        pool.set(event.get()?.pool.as_deref().map_or(Handle::NULL, Object::handle))
    }

    fn zeEventGetSignalScope(event: Handle<Event>, scope: Out<ze_event_scope_flags_t>) -> Status {
        scope.set(event.get()?.signal_scope)
    }

    fn zeEventGetWaitScope(event: Handle<Event>, scope: Out<ze_event_scope_flags_t>) -> Status {
        scope.set(event.get()?.wait_scope)
    }

    fn zeEventGetCounterBasedFlags(
        event: Handle<Event>,
        flags: Out<ze_event_counter_based_flags_t>,
    ) -> Status {
        flags.set(event.get()?.counter_flags)
    }
);
