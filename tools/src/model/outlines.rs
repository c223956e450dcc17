//! Picks the chunks that a question needs, by their outlines.

use std::collections::HashMap;

use xputrace_format::{Chunk, FunctionId, HostTicks, Moment, Outline};

use super::{BatchReader, Part, Process, Time};

impl Process {
    /// `None` if it has none that can be read, and may then hold anything.
    fn outline<'t>(&'t self, chunk: &Chunk, reader: &mut BatchReader<'t>) -> Option<Outline> {
        reader.with(self, |reader| reader.outline(chunk)).ok()?
    }

    /// Keeps those that may call a function that is `wanted`.
    pub fn retain_callers(&self, parts: &mut Vec<Part>, wanted: impl Fn(FunctionId) -> bool) {
        let mut reader = BatchReader::default();
        parts.retain(|part| {
            let outline = self.outline(part.chunk, &mut reader);
            outline.is_none_or(|outline| outline.functions.into_iter().any(&wanted))
        });
    }

    /// The starts of the ranges that begin in these parts and end in none of them, each with the
    /// part that has its begin.
    pub(super) fn open_ranges<'t>(
        &'t self,
        parts: impl Iterator<Item = Part<'t>>,
    ) -> Vec<(HostTicks, Part<'t>)> {
        let (mut reader, mut halves) = (BatchReader::default(), HashMap::<_, (i64, Vec<_>)>::new());
        for part in parts {
            let outline = self.outline(part.chunk, &mut reader).unwrap_or_default();
            for (start, is_end) in outline.range_halves {
                let (balance, holders) = halves.entry(start).or_default();
                *balance += if is_end { -1 } else { 1 };
                holders.extend((!is_end).then_some(part));
                if *balance == 0 {
                    halves.remove(&start);
                }
            }
        }
        let all = halves.into_iter();
        all.flat_map(|(start, (_, holders))| holders.into_iter().map(move |it| (start, it)))
            .collect()
    }

    /// Those with a record about a command that was under way in the window, or with a reading of
    /// a clock in it.
    pub(super) fn device_chunks(&self, window: Option<(Time, Time)>) -> Vec<&Chunk> {
        let all = self.file.chunks().iter().filter(|chunk| chunk.has_device_records());
        let Some((from, to)) = window else { return all.collect() };
        let (mut reader, mut is_next_needed) = (BatchReader::default(), HashMap::new());
        let mut chunks = Vec::from_iter(all.rev().filter(|chunk| {
            // The layers of an inference come before its ending, and have no times of the host.
            let is_next_needed = is_next_needed.entry(chunk.thread()).or_insert(false);
            let is_needed = match self.outline(chunk, &mut reader).map(|it| it.device_span) {
                Some(Some((first, last))) => self.time(first) <= to && from <= self.time(last),
                Some(None) => *is_next_needed,
                None => true,
            };
            std::mem::replace(is_next_needed, is_needed) || is_needed
        }));
        chunks.reverse();
        chunks
    }

    /// Work from outside a range only seems not to end, if its ending is in a chunk that is not read.
    pub(super) fn is_within(&self, range: Option<(Time, Time)>, submission: Moment) -> bool {
        range.is_none_or(|(from, to)| (from..=to).contains(&self.time(submission.at)))
    }

    /// How many chunks it takes to go once through its calls and its device commands.
    pub fn readings(&self) -> usize {
        self.parts().count() + 2 * self.device_chunks(None).len()
    }
}
