//! The two APIs whose drivers the command can load.

#![forbid(unsafe_code)]

use serde::{Deserialize, Serialize};
use xputrace_format::counters::LOADER;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Opencl,
    LevelZero,
}

impl Api {
    /// As a trace's devices have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Opencl => "OpenCL",
            Self::LevelZero => "Level Zero",
        }
    }

    pub fn loader(self) -> &'static str {
        match self {
            Self::Opencl => "libOpenCL.so.1",
            Self::LevelZero => LOADER,
        }
    }
}
