//! A [`Capture`] for the wrappers of rare functions: its methods are called, not copied into each.

use std::ops::{Deref, DerefMut};

use super::{Capture, Overwritten};
use crate::layout::Layout;

pub(crate) struct Compact<'c>(pub &'c mut Capture);

macro_rules! out_of_line {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {
        impl Compact<'_> {$(
            /// # Safety
            /// As for the method of [`Capture`].
            #[inline(never)]
            #[allow(unused_unsafe)]
            pub unsafe fn $method(&mut self, $($name: $type),*) {
                // SAFETY: passed on.
                unsafe { self.0.$method($($name),*) }
            }
        )*}
    };
}

out_of_line! {
    word(word: u64);
    not_read();
    many(address: u64, layout: Layout, count: u64);
    numbers(address: u64, layout: Layout, fields: usize);
    wait_list(address: u64, count: u64, overwritten: Option<Overwritten>);
    bytes(address: u64, size: u64);
    chain(address: u64, structs: &'static [(u32, u16)]);
}

impl Deref for Compact<'_> {
    type Target = Capture;

    fn deref(&self) -> &Capture {
        self.0
    }
}

impl DerefMut for Compact<'_> {
    fn deref_mut(&mut self) -> &mut Capture {
        self.0
    }
}
