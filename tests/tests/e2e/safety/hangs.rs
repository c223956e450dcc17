//! A program hangs. `top` tells in what, and so does the trace once the program has been killed.

use std::os::unix::process::ExitStatusExt;

use xputrace_tests::{Export, Sandbox, client, wait_until};

use crate::common::{only_line, scenario};

fn check_hang(variables: &[&str], signal: i32) {
    let sandbox = Sandbox::new();
    let mut command = scenario(&sandbox, "safety/habits", "hangs");
    variables.iter().for_each(|name| _ = command.env(name, "1"));
    let trace = command.prepare_trace();
    let mut running = command.spawn();
    running.wait_for_output("\n");
    let top = |target: &str| sandbox.xputrace().args(["top", target]).succeed().stdout;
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
    for (report, state) in [(live, "running"), (top("trace1"), "killed")] {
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
    let output = Sandbox::new().xputrace().arg("top").arg(std::process::id().to_string()).run();
    assert_eq!(output.status.code(), Some(2));
    assert!(only_line(&output.stderr).contains("has no trace; run it under"), "{output:?}");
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
