//! Ranges by their name, with the calls and the device work that they enclose.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use rustc_hash::FxHashMap;
use serde::Serialize;
use xputrace_format::{Detail, RangeNameId, ThreadId};

use super::{RangeEnd, overlaps, window};
use crate::model::profile::Series;
use crate::model::{BatchReader, Lengths, Outcome, Part, Process, Time, Trace};
use crate::text::duration;

/// Calls and commands are matched with ranges so many at a time.
const MAX_POINTS: usize = 1 << 18;
/// Percentiles of more than a few durations take much memory, so only so many names get them.
const MAX_FREQUENT: usize = 1024;
const FEW: u64 = 32;

/// What a range's thread began between the range's start and its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Inside {
    pub calls: u64,
    pub call_ns: u64,
    /// Submitted, whenever they ran.
    pub device_commands: u64,
    /// Those that `device_ns` is the sum of.
    pub timed_commands: u64,
    pub device_ns: u64,
    /// The recording left commands out.
    #[serde(skip)]
    pub is_partial: bool,
}

impl Inside {
    /// For people. It is only a lower bound if some commands were not timed or recorded.
    pub fn device_time(&self) -> String {
        match self.timed_commands {
            _ if self.device_commands == 0 => String::new(),
            0 => "?".into(),
            timed if timed < self.device_commands || self.is_partial => {
                format!("≥ {}", duration(self.device_ns))
            }
            _ => duration(self.device_ns),
        }
    }

    fn zip(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            calls: join(self.calls, other.calls),
            call_ns: join(self.call_ns, other.call_ns),
            device_commands: join(self.device_commands, other.device_commands),
            timed_commands: join(self.timed_commands, other.timed_commands),
            device_ns: join(self.device_ns, other.device_ns),
            is_partial: self.is_partial || other.is_partial,
        }
    }
}

#[derive(Default)]
pub struct RangeGroup {
    /// Those that ended. The durations, and what is inside, are theirs alone.
    pub count: u64,
    pub unfinished: u64,
    pub marks: u64,
    pub series: Series,
    pub inside: Inside,
    has_percentiles: bool,
    /// The durations that `series` has yet to get, as one sum.
    rest: Lengths,
}

/// By domain and name.
#[derive(Default)]
pub struct RangeGroups(pub BTreeMap<(String, String), RangeGroup>);

impl RangeGroups {
    pub fn of(trace: &Trace) -> Self {
        let (mut groups, mut places, mut frequent) = (Vec::new(), BTreeMap::new(), 0);
        for (index, process) in trace.processes().iter().enumerate() {
            let mut known = FxHashMap::default();
            let mut place_of = |name, groups: &mut Vec<RangeGroup>| {
                *known.entry(name).or_insert_with(|| {
                    *places.entry(process.range_name(name)).or_insert_with(|| {
                        groups.push(RangeGroup::default());
                        groups.len() - 1
                    })
                })
            };
            let mut threads = BTreeSet::new();
            let (parts, open) = process.survey_ranges(window(None, None), |range| {
                let place = place_of(range.name, &mut groups);
                let RangeEnd::At(end) = range.end else { return groups[place].marks += 1 };
                threads.insert(range.thread);
                groups[place].count += 1;
                if process.has_times() {
                    groups[place].add(index, end.since(range.start), &mut frequent);
                }
            });
            for range in open {
                let place = place_of(range.name, &mut groups);
                groups[place].unfinished += 1;
            }
            if !threads.is_empty() {
                let is_partial = process.omits().commands;
                let mut add = |name, inside| {
                    let inside = Inside { is_partial, ..inside };
                    let place = place_of(name, &mut groups);
                    groups[place].inside = groups[place].inside.zip(inside, u64::saturating_add);
                };
                Matcher { parts, threads, points: Vec::new(), add: &mut add }.run(process);
            }
        }
        let named = places.into_iter().map(|((domain, name), place)| {
            let mut group = std::mem::take(&mut groups[place]);
            if group.rest.count > 0 {
                group.series.add(0, group.rest);
            }
            ((domain.to_owned(), name.to_owned()), group)
        });
        Self(named.collect())
    }
}

impl RangeGroup {
    fn add(&mut self, process: usize, nanos: u64, frequent: &mut usize) {
        let is_few = self.series.lengths.count < FEW;
        if !is_few && !self.has_percentiles && *frequent < MAX_FREQUENT {
            (self.has_percentiles, *frequent) = (true, *frequent + 1);
        }
        match is_few || self.has_percentiles {
            true => self.series.add(process, Lengths::one(nanos)),
            false => self.rest.add(Lengths::one(nanos)),
        }
    }
}

/// Gathers calls and commands as points in time. With running sums over those, what a range
/// encloses is one subtraction, however ranges nest or overlap.
struct Matcher<'a> {
    /// Those with ranges.
    parts: Vec<Part<'a>>,
    threads: BTreeSet<ThreadId>,
    points: Vec<((ThreadId, Time), Inside)>,
    add: &'a mut dyn FnMut(RangeNameId, Inside),
}

impl<'a> Matcher<'a> {
    fn run(mut self, process: &'a Process) {
        let mut reader = BatchReader::default();
        for part in process.parts() {
            if self.threads.contains(&part.thread()) {
                for call in reader.read(part, Detail::Times).calls() {
                    let call_ns = call.lengths().map_or(0, |lengths| lengths.total);
                    let inside = Inside { calls: call.count(), call_ns, ..Inside::default() };
                    self.push(part.thread(), call.start, inside);
                }
            }
        }
        self.flush();
        let Ok(()) = process.for_each_device_command(|command| {
            let mut inside = Inside { device_commands: 1, ..Inside::default() };
            if let Outcome::Timed { duration, .. } = command.outcome {
                (inside.timed_commands, inside.device_ns) = (1, duration);
            }
            let by = command.command.submitted_by;
            if self.threads.contains(&by.thread) {
                self.push(by.thread, process.time(by.at), inside);
            }
            Ok::<_, Infallible>(())
        });
        self.flush();
    }

    fn push(&mut self, thread: ThreadId, at: Time, inside: Inside) {
        self.points.push(((thread, at), inside));
        if self.points.len() >= MAX_POINTS {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let times = || self.points.iter().map(|&((_, at), _)| at);
        let Some((first, last)) = times().min().zip(times().max()) else { return };
        self.points.sort_unstable_by_key(|&(place, _)| place);
        let mut sum = Inside::default();
        for (_, inside) in &mut self.points {
            sum = sum.zip(*inside, u64::wrapping_add);
            *inside = sum;
        }
        let before = |thread, time| {
            let count = self.points.partition_point(|&(place, _)| place < (thread, time));
            self.points[..count].last().map_or(Inside::default(), |&(_, sum)| sum)
        };
        let mut reader = BatchReader::default();
        for &part in self.parts.iter().filter(|part| overlaps(part, &(first..=last))) {
            for range in reader.ended_ranges(part) {
                if let RangeEnd::At(end) = range.end
                    && range.start <= last
                    && first < end
                {
                    let [from, to] =
                        [range.start, end.max(range.start)].map(|time| before(range.thread, time));
                    (self.add)(range.name, to.zip(from, u64::wrapping_sub));
                }
            }
        }
        self.points.clear();
    }
}
