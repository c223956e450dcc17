//! Runs a program with `libtrace.so` in it.

mod embedded;
mod layer;
mod obstacle;
mod recording;
mod supervisor;

pub use embedded::{SOFTWARE_DRIVER, TRACER};
pub use obstacle::obstacle;
pub use recording::{Destination, Recording, Refusal, Via};
pub use supervisor::{end_like, supervise};
