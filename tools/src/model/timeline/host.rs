//! The slices on a thread's track.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use xputrace_format::{FunctionId, HostTicks, ModuleId, StackId, ThreadId, Value};

use super::item::Pen;
use super::links::{Link, Linked};
use super::{Detail, Extent, Item, Slice, Track};
use crate::model::{Batch, HostCall, HostEvent, Process, Selection, Time};
use crate::text::Shown;

/// More would not stay in the processor's caches.
const MAX_LOOKS: usize = 1 << 12;

/// The modules of a process, by the call that made them.
pub struct Builds(BTreeMap<(ThreadId, HostTicks), Vec<ModuleId>>);

impl Builds {
    pub fn of(process: &Process) -> Self {
        let mut builds = BTreeMap::<_, Vec<_>>::new();
        for module in process.definitions().modules.values() {
            builds.entry((module.thread, module.start)).or_default().push(module.id);
        }
        Self(builds)
    }
}

pub fn draw(
    batch: &Batch,
    track: Track,
    selection: &Selection,
    builds: &Builds,
    pen: &mut Pen,
) -> Linked {
    let (process, thread) = (batch.part.process, batch.part.thread());
    let sorted = batch.has_nesting().then(|| batch.by_start(0, usize::MAX).0);
    let batch = sorted.as_ref().unwrap_or(batch);
    let own = builds.0.range((thread, HostTicks(0))..=(thread, HostTicks(u64::MAX)));
    let is_in_part = |at| (batch.part.start..=batch.part.end).contains(&process.time(at));
    let mut painter = Painter {
        process,
        selection,
        track,
        pen,
        builds: own
            .filter(|(call, _)| is_in_part(call.1))
            .map(|(call, ids)| (call.1, ids))
            .collect(),
        admitted: FxHashMap::default(),
        looks: FxHashMap::default(),
        spelled: Vec::new(),
        details: Vec::new(),
        linked: Linked::default(),
    };
    batch.events().for_each(|event| painter.event(event));
    painter.linked
}

/// What calls with the same arguments and result share. Decoding them is most of the work.
struct Look {
    spelled: Range<usize>,
    /// Each call that is not counts towards a warning.
    is_decoded: bool,
    link: Option<Link>,
    /// The name of the mark on a call that failed.
    failure: Option<String>,
}

/// Function, status, stack and arguments.
type LookKey<'b> = (FunctionId, Option<u32>, Option<StackId>, &'b [u64]);

struct Painter<'b> {
    process: &'b Process,
    selection: &'b Selection,
    track: Track,
    pen: &'b mut Pen,
    builds: BTreeMap<HostTicks, &'b Vec<ModuleId>>,
    admitted: FxHashMap<FunctionId, bool>,
    looks: FxHashMap<LookKey<'b>, Look>,
    spelled: Vec<u8>,
    details: Vec<Detail<'b>>,
    linked: Linked,
}

impl<'b> Painter<'b> {
    #[inline]
    fn event(&mut self, event: HostEvent<'b>) {
        match event {
            HostEvent::Call(call) => self.call(&call),
            HostEvent::Stall { start, end } => {
                let extent = Extent::Nanos(end.since(start));
                self.slice("tracer", "stalled by the tracer", start, extent, &[]);
            }
            HostEvent::Loss { at, calls, device_records } => {
                let details = [
                    ("calls", Value::Unsigned(calls)),
                    ("device_records", Value::Unsigned(device_records)),
                ];
                self.slice("tracer", "records dropped", at, Extent::Instant, &details);
            }
        }
    }

    /// The filter on names is the caller's to apply.
    fn slice(
        &mut self,
        category: &'static str,
        name: &str,
        start: Time,
        extent: Extent,
        details: &[Detail],
    ) {
        if self.selection.overlaps(start, extent.end(start)) {
            self.pen.slice(Slice { track: self.track, category, name, start, extent, details });
        }
    }

    #[inline]
    fn call(&mut self, call: &HostCall<'b>) {
        let (track, start, function) = (self.track, call.start, call.stored.function);
        let extent = match call.has_returned() {
            true => Extent::Nanos(call.end.since(start)),
            false => Extent::Open,
        };
        if !self.selection.overlaps(start, extent.end(start)) {
            return;
        }
        let key = (function, call.stored.status, call.stored.stack, call.stored.arguments);
        let look = match self.looks.get(&key) {
            Some(look) if look.is_decoded => look,
            _ => {
                let admit = || self.selection.admits_function(self.process, function);
                if !*self.admitted.entry(function).or_insert_with(admit) {
                    return;
                }
                let look = self.look(call);
                self.looks.entry(key).insert_entry(look).into_mut()
            }
        };
        self.details.clear();
        if call.count() > 1 {
            self.details.push(("polls", Value::Unsigned(call.count())));
        }
        if let Some(modules) = self.builds.get(&call.stored.start) {
            super::facts::describe_builds(self.process, modules, &mut self.details);
        }
        let (spelled, details) = (&self.spelled[look.spelled.clone()], &self.details);
        self.pen.put(Item::Slice { track, start, extent, look: spelled, details });
        if let Some(link) = &look.link {
            self.linked.add(link, call);
        }
        if let Some(name) = &look.failure {
            let (category, extent) = ("failure", Extent::Instant);
            let start = start.plus(call.end.since(start) / 2);
            self.pen.slice(Slice { track, category, name, start, extent, details: &[] });
        }
    }

    fn look(&mut self, call: &HostCall<'b>) -> Look {
        if self.looks.len() >= MAX_LOOKS {
            self.looks.clear();
            self.spelled.clear();
        }
        let details = &mut self.details;
        details.clear();
        let decoded = call.decode();
        let is_decoded = decoded.is_some();
        if let Some(decoded) = decoded {
            let arguments = decoded.arguments.into_iter();
            details.extend(arguments.map(|argument| (argument.name, argument.value)));
            details.extend(decoded.returned.map(|value| ("returned", value)));
        }
        let link = Link::of(self.process, call, details);
        details.extend(call.status().map(|status| ("result", status)));
        if !call.has_returned() {
            details.push(("unfinished", Value::Bool(true)));
        }
        let failure = self.process.is_failure(&call.stored).then(|| call.status()).flatten();
        details.extend(failure.as_ref().map(|_| ("failed", Value::Bool(true))));
        details.extend(call.stack().map(|stack| {
            let items = stack.lines().map(|line| Value::Text { bytes: line.into(), omitted: 0 });
            ("stack", Value::List { items: items.collect(), omitted: 0 })
        }));
        let first = self.spelled.len();
        self.pen.spell_look("api", &call.name(), details, &mut self.spelled);
        Look {
            spelled: first..self.spelled.len(),
            is_decoded,
            link,
            failure: failure.map(|status| format!("failed: {}", Shown(&status))),
        }
    }
}
