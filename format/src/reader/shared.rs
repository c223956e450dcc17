//! Holds each line of the call table, and each label, once, however many files of a trace have it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use xputrace_schema::{Entry, Enum, Function, Struct};

use crate::note::Label;

/// Its clones share what they have parsed.
#[derive(Clone, Default)]
pub struct SharedEntries {
    lines: Arc<Mutex<HashMap<String, SharedEntry>>>,
    labels: Arc<Mutex<HashSet<Arc<Label>>>>,
}

#[derive(Clone)]
pub(super) enum SharedEntry {
    Function(Arc<Function>),
    /// With constants by value. Among equal values the first declared comes first.
    Enum(Arc<Enum>),
    Struct(Arc<Struct>),
}

impl SharedEntries {
    pub(super) fn label(&self, label: Label) -> Arc<Label> {
        let mut known = self.labels.lock().unwrap_or_else(PoisonError::into_inner);
        let label = known.get(&label).cloned().unwrap_or_else(|| label.into());
        known.insert(label.clone());
        label
    }

    pub(super) fn parse(&self, line: &str) -> Option<SharedEntry> {
        let mut known = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(entry) = known.get(line) {
            return Some(entry.clone());
        }
        let entry = match line.parse().ok()? {
            Entry::Function(function) => SharedEntry::Function(function.into()),
            Entry::Enum(mut definition) => {
                definition.constants.sort_by_key(|constant| constant.value);
                SharedEntry::Enum(definition.into())
            }
            Entry::Struct(definition) => SharedEntry::Struct(definition.into()),
            Entry::DispatchTable(_) => return None,
        };
        known.insert(line.to_owned(), entry.clone());
        Some(entry)
    }
}
