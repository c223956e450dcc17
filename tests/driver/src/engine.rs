//! The thread behind a queue or immediate list, and the lanes on which it overlaps work.

use std::cell::Cell;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use ze_sys::*;

use crate::command::{Command, Operation, Order, Origin, Run, Source};
use crate::config::config;
use crate::counter::FOREVER;
use crate::device::{Device, Group, QUEUES_PER_GROUP};
use crate::event::{EventUse, Interval, Timestamps};
use crate::ffi::{Ref, Status, defined, require};
use crate::launch::stay_busy_until;
use crate::truth::{self, Hex, Line};
use crate::worker::{Ticket, Worker};
use crate::{lock, meter, metrics, os};

/// The longest that a lane holds a command back, so that later ones overtake it.
const MAX_LANE_DELAY_US: u64 = 200;

/// All engines, for waiting on a whole device.
static ENGINES: Mutex<Vec<Weak<Engine>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
pub struct QueueSettings {
    pub group: Group,
    pub index: u32,
    pub flags: ze_command_queue_flags_t,
    pub mode: ze_command_queue_mode_t,
    pub priority: ze_command_queue_priority_t,
}

impl QueueSettings {
    pub fn new(desc: &ze_command_queue_desc_t) -> Status<Self> {
        defined(desc.flags, 0x7)?;
        defined(desc.mode, ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS)?;
        defined(desc.priority, ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH)?;
        require(desc.index < QUEUES_PER_GROUP, ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        let &ze_command_queue_desc_t { index, flags, mode, priority, .. } = desc;
        Ok(Self { group: Group::from_ordinal(desc.ordinal)?, index, flags, mode, priority })
    }

    pub fn is_synchronous(&self) -> bool {
        self.mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS
    }
}

pub struct Engine {
    pub settings: QueueSettings,
    /// Stands for the queue or immediate list itself.
    pub origin: Arc<Origin>,
    device: Ref<Device>,
    front: Worker<Submission>,
    /// The front thread owns them, so that they end when it does.
    lanes: Weak<[Worker<LaneJob>]>,
}

struct Submission {
    command: Command,
    /// 0 unless the truth is wanted.
    submit_ns: u64,
}

struct LaneJob {
    submission: Submission,
    source: Source,
    delay: Duration,
}

impl Engine {
    pub fn start(device: Ref<Device>, settings: QueueSettings, lanes: usize) -> Status<Arc<Self>> {
        let out_of_threads = |_| ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
        let origin = Origin::new(settings.flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0);
        let executor = |lanes| Executor {
            device: device.clone(),
            queue: Source::now(&origin),
            lanes,
            random: Cell::new(config().seed),
        };
        let start_lane = |_| {
            let executor = executor(Arc::default());
            Worker::spawn("ze-soft-lane", config().ring, move |job: &LaneJob| {
                std::thread::sleep(job.delay);
                executor.perform(&job.submission.command, &job.source, job.submission.submit_ns);
            })
        };
        let lanes: Result<Arc<[_]>, _> = (0..lanes).map(start_lane).collect();
        let executor = executor(lanes.map_err(out_of_threads)?);
        let lanes = Arc::downgrade(&executor.lanes);
        let front =
            Worker::spawn("ze-soft-engine", config().ring, move |submission: &Submission| {
                executor.dispatch(&submission.command, &executor.queue, submission.submit_ns);
            });
        let front = front.map_err(out_of_threads)?;
        let engine = Arc::new(Self { settings, origin, device, front, lanes });
        lock(&ENGINES).push(Arc::downgrade(&engine));
        Ok(engine)
    }

    pub fn all_on(device: &Device) -> Vec<Arc<Self>> {
        let is_part = |other: &Device| {
            other.index == device.index && (device.tile.is_none() || other.tile == device.tile)
        };
        let engines = lock(&ENGINES);
        engines.iter().filter_map(Weak::upgrade).filter(|engine| is_part(&engine.device)).collect()
    }

