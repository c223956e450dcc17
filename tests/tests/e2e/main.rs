//! End-to-end tests: real programs under the real loaders, traced by `libtrace.so`.

mod arguments;
mod bad_files;
mod call_stacks;
mod cluster;
mod common;
mod control;
mod device_times;
mod diff;
mod diff_compare;
mod diff_findings;
mod doctor;
mod documentation;
mod export;
mod facts;
mod hiding;
mod level_zero;
mod media;
mod metrics;
mod npu;
mod open;
mod output;
mod perfetto;
mod processes;
mod ranges;
mod real_programs;
mod record;
mod roofline;
mod routes;
mod safety;
mod stack;
mod threads;

// Traces that are built record by record.
#[allow(dead_code)]
#[path = "../../../tools/tests/commands/builder.rs"]
mod builder;
#[path = "../../../tools/tests/commands/samples.rs"]
mod samples;
