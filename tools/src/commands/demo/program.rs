//! The program that the demo traces. It is a hidden subcommand, run in a child.

#![forbid(unsafe_code)]

use anyhow::{Result, ensure};

use super::{level_zero, npu, opencl};
use crate::launch::SOFTWARE_DRIVER;
use crate::probe::{self, Api, symbols};

pub const SUBCOMMAND: &str = "demo-program";

pub(super) const ITEMS: usize = 1 << 20;
pub(super) const BYTES: usize = ITEMS * size_of::<f32>();
pub(super) const ADDEND: f32 = 1.5;
pub(super) const FACTOR: f32 = 2.0;
const ROUNDS: usize = 4;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Backend {
    OpenclGpu,
    /// Only copies and fills, since kernels would need a compiler to SPIR-V.
    LevelZeroGpu,
    OpenclAny,
    Software,
    SoftwareNpu,
}

#[derive(clap::Args)]
pub struct Options {
    backend: Backend,
    /// Only name the device
    #[arg(long)]
    probe: bool,
}

pub(super) trait Device {
    fn description(&self) -> Result<String>;

    /// Sets up two queues, and lends them to `work`.
    fn with_pipelines(&self, work: impl FnOnce([&mut dyn Pipeline; 2]) -> Result<()>)
    -> Result<()>;
}

/// A queue that uploads [`input`], fills a second buffer with [`ADDEND`], adds the two, scales the
/// sum by [`FACTOR`], and downloads it.
pub(super) trait Pipeline {
    fn submit(&mut self) -> Result<()>;

    fn wait(&mut self) -> Result<&[f32]>;

    /// If not, the input comes back as it was.
    fn has_kernels(&self) -> bool;
}

pub(super) fn input(index: usize) -> f32 {
    (index % 1000) as f32
}

pub fn run(options: &Options) -> Result<()> {
    match options.backend {
        Backend::OpenclGpu | Backend::OpenclAny => {
            symbols::load(Api::Opencl.loader())?;
            run_on(opencl::find(options.backend == Backend::OpenclGpu)?, options)
        }
        Backend::LevelZeroGpu => {
            symbols::load(Api::LevelZero.loader())?;
            run_on(level_zero::find(None)?, options)
        }
        Backend::Software | Backend::SoftwareNpu => {
            symbols::load(SOFTWARE_DRIVER.unpack()?)?;
            if options.backend == Backend::SoftwareNpu {
                return npu::run();
            }
            run_on(level_zero::find(Some("vector_add add\nscale scale\n"))?, options)
        }
    }
}

fn run_on(device: impl Device, options: &Options) -> Result<()> {
    if options.probe {
        return probe::answer(|| device.description());
    }
    device.with_pipelines(|mut pipelines| {
        for round in 1..=ROUNDS {
            pipelines.iter_mut().try_for_each(|pipeline| pipeline.submit())?;
            for pipeline in &mut pipelines {
                let has_kernels = pipeline.has_kernels();
                let results = pipeline.wait()?;
                // Checking every round would leave the timeline mostly empty.
                ensure!(
                    round < ROUNDS || is_right(results, has_kernels),
                    "the device's results are wrong"
                );
            }
        }
        Ok(())
    })
}

fn is_right(results: &[f32], has_kernels: bool) -> bool {
    let expected = |x| if has_kernels { (x + ADDEND) * FACTOR } else { x };
    results.iter().copied().eq((0..ITEMS).map(input).map(expected))
}
