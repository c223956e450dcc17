//! What a process is doing at the end of its trace, and what it did just before.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;

use rangemap::RangeSet;
use xputrace_format::{Command, Detail, DeviceId, ThreadId};

use super::waits::Named;
use super::{BatchReader, HostCall, HostEvent, Outcome, Part, Process, Time};

#[derive(Default)]
pub struct Activity {
    /// Within the window. Of a run of polls, the share that lies in it.
    pub calls: f64,
    pub kernels: u64,
    /// For how many nanoseconds of the window each device ran commands that have finished.
    pub busy: BTreeMap<DeviceId, u64>,
    /// Of the threads that are in a call, or made one since the window began.
    pub threads: BTreeMap<ThreadId, LatestCall>,
    /// By queue and sequence.
    pub pending: Vec<Command>,
}

pub struct LatestCall {
    pub text: String,
    pub start: Time,
    pub state: CallState,
    pub(super) named: Named,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallState {
    Open,
    Polling,
    Returned(Time),
}

impl Process {
    pub fn activity(&self, [from, to]: [Time; 2], show: impl Fn(&HostCall) -> String) -> Activity {
        let mut activity = Activity::default();
        let overlap = |start: Time, end: Time| end.min(to).since(start.max(from));
        // A thread's open calls are in its last part, however old they are.
        let parts = Vec::from_iter(self.parts());
        let last: HashMap<_, _> = parts.iter().map(Part::thread).zip(0..).collect();
        let mut reader = BatchReader::default();
        for (index, part) in parts.into_iter().enumerate() {
            let is_last = last[&part.thread()] == index;
            if part.end < from && !is_last {
                continue;
            }
            let batch = reader.read(part, if is_last { Detail::Arguments } else { Detail::Times });
            let mut latest: Option<HostCall> = None;
            for event in batch.events() {
                let HostEvent::Call(call) = event else { continue };
                activity.calls += match (call.count(), call.end.since(call.start)) {
                    (count @ 2.., span @ 1..) => {
                        count as f64 * overlap(call.start, call.end) as f64 / span as f64
                    }
                    _ => f64::from((from..=to).contains(&call.start)),
                };
                let continues_polling = latest.as_ref().is_some_and(|run| {
                    run.count() > 1 && run.stored.function == call.stored.function
                });
                if call.has_returned() || !continues_polling {
                    latest = Some(call);
                }
            }
            if let Some(call) =
                latest.filter(|call| is_last && (!call.has_returned() || call.end >= from))
            {
                let state = match call.count() {
                    _ if !call.has_returned() => CallState::Open,
                    2.. if call.end >= to => CallState::Polling,
                    _ => CallState::Returned(call.end),
                };
                let (text, named) = (show(&call), Named::by(&call));
                let latest = LatestCall { text, start: call.start, state, named };
                activity.threads.insert(part.thread(), latest);
            }
        }

        let mut busy = BTreeMap::<_, RangeSet<_>>::new();
        let Ok(()) = self.for_each_device_command::<Infallible>(|device_command| {
            let command = device_command.command;
            let ended = match device_command.outcome {
                Outcome::Pending => {
                    activity.pending.push(command);
                    return Ok(());
                }
                Outcome::Timed { duration, placement: Some(placed) } => {
                    let end = placed.start.plus(duration);
                    if let Some(device) = self.device_of(command.queue) {
                        let spans = busy.entry(device.id).or_default();
                        let within = placed.start.max(from)..end.min(to);
                        spans.extend((!within.is_empty()).then_some(within));
                    }
                    end
                }
                _ => device_command.ended_by.unwrap_or(self.time(command.submitted_by.at)),
            };
            let is_kernel = self.label(command.label).1.is_kernel();
            activity.kernels += u64::from(is_kernel && (from..=to).contains(&ended));
            Ok(())
        });
        let length =
            |spans: RangeSet<Time>| spans.iter().map(|span| span.end.since(span.start)).sum();
        activity.busy = busy.into_iter().map(|(device, spans)| (device, length(spans))).collect();
        activity.pending.sort_by_key(|command| (command.queue, command.sequence));
        activity
    }
}
