//! Makes queues with profiling, and collects the times of their commands.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use opencl_sys::*;
use xputrace_format::settings::Api;
use xputrace_format::{
    Command, DeviceRecord, DeviceTicks, Finished, HostTicks, QueueId, Stages, UntimedReason, Work,
};

use super::{State, ask, devices};
use crate::calls::Context;
use crate::capture::read_properties;
use crate::control::selection::may_time;
use crate::guard::guarded;
use crate::os::clock;
use crate::recorder::record_device;
use crate::session::Session;
use crate::sync::Lock;
use crate::timing::{self, Effort, Harvest, Timing};
use crate::{Dispatch, Handle};

pub(crate) struct Queue {
    pub id: QueueId,
    pub device: xputrace_format::DeviceId,
    pub next: &'static Dispatch,
    /// Profiling is on only because we asked for it.
    pub hides_profiling: AtomicBool,
    /// The program's own property list with its final zero, where we passed another.
    pub original_list: Option<Vec<u64>>,
    /// Held only for a moment, and never across a call to the driver.
    pub incoming: Lock<Incoming>,
    /// Commands that have been taken from `incoming`. Its holder may be in the driver.
    backlog: Lock<VecDeque<Pending>>,
}

#[derive(Default)]
pub(crate) struct Incoming {
    pub sequence: u64,
    pub commands: VecDeque<Pending>,
    /// Whether the queue is in [`State::busy`].
    pub is_listed: bool,
}

/// A command whose event we hold one reference to.
pub(crate) struct Pending {
    pub event: Handle,
    pub command: Command,
    pub work: Work,
    pub call_end: HostTicks,
}

pub fn create(
    context: Context,
    device: Handle,
    properties: u64,
    call: impl Fn(u64) -> (u64, u32),
) -> u64 {
    let added = (properties & CL_QUEUE_PROFILING_ENABLE == 0)
        .then_some(properties | CL_QUEUE_PROFILING_ENABLE);
    create_either(context, device, properties, added, None, call)
}

pub fn create_with_list(
    context: Context,
    device: Handle,
    list: *const u64,
    call: impl Fn(u64) -> (u64, u32),
) -> u64 {
    let lists = guarded(|| {
        let mut original = if list.is_null() { Vec::new() } else { read_properties(list as u64)? };
        let edited = with_profiling(&original)?;
        original.extend((!list.is_null()).then_some(0));
        Some((original, edited))
    });
    let (original, edited) = lists.flatten().unzip();
    let added = edited.as_ref().map(|edited| edited.as_ptr() as u64);
    create_either(context, device, list as u64, added, original, call)
}

/// `None` if the list asks for profiling already, or is for a queue that only kernels can use.
fn with_profiling(list: &[u64]) -> Option<Vec<u64>> {
    let mut edited = list.to_vec();
    let key = u64::from(CL_QUEUE_PROPERTIES);
    match edited.chunks_exact_mut(2).find(|pair| pair[0] == key) {
        Some(pair) if pair[1] & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE) != 0 => {
            return None;
        }
        Some(pair) => pair[1] |= CL_QUEUE_PROFILING_ENABLE,
        None => edited.extend([key, CL_QUEUE_PROFILING_ENABLE]),
    }
    edited.push(0);
    Some(edited)
}

fn create_either(
    context: Context,
    device: Handle,
    original: u64,
    added: Option<u64>,
    original_list: Option<Vec<u64>>,
    call: impl Fn(u64) -> (u64, u32),
) -> u64 {
    let Some(timing) = Session::recording().map(|session| &session.timing) else {
        return call(original).0;
    };
    let may_be_our_fault =
        |status: u32| matches!(status as i32, CL_INVALID_VALUE | CL_INVALID_QUEUE_PROPERTIES);
    let added = added.filter(|_| may_time(Api::OpenCl));
    let attempt = added.map(&call).filter(|&(_, status)| !may_be_our_fault(status));
    let (queue, status) = attempt.unwrap_or_else(|| call(original));
    if status == 0 {
        let (hides, handle) = (attempt.is_some(), Handle(queue as usize));
        guarded(|| {
            add(timing, context.next, device, handle, hides, original_list.filter(|_| hides))
        });
    }
    queue
}

