//! What a summary says of NPU graphs. Its JSON is this, field for field.

mod steps;
pub mod text;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use serde::Serialize;
use xputrace_format::note::Category;
use xputrace_format::npu::{self, Argument, Extension, Layers, Origin, Part, PartKind};
use xputrace_format::{HostTicks, LabelId};

use crate::model::{DeviceCommand, Outcome, Process, Time, Trace};
use steps::Steps;

#[derive(Default, Serialize)]
pub struct Report<'t> {
    /// Those whose version is above the newest that the tracer knew.
    newer_extensions: BTreeSet<&'t Extension>,
    /// By process, in the order of creation.
    graphs: Vec<GraphRow<'t>>,
    failed_builds: Vec<Build<'t>>,
    /// For each process that repeats a sequence of graphs.
    steps: Vec<Steps<'t>>,
    /// How long the tracer took to read layers' times.
    layer_reading_ns: u64,
}

#[derive(Serialize)]
struct Build<'t> {
    #[serde(flatten)]
    process: crate::model::Who,
    /// Compiling or loading.
    build_ns: Option<u64>,
    result: u32,
    origin: Origin,
    flags: u32,
    build_flags: &'t str,
    bytes: u64,
    hash: Option<&'t str>,
    is_hash_sampled: bool,
    /// The driver's, so it says nothing of a blob.
    compiler_version: Option<&'t str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    build_log: &'t str,
}

#[derive(Serialize)]
struct GraphRow<'t> {
    name: &'t str,
    /// Of its first creation.
    #[serde(flatten)]
    build: Build<'t>,
    creations: u64,
    argument_count: u32,
    arguments: &'t [Argument],
    initialize_ns: Option<u64>,
    count: u64,
    /// Inferences whose times are upper bounds, as is then each figure that they enter.
    host_bounded: u64,
    first_ns: Option<u64>,
    /// Of the inferences after the first.
    p50_ns: Option<u64>,
    p99_ns: Option<u64>,
    /// The median time to its submission from the end of the inference before, of any graph.
    gap_ns: Option<u64>,
    /// Some gaps began at an end that the host saw late, and so may have been longer.
    is_gap_bounded: bool,
    profiling: Layers,
    profiled_inferences: u64,
    /// Longest first.
    layers: Vec<LayerRow<'t>>,
}

/// Sums over the profiled inferences.
#[derive(Default, Serialize)]
struct LayerRow<'t> {
    name: &'t str,
    #[serde(rename = "type")]
    operation: &'t str,
    total_ns: u64,
    dpu_ns: u64,
    dma_ns: u64,
    software_ns: u64,
}

#[derive(Clone, Copy)]
struct Inference {
    label: LabelId,
    submitted: Time,
    nanos: Option<u64>,
    end: Option<Time>,
    is_bounded: bool,
}

/// What the device records say of one graph.
#[derive(Default)]
struct Tally<'t> {
    lengths: Vec<Option<u64>>,
    gaps: Vec<u64>,
    is_gap_bounded: bool,
    host_bounded: u64,
    profiled: u64,
    layers: BTreeMap<LabelId, LayerRow<'t>>,
}

impl<'t> Report<'t> {
    /// `None` if there is nothing to say.
    pub fn of(trace: &'t Trace) -> Option<Self> {
        let mut report = Self::default();
        for process in trace.processes() {
            let extensions = process.definitions().extensions.iter();
            report
                .newer_extensions
                .extend(extensions.filter(|known| known.version > known.newest_known));
            if !process.definitions().graphs.is_empty() {
                report.add(process);
            }
        }
        let is_empty = report.graphs.is_empty() && report.failed_builds.is_empty();
        Some(report).filter(|report| !is_empty || !report.newer_extensions.is_empty())
    }

    fn add(&mut self, process: &'t Process) {
        let mut inferences = Vec::new();
        let mut tallies = BTreeMap::<_, Tally>::new();
        let Ok(()) = process.for_each_command_with_parts(|found, parts| {
            if process.label(found.command.label).1 == Category::Inference {
                inferences.push(Inference::of(process, &found));
                let reading =
                    tallies.entry(found.command.label).or_default().add_parts(process, parts);
                self.layer_reading_ns = self.layer_reading_ns.saturating_add(reading);
            }
            Ok::<_, Infallible>(())
        });
        inferences.sort_by_key(|inference| (inference.submitted, inference.end));
        let (mut previous_end, mut was_bounded) = (None, false);
        for inference in &inferences {
            let tally = tallies.entry(inference.label).or_default();
            tally.lengths.push(inference.nanos);
            tally.host_bounded += u64::from(inference.is_bounded);
            tally.gaps.extend(previous_end.map(|end| inference.submitted.since(end)));
            tally.is_gap_bounded |= std::mem::replace(&mut was_bounded, inference.is_bounded);
            previous_end =
                inference.end.map(|end| previous_end.map_or(end, |previous| end.max(previous)));
        }
        // What was left out would pass for a gap, or for a slow step.
        if process.omits().device_times {
            tallies.values_mut().for_each(|tally| tally.gaps.clear());
        } else {
            self.steps.extend(Steps::find(process, &inferences));
        }

        let mut rows = BTreeMap::<_, usize>::new();
        for graph in process.definitions().graphs.values() {
            if graph.result != 0 {
                self.failed_builds.push(Build::of(process, graph));
            } else if let Some(&row) = rows.get(&graph.label) {
                self.graphs[row].creations += 1;
            } else {
                rows.insert(graph.label, self.graphs.len());
                let tally = tallies.remove(&graph.label).unwrap_or_default();
                self.graphs.push(GraphRow::of(process, graph, tally));
            }
        }
    }
}

