//! Moves records from the rings to the trace file, on threads of its own.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::*};
use std::time::{Duration, Instant};

use xputrace_format::note::Note;
use xputrace_format::ring::{CHUNK_WORDS, Checkpoint};
use xputrace_format::{Carry, Encoder, HostTicks, Origin};

use crate::os::{clock, process, threads};
use crate::output::Output;
use crate::ring::Ring;
use crate::session::{self, Session};
use crate::sync::{Bell, Lock};

/// How often rings in memory are flushed: all that a kill can lose.
pub(crate) const LOSS_WINDOW: Duration = Duration::from_millis(100);
/// Rings in a file are safe as they are, and longer chunks compress better.
const DURABLE_PERIOD: Duration = Duration::from_secs(2);
const CLOCK_PERIOD: Duration = Duration::from_secs(10);
/// How long the program waits for a disk that takes nothing, before records are dropped.
const PATIENCE: Duration = Duration::from_secs(3);

/// How far a ring has been flushed.
#[derive(Default)]
pub(crate) struct Progress {
    pub position: u64,
    chunks: u64,
    carry: Carry,
}

pub(crate) struct Flusher {
    output: Lock<Output>,
    workers: AtomicUsize,
    work: Bell,
    room: Bell,
    chunks_written: AtomicU64,
    /// One more than `chunks_written` was when a thread last ran out of patience.
    stuck_at: AtomicU64,
    has_failed: AtomicBool,
    /// Once the file has its end: the thread that runs `exit`, which alone may still write.
    closed_by: AtomicU32,
    will_close_again: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    WholeChunks,
    Everything,
    /// Also what is being held back: runs of polls, and calls that have not returned.
    Last,
}

/// What a thread needs to flush.
struct Tools {
    encoder: Encoder,
    chunk: Vec<u8>,
}

impl Flusher {
    pub fn new(output: Output) -> Self {
        Self {
            output: Lock::new(output),
            workers: AtomicUsize::new(0),
            work: Bell::default(),
            room: Bell::default(),
            chunks_written: AtomicU64::new(0),
            stuck_at: AtomicU64::new(0),
            has_failed: AtomicBool::new(false),
            closed_by: AtomicU32::new(0),
            will_close_again: AtomicBool::new(false),
        }
    }

    /// Has `ring` flushed, and waits until `words` more fit in it. `None` if the record must be
    /// dropped; otherwise, when the wait began if there was one.
    pub fn make_room(
        &self,
        session: &'static Session,
        ring: &Ring,
        words: u64,
    ) -> Option<Option<HostTicks>> {
        let has_room = || ring.writer.position() + words < ring.room_until();
        match self.closed_by.load(Acquire) {
            0 => self.wake(session, ring),
            closer if closer == threads::id().0 => {
                // A destructor or exit handler that runs after ours is making calls.
                if !self.will_close_again.swap(true, Relaxed) {
                    process::at_exit(session::close);
                }
                if !has_room() {
                    self.attempt(
                        Tools::new()
                            .and_then(|mut tools| self.flush(ring, Extent::Everything, &mut tools)),
                    );
                }
            }
            _ => {}
        }
        if has_room() {
            return Some(None);
        }
        let is_hopeless = || {
            self.has_failed.load(Relaxed)
                || self.stuck_at.load(Relaxed) > self.chunks_written.load(Relaxed)
        };
        if is_hopeless() {
            return None;
        }
        let start = clock::now();
        self.add_worker(session, session.rings.in_use().min(*MAX_WORKERS));
        loop {
            let (rung, written, since) =
                (self.room.count(), self.chunks_written.load(Relaxed), Instant::now());
            if has_room() {
                return Some(Some(start));
            } else if is_hopeless() {
                return None;
            }
            self.work.ring_for_one();
            self.room.wait(rung, PATIENCE);
            // A process that was stopped and continued has waited long, but not for the disk.
            if since.elapsed() >= PATIENCE && self.room.count() == rung {
                self.room.wait(rung, PATIENCE / 10);
                if self.room.count() == rung {
                    self.stuck_at.store(written + 1, Relaxed);
                }
            }
        }
    }

    fn wake(&self, session: &'static Session, ring: &Ring) {
        if self.has_failed.load(Relaxed) {
            return;
        }
        self.add_worker(session, 1);
        if ring.backlog() >= CHUNK_WORDS as u64 || !ring.is_durable {
            self.work.ring_for_one();
        }
    }

    /// Our threads must not keep alive a process whose own threads have all ended.
    pub fn notice_ended_thread(&self, session: &Session) {
        if session.rings.in_use() == 0 {
            self.work.ring_for_all();
        }
    }

    fn add_worker(&self, session: &'static Session, at_most: usize) {
        if self.claim_worker(at_most) {
            let body = move || session.flusher.attempt(session.flusher.run_worker(session));
            self.attempt(threads::spawn("xputrace-flush", body));
        }
    }

    fn claim_worker(&self, at_most: usize) -> bool {
        self.workers
            .fetch_update(SeqCst, SeqCst, |workers| (workers < at_most).then_some(workers + 1))
            .is_ok()
    }

