//! What the programs that drive OpenCL share. After an error the process ends, so nothing is
//! released then.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ptr::{from_mut, from_ref, null, null_mut};

use anyhow::{Context as _, Result};
use opencl_sys::cl_function_types::*;
use opencl_sys::*;
use xputrace_format::words::word_of;

use super::inventory::{Kind, Listed};
use super::symbols::{self, call, function};

pub const KERNELS: &CStr = c"
kernel void vector_add(global const float *a, global const float *b, global float *sum) {
    size_t i = get_global_id(0);
    sum[i] = a[i] + b[i];
}
kernel void scale(global float *x, float factor) { x[get_global_id(0)] *= factor; }";

/// A `cl_name_version`: a packed version, then a name.
const NAME_VERSION_BYTES: usize = size_of::<cl_name_version>();

/// Calls a function that returns an object, and its status through a last parameter.
macro_rules! create {
    ($name:ident: $type:ty, $($argument:expr),*) => {{
        let mut status = 0;
        let object = $crate::probe::symbols::function!($name: $type)($($argument),*, &mut status);
        anyhow::ensure!(status == 0, "{} returned {status}", stringify!($name));
        object
    }};
}
pub(crate) use create;

/// A device that the loader has listed.
#[derive(Clone, Copy)]
pub struct Device(pub cl_device_id);

/// Those of every platform.
pub fn devices() -> Result<Vec<Device>> {
    let (mut platforms, mut count, mut all) = ([null_mut(); 64], 0, Vec::new());
    // SAFETY: the types are the functions' own, and each output has the room that is stated.
    unsafe {
        let get = function!(clGetPlatformIDs: clGetPlatformIDs_t);
        let status = get(platforms.len() as u32, platforms.as_mut_ptr(), &mut count);
        anyhow::ensure!(
            [0, CL_PLATFORM_NOT_FOUND_KHR].contains(&status),
            "clGetPlatformIDs returned {status}"
        );
        let get = function!(clGetDeviceIDs: clGetDeviceIDs_t);
        for &platform in platforms.iter().take(count as usize) {
            let (mut found, mut count) = ([null_mut(); 256], 0);
            let room = found.len() as u32;
            if get(platform, CL_DEVICE_TYPE_ALL, room, found.as_mut_ptr(), &mut count) == 0 {
                all.extend(found.into_iter().take(count as usize).map(Device));
            }
        }
    }
    Ok(all)
}

impl Device {
    /// Loads the loader.
    pub fn at(index: usize) -> Result<Self> {
        symbols::load(super::Api::Opencl.loader())?;
        devices()?.get(index).copied().context("the device has gone")
    }

    fn bytes(self, query: u32) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the type is the function's own, and the output has the room that is stated.
        unsafe {
            call!(clGetDeviceInfo: clGetDeviceInfo_t, self.0, query, 0, null_mut(), &mut size);
            let mut bytes = vec![0; size];
            call!(clGetDeviceInfo: clGetDeviceInfo_t, self.0, query, size, bytes.as_mut_ptr().cast(), null_mut());
            Ok(bytes)
        }
    }

    pub fn number(self, query: u32) -> Result<u64> {
        Ok(word_of(&self.bytes(query)?))
    }

    pub fn text(self, query: u32) -> Result<String> {
        Ok(symbols::text(self.bytes(query)?))
    }

    pub fn kind(self) -> Result<Kind> {
        Ok(match self.number(CL_DEVICE_TYPE)? {
            bits if bits & CL_DEVICE_TYPE_GPU != 0 => Kind::Gpu,
            bits if bits & CL_DEVICE_TYPE_CPU != 0 => Kind::Cpu,
            _ => Kind::Other,
        })
    }
}

pub(super) fn describe(device: Device) -> Result<Listed> {
    let mut extension_versions = BTreeMap::new();
    // Some drivers abort on a query that they do not know.
    if device.text(CL_DEVICE_VERSION)?.as_str() >= "OpenCL 3" {
        let list = device.bytes(CL_DEVICE_EXTENSIONS_WITH_VERSION).unwrap_or_default();
        for (version, name) in list.chunks_exact(NAME_VERSION_BYTES).map(|it| it.split_at(4)) {
            let packed = word_of(version) as u32;
            let version = format!(
                "{}.{}.{}",
                version_major(packed),
                version_minor(packed),
                version_patch(packed)
            );
            extension_versions.insert(symbols::text(name.iter().copied()), version);
        }
    }
    let compute_units = device.number(CL_DEVICE_MAX_COMPUTE_UNITS)? as u32;
    Ok(Listed { kind: device.kind()?, compute_units, extension_versions })
}

/// A context of one device.
#[derive(Clone, Copy)]
pub struct Context {
    pub device: Device,
    pub handle: cl_context,
}

impl Context {
    pub fn new(device: Device) -> Result<Self> {
        // SAFETY: the type is the function's own, and a listed device lives for good.
        let handle = unsafe {
            create!(clCreateContext: clCreateContext_t, null(), 1, &device.0, None, null_mut())
        };
        Ok(Self { device, handle })
    }

    pub fn build(self, source: &CStr) -> Result<cl_program> {
        // SAFETY: the types are the functions' own, and the source is a C string.
        unsafe {
            let program = create!(clCreateProgramWithSource: clCreateProgramWithSource_t,
                self.handle, 1, &mut source.as_ptr(), null());
            call!(clBuildProgram: clBuildProgram_t, program, 1, &self.device.0, c"".as_ptr(), None, null_mut());
            Ok(program)
        }
    }

    pub fn queue(self, properties: u64) -> Result<cl_command_queue> {
        // SAFETY: the type is the function's own, and the context has that device.
        Ok(unsafe {
            create!(clCreateCommandQueue: clCreateCommandQueue_t, self.handle, self.device.0, properties)
        })
    }

    pub fn buffer(self, bytes: usize) -> Result<cl_mem> {
        // SAFETY: the type is the function's own.
        Ok(unsafe {
            create!(clCreateBuffer: clCreateBuffer_t, self.handle, CL_MEM_READ_WRITE, bytes, null_mut())
        })
    }
}

/// A kernel whose first arguments are `buffers`.
///
/// # Safety
///
/// The objects must be live.
pub unsafe fn kernel(program: cl_program, name: &CStr, buffers: &[cl_mem]) -> Result<cl_kernel> {
    // SAFETY: the types are the functions' own, and each argument has the size that is stated.
    unsafe {
        let kernel = create!(clCreateKernel: clCreateKernel_t, program, name.as_ptr());
        for (index, buffer) in (0..).zip(buffers) {
            call!(clSetKernelArg: clSetKernelArg_t, kernel, index, size_of_val(buffer), from_ref(buffer).cast());
        }
        Ok(kernel)
    }
}

/// The start and end of a finished command, in the device's nanoseconds.
///
/// # Safety
///
/// The event must be live.
pub unsafe fn stamps(event: cl_event) -> Result<[u64; 2]> {
    let mut stamps = [0; 2];
    let queries = [CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END];
    for (query, stamp) in queries.into_iter().zip(&mut stamps) {
        // SAFETY: the type is the function's own, and the output has the room that is stated.
        unsafe {
            call!(clGetEventProfilingInfo: clGetEventProfilingInfo_t,
                event, query, size_of_val(stamp), from_mut(stamp).cast(), null_mut());
        }
    }
    Ok(stamps)
}