    #[inline]
    pub fn submit(&self, mut command: Command) -> Ticket {
        command.bind_counter_based_events();
        let mut submit_ns = 0;
        if truth::enabled() {
            truth::commands_submitted(command.count());
            submit_ns = os::now_ns();
        }
        let ticket = self.front.submit(Submission { command, submit_ns });
        if self.settings.is_synchronous() {
            self.wait_idle(FOREVER);
        }
        ticket
    }

    /// Waits for a submission of lists, which leaves nothing on the lanes when it ends.
    pub fn wait_for_lists(&self, ticket: Ticket, timeout_ns: u64) -> bool {
        self.front.wait(ticket, timeout_ns)
    }

    /// Waits for everything submitted so far.
    pub fn wait_idle(&self, timeout_ns: u64) -> bool {
        let start = os::now_ns();
        let left = || timeout_ns.saturating_sub(os::now_ns() - start);
        let lanes = self.lanes.upgrade().unwrap_or_default();
        self.front.wait(self.front.last_ticket(), timeout_ns)
            && lanes.iter().all(|lane| lane.wait(lane.last_ticket(), left()))
    }

    /// Lets the threads end once their work is done.
    pub fn stop(&self) {
        self.origin.mark_destroyed();
        self.front.close();
        lock(&ENGINES).retain(|engine| !std::ptr::eq(engine.as_ptr(), self));
    }
}

/// What a thread needs to run commands. A lane's executor has no lanes.
struct Executor {
    device: Ref<Device>,
    queue: Source,
    lanes: Arc<[Worker<LaneJob>]>,
    random: Cell<u64>,
}

impl Executor {
    fn dispatch(&self, command: &Command, source: &Source, submit_ns: u64) {
        if !self.lanes.is_empty() && !source.origin.in_order {
            match command.order() {
                Order::Free => return self.hand_to_lane(command, source, submit_ns),
                Order::BeforeLater => {}
                Order::AfterEarlierAndBeforeLater => self.drain_lanes(),
            }
        }
        self.perform(command, source, submit_ns);
    }

    fn hand_to_lane(&self, command: &Command, source: &Source, submit_ns: u64) {
        let lane = &self.lanes[self.random_below(self.lanes.len() as u64) as usize];
        lane.submit(LaneJob {
            submission: Submission { command: command.clone(), submit_ns },
            source: source.clone(),
            delay: Duration::from_micros(self.random_below(MAX_LANE_DELAY_US)),
        });
    }

    fn drain_lanes(&self) {
        for lane in self.lanes.iter() {
            lane.wait(lane.last_ticket(), FOREVER);
        }
    }

    /// The high bits of a linear congruential generator.
    fn random_below(&self, bound: u64) -> u64 {
        let state = self.random.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.random.set(state);
        (state >> 33) % bound
    }

    fn perform(&self, command: &Command, source: &Source, submit_ns: u64) {
        let Command { operation, waits, signal } = command;
        waits.iter().for_each(wait_for);
        if truth::enabled() {
            source.report_if_stale();
        }
        let timed_signal =
            signal.as_ref().filter(|signal| signal.event.timestamps != Timestamps::None);
        let least_ns = operation.least_ns();
        let needs_clock = timed_signal.is_some()
            || truth::enabled()
            || least_ns > 0
            || matches!(operation, Operation::WriteTimestamp(_));

        let start_ns = if needs_clock { os::now_ns() } else { 0 };
        if let Some(signal) = timed_signal {
            signal.packet().stamp_start(&self.device, self.tiles_sharing(operation), start_ns);
        }
        let counts = meter::is_enabled().then(|| operation.counts()).flatten();
        let meter = || &metrics::unit(self.device.index).meter;
        counts.inspect(|_| meter().start_work());
        self.operate(operation, start_ns, submit_ns);
        let end_ns = if needs_clock { self.finish(start_ns, least_ns) } else { 0 };
        counts.inspect(|&counts| meter().end_work(counts));

        if truth::enabled() {
            self.report(command, source, submit_ns, Interval { start_ns, end_ns });
        }
        match (timed_signal, signal) {
            (Some(signal), _) => signal.packet().signal_at(end_ns),
            (None, Some(signal)) => signal.packet().signal_untimed(),
            (None, None) => {}
        }
    }

