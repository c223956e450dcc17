//! Picks the event that will carry each appended command's stamps.
//!
//! | The program's event | The command signals |
//! |---|---|
//! | none | one of ours |
//! | has stamps | the program's |
//! | has none, or is in use, on an in-order list | one of ours, and then a signal of the program's follows |
//! | has none, on another list | the program's, untimed: following it would take a wait |

use xputrace_format::UntimedReason;
use xputrace_format::note::Category;

use super::events::{Event, Stamping};
use super::lists::{Job, List, Recording, Step};
use super::saves::{Commands, Item};
use super::submissions::{Order, Submission};
use super::{State, slice, succeeded, update, with_state};
use crate::Handle;
use crate::calls::Context;
use crate::guard::{guarded, is_broken};
use crate::timing::Extent;

/// How many finished commands are collected on the spot before more events are made.
const SWEEP_FOR_EVENTS: usize = 16;

/// A wait list as the program passed it. A count with no array stands for a wait of another kind.
#[derive(Clone, Copy)]
pub struct Waits(pub u32, pub *const Handle);

impl Waits {
    pub const NONE: Self = Self(0, std::ptr::null());
    pub const OTHER: Self = Self(1, std::ptr::null());
}

/// What is to be done for one append.
struct Plan {
    /// The event to pass to the driver.
    event: Handle,
    /// The program's event, if it is to be signalled by a command of its own.
    then_signal: Option<Handle>,
    destination: Destination,
}

enum Destination {
    Immediate(Submission),
    /// A regular list, or an immediate one that is being captured in a graph.
    Recording {
        keep: Option<(Step, Commands)>,
        step: Option<Step>,
    },
}

/// `call` takes the event to signal.
#[inline]
pub unsafe fn work(
    context: Context,
    list: Handle,
    event: Handle,
    waits: Waits,
    category: Category,
    extent: Extent,
    call: impl Fn(u64) -> u64,
) -> u64 {
    append(context, list, event, waits, &call, |state, timing, traits| {
        // SAFETY: the list is one that we know.
        let (label, size) = unsafe { state.measure(extent) };
        let label = label.unwrap_or_else(|| timing.command_label(context, category));
        let job = Job { label, size, appended_by: context.call.moment() };
        let (source, then_signal) = state.choose_event(context, traits, event);
        Some((Step::Work(job, source), then_signal))
    })
}

/// For a command that is not timed, but may signal an event or wait for some.
pub unsafe fn signal(
    context: Context,
    list: Handle,
    event: Handle,
    waits: Waits,
    call: impl Fn() -> u64,
) -> u64 {
    append(context, list, event, waits, &|_| call(), |state, _, _| {
        state.has_stamps(event).then_some((Step::Signal(event), None))
    })
}

pub fn reset(context: Context, list: Handle, event: Handle, call: impl Fn() -> u64) -> u64 {
    append(context, list, Handle::NULL, Waits::NONE, &|_| call(), |state, _, _| {
        state.has_stamps(event).then_some((Step::Reset(event), None))
    })
}

/// What an append needs to know of its list.
#[derive(Clone, Copy)]
struct Traits {
    handle: Handle,
    context: Handle,
    can_stamp: bool,
    can_save: bool,
    is_in_order: bool,
    /// The next command will be changed later, so it must stay one command.
    is_mutable: bool,
    /// `None` if commands are being recorded.
    queue: Option<xputrace_format::QueueId>,
}

