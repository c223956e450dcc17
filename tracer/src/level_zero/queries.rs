//! Puts a metric query around each kernel and inference, if the user asks for that.
//!
//! A *probe* is a query with an event that its end signals. It is free when only its bank holds
//! it. Each run of a list overwrites its probes, so of runs that overlap only the last is read.

mod bank;
pub mod npu;
mod probe;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use xputrace_format::LabelId;
use xputrace_format::counters::Source;

use self::bank::Bank;
pub(super) use self::probe::Probe;
use super::lists::Traits;
use super::queues::Mark;
use super::{State, lock, update, with_state};
use crate::Handle;
use crate::arrays::elements;
use crate::metrics::groups::{Measured, checked};
use crate::metrics::{GAVE_WAY, complain, complain_of_driver};
use crate::os::threads::PostponeCancellation;
use crate::timing::{Harvest, Timing};
use crate::ze::{ok, succeeded};

static ARE_ON: AtomicBool = AtomicBool::new(false);

/// A query cannot be taken out of a recorded list, and would keep the program's streamer from opening.
static SPARES_LISTS: AtomicBool = AtomicBool::new(false);

pub(crate) fn switch_on(may_program_use_metrics: bool) {
    SPARES_LISTS.fetch_or(may_program_use_metrics, Relaxed);
    ARE_ON.store(true, Relaxed);
}

#[inline(always)]
pub(super) fn are_on() -> bool {
    ARE_ON.load(Relaxed)
}

#[derive(Default)]
pub(super) struct Queries {
    /// By context and device. `None` if the driver refused.
    banks: FxHashMap<[Handle; 2], Option<Bank>>,
    /// By the probe's event.
    pending: FxHashMap<Handle, Pending>,
    have_given_way: bool,
    has_spared_list: bool,
}

/// A probe in a list. Without a label it measures nothing of use.
#[derive(Clone)]
pub(super) struct Placed {
    probe: Arc<Probe>,
    label: Option<LabelId>,
}

struct Pending {
    placed: Placed,
    runs: u32,
    /// How many of them the driver has yet to accept.
    submitting: u32,
    /// The latest on each queue.
    marks: Vec<Mark>,
}

impl State {
    #[cold]
    pub(super) fn take_probe(&mut self, traits: Traits, is_recorded: bool) -> Option<Arc<Probe>> {
        // A launch gets here, and drivers open files for metrics.
        let _cancellation = PostponeCancellation::new();
        let key @ [context, device] = [traits.engine.context, traits.engine.device];
        let (next, id) = (self.contexts.get(&context)?.next, self.devices.get(&device)?.id);
        let activate = || {
            let group = Measured::activate(next, context, (device, id), Source::Query);
            let group = group.inspect_err(|why| complain_of_driver(&missing(why))).ok()?;
            Some(Bank::new(next, group))
        };
        let queries = Some(&mut self.queries).filter(|queries| !queries.have_given_way)?;
        let bank = queries.banks.entry(key).or_insert_with(activate).as_mut()?;
        if is_recorded && SPARES_LISTS.load(Relaxed) {
            if !std::mem::replace(&mut queries.has_spared_list, true) {
                complain(&missing(
                    "ZET_ENABLE_METRICS is set, so regular lists are kept free for the program's own metrics; unset it",
                ));
            }
            return None;
        }
        bank.take_probe(key)
    }

    /// Records the probe's counters, and makes it ready for another run, if its runs have ended.
    fn settle(&mut self, event: Handle) -> Option<()> {
        let pending = self.queries.pending.get(&event)?;
        let is_finished = |mark: &Mark| mark.is_finished(&self.queues);
        // After the first of several runs the event is set, while the next writes to the query.
        (pending.runs == 1 || pending.submitting == 0 && pending.marks.iter().all(is_finished))
            .then_some(())?;
        let next = pending.placed.probe.next;
        // SAFETY: the event is ours.
        ok(unsafe { next.zeEventQueryStatus(event) })?;
        let Pending { placed: Placed { probe, label }, marks, .. } =
            self.queries.pending.remove(&event)?;
        let label = label.filter(|_| marks.len() <= 1 && !self.queries.have_given_way);
        if let Some((label, Some(bank))) = label.zip(self.queries.banks.get_mut(&probe.bank)) {
            bank.record(probe.query, label);
        }
        // SAFETY: both are ours, and no command is left to write to them.
        unsafe {
            next.zetMetricQueryReset(probe.query);
            ok(next.zeEventHostReset(event))
        }
    }

