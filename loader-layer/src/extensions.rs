//! The route of functions that a driver hands out by name. Unknown names pass untouched.

use std::ffi::{CStr, c_char};

use xputrace_tracer::{Api, Handle, calls, guarded};

use crate::routes::{self, Route};
use crate::x86_64::{Context, Unused};
use crate::{Address, npu};

pub unsafe extern "C-unwind" fn opencl(name: u64, _: Unused, _: Unused, route: Context) -> u64 {
    // SAFETY: the arguments are the program's, and every entry is given a route.
    unsafe {
        let real = calls::clGetExtensionFunctionAddress(name, route.get());
        wrap(route.get(), Api::OpenCl, 0, name, real)
    }
}

pub unsafe extern "C-unwind" fn opencl_for_platform(
    platform: u64,
    name: u64,
    _: Unused,
    _: Unused,
    route: Context,
) -> u64 {
    // SAFETY: as above.
    unsafe {
        let real = calls::clGetExtensionFunctionAddressForPlatform(platform, name, route.get());
        wrap(route.get(), Api::OpenCl, platform, name, real)
    }
}

pub unsafe extern "C-unwind" fn level_zero(
    driver: u64,
    name: u64,
    place: u64,
    _: Unused,
    _: Unused,
    route: Context,
) -> u64 {
    // SAFETY: as above. After a call that succeeded, `place` holds what the driver found.
    unsafe {
        let result = calls::zeDriverGetExtensionFunctionAddress(driver, name, place, route.get());
        if let Some(place) = (place as *mut u64).as_mut().filter(|_| result as u32 == 0) {
            let text = (name != 0).then(|| CStr::from_ptr(name as *const c_char));
            let table = guarded(|| npu::copy(route.get(), driver, text?, None, *place as usize));
            *place = match table.flatten() {
                Some(table) => table as u64,
                None => wrap(route.get(), Api::LevelZero, driver, name, *place),
            };
        }
        result
    }
}

/// # Safety
/// If `real` is not null, `name` is a C string.
unsafe fn wrap(route: Route, api: Api, owner: u64, name: u64, real: u64) -> u64 {
    let wrapped = || {
        let real = Address::new(real as *mut _).filter(|_| name != 0)?;
        // SAFETY: the caller vouches for it.
        let function = calls::function_named(unsafe { CStr::from_ptr(name as *const c_char) })?;
        let function = match api {
            // SAFETY: the platform has just given out the function.
            Api::OpenCl => unsafe { xputrace_tracer::form_on(route, Handle(owner as _), function) },
            Api::LevelZero | Api::Media => function,
        };
        // For these an OpenCL loader gives its own function, which goes through the layers.
        let comes_back = calls::is_in_opencl_dispatch(function) && routes::is_below_layer(route);
        (calls::api(function) == api && !comes_back)
            .then(|| routes::wrap(route, routes::owned_by(owner), function, real))
    };
    guarded(wrapped).flatten().map_or(real, |wrapped| wrapped.as_ptr() as u64)
}
