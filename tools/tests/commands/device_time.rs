//! Device work is simulated, recorded as a driver would report it, read back, and compared with
//! the truth.

use std::convert::Infallible;
use std::f64::consts::TAU;

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use xputrace::model::{Outcome, Trace, Untimed};
use xputrace_format::capture::Selection;
use xputrace_format::note::Note;
use xputrace_format::{
    ClockSync, Command, DeviceRecord, DeviceTicks, Finished, HostNanos, HostTicks, Moment, Stages,
};

use crate::builder::{Builder, FINISH};
use crate::{folder_with, run, summary_json};

const MICRO: u64 = 1_000;
const MILLI: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;
const TARGET_ERROR: u64 = 5 * MICRO;

#[derive(Clone, Copy, Debug)]
struct Clock {
    ticks_per_second: u64,
    valid_bits: u32,
    epoch: u64,
    drift_ppm: f64,
    /// The rate swings by this much, once in two minutes.
    wander_ppm: f64,
}

impl Clock {
    const NARROW: Self = Self {
        ticks_per_second: SECOND,
        valid_bits: 32,
        epoch: 77,
        drift_ppm: 0.0,
        wander_ppm: 0.0,
    };

    fn read(self, host: u64) -> DeviceTicks {
        let radians_per_nano = TAU / (120 * SECOND) as f64;
        let wander = self.wander_ppm * (host as f64 * radians_per_nano).sin() / radians_per_nano;
        let nanos = host as f64 + (host as f64 * self.drift_ppm + wander) / 1e6;
        let ticks = (nanos * (self.ticks_per_second as f64 / 1e9)) as u64;
        DeviceTicks(self.epoch.wrapping_add(ticks) & self.mask())
    }

    fn mask(self) -> u64 {
        u64::MAX >> (64 - self.valid_bits)
    }

    fn nominal_nanos(self, start: u64, end: u64) -> u64 {
        let ticks = self.read(end).0.wrapping_sub(self.read(start).0) & self.mask();
        (u128::from(ticks) * u128::from(SECOND) / u128::from(self.ticks_per_second)) as u64
    }
}

/// In host time.
#[derive(Clone, Copy, Debug)]
struct Truth {
    submitted: u64,
    start: u64,
    end: u64,
}

struct Simulation {
    clock: Clock,
    records: Vec<DeviceRecord>,
    truths: Vec<Truth>,
}

impl Simulation {
    fn new(clock: Clock) -> Self {
        Self { clock, records: Vec::new(), truths: Vec::new() }
    }

    fn sync(&mut self, at: u64, [before, after]: [u64; 2], driver_host_time: u64) {
        self.records.push(DeviceRecord::ClockSync(ClockSync {
            ticks: self.clock.read(at),
            before: HostTicks(at - before),
            after: HostTicks(at + after),
            driver_host_time: HostNanos(driver_host_time),
            ..ClockSync::default()
        }));
    }

    fn run(&mut self, [submitted, start, end, seen]: [u64; 4], stages: Option<Stages>) {
        let command = Command {
            sequence: self.truths.len() as u64,
            submitted_by: Moment { at: HostTicks(submitted), ..Moment::default() },
            ..Command::default()
        };
        self.truths.push(Truth { submitted, start, end });
        self.records.push(DeviceRecord::Submitted(command));
        self.records.push(DeviceRecord::Finished(Finished {
            command,
            start: self.clock.read(start),
            end: self.clock.read(end),
            seen: HostTicks(seen),
            stages,
            ..Finished::default()
        }));
    }

    fn stages(&self, queued: u64, call_end: u64) -> Stages {
        let queued = self.clock.read(queued);
        Stages { queued, submitted: queued, call_end: HostTicks(call_end) }
    }

    /// Records reach the file through several rings, so their order is only rough.
    fn shuffled(mut self, random: &mut Rng) -> Self {
        self.records.chunks_mut(50).for_each(|records| random.shuffle(records));
        self
    }

    fn folder(&self) -> tempfile::TempDir {
        let mut trace = Builder::new("alpha", 1);
        trace.device(0, "Simulated", self.clock.ticks_per_second, self.clock.valid_bits);
        // This puts the timeline's zero at the host's.
        trace.call(FINISH, [0, 0], &[0]);
        if self.records.iter().any(|record| matches!(record, DeviceRecord::Unsampled(..))) {
            trace.note(Note::Selection(Selection { timed_one_in: Some(9), ..Default::default() }));
        }
        for records in self.records.chunks(1000) {
            records.iter().for_each(|&record| trace.device_record(record));
            trace.end_chunk();
        }
        folder_with([trace])
    }

