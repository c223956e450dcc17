//! Compares the table with a set of headers, in all that matters to a compiled program.

use std::collections::HashMap;
use std::fmt;

use xputrace_schema::{DispatchTable, Entry, Enum, Function, Repr, Returns, Struct, Type};

use crate::c::{CType, Declarations, Layout, Prototype};
use crate::level_zero::is_table_getter;

/// Functions whose parameters changed while their extension was a draft, each with the number that
/// it had before. The table has the newer form.
const EARLIER_DRAFTS: &[(&str, usize)] = &[
    // cl_khr_command_buffer 0.9.5 added `properties`.
    ("clCommandBarrierWithWaitListKHR", 6),
    ("clCommandCopyBufferKHR", 11),
    ("clCommandCopyBufferRectKHR", 15),
    ("clCommandCopyBufferToImageKHR", 11),
    ("clCommandCopyImageKHR", 11),
    ("clCommandCopyImageToBufferKHR", 11),
    ("clCommandFillBufferKHR", 11),
    ("clCommandFillImageKHR", 10),
    ("clCommandSVMMemFillKHR", 10),
    ("clCommandSVMMemcpyKHR", 9),
    // cl_khr_command_buffer_mutable_dispatch replaced a chain of structs by arrays.
    ("clUpdateMutableCommandsKHR", 2),
];

/// How a value is passed or laid out.
#[derive(Debug, PartialEq)]
enum Shape {
    Nothing,
    Integer(usize),
    Float(usize),
    Aggregate(usize),
    Unknown,
}

impl Shape {
    const POINTER: Shape = Shape::Integer(8);

    fn of_repr(repr: Repr) -> Shape {
        match repr {
            Repr::F32 | Repr::F64 => Shape::Float(repr.size()),
            _ => Shape::Integer(repr.size()),
        }
    }

    fn of_c(ty: &CType) -> Shape {
        match ty {
            CType::Void => Shape::Nothing,
            CType::Bool | CType::Char => Shape::Integer(1),
            CType::Number(repr) | CType::Enum(repr, _) => Shape::of_repr(*repr),
            CType::Pointer { .. } => Shape::POINTER,
            CType::Struct { size, .. } | CType::Union { size } => Shape::Aggregate(*size as usize),
            CType::Array(element, count) => Shape::of_c(element).repeated(*count),
            CType::Typedef(_, inner) => Shape::of_c(inner),
            CType::Opaque | CType::Other => Shape::Unknown,
        }
    }

    fn repeated(self, count: u32) -> Shape {
        match self {
            Shape::Integer(size) | Shape::Float(size) | Shape::Aggregate(size) => {
                Shape::Aggregate(size * count as usize)
            }
            Shape::Nothing | Shape::Unknown => Shape::Unknown,
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Shape::Nothing => write!(f, "nothing"),
            Shape::Integer(size) => write!(f, "an integer or pointer of {size} bytes"),
            Shape::Float(size) => write!(f, "a float of {size} bytes"),
            Shape::Aggregate(size) => write!(f, "an aggregate of {size} bytes"),
            Shape::Unknown => write!(f, "an unknown type"),
        }
    }
}

/// Gathers the differences between one table and any number of header sets.
#[derive(Default)]
pub struct Checker<'a> {
    enums: HashMap<&'a str, &'a Enum>,
    structs: HashMap<&'a str, &'a Struct>,
    functions: HashMap<&'a str, &'a Function>,
    tables: HashMap<&'a str, &'a DispatchTable>,
    pub compared_functions: usize,
    pub differences: Vec<String>,
}

impl<'a> Checker<'a> {
    pub fn new(entries: &'a [Entry]) -> Self {
        let mut checker = Checker::default();
        for entry in entries {
            match entry {
                Entry::Enum(entry) => _ = checker.enums.insert(&entry.name, entry),
                Entry::Struct(entry) => _ = checker.structs.insert(&entry.name, entry),
                Entry::Function(entry) => _ = checker.functions.insert(&entry.name, entry),
                Entry::DispatchTable(entry) => _ = checker.tables.insert(&entry.name, entry),
            }
        }
        checker
    }

