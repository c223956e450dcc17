//! What is known of the NPU's extension tables, for the loader layer, which copies them.

use std::ffi::{CStr, c_void};

use xputrace_format::FunctionId;
use xputrace_format::note::Note;
use xputrace_format::npu::Extension;
use xputrace_format::record::Tag;
use ze_sys::npu::{GRAPH_EXTENSION, PROFILING_EXTENSION, version};
use ze_sys::ze_driver_extension_properties_t;

use super::{twins, with_state};
use crate::arrays::text;
use crate::calls::FUNCTION_COUNT;
use crate::recorder::{Call, record_note};
use crate::ze::ok;
use crate::{Dispatch, Handle};

/// How many slots a copy has.
pub const SLOTS: usize = 256;

struct Table {
    name: &'static str,
    prefix: &'static str,
    /// A minor version, as is `since`.
    newest: u32,
    slots: &'static [Slot],
}

struct Slot {
    function: usize,
    since: u32,
    is_certain: bool,
}

include!(concat!(env!("OUT_DIR"), "/npu_tables.rs"));

pub(crate) fn has_function(function: usize) -> bool {
    TABLES.iter().flat_map(|table| table.slots).any(|slot| slot.function == function)
}

/// One driver's version of a table.
#[derive(Clone, Copy)]
pub struct Offer {
    table: usize,
    /// Of the name that was asked for. An older name may have a shorter table.
    version: u32,
    /// Of any of the table's names.
    highest: u32,
}

impl Offer {
    /// `None` unless `name` is that of an NPU table. `wanted` is the version that was asked for.
    ///
    /// # Safety
    /// `driver` is valid.
    pub unsafe fn of(
        next: &Dispatch,
        driver: Handle,
        name: &CStr,
        wanted: Option<u32>,
    ) -> Option<Self> {
        let name = name.to_str().ok()?;
        let table = TABLES.iter().position(|table| table.has_name(name))?;
        // SAFETY: the caller vouches for it.
        let mut listed = unsafe { extensions(next, driver) }.unwrap_or_default();
        listed.retain(|(name, _)| TABLES[table].has_name(name));
        let own = listed.iter().find(|known| known.0 == name).map(|known| known.1);
        let version = own.into_iter().chain(wanted).min().unwrap_or(version(0));
        let highest = listed.iter().map(|known| known.1).max().unwrap_or(version);
        let offer = Self { table, version, highest };
        offer.note();
        Some(offer)
    }

    fn note(self) {
        let table = &TABLES[self.table];
        with_state(|state, _| {
            state.has_newer_driver |= self.is_newer();
            record_note(&Note::Extension(Extension {
                name: table.name.to_owned(),
                version: [self.highest >> 16, self.highest & 0xffff],
                newest_known: [1, table.newest],
            }));
            Some(())
        });
    }

    pub fn is_newer(self) -> bool {
        self.highest > version(TABLES[self.table].newest)
    }

    /// The function in a slot, if the call table has it. Another major version may have any.
    pub fn function(self, slot: usize) -> Option<usize> {
        let slot = TABLES[self.table].slots.get(slot)?;
        (version(slot.since)..2 << 16).contains(&self.highest).then_some(slot.function)
    }

    /// How many slots the driver's table surely has.
    pub fn length(self) -> usize {
        let is_there = |slot: &&Slot| slot.is_certain && version(slot.since) <= self.version;
        TABLES[self.table].slots.iter().take_while(is_there).count()
    }

    /// Another table of the driver, which the tracer needs in order to serve this one.
    ///
    /// # Safety
    /// `driver` is valid.
    pub unsafe fn companion(
        self,
        next: &Dispatch,
        driver: Handle,
    ) -> Option<(&'static CStr, *mut c_void)> {
        let is_graph = TABLES[self.table].name.as_bytes() == GRAPH_EXTENSION.to_bytes();
        let (name, mut table) = (PROFILING_EXTENSION, std::ptr::null_mut());
        (is_graph && twins::are_wanted()).then_some(())?;
        // SAFETY: the caller vouches for the handle, and the pointers are valid.
        ok(unsafe {
            next.zeDriverGetExtensionFunctionAddress(driver, name.as_ptr().cast(), &mut table)
        })?;
        Some((name, table))
    }

    /// Records a call to a slot that the call table lacks.
    pub fn record_unknown(
        self,
        slot: usize,
        registers: [u64; 6],
        call: impl FnOnce() -> u64,
    ) -> u64 {
        let function = FUNCTION_COUNT + self.table * SLOTS + slot;
        crate::session::Session::recording();
        with_state(|state, _| {
            registers.iter().for_each(|&word| _ = state.stop_using_twin(Handle(word as usize)));
            state.unknown_functions.insert(function).then(|| {
                let words =
                    ["a0", "a1", "a2", "a3", "a4", "a5"].map(|name| format!("{name}: address"));
                let (prefix, words) = (TABLES[self.table].prefix, words.join(", "));
                let line =
                    format!("fn {prefix}[slot {slot}]({words}) -> status; ze extension other");
                record_note(&Note::Function { id: FunctionId(function as u32), line });
            })
        });
        let entered = Call::enter(function as u32, registers);
        let result = call();
        entered.exit(function as u32, Tag::Exit, result as u32, |_| ());
        result
    }
}

impl Table {
    /// The bare name, or one with a version such as `_1_8` after it.
    fn has_name(&self, name: &str) -> bool {
        let is_version =
            |suffix: &str| suffix.bytes().all(|byte| matches!(byte, b'_' | b'0'..=b'9'));
        name.strip_prefix(self.name).is_some_and(is_version)
    }
}

/// # Safety
/// `driver` is valid.
unsafe fn extensions(next: &Dispatch, driver: Handle) -> Option<Vec<(String, u32)>> {
    let mut count = 0;
    // SAFETY: the caller vouches for the handle, and the array has `count` elements.
    unsafe {
        ok(next.zeDriverGetExtensionProperties(driver, &mut count, std::ptr::null_mut()))?;
        let mut all = vec![ze_driver_extension_properties_t::default(); count as usize];
        ok(next.zeDriverGetExtensionProperties(driver, &mut count, all.as_mut_ptr().cast()))?;
        Some(all.iter().map(|extension| (text(&extension.name), extension.version)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(version: u32) -> Offer {
        Offer { table: 0, version, highest: version }
    }

    #[test]
    fn each_published_version_has_its_own_length() {
        let lengths = [9, 11, 12, 15, 16, 19, 20, 21, 23, 23, 23, 25, 29, 29, 29, 30, 31, 31, 31];
        assert!((0..=18).map(|minor| graph(version(minor)).length()).eq(lengths));
    }

    #[test]
    fn a_slot_is_decoded_only_in_versions_that_give_it_this_meaning() {
        let is_decoded = |version| graph(version).function(23).is_some();
        let versions = [version(10), version(11), version(99), 2 << 16];
        assert_eq!(versions.map(is_decoded), [false, true, true, false]);
    }
}
