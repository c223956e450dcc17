//! A process of our own, for calls that would change the state of the program's drivers.
//!
//! The library brings no program along. So the dynamic linker is run on the library itself, which
//! has an entry point for this.

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::ops::ControlFlow;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use xputrace_format::counters::HELPER_VARIABLE;

use super::files::{identity, limit, out_of_the_way};
use super::modules::{self, Module};
use super::threads::with_signals_blocked;

pub const NO_ANSWER: &str = "the driver gave no answer in time";

/// It answers with lines, and ends when the socket to it is closed.
pub struct Helper {
    /// Never closed unless it is known to be still ours.
    socket: ManuallyDrop<File>,
    identity: (u64, u64),
}

/// The path of the first such module.
pub fn module_path(is_wanted: impl Fn(&Module) -> bool) -> Option<PathBuf> {
    modules::visit(|module| match module.path().to_bytes() {
        path @ [_, ..] if is_wanted(module) => ControlFlow::Break(OsStr::from_bytes(path).into()),
        _ => ControlFlow::Continue(()),
    })
}

impl Helper {
    pub fn start(job: &OsStr) -> io::Result<Self> {
        let find = |is_wanted: &dyn Fn(&Module) -> bool| {
            module_path(is_wanted).ok_or_else(|| io::Error::from(io::ErrorKind::NotFound))
        };
        let linker = find(&|module| module.function(c"_dl_allocate_tls").is_some())?;
        let libc = find(&|module| module.function(c"gnu_get_libc_version").is_some())?;
        let mut library_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        // SAFETY: the call takes only a number.
        if unsafe { libc::getauxval(libc::AT_BASE) } == 0 {
            // The program was itself started through a dynamic linker, with libraries to match.
            let folder = libc.parent().unwrap_or(&libc).as_os_str();
            library_path = [folder, &library_path].join(OsStr::new(":"));
        }
        let own = [
            ("LD_PRELOAD", OsString::new()),
            ("LD_LIBRARY_PATH", library_path),
            ("ZE_ENABLE_TRACING_LAYER", "0".into()),
            (HELPER_VARIABLE, job.to_owned()),
        ]
        .map(|(name, value)| (OsString::from(name), value));
        let inherited = std::env::vars_os().filter(|(name, _)| own.iter().all(|it| it.0 != *name));
        let variables = inherited.chain(own.clone()).map(|it| [it.0, it.1].join(OsStr::new("=")));

        let (ours, theirs) = UnixStream::pair()?;
        let [ours, theirs] = [ours, theirs].map(|end| out_of_the_way(OwnedFd::from(end).into()));
        let arguments = c_strings([linker, find(&|module| module.is_ours())?].map(OsString::from))?;
        run_detached(arguments, c_strings(variables)?, theirs.as_raw_fd())?;
        Ok(Self { identity: identity(&ours)?, socket: ManuallyDrop::new(ours) })
    }

    fn socket(&self) -> io::Result<&File> {
        match identity(&self.socket) {
            Ok(identity) if identity == self.identity => Ok(&self.socket),
            _ => Err(io::Error::other("the program closed the tracer's descriptor")),
        }
    }

    pub fn ask(&self, patience: Duration) -> io::Result<Vec<u8>> {
        let socket = self.socket()?.as_raw_fd();
        // SAFETY: the buffer is valid to read. A failure shows when the answer is read.
        unsafe { libc::send(socket, c"?".as_ptr().cast(), 1, libc::MSG_NOSIGNAL) };
        self.answer(patience)
    }

