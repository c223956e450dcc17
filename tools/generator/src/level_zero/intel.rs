//! The extensions of Intel's GPU driver, whose headers are C++.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use regex::Regex;

use crate::c::{self, Declarations, Enumerator};

const SOURCE: &str = "\
#include <level_zero/driver_experimental/zex_api.h>
#include <level_zero/driver_experimental/mcl_ext/zex_mutable_cmdlist_ext.h>
#include <level_zero/ze_intel_gpu.h>
#include <level_zero/zet_intel_gpu_metric.h>
";

/// Drivers up to 25.35 take a pointer where later ones take a `bool`, so no one wrapper fits.
const UNSTABLE_FUNCTION: &str = "zetIntelMetricCalculateValuesExp";

/// The headers do not say which struct goes with which `stype`.
const CHAIN_MEMBERS: &[(&str, &str)] = &[
    ("ZEX_INTEL_STRUCTURE_TYPE_EVENT_SYNC_MODE_EXP_DESC", "zex_intel_event_sync_mode_exp_desc_t"),
    (
        "ZEX_INTEL_STRUCTURE_TYPE_QUEUE_COPY_OPERATIONS_OFFLOAD_HINT_EXP_PROPERTIES",
        "zex_intel_queue_copy_operations_offload_hint_exp_desc_t",
    ),
    (
        "ZEX_STRUCTURE_COUNTER_BASED_EVENT_EXTERNAL_STORAGE_ALLOC_PROPERTIES",
        "zex_counter_based_event_external_storage_properties_t",
    ),
    (
        "ZEX_STRUCTURE_COUNTER_BASED_EVENT_EXTERNAL_SYNC_ALLOC_PROPERTIES",
        "zex_counter_based_event_external_sync_alloc_properties_t",
    ),
    ("ZEX_STRUCTURE_KERNEL_REGISTER_FILE_SIZE_EXP", "zex_kernel_register_file_size_exp_t"),
    (
        "ZE_STRUCTURE_INTEL_DEVICE_MODULE_DP_EXP_PROPERTIES",
        "ze_intel_device_module_dp_exp_properties_t",
    ),
];

pub fn chain_member(stype: &str) -> Option<&'static str> {
    let found = CHAIN_MEMBERS.iter().find(|(name, _)| *name == stype);
    found.map(|(_, member)| *member)
}

/// Adds what the headers under `intel` declare beyond the standard ones under `include`.
pub fn add_declarations(standard: &mut Declarations, include: &Path, intel: &Path) -> Result<()> {
    let mut extended = c::parse("intel.cpp", SOURCE, &[intel, include])?;
    extended.functions.remove(UNSTABLE_FUNCTION);
    add_missing(&mut standard.functions, extended.functions);
    add_missing(&mut standard.structs, extended.structs);
    add_missing(&mut standard.enums, extended.enums);
    add_missing(&mut standard.typedefs, extended.typedefs);
    let stypes = standard.enums.get_mut("ze_structure_type_t");
    stypes.context("no ze_structure_type_t")?.extend(stype_macros(intel)?);
    Ok(())
}

fn add_missing<T>(known: &mut BTreeMap<String, T>, more: BTreeMap<String, T>) {
    for (name, declaration) in more {
        known.entry(name).or_insert(declaration);
    }
}

fn stype_macros(intel: &Path) -> Result<Vec<Enumerator>> {
    let header = crate::read_file(&intel.join("level_zero/ze_stypes.h"))?;
    let definition = Regex::new(r"#define (\w+) \w+<ze_structure_type_ext_t>\(0x(\w+)\)")?;
    let stypes = definition.captures_iter(&header).map(|found| {
        Ok(Enumerator {
            name: found[1].to_owned(),
            value: i64::from_str_radix(&found[2], 16)?,
            comment: String::new(),
        })
    });
    stypes.collect()
}
