//! Usage: cargo run -p xputrace-format --example write_sample FOLDER
//!
//! Writes an invented trace with every kind of note, row and ring record: one process that exited,
//! one that was killed, and one that was killed with its rings in memory. A version's sample in
//! `tests/samples` is never written again once that version has been released.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde_json::{Value, json};
use xputrace_format::npu::{Bounded, Part, PartKind};
use xputrace_format::record::{Header, Tag};
use xputrace_format::ring::{self, Checkpoint, control};
use xputrace_format::*;

const TABLE: &str = "\
enum cl_status { CL_SUCCESS = 0, CL_INVALID_COMMAND_QUEUE = -36 }
fn clFlush(command_queue: handle(cl_command_queue)) -> status; cl exported submit
fn zeEventQueryStatus(hEvent: handle(ze_event_handle_t)) -> status; ze exported poll
fn clWaitForEvents(num_events: u32, event_list: in many(handle(cl_event), num_events)) -> status; cl exported wait
";
const FLUSH: u32 = 0;
const POLL: u32 = 1;
const WAIT: u32 = 2;
const THREAD: u32 = 7;

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or(io::ErrorKind::InvalidInput)?);
    fs::create_dir_all(&folder)?;

    let exited = [facts(), vec![json!({"note": "end", "at": 900_000})]].concat();
    let loss = record(Tag::Loss, 0, &[2, 1]);
    let records = [calls(), ranges(), device_records(), loss, open_wait()].concat();
    write_file(&folder.join("exited.xtrace"), process(1, None), &exited, &records)?;

    write_file(&folder.join("killed.xtrace"), process(2, None), &[], &[])?;
    write_rings(&folder.join("killed.rings"))?;

    let carry = [thread(), open_wait()].concat();
    let checkpoint = json!({
        "note": "checkpoint", "ring": ring::IN_MEMORY, "position": 9, "filed": 0, "carry": carry,
    });
    write_file(&folder.join("in-memory.xtrace"), process(3, Some(100)), &[checkpoint], &[])
}

/// What every file starts with.
fn process(pid: u32, loss_window_ms: Option<u32>) -> Vec<Value> {
    let clock = |nanos: u64| {
        json!({
            "note": "clock", "ticks": nanos, "monotonic_raw": nanos, "boottime_ns": nanos,
            "unix_ns": 1_800_000_000_000_000_000 + nanos,
        })
    };
    let mut notes = vec![
        json!({
            "note": "process", "program": "/bin/sample", "command_line": ["sample", "-n", "3"],
            "host": "example", "pid": pid, "parent_pid": 1, "run": "sample",
            "started_unix_ns": 1_800_000_000_000_000_000_u64, "tracer_version": "0.1.0",
            "environment": {"ZE_AFFINITY_MASK": "0"}, "loss_window_ms": loss_window_ms,
            "rank": pid - 1, "ranks": 3, "launch": "slurm-1.0",
        }),
        json!({"note": "calendar_error", "unsynchronised": false, "max_error_ns": 500_000}),
        clock(0),
        clock(1_000_000),
        json!({"note": "thread", "id": THREAD, "name": "main"}),
        json!({"note": "type", "line": TABLE.lines().next()}),
    ];
    let functions = TABLE.lines().skip(1).enumerate();
    notes.extend(functions.map(|(id, line)| json!({"note": "function", "id": id, "line": line})));
    notes
}

