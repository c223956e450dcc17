//! The program's threads, and ours.

use std::ffi::{CStr, c_void};
use std::io;
use std::mem::MaybeUninit;

use xputrace_format::ThreadId;

// One word of thread-local storage, in the initial-exec model, which stable Rust cannot ask for.
// `thread_local!` in a shared library makes a function call for each use.
std::arch::global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl xputrace_thread_word",
    ".hidden xputrace_thread_word",
    "xputrace_thread_word: .zero 8",
    ".popsection",
);

/// This thread's word, which starts out as zero.
#[inline(always)]
pub fn own_word() -> usize {
    let word;
    // SAFETY: this reads the word above, at its offset from the thread pointer.
    unsafe {
        std::arch::asm!(
            "mov {0}, [rip + xputrace_thread_word@GOTTPOFF]",
            "mov {0}, fs:[{0}]",
            out(reg) word,
            options(nostack, preserves_flags, readonly, pure),
        );
    }
    word
}

pub fn set_own_word(word: usize) {
    // SAFETY: as above.
    unsafe {
        std::arch::asm!(
            "mov {offset}, [rip + xputrace_thread_word@GOTTPOFF]",
            "mov fs:[{offset}], {word}",
            offset = out(reg) _,
            word = in(reg) word,
            options(nostack, preserves_flags),
        );
    }
}

pub fn id() -> ThreadId {
    // SAFETY: the call takes nothing. glibc has a wrapper only since 2.30.
    ThreadId(unsafe { libc::syscall(libc::SYS_gettid) } as u32)
}

pub fn name() -> String {
    let mut name = [0_u8; 17];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// Runs `action` with every signal blocked.
pub fn with_signals_blocked<T>(action: impl FnOnce() -> T) -> T {
    let (mut all, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
        let result = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), std::ptr::null_mut());
        result
    }
}

/// Starts a thread that takes none of the program's signals.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = std::thread::Builder::new().name(name.to_owned());
    with_signals_blocked(|| builder.spawn(body)).map(drop)
}

/// Calls a function as each thread that asked for it ends, after the thread's C++ destructors.
pub struct ExitHook(libc::pthread_key_t);

impl ExitHook {
    pub fn new(function: unsafe extern "C" fn(*mut c_void)) -> io::Result<Self> {
        let mut key = 0;
        // SAFETY: `key` is valid to write, and the library is never unloaded.
        match unsafe { libc::pthread_key_create(&mut key, Some(function)) } {
            0 => Ok(Self(key)),
            error => Err(io::Error::from_raw_os_error(error)),
        }
    }

    pub fn arm_for_this_thread(&self) {
        // SAFETY: the key is live, and its value is never followed.
        unsafe { libc::pthread_setspecific(self.0, std::ptr::dangling()) };
    }
}
