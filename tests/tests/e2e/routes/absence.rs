//! Lookups answer as they would without the tracer.

use super::*;

const NAMES: &str = "clFinish clEnqueueMemcpyINTEL clGetKernelSuggestedLocalWorkSize zeInit \
    zeInitDrivers zeGraphCreateExt zeGetGlobalProcAddrTable zeGetRTASBuilderProcAddrTable \
    clBogus zero_fill close dlopen probe_marker";

#[test]
fn a_program_finds_only_what_its_loader_has() {
    let sandbox = Sandbox::new();
    let alone = client("routes/probe").build();
    let output = sandbox.command(&alone).env("NAMES", NAMES).trace_unchanged().0;
    assert!(output.stdout.contains("default zeInit: absent, undefined symbol: zeInit"));
    for api in APIS {
        let linked =
            client("routes/probe").arg("-Wl,--no-as-needed").arg(format!("-l:{}", api.loader));
        for program in [&alone, &linked.build()] {
            api.command(&sandbox, program).env("NAMES", NAMES).trace_unchanged();
        }
    }
}

#[test]
fn lookups_and_dlopen_keep_their_caller() {
    for api in APIS {
        let sandbox = Sandbox::new();
        let probe = client("routes/probe").shared().arg("-Wl,-rpath,$ORIGIN,--no-as-needed");
        let probe = probe.arg(format!("-l:{}", api.loader)).build();
        let plugin = sandbox.path().join("plugin.so");
        fs::copy(&probe, &plugin).unwrap();
        fs::copy(&probe, sandbox.path().join("libneighbour.so")).unwrap();
        let (output, _) =
            api.host(&sandbox).env("NAMES", NAMES).arg("run").arg(plugin).trace_unchanged();
        for line in ["default probe_marker: found", "next close: found", "neighbour: found"] {
            assert!(output.stdout.contains(line), "{}", output.stdout);
        }
    }
}

#[test]
fn a_table_keeps_its_empty_slots_and_its_length() {
    let sandbox = Sandbox::new();
    let mut command = LEVEL_ZERO.command(&sandbox, client("routes/absent").build());
    let (output, _) = command.env("ZE_SOFTWARE_MISSING", "zeCommandListDestroy").trace_unchanged();
    assert!(
        output.stdout.lines().all(|line| line.starts_with("ff0f") && line.ends_with("..")),
        "{}",
        output.stdout
    );
}

#[test]
fn a_direct_call_to_an_absent_function_is_unsupported() {
    let sandbox = Sandbox::new();
    let (_, trace) = sandbox.command(client("routes/absent").build()).arg("direct").trace();
    assert_eq!(trace.summary().counts("calls").len(), 3);
}