#[inline(always)]
fn append(
    context: Context,
    list: Handle,
    event: Handle,
    waits: Waits,
    call: &dyn Fn(u64) -> u64,
    make_step: impl FnOnce(&mut State, &crate::timing::Timing, Traits) -> Option<(Step, Option<Handle>)>,
) -> u64 {
    let plan = with_state(|state, timing| {
        state.lists.get(&list)?;
        // SAFETY: the list is valid, so the driver is about to read the array too.
        state.graphs.follow(list, event, unsafe { slice(waits.1, waits.0) });
        let traits = state.traits(list).filter(|_| !is_broken())?;
        let (step, then_signal) = make_step(state, timing, traits).unzip();
        let to_signal = if let Some(Step::Work(_, Ok(source))) = step { source } else { event };
        let then_signal = then_signal.flatten();
        let destination = match traits.queue {
            Some(queue) => {
                let order =
                    Order::of_append(traits.is_in_order, matches!(step, Some(Step::Reset(_))));
                let bridged =
                    then_signal.filter(|&event| state.has_stamps(event)).map(Step::Signal);
                Destination::Immediate(state.submit_append(
                    context,
                    timing,
                    queue,
                    list,
                    order,
                    [step, bridged],
                )?)
            }
            None => Destination::Recording {
                keep: step.and_then(|step| state.keep_before(context, traits, step)),
                step,
            },
        };
        Some(Plan { event: to_signal, then_signal, destination })
    });
    match plan {
        Some(plan) => carry_out(context, list, event, waits.0, plan, call),
        None => {
            let result = call(event.0 as u64);
            with_state(|state, _| {
                (succeeded(result) && !is_broken()).then(|| state.note_unknown_list())
            });
            result
        }
    }
}

/// Appending can block, on a synchronous list for one, so this holds no lock meanwhile.
#[inline(always)]
fn carry_out(
    context: Context,
    list: Handle,
    event: Handle,
    waits: u32,
    mut plan: Plan,
    call: &dyn Fn(u64) -> u64,
) -> u64 {
    let next = context.next;
    match &mut plan.destination {
        Destination::Immediate(submission) => submission.deliver_saves(next, list),
        Destination::Recording { keep, .. } => {
            if let Some((step, commands)) = keep.take() {
                let is_appended =
                    guarded(|| commands.append(next, list, false)).flatten().is_some();
                update(|state| {
                    if !is_appended || state.record(list, step).is_none() {
                        state.release_events(&[step]);
                    }
                });
            }
        }
    }

    let mut result = call(plan.event.0 as u64);
    let is_as_planned = succeeded(result);
    if !is_as_planned && plan.event != event {
        // Our event may be what the driver refused.
        result = call(event.0 as u64);
    } else if let Some(event) = plan.then_signal.filter(|_| is_as_planned) {
        // SAFETY: the driver has just accepted the list, and the event is one that we know.
        result = unsafe { next.zeCommandListAppendSignalEvent(list, event) }.into();
    }

    match plan.destination {
        Destination::Immediate(submission) if is_as_planned => submission.confirm(),
        Destination::Immediate(submission) => submission.withdraw(succeeded(result)),
        Destination::Recording { step, .. } => {
            with_state(|state, _| {
                let step = match step {
                    Some(refused) if !is_as_planned => {
                        state.release_events(&[refused]);
                        let Step::Work(job, _) = refused else {
                            return None;
                        };
                        Some(Step::Work(job, Err(UntimedReason::NoStamps)))
                    }
                    step => step,
                };
                state.recording(list).filter(|_| succeeded(result))?.has_waits |= waits > 0;
                let is_elsewhere = plan.event != event && state.has_stamps(event);
                [step, is_elsewhere.then_some(Step::Signal(event))]
                    .into_iter()
                    .flatten()
                    .try_for_each(|step| state.record(list, step))
            });
        }
    }
    result
}

impl State {
    #[inline]
    fn traits(&self, handle: Handle) -> Option<Traits> {
        let &List { engine, can_stamp, can_save, is_in_order, queue, ref recording } =
            self.lists.get(&handle)?;
        let queue = queue.filter(|_| !self.graphs.is_capturing(handle));
        Some(Traits {
            handle,
            context: engine.context,
            can_stamp,
            can_save,
            is_in_order,
            is_mutable: recording.next_id.is_some(),
            queue,
        })
    }

    pub(super) fn has_stamps(&self, event: Handle) -> bool {
        self.events.get(&event).is_some_and(|event| event.stamping != Stamping::None)
    }

