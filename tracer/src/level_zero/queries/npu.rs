//! Where a query goes around an inference.

use xputrace_format::LabelId;
use xputrace_format::settings::Api;

use super::are_on;
use crate::level_zero::appends::bridge;
use crate::level_zero::lists::Traits;
use crate::level_zero::{State, with_state};
use crate::session::Session;
use crate::ze::succeeded;
use crate::{Handle, npu};

/// A regular list of an NPU. On an immediate one each append waits for the one before, so the end
/// of a query would block the caller.
fn graph_list(state: &State, list: Handle) -> Option<Traits> {
    state
        .lists
        .get(&list)
        .filter(|it| it.queue.is_none() && !it.traits.can_stamp)
        .map(|it| it.traits)
}

/// An NPU's mutable command has its index as its id, so its query has to begin before that is taken.
pub fn taking_id(list: Handle) {
    if are_on() {
        with_state(|state, _| {
            let traits = graph_list(state, list)?;
            state.recording(list)?.early_probe.is_none().then_some(())?;
            let probe = state.take_probe(traits, true)?;
            probe.begin(list, traits, (0, std::ptr::null()))?;
            let recording = state.recording(list)?;
            (recording.early_probe, recording.is_drained) = (Some(probe), true);
            Some(())
        });
    }
}

/// Ends a query that no graph has followed.
pub fn closing(list: Handle) {
    let take = |state: &mut State, _| {
        graph_list(state, list).zip(state.recording(list)?.early_probe.take())
    };
    if let Some((traits, probe)) = are_on().then(|| with_state(take)).flatten() {
        probe.end(list, traits, None);
    }
}

/// Around the append of an inference. `call` takes the event to signal.
pub fn inference(
    list: Handle,
    graph: Handle,
    event: Handle,
    waits: (u32, *const Handle),
    call: impl Fn(u64) -> u64,
) -> u64 {
    let begin = |state: &mut State, _| {
        let traits = graph_list(state, list)?;
        let recording = state.recording(list)?;
        let has_id = recording.next_id.take().is_some();
        // An early query is no use if another command or a wait lies within it.
        let is_alone = std::mem::take(&mut recording.is_drained) && waits.0 == 0;
        if let Some(probe) = recording.early_probe.take() {
            return Some((probe, traits, is_alone));
        }
        let probe = (!has_id).then(|| state.take_probe(traits, true))??;
        probe.begin(list, traits, waits).map(|()| (probe, traits, true))
    };
    let Some((probe, traits, is_alone)) = are_on().then(|| with_state(begin)).flatten() else {
        return call(event.0 as u64);
    };
    let result = call(0);
    let is_wanted = |&label: &LabelId| {
        Session::existing().is_some_and(|it| !it.timing.selector.is_never_timed(Api::Npu, label))
    };
    let label = npu::graphs::label(graph).filter(|_| is_alone && succeeded(result));
    probe.end(list, traits, label.filter(is_wanted));
    // The program's event comes last, since it may destroy the list as soon as that is set.
    match event.non_null().filter(|_| succeeded(result)) {
        Some(event) => {
            bridge(probe.next, list, Traits { is_in_order: true, ..traits }, event).into()
        }
        None => result,
    }
}
