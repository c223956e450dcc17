//! What sources draw one process on. It leaves out what the selection does, and tracks that stay
//! empty, so a source need look at the selection only to read less.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use xputrace_format::{DeviceId, ThreadId};

use super::item::Pen;
use super::{Detail, Encoding, Extent, Ids, Item, Output, Phase, Place, Slice, Track, TrackKind};
use crate::model::{Process, Selection, Time};

const PIECE_BYTES: usize = 1 << 20;
/// Siblings of one order get this many ids at a time, since JSON's viewers sort tracks by id.
const IDS_AT_ONCE: u32 = 16;

pub struct Canvas<'a> {
    pub process: &'a Process,
    pub selection: &'a Selection,
    pub(super) output: &'a Output<'a>,
    ids: &'a mut Ids,
    pen: Pen,
    pid: u32,
    /// Until it is first needed.
    process_name: Option<String>,
    tracks: FxHashMap<u32, Known>,
    threads: BTreeMap<ThreadId, Track>,
    devices: BTreeMap<Option<DeviceId>, Track>,
    /// By parent and order: how many there are, and the ids kept for more.
    siblings: BTreeMap<(Option<u32>, u32), (u32, Range<u32>)>,
}

struct Known {
    kind: TrackKind,
    parent: Option<Track>,
    order: u32,
    name: String,
    full_name: String,
    is_hidden: bool,
    is_named: bool,
    /// A counter's last value before the range.
    held: Option<f64>,
}

impl<'a> Canvas<'a> {
    pub(super) fn new(
        process: &'a Process,
        selection: &'a Selection,
        encoding: &dyn Encoding,
        ids: &'a mut Ids,
        output: &'a Output<'a>,
    ) -> Self {
        let pid = ids.claim(process.definitions().process.pid);
        Self {
            process,
            selection,
            output,
            ids,
            pen: Pen::new(encoding.encoder(true), output.buffer()),
            pid,
            process_name: Some(process_name(process, pid)),
            tracks: FxHashMap::default(),
            threads: BTreeMap::new(),
            devices: BTreeMap::new(),
            siblings: BTreeMap::new(),
        }
    }

    /// The track of a thread's calls.
    pub fn thread(&mut self, thread: ThreadId) -> Track {
        if let Some(&track) = self.threads.get(&thread) {
            return track;
        }
        let definitions = self.process.definitions();
        let is_main = thread.0 == definitions.process.pid;
        let tid = if is_main { self.pid } else { self.ids.claim(thread.0) };
        let mut name = definitions.threads.get(&thread).map_or("thread", String::as_str).to_owned();
        if tid != thread.0 {
            name += &format!(" (tid {})", thread.0);
        }
        let track = self.add(tid, TrackKind::Thread, None, 0, name);
        *self.threads.entry(thread).or_insert(track)
    }

    /// The parent of all that is shown of a device. Its queues take the orders below 2²⁰.
    pub fn device(&mut self, id: Option<DeviceId>) -> Track {
        if let Some(&track) = self.devices.get(&id) {
            return track;
        }
        let device = id.and_then(|id| self.process.definitions().devices.get(&id));
        let name = device.map_or("unknown device".into(), |it| self.process.device_title(it));
        let track = self.track(None, id.map_or(0, |id| id.0), name);
        self.known(track).is_hidden = !self.selection.admits_device(self.process, device);
        *self.devices.entry(id).or_insert(track)
    }

    /// A new track for slices or other tracks, under `parent` or else the process. Siblings are
    /// shown by `order`, and then as they were made.
    pub fn track(&mut self, parent: Option<Track>, order: u32, name: impl Into<String>) -> Track {
        self.add_invented(TrackKind::Row, parent, order, name.into())
    }

    /// A new track for [`sample`](Self::sample)s. A unit is a word such as `bytes` or `W`.
    pub fn counter(
        &mut self,
        parent: Option<Track>,
        order: u32,
        name: impl Into<String>,
        unit: &'static str,
    ) -> Track {
        let name = name.into();
        let is_wanted = self.selection.admits_name(&name);
        let track = self.add_invented(TrackKind::Counter { unit }, parent, order, name);
        self.known(track).is_hidden |= !is_wanted;
        track
    }

    /// Gives its start, unless the selection leaves it out.
    pub fn slice(&mut self, slice: Slice) -> Option<Place> {
        self.selection.admits_name(slice.name).then(|| self.slice_of_any_name(slice))?
    }

    /// For one that belongs to another, which has passed the filter on names.
    pub fn slice_of_any_name(&mut self, slice: Slice) -> Option<Place> {
        let place = self.make_room(slice.track, slice.start, slice.extent)?;
        self.pen.slice(slice);
        Some(place)
    }

    /// For [`slice_with_look`](Self::slice_with_look), which is faster where slices repeat.
    pub fn look(&mut self, category: &'static str, name: &str, details: &[Detail]) -> Vec<u8> {
        let mut look = Vec::new();
        self.pen.spell_look(category, name, details, &mut look);
        look
    }

    /// The filter on names is the caller's to apply.
    pub fn slice_with_look(
        &mut self,
        Place { track, time: start }: Place,
        extent: Extent,
        look: &[u8],
        details: &[Detail],
    ) -> Option<Place> {
        let place = self.make_room(track, start, extent)?;
        self.pen.slice_with_look(place, extent, look, details);
        Some(place)
    }

