//! Executions of appended graphs, from their submission until their times are recorded.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use xputrace_format::npu::Bounded;
use xputrace_format::settings::Api;

use xputrace_format::{
    Command, DeviceId, DeviceRecord, DeviceTicks, Finished, LabelId, Moment, QueueId, UntimedReason,
};
use ze_sys::ZE_RESULT_NOT_READY;

use super::layers::{Profile, Reading, Readings};
use super::stamps::Pair;
use super::{State, holding, if_used, is_used, with_state};
use crate::Handle;
use crate::arrays::elements;
use crate::calls::Context;
use crate::control::selection::Fate;
use crate::os::clock;
use crate::recorder::record_device;
use crate::session::Session;
use crate::timing::{Harvest, Timing};
use crate::ze::succeeded;

/// Beyond this, the oldest run whose end nothing has shown is given up.
const MAX_PENDING: usize = 1 << 16;
/// With more runs pending, a submission looks through them only to save their stamps.
const FEW_PENDING: usize = 16;

/// Counts the submissions that drivers have accepted. A wait covers those from before it began.
static ACCEPTED: AtomicU64 = AtomicU64::new(0);

/// The collector does not wait for such runs, so waits must be seen even during a pause.
pub(crate) static HAS_PARKED: AtomicBool = AtomicBool::new(false);

pub(super) type SiteId = u64;

/// A graph's place in a list.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub list: Handle,
    pub label: LabelId,
    /// `None` on an immediate list, where the site lasts for one run.
    pub appended_by: Option<Moment>,
    /// The program's event for its end, or null.
    pub signal: Handle,
    pub pair: Option<Pair>,
    pub profile: Option<Profile>,
}

impl Site {
    /// What a run of it writes to: its stamps, and its query.
    fn outputs(&self) -> [Option<usize>; 2] {
        [self.pair.map(|pair| pair.0), self.profile.map(|profile| profile.query.0)]
    }
}

struct Run {
    site: SiteId,
    command: Command,
    /// One that is not timed is followed all the same, since it writes to the same outputs.
    fate: Fate,
    /// Its place in [`ACCEPTED`].
    accepted: u64,
    /// A successful wait for one of these shows that it has ended: its queue, fence and event.
    ended_by: [Handle; 3],
    outputs: [Option<usize>; 2],
}

/// The unfinished runs that write to one output. Once there were two, its contents are nobody's.
#[derive(Default)]
struct Writers {
    count: u32,
    have_overlapped: bool,
    /// For stamps: the end as it was last seen. Each change shows that one more run has ended.
    last_end: DeviceTicks,
}

#[derive(Default)]
pub(super) struct Runs {
    pub sites: FxHashMap<SiteId, Site>,
    next_site: SiteId,
    /// With the number of commands so far.
    queues: FxHashMap<Handle, (QueueId, u64)>,
    pending: VecDeque<Run>,
    /// Runs whose end only a wait for their queue can show. They can pile up, so nothing else
    /// looks through them.
    parked: VecDeque<Run>,
    pub readings: Readings,
    writers: FxHashMap<usize, Writers>,
}

/// What the program's calls have shown of a run.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    None,
    Ended,
    /// Nothing more will be learnt.
    Abandoned,
}

#[inline(always)]
pub unsafe fn execute(
    context: Context,
    queue: Handle,
    count: u32,
    lists: *const Handle,
    fence: Handle,
    call: impl FnOnce() -> u64,
) -> u64 {
    let begin = |state: &mut State, _| {
        let mut runs = Vec::new();
        // SAFETY: the driver is about to read the same array, unless it refuses the queue.
        for list in unsafe { elements(lists, if queue == Handle::NULL { 0 } else { count }) } {
            for index in 0..state.lists.get(list).map_or(0, |list| list.sites.len()) {
                let site = state.lists[list].sites[index];
                runs.extend(state.begin(context, site, [queue, fence]));
            }
        }
        Some(runs).filter(|runs| !runs.is_empty())
    };
    let runs = if is_used() { with_state(begin) } else { None };
    let result = call();
    if let Some(runs) = runs {
        with_state(|state, timing| state.submitted(timing, runs, succeeded(result)));
    }
    result
}

pub(super) fn append_immediate(
    context: Context,
    list: Handle,
    site: Site,
    call: impl FnOnce() -> u64,
) -> u64 {
    let run = with_state(|state, _| {
        let site = state.runs.add_site(site);
        state.begin(context, site, [list, Handle::NULL])
    });
    let result = call();
    with_state(|state, timing| {
        let is_in_list =
            |run: &Run, _: &Runs| if run.ended_by[0] == list { Sign::Ended } else { Sign::None };
        // Intel's driver has waited for the list's earlier work before it takes more.
        if succeeded(result) && !state.has_newer_driver {
            state.settle(is_in_list);
        }
        state.submitted(timing, run, succeeded(result));
        state.lists.get(&list)?.is_synchronous.then(|| state.settle(is_in_list))
    });
    result
}

