//! The parts of an HTML page that has no script and loads nothing.

use std::io::{self, Write};

use super::Escaped;

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">"#;

/// `style` adds to the rules that all pages share.
pub fn begin(out: &mut impl Write, title: &str, style: &str) -> io::Result<()> {
    let (title, shared) = (text(title), include_str!("page.css"));
    writeln!(
        out,
        "{HEAD}\n<title>{title}</title>\n<style>\n{shared}{style}</style>\n<h1>{title}</h1>"
    )
}

/// The first row has the headings.
pub fn write_table(out: &mut impl Write, rows: &[Vec<String>]) -> io::Result<()> {
    writeln!(out, "<div class=\"table\"><table>")?;
    for (index, row) in rows.iter().enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        let class = if row[0].starts_with(' ') { " class=\"continued\"" } else { "" };
        let cells = row.iter().map(|cell| format!("<{tag}>{}</{tag}>", text(cell)));
        writeln!(out, "<tr{class}>{}</tr>", String::from_iter(cells))?;
    }
    writeln!(out, "</table></div>")
}

/// For the content of an element, never for an attribute.
pub fn text(text: &str) -> String {
    Escaped(text).to_string().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
