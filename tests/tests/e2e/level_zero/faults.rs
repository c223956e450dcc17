//! Drivers that lack or refuse what the tracer needs. The program must run as it does untraced.

use xputrace::model::Untimed::NoStamps;

use super::script::{Script, script};

/// It makes no event, and so none of the calls that are made to fail.
fn without_events() -> Script {
    script(
        "immediate I; launch I; copy I; queue Q; list H; hold H; close H; list L; launch L; close L
        execute Q H,L; execute Q L; execute Q L; release; sync Q; sync I",
    )
    .recent()
}

#[test]
fn a_device_without_a_resolution_or_kernel_timestamps_gives_no_times() {
    without_events().driver("HIDE_RESOLUTION", 1).loses(0, &[NoStamps; 6]);
    without_events().driver("KERNEL_TIMESTAMPS", 0).loses(0, &[NoStamps; 6]);
}

#[test]
fn work_is_counted_when_no_event_can_be_made_or_read() {
    for function in
        ["zeEventPoolCreate", "zeEventCreate", "zeEventQueryStatus", "zeEventQueryKernelTimestamp"]
    {
        for fault in ["MISSING", "FAIL"] {
            let verdict = without_events().driver(fault, function).run();
            assert!(
                verdict.untimed.len() >= 4 && verdict.pending == 0,
                "{fault} {function}: {verdict:?}"
            );
        }
    }
}

#[test]
fn only_overwritten_runs_are_lost_when_no_save_can_be_made() {
    for function in [
        "zeCommandListAppendQueryKernelTimestamps",
        "zeCommandListAppendBarrier",
        "zeCommandListAppendEventReset",
    ] {
        for fault in ["MISSING", "FAIL"] {
            let verdict = without_events().driver(fault, function).run();
            assert_eq!((verdict.timed, verdict.untimed.len()), (4, 2), "{fault} {function}");
        }
    }
}

#[test]
fn an_event_that_cannot_be_reset_gives_no_stale_times() {
    let rounds = "launch I; execute Q L; execute Q L; sync Q; sync I;".repeat(20);
    script(format!("immediate I; queue Q; list L; launch L ns=200000; close L; {rounds}"))
        .recent()
        .driver("FAIL", "zeEventHostReset")
        .times(60);
}

#[test]
fn a_bridge_has_a_second_way_to_signal() {
    script("immediate L in-order; event E ipc; launch L signal=E; host-wait E")
        .recent()
        .driver("MISSING", "zeCommandListAppendSignalEvent")
        .times(1);
}

#[test]
fn a_refused_call_leaves_no_command() {
    script(
        "immediate I; launch I no-groups fails; launch I; queue Q; list L; launch L no-groups fails
        launch L; execute Q L fails; close L; execute Q L; sync Q; sync I",
    )
    .recent()
    .times(2);
}
