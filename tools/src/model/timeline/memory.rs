//! Counters of the memory that a process has allocated through an API.

use super::Canvas;
use crate::model::facts::kind_name;
use crate::model::{MemoryEvent, MemoryFunctions, Time};

/// After the devices.
const ORDER: u32 = 1 << 16;

pub fn draw(canvas: &mut Canvas) {
    let (process, to) = (canvas.process, canvas.selection.to);
    let functions = MemoryFunctions::of(process);
    let parts = process.parts().filter(|part| to.is_none_or(|to| part.start <= to));
    let (mut levels, mut now) = (std::collections::BTreeMap::new(), Time::default());
    functions.replay(parts.collect(), |event| {
        let (allocation, time, sign) = match event {
            MemoryEvent::Allocated(allocation) => (allocation, Some(allocation.start), 1),
            MemoryEvent::Freed(allocation, time) => (allocation, time, -1),
        };
        now = time.unwrap_or(now).max(now);
        let Some(bytes) = allocation.bytes else { return };
        let kind = kind_name(allocation.kind);
        let (track, level) = levels.entry(kind).or_insert_with(|| {
            (canvas.counter(None, ORDER, format!("allocated {kind} memory"), "bytes"), 0)
        });
        *level += sign * i128::from(bytes);
        canvas.sample(*track, now, *level as f64);
    });
}