fn span(process: &Process, start: HostTicks, end: HostTicks) -> Option<u64> {
    process.has_times().then(|| process.time(end).since(process.time(start)))
}

/// By nearest rank.
fn percentile(sorted: &[u64], percent: usize) -> Option<u64> {
    sorted.get((sorted.len() * percent).div_ceil(100).checked_sub(1)?).copied()
}

impl Inference {
    fn of(process: &Process, found: &DeviceCommand) -> Self {
        let submitted = process.time(found.command.submitted_by.at);
        let (nanos, end) = match found.outcome {
            Outcome::Timed { duration, placement } => {
                (Some(duration), placement.map(|placement| placement.start.plus(duration)))
            }
            _ => (found.ended_by.map(|end| end.since(submitted)), found.ended_by),
        };
        Self {
            label: found.command.label,
            submitted,
            nanos,
            end,
            is_bounded: found.ended_by.is_some(),
        }
    }
}

impl<'t> Tally<'t> {
    /// Returns what reading them cost.
    fn add_parts(&mut self, process: &'t Process, parts: &[Part]) -> u64 {
        let of_kind = |kind| parts.iter().filter(move |part| part.kind == kind);
        self.profiled += u64::from(of_kind(PartKind::Layer).next().is_some());
        for part in of_kind(PartKind::Layer) {
            let row = self.layers.entry(part.name).or_default();
            (row.name, row.operation) =
                (process.label(part.name).0, process.label(part.operation).0);
            let [dpu, dma, software] = part.engine_ns;
            let sums = [&mut row.total_ns, &mut row.dpu_ns, &mut row.dma_ns, &mut row.software_ns];
            for (sum, nanos) in sums.into_iter().zip([part.duration_ns, dpu, dma, software]) {
                *sum = sum.saturating_add(nanos);
            }
        }
        of_kind(PartKind::Reading).next().map_or(0, |part| part.duration_ns)
    }
}

impl<'t> Build<'t> {
    fn of(process: &Process, graph: &'t npu::Graph) -> Self {
        Self {
            process: process.who(),
            build_ns: span(process, graph.start, graph.end)
                .filter(|_| graph.origin != Origin::Unseen),
            result: graph.result,
            origin: graph.origin,
            flags: graph.flags,
            build_flags: &graph.build_flags,
            bytes: graph.bytes,
            hash: graph.hash.as_deref(),
            is_hash_sampled: graph.is_hash_sampled,
            compiler_version: graph
                .compiler_version
                .as_deref()
                .filter(|_| graph.origin != Origin::Blob),
            build_log: &graph.build_log,
        }
    }
}

impl<'t> GraphRow<'t> {
    fn of(process: &Process, graph: &'t npu::Graph, mut tally: Tally<'t>) -> Self {
        let mut calls = process.definitions().graph_initializations.iter();
        let call = calls.find(|call| call.label == graph.label);
        let mut later = Vec::from_iter(tally.lengths.iter().skip(1).flatten().copied());
        later.sort_unstable();
        tally.gaps.sort_unstable();
        let mut layers = Vec::from_iter(tally.layers.into_values());
        layers.sort_by_key(|layer| Reverse(layer.total_ns));
        Self {
            name: &graph.name,
            build: Build::of(process, graph),
            creations: 1,
            argument_count: graph.argument_count,
            arguments: &graph.arguments,
            initialize_ns: call.and_then(|call| span(process, call.start, call.end)),
            count: tally.lengths.len() as u64,
            host_bounded: tally.host_bounded,
            first_ns: tally.lengths.first().copied().flatten().filter(|_| !process.omits().time),
            p50_ns: percentile(&later, 50),
            p99_ns: percentile(&later, 99),
            gap_ns: percentile(&tally.gaps, 50),
            is_gap_bounded: tally.is_gap_bounded,
            profiling: graph.layers,
            profiled_inferences: tally.profiled,
            layers,
        }
    }
}
