//! Puts a metric query around each kernel and inference, if the user asks for that.
//!
//! A *probe* is a query with an event that its end signals. It is free when only its bank holds
//! it. Each run of a list overwrites its probes, so of runs that overlap only the last is read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use xputrace_format::LabelId;
use xputrace_format::counters::{Row, Sample, Source};
use xputrace_format::settings::Api;
use ze_sys::*;

use super::appends::bridge;
use super::lists::Traits;
use super::queues::Mark;
use super::{State, lock, make, ok, slice, succeeded, update, with_state};
use crate::guard::guarded;
use crate::metrics::groups::{Measured, checked};
use crate::metrics::{GAVE_WAY, complain, complain_of_driver};
use crate::os::clock;
use crate::recorder::record_counters;
use crate::session::Session;
use crate::timing::{Harvest, Timing};
use crate::{Dispatch, Handle, npu};

const POOL_PROBES: u32 = 256;
/// Beyond this many probes in use on a device, kernels go unmeasured.
const MAX_PROBES: usize = 1 << 14;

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

struct Bank {
    next: &'static Dispatch,
    group: Measured,
    /// Of queries, and of events.
    pools: Vec<[Handle; 2]>,
    probes: Vec<Arc<Probe>>,
    /// Where the search for a free probe goes on.
    cursor: usize,
    is_full: bool,
}

pub(super) struct Probe {
    next: &'static Dispatch,
    bank: [Handle; 2],
    query: Handle,
    event: Handle,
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

impl Probe {
    /// The list is one that we know, and the events are the program's for its next command.
    pub fn begin(
        &self,
        list: Handle,
        traits: Traits,
        (count, waits): (u32, *const Handle),
    ) -> Option<()> {
        // SAFETY: as above.
        guarded(|| unsafe {
            // The command waits for the same, and that time is not to be counted.
            if count > 0 {
                ok(self.next.zeCommandListAppendWaitOnEvents(list, count, waits))?;
            }
            self.drain(list, traits)?;
            let result = self.next.zetCommandListAppendMetricQueryBegin(list, self.query);
            accepted("zetCommandListAppendMetricQueryBegin", result)
        })?
    }

    pub fn end(self: &Arc<Self>, list: Handle, traits: Traits, label: Option<LabelId>) {
        let has_ended = guarded(|| {
            self.drain(list, traits);
            // The validation layer of loader 1.8 refuses a null array, though it is empty.
            let (next, no_waits) = (self.next, &raw const self.event);
            // SAFETY: the driver has just accepted the list, and the rest is ours.
            let result = unsafe {
                next.zetCommandListAppendMetricQueryEnd(list, self.query, self.event, 0, no_waits)
            };
            accepted("zetCommandListAppendMetricQueryEnd", result).or_else(|| {
                // The probe would otherwise never be free again.
                bridge(next, list, traits, self.event);
                None
            })
        });
        let placed = Placed { probe: self.clone(), label: has_ended.flatten().and(label) };
        with_state(|state, timing| {
            match state.lists.get_mut(&list)? {
                list if list.queue.is_none() => list.recording.probes.push(placed),
                _ => {
                    let pending = Pending { placed, runs: 1, submitting: 0, marks: Vec::new() };
                    state.queries.pending.insert(self.event, pending);
                    timing.expect_work();
                }
            }
            Some(())
        });
    }

