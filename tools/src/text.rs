//! How things are written for people.

#![forbid(unsafe_code)]

mod escape;
mod measure;
pub mod page;
mod quantity;
mod table;
mod value;

use std::fmt::Display;
use std::io::Write;

pub use escape::{Escaped, Lossless, shell_word};
pub use measure::measure;
pub use quantity::{
    Shape, bytes, counted, duration, duration_or_blank, grouped, numbered, per_second, rate,
};
pub use table::{shortened, table};
pub use value::{More, Shown};

/// Writes one line to stderr. There is nowhere to report that this failed.
pub fn say(message: impl Display) {
    let line = format!("xputrace: {}\n", Escaped(&message.to_string()));
    let _ = std::io::stderr().write_all(line.as_bytes());
}
