//! Adds up one process's calls and device commands.

use std::collections::BTreeMap;
use std::convert::Infallible;

use rayon::prelude::*;
use xputrace_format::{Detail, FunctionId, LabelId, ThreadId, Work};

use crate::model::{
    Batch, BatchReader, HostEvent, Lengths, MemoryFunctions, Outcome, Part, Process, Untimed,
};

#[derive(Clone, Copy, Default)]
pub struct CallTally {
    pub count: u64,
    pub failures: u64,
    /// Of those whose duration is known.
    pub lengths: Lengths,
}

impl CallTally {
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.failures = self.failures.saturating_add(other.failures);
        self.lengths.add(other.lengths);
    }
}

#[derive(Default)]
pub struct HostTally<'t> {
    /// Those with a call that makes, keeps or frees memory.
    pub memory_parts: Vec<Part<'t>>,
    pub calls: BTreeMap<FunctionId, CallTally>,
    pub unfinished: Vec<(ThreadId, FunctionId)>,
    pub stalls: u64,
    pub stall_nanos: u64,
}

impl<'t> HostTally<'t> {
    pub fn of(process: &'t Process) -> Self {
        let memory = MemoryFunctions::of(process);
        let parts: Vec<_> = process.parts().collect();
        let read = |reader: &mut _, part| BatchReader::read(reader, part, Detail::Times);
        (parts.into_par_iter().map_init(BatchReader::default, read))
            .map(|batch| Self::of_batch(batch, &memory))
            .reduce(Self::default, Self::merged)
    }

    fn of_batch(batch: Batch<'t>, memory: &MemoryFunctions) -> Self {
        let (process, mut tally) = (batch.part.process, Self::default());
        // A map is too slow to ask for each call, so calls gather in a slot that their id picks.
        let mut slots = [(FunctionId(0), CallTally::default()); 256];
        for event in batch.events() {
            match event {
                HostEvent::Call(call) => {
                    let (function, count) = (call.stored.function, call.count());
                    let slot = &mut slots[usize::from(function.0 as u8)];
                    if slot.0 != function {
                        tally.add_calls(std::mem::replace(slot, (function, CallTally::default())));
                    }
                    slot.1.add(CallTally {
                        count,
                        failures: if process.is_failure(&call.stored) { count } else { 0 },
                        lengths: call.lengths().unwrap_or_default(),
                    });
                    if !call.has_returned() {
                        tally.unfinished.push((batch.part.thread(), function));
                    }
                }
                HostEvent::Stall { start, end } if process.has_times() => {
                    tally.stalls += 1;
                    tally.stall_nanos = tally.stall_nanos.saturating_add(end.since(start));
                }
                HostEvent::Stall { .. } | HostEvent::Loss { .. } => {}
            }
        }
        slots.into_iter().for_each(|slot| tally.add_calls(slot));
        if tally.calls.keys().any(|&function| memory.contains(function)) {
            tally.memory_parts.push(batch.part);
        }
        tally
    }

    fn add_calls(&mut self, (function, tally): (FunctionId, CallTally)) {
        if tally.count > 0 {
            self.calls.entry(function).or_default().add(tally);
        }
    }

    fn merged(mut self, other: Self) -> Self {
        other.calls.into_iter().for_each(|calls| self.add_calls(calls));
        self.memory_parts.extend(other.memory_parts);
        self.unfinished.extend(other.unfinished);
        self.stalls += other.stalls;
        self.stall_nanos = self.stall_nanos.saturating_add(other.stall_nanos);
        self
    }
}

/// The commands of one name.
#[derive(Default)]
pub struct CommandTally {
    pub lengths: Lengths,
    pub bytes: u64,
    pub launch: Launch,
    pub unplaced: u64,
    pub pending: u64,
    pub untimed: BTreeMap<Untimed, u64>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Launch {
    #[default]
    None,
    Always(Work),
    Varies,
}

impl Launch {
    fn add(&mut self, other: Self) {
        if *self == Self::None {
            *self = other;
        } else if other != Self::None && other != *self {
            *self = Self::Varies;
        }
    }
}

impl CommandTally {
    pub fn by_label(process: &Process) -> BTreeMap<LabelId, Self> {
        let mut tallies = BTreeMap::<_, Self>::new();
        let Ok(()) = process.for_each_device_command(|found| {
            let tally = tallies.entry(found.command.label).or_default();
            match found.outcome {
                Outcome::Pending => tally.pending += 1,
                Outcome::Untimed(reason) => *tally.untimed.entry(reason).or_default() += 1,
                Outcome::Timed { duration, placement } => {
                    tally.lengths.add(Lengths::one(duration));
                    tally.bytes = tally.bytes.saturating_add(found.work.bytes);
                    tally.unplaced += u64::from(placement.is_none());
                    if found.work.global_size[0] > 0 {
                        tally.launch.add(Launch::Always(Work { bytes: 0, ..found.work }));
                    }
                }
            }
            Ok::<_, Infallible>(())
        });
        tallies
    }

    pub fn add(&mut self, other: Self) {
        self.lengths.add(other.lengths);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.launch.add(other.launch);
        self.unplaced += other.unplaced;
        self.pending += other.pending;
        for (reason, count) in other.untimed {
            *self.untimed.entry(reason).or_default() += count;
        }
    }
}
