//! Extension calls bypass the loader, so their handles may still be the loader's wrappers.

use std::ffi::c_void;

use crate::context::Context;
use crate::device::Device;
use crate::event::Event;
use crate::ffi::{Handle, Kind};
use crate::list::List;

pub trait Wrappable: Kind {
    /// Its `zel_handle_type_t`.
    const HANDLE_TYPE: u32;
}

impl Wrappable for Device {
    const HANDLE_TYPE: u32 = 1;
}
impl Wrappable for Context {
    const HANDLE_TYPE: u32 = 2;
}
impl Wrappable for List {
    const HANDLE_TYPE: u32 = 4;
}
impl Wrappable for Event {
    const HANDLE_TYPE: u32 = 7;
}

/// Like Intel's driver, this looks the loader's function up at every use.
pub fn unwrapped<T: Wrappable>(handle: Handle<T>) -> Handle<T> {
    type Translate<T> = unsafe extern "C" fn(u32, Handle<T>, *mut Handle<T>) -> u32;
    let mut own = handle;
    if handle.is_null() {
        return own;
    }
    // SAFETY: the names are terminated, and the loader's header gives this signature.
    unsafe {
        let loader =
            libc::dlopen(c"libze_loader.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        if !loader.is_null() {
            let found = libc::dlsym(loader, c"zelLoaderTranslateHandle".as_ptr());
            if let Some(translate) = std::mem::transmute::<*mut c_void, Option<Translate<T>>>(found)
            {
                translate(T::HANDLE_TYPE, handle, &mut own);
            }
            libc::dlclose(loader);
        }
    }
    own
}
