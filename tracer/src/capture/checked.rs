//! Reads numbers, lists and texts from addresses that may be anything.

use crate::os::memory::{PAGE_BYTES, read_checked};

pub(super) const MAX_PROPERTIES: usize = 128;

/// An integer of `size` bytes at an address that may be anything.
pub(crate) fn read_integer(address: u64, size: usize) -> Option<u64> {
    let mut bytes = [0; 8];
    (address != 0 && read_checked(address as usize, &mut bytes[..size]))
        .then(|| u64::from_le_bytes(bytes))
}

/// Keys and values in turn, without the zero that ends them.
pub(crate) fn read_properties(address: u64) -> Option<Vec<u64>> {
    let mut list = Vec::new();
    while list.len() < 2 * MAX_PROPERTIES {
        let at = address.checked_add(8 * list.len() as u64)?;
        match read_integer(at, 8)? {
            0 => return Some(list),
            key => list.extend([key, read_integer(at.checked_add(8)?, 8)?]),
        }
    }
    None
}

/// The text at an address that may be anything.
pub(crate) fn read_text(address: u64) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    read_pieces(address, u64::MAX, true, |piece| text.extend(piece)).map(|()| text)
}

/// Gives `take` the bytes at `address` piece by piece: `size` of them, or else up to a zero byte.
pub(crate) fn read_pieces(
    address: u64,
    size: u64,
    to_zero: bool,
    mut take: impl FnMut(&[u8]),
) -> Option<()> {
    let (mut at, mut left) = (address as usize, size as usize);
    let mut buffer = vec![0; if to_zero { PAGE_BYTES } else { left.min(256 << 10) }];
    while left > 0 {
        // What follows a string's last page may not be mapped.
        let most = if to_zero { PAGE_BYTES - at % PAGE_BYTES } else { buffer.len() };
        let piece = &mut buffer[..left.min(most)];
        if at == 0 || !read_checked(at, piece) {
            return None;
        }
        if let Some(end) = piece.iter().position(|&byte| to_zero && byte == 0) {
            take(&piece[..end]);
            break;
        }
        take(piece);
        (at, left) = (at + piece.len(), left - piece.len());
    }
    Some(())
}