    fn settle_all(&mut self) -> usize {
        let events = Vec::from_iter(self.queries.pending.keys().copied());
        events.into_iter().filter_map(|event| self.settle(event)).count()
    }

    /// The context is about to be destroyed.
    pub(super) fn destroy_banks_in(&mut self, context: Handle) {
        self.settle_all();
        self.queries.pending.retain(|_, pending| pending.placed.probe.bank[0] != context);
        let banks = self.queries.banks.extract_if(|key, _| key[0] == context);
        banks.filter_map(|(_, bank)| bank).for_each(Bank::destroy);
    }
}

fn missing(why: &str) -> String {
    format!("some kernels have no metrics: {why}")
}

/// Only the first refusal is told of.
fn accepted(function: &str, result: u32) -> Option<()> {
    static HAS_COMPLAINED: AtomicBool = AtomicBool::new(false);
    let why = checked(function, result).err();
    why.iter()
        .filter(|_| !HAS_COMPLAINED.swap(true, Relaxed))
        .for_each(|why| complain(&missing(why)));
    why.is_none().then_some(())
}

#[inline]
pub(crate) fn collect(timing: &Timing) -> Harvest {
    let harvest = are_on().then(|| lock(timing)).flatten().map(|mut state| Harvest {
        collected: state.settle_all(),
        has_pending: !state.queries.pending.is_empty(),
    });
    harvest.unwrap_or_default()
}

/// The program turns to metrics itself. A query pool of ours would keep its streamer from opening.
pub fn give_way() {
    if are_on() {
        update(|state| {
            state.settle_all();
            if !std::mem::replace(&mut state.queries.have_given_way, true) {
                complain(GAVE_WAY);
            }
            let banks = state.queries.banks.values_mut();
            banks.filter_map(|bank| bank.take_if(|bank| bank.is_idle())).for_each(Bank::destroy);
        });
    }
}

/// Around a call that runs regular lists on `target`.
#[inline(always)]
pub unsafe fn execute(
    target: Handle,
    count: u32,
    lists: *const Handle,
    call: impl FnOnce() -> u64,
) -> u64 {
    // SAFETY: passed on.
    let events = if are_on() { unsafe { enter_runs(target, count, lists) } } else { None };
    let result = call();
    events.inspect(|events| conclude_runs(target, events, succeeded(result)));
    result
}

#[cold]
unsafe fn enter_runs(target: Handle, count: u32, lists: *const Handle) -> Option<Vec<Handle>> {
    with_state(|state, _| {
        state.queue_ids.get(&target)?;
        // SAFETY: the queue is valid, so the driver is about to read the array too.
        let lists =
            unsafe { elements(lists, count) }.iter().filter_map(|list| state.lists.get(list));
        let all = Vec::from_iter(lists.flat_map(|list| list.recording.probes.iter().cloned()));
        let enter = |placed: Placed| {
            let event = placed.probe.event;
            state.settle(event);
            let label = placed.label.filter(|_| !crate::is_paused());
            let new = Pending { placed, runs: 0, submitting: 0, marks: Vec::new() };
            let pending = state.queries.pending.entry(event).or_insert(new);
            pending.placed.label = label;
            (pending.runs, pending.submitting) = (pending.runs + 1, pending.submitting + 1);
            event
        };
        Some(all.into_iter().map(enter).collect())
    })
}

#[cold]
fn conclude_runs(target: Handle, events: &[Handle], is_accepted: bool) {
    with_state(|state, timing| {
        let mark = state.queues.get(state.queue_ids.get(&target)?)?.last_mark();
        for event in events {
            let Some(pending) = state.queries.pending.get_mut(event) else {
                continue;
            };
            pending.submitting = pending.submitting.saturating_sub(1);
            if is_accepted {
                pending.marks.retain(|earlier| earlier.queue != mark.queue);
                pending.marks.push(mark);
            } else if pending.runs > 1 {
                pending.runs -= 1;
            } else {
                state.queries.pending.remove(event);
            }
        }
        timing.expect_work();
        Some(())
    });
}