fn facts() -> Vec<Value> {
    let device = |id: u32, api: &str| {
        json!({
            "note": "device", "id": id, "api": api, "name": "Example", "driver_version": "1.0",
            "ticks_per_second": 1_000_000_000, "valid_bits": 64,
        })
    };
    let queue =
        |id: u32| json!({"note": "queue", "id": id, "device": id, "handle": 16, "kind": "queue"});
    vec![
        json!({"note": "library", "role": "driver", "path": "/lib/libexample.so", "build_id": "ab"}),
        json!({"note": "selection", "filters": {"exclude-kernel": ["fill*"]}, "timed_one_in": 10}),
        json!({"note": "pause", "at": 800_000, "is_paused": true}),
        json!({"note": "segment", "number": 1, "since": 0, "serials": [], "pending": []}),
        json!({"note": "loader", "name": "example", "version": "1.0"}),
        json!({
            "note": "counters", "id": 0, "source": "stream", "group": "Example", "device": 1,
            "counters": [{"name": "read", "unit": "bytes", "kind": "amount"}],
        }),
        device(0, "OpenCL"),
        device(1, "Level Zero"),
        queue(0),
        queue(1),
        json!({
            "note": "label", "id": 1, "category": "kernel", "name": "say \"é\u{1b}\"", "module": 1,
            "resources": {"simd_width": 16, "spill_bytes": 64},
        }),
        json!({
            "note": "label", "id": 2, "category": "transfer", "name": "copy",
            "route": {"from": "host", "to": "device"},
        }),
        json!({"note": "label", "id": 3, "category": "inference", "name": "net"}),
        json!({
            "note": "module", "id": 1, "device": 0, "function": "clBuildProgram", "thread": THREAD,
            "start": 1000, "end": 1100, "input": "source", "source_hash": "0123456789abcdef",
            "options": "-O2", "log": "warning: \"x\"\n",
        }),
        json!({"note": "extension", "name": "ZE_extension_graph", "version": [1, 8], "newest_known": [1, 8]}),
        json!({
            "note": "graph", "name": "net", "label": 3, "start": 1000, "end": 1100,
            "origin": "blob", "layers": "by_program", "argument_count": 1,
            "arguments": [{"name": "x", "shape": [1, 3], "precision": "FP16"}],
        }),
        json!({"note": "graph_initialized", "label": 3, "start": 1100, "end": 1200}),
        json!({"note": "range_name", "id": 1, "domain": "sample", "name": "step"}),
        json!({"note": "binary", "id": 1, "path": "/bin/sample", "build_id": "0123"}),
        json!({"note": "call_stack", "id": 1, "frames": [[1, 4096]], "is_cut": false}),
        json!({"note": "resident", "samples": [[1000, 4096], [800_000, 8192]]}),
        json!({"note": "problem", "text": "this trace is invented"}),
    ]
}

fn record(tag: Tag, payload: u32, body: &[u64]) -> Vec<u64> {
    [&[Header::new(tag, body.len() + 1, payload).word()], body].concat()
}

fn thread() -> Vec<u64> {
    record(Tag::Thread, THREAD, &[900])
}

/// A call, a failed call, a run of three polls, and a stall.
fn calls() -> Vec<u64> {
    let call = |function, start: u64, tag, status| {
        let exit = Header::new(tag, 2, status).marked(function).word();
        [record(Tag::Enter, function, &[start, 16]), vec![exit, start + 500]].concat()
    };
    let plain = [call(FLUSH, 1000, Tag::Exit, 0), call(FLUSH, 2000, Tag::Exit, -36_i32 as u32)];
    let polls = [3000, 4000, 5000].map(|start| call(POLL, start, Tag::PollExit, 1));
    [plain.concat(), polls.concat(), record(Tag::Stall, 0, &[6000, 7000])].concat()
}

/// A range around a call with a stack, a mark, a lone end, and a lone begin.
fn ranges() -> Vec<u64> {
    let records = [
        record(Tag::RangeBegin, 1, &[7100, 0]),
        record(Tag::Enter, FLUSH, &[7200, 16]),
        record(Tag::Stack, 1, &[]),
        record(Tag::Exit, 0, &[7300]),
        record(Tag::RangeEnd, 1, &[7100, 7400, 0]),
        record(Tag::RangeBegin, 1, &[7500]),
        record(Tag::RangeEnd, 1, &[950, 7600, THREAD.into()]),
        record(Tag::RangeBegin, 1, &[7700, 0]),
    ];
    records.concat()
}

fn open_wait() -> Vec<u64> {
    [record(Tag::Enter, WAIT, &[800_000, 1, 4096]), record(Tag::Awaited, 0, &[1, 32])].concat()
}

