//! Runs a command on a trace that is made of the fuzzer's input. Errors are fine; panics are not.

pub mod pieces;

use std::path::Path;

use clap::{Args, Command};
use xputrace::commands::{diff, export, print, summary, top};
use xputrace_format::{Detail, TraceFile};

const TRACE: &str = "fuzz.xtrace";
/// An intact trace, for `diff`.
const OTHER: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../format/tests/samples/version-1/exited.xtrace");
/// A few bytes can stand for a million records, which take long and reach no new code.
const MAX_RECORDS: usize = 2000;

type Run = Box<dyn Fn()>;

/// An input's first byte picks one. They work in the current folder.
pub fn commands() -> Vec<Run> {
    vec![
        parsed(summary::run, &[TRACE]),
        parsed(summary::run, &[TRACE, "--json"]),
        parsed(print::run, &[TRACE]),
        parsed(export::run, &[TRACE, "-o", "out.json"]),
        parsed(top::run, &[TRACE, "--once"]),
        parsed(diff::run, &[TRACE, TRACE, "--json"]),
        parsed(diff::run, &[OTHER, TRACE, "--html", "out.html"]),
    ]
}

fn parsed<O: Args + 'static, T: 'static>(run: fn(&O) -> T, arguments: &[&str]) -> Run {
    let command = O::augment_args(Command::new("fuzz").no_binary_name(true));
    let options = O::from_arg_matches(&command.get_matches_from(arguments)).unwrap();
    Box::new(move || _ = run(&options))
}

/// Coverage repeats, and is quicker, on one thread.
pub fn stay_on_this_thread() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
}

/// Whether the input is worth keeping.
pub fn try_input(commands: &[Run], input: &[u8]) -> bool {
    let Some((&choice, input)) = input.split_first() else { return false };
    pieces::write(input, Path::new(TRACE)).unwrap();
    let is_small = count_records(&TraceFile::open(Path::new(TRACE)).unwrap()) <= MAX_RECORDS;
    if is_small {
        commands[usize::from(choice) % commands.len()]();
    }
    is_small
}

fn count_records(file: &TraceFile) -> usize {
    let mut reader = file.reader().unwrap();
    let count = |chunk| {
        reader.device_records(chunk).map_or(0, Iterator::count)
            + reader.events(chunk, Detail::Times).map_or(0, |batch| batch.iter().count())
    };
    file.chunks().iter().map(count).sum()
}