/// `object` is a queue, an immediate list, a fence or an event.
#[inline(always)]
pub fn wait(object: Handle, call: impl FnOnce() -> u64) -> u64 {
    let covered = is_used().then(|| ACCEPTED.load(Relaxed));
    let result = call();
    if let Some(covered) = covered.filter(|_| succeeded(result)) {
        waited(object, covered);
    }
    result
}

#[inline(never)]
fn waited(object: Handle, covered: u64) {
    let has_ended = |run: &Run| run.accepted <= covered && run.ended_by.contains(&object);
    with_state(|state, _| {
        let sign = |run: &Run, _: &Runs| if has_ended(run) { Sign::Ended } else { Sign::None };
        state.runs.readings.make_due(object);
        Some(match state.runs.queues.contains_key(&object) {
            true => state.settle(sign),
            false => state.settle_among(|runs| &mut runs.pending, sign),
        })
    });
}

#[inline]
pub fn destroying_queue(queue: Handle) {
    if_used(|state| {
        state.runs.forget_queue(queue);
        Some(())
    });
}

/// Records the runs whose stamps have come.
pub(crate) fn collect(timing: &Timing) -> Harvest {
    let state = is_used().then(|| timing.npu.try_lock());
    match state {
        None => Harvest::default(),
        Some(None) => Harvest { collected: 0, has_pending: true },
        Some(Some(state)) => holding(state, |state| Harvest {
            collected: state.collect(),
            has_pending: !state.runs.pending.is_empty(),
        }),
    }
}

impl Runs {
    pub fn add_site(&mut self, site: Site) -> SiteId {
        self.next_site += 1;
        self.sites.insert(self.next_site, site);
        self.next_site
    }

    pub fn remove_site(&mut self, site: SiteId) {
        if let Some(profile) = self.sites.remove(&site).and_then(|site| site.profile) {
            self.readings.complete_now(profile.query);
            profile.release();
        }
    }

    /// Its handle may come back as another object's.
    pub fn forget_queue(&mut self, queue: Handle) {
        self.queues.remove(&queue);
        let runs = self.pending.iter_mut().chain(&mut self.parked);
        for run in runs.filter(|run| run.ended_by[0] == queue) {
            run.ended_by = [Handle::NULL; 3];
        }
    }

    fn has_to_itself(&self, output: Option<usize>) -> bool {
        output
            .and_then(|output| self.writers.get(&output))
            .is_some_and(|writers| !writers.have_overlapped)
    }

    /// Runs are asked in order, so a change goes to the oldest.
    fn take_fresh_stamps(&mut self, pair: Pair) -> Option<[DeviceTicks; 2]> {
        let (writers, [start, end]) = (self.writers.get_mut(&pair.0)?, pair.read());
        (std::mem::replace(&mut writers.last_end, end) != end).then_some([start, end])
    }

    fn retire(&mut self, run: &Run) {
        for output in run.outputs.iter().flatten() {
            if let Some(writers) = self.writers.get_mut(output) {
                writers.count -= 1;
                if writers.count == 0 {
                    self.writers.remove(output);
                }
            }
        }
        if self.sites.get(&run.site).is_some_and(|site| site.appended_by.is_none()) {
            self.remove_site(run.site);
        }
    }

    fn queue(
        &mut self,
        timing: &Timing,
        queue: Handle,
        device: DeviceId,
        kind: &str,
    ) -> &mut (QueueId, u64) {
        self.queues.entry(queue).or_insert_with(|| (timing.add_queue(device, queue, kind), 0))
    }
}

impl State {
    /// Before the driver is called, since the device may overwrite the last run's outputs at once.
    fn begin(&mut self, context: Context, id: SiteId, [queue, fence]: [Handle; 2]) -> Option<Run> {
        let site = *self.runs.sites.get(&id)?;
        let outputs = site.outputs();
        let is_worth_a_look = |output: &usize| {
            let writers = self.runs.writers.get(output);
            writers.is_some_and(|writers| {
                !writers.have_overlapped || self.runs.pending.len() <= FEW_PENDING
            })
        };
        if outputs.iter().flatten().any(is_worth_a_look) {
            self.collect();
        }
        site.profile.inspect(|profile| self.runs.readings.make_due(profile.query));
        let last_end = site.pair.map(|pair| pair.read()[1]).unwrap_or_default();
        for &output in outputs.iter().flatten() {
            let writers = self
                .runs
                .writers
                .entry(output)
                .or_insert(Writers { last_end, ..Writers::default() });
            writers.count += 1;
            writers.have_overlapped |= writers.count > 1;
        }
        let command = Command {
            label: site.label,
            submitted_by: context.call.moment(),
            ..Command::default()
        };
        // An event tells of this run only if it is not set yet, and no other run will set it.
        let event = site.signal.non_null().filter(|&event| {
            site.pair.is_none()
                && !self.runs.pending.iter().any(|run| run.ended_by[2] == event)
                // SAFETY: the driver is about to use the same event.
                && unsafe { context.next.zeEventQueryStatus(event) } == ZE_RESULT_NOT_READY
        });
        let ended_by = [queue, fence, event.unwrap_or_default()];
        let fate = Session::existing()?.timing.selector.fate(context.call, Api::Npu, site.label);
        Some(Run { site: id, command, fate, accepted: 0, ended_by, outputs })
    }

