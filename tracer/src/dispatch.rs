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

/// Finds the real function of that name. It must stay valid for the life of the process.
pub type Resolver = fn(&Dispatch, Api, &CStr) -> Option<NonNull<c_void>>;

/// The real functions of one route, each looked up at its first use.
///
/// It has a method for each, by which the tracer makes calls of its own. Those are not recorded.
pub struct Dispatch {
    functions: [AtomicPtr<c_void>; FUNCTION_COUNT],
    resolver: Resolver,
}

impl Dispatch {
    pub const fn new(resolver: Resolver) -> Self {
        Self {
            functions: [const { AtomicPtr::new(std::ptr::null_mut()) }; FUNCTION_COUNT],
            resolver,
        }
    }

    #[inline(always)]
    pub(crate) fn function(&self, id: usize) -> Option<NonNull<c_void>> {
        // Acquire pairs with the store in `resolve`.
        NonNull::new(self.functions[id].load(Acquire)).or_else(|| self.resolve(id))
    }

    /// A miss is not remembered: the loader may yet be loaded.
    #[cold]
    #[inline(never)]
    fn resolve(&self, id: usize) -> Option<NonNull<c_void>> {
        let function = self.find(calls::api(id), calls::name(id))?;
        self.functions[id].store(function.as_ptr(), Release);
        Some(function)
    }

    /// For functions that the call table lacks, such as the loader's own.
    pub(crate) fn find(&self, api: Api, name: &CStr) -> Option<NonNull<c_void>> {
        guarded(|| (self.resolver)(self, api, name))?
    }
}
