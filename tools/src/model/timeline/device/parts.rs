//! The layers and tasks of an NPU inference.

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

impl Queues<'_, '_> {
    /// Layers nest in the inference, unless they overlap. Those, and tasks, go on rows below it.
    pub(super) fn add_parts(&mut self, parts: &[Part], (own, start, nanos): (Track, Time, u64)) {
        let is_shown = |part: &&Part| part.kind != PartKind::Reading && part.duration_ns > 0;
        let mut parts = Vec::from_iter(parts.iter().filter(is_shown));
        parts.sort_by_key(|part| part.offset_ns);
        let mut nested_until = 0;
        for part in parts {
            let (is_layer, start) = (part.kind == PartKind::Layer, start.plus(part.offset_ns));
            let end = part.offset_ns.saturating_add(part.duration_ns);
            let track = if is_layer && nested_until <= part.offset_ns && end <= nanos {
                nested_until = end;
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
            self.canvas.slice_of_any_name(Slice {
                track,
                category: if is_layer { "layer" } else { "task" },
                name: self.process.label(part.name).0,
                start,
                extent: Extent::Nanos(part.duration_ns),
                details: &details,
            });
        }
    }
}
