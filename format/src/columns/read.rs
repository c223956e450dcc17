//! Decodes a table, checking every length first.

use super::{Shape, unzigzag};
use crate::Malformed;

/// Bounds what a reader allocates for one table, whatever the table claims.
const MAX_TABLE_WORDS: usize = 1 << 21;

/// A decoded table.
#[derive(Default)]
pub(crate) struct Table {
    /// For each row, its shape's index and where its words start.
    rows: Vec<(u32, u32)>,
    /// Widths are those of the rows as decoded.
    shapes: Vec<Shape>,
    words: Vec<u64>,
}

impl Table {
    /// With `plain_only`, rows end after their plain columns.
    pub fn decode(mut bytes: &[u8], plain_only: bool) -> Result<Self, Malformed> {
        let (shape_count, noise_size) = (read_u32(&mut bytes)?, read_u32(&mut bytes)? as usize);
        let before_noise = bytes.len().saturating_sub(noise_size);
        let (input, noise) = (&mut take(&mut bytes, before_noise)?, &mut bytes);
        let mut stored = Vec::new();
        let (mut total_rows, mut total_words) = (0, 0_usize);
        for _ in 0..shape_count {
            let mut field = || read_u32(input);
            let shape = Shape { kind: field()?, id: field()?, width: field()?, plain: field()? };
            let (rows, period) = (field()? as usize, field()? as usize);
            total_words = total_words.saturating_add(rows.saturating_mul(shape.width as usize));
            if period == 0 || period > rows || shape.width == 0 || shape.plain > shape.width {
                return Err(Malformed("a table has an impossible shape"));
            } else if total_words > MAX_TABLE_WORDS {
                return Err(Malformed("a table is too large"));
            }
            total_rows += rows;
            stored.push((shape, rows, period));
        }
        let mut order = Vec::new();
        read_column(take_column(input, None, total_rows)?, total_rows, &mut order);

        let mut table = Self::default();
        let mut unclaimed = Vec::new();
        let mut column = Vec::new();
        for (shape, rows, period) in stored {
            let width = if plain_only { shape.plain } else { shape.width };
            let start = table.words.len();
            table.words.resize(start + rows * width as usize, 0);
            read_matrix(
                [input, noise],
                shape,
                [rows, period],
                &mut table.words[start..],
                &mut column,
            )?;
            table.shapes.push(Shape { width, ..shape });
            unclaimed.push((start as u32, rows));
        }
        table.rows.reserve_exact(total_rows);
        for index in order {
            let Some((start, left @ 1..)) = unclaimed.get_mut(index as usize) else {
                return Err(Malformed("a table's order names a row that is not there"));
            };
            table.rows.push((index as u32, *start));
            *start += table.shapes[index as usize].width;
            *left -= 1;
        }
        Ok(table)
    }

    /// A table of these rows alone, or of as many as fit in `bytes`, and one at least.
    pub fn select(&self, indices: impl Iterator<Item = usize>, bytes: usize) -> Self {
        let mut table = Self { shapes: self.shapes.clone(), ..Self::default() };
        for index in indices {
            table.rows.push((self.rows[index].0, table.words.len() as u32));
            table.words.extend(self.row(index).1);
            if 8 * (table.rows.len() + table.words.len()) >= bytes {
                break;
            }
        }
        table.rows.shrink_to_fit();
        table.words.shrink_to_fit();
        table
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub fn row(&self, index: usize) -> (&Shape, &[u64]) {
        let (shape, start) = self.rows[index];
        let shape = &self.shapes[shape as usize];
        (shape, &self.words[start as usize..][..shape.width as usize])
    }

    #[inline]
    pub fn row_mut(&mut self, index: usize) -> &mut [u64] {
        let (shape, start) = self.rows[index];
        &mut self.words[start as usize..][..self.shapes[shape as usize].width as usize]
    }
}

/// Fills as many leading columns as `words` has room for, and skips the others.
fn read_matrix(
    [input, noise]: [&mut &[u8]; 2],
    shape: Shape,
    [rows, period]: [usize; 2],
    words: &mut [u64],
    column: &mut Vec<u64>,
) -> Result<(), Malformed> {
    let (stored_width, plain, width) =
        (shape.width as usize, shape.plain as usize, words.len() / rows);
    for index in 0..plain {
        read_column(take_column(input, Some(noise), rows)?, rows, column);
        for (row, value) in words.chunks_exact_mut(width).zip(&*column) {
            row[index] = *value;
        }
    }
    let (first_rows, _) = take(input, period * (stored_width - plain) * 8)?.as_chunks();
    for (at, word) in first_rows.iter().enumerate().filter(|_| width > plain) {
        words[at / (width - plain) * width + plain + at % (width - plain)] =
            u64::from_le_bytes(*word);
    }
    for index in (plain..stored_width).filter(|_| rows > period) {
        let planes = take_column(input, None, rows - period)?;
        if index < width {
            read_column(planes, rows - period, column);
            let mut differences = column.iter();
            for first in (index..period * width).step_by(width) {
                let mut value = words[first];
                for (word, difference) in
                    words[first..].iter_mut().step_by(period * width).skip(1).zip(&mut differences)
                {
                    value = value.wrapping_add(unzigzag(*difference));
                    *word = value;
                }
            }
        }
    }
    Ok(())
}

/// The column's first plane, and its others.
fn take_column<'a>(
    input: &mut &'a [u8],
    noise: Option<&mut &'a [u8]>,
    values: usize,
) -> Result<[&'a [u8]; 2], Malformed> {
    match usize::from(take(input, 1)?[0]) {
        0 => Ok([&[], &[]]),
        planes @ 1..=8 => {
            Ok([take(noise.unwrap_or(input), values)?, take(input, (planes - 1) * values)?])
        }
        _ => Err(Malformed("a column has more than eight planes")),
    }
}

fn read_column([first, others]: [&[u8]; 2], count: usize, values: &mut Vec<u64>) {
    values.clear();
    values.extend(first.iter().map(|&byte| u64::from(byte)));
    values.resize(count, 0);
    for (plane, bytes) in (1..).zip(others.chunks_exact(count.max(1))) {
        for (value, byte) in values.iter_mut().zip(bytes) {
            *value |= u64::from(*byte) << (8 * plane);
        }
    }
}

fn take<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8], Malformed> {
    input.split_off(..count).ok_or(Malformed("a table ends early"))
}

fn read_u32(input: &mut &[u8]) -> Result<u32, Malformed> {
    Ok(u32::from_le_bytes(bytemuck::pod_read_unaligned(take(input, 4)?)))
}
