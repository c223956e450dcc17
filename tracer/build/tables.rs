//! Emits the dispatch tables: which function each slot holds.

use xputrace_schema::Entry;

use crate::Table;

const OPENCL: &str = "cl_icd_dispatch";
/// The loader asks its tracing layer for this table too. Its functions are not the API's.
const TRACER_GETTER: &str = "zelGetTracerApiProcAddrTable";

/// Where a function is in an OpenCL driver's table.
pub fn opencl_slot(table: &Table, function: &str) -> Option<usize> {
    let (_, slots) = dispatch_tables(table).find(|(name, _)| *name == OPENCL)?;
    slots.iter().position(|slot| slot.as_deref() == Some(function))
}

fn dispatch_tables(table: &Table) -> impl Iterator<Item = (&str, &[Option<String>])> {
    table.entries.iter().filter_map(|entry| match entry {
        Entry::DispatchTable(table) => Some((table.name.as_str(), &table.slots[..])),
        _ => None,
    })
}

pub fn emit(table: &Table) -> String {
    let id = |slot: &Option<String>| {
        let id = table.functions().position(|function| Some(&function.name) == slot.as_ref());
        id.map_or(u16::MAX, |id| id as u16)
    };
    let tables = Vec::from_iter(dispatch_tables(table).chain([(TRACER_GETTER, &[][..])]));

    let (mut rows, mut getters) = (String::new(), String::new());
    for (index, (name, slots)) in tables.iter().enumerate() {
        rows += &format!("(c{name:?}, &{:?}),", Vec::from_iter(slots.iter().map(id)));
        if name.ends_with("ProcAddrTable") {
            getters += &format!("{index} {name};");
        }
    }
    let opencl =
        tables.iter().position(|(name, _)| *name == OPENCL).expect("the table has OpenCL's");
    format!(
        "pub(crate) static TABLES: [(&std::ffi::CStr, &[u16]); {}] = [{rows}];
        pub const OPENCL_DISPATCH: usize = {opencl};
        /// Calls a macro with a line for each function that fills a table: its index and name.
        #[doc(hidden)] #[macro_export]
        macro_rules! for_each_table_getter {{ ($apply:ident) => {{ $apply! {{ {getters} }} }} }}\n",
        tables.len(),
    )
}
