//! What a file's notes say, gathered for look-up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::shared::SharedEntries;
use super::{HostClock, Schema};
use crate::CounterSetId;
use crate::call_stacks::{Binary, CallStack};
use crate::capture::{Segment, Selection};
use crate::counters::CounterSet;
use crate::note::{
    CalendarError, ClockPair, Device, Label, Library, Loader, Module, Note, Process, Queue,
};
use crate::ranges::RangeName;
use crate::ring::Checkpoint;
use crate::{
    BinaryId, DeviceId, FunctionId, HostTicks, LabelId, ModuleId, QueueId, RangeNameId, StackId,
    ThreadId, npu,
};

/// In a damaged file, any id may lack its definition.
#[derive(Default)]
pub struct Definitions {
    pub process: Process,
    pub clock: HostClock,
    /// The worst that was seen. Only ranks ask for it.
    pub calendar_error: Option<CalendarError>,
    pub schema: Arc<Schema>,
    pub threads: BTreeMap<ThreadId, String>,
    pub libraries: BTreeSet<Library>,
    pub loaders: BTreeSet<Loader>,
    pub devices: BTreeMap<DeviceId, Device>,
    pub queues: BTreeMap<QueueId, Queue>,
    pub labels: BTreeMap<LabelId, Arc<Label>>,
    pub modules: BTreeMap<ModuleId, Module>,
    pub range_names: BTreeMap<RangeNameId, RangeName>,
    pub call_stacks: BTreeMap<StackId, CallStack>,
    pub binaries: BTreeMap<BinaryId, Binary>,
    pub counter_sets: BTreeMap<CounterSetId, CounterSet>,
    pub extensions: BTreeSet<npu::Extension>,
    /// By the start and end of their creation.
    pub graphs: BTreeMap<(HostTicks, HostTicks), npu::Graph>,
    pub graph_initializations: BTreeSet<npu::Initialization>,
    /// Bytes of private resident memory. Of a rank that ran for long, the most in each stretch.
    pub resident: BTreeMap<HostTicks, u64>,
    pub selection: Selection,
    /// When recording was paused, and when it was resumed.
    pub pauses: BTreeMap<HostTicks, bool>,
    /// Those that the flight recorder has kept, by number.
    pub segments: BTreeMap<u64, Segment>,
    pub problems: BTreeSet<String>,
    /// When the process exited. `None` if it was killed, ran another program, or still runs.
    pub end: Option<HostTicks>,
    pub(super) bad_notes: u64,
    /// The latest of each ring.
    pub(super) checkpoints: BTreeMap<u32, Checkpoint>,
    /// In no order. A rank, of which there may be thousands, keeps none.
    pub clock_pairs: Vec<ClockPair>,
    shared: SharedEntries,
}

/// Longer than any command line. Parsing can take sixteen times as much memory.
const MAX_NOTE_BYTES: usize = 8 << 20;
/// There is a sample each second, and there may be thousands of ranks.
const MAX_SAMPLES_OF_RANK: usize = 512;

impl Definitions {
    pub(super) fn new(shared: &SharedEntries) -> Self {
        Self { shared: shared.clone(), ..Self::default() }
    }

    /// The flight recorder has discarded records from before this time.
    pub fn discarded_until(&self) -> Option<HostTicks> {
        self.segments.values().next().filter(|first| first.number > 1).map(|first| first.since)
    }

    pub(super) fn add_note_lines(&mut self, lines: &[u8]) {
        for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            match (line.len() <= MAX_NOTE_BYTES).then(|| serde_json::from_slice(line)) {
                Some(Ok(note)) => self.add(note),
                _ => self.bad_notes += 1,
            }
        }
    }

    /// A thousand killed ranks each bring the whole call table, so they share it.
    pub(super) fn add_table(&mut self, text: &str) {
        let (table, bad_lines) = self.shared.table(text);
        let own = std::mem::replace(&mut self.schema, table);
        own.definitions().for_each(|definition| self.schema.add(definition));
        self.bad_notes += bad_lines;
    }

    pub(super) fn finish(&mut self) {
        self.clock = HostClock::fit(match self.process.rank {
            Some(_) => std::mem::take(&mut self.clock_pairs),
            None => self.clock_pairs.clone(),
        });
        // A map that is made at once takes half the memory of one that grew in order.
        self.modules = std::mem::take(&mut self.modules).into_iter().collect();
        if self.process.rank.is_some() {
            let samples = Vec::from_iter(std::mem::take(&mut self.resident));
            let stretches = samples.chunks(samples.len().div_ceil(MAX_SAMPLES_OF_RANK).max(1));
            let peaks = stretches.flat_map(|stretch| stretch.iter().max_by_key(|sample| sample.1));
            self.resident = peaks.copied().collect();
        }
    }

    fn add(&mut self, note: Note) {
        match note {
            Note::Process(process) => self.process = process,
            Note::Clock(pair) => self.clock_pairs.push(pair),
            Note::CalendarError(error) => {
                self.calendar_error = self.calendar_error.max(Some(error))
            }
            Note::Thread { id, name } => drop(self.threads.insert(id, name)),
            Note::Function { id, line } => self.add_entry(Some(id), &line),
            Note::Type { line } => self.add_entry(None, &line),
            Note::Library(library) => drop(self.libraries.insert(library)),
            Note::Loader(loader) => drop(self.loaders.insert(loader)),
            Note::Device(device) => drop(self.devices.insert(device.id, device)),
            Note::Queue(queue) => drop(self.queues.insert(queue.id, queue)),
            Note::Label(label) => drop(self.labels.insert(label.id, self.shared.label(label))),
            Note::Module(module) => drop(self.modules.insert(module.id, module)),
            Note::RangeName(name) => drop(self.range_names.insert(name.id, name)),
            Note::CallStack(stack) => drop(self.call_stacks.insert(stack.id, stack)),
            Note::Binary { id, binary } => drop(self.binaries.insert(id, binary)),
            Note::Counters(set) => drop(self.counter_sets.insert(set.id, set)),
            Note::Extension(extension) => drop(self.extensions.insert(extension)),
            Note::Graph(graph) => drop(self.graphs.insert((graph.start, graph.end), graph)),
            Note::GraphInitialized(times) => drop(self.graph_initializations.insert(times)),
            Note::Checkpoint { ring, checkpoint } => {
                drop(self.checkpoints.insert(ring, checkpoint))
            }
            Note::Resident { samples } => self.resident.extend(samples),
            Note::Selection(selection) => self.selection = selection,
            Note::Pause { at, is_paused } => drop(self.pauses.insert(at, is_paused)),
            Note::Segment(segment) => drop(self.segments.insert(segment.number, segment)),
            Note::Problem { text } => drop(self.problems.insert(text)),
            Note::End { at } => self.end = self.end.max(Some(at)),
            Note::Unknown => {}
        }
    }

    fn add_entry(&mut self, id: Option<FunctionId>, line: &str) {
        match self.shared.definition(id, line) {
            Some(definition) => self.schema.add(definition),
            None => self.bad_notes += 1,
        }
    }
}
