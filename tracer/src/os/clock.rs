//! The tracer's clock: the cycle counter where the kernel trusts it, else the system's clock.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xputrace_format::note::{CalendarError, ClockPair};
use xputrace_format::{HostNanos, HostTicks};

/// Set before the session is published, and so before any time that is recorded.
static USE_CYCLE_COUNTER: AtomicBool = AtomicBool::new(false);

pub fn choose() {
    // The kernel takes a counter off this list when it finds it unstable or unsynchronised.
    let sources = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
    let trusted = std::fs::read_to_string(sources)
        .is_ok_and(|sources| sources.split_whitespace().any(|source| source == "tsc"));
    USE_CYCLE_COUNTER.store(trusted, Relaxed);
}

#[inline(always)]
pub fn is_cycle_counter() -> bool {
    USE_CYCLE_COUNTER.load(Relaxed)
}

#[inline(always)]
pub fn now() -> HostTicks {
    if is_cycle_counter() { cycles() } else { system_now() }
}

#[inline(always)]
pub fn cycles() -> HostTicks {
    // SAFETY: every x86-64 processor has the instruction.
    HostTicks(unsafe { std::arch::x86_64::_rdtsc() })
}

#[cold]
#[inline(never)]
fn system_now() -> HostTicks {
    HostTicks(read(libc::CLOCK_MONOTONIC_RAW))
}

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write. These clocks exist, so `errno` stays as it is.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn pair() -> ClockPair {
    let attempt = |_| {
        let raw = (now().0, read(libc::CLOCK_MONOTONIC_RAW), now().0);
        (raw, read(libc::CLOCK_REALTIME), now().0)
    };
    // The narrowest attempt is the one that no interrupt or cache miss delayed.
    let attempts = (0..8).map(attempt);
    let narrowest = attempts.min_by_key(|((before, ..), _, end)| end.wrapping_sub(*before));
    let ((before, nanos, after), unix_ns, _) = narrowest.unwrap_or_default();
    ClockPair {
        ticks: HostTicks(if USE_CYCLE_COUNTER.load(Relaxed) {
            before.midpoint(after)
        } else {
            nanos
        }),
        monotonic_raw: HostNanos(nanos),
        boottime_ns: read(libc::CLOCK_BOOTTIME),
        unix_ns,
    }
}

pub fn calendar_error() -> Option<CalendarError> {
    // SAFETY: it holds only numbers.
    let mut state: libc::timex = unsafe { std::mem::zeroed() };
    // SAFETY: `state` is valid to write. With no modes, the call changes nothing.
    let outcome = unsafe { libc::adjtimex(&mut state) };
    (outcome >= 0).then(|| CalendarError {
        unsynchronised: outcome == libc::TIME_ERROR,
        max_error_ns: state.maxerror.unsigned_abs().saturating_mul(1_000),
    })
}

/// A time at most some tens of microseconds after now. Many in a row are equal, and so take no
/// room in the file.
#[inline]
pub fn coarse_now() -> HostTicks {
    HostTicks(now().0 | 0xffff)
}
