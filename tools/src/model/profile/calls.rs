//! Adds up the calls of all threads, in about the order of time.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use xputrace_format::schema::{Api, Function, Role};
use xputrace_format::{Detail, FunctionId, ThreadId};

use super::busy::Busy;
use super::split::Splitter;
use super::tally::{Tally, can_wait};
use super::{Profile, Series};
use crate::model::ahead::read_ahead;
use crate::model::{BatchReader, HostCall, MemoryFunctions, Part, Process, Time, Trace};

/// The calls of one function.
#[derive(Clone)]
pub struct Calls {
    pub api: Option<Api>,
    pub role: Role,
    pub count: u64,
    pub series: Series,
    /// How much of their time no device had work. The rest did not hold the device up.
    pub exposed_nanos: u64,
    /// That time for each call, if the function can wait for a device.
    pub exposed: Option<Series>,
    /// By result.
    pub failures: BTreeMap<String, Failures>,
}

#[derive(Clone, Copy)]
pub struct Failures {
    pub count: u64,
    pub first: CallSite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallSite {
    pub start: Time,
    /// Its index in the trace.
    pub process: usize,
    pub thread: ThreadId,
}

impl Calls {
    fn new(function: Option<&Function>) -> Self {
        Self {
            api: function.map(|function| function.api),
            role: function.map_or(Role::Other, |function| function.role),
            count: 0,
            series: Series::default(),
            exposed_nanos: 0,
            exposed: function.is_some_and(can_wait).then(Series::default),
            failures: BTreeMap::new(),
        }
    }

    pub fn failed(&self) -> u64 {
        self.failures.values().fold(0, |sum, failures| sum.saturating_add(failures.count))
    }
}

/// A call as the order of calls counts it: its function's name and its status, hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Step(u64);

impl Step {
    pub fn of_function(name: &str) -> Self {
        Self(FxBuildHasher.hash_one(name))
    }

    /// `None` for a poll, and for a wait that ran out of time: how many there are is chance.
    #[inline]
    pub fn of_call(self, role: Role, process: &Process, call: &HostCall) -> Option<Self> {
        let status = call.stored.status.unwrap_or(0);
        let is_poll = role == Role::Poll || status != 0 && !process.is_failure(&call.stored);
        (!is_poll).then_some(Self(self.0 ^ u64::from(status)))
    }
}

#[derive(Clone)]
pub struct ThreadCalls {
    pub first: CallSite,
    pub steps: u64,
    /// Of its steps, in their order.
    pub digest: u64,
    /// What `digest` was after each [`Self::MARK_STEPS`] steps.
    pub marks: Vec<u64>,
    /// How many steps came before each of its parts.
    pub steps_before: Vec<u64>,
    /// A bit for each function that it called, picked by the name.
    pub functions: u64,
    submitted_since_wait: bool,
    submitted_since_allocation: bool,
}

/// Patterns in the order of each thread's calls.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    /// Waits that followed a submission, with no other wait between.
    pub round_trips: u64,
    /// How much of them no device had work.
    pub round_trip_nanos: u64,
    /// Allocations that followed a submission, with no other allocation between.
    pub late_allocations: u64,
    pub late_allocation_nanos: u64,
}

/// One process's functions.
struct Functions {
    of_memory: MemoryFunctions,
    called: FxHashMap<FunctionId, Known>,
}

struct Known {
    /// In [`ByName::calls`].
    index: usize,
    /// Counts the processes that call the function, in the order in which they begin to.
    caller: usize,
    is_of_memory: bool,
}

/// All processes add to the same, so that a thousand ranks take no more memory than one.
#[derive(Default)]
struct ByName {
    /// Each with its index, and the number of its callers.
    places: BTreeMap<String, (usize, usize)>,
    calls: Vec<Calls>,
}

struct Adder<'a> {
    profile: &'a mut Profile,
    functions: Vec<Functions>,
    by_name: ByName,
    threads: BTreeMap<(usize, ThreadId), ThreadCalls>,
    splitter: Splitter<'a>,
}

pub(super) fn add(profile: &mut Profile, trace: &Trace, busy: &Busy) {
    let mut adder = Adder {
        profile,
        functions: trace.processes().iter().map(Functions::new).collect(),
        by_name: ByName::default(),
        threads: BTreeMap::new(),
        splitter: Splitter::new(busy),
    };
    let parts = parts_by_time(trace);
    let tally = |reader: &mut _, &(_, _, part)| {
        Tally::of(&BatchReader::read(reader, part, Detail::Times), busy)
    };
    read_ahead(&parts, tally, |tallies| {
        for (&(from, process, part), tally) in parts.iter().zip(tallies) {
            adder.splitter.advance(from);
            adder.add(process, part, tally);
        }
    });
    adder.finish();
}

/// Each with its process, and a time before which no event of it or of a later part starts. The
/// parts of a thread keep their order.
fn parts_by_time(trace: &Trace) -> Vec<(Time, usize, Part<'_>)> {
    let mut parts = Vec::new();
    for (index, process) in trace.processes().iter().enumerate() {
        parts.extend(process.parts().map(|part| (part.start, index, part)));
    }
    let mut earliest = BTreeMap::new();
    for (from, process, part) in parts.iter_mut().rev() {
        let later = earliest.entry((*process, part.thread())).or_insert(*from);
        *later = (*later).min(*from);
        *from = *later;
    }
    parts.sort_by_key(|&(from, ..)| from);
    parts
}

