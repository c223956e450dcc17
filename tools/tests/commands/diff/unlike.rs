//! Sides that do not hold the same work, and differences that pooled rows would hide.

use xputrace_format::capture::Selection;
use xputrace_format::npu::Graph;
use xputrace_format::{Checksum, Command, HostTicks, Moment, UntimedReason};

use super::*;
use crate::builder::BUILD;
use crate::cluster::rank;

fn lines(folder: &TempDir) -> Vec<String> {
    serde_json::from_value(report(folder)["verdict"]["lines"].take()).unwrap()
}

/// Each path is a run, with a file for each of its processes.
fn runs<const N: usize>(runs: [(&str, Vec<Builder>); N]) -> TempDir {
    let folder = folder_with([]);
    for (path, processes) in runs {
        processes.into_iter().for_each(|process| drop(process.write(&folder.path().join(path))));
    }
    folder
}

/// A rank for each length of the kernel.
fn job(kernels: &[u64]) -> Vec<Builder> {
    let of_rank = |(number, &kernel)| {
        Run { kernel, ..USUAL }.build_in(rank(number, 8, 10, |it| it), |_, _| {})
    };
    (0..).zip(kernels).map(of_rank).collect()
}

/// Transfers of one size on the current thread, each with its time and hash.
fn fetch(trace: &mut Builder, transfers: &[(u64, u64)]) {
    for &(at, hash) in transfers {
        let submitted_by = Moment { thread: trace.current_thread(), at: HostTicks(at) };
        let (label, hash) = (LabelId(1), Some(hash));
        let checksum = Checksum { submitted_by, sequence: at, label, bytes: 64, hash };
        trace.device_record(DeviceRecord::Checksum(checksum));
    }
}

fn fail(trace: &mut Builder) {
    trace.enter(BUILD, 900 * MILLI, &[0]);
    trace.exit(-61, 900 * MILLI + 1, &[u64::MAX]);
}

#[test]
fn other_ranks_are_no_regression_and_no_all_clear() {
    for [old, new] in [[2, 4], [4, 3]] {
        let folder = runs([("old", job(&vec![MILLI; old])), ("new", job(&vec![MILLI; new]))]);
        let expected = format!("the runs do not have the same ranks: {old} → {new} have a file");
        assert_eq!(lines(&folder)[0], format!("Cannot tell: {expected}."));
    }
}

#[test]
fn one_slow_rank_is_named() {
    let with_rank_5 = |kernel| {
        let mut kernels = [MILLI; 8];
        kernels[5] = kernel;
        lines(&runs([("old", job(&[MILLI; 8])), ("new", job(&kernels))])).join("\n")
    };
    assert!(!with_rank_5(MILLI).contains("rank"));
    let unsure = with_rank_5(MILLI * 6 / 5);
    assert!(
        unsure.contains("Ranks: device time grew most in rank 5: 42.1 ms → 49.9 ms"),
        "{unsure}"
    );
    let sure = with_rank_5(4 * MILLI);
    assert!(sure.starts_with("Regression: ") && sure.contains(": device time grew most in rank 5"));
    assert!(!sure.contains("Ranks: "), "{sure}");
}

#[test]
fn a_failure_and_a_divergence_name_their_rank() {
    let mut new = job(&[MILLI; 3]);
    fail(&mut new[2]);
    let text = transcript(&runs([("old", job(&[MILLI; 3])), ("new", new)]), "diff old new");
    assert!(text.contains("CL_INVALID_BUFFER_SIZE: 0 → 1 time, first in rank 2."), "{text}");
    assert!(text.contains("Thread 1 in rank 2 diverges"), "{text}");
}

#[test]
fn results_are_compared_rank_by_rank_whichever_is_first() {
    let fetching = |transfers: [[(u64, u64); 2]; 2]| {
        let mut ranks = job(&[MILLI; 2]);
        ranks.iter_mut().zip(transfers).for_each(|(rank, transfers)| fetch(rank, &transfers));
        ranks
    };
    let contents = |new| {
        let old = fetching([[(1, 10), (2, 11)], [(3, 20), (4, 21)]]);
        let found =
            report(&runs([("old", old), ("new", fetching(new))]))["behaviour"]["contents"].take();
        json!([found["different"], found["first"]["rank"], found["first"]["number"]])
    };
    assert_eq!(contents([[(3, 10), (4, 99)], [(1, 20), (2, 21)]]), json!([1, 0, 2]));
    assert_eq!(contents([[(3, 20), (4, 21)], [(1, 10), (2, 11)]]), json!([4, 1, 1]));
}

