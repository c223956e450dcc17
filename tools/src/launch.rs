//! Runs a program with `libtrace.so` in it.

mod embedded;
mod layer;
mod limit;
mod obstacle;
mod options;
mod ranks;
mod recording;
mod supervisor;

pub use embedded::{SOFTWARE_DRIVER, TRACER, cache_folder};
pub use limit::run_within;
pub use obstacle::{obstacle, why_no_calls};
pub use options::{RecordingOptions, read_variables};
pub use ranks::Ending;
pub use recording::{Recording, Refusal, trace_plainly};
pub use supervisor::{end_like, supervise};
