//! OpenCL's part of the table.

mod answers;
mod registry;

use std::path::Path;

use anyhow::{Context, Result};
use xputrace_schema::{
    Api, Constant, Direction, DispatchTable, Entry, Length, Linkage, Pointee, Repr, Scalar, Type,
};

use crate::c::{self, CType, Declarations, Member};
use crate::describe::{Conventions, Describer};
use crate::overrides::Overrides;
use answers::Answers;
use registry::Registry;

const DISPATCH_TABLE: &str = "cl_icd_dispatch";

/// With no target version, the headers declare the newest that they know.
const SOURCE: &str = "\
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_ENABLE_BETA_EXTENSIONS
#include <CL/cl_icd.h>
";

const GEOMETRY: &[&str] =
    &["global_work_offset", "global_work_size", "local_work_size", "suggested_local_work_size"];

pub fn read(include: &Path) -> Result<Declarations> {
    c::parse("open_cl.c", SOURCE, &[include])
}

/// The entries, and the declarations that they were made from.
pub fn describe(include: &Path, docs: &Path) -> Result<(Vec<Entry>, Declarations)> {
    let declarations = read(include)?;
    let mut conventions = OpenCl { registry: Registry::read(docs)?, answers: Answers::default() };
    conventions.answers =
        Answers::read(docs, |typedef| conventions.scalar(declarations.typedefs.get(typedef)?))?;
    let overrides = Overrides::parse(&[include_str!("overrides.txt")])?;
    let mut describer = Describer::new(&conventions, &declarations, overrides);
    let table = dispatch_table(&declarations)?;
    for name in declarations.functions.keys() {
        // Between them, the loaders export just what they can dispatch.
        if table.slots.iter().flatten().any(|slot| slot == name) {
            describer.add_function(name, Linkage::Exported)?;
        } else {
            describer.add_function(name, Linkage::Extension)?;
        }
    }
    let entries = describer.finish(vec![table])?;
    Ok((entries, declarations))
}

pub fn dispatch_table(declarations: &Declarations) -> Result<DispatchTable> {
    let layout = declarations.structs.get(DISPATCH_TABLE);
    let slots = &layout.context("the OpenCL headers have no dispatch table")?.fields;
    Ok(DispatchTable {
        name: DISPATCH_TABLE.to_owned(),
        slots: slots.iter().map(|(_, slot)| Some(slot.name.clone())).collect(),
    })
}

struct OpenCl {
    registry: Registry,
    answers: Answers,
}

impl OpenCl {
    fn input(&self, name: &str, to: &CType, count: Option<String>) -> Option<Pointee> {
        if let Some(keys) = property_list(to) {
            return self.registry.group(keys).map(|_| Pointee::Properties(keys.to_owned()));
        }
        let element = self.value(to)?;
        match to.resolved() {
            CType::Char => Some(Pointee::Text),
            CType::Struct { .. } => Some(Pointee::One(element)),
            _ if name == "region" || name.ends_with("origin") => {
                Some(Pointee::Many(element, Length::Fixed(3)))
            }
            _ => Some(Pointee::Many(element, Length::Value(count?))),
        }
    }

    fn output(&self, to: &CType, count: Option<String>, next: Option<&Member>) -> Option<Pointee> {
        let element = self.value(to).filter(|_| to.pointee().is_none())?;
        let Some(capacity) = count else {
            return Some(Pointee::One(element));
        };
        let count = next.filter(|next| is_count(next) && next.ty.pointee().is_some())?;
        let count = count.name.clone();
        Some(Pointee::Many(element, Length::Returned { capacity, count }))
    }
}

fn is_count(param: &Member) -> bool {
    param.name.starts_with("num_")
}

/// The typedef of a key-and-value list's elements. `cl_command_queue_properties` are bits instead.
fn property_list(element: &CType) -> Option<&str> {
    let typedef = element.aliases().next()?;
    (typedef.contains("_properties") && !element.is_alias_of("cl_bitfield")).then_some(typedef)
}

impl Conventions for OpenCl {
    const API: Api = Api::OpenCl;
    const STATUS: &'static str = "cl_int";

    fn integer(&self, ty: &CType, repr: Repr) -> Option<Scalar> {
        let typedef = ty.aliases().next()?;
        if typedef == "cl_bool" {
            Some(Scalar::Bool(repr))
        } else if self.registry.group(typedef).is_none() || property_list(ty).is_some() {
            None
        } else if ty.is_alias_of("cl_bitfield") {
            Some(Scalar::Flags(repr, typedef.to_owned()))
        } else {
            Some(Scalar::Enum(repr, typedef.to_owned()))
        }
    }

    fn pointer_param(&self, params: &[Member], index: usize) -> Option<Type> {
        let param = &params[index];
        let (to, is_const) = param.ty.pointee()?;
        let count = params[..index].last();
        let count = count.filter(|count| is_count(count) && count.ty.pointee().is_none());
        let count = count.map(|count| count.name.clone());
        let pointee = match param.name.as_str() {
            "errcode_ret" => Pointee::Status,
            "param_value" if !is_const => Pointee::Answer {
                query: "param_name".into(),
                capacity: "param_value_size".into(),
                size: "param_value_size_ret".into(),
            },
            name if GEOMETRY.contains(&name) => {
                Pointee::Many(self.value(to)?, Length::Dimensions("work_dim".into()))
            }
            name if is_const => self.input(name, to, count)?,
            _ => self.output(to, count, params.get(index + 1))?,
        };
        let direction = if is_const { Direction::In } else { Direction::Out };
        Some(Type::Pointer(direction, Box::new(pointee)))
    }

    fn pointer_field(&self, _: &Member) -> Option<Type> {
        None
    }

    fn constants(&self, enumeration: &str) -> Option<Vec<Constant>> {
        let is_query = enumeration.contains("_info") && !enumeration.contains("_exec_info");
        let constants = self.registry.group(enumeration)?.iter().map(|(name, value)| Constant {
            name: name.clone(),
            value: *value,
            answer: self.answers.get(name).filter(|_| is_query),
        });
        Some(constants.collect())
    }

    fn stype(&self, _: &str) -> Option<u32> {
        None
    }
}
