//! The C programs that are measured: how they are compiled, asked for a loop, and report on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::process;

/// Embedded, so that the benchmark runs where there is no checkout.
const SOURCES: &[(&str, &str)] = &[
    ("arguments.h", include_str!("../workloads/arguments.h")),
    ("clblast.c", include_str!("../workloads/clblast.c")),
    ("floor.c", include_str!("../workloads/floor.c")),
    ("harness.c", include_str!("../workloads/harness.c")),
    ("harness.h", include_str!("../workloads/harness.h")),
    ("level_zero.c", include_str!("../workloads/level_zero.c")),
    ("media.c", include_str!("../workloads/media.c")),
    ("media_runtime.c", include_str!("../../clients/media/runtime.c")),
    ("idle.c", include_str!("../workloads/idle.c")),
    ("npu.c", include_str!("../workloads/npu.c")),
    ("npu_client.h", include_str!("../../clients/npu_client.h")),
    ("opencl.c", include_str!("../workloads/opencl.c")),
    ("xputrace.h", include_str!("../../../include/xputrace.h")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    OpenCl,
    LevelZero,
    /// Level Zero with the graph extension.
    Npu,
    /// oneVPL.
    Media,
}

struct Binary {
    name: &'static str,
    inputs: &'static [&'static str],
}

const FLOOR: Binary =
    Binary { name: "libfloor.so", inputs: &["-shared", "-fPIC", "floor.c", "-ldl"] };
const OPENCL: Binary =
    Binary { name: "opencl", inputs: &["harness.c", "opencl.c", "-lOpenCL", "-ldl"] };
const LEVEL_ZERO: Binary =
    Binary { name: "level-zero", inputs: &["harness.c", "level_zero.c", "-lze_loader", "-ldl"] };
const MEDIA: Binary = Binary { name: "media", inputs: &["harness.c", "media.c", "-lvpl"] };
const MEDIA_RUNTIME: Binary = Binary {
    name: "libvplswref64.so.1",
    inputs: &["-shared", "-fPIC", "-Wl,--default-symver", "media_runtime.c"],
};
const CLBLAST: Binary = Binary { name: "clblast", inputs: &["clblast.c", "-lclblast", "-lOpenCL"] };
const IDLE: Binary = Binary { name: "idle", inputs: &["idle.c", "-lze_loader"] };
const NPU: Binary = Binary { name: "npu", inputs: &["harness.c", "npu.c", "-lze_loader"] };

/// A folder of sources, in which each binary is compiled when it is first needed.
pub struct Workloads {
    folder: PathBuf,
}

impl Workloads {
    pub fn open(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let folder = folder.canonicalize()?;
        for &(name, text) in SOURCES {
            let path = folder.join(name);
            if fs::read_to_string(&path).is_ok_and(|stored| stored == text) {
                continue;
            }
            for binary in [FLOOR, CLBLAST, IDLE, OPENCL, LEVEL_ZERO, NPU, MEDIA, MEDIA_RUNTIME] {
                let stale = folder.join(binary.name);
                if stale.exists() {
                    fs::remove_file(stale)?;
                }
            }
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Self { folder })
    }

    pub fn floor(&self) -> Result<PathBuf> {
        self.compiled(&FLOOR)
    }

    pub fn clblast(&self) -> Result<PathBuf> {
        self.compiled(&CLBLAST)
    }

    pub fn idle(&self) -> Result<PathBuf> {
        self.compiled(&IDLE)
    }

    pub fn program(&self, api: Api) -> Result<PathBuf> {
        self.compiled(match api {
            Api::OpenCl => &OPENCL,
            Api::LevelZero => &LEVEL_ZERO,
            Api::Npu => &NPU,
            Api::Media => self.compiled(&MEDIA_RUNTIME).and(Ok(&MEDIA))?,
        })
    }

    fn compiled(&self, binary: &Binary) -> Result<PathBuf> {
        let path = self.folder.join(binary.name);
        if !path.exists() {
            let mut compiler = Command::new("cc");
            compiler
                .current_dir(&self.folder)
                .args(["-std=c11", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror"])
                .args(["-O2", "-pthread", "-o", binary.name])
                .args(binary.inputs);
            process::run(&mut compiler).with_context(|| {
                format!(
                    "cannot compile {}; install its API's headers and loader, or bring a folder \
                     made with --prepare",
                    binary.name
                )
            })?;
        }
        Ok(path)
    }
}

/// One run of a workload.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub api: Api,
    pub mode: &'static str,
    pub threads: u32,
    pub length: Length,
}

#[derive(Clone, Copy, Debug)]
pub enum Length {
    /// Calls or launches, over all threads. Each thread rounds its share up to whole batches.
    Operations(u64),
    Time(Duration),
}

impl Job {
    /// On one thread, with set-up and warm-up but no loop.
    pub fn new(api: Api, mode: &'static str) -> Self {
        Self { api, mode, threads: 1, length: Length::Operations(0) }
    }

    pub fn lasting(self, length: Length) -> Self {
        Self { length, ..self }
    }

    pub fn arguments(&self) -> Vec<String> {
        let (operations, milliseconds) = match self.length {
            Length::Operations(count) => (count.div_ceil(self.threads.into()), u64::MAX),
            Length::Time(time) => (u64::MAX, time.as_millis() as u64),
        };
        vec![
            self.mode.to_owned(),
            self.threads.to_string(),
            operations.to_string(),
            milliseconds.to_string(),
        ]
    }
}

/// What a workload says it did.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Report {
    pub device: String,
    pub kernel: String,
    pub repeated_call: String,
    /// This and the next three include set-up and warm-up.
    pub calls: u64,
    pub repeated_calls: u64,
    pub kernels: u64,
    pub barriers: u64,
    /// Calls or launches in the timed loop.
    pub operations: u64,
    /// Summed over the threads.
    pub loop_nanos: u64,
}

impl Report {
    /// Finds the report among anything that a peer or a driver printed.
    pub fn parse(stdout: &str) -> Result<Self> {
        stdout
            .lines()
            .find_map(|line| serde_json::from_str(line).ok())
            .with_context(|| format!("the workload printed no report, but {stdout:?}"))
    }

    /// As one thread sees it.
    pub fn nanos_per_operation(&self) -> f64 {
        self.loop_nanos as f64 / self.operations as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_share_the_operations() {
        let job = Job { threads: 4, ..Job::new(Api::OpenCl, "arguments") };
        let arguments = job.lasting(Length::Operations(10)).arguments();
        assert_eq!(arguments[..3], ["arguments", "4", "3"]);
    }

    #[test]
    fn a_binary_is_reused_until_a_source_changes() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let floor = Workloads::open(folder.path())?.floor()?;
        Workloads::open(folder.path())?;
        assert!(floor.exists());

        fs::write(folder.path().join("floor.c"), "older")?;
        Workloads::open(folder.path())?;
        assert!(!floor.exists());
        Ok(())
    }
}