    fn outcomes(&self) -> Vec<Outcome> {
        let folder = self.folder();
        let trace = Trace::open(&folder.path().join("trace")).unwrap();
        let mut outcomes = Vec::new();
        let Ok(()) = trace.processes()[0].for_each_device_command(|found| {
            assert_eq!(found.command.sequence, outcomes.len() as u64);
            outcomes.push(found.outcome);
            Ok::<_, Infallible>(())
        });
        assert_eq!(outcomes.len(), self.truths.len());
        outcomes
    }

    /// Checks what must always hold, and returns the largest error of a start.
    fn worst_error(&self) -> u64 {
        let (mut worst, mut previous_end) = (0, 0);
        for (truth, outcome) in self.truths.iter().zip(self.outcomes()) {
            let Outcome::Timed { duration, placement: Some(placement) } = outcome else {
                panic!("{truth:?} is {outcome:?}");
            };
            let start = placement.start.0 as u64;
            assert_eq!(duration, self.clock.nominal_nanos(truth.start, truth.end));
            let may_overlap = self.clock.drift_ppm + self.clock.wander_ppm > 0.0;
            let earliest = truth.submitted.max(if may_overlap { 0 } else { previous_end });
            assert!(start >= earliest, "{truth:?} starts at {start}");
            (worst, previous_end) = (worst.max(start.abs_diff(truth.start)), start + duration);
        }
        worst
    }
}

fn drifting(ticks_per_second: u64, valid_bits: u32) -> impl Strategy<Value = Clock> {
    let drift = prop_oneof![-100.0..100.0, -5000.0..5000.0, Just(20_000.0)];
    let wander = prop_oneof![Just(0.0), 0.0..50.0];
    (any::<u64>(), drift, wander).prop_map(move |(epoch, drift_ppm, wander_ppm)| Clock {
        ticks_per_second,
        valid_bits,
        epoch,
        drift_ppm,
        wander_ppm,
    })
}

fn level_zero_clock() -> impl Strategy<Value = Clock> {
    let counters =
        prop::sample::select(&[(19_200_000, 32), (SECOND, 32), (SECOND, 36), (12_000_000, 64)][..]);
    counters.prop_flat_map(|(rate, bits)| drifting(rate, bits))
}

fn run_length() -> impl Strategy<Value = u64> {
    prop::sample::select(&[300 * MILLI, 5 * SECOND, 600 * SECOND][..])
}

