//! The `xputrace` command: [`commands`] over one [`model`] of a trace.

mod api;
pub mod commands;
mod launch;
mod machine;
pub mod model;
pub mod probe;
mod progress;
pub mod text;
