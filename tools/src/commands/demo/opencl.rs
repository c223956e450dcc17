//! The demo program in OpenCL. After an error the process ends, so nothing is released then.

use std::ffi::CStr;
use std::ptr::{from_ref, null, null_mut};

use anyhow::{Result, bail, ensure};
use opencl_sys::cl_function_types::*;
use opencl_sys::{
    CL_DEVICE_NAME, CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, CL_FALSE, CL_MEM_READ_WRITE,
    cl_command_queue, cl_context, cl_device_id, cl_kernel, cl_mem, cl_program,
};

use super::program::{self, ADDEND, BYTES, FACTOR, ITEMS};
use super::symbols::{call, function};

const SOURCE: &CStr = c"
kernel void vector_add(global const float *a, global const float *b, global float *sum) {
    size_t i = get_global_id(0);
    sum[i] = a[i] + b[i];
}
kernel void scale(global float *x, float factor) { x[get_global_id(0)] *= factor; }";

/// Calls a function that returns an object, and its status through a last parameter.
macro_rules! create {
    ($name:ident: $type:ty, $($argument:expr),*) => {{
        let mut status = 0;
        let object = function!($name: $type)($($argument),*, &mut status);
        ensure!(status == 0, "{} returned {status}", stringify!($name));
        object
    }};
}

pub struct Device(cl_device_id);

pub fn find(wants_gpu: bool) -> Result<Device> {
    let kind = if wants_gpu { CL_DEVICE_TYPE_GPU } else { CL_DEVICE_TYPE_ALL };
    let (mut platforms, mut count, mut device) = ([null_mut(); 16], 0, null_mut());
    // SAFETY: the types are the functions' own, and each output has the room that is stated.
    unsafe {
        call!(clGetPlatformIDs: clGetPlatformIDs_t, platforms.len() as u32, platforms.as_mut_ptr(), &mut count);
        let get_devices = function!(clGetDeviceIDs: clGetDeviceIDs_t);
        for &platform in platforms.iter().take(count as usize) {
            if get_devices(platform, kind, 1, &mut device, null_mut()) == 0 {
                return Ok(Device(device));
            }
        }
    }
    bail!("there is no OpenCL device")
}

impl program::Device for Device {
    fn description(&self) -> Result<String> {
        let mut name = [0_u8; 1024];
        let (room, text) = (name.len(), name.as_mut_ptr().cast());
        // SAFETY: the type is the function's own, and the output has the room that is stated.
        unsafe {
            call!(clGetDeviceInfo: clGetDeviceInfo_t, self.0, CL_DEVICE_NAME, room, text, null_mut());
        }
        let name = CStr::from_bytes_until_nul(&name)?.to_string_lossy();
        Ok(format!("{name}, through OpenCL"))
    }

    fn with_pipelines(
        &self,
        work: impl FnOnce([&mut dyn program::Pipeline; 2]) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the types are the functions' own, and each object is live until its release.
        unsafe {
            let context =
                create!(clCreateContext: clCreateContext_t, null(), 1, &self.0, None, null_mut());
            let sources = &mut SOURCE.as_ptr();
            let program = create!(clCreateProgramWithSource: clCreateProgramWithSource_t, context, 1, sources, null());
            call!(clBuildProgram: clBuildProgram_t, program, 1, &self.0, null(), None, null_mut());
            let mut first = Pipeline::new(self.0, context, program)?;
            let mut second = Pipeline::new(self.0, context, program)?;
            work([&mut first, &mut second])?;
            first.release()?;
            second.release()?;
            call!(clReleaseProgram: clReleaseProgram_t, program);
            call!(clReleaseContext: clReleaseContext_t, context);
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
    unsafe fn new(device: cl_device_id, context: cl_context, program: cl_program) -> Result<Self> {
        let mut buffers = [null_mut(); 3];
        // SAFETY: the types are the functions' own, and each argument has the size that is stated.
        unsafe {
            for buffer in &mut buffers {
                *buffer = create!(clCreateBuffer: clCreateBuffer_t, context, CL_MEM_READ_WRITE, BYTES, null_mut());
            }
            let add = create!(clCreateKernel: clCreateKernel_t, program, c"vector_add".as_ptr());
            let scale = create!(clCreateKernel: clCreateKernel_t, program, c"scale".as_ptr());
            let [a, b, sum] = &buffers;
            for (kernel, index, buffer) in
                [(add, 0, a), (add, 1, b), (add, 2, sum), (scale, 0, sum)]
            {
                call!(clSetKernelArg: clSetKernelArg_t, kernel, index, size_of_val(buffer), from_ref(buffer).cast());
            }
            call!(clSetKernelArg: clSetKernelArg_t, scale, 1, size_of::<f32>(), from_ref(&FACTOR).cast());
            Ok(Self {
                queue: create!(clCreateCommandQueue: clCreateCommandQueue_t, context, device, 0),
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
