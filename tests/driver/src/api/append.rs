//! Appending copies, fills, barriers, event operations and whole lists.

use std::ffi::c_void;

use ze_sys::*;

use super::queue::replay_lists;
use crate::command::{Operation, TimestampQuery};
use crate::context::Context;
use crate::device::{Device, MAX_FILL_PATTERN_BYTES, require_kernel_timestamps};
use crate::event::{Event, EventUse};
use crate::ffi::*;
use crate::list::List;
use crate::memory::Pointer;
use crate::transfer::{Extent, Fill, Transfer, Window, common_extent};
use crate::truth::Rule;

/// What every append ends with.
#[inline]
pub fn append(
    list: &Object<List>,
    operation: Operation,
    signal: Handle<Event>,
    wait_count: u32,
    waits: In<Handle<Event>>,
) -> Status {
    list.append(operation, signal.optional()?, observe(wait_count, &waits)?)
}

fn append_alone(list: &Object<List>, operation: Operation) -> Status {
    append(list, operation, Handle::NULL, 0, In::NULL)
}

#[inline]
pub fn observe(count: u32, events: &In<Handle<Event>>) -> Status<Box<[EventUse]>> {
    if count == 0 {
        return Ok(Box::default());
    }
    let events = events.slice(count as usize).map_err(|_| ZE_RESULT_ERROR_INVALID_SIZE)?;
    events.iter().map(|event| event.get().map(EventUse::observing)).collect()
}

pub fn transfer(
    kind: &'static str,
    destination: (Window, Extent),
    source: (Window, Extent),
) -> Status<Operation> {
    let extent = common_extent(destination.1, source.1)?;
    Ok(Operation::Transfer(Box::new(Transfer {
        kind,
        destination: destination.0,
        source: source.0,
        extent,
    })))
}

fn copy(destination: Address, source: Address, size: usize) -> Status<Operation> {
    let side = |address: Address| Status::Ok((Window::linear(address.get()?), [size, 1, 1]));
    transfer("copy", side(destination)?, side(source)?)
}

fn region(
    base: Address,
    region: &In<ze_copy_region_t>,
    row_pitch: u32,
    slice_pitch: u32,
) -> Status<(Window, Extent)> {
    let region = region.get()?;
    // A depth of 0 marks a flat copy, whose slice pitch means nothing.
    let slice_pitch = if region.depth == 0 { 0 } else { slice_pitch };
    let window = Window {
        origin: [region.originX, region.originY, region.originZ].map(|at| at as usize),
        row_pitch: row_pitch as usize,
        slice_pitch: slice_pitch as usize,
        ..Window::linear(base.get()?)
    };
    Ok((window, [region.width, region.height, region.depth.max(1)].map(|length| length as usize)))
}

fn fill(
    destination: Address,
    pattern: &In<c_void>,
    pattern_size: usize,
    bytes: usize,
) -> Status<Operation> {
    let destination = Pointer::for_transfer(destination.get()?);
    let is_supported = pattern_size.is_power_of_two() && pattern_size <= MAX_FILL_PATTERN_BYTES;
    require(is_supported, ZE_RESULT_ERROR_INVALID_SIZE)?;
    let pattern = pattern.bytes(pattern_size)?.to_vec();
    Ok(Operation::Fill(Box::new(Fill { destination, pattern, bytes })))
}

fn hint(kind: &'static str, address: Address, bytes: usize) -> Status<Operation> {
    Ok(Operation::Hint { kind, memory: Pointer::for_transfer(address.get()?), bytes })
}

fn append_lists(
    list: Handle<List>,
    count: u32,
    lists: In<Handle<List>>,
    signal: Handle<Event>,
    wait_count: u32,
    waits: In<Handle<Event>>,
) -> Status {
    let list = list.get()?;
    let operation = replay_lists(list.engine()?.settings.group, count, &lists)?;
    append(list, operation, signal, wait_count, waits)
}

