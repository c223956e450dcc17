//! The process's rings: made on demand, handed to threads, and reused when those end.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xputrace_format::ring::{self, RING_BYTES};

use crate::disk::Disk;
use crate::os::files::PrivateFile;
use crate::os::threads::ExitHook;
use crate::os::{memory, process};
use crate::output::has_space_for;
use crate::ring::Ring;
use crate::sync::Lock;
use crate::{calls, recorder};

pub(crate) struct Rings {
    pool: Lock<Pool>,
    /// Only our own threads take this lock, since its holder may hang on the disk.
    file: Lock<Option<RingFile>>,
    has_file: AtomicBool,
    thread_exit: ExitHook,
}

#[derive(Default)]
struct Pool {
    all: Vec<&'static Ring>,
    free: Vec<&'static Ring>,
    in_memory: u32,
    has_complained: bool,
}

struct RingFile {
    file: PrivateFile,
    rings: u32,
}

impl Rings {
    /// They are in memory until they have a file.
    pub fn new() -> io::Result<Self> {
        let (pool, file, has_file) = Default::default();
        Ok(Self { pool, file, has_file, thread_exit: ExitHook::new(recorder::detach)? })
    }

    /// Keeps the rings beside `trace`, if there is room for one.
    pub fn create_file(&self, trace: &Path) {
        if let Ok((file, first)) = RingFile::create(trace) {
            *self.file.lock() = Some(file);
            self.has_file.store(true, Relaxed);
            self.pool.lock().add(first);
        }
    }

    pub fn are_durable(&self) -> bool {
        self.has_file.load(Relaxed) && self.pool.lock().in_memory == 0
    }

    /// A ring for the current thread, until it ends.
    pub fn take(&'static self, disk: &'static Disk) -> Option<&'static Ring> {
        let mut pool = self.pool.lock();
        if pool.free.is_empty() && self.has_file.load(Relaxed) && !disk.is_hung() {
            drop(pool);
            let in_file = disk.run(|| self.file.lock().as_mut()?.grow().ok(), || {}).flatten();
            pool = self.pool.lock();
            in_file.inspect(|ring| pool.add(ring));
        }
        if pool.free.is_empty()
            && let Err(error) = pool.grow_in_memory()
            && !std::mem::replace(&mut pool.has_complained, true)
        {
            process::say(format_args!("a thread's calls are not recorded: {error}"));
        }
        pool.free.pop().inspect(|_| self.thread_exit.arm_for_this_thread())
    }

    pub fn give_back(&self, ring: &'static Ring) {
        self.pool.lock().free.push(ring);
    }

    pub fn all(&self) -> Vec<&'static Ring> {
        self.pool.lock().all.clone()
    }

    pub fn in_use(&self) -> usize {
        let pool = self.pool.lock();
        pool.all.len() - pool.free.len()
    }

    pub fn missed_a_thread(&self) -> bool {
        self.pool.lock().has_complained
    }

    /// For when all that they held is in the trace file. The mappings stay valid.
    pub fn remove_file(&self) {
        self.has_file.store(false, Relaxed);
        if let Some(RingFile { file, .. }) = self.file.lock().take() {
            file.remove();
        }
    }
}

impl Pool {
    fn add(&mut self, ring: &'static Ring) {
        self.all.push(ring);
        self.free.push(ring);
    }

    fn grow_in_memory(&mut self) -> io::Result<()> {
        let mapping = memory::map_forever(None, RING_BYTES)?;
        // SAFETY: the mapping is new.
        self.add(unsafe { Ring::new(ring::IN_MEMORY | self.in_memory, false, mapping) }?);
        self.in_memory += 1;
        Ok(())
    }
}

impl RingFile {
    /// The file starts with the whole call table, because a ring may hold a call to any function.
    fn create(trace: &Path) -> io::Result<(Self, &'static Ring)> {
        let file = PrivateFile::create(trace.with_extension(ring::FILE_EXTENSION))?;
        let (mut this, preamble) = (Self { file, rings: 0 }, ring::preamble(calls::TABLE));
        let first = has_space_for(&mut this.file, RING_BYTES as u64)
            .and_then(|()| this.file.write_at(calls::TABLE.as_bytes(), preamble.len() as u64))
            .and_then(|()| this.file.write_at(&preamble, 0))
            .and_then(|()| this.grow());
        match first {
            Ok(first) => Ok((this, first)),
            Err(error) => {
                this.file.remove();
                Err(error)
            }
        }
    }

    fn grow(&mut self) -> io::Result<&'static Ring> {
        let offset = ring::offset(calls::TABLE.len(), self.rings);
        has_space_for(&mut self.file, RING_BYTES as u64)?;
        self.file.preallocate(offset, RING_BYTES)?;
        let mapping = memory::map_forever(Some((self.file.file()?, offset)), RING_BYTES)?;
        // SAFETY: the mapping is new, and so is the part of the file behind it.
        let ring = unsafe { Ring::new(self.rings, true, mapping) }?;
        self.rings += 1;
        Ok(ring)
    }
}