    /// Where a list's appends are being recorded.
    pub(super) fn recording(&mut self, list: Handle) -> Option<&mut Recording> {
        self.graphs.recording(list).or(self.lists.get_mut(&list).map(|list| &mut list.recording))
    }

    pub(super) fn record(&mut self, list: Handle, step: Step) -> Option<()> {
        let recording = self.recording(list)?;
        match step {
            Step::Work(_, Ok(event)) | Step::Signal(event) => _ = recording.signalled.insert(event),
            Step::Reset(event) => _ = recording.signalled.remove(&event),
            _ => {}
        }
        if let Step::Work(..) = step {
            recording.ids.extend(recording.next_id.take().map(|id| (id, recording.steps.len())));
        }
        recording.steps.push(step);
        Some(())
    }

    /// The event that gets the stamps, and the program's if that is then to be signalled apart.
    #[inline]
    fn choose_event(
        &mut self,
        context: Context,
        list: Traits,
        event: Handle,
    ) -> (Result<Handle, UntimedReason>, Option<Handle>) {
        let stamping = self.events.get(&event).map(|event| event.stamping);
        let can_follow = list.is_in_order && !list.is_mutable;
        let needs_own = match stamping {
            _ if !list.can_stamp => return (Err(UntimedReason::NoStamps), None),
            _ if event == Handle::NULL => true,
            Some(Stamping::None) if can_follow => true,
            Some(Stamping::Added) => can_follow && self.is_in_use(list, event),
            Some(Stamping::Asked) => false,
            _ => return (Err(UntimedReason::WouldInterfere), None),
        };
        match needs_own.then(|| self.own_event(context, list)) {
            None => (Ok(event), None),
            Some(Some(own)) => (Ok(own), event.non_null()),
            Some(None) if stamping == Some(Stamping::Added) => (Ok(event), None),
            Some(None) => (Err(UntimedReason::NoStamps), None),
        }
    }

    /// Whether stamps in this event could be erased before they are read, with no way to copy them.
    fn is_in_use(&mut self, list: Traits, event: Handle) -> bool {
        match list.queue {
            _ if !list.can_save => true,
            Some(_) => self.unread_signal(event).is_some() || self.is_unsure(event),
            None => self
                .recording(list.handle)
                .is_some_and(|recording| recording.signalled.contains(&event)),
        }
    }

    #[inline]
    fn own_event(&mut self, context: Context, list: Traits) -> Option<Handle> {
        let mut supplies = self.contexts.get_mut(&list.context)?;
        // Reusing a few events is far cheaper than making thousands for the collector to find.
        if let Some(queue) =
            list.queue.filter(|_| supplies.free_events.is_empty() && supplies.has_many_events())
        {
            self.sweep(queue, SWEEP_FOR_EVENTS);
            supplies = self.supplies(context.next, list.context);
        }
        let event = supplies.take_event()?;
        if list.queue.is_none() {
            self.events.insert(event, Event::new(list.context, Stamping::Own { lists: 1 }));
        }
        Some(event)
    }

    /// Commands that copy an event's stamps within the list, where `step` would erase them before
    /// anything that runs ahead of the list could.
    fn keep_before(
        &mut self,
        context: Context,
        list: Traits,
        step: Step,
    ) -> Option<(Step, Commands)> {
        let recording =
            self.recording(list.handle).filter(|_| list.can_save && !list.is_mutable)?;
        let event = match step {
            Step::Reset(event) if recording.has_waits || recording.signalled.contains(&event) => {
                event
            }
            Step::Work(_, Ok(event)) | Step::Signal(event)
                if list.is_in_order && recording.signalled.contains(&event) =>
            {
                event
            }
            _ => return None,
        };
        let slots = self.contexts.get_mut(&list.context)?.take_slots(1)?;
        let copied = self.own_event(context, list)?;
        self.events.get_mut(&copied)?.copy = Some(slots);
        let items = vec![Item { event, from: None, reset: false }];
        Some((Step::Keep { event, copied }, Commands { items, slots, ready: copied }))
    }
}
