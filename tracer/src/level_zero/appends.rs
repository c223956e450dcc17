//! Picks the event that will carry each appended command's stamps.
//!
//! | The program's event | The command signals |
//! |---|---|
//! | none | one of ours |
//! | has stamps | the program's |
//! | has none, or is in use | one of ours, and a *bridge* after it signals the program's |
//! | has none, and a bridge would stop work from overlapping | the program's, untimed |

use std::sync::Arc;

use smallvec::SmallVec;
use xputrace_format::note::Category;
use xputrace_format::settings::Api;
use xputrace_format::{LabelId, QueueId, UntimedReason};

use super::chains::Via;
use super::events::{Event, Stamping};
use super::lists::{self, Job, Step, Traits};
use super::queries::{self, Probe};
use super::saves::{Commands, Delivery, Item};
use super::submissions::Submission;
use super::twins::Operation;
use super::{State, update, with_state_quickly};
use crate::arrays::elements;
use crate::calls::Context;
use crate::control::selection::{Fate, may_time};
use crate::guard::{guarded, is_broken};
use crate::timing::{Extent, Timing};
use crate::ze::{ok, succeeded};
use crate::{Dispatch, Handle};

/// How many finished commands are collected on the spot before more events are made.
const SWEEP_FOR_EVENTS: usize = 16;

/// A call that appends one command.
pub struct Append<'a> {
    pub context: Context,
    pub list: Handle,
    pub kind: Kind,
    pub event: Handle,
    /// As the program passed them. A count with no array stands for a wait of another kind.
    pub waits: (u32, *const Handle),
    /// How to append the same to another list, once the driver has accepted it.
    pub operation: &'a dyn Fn() -> Option<Operation>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Work(Category, Extent),
    /// Work whose call takes no event, and so has no stamps.
    Hint,
    /// No work, though it may signal an event or wait for some.
    Signal,
    Reset(Handle),
}

/// What is to be done for one append.
struct Plan {
    traits: Traits,
    /// The event to pass to the driver.
    event: Handle,
    /// An event of ours to signal next, which tells when the program's can be queried.
    marker: Option<Handle>,
    /// A metric query to put around the kernel with that label.
    probe: Option<(Arc<Probe>, LabelId)>,
    steps: SmallVec<[Step; 2]>,
    destination: Destination,
}

enum Destination {
    Queue(Submission, Option<Delivery>),
    /// A regular list, or an immediate one that is being captured in a graph.
    Recording(Option<Commands>),
}

