//! The committed sample of version 1, which every later release must read whole.

use std::path::Path;

use xputrace_format::{Detail, DeviceRecord, Event, TraceFile, Warning};

fn open(name: &str) -> TraceFile {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/version-1");
    TraceFile::open(&samples.join(name)).unwrap()
}

fn events(file: &TraceFile) -> Vec<String> {
    let (schema, mut reader, mut lines) =
        (&file.definitions().schema, file.reader().unwrap(), Vec::new());
    for chunk in file.chunks() {
        lines.extend(reader.events(chunk, Detail::Arguments).unwrap().iter().map(
            |event| match event {
                Event::Call(call) => {
                    let (name, count) = (
                        &schema.function(call.function).unwrap().name,
                        call.polls.map_or(1, |polls| polls.count),
                    );
                    let last = schema.decode(&call).unwrap().arguments.pop().unwrap().value;
                    let status = call.status.map(|status| status as i32);
                    format!("{}..{} {count} {name} {last:?} {status:?}", call.start.0, call.end.0)
                }
                Event::Stall { start, end } => format!("{}..{} stall", start.0, end.0),
                Event::Loss { calls, device_records, .. } => {
                    format!("lost {calls} and {device_records}")
                }
            },
        ));
    }
    lines
}

const CALLS: [&str; 4] = [
    "1000..1500 1 clFlush Handle(16) Some(0)",
    "2000..2500 1 clFlush Handle(16) Some(-36)",
    "6000..7000 stall",
    "3000..5500 3 zeEventQueryStatus Handle(16) Some(1)",
];
const IN_A_RANGE: &str = "7200..7300 1 clFlush Handle(16) Some(0)";
const OPEN: &str = "800000..800000 1 clWaitForEvents List { items: [Handle(32)], omitted: 0 } None";

#[test]
fn a_process_that_exited_has_its_events_and_definitions() {
    let file = open("exited.xtrace");
    assert_eq!(file.warnings(), []);
    assert_eq!(events(&file), [&CALLS[..], &[IN_A_RANGE, "lost 2 and 1", OPEN]].concat());
    let notes = file.definitions();
    assert_eq!(notes.process.command_line, ["sample", "-n", "3"]);
    assert!(notes.clock.is_calibrated() && notes.end.is_some());
    assert_eq!([notes.devices.len(), notes.queues.len(), notes.labels.len()], [2, 2, 3]);
    let single = [
        notes.threads.len(),
        notes.libraries.len(),
        notes.loaders.len(),
        notes.modules.len(),
        notes.extensions.len(),
        notes.graphs.len(),
        notes.graph_initializations.len(),
        notes.problems.len(),
        notes.range_names.len(),
        notes.call_stacks.len(),
        notes.binaries.len(),
        notes.counter_sets.len(),
        notes.pauses.len(),
        notes.segments.len(),
    ];
    assert_eq!(single, [1; 14]);
    assert!(notes.calendar_error.is_some() && notes.selection != Default::default());
    assert_eq!(Vec::from_iter(notes.resident.values()), [&4096, &8192]);
    assert_eq!(notes.labels.values().next().unwrap().name, "say \"é\u{1b}\"");
}

#[test]
fn it_has_each_kind_of_device_record() {
    let file = open("exited.xtrace");
    let records = file.reader().unwrap().device_records(&file.chunks()[1]).unwrap();
    let described = records.map(|record| match record {
        DeviceRecord::Submitted(command) => format!("submitted {}", command.sequence),
        DeviceRecord::Finished(done) => {
            format!("{}..{} {}", done.start.0, done.end.0, done.stages.is_some())
        }
        DeviceRecord::Untimed(_, reason) => format!("{reason:?}"),
        DeviceRecord::Bounded(bounded) => format!("by {}", bounded.seen.0),
        DeviceRecord::Unsampled(_, work) => format!("unsampled {}", work.bytes),
        DeviceRecord::Part(part) => format!("{:?} {}", part.kind, part.duration_ns),
        DeviceRecord::Checksum(sum) => format!("{} bytes {:?}", sum.bytes, sum.hash),
        DeviceRecord::Media(operation) => format!("{:?}", operation.stream.kind),
        DeviceRecord::ClockSync(sync) => format!("clock {}", sync.ticks.0),
    });
    assert_eq!(
        Vec::from_iter(described).join(", "),
        "submitted 0, submitted 1, submitted 2, submitted 0, submitted 1, 2000..5000 true, Failed, \
         2000..5000 false, by 9000, Layer 1000, Other, Other, unsampled 0, \
         4 bytes Some(99), clock 1050"
    );
}

#[test]
fn it_has_ranges_counters_and_an_outline() {
    let file = open("exited.xtrace");
    let (mut reader, chunk) = (file.reader().unwrap(), &file.chunks()[1]);
    let events = reader.events(chunk, Detail::Times).unwrap();
    let ranges = (0..events.rows()).filter_map(|row| events.range(row));
    let ranges =
        ranges.map(|range| format!("{:?} {}..{}", range.state, range.start.0, range.end.0));
    assert_eq!(
        Vec::from_iter(ranges).join(", "),
        "Whole 7100..7400, Mark 7500..7500, Ended 950..7600, Begun 7700..7700"
    );
    assert_eq!(reader.device_records(chunk).unwrap().counter_rows().count(), 2);
    assert!(reader.outline(chunk).unwrap().is_some());
}

#[test]
fn a_killed_process_has_what_its_ring_held() {
    let file = open("killed.xtrace");
    assert_eq!(file.warnings(), []);
    let polls = "910..990 2 zeEventQueryStatus Handle(16) Some(1)";
    assert_eq!(events(&file), [&[polls], &CALLS[..], &[OPEN]].concat());
    assert_eq!(Vec::from_iter(file.definitions().threads.values()), ["worker"]);
}

#[test]
fn a_killed_process_with_rings_in_memory_has_its_open_call() {
    let file = open("in-memory.xtrace");
    assert_eq!(file.warnings(), [Warning::RingsInMemory]);
    assert_eq!(events(&file), [OPEN]);
}
