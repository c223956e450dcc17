//! A program hangs. `top` tells in what, and so does the trace once the program has been killed.

use std::os::unix::process::ExitStatusExt;

use xputrace_tests::{Export, Invocation, Sandbox, client, product, wait_until};

use crate::common::{only_line, scenario};

fn check_hang(variables: &[&str], signal: i32) {
    let sandbox = Sandbox::new();
    let mut command = scenario(&sandbox, "safety/habits", "hangs");
    variables.iter().for_each(|name| _ = command.env(name, "1"));
    let trace = command.prepare_trace();
    let mut running = command.spawn();
    running.wait_for_output("\n");
    // On a network disk it fails until the file's first notes are written.
    let top = |target: &str| sandbox.xputrace().args(["top", target]).run().stdout;
    let mut live = String::new();
    wait_until("both threads to block", || {
        live = top(&running.pid().to_string());
        live.contains(" in clFinish") && live.contains(" in clWaitForEvents")
    });
    let pid = running.pid();
    running.signal(signal);
    let output = running.wait();
    assert_eq!(output.status.signal(), Some(signal));

    let [queue, other, event] = Vec::from_iter(output.stdout.split_whitespace())[..] else {
        panic!("{output:?}")
    };
    for (report, state) in [(live, "running"), (top("trace1"), "killed, ran another program")] {
        assert!(report.starts_with(&format!("habits ({pid}): {state}")), "{report}");
        let wait = format!("in clWaitForEvents(num_events=1, event_list=[{event}])");
        for (call, launches) in [(format!("in clFinish(command_queue={queue})"), 3), (wait, 2)] {
            let expected =
                format!("{call}\n    waits for {launches} × increment on queue {queue},");
            assert!(report.contains(&expected), "{expected}\n{report}");
        }
        let unawaited = format!("  pending: 1 × clEnqueueMarkerWithWaitList on queue {other},");
        assert!(report.lines().last().unwrap().starts_with(&unawaited), "{report}");
    }
    let summary = trace.summary_with_warnings();
    assert_eq!((summary.total("unfinished_calls"), summary.total("pending_commands")), (2, 4));
}

#[test]
fn a_hang_shows_its_calls_and_their_work_before_and_after_ctrl_c() {
    check_hang(&[], libc::SIGINT);
}

#[test]
fn a_hang_shows_them_on_a_network_disk_too() {
    check_hang(&["NETWORK"], libc::SIGKILL);
}

/// For each of that many blocked threads: its function, and what `top` says that it waits for.
/// Then what else is pending.
fn waits(sandbox: &Sandbox, program: &mut Invocation, threads: usize) -> Vec<String> {
    program.prepare_trace();
    let (running, mut report) = (program.spawn(), String::new());
    wait_until("all threads to block", || {
        report = sandbox.xputrace().arg("top").arg(running.pid().to_string()).run().stdout;
        report.lines().filter(|line| line.contains(" in ") && line.contains("Synchronize(")).count()
            == threads
    });
    running.signal(libc::SIGKILL);
    running.wait();
    let mut waits = Vec::<String>::new();
    for line in report.lines() {
        let work =
            line.split([' ', '['].as_slice()).take_while(|word| !["on", "1x8]"].contains(word));
        let work = Vec::from_iter(work).join(" ");
        if let Some(work) = work.strip_prefix("    waits for") {
            waits.last_mut().unwrap().push_str(work);
        } else if let Some((_, call)) = line.split_once(" in ") {
            waits.push(format!("{}:", call.split('(').next().unwrap()));
        } else if line.starts_with("  pending") {
            waits.push(work.trim().to_owned());
        }
    }
    waits.sort();
    waits
}

