//! The slow path of capturing, which follows a [`Layout`].

use std::borrow::Cow;
use std::ffi::CStr;

use xputrace_format::record::MAX_RECORD_WORDS;
use xputrace_format::words::{Count, word_of};
use xxhash_rust::xxh3::Xxh3Default;

use super::Capture;
use super::checked::{MAX_PROPERTIES, read_integer, read_pieces};
use crate::calls::{MAX_STRUCT_WORDS, STRUCTS};
use crate::layout::{Layout, Length, Pointee};
use crate::os::memory::{PAGE_BYTES, read_checked};

const MAX_TEXT_BYTES: usize = 64 << 10;
/// How many pointers are followed one behind the other. It also ends a chain that loops.
const MAX_DEPTH: usize = 10;
/// Past this no pointer is followed, which leaves room to finish what has been begun.
const FULL_WORDS: usize =
    MAX_RECORD_WORDS - (MAX_DEPTH + 2) * MAX_STRUCT_WORDS - 2 * MAX_PROPERTIES - 64;

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub address: u64,
    /// Only a caller that vouches for the address sets this.
    pub trusted: bool,
}

impl Place {
    fn checked(address: u64) -> Self {
        Self { address, trusted: false }
    }

    fn read(self, offset: usize, size: usize) -> Option<Cow<'static, [u8]>> {
        let address = (self.address as usize).checked_add(offset).filter(|_| self.address != 0)?;
        if self.trusted {
            // SAFETY: see `trusted`. The slice is not kept beyond the capture.
            return Some(unsafe { std::slice::from_raw_parts(address as *const u8, size) }.into());
        }
        let mut bytes = vec![0; size];
        read_checked(address, &mut bytes).then_some(bytes.into())
    }
}

/// A method that returns `None` has stored nothing that counts, and its pointer is marked as not
/// read.
pub(super) struct Walker {
    pub capture: Capture,
    pub depth: usize,
}

impl Walker {
    fn room(&self) -> usize {
        FULL_WORDS.saturating_sub(self.capture.words)
    }

    pub fn or_not_read(&mut self, work: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let start = self.capture.words;
        self.depth += 1;
        if self.depth > MAX_DEPTH || self.room() == 0 || work(self).is_none() {
            self.capture.words = start;
            self.capture.not_read();
        }
        self.depth -= 1;
        Some(())
    }

    fn counted_bytes(&mut self, bytes: &[u8], total: u64) {
        self.capture.word(Count::of(bytes.len(), total).word());
        self.capture.packed(bytes);
    }

    pub fn bytes(&mut self, place: Place, size: u64) -> Option<()> {
        let stored = (size as usize).min(MAX_TEXT_BYTES).min(8 * self.room());
        self.counted_bytes(&place.read(0, stored)?, size);
        Some(())
    }

    pub fn text(&mut self, address: u64, size: u64) -> Option<()> {
        let (mut text, mut total, most) = (Vec::new(), 0, MAX_TEXT_BYTES.min(8 * self.room()));
        read_pieces(address, size, true, |piece| {
            text.extend(&piece[..piece.len().min(most - text.len())]);
            total += piece.len() as u64;
        })?;
        self.counted_bytes(&text, total);
        Some(())
    }

    /// Stores elements while there is room, and then their count before them.
    fn elements(
        &mut self,
        count: u64,
        mut element: impl FnMut(&mut Self, usize) -> Option<()>,
    ) -> Option<()> {
        let count_at = self.capture.words;
        self.capture.word(0);
        let mut stored = 0;
        while (stored as u64) < count && self.room() > 0 {
            element(self, stored)?;
            stored += 1;
        }
        self.capture.set_word(count_at, Count::of(stored, count).word());
        Some(())
    }

    pub fn many(&mut self, place: Place, layout: Layout, count: u64) -> Option<()> {
        let size = layout.size();
        let batch = (PAGE_BYTES / size).max(1);
        let (mut bytes, mut at) = (Cow::<[u8]>::default(), 0);
        self.elements(count, |walker, index| {
            if at == bytes.len() {
                (bytes, at) =
                    (place.read(index * size, batch.min(count as usize - index) * size)?, 0);
            }
            walker.value(layout, &bytes[at..][..size], &[]);
            at += size;
            Some(())
        })
    }

