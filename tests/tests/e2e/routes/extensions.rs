//! Functions that drivers hand out as pointers.

use super::layers::{as_layer, record_via_layer};
use super::*;

/// Traces the client once preloaded and once as a layer.
fn check(mode: &str, needs_newer_driver: bool, assert: impl Fn(&Trace)) {
    let sandbox = Sandbox::new();
    let program = client("routes/extensions").opencl().build();
    let newer = client("routes/newer_driver").shared().build();
    let layers = if needs_newer_driver { newer.as_os_str() } else { "".as_ref() };
    assert(&sandbox.command(&program).arg(mode).env("OPENCL_LAYERS", layers).trace_unchanged().1);
    let mut record = record_via_layer(OPENCL, &sandbox);
    assert(&as_layer(&sandbox, record.env("OPENCL_LAYERS", layers).arg(&program).arg(mode)).1);
}

fn assert_one_buffer_with_its_copy(trace: &Trace, has_properties: bool) {
    let summary = trace.summary();
    assert_eq!(summary.calls("clEnqueueCommandBufferKHR"), 1);
    assert_eq!(summary.commands("clEnqueueCommandBufferKHR"), 1);
    let calls = trace.print();
    let copies = Vec::from_iter(calls.iter().filter(|call| call.name == "clCommandCopyBufferKHR"));
    let [copy] = copies[..] else { panic!("{copies:?}") };
    assert!(copy.text.contains("src_offset=0, dst_offset=0, size=4,"), "{copy:?}");
    assert_eq!(copy.text.contains("properties="), has_properties, "{copy:?}");
}

#[test]
fn a_command_buffer_is_timed_and_keeps_the_parameters_of_its_draft() {
    check("draft", false, |trace| assert_one_buffer_with_its_copy(trace, false));
}

#[test]
fn a_current_command_buffer_has_its_properties() {
    check("current", true, |trace| assert_one_buffer_with_its_copy(trace, true));
}

#[test]
fn a_usm_copy_is_one_call_and_is_timed() {
    check("usm", true, |trace| {
        let summary = trace.summary();
        assert_eq!(summary.counts("device"), [("clEnqueueMemcpyINTEL", 1)].into());
        assert_eq!(
            (summary.calls("clEnqueueMemcpyINTEL"), summary.calls("clEnqueueSVMMemcpy")),
            (1, 0)
        );
    });
}

#[test]
fn work_that_signals_an_event_from_a_zex_pointer_is_timed() {
    let sandbox = Sandbox::new();
    for (program, way) in [(LEVEL_ZERO.linked(), ""), (LEVEL_ZERO.unlinked(), "tables")] {
        let program = program.build();
        let mut preloaded = LEVEL_ZERO.command(&sandbox, &program);
        let mut record = record_via_layer(LEVEL_ZERO, &sandbox);
        for run in [
            preloaded.env("WAY", way).env("EXTENSION", "1").trace_unchanged(),
            as_layer(&sandbox, record.env("WAY", way).env("EXTENSION", "1").arg(&program)),
        ] {
            LEVEL_ZERO.assert_exactly_once(&run);
            assert_eq!(run.1.summary().calls("zexCounterBasedEventCreate2"), 1);
        }
    }
}
