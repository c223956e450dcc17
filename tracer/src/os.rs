//! All that depends on Linux and its C library. A port replaces this module.

pub(crate) mod clock;
pub(crate) mod files;
pub(crate) mod forks;
pub(crate) mod helper;
pub mod memory;
pub mod modules;
pub(crate) mod process;
pub(crate) mod threads;
pub(crate) mod unwind;
