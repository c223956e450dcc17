//! Keeps and sorts more rows than should be in memory. The excess goes to a temporary file that
//! has no name, so nothing is left behind.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytemuck::Pod;
use itertools::Itertools;

pub const BLOCK_ROWS: usize = if cfg!(test) { 4 } else { 1 << 10 };
/// So many blocks are sorted at a time, and so many more stay in memory.
const BLOCKS_IN_MEMORY: usize = if cfg!(test) { 2 } else { 1 << 8 };

#[derive(Default)]
pub struct Blocks<T> {
    blocks: Vec<Block<T>>,
    file: Option<File>,
    file_bytes: u64,
}

enum Block<T> {
    Kept(Vec<T>),
    Written { offset: u64, rows: usize },
}

impl<T: Pod> Blocks<T> {
    /// Where no temporary file can be written, the rows cost memory and the result is the same.
    pub fn push(&mut self, rows: &[T]) {
        let written = (self.blocks.len() >= BLOCKS_IN_MEMORY).then(|| self.write(rows).ok());
        self.blocks.push(written.flatten().unwrap_or_else(|| Block::Kept(rows.to_vec())));
    }

    fn write(&mut self, rows: &[T]) -> io::Result<Block<T>> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let (offset, bytes) = (self.file_bytes, bytemuck::cast_slice(rows));
        self.file.insert(file).write_all_at(bytes, offset)?;
        self.file_bytes += bytes.len() as u64;
        Ok(Block::Written { offset, rows: rows.len() })
    }

    pub fn get(&self, index: usize) -> Cow<'_, [T]> {
        match self.blocks[index] {
            Block::Kept(ref rows) => Cow::Borrowed(rows),
            Block::Written { offset, rows } => {
                let mut rows = vec![T::zeroed(); rows];
                let file = self.file.as_ref().expect("a block was written to it");
                file.read_exact_at(bytemuck::cast_slice_mut(&mut rows), offset)
                    .expect("the disk with the temporary folder has failed");
                Cow::Owned(rows)
            }
        }
    }
}

#[derive(Default)]
pub struct Sorter<T> {
    unsorted: Vec<T>,
    blocks: Blocks<T>,
    /// The blocks of each sorted stretch.
    runs: Vec<Range<usize>>,
}

impl<T: Pod + Ord> Sorter<T> {
    #[inline]
    pub fn push(&mut self, row: T) {
        self.unsorted.push(row);
        if self.unsorted.len() == BLOCKS_IN_MEMORY * BLOCK_ROWS {
            self.end_run();
        }
    }

    fn end_run(&mut self) {
        // The stable sort makes use of order that is there already.
        self.unsorted.sort();
        let first = self.blocks.blocks.len();
        self.unsorted.chunks(BLOCK_ROWS).for_each(|rows| self.blocks.push(rows));
        self.runs.push(first..self.blocks.blocks.len());
        self.unsorted.clear();
    }

    pub fn sorted(&mut self) -> impl Iterator<Item = T> {
        self.end_run();
        let rows = |block| self.blocks.get(block).into_owned();
        self.runs.iter().map(move |run| run.clone().flat_map(rows)).kmerge()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_beyond_the_limit_go_to_a_file_and_come_back_in_order() {
        let mut sorter = Sorter::default();
        (0..101_u64).for_each(|index| sorter.push(index * 37 % 101));
        assert!(sorter.sorted().eq(0..101));
        assert_eq!(sorter.blocks.file_bytes, 8 * (101 - BLOCKS_IN_MEMORY * BLOCK_ROWS) as u64);
    }
}
