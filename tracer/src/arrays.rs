//! Arrays and strings as C hands them over.

use std::ffi::{CStr, c_char};

use crate::Handle;

/// # Safety
/// `array` is null or has `count` elements.
pub(crate) unsafe fn elements<'a, T>(array: *const T, count: impl TryInto<usize>) -> &'a [T] {
    match count.try_into() {
        // SAFETY: the caller vouches for it.
        Ok(count) if !array.is_null() => unsafe { std::slice::from_raw_parts(array, count) },
        _ => &[],
    }
}

/// # Safety
/// `text` is null or ends with a zero.
pub(crate) unsafe fn c_string<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text).to_bytes() } }
}

/// # Safety
/// `array` is null, or the driver has filled it: `capacity` and `count` are as it left them.
pub(crate) unsafe fn returned<'a>(
    array: *const Handle,
    capacity: u32,
    count: *const u32,
) -> &'a [Handle] {
    // SAFETY: the caller vouches for both.
    unsafe { elements(array, count.as_ref().map_or(0, |&count| count.min(capacity))) }
}

/// Up to the first zero.
pub(crate) fn text(chars: &[c_char]) -> String {
    let bytes = Vec::from_iter(chars.iter().map(|&char| char as u8).take_while(|&byte| byte != 0));
    String::from_utf8_lossy(&bytes).into_owned()
}
