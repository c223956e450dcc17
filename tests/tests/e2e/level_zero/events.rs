//! Each kind of event, and each way to use one again.

use xputrace::model::Untimed::{Overwritten, WouldInterfere};

use super::script::script;

const POOLED: [&str; 3] = ["", "stamps", "mapped"];

#[test]
fn added_timestamps_are_hidden() {
    script(
        "immediate L; event E; event D device-only; event S stamps; show-stamps E
        launch L signal=E; launch L signal=D; launch L signal=S; sync L
        show-stamps E; show-stamps S; show-flags E; show-flags D; show-flags S",
    )
    .recent()
    .times(3);
}

#[test]
fn an_event_may_be_reset_by_the_host() {
    let rounds = "launch L signal=E; poll E; host-reset E;".repeat(100);
    for kind in POOLED {
        for keeps_stamps in 0..2 {
            script(format!("immediate L; event E {kind}; {rounds}"))
                .recent()
                .driver("RESET_KEEPS_STAMPS", keeps_stamps)
                .times(100);
        }
    }
}

#[test]
fn an_event_may_be_reset_by_the_device() {
    let rounds = "launch L signal=E; wait L E; reset L E;".repeat(30);
    for kind in POOLED {
        let events = format!("event gate; event E {kind}");
        script(format!("{events}; immediate L; wait L gate; {rounds} host-signal gate; sync L"))
            .recent()
            .driver("OVERLAP", 2)
            .times(30);
        script(format!("{events}; queue Q; list L; {rounds} close L; execute Q L,L,L; sync Q"))
            .recent()
            .driver("OVERLAP", 2)
            .times(90);
    }
}

#[test]
fn an_event_may_be_reset_from_another_queue() {
    let rounds =
        "wait A free; reset A free; launch A signal=E; copy B wait=E; reset B E; signal B free;";
    script(format!(
        "event E; event free; immediate A; immediate B; {} host-signal free; sync B; sync A",
        rounds.repeat(20)
    ))
    .recent()
    .times(40);
    script(format!(
        "event E; event free; queue P; queue Q; list A; list B; {rounds} close A; close B
        {} host-signal free; sync Q; sync P",
        "execute P A; execute Q B;".repeat(20)
    ))
    .times(40);
}

#[test]
fn a_reset_that_is_submitted_before_its_signal_never_gives_another_runs_times() {
    let lists = "event E; event free; queue P; queue Q; list A; list B
        wait A free; reset A free; launch A signal=E; close A; wait B E; reset B E; signal B free; close B";
    for order in [
        "execute Q B; execute P A;".repeat(5),
        "execute P A;".repeat(5) + &"execute Q B;".repeat(5),
    ] {
        let verdict = script(format!("{lists}; {order} host-signal free; sync P; sync Q")).run();
        assert_eq!((verdict.timed + verdict.untimed.len(), verdict.pending), (5, 0));
    }
}

#[test]
fn the_host_may_reset_an_event_between_two_runs_that_are_both_submitted() {
    let rounds = "host-signal gate; host-wait E; host-reset E;".repeat(20);
    let runs = "execute Q L;".repeat(20);
    script(format!(
        "event gate; event E; queue Q; list L; wait L gate; reset L gate; launch L signal=E; close L
        {runs} {rounds} sync Q"
    ))
    .times(20);
}

#[test]
fn launches_on_an_in_order_list_may_all_signal_one_event() {
    let launches = "launch L signal=E;".repeat(50);
    for kind in
        ["", "stamps", "ipc", "counter", "counter stamps", "counter-pool", "counter-pool stamps"]
    {
        let start = format!("event gate; event E {kind}");
        script(format!("{start}; immediate L in-order; wait L gate; {launches} host-signal gate; host-wait E; sync L"))
            .recent()
            .times(50);
        script(format!("{start}; queue Q; list L in-order; {launches} close L; execute Q L,L; host-wait E; sync Q"))
            .recent()
            .times(100);
    }
}

#[test]
fn so_may_copies_and_barriers_on_lists_that_are_not_in_order() {
    let end = "host-signal gate; sync L";
    for (kind, round, count) in [
        ("copy", "copy L signal=E;", 20),
        ("", "launch L; barrier L signal=E;", 40),
        ("", "barrier L; launch L signal=E;", 40),
    ] {
        script(format!(
            "event gate; event E; immediate L {kind}; wait L gate; {} {end}",
            round.repeat(20)
        ))
        .recent()
        .driver("OVERLAP", 3)
        .times(count);
    }
}

#[test]
fn launches_that_race_for_one_event_are_counted_and_later_ones_timed() {
    script(
        "event gate; event E; event done; immediate L; wait L gate; launch L signal=E; launch L signal=E
        barrier L signal=done; host-signal gate; host-wait done; host-reset done; host-reset E
        launch L signal=E; host-wait E",
    )
    .driver("OVERLAP", 3)
    .loses(2, &[Overwritten; 2]);
}

#[test]
fn a_shared_event_is_bridged_wherever_that_holds_no_work_back() {
    for kind in ["ipc", "ipc opened"] {
        script(format!(
            "event E {kind}; event F {kind}; event G {kind}; event H {kind}
            immediate A in-order; immediate B copy; immediate C
            launch A signal=E; copy B wait=E signal=F; launch C wait=F signal=G; barrier C signal=H
            host-wait H; show-flags E; sync A; sync B"
        ))
        .recent()
        .loses(3, &[WouldInterfere]);
    }
    script("event E ipc stamps opened; immediate L; launch L signal=E; host-wait E")
        .recent()
        .times(1);
}

#[test]
fn an_event_may_be_destroyed_as_soon_as_it_is_signalled() {
    let round = "event E; launch L signal=E; poll E; destroy E; destroy E.pool;";
    script(format!("immediate L; {}", round.repeat(100))).driver("QUARANTINE", 0).times(100);
}

#[test]
fn an_event_may_be_signalled_by_the_host_or_a_list_before_it_times_work() {
    script(
        "immediate L; event E; host-signal E; launch L signal=E ns=2000000; sync L; host-reset E
        signal L E; host-wait E; host-reset E; launch L signal=E; host-wait E",
    )
    .recent()
    .times(2);
}

#[test]
fn so_may_it_twice_in_a_list_that_is_replayed() {
    script(
        "queue Q; event gate; event E stamps; list L in-order; wait L gate; signal L E; signal L E
        launch L signal=E; close L; execute Q L,L,L; host-signal gate; sync Q",
    )
    .recent()
    .times(3);
}
