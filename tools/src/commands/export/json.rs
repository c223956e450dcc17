//! Spells a timeline in the Trace Event format, one event a line.

use std::io::{self, Write};

use xputrace_format::Value;

use crate::model::timeline::{self, Encoding, Extent, Item, Slice, Track};
use crate::model::{Time, Trace};
use crate::text::{Lossless, More, Shown};

/// Readers hold numbers as doubles, so a larger one is written as text.
const MAX_EXACT: u64 = 1 << 53;

pub fn write(trace: &Trace, out: &mut (impl Write + Send)) -> io::Result<()> {
    out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut is_first = true;
    timeline::encode(trace, &Json, |piece| {
        // Each event brings the comma before it.
        let skips_comma = !piece.is_empty() && std::mem::take(&mut is_first);
        out.write_all(&piece[usize::from(skips_comma)..])
    })?;
    out.write_all(b"\n]}\n")
}

struct Json;

impl Encoding for Json {
    fn encode(&self, item: Item, out: &mut Vec<u8>) {
        let out = &mut Out(out);
        match item {
            Item::Process { pid, name } => {
                out.metadata("process_name", Track { pid, tid: pid }, name)
            }
            Item::Track { track, name } => out.metadata("thread_name", track, name),
            Item::Slice(slice) => out.slice(&slice),
            Item::Flow { id, name, from, to } => {
                // Without `bp`, a flow would end on the next slice and not on the one around it.
                for (phase, (track, time)) in [(r#""s""#, from), (r#""f","bp":"e""#, to)] {
                    out.open_event(phase, name, track).raw(r#","cat":"flow","ts":"#).time(time);
                    out.raw(r#","id":"#).integer(id).raw("}");
                }
            }
        }
    }
}

struct Out<'a>(&'a mut Vec<u8>);

impl Out<'_> {
    fn metadata(&mut self, kind: &str, track: Track, name: &str) {
        self.open_event(r#""M""#, kind, track).raw(r#","args":{"name":"#).string(name).raw("}}");
    }

    fn slice(&mut self, slice: &Slice) {
        let phase = match slice.extent {
            Extent::Nanos(_) => r#""X""#,
            Extent::Open => r#""B""#,
            Extent::Instant => r#""i","s":"t""#,
        };
        self.open_event(phase, slice.name, slice.track);
        self.raw(r#","cat":""#).raw(slice.category).raw(r#"","ts":"#).time(slice.start);
        if let Extent::Nanos(nanos) = slice.extent {
            self.raw(r#","dur":"#).micros(nanos);
        }
        self.raw(r#","args":"#).object(slice.details).raw("}");
    }

    #[inline]
    fn open_event(&mut self, phase: &str, name: &str, track: Track) -> &mut Self {
        self.raw(",\n{\"ph\":").raw(phase).raw(r#","name":"#).string(name);
        self.raw(r#","pid":"#).integer(track.pid).raw(r#","tid":"#).integer(track.tid)
    }

    fn object(&mut self, fields: &[(&str, Value)]) -> &mut Self {
        self.sequence(["{", "}"], fields, |out, (name, value)| {
            out.string(name).raw(":").value(value)
        })
    }

    fn value(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Unsigned(number) if *number <= MAX_EXACT => self.integer(*number),
            Value::Signed(number) if number.unsigned_abs() <= MAX_EXACT => self.integer(*number),
            Value::Float(number) if number.is_finite() => self.shown(value),
            Value::Bool(_) => self.shown(value),
            Value::Named(name) => self.string(name),
            Value::Text { bytes, omitted } => {
                self.string(&format!("{}{}", Lossless(bytes), More(*omitted)))
            }
            Value::Struct { fields, .. } => self.object(fields),
            Value::List { items, omitted } => {
                let more =
                    (*omitted > 0).then(|| Value::Text { bytes: Vec::new(), omitted: *omitted });
                self.sequence(["[", "]"], items.iter().chain(&more), Self::value)
            }
            // What is left is shown with digits and C identifiers, which need no escapes.
            _ => self.raw("\"").shown(value).raw("\""),
        }
    }

    #[inline]
    fn sequence<T>(
        &mut self,
        [open, close]: [&str; 2],
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        self.raw(open);
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.raw(",");
            }
            write(self, item);
        }
        self.raw(close)
    }

    fn time(&mut self, time: Time) -> &mut Self {
        self.micros(time.since(Time(0)))
    }

    fn micros(&mut self, nanos: u64) -> &mut Self {
        let digit = |place: u64| b'0' + (nanos / place % 10) as u8;
        self.integer(nanos / 1000);
        self.0.extend([b'.', digit(100), digit(10), digit(1)]);
        self
    }

    fn string(&mut self, text: &str) -> &mut Self {
        serde_json::to_writer(&mut *self.0, text).expect("writing to memory does not fail");
        self
    }

    fn shown(&mut self, value: &Value) -> &mut Self {
        write!(self.0, "{}", Shown(value)).expect("writing to memory does not fail");
        self
    }

    #[inline]
    fn integer(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.raw(itoa::Buffer::new().format(number))
    }

    #[inline]
    fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }
}
