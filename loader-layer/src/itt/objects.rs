//! ITT's domains, string handles and events. A static part makes the first two itself until it has
//! opened its collector, so those that we are given need not be ours.

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize, Ordering::*};

use xputrace_tracer::ranges::{self, Interned, TOO_MANY_NAMES};

/// `__itt_domain`. The program may switch it off, and the static part's macros then make no calls.
#[repr(C)]
pub struct Domain {
    is_on: AtomicI32,
    name: AtomicPtr<c_char>,
    reserved: [AtomicUsize; 4],
}

/// `__itt_string_handle`.
#[repr(C)]
pub struct Handle {
    text: AtomicPtr<c_char>,
    reserved: [AtomicUsize; 4],
}

static DOMAINS: Interned<Domain, { 1 << 13 }> = Interned::new();
static HANDLES: Interned<Handle, { 1 << 17 }> = Interned::new();

const MAX_EVENTS: usize = 4096;
/// An event is a place here. The first stands for all that came too late for one.
static EVENT_NAMES: [AtomicPtr<c_char>; 1 + MAX_EVENTS] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; 1 + MAX_EVENTS];
static EVENTS: Interned<(), { 2 * MAX_EVENTS }> = Interned::new();

impl Domain {
    const fn new(name: &'static [u8]) -> Self {
        let name = AtomicPtr::new(name.as_ptr().cast_mut().cast());
        Self { is_on: AtomicI32::new(1), name, reserved: [const { AtomicUsize::new(0) }; 4] }
    }

    /// Domains of one name are the same, whoever made them.
    #[inline]
    pub fn identify(domain: Option<&Self>) -> ranges::Domain<'static> {
        // SAFETY: a domain's name is a C string.
        let name = domain.map(|domain| unsafe { ranges::text(domain.name.load(Relaxed)) });
        match DOMAINS.get(0, name.unwrap_or_default(), Self::new) {
            Some(entry) => ranges::Domain { id: entry.id, name: entry.text() },
            None => ranges::Domain { id: u32::MAX, name: TOO_MANY_NAMES.to_bytes() },
        }
    }
}

impl Handle {
    const fn new(text: &'static [u8]) -> Self {
        let text = AtomicPtr::new(text.as_ptr().cast_mut().cast());
        Self { text, reserved: [const { AtomicUsize::new(0) }; 4] }
    }

    #[inline]
    pub fn text(handle: Option<&Self>) -> &[u8] {
        // SAFETY: a handle's text is a C string.
        unsafe { ranges::text(handle.map_or(std::ptr::null_mut(), |it| it.text.load(Relaxed))) }
    }
}

pub unsafe extern "C" fn domain_create(name: *const c_char) -> Option<&'static Domain> {
    static TOO_MANY: Domain = Domain::new(TOO_MANY_NAMES.to_bytes_with_nul());
    // SAFETY: the program gives a C string or null.
    let name = unsafe { ranges::text(name.as_ref().map(|_| name)?) };
    Some(DOMAINS.get(0, name, Domain::new).map_or(&TOO_MANY, |entry| &entry.value))
}

pub unsafe extern "C" fn string_handle_create(text: *const c_char) -> Option<&'static Handle> {
    static TOO_MANY: Handle = Handle::new(TOO_MANY_NAMES.to_bytes_with_nul());
    // SAFETY: the program gives a C string or null.
    let text = unsafe { ranges::text(text.as_ref().map(|_| text)?) };
    Some(HANDLES.get(0, text, Handle::new).map_or(&TOO_MANY, |entry| &entry.value))
}

/// The name need not end in a zero.
pub unsafe extern "C" fn event_create(name: *const c_char, length: c_int) -> c_int {
    let name = match usize::try_from(length) {
        // SAFETY: the program gives that many bytes, or a shorter C string.
        Ok(length @ 1..) if !name.is_null() => unsafe { ranges::text_within(name, length) },
        // SAFETY: the program gives a C string or null.
        _ => unsafe { ranges::text(name) },
    };
    EVENTS.get(0, name, |_| ()).map_or(0, |entry| {
        // Release pairs with the load in `event_name`.
        EVENT_NAMES[entry.id as usize].store(entry.text().as_ptr().cast_mut().cast(), Release);
        entry.id as c_int
    })
}

pub fn event_name(event: c_int) -> &'static [u8] {
    let name = EVENT_NAMES.get(event as usize).map(|name| name.load(Acquire));
    // SAFETY: an interned text is never freed, and a zero follows it.
    let name = name.filter(|name| !name.is_null()).map(|name| unsafe { ranges::text(name) });
    name.unwrap_or(TOO_MANY_NAMES.to_bytes())
}
