//! Writes pieces on a thread of its own, and hands their buffers out again.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Mutex, MutexGuard, PoisonError};

const MAX_UNWRITTEN: usize = 2;

pub struct Output<'o> {
    pieces: SyncSender<Vec<u8>>,
    spare: &'o Spare,
    has_failed: AtomicBool,
}

/// Fresh memory costs more than filling it does.
#[derive(Default)]
struct Spare(Mutex<Vec<Vec<u8>>>);

impl Spare {
    fn lock(&self) -> MutexGuard<'_, Vec<Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Output<'_> {
    pub fn with(
        mut emit: impl FnMut(&[u8]) -> io::Result<()> + Send,
        fill: impl FnOnce(&Output),
    ) -> io::Result<()> {
        let ((pieces, unwritten), spare) = (sync_channel(MAX_UNWRITTEN), &Spare::default());
        std::thread::scope(|scope| {
            let writer = scope.spawn(move || {
                unwritten.into_iter().try_for_each(|mut piece: Vec<u8>| {
                    emit(&piece)?;
                    piece.clear();
                    spare.lock().push(piece);
                    Ok(())
                })
            });
            fill(&Output { pieces, spare, has_failed: false.into() });
            writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    pub fn buffer(&self) -> Vec<u8> {
        self.spare.lock().pop().unwrap_or_default()
    }

    pub fn write(&self, piece: Vec<u8>) {
        if piece.is_empty() {
            self.spare.lock().push(piece);
        } else if self.pieces.send(piece).is_err() {
            self.has_failed.store(true, Ordering::Relaxed);
        }
    }

    /// False once writing has failed, when further work would be wasted.
    pub fn is_open(&self) -> bool {
        !self.has_failed.load(Ordering::Relaxed)
    }
}
