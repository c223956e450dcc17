//! Writes pieces on a thread of its own, and hands their buffers out again.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Mutex, MutexGuard, PoisonError};

const MAX_UNWRITTEN: usize = 8;

pub struct Output<'o> {
    pieces: SyncSender<Vec<u8>>,
    spare: &'o Spare,
    is_closed: AtomicBool,
    /// It closes once it has written more.
    most_bytes: u64,
    written: Mutex<Written>,
}

#[derive(Clone, Copy, Default)]
pub struct Written {
    pub bytes: u64,
    /// Of the parts that those came from.
    pub weight: f64,
}

/// Fresh memory costs more than filling it does.
type Spare = Mutex<Vec<Vec<u8>>>;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Output<'_> {
    pub fn with(
        most_bytes: u64,
        mut emit: impl FnMut(&[u8]) -> io::Result<()> + Send,
        fill: impl FnOnce(&Output),
    ) -> io::Result<Written> {
        let ((pieces, unwritten), spare) = (sync_channel(MAX_UNWRITTEN), &Spare::default());
        std::thread::scope(|scope| {
            let writer = scope.spawn(move || {
                unwritten.into_iter().try_for_each(|mut piece: Vec<u8>| {
                    emit(&piece)?;
                    piece.clear();
                    lock(spare).push(piece);
                    io::Result::Ok(())
                })
            });
            let (is_closed, written) = Default::default();
            let output = Output { pieces, spare, is_closed, most_bytes, written };
            fill(&output);
            let written = *lock(&output.written);
            drop(output);
            writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| written)
        })
    }

    pub fn buffer(&self) -> Vec<u8> {
        lock(self.spare).pop().unwrap_or_default()
    }

    pub fn write(&self, piece: Vec<u8>) {
        let bytes = {
            let mut written = lock(&self.written);
            written.bytes += piece.len() as u64;
            written.bytes
        };
        if piece.is_empty() {
            lock(self.spare).push(piece);
        } else if bytes > self.most_bytes || self.pieces.send(piece).is_err() {
            self.is_closed.store(true, Ordering::Relaxed);
        }
    }

    pub fn add_weight(&self, weight: f64) {
        lock(&self.written).weight += weight;
    }

    /// False once writing has failed or stopped, when further work would be wasted.
    pub fn is_open(&self) -> bool {
        !self.is_closed.load(Ordering::Relaxed)
    }
}
