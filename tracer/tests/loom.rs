//! Tries every interleaving of a small ring's writer and flusher, under the C11 memory model.

#[path = "../src/ring/positions.rs"]
mod positions;

use std::sync::atomic::{AtomicBool, Ordering::*};

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::AtomicU64;
use loom::thread;

const CAPACITY: usize = 4;
const LONGEST: usize = 2;
/// The third runs into the overhang, and the fourth reuses words.
const LENGTHS: [u64; 4] = [2, 1, 2, 2];

#[derive(Default)]
struct Ring {
    head: AtomicU64,
    tail: AtomicU64,
    generation: AtomicU64,
    checkpoints: [AtomicU64; 2],
    /// Loom fails the test if two accesses to one of these are not ordered.
    words: [UnsafeCell<(u64, u64)>; CAPACITY + LONGEST],
}

impl Ring {
    /// Each word of a record holds the record's position and length. Returns how many fitted: neither
    /// side waits, which keeps the interleavings finite.
    fn write(&self) -> usize {
        let mut position = 0;
        for (written, length) in LENGTHS.into_iter().enumerate() {
            if position >= positions::room_until(&self.tail, CAPACITY, LONGEST) {
                return written;
            }
            for word in &self.words[position as usize % CAPACITY..][..length as usize] {
                // SAFETY: loom checks that the access is exclusive.
                word.with_mut(|word| unsafe { *word = (position, length) });
            }
            // A kill can come now, and recovery would start at the checkpoint that holds.
            let recovered_from = self.generation.load(Acquire) as usize % 2;
            let needed = self.checkpoints[recovered_from].load(Relaxed);
            assert!(position + length <= needed + CAPACITY as u64, "recovery would lose words");
            position += length;
            positions::publish(&self.head, position);
        }
        LENGTHS.len()
    }

    fn flush(&self) -> Vec<u64> {
        let (mut position, mut lengths) = (0, Vec::new());
        for _ in LENGTHS {
            if positions::published(&self.head) == position {
                continue;
            }
            let record = &self.words[position as usize % CAPACITY..];
            // SAFETY: loom checks that nothing writes meanwhile.
            let read = |word: &UnsafeCell<_>| word.with(|word| unsafe { *word });
            let (_, length) = read(&record[0]);
            assert!(record[..length as usize].iter().all(|word| read(word) == (position, length)));
            lengths.push(length);
            position += length;
            self.checkpoints[lengths.len() % 2].store(position, Relaxed);
            positions::give_back(&self.generation, &self.tail, position);
        }
        lengths
    }
}

#[test]
fn each_record_is_read_once_and_whole_and_stays_until_a_checkpoint_has_passed_it() {
    static HAS_WRAPPED: AtomicBool = AtomicBool::new(false);
    loom::model(|| {
        let ring = Arc::new(Ring::default());
        let shared = Arc::clone(&ring);
        let writer = thread::spawn(move || shared.write());
        let (read, written) = (ring.flush(), writer.join().unwrap());
        assert!(LENGTHS[..written].starts_with(&read));
        HAS_WRAPPED.fetch_or(read == LENGTHS, Relaxed);
    });
    assert!(HAS_WRAPPED.load(Relaxed));
}
