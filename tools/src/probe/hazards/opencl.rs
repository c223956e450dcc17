//! The hazards in OpenCL. The process ends after each, so nothing is released for tidiness.

use std::ptr::{from_mut, from_ref, null, null_mut};
use std::thread::sleep;

use anyhow::{Result, bail, ensure};
use opencl_sys::cl_function_types::*;
use opencl_sys::*;

use super::*;
use crate::probe::opencl::{Context, Device, KERNELS, create, kernel, stamps};
use crate::probe::symbols::{call, function};

const PROFILED: u64 = CL_QUEUE_PROFILING_ENABLE;
const UNORDERED: u64 = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;

/// Gives the event of a command that waits for none.
macro_rules! enqueue {
    ($name:ident: $type:ty, $($argument:expr),*) => {{
        let mut event = null_mut();
        call!($name: $type, $($argument),*, 0, null(), &mut event);
        event
    }};
}

pub(super) fn provoke(request: &Request) -> Result<Vec<Reading>> {
    let context = Context::new(Device::at(request.device)?)?;
    let (mut sums, mut ones) = (vec![0.0_f32; ITEMS], vec![1.0_f32; ITEMS]);
    // SAFETY: the types are the functions' own, no object is used after its release, every buffer
    // holds `BYTES`, and the host's outlive the commands that use them.
    unsafe {
        let filled = |values: &mut [f32]| {
            Ok(create!(clCreateBuffer: clCreateBuffer_t,
                context.handle, CL_MEM_COPY_HOST_PTR, BYTES, values.as_mut_ptr().cast()))
        };
        let (sum, one) = (filled(&mut sums)?, filled(&mut ones)?);
        let add = kernel(context.build(KERNELS)?, c"vector_add", &[sum, one, sum])?;
        let launch = |queue, gate: Option<cl_event>, event: *mut cl_event| {
            call!(clEnqueueNDRangeKernel: clEnqueueNDRangeKernel_t, queue, add, 1, null(), &ITEMS, null(),
                gate.is_some().into(), gate.as_ref().map_or(null(), from_ref), event);
            Ok(())
        };
        let watched = |queue, gate| {
            let mut event = null_mut();
            launch(queue, gate, &mut event).map(|()| event)
        };
        let several = |count, queue, gate| (0..count).map(|_| watched(queue, gate)).collect();
        let wait = |events: &[cl_event]| {
            for event in events {
                call!(clWaitForEvents: clWaitForEvents_t, 1, event);
            }
            Ok(())
        };
        let read = |earliest, events: Result<Vec<cl_event>>| {
            let events = events?;
            wait(&events)?;
            let all = events.into_iter().map(|event| stamps(event).map(Some));
            Ok(ended(earliest, all.collect::<Result<Vec<_>>>()?))
        };
        let (queue, start) = (context.queue(PROFILED)?, now());
        // NVIDIA's held commands say nothing of the host's clock, so plain ones come first.
        let gate = || {
            let first = read(start, several(SEVERAL, queue, None))?;
            Ok((first, create!(clCreateUserEvent: clCreateUserEvent_t, context.handle)))
        };
        let open = |gate| {
            sleep(PAUSE);
            let earliest = now();
            call!(clSetUserEventStatus: clSetUserEventStatus_t, gate, CL_COMPLETE);
            Ok(earliest)
        };

        match request.hazard {
            Hazard::Kernel | Hazard::Drift => {
                let mut readings = paced(request, || {
                    let event = watched(queue, None)?;
                    wait(&[event]).and_then(|()| stamps(event))
                })?;
                let (launches, earliest) = (readings.len(), now());
                let event = enqueue!(clEnqueueReadBuffer: clEnqueueReadBuffer_t,
                    queue, sum, CL_TRUE, 0, BYTES, sums.as_mut_ptr().cast());
                check_sums(&sums, launches)?;
                readings.extend(read(earliest, Ok(vec![event]))?);
                Ok(readings)
            }
            Hazard::Burst => read(start, several(MANY, queue, None)),
            Hazard::NoEvents => {
                let (plain, mut properties) = (context.queue(0)?, 0_u64);
                (0..MANY).try_for_each(|_| launch(plain, None, null_mut()))?;
                let last = watched(plain, None)?;
                wait(&[last])?;
                call!(clGetCommandQueueInfo: clGetCommandQueueInfo_t, plain, CL_QUEUE_PROPERTIES,
                    size_of_val(&properties), from_mut(&mut properties).cast(), null_mut());
                ensure!(properties == 0, "a queue has properties that were not asked for");
                Ok(ended(start, vec![None; MANY + 1]))
            }
            Hazard::Transfers => {
                let (input, output) = (ones.as_ptr().cast(), sums.as_mut_ptr().cast());
                let events = vec![
                    enqueue!(clEnqueueWriteBuffer: clEnqueueWriteBuffer_t, queue, sum, CL_FALSE, 0, BYTES, input),
                    enqueue!(clEnqueueFillBuffer: clEnqueueFillBuffer_t, queue, one, input, 4, 0, BYTES),
                    enqueue!(clEnqueueCopyBuffer: clEnqueueCopyBuffer_t, queue, one, sum, 0, 0, BYTES),
                    enqueue!(clEnqueueReadBuffer: clEnqueueReadBuffer_t, queue, sum, CL_TRUE, 0, BYTES, output),
                ];
                check_sums(&sums, 1)?;
                let (mut events, mut mapping) = (events, null_mut());
                let mapped = create!(clEnqueueMapBuffer: clEnqueueMapBuffer_t,
                    queue, sum, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, BYTES, 0, null(), &mut mapping);
                events.push(mapping);
                events.push(enqueue!(clEnqueueUnmapMemObject: clEnqueueUnmapMemObject_t, queue, sum, mapped));
                read(start, Ok(events))
            }
            Hazard::HeldBack => {
                let (first, gate) = gate()?;
                let events = several(SEVERAL, queue, Some(gate));
                Ok([first, read(open(gate)?, events)?].concat())
            }
            Hazard::TwoQueues => {
                let queues = [queue, context.queue(PROFILED)?];
                read(start, (0..SEVERAL).map(|index| watched(queues[index % 2], None)).collect())
            }
            Hazard::OutOfOrder => {
                if context.device.number(CL_DEVICE_QUEUE_PROPERTIES)? & UNORDERED == 0 {
                    return Ok(Vec::new());
                }
                let (queue, (first, gate)) = (context.queue(PROFILED | UNORDERED)?, gate()?);
                let held = |index| (index % 2 == 0).then_some(gate);
                let events = (0..SEVERAL).map(|index| watched(queue, held(index))).collect();
                open(gate)?;
                Ok([first, read(start, events)?].concat())
            }
            Hazard::EarlyRelease => {
                let (first, gate) = gate()?;
                let events: Result<Vec<_>> = several(SEVERAL, queue, Some(gate));
                let last = watched(queue, None)?;
                for event in events? {
                    call!(clReleaseEvent: clReleaseEvent_t, event);
                }
                call!(clReleaseKernel: clReleaseKernel_t, add);
                // Some drivers finish a queue's work in its release, so the gate opens first.
                let earliest = open(gate)?;
                call!(clReleaseCommandQueue: clReleaseCommandQueue_t, queue);
                wait(&[last])?;
                Ok([first, ended(earliest, vec![None; SEVERAL + 1])].concat())
            }
            Hazard::NoBlockingCall => {
                (1..SEVERAL).try_for_each(|_| launch(queue, None, null_mut()))?;
                let (last, mut state) = (watched(queue, None)?, CL_QUEUED);
                call!(clFlush: clFlush_t, queue);
                let ask = function!(clGetEventInfo: clGetEventInfo_t);
                while state > CL_COMPLETE {
                    let (query, answer) = (CL_EVENT_COMMAND_EXECUTION_STATUS, from_mut(&mut state));
                    ensure!(ask(last, query, 4, answer.cast(), null_mut()) == 0, "a poll failed");
                    std::thread::yield_now();
                }
                Ok(ended(start, vec![None; SEVERAL]))
            }
            other => bail!("OpenCL has no such thing as {}", other.title()),
        }
    }
}
