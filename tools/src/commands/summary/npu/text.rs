//! The NPU's part of a summary, as text.

use std::io::{self, Write};

use xputrace_format::npu::{Layers, Origin};

use super::steps::Steps;
use super::{Build, GraphRow, Report};
use crate::commands::summary::tables::{Row, table};
use crate::text::{Escaped, bytes, counted, duration, duration_or_blank, grouped};

const MAX_DETAILED_GRAPHS: usize = 12;
const MAX_ARGUMENTS: usize = 6;
const MAX_LAYERS: usize = 8;
const MAX_LOG_LINES: usize = 8;
const MAX_STEPPERS: usize = 4;
const MAX_STEP_LINES: usize = 8;

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    if let Some(extension) = report.newer_extensions.iter().max_by_key(|known| known.version) {
        let ([major, minor], [known_major, known_minor]) =
            (extension.version, extension.newest_known);
        writeln!(
            out,
            "\nThe NPU driver is newer than this tool: it has {} {major}.{minor}, and the tool knows \
             {known_major}.{known_minor}.\nCalls that were added since are shown by their slot's number.",
            Escaped(&extension.name)
        )?;
    }
    if !report.graphs.is_empty() {
        write_graphs(out, &report.graphs)?;
    }
    for build in &report.failed_builds {
        writeln!(out, "\nAn NPU graph failed to build, with result {:#x}", build.result)?;
        write_build(out, build)?;
        let lines = Vec::from_iter(build.build_log.lines());
        for line in &lines[lines.len().saturating_sub(MAX_LOG_LINES)..] {
            writeln!(out, "  | {}", Escaped(line))?;
        }
    }
    if report.layer_reading_ns > 0 {
        let time = duration(report.layer_reading_ns);
        writeln!(
            out,
            "\nReading layer times took the tracer {time}, which lengthens gaps and steps."
        )?;
    }
    report.steps.iter().take(MAX_STEPPERS).try_for_each(|steps| write_steps(out, steps))?;
    match report.steps.len().saturating_sub(MAX_STEPPERS) {
        0 => Ok(()),
        more => writeln!(out, "\nand the steps of {more} more processes, which --json lists"),
    }
}

fn write_graphs(out: &mut impl Write, graphs: &[GraphRow]) -> io::Result<()> {
    let inferences = counted(graphs.iter().map(|graph| graph.count).sum(), "inference");
    writeln!(out, "\nNPU: {} ran {inferences}\n", counted(graphs.len() as u64, "graph"))?;
    let rows = graphs.iter().map(|graph| {
        let mark = if graph.host_bounded > 0 { "≤" } else { "" };
        let length = |nanos: Option<u64>| {
            nanos.map(|nanos| format!("{mark}{}", duration(nanos))).unwrap_or_default()
        };
        let origin = match graph.build.origin {
            Origin::Compiled => "compiled",
            Origin::Cache => "cached",
            Origin::Blob => "blob",
            Origin::Model => "model",
            Origin::Unseen => "unseen",
        };
        let cells = [
            origin.into(),
            duration_or_blank(graph.build.build_ns),
            length(graph.first_ns),
            grouped(graph.count),
            length(graph.p50_ns),
            length(graph.p99_ns),
            format!(
                "{}{}",
                if graph.is_gap_bounded { "≥" } else { "" },
                duration_or_blank(graph.gap_ns)
            ),
        ];
        Row { name: graph.name.into(), cells }
    });
    let headings = ["From", "Build", "First", "Count", "p50", "p99", "Gap"];
    writeln!(out, "{}", table("Graph", headings, rows.collect()))?;
    if graphs.iter().any(|graph| graph.host_bounded > 0) {
        writeln!(out, "≤ marks upper bounds: from submission until the host saw the end.")?;
        writeln!(out, "≥ marks gaps that are counted from such an end.")?;
    }
    graphs.iter().take(MAX_DETAILED_GRAPHS).try_for_each(|graph| write_details(out, graph))?;
    if graphs.len() > MAX_DETAILED_GRAPHS {
        writeln!(out, "\n--json has these details for all graphs.")?;
    }
    let lacks_layers = |graph: &&GraphRow| graph.count > 0 && graph.profiled_inferences == 0;
    let mut reasons = Vec::from_iter(graphs.iter().filter(lacks_layers).map(why_no_layers));
    reasons.sort_unstable();
    for same in reasons.chunk_by(|a, b| a == b) {
        writeln!(out, "\nNo layer times for {}: {}", counted(same.len() as u64, "graph"), same[0])?;
    }
    Ok(())
}

