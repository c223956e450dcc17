//! Spells a report as one page, which has no script and loads nothing.

use std::fmt::Write as _;
use std::io::{self, Write};

use super::document::{self, Block};
use super::report::Report;
use super::rows::Row;
use super::verdict::Outcome;
use crate::model::profile::Distribution;
use crate::text::page::{self, text, write_table};
use crate::text::{duration, duration_or_blank};

const BINS: usize = 60;
const BIN_WIDTH: usize = 5;
/// Of each side's half of a plot.
const HEIGHT: f64 = 44.0;

pub fn write(out: &mut impl Write, report: &Report, limit: usize) -> io::Result<()> {
    page::begin(out, &document::title(report), include_str!("page.css"))?;
    let class = match report.verdict.outcome {
        Outcome::NoRegression => "good",
        Outcome::Regression => "bad",
        Outcome::CannotTell => "unsure",
    };
    writeln!(out, "<section id=\"verdict\" class=\"{class}\">")?;
    report.verdict.lines.iter().try_for_each(|line| writeln!(out, "<p>{}</p>", text(line)))?;
    writeln!(out, "</section>")?;
    for block in document::evidence(report, limit) {
        match block {
            Block::Heading(title) => writeln!(out, "<h2>{title}</h2>")?,
            Block::Text(line) => writeln!(out, "<p>{}</p>", text(&line))?,
            Block::Code(lines) => {
                writeln!(
                    out,
                    "<pre>{}</pre>",
                    Vec::from_iter(lines.iter().map(|line| text(line))).join("\n")
                )?;
            }
            Block::Table(rows) => write_table(out, &rows)?,
            Block::Plots(rows) => {
                writeln!(
                    out,
                    "<div class=\"plots\">{}</div>",
                    String::from_iter(rows.into_iter().filter_map(plot))
                )?;
            }
        }
    }
    writeln!(out, "</html>")
}

/// The old durations above a logarithmic axis, and the new below it. The outer bars hold all
/// that lies beyond.
fn plot(row: &Row) -> Option<String> {
    let sides = [row.old.as_ref()?, row.new.as_ref()?];
    let bound = |share| {
        Some(
            [sides[0].steady.quantile(share)?, sides[1].steady.quantile(share)?]
                .map(|nanos| nanos.max(1) as f64),
        )
    };
    let (low, high) = (bound(0.01)?, bound(0.98)?);
    let (low, high) = (low[0].min(low[1]) / 1.05, high[0].max(high[1]) * 1.05);
    let place =
        |nanos: u64| ((nanos.max(1) as f64 / low).ln() / (high / low).ln()).clamp(0.0, 0.9999);
    let width = BINS * BIN_WIDTH;

    let mut shapes = String::new();
    for (class, times) in ["old", "new"].into_iter().zip(sides) {
        let top = |height: f64| if class == "old" { HEIGHT - height } else { HEIGHT + 1.0 };
        for (bin, share) in
            bars(&times.steady, place).into_iter().enumerate().filter(|bar| bar.1 > 0.0)
        {
            let (x, height) = (bin * BIN_WIDTH, (share * HEIGHT).max(1.0));
            let _ = write!(
                shapes,
                r#"<rect class="{class}" x="{x}" y="{:.1}" width="{}" height="{height:.1}"/>"#,
                top(height),
                BIN_WIDTH - 1
            );
        }
        let x = place(times.median_ns?) * width as f64;
        let _ = write!(shapes, r#"<path d="M{x:.1} {:.1}v{HEIGHT}"/>"#, top(HEIGHT));
    }
    for (anchor, x, nanos) in
        [("start", 0, low), ("middle", width / 2, (low * high).sqrt()), ("end", width, high)]
    {
        let _ = write!(
            shapes,
            r#"<text x="{x}" y="104" text-anchor="{anchor}">{}</text>"#,
            duration(nanos as u64)
        );
    }
    let [old, new] = sides.map(|times| duration_or_blank(times.median_ns));
    Some(format!(
        r#"<figure><figcaption>{}<br>median <span class="old">old {old}</span>, <span class="new">new {new}</span></figcaption><svg viewBox="0 0 {width} 108" role="img" aria-label="Old and new durations"><rect class="axis" y="{HEIGHT}" width="{width}" height="1"/>{shapes}</svg></figure>
"#,
        text(&row.title()),
    ))
}

/// As shares of the highest.
fn bars(distribution: &Distribution, place: impl Fn(u64) -> f64) -> [f64; BINS] {
    let mut counts = [0.0; BINS];
    distribution
        .for_each(|nanos, count| counts[(place(nanos) * BINS as f64) as usize] += count as f64);
    let highest = counts.into_iter().fold(1.0, f64::max);
    counts.map(|count| count / highest)
}
