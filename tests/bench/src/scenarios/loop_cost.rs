//! What each operation of a loop costs, with the cost of set-up taken out.

use std::time::Duration;

use anyhow::Result;

use crate::runner::{Run, Runner, interleave};
use crate::samples::Samples;
use crate::tool::Tool;
use crate::workload::{Job, Length, Report};

pub struct LoopCost {
    /// From the first round.
    pub report: Report,
    pub loop_nanos: Samples,
    /// These two include what a tool puts off until exit.
    pub process_nanos: Samples,
    pub cpu_nanos: Samples,
    /// Of the whole output, set-up included.
    pub bytes: Samples,
}

struct Round {
    set_up_only: Run,
    with_loop: Run,
}

impl Round {
    fn per_operation(&self, amount: f64) -> f64 {
        amount / self.with_loop.report.operations as f64
    }

    fn nanos_beyond_set_up(&self, time: fn(&Run) -> Duration) -> f64 {
        self.per_operation(
            time(&self.with_loop).as_nanos() as f64 - time(&self.set_up_only).as_nanos() as f64,
        )
    }
}

impl LoopCost {
    /// Returns one cost for each contender, in their order.
    pub fn measure(runner: &Runner, contenders: &[(Tool, Job)]) -> Result<Vec<Self>> {
        let set_up =
            |&(tool, job): &(Tool, Job)| runner.run(tool, job.lasting(Length::Operations(0)));
        // The first run fills the driver's kernel cache and the page cache.
        interleave(1, contenders, set_up)?;
        let rounds = interleave(runner.rounds(), contenders, |contender @ &(tool, job)| {
            Ok(Round { set_up_only: set_up(contender)?, with_loop: runner.run(tool, job)? })
        })?;
        Ok(rounds.iter().map(|rounds| Self::from_rounds(rounds)).collect())
    }

    fn from_rounds(rounds: &[Round]) -> Self {
        Self {
            report: rounds[0].with_loop.report.clone(),
            loop_nanos: Samples::of(rounds, |round| round.with_loop.report.nanos_per_operation()),
            process_nanos: Samples::of(rounds, |round| {
                round.nanos_beyond_set_up(|run| run.usage.wall)
            }),
            cpu_nanos: Samples::of(rounds, |round| round.nanos_beyond_set_up(|run| run.usage.cpu)),
            bytes: Samples::of(rounds, |round| {
                round.per_operation(round.with_loop.output_bytes as f64)
            }),
        }
    }

    pub fn beyond(&self, baseline: &Self) -> Self {
        Self {
            report: self.report.clone(),
            loop_nanos: self.loop_nanos.beyond(&baseline.loop_nanos),
            process_nanos: self.process_nanos.beyond(&baseline.process_nanos),
            cpu_nanos: self.cpu_nanos.beyond(&baseline.cpu_nanos),
            bytes: self.bytes.beyond(&baseline.bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(operations: u64, loop_nanos: u64, wall_nanos: u64, cpu_nanos: u64) -> Run {
        let mut run = Run { output_bytes: operations * 2, ..Run::default() };
        run.report.operations = operations;
        run.report.loop_nanos = loop_nanos;
        run.usage.wall = Duration::from_nanos(wall_nanos);
        run.usage.cpu = Duration::from_nanos(cpu_nanos);
        run
    }

    #[test]
    fn set_up_is_taken_out_and_work_at_exit_is_left_in() {
        let cost = LoopCost::from_rounds(&[Round {
            set_up_only: run(0, 0, 5_000, 4_000),
            with_loop: run(100, 2_000, 8_000, 9_000),
        }]);
        let figures = [cost.loop_nanos, cost.process_nanos, cost.cpu_nanos, cost.bytes];
        assert_eq!(figures.map(|samples| samples.median()), [20.0, 30.0, 50.0, 2.0]);
    }
}
