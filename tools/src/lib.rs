//! The `xputrace` command: [`commands`] over one [`model`] of a trace.

pub mod commands;
pub mod model;
pub mod text;
