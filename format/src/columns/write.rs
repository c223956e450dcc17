//! Gathers rows and encodes them. It must take less time over a call than the call took.

use std::collections::HashMap;

use super::{Shape, zigzag};

const RECENT_SHAPES: usize = 256;
const MAX_PERIOD: usize = 64;
/// How many rows are compared to find the period.
const PERIOD_SAMPLE: usize = 16;

/// How a shape's rows lie in memory while they are gathered.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub shape: Shape,
    /// Calls are copied from the ring as they are, with their exit at this index: its two words
    /// stand for the third column. Zero for rows that are just their columns.
    pub exit: u32,
}

impl Layout {
    pub fn stride(self) -> usize {
        self.shape.width as usize + usize::from(self.exit > 0)
    }

    fn place_of(self, column: usize) -> usize {
        match self.exit as usize {
            0 => column,
            _ if column < 2 => column,
            exit if column == 2 => exit,
            exit if column <= exit => column - 1,
            _ => column + 1,
        }
    }
}

struct Matrix {
    layout: Layout,
    words: Vec<u64>,
}

pub(crate) struct TableWriter {
    matrices: Vec<Matrix>,
    index_by_layout: HashMap<Layout, u32>,
    /// Guesses at `index_by_layout`, which is too slow to ask for each row.
    recent: [u32; RECENT_SHAPES],
    order: Vec<u32>,
    /// The large buffers of the last table, so that a steady stream allocates nothing.
    spares: Vec<Vec<u64>>,
    column: Vec<u64>,
    varying: Vec<u64>,
    noise: Vec<u8>,
}

impl TableWriter {
    pub fn new() -> Self {
        Self {
            matrices: Vec::new(),
            index_by_layout: HashMap::new(),
            recent: [0; RECENT_SHAPES],
            order: Vec::new(),
            spares: Vec::new(),
            column: Vec::new(),
            varying: Vec::new(),
            noise: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn shapes(&self) -> impl Iterator<Item = &Shape> {
        self.matrices.iter().map(|matrix| &matrix.layout.shape)
    }

    /// Adds the row that is made of `parts`, one after the other. It must have a word at least.
    #[inline(always)]
    pub fn push<const N: usize>(&mut self, kind: u32, id: u32, plain: usize, parts: [&[u64]; N]) {
        let width = parts.iter().map(|part| part.len() as u32).sum();
        let shape = Shape { kind, id, width, plain: plain as u32 };
        let words = self.buffer(Layout { shape, exit: 0 }, 1);
        for part in parts {
            words.extend_from_slice(part);
        }
    }

    /// The buffer to which the caller must add that many rows.
    #[inline(always)]
    pub fn buffer(&mut self, layout: Layout, rows: usize) -> &mut Vec<u64> {
        let Shape { kind, id, width, .. } = layout.shape;
        let slot = id.wrapping_add(width * 37).wrapping_add(kind.wrapping_mul(101)) as usize;
        let mut index = self.recent[slot % RECENT_SHAPES];
        if self.matrices.get(index as usize).is_none_or(|matrix| matrix.layout != layout) {
            index = self.index_of(layout);
            self.recent[slot % RECENT_SHAPES] = index;
        }
        match rows {
            1 => self.order.push(index),
            _ => self.order.resize(self.order.len() + rows, index),
        }
        &mut self.matrices[index as usize].words
    }

    #[cold]
    fn index_of(&mut self, layout: Layout) -> u32 {
        *self.index_by_layout.entry(layout).or_insert_with(|| {
            self.matrices.push(Matrix { layout, words: self.spares.pop().unwrap_or_default() });
            self.matrices.len() as u32 - 1
        })
    }

    /// Appends the table to `out`, and starts an empty one. Returns the size of its noise.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> usize {
        let periods = Vec::from_iter(self.matrices.iter().map(Matrix::period));
        out.extend([self.matrices.len() as u32, 0].map(u32::to_le_bytes).as_flattened());
        let noise_size_at = out.len() - 4;
        for (matrix, &period) in self.matrices.iter().zip(&periods) {
            let Shape { kind, id, width, plain } = matrix.layout.shape;
            let fields = [kind, id, width, plain, matrix.rows() as u32, period as u32];
            out.extend(fields.map(u32::to_le_bytes).as_flattened());
        }
        write_planes(&self.order, self.matrices.len().saturating_sub(1) as u64, out, None);
        self.order.clear();
        self.index_by_layout.clear();
        self.spares.clear();
        for (mut matrix, period) in std::mem::take(&mut self.matrices).into_iter().zip(periods) {
            self.write_matrix(&matrix, period, out);
            matrix.words.clear();
            if self.spares.len() < 8 && matrix.words.capacity() >= 1024 {
                self.spares.push(matrix.words);
            }
        }
        let noise_size = self.noise.len();
        out[noise_size_at..][..4].copy_from_slice(&(noise_size as u32).to_le_bytes());
        out.append(&mut self.noise);
        noise_size
    }

    fn write_matrix(&mut self, matrix: &Matrix, period: usize, out: &mut Vec<u8>) {
        let (layout, words, stride) = (matrix.layout, &matrix.words, matrix.layout.stride());
        let (first, rest) = words.split_at(period * stride);
        // Most columns never change. One pass along memory finds them, and they need no other.
        find_varying(rest, words, stride, &mut self.varying);
        let varies = |place: usize| self.varying[place..].iter().step_by(stride).any(|&x| x != 0);
        let places = |columns: std::ops::Range<u32>| columns.map(|at| layout.place_of(at as usize));
        let Shape { width, plain, .. } = layout.shape;

        for place in places(0..plain) {
            self.column.clear();
            if varies(place) || first.chunks_exact(stride).any(|row| row[place] != 0) {
                self.column.extend(words.chunks_exact(stride).map(|row| row[place]));
            }
            write_column(&self.column, out, Some(&mut self.noise));
        }
        for row in first.chunks_exact(stride) {
            out.extend(places(plain..width).flat_map(|place| row[place].to_le_bytes()));
        }
        for place in places(plain..width).filter(|_| !rest.is_empty()) {
            self.column.clear();
            if varies(place) {
                for at in (place..first.len()).step_by(stride) {
                    let mut above = first[at];
                    let turns = rest.chunks_exact(first.len());
                    let last = turns.remainder().get(at);
                    let mut difference =
                        |word| zigzag(u64::wrapping_sub(word, std::mem::replace(&mut above, word)));
                    self.column.extend(turns.map(|turn| difference(turn[at])));
                    self.column.extend(last.copied().map(difference));
                }
            }
            write_column(&self.column, out, None);
        }
    }
}

impl Matrix {
    fn rows(&self) -> usize {
        self.words.len() / self.layout.stride()
    }

