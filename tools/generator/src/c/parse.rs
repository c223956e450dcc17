//! Reads headers with libclang.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clang::diagnostic::Severity;
use clang::{Clang, Entity, EntityKind, Index, TypeKind, Unsaved};
use xputrace_schema::Repr;

use super::{CType, Declarations, Enumerator, Layout, Member, Prototype};

/// What `source` declares through headers in `includes`. The ending of `file_name` picks C or C++.
pub fn parse(file_name: &str, source: &str, includes: &[&Path]) -> Result<Declarations> {
    let clang = Clang::new().map_err(|error| anyhow!("{error}; install libclang-dev"))?;
    let index = Index::new(&clang, false, false);
    let arguments: Vec<_> =
        includes.iter().map(|folder| format!("-I{}", folder.display())).collect();
    let unit = index
        .parser(file_name)
        .unsaved(&[Unsaved::new(file_name, source)])
        .arguments(&arguments)
        .skip_function_bodies(true)
        .parse()?;
    let diagnostics = unit.get_diagnostics();
    if let Some(error) = diagnostics.iter().find(|found| found.get_severity() >= Severity::Error) {
        bail!("cannot read the headers with {}: {error}", arguments.join(" "));
    }
    let mut reader = Reader::default();
    reader.read_children(unit.get_entity())?;
    Ok(reader.declarations)
}

#[derive(Default)]
struct Reader {
    declarations: Declarations,
    sources: HashMap<PathBuf, String>,
}

