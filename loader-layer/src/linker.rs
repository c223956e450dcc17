//! Questions to the dynamic linker, asked past our own `dlsym`, and without leaving an error.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use xputrace_tracer::Api;
use xputrace_tracer::os::modules::{self, Module};

use crate::Address;

/// One of the C library's functions that we export too.
pub struct Real(&'static CStr, AtomicPtr<c_void>);

pub static DLSYM: Real = Real(c"dlsym", AtomicPtr::new(std::ptr::null_mut()));
pub static DLVSYM: Real = Real(c"dlvsym", AtomicPtr::new(std::ptr::null_mut()));
pub static DLOPEN: Real = Real(c"dlopen", AtomicPtr::new(std::ptr::null_mut()));

impl Real {
    #[inline]
    pub fn address(&self) -> *const c_void {
        Address::new(self.1.load(Relaxed)).unwrap_or_else(|| self.find()).as_ptr()
    }

    /// This allocates nothing: a preloaded `malloc` calls `dlsym` before it can serve. Before
    /// glibc 2.34 the function is in libdl, which we link.
    #[cold]
    fn find(&self) -> Address {
        let (mut is_after_ours, mut earlier) = (false, None);
        let next = modules::visit(|module| {
            match module.function(self.0) {
                _ if module.is_ours() => is_after_ours = true,
                Some(function) if is_after_ours => return ControlFlow::Break(function),
                function => earlier = function.or(earlier),
            }
            ControlFlow::Continue(())
        });
        // As a layer we are loaded after the C library.
        let function = next.or(earlier).expect("the C library has the function");
        self.1.store(function.as_ptr(), Relaxed);
        function
    }
}

/// Where a lookup searches: a handle from `dlopen`, or one of the special ones.
#[derive(Clone, Copy, PartialEq)]
pub struct Scope(pub usize);

impl Scope {
    pub const DEFAULT: Self = Self(0);
    /// The global scope, from the library after ours on.
    pub const NEXT: Self = Self(usize::MAX);

    /// A loaded library with its dependencies, or for an empty path the global scope. The library
    /// then stays loaded, as it must while we have pointers into it.
    pub fn keep(path: &CStr) -> Option<Self> {
        let path = if path.is_empty() { std::ptr::null() } else { path.as_ptr() };
        Self::open(path, libc::RTLD_NOLOAD | libc::RTLD_NODELETE)
    }

    pub fn load(path: &CStr) -> Option<Self> {
        Self::open(path.as_ptr(), libc::RTLD_LOCAL)
    }

    fn open(path: *const c_char, flags: i32) -> Option<Self> {
        // SAFETY: the path is null or a C string.
        let handle = clear_error_of(unsafe { libc::dlopen(path, libc::RTLD_LAZY | flags) })?;
        Some(Self(handle.as_ptr() as usize))
    }

    pub fn find(self, name: &CStr) -> Option<Address> {
        clear_error_of(self.find_or_leave_error(name, None))
    }

    pub fn find_version(self, name: &CStr, version: Option<&CStr>) -> Option<Address> {
        clear_error_of(self.find_or_leave_error(name, version))
    }

    pub fn find_or_leave_error(self, name: &CStr, version: Option<&CStr>) -> *mut c_void {
        type Lookup = unsafe extern "C" fn(usize, *const c_char, *const c_char) -> *mut c_void;
        let real = if version.is_some() { &DLVSYM } else { &DLSYM };
        // SAFETY: the handle is valid, and `dlsym` ignores a third argument.
        unsafe {
            let lookup = std::mem::transmute::<*const c_void, Lookup>(real.address());
            lookup(self.0, name.as_ptr(), version.map_or(std::ptr::null(), CStr::as_ptr))
        }
    }
}

fn clear_error_of(result: *mut c_void) -> Option<Address> {
    if result.is_null() {
        // SAFETY: the call takes nothing, and its text is not used.
        unsafe { libc::dlerror() };
    }
    Address::new(result)
}

/// A loaded module, found by an address in it.
#[derive(Clone, PartialEq)]
pub struct Library {
    /// Empty for the program.
    pub path: CString,
    pub addresses: Range<usize>,
    pub place: Place,
}

/// Where a module stands in the order of loading.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    BeforeOurs,
    Ours,
    /// Loaded at start, so in the global scope and behind our symbols.
    AfterOurs,
    Opened,
}

/// Zero until our constructor has run, and then nearly all modules are from the start.
static STARTUP_MODULES: AtomicUsize = AtomicUsize::new(0);

