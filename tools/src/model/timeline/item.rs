//! What a timeline is made of, and what a file format must do to spell it.

use xputrace_format::Value;

use crate::model::Time;

/// Both numbers are unique in a timeline. They are the system's own wherever that is possible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Track {
    pub pid: u32,
    pub tid: u32,
}

/// An instant within a slice that is on the timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub track: Track,
    pub time: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrackKind {
    Thread,
    /// It holds slices, other tracks, or both.
    Row,
    Counter {
        unit: &'static str,
    },
}

pub type Detail<'a> = (&'a str, Value<'a>);

/// Two on one track either nest or do not overlap. Where two start together, or one starts as the
/// other ends, they must be drawn from the outside in and from left to right.
pub struct Slice<'a> {
    pub track: Track,
    pub category: &'static str,
    pub name: &'a str,
    pub start: Time,
    pub extent: Extent,
    pub details: &'a [Detail<'a>],
}

#[derive(Clone, Copy)]
pub enum Extent {
    Nanos(u64),
    /// It had not ended when the trace did.
    Open,
    /// A mark, with no length.
    Instant,
}

impl Extent {
    #[inline]
    pub fn end(self, start: Time) -> Time {
        match self {
            Self::Nanos(nanos) => start.plus(nanos),
            Self::Open => Time(i64::MAX),
            Self::Instant => start,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Leaves,
    Arrives,
}

/// All but slices. A track is named before it is used, and after its parent.
pub enum Item<'a> {
    Process {
        pid: u32,
        name: &'a str,
    },
    Track {
        track: Track,
        kind: TrackKind,
        /// `None` is the process.
        parent: Option<Track>,
        /// Siblings are shown from the lowest up.
        order: u32,
        name: &'a str,
        /// With those of its ancestors, for a format whose tracks do not nest.
        full_name: &'a str,
    },
    /// The value holds until the track's next.
    Counter {
        track: Track,
        full_name: &'a str,
        unit: &'static str,
        time: Time,
        value: f64,
    },
    /// One end of a flow, on the innermost slice at that place, which has been encoded.
    Flow {
        id: u64,
        name: &'static str,
        phase: Phase,
        track: Track,
        time: Time,
    },
}

pub trait Encoding: Sync {
    /// The bytes of a `lasting` encoder may have those of others between them. There is one such
    /// at a time.
    fn encoder(&self, lasting: bool) -> Box<dyn Encoder>;
}

pub trait Encoder {
    /// Begins a look: what many slices may have in common, which only this encoder can use.
    fn spell_name(
        &mut self,
        category: &'static str,
        name: &str,
        look: &mut Vec<u8>,
        out: &mut Vec<u8>,
    );

    /// Adds to a look. What it adds does not depend on what is there.
    fn spell_details(&mut self, details: &[Detail], look: &mut Vec<u8>, out: &mut Vec<u8>);

    /// With the next, it does the same for one detail, whose name is then spelled only once.
    fn spell_key(&mut self, name: &str, key: &mut Vec<u8>, out: &mut Vec<u8>);

    fn spell_value(&mut self, key: &[u8], value: &Value, look: &mut Vec<u8>, out: &mut Vec<u8>);

    /// `details` follow the look's. Nearly all items are slices, and this way stay in registers.
    fn slice(
        &mut self,
        at: Place,
        extent: Extent,
        look: &[u8],
        details: &[Detail],
        out: &mut Vec<u8>,
    );

    fn encode(&mut self, item: Item, out: &mut Vec<u8>);

    /// Writes what it has held back.
    fn flush(&mut self, _out: &mut Vec<u8>) {}
}

/// An encoder, with what it has written.
pub struct Pen {
    encoder: Box<dyn Encoder>,
    out: Vec<u8>,
    look: Vec<u8>,
}

impl Pen {
    pub fn new(encoder: Box<dyn Encoder>, out: Vec<u8>) -> Self {
        Self { encoder, out, look: Vec::new() }
    }

    pub fn spell_look(
        &mut self,
        category: &'static str,
        name: &str,
        details: &[Detail],
        look: &mut Vec<u8>,
    ) {
        self.encoder.spell_name(category, name, look, &mut self.out);
        self.spell_details(details, look);
    }

    pub fn spell_details(&mut self, details: &[Detail], look: &mut Vec<u8>) {
        self.encoder.spell_details(details, look, &mut self.out);
    }

    pub fn spell_key(&mut self, name: &str, key: &mut Vec<u8>) {
        self.encoder.spell_key(name, key, &mut self.out);
    }

    #[inline]
    pub fn spell_value(&mut self, key: &[u8], value: &Value, look: &mut Vec<u8>) {
        self.encoder.spell_value(key, value, look, &mut self.out);
    }

    #[inline]
    pub fn put(&mut self, item: Item) {
        self.encoder.encode(item, &mut self.out);
    }

    pub fn slice(&mut self, Slice { track, category, name, start, extent, details }: Slice) {
        self.look.clear();
        self.encoder.spell_name(category, name, &mut self.look, &mut self.out);
        self.encoder.slice(
            Place { track, time: start },
            extent,
            &self.look,
            details,
            &mut self.out,
        );
    }

    #[inline]
    pub fn slice_with_look(&mut self, at: Place, extent: Extent, look: &[u8], details: &[Detail]) {
        self.encoder.slice(at, extent, look, details, &mut self.out);
    }

    pub fn written(&self) -> usize {
        self.out.len()
    }

    /// Gives what it has written, and goes on in `empty`.
    pub fn take(&mut self, empty: Vec<u8>) -> Vec<u8> {
        self.encoder.flush(&mut self.out);
        std::mem::replace(&mut self.out, empty)
    }
}
