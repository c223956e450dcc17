//! The process's rings: made on demand, handed to threads, and reused when those end.

use std::io;
use std::path::Path;

use xputrace_format::ring::{self, RING_BYTES};

use crate::os::files::PrivateFile;
use crate::os::threads::ExitHook;
use crate::os::{memory, process};
use crate::output::has_space_for;
use crate::ring::Ring;
use crate::sync::Lock;
use crate::{calls, recorder};

/// Rings in memory are numbered apart from those whose number is their place in the file.
const IN_MEMORY: u32 = 1 << 31;

pub(crate) struct Rings {
    pool: Lock<Pool>,
    thread_exit: ExitHook,
}

#[derive(Default)]
struct Pool {
    file: Option<PrivateFile>,
    in_file: u32,
    all: Vec<&'static Ring>,
    free: Vec<&'static Ring>,
    has_complained: bool,
}

impl Rings {
    /// Keeps the rings beside `trace` if its file system suits them, and else in memory.
    pub fn new(trace: &Path, in_file: bool) -> io::Result<Self> {
        let file = in_file.then(|| create_file(trace).ok()).flatten();
        let pool = Lock::new(Pool { file, ..Pool::default() });
        Ok(Self { pool, thread_exit: ExitHook::new(recorder::detach)? })
    }

    pub fn are_durable(&self) -> bool {
        let pool = self.pool.lock();
        pool.file.is_some() && pool.all.len() == pool.in_file as usize
    }

    /// A ring for the current thread, until it ends.
    pub fn take(&self) -> Option<&'static Ring> {
        let mut pool = self.pool.lock();
        let ring = match pool.free.pop().map_or_else(|| pool.grow(), Ok) {
            Ok(ring) => ring,
            Err(error) => {
                if !std::mem::replace(&mut pool.has_complained, true) {
                    process::say(format_args!("a thread's calls are not recorded: {error}"));
                }
                return None;
            }
        };
        self.thread_exit.arm_for_this_thread();
        Some(ring)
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
        if let Some(file) = self.pool.lock().file.take() {
            file.remove();
        }
    }
}

impl Pool {
    fn grow(&mut self) -> io::Result<&'static Ring> {
        let index = self.in_file;
        let in_file = self.file.as_mut().and_then(|file| {
            let offset = ring::offset(calls::TABLE.len(), index);
            has_space_for(file, RING_BYTES as u64).ok()?;
            file.preallocate(offset, RING_BYTES).ok()?;
            memory::map_forever(Some((file.file().ok()?, offset)), RING_BYTES).ok()
        });
        let (index, mapping) = match in_file {
            Some(mapping) => (index, mapping),
            None => (IN_MEMORY | self.all.len() as u32, memory::map_forever(None, RING_BYTES)?),
        };
        // SAFETY: the mapping is new, and so is the part of the file behind it.
        let ring = unsafe { Ring::new(index, in_file.is_some(), mapping) }?;
        self.in_file += u32::from(ring.is_durable);
        self.all.push(ring);
        Ok(ring)
    }
}

/// The file starts with the whole call table, because a ring may hold a call to any function.
fn create_file(trace: &Path) -> io::Result<PrivateFile> {
    let mut file = PrivateFile::create(trace.with_extension(ring::FILE_EXTENSION))?;
    let preamble = ring::preamble(calls::TABLE);
    let written = has_space_for(&mut file, RING_BYTES as u64)
        .and_then(|()| file.write_at(calls::TABLE.as_bytes(), preamble.len() as u64))
        .and_then(|()| file.write_at(&preamble, 0));
    match written {
        Ok(()) => Ok(file),
        Err(error) => {
            file.remove();
            Err(error)
        }
    }
}
