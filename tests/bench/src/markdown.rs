//! Markdown tables.

use std::fmt;

pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<S: ToString>(header: impl IntoIterator<Item = S>) -> Self {
        Self { header: cells(header), rows: Vec::new() }
    }

    pub fn row<S: ToString>(&mut self, label: &str, figures: impl IntoIterator<Item = S>) {
        let mut row = [vec![label.to_owned()], cells(figures)].concat();
        row.resize(self.header.len(), String::new());
        self.rows.push(row);
    }
}

fn cells<S: ToString>(values: impl IntoIterator<Item = S>) -> Vec<String> {
    values.into_iter().map(|value| value.to_string()).collect()
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "| {} |", self.header.join(" | "))?;
        writeln!(formatter, "|{}", "---|".repeat(self.header.len()))?;
        for row in &self.rows {
            writeln!(formatter, "| {} |", row.join(" | "))?;
        }
        Ok(())
    }
}