    /// The distance at which the last rows are most like earlier ones. A longer one must be
    /// clearly better, since its first turn is stored whole.
    fn period(&self) -> usize {
        let (rows, stride, plain) = (self.rows(), self.layout.stride(), self.layout.shape.plain);
        let longest = (rows / 32).min(MAX_PERIOD);
        if longest < 2 {
            return 1;
        }
        let first_varied = if self.layout.exit > 0 { 2 } else { plain as usize };
        let row = |index: usize| &self.words[index * stride..][first_varied..stride];
        let (mut best, mut fewest) = (1, usize::MAX);
        for period in 1..=longest {
            let mut changes = 0;
            let is_better = (rows - PERIOD_SAMPLE..rows).all(|index| {
                changes +=
                    row(index).iter().zip(row(index - period)).filter(|(a, b)| a != b).count();
                changes < fewest - fewest / 4
            });
            if is_better {
                (best, fewest) = (period, changes);
            }
        }
        best
    }
}

/// Leaves in `varying`, at each index that is some place modulo `stride`, bits in which that place
/// differs between `rows` and `above`.
fn find_varying(rows: &[u64], above: &[u64], stride: usize, varying: &mut Vec<u64>) {
    const LANES: usize = 8;
    let block = stride * LANES;
    varying.clear();
    varying.resize(block, 0);
    let whole = rows.len() / block * block;
    // Each group of lanes stays in registers over a piece that stays in the nearest cache.
    let piece = block * (1024 / block).max(1);
    for (rows, above) in rows[..whole].chunks(piece).zip(above.chunks(piece)) {
        let (rows, above) = (rows.as_chunks::<LANES>().0, above.as_chunks::<LANES>().0);
        for (group, varying) in varying.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            let mut bits = *varying;
            for (rows, above) in rows.chunks_exact(stride).zip(above.chunks_exact(stride)) {
                bits =
                    std::array::from_fn(|lane| bits[lane] | rows[group][lane] ^ above[group][lane]);
            }
            *varying = bits;
        }
    }
    for ((varying, word), above) in varying.iter_mut().zip(&rows[whole..]).zip(&above[whole..]) {
        *varying |= word ^ above;
    }
}

fn write_column(values: &[u64], out: &mut Vec<u8>, noise: Option<&mut Vec<u8>>) {
    write_planes(values, values.iter().fold(0, |all, value| all | value), out, noise);
}

/// No value has a higher bit than `largest`.
fn write_planes<T: Copy + Into<u64>>(
    values: &[T],
    largest: u64,
    out: &mut Vec<u8>,
    mut noise: Option<&mut Vec<u8>>,
) {
    let planes = (64 - largest.leading_zeros()).div_ceil(8);
    out.push(planes as u8);
    for plane in 0..planes {
        noise
            .take()
            .unwrap_or(out)
            .extend(values.iter().map(|&value| (value.into() >> (8 * plane)) as u8));
    }
}
