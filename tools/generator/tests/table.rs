//! What the tracer and the readers take for granted about the committed table.

use std::collections::{BTreeMap, HashSet};
use std::env::consts::ARCH;

use object::{Object, ObjectSymbol};
use xputrace_schema::*;

const TEXT: &str = include_str!("../../../tracer/calls.table");
const ZE_SYS: &str = include_str!("../../../ze-sys/src/generated.rs");

#[derive(Default)]
struct Table {
    enums: BTreeMap<String, Enum>,
    structs: BTreeMap<String, Struct>,
    functions: BTreeMap<String, Function>,
    dispatch: BTreeMap<String, DispatchTable>,
}

impl Table {
    fn committed() -> Table {
        fn add<T>(entries: &mut BTreeMap<String, T>, name: String, entry: T) {
            assert!(!entries.contains_key(&name), "{name} is defined twice");
            entries.insert(name, entry);
        }
        let mut table = Table::default();
        for entry in parse_table(TEXT).unwrap() {
            match entry {
                Entry::Enum(e) => add(&mut table.enums, e.name.clone(), e),
                Entry::Struct(e) => add(&mut table.structs, e.name.clone(), e),
                Entry::Function(e) => add(&mut table.functions, e.name.clone(), e),
                Entry::DispatchTable(e) => add(&mut table.dispatch, e.name.clone(), e),
            }
        }
        table
    }

    fn assert_scalar_resolves(&self, scalar: &Scalar) {
        if let Scalar::Enum(_, name) | Scalar::Flags(_, name) = scalar {
            assert!(self.enums.contains_key(name), "no enum {name}");
        }
    }

    fn size_of(&self, ty: &Type) -> u32 {
        match ty {
            Type::Scalar(scalar) => scalar.repr().size() as u32,
            Type::Struct(name) => self.structs[name].size,
            Type::Array(element, count) => self.size_of(element) * count,
            Type::Chars(size) | Type::Bytes(size) => *size,
            Type::Pointer(..) => 8,
        }
    }
}

/// The parameters of a function, or the fields of a struct.
struct Scope<'a> {
    table: &'a Table,
    owner: &'a str,
    members: BTreeMap<&'a str, &'a Type>,
    is_struct: bool,
}

impl Scope<'_> {
    fn assert_consistent(&self) {
        self.members.values().for_each(|ty| self.assert_type(ty));
    }

    fn assert_type(&self, ty: &Type) {
        match ty {
            Type::Scalar(scalar) => self.table.assert_scalar_resolves(scalar),
            Type::Struct(name) => assert!(self.table.structs.contains_key(name), "no {name}"),
            Type::Array(element, _) => self.assert_type(element),
            Type::Chars(_) | Type::Bytes(_) => {}
            Type::Pointer(direction, pointee) => self.assert_pointee(*direction, pointee),
        }
    }

    fn assert_pointee(&self, direction: Direction, pointee: &Pointee) {
        match pointee {
            Pointee::One(ty) => self.assert_type(ty),
            Pointee::Many(ty, length) => {
                assert_ne!(ty.to_string(), "u8", "{} stores a buffer", self.owner);
                self.assert_type(ty);
                self.assert_length(direction, length);
            }
            Pointee::SizedText(length)
            | Pointee::KernelArgument(length)
            | Pointee::Digest(length) => {
                self.assert_length(direction, length);
            }
            Pointee::Digests { count, lengths } => {
                self.assert_length(direction, count);
                if let Some(lengths) = lengths {
                    self.assert_sibling(lengths, &[&format!("in many(u64, {count})")]);
                }
            }
            Pointee::Answer { query, capacity, size } => {
                let query = self.members.get(query.as_str());
                assert!(matches!(query, Some(Type::Scalar(Scalar::Enum(..)))), "{}", self.owner);
                self.assert_sibling(capacity, &["u64"]);
                self.assert_sibling(size, &["out u64"]);
            }
            Pointee::Properties(keys) => assert!(self.table.enums.contains_key(keys), "no {keys}"),
            Pointee::Text | Pointee::Chain | Pointee::Status => {}
        }
    }

    fn assert_length(&self, direction: Direction, length: &Length) {
        let count = match length {
            Length::Fixed(_) => return,
            Length::Value(name) | Length::Dimensions(name) => {
                return self.assert_sibling(name, &["u32", "u64"]);
            }
            Length::Updated(count) => count,
            Length::Returned { capacity, count } => {
                self.assert_sibling(capacity, &["u32", "u64"]);
                count
            }
        };
        assert!(direction == Direction::Out && !self.is_struct, "{}: {length}", self.owner);
        self.assert_sibling(count, &["out u32", "out u64"]);
    }

    fn assert_sibling(&self, name: &str, allowed: &[&str]) {
        let found = self.members.get(name).map_or("absent".into(), |ty| ty.to_string());
        assert!(allowed.contains(&found.as_str()), "{}: {name} is {found}", self.owner);
    }
}

