//! Finds the calls that a device command has flows with: those that appended and submitted it, and
//! the wait that it ended. It remembers only the latest, which are the ones that work is about.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use xputrace_format::media::{Operation, Outcome};
use xputrace_format::schema::Role;
use xputrace_format::{Moment, ThreadId, Value};

use super::{Canvas, Detail, Extent, Place, Slice, Track};
use crate::model::{DeviceCommand, HostCall, Process, Time};

/// For all threads together.
const MAX_SUBMISSIONS: usize = 1 << 20;
const MAX_WAITS: usize = 1 << 17;
/// A wait for more handles has no flow.
const MAX_AWAITED: usize = 64;
const MAX_APPENDS: usize = 1 << 16;
/// Work can seem to end this long after the wait for it, from errors in relating clocks.
const SLACK_NANOS: u64 = 5_000;

/// The arguments with the event or fence that a submission signals.
const SIGNALS: &[&str] = &["event", "hSignalEvent", "hFence"];

#[derive(Clone, Copy)]
struct Submission {
    start: Time,
    signal: u64,
}

struct Wait {
    start: Time,
    end: Time,
    /// Queues, events and fences. With none, it waits for what it submits.
    awaited: Box<[u64]>,
    /// The last instant of the last command that ended in it.
    ended_by: Option<Place>,
}

/// The linked calls of one part.
#[derive(Default)]
pub struct Linked {
    submissions: Vec<Submission>,
    waits: Vec<Wait>,
}

impl Linked {
    #[inline]
    pub fn add(&mut self, role: Role, call: &HostCall, arguments: &[Detail]) {
        let (start, end) = (call.start, call.end);
        // A flow cannot be bound to a slice that has no length.
        if !matches!(role, Role::Submit | Role::Wait) || start == end && call.has_returned() {
            return;
        }
        let awaited = if role == Role::Submit {
            let signal = arguments
                .iter()
                .find_map(|(name, value)| handle(value).filter(|_| SIGNALS.contains(name)));
            self.submissions.push(Submission { start, signal: signal.unwrap_or(0) });
            let blocks = |(name, value): &Detail| {
                matches!(value, Value::Bool(true)) && name.starts_with("blocking")
            };
            arguments.iter().any(blocks).then(Box::default)
        } else {
            let values = arguments.iter().flat_map(|(_, value)| match value {
                Value::List { items, .. } => &items[..],
                value => std::slice::from_ref(value),
            });
            let handles: Box<[_]> = values.filter_map(handle).collect();
            (handles.len() <= MAX_AWAITED).then_some(handles)
        };
        let awaited = awaited.filter(|_| call.stored.status == Some(0));
        self.waits.extend(awaited.map(|awaited| Wait { start, end, awaited, ended_by: None }));
    }
}

fn handle(value: &Value) -> Option<u64> {
    match *value {
        Value::Handle(handle @ 1..) => Some(handle),
        _ => None,
    }
}

/// Items by a time, which are mostly looked for in that order.
struct Recent<T> {
    items: VecDeque<T>,
    hint: usize,
}

impl<T> Recent<T> {
    fn new() -> Self {
        Self { items: VecDeque::new(), hint: 0 }
    }

    fn extend(&mut self, items: Vec<T>, time_of: impl Fn(&T) -> Time) {
        // A call with others inside it comes in a later part than they do.
        let Some(first) = items.iter().map(&time_of).min() else { return };
        let later = self.items.partition_point(|it| time_of(it) <= first);
        let mut merged = Vec::from_iter(self.items.drain(later..).chain(items));
        merged.sort_by_key(time_of);
        self.items.extend(merged);
    }

    /// The index of the first that is not `early`.
    fn find(&mut self, is_early: impl Fn(&T) -> bool) -> usize {
        let is_it = |&index: &usize| {
            (index == 0 || self.items.get(index - 1).is_some_and(&is_early))
                && !self.items.get(index).is_some_and(&is_early)
        };
        let near = (self.hint..self.hint + 2).find(is_it);
        self.hint = near.unwrap_or_else(|| self.items.partition_point(&is_early));
        self.hint
    }
}

struct Thread {
    track: Track,
    submissions: Recent<Submission>,
    waits: Recent<Wait>,
}

#[derive(Default)]
pub struct Links {
    threads: BTreeMap<ThreadId, Thread>,
    /// How many submissions, and waits, each part added to its thread. The oldest is first.
    added: [VecDeque<(ThreadId, usize)>; 2],
    totals: [usize; 2],
    /// A list can be executed long after it was made.
    appends: FxHashMap<Moment, (Place, u64)>,
}

