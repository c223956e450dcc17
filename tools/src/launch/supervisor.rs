//! Stands between a program and whoever started this process, so that neither can tell.

use std::io;
use std::mem::zeroed;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::OnceLock;

use libc::{SIG_DFL, SIG_IGN, SIGCHLD, SIGPIPE, c_int, sighandler_t, siginfo_t, sigset_t};
use rustix::process::{Resource, Rlimit, getpid, getsid, setrlimit};

/// These stop and continue this process along with the rest of its job.
const JOB_CONTROL: [c_int; 4] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT];

/// What Rust's runtime changes before `main`.
struct AtStart {
    on_broken_pipe: sighandler_t,
    is_stream_closed: [bool; 3],
}

static AT_START: OnceLock<AtStart> = OnceLock::new();

#[used]
// SAFETY: the section holds pointers to C functions, which run before `main`.
#[unsafe(link_section = ".init_array")]
static OBSERVE_START: extern "C" fn() = {
    extern "C" fn observe() {
        let on_broken_pipe = set_disposition(SIGPIPE, SIG_IGN);
        // SAFETY: F_GETFD only reads a descriptor's flags, and fails if it is closed.
        let is_stream_closed = [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0);
        AT_START.get_or_init(|| AtStart { on_broken_pipe, is_stream_closed });
    }
    observe
};

/// Runs the command to its end, and forwards signals to it meanwhile. This process must have no
/// other thread, which would take them.
pub fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    let forwarded = all_signals_but(&JOB_CONTROL);
    let mask = change_mask(libc::SIG_BLOCK, &forwarded);
    // If it were ignored, the kernel would discard the program's status.
    let on_child = set_disposition(SIGCHLD, SIG_DFL);
    let restore = move || {
        set_disposition(SIGCHLD, on_child);
        if let Some(at_start) = AT_START.get() {
            set_disposition(SIGPIPE, at_start.on_broken_pipe);
            for (fd, _) in (0..).zip(at_start.is_stream_closed).filter(|(_, closed)| *closed) {
                // SAFETY: this is the runtime's stand-in, which nothing uses before the `exec`.
                unsafe { libc::close(fd) };
            }
        }
        change_mask(libc::SIG_SETMASK, &mask);
        Ok(())
    };
    // SAFETY: `restore` neither allocates nor locks, and makes only async-signal-safe calls.
    unsafe { command.pre_exec(restore) };

    let status = command.spawn().and_then(|mut child| {
        loop {
            if let Some(status) = child.try_wait()? {
                break Ok(status);
            }
            let pid = child.id() as libc::pid_t;
            if let Some(signal) =
                take_signal(&forwarded, None).filter(|signal| is_news(signal, pid))
            {
                // SAFETY: the child has not been reaped, so the id is still its own.
                unsafe { libc::kill(pid, signal.si_signo) };
            }
        }
    });
    // What was sent to the whole job has had its effect, and must not cut the summary short.
    while take_signal(&forwarded, Some(&libc::timespec { tv_sec: 0, tv_nsec: 0 })).is_some() {}
    change_mask(libc::SIG_SETMASK, &mask);
    status
}

/// Dies by the signal that killed the program, or else returns its exit status.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or_default() as u8);
    };
    // A core dump of this process could replace the program's.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    set_disposition(signal, SIG_DFL);
    change_mask(libc::SIG_SETMASK, &all_signals_but(&[signal]));
    // SAFETY: no handler runs, since the disposition is the default.
    unsafe { libc::raise(signal) };
    // The first process of a container cannot kill itself.
    ExitCode::from(128 + signal as u8)
}

/// False for a signal that the program has sent, or has had itself.
fn is_news(signal: &siginfo_t, program: libc::pid_t) -> bool {
    match (signal.si_code, signal.si_signo) {
        (_, SIGCHLD) => false,
        // A terminal sends these to the whole job, but a hang-up to the session's leader alone.
        (libc::SI_KERNEL, libc::SIGINT | libc::SIGQUIT | libc::SIGWINCH) => false,
        (libc::SI_KERNEL, libc::SIGHUP) => getsid(None) == Ok(getpid()),
        // SAFETY: a signal with this code has its sender filled in.
        (libc::SI_USER, _) => program != unsafe { signal.si_pid() },
        _ => true,
    }
}

/// `None` if the wait was interrupted or timed out.
fn take_signal(signals: &sigset_t, limit: Option<&libc::timespec>) -> Option<siginfo_t> {
    let limit = limit.map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: all zeros are a valid `siginfo_t`, and the pointers are null or live.
    unsafe {
        let mut signal = zeroed();
        (libc::sigtimedwait(signals, &mut signal, limit) > 0).then_some(signal)
    }
}

fn all_signals_but(exceptions: &[c_int]) -> sigset_t {
    // SAFETY: all zeros are a valid set, and the calls only write to it.
    unsafe {
        let mut signals = zeroed();
        libc::sigfillset(&mut signals);
        for &signal in exceptions {
            libc::sigdelset(&mut signals, signal);
        }
        signals
    }
}

/// Returns the mask as it was.
fn change_mask(how: c_int, signals: &sigset_t) -> sigset_t {
    // SAFETY: all zeros are a valid set, and both pointers are live.
    unsafe {
        let mut before = zeroed();
        libc::pthread_sigmask(how, signals, &mut before);
        before
    }
}

/// Returns the disposition as it was.
fn set_disposition(signal: c_int, disposition: sighandler_t) -> sighandler_t {
    // SAFETY: the disposition is the default, to ignore, or one that this signal had before.
    unsafe { libc::signal(signal, disposition) }
}