entry_points!(
    fn zeCommandListAppendMemoryCopy(
        list: Handle<List>,
        destination: Address,
        source: Address,
        size: usize,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(list.get()?, copy(destination, source, size)?, signal, wait_count, waits)
    }

    fn zeCommandListAppendMemoryCopyWithParameters(
        list: Handle<List>,
        destination: Address,
        source: Address,
        size: usize,
        _extensions: In<c_void>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(list.get()?, copy(destination, source, size)?, signal, wait_count, waits)
    }

    fn zeCommandListAppendMemoryCopyFromContext(
        list: Handle<List>,
        destination: Address,
        source_context: Handle<Context>,
        source: Address,
        size: usize,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        source_context.get()?;
        append(list.get()?, copy(destination, source, size)?, signal, wait_count, waits)
    }

    fn zeCommandListAppendMemoryCopyRegion(
        list: Handle<List>,
        destination: Address,
        destination_region: In<ze_copy_region_t>,
        destination_pitch: u32,
        destination_slice_pitch: u32,
        source: Address,
        source_region: In<ze_copy_region_t>,
        source_pitch: u32,
        source_slice_pitch: u32,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let list = list.get()?;
        let destination =
            region(destination, &destination_region, destination_pitch, destination_slice_pitch)?;
        let source = region(source, &source_region, source_pitch, source_slice_pitch)?;
        append(list, transfer("copy_region", destination, source)?, signal, wait_count, waits)
    }

    fn zeCommandListAppendMemoryFill(
        list: Handle<List>,
        destination: Address,
        pattern: In<c_void>,
        pattern_size: usize,
        size: usize,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(
            list.get()?,
            fill(destination, &pattern, pattern_size, size)?,
            signal,
            wait_count,
            waits,
        )
    }

    fn zeCommandListAppendMemoryFillWithParameters(
        list: Handle<List>,
        destination: Address,
        pattern: In<c_void>,
        pattern_size: usize,
        size: usize,
        _extensions: In<c_void>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(
            list.get()?,
            fill(destination, &pattern, pattern_size, size)?,
            signal,
            wait_count,
            waits,
        )
    }

    fn zeCommandListAppendMemoryPrefetch(
        list: Handle<List>,
        address: Address,
        size: usize,
    ) -> Status {
        append_alone(list.get()?, hint("prefetch", address, size)?)
    }

    fn zeCommandListAppendMemAdvise(
        list: Handle<List>,
        device: Handle<Device>,
        address: Address,
        size: usize,
        advice: ze_memory_advice_t,
    ) -> Status {
        device.get()?;
        defined(advice, ZE_MEMORY_ADVICE_CLEAR_SYSTEM_MEMORY_PREFERRED_LOCATION)?;
        append_alone(list.get()?, hint("advise", address, size)?)
    }

    fn zeCommandListAppendBarrier(
        list: Handle<List>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(list.get()?, Operation::Barrier { kind: "barrier" }, signal, wait_count, waits)
    }

    fn zeCommandListAppendMemoryRangesBarrier(
        list: Handle<List>,
        _range_count: u32,
        sizes: In<usize>,
        ranges: In<Address>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let list = list.get()?;
        sizes.get().and(ranges.get())?;
        append(list, Operation::Barrier { kind: "ranges_barrier" }, signal, wait_count, waits)
    }

    fn zeCommandListAppendSignalEvent(list: Handle<List>, event: Handle<Event>) -> Status {
        list.get()?.append(Operation::Signal, Some(event.get()?), Box::default())
    }

    fn zeCommandListAppendWaitOnEvents(
        list: Handle<List>,
        count: u32,
        events: In<Handle<Event>>,
    ) -> Status {
        let list = list.get()?;
        events.get()?;
        append(list, Operation::Wait, Handle::NULL, count, events)
    }

    fn zeCommandListAppendEventReset(list: Handle<List>, event: Handle<Event>) -> Status {
        let (list, event) = (list.get()?, event.get()?);
        if event.is_counter_based() {
            Rule::CounterBasedEvent.broken(format_args!("{list} resets {event}"));
            return Err(ZE_RESULT_ERROR_INVALID_ARGUMENT);
        }
        list.report_if_foreign(event);
        append_alone(list, Operation::Reset(EventUse::observing(event)))
    }

    fn zeCommandListAppendWriteGlobalTimestamp(
        list: Handle<List>,
        destination: Address,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let list = list.get()?;
        let operation = Operation::WriteTimestamp(list.timestamp_buffer(destination.get()?));
        append(list, operation, signal, wait_count, waits)
    }

    fn zeCommandListAppendQueryKernelTimestamps(
        list: Handle<List>,
        count: u32,
        events: In<Handle<Event>>,
        destination: Address,
        offsets: In<usize>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let list = list.get()?;
        require_kernel_timestamps()?;
        events.get()?;
        let destination = list.timestamp_buffer(destination.get()?);
        let events = observe(count, &events)?.into_vec();
        for EventUse { event, .. } in &events {
            list.report_if_foreign(event);
            event.report_if_untimed();
        }
        let offsets = match offsets.slice(events.len()) {
            Ok(offsets) => offsets.to_vec(),
            Err(_) => (0..events.len()).map(|index| index * TimestampQuery::RESULT_BYTES).collect(),
        };
        let query = TimestampQuery { events, destination, offsets };
        append(list, Operation::QueryTimestamps(Box::new(query)), signal, wait_count, waits)
    }

    fn zeCommandListAppendHostFunction(
        list: Handle<List>,
        function: Callback,
        data: Address,
        _extensions: In<c_void>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(
            list.get()?,
            Operation::HostFunction(function.checked()?, data),
            signal,
            wait_count,
            waits,
        )
    }

    fn zeCommandListImmediateAppendCommandListsExp(
        list: Handle<List>,
        count: u32,
        lists: In<Handle<List>>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append_lists(list, count, lists, signal, wait_count, waits)
    }

    fn zeCommandListImmediateAppendCommandListsWithParameters(
        list: Handle<List>,
        count: u32,
        lists: In<Handle<List>>,
        _extensions: In<c_void>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append_lists(list, count, lists, signal, wait_count, waits)
    }
);
