//! Level Zero's types and constants (`ze`, `zet`, `zes` and `zer`), under their C names.
//!
//! No function is declared, so nothing that uses this crate links a loader. Call through the
//! `*_pfn*_t` pointer types.

#![no_std]

#[allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]
#[allow(clippy::undocumented_unsafe_blocks)]
mod generated;
pub mod npu;

pub use generated::*;
