//! The program's own ranges: around their calls where they nest, and else on rows of their own.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;

use xputrace_format::{ThreadId, Value};

use super::lanes::Lanes;
use super::{Canvas, Extent, Slice, Track};
use crate::model::Process;
use crate::model::ranges::{Range, RangeEnd};

/// Draws marks, and the ranges that do not nest. The others go between the calls, so it gives
/// those of them that no one part holds, by their start.
pub fn draw_apart(canvas: &mut Canvas) -> BTreeMap<ThreadId, VecDeque<Range>> {
    let (process, selection) = (canvas.process, canvas.selection);
    let mut rows = BTreeMap::<ThreadId, (Lanes, Vec<Track>)>::new();
    let mut split = BTreeMap::<_, VecDeque<_>>::new();
    let Ok(()) = process.for_each_range(selection.window(), |range| {
        if range.nests() {
            range.is_split.then(|| split.entry(range.thread).or_default().push_back(range));
        } else if selection.admits_name(process.range_name(range.name).1) {
            let mut track = canvas.thread(range.thread);
            if range.end != RangeEnd::AtOnce {
                let (lanes, tracks) = rows.entry(range.thread).or_default();
                let lane =
                    lanes.place(range.start, extent(&range).end(range.start).since(range.start));
                if lane == tracks.len() {
                    let name = format!("ranges of thread {}", range.thread.0);
                    tracks.push(canvas.track(None, 0, name));
                }
                track = tracks[lane];
            }
            slice(process, &range, track, |slice| _ = canvas.slice_of_any_name(slice));
        }
        Ok::<_, Infallible>(())
    });
    split.values_mut().for_each(|own| own.make_contiguous().sort_by_key(|range| range.start));
    split
}

pub fn extent(range: &Range) -> Extent {
    match range.end {
        RangeEnd::AtOnce => Extent::Instant,
        RangeEnd::At(end) => Extent::Nanos(end.since(range.start)),
        RangeEnd::Never => Extent::Open,
    }
}

pub fn slice(process: &Process, range: &Range, track: Track, draw: impl FnOnce(Slice)) {
    let (domain, name) = process.range_name(range.name);
    let details = [
        (!domain.is_empty())
            .then_some(("domain", Value::Text { bytes: domain.into(), omitted: 0 })),
        (range.end == RangeEnd::Never).then_some(("unfinished", Value::Bool(true))),
    ];
    let (start, details) = (range.start, &Vec::from_iter(details.into_iter().flatten()));
    draw(Slice { track, category: "range", name, start, extent: extent(range), details });
}
