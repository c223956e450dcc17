//! The description of an API's calls.
//!
//! The committed call table is a list of these entries, one a line. A trace holds the lines that
//! its calls need, so a reader needs no table of its own.

#![forbid(unsafe_code)]

mod model;

pub use model::*;
