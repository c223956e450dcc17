//! Runs a program with `libtrace.so` in it.

mod embedded;
mod recording;
mod supervisor;

pub use embedded::{SOFTWARE_DRIVER, TRACER};
pub use recording::{Destination, Recording, Refusal};
pub use supervisor::{end_like, supervise};