    /// Counters are the whole device's, so nothing else of this list may run beside the command.
    fn drain(&self, list: Handle, traits: Traits) -> Option<()> {
        if traits.is_in_order && traits.can_stamp {
            return Some(());
        }
        // SAFETY: the list is one that we know.
        ok(unsafe { self.next.zeCommandListAppendBarrier(list, Handle::NULL, 0, std::ptr::null()) })
    }
}

impl State {
    #[cold]
    pub(super) fn take_probe(&mut self, traits: Traits, is_recorded: bool) -> Option<Arc<Probe>> {
        let key @ [context, device] = [traits.engine.context, traits.engine.device];
        let (next, id) = (self.contexts.get(&context)?.next, self.devices.get(&device)?.id);
        let activate = || {
            let group = Measured::activate(next, context, (device, id), Source::Query);
            let group = group.inspect_err(|why| complain_of_driver(&missing(why))).ok()?;
            Some(Bank {
                next,
                group,
                pools: Vec::new(),
                probes: Vec::new(),
                cursor: 0,
                is_full: false,
            })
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
        bank.free_probe().or_else(|| {
            (!bank.is_full && bank.probes.len() < MAX_PROBES).then_some(())?;
            if let Err(why) = bank.add_pool(key) {
                bank.is_full = true;
                complain_of_driver(&missing(&why));
            }
            bank.free_probe()
        })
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

impl Bank {
    fn free_probe(&mut self) -> Option<Arc<Probe>> {
        let mut places = (self.cursor..self.probes.len()).chain(0..self.cursor);
        self.cursor = places.find(|&place| Arc::strong_count(&self.probes[place]) == 1)?;
        Some(self.probes[self.cursor].clone())
    }

    fn add_pool(&mut self, bank @ [context, device]: [Handle; 2]) -> Result<(), String> {
        let (next, count, mut pools) = (self.next, POOL_PROBES, [Handle::NULL; 2]);
        let of_queries = zet_metric_query_pool_desc_t {
            stype: ZET_STRUCTURE_TYPE_METRIC_QUERY_POOL_DESC,
            type_: ZET_METRIC_QUERY_POOL_TYPE_PERFORMANCE,
            count,
            ..Default::default()
        };
        // SAFETY: the program has a list on this context and device, and the rest is ours.
        unsafe {
            let desc = (&raw const of_queries).cast();
            let result = next.zetMetricQueryPoolCreate(
                context,
                device,
                self.group.handle,
                desc,
                &mut pools[0],
            );
            checked("zetMetricQueryPoolCreate", result)?;
            pools[1] = super::contexts::new_pool(next, context, 0, count).unwrap_or_default();
            self.pools.push(pools);
            for index in 0..count {
                let query = make(|out| next.zetMetricQueryCreate(pools[0], index, out));
                let query = query.ok_or("zetMetricQueryCreate failed")?;
                let event = pools[1]
                    .non_null()
                    .and_then(|pool| super::contexts::event_in(next, pool, index));
                let Some(event) = event else {
                    next.zetMetricQueryDestroy(query);
                    return Err("no event can be made".into());
                };
                self.probes.push(Arc::new(Probe { next, bank, query, event }));
            }
        }
        Ok(())
    }

    /// A launch that gets no row is counted as unmeasured by the reader.
    fn record(&mut self, query: Handle, label: LabelId) -> Option<()> {
        let mut size = 0;
        // SAFETY: the query is ours and has ended, and the buffer has room for `size`.
        let raw = unsafe {
            let result = self.next.zetMetricQueryGetData(query, &mut size, std::ptr::null_mut());
            accepted("zetMetricQueryGetData", result)?;
            let mut raw = vec![0_u8; size as usize];
            ok(self.next.zetMetricQueryGetData(query, &mut size, raw.as_mut_ptr().cast()))?;
            raw.truncate(size as usize);
            raw
        };
        let (tiles, _) = self.group.decode(&raw).ok().filter(|(_, has_gaps)| !has_gaps)?;
        let end = clock::coarse_now();
        for (set, reports) in tiles {
            for values in reports {
                record_counters(&Row::Sample(Sample {
                    set,
                    label,
                    end,
                    values,
                    ..Sample::default()
                }));
            }
        }
        Some(())
    }

    fn destroy(self) {
        // SAFETY: all of these are ours, and each goes before what it was made from.
        unsafe {
            for probe in &self.probes {
                self.next.zetMetricQueryDestroy(probe.query);
                self.next.zeEventDestroy(probe.event);
            }
            for &[queries, events] in &self.pools {
                self.next.zetMetricQueryPoolDestroy(queries);
                events.non_null().map(|events| self.next.zeEventPoolDestroy(events));
            }
        }
    }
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
            let is_idle = |bank: &mut Bank| bank.probes.iter().all(|it| Arc::strong_count(it) == 1);
            let banks = state.queries.banks.values_mut();
            banks.filter_map(|bank| bank.take_if(is_idle)).for_each(Bank::destroy);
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
        let lists = unsafe { slice(lists, count) }.iter().filter_map(|list| state.lists.get(list));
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

/// A regular list of an NPU. On an immediate one each append waits for the one before, so the end
/// of a query would block the caller.
fn graph_list(state: &State, list: Handle) -> Option<Traits> {
    state
        .lists
        .get(&list)
        .filter(|it| it.queue.is_none() && !it.traits.can_stamp)
        .map(|it| it.traits)
}

/// An NPU's mutable command has its index as its id, so its query has to begin before that is taken.
pub fn taking_id(list: Handle) {
    if are_on() {
        with_state(|state, _| {
            let traits = graph_list(state, list)?;
            state.recording(list)?.early_probe.is_none().then_some(())?;
            let probe = state.take_probe(traits, true)?;
            probe.begin(list, traits, (0, std::ptr::null()))?;
            let recording = state.recording(list)?;
            (recording.early_probe, recording.is_drained) = (Some(probe), true);
            Some(())
        });
    }
}

/// Ends a query that no graph has followed.
pub fn closing(list: Handle) {
    let take = |state: &mut State, _| {
        graph_list(state, list).zip(state.recording(list)?.early_probe.take())
    };
    if let Some((traits, probe)) = are_on().then(|| with_state(take)).flatten() {
        probe.end(list, traits, None);
    }
}

/// Around the append of an inference. `call` takes the event to signal.
pub fn inference(
    list: Handle,
    graph: Handle,
    event: Handle,
    waits: (u32, *const Handle),
    call: impl Fn(u64) -> u64,
) -> u64 {
    let begin = |state: &mut State, _| {
        let traits = graph_list(state, list)?;
        let recording = state.recording(list)?;
        let has_id = recording.next_id.take().is_some();
        // An early query is no use if another command or a wait lies within it.
        let is_alone = std::mem::take(&mut recording.is_drained) && waits.0 == 0;
        if let Some(probe) = recording.early_probe.take() {
            return Some((probe, traits, is_alone));
        }
        let probe = (!has_id).then(|| state.take_probe(traits, true))??;
        probe.begin(list, traits, waits).map(|()| (probe, traits, true))
    };
    let Some((probe, traits, is_alone)) = are_on().then(|| with_state(begin)).flatten() else {
        return call(event.0 as u64);
    };
    let result = call(0);
    let is_wanted = |&label: &LabelId| {
        Session::existing().is_some_and(|it| !it.timing.selector.is_never_timed(Api::Npu, label))
    };
    let label = npu::graphs::label(graph).filter(|_| is_alone && succeeded(result));
    probe.end(list, traits, label.filter(is_wanted));
    // The program's event comes last, since it may destroy the list as soon as that is set.
    match event.non_null().filter(|_| succeeded(result)) {
        Some(event) => {
            bridge(probe.next, list, Traits { is_in_order: true, ..traits }, event).into()
        }
        None => result,
    }
}
