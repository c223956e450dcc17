//! Recording less than everything, and what the commands then say. `clients/control.c` has the words.

mod flight;
mod pauses;
mod selection;

use xputrace_tests::{Invocation, Running, Sandbox, Summary, Trace, client};

/// Each setting is `NAME=VALUE`, without the prefix.
fn program<'s>(sandbox: &'s Sandbox, settings: &str, words: &str) -> Invocation<'s> {
    let mut command = sandbox.command(client("control").opencl().arg("-rdynamic").build());
    for (name, value) in settings.split_whitespace().filter_map(|pair| pair.split_once('=')) {
        command.env(&format!("XPUTRACE_{name}"), value);
    }
    command.args(words.split_whitespace());
    command
}

fn record<'s>(sandbox: &'s Sandbox, settings: &str, words: &str) -> Trace<'s> {
    program(sandbox, settings, words).trace().1
}

/// A program that takes its words one by one.
struct Driven {
    running: Running,
    words: usize,
}

impl Driven {
    fn start<'s>(program: &mut Invocation<'s>) -> (Self, Trace<'s>) {
        let trace = program.prepare_trace();
        (Self { running: program.spawn(), words: 0 }, trace)
    }

    fn obey(&mut self, words: &str) {
        self.words += words.split_whitespace().count();
        self.running.send_line(words);
        self.running.wait_for_output(&format!("done {}\n", self.words));
    }

    fn finish(mut self) {
        self.running.send_line("exit");
        assert!(self.running.wait().status.success());
    }
}

/// What it wrote to both streams.
fn run(sandbox: &Sandbox, command: &str) -> String {
    let output = sandbox.xputrace().args(command.split(' ')).succeed();
    output.stdout + &output.stderr
}

/// Those that the calls of `numbers.h` carried.
fn numbers(trace: &Trace) -> Vec<u64> {
    let calls = trace.records().calls.into_iter().filter(|call| call.name == "clGetContextInfo");
    calls.map(|call| call.arguments[2]).collect()
}

/// Those of a summary's conclusions that it draws.
fn conclusions(summary: &Summary) -> Vec<&'static str> {
    let is_drawn = |field: &&str| !["[]", "{}"].contains(&&*summary[*field].to_string());
    ["wall_ns", "utilisation", "allocations", "leaks"].into_iter().filter(is_drawn).collect()
}
