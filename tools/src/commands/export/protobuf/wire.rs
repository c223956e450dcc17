//! Writes the fields of an event in place. Building a message for each would take most of the time.

use prost::encoding::{WireType, encode_varint, encoded_len_varint};

/// The bits that say that a number goes on, in seven bytes.
const CONTINUES: u64 = 0x0080_8080_8080_8080;

pub struct Wire<'a>(pub &'a mut Vec<u8>);

/// A field whose high bits seldom change, as a time's, so that they are spelled only then.
pub struct Rising {
    field: u32,
    high: u64,
    /// The field for a number with those, whose low bits are zero.
    spelled: u128,
    size: usize,
}

impl Rising {
    /// Three bytes of a number.
    const LOW_BITS: u32 = 21;

    /// The field is below 16.
    pub fn new(field: u32) -> Self {
        Self { field, high: u64::MAX, spelled: 0, size: 0 }
    }

    #[inline(always)]
    pub fn put(&mut self, value: u64, into: &mut Wire) {
        if value >> Self::LOW_BITS != self.high {
            return self.put_with_new_high(value, into);
        }
        let low = spread(value % (1 << Self::LOW_BITS));
        into.put((self.spelled | u128::from(low << 8)).to_le_bytes(), self.size);
    }

    #[cold]
    fn put_with_new_high(&mut self, value: u64, into: &mut Wire) {
        let start = into.0.len();
        let own = &into.number(self.field, value).0[start..];
        // A smaller number's length depends on its low bits.
        if let high @ 1.. = value >> Self::LOW_BITS {
            let all = own.iter().rfold(0, |all, &byte| all << 8 | u128::from(byte));
            (self.high, self.spelled, self.size) = (high, all & !0x7f7f_7f00, own.len());
        }
    }
}

impl Wire<'_> {
    #[inline(always)]
    pub fn number(&mut self, field: u32, value: u64) -> &mut Self {
        let (key, key_size) = key(field, WireType::Varint);
        if value < 1 << 7 {
            self.small_number(field, value as u8)
        } else if value < 1 << 56 {
            let (word, size) = varint(value);
            let both = u128::from(key) | u128::from(word) << (8 * key_size);
            self.put(both.to_le_bytes(), key_size + size)
        } else {
            encode_varint(value, self.put(key.to_le_bytes(), key_size).0);
            self
        }
    }

    /// One below 128.
    #[inline(always)]
    pub fn small_number(&mut self, field: u32, value: u8) -> &mut Self {
        let (key, key_size) = key(field, WireType::Varint);
        self.put((key | u64::from(value) << (8 * key_size)).to_le_bytes(), key_size + 1)
    }

    pub fn double(&mut self, field: u32, value: f64) -> &mut Self {
        prost::encoding::double::encode(field, &value, self.0);
        self
    }

    pub fn text(&mut self, field: u32, text: impl std::fmt::Display) -> &mut Self {
        use std::io::Write;
        self.message(field, |out| write!(out.0, "{text}").expect("writing to memory does not fail"))
    }

    #[inline(always)]
    pub fn message(&mut self, field: u32, fill: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.open(field);
        fill(self);
        self.close(start)
    }

    /// Begins a message. Gives its start, for [`close`](Self::close).
    #[inline(always)]
    pub fn open(&mut self, field: u32) -> usize {
        let (key, key_size) = key(field, WireType::LengthDelimited);
        self.put(key.to_le_bytes(), key_size + 1).0.len()
    }

    /// Begins a message with a small number and another message in it, in one store. The fields are
    /// below 16.
    #[inline(always)]
    pub fn open_two(&mut self, fields: [u32; 2], (field, value): (u32, u8)) -> [usize; 2] {
        let [outer, inner] = fields.map(|field| key(field, WireType::LengthDelimited).0 as u8);
        let end = self
            .put([outer, 0, key(field, WireType::Varint).0 as u8, value, inner, 0, 0, 0], 6)
            .0
            .len();
        [end - 4, end]
    }

    #[inline(always)]
    pub fn close(&mut self, start: usize) -> &mut Self {
        match self.0.len() - start {
            length @ ..128 => self.0[start - 1] = length as u8,
            length => self.lengthen(start, length),
        }
        self
    }

    /// Makes room for a length of several bytes.
    fn lengthen(&mut self, start: usize, length: usize) {
        let size = encoded_len_varint(length as u64);
        self.0.resize(self.0.len() + size - 1, 0);
        self.0.copy_within(start..start + length, start + size - 1);
        encode_varint(length as u64, &mut &mut self.0[start - 1..]);
    }

    /// The first `size` of the bytes. A copy of a fixed length is the faster.
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N], size: usize) -> &mut Self {
        let end = self.0.len() + size;
        self.0.extend_from_slice(&bytes);
        self.0.truncate(end);
        self
    }
}

#[inline(always)]
fn key(field: u32, kind: WireType) -> (u64, usize) {
    varint(u64::from(field) << 3 | kind as u64)
}

/// The bytes of a number from 1 to below 2⁵⁶, and how many they are.
#[inline(always)]
fn varint(value: u64) -> (u64, usize) {
    let word = spread(value);
    let size = 8 - word.leading_zeros() as usize / 8;
    (word | CONTINUES >> (64 - 8 * size), size)
}

/// Seven bits to each byte. Addresses take seven, and a loop over them is slow.
#[inline(always)]
fn spread(value: u64) -> u64 {
    let part = |word: u64, low: u64, shift: u32| word & low | (word & !low) << shift;
    let word = part(value, 0x0fff_ffff, 4);
    let word = part(word, 0x0000_3fff_0000_3fff, 2);
    part(word, 0x007f_007f_007f_007f, 1)
}

#[cfg(test)]
mod tests {
    use prost::encoding::{bytes, uint64};

    use super::*;

    #[test]
    fn numbers_and_lengths_of_every_size_are_written_as_prost_writes_them() {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for bits in 0..64 {
            for value in [1 << bits, (1 << bits) - 1, 0x9e37_79b9_7f4a_7c15 >> bits] {
                Wire(&mut ours).number(bits + 1, value);
                uint64::encode(bits + 1, &value, &mut theirs);
            }
        }
        let mut times = Rising::new(8);
        for bits in 0..64 {
            for value in [0, 1, 127, 128, 0x1f_ffff, 0x20_0000, 3].map(|more| (1 << bits) + more) {
                times.put(value, &mut Wire(&mut ours));
                uint64::encode(8, &value, &mut theirs);
            }
        }
        for length in [0, 127, 128, 16_383, 16_384] {
            let body = Vec::from_iter((0..length).map(|index| index as u8));
            Wire(&mut ours).message(1, |out| out.0.extend(&body));
            bytes::encode(1, &body, &mut theirs);
        }
        assert!(ours == theirs);
    }
}
