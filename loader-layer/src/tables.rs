//! The route of a program that has Level Zero's loader fill dispatch tables, as its static stub does.

use std::ffi::c_void;

use xputrace_tracer::{calls, guarded};

use crate::linker::{self, Library};
use crate::list::List;
use crate::routes::{self, Route};
use crate::x86_64::{self, Context, Target, Unused};
use crate::{Address, level_zero_layer, linked, lookups};

/// Far more than any table has.
const PROBE_SLOTS: usize = 1024;
/// Sets table pointers apart from those of symbols, which a loader's layers may treat differently.
const OWNER: u64 = 1;

pub type GetterFn = unsafe extern "C" fn(u32, *mut Option<Address>) -> u32;

struct Getter {
    route: Route,
    table: usize,
    real: GetterFn,
    stub: std::sync::OnceLock<usize>,
}

static GETTERS: List<Getter> = List::new();

fn getter(route: Route, table: usize, real: Address) -> &'static Getter {
    let known = GETTERS
        .iter()
        .find(|known| known.real as *mut c_void == real.as_ptr() && known.table == table);
    // SAFETY: a function of this name has this signature.
    let real = unsafe { std::mem::transmute::<Address, GetterFn>(real) };
    known.unwrap_or_else(|| GETTERS.push(Getter { route, table, real, stub: Default::default() }))
}

/// For a getter that the program has looked up.
pub fn wrap_getter(route: Route, table: usize, real: Address) -> Address {
    let getter = getter(route, table, real);
    let new_stub = || {
        x86_64::new_stub(Target::new(fill as *const (), getter)).unwrap_or(real).as_ptr() as usize
    };
    Address::new(*getter.stub.get_or_init(new_stub) as *mut _).unwrap_or(real)
}

/// For a call to our exported getter. The loader sets itself up through these symbols too.
pub fn choose(table: usize, caller: usize) -> Option<Target> {
    let unchanged = Target::new(leave_as_is as *const (), &());
    match linker::preloaded_copy() {
        None => return Some(level_zero_layer::target(table, caller).unwrap_or(unchanged)),
        Some(copy) if !linker::is_ours(copy) => return Some(unchanged),
        Some(_) => {}
    }
    let (name, caller) = (calls::table_name(table), Library::at(caller as *const c_void));
    let real = linked::behind_ours(name, caller.as_ref())?;
    if caller.is_some_and(|caller| lookups::is_behind_us(&caller, name)) {
        return Some(Target::direct(real));
    }
    Some(Target::new(fill as *const (), getter(routes::to_library_of(real)?, table, real)))
}

pub fn absent() -> Target {
    Target::new(unsupported as *const (), &())
}

pub extern "C" fn unsupported() -> u32 {
    ze_sys::ZE_RESULT_ERROR_UNSUPPORTED_FEATURE
}

pub extern "C" fn leave_as_is() -> u32 {
    0
}

unsafe extern "C" fn fill(
    version: u32,
    slots: *mut Option<Address>,
    _: Unused,
    _: Unused,
    getter: Context,
) -> u32 {
    // SAFETY: this target is given a `Getter`, and the arguments are the program's. The real call
    // comes last, because layers remember what they were last shown.
    unsafe {
        let &Getter { route, table, real, .. } = getter.get();
        let filled = guarded(|| probe(real, version, None)).unwrap_or_default();
        let result = real(version, slots);
        if result == 0 {
            wrap_slots(route, table, &filled, slots);
        }
        result
    }
}

/// The slots that `getter` changes at `version`. Nothing else tells how long the caller's table is.
pub fn probe(getter: GetterFn, version: u32, filler: Option<Address>) -> Vec<usize> {
    let mut slots = vec![filler; PROBE_SLOTS];
    // SAFETY: the table is longer than any.
    unsafe { getter(version, slots.as_mut_ptr()) };
    (0..PROBE_SLOTS).filter(|&index| slots[index] != filler).collect()
}

/// # Safety
/// The table must have each slot in `indices`.
pub unsafe fn wrap_slots(
    route: Route,
    table: usize,
    indices: &[usize],
    slots: *mut Option<Address>,
) {
    guarded(|| {
        for (index, function) in
            indices.iter().filter_map(|&index| Some((index, calls::table_slot(table, index)?)))
        {
            // SAFETY: the caller vouches for it.
            let slot = unsafe { &mut *slots.add(index) };
            *slot = slot.map(|real| routes::wrap(route, OWNER, function, real));
        }
    });
}
