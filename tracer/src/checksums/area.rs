//! The host memory that a transfer fills: rows of bytes, with the program's own between them.
//!
//! Most of these are asked before the driver has accepted the call, so each pointer is checked.

use std::ffi::c_void;
use std::ops::Range;

use bytemuck::Pod;
use opencl_sys::{CL_IMAGE_ELEMENT_SIZE, CL_MEM_OBJECT_IMAGE1D_ARRAY, CL_MEM_TYPE};
use xxhash_rust::xxh3::Xxh3;

use crate::calls::Context;
use crate::opencl::ask;
use crate::os::memory;
use crate::{Handle, level_zero};

const PIECE_BYTES: u64 = 256 << 10;

/// It is empty if it could not be worked out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Area {
    start: u64,
    /// Bytes, rows and slices.
    sides: [u64; 3],
    /// From one row to the next, and from one slice to the next.
    pitches: [u64; 2],
}

fn read<T: Pod>(address: *const impl Sized) -> Option<T> {
    let mut value = T::zeroed();
    memory::read_checked(address as usize, bytemuck::bytes_of_mut(&mut value)).then_some(value)
}

impl Area {
    /// A pitch of zero means no gaps, and a side of zero rows or slices is one that is not used.
    fn new(base: *const c_void, origin: [u64; 3], sides: [u64; 3], pitches: [u64; 2]) -> Self {
        let sides = [sides[0], sides[1].max(1), sides[2].max(1)];
        let row = if pitches[0] == 0 { sides[0] } else { pitches[0] };
        let slice = if pitches[1] == 0 { row.saturating_mul(sides[1]) } else { pitches[1] };
        let start = Self { start: base as u64, sides, pitches: [row, slice] }.at(origin);
        Self { start, sides, pitches: [row, slice] }
    }

    pub fn plain(start: *const c_void, bytes: u64) -> Self {
        Self::new(start, [0; 3], [bytes, 1, 1], [0; 2])
    }

    pub fn rectangle(
        base: *const c_void,
        origin: *const u64,
        region: *const u64,
        pitches: [u64; 2],
    ) -> Self {
        let area = read(origin).zip(read(region));
        area.map(|(origin, sides)| Self::new(base, origin, sides, pitches)).unwrap_or_default()
    }

    /// # Safety
    /// The driver must take `image` as it takes the program's own use of it.
    pub unsafe fn opencl_image(
        Context { next, .. }: Context,
        image: Handle,
        start: *const c_void,
        region: *const u64,
        [row, slice]: [u64; 2],
    ) -> Self {
        // SAFETY: the caller vouches for the image, and `ask` passes a buffer of the size it names.
        let (pixel, kind) = unsafe {
            (
                ask(|size, to, got| {
                    next.clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, size, to, got)
                }),
                ask(|size, to, got| next.clGetMemObjectInfo(image, CL_MEM_TYPE, size, to, got)),
            )
        };
        let Some((pixel, [width, height, depth])) = pixel.zip(read::<[u64; 3]>(region)) else {
            return Self::default();
        };
        let area =
            Self::new(start, [0; 3], [width.saturating_mul(pixel), height, depth], [row, slice]);
        // Drivers disagree on which of the two lies between the members of such an array.
        let is_unclear =
            kind == Some(CL_MEM_OBJECT_IMAGE1D_ARRAY) && ![0, area.pitches[0]].contains(&slice);
        if is_unclear { Self::default() } else { area }
    }

    /// What a map wrote to the program's two variables.
    pub fn pitches_at(row: *const u64, slice: *const u64) -> [u64; 2] {
        [row, slice].map(|pitch| read(pitch).unwrap_or(0))
    }

    pub fn level_zero_region(
        base: *const c_void,
        region: *const c_void,
        pitches: [u32; 2],
    ) -> Self {
        let area = read::<[[u32; 3]; 2]>(region).map(|region| {
            let [[x, y, z], sides] = region.map(|axes| axes.map(u64::from));
            // A region with no depth has no slice pitch either.
            Self::new(base, [x, y, z * sides[2].min(1)], sides, pitches.map(u64::from))
        });
        area.unwrap_or_default()
    }

    pub fn level_zero_image(
        start: *const c_void,
        image: Handle,
        region: *const c_void,
        pitches: [u32; 2],
    ) -> Self {
        let pixels = read::<[[u32; 3]; 2]>(region).map(|[_, sides]| sides);
        let sides = level_zero::images::sides(image, pixels).unwrap_or_default();
        Self::new(start, [0; 3], sides, pitches.map(u64::from))
    }

    fn at(self, [x, y, z]: [u64; 3]) -> u64 {
        let offsets = [x, y.saturating_mul(self.pitches[0]), z.saturating_mul(self.pitches[1])];
        offsets.into_iter().fold(self.start, u64::saturating_add)
    }

    pub fn bytes(self) -> u64 {
        self.sides.into_iter().fold(1, u64::saturating_mul)
    }

    /// From its first byte to its last.
    fn hull(self) -> Range<u64> {
        let [bytes, rows, slices] = self.sides;
        self.start..self.at([bytes, rows.saturating_sub(1), slices.saturating_sub(1)])
    }

    pub fn may_overlap(self, other: Self) -> bool {
        self.hull().start < other.hull().end && other.hull().start < self.hull().end
    }

    /// `None` if it is empty, or the program has unmapped the memory.
    pub fn hash(self) -> Option<u64> {
        let [bytes, rows, slices] = self.sides;
        let (mut hasher, mut buffer) =
            (Box::new(Xxh3::new()), vec![0; PIECE_BYTES.min(bytes) as usize]);
        for (slice, row) in (0..slices).flat_map(|slice| (0..rows).map(move |row| (slice, row))) {
            for offset in (0..bytes).step_by(PIECE_BYTES as usize) {
                let piece = &mut buffer[..PIECE_BYTES.min(bytes - offset) as usize];
                let address = self.at([offset, row, slice]) as usize;
                memory::read_checked(address, piece).then(|| hasher.update(piece))?;
            }
        }
        (bytes > 0).then(|| hasher.digest())
    }
}