    /// The table may know more than the headers do, but it must have each of their functions.
    pub fn compare(&mut self, headers: &Declarations, tables: &[DispatchTable]) {
        for (name, prototype) in &headers.functions {
            let is_draft = EARLIER_DRAFTS.contains(&(name, prototype.params.len()));
            match self.functions.get(name.as_str()) {
                _ if is_draft || is_table_getter(name) => {}
                Some(function) => self.compare_function(function, prototype),
                None => self.missing(name),
            }
        }
        for (name, layout) in &headers.structs {
            if let Some(entry) = self.structs.get(name.as_str()) {
                self.compare_struct(entry, layout);
            }
        }
        for (name, enumerators) in &headers.enums {
            let Some(entry) = self.enums.get(name.as_str()).copied() else {
                continue;
            };
            for constant in &entry.constants {
                if let Some(declared) = enumerators.iter().find(|e| e.name == constant.name) {
                    self.expect_equal(&constant.name, constant.value, declared.value);
                }
            }
        }
        for declared in tables {
            match self.tables.get(declared.name.as_str()) {
                Some(entry) => self.compare_slots(entry, declared),
                None => self.missing(&declared.name),
            }
        }
    }

    fn compare_function(&mut self, function: &Function, prototype: &Prototype) {
        self.compared_functions += 1;
        let name = &function.name;
        let place = format!("{name}: the number of parameters");
        self.expect_equal(&place, function.params.len(), prototype.params.len());
        for (param, declared) in function.params.iter().zip(&prototype.params) {
            let place = format!("{name}: {}", param.name);
            self.expect_equal(&place, self.shape(&param.ty), Shape::of_c(&declared.ty));
        }
        let result = match &function.returns {
            Returns::Nothing => Shape::Nothing,
            Returns::Status => Shape::Integer(4),
            Returns::Value(scalar) => Shape::of_repr(scalar.repr()),
        };
        let place = format!("{name}: the result");
        self.expect_equal(&place, result, Shape::of_c(&prototype.returns));
    }

    fn compare_struct(&mut self, entry: &Struct, layout: &Layout) {
        let name = &entry.name;
        self.expect_equal(&format!("{name}: the size"), entry.size, layout.size);
        for field in &entry.fields {
            let place = format!("{name}: {}", field.name);
            let by_name = layout.fields.iter().find(|(_, other)| other.name == field.name);
            let renamed = || layout.fields.iter().find(|(offset, _)| *offset == field.offset);
            match by_name.or_else(renamed) {
                Some((offset, declared)) => {
                    self.expect_equal(&format!("{place}'s offset"), field.offset, *offset);
                    self.expect_equal(&place, self.shape(&field.ty), Shape::of_c(&declared.ty));
                }
                None => self.differences.push(format!("{place} is not in the headers")),
            }
        }
    }

    /// Releases only append slots.
    fn compare_slots(&mut self, entry: &DispatchTable, declared: &DispatchTable) {
        for (index, declared) in declared.slots.iter().enumerate() {
            let in_table =
                entry.slots.get(index).map_or("absent", |slot| slot.as_deref().unwrap_or("-"));
            let declared = declared.as_deref().filter(|name| self.functions.contains_key(name));
            let place = format!("{}: slot {index}", entry.name);
            self.expect_equal(&place, in_table, declared.unwrap_or("-"));
        }
    }

    fn shape(&self, ty: &Type) -> Shape {
        match ty {
            Type::Scalar(scalar) => Shape::of_repr(scalar.repr()),
            Type::Struct(name) => match self.structs.get(name.as_str()) {
                Some(entry) => Shape::Aggregate(entry.size as usize),
                None => Shape::Unknown,
            },
            Type::Array(element, count) => self.shape(element).repeated(*count),
            Type::Chars(size) | Type::Bytes(size) => Shape::Aggregate(*size as usize),
            Type::Pointer(..) => Shape::POINTER,
        }
    }

    fn expect_equal<T: PartialEq + fmt::Display>(&mut self, place: &str, table: T, headers: T) {
        if table != headers {
            let difference =
                format!("{place} is {table} in the table, but {headers} in the headers");
            self.differences.push(difference);
        }
    }

    fn missing(&mut self, name: &str) {
        self.differences.push(format!("{name} is not in the table"));
    }
}
