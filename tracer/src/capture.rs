//! Stores what a call's pointers lead to, by the rules in [`xputrace_format::words`].
//!
//! This happens after the call. If the driver accepted the call, its pointers are good and are
//! followed directly. If it refused, they may be anything, and every read is checked. So are
//! pointers inside structs, which a driver may ignore and a program may leave unset.

mod checked;
mod compact;
mod walker;

use xputrace_format::record::MAX_RECORD_WORDS;
use xputrace_format::words::Count;

pub(crate) use self::checked::{read_integer, read_pieces, read_properties, read_text};
pub(crate) use self::compact::Compact;
use self::walker::{Place, Walker};
use crate::guard::guarded_quickly;
use crate::layout::Layout;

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

    /// Eight to a word, the last of which is filled up with zeros.
    fn packed(&mut self, bytes: &[u8]) {
        let words = bytes.len().div_ceil(8);
        if words > 0 && self.words + words <= MAX_RECORD_WORDS {
            // SAFETY: those words are within the record, which is not where `bytes` are.
            unsafe {
                let start = self.record.add(self.words);
                start.add(words - 1).write(0);
                start.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            }
            self.words += words;
        }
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
            if guarded_quickly(|| walker.or_not_read(work)).is_none() {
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
        guarded_quickly(|| walker.value(layout, bytes, &[]));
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
