//! Commands, and the recorded sequences of them that engines replay.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ze_sys::ze_kernel_timestamp_result_t;

use crate::event::EventUse;
use crate::ffi::{Address, Callback, Ref};
use crate::launch::{Launch, MultipleLaunch};
use crate::memory::Pointer;
use crate::meter::Counts;
use crate::metrics::Query;
use crate::npu::Inference;
use crate::transfer::{Fill, Transfer};
use crate::truth::{Line, Quoted, Rule};

#[derive(Clone)]
pub struct Command {
    pub operation: Operation,
    pub waits: Box<[EventUse]>,
    pub signal: Option<EventUse>,
}

#[derive(Clone)]
pub enum Operation {
    Launch(Launch),
    MultipleLaunch(Box<MultipleLaunch>),
    Inference(Box<Inference>),
    Transfer(Box<Transfer>),
    Fill(Box<Fill>),
    /// A prefetch or advice. All memory is equally near, so it only has to exist.
    Hint {
        kind: &'static str,
        memory: Pointer,
        bytes: usize,
    },
    Barrier {
        kind: &'static str,
    },
    Signal,
    Wait,
    Reset(EventUse),
    WriteTimestamp(Pointer),
    QueryTimestamps(Box<TimestampQuery>),
    HostFunction(Callback, Address),
    MetricQuery {
        query: Ref<Query>,
        is_end: bool,
    },
    Replay {
        kind: &'static str,
        runs: Vec<Run>,
    },
}

/// How a command on an out-of-order list relates to its neighbours.
#[derive(PartialEq)]
pub enum Order {
    Free,
    BeforeLater,
    AfterEarlierAndBeforeLater,
}

impl Command {
    pub fn bare(operation: Operation) -> Self {
        Self { operation, waits: Box::default(), signal: None }
    }

    pub fn order(&self) -> Order {
        use Operation::*;
        match self.operation {
            Launch(_) | MultipleLaunch(_) | Transfer(_) | Fill(_) | QueryTimestamps(_) => {
                Order::Free
            }
            Hint { .. } | Wait | MetricQuery { .. } => Order::BeforeLater,
            Barrier { .. } if !self.waits.is_empty() => Order::BeforeLater,
            _ => Order::AfterEarlierAndBeforeLater,
        }
    }

    /// This command and those that it replays.
    pub fn count(&self) -> u64 {
        let replayed = self.operation.runs().iter().flat_map(|run| run.commands.iter());
        1 + replayed.map(Self::count).sum::<u64>()
    }

    #[inline]
    fn has_counter_based_events(&self) -> bool {
        let queried = match &self.operation {
            Operation::QueryTimestamps(query) => &query.events[..],
            _ => &[],
        };
        self.waits.iter().chain(&self.signal).chain(queried).any(EventUse::is_counter_based)
            || self.operation.runs().iter().any(Run::has_counter_based_events)
    }

    /// Ties counter-based events to this submission, in the order in which the commands will run.
    #[inline]
    pub fn bind_counter_based_events(&mut self) {
        self.waits.iter_mut().for_each(EventUse::observe_latest_run);
        match &mut self.operation {
            Operation::QueryTimestamps(query) => {
                query.events.iter_mut().for_each(EventUse::observe_latest_run);
            }
            Operation::Replay { runs, .. } => {
                runs.iter_mut().for_each(Run::bind_counter_based_events)
            }
            _ => {}
        }
        if let Some(signal) = &mut self.signal {
            signal.begin_run();
        }
    }
}

impl Operation {
    pub fn runs(&self) -> &[Run] {
        match self {
            Self::Replay { runs, .. } => runs,
            _ => &[],
        }
    }

    pub fn is_launch(&self) -> bool {
        matches!(self, Self::Launch(_) | Self::MultipleLaunch(_))
    }

    pub fn least_ns(&self) -> u64 {
        match self {
            Self::Inference(inference) => inference.least_ns(),
            _ => self.launches().iter().map(Launch::least_ns).fold(0, u64::saturating_add),
        }
    }

    /// What it adds to the device's metrics, if it is work that they count.
    pub fn counts(&self) -> Option<Counts> {
        let add = |sum: Counts, more: Counts| std::array::from_fn(|index| sum[index] + more[index]);
        match self {
            Self::Inference(inference) => Some(inference.counts()),
            _ => self.launches().iter().map(Launch::counts).reduce(add),
        }
    }

    /// The launches that run, as far as memory says now.
    pub fn launches(&self) -> &[Launch] {
        match self {
            Self::Launch(launch) => std::slice::from_ref(launch),
            Self::MultipleLaunch(multiple) => multiple.chosen(),
            _ => &[],
        }
    }

