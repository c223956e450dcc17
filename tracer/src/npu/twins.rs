//! With `--npu-layers` we compile a twin of the program's graph, for profiling and outside the
//! driver's cache, and run it in the graph's place. The program never gets its handle, and so never
//! its blob.

use std::cell::RefCell;
use std::ffi::c_char;
use std::sync::Arc;

use xputrace_format::npu::Layers;
use xputrace_format::settings::Api;
use ze_sys::npu::*;
use ze_sys::*;

use super::layers::Profile;
use super::{State, describe, with_state};
use crate::control::selection::may_time;
use crate::guard::guarded;
use crate::ze::succeeded;
use crate::{Dispatch, Handle, capture, note_problem};

pub(super) struct Twin {
    next: &'static Dispatch,
    pub handle: Handle,
}

impl Drop for Twin {
    fn drop(&mut self) {
        // SAFETY: it is ours, and is dropped before its context goes.
        unsafe { self.next.zeGraphDestroy(self.handle) };
    }
}

/// Intel's driver has one build log for each thread, which each creation replaces.
struct CoveredLog {
    own: Vec<c_char>,
    twins: Option<Vec<c_char>>,
}

thread_local!(static COVERED_LOG: RefCell<Option<CoveredLog>> = const { RefCell::new(None) });

#[inline]
pub(super) fn are_wanted() -> bool {
    crate::settings().npu_layers && may_time(Api::Npu)
}

/// The error says why there is no twin.
///
/// # Safety
/// This thread has just made `graph` of the other arguments.
pub(super) unsafe fn build(
    next: &'static Dispatch,
    [context, device, graph]: [Handle; 3],
    mut desc: GraphDesc2,
    build_flags: &str,
) -> Result<Twin, Layers> {
    if desc.flags & CREATE_WITH_PROFILING != 0 || build_flags.contains("PERF_COUNT=\"YES\"") {
        return Err(Layers::ByProgram);
    } else if !are_wanted() || with_state(|_, _| Some(())).is_none() {
        return Err(Layers::NotAsked);
    } else if desc.first.format == FORMAT_BLOB {
        return Err(Layers::Precompiled);
    }
    desc.first.head.stype = stype::GRAPH_DESC_2;
    desc.flags |= CREATE_WITH_PROFILING | CREATE_WITHOUT_CACHE;
    // SAFETY: the driver has accepted the arguments, and the twin is valid once made.
    unsafe {
        let (own, mut handle) = (last_log(next, graph), Handle::NULL);
        let result = next.zeGraphCreate2(context, device, (&raw const desc).cast(), &mut handle);
        let twins = last_log(next, graph);
        let covered = own.filter(|own| Some(own) != twins.as_ref());
        let _ =
            COVERED_LOG.try_with(|log| log.replace(covered.map(|own| CoveredLog { own, twins })));
        let twin = match result {
            ZE_RESULT_SUCCESS => Twin { next, handle },
            ZE_RESULT_ERROR_UNSUPPORTED_FEATURE => return Err(Layers::OldDriver),
            _ => return Err(Layers::Refused),
        };
        Profile::own(next, Handle::NULL, handle).ok_or(Layers::Refused)?.release();
        let is_alike = describe::arguments(next, handle) == describe::arguments(next, graph);
        is_alike.then_some(twin).ok_or(Layers::Refused)
    }
}

/// # Safety
/// `graph` is one that the driver takes.
unsafe fn last_log(next: &Dispatch, graph: Handle) -> Option<Vec<c_char>> {
    // SAFETY: the caller vouches for the graph, and the buffer has `size` bytes.
    describe::whole_log(|size, text| unsafe {
        next.zeGraphBuildLogGetString(graph, size, text.cast())
    })
}

/// For each of the program's creations.
pub(super) fn forget_log() {
    if are_wanted() {
        let _ = COVERED_LOG.try_with(RefCell::take);
    }
}

/// Gives the program the log of its own creation, where the driver now has that of the twin.
pub unsafe fn get_log(
    next: &Dispatch,
    graph: Handle,
    (size, text): (*mut u32, *mut c_char),
    call: impl FnOnce() -> u64,
) -> u64 {
    let room = are_wanted().then(|| guarded(|| capture::read_integer(size as u64, 4))?).flatten();
    let result = call();
    let restore = |room: usize, log: &RefCell<Option<CoveredLog>>| {
        // SAFETY: the driver has accepted the arguments, so the buffer has that much room.
        unsafe {
            let log = log.borrow();
            let own = &log.as_ref().filter(|log| log.twins == last_log(next, graph))?.own;
            let length = if room == 0 || text.is_null() { own.len() } else { own.len().min(room) };
            size.write_unaligned(length as u32);
            (room > 0 && !text.is_null()).then(|| text.copy_from(own.as_ptr(), length))
        }
    };
    if let Some(room) = room.filter(|_| succeeded(result)) {
        guarded(|| COVERED_LOG.try_with(|log| restore(room as usize, log)));
    }
    result
}

/// Makes a call of the program's that needs memory. If there is none, the twins that no list holds
/// give up theirs, and the call is made again.
pub(super) fn making_room(call: impl Fn() -> u64) -> u64 {
    let result = call();
    let lacks_memory = matches!(
        result as u32,
        ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY | ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY
    );
    let drop_unlisted = |state: &mut State, _| {
        let unlisted = state.graphs.values_mut().filter(|graph| !graph.is_listed);
        unlisted.filter_map(|graph| graph.twin.take()).map(drop).last()
    };
    if !lacks_memory || with_state(drop_unlisted).is_none() {
        return result;
    }
    note_problem("some layer times are missing, because the NPU needed the memory of our copies");
    call()
}

#[inline]
pub fn also_for_twin(graph: Handle, call: impl Fn(u64) -> u64) -> u64 {
    let result = call(graph.0 as u64);
    if are_wanted() && succeeded(result) {
        repeat(graph, call);
    }
    result
}

pub(super) fn repeat(graph: Handle, call: impl Fn(u64) -> u64) {
    let twin: Option<Arc<Twin>> = with_state(|state, _| state.graphs.get(&graph)?.twin.clone());
    if twin.is_some_and(|twin| !succeeded(call(twin.handle.0 as u64))) {
        with_state(|state, _| state.stop_using_twin(graph));
    }
}

impl State {
    /// Later appends run the graph itself.
    pub(super) fn stop_using_twin(&mut self, graph: Handle) -> Option<()> {
        self.graphs.get_mut(&graph).map(|graph| graph.is_twin_current = false)
    }
}
