//! Indexes the table's text, so that a trace can be given just the lines that its calls need.
//! The indices are plain numbers: pointers would have to be relocated in every traced process.

use std::collections::{BTreeSet, HashMap};

use xputrace_schema::{Answer, Entry, Pointee, Returns, Scalar, StypeFamily, Type};

use crate::Table;

pub fn emit(table: &Table, text: &str) -> String {
    let is_entry = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let index_by_name: HashMap<&str, usize> = (table.entries.iter().enumerate())
        .filter_map(|(index, entry)| match entry {
            Entry::Enum(definition) => Some((definition.name.as_str(), index)),
            Entry::Struct(definition) => Some((definition.name.as_str(), index)),
            _ => None,
        })
        .collect();

    let (mut lines, mut needs, mut functions, mut names) = (vec![], vec![], vec![], String::new());
    for (index, (entry, line)) in
        table.entries.iter().zip(text.lines().filter(is_entry)).enumerate()
    {
        let (start, needs_start) = (line.as_ptr() as usize - text.as_ptr() as usize, needs.len());
        needs.extend(Mentions::of(table, entry).into_iter().map(|name| index_by_name[name]));
        lines.push([start, start + line.len(), needs_start, needs.len()]);
        if let Entry::Function(function) = entry {
            functions.push((names.len(), index));
            names.extend([&function.name, "\0"]);
        }
    }
    let mut by_name = Vec::from_iter(table.functions().map(|function| &function.name).zip(0_u16..));
    by_name.sort();
    let by_name = Vec::from_iter(by_name.into_iter().map(|(_, id)| id));
    let (count, line_count, need_count) = (functions.len(), lines.len(), needs.len());
    format!(
        "pub const FUNCTION_COUNT: usize = {count};
        pub(crate) const NAMES: &[u8] = {names:?}.as_bytes();
        /// For each function: where its name starts, and its line.
        pub(crate) static FUNCTIONS: [(u16, u16); {count}] = {functions:?};
        pub(crate) static BY_NAME: [u16; {count}] = {by_name:?};
        /// For each line: its range in the table, and its range in `NEEDS`.
        pub(crate) static LINES: [[u32; 4]; {line_count}] = {lines:?};
        pub(crate) static NEEDS: [u16; {need_count}] = {needs:?};\n"
    )
}

/// The enums and structs that one entry refers to.
struct Mentions<'t> {
    table: &'t Table,
    names: BTreeSet<&'t str>,
}

impl<'t> Mentions<'t> {
    fn of(table: &'t Table, entry: &'t Entry) -> BTreeSet<&'t str> {
        let mut mentions = Self { table, names: BTreeSet::new() };
        match entry {
            Entry::Enum(definition) => {
                for constant in &definition.constants {
                    if let Some(Answer::One(scalar) | Answer::Many(scalar)) = &constant.answer {
                        mentions.scalar(scalar);
                    }
                }
            }
            Entry::Struct(definition) => {
                definition.fields.iter().for_each(|field| mentions.ty(&field.ty, &definition.name));
            }
            Entry::Function(function) => {
                function.params.iter().for_each(|param| mentions.ty(&param.ty, &function.name));
                mentions.names.insert(function.api.status_enum());
                if let Returns::Value(scalar) = &function.returns {
                    mentions.scalar(scalar);
                }
            }
            Entry::DispatchTable(_) => {}
        }
        mentions.names
    }

    fn scalar(&mut self, scalar: &'t Scalar) {
        if let Scalar::Enum(_, name) | Scalar::Flags(_, name) = scalar {
            self.names.insert(name);
        }
    }

    fn ty(&mut self, ty: &'t Type, owner: &str) {
        match ty {
            Type::Scalar(scalar) => self.scalar(scalar),
            Type::Struct(name) => self.names.extend([name.as_str()]),
            Type::Array(element, _) => self.ty(element, owner),
            Type::Chars(_) | Type::Bytes(_) => {}
            Type::Pointer(_, pointee) => match &**pointee {
                Pointee::One(element) | Pointee::Many(element, _) => self.ty(element, owner),
                Pointee::Properties(name) => self.names.extend([name.as_str()]),
                Pointee::Chain => {
                    let chained = crate::layouts::chained(self.table, StypeFamily::of(owner));
                    self.names.extend(chained.map(|(_, definition)| definition.name.as_str()));
                }
                _ => {}
            },
        }
    }
}