    /// Intel's driver implements the timestamp query as a kernel, and crashes on a copy engine.
    pub fn needs_compute(&self) -> bool {
        self.is_launch() || matches!(self, Self::QueryTimestamps(_) | Self::MetricQuery { .. })
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Launch(_) => "kernel",
            Self::MultipleLaunch(_) => "kernels",
            Self::Inference(inference) => inference.kind(),
            Self::Transfer(transfer) => transfer.kind,
            Self::Fill(_) => "fill",
            Self::Hint { kind, .. } | Self::Barrier { kind } | Self::Replay { kind, .. } => kind,
            Self::Signal => "signal",
            Self::Wait => "wait",
            Self::Reset(_) => "reset",
            Self::WriteTimestamp(_) => "write_timestamp",
            Self::QueryTimestamps(_) => "query_timestamps",
            Self::HostFunction(..) => "host_function",
            Self::MetricQuery { is_end: false, .. } => "query_begin",
            Self::MetricQuery { is_end: true, .. } => "query_end",
        }
    }

    pub fn describe(&self, line: Line) -> Line {
        let line = line.text("kind", self.kind());
        match self {
            Self::Launch(launch) => line
                .text("name", &launch.kernel.name())
                .array("groups", launch.groups.get())
                .array("group_size", launch.group_size),
            Self::MultipleLaunch(multiple) => {
                let name = |launch: &Launch| Quoted(&launch.kernel.name()).to_string();
                line.array("names", multiple.chosen().iter().map(name))
            }
            Self::Inference(inference) => inference.describe(line),
            Self::Transfer(transfer) => line.value("bytes", transfer.bytes()),
            Self::Fill(fill) => line.value("bytes", fill.bytes),
            Self::Hint { bytes, .. } => line.value("bytes", bytes),
            _ => line,
        }
    }
}

/// Copies events' stamps to memory, whether or not they are signalled.
#[derive(Clone)]
pub struct TimestampQuery {
    pub events: Vec<EventUse>,
    pub destination: Pointer,
    /// One for each event.
    pub offsets: Vec<usize>,
}

impl TimestampQuery {
    pub const RESULT_BYTES: usize = size_of::<ze_kernel_timestamp_result_t>();

    pub fn run(&self) -> Option<()> {
        let len = self.offsets.iter().max()?.saturating_add(Self::RESULT_BYTES);
        let destination = self.destination.open(len)?;
        for (event, &offset) in self.events.iter().zip(&self.offsets) {
            event.report_if_dangling();
            let packet = event.packet();
            // The context is never switched out, so its stamps equal the global ones.
            destination.write(offset, [packet.stamps(packet.interval()); 2]);
        }
        Some(())
    }
}

/// The list, queue or executable graph that holds commands, as an engine sees it.
pub struct Origin {
    pub in_order: bool,
    handle: OnceLock<usize>,
    /// Rises with each reset or mutation, up to `DESTROYED`.
    revision: AtomicU64,
}

impl Origin {
    const DESTROYED: u64 = u64::MAX;

    pub fn new(in_order: bool) -> Arc<Self> {
        Arc::new(Self { in_order, handle: OnceLock::new(), revision: AtomicU64::new(0) })
    }

    /// Called as soon as the object that contains this has an address.
    pub fn set_handle(&self, address: usize) {
        self.handle.get_or_init(|| address);
    }

    pub fn handle(&self) -> usize {
        self.handle.get().copied().unwrap_or_default()
    }

    pub fn mark_changed(&self) {
        self.revision.fetch_add(1, Relaxed);
    }

    pub fn mark_destroyed(&self) {
        self.revision.store(Self::DESTROYED, Relaxed);
    }
}

/// An origin as it was when its commands were submitted.
#[derive(Clone)]
pub struct Source {
    pub origin: Arc<Origin>,
    revision: u64,
}

impl Source {
    pub fn now(origin: &Arc<Origin>) -> Self {
        Self { origin: Arc::clone(origin), revision: origin.revision.load(Relaxed) }
    }

    pub fn report_if_stale(&self) {
        let (rule, fate) = match self.origin.revision.load(Relaxed) {
            revision if revision == self.revision => return,
            Origin::DESTROYED => (Rule::DestroyedObject, "destroyed"),
            _ => (Rule::ChangedList, "reset or mutated"),
        };
        let handle = self.origin.handle();
        rule.broken(format_args!("a command runs after its list or queue {handle:#x} was {fate}"));
    }
}

/// One execution of a list or graph.
#[derive(Clone)]
pub struct Run {
    pub source: Source,
    pub commands: Arc<Vec<Command>>,
}

impl Run {
    fn has_counter_based_events(&self) -> bool {
        self.commands.iter().any(Command::has_counter_based_events)
    }

    /// Other runs share the recording, so it is copied only if there is something to bind.
    fn bind_counter_based_events(&mut self) {
        if self.has_counter_based_events() {
            Arc::make_mut(&mut self.commands)
                .iter_mut()
                .for_each(Command::bind_counter_based_events);
        }
    }
}
