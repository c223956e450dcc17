//! Stores what a call's pointers lead to, by the rules in [`xputrace_format::words`].
//!
//! This happens after the call. If the driver accepted the call, its pointers are good and are
//! followed directly. If it refused, they may be anything, and every read is checked. So are
//! pointers inside structs, which a driver may ignore and a program may leave unset.

mod compact;

use std::borrow::Cow;

use xputrace_format::record::MAX_RECORD_WORDS;
use xputrace_format::words::{Count, word_of};
use xxhash_rust::xxh3::Xxh3Default;

pub(crate) use self::compact::Compact;
use crate::calls::{MAX_STRUCT_WORDS, STRUCTS};
use crate::guard::guarded;
use crate::layout::{Layout, Length, Pointee};
use crate::os::memory::{PAGE_BYTES, read_checked};

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_PROPERTIES: usize = 128;
/// How many pointers are followed one behind the other. It also ends a chain that loops.
const MAX_DEPTH: usize = 10;
/// Past this no pointer is followed, which leaves room to finish what has been begun.
const FULL_WORDS: usize =
    MAX_RECORD_WORDS - (MAX_DEPTH + 2) * MAX_STRUCT_WORDS - 2 * MAX_PROPERTIES - 64;

/// A record being filled.
pub(crate) struct Capture {
    record: *mut u64,
    words: usize,
    succeeded: bool,
}

// Each `unsafe fn` here asks the same of its caller: if the call succeeded, the address is null or
// leads to what the other arguments describe.
impl Capture {
    /// # Safety
    /// `record` must have room for [`MAX_RECORD_WORDS`], of which `words` are taken.
    #[inline(always)]
    pub unsafe fn new(record: *mut u64, words: usize, succeeded: bool) -> Self {
        Self { record, words, succeeded }
    }

    #[inline(always)]
    pub fn words(&self) -> usize {
        self.words
    }

    /// Whether there are outputs to read.
    #[inline(always)]
    pub fn succeeded(&self) -> bool {
        self.succeeded
    }

    #[inline(always)]
    pub fn word(&mut self, word: u64) {
        if self.words < MAX_RECORD_WORDS {
            // SAFETY: it is within the record.
            unsafe { self.record.add(self.words).write(word) };
            self.words += 1;
        }
    }

    #[inline(always)]
    pub fn not_read(&mut self) {
        self.word(Count::NOT_READ);
    }

    fn set_word(&mut self, index: usize, word: u64) {
        if index < self.words {
            // SAFETY: it is within the record.
            unsafe { self.record.add(index).write(word) };
        }
    }

    /// Works on a copy, so that a wrapper's fast path can keep this in registers.
    #[inline(always)]
    fn slowly(&mut self, work: impl FnOnce(&mut Walker) -> Option<()>) {
        #[inline(never)]
        fn run(capture: Capture, work: impl FnOnce(&mut Walker) -> Option<()>) -> usize {
            let mut walker = Walker { capture, depth: 0 };
            let start = walker.capture.words;
            if guarded(|| walker.or_not_read(work)).is_none() {
                walker.capture.words = start;
                walker.capture.not_read();
            }
            walker.capture.words
        }
        self.words = run(Self { ..*self }, work);
    }

    /// A struct that was passed by value.
    pub unsafe fn in_place(&mut self, address: *const u8, layout: Layout) {
        // SAFETY: the caller vouches for it.
        let bytes = unsafe { std::slice::from_raw_parts(address, layout.size()) };
        let mut walker = Walker { capture: Self { ..*self }, depth: 0 };
        guarded(|| walker.value(layout, bytes, &[]));
        self.words = walker.capture.words;
    }

