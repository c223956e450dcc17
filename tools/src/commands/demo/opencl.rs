//! The demo program in OpenCL. After an error the process ends, so nothing is released then.

use std::ptr::{from_ref, null, null_mut};

use anyhow::{Context as _, Result};
use opencl_sys::cl_function_types::*;
use opencl_sys::{CL_DEVICE_NAME, CL_FALSE, cl_command_queue, cl_kernel, cl_mem, cl_program};

use super::program::{self, ADDEND, BYTES, FACTOR, ITEMS};
use crate::probe::Kind;
use crate::probe::opencl::{Context, Device, KERNELS, devices, kernel};
use crate::probe::symbols::call;

pub fn find(wants_gpu: bool) -> Result<Device> {
    let suits = |device: &Device| !wants_gpu || device.kind().is_ok_and(|kind| kind == Kind::Gpu);
    devices()?.into_iter().find(suits).context("there is no OpenCL device")
}

impl program::Device for Device {
    fn description(&self) -> Result<String> {
        Ok(format!("{}, through OpenCL", self.text(CL_DEVICE_NAME)?))
    }

    fn with_pipelines(
        &self,
        work: impl FnOnce([&mut dyn program::Pipeline; 2]) -> Result<()>,
    ) -> Result<()> {
        let context = Context::new(*self)?;
        let program = context.build(KERNELS)?;
        // SAFETY: the types are the functions' own, and each object is live until its release.
        unsafe {
            let mut first = Pipeline::new(context, program)?;
            let mut second = Pipeline::new(context, program)?;
            work([&mut first, &mut second])?;
            first.release()?;
            second.release()?;
            call!(clReleaseProgram: clReleaseProgram_t, program);
            call!(clReleaseContext: clReleaseContext_t, context.handle);
        }
        Ok(())
    }
}

struct Pipeline {
    queue: cl_command_queue,
    kernels: [cl_kernel; 2],
    buffers: [cl_mem; 3],
    /// Never freed, since after an error the device may still be using them.
    input: &'static [f32],
    output: *mut [f32],
}

impl Pipeline {
    /// # Safety
    ///
    /// The objects must be live, and the program built.
    unsafe fn new(context: Context, program: cl_program) -> Result<Self> {
        let buffers = [context.buffer(BYTES)?, context.buffer(BYTES)?, context.buffer(BYTES)?];
        // SAFETY: the type is the function's own, and the argument has the size that is stated.
        unsafe {
            let add = kernel(program, c"vector_add", &buffers)?;
            let scale = kernel(program, c"scale", &buffers[2..])?;
            call!(clSetKernelArg: clSetKernelArg_t, scale, 1, size_of::<f32>(), from_ref(&FACTOR).cast());
            Ok(Self {
                queue: context.queue(0)?,
                kernels: [add, scale],
                buffers,
                input: Vec::from_iter((0..ITEMS).map(program::input)).leak(),
                output: vec![0.0; ITEMS].leak(),
            })
        }
    }

    fn release(self) -> Result<()> {
        // SAFETY: the types are the functions' own, and nothing else holds these objects.
        unsafe {
            for kernel in self.kernels {
                call!(clReleaseKernel: clReleaseKernel_t, kernel);
            }
            for buffer in self.buffers {
                call!(clReleaseMemObject: clReleaseMemObject_t, buffer);
            }
            call!(clReleaseCommandQueue: clReleaseCommandQueue_t, self.queue);
        }
        Ok(())
    }
}

impl program::Pipeline for Pipeline {
    fn submit(&mut self) -> Result<()> {
        let (queue, [a, b, sum]) = (self.queue, self.buffers);
        let (input, output) = (self.input.as_ptr().cast(), self.output.cast());
        let (pattern, pattern_size) = (from_ref(&ADDEND).cast(), size_of::<f32>());
        // SAFETY: the types are the functions' own, and the host's buffers hold `BYTES` for good.
        unsafe {
            call!(clEnqueueWriteBuffer: clEnqueueWriteBuffer_t,
                queue, a, CL_FALSE, 0, BYTES, input, 0, null(), null_mut());
            call!(clEnqueueFillBuffer: clEnqueueFillBuffer_t,
                queue, b, pattern, pattern_size, 0, BYTES, 0, null(), null_mut());
            for kernel in self.kernels {
                call!(clEnqueueNDRangeKernel: clEnqueueNDRangeKernel_t,
                    queue, kernel, 1, null(), &ITEMS, null(), 0, null(), null_mut());
            }
            call!(clEnqueueReadBuffer: clEnqueueReadBuffer_t,
                queue, sum, CL_FALSE, 0, BYTES, output, 0, null(), null_mut());
            call!(clFlush: clFlush_t, queue);
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<&[f32]> {
        // SAFETY: the type is the function's own, and the device leaves the output alone from its
        // return until the next `submit`, which the borrow holds off.
        unsafe {
            call!(clFinish: clFinish_t, self.queue);
            Ok(&*self.output)
        }
    }

    fn has_kernels(&self) -> bool {
        true
    }
}
