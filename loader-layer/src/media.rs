//! Picks the one level at which a media call is recorded.
//!
//! A dispatcher (libvpl, libmfx) and the runtime behind it export the same names, and each also
//! calls its own. Untraced, symbol versions keep them apart. Our exports have none, so that they
//! stand in for every version, and each call is therefore routed by its caller.

use std::ffi::{CStr, c_void};

use xputrace_tracer::calls;

use crate::Address;
use crate::linker::{Library, Place, Scope};
use crate::list::List;
use crate::x86_64::Fork;

/// Every dispatcher and runtime exports it.
pub const LANDMARK: &CStr = c"MFXInit";
const LANDMARK_VERSIONS: [&CStr; 2] = [c"LIBVPL_2.0", c"LIBMFX_1.0"];

/// The libraries that recorded calls go on to.
static BEHIND_US: List<Library> = List::new();

pub fn note_behind_us(function: Address) {
    let library = Library::at(function.as_ptr());
    if let Some(library) = library.filter(|new| BEHIND_US.iter().all(|known| known != new)) {
        BEHIND_US.push(library);
    }
}

/// If not, a dispatcher is one that preloading cannot reach, such as one that is linked
/// statically. What it looks up in its runtime is then wrapped.
pub fn is_behind_us(library: &Library) -> bool {
    let follows_a_tool = library.place == Place::AfterOurs && library.exports(LANDMARK);
    BEHIND_US.iter().any(|known| known == library || follows_a_tool)
}

/// The caller's own definition of the function, if it has one. Such a call is not the program's.
pub fn own_definition(function: usize, caller: usize) -> Option<Address> {
    let mut found = None;
    let library = Library::first(|module| {
        let is_caller = module.contains(caller as *const c_void);
        found = is_caller.then(|| module.function(calls::name(function))).flatten();
        is_caller
    })?;
    found.filter(|_| matches!(library.place, Place::AfterOurs | Place::Opened))
}

/// For a function of a surface's interface, through which the runtime also reaches its own
/// surfaces. Only others' calls go to `wrapped`.
pub fn except_for_its_runtime(real: Address, wrapped: Address) -> Address {
    static STUBS: List<[usize; 2]> = List::new();
    let add = || {
        let runtime = Library::at(real.as_ptr()).filter(|_| wrapped != real)?.addresses;
        let stub = Fork::stub(runtime, real, wrapped)?;
        Some(STUBS.push([wrapped, stub].map(|it| it.as_ptr() as usize)))
    };
    let known = STUBS.iter().find(|known| known[0] == wrapped.as_ptr() as usize).or_else(add);
    known.and_then(|known| Address::new(known[1] as *mut _)).unwrap_or(wrapped)
}

/// Whether the library was linked to one dispatcher, and the global scope starts with the other.
pub fn needs_other_version(library: &Library, global: Address) -> bool {
    let version = |function: Address| {
        let scope = Scope::keep(&Library::at(function.as_ptr())?.path)?;
        let has = |version| scope.find_version(LANDMARK, Some(version)) == Some(function);
        LANDMARK_VERSIONS.into_iter().find(|version| has(version))
    };
    let own = library.find_in_dependencies(LANDMARK).and_then(version);
    own.zip(version(global)).is_some_and(|(own, global)| own != global)
}
