//! The route of standing in as Level Zero's tracing layer, which needs no preloading.
//!
//! The loader then calls our exported getters with tables that it has filled.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xputrace_tracer::{calls, guarded};

use crate::Address;
use crate::linker::{self, Library, Scope};
use crate::list::List;
use crate::routes::{self, Route};
use crate::tables::{self, GetterFn};
use crate::x86_64::{Context, Target, Unused};

const REAL_LAYER: &str = "libze_tracing_layer.so.1";
const LOADER_LANDMARK: &CStr = c"zeLoaderInit";
const GLOBAL_GETTER: &CStr = c"zeGetGlobalProcAddrTable";

struct Request {
    route: Route,
    table: usize,
    /// The real layer's getter, which knows the slots that each version has.
    probe: GetterFn,
    has_loader_asked: AtomicBool,
}

static REQUESTS: List<Request> = List::new();

/// `None` leaves the table as it is: a failure here would fail `zeInit`.
pub fn target(table: usize, return_address: usize) -> Option<Target> {
    // The loader's getter may end by jumping to ours, and then the caller is the getter's own.
    let caller = Library::at(return_address as _).filter(|caller| caller.exports(LOADER_LANDMARK));
    let is_from_loader = caller.is_some();
    let loader =
        caller.or_else(|| Library::first(|module| module.function(LOADER_LANDMARK).is_some()))?;
    let route = routes::below_layer(Scope::keep(&loader.path)?);
    let name = calls::table_name(table);
    let known =
        REQUESTS.iter().find(|known| std::ptr::eq(known.route, route) && known.table == table);
    let request = known.or_else(|| {
        let probe = real_getter(&loader, name)?;
        Some(REQUESTS.push(Request { route, table, probe, has_loader_asked: false.into() }))
    })?;
    // Loader 1.8 asks for this table again, to try each driver with a `zeInit` of its own.
    let is_again = is_from_loader && request.has_loader_asked.swap(true, Relaxed);
    if is_again && name == GLOBAL_GETTER && !is_in(name, return_address) {
        return None;
    }
    Some(Target::new(wrap as *const (), request))
}

fn is_in(function: &CStr, address: usize) -> bool {
    // SAFETY: the answer is plain data, and its name is null or a C string.
    unsafe {
        let mut found = std::mem::zeroed::<libc::Dl_info>();
        libc::dladdr(address as _, &mut found);
        !found.dli_sname.is_null() && CStr::from_ptr(found.dli_sname) == function
    }
}

fn real_getter(loader: &Library, name: &CStr) -> Option<GetterFn> {
    let find = || {
        let loader = Path::new(OsStr::from_bytes(loader.path.to_bytes())).canonicalize().ok()?;
        let path = CString::new(loader.with_file_name(REAL_LAYER).into_os_string().into_vec());
        Scope::load(&path.ok()?)?.find(name).filter(|&getter| !linker::is_ours(getter))
    };
    let Some(getter) = find() else {
        xputrace_tracer::note_problem(&format!(
            "Level Zero calls are missing: standing in as a layer needs {REAL_LAYER} beside the loader"
        ));
        return None;
    };
    // SAFETY: a function of this name has this signature.
    Some(unsafe { std::mem::transmute::<Address, GetterFn>(getter) })
}

unsafe extern "C" fn wrap(
    version: u32,
    slots: *mut Option<Address>,
    _: Unused,
    _: Unused,
    request: Context,
) -> u32 {
    // SAFETY: this target is given a `Request`.
    let &Request { route, table, probe, .. } = unsafe { request.get() };
    // Loader 1.8 fills the same slots for any version, but its layer refuses one before its own.
    let mut versions = (version..version.saturating_add(16)).filter(|_| !slots.is_null());
    let present = guarded(|| {
        versions.find_map(|version| {
            Some(tables::probe(probe, version, Some(Address::dangling())))
                .filter(|present| !present.is_empty())
        })
    });
    // SAFETY: the loader has filled those slots.
    unsafe { tables::wrap_slots(route, table, &present.flatten().unwrap_or_default(), slots) };
    0
}
