//! What `include/xputrace.h` calls.

use std::ffi::c_char;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use xputrace_tracer::ranges::{self, Domain, Key};

/// Programs are compiled against this layout. More functions need a table of another name.
#[repr(C)]
struct Functions {
    begin: unsafe extern "C" fn(*const c_char),
    end: extern "C" fn(),
    start: unsafe extern "C" fn(*const c_char) -> u64,
    stop: extern "C" fn(u64),
    mark: unsafe extern "C" fn(*const c_char),
    pause: extern "C" fn(),
    resume: extern "C" fn(),
}

#[unsafe(export_name = "xputrace_functions_1")]
static FUNCTIONS: Functions = Functions { begin, end, start, stop, mark, pause, resume };

fn key(range: u64) -> Key {
    (0, [range, 0, 0])
}

unsafe extern "C" fn begin(name: *const c_char) {
    // SAFETY: the program gives a C string or null.
    ranges::begin(Domain::HEADER, unsafe { ranges::text(name) });
}

extern "C" fn end() {
    ranges::end(Domain::HEADER.id);
}

unsafe extern "C" fn start(name: *const c_char) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let range = NEXT.fetch_add(1, Relaxed);
    // SAFETY: the program gives a C string or null.
    ranges::start(Domain::HEADER, key(range), unsafe { ranges::text(name) });
    range
}

extern "C" fn stop(range: u64) {
    ranges::stop(Domain::HEADER.id, key(range));
}

unsafe extern "C" fn mark(name: *const c_char) {
    // SAFETY: the program gives a C string or null.
    ranges::mark(Domain::HEADER, unsafe { ranges::text(name) });
}

pub extern "C" fn pause() {
    xputrace_tracer::guarded(xputrace_tracer::pause);
}

pub extern "C" fn resume() {
    xputrace_tracer::guarded(xputrace_tracer::resume);
}
