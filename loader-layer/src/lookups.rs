//! The route of a program that opens a loader and looks its functions up with `dlsym` or `dlvsym`.
//!
//! A function is wrapped only if the real lookup finds it, and one that only we export stays
//! absent. Any other lookup is jumped to as if we were not there.

use std::ffi::{CStr, c_char, c_void};

use xputrace_tracer::{Api, calls, guarded};

use crate::linker::{self, Library, Place, Real, Scope};
use crate::x86_64::{Decision, export_lookup};
use crate::{Address, linked, media, name_filter, routes, tables, unseen};

export_lookup!(dlsym, on_dlsym);
export_lookup!(dlvsym, on_dlvsym);
export_lookup!(dlopen, on_dlopen);

/// It only watches: the search for a library depends on who asks.
unsafe extern "C" fn on_dlopen(path: *const c_char, flags: i32) -> Decision {
    if flags & libc::RTLD_DEEPBIND != 0 && !path.is_null() {
        // SAFETY: the program gives a C string.
        guarded(|| unseen::before_deep_open(unsafe { CStr::from_ptr(path) }));
    }
    Decision { answer: std::ptr::null_mut(), forward_to: linker::DLOPEN.address() }
}

unsafe extern "C" fn on_dlsym(
    handle: usize,
    name: *const c_char,
    _: usize,
    caller: usize,
) -> Decision {
    // SAFETY: the arguments are the program's, for the real function.
    unsafe { decide(&linker::DLSYM, Scope(handle), name, std::ptr::null(), caller) }
}

unsafe extern "C" fn on_dlvsym(
    handle: usize,
    name: *const c_char,
    version: *const c_char,
    caller: usize,
) -> Decision {
    // SAFETY: as above.
    unsafe { decide(&linker::DLVSYM, Scope(handle), name, version, caller) }
}

/// # Safety
/// `name` is a C string, and so is `version` unless it is null.
#[inline(always)]
unsafe fn decide(
    real: &Real,
    scope: Scope,
    name: *const c_char,
    version: *const c_char,
    caller: usize,
) -> Decision {
    // SAFETY: the caller vouches for the name, and the real function relies on the handle too.
    let could_be_ours = unsafe {
        unseen::before_lookup(scope);
        name_filter::may_be_ours(name)
    };
    let answer = could_be_ours.then(|| {
        // SAFETY: the caller vouches for both.
        let (name, version) = unsafe {
            (CStr::from_ptr(name), version.as_ref().map(|version| CStr::from_ptr(version)))
        };
        let wanted = Wanted::named(name)?;
        guarded(|| answer(scope, wanted, name, version, caller))?
    });
    match answer.flatten() {
        Some(answer) => Decision { answer, forward_to: std::ptr::null() },
        None => Decision { answer: std::ptr::null_mut(), forward_to: real.address() },
    }
}

#[derive(Clone, Copy)]
enum Wanted {
    Function(usize),
    TableGetter(usize),
}

impl Wanted {
    fn named(name: &CStr) -> Option<Self> {
        calls::function_named(name)
            .map(Self::Function)
            .or_else(|| calls::table_named(name).map(Self::TableGetter))
    }
}

/// `None` leaves the lookup to the real function.
#[inline(never)]
fn answer(
    scope: Scope,
    wanted: Wanted,
    name: &CStr,
    version: Option<&CStr>,
    caller: usize,
) -> Option<*mut c_void> {
    let caller = Library::at((caller - 1) as *const c_void);
    if linker::is_second_copy() {
        // The first copy does the recording, and its calls go past our exports.
        let is_from_copy = scope == Scope::NEXT && caller?.exports(linker::MARKER);
        return is_from_copy.then(|| scope.find_or_leave_error(name, version));
    }
    let found = match scope {
        // A caller ahead of us reaches our export this way, and that records the call. Our
        // symbols have no version.
        Scope::NEXT if caller.as_ref()?.place == Place::BeforeOurs && version.is_none() => {
            let is_present = caller?.find_next(name, None).or_else(|| Scope::NEXT.find(name));
            return is_present.is_none().then(|| absent(name));
        }
        Scope::NEXT => caller
            .as_ref()
            .filter(|caller| !is_behind_us(caller, name))?
            .find_next(name, version)?,
        Scope::DEFAULT => scope.find_version(name, version).or_else(|| {
            caller.as_ref()?.find_in_dependencies(name).filter(|_| version.is_none())
        })?,
        _ => scope.find_version(name, version)?,
    };
    let holder = Library::at(found.as_ptr())?;
    let is_global = scope == Scope::DEFAULT || Some(scope) == Scope::keep(c"");
    match holder.place {
        Place::Ours if is_global => {
            let behind =
                linked::behind_ours(name, caller.as_ref().filter(|_| scope == Scope::DEFAULT));
            // Our export finds a global loader whoever calls it, but a private one only by its user.
            match behind {
                None => Some(absent(name)),
                Some(_) if Scope::NEXT.find(name).is_some() => None,
                Some(real) => wrap(wanted, real, caller.as_ref(), name),
            }
        }
        // A loader has been told to use us as its tracing layer as well.
        Place::Ours => {
            matches!(wanted, Wanted::TableGetter(_)).then_some(tables::leave_as_is as *mut c_void)
        }
        // A tool ahead of us passes its calls on to our export, or to a pointer that we gave it.
        Place::BeforeOurs => None,
        _ => wrap(wanted, found, caller.as_ref(), name),
    }
}

/// Null, with an error for `dlerror`.
fn absent(name: &CStr) -> *mut c_void {
    Scope::NEXT.find_or_leave_error(name, None);
    std::ptr::null_mut()
}

fn wrap(
    wanted: Wanted,
    real: Address,
    caller: Option<&Library>,
    name: &CStr,
) -> Option<*mut c_void> {
    // An OpenCL loader is told from other libraries that export the API by looking into a driver.
    let is_loader = |caller: &Library| {
        caller.place != Place::BeforeOurs
            && caller.exports(c"clGetPlatformIDs")
            && Library::at(real.as_ptr()).is_some_and(|holder| holder.is_driver(Api::OpenCl))
    };
    let is_media = matches!(wanted, Wanted::Function(id) if calls::api(id) == Api::Media);
    if is_media {
        linked::meet_media_library(real);
    }
    let has_passed_us = |caller| match is_media {
        true => media::is_behind_us(caller),
        false => is_behind_us(caller, name) || is_loader(caller),
    };
    if caller.is_some_and(has_passed_us) {
        return Some(real.as_ptr());
    }
    let route = routes::to_library_of(real)?;
    let wrapped = match wanted {
        Wanted::Function(function) => routes::wrap(route, 0, function, real),
        Wanted::TableGetter(table) => tables::wrap_getter(route, table, real),
    };
    Some(wrapped.as_ptr())
}

/// Whether the library's calls are ones that have passed us already: a loader, layer or driver
/// looking into the next one down, or a tool that was preloaded after us.
pub fn is_behind_us(library: &Library, name: &CStr) -> bool {
    let is_tool = library.place == Place::AfterOurs && library.exports(name);
    is_tool
        || library.exports(c"zeGetGlobalProcAddrTable")
        || library.is_driver(Api::OpenCl)
        || library.exports(c"clInitLayer")
        || routes::leads_to(library)
}
