#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use xputrace_fuzz::{commands, stay_on_this_thread, try_input};

thread_local!(static COMMANDS: Vec<Box<dyn Fn()>> = commands());

fuzz_target!(init: stay_on_this_thread(), |input: &[u8]| -> Corpus {
    if COMMANDS.with(|commands| try_input(commands, input)) { Corpus::Keep } else { Corpus::Reject }
});
