//! Whatever happens to the program, its disk or the tracer, the first is unharmed and the trace
//! tells what is known.

mod disks;
mod drivers;
mod habits;
mod hangs;
mod kills;
mod leftovers;

use std::collections::BTreeMap;
use std::path::Path;

use xputrace_format::{Detail, Event, TraceFile, Warning};

/// What a file holds of the calls in `numbers.h`.
struct Numbers {
    /// How many each thread finished. They are checked to count up from zero.
    finished: BTreeMap<u64, u64>,
    warnings: Vec<Warning>,
}

#[track_caller]
fn read_numbers(path: &Path) -> Numbers {
    let file = TraceFile::open(path).unwrap();
    let (mut reader, mut finished) = (file.reader().unwrap(), BTreeMap::new());
    for chunk in file.chunks().iter().filter(|chunk| chunk.event_span().is_some()) {
        let next = finished.entry(chunk.thread().0.into()).or_default();
        for event in reader.events(chunk, Detail::Arguments).unwrap().iter() {
            match event {
                Event::Call(call) => {
                    assert_eq!(call.arguments[2], *next, "a call is lost or doubled in {path:?}");
                    *next += u64::from(call.status.is_some());
                }
                Event::Stall { .. } => {}
                loss => panic!("{loss:?} in {path:?}"),
            }
        }
    }
    Numbers { finished, warnings: file.warnings().to_vec() }
}
