//! Each kind of list, and each way to run one. Where a script opens `gate` late, nothing before
//! that point can have finished, and a wait of the tracer's would hang it.

use xputrace::model::Untimed::{NoStamps, Overwritten};

use super::script::script;

const WORK: &str = "launch L; copy L; barrier L; fill L; launch L";
const TRANSFERS: &str = "fill L; barrier L; copy L";

#[test]
fn every_kind_of_command_is_timed() {
    let commands = "image A; image B; launch L; cooperative L; with-arguments L; indirect L; copy L
        fill L; copy-region L; write-image L A; copy-image L B A; read-image L B; timestamp L; barrier L";
    script(format!("immediate L; {commands}; sync L")).recent().times(12);
    script(format!("queue Q; list L; {commands}; close L; execute Q L; sync Q")).recent().times(12);
}

#[test]
fn hints_take_no_event_and_are_counted() {
    script("queue Q; list L; prefetch L; advise L; launch L; close L; execute Q L; sync Q")
        .loses(1, &[NoStamps; 2]);
}

#[test]
fn each_kind_of_immediate_list_is_timed() {
    for (kind, work, count) in [
        ("", WORK, 5),
        ("in-order", WORK, 5),
        ("synchronous", WORK, 5),
        ("copy", TRANSFERS, 3),
        ("copy in-order", TRANSFERS, 3),
    ] {
        let work = format!("{work};").repeat(200);
        script(format!("immediate L {kind}; {work} sync L"))
            .recent()
            .driver("OVERLAP", 3)
            .times(count * 200);
    }
}

/// Runs a list of `count` commands 1,000 times with no wait between.
fn replay(list: &str, queue: &str, work: &str, count: usize) {
    let runs = "execute Q L;".repeat(1000);
    script(format!(
        "event gate; event E; {queue}; list L {list}; wait L gate; {work}; close L
        {runs} host-signal gate; sync Q; show-memory"
    ))
    .recent()
    .times(count * 1000);
}

#[test]
fn a_thousand_replays_with_no_wait_are_all_timed() {
    replay("", "queue Q", "fill L signal=E; barrier L; launch L", 3);
}

#[test]
fn so_are_those_of_an_in_order_list() {
    replay("in-order", "queue Q", "launch L signal=E; copy L signal=E; reset L E", 2);
}

#[test]
fn so_are_those_of_a_copy_only_list() {
    replay("copy", "queue Q copy", "reset L E; fill L signal=E; copy L wait=E", 2);
}

#[test]
fn so_are_those_of_a_list_that_is_appended_to_an_immediate_one() {
    replay("", "immediate Q", "launch L; fill L", 2);
}

#[test]
fn a_long_list_may_be_run_twice_in_one_call() {
    let work = "launch L ns=0;".repeat(300);
    script(format!("queue Q; list L; {work} close L; execute Q L,L fence; fence Q")).times(600);
}

#[test]
fn a_list_may_be_recorded_again() {
    let round = "launch L; copy L; close L; execute Q L; execute Q L; sync Q; clear L;";
    script(format!("queue Q; list L; {}", round.repeat(20))).times(80);
    let round = "copy L; close L; execute Q L,L,L; sync Q; clear L;";
    script(format!("queue Q copy; list L copy; {}", round.repeat(20))).times(60);
}

#[test]
fn a_clone_is_timed_and_outlives_its_original() {
    script(format!(
        "queue Q; list L cloneable; {WORK}; close L; clone C L; execute Q L,C; execute Q C; sync Q
        destroy L; list M; launch M; close M; execute Q C,M,C; sync Q"
    ))
    .recent()
    .times(26);
}

#[test]
fn a_mutated_command_is_shown_as_it_ran() {
    let run = "close L; execute Q L; execute Q L; sync Q";
    script(format!(
        "queue Q; event E; event F; list L mutable; launch L; take-id L; launch L signal=E; {run}
        change-groups L; {run}; change-kernel L; {run}; change-event L signal=F; {run}; host-wait F
        change-event L; {run}"
    ))
    .recent()
    .times(20);
}

#[test]
fn a_graph_is_timed_at_each_replay_and_not_at_its_capture() {
    let replays = "replay L G;".repeat(50);
    script(format!(
        "event gate; event fork; event join; immediate L; immediate M; capture L
        launch L signal=fork; copy M wait=fork signal=join; launch L wait=join; reset L fork; reset L join
        graph G L; wait L gate; {replays} launch L; launch M; host-signal gate; sync L; sync M"
    ))
    .recent()
    .times(152);
}

#[test]
fn queues_devices_and_tiles_keep_their_own_work() {
    let places = ["device=0", "device=0", "device=1", "device=0 tile=1", "device=1 tile=0"];
    let each = |text: &dyn Fn(usize, &str) -> String| {
        String::from_iter(places.iter().enumerate().map(|(n, place)| text(n, place)))
    };
    let make = each(&|n, place| {
        format!("queue Q{n} {place}; list L{n} {place}; launch L{n}; fill L{n}; close L{n};")
    });
    let (run, wait) =
        (each(&|n, _| format!("execute Q{n} L{n};")), each(&|n, _| format!("sync Q{n};")));
    script(format!("{make} {} {wait}", run.repeat(10)))
        .driver("DEVICES", 2)
        .driver("TILES", 2)
        .times(100);
}

#[test]
fn a_list_may_move_from_queue_to_queue() {
    script(
        "queue P; queue Q; event E; list L; launch L; barrier L signal=E; close L
        execute P L; host-wait E; host-reset E; execute Q L; host-wait E; sync P; sync Q",
    )
    .times(4);
}

#[test]
fn runs_on_two_queues_at_once_are_counted_and_later_ones_timed() {
    script(
        "queue P; queue Q; event gate; list L; launch L wait=gate; close L; execute P L; execute Q L
        host-signal gate; sync P; sync Q; execute Q L; execute Q L; sync Q",
    )
    .loses(2, &[Overwritten; 2]);
}

#[test]
fn a_copy_only_list_is_timed_even_on_two_queues_at_once() {
    script(
        "queue P copy; queue Q copy; event gate; list L copy; copy L wait=gate; close L
        execute P L; execute Q L; host-signal gate; sync P; sync Q",
    )
    .times(2);
}

#[test]
fn the_last_run_of_a_list_with_no_twin_is_timed_though_only_events_are_waited_for() {
    script(
        "queue Q copy; event gate; event done; list L copy; wait L gate; copy-region L; close L
        list M copy; barrier M signal=done; close M; execute Q L; execute Q L; execute Q M
        host-signal gate; host-wait done; exit",
    )
    .loses(2, &[Overwritten]);
}

#[test]
fn work_behind_a_kernel_that_never_ends_is_pending() {
    let verdict = script(
        "queue Q; event E; list L; launch L; barrier L signal=E; hold L; close L
        execute Q L; execute Q L; host-wait E; exit",
    )
    .run();
    assert_eq!((verdict.timed, verdict.untimed.len(), verdict.pending), (2, 0, 4));
}
