//! Counters of the memory that a process has allocated through an API.

use std::collections::BTreeMap;

use super::{Canvas, Track};
use crate::model::facts::kind_name;
use crate::model::{MemoryEvent, MemoryFunctions, Time};
use crate::text::duration;

/// After the devices.
const ORDER: u32 = 1 << 16;
/// More parts before the range are not read, since that would take longer than the range.
const MAX_EARLIER_PARTS: usize = 256;

/// For a range that starts late. The others' counters are drawn with their calls.
pub fn draw(canvas: &mut Canvas) {
    let (process, to) = (canvas.process, canvas.selection.to);
    let from @ Some(_) = canvas.selection.from else { return };
    let functions = MemoryFunctions::of(process);
    let mut parts = Vec::from_iter(process.parts());
    parts.retain(|part| to.is_none_or(|to| part.start <= to));
    process.retain_callers(&mut parts, |function| functions.contains(function));
    let is_too_late =
        |&from: &Time| parts.iter().filter(|part| part.end < from).count() > MAX_EARLIER_PARTS;
    let since = from.filter(is_too_late);
    parts.retain(|part| since.is_none_or(|since| since <= part.end));
    crate::progress::expect(parts.len());

    let mut levels = Levels { since, ..Levels::default() };
    functions.replay(parts, |event| levels.draw(event, canvas));
}

#[derive(Default)]
pub struct Levels {
    /// What was allocated earlier is not counted.
    since: Option<Time>,
    now: Time,
    by_kind: BTreeMap<&'static str, (Track, i128)>,
}

impl Levels {
    pub fn draw(&mut self, event: MemoryEvent, canvas: &mut Canvas) {
        let (allocation, time, sign) = match event {
            MemoryEvent::Allocated(allocation) => (allocation, Some(allocation.start), 1),
            MemoryEvent::Freed(allocation, time) => (allocation, time, -1),
        };
        self.now = time.unwrap_or(self.now).max(self.now);
        let Some(bytes) = allocation.bytes.filter(|_| self.since <= Some(allocation.start)) else {
            return;
        };
        let kind = kind_name(allocation.kind);
        let (track, level) = self.by_kind.entry(kind).or_insert_with(|| {
            let since =
                self.since.map(|since| format!(" since {}", duration(since.since(Time(0)))));
            let name = format!("{kind} memory allocated{}", since.unwrap_or_default());
            (canvas.counter(None, ORDER, name, "bytes"), 0)
        });
        *level += sign * i128::from(bytes);
        canvas.sample(*track, self.now, *level as f64);
    }
}
