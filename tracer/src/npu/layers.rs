//! The times of layers and tasks, which only a graph that was compiled for profiling gives.
//!
//! With `--npu-layers` we compile such a twin of the program's graph, outside the driver's cache,
//! and run it in the graph's place. The program never gets its handle, and so never its blob.

use std::time::Instant;

use xputrace_format::note::Category;
use xputrace_format::npu::{Layers, Part, PartKind};
use xputrace_format::{Command, DeviceRecord};
use ze_sys::npu::*;
use ze_sys::{ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, ZE_RESULT_SUCCESS};

use super::describe::text;
use super::{State, with_state};
use crate::level_zero::{make, ok, succeeded};
use crate::recorder::record_device;
use crate::timing::Timing;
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

#[inline]
pub(super) fn are_wanted() -> bool {
    crate::settings().npu_layers
}

/// The error says why there is no twin.
///
/// # Safety
/// The driver must be able to take these arguments, if only to refuse them.
pub(super) unsafe fn build_twin(
    next: &'static Dispatch,
    context: Handle,
    device: Handle,
    mut desc: GraphDesc2,
    build_flags: &str,
) -> Result<Handle, Layers> {
    if desc.flags & CREATE_WITH_PROFILING != 0 || build_flags.contains("PERF_COUNT=\"YES\"") {
        return Err(Layers::ByProgram);
    } else if !are_wanted() || with_state(|_, _| Some(())).is_none() {
        return Err(Layers::NotAsked);
    } else if desc.first.format == FORMAT_BLOB {
        return Err(Layers::Precompiled);
    }
    desc.first.head.stype = stype::GRAPH_DESC_2;
    desc.flags |= CREATE_WITH_PROFILING | CREATE_WITHOUT_CACHE;
    // SAFETY: the caller vouches for the arguments, and the twin is valid once made.
    unsafe {
        let mut twin = Handle::NULL;
        match next.zeGraphCreate2(context, device, (&raw const desc).cast(), &mut twin) {
            ZE_RESULT_SUCCESS => {}
            ZE_RESULT_ERROR_UNSUPPORTED_FEATURE => return Err(Layers::OldDriver),
            _ => return Err(Layers::Refused),
        }
        match Profile::own(next, Handle::NULL, twin) {
            Some(trial) => trial.release(),
            None => {
                next.zeGraphDestroy(twin);
                return Err(Layers::Refused);
            }
        }
        Ok(twin)
    }
}

#[inline]
pub fn also_for_twin(graph: Handle, call: impl Fn(u64) -> u64) -> u64 {
    let result = call(graph.0 as u64);
    if are_wanted() && succeeded(result) {
        repeat_for_twin(graph, call);
    }
    result
}

pub(super) fn repeat_for_twin(graph: Handle, call: impl Fn(u64) -> u64) {
    let twin = with_state(|state, _| state.graphs.get(&graph)?.twin);
    if twin.is_some_and(|twin| !succeeded(call(twin.0 as u64))) {
        with_state(|state, _| state.stop_using_twin(graph));
    }
}

pub fn destroying_query(query: Handle) {
    with_state(|state, timing| {
        state.forget_profiles(timing, |profile| profile.query == query);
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

    fn read<T: Clone + Default>(self, kind: u32) -> Option<Vec<T>> {
        let get = |size, data| {
            // SAFETY: a profile is forgotten before its query goes, and the buffer has `size` bytes.
            ok(unsafe { self.next.zeGraphProfilingQueryGetData(self.query, kind, size, data) })
        };
        let mut size = 0;
        get(&mut size, std::ptr::null_mut())?;
        // Any other size shows records of a layout that we do not know.
        (size as usize).is_multiple_of(size_of::<T>()).then_some(())?;
        let mut records = vec![T::default(); size as usize / size_of::<T>()];
        if size > 0 {
            get(&mut size, records.as_mut_ptr().cast())?;
        }
        records.truncate(size as usize / size_of::<T>());
        Some(records)
    }
}

impl State {
    /// Later appends run the graph itself.
    pub(super) fn stop_using_twin(&mut self, graph: Handle) -> Option<()> {
        self.graphs.get_mut(&graph).map(|graph| graph.is_twin_current = false)
    }

    /// A failure is not repeated: each adds to a log that the driver keeps, and shows the program.
    fn read_level<T: Clone + Default>(&mut self, profile: Profile, level: u32) -> Option<Vec<T>> {
        let graph = self
            .graphs
            .get_mut(&profile.graph)
            .filter(|graph| graph.unreadable_levels & level == 0)?;
        let records = profile.read(level);
        if records.is_none() {
            graph.unreadable_levels |= level;
            if !std::mem::replace(&mut self.has_noted_unreadable_layers, true) {
                note_problem(
                    "some layer times are missing, because the NPU driver cannot decode them",
                );
            }
        }
        records
    }

    /// Records the parts of an inference that has ended, and what reading them cost.
    pub(super) fn record_parts(&mut self, timing: &Timing, profile: Profile, command: Command) {
        let began = Instant::now();
        let layers = self.read_level::<Layer>(profile, PROFILE_LAYERS);
        let tasks = self.read_level::<Task>(profile, PROFILE_TASKS);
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

    /// Reads what has finished, for the last time.
    pub(super) fn forget_profiles(&mut self, timing: &Timing, is_going: impl Fn(&Profile) -> bool) {
        self.collect(timing);
        for site in self.runs.sites.values_mut() {
            if let Some(profile) = site.profile.take_if(|profile| is_going(profile)) {
                profile.release();
            }
        }
    }
}