    fn run_worker(&self, session: &Session) -> io::Result<()> {
        let mut tools = Tools::new()?;
        let mut last_full_flush = Instant::now();
        // Early pairs come close together, so that a process killed young has a good clock.
        let mut next_pair = session.started.elapsed() + Duration::from_millis(10);
        while !self.has_failed.load(Relaxed) && self.closed_by.load(Relaxed) == 0 {
            let rung = self.work.count();
            let period =
                if session.rings.are_durable() { DURABLE_PERIOD } else { LOSS_WINDOW * 3 / 4 };
            let is_idle = session.rings.in_use() == 0;
            let mut extent = Extent::WholeChunks;
            if is_idle || last_full_flush.elapsed() >= period {
                (extent, last_full_flush) = (Extent::Everything, Instant::now());
            }
            for ring in session.rings.all() {
                self.flush(ring, extent, &mut tools)?;
            }
            let age = session.started.elapsed();
            if age >= next_pair {
                next_pair = age + (age * 8).min(CLOCK_PERIOD);
                let mut output = self.output.lock();
                if self.closed_by.load(Relaxed) == 0 {
                    output.write_notes(&mut tools.encoder, &[Note::Clock(clock::pair())])?;
                }
            }
            if is_idle {
                // A thread that took a ring meanwhile either sees no worker, or is seen here.
                self.workers.fetch_sub(1, SeqCst);
                if session.rings.in_use() == 0 || !self.claim_worker(1) {
                    break;
                }
            }
            let until_flush = period.saturating_sub(last_full_flush.elapsed());
            self.work.wait(rung, until_flush.min(next_pair.saturating_sub(age)));
        }
        Ok(())
    }

    fn flush(&self, ring: &Ring, extent: Extent, tools: &mut Tools) -> io::Result<()> {
        let progress = match extent {
            Extent::Last => {
                Some(ring.progress.lock_within(PATIENCE).ok_or(io::ErrorKind::TimedOut)?)
            }
            _ => ring.progress.try_lock(),
        };
        // Another worker has it, or the process is ending.
        let closer = self.closed_by.load(Relaxed);
        let Some(mut progress) = progress.filter(|_| closer == 0 || closer == threads::id().0)
        else {
            return Ok(());
        };
        let head = ring.head();
        let at_least = if extent == Extent::WholeChunks { CHUNK_WORDS as u64 } else { 1 };
        while head - progress.position >= at_least {
            let mut carry = std::mem::take(&mut progress.carry);
            let (words, starts_within) = ring.stretch(&progress, head);
            let used = tools.encoder.add_stretch(&mut carry, words, starts_within)?;
            progress.carry = carry;
            self.write_chunk(ring, &mut progress, used as u64, tools)?;
        }
        if extent == Extent::Last {
            let [calls, device_records] = ring.lost().map(|lost| lost.swap(0, Relaxed));
            if calls > 0 || device_records > 0 {
                tools.encoder.add_loss(&mut progress.carry, calls, device_records);
            }
            tools.encoder.close(&mut progress.carry);
        } else if extent == Extent::Everything && !ring.is_durable {
            tools.encoder.end_polls(&mut progress.carry);
        }
        if !tools.encoder.is_empty() {
            self.write_chunk(ring, &mut progress, 0, tools)?;
        }
        Ok(())
    }

    fn write_chunk(
        &self,
        ring: &Ring,
        progress: &mut Progress,
        used: u64,
        tools: &mut Tools,
    ) -> io::Result<()> {
        if self.has_failed.load(Relaxed) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let Tools { encoder, chunk } = tools;
        let (position, filed) =
            (progress.position + used, progress.chunks + u64::from(!encoder.is_empty()));
        ring.prepare_checkpoint(&Checkpoint {
            position,
            filed,
            carry: progress.carry.to_records(),
        });
        if !encoder.is_empty() {
            let (functions, note_lines) =
                (Vec::from_iter(encoder.functions()), encoder.note_lines().to_vec());
            chunk.clear();
            // Compression comes before the lock, so that workers run side by side.
            encoder.finish_chunk(
                Origin { ring: ring.index, thread: progress.carry.thread(), serial: filed },
                chunk,
            )?;
            let mut output = self.output_within_patience()?;
            output.define(encoder, &functions, &note_lines)?;
            output.append(chunk)?;
        }
        progress.chunks = filed;
        ring.complete_checkpoint(progress, position);
        self.chunks_written.fetch_add(1, Relaxed);
        self.room.ring_for_all();
        Ok(())
    }

    /// Workers wait as long as it takes. The program's `exit` does not.
    fn output_within_patience(&self) -> io::Result<std::sync::MutexGuard<'_, Output>> {
        match self.closed_by.load(Relaxed) {
            0 => Ok(self.output.lock()),
            _ => self.output.lock_within(PATIENCE).ok_or(io::ErrorKind::TimedOut.into()),
        }
    }

    /// Writes all that is left, and the end. After a failure the rings stay, for the reader.
    pub fn close(&self, session: &Session) {
        self.closed_by.store(threads::id().0, Release);
        self.will_close_again.store(false, Relaxed);
        if self.has_failed.load(Relaxed) {
            return;
        }
        self.attempt(Tools::new().and_then(|mut tools| {
            for ring in session.rings.all() {
                self.flush(ring, Extent::Last, &mut tools)?;
            }
            let mut notes =
                Vec::from_iter(session.problems().map(|text| Note::Problem { text: text.into() }));
            notes.extend([Note::Clock(clock::pair()), Note::End { at: clock::now() }]);
            self.output_within_patience()?.write_notes(&mut tools.encoder, &notes)?;
            session.rings.remove_file();
            Ok(())
        }));
    }

    fn attempt(&self, outcome: io::Result<()>) {
        if let Err(error) = outcome
            && !self.has_failed.swap(true, Relaxed)
        {
            process::say(format_args!(
                "cannot write the trace: {error}; the program goes on, and its later calls are only counted"
            ));
            self.room.ring_for_all();
        }
    }
}

/// One worker keeps up with a few threads that do nothing but call. More start when one waits.
static MAX_WORKERS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2))
});

impl Tools {
    fn new() -> io::Result<Self> {
        Ok(Self { encoder: Encoder::new()?, chunk: Vec::new() })
    }
}
