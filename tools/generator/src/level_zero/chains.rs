//! Finds the structs that can be linked into a `pNext` chain.

use std::collections::{BTreeMap, HashSet};

use super::intel;
use crate::c::{CType, Declarations, Enumerator};

/// Intel's GPU driver gives the `stype` of each of these to a smaller struct of its own as well.
const AMBIGUOUS: &[&str] =
    &["ze_mutable_graph_argument_exp_desc_t", "zet_export_dma_buf_exp_properties_t"];

/// The `stype` of each chain member. Values repeat between `ze`, `zet` and `zes`.
///
/// A struct that a function takes is the head of a chain, and no member. Leaving those out also
/// frees the lowest values, which vendors' extensions reuse for structs of other sizes.
pub fn members(declarations: &Declarations) -> BTreeMap<String, u32> {
    let params = declarations.functions.values().flat_map(|function| &function.params);
    let heads: HashSet<_> = params.filter_map(|param| struct_name(param.ty.pointee()?.0)).collect();
    let is_linkable = |name: &str| {
        let fields = &declarations.structs[name].fields;
        fields.get(1).is_some_and(|(_, field)| field.name == "pNext")
    };
    (declarations.enums.iter())
        .filter(|(name, _)| name.ends_with("_structure_type_t"))
        .flat_map(|(_, stypes)| stypes)
        .filter_map(|stype| {
            let name = struct_name(declarations.typedefs.get(typedef_of(stype)?)?)?;
            let is_member =
                is_linkable(name) && !heads.contains(name) && !AMBIGUOUS.contains(&name);
            is_member.then_some((name.to_owned(), u32::try_from(stype.value).ok()?))
        })
        .collect()
}

fn typedef_of(stype: &Enumerator) -> Option<&str> {
    match stype.comment.trim_start().strip_prefix("::") {
        Some(text) => text.split([' ', '.']).next(),
        None => intel::chain_member(&stype.name),
    }
}

fn struct_name(ty: &CType) -> Option<&str> {
    match ty.resolved() {
        CType::Struct { name, .. } => Some(name),
        _ => None,
    }
}
