//! OpenCL device timing.
//!
//! Every queue is made with profiling, and every command with an event that we hold until it has
//! finished. [`hiding`] keeps both from the program.
//!
//! The `unsafe fn`s here are hooks. Their pointers are the program's arguments, which they follow
//! only once the driver has accepted them.

pub mod cancelling;
pub mod commands;
pub mod devices;
pub mod drafts;
pub mod gaps;
pub mod hiding;
pub mod queues;

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rustc_hash::FxHashMap;
use xputrace_format::DeviceId;

use crate::Handle;
use crate::sync::Lock;
use queues::Queue;

/// No name or list of extensions is this long, so a driver that says so is wrong.
const MAX_INFO_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct State {
    devices: Lock<FxHashMap<Handle, DeviceId>>,
    /// An entry lasts until its handle is reused: an event can keep a queue alive without the
    /// program holding a reference to it.
    queues: Lock<FxHashMap<Handle, Arc<Queue>>>,
    /// Those of the process that this one was forked from, for what they hide.
    inherited: Lock<FxHashMap<Handle, Arc<Queue>>>,
    /// The queues that have commands to collect.
    busy: Lock<Vec<Arc<Queue>>>,
    has_noted_loader: AtomicBool,
    has_callbacks: AtomicBool,
    /// When the program last completed a user event, in host ticks.
    gate_opened: AtomicU64,
    /// The program has collected in a wait since the collector last looked.
    has_waited: AtomicBool,
    /// Spares the queries of a program that profiles all its queues itself.
    has_hidden_profiling: AtomicBool,
}

/// A `clGet*Info` function with its object and query filled in.
pub(crate) trait Query: Fn(u64, *mut c_void, *mut u64) -> i32 {}
impl<F: Fn(u64, *mut c_void, *mut u64) -> i32> Query for F {}

/// The answer to a query, as an integer, a handle or an array of those.
#[inline]
pub(crate) fn ask<T: Default>(query: impl Query) -> Option<T> {
    let mut value = T::default();
    (query(size_of::<T>() as u64, (&raw mut value).cast(), std::ptr::null_mut()) == 0)
        .then_some(value)
}

/// Asks for the size, and then for the answer. `None` if it has more than `max_bytes`.
pub(crate) fn ask_array<T: Clone + Default>(max_bytes: u64, query: impl Query) -> Option<Vec<T>> {
    let mut size = 0;
    (query(0, std::ptr::null_mut(), &mut size) == 0 && size <= max_bytes).then_some(())?;
    let mut array = vec![T::default(); size as usize / size_of::<T>()];
    let size = size_of_val(&*array) as u64;
    (query(size, array.as_mut_ptr().cast(), std::ptr::null_mut()) == 0).then_some(array)
}

/// A text, without the zero that ends it.
pub(crate) fn ask_bytes(query: impl Query) -> Option<Vec<u8>> {
    let mut text = ask_array(MAX_INFO_BYTES, query)?;
    text.truncate(text.iter().position(|&byte| byte == 0).unwrap_or(text.len()));
    Some(text)
}
