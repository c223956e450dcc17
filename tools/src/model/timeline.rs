//! A trace as named tracks, with slices, counters and flows. A file format only has to spell each
//! slice and [`Item`]. To show something new, write a source that draws on a [`Canvas`], and list it in
//! [`SOURCES`].

mod calls;
mod canvas;
mod counters;
mod device;
mod facts;
mod gauge;
mod host;
mod ids;
mod item;
mod lanes;
mod links;
mod media;
mod memory;
mod omissions;
mod output;
mod ranges;
mod size;

use std::io;

pub use canvas::Canvas;
pub use item::{Detail, Encoder, Encoding, Extent, Item, Phase, Place, Slice, Track, TrackKind};

use super::{Process, Selection, Time, Trace};
use ids::Ids;
use output::Output;

/// Each draws its share of one process, after the calls and the device work.
const SOURCES: &[fn(&mut Canvas)] = &[omissions::draw, memory::draw, counters::draw];

pub struct Timeline<'a> {
    pub trace: &'a Trace,
    pub selection: &'a Selection,
    /// The bytes that a browser can open.
    pub limit: u64,
    pub stops_at_limit: bool,
}

/// A timeline is larger than its limit.
pub struct Excess {
    /// A range that should not be.
    pub fitting: (Time, Time),
}

impl<'a> Timeline<'a> {
    /// Those whose times are unknown are left out.
    pub fn processes(&self) -> impl Iterator<Item = &'a Process> {
        let all = self.trace.processes().iter();
        all.filter(|process| process.has_times() && self.selection.admits_process(process))
    }

    /// Hands the encoded timeline to `emit`, piece by piece.
    pub fn encode(
        &self,
        encoding: &dyn Encoding,
        emit: impl FnMut(&[u8]) -> io::Result<()> + Send,
    ) -> io::Result<Option<Excess>> {
        let (selection, mut ids) = (self.selection, Ids::default());
        crate::progress::expect(self.processes().map(|process| selection.readings(process)).sum());
        let most_bytes = if self.stops_at_limit { self.limit } else { u64::MAX };
        let written = Output::with(most_bytes, emit, |output| {
            for process in self.processes().take_while(|_| output.is_open()) {
                let mut canvas = Canvas::new(process, selection, encoding, &mut ids, output);
                calls::with(&mut canvas, encoding, |canvas, calls| {
                    device::draw(canvas, calls);
                    media::draw(canvas, calls);
                });
                SOURCES.iter().take_while(|_| output.is_open()).for_each(|draw| draw(&mut canvas));
                canvas.finish();
            }
        })?;
        Ok((written.bytes > self.limit).then(|| {
            let parts = Vec::from_iter(self.processes().flat_map(|it| selection.parts(it)));
            let most = written.weight * self.limit as f64 / written.bytes as f64;
            Excess { fitting: size::fitting_range(&parts, selection, most) }
        }))
    }
}
