//! Walks this thread's stack by the tables that exceptions use, so it needs no frame pointers.

use std::ffi::{c_int, c_void};
use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::modules;

const GO_ON: c_int = 0;
const STOP: c_int = 5;

// In libgcc_s, which Rust's standard library needs as well.
unsafe extern "C" {
    fn _Unwind_Backtrace(
        step: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, was_interrupted: *mut c_int) -> usize;
}

struct Walk<'b> {
    buffer: &'b mut [usize],
    count: usize,
    own: Range<usize>,
}

/// Stores an address within each calling instruction, innermost first, without this library's own.
/// Returns how many.
pub fn callers(buffer: &mut [usize]) -> usize {
    unsafe extern "C" fn step(context: *mut c_void, walk: *mut c_void) -> c_int {
        let mut was_interrupted = 0;
        // SAFETY: `walk` is the one below, and the unwinder vouches for `context`.
        let (walk, next) = unsafe {
            (&mut *walk.cast::<Walk>(), _Unwind_GetIPInfo(context, &mut was_interrupted))
        };
        let Some(place) = walk.buffer.get_mut(walk.count).filter(|_| next != 0) else {
            return STOP;
        };
        if !walk.own.contains(&next) {
            // A return address may belong to the next line, or the next function.
            *place = next - usize::from(was_interrupted == 0);
            walk.count += 1;
        }
        GO_ON
    }
    let mut walk = Walk { buffer, count: 0, own: own_addresses() };
    // SAFETY: `step` is called only during this call.
    unsafe { _Unwind_Backtrace(step, (&raw mut walk).cast()) };
    walk.count
}

fn own_addresses() -> Range<usize> {
    static BOUNDS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    if let [start @ (1..), end @ (1..)] = BOUNDS.each_ref().map(|bound| bound.load(Relaxed)) {
        return start..end;
    }
    let own = modules::visit(|it| if it.is_ours() { Break(it.addresses()) } else { Continue(()) });
    let own = own.unwrap_or_default();
    BOUNDS[0].store(own.start, Relaxed);
    BOUNDS[1].store(own.end, Relaxed);
    own
}
