//! A ring with one writer, the thread that owns it, and one reader, whoever holds its lock.
//! [`xputrace_format::ring`] has the layout.

mod positions;

use std::cell::Cell;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::*};

use xputrace_format::record::MAX_RECORD_WORDS;
use xputrace_format::ring::{self, CAPACITY_WORDS, CONTROL_WORDS, Checkpoint, control};

use crate::flusher::Progress;
use crate::os::memory;
use crate::ranges::Nest;
use crate::sync::Lock;

const PREFETCH_WORDS: usize = 256;

pub(crate) struct Ring {
    pub index: u32,
    /// In a file, where it outlasts the process.
    pub is_durable: bool,
    pub progress: Lock<Progress>,
    pub writer: &'static Writer,
    control: &'static [AtomicU64; CONTROL_WORDS],
    data: NonNull<u64>,
}

// SAFETY: only the thread that owns the ring uses `writer` and stores to `data`; ownership passes
// through a lock. Readers look only at words between the tail and the head, which the owner leaves.
unsafe impl Sync for Ring {}

/// The owner's view of its ring. In a forked child it is all zero, which means no room and no ring.
#[repr(C)]
pub(crate) struct Writer {
    position: Cell<u64>,
    /// A record of any length may start before this position.
    limit: Cell<u64>,
    data: Cell<*mut u64>,
    head: Cell<*const AtomicU64>,
    ring: Cell<Option<&'static Ring>>,
    pub nest: Nest,
}

impl Ring {
    /// # Safety
    /// `mapping` must be [`ring::RING_BYTES`] of zeroes that nothing else uses or unmaps.
    pub unsafe fn new(
        index: u32,
        is_durable: bool,
        mapping: NonNull<u64>,
    ) -> io::Result<&'static Self> {
        // SAFETY: the caller vouches for the mapping, and a writer may be all zero.
        let (control, data, writer) = unsafe {
            (
                mapping.cast().as_ref(),
                mapping.add(CONTROL_WORDS),
                memory::zeroed_in_children::<Writer>()?,
            )
        };
        let ring = &*Box::leak(Box::new(Self {
            index,
            is_durable,
            progress: Lock::default(),
            writer,
            control,
            data,
        }));
        writer.data.set(data.as_ptr());
        writer.head.set(&ring.control[control::HEAD]);
        writer.ring.set(Some(ring));
        Ok(ring)
    }

    /// The position before which the owner may start records.
    pub fn room_until(&self) -> u64 {
        positions::room_until(&self.control[control::TAIL], CAPACITY_WORDS, MAX_RECORD_WORDS)
    }

    pub fn head(&self) -> u64 {
        positions::published(&self.control[control::HEAD])
    }

    pub fn backlog(&self) -> u64 {
        self.head().saturating_sub(self.control[control::TAIL].load(Relaxed))
    }

    /// The words for the next chunk, and how far into them its records may start.
    pub fn stretch<'a>(&self, progress: &'a Progress, head: u64) -> (&'a [u64], usize) {
        let (range, starts_within) = ring::stretch(progress.position, head.min(self.head()));
        // SAFETY: the range lies in the data. The owner stores nothing in it until the tail moves,
        // and that takes the `progress` which the slice borrows.
        (
            unsafe { std::slice::from_raw_parts(self.data.add(range.start).as_ptr(), range.len()) },
            starts_within,
        )
    }

    /// Stores the checkpoint that will hold once its chunk is in the file.
    pub fn prepare_checkpoint(&self, checkpoint: &Checkpoint) {
        let next = self.control[control::GENERATION].load(Relaxed) as usize + 1;
        for (slot, word) in
            self.control[control::CHECKPOINTS[next % 2]..].iter().zip(checkpoint.to_words())
        {
            slot.store(word, Release);
        }
    }

    /// Makes the prepared checkpoint current, and gives the words before it back to the owner.
    pub fn complete_checkpoint(&self, progress: &mut Progress, position: u64) {
        progress.position = position;
        positions::give_back(
            &self.control[control::GENERATION],
            &self.control[control::TAIL],
            position,
        );
    }

    /// Calls and device records dropped since the last `Loss` record.
    pub fn lost(&self) -> [&AtomicU64; 2] {
        [control::LOST_CALLS, control::LOST_DEVICE_RECORDS].map(|index| &self.control[index])
    }
}

impl Writer {
    pub fn ring(&self) -> Option<&'static Ring> {
        self.ring.get()
    }

    pub fn position(&self) -> u64 {
        self.position.get()
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.position.get() < self.limit.get()
    }

    /// Lets the owner write up to `words` more without asking again, as far as there is room.
    pub fn allow(&self, words: u64) {
        if let Some(ring) = self.ring() {
            self.limit.set(ring.room_until().min(self.position.get() + words));
        }
    }

    /// Where the next record goes. While [`has_room`](Self::has_room), the longest fits there.
    #[inline(always)]
    pub fn next_record(&self) -> *mut u64 {
        self.data.get().wrapping_add(self.position.get() as usize % CAPACITY_WORDS)
    }

    /// # Safety
    /// There was room, and a record of `words` has been stored at [`next_record`](Self::next_record).
    #[inline(always)]
    pub unsafe fn publish(&self, words: usize) {
        let position = self.position.get() + words as u64;
        self.position.set(position);
        // The flusher's core has read the lines ahead. Claiming them early hides the wait for that.
        // SAFETY: a prefetch accesses nothing, whatever the address.
        unsafe {
            let ahead = self.next_record().wrapping_add(PREFETCH_WORDS);
            std::arch::asm!("prefetchw [{}]", in(reg) ahead, options(nostack, preserves_flags, readonly));
        }
        // SAFETY: a writer with room has a ring.
        positions::publish(unsafe { &*self.head.get() }, position);
    }
}