fn add(
    timing: &Timing,
    next: &'static Dispatch,
    device: Handle,
    handle: Handle,
    hides_profiling: bool,
    original_list: Option<Vec<u64>>,
) -> Arc<Queue> {
    let device = devices::id_of(timing, next, device);
    let queue = Arc::new(Queue {
        id: timing.add_queue(device, handle, "queue"),
        device,
        next,
        hides_profiling: hides_profiling.into(),
        original_list,
        incoming: Lock::default(),
        backlog: Lock::default(),
    });
    timing.opencl.has_hidden_profiling.fetch_or(hides_profiling, Relaxed);
    timing.opencl.queues.lock().insert(handle, Arc::clone(&queue));
    queue
}

/// The state of a queue that the driver has vouched for, even one whose making we did not see.
#[inline]
pub(super) fn adopt(
    timing: &Timing,
    next: &'static Dispatch,
    handle: Handle,
) -> Option<Arc<Queue>> {
    timing.opencl.queue(handle).or_else(|| {
        // SAFETY: the queue is valid, and `ask` passes a buffer of the size that it names.
        let device = ask(|size, value, got| unsafe {
            next.clGetCommandQueueInfo(handle, CL_QUEUE_DEVICE, size, value, got)
        })?;
        let (hides_profiling, original_list) = (timing.opencl.inherited_queue(handle))
            .map(|queue| (queue.hides_profiling.load(Relaxed), queue.original_list.clone()))
            .unwrap_or_default();
        Some(add(timing, next, device, handle, hides_profiling, original_list))
    })
}

/// Collects what the program has waited for. Drivers share locks between launches, queries and
/// releases, so doing it beside the next launches costs them more: 4 µs each on an H100.
pub fn after_wait() {
    super::cancelling::note_waiting(false);
    guarded(|| {
        let state = &Session::existing()?.timing.opencl;
        (state.may_collect_in_any_call() || timing::is_exiting()).then(|| {
            state.has_waited.store(true, Relaxed);
            state.collect(Effort::FINISHED, Duration::ZERO)
        })
    });
}

impl State {
    /// Whether the program's own waits are keeping up, since this was last asked.
    pub fn is_collected_by_waits(&self) -> bool {
        self.has_waited.swap(false, Relaxed)
    }

    #[inline]
    pub(super) fn queue(&self, handle: Handle) -> Option<Arc<Queue>> {
        self.queues.lock().get(&handle).cloned()
    }

    pub(super) fn inherited_queue(&self, handle: Handle) -> Option<Arc<Queue>> {
        self.inherited.lock().get(&handle).cloned()
    }

    /// A lock that one of the parent's threads held at the fork stays locked.
    pub fn inherit(&self, parent: &Self) {
        for queues in [&parent.inherited, &parent.queues].into_iter().filter_map(Lock::try_lock) {
            self.inherited.lock().extend(queues.clone());
        }
        self.has_hidden_profiling.store(parent.has_hidden_profiling.load(Relaxed), Relaxed);
    }

    /// Intel's driver runs an event's callbacks within a query of its times. The program may hold a
    /// lock that they take, in a call where it does not expect them.
    pub fn may_collect_in_any_call(&self) -> bool {
        !self.has_callbacks.load(Relaxed)
    }

    /// Waits for `patience` at a queue that another thread is collecting from.
    pub fn collect(&self, effort: Effort, patience: Duration) -> Harvest {
        let mut harvest = Harvest::default();
        // A callback that our own query or release has run would wait for itself.
        if IS_COLLECTING.replace(true) {
            return harvest;
        }
        let busy = self.busy.lock().clone();
        for queue in busy {
            let Some(mut backlog) = queue.backlog(patience) else {
                harvest.has_pending = true;
                continue;
            };
            harvest.collected += queue.collect(&mut backlog, effort);
            let mut incoming = queue.incoming.lock();
            if !backlog.is_empty() || !incoming.commands.is_empty() {
                harvest.has_pending = true;
            } else if std::mem::take(&mut incoming.is_listed) {
                self.busy.lock().retain(|other| !Arc::ptr_eq(other, &queue));
            }
        }
        IS_COLLECTING.set(false);
        harvest
    }
}

thread_local!(static IS_COLLECTING: Cell<bool> = const { Cell::new(false) });