    #[inline(always)]
    pub unsafe fn many(&mut self, address: u64, layout: Layout, count: u64) {
        if address == 0 {
            self.not_read();
        } else if let (true, Layout::Unsigned(size @ (4 | 8)), 1) = (self.succeeded, layout, count)
        {
            self.word(1);
            // SAFETY: the caller vouches for it.
            self.word(unsafe {
                if size == 4 { load(address as _, 4) } else { load(address as _, 8) }
            });
        } else {
            // SAFETY: as above.
            self.words = unsafe { Self { ..*self }.several(address, layout, count) };
        }
    }

    /// A copy of this in every wrapper would take a tenth of the library.
    #[inline(never)]
    unsafe fn several(mut self, address: u64, layout: Layout, count: u64) -> usize {
        let trusted = self.succeeded;
        if let (true, Layout::Unsigned(8), 0..=16) = (trusted, layout, count) {
            self.word(count);
            for index in 0..count as usize {
                // SAFETY: the caller vouches for it.
                self.word(unsafe { load((address as *const u8).add(index * 8), 8) });
            }
        } else {
            self.slowly(move |walker| walker.many(Place { address, trusted }, layout, count));
        }
        self.words
    }

    /// A struct whose fields are all `u32`, such as a launch's geometry.
    #[inline(always)]
    pub unsafe fn numbers(&mut self, address: u64, layout: Layout, fields: usize) {
        if address != 0 && self.succeeded {
            self.word(1);
            for index in 0..fields {
                // SAFETY: the caller vouches for it.
                self.word(unsafe { load((address as *const u8).add(index * 4), 4) });
            }
        } else {
            // SAFETY: as above.
            unsafe { self.many(address, layout, 1) };
        }
    }

    /// A wait list, of which the call may have overwritten one element with its new event.
    #[inline(always)]
    pub unsafe fn wait_list(&mut self, address: u64, count: u64, overwritten: Option<Overwritten>) {
        let first = self.words + 1;
        // SAFETY: the caller vouches for it.
        unsafe { self.many(address, Layout::Unsigned(8), count) };
        if let Some(Overwritten { index, was }) = overwritten {
            self.set_word(first + index, was);
        }
    }

    /// Anything longer than a number or a handle may be the program's data.
    #[inline(always)]
    pub unsafe fn kernel_argument(&mut self, address: u64, size: u64) {
        if address == 0 || size > 8 {
            self.not_read();
        } else {
            // SAFETY: the caller vouches for it.
            unsafe { self.bytes(address, size) };
        }
    }

    #[inline(always)]
    pub unsafe fn bytes(&mut self, address: u64, size: u64) {
        let trusted = self.succeeded;
        if trusted && address != 0 && (size == 4 || size == 8) {
            self.word(size);
            // SAFETY: the caller vouches for it.
            self.word(unsafe {
                if size == 4 { load(address as _, 4) } else { load(address as _, 8) }
            });
        } else {
            self.slowly(move |walker| walker.bytes(Place { address, trusted }, size));
        }
    }

    /// Up to a zero byte, and at most `size` bytes.
    pub fn text(&mut self, address: u64, size: u64) {
        self.slowly(move |walker| walker.text(address, size));
    }

    pub fn properties(&mut self, address: u64) {
        self.slowly(move |walker| {
            let list = read_properties(address)?;
            walker.capture.word(list.len() as u64);
            list.iter().for_each(|&word| walker.capture.word(word));
            Some(())
        });
    }

    pub fn digest(&mut self, address: u64, size: u64) {
        self.slowly(move |walker| walker.digest(address, size));
    }

    pub fn digests(&mut self, address: u64, count: u64, sizes: u64) {
        self.slowly(move |walker| walker.digests(address, count, sizes));
    }

    #[inline(always)]
    pub fn chain(&mut self, address: u64, structs: &'static [(u32, u16)]) {
        if address == 0 {
            self.not_read();
        } else {
            self.slowly(move |walker| walker.chain(address, structs));
        }
    }
}

/// # Safety
/// `size` bytes at `address` must be readable, and `size` at most 8.
#[inline(always)]
unsafe fn load(address: *const u8, size: usize) -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: the caller vouches for it.
    unsafe { std::ptr::copy_nonoverlapping(address, bytes.as_mut_ptr(), size) };
    u64::from_le_bytes(bytes)
}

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

