//! A track for each hardware counter and sensor that was sampled over time.

use std::collections::BTreeMap;

use xputrace_format::counters::{CounterSet, ENERGY, Kind, Source};

use super::{Canvas, Track};
use crate::model::Time;

/// After a device's queues, and after the devices.
const ORDER: u32 = 1 << 21;
const UNITS: [&str; 9] = ["bytes", "ns", "percent", "MHz", "W", "J", "°C", "cycles", "events"];

struct Drawn {
    tracks: Vec<Option<Track>>,
    until: Time,
    joules: f64,
}

pub fn draw(canvas: &mut Canvas) {
    let (process, mut sets) = (canvas.process, BTreeMap::new());
    process.for_each_reading(|reading| {
        if reading.set.source == Source::Query {
            return;
        }
        let new = || Drawn { tracks: tracks(canvas, reading.set), until: Time(0), joules: 0.0 };
        let drawn = sets.entry(reading.set.id).or_insert_with(new);
        // A value holds from the start of its sample.
        let start = Time(reading.end.0.saturating_sub_unsigned(reading.length_ns)).max(drawn.until);
        drawn.until = start;
        for ((track, counter), &value) in
            drawn.tracks.iter().zip(&reading.set.counters).zip(reading.values)
        {
            match *track {
                Some(track) if counter.name == ENERGY && value.is_finite() => {
                    drawn.joules += value;
                    canvas.sample(track, reading.end.max(start), drawn.joules);
                }
                Some(track) => canvas.sample(track, start, value),
                None => {}
            }
        }
    });
}

fn tracks(canvas: &mut Canvas, set: &CounterSet) -> Vec<Option<Track>> {
    let (device, name) = match (&set.card, set.tile) {
        (Some(card), _) => {
            (None, format!("{} {}", card.name, card.pci_address.as_deref().unwrap_or_default()))
        }
        (_, Some(tile)) => (Some(canvas.device(set.device)), format!("{}, tile {tile}", set.group)),
        _ => (Some(canvas.device(set.device)), set.group.clone()),
    };
    let parent = canvas.track(device, ORDER, name.trim_end());
    let counters = set.counters.iter().zip(0..);
    Vec::from_iter(counters.map(|(counter, order)| {
        let unit = UNITS.into_iter().find(|unit| *unit == counter.unit);
        let name = match unit {
            None if !counter.unit.is_empty() => format!("{} ({})", counter.name, counter.unit),
            _ => counter.name.clone(),
        };
        let is_shown = !matches!(counter.kind, Kind::Timestamp | Kind::Other);
        is_shown.then(|| canvas.counter(Some(parent), order, name, unit.unwrap_or_default()))
    }))
}
