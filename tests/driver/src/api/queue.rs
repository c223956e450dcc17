//! Command queues and their fences.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ze_sys::*;

use super::synchronize;
use crate::command::{Command, Operation};
use crate::config::config;
use crate::context::Context;
use crate::device::{Device, Group};
use crate::engine::{Engine, QueueSettings};
use crate::ffi::*;
use crate::list::List;
use crate::worker::Ticket;

pub struct Queue {
    engine: Arc<Engine>,
}

impl Kind for Queue {
    type Opaque = _ze_command_queue_handle_t;
    const NAME: &str = "command queue";
}

/// As in Intel's driver, a fence is just the number of the last submission that it was given to.
pub struct Fence {
    queue: Ref<Queue>,
    ticket: AtomicU64,
}

impl Kind for Fence {
    type Opaque = _ze_fence_handle_t;
    const NAME: &str = "fence";
}

impl Fence {
    const SIGNALLED: Ticket = 0;
    const UNSUBMITTED: Ticket = Ticket::MAX;

    fn wait(&self, timeout_ns: u64) -> bool {
        let ticket = self.ticket.load(Relaxed);
        ticket != Self::UNSUBMITTED && self.queue.engine.wait_for_lists(ticket, timeout_ns)
    }
}

pub fn start_engine(
    device: &Object<Device>,
    desc: &In<ze_command_queue_desc_t>,
) -> Status<Arc<Engine>> {
    Engine::start(device.share(), QueueSettings::new(desc.get()?)?, config().overlap)
}

pub fn replay_lists(group: Group, count: u32, lists: &In<Handle<List>>) -> Status<Operation> {
    lists.get()?;
    require(count > 0, ZE_RESULT_ERROR_INVALID_SIZE)?;
    let runs = lists.slice(count as usize)?.iter().map(|list| list.get()?.run(group));
    Ok(Operation::Replay { kind: "lists", runs: runs.collect::<Status<_>>()? })
}

entry_points!(
    fn zeCommandQueueCreate(
        context: Handle<Context>,
        device: Handle<Device>,
        desc: In<ze_command_queue_desc_t>,
        queue: Out<Handle<Queue>>,
    ) -> Status {
        let (context, device) = (context.get()?, device.get()?);
        queue.set_with(|| {
            let queue =
                Object::new(Some(context.share()), Queue { engine: start_engine(device, &desc)? });
            queue.engine.origin.set_handle(queue.address());
            Ok(Handle::give(queue))
        })
    }

    fn zeCommandQueueDestroy(queue: Handle<Queue>) -> Status {
        queue.destroy()?.engine.stop();
        Ok(())
    }

    fn zeCommandQueueExecuteCommandLists(
        queue: Handle<Queue>,
        count: u32,
        lists: In<Handle<List>>,
        fence: Handle<Fence>,
    ) -> Status {
        let (queue, fence) = (queue.get()?, fence.optional()?);
        let is_own_fence = fence.is_none_or(|fence| fence.queue.is(queue));
        require(is_own_fence, ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT)?;
        let operation = replay_lists(queue.engine.settings.group, count, &lists)?;
        let ticket = queue.engine.submit(Command::bare(operation));
        if let Some(fence) = fence {
            fence.ticket.store(ticket, Relaxed);
        }
        Ok(())
    }

    fn zeCommandQueueSynchronize(queue: Handle<Queue>, timeout: u64) -> Status {
        let engine = &queue.get()?.engine;
        synchronize("zeCommandQueueSynchronize", timeout, |timeout| engine.wait_idle(timeout))
    }

    fn zeCommandQueueGetOrdinal(queue: Handle<Queue>, ordinal: Out<u32>) -> Status {
        ordinal.set(queue.get()?.engine.settings.group as u32)
    }

    fn zeCommandQueueGetIndex(queue: Handle<Queue>, index: Out<u32>) -> Status {
        index.set(queue.get()?.engine.settings.index)
    }

    fn zeCommandQueueGetFlags(
        queue: Handle<Queue>,
        flags: Out<ze_command_queue_flags_t>,
    ) -> Status {
        flags.set(queue.get()?.engine.settings.flags)
    }

    fn zeCommandQueueGetMode(queue: Handle<Queue>, mode: Out<ze_command_queue_mode_t>) -> Status {
        mode.set(queue.get()?.engine.settings.mode)
    }

    fn zeCommandQueueGetPriority(
        queue: Handle<Queue>,
        priority: Out<ze_command_queue_priority_t>,
    ) -> Status {
        priority.set(queue.get()?.engine.settings.priority)
    }

    fn zeFenceCreate(
        queue: Handle<Queue>,
        desc: In<ze_fence_desc_t>,
        fence: Out<Handle<Fence>>,
    ) -> Status {
        let queue = queue.get()?;
        let ticket = match desc.get()?.flags {
            0 => Fence::UNSUBMITTED,
            ZE_FENCE_FLAG_SIGNALED => Fence::SIGNALLED,
            _ => return Err(ZE_RESULT_ERROR_INVALID_ENUMERATION),
        };
        fence.set_with(|| {
            Ok(Handle::create(queue, Fence { queue: queue.share(), ticket: ticket.into() }))
        })
    }

    fn zeFenceDestroy(fence: Handle<Fence>) -> Status {
        fence.destroy().map(drop)
    }

    fn zeFenceHostSynchronize(fence: Handle<Fence>, timeout: u64) -> Status {
        let fence = fence.get()?;
        synchronize("zeFenceHostSynchronize", timeout, |timeout| fence.wait(timeout))
    }

    fn zeFenceQueryStatus(fence: Handle<Fence>) -> Status {
        ready(fence.get()?.wait(0))
    }

    fn zeFenceReset(fence: Handle<Fence>) -> Status {
        fence.get()?.ticket.store(Fence::UNSUBMITTED, Relaxed);
        Ok(())
    }
);