/// OpenCL programs chain commands with `1, &event, &event`.
#[derive(Clone, Copy)]
pub(crate) struct Overwritten {
    index: usize,
    was: u64,
}

impl Overwritten {
    #[inline(always)]
    pub fn before_call(list: u64, count: u64, output: u64) -> Option<Self> {
        let index = output.wrapping_sub(list) / 8;
        if index < count {
            Some(Self { index: index as usize, was: read_integer(output, 8)? })
        } else {
            None
        }
    }
}

#[derive(Clone, Copy)]
struct Place {
    address: u64,
    /// Only a caller that vouches for the address sets this.
    trusted: bool,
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

/// The text at an address that may be anything.
pub fn read_text(address: u64) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    read_pieces(address, u64::MAX, true, |piece| text.extend(piece)).map(|()| text)
}

/// Gives `take` the bytes at `address` piece by piece: `size` of them, or else up to a zero byte.
fn read_pieces(address: u64, size: u64, to_zero: bool, mut take: impl FnMut(&[u8])) -> Option<()> {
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

/// The slow path, which follows a [`Layout`]. A method that returns `None` has stored nothing
/// that counts, and its pointer is marked as not read.
struct Walker {
    capture: Capture,
    depth: usize,
}

impl Walker {
    fn room(&self) -> usize {
        FULL_WORDS.saturating_sub(self.capture.words)
    }

    fn or_not_read(&mut self, work: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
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
        bytes.chunks(8).for_each(|bytes| self.capture.word(word_of(bytes)));
    }

    fn bytes(&mut self, place: Place, size: u64) -> Option<()> {
        let stored = (size as usize).min(MAX_TEXT_BYTES).min(8 * self.room());
        self.counted_bytes(&place.read(0, stored)?, size);
        Some(())
    }

    fn text(&mut self, address: u64, size: u64) -> Option<()> {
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

    fn many(&mut self, place: Place, layout: Layout, count: u64) -> Option<()> {
        let size = layout.size();
        let batch = (PAGE_BYTES / size).max(1);
        let mut bytes = Cow::default();
        self.elements(count, |walker, index| {
            if index % batch == 0 {
                bytes = place.read(index * size, batch.min(count as usize - index) * size)?;
            }
            walker.value(layout, &bytes[index % batch * size..][..size], &[]);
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

    fn digest(&mut self, address: u64, size: u64) -> Option<()> {
        self.elements(1, |walker, _| walker.hash(address, Some(size)))
    }

    fn digests(&mut self, address: u64, count: u64, sizes: u64) -> Option<()> {
        let nth = |array: u64, index: usize| read_integer(array.checked_add(8 * index as u64)?, 8);
        self.elements(count, |walker, index| {
            let size = if sizes == 0 { 0 } else { nth(sizes, index)? };
            walker.hash(nth(address, index)?, Some(size).filter(|&size| size > 0))
        })
    }

    fn chain(&mut self, address: u64, structs: &'static [(u32, u16)]) -> Option<()> {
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
    fn value(&mut self, layout: Layout, bytes: &[u8], parent: &[u8]) {
        match layout {
            Layout::Unsigned(_) => self.capture.word(word_of(bytes)),
            Layout::Signed(size) => {
                let unused = 64 - 8 * size;
                self.capture.word(((word_of(bytes) << unused) as i64 >> unused) as u64);
            }
            Layout::Struct(index) => {
                for &(offset, field) in STRUCTS[usize::from(index)].fields {
                    self.value(field, &bytes[offset as usize..][..field.size()], bytes);
                }
            }
            Layout::Array(element, _) => {
                bytes.chunks(element.size()).for_each(|bytes| self.value(*element, bytes, parent));
            }
            Layout::Chars(_) => {
                let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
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
