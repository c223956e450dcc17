//! A graph's life: creation, initialisation and destruction.

use std::ffi::{c_char, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use xputrace_format::LabelId;
use xputrace_format::note::{Category, Note};
use xputrace_format::npu::{self, Initialization, Layers, Origin};
use ze_sys::npu::{FORMAT_BLOB, GraphDesc, GraphDesc2};

use super::twins::{self, Twin};
use super::{IS_USED, State, describe, layers, with_state};
use crate::guard::guarded;
use crate::os::clock;
use crate::os::memory::read_checked;
use crate::recorder::record_note;
use crate::ze::succeeded;
use crate::{Dispatch, Handle, capture};

pub(super) struct Graph {
    /// Null if its creation was not seen.
    pub context: Handle,
    pub name: String,
    pub label: LabelId,
    /// Our own build of it, with profiling, which runs in its place.
    pub twin: Option<Arc<Twin>>,
    /// It has been appended, so a list may hold its twin.
    pub is_listed: bool,
    /// Cleared once the graph has had a call that its twin has not.
    pub is_twin_current: bool,
    pub profile_sizes: Arc<layers::Sizes>,
}

pub(crate) fn label(graph: Handle) -> Option<LabelId> {
    with_state(|state, _| Some(state.graphs.get(&graph)?.label))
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
    call: impl Fn() -> u64,
) -> u64 {
    twins::forget_log();
    let Some(desc) = guarded(|| desc.read()).flatten() else { return call() };
    let build_flags =
        guarded(|| describe::text_at(desc.first.build_flags as usize)).unwrap_or_default();
    let stored_log = || capture::read_integer(log as u64, size_of::<Handle>());
    let stale_log = guarded(stored_log).flatten();
    let (start, result, end) = (clock::now(), twins::making_room(call), clock::now());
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
                if note.origin == Origin::Model {
                    note.origin = describe::origin(next, *graph);
                }
                let twin = twins::build(next, [context, device, *graph], desc, &note.build_flags);
                add(next, [context, *graph], twin, identity, &mut note);
            } else {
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
/// `graph` is valid.
unsafe fn add(
    next: &Dispatch,
    [context, graph]: [Handle; 2],
    twin: Result<Twin, Layers>,
    identity: Option<u64>,
    note: &mut npu::Graph,
) {
    // SAFETY: the caller vouches for it.
    note.arguments = unsafe { describe::arguments(next, graph) };
    note.layers = twin.as_ref().err().copied().unwrap_or(Layers::ByTracer);
    with_state(|state, timing| {
        IS_USED.store(true, Relaxed);
        note.name = state.names.give(&note.arguments, identity);
        note.label = timing.label(Category::Inference, note.name.as_bytes());
        state.graphs.insert(
            graph,
            Graph {
                name: note.name.clone(),
                label: note.label,
                context,
                twin: twin.ok().map(Arc::new),
                is_listed: false,
                is_twin_current: true,
                profile_sizes: Arc::default(),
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
            unsafe {
                add(
                    next,
                    [Handle::NULL, graph],
                    Err(Layers::NotAsked),
                    Some(graph.0 as u64),
                    &mut note,
                )
            };
            record_note(&Note::Graph(note));
        });
    }
}

pub fn initialize(graph: Handle, call: impl Fn(u64) -> u64) -> u64 {
    let result = note_initialization(graph, || twins::making_room(|| call(graph.0 as u64)));
    if succeeded(result) {
        twins::repeat(graph, call);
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

pub fn destroying(graph: Handle) {
    with_state(|state, _| {
        state.forget_profiles(graph);
        state.graphs.remove(&graph).map(drop)
    });
}
