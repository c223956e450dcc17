//! Counters of the memory that a process has allocated through an API.

use std::collections::BTreeMap;

use super::Canvas;
use crate::model::facts::kind_name;
use crate::model::{MemoryEvent, MemoryFunctions, Time};
use crate::text::duration;

/// After the devices.
const ORDER: u32 = 1 << 16;
/// More parts before the range are not read, since that would take longer than the range.
const MAX_EARLIER_PARTS: usize = 256;

pub fn draw(canvas: &mut Canvas) {
    let (process, from, to) = (canvas.process, canvas.selection.from, canvas.selection.to);
    let functions = MemoryFunctions::of(process);
    let mut parts = Vec::from_iter(process.parts());
    parts.retain(|part| to.is_none_or(|to| part.start <= to));
    process.retain_callers(&mut parts, |function| functions.contains(function));
    let is_too_late =
        |&from: &Time| parts.iter().filter(|part| part.end < from).count() > MAX_EARLIER_PARTS;
    let since = from.filter(is_too_late);
    parts.retain(|part| since.is_none_or(|since| since <= part.end));
    let since_when = since.map(|since| format!(" since {}", duration(since.since(Time(0)))));
    crate::progress::expect(parts.len());

    let (mut levels, mut now) = (BTreeMap::new(), Time::default());
    functions.replay(parts, |event| {
        let (allocation, time, sign) = match event {
            MemoryEvent::Allocated(allocation) => (allocation, Some(allocation.start), 1),
            MemoryEvent::Freed(allocation, time) => (allocation, time, -1),
        };
        now = time.unwrap_or(now).max(now);
        let Some(bytes) = allocation.bytes.filter(|_| since <= Some(allocation.start)) else {
            return;
        };
        let kind = kind_name(allocation.kind);
        let (track, level) = levels.entry(kind).or_insert_with(|| {
            let name = format!("{kind} memory allocated{}", since_when.as_deref().unwrap_or(""));
            (canvas.counter(None, ORDER, name, "bytes"), 0)
        });
        *level += sign * i128::from(bytes);
        canvas.sample(*track, now, *level as f64);
    });
}
