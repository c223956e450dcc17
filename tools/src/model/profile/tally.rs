//! All that can be added up of one part without the others, and so on any thread.

use rustc_hash::FxHashMap;
use xputrace_format::FunctionId;
use xputrace_format::schema::{Function, Role};

use super::busy::Busy;
use super::series::Durations;
use super::split::Span;
use super::{Activity, Step};
use crate::model::{Batch, HostCall, HostEvent, Lengths, Process, Time};
use crate::text::Shown;

#[derive(Default)]
pub struct Tally {
    /// In the order of their first calls.
    pub functions: Vec<Called>,
    pub steps: Vec<Step>,
    /// The calls that [`Habits`](super::Habits) are about: role, length, and the exposed part of it.
    pub milestones: Vec<(Role, u64, u64)>,
    pub spans: Vec<Span>,
    /// The calls that never returned.
    pub unfinished: Vec<(Time, String)>,
    pub stalls: Lengths,
}

/// The calls of one function.
pub struct Called {
    pub id: FunctionId,
    pub count: u64,
    pub durations: Durations,
    pub exposed_nanos: u64,
    /// If the function can wait for a device.
    pub exposed: Option<Durations>,
    /// By status: its name, how many had it, and the start of the first.
    pub failures: FxHashMap<Option<u32>, (String, u64, Time)>,
    role: Role,
    activity: Activity,
    step: Step,
}

pub fn can_wait(function: &Function) -> bool {
    matches!(function.role, Role::Wait | Role::Poll)
        || function.params.iter().any(|param| param.name.starts_with("blocking"))
}

impl Called {
    fn new(process: &Process, id: FunctionId) -> Self {
        let function = process.definitions().schema.function(id);
        let role = function.map_or(Role::Other, |function| function.role);
        Self {
            id,
            count: 0,
            durations: Durations::default(),
            exposed_nanos: 0,
            exposed: function.is_some_and(can_wait).then(Durations::default),
            failures: FxHashMap::default(),
            role,
            activity: match role {
                Role::Compile => Activity::Compiling,
                Role::Wait | Role::Poll => Activity::Waiting,
                _ => Activity::HostCalls,
            },
            step: Step::of_function(&process.function_name(id)),
        }
    }

    #[cold]
    fn add_failure(&mut self, call: HostCall) {
        let (_, count, first) = self.failures.entry(call.stored.status).or_insert_with(|| {
            let name = call.status().map(|status| Shown(&status).to_string());
            (name.unwrap_or_default(), 0, call.start)
        });
        (*count, *first) = (count.saturating_add(call.count()), call.start.min(*first));
    }
}

impl Tally {
    pub fn of(batch: &Batch, busy: &Busy) -> Self {
        let (process, mut busy, mut tally) = (batch.part.process, busy.cursor(), Self::default());
        let (mut places, mut place) = (FxHashMap::default(), 0);
        let (mut steps, mut spans) =
            (Vec::with_capacity(batch.rows()), Vec::with_capacity(batch.rows()));
        for event in batch.events() {
            let call = match event {
                HostEvent::Call(call) => call,
                HostEvent::Stall { start, end } if process.has_times() => {
                    tally.stalls.add(Lengths::one(end.since(start)));
                    continue;
                }
                HostEvent::Stall { .. } | HostEvent::Loss { .. } => continue,
            };
            let id = call.stored.function;
            if tally.functions.get(place).is_none_or(|latest| latest.id != id) {
                place = *places.entry(id).or_insert_with(|| {
                    tally.functions.push(Called::new(process, id));
                    tally.functions.len() - 1
                });
            }
            let called = &mut tally.functions[place];
            called.count = called.count.saturating_add(call.count());
            let step = called.step.of_call(called.role, process, &call);
            if let Some(step) = step {
                steps.push(step);
            }
            if let Some(lengths) = call.lengths() {
                let idle = busy.idle(call.start, call.end);
                if let Some(span) = Span::new(called.activity, call.start, call.end, idle) {
                    spans.push(span);
                }
                let exposed = idle.min(lengths.total);
                called.durations.add(lengths);
                called.exposed_nanos = called.exposed_nanos.saturating_add(exposed);
                if let Some(durations) = &mut called.exposed {
                    durations.add(Lengths { count: lengths.count, ..Lengths::one(exposed) });
                }
                if step.is_some()
                    && matches!(called.role, Role::Submit | Role::Wait | Role::Allocate)
                {
                    tally.milestones.push((called.role, lengths.total, exposed));
                }
            }
            if !call.has_returned() {
                tally.unfinished.push((call.start, process.function_name(id).into_owned()));
            } else if process.is_failure(&call.stored) {
                called.add_failure(call);
            }
        }
        Self { steps, spans, ..tally }
    }
}
