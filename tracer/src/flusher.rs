//! Moves records from the rings to the trace file, on threads of its own.

mod chunks;

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::*};
use std::sync::{MutexGuard, OnceLock};
use std::time::{Duration, Instant};

pub(crate) use chunks::Progress;
use chunks::{Extent, Tools};
use xputrace_format::note::Note;
use xputrace_format::ring::CHUNK_WORDS;
use xputrace_format::{Encoder, HostTicks, Origin};

use crate::control::gate;
use crate::guard;
use crate::os::{clock, process, threads};
use crate::output::Output;
use crate::resident::Sampler;
use crate::ring::Ring;
use crate::session::{self, Session};
use crate::sync::{Bell, Lock};

/// How often rings in memory are flushed: all that a kill can lose.
pub(crate) const LOSS_WINDOW: Duration = Duration::from_millis(100);
/// Rings in a file are safe as they are, and longer chunks compress better.
const DURABLE_PERIOD: Duration = Duration::from_secs(2);
/// A hung GPU often ends in a reboot.
const SYNC_PERIOD: Duration = Duration::from_secs(3);
const CLOCK_PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Flusher {
    /// Set once the file has been made, or could not be.
    output: OnceLock<Option<Lock<Output>>>,
    resident: Lock<Sampler>,
    workers: AtomicUsize,
    work: Bell,
    is_syncing: AtomicBool,
    has_failed: AtomicBool,
    /// Once the file has its end: the thread that runs `exit`, which alone may still write.
    closed_by: AtomicU32,
    will_close_again: AtomicBool,
}

impl Flusher {
    /// False if there is none.
    pub fn set_output(&self, output: Option<Output>) -> bool {
        if output.is_none() {
            self.has_failed.store(true, Relaxed);
        }
        self.output.get_or_init(|| output.map(Lock::new)).is_some()
    }

