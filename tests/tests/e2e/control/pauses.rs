//! Pausing from code, by the clock, and from outside.

use std::time::{Duration, SystemTime};

use xputrace_tests::{Sandbox, Trace, wait_until};

use super::{Driven, conclusions, numbers, program, record, run};

fn wait_for_state(trace: &Trace, process: usize, is_paused: bool) {
    wait_until("the request to be followed", || {
        let read = xputrace::model::Trace::open(trace.path()).unwrap();
        let pauses = read.processes()[process].pauses();
        pauses.last().is_some_and(|(_, end)| end.is_none()) == is_paused
    });
}

#[test]
fn what_is_made_while_paused_is_named_and_timed_afterwards() {
    let sandbox = Sandbox::new();
    let words =
        "setup launch=5 call=2 resume launch=3 call=1 pause launch=4 call=1 release resume call=1";
    let (_, trace) = program(&sandbox, "START_PAUSED=1", words).trace_unchanged();
    let summary = trace.summary();
    assert_eq!((summary.commands("slow"), summary.commands("increment")), (3, 3));
    assert_eq!((summary.calls("clEnqueueNDRangeKernel"), summary.calls("clCreateKernel")), (6, 0));
    assert!(summary.row("device", "slow")["module"].is_u64());
    assert_eq!(numbers(&trace), [2, 4]);
    assert_eq!(conclusions(&summary), [""; 0]);
    assert_eq!(conclusions(&record(&sandbox, "", "setup launch=1").summary()).len(), 4);

    let commands =
        ["summary", "summary --json", "print", "top", "export -o x.json", "export -o x.parquet"];
    for command in commands.into_iter().chain(["diff trace2"]) {
        let output = sandbox.xputrace().args(command.split(' ')).arg("trace1").run();
        let said = output.stdout + &output.stderr;
        assert_eq!(said.matches("Paused 2 times").count(), 1, "{command}: {said}");
    }
    assert_eq!(trace.export().slices("omission").len(), 2);
}

#[test]
fn a_kill_during_a_pause_leaves_the_pause_on_record() {
    let sandbox = Sandbox::new();
    let mut command = program(&sandbox, "", "call=2 pause call=5 kill");
    let trace = command.prepare_trace();
    assert!(!command.run().status.success());
    assert_eq!(numbers(&trace), [0, 1]);
    assert!(run(&sandbox, "summary trace1").contains("and up to the end"));
}

#[test]
fn a_delay_ends_by_itself_and_so_does_a_duration() {
    let sandbox = Sandbox::new();
    assert!(numbers(&record(&sandbox, "DELAY=1h", "call=3")).is_empty());
    // A delay that is over by the first call leaves nothing out.
    let whole = record(&sandbox, "DELAY=1ms DURATION=1h", "sleep=5 call=3");
    assert!(numbers(&whole).len() == 3 && whole.summary()["omissions"].is_null());

    let (mut driven, trace) = Driven::start(&mut program(&sandbox, "DELAY=300ms", ""));
    driven.obey("call=1");
    wait_for_state(&trace, 0, false);
    driven.obey("call=1");
    driven.finish();
    assert_eq!(numbers(&trace).last(), Some(&1));

    let mut command = program(&sandbox, "START_PAUSED=1 DURATION=50ms", "");
    let (mut driven, trace) = Driven::start(&mut command);
    driven.obey("call=1 resume");
    wait_for_state(&trace, 0, true);
    driven.obey("call=1");
    driven.finish();
    assert!(numbers(&trace).is_empty());
    assert!(run(&sandbox, "summary trace4").contains("Paused 2 times"));
}

