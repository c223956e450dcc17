use std::ffi::c_void;

use super::*;
use crate::command::TimestampQuery;
use crate::device::roots;
use crate::event::Event;
use crate::event::tests::{counter_based_event, is_signalled, timed_event};
use crate::ffi::{In, Object};
use crate::kernel::Kernel;
use crate::launch::Groups;
use crate::launch::Launch;
use crate::memory::Pointer;
use crate::memory::tests::allocate;
use crate::program::Program;

const MILLISECOND: u64 = 1_000_000;
const OUT_OF_ORDER: ze_command_queue_flags_t = 0;
const IN_ORDER: ze_command_queue_flags_t = ZE_COMMAND_QUEUE_FLAG_IN_ORDER;

fn engine(flags: ze_command_queue_flags_t, lanes: usize) -> Arc<Engine> {
    let desc = ze_command_queue_desc_t { flags, ..Default::default() };
    Engine::start(roots()[0].clone(), QueueSettings::new(&desc).unwrap(), lanes).unwrap()
}

/// A launch of one work item, with its first argument.
fn launch(behaviour: &str, argument: u64) -> Operation {
    let definition = Program::build(format!("kernel {behaviour}").as_bytes()).kernels.remove(0);
    let kernel = Object::new(None, Kernel::new(definition));
    // SAFETY: the argument outlives the call that reads it.
    let value = unsafe { In::field((&raw const argument).cast::<c_void>()) };
    kernel.set_argument(0, size_of::<u64>(), &value).unwrap();
    Operation::Launch(Launch::new(&kernel, Groups::Direct([1; 3])))
}

fn command(operation: Operation, signal: &Ref<Event>, waits: &[&Ref<Event>]) -> Command {
    Command {
        operation,
        waits: waits.iter().map(|event| EventUse::observing(event)).collect(),
        signal: Some(EventUse::signalling(signal)),
    }
}

fn submit_timed(engine: &Engine, operation: Operation) -> Ref<Event> {
    let event = timed_event();
    engine.submit(command(operation, &event, &[]));
    event
}

fn replay(run: &Run) -> Command {
    Command::bare(Operation::Replay { kind: "lists", runs: vec![run.clone()] })
}

fn recorded(commands: Vec<Command>) -> Run {
    Run { source: Source::now(&Origin::new(true)), commands: Arc::new(commands) }
}

fn interval(event: &Ref<Event>) -> Interval {
    event.with_packet(|packet| {
        assert!(packet.wait(FOREVER));
        packet.interval()
    })
}

fn stamps(event: &Ref<Event>) -> [u64; 2] {
    event.with_packet(|packet| packet.stamps(interval(event)))
}

#[test]
fn a_busy_kernel_lasts_as_long_as_it_was_asked_to() {
    let ran = interval(&submit_timed(&engine(IN_ORDER, 0), launch("busy", 50 * MILLISECOND)));
    assert_eq!(ran.end_ns - ran.start_ns, 50 * MILLISECOND);
    assert!(os::now_ns() >= ran.end_ns);
}

#[test]
fn an_empty_kernel_lasts_at_least_a_tick() {
    let [start, end] = stamps(&submit_timed(&engine(IN_ORDER, 0), launch("nothing", 0)));
    assert!(end > start);
}

#[test]
fn a_wait_holds_back_its_own_engine_only() {
    let (waiting, signalling) = (engine(IN_ORDER, 0), engine(IN_ORDER, 0));
    let (gate, done) = (timed_event(), timed_event());
    waiting.submit(command(launch("nothing", 0), &done, &[&gate]));
    assert!(!waiting.wait_idle(5 * MILLISECOND));
    signalling.submit(command(launch("busy", MILLISECOND), &gate, &[]));
    assert!(interval(&done).start_ns >= interval(&gate).end_ns);
}

#[test]
fn a_list_submitted_again_while_queued_runs_every_time() {
    let (engine, memory) = (engine(IN_ORDER, 0), allocate(4, 0));
    let run = recorded(vec![Command::bare(launch("increment", memory.address as u64))]);
    for _ in 0..1000 {
        engine.submit(replay(&run));
    }
    assert!(engine.wait_idle(FOREVER));
    assert_eq!(Pointer::for_kernel(memory.address).open(4).unwrap().read::<u32>(0), 1000);
}

#[test]
fn a_counter_based_event_waits_for_the_latest_run_of_its_list() {
    let (engine, event, gate) = (engine(IN_ORDER, 0), counter_based_event(), timed_event());
    let run = recorded(vec![command(launch("nothing", 0), &event, &[])]);
    let first = engine.submit(replay(&run));
    engine.submit(command(Operation::Wait, &timed_event(), &[&gate]));
    engine.submit(replay(&run));
    assert!(engine.wait_for_lists(first, FOREVER));
    assert!(!is_signalled(&event));
    gate.with_packet(|packet| packet.signal_untimed());
    assert!(engine.wait_idle(FOREVER));
    assert!(is_signalled(&event));
}

#[test]
fn a_query_saves_stamps_that_a_reset_then_erases() {
    let (engine, memory) = (engine(IN_ORDER, 0), allocate(32, 0));
    let event = submit_timed(&engine, launch("nothing", 0));
    let expected = stamps(&event);
    let destination = Pointer::for_transfer(memory.address);
    engine.submit(Command::bare(Operation::QueryTimestamps(Box::new(TimestampQuery {
        events: vec![EventUse::observing(&event)],
        destination: destination.clone(),
        offsets: vec![0],
    }))));
    engine.submit(Command::bare(Operation::Reset(EventUse::observing(&event))));
    assert!(engine.wait_idle(FOREVER));
    assert_eq!(destination.open(32).unwrap().read::<[[u64; 2]; 2]>(0), [expected; 2]);
    assert!(!is_signalled(&event));
}

/// The intervals of some launches and of a barrier after them, on an engine with lanes.
fn launches_then_barrier(flags: ze_command_queue_flags_t) -> (Vec<Interval>, Interval) {
    let engine = engine(flags, 4);
    let launches: Vec<_> =
        (0..40).map(|_| submit_timed(&engine, launch("busy", MILLISECOND))).collect();
    let barrier = submit_timed(&engine, Operation::Barrier { kind: "barrier" });
    (launches.iter().map(interval).collect(), interval(&barrier))
}

#[test]
fn lanes_overlap_and_reorder_work_up_to_a_barrier() {
    let (launches, barrier) = launches_then_barrier(OUT_OF_ORDER);
    assert!(!launches.is_sorted_by_key(|launch| launch.start_ns));
    let starts_within = |outer: &Interval| {
        launches.iter().any(|inner| (outer.start_ns + 1..outer.end_ns).contains(&inner.start_ns))
    };
    assert!(launches.iter().any(starts_within));
    assert!(launches.iter().all(|launch| launch.end_ns <= barrier.start_ns));
}

#[test]
fn lanes_leave_an_in_order_list_alone() {
    let (launches, _) = launches_then_barrier(IN_ORDER);
    assert!(launches.is_sorted_by(|earlier, later| earlier.end_ns <= later.start_ns));
}

#[test]
fn an_engine_is_not_idle_while_a_lane_works() {
    let (engine, flag) = (engine(OUT_OF_ORDER, 2), allocate(4, 0));
    engine.submit(Command::bare(launch("hold", flag.address as u64)));
    assert!(!engine.wait_idle(5 * MILLISECOND));
    Pointer::for_kernel(flag.address).open(4).unwrap().write(0, 1_u32);
    assert!(engine.wait_idle(FOREVER));
}