    fn submitted(
        &mut self,
        timing: &'static Timing,
        runs: impl IntoIterator<Item = Run>,
        is_accepted: bool,
    ) -> Option<()> {
        // It changes only under the lock.
        let accepted = ACCEPTED.load(Relaxed) + 1;
        ACCEPTED.store(accepted, Relaxed);
        for mut run in runs {
            let list = self.runs.sites.get(&run.site).and_then(|site| self.lists.get(&site.list));
            let Some(list) = list.filter(|_| is_accepted) else {
                self.runs.retire(&run);
                continue;
            };
            let kind = if list.is_immediate { "immediate graph list" } else { "graph queue" };
            let (id, count) = self.runs.queue(timing, run.ended_by[0], list.device, kind);
            (run.command.queue, run.command.sequence) = (*id, Command::NO_SEQUENCE);
            match run.fate {
                Fate::Timed => {
                    run.command.sequence = std::mem::replace(count, *count + 1);
                    record_device(&DeviceRecord::Submitted(run.command));
                }
                Fate::Counted => {
                    record_device(&DeviceRecord::Unsampled(run.command, Default::default()))
                }
                Fate::Omitted => {}
            }
            let is_mute = run.outputs[0].is_none() && run.ended_by[1..] == [Handle::NULL; 2];
            if is_mute {
                HAS_PARKED.store(true, Relaxed);
            }
            let runs = if is_mute { &mut self.runs.parked } else { &mut self.runs.pending };
            runs.push_back(Run { accepted, ..run });
            if runs.len() > MAX_PENDING {
                let oldest = runs.pop_front()?;
                self.finish(&oldest, Sign::Abandoned);
            }
        }
        timing.expect_work();
        Some(())
    }

    pub(super) fn collect(&mut self) -> usize {
        self.settle_among(|runs| &mut runs.pending, |_, _| Sign::None)
    }

    pub(super) fn give_up_on_list(&mut self, list: Handle) {
        let is_in_list = |run: &Run, runs: &Runs| {
            runs.sites.get(&run.site).is_some_and(|site| site.list == list)
        };
        self.settle(|run, runs| if is_in_list(run, runs) { Sign::Abandoned } else { Sign::None });
    }

    /// Returns how many runs it recorded.
    fn settle(&mut self, sign: impl Fn(&Run, &Runs) -> Sign) -> usize {
        self.settle_among(|runs| &mut runs.parked, &sign)
            + self.settle_among(|runs| &mut runs.pending, &sign)
    }

    fn settle_among(
        &mut self,
        which: impl Fn(&mut Runs) -> &mut VecDeque<Run>,
        sign: impl Fn(&Run, &Runs) -> Sign,
    ) -> usize {
        let mut runs = std::mem::take(which(&mut self.runs));
        let before = runs.len();
        runs.retain(|run| !self.finish(run, sign(run, &self.runs)));
        let recorded = before - runs.len();
        *which(&mut self.runs) = runs;
        recorded
    }

    /// Records the run, unless it may still be going.
    fn finish(&mut self, run: &Run, sign: Sign) -> bool {
        let Some(&Site { pair, profile, appended_by, .. }) = self.runs.sites.get(&run.site) else {
            return true;
        };
        let fresh = pair.and_then(|pair| self.runs.take_fresh_stamps(pair));
        if fresh.is_none() && sign == Sign::None {
            return false;
        } else if run.fate != Fate::Timed {
            self.runs.retire(run);
            return true;
        }
        let stamps = match pair {
            None => Err(UntimedReason::WouldInterfere),
            Some(_) if !self.runs.has_to_itself(run.outputs[0]) => Err(UntimedReason::Overwritten),
            Some(_) => fresh.filter(|[start, _]| start.0 != 0).ok_or(UntimedReason::NoStamps),
        };
        let (command, seen) = (run.command, clock::now());
        let has_ended = fresh.is_some() || sign == Sign::Ended;
        let ending = match stamps {
            Ok([start, end]) => DeviceRecord::Finished(Finished {
                command,
                start,
                end,
                seen,
                appended_by,
                ..Finished::default()
            }),
            Err(reason) if has_ended => {
                DeviceRecord::Bounded(Bounded { command, reason, seen, appended_by })
            }
            Err(reason) => DeviceRecord::Untimed(command, reason),
        };
        let profile = profile.filter(|_| has_ended && self.runs.has_to_itself(run.outputs[1]));
        match profile.and_then(|profile| Some((profile, self.graphs.get(&profile.graph)?))) {
            None => record_device(&ending),
            Some((profile, graph)) => {
                let (sizes, is_last) = (graph.profile_sizes.clone(), appended_by.is_none());
                if is_last {
                    self.runs.sites.remove(&run.site);
                }
                let reading = Reading { profile, sizes, command, ending, is_last };
                self.runs.readings.add(reading, run.ended_by);
            }
        }
        self.runs.retire(run);
        true
    }
}
