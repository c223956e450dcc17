//! Command-buffer functions changed their parameters under the same names. A platform's version of
//! the extension tells which ones a pointer takes.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use opencl_sys::{CL_DEVICE_EXTENSIONS_WITH_VERSION, CL_DEVICE_TYPE_ALL, make_version};

use super::devices::device_info;
use super::{MAX_INFO_BYTES, ask_array};
use crate::{Dispatch, Handle, calls};

/// A `cl_name_version`: the version, and 64 bytes for the name.
const ENTRY_BYTES: usize = 68;

/// The function, or its earlier draft if that is what `platform` implements.
///
/// # Safety
/// `platform` must be null, or have given out a pointer to the function.
pub unsafe fn form_on(next: &Dispatch, platform: Handle, function: usize) -> usize {
    let name = calls::name(function);
    let draft = CString::new([name.to_bytes(), b"_draft"].concat()).unwrap_or_default();
    let Some(draft) = calls::function_named(&draft) else { return function };
    let (extension, changed_in) = match name == c"clUpdateMutableCommandsKHR" {
        true => (c"cl_khr_command_buffer_mutable_dispatch", make_version(0, 9, 2)),
        false => (c"cl_khr_command_buffer", make_version(0, 9, 5)),
    };
    let mut devices = [Handle::NULL; 64];
    let capacity = devices.len() as u32;
    // SAFETY: the caller vouches for the platform, and the array has that capacity.
    unsafe {
        next.clGetDeviceIDs(
            platform,
            CL_DEVICE_TYPE_ALL,
            capacity,
            devices.as_mut_ptr(),
            null_mut(),
        )
    };
    let mut devices = devices.into_iter().map_while(Handle::non_null);
    let version = devices.find_map(|device| version_of(next, device, extension));
    // If it is not known, the longer form passes on all that the program may have given.
    if version.is_some_and(|version| version < changed_in) { draft } else { function }
}

fn version_of(next: &Dispatch, device: Handle, extension: &CStr) -> Option<u32> {
    let query = device_info(next, device, CL_DEVICE_EXTENSIONS_WITH_VERSION);
    let entries = ask_array::<u8>(MAX_INFO_BYTES, query)?;
    entries.chunks_exact(ENTRY_BYTES).find_map(|entry| {
        let (version, name) = entry.split_first_chunk()?;
        name.starts_with(extension.to_bytes_with_nul()).then(|| u32::from_ne_bytes(*version))
    })
}