    fn hash(&mut self, address: u64, size: Option<u64>) -> Option<()> {
        let (mut hasher, mut total) = (Xxh3Default::new(), 0);
        read_pieces(address, size.unwrap_or(u64::MAX), size.is_none(), |piece| {
            hasher.update(piece);
            total += piece.len() as u64;
        })?;
        self.capture.word(total);
        self.capture.word(hasher.digest());
        Some(())
    }

    pub fn digest(&mut self, address: u64, size: u64) -> Option<()> {
        self.elements(1, |walker, _| walker.hash(address, Some(size)))
    }

    pub fn digests(&mut self, address: u64, count: u64, sizes: u64) -> Option<()> {
        let nth = |array: u64, index: usize| read_integer(array.checked_add(8 * index as u64)?, 8);
        self.elements(count, |walker, index| {
            let size = if sizes == 0 { 0 } else { nth(sizes, index)? };
            walker.hash(nth(address, index)?, Some(size).filter(|&size| size > 0))
        })
    }

    pub fn chain(&mut self, address: u64, structs: &'static [(u32, u16)]) -> Option<()> {
        let head = Place::checked(address).read(0, 16)?;
        let (stype, next) = (word_of(&head[..4]), word_of(&head[8..]));
        let known = structs.iter().find(|(known, _)| u64::from(*known) == stype);
        for word in [1, stype, known.is_some().into()] {
            self.capture.word(word);
        }
        match known.map(|&(_, index)| Layout::Struct(index)) {
            Some(layout) => {
                self.value(layout, &Place::checked(address).read(0, layout.size())?, &[])
            }
            None => {
                self.capture.word(next);
                self.or_not_read(|walker| walker.chain(next, structs));
            }
        }
        Some(())
    }

    /// `parent` is the struct that it is a field of, where lengths are found.
    pub fn value(&mut self, layout: Layout, bytes: &[u8], parent: &[u8]) {
        match layout {
            Layout::Unsigned(_) => self.capture.word(word_of(bytes)),
            Layout::Signed(size) => {
                let unused = 64 - 8 * size;
                self.capture.word(((word_of(bytes) << unused) as i64 >> unused) as u64);
            }
            Layout::Struct(index) => {
                for &(offset, field) in STRUCTS[usize::from(index)].fields {
                    let rest = &bytes[offset as usize..];
                    // Most fields are of these two kinds, which then cost no call.
                    match field {
                        Layout::Unsigned(4) => self.capture.word(word_of(&rest[..4])),
                        Layout::Unsigned(8) => self.capture.word(word_of(&rest[..8])),
                        _ => self.value(field, &rest[..field.size()], bytes),
                    }
                }
            }
            Layout::Array(element, _) => {
                bytes.chunks(element.size()).for_each(|bytes| self.value(*element, bytes, parent));
            }
            Layout::Chars(_) => {
                let text = CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes);
                self.counted_bytes(text, text.len() as u64);
            }
            Layout::Bytes(size) => self.counted_bytes(bytes, size.into()),
            Layout::Pointer(pointee) => {
                let address = word_of(bytes);
                self.capture.word(address);
                self.or_not_read(|walker| walker.pointee(pointee, address, parent));
            }
        }
    }

    fn pointee(&mut self, pointee: &Pointee, address: u64, parent: &[u8]) -> Option<()> {
        let field =
            |offset: u32, size: u8| parent.get(offset as usize..)?.get(..size.into()).map(word_of);
        let length = |length| match length {
            Length::Fixed(count) => Some(count.into()),
            Length::Field(offset, size) => field(offset, size),
        };
        match *pointee {
            _ if address == 0 => None,
            Pointee::Many(layout, count) => {
                self.many(Place::checked(address), layout, length(count)?)
            }
            Pointee::Text => self.text(address, u64::MAX),
            Pointee::Digest(size) => self.digest(address, length(size)?),
            Pointee::Digests(count, sizes) => self.digests(
                address,
                length(count)?,
                sizes.and_then(|offset| field(offset, 8)).unwrap_or(0),
            ),
            Pointee::Chain(structs) => self.chain(address, structs),
        }
    }
}