    /// A counter's value from that time on. Those of one track must come in order of time.
    pub fn sample(&mut self, track: Track, time: Time, value: f64) {
        let (from, to) = (self.selection.from, self.selection.to);
        let known = self.known(track);
        if known.is_hidden || !value.is_finite() {
            return;
        } else if from.is_some_and(|from| time <= from) {
            known.held = Some(value);
            return;
        }
        if let Some((from, held)) = from.zip(known.held.take()) {
            self.put_sample(track, from, held);
        }
        if to.is_none_or(|to| time <= to) {
            self.put_sample(track, time, value);
        }
    }

    /// Draws nothing if it would run backwards. A slice with no length can take a flow only
    /// before the next is drawn.
    pub fn flow(&mut self, name: &'static str, from: Place, to: Place) {
        if from.time <= to.time {
            let id = self.ids.flow();
            for (phase, Place { track, time }) in [(Phase::Leaves, from), (Phase::Arrives, to)] {
                self.pen.put(Item::Flow { id, name, phase, track, time });
            }
        }
    }

    /// Adds what another encoder wrote for a thread.
    pub(super) fn insert(&mut self, track: Track, piece: Vec<u8>) {
        if !piece.is_empty() {
            self.name(track);
            self.flush();
        }
        self.output.write(piece);
    }

    pub(super) fn finish(mut self) {
        let held = self.tracks.iter().filter_map(|(&tid, known)| Some((tid, known.held?)));
        for (tid, value) in BTreeMap::from_iter(held).into_iter().filter(|held| held.1 != 0.0) {
            let from = self.selection.from.unwrap_or_default();
            self.put_sample(Track { pid: self.pid, tid }, from, value);
        }
        self.output.write(self.pen.take(Vec::new()));
    }

    fn flush(&mut self) {
        if self.pen.written() > 0 {
            self.output.write(self.pen.take(self.output.buffer()));
        }
    }

    fn make_room(&mut self, track: Track, start: Time, extent: Extent) -> Option<Place> {
        let &mut Known { is_hidden, is_named, .. } = self.known(track);
        if is_hidden || !self.selection.overlaps(start, extent.end(start)) {
            return None;
        }
        if self.pen.written() >= PIECE_BYTES {
            self.flush();
        }
        if !is_named {
            self.name(track);
        }
        Some(Place { track, time: start })
    }

    fn put_sample(&mut self, track: Track, time: Time, value: f64) {
        if self.make_room(track, time, Extent::Instant).is_some()
            && let Known { kind: TrackKind::Counter { unit }, full_name, .. } =
                &self.tracks[&track.tid]
        {
            self.pen.put(Item::Counter { track, full_name, unit, time, value });
        }
    }

    fn add_invented(
        &mut self,
        kind: TrackKind,
        parent: Option<Track>,
        order: u32,
        name: String,
    ) -> Track {
        let key = (parent.map(|parent| parent.tid), order);
        let (count, kept) = self.siblings.entry(key).or_default();
        if Range::is_empty(kept) {
            *kept = self.ids.invent(IDS_AT_ONCE);
        }
        let (tid, order) = (kept.start, order.min((1 << 23) - 1) << 8 | (*count).min(255));
        (kept.start, *count) = (tid + 1, *count + 1);
        self.add(tid, kind, parent, order, name)
    }

    fn add(
        &mut self,
        tid: u32,
        kind: TrackKind,
        parent: Option<Track>,
        order: u32,
        name: String,
    ) -> Track {
        let (full_name, is_hidden) = match parent.map(|parent| self.known(parent)) {
            // Viewers cut long names short, and devices have long names.
            Some(parent) => (format!("{name}: {}", parent.full_name), parent.is_hidden),
            None => (name.clone(), false),
        };
        let (is_named, held) = (false, None);
        let known = Known { kind, parent, order, name, full_name, is_hidden, is_named, held };
        self.tracks.insert(tid, known);
        Track { pid: self.pid, tid }
    }

    fn known(&mut self, track: Track) -> &mut Known {
        self.tracks.get_mut(&track.tid).expect("this canvas made the track")
    }

    fn name(&mut self, track: Track) {
        if std::mem::replace(&mut self.known(track).is_named, true) {
            return;
        }
        if let Some(name) = self.process_name.take() {
            self.pen.put(Item::Process { pid: self.pid, name: &name });
        }
        if let Some(parent) = self.known(track).parent {
            self.name(parent);
        }
        let &Known { kind, parent, order, ref name, ref full_name, .. } = &self.tracks[&track.tid];
        self.pen.put(Item::Track { track, kind, parent, order, name, full_name });
    }
}

fn process_name(process: &Process, pid: u32) -> String {
    let own = &process.definitions().process;
    let mut name = process.program_name().to_owned();
    if let Some(run) = process.run_name {
        name = format!("{run}: {name}");
    }
    if let Some(rank) = process.rank() {
        name += &format!(", rank {rank}");
    }
    if let Some(host) = process.shown_host() {
        name += &format!(" on {host}");
    }
    if pid != own.pid {
        name += &format!(" (pid {})", own.pid);
    }
    name
}
