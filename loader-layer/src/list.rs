//! A list that only grows, and takes no lock: a lock could be held across `fork`, or be taken in
//! the opposite order to the dynamic linker's.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering::*};

pub struct List<T> {
    newest: AtomicPtr<Node<T>>,
    shares: PhantomData<T>,
}

struct Node<T> {
    value: T,
    older: *mut Node<T>,
}

impl<T: 'static> List<T> {
    pub const fn new() -> Self {
        Self { newest: AtomicPtr::new(std::ptr::null_mut()), shares: PhantomData }
    }

    pub fn push(&self, value: T) -> &'static T {
        let node = Box::into_raw(Box::new(Node { value, older: std::ptr::null_mut() }));
        // Release pairs with the load in `iter`.
        let _ = self.newest.fetch_update(Release, Relaxed, |older| {
            // SAFETY: the node is not shared yet.
            unsafe { (*node).older = older };
            Some(node)
        });
        // SAFETY: it is never freed, nor changed again.
        unsafe { &(*node).value }
    }

    /// Newest first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        // SAFETY: each link is null or a node that is never freed.
        let follow = |link: *mut Node<T>| unsafe { link.as_ref() };
        let nodes = std::iter::successors(follow(self.newest.load(Acquire)), move |node| {
            follow(node.older)
        });
        nodes.map(|node| &node.value)
    }
}
