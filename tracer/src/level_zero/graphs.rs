//! Record and replay: while a list is being captured, its appends go into a graph and do not run.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::chains::Via;
use super::lists::{self, Recording, Step};
use super::{State, with_state};
use crate::Handle;
use crate::calls::Context;
use crate::guard::is_broken;
use crate::ze::{make, succeeded};

#[derive(Default)]
pub(super) struct Graphs {
    /// By the list on which the capture began.
    captures: FxHashMap<Handle, Recording>,
    /// For each list that is being captured, the one on which its capture began.
    members: FxHashMap<Handle, Handle>,
    /// Recorded graphs and executable ones.
    steps: FxHashMap<Handle, Arc<Vec<Step>>>,
    /// Every event that a capture has signalled, which draws a list that waits for it into that capture.
    forks: FxHashMap<Handle, Handle>,
}

impl Graphs {
    #[inline]
    pub fn is_capturing(&self, list: Handle) -> bool {
        !self.members.is_empty() && self.members.contains_key(&list)
    }

    pub fn recording(&mut self, list: Handle) -> Option<&mut Recording> {
        self.captures.get_mut(self.members.get(&list)?)
    }

    /// Follows a capture from list to list, as the driver does. To be called before each append.
    #[inline]
    pub fn follow(&mut self, list: Handle, signal: Handle, waits: &[Handle]) {
        if self.captures.is_empty() {
            return;
        }
        if let Some(&origin) = waits.iter().find_map(|event| self.forks.get(event)) {
            self.members.entry(list).or_insert(origin);
        }
        if let Some((&origin, signal)) = self.members.get(&list).zip(signal.non_null()) {
            self.forks.insert(signal, origin);
        }
    }
}

pub fn capture_began(list: Handle) {
    with_state(|state, _| {
        state.graphs.captures.insert(list, Recording::default());
        state.graphs.members.insert(list, list)
    });
}

/// `graph` may be null if the capture went into a graph that the program made itself.
pub unsafe fn end_capture(
    context: Context,
    list: Handle,
    graph: *const Handle,
    call: impl FnOnce() -> u64,
) -> u64 {
    let is_capturing = with_state(|state, _| state.graphs.captures.get(&list).map(drop)).is_some();
    // SAFETY: the list is being captured, so it is valid.
    let ask = || make(|graph| unsafe { context.next.zeCommandListGetGraphExt(list, graph) });
    let known = (is_capturing && graph.is_null()).then(ask).flatten();
    let result = call();
    with_state(|state, _| {
        let graphs = &mut state.graphs;
        let recording = succeeded(result).then(|| graphs.captures.remove(&list))??;
        graphs.members.retain(|_, origin| *origin != list);
        graphs.forks.retain(|_, origin| *origin != list);
        // SAFETY: the call succeeded.
        graphs.steps.insert(unsafe { graph.as_ref() }.copied().or(known)?, recording.steps)
    });
    result
}

pub fn instantiated(graph: Handle, executable: Handle) {
    with_state(|state, _| {
        let steps = state.graphs.steps.get(&graph)?.clone();
        state.retain_events(&steps);
        state.graphs.steps.insert(executable, steps)
    });
}

pub fn destroying(graph: Handle) {
    with_state(|state, _| {
        state.graphs.steps.remove(&graph).map(|steps| state.release_events(&steps))
    });
}

pub fn append(
    context: Context,
    list: Handle,
    graph: Handle,
    event: Handle,
    call: impl FnOnce() -> u64,
) -> u64 {
    let mut submitted = with_state(|state, timing| {
        let steps = state.steps_of(graph, event)?;
        let known = state.lists.get_mut(&list).filter(|_| !state.graphs.is_capturing(list))?;
        known.recording.is_drained = false;
        let (queue, engine) = (known.queue?, known.saving_engine());
        let mut submission = state.begin(context, timing, queue)?;
        let save = state.enter(&mut submission, &steps, Via::Graph, engine);
        Some((submission, save))
    });
    if let Some((submission, save)) = &mut submitted {
        submission.deliver(save.take(), list);
        let result = call();
        submission.conclude(result);
        return result;
    }
    let result = call();
    let recorded = with_state(|state, _| {
        let steps = state.steps_of(graph, event).filter(|_| succeeded(result))?;
        let recording = state.recording(list)?;
        steps.iter().for_each(|&step| recording.add(step));
        (recording.is_drained, recording.has_waits, recording.script.is_partial) =
            (false, true, true);
        state.retain_events(&steps);
        Some(result)
    });
    recorded.unwrap_or_else(|| lists::after_unknown(result))
}

impl State {
    fn steps_of(&self, graph: Handle, event: Handle) -> Option<Vec<Step>> {
        let mut steps = self.graphs.steps.get(&graph).filter(|_| !is_broken())?.to_vec();
        steps.extend(self.has_stamps(event).then_some(Step::Signal(event)));
        Some(steps)
    }
}