impl Links {
    pub fn add(&mut self, id: ThreadId, track: Track, linked: Linked, canvas: &mut Canvas) {
        let counts = [linked.submissions.len(), linked.waits.len()];
        if counts == [0, 0] {
            return;
        }
        for (kind, most) in [MAX_SUBMISSIONS, MAX_WAITS].into_iter().enumerate() {
            self.totals[kind] += counts[kind];
            while self.totals[kind] > most
                && let Some((id, count)) = self.added[kind].pop_front()
                && let Some(thread) = self.threads.get_mut(&id)
            {
                self.totals[kind] -= count;
                match kind {
                    0 => drop(thread.submissions.items.drain(..count)),
                    _ => thread.draw_waits(count, canvas),
                }
            }
            self.added[kind].extend((counts[kind] > 0).then_some((id, counts[kind])));
        }
        let new = || Thread { track, submissions: Recent::new(), waits: Recent::new() };
        let thread = self.threads.entry(id).or_insert_with(new);
        thread.submissions.extend(linked.submissions, |submission| submission.start);
        thread.waits.extend(linked.waits, |wait| wait.end);
    }

    /// Draws the flows of the command that has just been drawn at `shown`, or notes them for later.
    /// Without its `end` it has none to a wait.
    pub fn connect(
        &mut self,
        found: &DeviceCommand,
        shown: Place,
        end: Option<Time>,
        canvas: &mut Canvas,
    ) {
        let (process, command) = (canvas.process, found.command);
        let submitted = process.time(command.submitted_by.at);
        let submit = self.submission(command.submitted_by.thread, submitted);
        let append = found.appended_by.and_then(|call| self.append(call, process));
        if let Some((append, _)) = append {
            canvas.flow("append", append, submit.map_or(shown, |(submit, _)| submit));
        }
        if let Some((submit, _)) = submit {
            canvas.flow("submit", submit, shown);
        }

        let Some(end) = end else { return };
        let queue = process.definitions().queues.get(&command.queue).map(|queue| queue.handle);
        let own = [queue, submit.map(|call| call.1), append.map(|call| call.1)];
        let last = Place { time: Time(end.0 - 1), ..shown };
        for (&id, thread) in self.threads.iter_mut().filter(|_| shown.time < end) {
            let first = thread.waits.find(|wait| wait.end.plus(SLACK_NANOS) < end);
            for wait in thread.waits.items.range_mut(first..).take_while(|wait| wait.start < end) {
                let is_for_it = match &*wait.awaited {
                    [] => (id, wait.start) == (command.submitted_by.thread, submitted),
                    handles => handles.iter().any(|&handle| own.contains(&Some(handle))),
                };
                if is_for_it && submitted <= wait.start {
                    wait.ended_by = wait.ended_by.filter(|it| it.time > last.time).or(Some(last));
                    break;
                }
            }
        }
    }

    /// The same for a media operation, whose row names both of its calls.
    pub fn connect_media(&mut self, operation: Operation, shown: Place, canvas: &mut Canvas) {
        if let Some((submit, _)) = self.submission(operation.submitted_by.thread, shown.time) {
            canvas.flow("submit", submit, shown);
        }
        if let Some(end) = operation.end.filter(|end| end.outcome == Outcome::Awaited)
            && let Some(Thread { waits, .. }) = self.threads.get_mut(&end.seen_by.thread)
        {
            let at = canvas.process.time(end.at);
            let index = waits.find(|wait| wait.end < at);
            if let Some(wait) = waits.items.get_mut(index).filter(|wait| wait.end == at) {
                wait.ended_by = Some(Place { time: Time(at.0 - 1), ..shown });
            }
        }
    }

    pub fn finish(&mut self, canvas: &mut Canvas) {
        for thread in self.threads.values_mut() {
            thread.draw_waits(thread.waits.items.len(), canvas);
        }
    }

    /// The call's place, and what it signals.
    fn submission(&mut self, thread: ThreadId, time: Time) -> Option<(Place, u64)> {
        let Thread { track, submissions, .. } = self.threads.get_mut(&thread)?;
        let index = submissions.find(|submission| submission.start < time);
        let found = submissions.items.get(index).filter(|found| found.start == time)?;
        Some((Place { track: *track, time }, found.signal))
    }

    fn append(&mut self, call: Moment, process: &Process) -> Option<(Place, u64)> {
        self.appends.get(&call).copied().or_else(|| {
            let found = self.submission(call.thread, process.time(call.at))?;
            if self.appends.len() >= MAX_APPENDS {
                self.appends.clear();
            }
            self.appends.insert(call, found);
            Some(found)
        })
    }
}

impl Thread {
    /// Viewers draw a flow to the start of a slice, so it ends on a mark at the end of the wait.
    fn draw_waits(&mut self, count: usize, canvas: &mut Canvas) {
        for wait in self.waits.items.drain(..count) {
            let Some(work) = wait.ended_by else { continue };
            let mark = Slice {
                track: self.track,
                category: "wait",
                name: "work done",
                start: Time(wait.end.0 - 1),
                extent: Extent::Instant,
                details: &[],
            };
            if work.time <= mark.start
                && let Some(mark) = canvas.slice_of_any_name(mark)
            {
                canvas.flow("wait", work, mark);
            }
        }
    }
}
