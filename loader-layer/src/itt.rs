//! Acts as a collector of Intel's Instrumentation and Tracing Technology (ITT).
//!
//! Each library that uses ITT has its own copy of the API's static part. That opens the library
//! which a variable names, and hands `__itt_api_init` its table of function pointers to fill.

mod functions;
mod objects;

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::ops::ControlFlow::{Break, Continue};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use xputrace_tracer::os::modules;
use xputrace_tracer::{ITT_VARIABLE, guarded, say, set_variable, settings};

use crate::linker::{self, MARKER};

const MAGIC: [u8; 8] = [0xed, 0xab, 0xab, 0xec, 0x0d, 0xee, 0xda, 0x30];
/// Up to this build the table's entries were shorter.
const LAST_OLD_BUILD: u64 = 20_101_001;

/// The start of `__itt_global`.
#[repr(C)]
struct StaticPart {
    magic: [u8; 8],
    _version: [u64; 2],
    build: u64,
    _flags: [i64; 3],
    _mutex: libc::pthread_mutex_t,
    _library_and_handlers: [usize; 3],
    table: *const Slot,
}

/// `__itt_api_info`. The last has no name.
#[repr(C)]
struct Slot {
    name: *const c_char,
    pointer: *mut *const c_void,
    _initial: usize,
    /// What the static part uses when there is no collector.
    fallback: *const c_void,
    group: u32,
}

/// To be called as the library is loaded.
pub fn offer_to_collect() {
    if !settings().itt || linker::is_second_copy() {
        return;
    }
    let Some(own) = linker::first_copy() else { return };
    let own = Path::new(OsStr::from_bytes(own.path.to_bytes()));
    match std::env::var_os(ITT_VARIABLE).filter(|named| !named.is_empty()) {
        None => {
            let own = std::path::absolute(own).unwrap_or_else(|_| own.to_owned());
            set_variable(ITT_VARIABLE, own.as_os_str());
        }
        Some(named) if Path::new(&named).file_name() == own.file_name() => {}
        Some(named) => say(format_args!(
            "ITT tasks are not recorded, because {ITT_VARIABLE} names {}; unset it to record them",
            named.display()
        )),
    }
}

/// # Safety
/// `part` is a static part's own description, and its lock is held.
#[unsafe(no_mangle)]
unsafe extern "C" fn __itt_api_init(part: *const StaticPart, groups: u32) {
    // The variable may name another copy of this library than the one that records.
    let first_copy = modules::visit(|module| match module.function(MARKER) {
        Some(_) => Break(module.function(c"__itt_api_init").filter(|_| !module.is_ours())),
        None => Continue(()),
    });
    // SAFETY: the caller vouches for the part. Its magic and build vouch for the table's layout.
    guarded(|| unsafe {
        if let Some(init) = first_copy.flatten() {
            type Init = unsafe extern "C" fn(*const StaticPart, u32);
            return std::mem::transmute::<*mut c_void, Init>(init.as_ptr())(part, groups);
        }
        let is_known = |part: &&StaticPart| part.magic == MAGIC && part.build > LAST_OLD_BUILD;
        let Some(part) = part.as_ref().filter(is_known) else { return };
        let slots = (0..).map(|index| &*part.table.add(index));
        for slot in slots.take_while(|slot| !slot.name.is_null()) {
            let own = functions::named(CStr::from_ptr(slot.name).to_bytes());
            *slot.pointer = own.filter(|_| slot.group & groups != 0).unwrap_or(slot.fallback);
        }
    });
}
