//! Has other threads encode a process's parts a little ahead, and writes them in order of time.

use std::collections::BTreeMap;

use xputrace_format::Detail;

use super::host::{self, Builds};
use super::item::Pen;
use super::links::{Linked, Links};
use super::memory::Levels;
use super::size::weight;
use super::{Canvas, Encoding, Track, ranges};
use crate::model::ahead::read_ahead;
use crate::model::ranges::Range;
use crate::model::{BatchReader, MemoryChanges, MemoryFunctions, MemoryReplay, Part, Time};

type Drawn = (Vec<u8>, Linked, MemoryChanges);

struct Job<'t> {
    part: Part<'t>,
    track: Track,
    /// Its start, unless that is before the start of an earlier part of its thread.
    due: Time,
    /// Those that begin in it, or before the first that is drawn, and do not end in it.
    split_ranges: Vec<Range>,
}

pub struct Calls<'a, 't> {
    pub links: Links,
    memory: (MemoryReplay, Levels),
    undrawn: &'a [Job<'t>],
    drawn: &'a mut dyn Iterator<Item = Drawn>,
}

/// Draws all calls and ranges. `meanwhile` says how far it needs them, so that the two share the
/// cores.
pub fn with<'t>(
    canvas: &mut Canvas<'t>,
    encoding: &dyn Encoding,
    meanwhile: impl FnOnce(&mut Canvas, &mut Calls),
) {
    let (process, selection, output) = (canvas.process, canvas.selection, canvas.output);
    let (builds, jobs) = (&Builds::of(process), plan(canvas));
    // A range that starts later needs the parts before it too.
    let functions = &selection.from.is_none().then(|| MemoryFunctions::of(process));
    let draw = |reader: &mut _, job: &Job<'t>| -> Drawn {
        let mut pen = Pen::new(encoding.encoder(false), output.buffer());
        let batch = BatchReader::read(reader, job.part, Detail::Arguments);
        let changes = functions.as_ref().map(|functions| functions.changes(&batch));
        let linked = host::draw(&batch, &job.split_ranges, job.track, selection, builds, &mut pen);
        (pen.take(Vec::new()), linked, changes.unwrap_or_default())
    };
    read_ahead(&jobs, draw, |drawn| {
        let (links, memory) = Default::default();
        let mut calls = Calls { links, memory, undrawn: &jobs, drawn };
        meanwhile(canvas, &mut calls);
        calls.draw_until(Time(i64::MAX), canvas);
        calls.links.finish(canvas);
    });
}

/// The parts of a thread keep their order, since viewers nest by order what has the same time.
fn plan<'t>(canvas: &mut Canvas<'t>) -> Vec<Job<'t>> {
    let mut parts = canvas.selection.parts(canvas.process);
    let mut by_start = parts.clone();
    by_start.sort_by_key(|part| part.start);
    by_start.iter().for_each(|part| _ = canvas.thread(part.thread()));

    let (mut split, mut latest) = (ranges::draw_apart(canvas), BTreeMap::new());
    let mut jobs = Vec::from_iter(parts.drain(..).map(|part| {
        let due = latest.entry(part.thread()).or_insert(part.start);
        *due = part.start.max(*due);
        let own = split.entry(part.thread()).or_default();
        let split_ranges = own.drain(..own.partition_point(|it| it.start <= part.end)).collect();
        Job { part, track: canvas.thread(part.thread()), due: *due, split_ranges }
    }));
    for range in split.into_values().flatten() {
        let track = canvas.thread(range.thread);
        ranges::slice(canvas.process, &range, track, |slice| _ = canvas.slice(slice));
    }
    jobs.sort_by_key(|job| job.due);
    jobs
}

impl Calls<'_, '_> {
    /// Draws all that start by that time, and some more.
    #[inline]
    pub fn draw_until(&mut self, time: Time, canvas: &mut Canvas) {
        while let Some((job, later)) = self.undrawn.split_first().filter(|it| it.0.due <= time) {
            self.undrawn = if canvas.output.is_open() { later } else { &[] };
            self.draw(job, canvas);
        }
    }

    fn draw(&mut self, &Job { ref part, track, .. }: &Job, canvas: &mut Canvas) {
        let Some((piece, linked, changes)) = self.drawn.next() else { return };
        canvas.output.add_weight(weight(part, canvas.selection.from, canvas.selection.to));
        canvas.insert(track, piece);
        self.links.add(part.thread(), track, linked, canvas);
        let ((replay, levels), next) = (&mut self.memory, self.undrawn.first());
        replay.add(changes, next.map(|next| next.due), |event| levels.draw(event, canvas));
    }
}
