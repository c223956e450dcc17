//! The demo program in Level Zero: each queue executes one list again and again. After an error
//! the process ends, so nothing is destroyed then.

use std::ffi::c_void;
use std::ptr::{from_ref, null_mut};
use std::slice;

use anyhow::{Context, Result};
use ze_sys::*;

use super::program::{self, ADDEND, BYTES, FACTOR, ITEMS};
use crate::probe::Kind;
use crate::probe::level_zero::{self, create, described};
use crate::probe::symbols::call;

const GROUP_SIZE: u32 = 256;
const ALIGNMENT: usize = 64;
const WAIT_LIMIT_NANOS: u64 = 30_000_000_000;

pub struct Device {
    found: level_zero::Device,
    /// The kernels, in the driver's own format.
    module: Option<&'static str>,
}

/// The first GPU.
pub fn find(module: Option<&'static str>) -> Result<Device> {
    let mut all = level_zero::devices(ZE_INIT_FLAG_GPU_ONLY)?.into_iter();
    let found = all.find(|it| it.kind() == Kind::Gpu).context("there is no Level Zero GPU")?;
    Ok(Device { found, module })
}

impl program::Device for Device {
    fn description(&self) -> Result<String> {
        Ok(format!("{}, through Level Zero", self.found.name()))
    }

    fn with_pipelines(
        &self,
        work: impl FnOnce([&mut dyn program::Pipeline; 2]) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the types are the functions' own, and each object is live until it is destroyed.
        unsafe {
            let desc = described!(ze_context_desc_t: ZE_STRUCTURE_TYPE_CONTEXT_DESC);
            let context = create!(zeContextCreate: ze_pfnContextCreate_t, self.found.driver, &desc);
            let mut module = None;
            if let Some(code) = self.module {
                let desc = described!(ze_module_desc_t: ZE_STRUCTURE_TYPE_MODULE_DESC,
                    format: ZE_MODULE_FORMAT_NATIVE, inputSize: code.len(), pInputModule: code.as_ptr());
                let built = module.insert(null_mut());
                call!(zeModuleCreate: ze_pfnModuleCreate_t, context, self.found.handle, &desc, built, null_mut());
            }
            let mut first = Pipeline::new(self.found.handle, context, module)?;
            let mut second = Pipeline::new(self.found.handle, context, module)?;
            work([&mut first, &mut second])?;
            first.destroy(context)?;
            second.destroy(context)?;
            if let Some(module) = module {
                call!(zeModuleDestroy: ze_pfnModuleDestroy_t, module);
            }
            call!(zeContextDestroy: ze_pfnContextDestroy_t, context);
        }
        Ok(())
    }
}

struct Pipeline {
    queue: ze_command_queue_handle_t,
    list: ze_command_list_handle_t,
    kernels: Vec<ze_kernel_handle_t>,
    /// The two terms and their sum.
    on_device: [*mut c_void; 3],
    /// The input and the output.
    on_host: [*mut c_void; 2],
}

