//! Holds each line of the call table, and each label, once, however many files of a trace have it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use xputrace_schema::{Entry, Enum, Function, Struct};

use super::Schema;
use crate::FunctionId;
use crate::note::Label;

/// Its clones share what they have parsed.
#[derive(Clone, Default)]
pub struct SharedEntries {
    lines: Arc<Mutex<HashMap<String, Definition>>>,
    tables: Arc<Mutex<HashMap<String, Table>>>,
    labels: Arc<Mutex<HashSet<Arc<Label>>>>,
}

#[derive(Clone)]
pub(super) enum Definition {
    Function(FunctionId, Arc<Function>),
    /// With constants by value. Among equal values the first declared comes first.
    Enum(Arc<Enum>),
    Struct(Arc<Struct>),
}

/// With the number of its lines that cannot be understood.
type Table = (Arc<Schema>, u64);

impl SharedEntries {
    pub(super) fn label(&self, label: Label) -> Arc<Label> {
        let mut known = self.labels.lock().unwrap_or_else(PoisonError::into_inner);
        let label = known.get(&label).cloned().unwrap_or_else(|| label.into());
        known.insert(label.clone());
        label
    }

    /// A whole call table, in which a function's id is its place among the functions.
    pub(super) fn table(&self, text: &str) -> Table {
        let mut known = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(table) = known.get(text) {
            return table.clone();
        }
        let (mut ids, (mut schema, mut bad_lines)) = ((0..).map(FunctionId), Table::default());
        for line in text.lines() {
            let id = match line.split_once(' ') {
                Some(("fn", _)) => ids.next(),
                Some(("enum" | "struct", _)) => None,
                _ => continue,
            };
            self.definition(id, line).map_or_else(|| bad_lines += 1, |it| schema.add(it));
        }
        known.entry(text.to_owned()).or_insert((schema, bad_lines)).clone()
    }

    /// A function has an id, and a type none.
    pub(super) fn definition(&self, id: Option<FunctionId>, line: &str) -> Option<Definition> {
        match self.parse(line)? {
            Definition::Function(_, function) => Some(Definition::Function(id?, function)),
            of_type => id.is_none().then_some(of_type),
        }
    }

    fn parse(&self, line: &str) -> Option<Definition> {
        let mut known = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(entry) = known.get(line) {
            return Some(entry.clone());
        }
        let entry = match line.parse().ok()? {
            Entry::Function(function) => Definition::Function(FunctionId(0), function.into()),
            Entry::Enum(mut definition) => {
                definition.constants.sort_by_key(|constant| constant.value);
                Definition::Enum(definition.into())
            }
            Entry::Struct(definition) => Definition::Struct(definition.into()),
            Entry::DispatchTable(_) => return None,
        };
        known.insert(line.to_owned(), entry.clone());
        Some(entry)
    }
}
