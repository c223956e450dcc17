//! The times of layers and tasks, which only a graph that was compiled for profiling gives.
//!
//! The driver parses the whole blob for each request, so [`Readings`] are made once the NPU's lock
//! has been released, and hold up only the calls that need the same query.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Instant;

use xputrace_format::note::Category;
use xputrace_format::npu::{Part, PartKind};
use xputrace_format::{Command, DeviceRecord};
use ze_sys::npu::*;

use super::{State, with_state};
use crate::arrays::text;
use crate::recorder::record_device;
use crate::session::Session;
use crate::sync::Lock;
use crate::timing::Timing;
use crate::ze::{make, ok};
use crate::{Dispatch, Handle, note_problem};

/// Where an appended graph leaves its times.
#[derive(Clone, Copy)]
pub(super) struct Profile {
    pub next: &'static Dispatch,
    /// The program's, even if its twin runs.
    pub graph: Handle,
    pub query: Handle,
    /// Set if the query is ours.
    pub own_pool: Option<Handle>,
}

/// How many bytes a graph's layers and its tasks took the last time, or [`UNREADABLE`].
pub(super) type Sizes = [AtomicU32; 2];

const UNREADABLE: u32 = u32::MAX;

/// An inference that has ended, and whose parts are still in its query.
pub(super) struct Reading {
    pub profile: Profile,
    pub sizes: Arc<Sizes>,
    pub command: Command,
    /// It follows the parts in the trace.
    pub ending: DeviceRecord,
    /// No other run will use the profile.
    pub is_last: bool,
}

/// Whoever locks it first makes the reading, and the others wait for that.
type Shared = Lock<Option<Reading>>;

#[derive(Default)]
pub(super) struct Readings {
    /// Each with its graph, its query, and the objects whose waits cover its inference.
    open: Vec<(Weak<Shared>, [Handle; 5])>,
    /// What the holder of the NPU's lock has to see done, once it has released that.
    pub due: Vec<Arc<Shared>>,
}

impl Readings {
    pub fn add(&mut self, reading: Reading, [queue, fence, event]: [Handle; 3]) {
        let objects = [reading.profile.graph, reading.profile.query, queue, fence, event];
        let shared = Arc::new(Lock::new(Some(reading)));
        self.open.retain(|(other, _)| other.strong_count() > 0);
        self.open.push((Arc::downgrade(&shared), objects));
        self.due.push(shared);
    }

    fn concerning(&self, object: Handle) -> impl Iterator<Item = Arc<Shared>> {
        let found = self.open.iter().filter(move |(_, objects)| objects.contains(&object));
        found.filter_map(|(shared, _)| shared.upgrade())
    }

    /// Those that concern `object` are to be complete when this hook returns.
    pub fn make_due(&mut self, object: Handle) {
        self.due.extend(Vec::from_iter(self.concerning(object)));
    }

    /// For an object that is about to go.
    pub fn complete_now(&self, object: Handle) {
        complete(self.concerning(object));
    }
}

#[cold]
pub(super) fn complete(readings: impl IntoIterator<Item = Arc<Shared>>) {
    for shared in readings {
        let mut held = shared.lock();
        if let Some((reading, session)) = held.take().zip(Session::existing()) {
            reading.record_parts(&session.timing);
            record_device(&reading.ending);
            if reading.is_last {
                reading.profile.release();
            }
        }
    }
}

pub fn destroying_query(query: Handle) {
    with_state(|state, _| {
        state.forget_profiles(query);
        Some(())
    });
}

impl Profile {
    /// # Safety
    /// `twin` is valid.
    pub unsafe fn own(next: &'static Dispatch, graph: Handle, twin: Handle) -> Option<Self> {
        // SAFETY: the caller vouches for the twin, and the pool is valid once made.
        unsafe {
            let pool = make(|pool| next.zeGraphProfilingPoolCreate(twin, 1, pool))?;
            let query = make(|query| next.zeGraphProfilingQueryCreate(pool, 0, query));
            if query.is_none() {
                next.zeGraphProfilingPoolDestroy(pool);
            }
            Some(Self { next, graph, query: query?, own_pool: Some(pool) })
        }
    }

    /// To be called once, before its graph is destroyed.
    pub fn release(self) {
        if let Some(pool) = self.own_pool {
            // SAFETY: both are ours, and their graph is still there.
            unsafe {
                self.next.zeGraphProfilingQueryDestroy(self.query);
                self.next.zeGraphProfilingPoolDestroy(pool);
            }
        }
    }

