//! Copies and fills.

use ze_sys::*;

use crate::ffi::Status;
use crate::memory::Pointer;

/// Bytes in a row, rows, and slices.
pub type Extent = [usize; 3];

/// One side of a copy: a box within pitched memory.
#[derive(Clone)]
pub struct Window {
    pub base: Pointer,
    /// In the units of an `Extent`.
    pub origin: [usize; 3],
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl Window {
    pub fn linear(address: usize) -> Self {
        Self { base: Pointer::for_transfer(address), origin: [0; 3], row_pitch: 0, slice_pitch: 0 }
    }

    /// Saturates, so that an absurd box fails the bounds check.
    fn offset(&self, position: [usize; 3]) -> usize {
        let pitches = [1, self.row_pitch, self.slice_pitch];
        let along = |axis: usize| {
            self.origin[axis].saturating_add(position[axis]).saturating_mul(pitches[axis])
        };
        (0..3).map(along).fold(0, usize::saturating_add)
    }
}

#[derive(Clone)]
pub struct Transfer {
    /// What the truth calls it.
    pub kind: &'static str,
    pub destination: Window,
    pub source: Window,
    pub extent: Extent,
}

impl Transfer {
    pub fn bytes(&self) -> usize {
        self.extent.into_iter().fold(1, usize::saturating_mul)
    }

    pub fn run(&self) -> Option<()> {
        let [width, rows, slices] = self.extent;
        let end = [width, rows.checked_sub(1)?, slices.checked_sub(1)?];
        let destination = self.destination.base.open(self.destination.offset(end))?;
        let source = self.source.base.open(self.source.offset(end))?;
        for start in (0..slices).flat_map(|slice| (0..rows).map(move |row| [0, row, slice])) {
            destination.copy_from(
                self.destination.offset(start),
                &source,
                self.source.offset(start),
                width,
            );
        }
        Some(())
    }
}

/// Both sides of a copy must have the same shape.
pub fn common_extent(destination: Extent, source: Extent) -> Status<Extent> {
    if destination == source { Ok(source) } else { Err(ZE_RESULT_ERROR_INVALID_ARGUMENT) }
}

#[derive(Clone)]
pub struct Fill {
    pub destination: Pointer,
    pub pattern: Vec<u8>,
    pub bytes: usize,
}

impl Fill {
    pub fn run(&self) -> Option<()> {
        let destination = self.destination.open(self.bytes)?;
        let mut filled = self.pattern.len().min(self.bytes);
        for (offset, &byte) in self.pattern[..filled].iter().enumerate() {
            destination.write(offset, byte);
        }
        while filled < self.bytes {
            let len = filled.min(self.bytes - filled);
            destination.copy_from(filled, &destination, 0, len);
            filled += len;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_copy_follows_both_pitches() {
        let (source, mut destination) = (*b"abcdefghijkl", *b"........");
        let transfer = Transfer {
            kind: "copy_region",
            destination: Window {
                row_pitch: 3,
                ..Window::linear(destination.as_mut_ptr() as usize)
            },
            source: Window {
                origin: [1, 1, 0],
                row_pitch: 4,
                ..Window::linear(source.as_ptr() as usize)
            },
            extent: [2, 2, 1],
        };
        transfer.run().unwrap();
        assert_eq!(&destination, b"fg.jk...");
    }

    #[test]
    fn a_fill_may_end_within_its_pattern() {
        let mut memory = *b"............";
        let destination = Pointer::for_transfer(memory.as_mut_ptr() as usize);
        Fill { destination, pattern: b"abcd".into(), bytes: 11 }.run().unwrap();
        assert_eq!(&memory, b"abcdabcdabc.");
    }
}
