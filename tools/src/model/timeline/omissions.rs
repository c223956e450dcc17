//! A track that shows what was not recorded, so that no gap passes for idleness.

use super::{Canvas, Extent, Slice};
use crate::model::Time;

pub fn draw(canvas: &mut Canvas) {
    let process = canvas.process;
    let Some(first) = process.definitions().clock.first_pair() else { return };
    let began = process.time(first.ticks).max(Time(0));
    let until = |start, end: Option<Time>| {
        (start, end.map_or(Extent::Open, |end| Extent::Nanos(end.since(start))))
    };
    let settings = process.selection_notes().map(|text| (text, (began, Extent::Instant)));
    let discarded = process.kept_since().map(|end| ("discarded".into(), until(began, Some(end))));
    let pauses =
        process.pauses().into_iter().map(|(start, end)| ("paused".into(), until(start, end)));
    let mut track = None;
    for (name, (start, extent)) in settings.chain(discarded).chain(pauses) {
        let track = *track.get_or_insert_with(|| canvas.track(None, 0, "not recorded"));
        let (category, name, details) = ("omission", &*name, &[]);
        canvas.slice_of_any_name(Slice { track, category, name, start, extent, details });
    }
}
