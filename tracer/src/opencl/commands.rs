//! Gives each enqueued command an event, and hands it to the collector.

use std::sync::Arc;

use opencl_sys::*;
use xputrace_format::note::Category;
use xputrace_format::settings::Api;
use xputrace_format::{Command, DeviceRecord, UntimedReason, Work};

use super::ask;
use super::cancelling::note_waiting;
use super::queues::{self, Pending};
use crate::calls::Context;
use crate::control::selection::Fate;
use crate::facts::opencl_kernels;
use crate::guard::guarded_quickly;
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
    extent: impl Fn() -> Extent,
    call: impl FnOnce(u64) -> (u64, u32),
) -> u64 {
    let call = |event| {
        let may_block = category != Category::Kernel;
        may_block.then(|| note_waiting(true));
        let outcome = call(event);
        may_block.then(|| note_waiting(false));
        outcome
    };
    let Some(session) = Session::recording().filter(|_| !context.call.is_paused) else {
        return call(event as u64).0;
    };
    let foreseen = match session.timing.selector.times_all(context.call) {
        true => None,
        false => foresee(&session.timing, context, queue, category, extent()),
    };
    if let Some((command, fate @ (Fate::Counted | Fate::Omitted))) = foreseen {
        let (result, status) = call(event as u64);
        if status == 0 && fate == Fate::Counted {
            guarded_quickly(|| {
                // SAFETY: the driver has accepted the arguments.
                let (_, work) = unsafe { measure(context.next, extent()) };
                record_device(&DeviceRecord::Unsampled(command, work));
            });
        }
        return result;
    }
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
                (category, extent()),
                foreseen.is_some(),
            )
        };
    }
    result
}

/// What is to become of a command, which decides whether it gets an event. `None` if only the
/// driver can tell what it is: the arguments may yet be refused.
#[inline(never)]
fn foresee(
    timing: &Timing,
    context: Context,
    queue: Handle,
    category: Category,
    extent: Extent,
) -> Option<(Command, Fate)> {
    guarded_quickly(|| {
        let queue = timing.opencl.queue(queue)?;
        let label = match extent {
            Extent::Range { kernel, .. } | Extent::Kernel(kernel) => {
                opencl_kernels::known_label(kernel, queue.device)?
            }
            _ => timing.command_label(context, category),
        };
        let (sequence, submitted_by) = (Command::NO_SEQUENCE, context.call.moment());
        let fate = timing.selector.fate(context.call, Api::OpenCl, label);
        Some((Command { queue: queue.id, sequence, label, submitted_by }, fate))
    })?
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
            submit(
                &session.timing,
                context,
                queue,
                Handle::NULL,
                false,
                (category, Extent::None),
                false,
            )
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
    (category, extent): (Category, Extent),
    is_chosen: bool,
) {
    let (next, call_end) = (context.next, clock::now());
    guarded_quickly(|| {
        let queue =
            queues::adopt(timing, next, queue.non_null().or_else(|| queue_of(next, event))?)?;
        // SAFETY: the caller vouches for it.
        let (kernel, work) = unsafe { measure(next, extent) };
        let label = kernel.and_then(|kernel| opencl_kernels::label(next, kernel, queue.device));
        let label = label.unwrap_or_else(|| timing.command_label(context, category));
        let (sequence, submitted_by) = (Command::NO_SEQUENCE, context.call.moment());
        let mut command = Command { queue: queue.id, sequence, label, submitted_by };
        let fate = if is_chosen {
            Fate::Timed
        } else {
            timing.selector.fate(context.call, Api::OpenCl, label)
        };
        if fate != Fate::Timed {
            // SAFETY: the event is ours alone.
            event.non_null().filter(|_| !is_shared).map(|own| unsafe { next.clReleaseEvent(own) });
            return (fate == Fate::Counted)
                .then(|| record_device(&DeviceRecord::Unsampled(command, work)));
        }
        // SAFETY: the caller vouches for the event.
        let is_held =
            event != Handle::NULL && (!is_shared || unsafe { next.clRetainEvent(event) } == 0);

        let mut incoming = queue.incoming.lock();
        command.sequence = incoming.sequence;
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
