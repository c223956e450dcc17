//! The demo of an NPU: a stand-in for a language model reads a prompt, and then makes tokens, on
//! the software driver. After an error the process ends, so nothing is destroyed then.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use anyhow::{Result, ensure};
use ze_sys::npu::{FORMAT_MODEL, GRAPH_EXTENSION, GraphDesc, GraphDesc2, Head, stype};
use ze_sys::*;

use crate::probe::level_zero::{create, described};
use crate::probe::symbols::call;

const TOKENS: u32 = 16;
const BLOCKS: usize = 4;
const BUFFER_BYTES: usize = 4096;

/// In the software driver's own language. Times are in nanoseconds.
const PREFILL: &str = "input prompt i32 1x128
output context f16 1x128x8
!build-ns 30000000
layer embedding Gather dma=600000 sw=300000
layer attention MatMul dma=900000 dpu=7000000 sw=800000
layer feed_forward MatMul dma=1200000 dpu=9000000";
const BLOCK: &str = "input hidden f16 1x1x1024
output next_hidden f16 1x1x1024
!build-ns 10000000
layer attention MatMul dma=150000 dpu=220000
layer softmax Softmax sw=60000
layer feed_forward MatMul dma=260000 dpu=310000";
const HEAD: &str = "input last_hidden f16 1x1x1024
output logits f16 1x2000
!build-ns 5000000
layer vocabulary MatMul dma=400000 dpu=300000";

type Object = *mut c_void;

/// The graph table up to version 1.8, with the slots that are not used left untyped.
#[repr(C)]
struct GraphTable {
    _create: usize,
    destroy: unsafe extern "C" fn(Object) -> u32,
    _properties: [usize; 2],
    set_argument: unsafe extern "C" fn(Object, u32, Object) -> u32,
    _append_initialize: usize,
    append_execute:
        unsafe extern "C" fn(ze_command_list_handle_t, Object, Object, Object, u32, Object) -> u32,
    _queries: [usize; 9],
    create: unsafe extern "C" fn(
        ze_context_handle_t,
        ze_device_handle_t,
        &GraphDesc2,
        &mut Object,
    ) -> u32,
    _later_queries: [usize; 5],
    initialize: unsafe extern "C" fn(Object) -> u32,
}

fn check(status: u32) -> Result<()> {
    ensure!(status == 0, "a graph call returned {status:#x}");
    Ok(())
}

pub fn run() -> Result<()> {
    // SAFETY: the types are the functions' own, each object is live until it is destroyed, and each
    // buffer is as large as any argument. The device leaves them alone once the queue is idle.
    unsafe {
        call!(zeInit: ze_pfnInit_t, ZE_INIT_FLAG_VPU_ONLY);
        let driver = create!(zeDriverGet: ze_pfnDriverGet_t, &mut 1);
        let device = create!(zeDeviceGet: ze_pfnDeviceGet_t, driver, &mut 1);
        let table = create!(zeDriverGetExtensionFunctionAddress: ze_pfnDriverGetExtensionFunctionAddress_t, driver, GRAPH_EXTENSION.as_ptr());
        let table = &*table.cast::<GraphTable>();
        let desc = described!(ze_context_desc_t: ZE_STRUCTURE_TYPE_CONTEXT_DESC);
        let context = create!(zeContextCreate: ze_pfnContextCreate_t, driver, &desc);
        let desc = described!(ze_command_queue_desc_t: ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
        let queue =
            create!(zeCommandQueueCreate: ze_pfnCommandQueueCreate_t, context, device, &desc);
        let desc = described!(ze_host_mem_alloc_desc_t: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
        let input = create!(zeMemAllocHost: ze_pfnMemAllocHost_t, context, &desc, BUFFER_BYTES, 64);
        let output =
            create!(zeMemAllocHost: ze_pfnMemAllocHost_t, context, &desc, BUFFER_BYTES, 64);

        let build = |model: &str| {
            let head = Head { stype: stype::GRAPH_DESC_2, next: null() };
            let first = GraphDesc {
                head,
                format: FORMAT_MODEL,
                input_size: model.len(),
                input: model.as_ptr(),
                build_flags: null(),
            };
            let mut graph = null_mut();
            check((table.create)(context, device, &GraphDesc2 { first, flags: 0 }, &mut graph))?;
            check((table.initialize)(graph))?;
            check((table.set_argument)(graph, 0, input))?;
            check((table.set_argument)(graph, 1, output))?;
            let desc = described!(ze_command_list_desc_t: ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC);
            let list =
                create!(zeCommandListCreate: ze_pfnCommandListCreate_t, context, device, &desc);
            check((table.append_execute)(list, graph, null_mut(), null_mut(), 0, null_mut()))?;
            call!(zeCommandListClose: ze_pfnCommandListClose_t, list);
            Ok((graph, list))
        };
        let infer = |(_, mut list), token: u32| {
            input.cast::<u32>().write(token);
            call!(zeCommandQueueExecuteCommandLists: ze_pfnCommandQueueExecuteCommandLists_t, queue, 1, &mut list, null_mut());
            call!(zeCommandQueueSynchronize: ze_pfnCommandQueueSynchronize_t, queue, u64::MAX);
            ensure!(output.cast::<u32>().read() == token, "the device's results are wrong");
            Ok(())
        };
        let [prefill, block, head] = [build(PREFILL)?, build(BLOCK)?, build(HEAD)?];
        infer(prefill, 0)?;
        for token in 1..=TOKENS {
            (0..BLOCKS).try_for_each(|_| infer(block, token))?;
            infer(head, token)?;
        }

        for (graph, list) in [prefill, block, head] {
            call!(zeCommandListDestroy: ze_pfnCommandListDestroy_t, list);
            check((table.destroy)(graph))?;
        }
        for memory in [input, output] {
            call!(zeMemFree: ze_pfnMemFree_t, context, memory);
        }
        call!(zeCommandQueueDestroy: ze_pfnCommandQueueDestroy_t, queue);
        call!(zeContextDestroy: ze_pfnContextDestroy_t, context);
    }
    Ok(())
}