impl Adder<'_> {
    fn add(&mut self, index: usize, part: Part, tally: Tally) {
        let site = |start| CallSite { start, process: index, thread: part.thread() };
        let thread = self.threads.entry((index, part.thread()));
        let thread = thread.or_insert_with(|| ThreadCalls::new(site(part.start)));
        thread.add_part(&tally.steps);
        self.splitter.add(&tally.spans);
        let profile = &mut *self.profile;
        for (role, nanos, exposed) in tally.milestones {
            profile.habits.add(thread, role, nanos, exposed);
        }
        profile.unfinished.extend(tally.unfinished.into_iter().map(|(at, name)| (site(at), name)));
        profile.stalls += tally.stalls.count;
        profile.stall_nanos = profile.stall_nanos.saturating_add(tally.stalls.total);
        for called in tally.functions {
            let &Known { index: place, caller, is_of_memory } =
                self.functions[index].of(part.process, called.id, &mut self.by_name);
            let (calls, totals) = (&mut self.by_name.calls[place], &mut profile.processes[index]);
            profile.memory_parts.extend(is_of_memory.then(|| site(part.start)));
            totals.calls = totals.calls.saturating_add(called.count);
            calls.count = calls.count.saturating_add(called.count);
            let nanos = calls.series.add_all(caller, &called.durations).total;
            totals.call_nanos = totals.call_nanos.saturating_add(nanos);
            calls.exposed_nanos = calls.exposed_nanos.saturating_add(called.exposed_nanos);
            if let Some((series, exposed)) = calls.exposed.as_mut().zip(called.exposed) {
                series.add_all(caller, &exposed);
            }
            for (result, count, first) in called.failures.into_values() {
                let failures = calls.failures.entry(result);
                let failures = failures.or_insert(Failures { count: 0, first: site(first) });
                failures.count = failures.count.saturating_add(count);
                failures.first = failures.first.min(site(first));
            }
        }
    }

    fn finish(self) {
        let profile = self.profile;
        let ByName { places, calls } = self.by_name;
        profile.calls =
            places.into_iter().map(|(name, (at, _))| (name, calls[at].clone())).collect();
        profile.threads = self.threads.into_values().collect();
        profile.threads.sort_by_key(|thread| thread.first);
        profile.unfinished.sort_by_key(|(site, _)| (site.process, site.thread, site.start));
        profile.split = profile.span.map(|span| self.splitter.finish(span)).unwrap_or_default();
    }
}

impl Functions {
    fn new(process: &Process) -> Self {
        Self { of_memory: MemoryFunctions::of(process), called: FxHashMap::default() }
    }

    fn of(&mut self, process: &Process, id: FunctionId, all: &mut ByName) -> &Known {
        self.called.entry(id).or_insert_with(|| {
            let name = process.function_name(id);
            let (index, callers) = all.places.entry(name.into_owned()).or_insert_with(|| {
                all.calls.push(Calls::new(process.definitions().schema.function(id)));
                (all.calls.len() - 1, 0)
            });
            *callers += 1;
            Known { index: *index, caller: *callers, is_of_memory: self.of_memory.contains(id) }
        })
    }
}

impl ThreadCalls {
    pub const MARK_STEPS: u64 = 4096;

    fn new(first: CallSite) -> Self {
        Self {
            first,
            steps: 0,
            digest: 0,
            marks: Vec::new(),
            steps_before: Vec::new(),
            functions: 0,
            submitted_since_wait: false,
            submitted_since_allocation: false,
        }
    }

    fn add_part(&mut self, steps: &[Step]) {
        self.steps_before.push(self.steps);
        let (mut count, mut digest, mut functions) = (self.steps, self.digest, self.functions);
        for &Step(step) in steps {
            count += 1;
            digest = FxBuildHasher.hash_one((digest, step));
            functions |= 1 << (step >> 58);
            if count.is_multiple_of(Self::MARK_STEPS) {
                self.marks.push(digest);
            }
        }
        (self.steps, self.digest, self.functions) = (count, digest, functions);
    }
}

impl Habits {
    #[inline]
    fn add(&mut self, thread: &mut ThreadCalls, role: Role, nanos: u64, exposed: u64) {
        match role {
            Role::Submit => {
                (thread.submitted_since_wait, thread.submitted_since_allocation) = (true, true);
            }
            Role::Wait if std::mem::take(&mut thread.submitted_since_wait) => {
                self.round_trips += 1;
                self.round_trip_nanos = self.round_trip_nanos.saturating_add(exposed);
            }
            Role::Allocate if std::mem::take(&mut thread.submitted_since_allocation) => {
                self.late_allocations += 1;
                self.late_allocation_nanos = self.late_allocation_nanos.saturating_add(nanos);
            }
            _ => {}
        }
    }
}
