//! How a ring's writer and reader hand words to each other. `tests/loom.rs` checks this very file.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::AtomicU64;

/// The words before `position` are written.
#[inline(always)]
pub fn publish(head: &AtomicU64, position: u64) {
    // Release pairs with the load in `published`.
    head.store(position, Release);
}

pub fn published(head: &AtomicU64) -> u64 {
    head.load(Acquire)
}

/// The reader is done with the words before `position`, and its next checkpoint now holds.
pub fn give_back(generation: &AtomicU64, tail: &AtomicU64, position: u64) {
    // In this order, so that the words from the checkpoint that holds are never overwritten.
    generation.fetch_add(1, Release);
    // Release pairs with the load in `room_until`.
    tail.store(position, Release);
}

/// The position before which the writer may start a record of up to `longest` words.
pub fn room_until(tail: &AtomicU64, capacity: usize, longest: usize) -> u64 {
    tail.load(Acquire) + (capacity - longest) as u64
}
