//! Pauses, filters and sampling, on immediate and replayed lists.

use xputrace::model::Untimed::NotSampled;

use super::script::script;

#[test]
fn lists_and_events_made_while_paused_are_timed_afterwards() {
    for list in ["", "in-order"] {
        let runs = "execute Q L;".repeat(3);
        script(format!(
            "event gate; event E; queue Q; immediate I; list L {list}; wait L gate; launch L signal=E
            barrier L; copy L; close L; {runs} launch I; resume; {runs} launch I; pause; {runs} launch I
            resume; {runs} host-signal gate; sync Q; sync I; show-memory"
        ))
        .recent()
        .setting("START_PAUSED", 1)
        .times(6 * 3 + 1);
    }
}

#[test]
fn one_in_n_is_timed_and_the_rest_are_counted() {
    // The first two are always timed.
    let appends =
        format!("immediate L in-order; event E; {} sync L", "launch L signal=E;".repeat(102));
    let replays = |wait| {
        format!(
            "queue Q; list L; launch L; close L; {} sync Q",
            format!("execute Q L; {wait}").repeat(102)
        )
    };
    for text in [appends, replays(""), replays("sync Q;")] {
        script(&text).recent().setting("DEVICE_TIMING", 10).loses(12, &[NotSampled; 90]);
        script(&text).recent().setting("DEVICE_TIMING", "none").loses(0, &[NotSampled; 102]);
    }
}

#[test]
fn a_filter_on_kernels_keeps_copies_and_one_on_functions_keeps_all_work() {
    let text =
        "event E; immediate I; queue Q; list L; launch I signal=E; copy I; sync I; host-reset E
        launch L signal=E; fill L; close L; execute Q L; sync Q";
    script(text).recent().setting("EXCLUDE_KERNEL", "*").times(2);
    script(text).recent().setting("EXCLUDE_FUNCTION", "*").times(4);
    script(text).recent().setting("API", "opencl").times(0);
}
