//! Finds an API's functions as a program that linked its loader would: the tracer's come first.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

/// Returns the file that was found, which stays loaded for good. The error is the dynamic linker's.
pub fn load(library: impl AsRef<Path>) -> Result<PathBuf> {
    let name = CString::new(library.as_ref().as_os_str().as_bytes())?;
    // SAFETY: the name is a C string, and loaders and drivers are made to be opened like this. A
    // failure leaves a message, and a handle is a `link_map`, whose second word is the path.
    let path = unsafe {
        let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL);
        if handle.is_null() {
            bail!("{}", CStr::from_ptr(libc::dlerror()).to_string_lossy());
        }
        CStr::from_ptr(*handle.cast::<*const c_char>().add(1))
    };
    Ok(Path::new(OsStr::from_bytes(path.to_bytes())).canonicalize()?)
}

/// The same, for a library that must export a function.
pub fn load_with(library: &Path, export: &str) -> Result<PathBuf> {
    let path = load(library)?;
    // SAFETY: the function is never called.
    let found = unsafe { find(export, None::<extern "C" fn()>) };
    ensure!(found.is_ok(), "{} is some other library: it has no {export}", path.display());
    Ok(path)
}

/// What comes before the first zero.
pub fn text(bytes: impl IntoIterator<Item = u8>) -> String {
    String::from_utf8_lossy(&Vec::from_iter(bytes.into_iter().take_while(|&byte| byte != 0))).into()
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
        $crate::probe::symbols::find(stringify!($name), <$type>::None)?
    };
}
pub(crate) use function;

/// Calls a function whose result is zero for success, and returns early if it is not.
macro_rules! call {
    ($name:ident: $type:ty, $($argument:expr),*) => {{
        let status = $crate::probe::symbols::function!($name: $type)($($argument),*);
        anyhow::ensure!(status == 0, "{} returned {status} ({status:#x})", stringify!($name));
    }};
}
pub(crate) use call;
