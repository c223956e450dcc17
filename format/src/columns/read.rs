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
        let mut column = Vec::new();
        let order = take_column(input, None, total_rows)?;

        let mut table = Self::default();
        let mut unclaimed = Vec::new();
        let width_of = |shape: &Shape| if plain_only { shape.plain } else { shape.width };
        let words = stored.iter().map(|(shape, rows, _)| rows * width_of(shape) as usize);
        table.words.reserve_exact(words.sum());
        for (shape, rows, period) in stored {
            let width = width_of(&shape);
            unclaimed.push((table.words.len() as u32, width, rows));
            let sizes = [rows, period, width as usize];
            read_matrix([input, noise], shape, sizes, &mut table.words, &mut column)?;
            table.shapes.push(Shape { width, ..shape });
        }
        read_column(order, total_rows, &mut column);
        table.rows.resize(total_rows, (0, 0));
        let mut rows = &mut table.rows[..];
        for run in column.chunk_by(u64::eq) {
            let Some((start, width, left)) =
                unclaimed.get_mut(run[0] as usize).filter(|it| it.2 >= run.len())
            else {
                return Err(Malformed("a table's order names a row that is not there"));
            };
            let (mut next, width) = (*start, *width);
            for row in rows.split_off_mut(..run.len()).unwrap_or_default() {
                (*row, next) = ((run[0] as u32, next), next + width);
            }
            (*start, *left) = (next, *left - run.len());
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
    pub fn shape(&self, index: usize) -> &Shape {
        &self.shapes[self.rows[index].0 as usize]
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

/// Appends the leading `width` columns, and skips the others.
fn read_matrix(
    [input, noise]: [&mut &[u8]; 2],
    shape: Shape,
    [rows, period, width]: [usize; 3],
    words: &mut Vec<u64>,
    column: &mut Vec<u64>,
) -> Result<(), Malformed> {
    let (stored_width, plain, start) = (shape.width as usize, shape.plain as usize, words.len());
    let plain_columns = (0..plain).map(|_| take_column(input, Some(noise), rows));
    let plain_columns = plain_columns.collect::<Result<Vec<_>, _>>()?;
    let (first_rows, _) = take(input, period * (stored_width - plain) * 8)?.as_chunks();
    // Most columns never change, so repeating the first turn leaves little to do.
    for row in 0..period {
        words.resize(words.len() + plain, 0);
        let rest = &first_rows[row * (stored_width - plain)..][..width - plain];
        words.extend(rest.iter().map(|&word| u64::from_le_bytes(word)));
    }
    while let (done, missing @ 1..) = (words.len() - start, start + rows * width - words.len()) {
        words.extend_from_within(start..start + done.min(missing));
    }
    let words = &mut words[start..];
    for (index, planes) in plain_columns.into_iter().enumerate().filter(|it| !it.1[0].is_empty()) {
        read_column(planes, rows, column);
        for (row, value) in words.chunks_exact_mut(width).zip(&*column) {
            row[index] = *value;
        }
    }
    for index in (plain..stored_width).filter(|_| rows > period) {
        let planes = take_column(input, None, rows - period)?;
        if index < width && !planes[0].is_empty() {
            read_column(planes, rows - period, column);
            let (mut differences, turn) = (&column[..], period * width);
            for first in 0..period {
                let own = differences.split_off(..(rows - first - 1) / period).unwrap_or_default();
                let mut at = first * width + index;
                let mut value = words[at];
                for difference in own {
                    (at, value) = (at + turn, value.wrapping_add(unzigzag(*difference)));
                    words[at] = value;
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
