//! The program's own ranges: around their calls where they nest, and else on rows of their own.

use std::collections::BTreeMap;
use std::convert::Infallible;

use xputrace_format::{ThreadId, Value};

use super::lanes::Lanes;
use super::{Canvas, Extent, Slice, Track};
use crate::model::ranges::RangeEnd;

pub fn draw(canvas: &mut Canvas) {
    let (process, selection) = (canvas.process, canvas.selection);
    let mut rows = BTreeMap::<ThreadId, (Lanes, Vec<Track>)>::new();
    let Ok(()) = process.for_each_range(selection.window(), |range| {
        let (start, (domain, name)) = (range.start, process.range_name(range.name));
        let extent = match range.end {
            RangeEnd::AtOnce => Extent::Instant,
            RangeEnd::At(end) => Extent::Nanos(end.since(start)),
            RangeEnd::Never => Extent::Open,
        };
        let mut track = canvas.thread(range.thread);
        if range.may_overlap && range.end != RangeEnd::AtOnce && selection.admits_name(name) {
            let (lanes, tracks) = rows.entry(range.thread).or_default();
            let lane = lanes.place(start, extent.end(start).since(start));
            if lane == tracks.len() {
                tracks.push(canvas.track(None, 0, format!("ranges of thread {}", range.thread.0)));
            }
            track = tracks[lane];
        }
        let details = [
            (!domain.is_empty())
                .then_some(("domain", Value::Text { bytes: domain.into(), omitted: 0 })),
            (range.end == RangeEnd::Never).then_some(("unfinished", Value::Bool(true))),
        ];
        let details = &Vec::from_iter(details.into_iter().flatten());
        canvas.slice(Slice { track, category: "range", name, start, extent, details });
        Ok::<_, Infallible>(())
    });
}
