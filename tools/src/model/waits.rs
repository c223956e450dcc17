//! Which pending commands a blocked call waits for.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use xputrace_format::{Command, Detail, Moment, Value};

use super::{BatchReader, HostCall, LatestCall, Process, Time};

/// Handles among a call's arguments.
pub(super) struct Named {
    all: BTreeSet<u64>,
    /// Of Level Zero.
    event: Option<u64>,
}

impl Named {
    pub fn by(call: &HostCall) -> Self {
        Self { all: handles(call, |_, _| true), event: handle(call, "hEvent") }
    }
}

/// Both are by queue and sequence.
#[derive(Default)]
pub struct Awaited {
    pub commands: Vec<Command>,
    /// The rest of a submission in which a regular list signals the event, at an unknown point.
    pub in_part: Vec<Command>,
}

/// What a call that submitted pending commands was given.
struct Submission {
    signals_awaited: bool,
    lists: BTreeSet<u64>,
}

impl Process {
    /// Those of `pending` that a call names, by their queue, event or fence, with all that are
    /// ahead of them in their queues.
    pub fn awaited(&self, call: &LatestCall, pending: &[Command]) -> Awaited {
        let Named { all, event } = &call.named;
        let submissions = self.submissions(all, pending);
        let submission = |command: &Command| submissions.get(&command.submitted_by);
        let queue_handle = |command: &Command| {
            self.definitions().queues.get(&command.queue).map(|queue| queue.handle)
        };
        let is_named = |command: &Command| {
            queue_handle(command).is_some_and(|queue| all.contains(&queue))
                || submission(command).is_some_and(|found| found.signals_awaited)
        };
        let submitted = |command: &Command| self.time(command.submitted_by.at);
        let (Some(event), Some(since), false) =
            (event, pending.iter().map(submitted).min(), pending.iter().any(is_named))
        else {
            return Awaited { commands: up_to_last(pending, is_named), ..Awaited::default() };
        };

        let lists = submissions.values().flat_map(|found| &found.lists).copied().collect();
        let signals = self.lists_that_signal(*event, lists, since);
        let is_before_signal = |command: &Command| {
            let signal = queue_handle(command).and_then(|list| signals.get(&list));
            signal.is_some_and(|&appended| submitted(command) <= appended)
        };
        let holds_signal = |command: &&Command| {
            let mut lists = submission(command).into_iter().flat_map(|found| &found.lists);
            lists.any(|list| signals.contains_key(list))
        };
        // The first run of the list is the one that sets the event.
        let first = pending.iter().filter(holds_signal).min_by_key(|command| submitted(command));
        let is_in_first = |command: &Command| {
            first.is_some_and(|first| first.submitted_by == command.submitted_by)
        };
        let reached =
            up_to_last(pending, |command| is_before_signal(command) || is_in_first(command));
        let (in_part, commands) = reached.into_iter().partition(is_in_first);
        Awaited { commands, in_part }
    }

    fn submissions(
        &self,
        awaited: &BTreeSet<u64>,
        pending: &[Command],
    ) -> HashMap<Moment, Submission> {
        let keys: HashSet<_> = pending.iter().map(|command| command.submitted_by).collect();
        let (mut reader, mut found) = (BatchReader::default(), HashMap::new());
        let is_signal =
            |name: &str, is_output| is_output || ["hSignalEvent", "hFence"].contains(&name);
        let times = keys.iter().map(|call| self.time(call.at));
        let span = times.clone().min().zip(times.max());
        for part in self.parts() {
            if span.is_none_or(|(first, last)| last < part.start || part.end < first) {
                continue;
            }
            for call in reader.read(part, Detail::Arguments).calls() {
                let key = Moment { thread: part.thread(), at: call.stored.start };
                if keys.contains(&key) {
                    let signals_awaited = !handles(&call, is_signal).is_disjoint(awaited);
                    let lists = handles(&call, |name, _| name == "phCommandLists");
                    found.insert(key, Submission { signals_awaited, lists });
                }
            }
        }
        found
    }

    /// The lists that hold a signal of `event`, each with when it was last appended. This reads back
    /// to `since`, and further until it has met the start of each of the `regular` lists.
    fn lists_that_signal(
        &self,
        event: u64,
        regular: BTreeSet<u64>,
        since: Time,
    ) -> HashMap<u64, Time> {
        let mut parts = Vec::from_iter(self.parts());
        parts.sort_by_key(|part| Reverse(part.end));
        let (mut signals, mut emptied) = (HashMap::new(), HashMap::new());
        let mut reader = BatchReader::default();
        for part in parts {
            let began_later = |list| emptied.get(list).is_some_and(|&time| part.end < time);
            if part.end < since && regular.iter().all(began_later) {
                break;
            }
            for call in reader.read(part, Detail::Arguments).calls() {
                let signals_in = |name| handle(&call, name) == Some(event);
                let (times, list) = match &*call.name() {
                    _ if self.is_failure(&call.stored) => continue,
                    "zeCommandListCreate" => (&mut emptied, "phCommandList"),
                    "zeCommandListReset" | "zeCommandListDestroy" => (&mut emptied, "hCommandList"),
                    "zeCommandListAppendSignalEvent" if signals_in("hEvent") => {
                        (&mut signals, "hCommandList")
                    }
                    name if name.contains("Append") && signals_in("hSignalEvent") => {
                        (&mut signals, "hCommandList")
                    }
                    _ => continue,
                };
                if let Some(list) = handle(&call, list) {
                    let latest = times.entry(list).or_insert(call.start);
                    *latest = call.start.max(*latest);
                }
            }
        }
        signals.retain(|list, appended| emptied.get(list).is_none_or(|time| time < appended));
        signals
    }
}

/// In each queue, the commands up to the last that `is_awaited` picks.
fn up_to_last(pending: &[Command], is_awaited: impl Fn(&Command) -> bool) -> Vec<Command> {
    let queues = pending.chunk_by(|a, b| a.queue == b.queue);
    let reached = queues.filter_map(|queue| Some(&queue[..=queue.iter().rposition(&is_awaited)?]));
    reached.flatten().copied().collect()
}

fn handle(call: &HostCall, argument: &str) -> Option<u64> {
    handles(call, |name, _| name == argument).pop_first()
}

/// The handles in the arguments that `is_wanted` picks, by their name and whether they are outputs.
fn handles(call: &HostCall, is_wanted: impl Fn(&str, bool) -> bool) -> BTreeSet<u64> {
    let arguments = call.decode().map(|decoded| decoded.arguments).unwrap_or_default();
    let wanted =
        arguments.into_iter().filter(|argument| is_wanted(argument.name, argument.is_output));
    let values = wanted.flat_map(|argument| match argument.value {
        Value::List { items, .. } => items,
        value => vec![value],
    });
    let handle = |value| match value {
        Value::Handle(handle @ 1..) => Some(handle),
        _ => None,
    };
    values.filter_map(handle).collect()
}
