//! A C program that is built against the official headers and linked to the real loader.

use std::collections::BTreeMap;

use xputrace_tests::{Export, Output, Sandbox, Trace, client};

use super::truth::{Verdict, compare};

const COMMANDS: usize = 5 * 5 + 5 * 4;

#[track_caller]
fn run<'s>(sandbox: &'s Sandbox, variables: &[&str]) -> (Output, Trace<'s>) {
    let mut program = sandbox.command(client("level_zero_work").level_zero().build());
    for name in variables {
        program.env(name, "1");
    }
    let (verdict, output, trace) = compare(sandbox, &mut program);
    assert_eq!(verdict, Verdict { timed: COMMANDS, ..Verdict::default() });
    assert!(output.stdout.ends_with("immediate 5 5\nregular 42 42\n"), "{}", output.stdout);
    (output, trace)
}

#[test]
fn each_call_is_counted_and_none_of_the_tracers() {
    let sandbox = Sandbox::new();
    let summary = run(&sandbox, &[]).1.summary();
    let mut expected = BTreeMap::from([
        ("zeCommandListAppendBarrier", 11),
        ("zeCommandListAppendLaunchKernel", 6),
        ("zeCommandListAppendMemoryCopy", 6),
        ("zeCommandListAppendMemoryFill", 6),
        ("zeCommandQueueExecuteCommandLists", 5),
        ("zeEventHostReset", 10),
        ("zeEventHostSynchronize", 5),
    ]);
    let twice = "zeCommandListDestroy zeEventCreate zeEventDestroy zeMemAllocHost zeMemFree";
    let once = "zeCommandListAppendEventReset zeCommandListClose zeCommandListCreate \
        zeCommandListCreateImmediate zeCommandListReset zeCommandQueueCreate zeCommandQueueDestroy \
        zeCommandQueueSynchronize zeContextCreate zeContextDestroy zeDeviceGet zeDeviceGetProperties \
        zeDevicePciGetPropertiesExt zeDriverGet zeEventPoolCreate zeEventPoolDestroy zeInit \
        zeKernelCreate zeKernelDestroy zeKernelSetArgumentValue zeKernelSetGroupSize zeModuleCreate \
        zeModuleDestroy";
    expected.extend(twice.split_whitespace().map(|name| (name, 2)));
    expected.extend(once.split_whitespace().map(|name| (name, 1)));
    assert_eq!(summary.counts("calls"), expected);
    assert_eq!(summary.commands("increment"), 10);
}

#[test]
fn arguments_are_the_programs_own() {
    let sandbox = Sandbox::new();
    let calls = run(&sandbox, &[]).1.print();
    for (name, parts) in [
        ("zeKernelCreate", &["pKernelName=\"increment\"", "= ZE_RESULT_SUCCESS"][..]),
        ("zeKernelSetGroupSize", &["groupSizeX=8, groupSizeY=2, groupSizeZ=1"]),
        ("zeCommandListCreateImmediate", &["MODE_ASYNCHRONOUS", "PRIORITY_HIGH"]),
        ("zeEventPoolCreate", &["flags=ZE_EVENT_POOL_FLAG_HOST_VISIBLE, count=2"]),
        ("zeCommandListAppendLaunchKernel", &["groupCountX=3, groupCountY=1, groupCountZ=2"]),
        ("zeCommandListAppendMemoryCopy", &["size=384, hSignalEvent=NULL, numWaitEvents=1"]),
        ("zeCommandQueueExecuteCommandLists", &["numCommandLists=1,"]),
    ] {
        let texts = Vec::from_iter(calls.iter().filter(|call| call.name == name));
        let has_parts = |text: &str| parts.iter().all(|part| text.contains(part));
        assert!(!texts.is_empty() && texts.iter().all(|call| has_parts(&call.text)), "{texts:#?}");
    }
}

#[test]
fn each_command_is_linked_to_its_calls_and_exported() {
    let sandbox = Sandbox::new();
    let trace = run(&sandbox, &[]).1;
    let records = trace.records();
    let launches =
        records.finished().into_iter().filter(|it| records.name(&it.command) == "increment");
    let calls = launches.map(|launch| {
        assert_eq!((launch.work.global_size, launch.work.group_size), ([24, 2, 2], [8, 2, 1]));
        let name = |moment| records.call_at(moment).name.as_str();
        (name(launch.command.submitted_by), launch.appended_by.map(name))
    });
    let (append, execute) =
        ("zeCommandListAppendLaunchKernel", "zeCommandQueueExecuteCommandLists");
    assert_eq!(Vec::from_iter(calls), [[(append, None); 5], [(execute, Some(append)); 5]].concat());

    let export = trace.export();
    let slices = export.slices("device");
    assert_eq!(slices.len(), COMMANDS);
    for (start, end) in
        slices.iter().filter(|it| it["name"] == "increment").map(|it| Export::span(it))
    {
        assert!(end - start > 29_900, "the kernel is made to take 30 µs");
    }
}

#[test]
fn the_stack_is_named() {
    let sandbox = Sandbox::new();
    let (output, trace) = run(&sandbox, &[]);
    let said = |key| output.stdout.lines().find_map(|line| line.strip_prefix(key));
    let records = trace.records();
    let known = records.definitions();
    let device = known.devices.values().next().unwrap();
    assert_eq!(Some(device.name.as_str()), said("name "));
    assert_eq!(device.uuid.as_ref().map(|uuid| uuid.replace('-', "")).as_deref(), said("uuid "));
    assert_eq!(device.pci_address.as_deref(), said("pci "));
    assert_ne!(device.driver_version, "");
    assert!(
        known
            .loaders
            .iter()
            .any(|it| it.name == "Level Zero loader" && it.version.starts_with("1."))
    );
    for (role, file) in [("loader", "libze_loader.so"), ("driver", "libze_software.so")] {
        let library = known.libraries.iter().find(|it| it.role == role && it.path.contains(file));
        assert!(library.is_some(), "no {role} in {:?}", known.libraries);
    }
}

#[test]
fn the_validation_layer_accepts_what_is_injected() {
    let checks = [
        "ZE_ENABLE_VALIDATION_LAYER",
        "ZE_ENABLE_PARAMETER_VALIDATION",
        "ZE_ENABLE_HANDLE_LIFETIME",
    ];
    run(&Sandbox::new(), &checks);
}

#[test]
fn handles_may_be_wrapped_by_the_loader() {
    run(&Sandbox::new(), &["ZE_ENABLE_LOADER_INTERCEPT"]);
}

#[test]
fn with_no_blocking_call_finished_work_is_timed_and_the_rest_pending() {
    let sandbox = Sandbox::new();
    let mut program = sandbox.command(client("level_zero_work").level_zero().build());
    let (verdict, _, trace) = compare(&sandbox, program.arg("unwaited"));
    assert_eq!(verdict, Verdict { timed: 2, untimed: Vec::new(), pending: 2 });
    assert_eq!(trace.summary().counts("pending"), [("endless", 1), ("increment", 1)].into());
}

#[test]
fn a_plugins_constructor_can_wait_while_work_is_collected() {
    let (sandbox, source) = (Sandbox::new(), || client("level_zero_constructor").level_zero());
    let mut program = sandbox.command(source().arg("-rdynamic").build());
    let (output, trace) =
        program.software_driver().arg(source().arg("-DPLUGIN").shared().build()).trace();
    assert_eq!(output.stdout, "waited: 0\n");
    assert_eq!(trace.summary().commands("slow"), 1);
}