    /// Memory that is not there has been reported already, and the command goes on without it.
    fn operate(&self, operation: &Operation, start_ns: u64, submit_ns: u64) {
        match operation {
            Operation::Launch(_) | Operation::MultipleLaunch(_) => {
                for launch in operation.launches() {
                    launch.run();
                }
            }
            Operation::Inference(inference) => _ = inference.run(),
            Operation::Transfer(transfer) => _ = transfer.run(),
            Operation::Fill(fill) => _ = fill.run(),
            Operation::Hint { memory, bytes, .. } => _ = memory.open(*bytes),
            Operation::QueryTimestamps(query) => _ = query.run(),
            Operation::Barrier { .. } | Operation::Signal | Operation::Wait => {}
            Operation::Reset(event) => {
                event.report_if_dangling();
                event.packet().reset();
            }
            Operation::WriteTimestamp(destination) => {
                if let Some(destination) = destination.open(size_of::<u64>()) {
                    destination.write(0, self.device.clock.global_stamp(start_ns));
                }
            }
            Operation::HostFunction(function, data) => function.call(*data),
            Operation::MetricQuery { query, is_end } => {
                query.report_if_destroyed("a command");
                query.mark(*is_end);
            }
            Operation::Replay { runs, .. } => {
                runs.iter().for_each(|run| self.replay(run, submit_ns))
            }
        }
    }

    fn replay(&self, run: &Run, submit_ns: u64) {
        for command in run.commands.iter() {
            self.dispatch(command, &run.source, submit_ns);
        }
        self.drain_lanes();
    }

    /// Returns when the command ended, which is at least a tick after it started. A kernel that
    /// only passes time ends when it was due to, however late this thread wakes.
    fn finish(&self, start_ns: u64, least_ns: u64) -> u64 {
        let clock = &self.device.clock;
        let mut end_ns = os::now_ns();
        let due_ns = start_ns.saturating_add(least_ns);
        if due_ns > end_ns {
            stay_busy_until(due_ns);
            end_ns = due_ns;
        }
        while clock.tick(end_ns) == clock.tick(start_ns) {
            end_ns = os::now_ns();
        }
        end_ns
    }

    fn tiles_sharing(&self, operation: &Operation) -> u32 {
        if operation.is_launch() { self.device.tile_count() } else { 1 }
    }

    #[cold]
    fn report(&self, command: &Command, source: &Source, submit_ns: u64, interval: Interval) {
        command.signal.iter().for_each(EventUse::report_if_dangling);
        // A kernel's code belongs to its module, so the kernel itself may go.
        for launch in command.operation.launches() {
            launch.kernel.report_parent_if_destroyed("a launch");
        }
        let tick = |host_ns| self.device.clock.tick(host_ns);
        let mut line = command
            .operation
            .describe(Line::new("command"))
            .value("device", self.device.index)
            .optional("tile", self.device.tile)
            .value("queue", Hex(self.queue.origin.handle()))
            .value("list", Hex(source.origin.handle()))
            .optional("signal", command.signal.as_ref().map(|signal| Hex(signal.event.address())))
            .value("submit_ns", submit_ns)
            .value("start_ns", interval.start_ns)
            .value("end_ns", interval.end_ns)
            .value("start_tick", tick(interval.start_ns))
            .value("end_tick", tick(interval.end_ns));
        let tiles = self.tiles_sharing(&command.operation);
        if tiles > 1 {
            let pair = |part: Interval| format!("[{},{}]", tick(part.start_ns), tick(part.end_ns));
            line = line.array("tiles", interval.per_tile(tiles).map(pair));
        }
        line.write();
        truth::command_finished();
    }
}

fn wait_for(event: &EventUse) {
    const LOOK_AGAIN_NS: u64 = 20_000_000;
    if truth::enabled() {
        // An event that is destroyed under a waiting engine wakes nobody.
        while !event.is_dangling() && !event.packet().wait(LOOK_AGAIN_NS) {}
        event.report_if_dangling();
    }
    event.packet().wait(FOREVER);
}

#[cfg(test)]
mod tests;
