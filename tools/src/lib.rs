//! The `xputrace` command: [`commands`] over one [`model`] of a trace.

pub mod commands;
mod launch;
pub mod model;
pub mod probe;
mod progress;
pub mod text;
