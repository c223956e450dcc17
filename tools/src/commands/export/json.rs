//! Spells a timeline in the Trace Event format, one event a line.

use std::io::{self, Write};

use xputrace_format::{Argument, Value};

use crate::model::looks::{Ending, Spell};
use crate::model::timeline::{
    Detail, Encoder, Encoding, Excess, Extent, Item, Phase, Place, Timeline, Track, TrackKind,
};
use crate::model::{HostCall, Time};
use crate::text::{Lossless, More, Shown};

/// Readers hold numbers as doubles, so a larger one is written as text.
const MAX_EXACT: u64 = 1 << 53;

pub fn write(timeline: &Timeline, out: &mut (impl Write + Send)) -> io::Result<Option<Excess>> {
    out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut is_first = true;
    let excess = timeline.encode(&Json, |piece| {
        // Each event brings the comma before it.
        let skips_comma = !piece.is_empty() && std::mem::take(&mut is_first);
        out.write_all(&piece[usize::from(skips_comma)..])
    })?;
    out.write_all(b"\n]}\n").map(|()| excess)
}

/// Keeps the text that names the latest track, since the next event is nearly always on it too.
#[derive(Default)]
struct JsonEncoder {
    track: Option<Track>,
    place: Vec<u8>,
}

struct Json;

impl Encoding for Json {
    fn encoder(&self, _: bool) -> Box<dyn Encoder> {
        Box::<JsonEncoder>::default()
    }
}

