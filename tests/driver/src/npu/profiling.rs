//! The profiling extension: times of layers and tasks.

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ze_sys::npu::*;
use ze_sys::*;

use super::graph::{Graph, give_text};
use super::loader::unwrapped;
use crate::device::Device;
use crate::ffi::*;

pub struct Pool {
    graph: Ref<Graph>,
    count: u32,
}

impl Kind for Pool {
    type Opaque = c_void;
    const NAME: &str = "profiling pool";
}

pub struct Query {
    pub graph: Ref<Graph>,
    runs: AtomicU32,
}

impl Kind for Query {
    type Opaque = c_void;
    const NAME: &str = "profiling query";
}

impl Query {
    pub fn count_run(&self) {
        self.runs.fetch_add(1, Relaxed);
    }

    /// Times are zero until the graph has run.
    fn profile(&self) -> (Vec<Layer>, Vec<Task>) {
        let has_run = u64::from(self.runs.load(Relaxed) > 0);
        let (mut layers, mut tasks, mut now) = (Vec::new(), Vec::new(), 0);
        for (id, step) in (0..).zip(&self.graph.model.steps) {
            let (name, kind) = (c_array(&step.name), c_array(&step.kind));
            let mut layer = Layer {
                name,
                kind,
                id,
                status: LAYER_EXECUTED,
                start_ns: now,
                ..Default::default()
            };
            for &(engine, ns) in &step.tasks {
                let duration_ns = ns * has_run;
                *match engine {
                    ENGINE_DPU => &mut layer.dpu_ns,
                    ENGINE_SOFTWARE => &mut layer.software_ns,
                    _ => &mut layer.dma_ns,
                } += duration_ns;
                tasks.push(Task {
                    name,
                    kind,
                    engine,
                    start_ns: now,
                    duration_ns,
                    id: tasks.len() as u32,
                    layer_id: id,
                    ..Default::default()
                });
                now += duration_ns;
            }
            layers.push(Layer { duration_ns: now - layer.start_ns, ..layer });
        }
        (layers, tasks)
    }
}

/// `size` is in bytes.
fn give<T: Copy>(records: &[T], size: &Out<u32>, data: Address) -> Status {
    let mut count = size.get()? as usize / size_of::<T>();
    // SAFETY: the count is this function's own, and the call's buffer has room for that many.
    unsafe { Out::field(data.0 as *mut T).list(&Out::field(&raw mut count), records)? };
    size.set((count * size_of::<T>()) as u32)
}

entry_points!(
    fn zeGraphProfilingPoolCreate(
        graph: Handle<Graph>,
        count: u32,
        pool: Out<Handle<Pool>>,
    ) -> Status {
        let graph = graph.get()?;
        require(graph.model.is_profiled, ZE_RESULT_ERROR_NOT_AVAILABLE)?;
        require(count > 0, ZE_RESULT_ERROR_INVALID_SIZE)?;
        pool.set_with(|| Ok(Handle::create(graph, Pool { graph: graph.share(), count })))
    }

    fn zeGraphProfilingPoolDestroy(pool: Handle<Pool>) -> Status {
        pool.destroy().map(drop)
    }

    fn zeGraphProfilingQueryCreate(
        pool: Handle<Pool>,
        index: u32,
        query: Out<Handle<Query>>,
    ) -> Status {
        let pool = pool.get()?;
        require(index < pool.count, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        query.set_with(|| {
            Ok(Handle::create(pool, Query { graph: pool.graph.clone(), runs: 0.into() }))
        })
    }

    fn zeGraphProfilingQueryDestroy(query: Handle<Query>) -> Status {
        query.destroy().map(drop)
    }

    fn zeGraphProfilingQueryGetData(
        query: Handle<Query>,
        kind: u32,
        size: Out<u32>,
        data: Address,
    ) -> Status {
        let query = query.get()?;
        match kind {
            PROFILE_LAYERS => give(&query.profile().0, &size, data),
            PROFILE_TASKS => give(&query.profile().1, &size, data),
            PROFILE_RAW => give(&query.runs.load(Relaxed).to_le_bytes(), &size, data),
            _ => Err(ZE_RESULT_ERROR_INVALID_ARGUMENT),
        }
    }

    fn zeDeviceGetProfilingDataProperties(
        device: Handle<Device>,
        out: Out<ProfilingProperties>,
    ) -> Status {
        unwrapped(device).get()?;
        out.describe(ProfilingProperties { extension_version: version(0), ..Default::default() })
    }

    fn zeGraphProfilingLogGetString(
        _query: Handle<Query>,
        size: Out<u32>,
        text: Out<c_char>,
    ) -> Status {
        give_text("", &size, &text)
    }
);
