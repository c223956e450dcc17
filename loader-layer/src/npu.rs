//! The route of the NPU's extension tables. The driver refills its own table at every lookup, so
//! the program gets a copy.
//!
//! A table does not say how long it is. The slots that its version promises are wrapped at once.
//! Each of the others gets a stub that reads the driver's slot only if the program calls it.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::*};

use xputrace_tracer::npu::tables::{Offer, SLOTS};
use xputrace_tracer::os::memory::read_checked;
use xputrace_tracer::{Handle, calls, guarded, note_problem};
use ze_sys::npu::ExtensionRequest;

use crate::Address;
use crate::list::List;
use crate::routes::{self, Route};
use crate::x86_64::opaque::{self, Arguments};
use crate::x86_64::{Context, Unused};

struct Copy {
    /// Picks its stubs.
    number: usize,
    route: Route,
    driver: u64,
    real: usize,
    offer: Offer,
    slots: [AtomicUsize; SLOTS],
}

static COPIES: List<Copy> = List::new();
static COPY_COUNT: AtomicUsize = AtomicUsize::new(0);

/// What to give the program for `real`. `None` unless `name` is that of an NPU table.
///
/// # Safety
/// `driver` has just given `real` for that name.
pub unsafe fn copy(
    route: Route,
    driver: u64,
    name: &CStr,
    wanted: Option<u32>,
    real: usize,
) -> Option<usize> {
    if real == 0 || COPIES.iter().any(|copy| copy.slots.as_ptr() as usize == real) {
        return None;
    }
    let handle = Handle(driver as usize);
    // SAFETY: the caller vouches for the driver, which gives the companion too.
    let offer = unsafe {
        let offer = Offer::of(route, handle, name, wanted)?;
        if let Some((name, table)) = offer.companion(route, handle) {
            copy(route, driver, name, None, table as usize);
        }
        offer
    };
    let is_same = |copy: &&Copy| {
        std::ptr::eq(copy.route, route) && (copy.driver, copy.real) == (driver, real)
    };
    let copy = COPIES.iter().find(is_same).or_else(|| Copy::add(route, driver, real, offer))?;
    for slot in 0..offer.length() {
        if let Some((function, real)) = offer.function(slot).zip(copy.real_slot(slot)) {
            copy.wrap(slot, function, real);
        }
    }
    Some(copy.slots.as_ptr() as usize)
}

impl Copy {
    fn add(route: Route, driver: u64, real: usize, offer: Offer) -> Option<&'static Self> {
        let number = COPY_COUNT.fetch_add(1, Relaxed);
        if (number + 1) * SLOTS > opaque::COUNT {
            note_problem("some NPU calls are missing: too many extension tables");
            return None;
        }
        let slots = std::array::from_fn(|slot| opaque::stub(number * SLOTS + slot).into());
        let copy = Self { number, route, driver, real, offer, slots };
        // A program may test a new slot for null. Past the table's end, nothing depends on the read.
        for slot in (0..SLOTS).filter(|&slot| offer.is_newer() && copy.real_slot(slot) == Some(0)) {
            copy.slots[slot].store(0, Relaxed);
        }
        Some(COPIES.push(copy))
    }

    fn real_slot(&self, slot: usize) -> Option<usize> {
        let mut bytes = [0; size_of::<usize>()];
        read_checked(self.real + slot * bytes.len(), &mut bytes)
            .then(|| usize::from_ne_bytes(bytes))
    }

    fn wrap(&self, slot: usize, function: usize, real: usize) -> usize {
        let wrap = |real| routes::wrap(self.route, routes::owned_by(self.driver), function, real);
        let wrapped =
            Address::new(real as *mut c_void).map_or(0, |real| wrap(real).as_ptr() as usize);
        // Release makes the stub's target visible to a thread that finds the stub here.
        self.slots[slot].store(wrapped, Release);
        wrapped
    }
}

/// Where the stubs of slots that were not wrapped at once lead.
pub unsafe extern "C-unwind" fn call_slot(stub: usize, arguments: &Arguments) -> u64 {
    let (number, slot) = (stub / SLOTS, stub % SLOTS);
    let Some(copy) = COPIES.iter().find(|copy| copy.number == number) else {
        return ze_sys::ZE_RESULT_ERROR_UNINITIALIZED.into();
    };
    // SAFETY: the program has called this slot, so it would have read and called the driver's.
    unsafe {
        let real = (copy.real as *const usize).add(slot).read();
        match copy
            .offer
            .function(slot)
            .and_then(|function| guarded(|| copy.wrap(slot, function, real)))
        {
            Some(wrapped) => opaque::call(wrapped, arguments),
            None => copy
                .offer
                .record_unknown(slot, arguments.integers, || opaque::call(real, arguments)),
        }
    }
}

/// The driver extension's own way to the other tables.
pub unsafe extern "C-unwind" fn get_extension(
    driver: u64,
    request: u64,
    _: Unused,
    _: Unused,
    route: Context,
) -> u64 {
    // SAFETY: the arguments are the program's. After a call that succeeded, the request is valid
    // and its place holds what the driver found.
    unsafe {
        let result = calls::zeDriverGetExtension(driver, request, route.get());
        if let Some(request) =
            (request as *const ExtensionRequest).as_ref().filter(|_| result as u32 == 0)
            && let Some(place) = request.table.as_mut().filter(|_| !request.name.is_null())
        {
            let (route, name) = (routes::parent(route.get()), CStr::from_ptr(request.name));
            let table =
                guarded(|| copy(route, driver, name, Some(request.version), *place as usize));
            *place = table.flatten().map_or(*place, |table| table as *mut c_void);
        }
        result
    }
}
