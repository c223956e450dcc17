//! The layers and tasks of an NPU inference.

use rangemap::{RangeMap, RangeSet};
use xputrace_format::Value;
use xputrace_format::npu::{Part, PartKind};

use super::{Extent, Queues, Row, Slice, Track};
use crate::model::Time;

pub fn kind_name(kind: PartKind) -> &'static str {
    match kind {
        PartKind::Layer => "layers",
        PartKind::Dpu => "DPU",
        PartKind::Dma => "DMA",
        PartKind::Software => "software",
        PartKind::OtherTask | PartKind::Reading => "other tasks",
    }
}

/// What lies on an inference's own track.
#[derive(Default)]
struct Nest {
    nanos: u64,
    /// Each has its start as its value, so that neighbours are not joined.
    layers: RangeMap<u64, u64>,
    tasks: RangeSet<u64>,
}

impl Nest {
    /// False if it does not fit. Layers come before tasks.
    fn take(&mut self, part: &Part) -> bool {
        let span = part.offset_ns..part.offset_ns.saturating_add(part.duration_ns);
        if span.is_empty() || span.end > self.nanos {
            return false;
        }
        let is_layer = part.kind == PartKind::Layer;
        let fits = !self.tasks.overlaps(&span)
            && (self.layers.overlapping(&span))
                .all(|(layer, _)| !is_layer && layer.start <= span.start && span.end <= layer.end);
        match (fits, is_layer) {
            (false, _) => {}
            (true, true) => self.layers.insert(span, part.offset_ns),
            (true, false) => self.tasks.insert(span),
        }
        fits
    }
}

impl Queues<'_, '_> {
    /// Layers nest in the inference, and tasks in those. Those that would overlap another there go
    /// on rows of their kind, just below.
    pub(super) fn add_parts(&mut self, parts: &[Part], (own, start, nanos): (Track, Time, u64)) {
        if parts.is_empty() {
            return;
        }
        let is_shown = |part: &&Part| part.kind != PartKind::Reading && part.duration_ns > 0;
        let mut parts = Vec::from_iter(parts.iter().filter(is_shown));
        // Computing comes before the transfers that run beside it.
        parts.sort_by_key(|part| (part.kind == PartKind::Dma, part.offset_ns));
        let is_layer = |part: &Part| part.kind == PartKind::Layer;
        let (layers, tasks): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| is_layer(part));
        let mut nest = Nest { nanos, ..Nest::default() };
        let all = layers.into_iter().chain(tasks);
        let mut parts = Vec::from_iter(all.map(|part| (part, nest.take(part))));
        parts.sort_by_key(|(part, _)| (part.offset_ns, !is_layer(part)));
        for (part, is_nested) in parts {
            let (is_layer, start) = (is_layer(part), start.plus(part.offset_ns));
            let track = if is_nested {
                own
            } else {
                let lanes = self.queue(part.queue).part_lanes.entry(part.kind);
                let lane = lanes.or_default().place(start, part.duration_ns);
                self.track(part.queue, Row::Part(part.kind, lane))
            };
            let operation = self.process.label(part.operation).0;
            let mut details = vec![
                ("type", Value::Text { bytes: operation.into(), omitted: 0 }),
                ("sequence", Value::Unsigned(part.sequence)),
            ];
            match is_layer {
                true => details.extend(
                    ["dpu_ns", "dma_ns", "software_ns"]
                        .into_iter()
                        .zip(part.engine_ns.map(Value::Unsigned)),
                ),
                false => details.push(("engine", Value::Named(kind_name(part.kind)))),
            }
            // A task often has its layer's name.
            let name = self.process.label(part.name).0;
            let name =
                if is_layer { name.into() } else { format!("{}: {name}", kind_name(part.kind)) };
            self.canvas.slice_of_any_name(Slice {
                track,
                category: if is_layer { "layer" } else { "task" },
                name: &name,
                start,
                extent: Extent::Nanos(part.duration_ns),
                details: &details,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_nests_unless_it_would_cross_another() {
        use PartKind::*;
        let mut nest = Nest { nanos: 100, ..Nest::default() };
        for (kind, offset_ns, duration_ns, fits) in [
            (Layer, 0, 40, true),
            (Layer, 40, 20, true),
            (Layer, 50, 20, false),
            (Layer, 90, 20, false),
            (Dpu, 10, 30, true),
            (Dma, 5, 10, false),
            (Dma, 0, 10, true),
            (Dpu, 55, 10, false),
            (Dma, 60, 5, true),
        ] {
            let part = Part { kind, offset_ns, duration_ns, ..Part::default() };
            assert_eq!(nest.take(&part), fits, "{part:?}");
        }
    }
}
