//! The tracks of a process's threads, and the calls on them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;
use xputrace_format::{HostTicks, ModuleId, ThreadId, Value};

use super::{Extent, Ids, Item, Slice, Track};
use crate::model::{Batch, HostCall, HostEvent, Process, Time};

pub struct Threads {
    pub pid: u32,
    tids: BTreeMap<ThreadId, u32>,
    /// By the call that made them.
    builds: BTreeMap<(ThreadId, HostTicks), Vec<ModuleId>>,
}

/// The times at which each thread's calls are on the timeline. A flow can start only there.
#[derive(Default)]
pub struct Coverage(BTreeMap<ThreadId, RangeInclusiveSet<i64>>);

impl Coverage {
    pub fn extend(&mut self, (thread, spans): (ThreadId, Vec<RangeInclusive<i64>>)) {
        self.0.entry(thread).or_default().extend(spans);
    }

    pub fn includes(&self, thread: ThreadId, time: Time) -> bool {
        self.0.get(&thread).is_some_and(|spans| spans.contains(&time.0))
    }
}

impl Threads {
    /// Names the process and its threads.
    pub fn new(
        process: &Process,
        shows_host: bool,
        ids: &mut Ids,
        mut put: impl FnMut(Item),
    ) -> Self {
        let (definitions, own) = (process.definitions(), &process.definitions().process);
        let pid = ids.claim(own.pid);
        let mut name = process.program_name().to_owned();
        if let Some(run) = process.run_name {
            name = format!("{run}: {name}");
        }
        if let Some(rank) = process.rank() {
            name += &format!(", rank {rank}");
        }
        if shows_host || process.rank().is_some() {
            name += &format!(" on {}", own.host);
        }
        if pid != own.pid {
            name += &format!(" (pid {})", own.pid);
        }
        put(Item::Process { pid, name: &name });

        let mut tids = BTreeMap::new();
        for thread in process.parts().map(|part| part.thread()) {
            tids.entry(thread).or_insert_with(|| {
                let tid = if thread.0 == own.pid { pid } else { ids.claim(thread.0) };
                let mut name =
                    definitions.threads.get(&thread).map_or("thread", String::as_str).to_owned();
                if tid != thread.0 {
                    name += &format!(" (tid {})", thread.0);
                }
                put(Item::Track { track: Track { pid, tid }, name: &name });
                tid
            });
        }
        let mut builds = BTreeMap::<_, Vec<_>>::new();
        for module in definitions.modules.values() {
            builds.entry((module.thread, module.start)).or_default().push(module.id);
        }
        Self { pid, tids, builds }
    }

    /// For a thread that has events.
    pub fn track(&self, thread: ThreadId) -> Track {
        Track { pid: self.pid, tid: self.tids[&thread] }
    }

    /// Returns what the batch adds to the [`Coverage`].
    pub fn add(
        &self,
        batch: &Batch,
        mut put: impl FnMut(Item),
    ) -> (ThreadId, Vec<RangeInclusive<i64>>) {
        let track = self.track(batch.part.thread());
        let mut put = |category, name: &str, start, extent, details: &[(&str, Value)]| {
            put(Item::Slice(Slice { track, category, name, start, extent, details }));
        };
        let (mut covered, mut starts) = (Vec::new(), None::<RangeInclusive<i64>>);
        let mut details = Vec::new();
        for event in batch.events() {
            match event {
                HostEvent::Call(call) => {
                    let extent = match call.has_returned() {
                        true => Extent::Nanos(call.end.since(call.start)),
                        false => Extent::Open,
                    };
                    describe(&call, &mut details);
                    if let Some(modules) =
                        self.builds.get(&(batch.part.thread(), call.stored.start))
                    {
                        super::facts::describe_builds(batch.part.process, modules, &mut details);
                    }
                    put("api", &call.name(), call.start, extent, &details);
                    let (first, last) =
                        starts.map_or((i64::MAX, i64::MIN), RangeInclusive::into_inner);
                    starts = Some(first.min(call.start.0)..=last.max(call.start.0));
                }
                HostEvent::Stall { start, end } => {
                    put(
                        "tracer",
                        "stalled by the tracer",
                        start,
                        Extent::Nanos(end.since(start)),
                        &[],
                    );
                }
                HostEvent::Loss { at, calls, device_records } => {
                    let details = [
                        ("calls", Value::Unsigned(calls)),
                        ("device_records", Value::Unsigned(device_records)),
                    ];
                    put("tracer", "records dropped", at, Extent::Instant, &details);
                    covered.extend(starts.take());
                }
            }
        }
        covered.extend(starts);
        (batch.part.thread(), covered)
    }
}

fn describe<'b>(call: &HostCall<'b>, details: &mut Vec<(&'b str, Value<'b>)>) {
    details.clear();
    if let Some(decoded) = call.decode() {
        let arguments = decoded.arguments.into_iter();
        details.extend(arguments.map(|argument| (argument.name, argument.value)));
        details.extend(decoded.returned.map(|value| ("returned", value)));
    }
    details.extend(call.status().map(|status| ("result", status)));
    if !call.has_returned() {
        details.push(("unfinished", Value::Bool(true)));
    }
    if call.count() > 1 {
        details.push(("polls", Value::Unsigned(call.count())));
    }
}
