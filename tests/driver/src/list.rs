//! Command lists: regular ones record, immediate ones submit.

use std::sync::{Arc, Mutex, MutexGuard};

use ze_sys::*;

use crate::command::{Command, Operation, Origin, Run, Source};
use crate::context::Context;
use crate::device::{Device, Group};
use crate::engine::Engine;
use crate::event::{Event, EventUse};
use crate::ffi::{Kind, Object, Ref, Status, require};
use crate::graph;
use crate::kernel::Kernel;
use crate::lock;
use crate::memory::Pointer;
use crate::truth::{self, Rule};

pub struct List {
    pub context: Ref<Context>,
    pub device: Ref<Device>,
    pub group: Group,
    pub origin: Arc<Origin>,
    pub mode: Mode,
}

pub enum Mode {
    Immediate(Arc<Engine>),
    Regular(Regular),
}

pub struct Regular {
    pub flags: ze_command_list_flags_t,
    pub is_mutable: bool,
    pub recording: Mutex<Recording>,
}

#[derive(Clone, Default)]
pub struct Recording {
    /// Shared with the runs in flight, and copied if the list changes under them.
    pub commands: Arc<Vec<Command>>,
    pub is_closed: bool,
    /// A command id is a place in here, counted from 1.
    pub mutable_commands: Vec<MutableCommand>,
}

#[derive(Clone)]
pub struct MutableCommand {
    pub index: usize,
    pub allowed: ze_mutable_command_exp_flags_t,
    pub kernels: Vec<Ref<Kernel>>,
}

impl Kind for List {
    type Opaque = _ze_command_list_handle_t;
    const NAME: &str = "command list";
}

impl List {
    pub fn immediate(context: Ref<Context>, device: Ref<Device>, engine: Arc<Engine>) -> Ref<Self> {
        let (group, origin) = (engine.settings.group, Arc::clone(&engine.origin));
        Self { context, device, group, origin, mode: Mode::Immediate(engine) }.into_object()
    }

    pub fn regular(
        context: Ref<Context>,
        device: Ref<Device>,
        group: Group,
        regular: Regular,
    ) -> Ref<Self> {
        let origin = Origin::new(regular.flags & ZE_COMMAND_LIST_FLAG_IN_ORDER != 0);
        Self { context, device, group, origin, mode: Mode::Regular(regular) }.into_object()
    }

    fn into_object(self) -> Ref<Self> {
        let list = Object::new(Some(self.context.clone()), self);
        list.origin.set_handle(list.address());
        list
    }

    pub fn engine(&self) -> Status<&Engine> {
        match &self.mode {
            Mode::Immediate(engine) => Ok(engine),
            Mode::Regular(_) => Err(ZE_RESULT_ERROR_INVALID_ARGUMENT),
        }
    }

    pub fn as_regular(&self) -> Status<&Regular> {
        match &self.mode {
            Mode::Immediate(_) => Err(ZE_RESULT_ERROR_INVALID_ARGUMENT),
            Mode::Regular(regular) => Ok(regular),
        }
    }
}

impl Object<List> {
    #[inline]
    pub fn append(
        &self,
        operation: Operation,
        signal: Option<&Object<Event>>,
        waits: Box<[EventUse]>,
    ) -> Status {
        if self.group == Group::CopyOnly && operation.needs_compute() {
            Rule::CopyOnlyList.broken(format_args!("{} is appended to {self}", operation.kind()));
            return Err(ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE);
        }
        if let Some(signal) = signal {
            self.check_signal(signal)?;
        }
        waits.iter().for_each(|wait| self.report_if_foreign(&wait.event));
        if let (Mode::Immediate(engine), true) = (&self.mode, crate::npu::is_npu()) {
            engine.wait_idle(crate::counter::FOREVER);
        }
        // Made last, because it moves a counter-based event, which a refused append must not do.
        let command = |operation, waits| Command {
            operation,
            waits,
            signal: signal.map(EventUse::signalling),
        };
        match &self.mode {
            Mode::Regular(_) => {
                Arc::make_mut(&mut self.open_recording()?.commands).push(command(operation, waits));
            }
            Mode::Immediate(engine) => match graph::capture_for_append(self, &waits)? {
                Some(graph) => graph.record(self, command(operation, waits)),
                None => _ = engine.submit(command(operation, waits)),
            },
        }
        Ok(())
    }

    pub fn open_recording(&self) -> Status<MutexGuard<'_, Recording>> {
        let recording = lock(&self.as_regular()?.recording);
        if recording.is_closed {
            Rule::ListState.broken(format_args!("{self} is appended to while closed"));
            return Err(ZE_RESULT_ERROR_INVALID_ARGUMENT);
        }
        Ok(recording)
    }

    /// One execution of this list by an engine of that group.
    pub fn run(&self, group: Group) -> Status<Run> {
        let regular = self.as_regular().map_err(|_| ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE)?;
        require(self.group == group, ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE)?;
        let recording = lock(&regular.recording);
        if !recording.is_closed {
            Rule::ListState.broken(format_args!("{self} is executed while open"));
            return Err(ZE_RESULT_ERROR_INVALID_ARGUMENT);
        }
        Ok(Run { source: Source::now(&self.origin), commands: Arc::clone(&recording.commands) })
    }

    pub fn check_signal(&self, event: &Object<Event>) -> Status {
        self.report_if_foreign(event);
        let list_type = match self.mode {
            Mode::Immediate(_) => ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE,
            Mode::Regular(_) => ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE,
        };
        if event.is_counter_based()
            && !(self.origin.in_order && event.counter_flags & list_type != 0)
        {
            Rule::CounterBasedEvent
                .broken(format_args!("{self} is of no type that can signal {event}"));
            return Err(ZE_RESULT_ERROR_INVALID_ARGUMENT);
        }
        Ok(())
    }

    pub fn report_if_foreign(&self, event: &Object<Event>) {
        if truth::enabled()
            && !event.is_counter_based()
            && let Some(pool) = &event.pool
            && (!pool.context.is(&self.context) || pool.devices & (1 << self.device.index) == 0)
        {
            Rule::ForeignObject.broken(format_args!("{self} cannot reach {event}"));
        }
    }

    /// Where this list may write timestamps.
    pub fn timestamp_buffer(&self, address: usize) -> Pointer {
        let buffer = Pointer::for_transfer(address);
        if buffer.is_foreign_to(&self.context) {
            Rule::ForeignObject.broken(format_args!("{self} cannot reach {address:#x}"));
        }
        buffer
    }
}