impl Encoder for JsonEncoder {
    /// The object of details stays open, and each brings the comma after it.
    fn spell_name(
        &mut self,
        category: &'static str,
        name: &str,
        look: &mut Vec<u8>,
        _: &mut Vec<u8>,
    ) {
        Out(look)
            .raw(r#","name":"#)
            .string(name)
            .raw(r#","cat":""#)
            .raw(category)
            .raw(r#"","args":{"#);
    }

    fn spell_details(&mut self, details: &[Detail], look: &mut Vec<u8>, _: &mut Vec<u8>) {
        Out(look).details(details);
    }

    fn spell_key(&mut self, name: &str, key: &mut Vec<u8>, _: &mut Vec<u8>) {
        Out(key).string(name).raw(":");
    }

    fn spell_value(&mut self, key: &[u8], value: &Value, look: &mut Vec<u8>, _: &mut Vec<u8>) {
        look.extend_from_slice(key);
        Out(look).value(value).raw(",");
    }

    fn slice(
        &mut self,
        Place { track, time: start }: Place,
        extent: Extent,
        look: &[u8],
        details: &[Detail],
        out: &mut Vec<u8>,
    ) {
        let out = &mut Out(out);
        match extent {
            Extent::Nanos(nanos) => {
                self.open(out, r#""X""#, track).time(start).raw(r#","dur":"#).micros(nanos)
            }
            Extent::Open => self.open(out, r#""B""#, track).time(start),
            Extent::Instant => self.open(out, r#""i","s":"t""#, track).time(start),
        };
        out.0.extend_from_slice(look);
        out.details(details).close("}}");
    }

    fn encode(&mut self, item: Item, out: &mut Vec<u8>) {
        let out = &mut Out(out);
        match item {
            Item::Process { pid, name } => {
                self.open(out, r#""M""#, Track { pid, tid: pid }).metadata("process_name", name);
            }
            Item::Track { kind: TrackKind::Counter { .. }, .. } => {}
            Item::Track { track, full_name, .. } => {
                self.open(out, r#""M""#, track).metadata("thread_name", full_name);
            }
            Item::Counter { track, full_name, unit, time, value } => {
                out.raw(",\n{\"ph\":\"C\",\"pid\":").integer(track.pid).time(time);
                out.raw(r#","name":"#).string(full_name).raw(r#","args":{"#).string(unit).raw(":");
                match value as i64 {
                    whole if whole as f64 == value => out.integer(whole),
                    _ => out.shown(&Value::Float(value)),
                };
                out.raw("}}");
            }
            Item::Flow { id, name, phase, track, time } => {
                // Without `bp`, a flow would end on the next slice and not on the one around it.
                let phase = if phase == Phase::Leaves { r#""s""# } else { r#""f","bp":"e""# };
                self.open(out, phase, track).time(time).raw(r#","name":""#).raw(name);
                out.raw(r#"","cat":"flow","id":"#).integer(id).raw("}");
            }
        }
    }
}

impl JsonEncoder {
    #[inline(always)]
    fn open<'o, 'b>(&mut self, out: &'o mut Out<'b>, phase: &str, track: Track) -> &'o mut Out<'b> {
        if self.track.replace(track) != Some(track) {
            self.place.clear();
            let place = &mut Out(&mut self.place);
            place.raw(r#","pid":"#).integer(track.pid).raw(r#","tid":"#).integer(track.tid);
        }
        out.raw(",\n{\"ph\":").raw(phase).0.extend_from_slice(&self.place);
        out
    }
}

/// Spells a call's arguments as an event's `args`, or as nothing if they cannot be decoded.
pub struct Arguments;

impl Spell for Arguments {
    fn begin(&mut self, _: &str, look: &mut Vec<u8>) {
        look.push(b'{');
    }

    fn key(&mut self, index: usize, argument: &Argument, key: &mut Vec<u8>) {
        Out(key).raw(if index == 0 { "" } else { "," }).string(argument.name).raw(":");
    }

    fn value(&mut self, key: &[u8], value: &Value, look: &mut Vec<u8>) {
        look.extend_from_slice(key);
        Out(look).value(value);
    }

    fn end(&mut self, _: &HostCall, ending: Ending, look: &mut Vec<u8>) {
        if let Some(value) = ending.returned {
            let comma = if look == b"{" { "" } else { "," };
            Out(look).raw(comma).raw(r#""returned":"#).value(value);
        }
        match ending.is_decoded {
            true => look.push(b'}'),
            false => look.clear(),
        }
    }
}

struct Out<'a>(&'a mut Vec<u8>);

impl Out<'_> {
    fn metadata(&mut self, kind: &str, name: &str) {
        self.raw(r#","name":""#).raw(kind).raw(r#"","args":{"name":"#).string(name).raw("}}");
    }

    fn details(&mut self, details: &[Detail]) -> &mut Self {
        details
            .iter()
            .fold(self, |out, (name, value)| out.string(name).raw(":").value(value).raw(","))
    }

    /// Drops the comma after the last member.
    #[inline]
    fn close(&mut self, brackets: &str) -> &mut Self {
        self.0.pop_if(|last| *last == b',');
        self.raw(brackets)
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
            Value::Struct { fields, .. } => self.raw("{").details(fields).close("}"),
            Value::List { items, omitted } => {
                let more =
                    (*omitted > 0).then(|| Value::Text { bytes: Vec::new(), omitted: *omitted });
                items
                    .iter()
                    .chain(&more)
                    .fold(self.raw("["), |out, item| out.value(item).raw(","))
                    .close("]")
            }
            // What is left is shown with digits and C identifiers, which need no escapes.
            _ => self.raw("\"").shown(value).raw("\""),
        }
    }

    fn time(&mut self, time: Time) -> &mut Self {
        self.raw(r#","ts":"#).micros(time.since(Time(0)))
    }

    fn micros(&mut self, nanos: u64) -> &mut Self {
        let digit = |place: u64| b'0' + (nanos / place % 10) as u8;
        self.integer(nanos / 1000);
        self.0.extend([b'.', digit(100), digit(10), digit(1)]);
        self
    }

    fn string(&mut self, text: &str) -> &mut Self {
        if text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
            return self.raw("\"").raw(text).raw("\"");
        }
        serde_json::to_writer(&mut *self.0, text).expect("writing to memory does not fail");
        self
    }

    fn shown(&mut self, value: &Value) -> &mut Self {
        Shown(value).append_to(self.0);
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
