//! The API functions, grouped by the object that they act on, and the tables that list them.

mod append;
mod device;
mod driver;
mod event;
mod graph;
mod image;
mod kernel;
mod launch;
mod list;
mod memory;
mod metrics;
mod mutable;
mod queue;
mod sysman;
mod tables;

pub use tables::handle_dispatch;

use crate::ffi::{Handle, Kind, Ref, Status, ready};
use crate::truth;

fn handles<T: Kind>(objects: &[Ref<T>]) -> Vec<Handle<T>> {
    objects.iter().map(|object| object.handle()).collect()
}

/// The body of every synchronise call. `wait` takes a timeout and says whether the work is done.
fn synchronize(function: &str, timeout_ns: u64, wait: impl Fn(u64) -> bool) -> Status {
    truth::host_wait(function, timeout_ns, || wait(0));
    ready(wait(timeout_ns))
}
