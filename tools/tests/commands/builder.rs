//! Writes trace files record by record. A host tick is a nanosecond.

use std::fs;
use std::path::{Path, PathBuf};

use xputrace_format::launcher::Rank;
use xputrace_format::note::{self, Category, ClockPair, Device, Label, Note, Queue};
use xputrace_format::record::{Header, Tag};
use xputrace_format::{
    Carry, DeviceId, DeviceRecord, Encoder, FunctionId, HostNanos, HostTicks, LabelId, Origin,
    QueueId, ThreadId, file_header,
};

/// 2027-01-02 03:04:05 UTC.
pub const UNIX_NANOS: u64 = 1_798_859_045_000_000_000;

/// A function's id is its place among the functions.
const SCHEMA: &str = "\
fn clFinish(queue: handle(cl_command_queue)) -> status; cl exported wait
fn clEnqueueNDRangeKernel(queue: handle(cl_command_queue), work_dim: u32, size: in many(u64, dimensions(work_dim))) -> status; cl exported submit
fn clCreateBuffer(flags: flags(u64, cl_mem_flags), size: u64, errcode_ret: out status) -> handle(cl_mem); cl exported allocate
fn clBuildProgram(options: in text) -> status; cl exported compile
fn zeEventQueryStatus(hEvent: handle(ze_event_handle_t)) -> status; ze exported poll
fn zeFenceCreate(desc: in struct(ze_fence_desc_t), phFence: out handle(ze_fence_handle_t)) -> status; ze exported other
fn zeCommandListAppendBarrier() -> status; ze exported submit
fn zeCommandQueueExecuteCommandLists() -> status; ze exported submit
enum cl_status { CL_SUCCESS = 0, CL_INVALID_BUFFER_SIZE = -61 }
enum cl_mem_flags { CL_MEM_READ_WRITE = 1, CL_MEM_COPY_HOST_PTR = 32 }
enum ze_result_t { ZE_RESULT_SUCCESS = 0, ZE_RESULT_NOT_READY = 1 }
struct ze_fence_desc_t size 8 { signaled@0: bool(u32), weight@4: f32 }";

pub const FINISH: u32 = 0;
pub const ENQUEUE: u32 = 1;
pub const CREATE_BUFFER: u32 = 2;
pub const BUILD: u32 = 3;
pub const QUERY: u32 = 4;
pub const CREATE_FENCE: u32 = 5;
pub const APPEND: u32 = 6;
pub const EXECUTE: u32 = 7;

pub struct Builder {
    encoder: Encoder,
    carry: Carry,
    bytes: Vec<u8>,
    name: String,
}

impl Builder {
    pub fn new(host: &str, pid: u32) -> Self {
        Self::booted_earlier(host, pid, 0)
    }

    /// A process on a host whose raw clock is ahead by `nanos`.
    pub fn booted_earlier(host: &str, pid: u32, nanos: u64) -> Self {
        let mut builder = Self::uncalibrated(host, pid);
        for ticks in [0, 1_000_000_000] {
            builder.note(Note::Clock(ClockPair {
                ticks: HostTicks(ticks),
                monotonic_raw: HostNanos(ticks + nanos),
                boottime_ns: ticks + nanos,
                unix_ns: UNIX_NANOS + ticks,
            }));
        }
        builder
    }

    pub fn uncalibrated(host: &str, pid: u32) -> Self {
        Self::uncalibrated_rank(host, pid, None)
    }

    pub fn uncalibrated_rank(host: &str, pid: u32, rank: Option<Rank>) -> Self {
        let mut builder = Self {
            encoder: Encoder::new().unwrap(),
            carry: Carry::default(),
            bytes: file_header().to_vec(),
            name: format!("{host}-{pid}"),
        };
        builder.note(Note::Process(note::Process {
            program: "/opt/bin/solver".into(),
            command_line: ["solver", "--input", "two words"].map(String::from).into(),
            host: host.into(),
            pid,
            run: "run".into(),
            rank,
            started_unix_ns: UNIX_NANOS,
            ..Default::default()
        }));
        for (id, line) in (0..).map(FunctionId).zip(SCHEMA.lines().map(String::from)) {
            builder.note(match line.starts_with("fn ") {
                true => Note::Function { id, line },
                false => Note::Type { line },
            });
        }
        builder.thread(pid);
        builder
    }

    pub fn note(&mut self, note: Note) {
        self.encoder.add_note(&note);
    }

    /// A device, and a queue of the same id on it.
    pub fn device(&mut self, id: u32, name: &str, ticks_per_second: u64, valid_bits: u32) {
        self.note(Note::Device(Device {
            id: DeviceId(id),
            api: if valid_bits == 64 { "OpenCL" } else { "Level Zero" }.into(),
            name: name.into(),
            uuid: Some(format!("00000000-0000-0000-0000-{id:012}")),
            pci_address: Some(format!("0000:{id:02}:00.0")),
            driver_version: "1.2.3".into(),
            ticks_per_second,
            valid_bits,
            ..Default::default()
        }));
        self.note(Note::Queue(Queue {
            id: QueueId(id),
            device: DeviceId(id),
            handle: 0xc000 + u64::from(id),
            kind: "queue".into(),
        }));
    }

    pub fn label(&mut self, id: u32, category: Category, name: &str) {
        let (id, name) = (LabelId(id), name.into());
        self.note(Note::Label(Label { id, category, name, ..Label::default() }));
    }

    /// Leaves the calls that are open on the thread so far unfinished.
    pub fn thread(&mut self, thread: u32) {
        self.encoder.close(&mut self.carry);
        self.end_chunk();
        self.record(Tag::Thread, thread, &[0]);
    }

    /// Returns the size of the file so far.
    pub fn end_chunk(&mut self) -> usize {
        let origin = Origin { thread: self.carry.thread(), ..Origin::default() };
        self.encoder.finish_chunk(origin, &mut self.bytes).unwrap();
        self.bytes.len()
    }

    pub fn current_thread(&self) -> ThreadId {
        self.carry.thread()
    }

    pub fn record(&mut self, tag: Tag, payload: u32, body: &[u64]) {
        let words = [&[Header::new(tag, body.len() + 1, payload).word()], body].concat();
        self.encoder.add_records(&mut self.carry, &words).unwrap();
    }

    pub fn enter(&mut self, function: u32, start: u64, inputs: &[u64]) {
        self.record(Tag::Enter, function, &[&[start], inputs].concat());
    }

    pub fn exit(&mut self, status: i32, end: u64, outputs: &[u64]) {
        self.record(Tag::Exit, status as u32, &[&[end], outputs].concat());
    }

    /// A call that succeeds, and has no pointers.
    pub fn call(&mut self, function: u32, [start, end]: [u64; 2], inputs: &[u64]) {
        self.enter(function, start, inputs);
        self.exit(0, end, &[]);
    }

    pub fn device_record(&mut self, record: DeviceRecord) {
        let mut row = Vec::new();
        let kind = record.write_row(|words| row.extend(words));
        self.record(Tag::Device, kind, &row);
    }

    pub fn write(mut self, folder: &Path) -> PathBuf {
        self.thread(0);
        self.note(Note::End { at: HostTicks(0) });
        self.end_chunk();
        fs::create_dir_all(folder).unwrap();
        let path = (1..)
            .map(|number| folder.join(format!("{}-{number}.xtrace", self.name)))
            .find(|path| !path.exists())
            .unwrap();
        fs::write(&path, self.bytes).unwrap();
        path
    }
}
