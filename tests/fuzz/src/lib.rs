//! Runs a command on a trace that is made of the fuzzer's input. Errors are fine; panics are not.

pub mod pieces;

use std::path::Path;

use clap::{Args, Command};
use xputrace::commands::{diff, export, print, summary, top};
use xputrace_format::{Detail, TraceFile};

const TRACE: &str = "fuzz.xtrace";
const TABLES: &str = "out.parquet";
/// An intact trace, for `diff`.
const OTHER: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../format/tests/samples/version-1/exited.xtrace");
/// A few bytes can stand for a million records, which take long and reach no new code.
const MAX_RECORDS: usize = 2000;

/// False if the command reports an error.
pub type Run = Box<dyn Fn() -> bool>;

/// An input's first byte picks one. They work in the current folder.
pub fn commands() -> Vec<Run> {
    vec![
        parsed(summary::run, &[TRACE]),
        parsed(summary::run, &[TRACE, "--json"]),
        parsed(print::run, &[TRACE]),
        parsed(export::run, &[TRACE, "-o", "out.json"]),
        parsed(export::run, &[TRACE, "-o", TABLES]),
        parsed(export::run, &[TRACE, "-o", "out.pftrace"]),
        parsed(top::run, &[TRACE, "--once"]),
        parsed(diff::run, &[TRACE, TRACE, "--json"]),
        parsed(diff::run, &[OTHER, TRACE, "--html", "out.html"]),
    ]
}

fn parsed<O: Args + 'static, T: 'static, E: 'static>(
    run: fn(&O) -> Result<T, E>,
    arguments: &[&str],
) -> Run {
    let command = O::augment_args(Command::new("fuzz").no_binary_name(true));
    let options = O::from_arg_matches(&command.get_matches_from(arguments)).unwrap();
    Box::new(move || run(&options).is_ok())
}

/// Whether the command succeeded. `None` if the input is not worth keeping.
pub fn try_input(commands: &[Run], input: &[u8]) -> Option<bool> {
    let (&choice, input) = input.split_first()?;
    let _ = std::fs::remove_dir_all(TABLES);
    pieces::write(input, Path::new(TRACE)).unwrap();
    let is_small = count_records(&TraceFile::open(Path::new(TRACE)).unwrap()) <= MAX_RECORDS;
    is_small.then(&commands[usize::from(choice) % commands.len()])
}

fn count_records(file: &TraceFile) -> usize {
    let mut reader = file.reader().unwrap();
    let count = |chunk| {
        reader.device_records(chunk).map_or(0, Iterator::count)
            + reader.events(chunk, Detail::Times).map_or(0, |batch| batch.iter().count())
    };
    file.chunks().iter().map(count).sum()
}
