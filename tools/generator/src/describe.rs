//! Turns C declarations into entries, by the conventions of one API.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use xputrace_schema::{
    Answer, Api, Constant, DispatchTable, Entry, Enum, Field, Function, Linkage, Param, Pointee,
    Repr, Returns, Scalar, Struct, Type,
};

use crate::c::{CType, Declarations, Layout, Member, Prototype};
use crate::overrides::Overrides;
use crate::roles::role_of;

pub const ADDRESS: Type = Type::Scalar(Scalar::Address);

/// What an API's headers leave to names and comments.
pub trait Conventions {
    const API: Api;
    /// The C type of a function's status.
    const STATUS: &str;

    /// The meaning of the integer typedef `ty`, where it is more than a number.
    fn integer(&self, ty: &CType, repr: Repr) -> Option<Scalar>;
    /// The type of the pointer `params[index]`, or `None` if it must not be followed.
    fn pointer_param(&self, params: &[Member], index: usize) -> Option<Type>;
    /// The type of a pointer in a struct, or `None` if it must not be followed.
    fn pointer_field(&self, field: &Member) -> Option<Type>;
    fn constants(&self, enumeration: &str) -> Option<Vec<Constant>>;
    /// The `stype` of a struct that can be linked into a chain.
    fn stype(&self, structure: &str) -> Option<u32>;

    /// `ty` if it fits a word. A pointer is not followed.
    fn scalar(&self, ty: &CType) -> Option<Scalar> {
        Some(match ty.resolved() {
            CType::Bool => Scalar::Bool(Repr::U8),
            CType::Char => Scalar::Number(Repr::I8),
            CType::Number(repr) => self.integer(ty, *repr).unwrap_or(Scalar::Number(*repr)),
            CType::Enum(repr, name) => Scalar::Enum(*repr, name.clone()),
            CType::Pointer { .. } => match ty.handle_name() {
                Some(name) => Scalar::Handle(name.to_owned()),
                None => Scalar::Address,
            },
            _ => return None,
        })
    }

    /// `ty` as a value in place, if the table can describe it. A pointer is not followed.
    fn value(&self, ty: &CType) -> Option<Type> {
        match ty.resolved() {
            CType::Struct { name, .. } => Some(Type::Struct(name.clone())),
            CType::Array(element, count) => Some(match element.resolved() {
                CType::Char => Type::Chars(*count),
                CType::Number(Repr::U8) => Type::Bytes(*count),
                _ => Type::Array(Box::new(self.value(element)?), *count),
            }),
            _ => self.scalar(ty).map(Type::Scalar),
        }
    }
}

/// Collects one API's functions, with the structs and enums that they reach.
pub struct Describer<'a, C> {
    conventions: &'a C,
    declarations: &'a Declarations,
    overrides: Overrides,
    enums: BTreeMap<String, Enum>,
    structs: BTreeMap<String, Struct>,
    functions: BTreeMap<String, Function>,
}

impl<'a, C: Conventions> Describer<'a, C> {
    pub fn new(conventions: &'a C, declarations: &'a Declarations, overrides: Overrides) -> Self {
        Describer {
            conventions,
            declarations,
            overrides,
            enums: BTreeMap::new(),
            structs: BTreeMap::new(),
            functions: BTreeMap::new(),
        }
    }

    pub fn add_function(&mut self, name: &str, linkage: Linkage) -> Result<()> {
        let prototype = &self.declarations.functions[name];
        let function = Function {
            name: name.to_owned(),
            api: C::API,
            linkage,
            role: role_of(name),
            params: self.params(name, prototype).context(name.to_owned())?,
            returns: self.returns(&prototype.returns).context(name.to_owned())?,
        };
        self.functions.insert(name.to_owned(), function);
        Ok(())
    }

    /// Enums, structs, functions and then `tables`, whose slots name a function or are emptied.
    pub fn finish(mut self, mut tables: Vec<DispatchTable>) -> Result<Vec<Entry>> {
        self.reach_enum(C::API.status_enum())?;
        for name in self.declarations.structs.keys() {
            if self.conventions.stype(name).is_some() {
                self.reach_struct(name)?;
            }
        }
        self.overrides.ensure_all_used()?;
        for slot in tables.iter_mut().flat_map(|table| &mut table.slots) {
            slot.take_if(|name| !self.functions.contains_key(name));
        }
        Ok((self.enums.into_values().map(Entry::Enum))
            .chain(self.structs.into_values().map(Entry::Struct))
            .chain(self.functions.into_values().map(Entry::Function))
            .chain(tables.into_iter().map(Entry::DispatchTable))
            .collect())
    }

