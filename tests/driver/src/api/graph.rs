//! Capturing, instantiating and appending record and replay graphs.

use std::ffi::c_void;
use std::sync::Arc;

use ze_sys::*;

use super::append::append;
use crate::command::{Operation, Run, Source};
use crate::context::Context;
use crate::event::Event;
use crate::ffi::*;
use crate::graph::{ExecutableGraph, Graph, capture_of};
use crate::list::List;
use crate::lock;

/// These queries answer with a result other than success.
fn answer(truth: bool) -> Status {
    Err(if truth { ZE_RESULT_QUERY_TRUE } else { ZE_RESULT_QUERY_FALSE })
}

entry_points!(
    fn zeGraphCreateExt(
        context: Handle<Context>,
        _extensions: In<c_void>,
        graph: Out<Handle<Graph>>,
    ) -> Status {
        let context = context.get()?;
        graph.set_with(|| Ok(Handle::create(context, Graph::default())))
    }

    fn zeGraphDestroyExt(graph: Handle<Graph>) -> Status {
        let graph = graph.destroy()?;
        graph.stop_capturing();
        let callbacks = std::mem::take(&mut *lock(&graph.destruction_callbacks));
        callbacks.into_iter().for_each(|(callback, data)| callback.call(data));
        Ok(())
    }

    fn zeGraphSetDestructionCallbackExt(
        graph: Handle<Graph>,
        callback: Callback,
        data: Address,
        _extensions: In<c_void>,
    ) -> Status {
        lock(&graph.get()?.destruction_callbacks).push((callback.checked()?, data));
        Ok(())
    }

    fn zeGraphIsEmptyExt(graph: Handle<Graph>) -> Status {
        answer(graph.get()?.is_empty()?)
    }

    fn zeGraphGetPrimaryCommandListExt(graph: Handle<Graph>, list: Out<Handle<List>>) -> Status {
        list.set(graph.get()?.primary_list().ok_or(ZE_RESULT_ERROR_INVALID_GRAPH)?.handle())
    }

    fn zeCommandListBeginGraphCaptureExt(list: Handle<List>, _extensions: In<c_void>) -> Status {
        let list = list.get()?;
        // The application learns the handle when the capture ends.
        let graph = Handle::create(&list.context, Graph::default());
        graph.get()?.begin_capture(list).inspect_err(|_| drop(graph.destroy()))
    }

    fn zeCommandListBeginCaptureIntoGraphExt(
        list: Handle<List>,
        graph: Handle<Graph>,
        _extensions: In<c_void>,
    ) -> Status {
        graph.get()?.begin_capture(list.get()?)
    }

    fn zeCommandListIsGraphCaptureEnabledExt(list: Handle<List>) -> Status {
        answer(capture_of(list.get()?).is_some())
    }

    fn zeCommandListGetGraphExt(list: Handle<List>, graph: Out<Handle<Graph>>) -> Status {
        let capture = capture_of(list.get()?);
        graph.set(capture.as_deref().map_or(Handle::NULL, Object::handle))?;
        require(capture.is_some(), ZE_RESULT_ERROR_COMMAND_LIST_NOT_CAPTURING)
    }

    fn zeCommandListEndGraphCaptureExt(
        list: Handle<List>,
        _extensions: In<c_void>,
        graph: Out<Handle<Graph>>,
    ) -> Status {
        let list = list.get()?;
        let capture = capture_of(list).ok_or(ZE_RESULT_ERROR_COMMAND_LIST_NOT_CAPTURING)?;
        let is_primary = capture.primary_list().is_some_and(|primary| primary.is(list));
        require(is_primary, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        graph.set(capture.handle())?;
        capture.end_capture()
    }

    fn zeGraphInstantiateExt(
        graph: Handle<Graph>,
        _extensions: In<c_void>,
        executable: Out<Handle<ExecutableGraph>>,
    ) -> Status {
        let graph = graph.get()?;
        executable.set_with(|| graph.instantiate().map(Handle::give))
    }

    fn zeExecutableGraphGetSourceGraphExt(
        executable: Handle<ExecutableGraph>,
        graph: Out<Handle<Graph>>,
    ) -> Status {
        graph.set(executable.get()?.graph.handle())
    }

    fn zeExecutableGraphDestroyExt(executable: Handle<ExecutableGraph>) -> Status {
        executable.destroy()?.origin.mark_destroyed();
        Ok(())
    }

    fn zeCommandListAppendGraphExt(
        list: Handle<List>,
        executable: Handle<ExecutableGraph>,
        _extensions: In<c_void>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        let (list, executable) = (list.get()?, executable.get()?);
        let matches_capture = list.engine().is_ok() && list.group == executable.group;
        require(matches_capture, ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE)?;
        let run = Run {
            source: Source::now(&executable.origin),
            commands: Arc::clone(&executable.commands),
        };
        append(
            list,
            Operation::Replay { kind: "graph", runs: vec![run] },
            signal,
            wait_count,
            waits,
        )
    }
);
