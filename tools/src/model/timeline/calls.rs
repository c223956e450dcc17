//! Has other threads encode a process's parts a little ahead, and writes them in order of time.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, sync_channel};

use xputrace_format::Detail;

use super::host::{self, Builds};
use super::item::Pen;
use super::links::{Linked, Links};
use super::memory::Levels;
use super::output::lock;
use super::size::weight;
use super::{Canvas, Encoding, Track};
use crate::model::{BatchReader, MemoryChanges, MemoryFunctions, MemoryReplay, Part, Time};

/// Bounds the memory for encoded parts, however many cores there are.
const MAX_PARTS_AHEAD: usize = 8;

type Drawn = (Vec<u8>, Linked, MemoryChanges);

pub struct Calls<'a, 't> {
    pub links: Links,
    memory: (MemoryReplay, Levels),
    unread: std::vec::IntoIter<Part<'t>>,
    ahead: VecDeque<(Part<'t>, Receiver<Drawn>)>,
    begin: &'a dyn Fn(Part<'t>, Track) -> Receiver<Drawn>,
}

/// Draws all calls. `meanwhile` says how far it needs them, so that the two share the cores.
pub fn with(
    canvas: &mut Canvas,
    encoding: &dyn Encoding,
    meanwhile: impl FnOnce(&mut Canvas, &mut Calls),
) {
    let (process, selection, output) = (canvas.process, canvas.selection, canvas.output);
    let (builds, mut parts) = (&Builds::of(process), selection.parts(process));
    parts.sort_by_key(|part| part.start);
    for part in &parts {
        canvas.thread(part.thread());
    }
    // A range that starts later needs the parts before it too.
    let functions = &selection.from.is_none().then(|| MemoryFunctions::of(process));
    let readers = &Mutex::new(Vec::<BatchReader>::new());
    rayon::in_place_scope(|scope| {
        let begin = |part, track| {
            let (done, drawn) = sync_channel(1);
            scope.spawn(move |_| {
                let mut pen = Pen::new(encoding.encoder(false), output.buffer());
                let mut reader = lock(readers).pop().unwrap_or_default();
                let batch = reader.read(part, Detail::Arguments);
                lock(readers).push(reader);
                let changes = functions.as_ref().map(|functions| functions.changes(&batch));
                let linked = host::draw(&batch, track, selection, builds, &mut pen);
                // Nobody waits for it if writing has failed.
                let _ = done.send((pen.take(Vec::new()), linked, changes.unwrap_or_default()));
            });
            drawn
        };
        let (links, memory, ahead) = Default::default();
        let mut calls = Calls { links, memory, unread: parts.into_iter(), ahead, begin: &begin };
        calls.read_ahead(canvas);
        meanwhile(canvas, &mut calls);
        calls.draw_until(Time(i64::MAX), canvas);
        calls.links.finish(canvas);
    });
}

impl Calls<'_, '_> {
    /// Draws all that start by that time, and some more.
    #[inline]
    pub fn draw_until(&mut self, time: Time, canvas: &mut Canvas) {
        while self.ahead.front().is_some_and(|(part, _)| part.start <= time) {
            self.draw_next(canvas);
        }
    }

    fn draw_next(&mut self, canvas: &mut Canvas) {
        if let Some((part, drawn)) = self.ahead.pop_front()
            && let Ok((piece, linked, changes)) = drawn.recv()
        {
            let (thread, track) = (part.thread(), canvas.thread(part.thread()));
            canvas.output.add_weight(weight(&part, canvas.selection.from, canvas.selection.to));
            canvas.insert(track, piece);
            self.links.add(thread, track, linked, canvas);
            let next = self.ahead.front().map(|next| &next.0).or(self.unread.as_slice().first());
            let (replay, levels) = &mut self.memory;
            replay.add(changes, next.map(|next| next.start), |event| levels.draw(event, canvas));
        }
        self.read_ahead(canvas);
    }

    fn read_ahead(&mut self, canvas: &mut Canvas) {
        while self.ahead.len() < MAX_PARTS_AHEAD.min(2 * rayon::current_num_threads())
            && canvas.output.is_open()
            && let Some(part) = self.unread.next()
        {
            let drawn = (self.begin)(part, canvas.thread(part.thread()));
            self.ahead.push_back((part, drawn));
        }
    }
}