#[test]
fn threads_that_race_neither_hide_a_wrong_result_nor_take_its_place() {
    let fetching = |hashes: [u64; 4]| {
        let mut trace = USUAL.build();
        for (thread, hash) in (2..).zip(hashes) {
            trace.thread(thread);
            fetch(&mut trace, &[(thread.into(), hash)]);
        }
        vec![trace]
    };
    let contents = |new| {
        // 8 and 9 are one result that varies.
        let old = [("old/1", fetching([1, 2, 3, 8])), ("old/2", fetching([3, 1, 9, 2]))];
        let [one, other] = old;
        let found =
            report(&runs([one, other, ("new", fetching(new))]))["behaviour"]["contents"].take();
        json!([found["compared"], found["different"], found["unsteady"], found["first"]["number"]])
    };
    assert_eq!(contents([2, 7, 3, 1]), json!([3, 0, 1, null]));
    assert_eq!(contents([2, 1, 99, 7]), json!([3, 1, 1, 3]));
}

#[test]
fn a_failure_in_some_new_runs_is_a_regression() {
    let three = || [(); 3].map(|()| USUAL.build());
    let mut new = three();
    new[1..].iter_mut().for_each(fail);
    let folder = sides(three(), new);
    assert_eq!(
        lines(&folder)[0],
        "Regression: clBuildProgram fails with CL_INVALID_BUFFER_SIZE: 0 → 1 time in 2 of the runs."
    );
    assert!(report(&folder)["behaviour"]["new_failures"][0]["context"].is_object());
}

#[test]
fn work_that_has_no_match_or_lost_its_times_gets_no_all_clear() {
    // Both sides also have the usual kernel.
    let with_large = |name: &str, is_timed: bool| {
        let mut trace = USUAL.build();
        trace.label(7, Category::Kernel, name);
        let (thread, at) = (trace.current_thread(), HostTicks(99 * MILLI));
        trace.call(APPEND, [at.0, at.0 + 1_000], &[]);
        let (queue, label, submitted_by) = (QueueId(0), LabelId(7), Moment { thread, at });
        let command = Command { queue, sequence: 40, label, submitted_by };
        trace.device_record(DeviceRecord::Submitted(command));
        if is_timed {
            let finished = samples::finished(command, [100 * MILLI, 500 * MILLI]);
            trace.device_record(DeviceRecord::Finished(finished));
        }
        [trace]
    };
    let renamed = lines(&sides(with_large("gemm", true), with_large("gemm2", true)));
    assert!(renamed[0].contains("work that the old side lacks, such as gemm2 "), "{renamed:?}");
    let pending = lines(&sides(with_large("gemm", true), with_large("gemm", false)));
    assert!(
        pending[0].starts_with("Cannot tell: the new side has no times for gemm "),
        "{pending:?}"
    );
    assert!(pending.contains(&"Device commands with no times: 0 → 1.".into()));
}

#[test]
fn a_longer_run_is_not_put_down_to_a_part_that_shrank() {
    // Three parts grow, each by less than the device's shrinks.
    let mut new = USUAL.build();
    new.call(APPEND, [1_000 * MILLI, 1_900 * MILLI], &[]);
    new.call(BUILD, [1_900 * MILLI, 2_800 * MILLI], &[0]);
    let folder = sides([Run { kernel: 30 * MILLI, ..USUAL }.build()], [new]);
    assert_eq!(report(&folder)["parts"][0]["activity"], "device");
    assert!(lines(&folder)[0].ends_with("longer, mostly in application."), "{:?}", lines(&folder));
}

#[test]
fn another_program_host_or_arguments_are_listed_and_the_arguments_stay_private() {
    let started = |program: &str, argument: &str, host: &str| {
        let mut trace = USUAL.build();
        trace.note(Note::Process(xputrace_format::note::Process {
            program: program.into(),
            command_line: vec![program.into(), argument.into()],
            host: host.into(),
            ..Default::default()
        }));
        [trace]
    };
    let against =
        |new| transcript(&sides(started("/a/app", "secret", "alpha"), new), "diff old new");
    for (new, expected) in [
        (started("/a/app", "secret", "alpha"), "Stack: the same program, arguments, hosts,"),
        (started("/b/app", "secret", "alpha"), "Stack: program /a/app → /b/app.\n"),
        (started("/a/app", "secret2", "alpha"), "Stack: other arguments.\n"),
        (started("/a/app", "secret", "beta"), "Stack: host alpha → beta.\n"),
    ] {
        let text = against(new);
        assert!(text.contains(expected) && !text.contains("secret"), "{text}");
    }
}

/// Executions of a label on a queue, long after the usual ones, from the `first` of its sequence.
fn add_work(trace: &mut Builder, [queue, label]: [u32; 2], first: u64, count: u64, nanos: u64) {
    for sequence in first..first + count {
        let command = later_command(trace, [queue, label], sequence);
        let start = command.submitted_by.at.0 + 2_000;
        let finished = samples::finished(command, [start, start + nanos]);
        trace.device_record(DeviceRecord::Finished(finished));
    }
}

