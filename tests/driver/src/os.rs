//! Everything that the driver asks of the operating system beyond the standard library.

use std::ffi::{CStr, c_void};
use std::fs::OpenOptions;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::{mem, ptr, thread};

pub const PAGE_SIZE: usize = 4096;

/// `CLOCK_MONOTONIC_RAW`, the host clock that the specification pairs with device ticks.
pub fn now_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn thread_id() -> i64 {
    // SAFETY: gettid takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) }
}

/// Returns this library's file name, and keeps it loaded: loaders unload their drivers at exit,
/// while engines may still be running.
pub fn pin_library() -> String {
    // SAFETY: `info` is plain data that dladdr fills; the name is checked before it is read, and
    // RTLD_NOLOAD runs no code.
    let path = unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        if libc::dladdr(pin_library as *const c_void, &mut info) == 0 || info.dli_fname.is_null() {
            return String::new();
        }
        libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        CStr::from_ptr(info.dli_fname).to_string_lossy()
    };
    path.rsplit('/').next().unwrap_or_default().to_owned()
}

/// Starts a detached thread that takes none of the application's signals.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // SAFETY: both sets are plain data, and only the calling thread's mask changes.
    let previous = unsafe {
        let (mut all, mut previous) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        previous
    };
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(body);
    // SAFETY: `previous` is the mask saved above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut()) };
    spawned.map(drop)
}

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the library is pinned, so the handler's code outlives the process's exit.
    unsafe { libc::atexit(handler) };
}

pub fn in_forked_child(handler: extern "C" fn()) {
    // SAFETY: the library is pinned, so the handler's code is there at every fork.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// Zeroed pages that stay mapped until this is dropped.
pub struct Pages {
    address: usize,
    len: usize,
}

impl Pages {
    pub fn map(len: usize) -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, access, flags, -1, 0) };
        (start != libc::MAP_FAILED).then(|| Self { address: start as usize, len })
    }

    pub fn address(&self) -> usize {
        self.address
    }

    /// Gives the memory back but keeps the addresses.
    pub fn discard(&self) {
        // SAFETY: the range is this mapping, to which no Rust reference points.
        unsafe { libc::madvise(self.address as *mut c_void, self.len, libc::MADV_DONTNEED) };
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping, and its last user is gone.
        unsafe { libc::munmap(self.address as *mut c_void, self.len) };
    }
}

/// A file that takes whole lines from many threads and processes. It needs no lock, so a fork
/// cannot leave one held, and it survives programs that close every descriptor.
pub struct SharedLog {
    path: PathBuf,
    descriptor: AtomicI32,
}

impl SharedLog {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let descriptor = AtomicI32::new(Self::open_descriptor(&path)?);
        Ok(Self { path, descriptor })
    }

    fn open_descriptor(path: &Path) -> io::Result<RawFd> {
        // A low number, once closed by the program, would soon name one of its own files.
        const RARELY_REUSED: RawFd = 200;
        let file = OpenOptions::new().append(true).create(true).open(path)?;
        // SAFETY: `file` is open, and duplicating it touches no memory.
        match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, RARELY_REUSED) } {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(descriptor),
        }
    }

    pub fn append(&self, line: &str) -> io::Result<()> {
        match self.write(line) {
            Err(error) if error.raw_os_error() == Some(libc::EBADF) => {
                self.descriptor.store(Self::open_descriptor(&self.path)?, Relaxed);
                self.write(line)
            }
            result => result,
        }
    }

    fn write(&self, line: &str) -> io::Result<()> {
        let descriptor = self.descriptor.load(Relaxed);
        // SAFETY: the pointer and length describe `line`.
        match unsafe { libc::write(descriptor, line.as_ptr().cast(), line.len()) } {
            -1 => Err(io::Error::last_os_error()),
            written if written as usize == line.len() => Ok(()),
            _ => Err(io::ErrorKind::WriteZero.into()),
        }
    }
}
