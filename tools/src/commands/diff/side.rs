//! The runs on one side of a comparison.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;
use xputrace_format::folder;
use xputrace_format::note::Device;

use crate::model::profile::Profile;
use crate::model::ranges::RangeGroups;
use crate::model::{Process, Trace};

pub const NAMES: [&str; 2] = ["old", "new"];
/// `compare` leaves it beside the trace of a run that ended with a failure.
pub const FAILURE_FILE: &str = "failure.txt";

/// The old side and the new.
pub type Sides = [Side; 2];

pub struct Run {
    pub trace: Trace,
    pub profile: Profile,
    pub ranges: RangeGroups,
    has_ranks: bool,
}

impl Run {
    /// Of the process with this index, if the run has several.
    pub fn rank(&self, process: usize) -> Option<u32> {
        self.trace.processes()[process].rank().filter(|_| self.has_ranks)
    }
}

/// It has one run at least.
pub struct Side {
    pub runs: Vec<Run>,
    /// Those that `compare` set. A trace has only the ones that steer drivers.
    pub variables: Vec<(String, String)>,
    /// One of its runs has a [`FAILURE_FILE`].
    pub has_failed: bool,
}

impl Side {
    /// Each path is a trace, or a folder of traces.
    pub fn open(paths: &[PathBuf], variables: Vec<(String, String)>) -> Result<Self> {
        let open = |path: PathBuf| {
            let trace = Trace::open(&path)?;
            let profile = Profile::of(&trace);
            let has_ranks = !trace.processes().iter().filter_map(Process::rank).all_equal();
            Ok(Run { ranges: RangeGroups::of(&trace), trace, profile, has_ranks })
        };
        let traces = Vec::from_iter(paths.iter().flat_map(|path| traces_in(path)));
        let has_failed = traces.iter().any(|path| path.join(FAILURE_FILE).is_file());
        let runs: Vec<Result<_>> = traces.into_par_iter().map(open).collect();
        Ok(Self { runs: runs.into_iter().collect::<Result<_>>()?, variables, has_failed })
    }

    /// The run that stands for all where one is shown.
    pub fn first(&self) -> &Run {
        &self.runs[0]
    }

    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.runs.iter().flat_map(|run| run.trace.processes())
    }

    /// Those that it made a queue for, or else all that it found.
    pub fn devices(&self) -> Vec<&Device> {
        let mut devices = Vec::from_iter(self.processes().flat_map(Process::used_devices));
        if devices.is_empty() {
            devices.extend(
                self.processes().flat_map(|process| process.definitions().devices.values()),
            );
        }
        devices
            .into_iter()
            .unique_by(|&it| (&it.api, &it.name, &it.uuid, &it.driver_version))
            .collect()
    }

    pub fn apis(&self) -> BTreeSet<&str> {
        self.devices().into_iter().map(|device| device.api.as_str()).collect()
    }

    /// Over its runs.
    pub fn mean(&self, value: impl Fn(&Profile) -> u64) -> u64 {
        mean(self.runs.iter().map(|run| value(&run.profile)))
    }
}

/// Rounded. Zero if there are none.
pub fn mean(values: impl Iterator<Item = u64>) -> u64 {
    let (count, sum) =
        values.fold((0, 0), |(count, sum), value| (count + 1, sum + u128::from(value)));
    ((sum + count / 2) / count.max(1)) as u64
}

/// Whether the sides used different APIs, so that their calls have nothing in common.
pub fn differ_in_api([old, new]: &Sides) -> bool {
    let (old, new) = (old.apis(), new.apis());
    !old.is_empty() && !new.is_empty() && old.is_disjoint(&new)
}

fn traces_in(path: &Path) -> Vec<PathBuf> {
    let is_trace = |path: &Path| folder::trace_files(path).is_ok_and(|files| !files.is_empty());
    let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut traces = Vec::from_iter(entries.filter(|path| is_trace(path)));
    traces.sort();
    if traces.is_empty() || is_trace(path) { vec![path.to_owned()] } else { traces }
}