fn exports_of(loader: &str) -> Vec<String> {
    let folders = [&format!("/usr/lib/{ARCH}-linux-gnu"), "/usr/lib64", "/usr/lib"];
    let bytes = folders.iter().find_map(|folder| std::fs::read(format!("{folder}/{loader}")).ok());
    let bytes = bytes.unwrap_or_else(|| panic!("{loader} is not installed"));
    let library = object::File::parse(&*bytes).unwrap();
    let symbols = library.dynamic_symbols().filter(|symbol| symbol.is_definition());
    symbols.map(|symbol| symbol.name().unwrap().to_owned()).collect()
}

#[test]
fn every_line_prints_as_it_was_read() {
    for line in TEXT.lines().filter(|line| !line.starts_with('#')) {
        assert_eq!(line.parse::<Entry>().unwrap().to_string(), line);
    }
}

#[test]
fn parameters_refer_to_what_exists() {
    let table = &Table::committed();
    for (owner, function) in &table.functions {
        let members = function.params.iter().map(|p| (p.name.as_str(), &p.ty)).collect();
        let scope = Scope { table, owner, members, is_struct: false };
        assert_eq!(scope.members.len(), function.params.len(), "{owner}");
        scope.assert_consistent();
        assert!(table.enums.contains_key(function.api.status_enum()));
        if let Returns::Value(scalar) = &function.returns {
            table.assert_scalar_resolves(scalar);
        }
    }
}

#[test]
fn fields_refer_to_what_exists_and_lie_within_their_struct() {
    let table = &Table::committed();
    for (owner, entry) in &table.structs {
        let members = entry.fields.iter().map(|f| (f.name.as_str(), &f.ty)).collect();
        Scope { table, owner, members, is_struct: true }.assert_consistent();
        let mut end = 0;
        for field in &entry.fields {
            assert!(field.offset >= end, "{owner}: {} overlaps", field.name);
            end = field.offset + table.size_of(&field.ty);
        }
        assert!(end <= entry.size, "{owner}");
    }
}

#[test]
fn answers_refer_to_what_exists_and_code_is_withheld() {
    let table = Table::committed();
    let mut withheld = Vec::new();
    for constant in table.enums.values().flat_map(|entry| &entry.constants) {
        match &constant.answer {
            Some(Answer::One(scalar) | Answer::Many(scalar)) => {
                table.assert_scalar_resolves(scalar)
            }
            Some(Answer::Withheld) => withheld.push(constant.name.as_str()),
            Some(Answer::Text) | None => {}
        }
    }
    for query in
        ["CL_PROGRAM_SOURCE", "CL_PROGRAM_IL", "CL_PROGRAM_BINARIES", "CL_PROGRAM_BUILD_LOG"]
    {
        assert!(withheld.contains(&query), "{query}");
    }
}

#[test]
fn an_stype_names_one_chain_member_within_its_family() {
    let mut seen = HashSet::new();
    for (name, entry) in Table::committed().structs {
        let Some(stype) = entry.stype else { continue };
        let [first, next, ..] = &entry.fields[..] else {
            panic!("{name} cannot be linked");
        };
        assert!(next.offset == 8 && next.ty.to_string().ends_with(" chain"), "{name}");
        assert!(seen.insert((first.ty.to_string(), stype)), "{name}");
    }
    assert!(seen.contains(&("enum(u32, ze_structure_type_t)".into(), 0x20002)));
}

#[test]
fn structs_passed_by_value_are_in_ze_sys() {
    for function in Table::committed().functions.values().filter(|f| f.api != Api::Media) {
        for param in &function.params {
            if let Type::Struct(name) = &param.ty {
                assert!(ZE_SYS.contains(&format!("pub struct _{name} ")), "{name}");
            }
        }
    }
}

#[test]
fn dispatch_tables_hold_each_exported_function_once() {
    let table = Table::committed();
    let slots = table.dispatch.values().flat_map(|table| &table.slots);
    let mut dispatched: Vec<_> = slots.flatten().collect();
    dispatched.sort();
    let exported =
        table.functions.values().filter(|f| f.linkage == Linkage::Exported && f.api != Api::Media);
    assert_eq!(dispatched, exported.map(|f| &f.name).collect::<Vec<_>>());
}

#[test]
fn every_function_of_the_installed_loaders_is_exported() {
    let table = Table::committed();
    let media = [("libvpl.so.2", "MFX"), ("libmfx.so.1", "MFX")];
    for (loader, prefix) in
        [[("libOpenCL.so.1", "cl"), ("libze_loader.so.1", "ze")], media].concat()
    {
        let mut names = exports_of(loader);
        let is_loaders_own = |name: &str| name.starts_with("zel") || name.starts_with("zeLoader");
        names.retain(|name| name.starts_with(prefix) && !is_loaders_own(name));
        assert!(names.len() > 50, "{loader} exports only {names:?}");
        names.retain(|name| {
            let linkage = table.functions.get(name).map(|function| function.linkage);
            linkage != Some(Linkage::Exported) && !table.dispatch.contains_key(name)
        });
        assert!(names.is_empty(), "{loader} also exports {names:?}");
    }
}
