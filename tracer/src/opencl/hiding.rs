//! Gives the program the answers that it would get untraced.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use opencl_sys::*;

use super::commands::queue_of;
use super::queues::Queue;
use crate::guard::{guarded, guarded_quickly};
use crate::session::Session;
use crate::timing::{Effort, PATIENCE};
use crate::{Dispatch, Handle};

fn result(status: cl_int) -> u64 {
    (status as u32).into()
}

fn queue(handle: Handle) -> Option<Arc<Queue>> {
    let state = &Session::existing()?.timing.opencl;
    guarded_quickly(|| state.queue(handle).or_else(|| state.inherited_queue(handle)))?
}

fn release_finished(effort: Effort, patience: Duration) {
    guarded(|| Session::existing().map(|session| session.timing.opencl.collect(effort, patience)));
}

/// A finished command's event may be all that still refers to its queue, context or buffers.
#[inline]
pub fn before_query(query: u32) {
    let counts = [
        CL_CONTEXT_REFERENCE_COUNT,
        CL_QUEUE_REFERENCE_COUNT,
        CL_MEM_REFERENCE_COUNT,
        CL_PROGRAM_REFERENCE_COUNT,
        CL_KERNEL_REFERENCE_COUNT,
    ];
    if counts.contains(&query) {
        release_finished(Effort::Thorough, PATIENCE);
    }
}

/// So that the program's last release frees the object, and runs its destructor callbacks.
pub fn before_release() {
    if Session::existing().is_some_and(|session| session.timing.opencl.may_collect_in_any_call()) {
        // Some programs release at every launch, and must not queue up behind the collector.
        release_finished(Effort::FINISHED, PATIENCE / 100);
    }
}

pub fn before_context_release() {
    release_finished(Effort::Ended, PATIENCE);
}

pub fn note_event_callback() {
    Session::existing().inspect(|session| session.timing.opencl.has_callbacks.store(true, Relaxed));
}

pub unsafe fn queue_info(
    handle: Handle,
    query: u32,
    capacity: u64,
    value: *mut c_void,
    size: *mut u64,
    call: impl FnOnce() -> u64,
) -> u64 {
    before_query(query);
    let Some(queue) = [CL_QUEUE_PROPERTIES, CL_QUEUE_PROPERTIES_ARRAY]
        .contains(&query)
        .then(|| queue(handle))
        .flatten()
    else {
        return call();
    };
    if let Some(list) =
        queue.original_list.as_deref().filter(|_| query == CL_QUEUE_PROPERTIES_ARRAY)
    {
        // SAFETY: these are the pointers that the driver would have written to.
        return unsafe { queue.answer_with_list(handle, list, capacity, value.cast(), size) };
    }
    let outcome = call();
    if outcome as u32 == 0 && query == CL_QUEUE_PROPERTIES && queue.hides_profiling.load(Relaxed) {
        // SAFETY: the driver has just written the bits there.
        unsafe { clear_profiling(value.cast()) };
    }
    outcome
}

/// # Safety
/// `properties` is null, or valid to read and write.
unsafe fn clear_profiling(properties: *mut u64) {
    if !properties.is_null() {
        // SAFETY: the caller vouches for it.
        unsafe {
            properties.write_unaligned(properties.read_unaligned() & !CL_QUEUE_PROFILING_ENABLE)
        };
    }
}

impl Queue {
    /// # Safety
    /// `value` and `size` are null or valid to write, `value` for `capacity` bytes.
    unsafe fn answer_with_list(
        &self,
        handle: Handle,
        list: &[u64],
        capacity: u64,
        value: *mut u8,
        size: *mut u64,
    ) -> u64 {
        let (bytes, mut ignored) = (size_of_val(list), 0);
        // SAFETY: the caller vouches for the pointers.
        unsafe {
            // A driver older than 3.0 refuses the query itself.
            match self.next.clGetCommandQueueInfo(
                handle,
                CL_QUEUE_PROPERTIES_ARRAY,
                0,
                std::ptr::null_mut(),
                &mut ignored,
            ) {
                CL_SUCCESS if value.is_null() => {}
                CL_SUCCESS if capacity < bytes as u64 => return result(CL_INVALID_VALUE),
                CL_SUCCESS => value.copy_from_nonoverlapping(list.as_ptr().cast(), bytes),
                error => return result(error),
            }
            if !size.is_null() {
                size.write_unaligned(bytes as u64);
            }
        }
        result(CL_SUCCESS)
    }
}

/// OpenCL 1.0's way to turn profiling on and off. Ours stays on.
pub unsafe fn set_queue_property(
    handle: Handle,
    properties: u64,
    enable: u32,
    old: *mut u64,
    call: impl FnOnce(u64) -> u64,
) -> u64 {
    let Some(queue) = queue(handle) else {
        return call(properties);
    };
    let outcome =
        call(if enable == 0 { properties & !CL_QUEUE_PROFILING_ENABLE } else { properties });
    if outcome as u32 == 0 {
        if queue.hides_profiling.load(Relaxed) {
            // SAFETY: the driver has just written the bits there.
            unsafe { clear_profiling(old) };
        }
        if properties & CL_QUEUE_PROFILING_ENABLE != 0 {
            queue.hides_profiling.store(enable == 0, Relaxed);
            Session::existing()
                .inspect(|session| session.timing.opencl.has_hidden_profiling.store(true, Relaxed));
        }
    }
    outcome
}

#[inline]
pub unsafe fn event_info(
    next: &Dispatch,
    event: Handle,
    query: u32,
    value: *mut c_void,
    call: impl FnOnce() -> u64,
) -> u64 {
    if query != CL_EVENT_REFERENCE_COUNT || value.is_null() {
        return call();
    }
    let queue = event.non_null().and_then(|event| queue(queue_of(next, event)?));
    let held = queue.as_ref().and_then(|queue| guarded(|| queue.backlog(PATIENCE))?);
    let outcome = call();
    if outcome as u32 == 0
        && held.is_some_and(|held| held.iter().rev().any(|pending| pending.event == event))
    {
        let count = value.cast::<u32>();
        // SAFETY: the driver has just written the count there.
        unsafe { count.write_unaligned(count.read_unaligned().saturating_sub(1)) };
    }
    outcome
}

#[inline]
pub fn profiling_info(next: &Dispatch, event: Handle, call: impl FnOnce() -> u64) -> u64 {
    let hides_any = Session::existing()
        .is_some_and(|session| session.timing.opencl.has_hidden_profiling.load(Relaxed));
    let queue =
        event.non_null().filter(|_| hides_any).and_then(|event| queue(queue_of(next, event)?));
    if queue.is_some_and(|queue| queue.hides_profiling.load(Relaxed)) {
        return result(CL_PROFILING_INFO_NOT_AVAILABLE);
    }
    call()
}
