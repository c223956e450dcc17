//! The bytes of xputrace's files and rings. `docs/format.md` is the specification.
//!
//! A traced thread appends [`record`]s to a [`ring`]. An [`Encoder`] turns a stretch of them into
//! a chunk of the trace file, and [`TraceFile`] reads the chunks back, along with whatever a
//! killed process left in its rings.
//!
//! ```
//! use xputrace_format::record::{Header, Tag};
//! use xputrace_format::{Carry, Detail, Encoder, Event, TraceFile, file_header};
//!
//! let records = [
//!     Header::new(Tag::Enter, 3, 7).word(), 100, 0xbeef, // function 7 starts at tick 100
//!     Header::new(Tag::Exit, 2, 0).word(), 130, // and succeeds at tick 130
//! ];
//! let mut encoder = Encoder::new()?;
//! encoder.add_records(&mut Carry::default(), &records)?;
//! let mut bytes = file_header().to_vec();
//! encoder.finish_chunk(Default::default(), &mut bytes)?;
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("example.xtrace");
//! std::fs::write(&path, bytes)?;
//! let file = TraceFile::open(&path)?;
//! let batch = file.reader()?.events(&file.chunks()[0], Detail::Arguments)?;
//! let Some(Event::Call(call)) = batch.iter().next() else { panic!("the call is missing") };
//! assert_eq!((call.function.0, call.end.0 - call.start.0, call.arguments), (7, 30, &[0xbeef][..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

pub mod call_stacks;
pub mod capture;
mod chunk;
mod columns;
pub mod counters;
mod device;
mod encoder;
mod event;
pub mod folder;
pub mod launcher;
pub mod media;
pub mod note;
pub mod npu;
mod outline;
pub mod ranges;
mod reader;
pub mod record;
pub mod ring;
pub mod run;
pub mod settings;
mod units;
pub mod words;

pub use chunk::{FILE_EXTENSION, FORMAT_VERSION, Origin, file_header};
pub use device::{
    Checksum, ClockSync, Command, DeviceRecord, DeviceRecords, Finished, Moment, Stages,
    UntimedReason, Work,
};
pub use encoder::{Carry, Encoder};
pub use event::{Call, Detail, Event, EventBatch, Polls};
pub use outline::Outline;
pub use reader::{
    Argument, Chunk, ChunkReader, DecodedCall, Definitions, HostClock, OpenError, Schema,
    SharedEntries, TraceFile, Value, Warning,
};
pub use units::{
    BinaryId, CounterSetId, DeviceId, DeviceTicks, FunctionId, HostNanos, HostTicks, LabelId,
    ModuleId, QueueId, RangeNameId, StackId, ThreadId,
};
pub use xputrace_schema as schema;

/// Bytes that break the format's rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

impl From<Malformed> for std::io::Error {
    fn from(error: Malformed) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, error)
    }
}
