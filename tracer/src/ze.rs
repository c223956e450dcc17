//! The shapes that Level Zero's calls have in common, for the calls that the tracer makes itself.

use std::ffi::c_void;
use std::ptr::null_mut;

use crate::Handle;
use crate::os::threads::PostponeCancellation;

pub(crate) fn succeeded(result: u64) -> bool {
    result as u32 == ze_sys::ZE_RESULT_SUCCESS
}

/// Makes an object with a call that stores its handle. A launch may need one, and the driver may
/// reach a cancellation point for it.
pub(crate) fn make(call: impl FnOnce(*mut Handle) -> u32) -> Option<Handle> {
    let (mut handle, _cancellation) = (Handle::NULL, PostponeCancellation::new());
    ok(call(&mut handle)).and(handle.non_null())
}

pub(crate) fn ok(result: u32) -> Option<()> {
    (result == ze_sys::ZE_RESULT_SUCCESS).then_some(())
}

/// Makes a call that counts handles, and then lists them.
pub(crate) fn handles(call: impl Fn(*mut u32, *mut Handle) -> u32) -> Vec<Handle> {
    let mut count = 0;
    let list = ok(call(&mut count, null_mut())).filter(|()| count > 0).and_then(|()| {
        let mut handles = vec![Handle::NULL; count as usize];
        ok(call(&mut count, handles.as_mut_ptr()))?;
        handles.truncate(count as usize);
        Some(handles)
    });
    list.unwrap_or_default()
}

/// Has a call fill `blank`, a struct of the type that it expects.
pub(crate) fn filled<T>(mut blank: T, call: impl FnOnce(*mut c_void) -> u32) -> Option<T> {
    ok(call((&raw mut blank).cast())).map(|()| blank)
}

/// A struct with only its `stype` set.
macro_rules! blank {
    ($type:ident, $stype:ident) => {
        $type { stype: $stype, ..Default::default() }
    };
}
pub(crate) use blank;
