//! The route of `OPENCL_LAYERS`, which needs no preloading.

use std::ffi::c_void;

use opencl_sys::cl_layer::{CL_LAYER_API_VERSION, CL_LAYER_API_VERSION_100, CL_LAYER_NAME};
use opencl_sys::{CL_INVALID_VALUE, CL_OUT_OF_HOST_MEMORY};
use xputrace_tracer::{calls, guarded};

use crate::linker::{self, Library, Scope};
use crate::{Address, routes, tables};

const API_VERSION: [u8; 4] = CL_LAYER_API_VERSION_100.to_ne_bytes();

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(
    query: u32,
    capacity: usize,
    value: *mut u8,
    size: *mut usize,
) -> i32 {
    let answer: &[u8] = match query {
        CL_LAYER_API_VERSION => &API_VERSION,
        CL_LAYER_NAME => b"xputrace\0",
        _ => return CL_INVALID_VALUE,
    };
    if !value.is_null() && capacity < answer.len() {
        return CL_INVALID_VALUE;
    }
    // SAFETY: each pointer is null or valid to write, `value` for `capacity` bytes.
    unsafe {
        if !value.is_null() {
            value.copy_from_nonoverlapping(answer.as_ptr(), answer.len());
        }
        if let Some(size) = size.as_mut() {
            *size = answer.len();
        }
    }
    0
}

/// ocl-icd calls only this one.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    count: u32,
    below: *const Option<Address>,
    our_count: *mut u32,
    ours: *mut *const Option<Address>,
) -> i32 {
    // SAFETY: the arguments are the loader's.
    unsafe { initialise(count, below, our_count, ours) }
}

/// The Khronos loader skips a layer without this one. It does not go through the other, because
/// an exported name may be bound to another layer's.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    count: u32,
    below: *const Option<Address>,
    our_count: *mut u32,
    ours: *mut *const Option<Address>,
    _properties: *const c_void,
) -> i32 {
    // SAFETY: the arguments are the loader's.
    unsafe { initialise(count, below, our_count, ours) }
}

/// # Safety
/// `below` has `count` slots, and the other pointers are valid to write, unless any is null.
unsafe fn initialise(
    count: u32,
    below: *const Option<Address>,
    our_count: *mut u32,
    ours: *mut *const Option<Address>,
) -> i32 {
    if below.is_null() || our_count.is_null() || ours.is_null() {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the caller vouches for the pointers, and the copy has as many slots.
    let done = guarded(|| unsafe {
        let slots = std::slice::from_raw_parts(below, count as usize).to_vec().leak();
        // A preloaded copy has seen each call before it gets here.
        if linker::preloaded_copy().is_none() {
            // The tracer goes on using these functions after the program has closed the loader.
            let holders = slots.iter().filter_map(|&slot| Library::at(slot?.as_ptr()));
            let kept = Vec::from_iter(holders.filter_map(|holder| Scope::keep(&holder.path)));
            let route = routes::below_layer(*kept.first().unwrap_or(&Scope::NEXT));
            let all = Vec::from_iter(0..slots.len());
            tables::wrap_slots(route, calls::OPENCL_DISPATCH, &all, slots.as_mut_ptr());
        }
        (*our_count, *ours) = (count, slots.as_ptr());
    });
    done.map_or(CL_OUT_OF_HOST_MEMORY, |()| 0)
}
