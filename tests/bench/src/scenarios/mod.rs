//! The measurements, by name.

mod calls;
mod clpeak;
mod commands;
mod control;
mod exports;
mod launches;
mod loop_cost;
mod media;
mod memory;
mod npu;
mod programs;
mod ranges;
mod routes;
mod sampler;
mod scaling;
mod start;
mod sustained;

use anyhow::{Result, ensure};

use crate::markdown::Table;
use crate::runner::Runner;
use crate::target::Verdict;
use crate::workload::Api::{self, LevelZero, Media, Npu, OpenCl};

type Measure = fn(&Runner, Api) -> Result<Findings>;

const ALL: &[(&str, Api, Measure)] = &[
    ("opencl-calls", OpenCl, calls::on_one_thread),
    ("opencl-threads", OpenCl, calls::on_many_threads),
    ("opencl-scaling", OpenCl, scaling::threads),
    ("opencl-large-arguments", OpenCl, scaling::large_arguments),
    ("opencl-programs", OpenCl, programs::measure),
    ("opencl-sustained", OpenCl, sustained::measure),
    ("opencl-launches", OpenCl, launches::one_by_one),
    ("opencl-clpeak", OpenCl, clpeak::measure),
    ("opencl-routes", OpenCl, routes::compare),
    ("opencl-lookups", OpenCl, routes::unrelated_lookups),
    ("opencl-ranges", OpenCl, ranges::ranges),
    ("opencl-stacks", OpenCl, ranges::stacks),
    ("opencl-control-calls", OpenCl, control::calls),
    ("opencl-control-sampling", OpenCl, control::launches),
    ("opencl-control-flight", OpenCl, control::flight_recorder),
    ("opencl-memory", OpenCl, memory::measure),
    ("opencl-start", OpenCl, start::measure),
    ("level-zero-calls", LevelZero, calls::on_one_thread),
    ("level-zero-threads", LevelZero, calls::on_many_threads),
    ("level-zero-scaling", LevelZero, scaling::threads),
    ("level-zero-large-arguments", LevelZero, scaling::large_arguments),
    ("commands", LevelZero, commands::measure),
    ("exports", LevelZero, exports::measure),
    ("level-zero-sustained", LevelZero, sustained::measure),
    ("level-zero-immediate-launches", LevelZero, launches::one_by_one),
    ("level-zero-replayed-launches", LevelZero, launches::replayed),
    ("level-zero-routes", LevelZero, routes::compare),
    ("level-zero-control-calls", LevelZero, control::calls),
    ("level-zero-control-sampling", LevelZero, control::launches),
    ("level-zero-control-replays", LevelZero, control::replays),
    ("level-zero-memory", LevelZero, memory::measure),
    ("level-zero-sampler", LevelZero, sampler::measure),
    ("level-zero-start", LevelZero, start::measure),
    ("media-calls", Media, media::measure),
    ("npu-calls", Npu, npu::graph_calls),
    ("npu-inferences", Npu, npu::inferences),
    ("npu-load", Npu, npu::load),
];

pub struct Scenario {
    pub name: &'static str,
    pub api: Api,
    measure: Measure,
}

pub struct Findings {
    /// Says what was run.
    pub setting: String,
    pub table: Table,
    pub verdicts: Vec<Verdict>,
}

impl Scenario {
    pub fn measure(&self, runner: &Runner) -> Result<Findings> {
        (self.measure)(runner, self.api)
    }
}

/// The scenarios whose names contain one of the words; all of them when there is no word.
pub fn select(words: &[String]) -> Result<Vec<Scenario>> {
    for word in words {
        let is_known = ALL.iter().any(|(name, ..)| name.contains(word));
        ensure!(is_known, "no scenario's name contains {word}; --list prints the names");
    }
    Ok(ALL
        .iter()
        .copied()
        .filter(|(name, ..)| words.is_empty() || words.iter().any(|word| name.contains(word)))
        .map(|(name, api, measure)| Scenario { name, api, measure })
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_select_scenarios_and_a_mistyped_one_is_refused() -> Result<()> {
        assert_eq!(select(&[])?.len(), ALL.len());
        assert_eq!(select(&["launches".into(), "clpeak".into()])?.len(), 4);
        assert!(select(&["launches".into(), "lunches".into()]).is_err());
        Ok(())
    }
}
