//! Rules out nearly every name that is not ours in a few nanoseconds, since each `dlsym` asks.

use std::ffi::c_char;

const BITS: usize = 1 << 15;

macro_rules! function_names {
    ($($linkage:ident $id:literal $name:ident $parameters:tt;)*) => { &[$(stringify!($name)),*] };
}

macro_rules! getter_names {
    ($($index:literal $name:ident;)*) => { &[$(stringify!($name)),*] };
}

/// A bit for the hash of each name.
static FILTER: [u8; BITS / 8] = with_names(
    with_names([0; BITS / 8], xputrace_tracer::for_each_function!(function_names)),
    xputrace_tracer::for_each_table_getter!(getter_names),
);

const fn with_names(mut filter: [u8; BITS / 8], mut names: &[&str]) -> [u8; BITS / 8] {
    while let [name, others @ ..] = names {
        assert!(is_prefix(name.as_bytes()[0], name.as_bytes()[1]));
        let bit = bit_of(name.as_bytes());
        filter[bit / 8] |= 1 << (bit % 8);
        names = others;
    }
    filter
}

const fn is_prefix(first: u8, second: u8) -> bool {
    matches!([first, second], [b'c', b'l'] | [b'z', b'e'] | [b'M', b'F'])
}

const fn bit_of(mut name: &[u8]) -> usize {
    let mut hash = 0_usize;
    while let [byte, rest @ ..] = name {
        hash = hash.wrapping_mul(33).wrapping_add(*byte as usize);
        name = rest;
    }
    hash % BITS
}

/// # Safety
/// `name` is null or a C string.
#[inline(always)]
pub unsafe fn may_be_ours(name: *const c_char) -> bool {
    // SAFETY: the second byte is read only if the first is not the end.
    unsafe {
        !name.is_null() && *name != 0 && is_prefix(*name as u8, *name.add(1) as u8) && {
            let bit = bit_of(std::ffi::CStr::from_ptr(name).to_bytes());
            FILTER[bit / 8] & 1 << (bit % 8) != 0
        }
    }
}
