//! Fixed traces that between them hold everything a command can show.

use xputrace_format::note::{Category, Library, Loader, Note};
use xputrace_format::record::Tag;
use xputrace_format::{
    ClockSync, Command, DeviceId, DeviceRecord, DeviceTicks, Finished, HostNanos, HostTicks,
    LabelId, Moment, QueueId, Stages, ThreadId, UntimedReason, Work,
};

use crate::builder::*;

const OPENCL_EPOCH: u64 = 1_700_000_000_000_000_000;
const KERNEL: u32 = 0;
const COPY: u32 = 1;

fn command(trace: &mut Builder, queue: u32, sequence: u64, label: u32, at: u64) -> Command {
    let command = Command {
        queue: QueueId(queue),
        sequence,
        label: LabelId(label),
        submitted_by: Moment { thread: trace.current_thread(), at: HostTicks(at) },
    };
    trace.device_record(DeviceRecord::Submitted(command));
    command
}

/// With one OpenCL device, a kernel and a copy.
pub fn with_opencl_device(mut trace: Builder) -> Builder {
    trace.device(0, "Example GPU", 1_000_000_000, 64);
    trace.label(KERNEL, Category::Kernel, "_Z4axpyPf");
    trace.label(COPY, Category::Transfer, "clEnqueueReadBuffer");
    trace
}

/// A call of a microsecond that submits a kernel.
pub fn enqueue(trace: &mut Builder, sequence: u64, at: u64) -> Command {
    trace.enter(ENQUEUE, at, &[0xc000, 2, 0x7000]);
    trace.exit(0, at + 1_000, &[2, 1024, 768]);
    command(trace, 0, sequence, KERNEL, at)
}

/// An OpenCL command that was queued as its call began.
pub fn finished(command: Command, [start, end]: [u64; 2]) -> Finished {
    let at = command.submitted_by.at.0;
    Finished {
        command,
        work: Work { global_size: [1024, 768, 1], group_size: [16, 16, 1], bytes: 0 },
        start: DeviceTicks(OPENCL_EPOCH + start),
        end: DeviceTicks(OPENCL_EPOCH + end),
        seen: HostTicks(end + 5_000),
        stages: Some(Stages {
            queued: DeviceTicks(OPENCL_EPOCH + at),
            submitted: DeviceTicks(OPENCL_EPOCH + at + 500),
            call_end: HostTicks(at + 1_000),
        }),
        appended_by: None,
    }
}

pub fn launch(trace: &mut Builder, sequence: u64, at: u64, span: [u64; 2]) {
    let command = enqueue(trace, sequence, at);
    trace.device_record(DeviceRecord::Finished(finished(command, span)));
}

/// A failed call, awkward text, overlapping kernels, and a callback that spans chunks.
pub fn opencl() -> Builder {
    let mut trace = with_opencl_device(Builder::new("alpha", 100));
    trace.note(Note::Library(Library {
        role: "driver".into(),
        path: "/usr/lib/libexample.so.1".into(),
        build_id: Some("0123456789abcdef0123456789abcdef01234567".into()),
    }));
    trace.note(Note::Loader(Loader { name: "ocl-icd".into(), version: "2.3".into() }));
    trace.note(Note::Thread { id: ThreadId(100), name: "solver".into() });
    trace.enter(CREATE_BUFFER, 10_000, &[33, 4096, 0]);
    trace.exit(0, 12_500, &[0xb0f]);
    trace.enter(CREATE_BUFFER, 13_000, &[1, 0, 0]);
    trace.exit(-61, 13_250, &[0]);

    trace.enter(BUILD, 20_000, &[0x7000]);
    trace.call(FINISH, [21_000, 22_000], &[0xc000]);
    trace.end_chunk();
    let options = *b"-D\"\xc3\xa9\x1b[2J\xff\n\xe2\x80\xae\0\0";
    let words = options.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    trace.exit(0, 30_000, &Vec::from_iter([14].into_iter().chain(words)));

    launch(&mut trace, 0, 40_000, [45_000, 65_000]);
    launch(&mut trace, 1, 42_000, [50_000, 60_001]);
    let mut copy = finished(enqueue(&mut trace, 2, 44_000), [65_000, 70_000]);
    (copy.command.label, copy.work) = (LabelId(COPY), Work { bytes: 4 << 20, ..Work::default() });
    trace.device_record(DeviceRecord::Finished(copy));
    trace.call(FINISH, [46_000, 72_000], &[0xc000]);
    trace
}

/// Polls, a stall, a loss, a counter that wraps, and a program that hangs with work pending.
pub fn level_zero() -> Builder {
    let mut trace = Builder::new("alpha", 200);
    trace.device(1, "Example NPU", 10_000_000, 32);
    trace.label(0, Category::Barrier, "zeCommandListAppendBarrier");
    trace.note(Note::Problem { text: "the disk was full".into() });
    let ticks = |nanos: u64| DeviceTicks((nanos / 100).wrapping_sub(800) & 0xffff_ffff);
    trace.device_record(DeviceRecord::ClockSync(ClockSync {
        device: DeviceId(1),
        ticks: ticks(15_000),
        before: HostTicks(14_000),
        after: HostTicks(17_000),
        driver_host_time: HostNanos(15_000),
    }));
    trace.enter(CREATE_FENCE, 25_000, &[0x7000, 0x7100]);
    trace.exit(0, 26_000, &[1, 1, 0.5_f32.to_bits().into(), 1, 0xfe]);
    trace.call(APPEND, [60_000, 61_000], &[]);
    trace.call(EXECUTE, [70_000, 73_000], &[]);
    let [first, second, _] = [0, 1, 2].map(|sequence| command(&mut trace, 1, sequence, 0, 70_000));
    for start in [74_000, 75_000, 76_000] {
        trace.enter(QUERY, start, &[0xe0]);
        trace.record(Tag::PollExit, 1, &[start + 100]);
    }
    trace.enter(FINISH, 90_000, &[0xc001]);

    trace.thread(201);
    trace.call(FINISH, [80_000, 81_000], &[0xc001]);
    trace.record(Tag::Stall, 0, &[82_000, 84_000]);
    trace.record(Tag::Loss, 0, &[7, 1]);
    trace.device_record(DeviceRecord::Untimed(second, UntimedReason::Overwritten));
    trace.device_record(DeviceRecord::Finished(Finished {
        command: first,
        start: ticks(75_000),
        end: ticks(85_000),
        seen: HostTicks(95_000),
        appended_by: Some(Moment { thread: ThreadId(200), at: HostTicks(60_000) }),
        ..Finished::default()
    }));
    trace
}
