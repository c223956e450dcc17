//! Spells the report as a page, with a chart for each device.

use std::io::{self, Write};

use super::report::{Bound, Device, Report};
use super::terminal;
use crate::probe::roofs::Roofs;
use crate::text::page::{self, text};
use crate::text::{per_second, shortened};

const STYLE: &str = "
svg { width: 100%; max-width: 56rem; font-size: 12px; }
.grid { stroke: var(--line); }
.roof { stroke: currentColor; stroke-width: 2; }
.gap { stroke-dasharray: 2 3; }
.memory { color: var(--old); }
.compute { color: var(--new); }
g line { stroke: currentColor; }
";
const SIZE: (f64, f64) = (860.0, 470.0);
/// Of the plot, within the picture.
const LEFT: f64 = 100.0;
const RIGHT: f64 = 840.0;
const TOP: f64 = 16.0;
const BOTTOM: f64 = 420.0;
const LABEL_HEIGHT: f64 = 14.0;
const CHARACTER_WIDTH: f64 = 7.0;

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let title = report.program.as_ref().map_or("Roofs".into(), |it| format!("Roofline of {it}"));
    page::begin(out, &title, STYLE)?;
    for device in &report.devices {
        writeln!(
            out,
            "<h2>{}</h2>\n<p>{}</p>",
            text(&device.name),
            text(&terminal::roofs_line(device))
        )?;
        if let Some(measured) = &device.roofs {
            write_chart(out, device, &measured.roofs)?;
        }
        if !device.kernels.is_empty() {
            page::write_table(
                out,
                &terminal::rows(device, |index, it| format!("{}. {}", index + 1, it.name)),
            )?;
        }
        terminal::notes(device).try_for_each(|note| writeln!(out, "<p>{}</p>", text(&note)))?;
    }
    report.warnings.iter().try_for_each(|it| writeln!(out, "<p>Warning: {}</p>", text(it)))?;
    writeln!(out, "</html>")
}

/// Logarithmic, over whole powers of ten.
struct Axis {
    powers: (i32, i32),
    pixels: (f64, f64),
}

impl Axis {
    fn around(values: impl Iterator<Item = f64>, pixels: (f64, f64)) -> Self {
        let logs = values.map(f64::log10).filter(|log| log.is_finite());
        let (low, high) =
            logs.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it), high.max(it)));
        let low = (low - 0.1).floor().clamp(-12.0, 30.0) as i32;
        Self { powers: (low, ((high + 0.1).ceil().min(31.0) as i32).max(low + 1)), pixels }
    }

    /// What lies beyond is drawn on the edge.
    fn at(&self, value: f64) -> f64 {
        let share =
            (value.log10() - f64::from(self.powers.0)) / f64::from(self.powers.1 - self.powers.0);
        (self.pixels.0 + share.clamp(0.0, 1.0) * (self.pixels.1 - self.pixels.0)).round()
    }

    fn ticks(&self) -> impl Iterator<Item = (i32, f64)> {
        (self.powers.0..=self.powers.1).map(|power| (power, 10_f64.powi(power)))
    }
}

