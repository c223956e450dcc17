//! The events of all threads and processes, by their start.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use rustc_hash::FxHashMap;
use xputrace_format::Detail;

use super::{Batch, BatchReader, HostEvent, Part, Process, Time, Trace};

/// Shared among the parts that are open at once. One that exceeds its share is read again for the rest.
const MAX_HELD_BYTES: usize = 48 << 20;

impl Trace {
    /// Holds only the parts that span the time it has reached: about one a thread. Processes
    /// whose times are unknown come last.
    pub fn for_each_event_by_start<E>(
        &self,
        mut visit: impl FnMut(&Part, HostEvent) -> Result<(), E>,
    ) -> Result<(), E> {
        let (timed, untimed): (Vec<_>, Vec<_>) =
            self.processes().iter().partition(|process| process.has_times());
        merge(&timed, &mut visit)?;
        untimed.chunks(1).try_for_each(|process| merge(process, &mut visit))
    }
}

fn merge<E>(
    processes: &[&Process],
    visit: &mut impl FnMut(&Part, HostEvent) -> Result<(), E>,
) -> Result<(), E> {
    let mut parts: Vec<_> = processes.iter().flat_map(|process| process.parts()).collect();
    parts.sort_by_key(|part| part.start);
    let share = MAX_HELD_BYTES / most_at_once(&parts);
    // Each part's next start, its index, and how many of its rows have been visited.
    let mut heads = BinaryHeap::new();
    let (mut reader, mut held, mut opened) = (BatchReader::default(), FxHashMap::default(), 0);
    loop {
        let next_start = heads.peek().map(|&Reverse((start, _, _))| start);
        let is_due = |part: &Part| next_start.is_none_or(|next| part.start <= next);
        let (key, visited) = if parts.get(opened).is_some_and(is_due) {
            opened += 1;
            (opened - 1, 0)
        } else {
            let Some(mut head) = heads.peek_mut() else {
                return Ok(());
            };
            let Reverse((_, key, visited)) = *head;
            let (skipped, (batch, starts, left)): &(usize, (Batch, Vec<Time>, usize)) = &held[&key];
            if let Some(event) = batch.event(visited - skipped) {
                visit(&batch.part, event)?;
            }
            if let Some(&start) = starts.get(visited - skipped + 1) {
                *head = Reverse((start, key, visited + 1));
                continue;
            }
            PeekMut::pop(head);
            let is_done = *left == 0;
            held.remove(&key);
            if is_done {
                continue;
            }
            (key, visited + 1)
        };
        let rows = reader.read(parts[key], Detail::Arguments).by_start(visited, share);
        if let Some(&start) = rows.1.first() {
            heads.push(Reverse((start, key, visited)));
            held.insert(key, (visited, rows));
        }
    }
}

/// One at least. `parts` are in the order of their starts.
fn most_at_once(parts: &[Part]) -> usize {
    let mut ends = BinaryHeap::new();
    let open = parts.iter().map(|part| {
        while ends.peek().is_some_and(|&Reverse(end)| end < part.start) {
            ends.pop();
        }
        ends.push(Reverse(part.end));
        ends.len()
    });
    open.max().unwrap_or(1)
}
