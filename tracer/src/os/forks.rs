//! Keeps `fork` from happening while another thread walks the list of libraries. The child would
//! inherit that list's lock, and hang in its next `dlopen`.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

static WALKS: AtomicU32 = AtomicU32::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);
/// A walk has waited in vain for the latest fork, so further ones do not. One call can make hundreds.
static IS_FORK_STUCK: AtomicBool = AtomicBool::new(false);

// While a thread walks or forks, it must not wait for itself.
thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

/// Either side may hold a lock of the program's that the other needs, so neither waits for ever.
const PATIENCE: Duration = Duration::from_secs(1);

fn wait_for_none(count: &AtomicU32, since: &mut Option<Instant>) -> bool {
    while count.load(SeqCst) > 0 {
        if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return false;
        }
        crate::guarded(|| std::thread::sleep(Duration::from_micros(50)));
    }
    true
}

/// To be called once, as the library is loaded.
pub fn watch() {
    extern "C" fn before() {
        IS_INSIDE.set(true);
        IS_FORK_STUCK.store(false, SeqCst);
        FORKS.fetch_add(1, SeqCst);
        wait_for_none(&WALKS, &mut None);
    }
    extern "C" fn in_parent() {
        FORKS.fetch_sub(1, SeqCst);
        IS_INSIDE.set(false);
    }
    extern "C" fn in_child() {
        FORKS.store(0, SeqCst);
        WALKS.store(0, SeqCst);
        IS_INSIDE.set(false);
    }
    // SAFETY: the handlers are in a library that is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

pub fn postponing<T>(walk: impl FnOnce() -> T) -> T {
    if IS_INSIDE.replace(true) {
        return walk();
    }
    let mut since = None;
    WALKS.fetch_add(1, SeqCst);
    while FORKS.load(SeqCst) > 0 && !IS_FORK_STUCK.load(SeqCst) {
        WALKS.fetch_sub(1, SeqCst);
        IS_FORK_STUCK.fetch_or(!wait_for_none(&FORKS, &mut since), SeqCst);
        WALKS.fetch_add(1, SeqCst);
    }
    let result = walk();
    // It is zero already in a child that a signal handler forked during the walk.
    let _ = WALKS.fetch_update(SeqCst, SeqCst, |walks| walks.checked_sub(1));
    IS_INSIDE.set(false);
    result
}