fn write_chart(out: &mut impl Write, device: &Device, roofs: &Roofs) -> io::Result<()> {
    let (bandwidth, compute) = (roofs.bytes_per_second, &roofs.operations_per_second);
    let kernels = (1..)
        .zip(&device.kernels)
        .filter_map(|(number, it)| Some((number, &it.name, it.place.as_ref()?)));
    // A logarithmic axis has no place for a kernel with no operations.
    let kernels = kernels.filter(|(.., place)| place.operations_per_second > 0.0);
    let ridges = compute.values().flat_map(|roof| [0.1, 10.0].map(|it| it * roof / bandwidth));
    let x = Axis::around(
        kernels.clone().filter_map(|it| it.2.operations_per_byte).chain(ridges),
        (LEFT, RIGHT),
    );
    let leftmost = 10_f64.powi(x.powers.0);
    let heights =
        kernels.clone().map(|it| it.2.operations_per_second).chain(compute.values().copied());
    let y = Axis::around(heights.chain([leftmost * bandwidth]), (BOTTOM, TOP));

    let line = |class: &str, [x1, y1, x2, y2]: [f64; 4]| {
        format!(r#"<line class="{class}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>"#)
    };
    let label = |anchor: &str, x: f64, y: f64, words: &str| {
        format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{}</text>"#, text(words))
    };
    let mut shapes = vec![label("middle", (LEFT + RIGHT) / 2.0, SIZE.1 - 8.0, "FLOP per byte")];
    for (power, tick) in x.ticks() {
        let number = format!("{tick:.0$}", (-power).max(0) as usize);
        shapes.push(line("grid", [x.at(tick), TOP, x.at(tick), BOTTOM]));
        shapes.push(label("middle", x.at(tick), BOTTOM + 18.0, &number));
    }
    for (_, tick) in y.ticks() {
        shapes.push(line("grid", [LEFT, y.at(tick), RIGHT, y.at(tick)]));
        shapes.push(label("end", LEFT - 8.0, y.at(tick) + 4.0, &per_second(tick, "FLOP")));
    }

    let highest = compute.values().copied().fold(leftmost * bandwidth, f64::max);
    let slope = [LEFT, y.at(leftmost * bandwidth), x.at(highest / bandwidth), y.at(highest)];
    let degrees = (slope[3] - slope[1]).atan2(slope[2] - slope[0]).to_degrees();
    let words = label("start", 16.0, -8.0, &format!("memory {}", per_second(bandwidth, "B")));
    shapes.push(line("roof", slope));
    shapes.push(format!(
        r#"<g transform="translate({LEFT} {}) rotate({degrees:.1})">{words}</g>"#,
        slope[1]
    ));
    // Each label's left, right and baseline.
    let mut taken = Vec::<[f64; 3]>::new();
    let mut free_label = |end: f64, mut baseline: f64, words: &str| {
        let start = end - CHARACTER_WIDTH * words.chars().count() as f64;
        let overlaps = |taken: &[[f64; 3]], at: f64| {
            taken.iter().any(|it| start < it[1] && it[0] < end && (it[2] - at).abs() < LABEL_HEIGHT)
        };
        // In a crowd, the tooltip and the table must do.
        baseline = (0..4)
            .map(|it| baseline + f64::from(it) * LABEL_HEIGHT)
            .find(|&at| !overlaps(&taken, at))?;
        taken.push([start, end, baseline]);
        Some(label(
            if end < RIGHT { "start" } else { "end" },
            if end < RIGHT { start } else { end },
            baseline,
            words,
        ))
    };
    for (precision, &roof) in compute {
        shapes.push(line("roof", [x.at(roof / bandwidth), y.at(roof), RIGHT, y.at(roof)]));
        let words = format!("{} {}", precision.name(), per_second(roof, "FLOP"));
        shapes.extend(free_label(RIGHT, y.at(roof) - 7.0, &words));
    }

    for (number, name, place) in kernels {
        let rate = place.operations_per_second;
        let (across, up) = (x.at(place.operations_per_byte.unwrap_or(f64::INFINITY)), y.at(rate));
        let class = if place.bound == Bound::Memory { "memory" } else { "compute" };
        let words = format!("{number}. {}", shortened(name, 28));
        let end = (across + 6.0 + CHARACTER_WIDTH * words.chars().count() as f64).min(RIGHT);
        shapes.push(format!(
            r#"<g class="{class}" fill="currentColor"><title>{}</title>{}<circle cx="{across}" cy="{up}" r="5"/>{}</g>"#,
            text(&format!("{name}: {:.0}% of the {class} roof", 100.0 * place.share_of_roof)),
            line("gap", [across, up, across, y.at(rate / place.share_of_roof)]),
            free_label(end, up + 14.0, &words).unwrap_or_default(),
        ));
    }
    let (width, height) = SIZE;
    writeln!(
        out,
        r#"<svg viewBox="0 0 {width} {height}" role="img" aria-label="Kernels under the roofs">"#
    )?;
    writeln!(out, "{}\n</svg>", shapes.join("\n"))
}