impl Reader {
    fn read_children(&mut self, parent: Entity) -> Result<()> {
        for entity in parent.get_children() {
            match entity.get_kind() {
                // Older versions of libclang do not expose `extern "C"` blocks as such.
                EntityKind::LinkageSpec | EntityKind::UnexposedDecl => {
                    self.read_children(entity)?
                }
                _ => {
                    let name = tag_of(entity);
                    if entity.get_kind() == EntityKind::EnumDecl && name.is_empty() {
                        let enumerators = self.enumerators(entity)?;
                        self.declarations.loose_constants.extend(enumerators);
                    } else if is_of_an_api(&name) {
                        self.read(entity, &name).with_context(|| format!("in {name}"))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, entity: Entity, name: &str) -> Result<()> {
        let name = name.to_owned();
        match entity.get_kind() {
            EntityKind::FunctionDecl => {
                let prototype = self.prototype(entity)?;
                self.declarations.functions.insert(name, prototype);
            }
            _ if is_described_record(entity) && entity.is_definition() => {
                let layout = self.layout(entity)?;
                self.declarations.structs.insert(name, layout);
            }
            EntityKind::EnumDecl if entity.is_definition() => {
                let enumerators = self.enumerators(entity)?;
                self.declarations.enums.insert(name, enumerators);
            }
            EntityKind::TypedefDecl => {
                self.declarations.typedefs.insert(name, type_of(entity)?);
            }
            _ => {}
        }
        Ok(())
    }

    fn prototype(&mut self, function: Entity) -> Result<Prototype> {
        let mut params = Vec::new();
        for param in function.get_arguments().unwrap_or_default() {
            let mut param = self.member(param)?;
            if let CType::Array(to, _) = param.ty {
                param.ty = CType::Pointer { to, to_const: false };
            }
            params.push(param);
        }
        let returns = convert(function.get_result_type().context("no result type")?)?;
        Ok(Prototype { params, returns })
    }

    fn layout(&mut self, record: Entity) -> Result<Layout> {
        let ty = record.get_type().context("no type")?;
        let mut members = ty.get_fields().unwrap_or_default();
        if record.get_kind() == EntityKind::UnionDecl {
            members.truncate(1);
        }
        let mut fields = Vec::new();
        for field in members {
            let offset = u32::try_from(field.get_offset_of_field()? / 8)?;
            if name_of(field).is_empty() {
                let inner = field.get_type().and_then(|inner| inner.get_declaration());
                let inner = self.layout(inner.context("a field without a name")?)?.fields;
                fields.extend(inner.into_iter().map(|(within, member)| (offset + within, member)));
            } else {
                fields.push((offset, self.member(field)?));
            }
        }
        let size = u32::try_from(ty.get_sizeof()?)?;
        Ok(Layout { size, fields })
    }

    fn enumerators(&mut self, enumeration: Entity) -> Result<Vec<Enumerator>> {
        let is_signed = enum_repr(enumeration)?.is_signed_integer();
        let mut enumerators = Vec::new();
        for child in enumeration.get_children() {
            if let Some((signed, unsigned)) = child.get_enum_constant_value() {
                enumerators.push(Enumerator {
                    name: name_of(child),
                    value: if is_signed { signed } else { unsigned.cast_signed() },
                    comment: self.trailing_comment(child)?,
                });
            }
        }
        Ok(enumerators)
    }

    fn member(&mut self, entity: Entity) -> Result<Member> {
        Ok(Member {
            name: name_of(entity),
            ty: type_of(entity)?,
            comment: self.trailing_comment(entity)?,
        })
    }

    /// Taken from the file, since libclang attaches no comment to a parameter.
    fn trailing_comment(&mut self, entity: Entity) -> Result<String> {
        let location = entity.get_location().context("no location")?;
        if location.is_in_main_file() {
            return Ok(String::new());
        }
        let location = location.get_file_location();
        let path = location.file.context("no file")?.get_path();
        if !self.sources.contains_key(&path) {
            let source = crate::read_file(&path)?;
            self.sources.insert(path.clone(), source);
        }
        let mut lines = self.sources[&path][location.offset as usize..].lines();
        let Some((_, first)) = lines.next().and_then(|line| line.split_once("///<")) else {
            return Ok(String::new());
        };
        let rest = lines.map_while(|line| line.trim_start().strip_prefix("///<"));
        Ok(std::iter::once(first).chain(rest).collect())
    }
}

fn name_of(entity: Entity) -> String {
    let name = entity.get_name().unwrap_or_default();
    // Newer versions of libclang invent names such as `s::(anonymous union at f.h:1:2)`.
    if name.contains('(') {
        return String::new();
    }
    name.strip_prefix('_').unwrap_or(&name).to_owned()
}

/// A record or enum without a tag goes by its typedef.
fn tag_of(entity: Entity) -> String {
    let typedef = || Some(entity.get_type()?.get_display_name()).filter(|name| is_media(name));
    let name = Some(name_of(entity)).filter(|name| !name.is_empty());
    name.or_else(typedef).filter(|name| !name.contains('(')).unwrap_or_default()
}

fn is_media(name: &str) -> bool {
    name.starts_with("mfx") || name.starts_with("MFX")
}

fn is_of_an_api(name: &str) -> bool {
    name.starts_with("ze") || name.starts_with("cl") && !is_libc(name) || is_media(name)
}

/// oneVPL's versions are unions of their parts and the whole.
fn is_described_record(entity: Entity) -> bool {
    entity.get_kind() == EntityKind::StructDecl
        || entity.get_kind() == EntityKind::UnionDecl && tag_of(entity) == "mfxVersion"
}

/// Tells `clock_t` and `clearenv` from `cl_int` and `clFinish`.
fn is_libc(name: &str) -> bool {
    name[2..].starts_with(|next: char| next.is_ascii_lowercase())
}

fn type_of(entity: Entity) -> Result<CType> {
    convert(entity.get_type().context("no type")?)
}

fn enum_repr(enumeration: Entity) -> Result<Repr> {
    let integer = enumeration.get_enum_underlying_type().context("no integer type")?;
    integer_repr(integer.get_canonical_type())
}

fn integer_repr(ty: clang::Type) -> Result<Repr> {
    Ok(match (ty.is_signed_integer(), ty.get_sizeof()?) {
        (false, 1) => Repr::U8,
        (false, 2) => Repr::U16,
        (false, 4) => Repr::U32,
        (false, 8) => Repr::U64,
        (true, 1) => Repr::I8,
        (true, 2) => Repr::I16,
        (true, 4) => Repr::I32,
        (true, 8) => Repr::I64,
        (_, size) => bail!("an integer of {size} bytes"),
    })
}

fn convert(ty: clang::Type) -> Result<CType> {
    let declaration = || ty.get_declaration().context("no declaration");
    let element = || ty.get_element_type().context("no element type");
    let pointer_to = |to: clang::Type| -> Result<CType> {
        Ok(CType::Pointer { to: Box::new(convert(to)?), to_const: to.is_const_qualified() })
    };
    Ok(match ty.get_kind() {
        TypeKind::Void => CType::Void,
        TypeKind::Bool => CType::Bool,
        TypeKind::CharS | TypeKind::CharU => CType::Char,
        TypeKind::Float => CType::Number(Repr::F32),
        TypeKind::Double => CType::Number(Repr::F64),
        _ if ty.is_integer() => CType::Number(integer_repr(ty)?),
        TypeKind::Elaborated => convert(ty.get_elaborated_type().context("no named type")?)?,
        TypeKind::Pointer => pointer_to(ty.get_pointee_type().context("no pointee")?)?,
        TypeKind::IncompleteArray => pointer_to(element()?)?,
        TypeKind::ConstantArray => {
            let count = u32::try_from(ty.get_size().context("no length")?)?;
            CType::Array(Box::new(convert(element()?)?), count)
        }
        TypeKind::Typedef => {
            let typedef = declaration()?;
            let inner = typedef.get_typedef_underlying_type().context("no aliased type")?;
            CType::Typedef(name_of(typedef), Box::new(convert(inner)?))
        }
        TypeKind::Enum => CType::Enum(enum_repr(declaration()?)?, tag_of(declaration()?)),
        TypeKind::Record if ty.get_fields().is_none_or(|fields| fields.is_empty()) => CType::Opaque,
        TypeKind::Record if is_described_record(declaration()?) => {
            CType::Struct { name: tag_of(declaration()?), size: u32::try_from(ty.get_sizeof()?)? }
        }
        TypeKind::Record => CType::Union { size: u32::try_from(ty.get_sizeof()?)? },
        _ => CType::Other,
    })
}
