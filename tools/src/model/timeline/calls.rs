//! Has other threads encode a process's parts a little ahead, and writes them in order of time.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};

use xputrace_format::Detail;

use super::host::{self, Builds};
use super::item::Pen;
use super::links::{Linked, Links};
use super::size::weight;
use super::{Canvas, Encoding, Track};
use crate::model::{BatchReader, Part, Time};

/// Bounds the memory for encoded parts, however many cores there are.
const MAX_PARTS_AHEAD: usize = 8;

type Drawn = (Vec<u8>, Linked);

pub struct Calls<'a, 't> {
    pub links: Links,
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
    rayon::in_place_scope(|scope| {
        let begin = |part, track| {
            let (done, drawn) = sync_channel(1);
            scope.spawn(move |_| {
                let mut pen = Pen::new(encoding.encoder(false), output.buffer());
                let batch = BatchReader::default().read(part, Detail::Arguments);
                let linked = host::draw(&batch, track, selection, builds, &mut pen);
                // Nobody waits for it if writing has failed.
                let _ = done.send((pen.take(Vec::new()), linked));
            });
            drawn
        };
        let (links, ahead) = (Links::default(), VecDeque::new());
        let mut calls = Calls { links, unread: parts.into_iter(), ahead, begin: &begin };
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
            && let Ok((piece, linked)) = drawn.recv()
        {
            let (thread, track) = (part.thread(), canvas.thread(part.thread()));
            canvas.output.add_weight(weight(&part, canvas.selection.from, canvas.selection.to));
            canvas.insert(track, piece);
            self.links.add(thread, track, linked, canvas);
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
