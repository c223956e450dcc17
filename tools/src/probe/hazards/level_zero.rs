//! The hazards in Level Zero. The process ends after each, so nothing is destroyed for tidiness.

use std::ffi::c_void;
use std::ptr::{from_ref, null, null_mut};
use std::slice;
use std::thread::sleep;

use anyhow::{Context, Result, bail};
use ze_sys::*;

use super::*;
use crate::probe::level_zero::{Device, create, described, devices};
use crate::probe::spirv;
use crate::probe::symbols::{self, call, function};

type List = ze_command_list_handle_t;
type Event = ze_event_handle_t;
type Queue = ze_command_queue_handle_t;

const GROUP_SIZE: u32 = 64;
/// With no hardware, Intel's driver 26.27 refuses a large fill on some families.
const FILL_BYTES: usize = 1024;
const STAMPED: u32 = ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP;
/// The software driver takes its kernels as text.
const SOFTWARE_DEVICE: &str = "xputrace software";

/// Every object comes from this context, and is never destroyed.
struct Rig {
    device: Device,
    context: ze_context_handle_t,
}

pub(super) fn provoke(request: &Request) -> Result<Vec<Reading>> {
    symbols::load(Api::LevelZero.loader())?;
    let device = *devices(0)?.get(request.device).context("the device has gone")?;
    let desc = described!(ze_context_desc_t: ZE_STRUCTURE_TYPE_CONTEXT_DESC);
    // SAFETY: the type is the function's own, and the rig is given its own objects alone.
    unsafe {
        let context = create!(zeContextCreate: ze_pfnContextCreate_t, device.driver, &desc);
        let rig = Rig { device, context };
        if device.kind() == Kind::Npu { rig.on_npu(request) } else { rig.on_gpu(request) }
    }
}

fn queue_description(flags: u32) -> ze_command_queue_desc_t {
    described!(ze_command_queue_desc_t: ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
        flags: flags, mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS)
}

fn global(stamps: &ze_kernel_timestamp_result_t) -> [u64; 2] {
    [stamps.global.kernelStart, stamps.global.kernelEnd]
}

