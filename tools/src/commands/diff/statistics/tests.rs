//! Error rates on simulated runs, with the noise and risk that kernels are judged by.

use super::super::rows::{KERNEL_NOISE, KERNEL_RISK};
use super::*;

const THRESHOLD: f64 = 0.03;
const TRIALS: usize = 200;

/// Standard deviations, relative.
#[derive(Clone, Copy)]
struct Machine {
    /// Of a whole run, and of one kernel in it.
    drift: [f64; 2],
    /// Of a disturbance that fades over tens of samples.
    wander: f64,
    kernels: usize,
}

/// Ten runs' medians of a kernel span about 2%.
const QUIET: Machine = Machine { drift: [0.004, 0.003], wander: 0.003, kernels: 8 };

fn normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

fn run(
    machine: Machine,
    random: &mut fastrand::Rng,
    factor: impl Fn(usize) -> f64,
) -> Vec<Reading> {
    let drift = machine.drift[0] * normal(random);
    let kernel = |kernel| {
        let level = drift + machine.drift[1] * normal(random);
        let mut wander = normal(random);
        let sample = Vec::from_iter((0..48).map(|_| {
            wander = 0.95 * wander + 0.31 * normal(random);
            let interrupted = if random.u8(..20) == 0 { 3.0 } else { 1.0 };
            let log = level + machine.wander * wander + 0.01 * normal(random);
            (1e6 * factor(kernel) * interrupted * log.exp()) as u64
        }));
        let median = quantile(&Vec::from_iter(sample.iter().map(|&nanos| nanos as f64)), 0.5);
        Reading::median(median as u64, &sample)
    };
    (0..machine.kernels).map(kernel).collect()
}

/// In how many of a hundred comparisons `is_found` holds of the kernels' changes.
fn rate(
    machine: Machine,
    runs: usize,
    factor: impl Fn(usize) -> f64,
    is_found: impl Fn(&[Change]) -> bool,
) -> f64 {
    let random = &mut fastrand::Rng::with_seed(runs as u64);
    let trials = TRIALS.min(TRIALS * 20 / machine.kernels);
    let trial = |_: &usize| {
        let old = Vec::from_iter((0..runs).map(|_| run(machine, random, |_| 1.0)));
        let new = Vec::from_iter((0..runs).map(|_| run(machine, random, &factor)));
        let comparisons = Vec::from_iter((0..machine.kernels).map(|kernel| Comparison {
            runs: [&old, &new].map(|side| side.iter().map(|run| run[kernel].clone()).collect()),
            noise: KERNEL_NOISE,
        }));
        is_found(&compare_all(&Vec::from_iter(&comparisons), KERNEL_RISK))
    };
    100.0 * (0..trials).filter(trial).count() as f64 / trials as f64
}

fn any_is_slower(changes: &[Change]) -> bool {
    changes.iter().any(|change| change.is_slower(THRESHOLD))
}

fn first_is_slower(changes: &[Change]) -> bool {
    any_is_slower(&changes[..1])
}

#[test]
fn a_quiet_machine_gives_no_more_than_one_false_alarm_in_a_hundred() {
    for runs in [1, 2, 5] {
        assert!(rate(QUIET, runs, |_| 1.0, any_is_slower) <= 1.0, "{runs} runs");
    }
}

#[test]
fn several_runs_show_a_drift_that_is_far_above_the_assumed() {
    let busy = Machine { drift: [0.1, 0.05], ..QUIET };
    assert!(rate(busy, 5, |_| 1.0, any_is_slower) <= 1.0);
}

#[test]
fn one_run_shows_a_wandering_speed() {
    let busy = Machine { wander: 0.1, ..QUIET };
    let (plain, seen) = (Machine { wander: 0.0, drift: [0.0, 0.07], ..QUIET }, busy);
    let [hidden, seen] = [plain, seen].map(|machine| rate(machine, 1, |_| 1.0, any_is_slower));
    assert!(seen < hidden / 2.0, "{seen} against {hidden}");
}

#[test]
fn twenty_percent_is_found_from_one_run_and_five_percent_from_five() {
    for (runs, factor) in [(1, 1.2), (5, 1.05)] {
        let one = |kernel| if kernel == 0 { factor } else { 1.0 };
        assert!(rate(QUIET, runs, one, first_is_slower) >= 95.0, "one kernel, {runs} runs");
        assert!(rate(QUIET, runs, |_| factor, any_is_slower) >= 95.0, "all, {runs} runs");
    }
}

#[test]
fn one_slower_kernel_is_found_among_hundreds_and_no_other() {
    let one = |kernel| if kernel == 0 { 1.2 } else { 1.0 };
    let alone = |changes: &[Change]| first_is_slower(changes) && !any_is_slower(&changes[1..]);
    assert!(rate(Machine { kernels: 200, ..QUIET }, 1, one, alone) >= 95.0);
}

#[test]
fn too_few_samples_give_no_interval() {
    let reading = |nanos| vec![Reading::median(nanos, &[nanos; MIN_SAMPLES - 1])];
    let comparison = Comparison { runs: [reading(1000), reading(9000)], noise: KERNEL_NOISE };
    let change = compare_all(&[&comparison], KERNEL_RISK)[0];
    assert_eq!((change.change, change.interval), (Some(8.0), None));
}