/// About once in a hundred times, and always at first, the call compiles before it enqueues.
fn opencl_program(
    clock: Clock,
    length: u64,
    blocks: bool,
    spoils: bool,
    random: &mut Rng,
) -> Simulation {
    let mut simulation = Simulation::new(clock);
    let mut now = MILLI;
    while now < length {
        let compiles = simulation.truths.is_empty() || random.u32(..100) == 0;
        let queued = now + if compiles { 100 * MILLI } else { random.u64(300..2 * MICRO) };
        let start = queued + random.u64(5 * MICRO..30 * MICRO);
        let end = start + random.u64(..500 * MICRO);
        let call_end = if blocks { end } else { queued } + random.u64(MICRO..4 * MICRO);
        let mut stages = simulation.stages(queued, call_end);
        let seen = end + random.u64(4 * MICRO..10 * MILLI);
        if spoils && random.u32(..20) == 0 {
            let nonsense =
                [0, random.u64(..), clock.read(start).0, stages.queued.0.wrapping_sub(3 * MILLI)];
            stages.queued = DeviceTicks(nonsense[random.usize(..nonsense.len())]);
        }
        simulation.run([now, start, end, seen], Some(stages));
        now = end + random.u64(10 * MICRO..(length / 100).min(100 * MILLI));
    }
    simulation.shuffled(random)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 48, failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]

    #[test]
    fn level_zero_work_is_placed_by_syncs_across_wraps(
        clock in level_zero_clock(), length in run_length(), driver_is_right: bool, seed: u64,
    ) {
        let (mut simulation, random) = (Simulation::new(clock), &mut Rng::with_seed(seed));
        let mut now = 10 * MILLI;
        while now < length {
            // Now and then the thread is put off in the middle of a sync.
            let mut slack = || if random.u32(..50) == 0 { 3 * MILLI } else { random.u64(200..3 * MICRO) };
            simulation.sync(now, [slack(), slack()], now + if driver_is_right { 0 } else { SECOND });
            let start = now + random.u64(10 * MICRO..MILLI);
            let end = start + random.u64(..5 * MILLI);
            simulation.run([now, start, end, end + random.u64(..100 * MILLI)], None);
            now += random.u64(10 * MILLI..(length / 10).min(100 * MILLI));
        }
        let error = simulation.shuffled(random).worst_error();
        prop_assert!(error <= if driver_is_right { 2 * MICRO } else { TARGET_ERROR }, "{error} ns off");
    }

    #[test]
    fn opencl_work_is_placed_by_its_queued_stamps(
        clock in drifting(SECOND, 64), length in run_length(), blocks: bool, spoils: bool, seed: u64,
    ) {
        let error = opencl_program(clock, length, blocks, spoils, &mut Rng::with_seed(seed)).worst_error();
        let allowed = if clock.drift_ppm.abs() <= 100.0 { TARGET_ERROR } else { 2 * TARGET_ERROR };
        prop_assert!(error <= allowed, "{error} ns off");
    }

    #[test]
    fn a_chain_without_gaps_does_not_gather_the_drift(clock in level_zero_clock(), step in 1..100 * MICRO) {
        let mut simulation = Simulation::new(clock);
        for start in (0..200).map(|index| MILLI + index * step) {
            simulation.run([MILLI, start, start + step, 30 * MILLI], None);
        }
        for at in [MILLI, 30 * MILLI] {
            simulation.sync(at, [MICRO, MICRO], at);
        }
        prop_assert!(simulation.worst_error() <= TARGET_ERROR);
    }
}

#[test]
fn a_compile_in_one_of_two_calls_is_not_taken_for_drift() {
    let mut simulation = Simulation::new(Clock { valid_bits: 64, ..Clock::NARROW });
    for (submitted, queued) in [(MILLI, 100 * MILLI), (20 * SECOND, 20 * SECOND + MICRO)] {
        let stages = simulation.stages(queued, queued + 3 * MICRO);
        simulation.run(
            [submitted, queued + 10 * MICRO, queued + MILLI, queued + 2 * MILLI],
            Some(stages),
        );
    }
    assert!(simulation.worst_error() <= TARGET_ERROR);
}

#[test]
fn work_queued_far_ahead_ends_before_it_was_seen_to() {
    let mut simulation =
        Simulation::new(Clock { valid_bits: 64, drift_ppm: 100.0, ..Clock::NARROW });
    for index in 1..=100 {
        let (submitted, start) = (index * 10 * MICRO, index * SECOND);
        let stages = simulation.stages(submitted + MICRO, submitted + 3 * MICRO);
        simulation.run([submitted, start, start + MILLI, start + MILLI + 20 * MICRO], Some(stages));
    }
    assert!(simulation.worst_error() <= 25 * MICRO);
}

#[test]
fn only_a_command_that_may_have_outlasted_a_wrap_is_untimed() {
    let mut simulation = Simulation::new(Clock::NARROW);
    (1..=200).for_each(|tenths| simulation.sync(tenths * SECOND / 10, [MICRO, MICRO], 0));
    // The counter wraps in 4.3 seconds. All are submitted at once, and each waits for the last.
    for (start, end) in [(1, 4), (4, 7), (7, 13), (13, 14)] {
        simulation.run([SECOND, start * SECOND, end * SECOND, end * SECOND + MILLI], None);
    }
    let durations = simulation.outcomes().into_iter().map(|outcome| match outcome {
        Outcome::Timed { duration, .. } => Ok(duration / SECOND),
        other => Err(other),
    });
    let unknowable = Err(Outcome::Untimed(Untimed::MayHaveWrapped));
    assert_eq!(Vec::from_iter(durations), [Ok(3), Ok(3), unknowable, Ok(1)]);
}

