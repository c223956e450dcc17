//! The tracks of a process's media sessions, and the asynchronous operations on them.

use std::collections::BTreeMap;

use xputrace_format::Value;
use xputrace_format::media::{Kind, Operation};

use super::calls::Calls;
use super::lanes::Lanes;
use super::{Canvas, Extent, Slice, Track};
use crate::model::media::{ended_by, four_characters, kind_name, title};

/// Between the devices and the process's counters.
const FIRST_ORDER: u32 = 1 << 15;

pub fn draw(canvas: &mut Canvas, calls: &mut Calls) {
    let (process, mut sessions) = (canvas.process, BTreeMap::new());
    if !canvas.selection.admits_media() {
        return;
    }
    process.for_each_media_operation_around(canvas.selection.range(), |operation| {
        let number = operation.stream.session;
        let session = sessions.entry(number).or_insert_with(|| {
            let order = FIRST_ORDER.saturating_add(number);
            let track = canvas.track(None, order, format!("media session {number}"));
            Session { track, lanes: BTreeMap::new(), rows: BTreeMap::new() }
        });
        session.add(operation, canvas, calls);
    });
}

struct Session {
    track: Track,
    lanes: BTreeMap<Kind, Lanes>,
    /// By kind and lane. Operations with no known end have no lane.
    rows: BTreeMap<(Kind, Option<usize>), Track>,
}

impl Session {
    fn add(&mut self, operation: Operation, canvas: &mut Canvas, calls: &mut Calls) {
        let (process, stream) = (canvas.process, operation.stream);
        let start = process.time(operation.submitted_by.at);
        let end = operation.end.map(|end| process.time(end.at));
        let nanos = end.map(|end| end.since(start));
        let lane =
            nanos.map(|nanos| self.lanes.entry(stream.kind).or_default().place(start, nanos));
        let track = *self.rows.entry((stream.kind, lane)).or_insert_with(|| {
            let row = match lane {
                None => "no sync".to_owned(),
                Some(0) => "bounded by the host".to_owned(),
                Some(lane) => format!("bounded by the host, lane {}", lane + 1),
            };
            let name = format!("{}, {row}", kind_name(stream.kind));
            canvas.track(Some(self.track), stream.kind as u32, name)
        });

        let mut details = vec![
            ("session", Value::Unsigned(stream.session.into())),
            ("sequence", Value::Unsigned(operation.sequence)),
            ("ended_by", Value::Named(ended_by(operation))),
        ];
        details.extend(end.map(|_| ("timing", Value::Named("bounded by the host"))));
        let frames = stream.frames;
        let formats = [("codec", frames.codec), ("pixel_format", frames.pixels)];
        let formats = formats.map(|(name, code)| Some((name, four_characters(code)?)));
        details.extend(formats.iter().flatten().map(|(name, text)| (*name, Value::Named(text))));
        let sizes = [("width", frames.width), ("height", frames.height)].into_iter();
        let sizes = sizes.filter(|&(_, size)| size > 0);
        details.extend(sizes.map(|(name, size)| (name, Value::Unsigned(size.into()))));

        calls.draw_until(end.unwrap_or(start), canvas);
        let (name, extent) = (&title(stream), nanos.map_or(Extent::Instant, Extent::Nanos));
        let slice = Slice { track, category: "media", name, start, extent, details: &details };
        if let Some(shown) = canvas.slice(slice) {
            calls.links.connect_media(operation, shown, canvas);
        }
    }
}
