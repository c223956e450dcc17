//! Text in columns.

use comfy_table::{CellAlignment, Table, presets};

use super::Escaped;

const GAP: usize = 2;
/// Names are cut to fit the width, but not to less than this.
const MIN_NAME_WIDTH: usize = 24;

/// The first row has the headings, and the first column the names. Leaves out empty columns.
pub fn table(rows: &[Vec<String>], width: usize) -> String {
    let is_used = |&column: &usize| rows[1..].iter().any(|row| !row[column].is_empty());
    let columns: Vec<_> = (1..rows[0].len()).filter(is_used).collect();
    let column_width = |&column: &usize| {
        GAP + rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max)
    };
    let name_width = width.saturating_sub(columns.iter().map(column_width).sum());

    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for row in rows {
        let name = shortened(&row[0], name_width.max(MIN_NAME_WIDTH));
        let cells = columns.iter().map(|&column| Escaped(&row[column]).to_string());
        table.add_row(std::iter::once(name).chain(cells));
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { GAP as u16 }, 0));
        if index > 0 {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// Cuts out the middle, since names that begin alike often differ at the end.
pub fn shortened(name: &str, width: usize) -> String {
    let mut name: Vec<_> = Escaped(name).to_string().chars().collect();
    if name.len() > width {
        let tail = width / 2;
        name.splice(width - tail - 1..name.len() - tail, ['…']);
    }
    String::from_iter(name)
}
