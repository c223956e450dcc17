//! The `xputrace` command: [`commands`] over one [`model`] of a trace.

pub mod commands;
mod launch;
pub mod model;
mod progress;
pub mod text;