impl Append<'_> {
    /// `call` takes the event to signal. It can block, so no lock is held meanwhile.
    pub unsafe fn run(&self, call: &dyn Fn(u64) -> u64) -> u64 {
        let mut may_inject = true;
        loop {
            let Some(plan) =
                &mut with_state_quickly(|state, timing| self.plan(state, timing, may_inject))
            else {
                return lists::after_unknown(call(self.event.0 as u64));
            };
            match &mut plan.destination {
                Destination::Queue(submission, save) => submission.deliver(save.take(), self.list),
                Destination::Recording(Some(keep)) => self.append_keep(keep),
                Destination::Recording(None) => {}
            }
            plan.probe
                .take_if(|(probe, _)| probe.begin(self.list, plan.traits, self.waits).is_none());
            let result = call(plan.event.0 as u64);
            if let Some((probe, label)) = &plan.probe {
                probe.end(self.list, plan.traits, succeeded(result).then_some(*label));
            }
            match &plan.destination {
                Destination::Queue(submission, _) => submission.conclude(result),
                Destination::Recording(_) => update(|state| self.record(state, plan, result)),
            }
            if let Some(marker) = plan.marker.filter(|_| succeeded(result)) {
                guarded(|| bridge(self.context.next, self.list, plan.traits, marker));
            }
            match self.event.non_null() {
                _ if plan.event == self.event => return result,
                // Our event may be what the driver refused.
                _ if !succeeded(result) => may_inject = false,
                Some(event) => {
                    return bridge(self.context.next, self.list, plan.traits, event).into();
                }
                None => return result,
            }
        }
    }

    /// It begins after all that came before it, and ends before all that comes after.
    fn is_full_barrier(&self) -> bool {
        matches!(self.kind, Kind::Work(Category::Barrier, _)) && self.waits.0 == 0
    }

    /// The list must be one that we know: the driver is then about to read the array too.
    fn wait_list(&self) -> &[Handle] {
        // SAFETY: as above.
        unsafe { elements(self.waits.1, self.waits.0) }
    }

    #[inline]
    fn plan(&self, state: &mut State, timing: &'static Timing, may_inject: bool) -> Option<Plan> {
        let list = state.lists.get_mut(&self.list).filter(|_| !is_broken())?;
        let (traits, engine) = (list.traits, list.saving_engine().filter(|_| may_inject));
        state.graphs.follow(self.list, self.event, self.wait_list());
        let queue = list.queue.filter(|_| !state.graphs.is_capturing(self.list));
        let recording = state.graphs.recording(self.list).unwrap_or(&mut list.recording);
        let is_barrier = self.is_full_barrier();
        let was_drained = std::mem::replace(&mut recording.is_drained, is_barrier);
        recording.has_waits |= self.waits.0 > 0;
        // A command that is to be changed later must stay one command.
        let (may_wait, may_add) = (recording.has_waits, recording.next_id.is_none());
        let is_ordered = traits.is_in_order || is_barrier || was_drained;
        // A copy engine does one thing at a time.
        let can_bridge = may_add && (traits.is_in_order || is_barrier || !traits.computes);

        for event in self.wait_list() {
            state.events.entry(*event).and_modify(|event| event.awaited_by = self.list);
        }
        // Intel's GPU driver may make any event on an in-order immediate list a counter-based one.
        let converts = traits.is_in_order && queue.is_some();
        let is_asked =
            |it: &Event| it.stamping == Stamping::Asked && (converts || it.is_counter_based);
        let may_block = matches!(self.kind, Kind::Work(..))
            && self
                .event
                .non_null()
                .and_then(|event| state.events.get(&event))
                .is_some_and(is_asked);

        let (mut event, mut steps, mut probe) = (self.event, SmallVec::new(), None);
        let job = |label, size| Job {
            label,
            size,
            appended_by: self.context.call.moment(),
            follows_all: is_barrier || converts,
            may_block,
            is_bridged: false,
        };
        let (mut fate, mut is_wanted) = (None, true);
        let named = |category| timing.command_label(self.context, category);
        match self.kind {
            Kind::Work(category, extent) => {
                // SAFETY: the list is one that we know.
                let (kernel, size) = unsafe { state.measure(extent) };
                let (label, selector) =
                    (kernel.unwrap_or_else(|| named(category)), &timing.selector);
                // A list may run after a pause, so it is made the same way during one.
                fate = queue.map(|_| selector.fate(self.context.call, Api::LevelZero, label));
                is_wanted = fate.map_or_else(
                    || !selector.is_never_timed(Api::LevelZero, label),
                    |fate| fate == Fate::Timed,
                );
                if queries::are_on()
                    && is_wanted
                    && may_add
                    && may_inject
                    && !state.graphs.is_capturing(self.list)
                {
                    probe = kernel.and_then(|label| {
                        Some((state.take_probe(traits, queue.is_none())?, label))
                    });
                }
                // The program's event has to come after a query, which orders the list anyway.
                let (can_bridge, prefers_own) =
                    (can_bridge || probe.is_some(), converts || probe.is_some());
                let needs_own = if is_wanted {
                    state.needs_own_event(self, traits, can_bridge, prefers_own)
                } else {
                    Ok(false)
                };
                let source = needs_own.and_then(|needs_own| {
                    let own = (needs_own && may_inject).then(|| state.own_event(traits, queue));
                    let source = own.flatten().or_else(|| state.has_stamps(event).then_some(event));
                    source.ok_or(UntimedReason::NoStamps)
                });
                event = source.unwrap_or(event);
                // The program may reset a regular list as soon as its event is set.
                probe.take_if(|_| queue.is_none() && self.event.non_null() == Some(event));
                let is_bridged = kernel.is_some() && ![event, Handle::NULL].contains(&self.event);
                if is_bridged {
                    state.events.entry(self.event).and_modify(|event| event.bridged_on = queue);
                }
                let job = job(label, size);
                steps.push(Step::Work(Job { is_bridged, ..job }, source));
            }
            Kind::Hint => {
                let job = job(named(Category::Other), Default::default());
                steps.push(Step::Work(job, Err(UntimedReason::NoStamps)));
            }
            Kind::Reset(event) if state.has_stamps(event) => {
                let known = state.events.get_mut(&event)?;
                known.is_contended = true;
                let is_awaited = std::mem::take(&mut known.awaited_by) == self.list;
                steps.push(Step::Reset { event, may_wait, is_awaited });
            }
            Kind::Reset(_) | Kind::Signal => {}
        }
        let carries_stamps =
            matches!(steps.first(), Some(&Step::Work(_, Ok(it))) if it == self.event);
        if !carries_stamps && state.has_stamps(self.event) {
            steps.push(Step::Signal(self.event));
        }

        let needs_marker = is_wanted && may_block && converts && may_inject && traits.can_stamp;
        let marker = needs_marker.then(|| state.own_event(traits, queue)).flatten();
        let destination = match queue {
            Some(queue) => {
                let mut submission = state.begin(self.context, timing, queue)?;
                submission.fate = fate;
                let save = state.enter(&mut submission, &steps, Via::Append { is_ordered }, engine);
                marker.and_then(|marker| state.add_marker(&mut submission, marker));
                Destination::Queue(submission, save)
            }
            None => {
                let last = steps
                    .last()
                    .filter(|_| may_add && engine.is_some() && may_time(Api::LevelZero));
                let erased =
                    last.and_then(|step| state.recording(self.list)?.to_keep(step, is_ordered));
                Destination::Recording(erased.and_then(|event| state.new_keep(traits, event)))
            }
        };
        Some(Plan { traits, event, marker, probe, steps, destination })
    }

    fn append_keep(&self, keep: &Commands) {
        let step = Step::Keep { event: keep.items[0].event, copied: keep.ready };
        let appended = guarded(|| keep.append(self.context.next, self.list)).flatten();
        update(|state| match state.recording(self.list).filter(|_| appended.is_some()) {
            Some(recording) => recording.add(step),
            None => state.release_events(&[step]),
        });
    }

    fn record(&self, state: &mut State, plan: &Plan, result: u64) {
        let Some(recording) = state.recording(self.list).filter(|_| succeeded(result)) else {
            return state.release_events(&plan.steps);
        };
        plan.steps.iter().for_each(|&step| recording.add(step));
        if !plan.traits.computes {
            let (own, waits) = (plan.event != self.event, self.wait_list());
            state.note_for_twins(
                self.list,
                (self.operation)(),
                own.then_some(plan.event),
                self.event,
                waits,
            );
        }
    }
}

