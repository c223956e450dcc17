//! Turns one ring's records into chunks of the file. Only our own threads do this.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use xputrace_format::record::{self, Header, Tag};
use xputrace_format::ring::{CHUNK_WORDS, Checkpoint};
use xputrace_format::{Carry, Encoder, Origin};

use crate::os::clock;
use crate::ring::Ring;
use crate::session::Session;

/// How far a ring has been flushed. It changes only once the file has taken a chunk.
#[derive(Default)]
pub(crate) struct Progress {
    pub position: u64,
    chunks: u64,
    carry: Carry,
    /// The position of the latest checkpoint that was noted in the file.
    noted_at: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    WholeChunks,
    Everything,
    /// Everything, for an exit handler that runs after ours.
    Late,
    /// Also what is being held back: runs of polls, and calls that have not returned.
    Last,
}

/// What a thread needs to flush.
pub(super) struct Tools {
    session: &'static Session,
    pub encoder: Encoder,
    chunk: Vec<u8>,
}

impl Tools {
    pub fn new(session: &'static Session) -> io::Result<Self> {
        Ok(Self { session, encoder: Encoder::new()?, chunk: Vec::new() })
    }

    pub fn flush(&mut self, ring: &Ring, extent: Extent) -> io::Result<()> {
        let progress = match extent {
            Extent::Late | Extent::Last => Some(ring.progress.lock()),
            // Another worker may have it, or the process may be ending.
            _ => ring.progress.try_lock().filter(|_| !self.session.flusher.is_closed()),
        };
        let Some(mut progress) = progress else { return Ok(()) };
        let head = ring.head();
        let at_least = if extent == Extent::WholeChunks { CHUNK_WORDS as u64 } else { 1 };
        while head - progress.position >= at_least {
            let mut carry = progress.carry.clone();
            let (words, starts_within) = ring.stretch(&progress, head);
            let used = self.encoder.add_stretch(&mut carry, words, starts_within)?;
            self.write_chunk(ring, &mut progress, carry, used as u64)?;
        }
        match extent {
            Extent::Last => self.close(ring, &mut progress),
            Extent::Everything => self.note_held_calls(ring, &mut progress),
            _ => Ok(()),
        }
    }

    fn close(&mut self, ring: &Ring, progress: &mut Progress) -> io::Result<()> {
        let mut carry = progress.carry.clone();
        let [calls, device_records] = ring.lost().map(|lost| lost.load(Relaxed));
        if calls > 0 || device_records > 0 {
            self.encoder.add_loss(&mut carry, calls, device_records);
        }
        self.encoder.close(&mut carry);
        self.write_chunk(ring, progress, carry, 0)?;
        ring.lost().iter().for_each(|lost| lost.store(0, Relaxed));
        Ok(())
    }

    /// So that the file alone shows the call that a thread hung in: a ring in memory goes with its
    /// process, and one in a file with the power.
    fn note_held_calls(&mut self, ring: &Ring, progress: &mut Progress) -> io::Result<()> {
        let Progress { position, chunks, ref carry, noted_at } = *progress;
        if noted_at == position || carry.calls() == 0 {
            return Ok(());
        }
        progress.noted_at = position;
        let mut output = self.session.flusher.output()?;
        output.define(&mut self.encoder, &Vec::from_iter(carry.functions()), &[])?;
        let checkpoint = Checkpoint { position, filed: chunks, carry: carry.to_records() };
        output.write_checkpoint(&mut self.encoder, ring.index, checkpoint)
    }

    fn write_chunk(
        &mut self,
        ring: &Ring,
        progress: &mut Progress,
        carry: Carry,
        used: u64,
    ) -> io::Result<()> {
        let Self { session, encoder, chunk } = self;
        let (position, filed) =
            (progress.position + used, progress.chunks + u64::from(!encoder.is_empty()));
        ring.prepare_checkpoint(&Checkpoint { position, filed, carry: carry.to_records() });
        if !encoder.is_empty() {
            let (functions, note_lines) =
                (Vec::from_iter(encoder.functions()), encoder.note_lines().to_vec());
            chunk.clear();
            // Compression comes before the lock, so that workers run side by side.
            let origin = Origin { ring: ring.index, thread: carry.thread(), serial: filed };
            encoder.finish_chunk(origin, chunk)?;
            let mut output = session.flusher.output()?;
            output.define(encoder, &functions, &note_lines)?;
            let records = &ring.stretch(progress, position).0[..used as usize];
            output.append(chunk, origin, records, !functions.is_empty())?;
            session.disk.note_write();
        }
        (progress.chunks, progress.carry) = (filed, carry);
        ring.complete_checkpoint(progress, position);
        session.disk.wake_waiters();
        Ok(())
    }

    /// For a file that takes no more records: writes how many the ring holds or has dropped.
    pub fn give_up(&mut self, ring: &Ring) -> io::Result<()> {
        let (mut progress, head) = (ring.progress.lock(), ring.head());
        let mut lost = ring.lost().map(|lost| lost.swap(0, Relaxed));
        let (thread, mut carry) = (progress.carry.thread(), Carry::default());
        lost[0] += std::mem::take(&mut progress.carry).calls();
        while progress.position < head {
            let (words, starts_within) = ring.stretch(&progress, head);
            progress.position += record::count(words, starts_within, &mut lost)? as u64;
        }
        if lost == [0, 0] {
            return Ok(());
        }
        let now = [Header::new(Tag::Thread, 2, thread.0).word(), clock::now().0];
        self.encoder.add_records(&mut carry, &now)?;
        self.encoder.add_loss(&mut carry, lost[0], lost[1]);
        progress.chunks += 1;
        let origin = Origin { ring: ring.index, thread, serial: progress.chunks };
        self.session.flusher.output()?.write_last_words(&mut self.encoder, origin)
    }
}
