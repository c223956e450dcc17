//! Counters that are narrow, wrap and drift. Host time cannot be sped up, so the clock's faults are.

use super::script::{Script, script};

/// 60 launches over more than a second, some read from events and some from saves.
fn long_run() -> Script {
    let rounds = "execute Q L; execute Q L; sleep 40;".repeat(30);
    script(format!("queue Q; list L; launch L ns=20000; close L; {rounds} sync Q"))
}

#[test]
fn counters_of_each_width_are_followed_across_a_wrap() {
    for (global, kernel) in [(32, 32), (36, 32), (36, 36), (64, 64)] {
        // The 64-bit counter passes 2^63, which is where a signed one would wrap.
        let start = (1_u64 << global.min(63)) - 19_200_000 / 2;
        long_run()
            .driver("GLOBAL_BITS", global)
            .driver("KERNEL_BITS", kernel)
            .driver("START_TICK", start)
            .times(60);
    }
}

#[test]
fn a_counter_may_wrap_several_times_and_hide_its_width() {
    long_run().driver("CLOCK_HZ", 10_000_000_000_u64).driver("HIDE_BITS", 1).times(60);
}

#[test]
fn a_kernel_may_span_a_wrap() {
    script("immediate L; event E; launch L ns=1000000000 signal=E; host-wait E")
        .driver("START_TICK", (1_u64 << 36) - 19_200_000)
        .times(1);
}

#[test]
fn as_much_drift_as_ten_minutes_at_100_ppm_is_corrected() {
    for ppm in [50_000, -50_000] {
        long_run().driver("DRIFT_PPM", ppm).times(60);
    }
}

#[test]
fn so_is_a_drift_that_changes() {
    long_run().driver("DRIFT_PPM", 100).driver("WANDER_PPM", 100).times(60);
}
