//! Level Zero's part of the table.

mod chains;
mod intel;
mod marks;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use xputrace_schema::{
    Api, Constant, Direction, DispatchTable, Entry, Length, Linkage, Pointee, Repr, Scalar, Type,
};

use crate::c::{self, CType, Declarations, Member};
use crate::describe::{Conventions, Describer};
use crate::overrides::Overrides;
use marks::{Marks, Range};

/// Older releases have no `zer` headers.
const SOURCE: &str = "\
#include <level_zero/ze_ddi.h>
#include <level_zero/zet_ddi.h>
#include <level_zero/zes_ddi.h>
#if __has_include(<level_zero/zer_ddi.h>)
#include <level_zero/zer_ddi.h>
#endif
";

pub fn read(include: &Path) -> Result<Declarations> {
    c::parse("level_zero.c", SOURCE, &[include])
}

pub fn is_table_getter(function: &str) -> bool {
    function.ends_with("ProcAddrTable")
}

/// The entries, and the declarations that they were made from.
pub fn describe(include: &Path, intel: Option<&Path>) -> Result<(Vec<Entry>, Declarations)> {
    let mut declarations = read(include)?;
    let exported: BTreeSet<_> = declarations.functions.keys().cloned().collect();
    let mut overrides = vec![include_str!("overrides.txt")];
    if let Some(intel) = intel {
        intel::add_declarations(&mut declarations, include, intel)?;
        overrides.push(include_str!("intel-overrides.txt"));
    }
    let conventions =
        LevelZero { declarations: &declarations, chain_members: chains::members(&declarations) };
    let mut describer = Describer::new(&conventions, &declarations, Overrides::parse(&overrides)?);
    for name in declarations.functions.keys() {
        if !exported.contains(name) {
            describer.add_function(name, Linkage::Extension)?;
        } else if !is_table_getter(name) {
            describer.add_function(name, Linkage::Exported)?;
        }
    }
    let entries = describer.finish(dispatch_tables(&declarations))?;
    Ok((entries, declarations))
}

pub fn dispatch_tables(declarations: &Declarations) -> Vec<DispatchTable> {
    let getters = declarations.functions.iter().filter(|(name, _)| is_table_getter(name));
    let tables = getters.filter_map(|(getter, prototype)| {
        let (table, _) = prototype.params.last()?.ty.pointee()?;
        let layout = declarations.structs.get(table.aliases().next()?)?;
        Some(DispatchTable {
            name: getter.clone(),
            slots: layout.fields.iter().map(|(_, slot)| function_in(slot)).collect(),
        })
    });
    tables.collect()
}

/// A slot of type `ze_pfnEventCreate_t` holds `zeEventCreate`.
fn function_in(slot: &Member) -> Option<String> {
    let typedef = slot.ty.aliases().next()?;
    let (family, name) = typedef.strip_suffix("_t")?.split_once("_pfn")?;
    Some(format!("{family}{name}"))
}

struct LevelZero<'a> {
    declarations: &'a Declarations,
    chain_members: BTreeMap<String, u32>,
}

impl LevelZero<'_> {
    /// What a pointer to `to` leads to, when it has no range or one of the given length.
    fn pointee(&self, to: &CType, direction: Direction, length: Option<Length>) -> Option<Pointee> {
        let is_bytes = matches!(to.resolved(), CType::Number(Repr::U8));
        if is_bytes && !to.is_alias_of("ze_bool_t") {
            return None;
        }
        match (to.resolved(), direction, length) {
            (CType::Char, Direction::In, None) => Some(Pointee::Text),
            (CType::Char, _, length) => length.map(Pointee::SizedText),
            (_, _, Some(length)) => Some(Pointee::Many(self.value(to)?, length)),
            (CType::Struct { .. }, ..) | (_, Direction::Out, _) => self.value(to).map(Pointee::One),
            // One input number would be passed by value, so this is an array or device memory.
            _ => None,
        }
    }
}

impl Conventions for LevelZero<'_> {
    const API: Api = Api::LevelZero;
    const STATUS: &'static str = "ze_result_t";

    fn integer(&self, ty: &CType, repr: Repr) -> Option<Scalar> {
        let typedef = ty.aliases().next()?;
        if typedef == "ze_bool_t" {
            return Some(Scalar::Bool(repr));
        }
        if let Some(family) = typedef.strip_suffix("_structure_type_ext_t") {
            return Some(Scalar::Enum(repr, format!("{family}_structure_type_t")));
        }
        let bits = format!("{}_flag_t", typedef.strip_suffix("_flags_t")?);
        let is_declared = self.declarations.enums.contains_key(&bits);
        is_declared.then_some(Scalar::Flags(repr, bits))
    }

    fn pointer_param(&self, params: &[Member], index: usize) -> Option<Type> {
        let param = &params[index];
        if param.name == "pNext" {
            return Some(Type::Pointer(Direction::In, Box::new(Pointee::Chain)));
        }
        let (to, is_const) = param.ty.pointee()?;
        let marks = Marks::read(&param.comment)?;
        let direction = if is_const { Direction::In } else { marks.direction };
        let length = match (marks.range, direction) {
            (None, _) => None,
            (Some(Range::Value(count)), _) => Some(Length::Value(count)),
            (Some(Range::Behind(count)), Direction::Out) => Some(Length::Updated(count)),
            (Some(Range::Behind(_)), Direction::In) => return None,
        };
        let pointee = self.pointee(to, direction, length)?;
        Some(Type::Pointer(direction, Box::new(pointee)))
    }

    fn pointer_field(&self, field: &Member) -> Option<Type> {
        let (to, is_const) = field.ty.pointee()?;
        if field.name == "pNext" {
            let direction = if is_const { Direction::In } else { Direction::Out };
            return Some(Type::Pointer(direction, Box::new(Pointee::Chain)));
        }
        let marks = Marks::read(&field.comment)?;
        if !is_const || marks.direction == Direction::Out {
            return None;
        }
        let length = match marks.range {
            None => None,
            Some(Range::Value(count)) => Some(Length::Value(count)),
            Some(Range::Behind(_)) => return None,
        };
        let pointee = self.pointee(to, Direction::In, length)?;
        Some(Type::Pointer(Direction::In, Box::new(pointee)))
    }

    fn constants(&self, enumeration: &str) -> Option<Vec<Constant>> {
        let enumerators = self.declarations.enums.get(enumeration)?.iter();
        let constants = enumerators
            .filter(|enumerator| !enumerator.name.ends_with("_FORCE_UINT32"))
            .map(|enumerator| Constant {
                name: enumerator.name.clone(),
                value: enumerator.value,
                answer: None,
            });
        Some(constants.collect())
    }

    fn stype(&self, structure: &str) -> Option<u32> {
        self.chain_members.get(structure).copied()
    }
}
