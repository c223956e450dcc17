//! Stores a sequence of rows as columns, which compress far better.
//!
//! Rows of one [`Shape`] form a matrix. Its first `plain` columns are stored as they are, and the
//! others as differences from the row above.
//!
//! ```text
//! table:   shape count, shapes, order column, matrices
//! shape:   kind, id, width, plain, rows                     (each a u32)
//! order:   for each row of the sequence, the index of its shape
//! matrix:  the plain columns; the rest of the first row, as u64s; then, unless that row is the
//!          only one, each other column as zigzagged differences
//! column:  a byte n, then n planes: every value's lowest byte, every value's next byte, …
//! ```

use std::collections::HashMap;

use crate::Malformed;

/// Bounds what a reader allocates for one table, whatever the table claims.
const MAX_TABLE_WORDS: usize = 1 << 21;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub kind: u32,
    pub id: u32,
    pub width: u32,
    pub plain: u32,
}

#[derive(Default)]
struct Matrix {
    shape: Shape,
    /// Row by row.
    words: Vec<u64>,
}

const RECENT_SHAPES: usize = 256;

pub(crate) struct TableWriter {
    matrices: Vec<Matrix>,
    index_by_shape: HashMap<Shape, u32>,
    /// Guesses at `index_by_shape`, which is too slow to ask for each row.
    recent: [u32; RECENT_SHAPES],
    order: Vec<u64>,
    /// The largest buffer of the last table, so that a steady stream allocates nothing.
    spare: Vec<u64>,
    column: Vec<u64>,
    varying: Vec<u64>,
}

impl TableWriter {
    pub fn new() -> Self {
        Self {
            matrices: Vec::new(),
            index_by_shape: HashMap::new(),
            recent: [0; RECENT_SHAPES],
            order: Vec::new(),
            spare: Vec::new(),
            column: Vec::new(),
            varying: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn shapes(&self) -> impl Iterator<Item = &Shape> {
        self.matrices.iter().map(|matrix| &matrix.shape)
    }

    /// Adds the row that is made of `parts`, one after the other. It must have a word at least.
    #[inline(always)]
    pub fn push<const N: usize>(&mut self, kind: u32, id: u32, plain: usize, parts: [&[u64]; N]) {
        let width = parts.iter().map(|part| part.len() as u32).sum();
        let shape = Shape { kind, id, width, plain: plain as u32 };
        let slot = (id.wrapping_add(width * 37).wrapping_add(kind.wrapping_mul(101))) as usize;
        let mut index = self.recent[slot % RECENT_SHAPES];
        if self.matrices.get(index as usize).is_none_or(|matrix| matrix.shape != shape) {
            index = self.index_of(shape);
            self.recent[slot % RECENT_SHAPES] = index;
        }
        self.order.push(index.into());
        let words = &mut self.matrices[index as usize].words;
        for part in parts {
            words.extend_from_slice(part);
        }
    }

    #[cold]
    fn index_of(&mut self, shape: Shape) -> u32 {
        *self.index_by_shape.entry(shape).or_insert_with(|| {
            self.matrices.push(Matrix { shape, words: std::mem::take(&mut self.spare) });
            self.matrices.len() as u32 - 1
        })
    }

    /// Appends the table to `out`, and starts an empty one.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        out.extend((self.matrices.len() as u32).to_le_bytes());
        for Matrix { shape, words } in &self.matrices {
            let rows = words.len() as u32 / shape.width;
            for field in [shape.kind, shape.id, shape.width, shape.plain, rows] {
                out.extend(field.to_le_bytes());
            }
        }
        write_column(&self.order, out);
        self.order.clear();
        self.index_by_shape.clear();
        for mut matrix in std::mem::take(&mut self.matrices) {
            self.write_matrix(&matrix, out);
            if matrix.words.capacity() > self.spare.capacity() {
                matrix.words.clear();
                self.spare = matrix.words;
            }
        }
    }

    fn write_matrix(&mut self, Matrix { shape, words }: &Matrix, out: &mut Vec<u8>) {
        let (width, plain) = (shape.width as usize, shape.plain as usize);
        // Most columns never change. One pass along memory finds them, and they need no other.
        self.varying.clear();
        self.varying.resize(width * 16, 0);
        for (rows, above) in words[width..].chunks(width * 16).zip(words.chunks(width * 16)) {
            for ((varying, word), above) in self.varying.iter_mut().zip(rows).zip(above) {
                *varying |= word ^ above;
            }
        }
        let varies = |index: usize| self.varying[index..].iter().step_by(width).any(|&x| x != 0);

        for index in 0..plain {
            self.column.clear();
            if varies(index) || words[index] != 0 {
                self.column.extend(words.chunks_exact(width).map(|row| row[index]));
            }
            write_column(&self.column, out);
        }
        out.extend(words[plain..width].iter().flat_map(|word| word.to_le_bytes()));
        if words.len() == width {
            return;
        }
        for index in plain..width {
            self.column.clear();
            if varies(index) {
                let mut above = words[index];
                self.column.extend(words[width..].chunks_exact(width).map(|row| {
                    zigzag(row[index].wrapping_sub(std::mem::replace(&mut above, row[index])))
                }));
            }
            write_column(&self.column, out);
        }
    }
}

fn zigzag(difference: u64) -> u64 {
    difference << 1 ^ (difference as i64 >> 63) as u64
}

fn unzigzag(word: u64) -> u64 {
    word >> 1 ^ (word & 1).wrapping_neg()
}

fn write_column(values: &[u64], out: &mut Vec<u8>) {
    let bits = 64 - values.iter().fold(0, |all, value| all | value).leading_zeros();
    let planes = bits.div_ceil(8);
    out.push(planes as u8);
    for plane in 0..planes {
        out.extend(values.iter().map(|value| (value >> (8 * plane)) as u8));
    }
}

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
        let input = &mut bytes;
        let mut stored = Vec::new();
        let (mut total_rows, mut total_words) = (0, 0_usize);
        for _ in 0..read_u32(input)? {
            let mut field = || read_u32(input);
            let shape = Shape { kind: field()?, id: field()?, width: field()?, plain: field()? };
            let rows = field()? as usize;
            total_words = total_words.saturating_add(rows.saturating_mul(shape.width as usize));
            if rows == 0 || shape.width == 0 || shape.plain > shape.width {
                return Err(Malformed("a table has an impossible shape"));
            } else if total_words > MAX_TABLE_WORDS {
                return Err(Malformed("a table is too large"));
            }
            total_rows += rows;
            stored.push((shape, rows));
        }
        let mut order = Vec::new();
        read_column(take_column(input, total_rows)?, total_rows, &mut order);

