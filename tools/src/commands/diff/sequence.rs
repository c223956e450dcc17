//! Where the calls of a thread stop being the same on both sides. Polls are left out.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::Serialize;
use xputrace_format::schema::Role;
use xputrace_format::{Detail, FunctionId};

use super::context::{Excerpt, excerpt};
use super::side::{Run, Sides};
use crate::model::profile::{CallSite, Step, ThreadCalls};
use crate::model::{BatchReader, Part, Process, Time};

/// So many calls from the first difference on are aligned, to tell what was added or left out.
const WINDOW: usize = 64;
const MAX_NAMES: usize = 6;
const MAX_THREADS: usize = 4;

#[derive(Serialize)]
pub struct Divergence {
    /// The threads of a rank are counted from 1, by their first call in the new run.
    pub thread: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// How many calls agree before it.
    pub after_calls: u64,
    /// The calls that stand in each other's place.
    pub only_old: Vec<String>,
    pub only_new: Vec<String>,
    /// Up to the first call that differs, if that side has one.
    pub old: Option<Excerpt>,
    pub new: Option<Excerpt>,
}

/// Earliest first. Threads whose calls differ from run to run on both sides are left out.
pub fn divergences(sides: &Sides) -> Vec<Divergence> {
    let [old, new] = sides.each_ref().map(|side| side.first());
    let pairs = pair_threads(&old.profile.threads, &new.profile.threads);
    let is_steady = |thread: &ThreadCalls, side: usize| {
        sides[side]
            .runs
            .iter()
            .all(|run| run.profile.threads.iter().any(|other| other.digest == thread.digest))
    };
    let pairs = pairs.into_iter().filter(|&(_, old, new)| is_steady(old, 0) || is_steady(new, 1));
    let diverge = |(thread, ours, theirs)| divergence(thread, (old, ours), (new, theirs));
    let mut found = Vec::from_iter(pairs.take(MAX_THREADS).filter_map(diverge));
    found.sort_by_key(|found| found.new.as_ref().map_or(u64::MAX, |new| new.at_ns));
    found
}

/// The threads that have no exact twin, each with the likest of the other side. Ids say nothing,
/// and threads need not start in the same order.
fn pair_threads<'p>(
    old: &'p [ThreadCalls],
    new: &'p [ThreadCalls],
) -> Vec<(usize, &'p ThreadCalls, &'p ThreadCalls)> {
    let mut twins = FxHashMap::<_, VecDeque<_>>::default();
    old.iter().for_each(|thread| twins.entry(thread.digest).or_default().push_back(thread));
    let mut lacks_twin = |thread: &ThreadCalls| {
        twins.get_mut(&thread.digest).and_then(VecDeque::pop_front).is_none()
    };
    let new = Vec::from_iter((1..).zip(new).filter(|(_, thread)| lacks_twin(thread)));
    let mut old = Vec::from_iter(twins.into_values().flatten());
    old.sort_by_key(|thread| thread.first);
    let pair = |(number, new): (usize, &'p ThreadCalls)| {
        let likeness = |old: &ThreadCalls| {
            (
                (old.functions ^ new.functions).count_ones(),
                Reverse((old.functions & new.functions).count_ones()),
                old.steps.abs_diff(new.steps),
            )
        };
        let likest = (0..old.len()).min_by_key(|&index| likeness(old[index]))?;
        Some((number, old.remove(likest), new))
    };
    new.into_iter().take(16 * MAX_THREADS).filter_map(pair).collect()
}

fn divergence(
    thread: usize,
    old: (&Run, &ThreadCalls),
    new: (&Run, &ThreadCalls),
) -> Option<Divergence> {
    let equal_marks =
        old.1.marks.iter().zip(&new.1.marks).take_while(|(old, new)| old == new).count();
    let mut after_calls = equal_marks as u64 * ThreadCalls::MARK_STEPS;
    let mut streams = [old, new].map(|(run, thread)| Steps::after(run, thread, after_calls));
    let heads = loop {
        match streams.each_mut().map(Iterator::next) {
            [None, None] => return None,
            [Some(old), Some(new)] if old.step == new.step => after_calls += 1,
            heads => break heads,
        }
    };
    let windows = [0, 1]
        .map(|side| Vec::from_iter(heads[side].into_iter().chain(&mut streams[side]).take(WINDOW)));
    // The fewest calls to skip on both sides until they agree again.
    let mut skips =
        (1..2 * WINDOW).flat_map(|skipped| (0..=skipped).map(move |old| [old, skipped - old]));
    let agree = |[old, new]: &[usize; 2]| {
        windows[0]
            .get(*old)
            .zip(windows[1].get(*new))
            .is_some_and(|(old, new)| old.step == new.step)
    };
    let skip = skips.find(agree).unwrap_or([0, 1].map(|side| windows[side].len().min(1)));
    let names = |side: usize| {
        let name = |call: &Taken| streams[side].process.function_name(call.function).into_owned();
        windows[side][..skip[side]].iter().take(MAX_NAMES).map(name).collect()
    };
    let show = |(run, thread): (&Run, &ThreadCalls), head: Option<Taken>| {
        excerpt(&run.trace, CallSite { start: head?.start, ..thread.first })
    };
    let rank_of = |thread: &ThreadCalls| new.0.rank(thread.first.process);
    let rank = rank_of(new.1);
    Some(Divergence {
        thread: new.0.profile.threads[..thread].iter().filter(|it| rank_of(it) == rank).count(),
        rank,
        after_calls,
        only_old: names(0),
        only_new: names(1),
        old: show(old, heads[0]),
        new: show(new, heads[1]),
    })
}

#[derive(Clone, Copy)]
struct Taken {
    step: Step,
    function: FunctionId,
    start: Time,
}

/// The steps of one thread.
struct Steps<'t> {
    process: &'t Process,
    parts: std::vec::IntoIter<Part<'t>>,
    reader: BatchReader<'t>,
    functions: FxHashMap<FunctionId, (Step, Role)>,
    ready: VecDeque<Taken>,
}

impl<'t> Steps<'t> {
    fn after(run: &'t Run, thread: &ThreadCalls, steps: u64) -> Self {
        let site = thread.first;
        let skipped_parts = thread.steps_before.partition_point(|&before| before <= steps) - 1;
        let process = &run.trace.processes()[site.process];
        let parts = Vec::from_iter(
            process.parts().filter(|part| part.thread() == site.thread).skip(skipped_parts),
        );
        let (reader, functions, ready) = Default::default();
        let mut rest = Self { process, parts: parts.into_iter(), reader, functions, ready };
        rest.by_ref().take((steps - thread.steps_before[skipped_parts]) as usize).for_each(drop);
        rest
    }

    fn read(&mut self, part: Part<'t>) {
        let process = self.process;
        for call in self.reader.read(part, Detail::Times).calls() {
            let function = call.stored.function;
            let (step, role) = *self.functions.entry(function).or_insert_with(|| {
                let known = process.definitions().schema.function(function);
                (Step::of_function(&call.name()), known.map_or(Role::Other, |known| known.role))
            });
            let step = step.of_call(role, process, &call);
            self.ready.extend(step.map(|step| Taken { step, function, start: call.start }));
        }
    }
}

impl Iterator for Steps<'_> {
    type Item = Taken;

    #[inline]
    fn next(&mut self) -> Option<Taken> {
        while self.ready.is_empty() {
            let part = self.parts.next()?;
            self.read(part);
        }
        self.ready.pop_front()
    }
}
