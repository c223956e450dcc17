//! Emits the table's types as the data that `src/capture.rs` walks.

use xputrace_schema::{Field, Length, Pointee, Struct, StypeFamily, Type};

use crate::Table;

pub fn emit(table: &Table) -> String {
    let mut code =
        format!("pub(crate) static STRUCTS: [Struct; {}] = [\n", table.structs().count());
    for definition in table.structs() {
        let field = |field: &Field| {
            format!(
                "({}, {}),",
                field.offset,
                layout(table, &field.ty, &definition.name, &definition.fields)
            )
        };
        let fields: String = definition.fields.iter().map(field).collect();
        code += &format!("Struct {{ size: {}, fields: &[{fields}] }},\n", definition.size);
    }
    code += "];\n";
    for family in [StypeFamily::Core, StypeFamily::Tools, StypeFamily::Sysman, StypeFamily::Graph] {
        let pairs = chained(table, family).map(|(index, known)| (known.stype.unwrap_or(0), index));
        let pairs = Vec::from_iter(pairs);
        code += &format!("static CHAIN_{family:?}: [(u32, u16); {}] = {pairs:?};\n", pairs.len());
    }
    let most = table.structs().map(|known| words(table, &Type::Struct(known.name.clone()))).max();
    // A link of a chain has a few words of its own.
    code + &format!("pub(crate) const MAX_STRUCT_WORDS: usize = {};\n", most.unwrap_or(0) + 4)
}

/// The structs that a chain of that family can hold, with their numbers.
pub fn chained(table: &Table, family: StypeFamily) -> impl Iterator<Item = (usize, &Struct)> {
    // The core's first types are never chained, and the NPU's extensions reuse their numbers.
    let lowest = if family == StypeFamily::Core { 0xc } else { 0 };
    let belongs =
        move |known: &Struct| known.stype >= Some(lowest) && StypeFamily::of(&known.name) == family;
    table.structs().enumerate().filter(move |(_, known)| belongs(known))
}

pub fn chain(owner: &str) -> String {
    format!("&CHAIN_{:?}", StypeFamily::of(owner))
}

/// `owner` names the struct or function that the type is used in.
pub fn layout(table: &Table, ty: &Type, owner: &str, siblings: &[Field]) -> String {
    match ty {
        Type::Scalar(scalar) => {
            let kind = if scalar.repr().is_signed_integer() { "Signed" } else { "Unsigned" };
            format!("Layout::{kind}({})", scalar.repr().size())
        }
        Type::Struct(name) => format!("Layout::Struct({})", table.find_struct(name).0),
        Type::Array(element, count) => {
            format!("Layout::Array(&{}, {count})", layout(table, element, owner, siblings))
        }
        Type::Chars(size) => format!("Layout::Chars({size})"),
        Type::Bytes(size) => format!("Layout::Bytes({size})"),
        Type::Pointer(_, to) => {
            format!("Layout::Pointer(&Pointee::{})", pointee(table, to, owner, siblings))
        }
    }
}

fn pointee(table: &Table, to: &Pointee, owner: &str, siblings: &[Field]) -> String {
    let sibling = |name: &str| {
        let found = siblings.iter().find(|field| field.name == name);
        found.unwrap_or_else(|| panic!("{owner} has no field {name}"))
    };
    let length = |length: &Length| match length {
        Length::Fixed(count) => format!("Length::Fixed({count})"),
        Length::Value(name) => match sibling(name) {
            Field { offset, ty: Type::Scalar(scalar), .. } => {
                format!("Length::Field({offset}, {})", scalar.repr().size())
            }
            _ => panic!("{owner}: {name} is not a number"),
        },
        _ => panic!("{owner}: only a parameter can have the length {length:?}"),
    };
    match to {
        Pointee::One(ty) => format!("Many({}, Length::Fixed(1))", layout(table, ty, owner, &[])),
        Pointee::Many(ty, count) => {
            format!("Many({}, {})", layout(table, ty, owner, &[]), length(count))
        }
        Pointee::Text => "Text".to_owned(),
        Pointee::Digest(size) => format!("Digest({})", length(size)),
        Pointee::Digests { count, lengths } => {
            format!(
                "Digests({}, {:?})",
                length(count),
                lengths.as_deref().map(|name| sibling(name).offset)
            )
        }
        Pointee::Chain => format!("Chain({})", chain(owner)),
        _ => panic!("{owner}: only a parameter can point to {to:?}"),
    }
}

/// The most words that a value takes when none of its pointers is followed.
fn words(table: &Table, ty: &Type) -> u32 {
    match ty {
        Type::Scalar(_) => 1,
        Type::Struct(name) => {
            table.find_struct(name).1.fields.iter().map(|field| words(table, &field.ty)).sum()
        }
        Type::Array(element, count) => count * words(table, element),
        Type::Chars(size) | Type::Bytes(size) => 1 + size.div_ceil(8),
        Type::Pointer(..) => 2,
    }
}
