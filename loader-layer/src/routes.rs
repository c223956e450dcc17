//! Routes: each is a set of real functions, to which the tracer passes calls and makes its own.

use std::ffi::CStr;

use xputrace_tracer::calls::{self, FUNCTION_COUNT};
use xputrace_tracer::{Dispatch, Resolver};

use crate::linker::{Library, Scope};
use crate::list::List;
use crate::{Address, entries, linked, x86_64};

pub type Route = &'static Dispatch;

/// Where a route finds the functions that it has not been given.
#[derive(Clone, Copy)]
enum Source {
    Symbols(Scope),
    /// Pointers that the program got by way of `parent`, for one platform, driver or table.
    Pointers {
        parent: Route,
        owner: u64,
    },
    /// What lies below a layer. The loader's symbols would lead back to us, except its own.
    Layer(Scope),
}

/// The libraries that we have pointers into, and have therefore kept loaded.
static KEPT: List<std::ops::Range<usize>> = List::new();

impl Resolver for Source {
    fn wrap(&self, route: Route, function: usize, real: Address) -> Address {
        crate::media::except_for_its_runtime(real, wrap(route, 0, function, real))
    }

    fn find(&self, name: &CStr) -> Option<Address> {
        match *self {
            Self::Symbols(scope) => {
                let function = scope.find(name)?;
                if !KEPT.iter().any(|kept| kept.contains(&(function.as_ptr() as usize))) {
                    let library = Library::at(function.as_ptr())?;
                    Scope::keep(&library.path);
                    KEPT.push(library.addresses);
                }
                Some(function)
            }
            Self::Pointers { parent, .. } => match calls::function_named(name) {
                Some(function) => parent.function(function),
                None => parent.find(name),
            },
            Self::Layer(loader) => {
                name.to_bytes().starts_with(b"zel").then(|| loader.find(name))?
            }
        }
    }
}

struct Known {
    source: &'static Source,
    dispatch: Dispatch,
    /// For a route of symbols, the library that they are in, unless that is the global scope.
    library: Option<Library>,
}

static ROUTES: List<Known> = List::new();

fn add(source: Source, library: Option<Library>) -> Route {
    let parent = if let Source::Pointers { parent, .. } = source { Some(parent) } else { None };
    let source = &*Box::leak(Box::new(source));
    &ROUTES.push(Known { source, dispatch: Dispatch::new(source, parent), library }).dispatch
}

fn by_symbols(scope: Scope, library: Option<Library>) -> Route {
    let known =
        ROUTES.iter().find(|known| matches!(known.source, Source::Symbols(its) if *its == scope));
    known.map_or_else(|| add(Source::Symbols(scope), library), |known| &known.dispatch)
}

/// To whatever follows us in the global scope: another preloaded tool, or the loader.
pub fn global() -> Route {
    by_symbols(Scope::NEXT, None)
}

/// To a loader that the program has not asked for.
pub fn load(path: &CStr) -> Option<Route> {
    Some(by_symbols(Scope::load(path)?, None))
}

/// To the library that holds `function`.
pub fn to_library_of(function: Address) -> Option<Route> {
    let library = Library::at(function.as_ptr())?;
    Some(by_symbols(Scope::keep(&library.path)?, Some(library)))
}

pub fn leads_to(library: &Library) -> bool {
    ROUTES.iter().any(|known| known.library.as_ref() == Some(library))
}

/// A root for the pointers that a loader hands to its layer.
pub fn below_layer(loader: Scope) -> Route {
    let known =
        ROUTES.iter().find(|known| matches!(known.source, Source::Layer(its) if *its == loader));
    known.map_or_else(|| add(Source::Layer(loader), None), |known| &known.dispatch)
}

fn source_of(route: Route) -> Option<&'static Source> {
    ROUTES.iter().find(|known| std::ptr::eq(&known.dispatch, route)).map(|known| known.source)
}

/// The route by way of which the program got this one's pointers.
pub fn parent(route: Route) -> Route {
    match source_of(route) {
        Some(Source::Pointers { parent, .. }) => parent,
        _ => route,
    }
}

pub fn is_below_layer(route: Route) -> bool {
    match source_of(route) {
        Some(Source::Pointers { parent, .. }) => is_below_layer(parent),
        source => matches!(source, Some(Source::Layer(_))),
    }
}

struct Wrapped {
    parent: Route,
    real: usize,
    stub: usize,
}

static WRAPPED: [List<Wrapped>; FUNCTION_COUNT] = [const { List::new() }; FUNCTION_COUNT];

pub fn has_wrapped(function: usize) -> bool {
    WRAPPED[function].iter().next().is_some()
}

/// The `owner` for a platform's or driver's own pointers, apart from those that have no handle.
pub fn owned_by(handle: u64) -> u64 {
    handle | 1 << 63
}

/// A pointer that records the call and passes it to `real`. Pointers with the same `parent` and
/// `owner` take the same handles, so the tracer may use one to serve a call to another.
pub fn wrap(parent: Route, owner: u64, function: usize, real: Address) -> Address {
    let is_same = |known: &&Wrapped| {
        std::ptr::eq(known.parent, parent) && known.real == real.as_ptr() as usize
    };
    if let Some(known) = WRAPPED[function].iter().find(is_same) {
        return Address::new(known.stub as *mut _).unwrap_or(real);
    } else if crate::linker::is_ours(real) {
        return real;
    }
    // This has the parent look up the whole API, for the tracer's own calls.
    calls::function_named(linked::landmark(calls::api(function)))
        .and_then(|id| parent.function(id));
    let is_sibling = |known: &&Known| matches!(*known.source, Source::Pointers { parent: its, owner: whose } if std::ptr::eq(its, parent) && whose == owner);
    let mut siblings = ROUTES.iter().filter(is_sibling).map(|known| &known.dispatch);
    let route = siblings.find(|route| route.bind(function, real)).unwrap_or_else(|| {
        let route = add(Source::Pointers { parent, owner }, None);
        route.bind(function, real);
        route
    });
    let stub = x86_64::new_stub(entries::target(function, route)).unwrap_or_else(|| {
        let name = calls::name(function).to_string_lossy();
        xputrace_tracer::note_problem(&format!(
            "some calls to {name} are missing: too many function pointers"
        ));
        real
    });
    WRAPPED[function].push(Wrapped {
        parent,
        real: real.as_ptr() as usize,
        stub: stub.as_ptr() as usize,
    });
    stub
}