#[test]
fn a_delay_counts_from_the_start_of_the_run() {
    let sandbox = Sandbox::new();
    let client = xputrace_tests::client("control").opencl().arg("-rdynamic").build();
    let mut shell = sandbox.command("sh");
    shell.args(["-c", r#"sleep 0.3; "$0" call=2"#]).arg(client).env("XPUTRACE_DELAY", "250ms");
    assert_eq!(numbers(&shell.trace().1), [0, 1]);
}

fn check_requests(variable: &str) {
    let sandbox = Sandbox::new();
    let (mut driven, trace) = Driven::start(program(&sandbox, "", "").env(variable, "1"));
    driven.obey("call=2");
    wait_until("the file's first notes", || xputrace::model::Trace::open(trace.path()).is_ok());
    run(&sandbox, "pause trace1");
    wait_for_state(&trace, 0, true);
    assert!(run(&sandbox, "top trace1").contains("running, with recording paused"));
    driven.obey("call=2");
    run(&sandbox, &format!("resume {}", driven.running.pid()));
    wait_for_state(&trace, 0, false);
    driven.obey("call=1");
    driven.finish();
    assert_eq!(numbers(&trace), [0, 1, 4]);
}

#[test]
fn a_running_program_is_paused_and_resumed_from_outside() {
    check_requests("LOCAL");
}

#[test]
fn so_it_is_on_a_network_disk() {
    check_requests("NETWORK");
}

#[test]
fn a_request_holds_for_processes_that_start_later_and_a_pid_picks_one() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path().join("shared")).unwrap();
    run(&sandbox, "pause shared");
    let (trace, mut command) =
        (sandbox.trace("shared"), program(&sandbox, "OUTPUT=shared RUN=1", ""));
    let mut both = [(); 2].map(|()| {
        let mut driven = Driven { running: command.preload_tracer().spawn(), words: 0 };
        driven.obey("call=5");
        driven
    });
    run(&sandbox, &format!("resume {}", both[1].running.pid()));
    wait_for_state(&trace, 1, false);
    both.iter_mut().for_each(|driven| driven.obey("call=1"));
    assert_eq!(trace.summary().total("calls"), 1);
    run(&sandbox, "resume shared");
    wait_for_state(&trace, 0, false);
    both.iter_mut().for_each(|driven| driven.obey("call=10"));
    both.into_iter().for_each(Driven::finish);
    assert_eq!(trace.summary().total("calls"), 21);

    let refused = sandbox.xputrace().args(["pause", "."]).run();
    assert!(refused.stderr.contains("is not a trace") && refused.status.code() == Some(2));
}

#[test]
fn an_old_request_gives_way_to_the_duration_and_to_the_program() {
    for (request, settings, words, expected) in [
        ("resume", "START_PAUSED=1 DURATION=2h", "call=2", 2),
        ("resume", "START_PAUSED=1 DURATION=30m", "call=2", 0),
        ("resume", "", "pause call=2", 0),
        ("pause", "", "resume call=2", 2),
    ] {
        let sandbox = Sandbox::new();
        std::fs::create_dir(sandbox.path().join("shared")).unwrap();
        run(&sandbox, &format!("{request} shared"));
        let requests = std::fs::File::open(sandbox.path().join("shared/requests")).unwrap();
        requests.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
        program(&sandbox, &format!("OUTPUT=shared {settings}"), words).preload_tracer().succeed();
        assert_eq!(numbers(&sandbox.trace("shared")).len(), expected, "{settings} {words}");
    }
}

#[test]
fn a_pause_can_be_ended_in_a_forked_child_and_after_its_first_thread_has_gone() {
    for (words, process) in [("call=1 fork call=1", 1), ("thread sleep=300 call=1", 0)] {
        let sandbox = Sandbox::new();
        let (mut driven, trace) = Driven::start(&mut program(&sandbox, "START_PAUSED=1", ""));
        driven.obey(words);
        run(&sandbox, "resume trace1");
        // If the old flusher had yet to end, it takes one more call to start another.
        wait_until("a recorded call", || {
            driven.obey("call=1");
            trace.summary().total("calls") > 0
        });
        assert_eq!(trace.files().len(), process + 1);
        driven.finish();
    }
}