pub fn remember_startup_modules() {
    // Finding them later could have a program that is not traced at all wait for a fork.
    [&DLSYM, &DLVSYM, &DLOPEN].into_iter().for_each(|real| _ = real.address());
    let mut count = 0;
    modules::visit::<()>(|_| {
        count += 1;
        ControlFlow::Continue(())
    });
    STARTUP_MODULES.store(count, Relaxed);
}

impl Library {
    pub fn first(mut wanted: impl FnMut(&Module) -> bool) -> Option<Self> {
        let (mut place, mut count, startup) = (Place::BeforeOurs, 0, STARTUP_MODULES.load(Relaxed));
        modules::visit(|module| {
            count += 1;
            place = match place {
                _ if module.is_ours() => Place::Ours,
                Place::BeforeOurs => Place::BeforeOurs,
                _ if startup == 0 || count <= startup => Place::AfterOurs,
                _ => Place::Opened,
            };
            match wanted(module) {
                true => ControlFlow::Break(Self {
                    path: module.path().to_owned(),
                    addresses: module.addresses(),
                    place,
                }),
                false => ControlFlow::Continue(()),
            }
        })
    }

    pub fn at(address: *const c_void) -> Option<Self> {
        Self::first(|module| module.contains(address))
    }

    fn passes(&self, test: impl Fn(&Module) -> bool) -> bool {
        Self::first(|module| module.addresses() == self.addresses && test(module)).is_some()
    }

    pub fn exports(&self, name: &CStr) -> bool {
        self.passes(|module| module.function(name).is_some())
    }

    pub fn is_driver(&self, api: Api) -> bool {
        self.passes(|module| is_driver(module, api))
    }

    /// What `RTLD_NEXT` finds for this library, other than our own definition.
    pub fn find_next(&self, name: &CStr, version: Option<&CStr>) -> Option<Address> {
        if self.place == Place::Opened {
            let is_plain = version.is_none() && !self.exports(name);
            return is_plain.then(|| self.find_in_dependencies(name))?;
        }
        let mut is_later = false;
        let holder = Self::first(|module| {
            let is_next =
                is_later && module.function(MARKER).is_none() && module.function(name).is_some();
            is_later |= module.addresses() == self.addresses;
            is_next
        });
        let holder = holder.filter(|holder| holder.place != Place::Opened)?;
        Scope::keep(&holder.path)?.find_version(name, version)
    }

    /// What the library's dependencies define, which is where its symbols are looked for after
    /// the global scope. It may still be unloaded afterwards.
    pub fn find_in_dependencies(&self, name: &CStr) -> Option<Address> {
        let scope = Scope::open(
            Some(&self.path).filter(|path| !path.is_empty())?.as_ptr(),
            libc::RTLD_NOLOAD,
        )?;
        let found = scope.find(name);
        // SAFETY: this gives up the reference that `open` took.
        unsafe { libc::dlclose(scope.0 as *mut c_void) };
        found.filter(|&found| !is_ours(found))
    }
}

pub fn is_driver(module: &Module, api: Api) -> bool {
    let exports = |name| module.function(name).is_some();
    match api {
        _ if exports(MARKER) => false,
        Api::OpenCl => {
            exports(c"clIcdGetPlatformIDsKHR")
                || exports(c"clGetExtensionFunctionAddress") && !exports(c"clGetPlatformIDs")
        }
        Api::LevelZero => exports(c"zeGetGlobalProcAddrTable") && !exports(c"zeLoaderInit"),
        Api::Media => exports(c"MFXInitialize"),
    }
}

pub fn is_ours(address: Address) -> bool {
    modules::visit(|module| match module.is_ours() {
        true => ControlFlow::Break(module.contains(address.as_ptr())),
        false => ControlFlow::Continue(()),
    }) == Some(true)
}

pub const MARKER: &CStr = c"xputrace_is_loaded";

/// Marks a process in which some copy of this library is preloaded.
#[unsafe(no_mangle)]
extern "C" fn xputrace_is_loaded() -> i32 {
    1
}

/// The copy of this library whose symbols come first for the whole process, by an address in it.
pub fn preloaded_copy() -> Option<Address> {
    Scope::keep(c"")?.find(MARKER)
}

/// As when `record` adds its copy to an `LD_PRELOAD` that has one.
pub fn is_second_copy() -> bool {
    first_copy().is_some_and(|first| first.place != Place::Ours)
}

/// The one that records.
pub fn first_copy() -> Option<Library> {
    Library::first(|module| module.function(MARKER).is_some())
}
