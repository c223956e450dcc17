//! Turns `calls.table` and `npu.table` into the Rust of `src/calls.rs`.

mod checksums;
mod commands;
mod drafts;
mod facts;
mod hooks;
mod layouts;
mod level_zero;
mod lines;
mod media;
mod metrics;
mod npu;
mod opencl;
mod overrides;
mod signatures;
mod tables;
mod wrappers;

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use xputrace_schema::{Entry, Enum, Function, Struct};

/// The table's entries in order, which gives functions and structs their numbers.
pub struct Table {
    pub entries: Vec<Entry>,
}

macro_rules! entries_of {
    ($table:expr, $kind:path) => {
        $table.entries.iter().filter_map(|entry| match entry {
            $kind(inner) => Some(inner),
            _ => None,
        })
    };
}

impl Table {
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        entries_of!(self, Entry::Function)
    }

    pub fn structs(&self) -> impl Iterator<Item = &Struct> {
        entries_of!(self, Entry::Struct)
    }

    pub fn find_struct(&self, name: &str) -> (usize, &Struct) {
        let found = self.structs().enumerate().find(|(_, known)| known.name == name);
        found.unwrap_or_else(|| panic!("the table lacks struct {name}"))
    }

    pub fn find_enum(&self, name: &str) -> &Enum {
        let found = entries_of!(self, Entry::Enum).find(|known| known.name == name);
        found.unwrap_or_else(|| panic!("the table lacks enum {name}"))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=calls.table");
    println!("cargo::rerun-if-changed=npu.table");
    let (out, mut text) = (PathBuf::from(env::var("OUT_DIR")?), fs::read_to_string("calls.table")?);
    let generated = text.lines().filter(|line| line.starts_with("fn ")).count();
    let (npu_text, npu_tables) = npu::split(&fs::read_to_string("npu.table")?, generated);
    text += &npu_text;
    let (table, text) = drafts::extend(&text)?;
    fs::write(out.join("whole.table"), &text)?;
    fs::write(out.join("npu_tables.rs"), npu_tables)?;
    hooks::check(&table);
    let parts = [
        lines::emit(&table, &text),
        layouts::emit(&table),
        signatures::emit(&table),
        tables::emit(&table),
        wrappers::emit(&table),
    ];
    Ok(fs::write(out.join("calls.rs"), parts.concat())?)
}