impl Pipeline {
    /// # Safety
    ///
    /// The objects must be live.
    unsafe fn new(
        device: ze_device_handle_t,
        context: ze_context_handle_t,
        module: Option<ze_module_handle_t>,
    ) -> Result<Self> {
        let queue = described!(ze_command_queue_desc_t: ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
            mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
        let list = described!(ze_command_list_desc_t: ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC);
        let on_device =
            described!(ze_device_mem_alloc_desc_t: ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
        let on_host = described!(ze_host_mem_alloc_desc_t: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
        // SAFETY: the types are the functions' own, and host allocations hold `ITEMS` floats.
        unsafe {
            let mut pipeline = Self {
                queue: create!(zeCommandQueueCreate: ze_pfnCommandQueueCreate_t, context, device, &queue),
                list: create!(zeCommandListCreate: ze_pfnCommandListCreate_t, context, device, &list),
                kernels: Vec::new(),
                on_device: [null_mut(); 3],
                on_host: [null_mut(); 2],
            };
            for memory in &mut pipeline.on_device {
                call!(zeMemAllocDevice: ze_pfnMemAllocDevice_t, context, &on_device, BYTES, ALIGNMENT, device, memory);
            }
            for memory in &mut pipeline.on_host {
                call!(zeMemAllocHost: ze_pfnMemAllocHost_t, context, &on_host, BYTES, ALIGNMENT, memory);
            }
            for index in 0..ITEMS {
                pipeline.on_host[0].cast::<f32>().add(index).write(program::input(index));
            }
            if let Some(module) = module {
                pipeline.create_kernels(module)?;
            }
            pipeline.fill_list()?;
            Ok(pipeline)
        }
    }

    /// # Safety
    ///
    /// The module must be live.
    unsafe fn create_kernels(&mut self, module: ze_module_handle_t) -> Result<()> {
        let [a, b, sum] = (self.on_device.each_ref())
            .map(|memory| (size_of_val(memory), from_ref(memory).cast()));
        let factor = (size_of::<f32>(), from_ref(&FACTOR).cast());
        for (name, arguments) in [(c"vector_add", &[a, b, sum][..]), (c"scale", &[sum, factor])] {
            let desc = described!(ze_kernel_desc_t: ZE_STRUCTURE_TYPE_KERNEL_DESC, pKernelName: name.as_ptr());
            // SAFETY: the types are the functions' own, and each argument has its stated size.
            unsafe {
                let kernel = create!(zeKernelCreate: ze_pfnKernelCreate_t, module, &desc);
                call!(zeKernelSetGroupSize: ze_pfnKernelSetGroupSize_t, kernel, GROUP_SIZE, 1, 1);
                for (index, &(size, value)) in (0..).zip(arguments) {
                    call!(zeKernelSetArgumentValue: ze_pfnKernelSetArgumentValue_t, kernel, index, size, value);
                }
                self.kernels.push(kernel);
            }
        }
        Ok(())
    }

    fn fill_list(&mut self) -> Result<()> {
        let (list, [a, b, sum], [input, output]) = (self.list, self.on_device, self.on_host);
        let groups = ze_group_count_t {
            groupCountX: ITEMS as u32 / GROUP_SIZE,
            groupCountY: 1,
            groupCountZ: 1,
        };
        let (pattern, pattern_size) = (from_ref(&ADDEND).cast(), size_of::<f32>());
        let result = if self.kernels.is_empty() { a } else { sum };
        // SAFETY: the types are the functions' own, and every allocation holds `BYTES`.
        unsafe {
            let barrier = || {
                call!(zeCommandListAppendBarrier: ze_pfnCommandListAppendBarrier_t,
                    list, null_mut(), 0, null_mut());
                Ok(())
            };
            let copy = |to, from| {
                call!(zeCommandListAppendMemoryCopy: ze_pfnCommandListAppendMemoryCopy_t,
                    list, to, from, BYTES, null_mut(), 0, null_mut());
                Ok(())
            };
            copy(a, input)?;
            call!(zeCommandListAppendMemoryFill: ze_pfnCommandListAppendMemoryFill_t,
                list, b, pattern, pattern_size, BYTES, null_mut(), 0, null_mut());
            barrier()?;
            for &kernel in &self.kernels {
                call!(zeCommandListAppendLaunchKernel: ze_pfnCommandListAppendLaunchKernel_t,
                    list, kernel, &groups, null_mut(), 0, null_mut());
                barrier()?;
            }
            copy(output, result)?;
            call!(zeCommandListClose: ze_pfnCommandListClose_t, list);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The context must be its own, and its work must have ended.
    unsafe fn destroy(self, context: ze_context_handle_t) -> Result<()> {
        // SAFETY: the types are the functions' own, and nothing else holds these objects.
        unsafe {
            call!(zeCommandListDestroy: ze_pfnCommandListDestroy_t, self.list);
            call!(zeCommandQueueDestroy: ze_pfnCommandQueueDestroy_t, self.queue);
            for kernel in self.kernels {
                call!(zeKernelDestroy: ze_pfnKernelDestroy_t, kernel);
            }
            for memory in self.on_device.into_iter().chain(self.on_host) {
                call!(zeMemFree: ze_pfnMemFree_t, context, memory);
            }
        }
        Ok(())
    }
}

impl program::Pipeline for Pipeline {
    fn submit(&mut self) -> Result<()> {
        // SAFETY: the type is the function's own, and the list is closed.
        unsafe {
            call!(zeCommandQueueExecuteCommandLists: ze_pfnCommandQueueExecuteCommandLists_t,
                self.queue, 1, &mut self.list, null_mut());
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<&[f32]> {
        // SAFETY: the type is the function's own. On its return the device has filled the output,
        // and leaves it alone until the next `submit`, which the borrow holds off.
        unsafe {
            call!(zeCommandQueueSynchronize: ze_pfnCommandQueueSynchronize_t, self.queue, WAIT_LIMIT_NANOS);
            Ok(slice::from_raw_parts(self.on_host[1].cast(), ITEMS))
        }
    }

    fn has_kernels(&self) -> bool {
        !self.kernels.is_empty()
    }
}