        let mut table = Self::default();
        let mut unclaimed = Vec::new();
        let mut column = Vec::new();
        for (shape, rows) in stored {
            let width = if plain_only { shape.plain } else { shape.width };
            let start = table.words.len();
            table.words.resize(start + rows * width as usize, 0);
            read_matrix(input, shape, rows, &mut table.words[start..], &mut column)?;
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
    input: &mut &[u8],
    shape: Shape,
    rows: usize,
    words: &mut [u64],
    column: &mut Vec<u64>,
) -> Result<(), Malformed> {
    let (stored_width, plain, width) =
        (shape.width as usize, shape.plain as usize, words.len() / rows);
    for index in 0..plain {
        read_column(take_column(input, rows)?, rows, column);
        for (row, value) in words.chunks_exact_mut(width).zip(&*column) {
            row[index] = *value;
        }
    }
    let (first_row, _) = take(input, (stored_width - plain) * 8)?.as_chunks();
    for (index, first) in (plain..).zip(first_row) {
        let planes = if rows > 1 { take_column(input, rows - 1)? } else { &[] };
        if index < width {
            read_column(planes, rows - 1, column);
            let mut value = u64::from_le_bytes(*first);
            words[index] = value;
            for (row, difference) in words[width..].chunks_exact_mut(width).zip(&*column) {
                value = value.wrapping_add(unzigzag(*difference));
                row[index] = value;
            }
        }
    }
    Ok(())
}

fn take_column<'a>(input: &mut &'a [u8], values: usize) -> Result<&'a [u8], Malformed> {
    match take(input, 1)?[0] {
        planes @ 0..=8 => take(input, usize::from(planes) * values),
        _ => Err(Malformed("a column has more than eight planes")),
    }
}

fn read_column(planes: &[u8], count: usize, values: &mut Vec<u64>) {
    values.clear();
    values.resize(count, 0);
    for (plane, bytes) in planes.chunks_exact(count.max(1)).enumerate() {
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

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    fn word() -> impl Strategy<Value = u64> {
        prop_oneof![Just(0), 0..300_u64, any::<u64>(), Just(u64::MAX)]
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn rows_come_back_in_order(
            rows in prop::collection::vec((0..3_u32, prop::collection::vec(word(), 1..5)), 0..200),
        ) {
            let mut writer = TableWriter::new();
            // The second table shows that the first leaves nothing behind.
            for _ in 0..2 {
                for (id, row) in &rows {
                    writer.push(1, *id, 1, [row]);
                }
                let mut bytes = Vec::new();
                writer.finish(&mut bytes);
                let (whole, plain) = (Table::decode(&bytes, false)?, Table::decode(&bytes, true)?);
                prop_assert_eq!(whole.len(), rows.len());
                for (index, (id, row)) in rows.iter().enumerate() {
                    prop_assert_eq!((whole.row(index).0.id, whole.row(index).1), (*id, &row[..]));
                    prop_assert_eq!(plain.row(index).1, &row[..1]);
                }
                prop_assert!(Table::decode(&bytes[..bytes.len() - 1], false).is_err());
            }
        }
    }

    #[test]
    fn a_claim_of_billions_of_rows_is_refused() {
        let claim = [1, 1, 0, 1, 1, u32::MAX].map(u32::to_le_bytes).concat();
        assert_eq!(Table::decode(&claim, false).err(), Some(Malformed("a table is too large")));
    }
}
