//! What happens on entering any API function: start-up, counting, and chosen failures.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::sync::{LazyLock, Mutex, OnceLock};

use ze_sys::ZE_RESULT_ERROR_UNINITIALIZED;

use crate::config::{Fault, config};
use crate::ffi::Status;
use crate::truth::{self, Line};
use crate::{device, lock, os};

/// Cleared once start-up finds nothing to count or fail, which leaves calls one load to pay.
static WATCHED: AtomicBool = AtomicBool::new(true);
static STARTED: LazyLock<bool> = LazyLock::new(start);
static CALLED: Mutex<Vec<&Function>> = Mutex::new(Vec::new());
static EXITED: AtomicBool = AtomicBool::new(false);

pub struct Function {
    name: &'static str,
    fault: OnceLock<Option<Fault>>,
    calls: AtomicU64,
    reported: AtomicU64,
}

impl Function {
    pub const fn new(name: &'static str) -> Self {
        Self { name, fault: OnceLock::new(), calls: AtomicU64::new(0), reported: AtomicU64::new(0) }
    }

    #[inline(always)]
    pub fn enter(&'static self) -> Status {
        // Pairs with the store that ends `start`.
        if WATCHED.load(Acquire) { self.enter_watched() } else { Ok(()) }
    }

    #[cold]
    fn enter_watched(&'static self) -> Status {
        if !*STARTED {
            return Err(ZE_RESULT_ERROR_UNINITIALIZED);
        }
        let fault = self.fault.get_or_init(|| {
            lock(&CALLED).push(self);
            config().fault(self.name)
        });
        // Either `report_at_exit` sees this call, or this call sees its flag.
        let call = self.calls.fetch_add(1, SeqCst) + 1;
        if EXITED.load(SeqCst) {
            self.report();
        }
        match fault {
            Some(fault) if call >= fault.from_call => Err(fault.result),
            _ => Ok(()),
        }
    }

    /// Writes the calls that no earlier line has counted.
    fn report(&self) {
        let calls = self.calls.load(SeqCst);
        let count = calls.saturating_sub(self.reported.fetch_max(calls, Relaxed));
        if count > 0 {
            Line::new("calls").text("function", self.name).value("count", count).write();
        }
    }
}

fn start() -> bool {
    let config = config();
    let mut errors = config.errors.clone();
    if let Some(path) = &config.truth
        && let Err(error) = truth::open(path)
    {
        errors.push(format!("cannot write {}: {error}", path.display()));
    }
    for error in &errors {
        eprintln!("software Level Zero driver: {error}");
    }
    if !errors.is_empty() {
        return false;
    }
    let devices = device::roots();
    if truth::enabled() {
        devices.iter().for_each(|device| device.report_clock());
        os::at_exit(report_at_exit);
        os::in_forked_child(forget_parent);
    }
    let has_faults = !config.faults.is_empty() || !config.missing.is_empty();
    WATCHED.store(truth::enabled() || has_faults, Release);
    true
}

extern "C" fn report_at_exit() {
    EXITED.store(true, SeqCst);
    lock(&CALLED).iter().for_each(|function| function.report());
    truth::report_exit();
}

extern "C" fn forget_parent() {
    truth::forget_pending();
    // A thread that held the lock at the fork does not exist here to release it.
    if let Ok(called) = CALLED.try_lock() {
        for function in called.iter() {
            function.reported.store(function.calls.load(Relaxed), Relaxed);
        }
    }
}
