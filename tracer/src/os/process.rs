//! The process that we are a guest in.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

unsafe extern "C" {
    static mut environ: *const *const c_char;
    fn __cxa_atexit(
        function: extern "C" fn(*mut c_void),
        argument: *mut c_void,
        library: *mut c_void,
    ) -> c_int;
}

/// Puts `errno` back when dropped.
pub struct KeepErrno(c_int);

impl KeepErrno {
    #[inline]
    pub fn new() -> Self {
        // SAFETY: the location is this thread's own.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeepErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

/// Has `exit` call `function` before all that was registered earlier, also when `exit` is already
/// under way. Unlike `atexit`, this is not tied to our library's destructors, so a function
/// registered before `main` runs after every library's destructors.
pub fn at_exit(function: extern "C" fn(*mut c_void)) {
    // SAFETY: the library is never unloaded.
    unsafe { __cxa_atexit(function, std::ptr::null_mut(), std::ptr::null_mut()) };
}

/// Writes a line to stderr. A pipe that nobody reads does not kill the program.
pub fn say(message: std::fmt::Arguments) {
    let line = format!("xputrace: {}\n", message.to_string().replace(char::is_control, " "));
    let _cancellation = super::threads::PostponeCancellation::new();
    super::threads::with_signals_blocked(|| {
        // SAFETY: the buffer is valid to read, and the set is filled before it is read.
        unsafe {
            let failed = libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) < 0;
            let signal = match *libc::__errno_location() {
                libc::EPIPE if failed => libc::SIGPIPE,
                libc::EFBIG if failed => libc::SIGXFSZ,
                _ => return,
            };
            let mut raised = MaybeUninit::uninit();
            libc::sigemptyset(raised.as_mut_ptr());
            libc::sigaddset(raised.as_mut_ptr(), signal);
            let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            libc::sigtimedwait(raised.as_ptr(), std::ptr::null_mut(), &at_once);
        }
    });
}

pub fn host_name() -> String {
    let mut name = [0_u8; 257];
    // SAFETY: the buffer is longer than the length given.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

pub fn parent_id() -> u32 {
    std::os::unix::process::parent_id()
}

/// Sets a variable without `setenv`, which some shells replace with one that needs their `main`.
/// The old array stays valid for any thread that is reading it.
pub fn set_variable(name: &str, value: &OsStr) {
    if let Ok(entry) = CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()) {
        replace_variable(name, Some(entry));
    }
}

pub fn remove_variable(name: &str) {
    replace_variable(name, None);
}

fn replace_variable(name: &str, entry: Option<CString>) {
    let prefix = format!("{name}=");
    let mut entries = Vec::new();
    // SAFETY: `environ` is null or a null-ended array of C strings. What replaces it is leaked.
    unsafe {
        let mut next = environ;
        while !next.is_null() && !(*next).is_null() {
            if !CStr::from_ptr(*next).to_bytes().starts_with(prefix.as_bytes()) {
                entries.push(*next);
            }
            next = next.add(1);
        }
        entries.extend(entry.map(|entry| entry.into_raw().cast_const()));
        entries.push(std::ptr::null());
        environ = entries.leak().as_ptr();
    }
}
