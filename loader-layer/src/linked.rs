//! The route of a program that links a loader: our exported symbols come first, and lead on to
//! the definition that the caller would have been bound to without us.
//!
//! Nearly always that is the same for all callers, and an export jumps straight to it. With two
//! loaders in a process, such as a Python wheel's own, each call goes by its caller.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::*};

use xputrace_tracer::calls::{self, FUNCTION_COUNT};
use xputrace_tracer::{Api, Dispatch, guarded};

use crate::linker::{Library, Place, Scope};
use crate::list::List;
use crate::routes::{self, Route};
use crate::x86_64::{Target, export};
use crate::{Address, entries, media, tables};

/// For each API its only route, if it has just one. Media's and the last stay null.
static SOLE_ROUTES: [AtomicPtr<Dispatch>; 4] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 4];
static HAS_SEVERAL: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
const BY_CALLER: usize = 3;

/// A loader's first call is one of these, so they always go by caller, and find a new loader.
const OPENINGS: &[&str] = &[
    "clGetPlatformIDs",
    "clGetDeviceIDs",
    "clCreateContextFromType",
    "clGetExtensionFunctionAddress",
    "zeInit",
    "zeInitDrivers",
    "zeDriverGet",
    "zesInit",
    "zerGetDefaultContext",
    "MFXLoad",
    "MFXInit",
    "MFXInitEx",
];

const fn are_equal(one: &[u8], other: &[u8]) -> bool {
    match (one, other) {
        ([a, one @ ..], [b, other @ ..]) => *a == *b && are_equal(one, other),
        _ => one.is_empty() && other.is_empty(),
    }
}

const fn slot(name: &str) -> usize {
    let mut index = 0;
    while index < OPENINGS.len() {
        if are_equal(OPENINGS[index].as_bytes(), name.as_bytes()) {
            return BY_CALLER;
        }
        index += 1;
    }
    Api::by_initial(name.as_bytes()[0]) as usize
}

macro_rules! export_function {
    (exported $id:literal $name:ident) => {
        export!($name, $id, SOLE_ROUTES, slot(stringify!($name)), entries::functions::$name);
    };
    (extension $id:literal $name:ident) => {};
}

macro_rules! export_functions {
    ($($linkage:ident $id:literal $name:ident $parameters:tt;)*) => { $(export_function!($linkage $id $name);)* };
}

macro_rules! export_getters {
    ($($index:literal $name:ident;)*) => {
        $(export!($name, FUNCTION_COUNT + $index, SOLE_ROUTES, BY_CALLER, tables::leave_as_is);)*
    };
}

xputrace_tracer::for_each_function!(export_functions);
xputrace_tracer::for_each_table_getter!(export_getters);

struct Caller {
    api: Api,
    library: Library,
    /// `None` if it has no loader of its own, and is here by a tail call or a pointer.
    route: Option<Route>,
    /// It is a media dispatcher or runtime itself.
    is_provider: bool,
}

static CALLERS: List<Caller> = List::new();

thread_local!(static LAST_ROUTES: [Cell<Option<Route>>; 3] = const { [const { Cell::new(None) }; 3] });

/// Decides where an export's call goes. Ids past the functions' are those of table getters.
pub extern "C" fn choose(id: usize, return_address: usize) -> Target {
    // A call that never returns can be the last instruction of its library.
    let caller = return_address - 1;
    if let Some(table) = id.checked_sub(FUNCTION_COUNT) {
        return guarded(|| tables::choose(table, caller)).flatten().unwrap_or_else(tables::absent);
    }
    let api = calls::api(id);
    let mut known = known_at(api, caller);
    let is_in_doubt = known.is_none_or(|known| known.is_provider) || OPENING_IDS.contains(&id);
    if is_in_doubt {
        if api == Api::Media
            && let Some(own) = guarded(|| media::own_definition(id, caller)).flatten()
        {
            return Target::direct(own);
        }
        known = guarded(|| meet(api, caller, known)).flatten();
    }
    let route = LAST_ROUTES.with(|last| {
        let last = &last[api as usize];
        last.set(
            known
                .and_then(|known| known.route)
                .or(last.get())
                .or_else(|| guarded(|| any_route(api))?),
        );
        last.get()
    });
    entries::target(id, route.unwrap_or_else(routes::global))
}

