//! Spells a report as GitHub's Markdown, for a bug report.

use std::io::{self, Write};

use super::document::{self, Block};
use super::report::Report;
use crate::text::Escaped;

pub fn write(out: &mut impl Write, report: &Report, limit: usize) -> io::Result<()> {
    writeln!(out, "## {}\n", plain(&document::title(report)))?;
    for line in &report.verdict.lines {
        let indent = if line.starts_with(' ') { "  " } else { "" };
        writeln!(out, "{indent}- {}", plain(line))?;
    }
    for block in document::evidence(report, limit) {
        match block {
            Block::Heading(title) => writeln!(out, "\n### {title}")?,
            Block::Text(text) => writeln!(out, "\n{}", plain(&text))?,
            Block::Code(lines) => {
                // Nothing within an indented block can end it.
                writeln!(out)?;
                lines.iter().try_for_each(|line| writeln!(out, "    {}", Escaped(line)))?;
            }
            Block::Table(rows) => {
                writeln!(out)?;
                for (index, row) in rows.iter().enumerate() {
                    writeln!(
                        out,
                        "| {} |",
                        Vec::from_iter(row.iter().map(|cell| plain(cell))).join(" | ")
                    )?;
                    if index == 0 {
                        writeln!(out, "|---|{}", "--:|".repeat(row.len() - 1))?;
                    }
                }
            }
            Block::Plots(_) => {}
        }
    }
    Ok(())
}

/// Text that makes no link, image, tag, mention or table cell.
fn plain(text: &str) -> String {
    let mut plain = String::new();
    for c in Escaped(text.trim()).to_string().chars() {
        match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' => {
                plain.extend(['\\', c])
            }
            // GitHub finds mentions, issues and addresses after it has removed backslashes.
            '@' | '#' => plain += &format!("{c}&#8203;"),
            '/' if plain.ends_with(':') => plain += "&#8203;/",
            '.' if plain.ends_with("www") => plain += "&#8203;.",
            _ => plain.push(c),
        }
    }
    plain
}