impl Rig {
    /// `BYTES` of host memory, with `value` in every element.
    fn memory(&self, value: f32) -> Result<*mut c_void> {
        let desc = described!(ze_host_mem_alloc_desc_t: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
        // SAFETY: the type is the function's own, and the memory holds `ITEMS` floats.
        unsafe {
            let memory =
                create!(zeMemAllocHost: ze_pfnMemAllocHost_t, self.context, &desc, BYTES, 64);
            slice::from_raw_parts_mut(memory.cast(), ITEMS).fill(value);
            Ok(memory)
        }
    }

    fn queue(&self) -> Result<Queue> {
        // SAFETY: the type is the function's own.
        Ok(unsafe {
            create!(zeCommandQueueCreate: ze_pfnCommandQueueCreate_t, self.context, self.device.handle, &queue_description(0))
        })
    }

    fn immediate_list(&self, flags: u32) -> Result<List> {
        // SAFETY: the type is the function's own.
        Ok(unsafe {
            create!(zeCommandListCreateImmediate: ze_pfnCommandListCreateImmediate_t,
                self.context, self.device.handle, &queue_description(flags))
        })
    }

    fn closed_list(&self, fill: impl FnOnce(List) -> Result<()>) -> Result<List> {
        let desc = described!(ze_command_list_desc_t: ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC);
        // SAFETY: the types are the functions' own.
        unsafe {
            let list = create!(zeCommandListCreate: ze_pfnCommandListCreate_t, self.context, self.device.handle, &desc);
            fill(list)?;
            call!(zeCommandListClose: ze_pfnCommandListClose_t, list);
            Ok(list)
        }
    }

    fn events(&self, count: usize, flags: u32, is_counter_based: bool) -> Result<Vec<Event>> {
        let counter = described!(ze_event_pool_counter_based_exp_desc_t: ZE_STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC,
            flags: ZE_EVENT_POOL_COUNTER_BASED_EXP_FLAG_IMMEDIATE);
        let desc = ze_event_pool_desc_t {
            stype: ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            flags: flags | ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
            count: count as u32,
            pNext: if is_counter_based { from_ref(&counter).cast() } else { null() },
        };
        let mut device = self.device.handle;
        // SAFETY: the types are the functions' own, and each index is within the pool.
        unsafe {
            let pool = create!(zeEventPoolCreate: ze_pfnEventPoolCreate_t, self.context, &desc, 1, &mut device);
            let event = |index| {
                let desc = described!(ze_event_desc_t: ZE_STRUCTURE_TYPE_EVENT_DESC,
                    index: index, signal: ZE_EVENT_SCOPE_FLAG_HOST);
                Ok(create!(zeEventCreate: ze_pfnEventCreate_t, pool, &desc))
            };
            (0..count as u32).map(event).collect()
        }
    }

    /// It adds `ones` to `sums`, which must be [`Self::memory`].
    fn kernel(&self, sums: *mut c_void, ones: *mut c_void) -> Result<ze_kernel_handle_t> {
        let is_software = self.device.name().starts_with(SOFTWARE_DEVICE);
        let code = if is_software { b"vector_add add\n".to_vec() } else { spirv::vector_add() };
        let module = described!(ze_module_desc_t: ZE_STRUCTURE_TYPE_MODULE_DESC,
            format: ZE_MODULE_FORMAT_IL_SPIRV, inputSize: code.len(), pInputModule: code.as_ptr());
        let desc = described!(ze_kernel_desc_t: ZE_STRUCTURE_TYPE_KERNEL_DESC, pKernelName: c"vector_add".as_ptr());
        let mut built = null_mut();
        // SAFETY: the types are the functions' own, and each argument has its stated size.
        unsafe {
            call!(zeModuleCreate: ze_pfnModuleCreate_t, self.context, self.device.handle, &module, &mut built, null_mut());
            let kernel = create!(zeKernelCreate: ze_pfnKernelCreate_t, built, &desc);
            call!(zeKernelSetGroupSize: ze_pfnKernelSetGroupSize_t, kernel, GROUP_SIZE, 1, 1);
            for (index, memory) in (0..).zip(&[sums, ones, sums]) {
                call!(zeKernelSetArgumentValue: ze_pfnKernelSetArgumentValue_t,
                    kernel, index, size_of_val(memory), from_ref(memory).cast());
            }
            Ok(kernel)
        }
    }

    /// An NPU runs only compiled models, so this tries the two stamps that time an inference.
    unsafe fn on_npu(&self, request: &Request) -> Result<Vec<Reading>> {
        let (to, from, queue) = (self.memory(0.0)?, self.memory(1.0)?, self.queue()?);
        let stamps = self.memory(0.0)?.cast::<u64>();
        // SAFETY: the types are the functions' own, and the host reads only after a wait.
        unsafe {
            let stamps = [stamps, stamps.add(8)];
            let list = self.closed_list(|list| {
                let stamp = |at| {
                    call!(zeCommandListAppendWriteGlobalTimestamp: ze_pfnCommandListAppendWriteGlobalTimestamp_t,
                        list, at, null_mut(), 0, null_mut());
                    Ok(())
                };
                stamp(stamps[0])?;
                copy(list, to, from, null_mut())?;
                stamp(stamps[1])
            })?;
            let readings = paced(request, || {
                execute(queue, list).and_then(|()| finish(queue))?;
                Ok(stamps.map(|stamp| stamp.read()))
            })?;
            check_sums(slice::from_raw_parts(to.cast(), ITEMS), 1).map(|()| readings)
        }
    }

    unsafe fn on_gpu(&self, request: &Request) -> Result<Vec<Reading>> {
        let (sums, ones, queue) = (self.memory(0.0)?, self.memory(1.0)?, self.queue()?);
        let kernel = self.kernel(sums, ones)?;
        let groups = ze_group_count_t {
            groupCountX: ITEMS as u32 / GROUP_SIZE,
            groupCountY: 1,
            groupCountZ: 1,
        };
        let stamped = |count| self.events(count, STAMPED, false);
        // SAFETY: the types are the functions' own, every allocation holds `BYTES`, and the host
        // reads one only after a wait.
        unsafe {
            let check = |launches| check_sums(slice::from_raw_parts(sums.cast(), ITEMS), launches);
            let launch = |list, signal| {
                call!(zeCommandListAppendLaunchKernel: ze_pfnCommandListAppendLaunchKernel_t,
                    list, kernel, &groups, signal, 0, null_mut());
                Ok(())
            };
            let launch_each = |list, events: &[Event]| {
                let in_turn = |&event| launch(list, event).and_then(|()| barrier(list, null_mut()));
                events.iter().try_for_each(in_turn)
            };
            let list_of = |events: &[Event]| self.closed_list(|list| launch_each(list, events));
            let run = |list| execute(queue, list).and_then(|()| finish(queue));
            let read = |earliest, events: &[Event]| {
                let all = events.iter().map(|&event| wait_for_stamps(event).map(Some));
                Ok(ended(earliest, all.collect::<Result<Vec<_>>>()?))
            };
            let unread =
                |earliest, count| check(count).map(|()| ended(earliest, vec![None; count]));

            let start = now();
            match request.hazard {
                Hazard::Kernel | Hazard::Drift => {
                    let events = stamped(1)?;
                    let list = list_of(&events)?;
                    let readings = paced(request, || {
                        call!(zeEventHostReset: ze_pfnEventHostReset_t, events[0]);
                        run(list)?;
                        // If the first has no stamps, it tells more that it has no results either.
                        wait_for_stamps(events[0]).or_else(|error| check(1).and(Err(error)))
                    })?;
                    check(readings.len()).map(|()| readings)
                }
                Hazard::Burst => {
                    let events = stamped(MANY)?;
                    launch_each(self.immediate_list(0)?, &events)?;
                    read(start, &events)
                }
                Hazard::NoEvents => {
                    run(list_of(&[null_mut(); MANY])?)?;
                    unread(start, MANY)
                }
                Hazard::PoolWithoutStamps => {
                    run(list_of(&self.events(SEVERAL, 0, false)?)?)?;
                    unread(start, SEVERAL)
                }
                Hazard::Transfers => {
                    let (events, other) = (stamped(2)?, self.memory(1.0)?);
                    other.write_bytes(0, FILL_BYTES);
                    run(self.closed_list(|list| {
                        call!(zeCommandListAppendMemoryFill: ze_pfnCommandListAppendMemoryFill_t,
                            list, other, from_ref(&1.0_f32).cast(), 4, FILL_BYTES, events[0], 0, null_mut());
                        barrier(list, null_mut())?;
                        copy(list, sums, other, events[1])
                    })?)?;
                    check(1).and_then(|()| read(start, &events))
                }
                Hazard::HeldBack => {
                    let (events, mut gate) = (stamped(SEVERAL)?, self.events(1, 0, false)?[0]);
                    let list = self.closed_list(|list| {
                        call!(zeCommandListAppendWaitOnEvents: ze_pfnCommandListAppendWaitOnEvents_t, list, 1, &mut gate);
                        launch_each(list, &events)
                    })?;
                    execute(queue, list)?;
                    sleep(PAUSE);
                    let earliest = now();
                    call!(zeEventHostSignal: ze_pfnEventHostSignal_t, gate);
                    finish(queue).and_then(|()| read(earliest, &events))
                }
                Hazard::TwoQueues => {
                    let (list, queues) = (list_of(&[null_mut()])?, [queue, self.queue()?]);
                    for &queue in queues.iter().cycle().take(SEVERAL) {
                        execute(queue, list).and_then(|()| finish(queue))?;
                    }
                    unread(start, SEVERAL)
                }
                Hazard::ListRunAgain => {
                    let list = list_of(&[null_mut(); 2])?;
                    (0..SEVERAL).try_for_each(|_| execute(queue, list))?;
                    finish(queue).and_then(|()| unread(start, 2 * SEVERAL))
                }
                Hazard::ResetOnDevice => {
                    let mut event = stamped(1)?[0];
                    let copies = self.memory(0.0)?.cast::<ze_kernel_timestamp_result_t>();
                    run(self.closed_list(|list| {
                        for index in 0..SEVERAL {
                            launch_each(list, &[event])?;
                            call!(zeCommandListAppendQueryKernelTimestamps: ze_pfnCommandListAppendQueryKernelTimestamps_t,
                                list, 1, &mut event, copies.add(index).cast(), null(), null_mut(), 0, null_mut());
                            barrier(list, null_mut())?;
                            call!(zeCommandListAppendEventReset: ze_pfnCommandListAppendEventReset_t, list, event);
                            barrier(list, null_mut())?;
                        }
                        Ok(())
                    })?)?;
                    let copies = slice::from_raw_parts(copies, SEVERAL);
                    Ok(ended(start, copies.iter().map(|copy| Some(global(copy)))))
                }
                Hazard::SignalledAgain | Hazard::CounterBased => {
                    let list = self.immediate_list(ZE_COMMAND_QUEUE_FLAG_IN_ORDER)?;
                    let events = self.events(2, 0, request.hazard == Hazard::CounterBased)?;
                    (0..SEVERAL).try_for_each(|_| launch(list, events[0]))?;
                    barrier(list, events[1])?;
                    call!(zeEventHostSynchronize: ze_pfnEventHostSynchronize_t, events[1], u64::MAX);
                    unread(start, SEVERAL)
                }
                Hazard::NoBlockingCall => {
                    let (list, last) = (self.immediate_list(0)?, self.events(1, 0, false)?[0]);
                    launch_each(list, &[null_mut(); SEVERAL])?;
                    barrier(list, last)?;
                    let ask = function!(zeEventQueryStatus: ze_pfnEventQueryStatus_t);
                    while ask(last) == ZE_RESULT_NOT_READY {
                        std::thread::yield_now();
                    }
                    unread(start, SEVERAL)
                }
                other => bail!("a Level Zero GPU has no such thing as {}", other.title()),
            }
        }
    }
}

unsafe fn barrier(list: List, signal: Event) -> Result<()> {
    // SAFETY: the type is the function's own, and the caller's objects are live.
    unsafe {
        call!(zeCommandListAppendBarrier: ze_pfnCommandListAppendBarrier_t, list, signal, 0, null_mut());
    }
    Ok(())
}

unsafe fn copy(list: List, to: *mut c_void, from: *mut c_void, signal: Event) -> Result<()> {
    // SAFETY: as in `barrier`, and both allocations hold `BYTES`.
    unsafe {
        call!(zeCommandListAppendMemoryCopy: ze_pfnCommandListAppendMemoryCopy_t, list, to, from, BYTES, signal, 0, null_mut());
    }
    Ok(())
}

unsafe fn execute(queue: Queue, mut list: List) -> Result<()> {
    // SAFETY: as in `barrier`.
    unsafe {
        call!(zeCommandQueueExecuteCommandLists: ze_pfnCommandQueueExecuteCommandLists_t, queue, 1, &mut list, null_mut());
    }
    Ok(())
}

unsafe fn finish(queue: Queue) -> Result<()> {
    // SAFETY: as in `barrier`.
    unsafe { call!(zeCommandQueueSynchronize: ze_pfnCommandQueueSynchronize_t, queue, u64::MAX) }
    Ok(())
}

unsafe fn wait_for_stamps(event: Event) -> Result<[u64; 2]> {
    let mut stamps = ze_kernel_timestamp_result_t::default();
    // SAFETY: as in `barrier`.
    unsafe {
        call!(zeEventHostSynchronize: ze_pfnEventHostSynchronize_t, event, u64::MAX);
        call!(zeEventQueryKernelTimestamp: ze_pfnEventQueryKernelTimestamp_t, event, &mut stamps);
    }
    Ok(global(&stamps))
}
