//! Reads a trace file's records as they were stored, before any mapping of clocks.

use std::path::Path;

use xputrace_format::{
    Command, Definitions, Detail, DeviceRecord, Event, Finished, HostTicks, Moment, Polls,
    ThreadId, TraceFile,
};

pub struct Records {
    pub file: TraceFile,
    /// By their start.
    pub calls: Vec<RecordedCall>,
    pub device: Vec<DeviceRecord>,
}

#[derive(Debug)]
pub struct RecordedCall {
    pub name: String,
    pub thread: ThreadId,
    pub start: HostTicks,
    pub end: HostTicks,
    /// `None` if it never returned.
    pub status: Option<u32>,
    pub polls: Option<Polls>,
    /// Not decoded.
    pub arguments: Vec<u64>,
}

impl Records {
    pub fn read(path: &Path) -> Self {
        let file = TraceFile::open(path).unwrap();
        let (mut reader, mut calls, mut device) = (file.reader().unwrap(), Vec::new(), Vec::new());
        for chunk in file.chunks() {
            device.extend(reader.device_records(chunk).unwrap());
            for event in reader.events(chunk, Detail::Arguments).unwrap().iter() {
                let Event::Call(call) = event else { continue };
                let function = file.definitions().schema.function(call.function);
                calls.push(RecordedCall {
                    name: function.expect("the file defines its functions").name.to_string(),
                    thread: chunk.thread(),
                    start: call.start,
                    end: call.end,
                    status: call.status,
                    polls: call.polls,
                    arguments: call.arguments.to_vec(),
                });
            }
        }
        calls.sort_by_key(|call| call.start);
        Self { file, calls, device }
    }

    pub fn definitions(&self) -> &Definitions {
        self.file.definitions()
    }

    /// By queue, and within one in the order of submission.
    pub fn finished(&self) -> Vec<Finished> {
        let mut finished = Vec::from_iter(self.device.iter().filter_map(|record| match record {
            DeviceRecord::Finished(finished) => Some(*finished),
            _ => None,
        }));
        finished.sort_by_key(|finished| (finished.command.queue, finished.command.sequence));
        finished
    }

    /// The kernel's name, or that of the function that made the command.
    pub fn name(&self, command: &Command) -> &str {
        &self.definitions().labels[&command.label].name
    }

    /// The call that a device record points to.
    #[track_caller]
    pub fn call_at(&self, moment: Moment) -> &RecordedCall {
        let from = &self.calls[self.calls.partition_point(|call| call.start < moment.at)..];
        let mut candidates = from.iter().take_while(|call| call.start == moment.at);
        let call = candidates.find(|call| call.thread == moment.thread);
        call.unwrap_or_else(|| panic!("no call starts at {moment:?}"))
    }
}