    /// A failure is not repeated: each adds to a log that the driver keeps, and shows the program.
    fn read<T: Clone + Default>(self, level: u32, last_size: &AtomicU32) -> Option<Vec<T>> {
        let expected = Some(last_size.load(Relaxed)).filter(|&size| size != UNREADABLE)?;
        let records = self.decode::<T>(level, expected as usize / size_of::<T>());
        last_size
            .store(records.as_deref().map_or(UNREADABLE, |all| size_of_val(all) as u32), Relaxed);
        if records.is_none() {
            note_problem("some layer times are missing, because the NPU driver cannot decode them");
        }
        records
    }

    fn decode<T: Clone + Default>(self, level: u32, expected: usize) -> Option<Vec<T>> {
        // Without room, it only counts.
        let get = |room: usize| {
            let mut records = vec![T::default(); room];
            let mut size = u32::try_from(size_of_val(&records[..])).ok()?;
            let data = if room == 0 { std::ptr::null_mut() } else { records.as_mut_ptr().cast() };
            // SAFETY: a query is read before it goes, and the buffer has `size` bytes.
            ok(unsafe {
                self.next.zeGraphProfilingQueryGetData(self.query, level, &mut size, data)
            })?;
            // Any other size shows records of a layout that we do not know.
            (size as usize).is_multiple_of(size_of::<T>()).then_some(())?;
            let count = size as usize / size_of::<T>();
            records.truncate(count);
            Some((count, records))
        };
        // A spare record shows that there are no more than last time, which saves the counting.
        let guess = (expected > 0).then(|| get(expected + 1)).flatten();
        let guess = guess.filter(|&(count, _)| count <= expected);
        Some(guess.or_else(|| get(get(0)?.0))?.1)
    }
}

impl Reading {
    /// Records the parts of an inference that has ended, and what reading them cost.
    fn record_parts(&self, timing: &Timing) {
        let (began, command) = (Instant::now(), self.command);
        let layers = self.profile.read::<Layer>(PROFILE_LAYERS, &self.sizes[0]);
        let tasks = self.profile.read::<Task>(PROFILE_TASKS, &self.sizes[1]);
        let label = |name: &[_]| timing.label(Category::Other, text(name).as_bytes());
        let blank = Part { queue: command.queue, sequence: command.sequence, ..Part::default() };
        let layers = layers.iter().flatten().filter(|layer| layer.status == LAYER_EXECUTED);
        let mut parts = Vec::from_iter(layers.map(|layer| Part {
            kind: PartKind::Layer,
            name: label(&layer.name),
            operation: label(&layer.kind),
            offset_ns: layer.start_ns,
            duration_ns: layer.duration_ns,
            engine_ns: [layer.dpu_ns, layer.dma_ns, layer.software_ns],
            ..blank
        }));
        parts.extend(tasks.iter().flatten().map(|task| Part {
            kind: match task.engine {
                ENGINE_DPU => PartKind::Dpu,
                ENGINE_DMA => PartKind::Dma,
                ENGINE_SOFTWARE => PartKind::Software,
                _ => PartKind::OtherTask,
            },
            name: label(&task.name),
            operation: label(&task.kind),
            offset_ns: task.start_ns,
            duration_ns: task.duration_ns,
            ..blank
        }));
        // The driver does not say what its times count from.
        let first =
            parts.iter().filter(|part| part.duration_ns > 0).map(|part| part.offset_ns).min();
        for part in parts {
            let offset_ns = part.offset_ns.saturating_sub(first.unwrap_or(0));
            record_device(&DeviceRecord::Part(Part { offset_ns, ..part }));
        }
        let duration_ns = began.elapsed().as_nanos() as u64;
        record_device(&DeviceRecord::Part(Part { kind: PartKind::Reading, duration_ns, ..blank }));
    }
}

impl State {
    /// Reads what has finished, for the last time before a graph or a query goes.
    pub(super) fn forget_profiles(&mut self, going: Handle) {
        self.collect();
        self.runs.readings.complete_now(going);
        let is_going = |profile: &mut Profile| [profile.graph, profile.query].contains(&going);
        for site in self.runs.sites.values_mut() {
            if let Some(profile) = site.profile.take_if(is_going) {
                profile.release();
            }
        }
    }
}
