//! The way from a wrapper on to the real functions.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, Ordering::*};

use crate::calls::{self, FUNCTION_COUNT};
use crate::guard::guarded;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    OpenCl,
    LevelZero,
    Media,
}

impl Api {
    /// By the first letter of a function's name.
    #[inline]
    pub const fn by_initial(letter: u8) -> Self {
        match letter {
            b'c' => Self::OpenCl,
            b'M' => Self::Media,
            _ => Self::LevelZero,
        }
    }
}

/// An object of either API. The tracer never looks inside one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Handle(pub usize);

impl Handle {
    pub const NULL: Self = Self(0);

    pub fn non_null(self) -> Option<Self> {
        (self != Self::NULL).then_some(self)
    }
}

pub trait Resolver: Sync {
    /// The real function of that name. It must stay valid for the life of the process.
    fn find(&self, name: &CStr) -> Option<NonNull<c_void>>;

    /// A pointer that records a call to `real`, which the program got by way of `route`.
    fn wrap(&self, route: &'static Dispatch, id: usize, real: NonNull<c_void>) -> NonNull<c_void>;
}

/// The real functions of one route, looked up when the program first calls one of their API.
///
/// It has a method for each, by which the tracer makes calls of its own. Those are not recorded,
/// and look nothing up: the dynamic linker's lock may be held by a thread that waits for ours.
pub struct Dispatch {
    functions: [AtomicPtr<c_void>; FUNCTION_COUNT],
    resolver: &'static dyn Resolver,
    /// Has the functions that this one has not been given.
    parent: Option<&'static Dispatch>,
}

impl Dispatch {
    pub const fn new(resolver: &'static dyn Resolver, parent: Option<&'static Self>) -> Self {
        Self {
            functions: [const { AtomicPtr::new(std::ptr::null_mut()) }; FUNCTION_COUNT],
            resolver,
            parent,
        }
    }

    #[inline(always)]
    pub fn function(&self, id: usize) -> Option<NonNull<c_void>> {
        // Acquire pairs with the store in `bind`.
        NonNull::new(self.functions[id].load(Acquire)).or_else(|| self.resolve(id))
    }

    #[inline(always)]
    pub(crate) fn known(&self, id: usize) -> Option<NonNull<c_void>> {
        let mut routes = std::iter::successors(Some(self), |route| route.parent);
        routes.find_map(|route| NonNull::new(route.functions[id].load(Acquire)))
    }

    /// A miss is not remembered: the loader may yet be loaded.
    #[cold]
    #[inline(never)]
    fn resolve(&self, id: usize) -> Option<NonNull<c_void>> {
        let function = self.find(calls::name(id))?;
        // Pointers may yet be bound to the free places of a route that has a parent.
        let is_wanted = |&other: &usize| {
            self.parent.is_none()
                && calls::api(other) == calls::api(id)
                && self.known(other).is_none()
        };
        for other in calls::EXPORTED.iter().map(|&other| other.into()).filter(is_wanted) {
            self.find(calls::name(other)).map(|function| self.bind(other, function));
        }
        self.bind(id, function);
        NonNull::new(self.functions[id].load(Acquire))
    }

    /// Gives the route a real function that has no name to find it by. False if it has another.
    pub fn bind(&self, id: usize, function: NonNull<c_void>) -> bool {
        let (null, function) = (std::ptr::null_mut(), function.as_ptr());
        self.functions[id]
            .compare_exchange(null, function, Release, Relaxed)
            .err()
            .is_none_or(|bound| bound == function)
    }

    pub(crate) fn wrap(&'static self, id: usize, real: NonNull<c_void>) -> NonNull<c_void> {
        self.resolver.wrap(self, id, real)
    }

    /// Also for functions that the call table lacks, such as the loader's own.
    pub fn find(&self, name: &CStr) -> Option<NonNull<c_void>> {
        guarded(|| self.resolver.find(name))?
    }
}