fn why_no_layers(graph: &GraphRow) -> &'static str {
    match graph.profiling {
        _ if graph.build.origin == Origin::Blob => {
            "a precompiled blob gives them only if it was compiled for profiling."
        }
        _ if graph.build.origin == Origin::Unseen => "a call that this tool does not know made it.",
        Layers::NotAsked | Layers::Precompiled => "record with --npu-layers to get them.",
        Layers::OldDriver => "--npu-layers needs version 1.5 of the graph extension.",
        Layers::Refused => "the driver would not compile for profiling.",
        Layers::ByProgram | Layers::ByTracer => "none could be read, as when runs overlap.",
    }
}

fn write_build(out: &mut impl Write, build: &Build) -> io::Result<()> {
    write!(out, "  {}", bytes(build.bytes))?;
    if let Some(hash) = build.hash {
        write!(
            out,
            ", {}hash {}",
            if build.is_hash_sampled { "sampled " } else { "" },
            Escaped(hash)
        )?;
    }
    if let Some(version) = build.compiler_version {
        write!(out, ", compiler {}", Escaped(version))?;
    }
    writeln!(out)?;
    if !build.build_flags.is_empty() {
        writeln!(out, "  flags {}", Escaped(build.build_flags))?;
    }
    Ok(())
}

fn write_details(out: &mut impl Write, graph: &GraphRow) -> io::Result<()> {
    write!(out, "\n{}", Escaped(graph.name))?;
    if let Some(nanos) = graph.initialize_ns {
        write!(out, ", initialised in {}", duration(nanos))?;
    }
    if graph.creations > 1 {
        write!(out, ", created {}", counted(graph.creations, "time"))?;
    }
    writeln!(out)?;
    if graph.build.origin != Origin::Unseen {
        write_build(out, &graph.build)?;
    }
    for argument in graph.arguments.iter().take(MAX_ARGUMENTS) {
        writeln!(out, "  {}", Escaped(&argument.to_string()))?;
    }
    if let more @ 1.. = (graph.argument_count as usize).saturating_sub(MAX_ARGUMENTS) {
        writeln!(out, "  and {more} more")?;
    }
    if graph.profiled_inferences == 0 {
        return Ok(());
    }
    let mean = |total: u64| {
        duration_or_blank(Some(total / graph.profiled_inferences).filter(|&nanos| nanos > 0))
    };
    let rows = graph.layers.iter().take(MAX_LAYERS).map(|layer| {
        let [all, dpu, dma, software] =
            [layer.total_ns, layer.dpu_ns, layer.dma_ns, layer.software_ns].map(mean);
        Row {
            name: layer.name.into(),
            cells: [Escaped(layer.operation).to_string(), all, dpu, dma, software],
        }
    });
    let (layers, runs) = (
        counted(graph.layers.len() as u64, "layer"),
        counted(graph.profiled_inferences, "inference"),
    );
    writeln!(out, "  {layers}, timed in {runs}; the longest:")?;
    let table = table("Layer", ["Type", "Mean", "DPU", "DMA", "Software"], rows.collect());
    table.lines().try_for_each(|line| writeln!(out, "  {line}"))
}

fn write_steps(out: &mut impl Write, steps: &Steps) -> io::Result<()> {
    let size = counted(steps.sequence.len() as u64, "inference");
    writeln!(
        out,
        "\nSteps: {} repeated a sequence of {size} {}",
        steps.process,
        counted(steps.count, "time")
    )?;
    let groups = Vec::from_iter(steps.sequence.chunk_by(|a, b| a == b));
    for same in groups.iter().take(MAX_STEP_LINES) {
        writeln!(out, "  {:>3} × {}", same.len(), Escaped(same[0]))?;
    }
    if groups.len() > MAX_STEP_LINES {
        writeln!(out, "  and more, which --json lists")?;
    }
    let [at_most, about] = if steps.is_host_bounded { ["≤", "≈"] } else { [""; 2] };
    let first = duration(steps.first_step_ns);
    write!(out, "  First step ended {at_most}{first} after the first submission")?;
    if steps.lead_in > 0 {
        write!(
            out,
            "; {} before it took {}",
            counted(steps.lead_in, "inference"),
            duration(steps.lead_in_ns)
        )?;
    }
    writeln!(out)?;
    if let Some(rate) = steps.steps_per_second {
        let (p50, p99) = (duration_or_blank(steps.p50_ns), duration_or_blank(steps.p99_ns));
        writeln!(
            out,
            "  Later steps: p50 {about}{p50}, p99 {about}{p99}, {about}{rate:.1} a second"
        )?;
    }
    if steps.is_host_bounded {
        writeln!(
            out,
            "  ≈ marks times between two ends as the host saw them, each of which may be late."
        )?;
    }
    Ok(())
}
