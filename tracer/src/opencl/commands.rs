//! Gives each enqueued command an event, and hands it to the collector.

use std::sync::Arc;

use opencl_sys::*;
use xputrace_format::note::Category;
use xputrace_format::{Command, DeviceRecord, UntimedReason, Work};

use super::ask;
use super::queues::{self, Pending};
use crate::calls::Context;
use crate::facts::opencl_kernels;
use crate::guard::guarded;
use crate::os::clock;
use crate::recorder::record_device;
use crate::session::Session;
use crate::timing::{Extent, Timing};
use crate::{Dispatch, Handle};

/// `call` takes the place for the event, and gives the result and the status. A null `queue` is
/// found from the event.
#[inline]
pub unsafe fn enqueue(
    context: Context,
    queue: Handle,
    event: *mut Handle,
    category: Category,
    extent: impl FnOnce() -> Extent,
    call: impl FnOnce(u64) -> (u64, u32),
) -> u64 {
    let Some(session) = Session::recording() else {
        return call(event as u64).0;
    };
    let mut own = Handle::NULL;
    let place = if event.is_null() { &raw mut own } else { event };
    let (result, status) = call(place as u64);
    if status == 0 {
        // SAFETY: the driver has accepted the arguments, and filled `place`.
        unsafe {
            submit(
                &session.timing,
                context,
                queue,
                place.read_unaligned(),
                !event.is_null(),
                category,
                extent(),
            )
        };
    }
    result
}

/// A command buffer may run on the queue that it was recorded for, which is not an argument.
pub unsafe fn enqueue_buffer(
    context: Context,
    event: *mut Handle,
    call: impl FnOnce(u64) -> (u64, u32),
) -> u64 {
    // SAFETY: the same arguments, under the same terms.
    unsafe { enqueue(context, Handle::NULL, event, Category::Other, || Extent::None, call) }
}

/// For OpenCL 1.1's barriers, which cannot have an event.
pub fn enqueue_without_event(
    context: Context,
    queue: Handle,
    category: Category,
    result: u64,
) -> u64 {
    if let Some(session) = Session::recording().filter(|_| result as u32 == 0) {
        // SAFETY: the driver has accepted the queue, and there is nothing else to follow.
        unsafe {
            submit(&session.timing, context, queue, Handle::NULL, false, category, Extent::None)
        };
    }
    result
}

/// # Safety
/// The driver must have accepted `queue` and `extent`, and made `event`.
#[inline(never)]
unsafe fn submit(
    timing: &'static Timing,
    context: Context,
    queue: Handle,
    event: Handle,
    is_shared: bool,
    category: Category,
    extent: Extent,
) {
    let (next, call_end) = (context.next, clock::now());
    guarded(|| {
        let queue =
            queues::adopt(timing, next, queue.non_null().or_else(|| queue_of(next, event))?)?;
        // SAFETY: the caller vouches for both.
        let ((kernel, work), is_held) = unsafe {
            (
                measure(next, extent),
                event != Handle::NULL && (!is_shared || next.clRetainEvent(event) == 0),
            )
        };
        let label = kernel.and_then(|kernel| opencl_kernels::label(next, kernel, queue.device));
        let label = label.unwrap_or_else(|| timing.command_label(context, category));

        let mut incoming = queue.incoming.lock();
        let command = Command {
            queue: queue.id,
            sequence: incoming.sequence,
            label,
            submitted_by: context.call.moment(),
        };
        incoming.sequence += 1;
        if is_held {
            incoming.commands.push_back(Pending { event, command, work, call_end });
            if !std::mem::replace(&mut incoming.is_listed, true) {
                timing.opencl.busy.lock().push(Arc::clone(&queue));
            }
        }
        drop(incoming);

        record_device(&DeviceRecord::Submitted(command));
        if !is_held {
            record_device(&DeviceRecord::Untimed(command, UntimedReason::NoStamps));
        }
        timing.expect_work();
        Some(())
    });
}

/// `None` for a user event, and for an event that the driver refuses.
pub(super) fn queue_of(next: &Dispatch, event: Handle) -> Option<Handle> {
    // SAFETY: the program is passing this event to the driver too, and `ask` passes a buffer of
    // the size that it names.
    let queue = ask(|size, value, got| unsafe {
        next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, size, value, got)
    });
    queue.and_then(Handle::non_null)
}

/// # Safety
/// The driver must have accepted the arguments in `extent`.
unsafe fn measure(next: &Dispatch, extent: Extent) -> (Option<Handle>, Work) {
    let sizes = |array: *const u64, dimensions: u32| {
        let size = |index| match index < dimensions as usize {
            // SAFETY: the caller vouches for it.
            true => unsafe { array.add(index).read_unaligned() },
            false => 1,
        };
        if array.is_null() { [0; 3] } else { std::array::from_fn(size) }
    };
    let volume = |region| sizes(region, 3).into_iter().fold(1, u64::saturating_mul);
    let transfer = |bytes| (None, Work { bytes, ..Work::default() });
    match extent {
        Extent::Range { kernel, dimensions, global, group } => (
            Some(kernel),
            Work {
                global_size: sizes(global, dimensions),
                group_size: sizes(group, dimensions),
                bytes: 0,
            },
        ),
        Extent::Kernel(kernel) => {
            (Some(kernel), Work { global_size: [1; 3], group_size: [1; 3], bytes: 0 })
        }
        Extent::Bytes(bytes) => transfer(bytes),
        Extent::Box(region) => transfer(volume(region)),
        Extent::Image { image, region } => {
            // SAFETY: the caller vouches for the image, and `ask` passes a buffer of the size that it names.
            let pixel = ask(|size, value, got| unsafe {
                next.clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, size, value, got)
            });
            transfer(volume(region).saturating_mul(pixel.unwrap_or(0)))
        }
        _ => transfer(0),
    }
}