    fn params(&mut self, function: &str, prototype: &Prototype) -> Result<Vec<Param>> {
        let mut params = Vec::new();
        for (index, param) in prototype.params.iter().enumerate() {
            let name = param.name.clone();
            let followed = || self.conventions.pointer_param(&prototype.params, index);
            let Some(ty) = self.member_type(function, param, followed) else {
                bail!("the table has no type for the parameter {name}");
            };
            self.reach(&ty)?;
            params.push(Param { name, ty });
        }
        Ok(params)
    }

    fn returns(&mut self, ty: &CType) -> Result<Returns> {
        if matches!(ty, CType::Void) {
            return Ok(Returns::Nothing);
        }
        if ty.is_alias_of(C::STATUS) {
            return Ok(Returns::Status);
        }
        let scalar = self.conventions.scalar(ty).context("the result is no scalar")?;
        self.reach_scalar(&scalar)?;
        Ok(Returns::Value(scalar))
    }

    fn fields(&mut self, owner: &str, layout: &Layout) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        for (offset, field) in &layout.fields {
            if field.name.to_lowercase().starts_with("reserved") {
                continue;
            }
            let followed = || self.conventions.pointer_field(field);
            if let Some(ty) = self.member_type(owner, field, followed) {
                self.reach(&ty)?;
                let (name, offset) = (field.name.clone(), *offset);
                fields.push(Field { name, offset, ty });
            }
        }
        Ok(fields)
    }

    fn member_type(
        &self,
        owner: &str,
        member: &Member,
        followed: impl FnOnce() -> Option<Type>,
    ) -> Option<Type> {
        self.overrides.get(owner, member).or_else(|| match member.ty.pointee() {
            Some(_) => Some(followed().unwrap_or(ADDRESS)),
            None => self.conventions.value(&member.ty),
        })
    }

    fn reach(&mut self, ty: &Type) -> Result<()> {
        match ty {
            Type::Scalar(scalar) => self.reach_scalar(scalar),
            Type::Struct(name) => self.reach_struct(name),
            Type::Array(element, _) => self.reach(element),
            Type::Pointer(_, pointee) => match &**pointee {
                Pointee::One(ty) | Pointee::Many(ty, _) => self.reach(ty),
                Pointee::Properties(keys) => self.reach_enum(keys),
                _ => Ok(()),
            },
            Type::Chars(_) | Type::Bytes(_) => Ok(()),
        }
    }

    fn reach_scalar(&mut self, scalar: &Scalar) -> Result<()> {
        match scalar {
            Scalar::Enum(_, name) | Scalar::Flags(_, name) => self.reach_enum(name),
            _ => Ok(()),
        }
    }

    fn reach_struct(&mut self, name: &str) -> Result<()> {
        if self.structs.contains_key(name) {
            return Ok(());
        }
        let layout = self.declarations.structs.get(name);
        let layout = layout.with_context(|| format!("no struct {name} in the headers"))?;
        let entry = Struct {
            name: name.to_owned(),
            size: layout.size,
            stype: self.conventions.stype(name),
            fields: self.fields(name, layout)?,
        };
        self.structs.insert(name.to_owned(), entry);
        Ok(())
    }

    fn reach_enum(&mut self, name: &str) -> Result<()> {
        if self.enums.contains_key(name) {
            return Ok(());
        }
        let constants = self.conventions.constants(name);
        let constants = constants.with_context(|| format!("no constants for {name}"))?;
        let entry = Enum { name: name.to_owned(), constants: without_synonyms(constants) };
        self.enums.insert(name.to_owned(), entry.clone());
        for constant in entry.constants {
            if let Some(Answer::One(scalar) | Answer::Many(scalar)) = constant.answer {
                self.reach_scalar(&scalar)?;
            }
        }
        Ok(())
    }
}

/// Keeps the first name of each value, and the first answer that any of its names has.
fn without_synonyms(constants: Vec<Constant>) -> Vec<Constant> {
    let mut kept: Vec<Constant> = Vec::new();
    for constant in constants {
        match kept.iter_mut().find(|first| first.value == constant.value) {
            Some(first) => first.answer = first.answer.take().or(constant.answer),
            None => kept.push(constant),
        }
    }
    kept
}