fn device_records() -> Vec<u64> {
    let submitted_by = Moment { thread: ThreadId(THREAD), at: HostTicks(1000) };
    let command = |queue, sequence, label| Command {
        queue: QueueId(queue),
        sequence,
        label: LabelId(label),
        submitted_by,
    };
    let (work, seen) =
        (Work { global_size: [64, 1, 1], group_size: [8, 1, 1], bytes: 0 }, HostTicks(9000));
    let (start, end) = (DeviceTicks(2000), DeviceTicks(5000));
    let finished = Finished { work, start, end, seen, ..Finished::default() };
    let (queued, submitted) = (DeviceTicks(1200), DeviceTicks(1400));
    let stages = Some(Stages { queued, submitted, call_end: HostTicks(1500) });
    let (reason, appended_by) = (UntimedReason::WouldInterfere, Some(submitted_by));
    let commands = [(0, 0, 1), (0, 1, 2), (0, 2, 1), (1, 0, 3), (1, 1, 3)];
    let commands = commands.map(|(queue, sequence, label)| command(queue, sequence, label));
    let endings = [
        DeviceRecord::Finished(Finished { command: commands[0], stages, ..finished }),
        DeviceRecord::Untimed(commands[1], UntimedReason::Failed),
        DeviceRecord::Finished(Finished { command: commands[3], appended_by, ..finished }),
        DeviceRecord::Bounded(Bounded { command: commands[4], reason, seen, appended_by }),
        DeviceRecord::Part(Part {
            queue: QueueId(1),
            kind: PartKind::Layer,
            name: LabelId(1),
            duration_ns: 1000,
            ..Part::default()
        }),
        DeviceRecord::Media(media::Operation { submitted_by, ..Default::default() }),
        DeviceRecord::Media(media::Operation {
            submitted_by,
            end: Some(media::End {
                outcome: media::Outcome::Awaited,
                seen_by: submitted_by,
                at: HostTicks(9000),
            }),
            ..Default::default()
        }),
        DeviceRecord::Unsampled(command(0, Command::NO_SEQUENCE, 1), finished.work),
        DeviceRecord::Checksum(Checksum {
            submitted_by,
            sequence: 1,
            label: LabelId(2),
            bytes: 4,
            hash: Some(99),
        }),
        DeviceRecord::ClockSync(ClockSync {
            device: DeviceId(1),
            ticks: DeviceTicks(1050),
            before: HostTicks(1000),
            after: HostTicks(1100),
            driver_host_time: HostNanos(1050),
        }),
    ];
    let as_record = |device_record: DeviceRecord| {
        let mut row = Vec::new();
        let kind = device_record.write_row(|words| row.extend(words));
        record(Tag::Device, kind, &row)
    };
    let sample =
        counters::Sample { end: seen, length_ns: 1000, values: vec![64.0], ..Default::default() };
    let rows =
        [counters::Row::Sample(sample), counters::Row::Dropped { set: CounterSetId(0), count: 1 }];
    let rows = rows.iter().map(counters::Row::to_words);
    let records =
        commands.map(DeviceRecord::Submitted).into_iter().chain(endings).flat_map(as_record);
    records.chain(rows.flat_map(|(kind, row)| record(Tag::Device, kind, &row))).collect()
}

fn write_file(path: &Path, start: Vec<Value>, notes: &[Value], records: &[u64]) -> io::Result<()> {
    let (mut encoder, mut carry, mut bytes) =
        (Encoder::new()?, Carry::default(), file_header().to_vec());
    for note in start.iter().chain(notes) {
        encoder.add_note_lines(note.to_string().as_bytes());
    }
    encoder.finish_chunk(Origin::default(), &mut bytes)?;
    encoder.add_records(&mut carry, &[&thread(), records].concat())?;
    encoder.close(&mut carry);
    encoder.finish_chunk(Origin { ring: 0, thread: ThreadId(THREAD), serial: 1 }, &mut bytes)?;
    fs::write(path, bytes)
}

/// The file ends at its ring's head, since no reader looks further.
fn write_rings(path: &Path) -> io::Result<()> {
    let polls = record(Tag::Polls, POLL, &[910, 990, 1, 2, 40, 10, 30, 16]);
    let checkpoint = Checkpoint { position: 0, filed: 0, carry: [thread(), polls].concat() };
    let note = br#"{"note":"thread","id":7,"name":"worker"}"#;
    let note_words = Vec::from_iter(note.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    let records =
        [record(Tag::Note, note.len() as u32, &note_words), calls(), open_wait()].concat();

    let mut words = vec![0; ring::CONTROL_WORDS];
    words[control::HEAD] = records.len() as u64;
    words[control::CHECKPOINTS[0]..]
        .iter_mut()
        .zip(checkpoint.to_words())
        .for_each(|(slot, word)| *slot = word);
    let mut bytes = [&ring::preamble(TABLE), TABLE.as_bytes()].concat();
    bytes.resize(ring::offset(TABLE.len(), 0) as usize, 0);
    bytes.extend(words.iter().chain(&records).flat_map(|word| word.to_le_bytes()));
    fs::write(path, bytes)
}