fn later_command(trace: &mut Builder, [queue, label]: [u32; 2], sequence: u64) -> Command {
    let at = HostTicks((100 + 20 * sequence) * MILLI);
    trace.call(APPEND, [at.0, at.0 + 1_000], &[]);
    let submitted_by = Moment { thread: trace.current_thread(), at };
    Command { queue: QueueId(queue), sequence, label: LabelId(label), submitted_by }
}

#[test]
fn a_slow_device_is_not_hidden_by_another_of_its_model() {
    let with_second = |nanos| {
        let mut trace = USUAL.build();
        trace.device(1, "Example GPU", 1_000_000_000, 64);
        add_work(&mut trace, [1, 0], 0, 10, nanos);
        [trace]
    };
    let lines = lines(&sides(with_second(MILLI / 4), with_second(3 * MILLI / 4)));
    assert!(lines[0].starts_with("Regression: axpy 1024x768/16x16 (device 1) is"), "{lines:?}");
}

#[test]
fn a_second_device_on_one_side_does_not_merge_group_sizes() {
    let with_other_groups = |nanos, devices| {
        let mut trace = USUAL.build();
        (1..devices).for_each(|id| trace.device(id, "Example GPU", 1_000_000_000, 64));
        for sequence in 40..50 {
            let command = later_command(&mut trace, [0, 0], sequence);
            let start = command.submitted_by.at.0 + 2_000;
            let mut finished = samples::finished(command, [start, start + nanos]);
            finished.work.group_size = [8, 8, 1];
            trace.device_record(DeviceRecord::Finished(finished));
        }
        [trace]
    };
    let lines = lines(&sides(with_other_groups(MILLI, 1), with_other_groups(2 * MILLI, 2)));
    assert!(lines[0].starts_with("Regression: axpy 1024x768/8x8 is"), "{lines:?}");
}

#[test]
fn graphs_that_were_numbered_in_another_order_are_matched_by_their_hashes() {
    let with_graphs = |names: [&str; 2]| {
        let mut trace = USUAL.build();
        for (index, name) in (0..).zip(names) {
            let (label, hash) = (LabelId(7 + index), Some(index.to_string()));
            trace.label(label.0, Category::Inference, name);
            trace.note(Note::Graph(Graph { name: name.into(), label, hash, ..Graph::default() }));
            let index = u64::from(index);
            add_work(&mut trace, [0, label.0], 40 + 10 * index, 10, (1 + 3 * index) * MILLI);
        }
        [trace]
    };
    let (first, second) = ("x[8] -> y #d21a", "x[8] -> y #d21a.2");
    let lines = lines(&sides(with_graphs([first, second]), with_graphs([second, first])));
    assert!(lines[0].starts_with("No regression."), "{lines:?}");
}

#[test]
fn barriers_without_times_are_no_reason_for_doubt_and_copies_are() {
    let with_untimed = |category| {
        let mut trace = USUAL.build();
        trace.label(7, category, "other");
        for sequence in 40..100 {
            let command = later_command(&mut trace, [0, 7], sequence);
            trace.device_record(DeviceRecord::Untimed(command, UntimedReason::NoStamps));
        }
        [trace]
    };
    let status = |category| status(&sides(with_untimed(category), with_untimed(category)), "");
    assert_eq!([Category::Barrier, Category::Transfer].map(status), [0, 2]);
}

#[test]
fn work_that_sampling_missed_on_one_side_is_named() {
    let [mut old, mut new] = [USUAL.build(), USUAL.build()];
    [&mut old, &mut new].into_iter().for_each(|it| it.label(7, Category::Kernel, "gemm"));
    add_work(&mut old, [0, 7], 40, 10, 15 * MILLI);
    let command = later_command(&mut new, [0, 7], 49);
    let command = Command { sequence: Command::NO_SEQUENCE, ..command };
    new.device_record(DeviceRecord::Unsampled(command, Work::default()));
    new.note(Note::Selection(Selection { timed_one_in: Some(100), ..Selection::default() }));
    let lines = lines(&sides([old], [new]));
    assert!(lines[0].starts_with("Cannot tell: sampling missed gemm "), "{lines:?}");
    assert!(lines.contains(&"Timed on one side only: gemm 1024x768/16x16, for 150 ms.".into()));
}

#[test]
fn checksums_of_nothing_give_no_all_clear() {
    let hashing = || {
        let mut trace = USUAL.build();
        trace.note(Note::Selection(Selection { has_checksums: true, ..Selection::default() }));
        [trace]
    };
    let lines = lines(&sides(hashing(), hashing()));
    assert!(lines[0].starts_with("Cannot tell: no checksum could be compared"), "{lines:?}");
}