/// Signals the program's event once the command that has just been appended is done.
pub(super) fn bridge(next: &Dispatch, list: Handle, traits: Traits, event: Handle) -> u32 {
    // SAFETY: the driver has just accepted the list, and the event is one that we know.
    unsafe {
        if traits.is_in_order && ok(next.zeCommandListAppendSignalEvent(list, event)).is_some() {
            return ze_sys::ZE_RESULT_SUCCESS;
        }
        next.zeCommandListAppendBarrier(list, event, 0, std::ptr::null())
    }
}

impl State {
    /// An error if no event can get the command's stamps.
    #[inline]
    fn needs_own_event(
        &mut self,
        append: &Append,
        traits: Traits,
        can_bridge: bool,
        prefers_own: bool,
    ) -> Result<bool, UntimedReason> {
        if !traits.can_stamp {
            return Err(UntimedReason::NoStamps);
        }
        let Some(event) = append.event.non_null() else {
            return Ok(true);
        };
        match self.events.get(&event).map(|event| event.stamping) {
            Some(Stamping::None) if can_bridge => Ok(true),
            Some(Stamping::Added) => Ok(can_bridge
                && (prefers_own || !traits.computes || self.is_contended(append.list, event))),
            Some(Stamping::Asked) => Ok(false),
            _ => Err(UntimedReason::WouldInterfere),
        }
    }

    /// Whether stamps in this event are apt to be erased before they are read. A bridge is cheaper
    /// than saving them each time.
    fn is_contended(&mut self, list: Handle, handle: Handle) -> bool {
        let is_in_use = match self.recording(list).map(|it| it.signalled.contains_key(&handle)) {
            Some(true) => true,
            _ => self.unread_signal(handle).is_some(),
        };
        self.events.get_mut(&handle).is_some_and(|event| {
            event.forget_finished(&self.queues);
            event.is_contended |= is_in_use || !event.unsure.is_empty();
            event.is_contended
        })
    }

    /// For one command on `queue`, or else for a recording.
    #[inline]
    pub(super) fn own_event(&mut self, traits: Traits, queue: Option<QueueId>) -> Option<Handle> {
        let context = traits.engine.context;
        let mut supplies = self.contexts.get_mut(&context)?;
        // Reusing a few events is far cheaper than making thousands for the collector to find.
        if let Some(queue) = queue.filter(|_| supplies.is_out_of_events()) {
            self.sweep(queue, SWEEP_FOR_EVENTS);
            supplies = self.contexts.get_mut(&context)?;
        }
        let event = supplies.take_event()?;
        if queue.is_none() {
            self.events.insert(event, Event::new(context, Stamping::Own { lists: 1 }));
        }
        Some(event)
    }

    /// Commands that copy an event's stamps within a list.
    fn new_keep(&mut self, traits: Traits, event: Handle) -> Option<Commands> {
        let slots = self.contexts.get_mut(&traits.engine.context)?.take_slots(1)?;
        let ready = self.own_event(traits, None)?;
        self.events.get_mut(&ready)?.copy = Some(slots);
        Some(Commands { items: vec![Item { event, from: None, reset: false }], slots, ready })
    }
}
