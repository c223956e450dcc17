//! Objects that the application holds by handle.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ze_sys::*;

use super::{Status, require};
use crate::quarantine::Quarantine;
use crate::truth::{self, Rule};
use crate::{api, lock, stable_hash};

pub trait Kind: Send + Sync + Sized + 'static {
    /// What the C handle points to.
    type Opaque;
    const NAME: &'static str;
    const TAG: u64 = stable_hash(Self::NAME);
}

pub type Ref<T> = Arc<Object<T>>;
type AnyRef = Ref<dyn Send + Sync>;

const DESTROYED: u64 = stable_hash("destroyed");

/// Always lives in a `Ref`. Commands hold one, so a destroyed object is still safe to touch.
#[repr(C)]
pub struct Object<T: ?Sized> {
    /// A `ze_handle_t`, which the loader may read from the start of any handle.
    dispatch: [usize; 4],
    /// The kind's tag, or `DESTROYED`.
    tag: AtomicU64,
    kind: &'static str,
    /// The object that has to outlive this one.
    parent: Option<AnyRef>,
    /// Live children by kind, counted only for the truth.
    children: Mutex<BTreeMap<&'static str, usize>>,
    value: T,
}

impl<T: Kind> Object<T> {
    pub fn new(parent: Option<AnyRef>, value: T) -> Ref<T> {
        if let Some(parent) = &parent {
            parent.count_child(T::NAME, 1);
        }
        Arc::new(Self {
            dispatch: api::handle_dispatch(),
            tag: AtomicU64::new(T::TAG),
            kind: T::NAME,
            parent,
            children: Mutex::default(),
            value,
        })
    }

    pub fn share(&self) -> Ref<T> {
        // SAFETY: `new` puts every object in an `Arc`, which the borrow shows to be alive.
        unsafe {
            Arc::increment_strong_count(self);
            Arc::from_raw(self)
        }
    }

    pub fn handle(&self) -> Handle<T> {
        Handle(self)
    }
}

impl<T: ?Sized> Object<T> {
    pub fn address(&self) -> usize {
        (&raw const *self).addr()
    }

    pub fn is(&self, other: &Self) -> bool {
        self.address() == other.address()
    }

    /// Names this object or the nearest of its parents, if it is destroyed.
    pub fn destroyed_part(&self) -> Option<String> {
        if self.tag.load(Relaxed) == DESTROYED {
            return Some(self.to_string());
        }
        let ancestor = self.parent.as_ref()?.destroyed_part()?;
        Some(format!("{ancestor}, which owns {self}"))
    }

    #[cold]
    pub fn report_if_destroyed(&self, user: &str) {
        if let Some(part) = self.destroyed_part() {
            Rule::DestroyedObject.broken(format_args!("{user} uses the destroyed {part}"));
        }
    }

    pub fn report_parent_if_destroyed(&self, user: &str) {
        if let Some(parent) = &self.parent {
            parent.report_if_destroyed(user);
        }
    }

    fn count_child(&self, kind: &'static str, change: isize) {
        if truth::enabled() {
            let mut children = lock(&self.children);
            let count = children.entry(kind).or_default();
            *count = count.saturating_add_signed(change);
        }
    }
}

impl<T: ?Sized> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: ?Sized> fmt::Display for Object<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {:#x}", self.kind, self.address())
    }
}

#[repr(transparent)]
pub struct Handle<T>(*const Object<T>);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T: Kind> Handle<T> {
    pub const NULL: Self = Self(std::ptr::null());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Gives the application a reference, which `destroy` takes back.
    pub fn give(object: Ref<T>) -> Self {
        Self(Arc::into_raw(object))
    }

    pub fn create(parent: &Object<impl Kind>, value: T) -> Self {
        Self::give(Object::new(Some(parent.share()), value))
    }

    #[inline(always)]
    pub fn get(&self) -> Status<&Object<T>> {
        require(!self.0.is_null(), ZE_RESULT_ERROR_INVALID_NULL_HANDLE)?;
        // SAFETY: a handle points to a live or quarantined object. Every kind has its tag here.
        let tag = unsafe { (*self.0).tag.load(Relaxed) };
        if tag != T::TAG {
            return Err(self.refuse(tag));
        }
        // SAFETY: the tag shows a `T` that the application has not destroyed.
        let object = unsafe { &*self.0 };
        if truth::enabled() {
            object.report_if_destroyed("a call");
        }
        Ok(object)
    }

    #[cold]
    fn refuse(self, tag: u64) -> ze_result_t {
        if tag == DESTROYED {
            let detail = format!("a call uses the destroyed {} {:p}", T::NAME, self.0);
            Rule::DestroyedObject.broken(detail);
        }
        ZE_RESULT_ERROR_INVALID_ARGUMENT
    }

    #[inline(always)]
    pub fn optional(&self) -> Status<Option<&Object<T>>> {
        if self.0.is_null() { Ok(None) } else { self.get().map(Some) }
    }

    /// Ends a handle that `give` or `create` made.
    pub fn destroy(self) -> Status<Ref<T>> {
        static QUARANTINE: Quarantine<AnyRef> = Quarantine::new();
        let was_alive = self.get()?.tag.swap(DESTROYED, Relaxed) == T::TAG;
        require(was_alive, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        // SAFETY: this is the reference from `give`, and the swap lets only one caller take it.
        let object = unsafe { Arc::from_raw(self.0) };
        if let Some(parent) = &object.parent {
            parent.count_child(T::NAME, -1);
        }
        for (kind, count) in lock(&object.children).iter().filter(|(_, count)| **count > 0) {
            Rule::Leak.broken(format_args!("{object} is destroyed with {count} live {kind}(s)"));
        }
        QUARANTINE.admit(object.clone());
        Ok(object)
    }
}
