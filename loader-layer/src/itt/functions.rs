//! The functions of ITT that we serve. Parameters that we do not need are left off the ends.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xputrace_tracer::ranges::{self, Key};

use super::objects::{self, Domain, Handle, domain_create, event_create, string_handle_create};
use crate::header::{pause, resume};

/// `__itt_id`, which is passed on the stack.
#[derive(Clone, Copy)]
#[repr(C)]
struct Id([u64; 3]);

/// Each has ids of its own.
enum Kind {
    Task,
    Region,
    Frame,
    Event,
}

fn key(kind: Kind, id: Option<&Id>) -> Key {
    (kind as u32, id.map_or([0; 3], |id| id.0))
}

const FRAME: &[u8] = b"frame";
const HOST_AND_OFFLOAD: u32 = 3;
const NO_TIMESTAMP: u64 = u64::MAX;

pub fn named(name: &[u8]) -> Option<*const c_void> {
    Some(match name.strip_prefix(b"__itt_")? {
        b"domain_create" => domain_create as _,
        b"string_handle_create" => string_handle_create as _,
        b"thread_set_name" => thread_set_name as _,
        b"task_begin" => task_begin as _,
        b"task_begin_fn" => task_begin_fn as _,
        b"task_begin_ex" | b"task_begin_fn_ex" => task_begin_at as _,
        b"task_end" | b"task_end_ex" => task_end as _,
        b"task_begin_overlapped" => task_begin_overlapped as _,
        b"task_end_overlapped" => task_end_overlapped as _,
        b"task_begin_overlapped_ex" | b"marker_ex" => note_own_timestamps as _,
        b"region_begin" => region_begin as _,
        b"region_end" => region_end as _,
        b"marker" => marker as _,
        b"frame_begin_v3" => frame_begin as _,
        b"frame_end_v3" => frame_end as _,
        b"frame_submit_v3" => frame_submit as _,
        b"get_timestamp" => get_timestamp as _,
        b"event_create" => event_create as _,
        b"event_start" => event_start as _,
        b"event_end" => event_end as _,
        b"pause" | b"detach" => pause as _,
        b"resume" => resume as _,
        b"pause_scoped" => pause_scoped as _,
        b"resume_scoped" => resume_scoped as _,
        _ => return None,
    })
}

unsafe extern "C" fn thread_set_name(name: *const c_char) {
    // SAFETY: the program gives a C string or null.
    ranges::name_thread(Handle::text(unsafe { string_handle_create(name) }));
}

extern "C" fn task_begin(domain: Option<&Domain>, _: Id, _: Id, name: Option<&Handle>) {
    ranges::begin(Domain::identify(domain), Handle::text(name));
}

extern "C" fn task_begin_fn(domain: Option<&Domain>) {
    ranges::begin(Domain::identify(domain), Handle::text(None));
}

extern "C" fn task_begin_at(domain: Option<&Domain>) {
    note_own_timestamps();
    ranges::begin_unrecorded(Domain::identify(domain));
}

extern "C" fn note_own_timestamps() {
    static IS_NOTED: AtomicBool = AtomicBool::new(false);
    if !IS_NOTED.load(Relaxed) {
        IS_NOTED.store(true, Relaxed);
        xputrace_tracer::note_problem(
            "ITT tasks and markers that bring their own times are left out",
        );
    }
}

extern "C" fn task_end(domain: Option<&Domain>) {
    ranges::end(Domain::identify(domain).id);
}

extern "C" fn task_begin_overlapped(domain: Option<&Domain>, id: Id, _: Id, name: Option<&Handle>) {
    ranges::start(Domain::identify(domain), key(Kind::Task, Some(&id)), Handle::text(name));
}

extern "C" fn task_end_overlapped(domain: Option<&Domain>, id: Id) {
    ranges::stop(Domain::identify(domain).id, key(Kind::Task, Some(&id)));
}

extern "C" fn region_begin(domain: Option<&Domain>, id: Id, _: Id, name: Option<&Handle>) {
    ranges::start(Domain::identify(domain), key(Kind::Region, Some(&id)), Handle::text(name));
}

extern "C" fn region_end(domain: Option<&Domain>, id: Id) {
    ranges::stop(Domain::identify(domain).id, key(Kind::Region, Some(&id)));
}

extern "C" fn marker(domain: Option<&Domain>, _: Id, name: Option<&Handle>) {
    ranges::mark(Domain::identify(domain), Handle::text(name));
}

extern "C" fn frame_begin(domain: Option<&Domain>, id: Option<&Id>) {
    ranges::start(Domain::identify(domain), key(Kind::Frame, id), FRAME);
}

extern "C" fn frame_end(domain: Option<&Domain>, id: Option<&Id>) {
    ranges::stop(Domain::identify(domain).id, key(Kind::Frame, id));
}

extern "C" fn frame_submit(domain: Option<&Domain>, _: Option<&Id>, begin: u64, end: u64) {
    let end = if end == NO_TIMESTAMP { ranges::now() } else { end };
    ranges::submit(Domain::identify(domain), FRAME, begin, end);
}

extern "C" fn get_timestamp() -> u64 {
    ranges::now()
}

/// Each thread has its own instance of an event.
fn event_key(event: c_int) -> Key {
    // SAFETY: it takes nothing, and cannot fail.
    key(Kind::Event, Some(&Id([event as u64, unsafe { libc::pthread_self() }, 0])))
}

/// An event need not end. One that starts again first was an instant.
extern "C" fn event_start(event: c_int) -> c_int {
    let (domain, key) = (Domain::identify(None), event_key(event));
    ranges::make_mark(domain.id, key);
    ranges::start(domain, key, objects::event_name(event));
    0
}

extern "C" fn event_end(event: c_int) -> c_int {
    ranges::stop(Domain::identify(None).id, event_key(event));
    0
}

extern "C" fn pause_scoped(scope: u32) {
    if scope & HOST_AND_OFFLOAD == HOST_AND_OFFLOAD {
        pause();
    }
}

extern "C" fn resume_scoped(_scope: u32) {
    resume();
}
