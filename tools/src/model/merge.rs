//! The events of all threads and processes, by their start.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, HashMap};

use xputrace_format::Detail;

use super::{BatchReader, HostEvent, Part, Process, Trace};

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
    let mut unread = parts.into_iter().enumerate().peekable();
    let mut reader = BatchReader::default();
    let mut batches = HashMap::new();
    // For each open batch: its next start, its key, and that row's place in its order.
    let mut heads = BinaryHeap::new();
    loop {
        let next_start = heads.peek().map(|&Reverse((start, _, _))| start);
        let is_due = |(_, part): &(_, Part)| next_start.is_none_or(|next| part.start <= next);
        if let Some((key, part)) = unread.next_if(is_due) {
            let batch = reader.read(part, Detail::Arguments);
            let order = batch.rows_by_start();
            if let Some(&(start, _)) = order.first() {
                heads.push(Reverse((start, key, 0)));
                batches.insert(key, (batch, order));
            }
            continue;
        }
        let Some(mut head) = heads.peek_mut() else {
            return Ok(());
        };
        let Reverse((_, key, place)) = *head;
        let (batch, order) = &batches[&key];
        if let Some(event) = batch.event(order[place].1) {
            visit(&batch.part, event)?;
        }
        if let Some(&(start, _)) = order.get(place + 1) {
            *head = Reverse((start, key, place + 1));
        } else {
            PeekMut::pop(head);
            batches.remove(&key);
        }
    }
}
