//! Samples the process's resident size, in which a driver's leak shows when no call does.

use std::time::Duration;

use xputrace_format::HostTicks;
use xputrace_format::note::Note;

use crate::os::clock;
use crate::os::files::MemoryGauge;

/// Between these, samples are a sixteenth of the process's age apart, so any run gets enough.
const SHORTEST_PERIOD: Duration = Duration::from_millis(5);
const LONGEST_PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct Sampler {
    gauge: Option<MemoryGauge>,
    /// The age at which the next sample is due.
    next: Duration,
    unwritten: Vec<(HostTicks, u64)>,
}

impl Default for Sampler {
    /// To be made within a call of the program's, which then cannot miss the descriptor.
    fn default() -> Self {
        Self { gauge: MemoryGauge::open().ok(), next: Duration::ZERO, unwritten: Vec::new() }
    }
}

impl Sampler {
    /// Takes a sample if one is due, and tells how long it is until the next.
    pub fn sample(&mut self, age: Duration) -> Duration {
        if age >= self.next {
            self.next = age + (age / 16).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
            let bytes = self.gauge.as_ref().and_then(MemoryGauge::private_resident_bytes);
            self.unwritten.extend(bytes.map(|bytes| (clock::now(), bytes)));
        }
        self.next - age
    }

    pub fn take_note(&mut self) -> Option<Note> {
        let samples = std::mem::take(&mut self.unwritten);
        (!samples.is_empty()).then_some(Note::Resident { samples })
    }
}
