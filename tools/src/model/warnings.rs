//! What reading a process's file showed that the user must know to trust the output.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use xputrace_format::{Chunk, DeviceId, TraceFile};

use crate::text::counted;

/// Filled in by whichever threads read the file.
#[derive(Default)]
pub(super) struct Findings(Mutex<Found>);

#[derive(Default)]
pub(super) struct Found {
    /// By the chunk's address, since a command may read a chunk more than once.
    unreadable: BTreeMap<usize, String>,
    pub lost_calls: u64,
    pub lost_device_records: u64,
    pub undecodable_calls: u64,
    pub lacks_checksums: bool,
    pub dropped_samples: u64,
    pub unplaced_commands: BTreeMap<DeviceId, u64>,
}

impl Findings {
    pub fn lock(&self) -> MutexGuard<'_, Found> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_unreadable_chunks(&self) -> bool {
        !self.lock().unreadable.is_empty()
    }

    /// What a chunk holds, or nothing and a warning.
    pub fn or_empty<T: Default>(&self, chunk: &Chunk, read: io::Result<T>) -> T {
        read.unwrap_or_else(|error| {
            let key = std::ptr::from_ref(chunk).addr();
            self.lock().unreadable.insert(key, error.to_string());
            T::default()
        })
    }

    /// With those that opening the file found.
    pub fn warnings(&self, file: &TraceFile) -> Vec<String> {
        let (found, definitions) = (self.lock(), file.definitions());
        let mut warnings: Vec<_> = file.warnings().iter().map(ToString::to_string).collect();
        warnings.extend(definitions.problems.iter().cloned());
        if !definitions.clock.is_calibrated() {
            warnings.push("its clock was never calibrated, so its host times are unknown".into());
        }
        if let Some(cause) = found.unreadable.values().next() {
            let chunks = counted(found.unreadable.len() as u64, "chunk");
            warnings.push(format!(
                "the records of {chunks} are missing, because reading failed: {cause}"
            ));
        }
        if found.lost_calls > 0 || found.lost_device_records > 0 {
            warnings.push(format!(
                "the tracer dropped {} and {}",
                counted(found.lost_calls, "call"),
                counted(found.lost_device_records, "device record"),
            ));
        }
        if found.dropped_samples > 0 {
            let samples = counted(found.dropped_samples, "sample");
            warnings.push(format!("the driver dropped about {samples} of metrics, so totals are too low; raise --counter-period"));
        }
        if found.undecodable_calls > 0 {
            let calls = counted(found.undecodable_calls, "call");
            warnings.push(format!("the arguments of {calls} cannot be decoded"));
        }
        for (device, &count) in &found.unplaced_commands {
            warnings.push(format!(
                "{} of {} cannot be placed on the host's clock; only durations are known",
                counted(count, "command"),
                definitions.devices[device].name,
            ));
        }
        warnings
    }
}
