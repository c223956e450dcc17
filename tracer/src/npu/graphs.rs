//! A graph's life: creation, initialisation and destruction.

use std::ffi::{c_char, c_void};
use std::sync::atomic::Ordering::Relaxed;

use xputrace_format::LabelId;
use xputrace_format::note::{Category, Note};
use xputrace_format::npu::{self, Initialization, Layers, Origin};
use ze_sys::npu::{FORMAT_BLOB, GraphDesc, GraphDesc2};

use super::{IS_USED, State, describe, layers, with_state};
use crate::guard::guarded;
use crate::level_zero::succeeded;
use crate::os::clock;
use crate::os::memory::read_checked;
use crate::recorder::record_note;
use crate::{Dispatch, Handle, capture};

#[derive(Clone)]
pub(super) struct Graph {
    pub name: String,
    pub label: LabelId,
    /// Our own build of it, with profiling, which runs in its place.
    pub twin: Option<Handle>,
    /// Cleared once the graph has had a call that its twin has not.
    pub is_twin_current: bool,
    /// The levels of profiling data that the driver has failed to decode, as bits.
    pub unreadable_levels: u32,
}

/// The two versions of a graph's descriptor.
#[derive(Clone, Copy)]
pub enum Desc {
    First(*const c_void),
    Second(*const c_void),
}

impl Desc {
    /// The first version gets flags of zero.
    fn read(self) -> Option<GraphDesc2> {
        let (address, size) = match self {
            Self::First(address) => (address, size_of::<GraphDesc>()),
            Self::Second(address) => (address, size_of::<GraphDesc2>()),
        };
        let mut bytes = [0; size_of::<GraphDesc2>()];
        // SAFETY: any bytes are a descriptor.
        read_checked(address as usize, &mut bytes[..size])
            .then(|| unsafe { std::mem::transmute::<[u8; 56], GraphDesc2>(bytes) })
    }
}

pub unsafe fn create(
    next: &'static Dispatch,
    context: Handle,
    device: Handle,
    desc: Desc,
    graph: *mut Handle,
    log: *mut Handle,
    call: impl FnOnce() -> u64,
) -> u64 {
    let Some(desc) = guarded(|| desc.read()).flatten() else { return call() };
    let build_flags =
        guarded(|| describe::text_at(desc.first.build_flags as usize)).unwrap_or_default();
    // The twin comes first, because each creation replaces the log that the program may ask for.
    // SAFETY: these are the arguments that the program is about to give the driver.
    let twin = guarded(|| unsafe { layers::build_twin(next, context, device, desc, &build_flags) });
    let twin = twin.unwrap_or(Err(Layers::Refused));
    let stored_log = || capture::read_integer(log as u64, size_of::<Handle>());
    let stale_log = guarded(stored_log).flatten();
    let (start, result, end) = (clock::now(), call(), clock::now());
    guarded(|| {
        let hash = describe::hash(desc.first.input as usize, desc.first.input_size);
        let mut note = npu::Graph {
            start,
            end,
            result: result as u32,
            origin: if desc.first.format == FORMAT_BLOB { Origin::Blob } else { Origin::Model },
            flags: desc.flags,
            build_flags,
            bytes: desc.first.input_size as u64,
            hash: hash.map(|(hash, _)| format!("{hash:016x}")),
            is_hash_sampled: hash.is_some_and(|(_, is_sampled)| is_sampled),
            ..Default::default()
        };
        // SAFETY: after success the handles are valid. A failed call may have refused any of them,
        // but a log that it has stored is valid, and with no graph a driver gives its last log.
        unsafe {
            if succeeded(result) {
                note.compiler_version = describe::compiler_version(next, device);
                let identity = hash.map(|(hash, _)| describe::identity(hash, &note));
                add(next, *graph, twin, identity, &mut note);
            } else {
                twin.iter().for_each(|&twin| _ = next.zeGraphDestroy(twin));
                let log = stored_log().filter(|&log| log != 0 && Some(log) != stale_log);
                let get = |size, text: *mut c_char| match log {
                    Some(log) => {
                        next.zeGraphBuildLogGetString2(Handle(log as usize), size, text.cast())
                    }
                    None => next.zeGraphBuildLogGetString(Handle::NULL, size, text.cast()),
                };
                note.build_log = describe::log(get).unwrap_or_default();
            }
        }
        record_note(&Note::Graph(note));
    });
    result
}

/// # Safety
/// `graph` is valid. If it is from a model, this thread has just made it.
unsafe fn add(
    next: &Dispatch,
    graph: Handle,
    mut twin: Result<Handle, Layers>,
    identity: Option<u64>,
    note: &mut npu::Graph,
) {
    // SAFETY: the caller vouches for the graph, and the twin is ours.
    unsafe {
        if note.origin == Origin::Model {
            note.origin = describe::origin(next, graph);
        }
        note.arguments = describe::arguments(next, graph);
        if let Some(unlike) =
            twin.ok().filter(|&twin| describe::arguments(next, twin) != note.arguments)
        {
            next.zeGraphDestroy(unlike);
            twin = Err(Layers::Refused);
        }
    }
    note.layers = twin.err().unwrap_or(Layers::ByTracer);
    with_state(|state, timing| {
        IS_USED.store(true, Relaxed);
        note.name = state.names.give(&note.arguments, identity);
        note.label = timing.label(Category::Inference, note.name.as_bytes());
        state.graphs.insert(
            graph,
            Graph {
                name: note.name.clone(),
                label: note.label,
                twin: twin.ok(),
                is_twin_current: true,
                unreadable_levels: 0,
            },
        )
    });
    note.argument_count = note.arguments.len() as u32;
    note.arguments.truncate(describe::MAX_ARGUMENTS);
}

/// A newer driver may have a way to make graphs that we do not know. One is met at its first use.
///
/// # Safety
/// The driver is about to be given `graph`.
pub(super) unsafe fn adopt_if_unseen(next: &Dispatch, graph: Handle) {
    let is_unseen = |state: &State| state.has_newer_driver && !state.graphs.contains_key(&graph);
    if graph != Handle::NULL && with_state(|state, _| Some(is_unseen(state))) == Some(true) {
        guarded(|| {
            let now = clock::now();
            let mut note =
                npu::Graph { start: now, end: now, origin: Origin::Unseen, ..Default::default() };
            // With no hash of its input, only its handle tells it from others like it.
            // SAFETY: the caller vouches for the graph.
            unsafe { add(next, graph, Err(Layers::NotAsked), Some(graph.0 as u64), &mut note) };
            record_note(&Note::Graph(note));
        });
    }
}

pub fn initialize(graph: Handle, call: impl Fn(u64) -> u64) -> u64 {
    let result = note_initialization(graph, || call(graph.0 as u64));
    if succeeded(result) {
        layers::repeat_for_twin(graph, call);
    }
    result
}

pub(super) fn note_initialization(graph: Handle, call: impl FnOnce() -> u64) -> u64 {
    let (start, result, end) = (clock::now(), call(), clock::now());
    if succeeded(result) {
        with_state(|state, _| {
            let label = state.graphs.get(&graph)?.label;
            record_note(&Note::GraphInitialized(Initialization { label, start, end }));
            Some(())
        });
    }
    result
}

pub fn destroy(graph: Handle, call: impl Fn(u64) -> u64) -> u64 {
    let twin = with_state(|state, timing| {
        state.forget_profiles(timing, |profile| profile.graph == graph);
        state.graphs.remove(&graph)?.twin
    });
    twin.map(|twin| call(twin.0 as u64));
    call(graph.0 as u64)
}
