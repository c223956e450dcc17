//! The program's threads, and ours.

use std::ffi::{CStr, CString, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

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

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// While one lives, `pthread_cancel` does not end this thread. It would do so by an unwinding that
/// aborts the process if it is caught.
pub struct PostponeCancellation(c_int);

impl PostponeCancellation {
    const DISABLED: c_int = 1;

    #[inline]
    pub fn new() -> Self {
        let mut previous = Self::DISABLED;
        // SAFETY: the call stores one number.
        unsafe { pthread_setcancelstate(Self::DISABLED, &mut previous) };
        Self(previous)
    }
}

impl Drop for PostponeCancellation {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the state is one that the call gave, and it is no cancellation point.
        unsafe { pthread_setcancelstate(self.0, std::ptr::null_mut()) };
    }
}

/// Starts a thread that takes none of the program's signals.
///
/// One of the standard library's would first take the dynamic linker's lock, which its creator
/// holds if it is in a library's constructor.
pub fn spawn<F: FnOnce() + Send + 'static>(name: &'static str, body: F) -> io::Result<()> {
    extern "C" fn start<F: FnOnce()>(job: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` made the box for this thread alone.
        let (name, body) = *unsafe { Box::from_raw(job.cast::<(CString, F)>()) };
        // SAFETY: the name ends in a zero.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
        OURS.fetch_add(1, SeqCst);
        crate::guarded(body);
        crate::guarded(outlast_exit);
        OURS.fetch_sub(1, SeqCst);
        std::ptr::null_mut()
    }
    let job = Box::into_raw(Box::new((CString::new(name)?, body)));
    let (mut thread, mut attributes) = (0, MaybeUninit::uninit());
    // SAFETY: the attributes are filled before they are read. The job goes to the thread if there
    // is one, and else back into its box.
    with_signals_blocked(|| unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), STACK_BYTES);
        let mut create =
            |attributes| libc::pthread_create(&mut thread, attributes, start::<F>, job.cast());
        // The program's thread-local storage is part of each stack, and may need a larger one.
        let error = if create(attributes.as_ptr()) == 0 { 0 } else { create(std::ptr::null()) };
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if error != 0 {
            drop(Box::from_raw(job));
            return Err(io::Error::from_raw_os_error(error));
        }
        libc::pthread_detach(thread);
        Ok(())
    })
}

const STACK_BYTES: usize = 8 << 20;

/// Our threads that have yet to end. It is too high in a forked child, which then does not linger.
static OURS: AtomicU64 = AtomicU64::new(0);
static HAS_MAIN_ENDED: AtomicBool = AtomicBool::new(false);

/// To be called as the library is loaded.
pub fn watch_main() {
    unsafe extern "C" fn note_end(_: *mut c_void) {
        HAS_MAIN_ENDED.store(true, SeqCst);
    }
    if id().0 == std::process::id() {
        let _ = ExitHook::new(note_end).map(|hook| hook.arm_for_this_thread());
    }
}

pub fn has_main_thread_ended() -> bool {
    std::fs::read_link("/proc/self/exe").is_err()
}

/// After `main` has called `pthread_exit`, glibc calls `exit` whenever its count of threads drops
/// to zero, which the thread that runs the exit handlers is no longer in. So one of our threads
/// stays for as long as such a thread may be there.
fn outlast_exit() {
    const LIMIT: Duration = Duration::from_secs(10);
    static IS_LINGERING: AtomicBool = AtomicBool::new(false);
    // Neither takes a descriptor. The folder has a link for each thread, and two more.
    let has_other_threads = || {
        let links = std::fs::metadata("/proc/self/task").map_or(0, |folder| folder.nlink());
        links > 2 + u64::from(has_main_thread_ended()) + OURS.load(SeqCst)
    };
    if HAS_MAIN_ENDED.load(SeqCst) && !IS_LINGERING.swap(true, SeqCst) {
        let since = Instant::now();
        while has_other_threads() && since.elapsed() < LIMIT {
            std::thread::sleep(Duration::from_millis(10));
        }
        IS_LINGERING.store(false, SeqCst);
    }
}

/// For our threads once `exit` has begun. If the program's last thread began it by ending, the end
/// of another would begin a second.
pub fn sleep_forever() {
    loop {
        std::thread::sleep(Duration::from_secs(3600));
    }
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