    pub fn answer(&self, patience: Duration) -> io::Result<Vec<u8>> {
        // SAFETY: the socket is ours, and this view of it is never dropped.
        let view =
            ManuallyDrop::new(unsafe { UnixStream::from_raw_fd(self.socket()?.as_raw_fd()) });
        view.set_read_timeout(Some(patience))?;
        let (mut line, mut piece) = (Vec::new(), [0; 4096]);
        while line.last() != Some(&b'\n') {
            match self.socket()?.read(&mut piece) {
                Ok(0) => {
                    return Err(io::Error::other(
                        "the helper process ended; a driver may have crashed or hung",
                    ));
                }
                Ok(length) => line.extend(&piece[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Err(io::Error::other(NO_ANSWER));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(line)
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if let Ok(socket) = self.socket() {
            // SAFETY: the socket is ours, and is not used again. Forked children may hold copies.
            unsafe {
                libc::shutdown(socket.as_raw_fd(), libc::SHUT_RDWR);
                ManuallyDrop::drop(&mut self.socket);
            }
        }
    }
}

fn c_strings(texts: impl IntoIterator<Item = OsString>) -> io::Result<Vec<CString>> {
    texts.into_iter().map(|text| Ok(CString::new(text.into_vec())?)).collect()
}

/// The program must get no `SIGCHLD`, and find no child to wait for. A child can be made so, but
/// not once it has run another program. So the helper is a grandchild, which `init` adopts. If the
/// program would adopt it, the child stays for as long as the helper does.
fn run_detached(arguments: Vec<CString>, variables: Vec<CString>, socket: c_int) -> io::Result<()> {
    struct Job {
        arguments: Vec<*const c_char>,
        variables: Vec<*const c_char>,
        socket: c_int,
        stack: *mut c_void,
        /// If the child stays: it closes the descriptors below this.
        descriptors: Option<u64>,
    }
    const FLAGS: c_int = libc::CLONE_VM | libc::CLONE_VFORK;
    const STACK_WORDS: usize = 4096;
    extern "C" fn child(job: *mut c_void) -> c_int {
        // SAFETY: the parent keeps the job and the stack until this has ended.
        unsafe {
            let Job { stack, descriptors, .. } = *job.cast::<Job>();
            libc::clone(grandchild, stack, FLAGS, job);
            if let Some(descriptors) = descriptors {
                if system_call(libc::SYS_close_range, [0, u32::MAX.into(), 0, 0]) < 0 {
                    (0..descriptors).for_each(|it| _ = system_call(libc::SYS_close, [it, 0, 0, 0]));
                }
                system_call(libc::SYS_wait4, [u64::MAX, 0, libc::__WALL as u64, 0]);
            }
        }
        0
    }
    extern "C" fn grandchild(job: *mut c_void) -> c_int {
        // SAFETY: as above. Bare system calls change nothing in the memory that it shares.
        unsafe {
            let Job { arguments, variables, socket, .. } = &*job.cast::<Job>();
            system_call(libc::SYS_setsid, [0; 4]);
            for standard in [libc::STDIN_FILENO, libc::STDOUT_FILENO] {
                system_call(libc::SYS_dup2, [*socket as u64, standard as u64, 0, 0]);
            }
            let [arguments_at, variables_at] = [arguments, variables].map(|it| it.as_ptr() as u64);
            system_call(libc::SYS_execve, [arguments[0] as u64, arguments_at, variables_at, 0]);
        }
        1
    }
    let pointers = |texts: &[CString]| {
        texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect()
    };
    let mut stacks = [vec![0_u128; STACK_WORDS], vec![0; STACK_WORDS]];
    let [first, stack] = stacks.each_mut().map(|stack| stack.as_mut_ptr_range().end.cast());
    let descriptors = adopts_orphans().then(|| limit(libc::RLIMIT_NOFILE).min(1 << 20));
    let mut job = Box::new(Job {
        arguments: pointers(&arguments),
        variables: pointers(&variables),
        socket,
        stack,
        descriptors,
    });
    // SAFETY: their memory is either kept for ever, or until both have finished with it. No handler
    // of the program's can run in them.
    with_signals_blocked(|| unsafe {
        let flags = if descriptors.is_some() { libc::CLONE_VM } else { FLAGS };
        let pid = libc::clone(child, first, flags, (&raw mut *job).cast());
        if pid < 0 {
            return Err(io::Error::last_os_error());
        } else if descriptors.is_some() {
            std::mem::forget((job, stacks, arguments, variables));
        } else {
            libc::waitpid(pid, std::ptr::null_mut(), libc::__WCLONE);
        }
        Ok(())
    })
}

fn adopts_orphans() -> bool {
    let mut is_subreaper: c_int = 0;
    // SAFETY: the call stores one number.
    unsafe { libc::prctl(libc::PR_GET_CHILD_SUBREAPER, &raw mut is_subreaper) };
    is_subreaper != 0 || std::process::id() == 1
}

/// Unlike libc's, it leaves `errno` alone, which a child shares with the program's thread.
///
/// # Safety
/// The arguments must suit the call.
unsafe fn system_call(number: i64, [first, second, third, fourth]: [u64; 4]) -> i64 {
    let result;
    // SAFETY: the caller vouches for it, and the kernel changes no other register.
    unsafe {
        std::arch::asm!(
            "syscall",
            inout("rax") number => result,
            in("rdi") first, in("rsi") second, in("rdx") third, in("r10") fourth,
            out("rcx") _, out("r11") _,
            options(nostack),
        );
    }
    result
}

/// Within the helper: lets go of the program's descriptors, silences drivers, and gives the way
/// to answer.
pub fn become_helper() -> io::Result<File> {
    let open = std::fs::read_dir("/proc/self/fd")?.flatten();
    let open = Vec::from_iter(open.filter_map(|it| it.file_name().to_str()?.parse::<c_int>().ok()));
    // SAFETY: nothing else runs in this process, or owns a descriptor. The set is filled first.
    unsafe {
        open.into_iter().filter(|&it| it > libc::STDERR_FILENO).for_each(|it| _ = libc::close(it));
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
        // A driver that crashes here should leave no core file in the program's folder.
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        let answers = File::from_raw_fd(libc::fcntl(libc::STDOUT_FILENO, libc::F_DUPFD_CLOEXEC, 3));
        let null = ManuallyDrop::new(File::options().write(true).open("/dev/null")?);
        libc::dup2(null.as_raw_fd(), libc::STDOUT_FILENO);
        libc::dup2(null.as_raw_fd(), libc::STDERR_FILENO);
        Ok(answers)
    }
}

/// Without exit handlers, in which a driver might hang.
pub fn end() -> ! {
    // SAFETY: the call takes only a number.
    unsafe { libc::_exit(0) }
}

/// Within the helper: ends this process if it still runs after that long. Zero cancels that.
pub fn limit_time(limit: Duration) {
    // SAFETY: the call takes only a number.
    unsafe { libc::alarm(limit.as_secs() as u32) };
}

/// Within the helper, while it has one thread: starts `work` in a child. What this returns waits
/// for its output, which is empty if it crashed or hung.
pub fn in_child<W: FnOnce() -> Vec<u8>>(
    limit: Duration,
    work: W,
) -> io::Result<impl FnOnce() -> Vec<u8> + use<W>> {
    let (mut reader, mut writer) = io::pipe()?;
    // SAFETY: no other thread can hold a lock.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        0 => {
            limit_time(limit);
            crate::guarded(|| writer.write_all(&work()));
            end()
        }
        pid => Ok(move || {
            let mut output = Vec::new();
            let _ = reader.read_to_end(&mut output);
            // SAFETY: the call takes only numbers.
            unsafe { libc::waitpid(pid, std::ptr::null_mut(), 0) };
            output
        }),
    }
}

/// Within the helper.
pub fn can_load(library: &CStr) -> bool {
    // SAFETY: the name is a C string.
    !unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY) }.is_null()
}
