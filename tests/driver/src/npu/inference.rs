//! Graph commands: appending, changing and running them.

use std::sync::Arc;

use ze_sys::npu::*;
use ze_sys::*;

use super::graph::Graph;
use super::loader::unwrapped;
use super::profiling::Query;
use super::settings;
use crate::command::Operation;
use crate::event::{Event, EventUse};
use crate::ffi::*;
use crate::list::List;
use crate::lock;
use crate::memory::Pointer;
use crate::meter::Counts;
use crate::truth::Line;

const INVALID: ze_result_t = ZE_RESULT_ERROR_INVALID_ARGUMENT;

/// One run of a graph, or without `values` its initialisation.
#[derive(Clone)]
pub struct Inference {
    graph: Ref<Graph>,
    values: Option<Vec<Pointer>>,
    query: Option<Ref<Query>>,
}

impl Inference {
    pub fn kind(&self) -> &'static str {
        if self.values.is_some() { "inference" } else { "graph_initialize" }
    }

    pub fn least_ns(&self) -> u64 {
        self.values.as_ref().map_or(0, |_| self.graph.model.ns())
    }

    /// It reads each input once, and writes each output once.
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for argument in self.graph.model.arguments.iter().filter(|_| self.values.is_some()) {
            counts[3 + usize::from(argument.direction == ARGUMENT_OUTPUT)] +=
                argument.bytes() as u64;
        }
        counts
    }

    pub fn describe(&self, line: Line) -> Line {
        line.text("name", &self.graph.model.name).value("profiled", self.query.is_some())
    }

    /// Copies the first input to the first output, as far as both reach.
    pub fn run(&self) -> Option<()> {
        self.graph.report_if_destroyed("an inference");
        if let Some(query) = &self.query {
            query.report_if_destroyed("an inference");
            query.count_run();
        }
        let (arguments, values) = (&self.graph.model.arguments, self.values.as_ref()?);
        let output = arguments.iter().position(|argument| argument.direction == ARGUMENT_OUTPUT)?;
        let bytes = arguments[0].bytes().min(arguments[output].bytes());
        values[output].open(bytes)?.copy_from(0, &values[0].open(bytes)?, 0, bytes);
        Some(())
    }
}

fn append(
    list: Handle<List>,
    inference: Inference,
    signal: Handle<Event>,
    waits: &[Handle<Event>],
) -> Status {
    let waits = waits.iter().map(|&event| unwrapped(event).get().map(EventUse::observing));
    let operation = Operation::Inference(Box::new(inference));
    unwrapped(list).get()?.append(
        operation,
        unwrapped(signal).optional()?,
        waits.collect::<Status<_>>()?,
    )
}

/// An id is the index of whichever command comes next.
pub fn next_command_id(list: &Object<List>) -> Status<u64> {
    require(list.as_regular()?.is_mutable, INVALID)?;
    Ok(list.open_recording()?.commands.len() as u64)
}

/// The core's descriptor, under the `stype` that it had as part of the extension.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct OldArgumentDesc(ze_mutable_graph_argument_exp_desc_t);

impl Extension for OldArgumentDesc {
    const TYPE: ze_structure_type_t = stype::OLD_MUTABLE_ARGUMENT;
}

impl Extension for ze_mutable_graph_argument_exp_desc_t {
    const TYPE: ze_structure_type_t = ZE_STRUCTURE_TYPE_MUTABLE_GRAPH_ARGUMENT_EXP_DESC;
}

pub fn update_commands(list: &List, desc: &In<ze_mutable_commands_exp_desc_t>) -> Status {
    require(list.as_regular()?.is_mutable, INVALID)?;
    let mut recording = lock(&list.as_regular()?.recording);
    for link in desc.chain().filter(|link| link.structure_type() != stype::STRIDES) {
        let change = link.read().map(|OldArgumentDesc(change)| change).or_else(|| link.read());
        let change = change.ok_or(INVALID)?;
        let command = Arc::make_mut(&mut recording.commands).get_mut(change.commandId as usize);
        let Operation::Inference(inference) = &mut command.ok_or(INVALID)?.operation else {
            return Err(INVALID);
        };
        let value = inference.values.as_mut().and_then(|all| all.get_mut(change.argIndex as usize));
        *value.ok_or(INVALID)? = Pointer::for_transfer(change.pArgValue as usize);
    }
    list.origin.mark_changed();
    Ok(())
}

entry_points!(
    fn zeAppendGraphInitialize(
        list: Handle<List>,
        graph: Handle<Graph>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let inference = Inference { graph: graph.get()?.share(), values: None, query: None };
        if wait_count == 0 && unwrapped(signal).optional()?.is_none() {
            return unwrapped(list).get().map(drop);
        }
        append(list, inference, signal, waits.slice(wait_count as usize)?)
    }

    fn zeAppendGraphExecute(
        list: Handle<List>,
        graph: Handle<Graph>,
        query: Handle<Query>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let graph = graph.get()?;
        let is_refused = graph.model.is_profiled && settings().refuses_profiled;
        require(!is_refused, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)?;
        let query = graph.model.is_profiled.then(|| query.get().map(Object::share)).transpose()?;
        require(query.as_ref().is_none_or(|query| query.graph.is(graph)), INVALID)?;
        let values = lock(&graph.values).clone();
        require(!values.contains(&0), ZE_RESULT_ERROR_UNINITIALIZED)?;
        let values = Some(values.into_iter().map(Pointer::for_transfer).collect());
        let inference = Inference { graph: graph.share(), values, query };
        append(list, inference, signal, waits.slice(wait_count as usize)?)
    }
);
