//! Finds an API's functions as a program that linked its loader would: the tracer's come first.

use std::ffi::{CStr, CString, c_void};

use anyhow::{Result, ensure};

/// The library stays loaded for good.
pub fn load(library: &CStr) -> Result<()> {
    // SAFETY: the name is a C string, and loaders and drivers are made to be opened like this.
    let handle = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
    ensure!(!handle.is_null(), "cannot load {}", library.to_string_lossy());
    Ok(())
}

/// # Safety
///
/// `F` must be the function's pointer type.
pub unsafe fn find<F: Copy>(name: &str, _type: Option<F>) -> Result<F> {
    const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };
    let symbol = CString::new(name)?;
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()) };
    ensure!(!address.is_null(), "the loader lacks {name}");
    // SAFETY: the caller vouches for the type, and the address is not null.
    Ok(unsafe { std::mem::transmute_copy(&address) })
}

/// The function of that name. The bindings' types are optional function pointers.
macro_rules! function {
    ($name:ident: $type:ty) => {
        super::symbols::find(stringify!($name), <$type>::None)?
    };
}
pub(super) use function;

/// Calls a function whose result is zero for success, and returns early if it is not.
macro_rules! call {
    ($name:ident: $type:ty, $($argument:expr),*) => {{
        let status = super::symbols::function!($name: $type)($($argument),*);
        anyhow::ensure!(status == 0, "{} returned {status} ({status:#x})", stringify!($name));
    }};
}
pub(super) use call;
