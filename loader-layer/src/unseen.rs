//! Notices calls that preloading cannot reach, so that they do not go missing in silence.

use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xputrace_tracer::os::modules::Module;
use xputrace_tracer::{Api, guarded};

use crate::linker::{self, Library, Scope};
use crate::list::List;
use crate::{linked, lookups};

const APIS: [(Api, &str); 3] =
    [(Api::OpenCl, "OpenCL"), (Api::LevelZero, "Level Zero"), (Api::Media, "media")];

/// A library opened with `RTLD_DEEPBIND`, which binds it to its own loader ahead of our symbols.
/// Rebinding it afterwards would be too late for its constructors, and for pointers they copied.
struct Plugin {
    /// As given to `dlopen`.
    name: CString,
    is_checked: AtomicBool,
}

static PLUGINS: List<Plugin> = List::new();

/// A name without a folder has been searched for, and one that starts with `$ORIGIN` expanded.
fn is_result_of(path: &CStr, name: &CStr) -> bool {
    let [path, name] = [path, name].map(CStr::to_bytes);
    let ending = name.strip_prefix(b"$ORIGIN/").unwrap_or(name);
    path.strip_suffix(ending).is_some_and(|folder| matches!(folder, [] | [.., b'/']))
}

fn loaded_as(name: &CStr) -> Option<Library> {
    Library::first(|module| is_result_of(module.path(), name))
}

/// The flag does nothing to a library that is loaded already.
pub fn before_deep_open(name: &CStr) {
    let is_new = PLUGINS.iter().all(|known| *known.name != *name) && loaded_as(name).is_none();
    if is_new && !linker::is_second_copy() {
        PLUGINS.push(Plugin { name: name.to_owned(), is_checked: AtomicBool::new(false) });
    }
}

fn unchecked() -> impl Iterator<Item = &'static Plugin> {
    PLUGINS.iter().filter(|plugin| !plugin.is_checked.load(Relaxed))
}

/// A lookup in a plugin is the first that we hear of it after `dlopen` has returned.
///
/// # Safety
/// `scope` must be special, or a handle from `dlopen`.
#[inline]
pub unsafe fn before_lookup(scope: Scope) {
    for plugin in unchecked().filter(|_| ![Scope::DEFAULT, Scope::NEXT].contains(&scope)) {
        // SAFETY: a handle is a `link_map`, whose second word is the library's path.
        let path = unsafe { CStr::from_ptr(*(scope.0 as *const *const c_char).add(1)) };
        if is_result_of(path, &plugin.name) {
            guarded(|| check(plugin));
        }
    }
}

#[cold]
fn check(plugin: &Plugin) {
    plugin.is_checked.store(true, Relaxed);
    let Some(library) = loaded_as(&plugin.name) else { return };
    for (api, name) in APIS {
        let landmark = linked::landmark(api);
        let is_part_of_api = library.exports(landmark) || lookups::is_behind_us(&library, landmark);
        if !is_part_of_api && library.find_in_dependencies(landmark).is_some() {
            let path = library.path.to_string_lossy();
            report(api, &format!("{name} calls from {path}, which was opened with RTLD_DEEPBIND,"));
        }
    }
}

/// Loaders open drivers at their first call, so a driver shows that there was one. But Intel's
/// OpenCL driver opens its Level Zero driver, which serves both APIs.
fn has_driver(api: Api) -> bool {
    let has = |test: &dyn Fn(&Module) -> bool| Library::first(test).is_some();
    let serves = linker::is_driver;
    match api {
        Api::OpenCl => has(&|module| serves(module, api) && !serves(module, Api::LevelZero)),
        // A program can link a runtime, and never call it.
        Api::Media => false,
        Api::LevelZero => {
            has(&|module| serves(module, api))
                && has(&|module| module.function(c"zeLoaderInit").is_some())
        }
    }
}

pub fn at_exit() {
    if !linker::preloaded_copy().is_some_and(linker::is_ours) {
        return;
    }
    unchecked().for_each(check);
    for (api, name) in APIS.into_iter().filter(|&(api, _)| !linked::has_been_opened(api)) {
        if has_driver(api) {
            report(
                api,
                &format!("a driver was loaded, but {name} calls went past libtrace.so and"),
            );
        }
    }
}

fn report(api: Api, calls: &str) {
    let remedy = match api {
        Api::Media => "open it without that flag",
        _ => "`xputrace record --via layer` can see them",
    };
    let problem = format!("{calls} are missing; {remedy}");
    xputrace_tracer::note_problem(&problem);
    xputrace_tracer::say(format_args!("{problem}"));
}
