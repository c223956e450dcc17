//! The project's speed targets, and whether a figure meets one.

use crate::markdown::Table;
use crate::samples::figure;

#[derive(Clone, Copy, Debug)]
pub struct Target {
    measure: &'static str,
    limit: f64,
    unit: &'static str,
}

const fn at_most(measure: &'static str, limit: f64, unit: &'static str) -> Target {
    Target { measure, limit, unit }
}

pub const CALL_TIME: Target = at_most("Time added to a call", 1.25, "× the floor's");
pub const UNRECORDED_CALL_TIME: Target =
    at_most("Time added to a paused or filtered call", 3.0, "ns");
pub const SAMPLED_LOOP_TIME: Target = at_most("Loop time with sampling", 1.1, "× the untraced");
/// With 50 kB for definitions.
pub const FLIGHT_BYTES: Target = at_most("Size on disk", 4.05, "MB");
pub const CALL_CPU: Target = at_most("CPU time added to a call", 0.1, "× the peer's");
pub const CALL_BYTES: Target = at_most("File size", 2.0, "bytes a call");
pub const ROUTE_TIME: Target =
    at_most("Time that the dearest route adds", 5.0, "ns more than the linked one");
pub const LOOKUP_TIME: Target = at_most("Time added to an unrelated `dlsym`", 50.0, "ns");
pub const LAUNCH_LOOP_TIME: Target = at_most("Loop time beyond the floor", 0.25, "× the peer's");
pub const LAUNCH_PROCESS_TIME: Target =
    at_most("Process time beyond the floor", 0.25, "× the peer's");
pub const GRAPH_CALL_TIME: Target = at_most("Time added to a graph call", 1.25, "× another call's");
pub const INFERENCE_TIME: Target = at_most("Loop time beyond the floor", 1000.0, "ns an inference");
pub const BLOB_IDENTIFYING: Target = at_most("Time added to a load", 1.0, "%");
pub const CLPEAK_BYTES: Target = at_most("File size", 1.0, "× the budget");
/// "Flat", with room for the variation between runs: a leak of one byte in 40 calls exceeds it.
pub const MEMORY_GROWTH: Target = at_most("Growth of peak memory", 2.0, "MiB");

pub const SAMPLER_CPU: Target = at_most("CPU time of sampling", 1.0, "% of one core");
pub const IDLE_START: Target = at_most("Time added with no call", 0.5, "ms");
pub const START: Target = at_most("Time added with one call", 2.0, "ms");
pub const LONG_KERNEL_SLOWDOWN: Target = at_most("Time added, with long kernels", 1.0, "%");
pub const PROGRAM_TIME: Target = at_most("Time added, with short kernels", 0.25, "× the peer's");
pub const SMALL_TRACE_TIME: Target = at_most("Slowest command on a small trace", 20.0, "ms");
pub const COMMAND_GROWTH: Target = at_most("Time for ten times the calls", 11.0, "×");
pub const COMMAND_MEMORY: Target = at_most("Memory of `summary`", 256.0, "MiB");
pub const PROTOBUF_TIME: Target = at_most("Time to write protobuf", 100.0, "ns an event");
pub const JSON_TIME: Target = at_most("Time to write JSON", 250.0, "ns an event");
pub const SUMMARY_TIME: Target = at_most("Time of `summary`", 1.0, "× the traced thread's");

pub fn clpeak_budget_bytes(calls: u64, device_commands: u64) -> u64 {
    8 * calls + 24 * device_commands
}

#[derive(Debug)]
pub struct Verdict {
    target: Target,
    measured: Option<f64>,
}

impl Target {
    /// Takes `None` when there was no peer, or no usable reference, to compare with.
    pub fn judge(self, measured: Option<f64>) -> Verdict {
        Verdict { target: self, measured }
    }
}

pub fn table(verdicts: &[(&str, Verdict)]) -> Table {
    let mut table = Table::new(["Scenario", "Measure", "Measured", "Target", "Result"]);
    for (scenario, Verdict { target, measured }) in verdicts {
        let Target { measure, limit, unit } = target;
        let (shown, result) = match measured {
            None => ("nothing to compare with".to_owned(), "unknown"),
            Some(value) if value <= limit => (figure(*value), "met"),
            Some(value) => (figure(*value), "**not met**"),
        };
        table.row(scenario, [*measure, &shown, &format!("at most {limit} {unit}"), result]);
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_measured_figure_within_the_limit_meets_a_target() {
        let verdicts = [Some(2.0), Some(2.01), None].map(|bytes| ("loop", CALL_BYTES.judge(bytes)));
        assert_eq!(
            table(&verdicts).to_string(),
            "| Scenario | Measure | Measured | Target | Result |\n\
             |---|---|---|---|---|\n\
             | loop | File size | 2.00 | at most 2 bytes a call | met |\n\
             | loop | File size | 2.01 | at most 2 bytes a call | **not met** |\n\
             | loop | File size | nothing to compare with | at most 2 bytes a call | unknown |\n"
        );
    }

    #[test]
    fn the_budget_counts_calls_and_commands() {
        assert_eq!(clpeak_budget_bytes(100, 10), 1040);
    }
}
