#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use xputrace_fuzz::{Run, commands, try_input};

thread_local!(static COMMANDS: Vec<Run> = commands());

fuzz_target!(|input: &[u8]| -> Corpus {
    COMMANDS.with(|commands| try_input(commands, input)).map_or(Corpus::Reject, |_| Corpus::Keep)
});
