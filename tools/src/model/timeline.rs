//! A trace as named tracks, with slices, counters and flows. A file format only has to spell each
//! [`Item`]. To show something new, write a source that draws on a [`Canvas`], and list it in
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
mod output;
mod ranges;

use std::io;

pub use canvas::{Canvas, Place};
pub use item::{Detail, Encoder, Encoding, Extent, Item, Phase, Slice, Track, TrackKind};

use super::{Selection, Trace};
use ids::Ids;
use output::Output;

/// Each draws its share of one process, after the calls and the device work.
const SOURCES: &[fn(&mut Canvas)] = &[ranges::draw, memory::draw, counters::draw];

/// Hands the encoded timeline to `emit`, piece by piece. Processes whose times are unknown are
/// left out.
pub fn encode(
    trace: &Trace,
    selection: &Selection,
    encoding: &dyn Encoding,
    emit: impl FnMut(&[u8]) -> io::Result<()> + Send,
) -> io::Result<()> {
    let mut ids = Ids::default();
    let processes = trace.processes().iter();
    let processes = processes.filter(|it| it.has_times() && selection.admits_process(it));
    Output::with(emit, |output| {
        for process in processes.take_while(|_| output.is_open()) {
            let mut canvas = Canvas::new(process, selection, encoding, &mut ids, output);
            calls::with(&mut canvas, encoding, |canvas, calls| {
                device::draw(canvas, calls);
                media::draw(canvas, calls);
            });
            SOURCES.iter().for_each(|draw| draw(&mut canvas));
            canvas.finish();
        }
    })
}
