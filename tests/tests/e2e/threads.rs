//! Calls from many threads, from within other calls, and in great numbers.

use xputrace_tests::Sandbox;

use crate::common::{assert_counts_up, marks, scenario};

#[test]
fn each_thread_keeps_its_own_calls_in_order_up_to_its_last_destructor() {
    let sandbox = Sandbox::new();
    let (output, trace) = scenario(&sandbox, "threads", "waves").trace();
    assert_eq!(trace.summary().calls("clGetPlatformInfo"), 24_000);
    let calls = trace.print();
    assert_eq!(output.stdout.lines().count(), 24);
    for line in output.stdout.lines() {
        let (thread, first) = line.split_once(' ').unwrap();
        let (thread, first): (u32, u64) = (thread.parse().unwrap(), first.parse().unwrap());
        let own = marks(calls.iter().filter(|call| call.thread == thread));
        assert_counts_up(&own, first..first + 1000);
    }
}

#[test]
fn launches_from_many_threads_onto_one_queue_each_get_one_command() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "threads", "shared_queue").trace();
    assert_eq!(trace.summary().commands("idle"), 1600);
    let records = trace.records();
    let commands = Vec::from_iter(records.finished().iter().map(|finished| finished.command));
    assert_counts_up(&Vec::from_iter(commands.iter().map(|command| command.sequence)), 0..1600);
    let launches = records.calls.iter().filter(|call| call.name == "clEnqueueNDRangeKernel");
    let mut launches = Vec::from_iter(launches.map(|call| (call.start, call.thread)));
    let linked =
        commands.iter().map(|command| (command.submitted_by.at, command.submitted_by.thread));
    let mut linked = Vec::from_iter(linked);
    launches.sort();
    linked.sort();
    assert_eq!(linked, launches);
}

#[test]
fn calls_from_a_callback_lie_within_the_call_that_ran_it() {
    let sandbox = Sandbox::new();
    let records = scenario(&sandbox, "threads", "nested").trace().1.records();
    let [outer, first, second] = records.calls.last_chunk().unwrap();
    let names = [outer, first, second].map(|call| call.name.as_str());
    assert_eq!(names, ["clReleaseMemObject", "clGetPlatformInfo", "clGetPlatformInfo"]);
    assert!([outer.start, first.start, first.end, second.start, second.end, outer.end].is_sorted());
}

#[test]
fn a_process_whose_main_thread_ends_first_still_ends_with_its_last() {
    let sandbox = Sandbox::new();
    let mut command = scenario(&sandbox, "threads", "main_exits_first");
    // To sort platforms the loader starts their devices, whose threads never end.
    let (_, trace) = command.env("OCL_ICD_PLATFORM_SORT", "none").trace_unchanged();
    assert_counts_up(&marks(&trace.print()), 0..20);
    assert_eq!(trace.summary()["processes"][0]["exited"], true);
}

#[test]
fn an_exit_handler_may_make_the_first_call_after_the_last_thread_has_ended() {
    let sandbox = Sandbox::new();
    let mut command = scenario(&sandbox, "threads", "first_calls_after_main_ended");
    let (output, trace) = command.env("OCL_ICD_PLATFORM_SORT", "none").trace_unchanged();
    assert_eq!(output.stdout, "handled\n");
    assert_counts_up(&marks(&trace.print()), 0..10);
    // With nowhere to write, no flusher outlives the thread that tries to open the trace.
    std::fs::write(sandbox.path().join("file"), "").unwrap();
    let output = command.env("XPUTRACE_OUTPUT", "file/trace").succeed();
    assert!(output.stdout == "handled\n" && output.stderr.contains("cannot write"), "{output:?}");
}

#[test]
fn a_thread_that_is_busy_at_exit_leaves_its_calls_without_a_gap() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "threads", "busy_at_exit").trace();
    let marks = marks(&trace.print());
    assert_counts_up(&marks, 0..marks.len().max(1000) as u64);
    assert_eq!(trace.summary().calls("clGetPlatformInfo"), marks.len() as u64);
}

#[test]
fn a_million_polls_are_one_record_and_a_new_answer_starts_another() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "threads", "million_polls").trace();
    assert_eq!(trace.summary().calls("clGetEventInfo"), 1_000_002);
    let records = trace.records();
    let runs = Vec::from_iter(records.calls.iter().filter(|call| call.name == "clGetEventInfo"));
    let counts = runs.iter().map(|run| run.polls.map(|polls| polls.count));
    assert_eq!(Vec::from_iter(counts), [Some(1_000_000), Some(2)]);
    let polls = runs[0].polls.unwrap();
    assert!((polls.shortest..=polls.longest).contains(&(polls.total / polls.count)));
    assert!(polls.total <= runs[0].end.0 - runs[0].start.0);
}

#[test]
fn a_full_ring_makes_the_caller_wait_and_loses_nothing() {
    let sandbox = Sandbox::new();
    let (_, trace) = scenario(&sandbox, "threads", "flood_slow_disk").trace();
    assert!(trace.summary().total("stalls") > 0, "the ring never filled");
    assert_counts_up(&marks(&trace.print()), 0..200_000);
}
