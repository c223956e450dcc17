//! Record and replay: capturing the appends to immediate lists into a graph.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ze_sys::*;

use crate::command::{Command, Operation, Origin};
use crate::device::Group;
use crate::event::{Event, EventUse};
use crate::ffi::{Address, Callback, Kind, Object, Ref, Status, require};
use crate::list::List;
use crate::lock;

static CAPTURING: Mutex<Vec<Ref<Graph>>> = Mutex::new(Vec::new());
/// Whether `CAPTURING` has entries, so that other appends take no lock.
static ANY_CAPTURING: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Graph {
    capture: Mutex<Capture>,
    pub destruction_callbacks: Mutex<Vec<(Callback, Address)>>,
}

#[derive(Default)]
struct Capture {
    /// The primary list, then those that forked from it.
    lists: Vec<Ref<List>>,
    /// In the order of the appends, each with the address of its list.
    commands: Vec<(usize, Command)>,
    is_complete: bool,
}

impl Kind for Graph {
    type Opaque = _ze_graph_handle_t;
    const NAME: &str = "graph";
}

pub struct ExecutableGraph {
    pub graph: Ref<Graph>,
    pub group: Group,
    pub origin: Arc<Origin>,
    pub commands: Arc<Vec<Command>>,
}

impl Kind for ExecutableGraph {
    type Opaque = _ze_executable_graph_handle_t;
    const NAME: &str = "executable graph";
}

#[inline]
fn find_capture(matches: impl Fn(&Capture) -> bool) -> Option<Ref<Graph>> {
    if !ANY_CAPTURING.load(Relaxed) {
        return None;
    }
    lock(&CAPTURING).iter().find(|graph| matches(&lock(&graph.capture))).cloned()
}

/// The graph that the list is being captured into.
#[inline]
pub fn capture_of(list: &Object<List>) -> Option<Ref<Graph>> {
    find_capture(|capture| capture.lists.iter().any(|member| member.is(list)))
}

/// The graph in capture that has a command which signals the event.
pub fn capture_signalling(event: &Object<Event>) -> Option<Ref<Graph>> {
    find_capture(|capture| {
        let mut signals =
            capture.commands.iter().filter_map(|(_, command)| command.signal.as_ref());
        signals.any(|signal| signal.event.is(event))
    })
}

/// The graph that takes an append. Waiting for a captured command's event forks its graph.
#[inline]
pub fn capture_for_append(list: &Object<List>, waits: &[EventUse]) -> Status<Option<Ref<Graph>>> {
    let mut graph = capture_of(list);
    for awaited in waits.iter().filter_map(|wait| capture_signalling(&wait.event)) {
        let is_same = graph.get_or_insert_with(|| awaited.clone()).is(&awaited);
        require(is_same, ZE_RESULT_ERROR_GRAPH_CAPTURE_MERGE_ATTEMPT)?;
    }
    Ok(graph)
}

impl Object<Graph> {
    pub fn begin_capture(&self, list: &Object<List>) -> Status {
        let is_asynchronous = list.engine().is_ok_and(|engine| !engine.settings.is_synchronous());
        require(is_asynchronous, ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE)?;
        require(capture_of(list).is_none(), ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        let mut capturing = lock(&CAPTURING);
        let mut capture = lock(&self.capture);
        require(capture.lists.is_empty(), ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        capture.lists.push(list.share());
        capturing.push(self.share());
        ANY_CAPTURING.store(true, Relaxed);
        Ok(())
    }

    pub fn record(&self, list: &Object<List>, command: Command) {
        let mut capture = lock(&self.capture);
        if !capture.lists.iter().any(|member| member.is(list)) {
            capture.lists.push(list.share());
        }
        capture.commands.push((list.address(), command));
    }

    pub fn end_capture(&self) -> Status {
        self.stop_capturing();
        let mut capture = lock(&self.capture);
        capture.is_complete = capture.forks_are_joined();
        require(capture.is_complete, ZE_RESULT_ERROR_GRAPH_UNJOINED_FORKS)
    }

    pub fn stop_capturing(&self) {
        let mut capturing = lock(&CAPTURING);
        capturing.retain(|graph| !graph.is(self));
        ANY_CAPTURING.store(!capturing.is_empty(), Relaxed);
    }

    pub fn primary_list(&self) -> Option<Ref<List>> {
        lock(&self.capture).lists.first().cloned()
    }

    pub fn is_empty(&self) -> Status<bool> {
        let capture = lock(&self.capture);
        require(capture.forks_are_joined(), ZE_RESULT_ERROR_INVALID_GRAPH)?;
        Ok(capture.commands.is_empty())
    }

    /// The order of capture satisfies every dependency, so the result runs in order on one engine.
    pub fn instantiate(&self) -> Status<Ref<ExecutableGraph>> {
        let capture = lock(&self.capture);
        require(capture.is_complete, ZE_RESULT_ERROR_INVALID_GRAPH)?;
        let executable = ExecutableGraph {
            graph: self.share(),
            group: capture.lists[0].group,
            origin: Origin::new(true),
            commands: Arc::new(
                capture.commands.iter().map(|(_, command)| command.clone()).collect(),
            ),
        };
        let executable = Object::new(Some(self.share()), executable);
        executable.origin.set_handle(executable.address());
        Ok(executable)
    }
}

impl Capture {
    /// Whether the primary list waits, directly or not, for all work. Walking backwards, a fork is
    /// joined from the point where it signals an event that a joined list waits for.
    fn forks_are_joined(&self) -> bool {
        let mut joined: HashSet<_> = self.lists.iter().take(1).map(|list| list.address()).collect();
        let mut awaited = HashSet::new();
        for (list, command) in self.commands.iter().rev() {
            if command.signal.as_ref().is_some_and(|signal| awaited.remove(&signal.event.address()))
            {
                joined.insert(*list);
            }
            if joined.contains(list) {
                awaited.extend(command.waits.iter().map(|wait| wait.event.address()));
            } else if !matches!(command.operation, Operation::Signal | Operation::Wait) {
                return false;
            }
        }
        true
    }
}
