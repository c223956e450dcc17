//! The route of standing in as Level Zero's tracing layer, which needs no preloading.
//!
//! The loader then calls our exported getters with tables that it has filled.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use xputrace_tracer::{calls, guarded};

use crate::Address;
use crate::linker::{self, Library, Scope};
use crate::routes::{self, Route};
use crate::tables::{self, GetterFn};
use crate::x86_64::{Context, Target, Unused};

const REAL_LAYER: &str = "libze_tracing_layer.so.1";

struct Request {
    route: Route,
    table: usize,
    /// The real layer's getter, which knows the slots that each version has.
    probe: GetterFn,
}

/// A failure here would fail `zeInit`, so the table is left as it is instead.
pub fn target(table: usize, loader: &Library) -> Option<Target> {
    let request = request(table, loader).map(|request| &*Box::leak(Box::new(request)));
    if request.is_none() {
        xputrace_tracer::note_problem(&format!(
            "Level Zero calls are missing: standing in as a layer needs {REAL_LAYER} beside the loader"
        ));
    }
    Some(request.map_or(Target::new(tables::leave_as_is as *const (), &()), |request| {
        Target::new(wrap as *const (), request)
    }))
}

fn request(table: usize, loader: &Library) -> Option<Request> {
    let folder = Path::new(OsStr::from_bytes(loader.path.to_bytes())).canonicalize().ok()?;
    let real_layer = Scope::load(
        &CString::new(folder.with_file_name(REAL_LAYER).into_os_string().into_vec()).ok()?,
    )?;
    let getter =
        real_layer.find(calls::table_name(table)).filter(|&getter| !linker::is_ours(getter))?;
    // SAFETY: a function of this name has this signature.
    let probe = unsafe { std::mem::transmute::<Address, GetterFn>(getter) };
    Some(Request { route: routes::below_layer(Scope::keep(&loader.path)), table, probe })
}

unsafe extern "C" fn wrap(
    version: u32,
    slots: *mut Option<Address>,
    _: Unused,
    _: Unused,
    request: Context,
) -> u32 {
    // SAFETY: this target is given a `Request`. The loader's table has the slots of its version.
    unsafe {
        let &Request { route, table, probe } = request.get();
        let present = guarded(|| tables::probe(probe, version, Some(Address::dangling())));
        tables::wrap_slots(
            route,
            table,
            &present.filter(|_| !slots.is_null()).unwrap_or_default(),
            slots,
        );
    }
    0
}
