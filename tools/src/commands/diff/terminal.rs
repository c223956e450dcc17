//! Spells a report as plain text.

use std::io::{self, Write};

use super::document::{self, Block};
use super::report::Report;
use crate::text::{Escaped, table};

const WIDTH: usize = 110;

pub fn write(out: &mut impl Write, report: &Report, limit: usize) -> io::Result<()> {
    report.verdict.lines.iter().try_for_each(|line| writeln!(out, "{}", Escaped(line)))?;
    writeln!(out, "\n{}", Escaped(&document::title(report)))?;
    for block in document::evidence(report, limit) {
        match block {
            Block::Heading(title) => writeln!(out, "\n{title}\n{}", "-".repeat(title.len()))?,
            Block::Text(text) => writeln!(out, "{}", Escaped(&text))?,
            Block::Code(lines) => {
                lines.iter().try_for_each(|line| writeln!(out, "  {}", Escaped(line)))?
            }
            Block::Table(rows) => writeln!(out, "{}", table(&rows, WIDTH))?,
            Block::Plots(_) => {}
        }
    }
    Ok(())
}
