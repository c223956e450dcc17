//! Memory that grows all through the new runs, and did not in the old.

use rayon::prelude::*;
use serde::Serialize;

use super::side::{Run, Sides, mean};
use crate::model::{MemoryEvent, MemoryFunctions, Time};

/// Where the level is taken, in fifths of the device's work: after setting up, before tearing down.
const MARKS: [u64; 4] = [1, 2, 3, 4];
/// The old runs may have grown by this part of it.
const OLD_SHARE: u64 = 4;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// What the program allocated through the API.
    Allocated,
    /// The process's private resident memory, the driver's included.
    Resident,
}

#[derive(Serialize)]
pub struct Growth {
    pub kind: Kind,
    /// From the first mark to the last, on the old side and on the new.
    pub growth_bytes: [u64; 2],
    pub peak_bytes: [u64; 2],
}

/// One process's memory over time.
#[derive(Clone, Copy, Default)]
struct Course {
    levels: [u64; MARKS.len()],
    peak: u64,
}

impl Course {
    fn growth(&self) -> u64 {
        self.levels[MARKS.len() - 1].saturating_sub(self.levels[0])
    }

    /// One large allocation is a step, and no leak.
    fn is_steady(&self) -> bool {
        self.levels.windows(2).all(|pair| pair[1].saturating_sub(pair[0]) > self.growth() / 10)
    }
}

pub fn growth(sides: &Sides) -> Vec<Growth> {
    // Allocators and compilers move the resident size by megabytes.
    let kinds = [(Kind::Allocated, 64 << 10), (Kind::Resident, 8 << 20)];
    kinds.into_iter().filter_map(|(kind, least)| growth_of(sides, kind, least)).collect()
}

fn growth_of(sides: &Sides, kind: Kind, least: u64) -> Option<Growth> {
    let courses = |side: usize| -> Vec<_> {
        sides[side].runs.par_iter().map(|run| course(run, kind)).collect()
    };
    let new = courses(1);
    if !new.iter().all(|new| new.is_steady() && new.growth() >= least) {
        return None;
    }
    let old = courses(0);
    let is_known = |old: &Course| old.peak > 0 || matches!(kind, Kind::Allocated);
    // The peak tells growth from the same steps taken at other times.
    let exceeds = |new: &Course, old: &Course| {
        is_known(old)
            && new.growth() / OLD_SHARE > old.growth()
            && new.peak.saturating_sub(old.peak) > new.growth() / 2
    };
    new.iter().all(|new| old.iter().all(|old| exceeds(new, old))).then(|| Growth {
        kind,
        growth_bytes: [&old, &new].map(|runs| mean(runs.iter().map(Course::growth))),
        peak_bytes: [&old, &new].map(|runs| mean(runs.iter().map(|run| run.peak))),
    })
}

/// Of the process that grew most.
fn course(Run { trace, profile, .. }: &Run, kind: Kind) -> Course {
    let (start, end) = profile.device_span().or(profile.span).unwrap_or_default();
    let marks = MARKS.map(|fifths| start.plus(end.since(start) / 5 * fifths));
    let of_process = |index: usize| {
        let (process, mut course) = (&trace.processes()[index], Course::default());
        let mut note = |at: Time, bytes: u64| {
            let levels = course.levels.iter_mut().zip(marks);
            levels.filter(|(_, mark)| at <= *mark).for_each(|(level, _)| *level = bytes);
            course.peak = course.peak.max(bytes);
        };
        match kind {
            Kind::Resident => {
                process
                    .definitions()
                    .resident
                    .iter()
                    .for_each(|(&at, &bytes)| note(process.time(at), bytes));
            }
            Kind::Allocated => {
                let mut held = 0_u64;
                MemoryFunctions::of(process).replay(profile.memory_parts(trace, index), |event| {
                    match event {
                        MemoryEvent::Allocated(made) => {
                            held = held.saturating_add(made.bytes.unwrap_or(0));
                            note(made.start, held);
                        }
                        MemoryEvent::Freed(made, at) => {
                            held = held.saturating_sub(made.bytes.unwrap_or(0));
                            at.inspect(|&at| note(at, held));
                        }
                    }
                });
            }
        }
        course
    };
    let courses = (0..trace.processes().len()).map(of_process);
    courses.max_by_key(|course| (course.growth(), course.peak)).unwrap_or_default()
}