fn known_at(api: Api, caller: usize) -> Option<&'static Caller> {
    CALLERS.iter().find(|known| known.api == api && known.library.addresses.contains(&caller))
}

/// For a library in which a media function was looked up. It may lie where a caller once did.
pub fn meet_media_library(function: Address) {
    let (api, address) = (Api::Media, function.as_ptr() as usize);
    media::note_behind_us(function);
    if known_at(api, address).is_some_and(|known| !known.is_provider)
        && let Some(library) = Library::at(function.as_ptr())
    {
        CALLERS.push(Caller { api, library, route: None, is_provider: true });
    }
}

/// A function that every loader of the API exports.
pub fn landmark(api: Api) -> &'static CStr {
    match api {
        Api::OpenCl => c"clGetPlatformIDs",
        Api::LevelZero => c"zeInit",
        Api::Media => media::LANDMARK,
    }
}

/// Finds the caller's route. The library that was `known` at its address may have been unloaded.
fn meet(api: Api, caller: usize, known: Option<&'static Caller>) -> Option<&'static Caller> {
    let library = Library::at(caller as *const c_void)?;
    let known = known.filter(|known| known.library == library);
    if known.is_some_and(|known| known.route.is_some()) {
        return known;
    }
    let is_media = api == Api::Media;
    let global = Scope::NEXT.find(landmark(api));
    let route = match global.filter(|&it| !is_media || !media::needs_other_version(&library, it)) {
        Some(_) => Some(routes::global()),
        None => library.find_in_dependencies(landmark(api)).and_then(routes::to_library_of),
    };
    route.inspect(|&route| note_route(api, route));
    let is_provider = is_media && library.exports(landmark(api));
    let known = known.filter(|_| route.is_none());
    known.or_else(|| Some(CALLERS.push(Caller { api, library, route, is_provider })))
}

fn note_route(api: Api, route: Route) {
    if api == Api::Media {
        return route.find(media::LANDMARK).into_iter().for_each(media::note_behind_us);
    }
    let (sole, has_several) = (&SOLE_ROUTES[api as usize], &HAS_SEVERAL[api as usize]);
    let route = std::ptr::from_ref(route).cast_mut();
    let other = sole.compare_exchange(std::ptr::null_mut(), route, SeqCst, SeqCst).err();
    if other.is_some_and(|other| other != route) {
        has_several.store(true, SeqCst);
    }
    if has_several.load(SeqCst) {
        sole.store(std::ptr::null_mut(), SeqCst);
    }
}

/// For a caller with no loader of its own: one that others use, or else any in the process.
fn any_route(api: Api) -> Option<Route> {
    CALLERS.iter().filter(|known| known.api == api).find_map(|known| known.route).or_else(|| {
        let loader =
            Library::first(|module| !module.is_ours() && module.function(landmark(api)).is_some())?;
        // One that comes before us is a tool that has passed the call on, and has nothing behind it.
        let loader = Some(loader).filter(|loader| loader.place != Place::BeforeOurs)?;
        let landmark = Scope::keep(&loader.path)?.find(landmark(api))?;
        if api == Api::Media {
            media::note_behind_us(landmark);
        }
        routes::to_library_of(landmark)
    })
}

/// Whether a loader's first call has come through us, or been given a pointer that would.
pub fn has_been_opened(api: Api) -> bool {
    // A loader that we have missed looks this one up in its drivers.
    let tells = |id| calls::api(id) == api && calls::name(id) != c"clGetExtensionFunctionAddress";
    CALLERS.iter().any(|known| known.api == api)
        || OPENING_IDS.into_iter().any(|id| tells(id) && routes::has_wrapped(id))
}

/// What `caller` would be bound to for `name`, were we not in the way.
pub fn behind_ours(name: &CStr, caller: Option<&Library>) -> Option<Address> {
    Scope::NEXT.find(name).or_else(|| caller?.find_in_dependencies(name))
}

macro_rules! opening_ids {
    ($($linkage:ident $id:literal $name:ident $parameters:tt;)*) => {
        const OPENING_IDS: [usize; OPENINGS.len()] = {
            let (mut ids, mut count) = ([0; OPENINGS.len()], 0);
            $(if slot(stringify!($name)) == BY_CALLER {
                ids[count] = $id;
                count += 1;
            })*
            assert!(count == OPENINGS.len(), "the call table lacks one of the openings");
            ids
        };
    };
}

xputrace_tracer::for_each_function!(opening_ids);