#[test]
fn a_small_step_back_is_no_wrap() {
    let mut simulation = Simulation::new(Clock::NARROW);
    simulation.sync(MILLI, [MICRO, MICRO], 0);
    simulation.run([MILLI, 2 * MILLI, 3 * MILLI, 3 * MILLI - 50 * MICRO], None);
    assert!(simulation.worst_error() <= TARGET_ERROR);
    simulation.run([MILLI, 5 * MILLI, 5 * MILLI - 1, 6 * MILLI], None);
    assert_eq!(simulation.outcomes()[1], Outcome::Untimed(Untimed::NoStamps));
}

#[test]
fn without_a_sync_work_has_a_duration_and_no_place() {
    let mut simulation = Simulation::new(Clock::NARROW);
    simulation.run([MILLI, 2 * MILLI, 3 * MILLI, 4 * MILLI], None);
    let totals = &summary_json(&simulation.folder())["totals"];
    assert_eq!([&totals["device_ns"], &totals["unplaced_commands"]], [MILLI, 1]);
}

fn any_word() -> impl Strategy<Value = u64> {
    prop_oneof![0..3_u64, 0..SECOND, any::<u64>(), Just(u64::MAX)]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Config::default() })]

    #[test]
    fn nonsense_records_are_all_accounted_for(
        ticks_per_second in any_word(),
        valid_bits in prop::sample::select(&[0, 1, 32, 64, 65][..]),
        rows in prop::collection::vec((0..3, prop::array::uniform7(any_word())), 0..40),
    ) {
        let mut simulation = Simulation::new(Clock { ticks_per_second, valid_bits, ..Clock::NARROW });
        for &(kind, [sequence, at, start, end, seen, queued, call_end]) in &rows {
            let [start, end, queued] = [start, end, queued].map(DeviceTicks);
            let [at, seen, call_end] = [at, seen, call_end].map(HostTicks);
            let submitted_by = Moment { at, ..Moment::default() };
            simulation.records.push(match kind {
                0 => DeviceRecord::ClockSync(ClockSync { ticks: start, before: at, after: seen, ..ClockSync::default() }),
                _ => DeviceRecord::Finished(Finished {
                    command: Command { sequence, submitted_by, ..Command::default() },
                    start, end, seen,
                    stages: (kind == 1).then_some(Stages { queued, submitted: end, call_end }),
                    ..Finished::default()
                }),
            });
        }
        let folder = simulation.folder();
        let totals = &summary_json(&folder)["totals"];
        let found = ["device_commands", "untimed_commands"].map(|field| totals[field].as_u64().unwrap());
        prop_assert_eq!(found[0] + found[1], rows.iter().filter(|row| row.0 > 0).count() as u64);
        prop_assert!(run(&folder, "export trace -o out.json").status.success());
    }
}

#[test]
fn an_estimate_keeps_the_first_launch_and_each_size_apart() {
    let mut simulation = Simulation::new(Clock::NARROW);
    let work = |bytes| xputrace_format::Work { bytes, ..Default::default() };
    for (at, (bytes, nanos)) in (1..).zip([(1, 900), (1, 10), (1, 30), (4, 500)]) {
        simulation.run([at * MILLI, at * MILLI, at * MILLI + nanos, (at + 1) * MILLI], None);
        if let Some(DeviceRecord::Finished(finished)) = simulation.records.last_mut() {
            finished.work = work(bytes);
        }
    }
    let command = Command { sequence: Command::NO_SEQUENCE, ..Command::default() };
    for (bytes, count) in [(1, 100), (4, 3), (5, 5), (9, 7)] {
        simulation.records.extend(vec![DeviceRecord::Unsampled(command, work(bytes)); count]);
    }
    let folder = simulation.folder();
    let summary = summary_json(&folder);
    let (row, timed) = (&summary["device"][0], 900 + 10 + 30 + 500);
    assert_eq!([&row["count"], &row["total_ns"]], [4, timed]);
    // Two sizes were never timed. The second is near enough to stand for one of them.
    let wanted = [119, timed + 100 * 20 + 3 * 500 + 5 * 500, 7 + 100 + 12 + 25 + 63, 7];
    let fields = ["count", "total_ns", "bytes", "unestimated"];
    assert_eq!(fields.map(|field| &row["estimate"][field]), wanted);
    let text = crate::transcript(&folder, "summary trace");
    assert!(text.contains(" + ?. A ~ marks") && text.contains("In no estimate: 7 "), "{text}");
}