#[test]
fn top_names_the_work_behind_each_kind_of_level_zero_wait() {
    let immediate = "immediate L in-order; wait L gate; launch L";
    let regular =
        "queue Q; list L; list M; list N; wait L gate; launch L; close L; launch N; close N";
    let run = "close M; execute Q L; execute Q M fence; execute Q N";
    for (script, expected) in [
        (format!("{immediate}; launch L; sync L"), &["zeCommandListHostSynchronize: 2 × spin"][..]),
        (
            format!("{immediate} signal=E; launch L; host-wait E"),
            &["pending: 1 × spin", "zeEventHostSynchronize: 1 × spin"],
        ),
        (
            format!("{immediate}; signal L E; launch L; host-wait E"),
            &["pending: 1 × spin", "zeEventHostSynchronize: 1 × spin"],
        ),
        (format!("{regular}; launch M; {run}; sync Q"), &["zeCommandQueueSynchronize: 3 × spin"]),
        (
            format!("{regular}; launch M; {run}; fence Q"),
            &["pending: 1 × spin", "zeFenceHostSynchronize: 2 × spin"],
        ),
        (
            format!("{regular}; launch M signal=E; launch M; {run}; host-wait E"),
            &["pending: 1 × spin", "zeEventHostSynchronize: 1 × spin a list with 2 × spin"],
        ),
        (
            format!("{regular}; signal M E; clear M; launch M; {run}; host-wait E"),
            &["pending: 3 × spin", "zeEventHostSynchronize:"],
        ),
    ] {
        let sandbox = Sandbox::new();
        std::fs::write(sandbox.path().join("script"), format!("event gate; event E; {script}"))
            .unwrap();
        let mut program = sandbox.command(env!("CARGO_BIN_EXE_level-zero-script"));
        program.arg(&product().software_driver).arg("script");
        assert_eq!(waits(&sandbox, &mut program, 1), expected, "{script}");
    }
}

#[test]
fn top_names_the_inferences_behind_each_kind_of_npu_wait() {
    let sandbox = Sandbox::new();
    let mut program = sandbox.command(client("npu_inference").level_zero().build());
    program.software_driver().env("ZE_SOFTWARE_NPU", "1").arg("hangs");
    assert_eq!(
        waits(&sandbox, &mut program, 4),
        [
            "zeCommandQueueSynchronize: 3 × x",
            "zeEventHostSynchronize: 1 × x",
            "zeEventHostSynchronize: a list with 1 × x",
            "zeFenceHostSynchronize: 2 × x"
        ]
    );
}

#[test]
fn a_segmentation_fault_keeps_every_call() {
    let sandbox = Sandbox::new();
    let mut command = scenario(&sandbox, "safety/bad_disk", "crashes");
    let trace = command.prepare_trace();
    assert_eq!(command.run().status.signal(), Some(libc::SIGSEGV));
    assert_eq!(trace.summary().total("calls"), 200_000);
}

#[test]
fn top_of_an_untraced_process_says_what_to_do() {
    let sandbox = Sandbox::new();
    let untraced = sandbox.command("cat").spawn();
    let output = sandbox.xputrace().arg("top").arg(untraced.pid().to_string()).run();
    assert_eq!(output.status.code(), Some(2));
    assert!(only_line(&output.stderr).contains("has no trace; run it under"), "{output:?}");
}

#[test]
fn top_takes_the_id_of_record_for_its_trace() {
    let sandbox = Sandbox::new();
    let mut record = sandbox.xputrace();
    record.args(["record", "sh", "-c", "$0 hangs; true"]);
    let running = record.arg(client("safety/habits").opencl().build()).spawn();
    wait_until("the blocked call", || {
        let top = sandbox.xputrace().arg("top").arg(running.pid().to_string()).run();
        top.stdout.contains(" in clWaitForEvents")
    });
}

#[test]
fn tops_rates_and_busy_share_are_those_of_the_exported_timeline() {
    let sandbox = Sandbox::new();
    let (_, trace) = sandbox.command(client("launch").opencl().build()).arg("500").trace();
    let report = sandbox.xputrace().arg("top").arg(trace.path()).succeed().stdout;
    let number_before = |unit: &str| -> f64 {
        let before = report.split_once(unit).expect(&report).0;
        before.rsplit(' ').next().unwrap().replace(',', "").parse().unwrap()
    };
    let (export, records) = (trace.export(), trace.records());
    let nanos = |ticks| records.definitions().clock.nanos(ticks).0 as i64;
    let end = nanos(records.definitions().end.unwrap()) - nanos(records.calls[0].start);
    let start = (end - 1_000_000_000).max(0);
    let spans =
        |category| export.slices(category).into_iter().map(|slice| (slice, Export::span(slice)));
    let calls = spans("api").filter(|(_, span)| span.0 >= start).count();
    let kernels =
        spans("device").filter(|(slice, span)| slice["name"] == "increment" && span.1 >= start);
    let busy: i64 = spans("device").map(|(_, span)| (span.1 - span.0.max(start)).max(0)).sum();
    let length = (end - start) as f64;
    assert_eq!(number_before(" calls/s"), (calls as f64 * 1e9 / length).round());
    assert_eq!(number_before(" kernels/s"), (kernels.count() as f64 * 1e9 / length).round());
    assert!((number_before("% busy") - 100.0 * busy as f64 / length).abs() < 0.1, "{report}");
}