    /// For our own threads, which wait as long as it takes.
    fn output(&self) -> io::Result<MutexGuard<'_, Output>> {
        self.output.wait().as_ref().map(Lock::lock).ok_or(io::ErrorKind::NotFound.into())
    }

    fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    fn is_closed(&self) -> bool {
        self.closed_by.load(Relaxed) != 0
    }

    /// Has `ring` flushed, and waits until `words` more fit in it. `None` if the record must be
    /// dropped; otherwise, when the wait began if there was one.
    pub fn make_room(
        &'static self,
        session: &'static Session,
        ring: &'static Ring,
        words: u64,
    ) -> Option<Option<HostTicks>> {
        let has_room = || ring.writer.position() + words < ring.room_until();
        let is_hopeless = || self.has_failed() || guard::is_broken() || session.disk.is_hung();
        match self.closed_by.load(Acquire) {
            0 => self.wake(session, ring),
            closer if closer == threads::id().0 => {
                // A destructor or exit handler that runs after ours is making calls.
                if !self.will_close_again.swap(true, Relaxed) {
                    process::at_exit(session::close);
                }
                if !has_room() && !is_hopeless() {
                    let flush = move || Tools::new(session)?.flush(ring, Extent::Late);
                    session
                        .disk
                        .run(move || self.attempt(session, flush()), threads::sleep_forever);
                }
            }
            _ => {}
        }
        if has_room() {
            return Some(None);
        } else if is_hopeless() {
            return None;
        }
        let start = clock::now();
        self.add_worker(session, session.rings.in_use().min(*MAX_WORKERS));
        session.disk.wait_for(|| {
            if !has_room() && !is_hopeless() {
                self.work.ring_for_one();
                return None;
            }
            Some(has_room().then_some(Some(start)))
        })?
    }

    fn wake(&self, session: &'static Session, ring: &Ring) {
        if self.has_failed() {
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
            let (this, name) = (&session.flusher, "xputrace-flush");
            let body = move || {
                this.attempt(session, this.run_worker(session));
                if this.is_closed() {
                    threads::sleep_forever();
                }
            };
            if let Err(error) = threads::spawn(name, body) {
                self.fail(session, &error);
            }
        }
    }

    fn claim_worker(&self, at_most: usize) -> bool {
        self.workers
            .fetch_update(SeqCst, SeqCst, |workers| (workers < at_most).then_some(workers + 1))
            .is_ok()
    }

    fn run_worker(&self, session: &'static Session) -> io::Result<()> {
        let mut tools = Tools::new(session)?;
        let (mut last_full_flush, mut last_sync) = (Instant::now(), Instant::now());
        // Early pairs come close together, so that a process killed young has a good clock.
        let mut next_pair = session.started.elapsed() + Duration::from_millis(10);
        while !self.has_failed() && !self.is_closed() {
            let rung = self.work.count();
            let period =
                if session.rings.are_durable() { DURABLE_PERIOD } else { LOSS_WINDOW * 3 / 4 };
            let is_idle = session.rings.in_use() == 0;
            let mut extent = Extent::WholeChunks;
            if is_idle || last_full_flush.elapsed() >= period {
                (extent, last_full_flush) = (Extent::Everything, Instant::now());
            }
            for ring in session.rings.all() {
                tools.flush(ring, extent)?;
            }
            if extent == Extent::Everything && last_sync.elapsed() >= SYNC_PERIOD {
                last_sync = Instant::now();
                self.start_sync(session)?;
            }
            let age = session.started.elapsed();
            let until_look = session.control.watch(age, session.rings.are_durable());
            if let Some(note) = session.control.take_change() {
                self.output()?.write_notes(&mut tools.encoder, &[note])?;
            }
            let until_sample = self.resident.lock().sample(age).min(until_look);
            if age >= next_pair {
                next_pair = age + (age * 8).min(CLOCK_PERIOD);
                let mut output = self.output()?;
                if !self.is_closed() {
                    output.write_notes(&mut tools.encoder, &self.readings())?;
                }
            }
            if is_idle {
                // A thread that took a ring meanwhile either sees no worker, or is seen here.
                self.workers.fetch_sub(1, SeqCst);
                // Without this, a thread that is not being recorded would never start another.
                gate::unset_all();
                if session.rings.in_use() == 0 || !self.claim_worker(1) {
                    break;
                }
            }
            let until_flush = period.saturating_sub(last_full_flush.elapsed());
            self.work.wait(rung, until_flush.min(until_sample).min(next_pair.saturating_sub(age)));
        }
        Ok(())
    }

    /// The clocks, and the resident sizes since the last readings.
    fn readings(&self) -> Vec<Note> {
        let resident = self.resident.try_lock().and_then(|mut sampler| sampler.take_note());
        [Note::Clock(clock::pair())]
            .into_iter()
            .chain(resident)
            .chain(session::calendar_error())
            .collect()
    }

    /// On a thread of its own, since it can take seconds.
    fn start_sync(&self, session: &'static Session) -> io::Result<()> {
        if self.is_syncing.swap(true, Relaxed) {
            return Ok(());
        }
        let (this, sync) = (&session.flusher, self.output()?.syncer()?);
        let started = sync.map(|sync| {
            threads::spawn("xputrace-sync", move || {
                this.attempt(session, sync());
                this.is_syncing.store(false, Relaxed);
            })
        });
        if !matches!(started, Some(Ok(()))) {
            self.is_syncing.store(false, Relaxed);
        }
        Ok(())
    }

    /// Writes all that is left, and the end. After a failure the rings stay, for the reader.
    pub fn close(&'static self, session: &'static Session) {
        self.closed_by.store(threads::id().0, Release);
        self.will_close_again.store(false, Relaxed);
        let finish = move || {
            if !self.has_failed() {
                self.attempt(session, self.write_end(session));
            }
            if self.has_failed() {
                let _ = self.write_losses(session);
            }
        };
        session.disk.run(finish, threads::sleep_forever);
    }

    fn write_end(&self, session: &'static Session) -> io::Result<()> {
        let mut tools = Tools::new(session)?;
        for ring in session.rings.all() {
            tools.flush(ring, Extent::Last)?;
        }
        self.output()?.write_notes(&mut tools.encoder, &last_notes(session))?;
        session.rings.remove_file();
        Ok(())
    }

    /// Rings in memory go with the process, so what they hold is counted as lost.
    fn write_losses(&self, session: &'static Session) -> io::Result<()> {
        let (mut tools, rings) = (Tools::new(session)?, session.rings.all());
        for ring in rings.iter().filter(|ring| !ring.is_durable) {
            tools.give_up(ring)?;
        }
        if rings.iter().all(|ring| !ring.is_durable) {
            self.write_last_words(&last_notes(session))?;
        }
        Ok(())
    }

    fn write_last_words(&self, notes: &[Note]) -> io::Result<()> {
        let mut encoder = Encoder::new()?;
        notes.iter().for_each(|note| encoder.add_note(note));
        self.output()?.write_last_words(&mut encoder, Origin::default())
    }

    /// For our own threads.
    fn attempt(&self, session: &Session, outcome: io::Result<()>) {
        if let Err(error) = outcome
            && self.fail(session, &error)
        {
            let text = format!("recording stopped early: {error}");
            let _ = self.write_last_words(&[Note::Problem { text }]);
        }
    }

    /// True for the first failure.
    fn fail(&self, session: &Session, error: &io::Error) -> bool {
        let is_first = !self.has_failed.swap(true, Relaxed);
        if is_first {
            process::say(format_args!(
                "cannot write the trace: {error}; the program goes on, and its later calls are only counted"
            ));
            session.disk.wake_waiters();
        }
        is_first
    }
}

fn last_notes(session: &Session) -> Vec<Note> {
    let problems = session.problems().map(|text| Note::Problem { text: text.into() });
    problems.chain(session.flusher.readings()).chain([Note::End { at: clock::now() }]).collect()
}

/// One worker keeps up with a few threads that do nothing but call. More start when one waits.
static MAX_WORKERS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2))
});
