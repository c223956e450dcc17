//! Rings are read at any moment: after a kill, while they move, and after a power cut.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use xputrace_format::Warning;
use xputrace_tests::{Sandbox, client, wait_until};

use super::read_numbers;
use crate::common::scenario;

/// Each thread of `flood.c`, with how many of its calls have returned.
fn counts(sandbox: &Sandbox) -> [[u64; 2]; 2] {
    let bytes = fs::read(sandbox.path().join("counts")).unwrap();
    let word = |index: usize| u64::from_ne_bytes(*bytes[8 * index..].first_chunk().unwrap());
    [[word(0), word(1)], [word(2), word(3)]]
}

#[test]
fn a_thousand_kills_at_random_moments_lose_nothing_and_double_nothing() {
    let flood = client("safety/flood").opencl().arg("-rdynamic").build();
    for seed in 1..=1000 {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&flood);
        let trace = command.arg(seed.to_string()).prepare_trace();
        assert_eq!(command.run().status.signal(), Some(libc::SIGKILL));
        let numbers = read_numbers(&trace.files()[0]);
        assert_eq!(numbers.warnings, [], "seed {seed}");
        for [thread, returned] in counts(&sandbox) {
            // The kill can fall between a call's record and the client's count of it.
            let found = numbers.finished[&thread];
            assert!((returned..=returned + 1).contains(&found), "seed {seed}: {found}, {returned}");
        }
    }
}

#[test]
fn a_running_programs_trace_holds_all_its_calls_so_far() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(client("safety/flood").opencl().build());
    let trace = command.prepare_trace();
    let mut running = command.spawn();
    running.wait_for_output("flooding");
    loop {
        let before = counts(&sandbox);
        let numbers = read_numbers(&trace.files()[0]);
        assert_eq!(numbers.warnings, []);
        assert!(before.iter().all(|[thread, returned]| numbers.finished[thread] >= *returned));
        // By now each ring has been reused twice.
        if before.iter().all(|&[_, returned]| returned > 150_000) {
            break;
        }
    }
}

#[test]
fn rings_that_a_power_cut_left_old_add_nothing_twice() {
    let sandbox = Sandbox::new();
    let mut command = scenario(&sandbox, "safety/bad_disk", "goes_on_when_told");
    let trace = command.prepare_trace();
    let mut running = command.spawn();
    running.wait_for_output("waiting");
    let file = &trace.files()[0];
    let old_rings = fs::read(file.with_extension("rings")).unwrap();
    running.send_line("");
    running.wait_for_output("done");
    running.signal(libc::SIGKILL);
    running.wait();
    fs::write(file.with_extension("rings"), old_rings).unwrap();
    let numbers = read_numbers(file);
    assert!(numbers.finished.values().sum::<u64>() > 100_000);
    assert!(numbers.warnings.iter().any(|warning| warning.to_string().contains("power cut")));
}

#[test]
fn on_a_network_disk_calls_reach_the_file_without_an_exit() {
    let sandbox = Sandbox::new();
    let mut command = scenario(&sandbox, "safety/bad_disk", "goes_on_when_told");
    let trace = command.env("NETWORK", "1").prepare_trace();
    let mut running = command.spawn();
    running.send_line("");
    running.wait_for_output("done");
    let finished = || read_numbers(&trace.files()[0]).finished.into_values().sum::<u64>();
    wait_until("the last call", || finished() == 200_000);
    running.signal(libc::SIGKILL);
    running.wait();
    assert_eq!(read_numbers(&trace.files()[0]).warnings, [Warning::RingsInMemory]);
    assert_eq!(fs::read_dir(trace.path()).unwrap().count(), 1);
}
