//! The slices on a thread's track.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use xputrace_format::{Argument, HostTicks, ModuleId, ThreadId, Value};

use super::item::Pen;
use super::links::Linked;
use super::{Detail, Extent, Place, Slice, Track, ranges};
use crate::model::looks::{Ending, Looks, Spell};
use crate::model::ranges::{Range, RangeEnd};
use crate::model::{Batch, HostCall, HostEvent, Process, Selection, Time};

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
    split_ranges: &[Range],
    track: Track,
    selection: &Selection,
    builds: &Builds,
    pen: &mut Pen,
) -> Linked {
    let (process, thread) = (batch.part.process, batch.part.thread());
    let whole = process.has_ranges().then(|| batch.whole_ranges().filter(Range::nests));
    let mut ranges =
        Vec::from_iter(whole.into_iter().flatten().chain(split_ranges.iter().copied()));
    // Of two with the same times, the inner one has ended first.
    ranges.sort_by_key(|range| (Reverse(range.start), range.end));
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
        looks: Looks::new(process, selection, usize::MAX),
        ranges,
        details: Vec::new(),
        linked: Linked::default(),
    };
    for event in batch.events() {
        painter.event(event);
    }
    painter.ranges_before(Time(i64::MAX), Extent::Open);
    painter.linked
}

struct Painter<'b> {
    process: &'b Process,
    selection: &'b Selection,
    track: Track,
    pen: &'b mut Pen,
    builds: BTreeMap<HostTicks, &'b Vec<ModuleId>>,
    looks: Looks<'b>,
    /// Those yet to be drawn. The next is last.
    ranges: Vec<Range>,
    details: Vec<Detail<'b>>,
    linked: Linked,
}

impl<'b> Painter<'b> {
    #[inline(always)]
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

    /// Some processors give several readings of the clock the same nanosecond. Viewers then nest
    /// slices by their order, so ranges must go between the calls.
    #[inline]
    fn ranges_before(&mut self, start: Time, extent: Extent) {
        let is_before = |range: &mut Range| {
            (range.start, Reverse(range.end)) <= (start, Reverse(RangeEnd::At(extent.end(start))))
        };
        while let Some(range) = self.ranges.pop_if(is_before) {
            self.range(&range);
        }
    }

    fn range(&mut self, range: &Range) {
        ranges::slice(self.process, range, self.track, |slice| {
            if self.selection.admits_name(slice.name)
                && self.selection.overlaps(slice.start, slice.extent.end(slice.start))
            {
                self.pen.slice(slice);
            }
        });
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
        self.ranges_before(start, extent);
        if self.selection.overlaps(start, extent.end(start)) {
            self.pen.slice(Slice { track: self.track, category, name, start, extent, details });
        }
    }

    #[inline]
    fn call(&mut self, call: &HostCall<'b>) {
        let (track, start) = (self.track, call.start);
        let extent = match call.has_returned() {
            true => Extent::Nanos(call.end.since(start)),
            false => Extent::Open,
        };
        if !self.selection.overlaps(start, extent.end(start)) {
            return;
        }
        self.ranges_before(start, extent);
        let Some(look) = self.looks.spell(call, self.pen) else { return };
        self.details.clear();
        if call.count() > 1 {
            self.details.push(("polls", Value::Unsigned(call.count())));
        }
        if let Some(modules) = self.builds.get(&call.stored.start) {
            super::facts::describe_builds(self.process, modules, &mut self.details);
        }
        self.pen.slice_with_look(
            Place { track, time: start },
            extent,
            &look.spelled,
            &self.details,
        );
        self.linked.add(look.role, call, &look.details);
        if let Some(name) = &look.failure {
            let (category, extent) = ("failure", Extent::Instant);
            let start = start.plus(call.end.since(start) / 2);
            self.pen.slice(Slice { track, category, name, start, extent, details: &[] });
        }
    }
}

impl Spell for Pen {
    fn begin(&mut self, function: &str, look: &mut Vec<u8>) {
        self.spell_look("api", function, &[], look);
    }

    fn key(&mut self, _: usize, argument: &Argument, key: &mut Vec<u8>) {
        self.spell_key(argument.name, key);
    }

    #[inline]
    fn value(&mut self, key: &[u8], value: &Value, look: &mut Vec<u8>) {
        self.spell_value(key, value, look);
    }

    fn end(&mut self, call: &HostCall, ending: Ending, look: &mut Vec<u8>) {
        let stack = call.stack().map(|stack| {
            let items = stack.lines().map(|line| Value::Text { bytes: line.into(), omitted: 0 });
            Value::List { items: items.collect(), omitted: 0 }
        });
        let details = [
            ending.returned.map(|value| ("returned", value.clone())),
            call.status().map(|status| ("result", status)),
            (!call.has_returned()).then_some(("unfinished", Value::Bool(true))),
            ending.has_failed.then_some(("failed", Value::Bool(true))),
            stack.map(|stack| ("stack", stack)),
        ];
        self.spell_details(&Vec::from_iter(details.into_iter().flatten()), look);
    }
}
