//! A program annotated with Intel's own ITT library. Its calls go to the OpenCL loader.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use ittapi_sys::*;

/// As the macros of `ittnotify.h` do: a function is called only if it has a pointer.
macro_rules! itt {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: the arguments are as the API asks, and only the first call sets the pointers.
        unsafe { pastey::paste!([<__itt_ $function _ptr__3_0>]).map(|call| call($($argument),*)) }
    };
}

fn id(number: u64) -> __itt_id {
    __itt_id { d1: number, d2: 0, d3: 0 }
}

fn domain(name: &CStr) -> *mut __itt_domain {
    itt!(domain_create(name.as_ptr())).unwrap_or(null_mut())
}

fn handle(text: &CStr) -> *mut __itt_string_handle {
    itt!(string_handle_create(text.as_ptr())).unwrap_or(null_mut())
}

fn call(times: usize) {
    // SAFETY: this is the function's signature, and the loader stays loaded.
    unsafe {
        let loader = Box::leak(Box::new(libloading::Library::new("libOpenCL.so.1").unwrap()));
        let function = loader.get::<extern "C" fn(usize) -> i32>("clFlush").unwrap();
        (0..times).for_each(|_| assert_ne!(function(0), 0));
    }
}

fn main() {
    // These two are made before the collector is opened, and the others by the collector.
    let (early, outer) = (domain(c"early"), handle(c"outer"));
    itt!(thread_set_name(c"the main thread of this program".as_ptr()));
    itt!(task_end(early));
    let late = domain(c"late");
    let begin = |domain, name| itt!(task_begin(domain, id(0), id(0), name));

    begin(early, outer);
    for _ in 0..3 {
        begin(domain(c"early"), handle(c"inner"));
        call(2);
        itt!(task_end(early));
    }
    itt!(task_end(late));
    itt!(pause());
    begin(early, handle(c"paused"));
    call(5);
    itt!(resume());
    itt!(task_end(early));
    call(1);
    begin(late, handle(c"crossing"));
    itt!(task_end(early));
    call(4);
    itt!(task_end(late));

    itt!(task_begin_overlapped(late, id(1), id(0), handle(c"first")));
    call(1);
    itt!(task_begin_overlapped(late, id(2), id(0), handle(c"second")));
    call(2);
    itt!(task_end_overlapped(late, id(1)));
    call(4);
    std::thread::spawn(|| itt!(task_end_overlapped(domain(c"late"), id(2)))).join().unwrap();

    itt!(region_begin(late, id(1), id(0), handle(c"region")));
    itt!(frame_begin_v3(late, null_mut()));
    itt!(frame_begin_v3(late, null_mut()));
    itt!(marker(late, id(0), handle(c"marker"), __itt_scope___itt_scope_track));
    itt!(frame_end_v3(late, null_mut()));
    itt!(frame_end_v3(late, null_mut()));
    itt!(region_end(late, id(1)));
    let then = itt!(get_timestamp()).unwrap_or(0);
    call(3);
    itt!(frame_submit_v3(early, null_mut(), then, u64::MAX));

    let event = itt!(event_create(c"event, and more".as_ptr(), 5)).unwrap_or(0);
    itt!(event_start(event));
    itt!(event_start(event));
    call(1);
    itt!(event_end(event));
    begin(late, handle(c"endless"));

    if std::env::args().len() > 1 {
        for number in 0..70_000 {
            begin(early, handle(&CString::new(format!("name {number}")).unwrap()));
            itt!(task_end(early));
        }
    }
    println!("done");
}