impl Queue {
    /// All commands whose events we hold. None is released while the guard lives.
    pub(super) fn backlog(&self, patience: Duration) -> Option<MutexGuard<'_, VecDeque<Pending>>> {
        let mut backlog = self.backlog.lock_within(patience)?;
        let mut incoming = self.incoming.lock();
        if backlog.is_empty() {
            std::mem::swap(&mut *backlog, &mut incoming.commands);
        } else {
            backlog.append(&mut incoming.commands);
        }
        Some(backlog)
    }

    fn collect(&self, backlog: &mut VecDeque<Pending>, effort: Effort) -> usize {
        let before = backlog.len();
        match effort {
            Effort::Thorough => backlog.retain(|pending| !self.finish(pending, true)),
            Effort::UpTo(_) | Effort::Ended => {
                while before - backlog.len() < effort.limit()
                    && backlog
                        .front()
                        .is_some_and(|first| self.finish(first, effort == Effort::Ended))
                {
                    backlog.pop_front();
                }
            }
        }
        before - backlog.len()
    }

    /// Records the command and releases its event, if it has ended.
    ///
    /// A command without times may be running or may have failed. Only its status tells, but
    /// asking for that makes Intel's driver flush the queue, so it is rarely done.
    fn finish(&self, pending: &Pending, ask_status: bool) -> bool {
        let (next, event) = (self.next, pending.event);
        let record = match self.times(pending) {
            Some(record @ DeviceRecord::Finished(_)) => record,
            None if !ask_status => return false,
            // NVIDIA's driver 580 gives times of zero while a user event holds a command back.
            // SAFETY: we hold the event, and `ask` passes a buffer of the size that it names.
            _ => match ask(|size, value, got| unsafe {
                next.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, size, value, got)
            }) {
                Some(CL_RUNNING | CL_SUBMITTED | CL_QUEUED) => return false,
                Some(..=-1) => DeviceRecord::Untimed(pending.command, UntimedReason::Failed),
                _ => self
                    .times(pending)
                    .unwrap_or(DeviceRecord::Untimed(pending.command, UntimedReason::NoStamps)),
            },
        };
        record_device(&record);
        // SAFETY: this gives up the reference that we hold.
        unsafe { next.clReleaseEvent(event) };
        true
    }

    fn times(&self, pending: &Pending) -> Option<DeviceRecord> {
        let time = |stage| {
            // SAFETY: we hold the event, and `ask` passes a buffer of the size that it names.
            let nanos = ask(|size, value, got| unsafe {
                self.next.clGetEventProfilingInfo(pending.event, stage, size, value, got)
            });
            nanos.map(DeviceTicks)
        };
        let (end, start) = (time(CL_PROFILING_COMMAND_END)?, time(CL_PROFILING_COMMAND_START)?);
        let mut stages = Stages {
            queued: time(CL_PROFILING_COMMAND_QUEUED)?,
            submitted: time(CL_PROFILING_COMMAND_SUBMIT)?,
            call_end: pending.call_end,
        };
        // NVIDIA's driver 580 gives a barrier or migration that had nothing to do neither of the
        // first two times, and another command's start and end.
        if start.0 == 0 || end < start || (stages.queued.0, stages.submitted.0) == (0, 0) {
            return Some(DeviceRecord::Untimed(pending.command, UntimedReason::NoStamps));
        }
        let Pending { command, work, .. } = *pending;
        let seen = clock::coarse_now();
        if is_queued_late(&stages) {
            stages.call_end = seen;
        }
        Some(DeviceRecord::Finished(Finished {
            command,
            work,
            start,
            end,
            seen,
            stages: Some(stages),
            appended_by: None,
        }))
    }
}

pub fn note_gate_opened() {
    Session::existing().inspect(|it| it.timing.opencl.gate_opened.store(clock::now().0, Relaxed));
}

/// NVIDIA's driver 580 stamps a command as queued only once no user event holds it back. That may
/// be so if one was completed after the call, and the driver shows no such wait.
fn is_queued_late(stages: &Stages) -> bool {
    const MAX_TICKS_PER_NANO: u64 = 8;
    let opened = Session::existing().map_or(0, |it| it.timing.opencl.gate_opened.load(Relaxed));
    let held_nanos = opened.saturating_sub(stages.call_end.0) / MAX_TICKS_PER_NANO;
    held_nanos > stages.submitted.0.saturating_sub(stages.queued.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: u64 = CL_QUEUE_PROPERTIES as u64;

    #[test]
    fn profiling_is_added_to_a_list_only_where_it_is_missing_and_allowed() {
        assert_eq!(with_profiling(&[]), Some(vec![KEY, 2, 0]));
        assert_eq!(with_profiling(&[7, KEY]), Some(vec![7, KEY, KEY, 2, 0]));
        assert_eq!(with_profiling(&[KEY, 1]), Some(vec![KEY, 3, 0]));
        assert_eq!(with_profiling(&[KEY, 2]), None);
        assert_eq!(with_profiling(&[KEY, 1 | CL_QUEUE_ON_DEVICE]), None);
    }
}
