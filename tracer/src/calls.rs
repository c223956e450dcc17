//! A wrapper for each function in `calls.table`, and what else derives from that table.
//!
//! Wrappers take and forward whole registers, so a driver whose idea of a signature differs from
//! ours still gets exactly what the program passed.

use std::ffi::CStr;

use xputrace_format::FunctionId;
use xputrace_format::note::Note;

use crate::Api;

pub use generated::*;

#[allow(nonstandard_style, clippy::all, clippy::undocumented_unsafe_blocks, unused)]
mod generated {
    use std::ffi::c_void;
    use std::mem::transmute;

    use xputrace_format::note::{Category, Input, MemoryKind, Route};
    use xputrace_format::record::Tag;

    use super::{ByValue, Context};
    use crate::capture;
    use crate::control::gate::Gate;
    use crate::layout::{Field, Layout, Length, Pointee, Struct};
    use crate::metrics;
    use crate::recorder::Call;
    use crate::timing::Extent;
    use crate::{
        Dispatch, Handle, checksums, facts, level_zero, media, npu, opencl, stack, timing,
    };

    include!(concat!(env!("OUT_DIR"), "/calls.rs"));
}

/// A struct of integers passed by value. Its size alone decides which registers carry it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ByValue<const BYTES: usize>(pub [std::mem::MaybeUninit<u8>; BYTES]);

/// What a hook knows of the call that it serves.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub next: &'static crate::Dispatch,
    pub function: usize,
    pub call: crate::recorder::Call,
    /// If it is a copy.
    pub route: Option<xputrace_format::note::Route>,
}

pub(crate) static TABLE: &str = include_str!(concat!(env!("OUT_DIR"), "/whole.table"));

pub fn name(function: usize) -> &'static CStr {
    CStr::from_bytes_until_nul(&NAMES[usize::from(FUNCTIONS[function].0)..]).unwrap_or_default()
}

#[inline]
pub fn api(function: usize) -> Api {
    Api::by_initial(NAMES[usize::from(FUNCTIONS[function].0)])
}

pub fn function_named(wanted: &CStr) -> Option<usize> {
    let at = BY_NAME.binary_search_by(|&function| name(function.into()).cmp(wanted)).ok()?;
    Some(BY_NAME[at].into())
}

/// A dispatch table, by the name of the function that fills it.
pub fn table_named(wanted: &CStr) -> Option<usize> {
    TABLES.iter().position(|(name, _)| *name == wanted)
}

pub fn table_name(table: usize) -> &'static CStr {
    TABLES[table].0
}

/// The function in a slot, if the call table describes one.
pub fn table_slot(table: usize, slot: usize) -> Option<usize> {
    TABLES[table]
        .1
        .get(slot)
        .filter(|&&function| function != u16::MAX)
        .map(|&function| function.into())
}

pub fn is_in_opencl_dispatch(function: usize) -> bool {
    TABLES[OPENCL_DISPATCH].1.contains(&(function as u16))
}

/// Adds notes for a function's line of the table and for those that it needs, unless `described`.
pub(crate) fn describe(function: FunctionId, described: &mut [bool], notes: &mut Vec<Note>) {
    let Some(&(_, own_line)) = FUNCTIONS.get(function.0 as usize) else {
        return;
    };
    let mut wanted = vec![own_line];
    while let Some(index) = wanted.pop() {
        if !std::mem::replace(&mut described[usize::from(index)], true) {
            let [start, end, needs_start, needs_end] =
                LINES[usize::from(index)].map(|at| at as usize);
            let line = TABLE[start..end].to_owned();
            notes.push(if index == own_line {
                Note::Function { id: function, line }
            } else {
                Note::Type { line }
            });
            wanted.extend(&NEEDS[needs_start..needs_end]);
        }
    }
}
