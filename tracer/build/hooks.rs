//! Which calls get hand-written code. All others go straight to the driver.
//!
//! In a hook's text, `$name` is that parameter with its proper type, and `CALL` is the real call
//! with the registers as they then are, which a closure may shadow as `#name`. `#name.capacity` is
//! how many elements an output array had room for.

use xputrace_schema::{Api, Function, Returns, Role, Scalar, Type};

use crate::signatures::typed;
use crate::wrappers::parameter;
use crate::{Table, checksums, facts, media, metrics};

/// In place of the real call, which the hook makes itself, once.
const AROUND: &[(&[&str], &str)] = &[
    (
        &["clCreateCommandQueue"],
        "opencl::queues::create(context, $device, $properties, |#properties| (CALL, STATUS))",
    ),
    (
        &["clCreateCommandQueueWithProperties", "clCreateCommandQueueWithPropertiesKHR"],
        "opencl::queues::create_with_list(context, $device, $properties, |#properties| (CALL, STATUS))",
    ),
    (
        &["clSetCommandQueueProperty"],
        "opencl::hiding::set_queue_property($command_queue, $properties, $enable, $old_properties, |#properties| CALL)",
    ),
    (
        &["clGetCommandQueueInfo"],
        "opencl::hiding::queue_info($command_queue, $param_name, $param_value_size, $param_value, $param_value_size_ret, || CALL)",
    ),
    (
        &["clGetEventInfo"],
        "opencl::hiding::event_info(next, $event, $param_name, $param_value, || CALL)",
    ),
    (&["clGetEventProfilingInfo"], "opencl::hiding::profiling_info(next, $event, || CALL)"),
    (
        &["clGetContextInfo", "clGetMemObjectInfo", "clGetKernelInfo", "clGetProgramInfo"],
        "{ opencl::hiding::before_query($param_name); CALL }",
    ),
    (
        &["clReleaseCommandQueue", "clReleaseMemObject"],
        "{ opencl::hiding::before_release(); CALL }",
    ),
    (&["clReleaseContext"], "{ opencl::hiding::before_context_release(); CALL }"),
    (&["clSetUserEventStatus"], "{ opencl::queues::note_gate_opened(); CALL }"),
    (&["clSetEventCallback"], "{ opencl::hiding::note_event_callback(); CALL }"),
    (
        &["clEnqueueMarker"],
        "opencl::commands::enqueue(context, $command_queue, $event, Category::Barrier, || Extent::None, |_| (CALL, STATUS))",
    ),
    (
        &["clEnqueueCommandBufferKHR"],
        "opencl::commands::enqueue_buffer(context, $event, |#event| (CALL, STATUS))",
    ),
    (&["zeContextDestroy"], "{ level_zero::contexts::destroying($hContext); CALL }"),
    (
        &["zeEventPoolCreate"],
        "level_zero::events::create_pool($hContext, $desc, $phEventPool, |#desc| CALL)",
    ),
    (
        &["zeEventPoolDestroy", "zeEventPoolCloseIpcHandle"],
        "{ level_zero::events::destroying_pool($hEventPool); CALL }",
    ),
    (
        &[
            "zeEventDestroy",
            "zeEventCounterBasedCloseIpcHandle",
            "zexCounterBasedEventCloseIpcHandle",
        ],
        "{ level_zero::events::destroying($hEvent); CALL }",
    ),
    (&["zeEventHostReset"], "level_zero::events::reset_on_host($hEvent, || CALL)"),
    (
        &[
            "zeEventQueryKernelTimestamp",
            "zeEventQueryTimestampsExp",
            "zeEventQueryKernelTimestampsExt",
        ],
        "{ let #hEvent = level_zero::events::to_query(next, $hEvent).0 as u64; CALL }",
    ),
    (&["zeKernelDestroy"], "{ level_zero::kernels::destroying($hKernel); CALL }"),
    (&["zeCommandListDestroy"], "level_zero::lists::destroy($hCommandList, || CALL)"),
    (&["zeCommandQueueDestroy"], "level_zero::queues::destroy($hCommandQueue, || CALL)"),
    (
        &["zeCommandListEndGraphCaptureExt", "zeCommandListEndGraphCaptureExp"],
        "level_zero::graphs::end_capture(context, $hCommandList, $phGraph, || CALL)",
    ),
    (
        &[
            "zeGraphDestroyExt",
            "zeGraphDestroyExp",
            "zeExecutableGraphDestroyExt",
            "zeExecutableGraphDestroyExp",
        ],
        "{ level_zero::graphs::destroying($hGraph); CALL }",
    ),
    (
        &["zeCommandListAppendGraphExt", "zeCommandListAppendGraphExp"],
        "level_zero::graphs::append(context, $hCommandList, $hGraph, $hSignalEvent, || CALL)",
    ),
    (&["zeCommandQueueSynchronize"], "level_zero::queues::wait($hCommandQueue, || CALL)"),
    (&["zeCommandListHostSynchronize"], "level_zero::queues::wait($hCommandList, || CALL)"),
    (
        &["zeFenceHostSynchronize", "zeFenceQueryStatus"],
        "level_zero::queues::wait_for_fence($hFence, || CALL)",
    ),
    (&["zeImageDestroy"], "{ level_zero::images::destroying($hImage); CALL }"),
    (
        &["zeCommandListUpdateMutableCommandSignalEventExp"],
        "level_zero::mutation::change_event($hCommandList, $commandId, $hSignalEvent, |#hSignalEvent| CALL)",
    ),
    (
        &["zeCommandQueueExecuteCommandLists"],
        "level_zero::submissions::Execute { context, target: $hCommandQueue, count: $numCommandLists, lists: $phCommandLists, fence: $hFence, event: Handle::NULL }.run(&|#numCommandLists, #phCommandLists| CALL)",
    ),
    (
        &[
            "zeCommandListImmediateAppendCommandListsExp",
            "zeCommandListImmediateAppendCommandListsWithParameters",
        ],
        "level_zero::submissions::Execute { context, target: $hCommandListImmediate, count: $numCommandLists, lists: $phCommandLists, fence: Handle::NULL, event: $hSignalEvent }.run(&|#numCommandLists, #phCommandLists| CALL)",
    ),
];

/// After a call that succeeded has been recorded, and before the program goes on.
const AFTER_SUCCESS: &[(&[&str], &str)] = &[
    (&["clGetPlatformIDs"], "opencl::devices::note_loader(next)"),
    (&["clGetDeviceIDs"], "opencl::devices::found(next, $devices, $num_entries, $num_devices)"),
    (&["zeInit", "zeInitDrivers"], "level_zero::devices::note_loader(next)"),
    (
        &["zeDeviceGet"],
        "level_zero::devices::found(next, $hDriver, Handle::NULL, $phDevices, #phDevices.capacity, $pCount)",
    ),
    (
        &["zeDeviceGetSubDevices"],
        "level_zero::devices::found(next, Handle::NULL, $hDevice, $phSubdevices, #phSubdevices.capacity, $pCount)",
    ),
    (
        &["zeContextCreate", "zeContextCreateEx"],
        "level_zero::contexts::created(next, $hDriver, *$phContext)",
    ),
    (
        &["zeEventPoolOpenIpcHandle"],
        "level_zero::events::pool_opened(next, $hContext, *$phEventPool)",
    ),
    (&["zeEventPoolGetFlags"], "level_zero::events::hide_flags($hEventPool, $pFlags)"),
    (&["zeEventCreate"], "level_zero::events::created($hEventPool, *$phEvent)"),
    (
        &["zeEventCounterBasedCreate", "zexCounterBasedEventCreate2"],
        "level_zero::events::counter_based_created($hContext, $desc, *$phEvent)",
    ),
    (
        &["zeEventHostSynchronize", "zeEventQueryStatus"],
        "level_zero::events::seen_signalled($hEvent)",
    ),
    (&["zeEventHostSignal"], "level_zero::events::signalled_on_host($hEvent)"),
    (
        &["zeKernelCreate"],
        "level_zero::kernels::created(*$phKernel, facts::level_zero::kernel_label(next, $hModule, $desc, *$phKernel))",
    ),
    (
        &["zeKernelSetGroupSize"],
        "level_zero::kernels::resized($hKernel, [$groupSizeX, $groupSizeY, $groupSizeZ])",
    ),
    (&["zeFenceCreate"], "level_zero::queues::fence_created(*$phFence)"),
    (&["zeCommandListReset"], "level_zero::lists::was_reset($hCommandList)"),
    (
        &["zeCommandListCreateCloneExp"],
        "level_zero::lists::cloned($hCommandList, *$phClonedCommandList)",
    ),
    (
        &["zeCommandListGetNextCommandIdExp", "zeCommandListGetNextCommandIdWithKernelsExp"],
        "level_zero::mutation::id_taken($hCommandList, *$pCommandId)",
    ),
    (
        &["zeCommandListUpdateMutableCommandsExp"],
        "level_zero::mutation::commands_changed($hCommandList, $desc)",
    ),
    (
        &["zeCommandListUpdateMutableCommandKernelsExp"],
        "level_zero::mutation::kernels_changed($hCommandList, $numKernels, $pCommandId, $phKernels)",
    ),
    (&["zeImageCreate"], "level_zero::images::created($desc, *$phImage)"),
    (
        &["zeImageViewCreateExp", "zeImageViewCreateExt"],
        "level_zero::images::created($desc, *$phImageView)",
    ),
    (
        &[
            "zeCommandListBeginGraphCaptureExt",
            "zeCommandListBeginGraphCaptureExp",
            "zeCommandListBeginCaptureIntoGraphExt",
            "zeCommandListBeginCaptureIntoGraphExp",
        ],
        "level_zero::graphs::capture_began($hCommandList)",
    ),
    (
        &["zeGraphInstantiateExt", "zeCommandListInstantiateGraphExp"],
        "level_zero::graphs::instantiated($hGraph, *$phExecutableGraph)",
    ),
    (
        &["zeCommandQueueCreate"],
        "level_zero::queues::created(next, $hContext, $hDevice, *$phCommandQueue)",
    ),
    (
        &["zeCommandListCreate"],
        "level_zero::lists::created(next, $hContext, $hDevice, $desc, *$phCommandList)",
    ),
    (
        &["zeCommandListCreateImmediate"],
        "level_zero::lists::immediate_created(next, $hContext, $hDevice, $altdesc, *$phCommandList)",
    ),
];

/// Besides those that compile, these calls may load a driver or a compiler.
const LOAD_LIBRARIES: &[&str] = &[
    "clGetPlatformIDs",
    "clGetDeviceIDs",
    "clCreateContext",
    "clCreateContextFromType",
    "clCreateKernel",
    "zeInit",
    "zeInitDrivers",
    "zeDriverGet",
    "zeDeviceGet",
    "zeContextCreate",
    "zeContextCreateEx",
    "zesInit",
    "MFXInit",
    "MFXInitEx",
    "MFXInitialize",
    "MFXCreateSession",
];

/// The first of these that is in a command's name gives its category.
const CATEGORIES: &[(&[&str], &str)] = &[
    (&["QueryKernelTimestamps"], "Other"),
    (&["Kernel", "Task"], "Kernel"),
    (&["Fill", "Memset"], "Fill"),
    (&["Barrier", "Marker", "WaitForEvents"], "Barrier"),
    (&["WriteGlobalTimestamp"], "Other"),
    (&["Read", "Write", "Copy", "cpy", "Map", "Unmap", "Migrate"], "Transfer"),
];

/// Appends that can signal an event but give the device no work to time.
const NOT_WORK: &[&str] =
    &["Semaphore", "HostFunction", "WaitOn", "SignalEvent", "Metric", "Custom"];

/// The Level Zero appends that can be recorded again, in a twin of their list.
const OPERATIONS: &[(&[&str], &str)] = &[
    (
        &["zeCommandListAppendMemoryCopy"],
        "Copy { to: #dstptr as usize, from: #srcptr as usize, bytes: $size }",
    ),
    (
        &["zeCommandListAppendMemoryFill"],
        "fill(#ptr as usize, #pattern as usize, $pattern_size, $size)",
    ),
    (&["zeCommandListAppendBarrier"], "Barrier"),
    (&["zeCommandListAppendSignalEvent"], "Signal"),
    (&["zeCommandListAppendWaitOnEvents"], "Wait"),
    (&["zeCommandListAppendEventReset"], "Reset($hEvent)"),
];

/// Fails the build if a hook is for a function that the table lacks.
pub fn check(table: &Table) {
    let of_facts = [facts::BEFORE, facts::AROUND, facts::AFTER, facts::AFTER_SUCCESS].concat();
    let listed = AROUND
        .iter()
        .chain(AFTER_SUCCESS)
        .chain(OPERATIONS)
        .chain(&of_facts)
        .chain([media::BEFORE, media::AFTER, media::AFTER_WORK].into_iter().flatten())
        .chain([metrics::FIRST, metrics::AFTER_SUCCESS, metrics::OUTER].into_iter().flatten())
        .flat_map(|(names, _)| *names);
    for name in listed.chain(LOAD_LIBRARIES).chain(crate::npu::hooked_functions()) {
        assert!(table.functions().any(|function| function.name == *name), "the table lacks {name}");
    }
}

pub fn listed(hooks: &[(&[&str], &'static str)], function: &Function) -> Option<&'static str> {
    hooks.iter().find(|(names, _)| names.contains(&function.name.as_str())).map(|(_, text)| *text)
}

/// Statements for when the call's entry has been recorded.
pub fn before(table: &Table, function: &Function) -> String {
    let routed = |route| format!("let context = Context {{ route: Some({route}), ..context }};");
    let text = facts::route(function).map(routed).unwrap_or_default();
    let text = text + &checksums::before(function);
    let text = text + listed(media::BEFORE, function).unwrap_or_default();
    expand(table, function, &(text + listed(facts::BEFORE, function).unwrap_or_default()))
}

/// An expression that makes the call, and gives its result.
pub fn call(table: &Table, function: &Function, real: &str, status: &str) -> String {
    let text = listed(AROUND, function).or(listed(facts::AROUND, function));
    let text = text.map(str::to_owned).or_else(|| command(function));
    let text = crate::npu::around(function, text.unwrap_or_else(|| "CALL".to_owned()));
    let text = metrics::around(function, text);
    let with_status = format!("{{ let result = {real}; (result, {status}) }}");
    expand(table, function, &text).replace("(CALL, STATUS)", &with_status).replace("CALL", real)
}

/// Statements for when the call has been recorded.
pub fn after(table: &Table, function: &Function) -> String {
    let mut code = expand(table, function, listed(facts::AFTER, function).unwrap_or_default());
    for text in [AFTER_SUCCESS, metrics::AFTER_SUCCESS, facts::AFTER_SUCCESS]
        .iter()
        .flat_map(|it| listed(it, function))
    {
        code += &format!("if status == 0 {{ {}; }}", expand(table, function, text));
    }
    code += &expand(table, function, listed(media::AFTER, function).unwrap_or_default());
    if let Some(text) = listed(media::AFTER_WORK, function) {
        let has_outputs = media::has_outputs(&function.name);
        code += &format!("if {has_outputs} {{ {}; }}", expand(table, function, text));
    }
    if function.role == Role::Compile || LOAD_LIBRARIES.contains(&function.name.as_str()) {
        code += "stack::note_libraries();";
    }
    code += match function.role {
        Role::Wait if function.api == Api::OpenCl => "opencl::queues::after_wait();",
        Role::Wait | Role::Poll => "timing::after_call(ticks);",
        // Only a very long one has blocked. Collecting amid launches slows each by 4 µs on an H200.
        Role::Submit => "timing::after_call(ticks / 64);",
        _ => "",
    };
    code + &expand(table, function, &checksums::after(function))
}

/// The hook for a function that hands a device one command.
fn command(function: &Function) -> Option<String> {
    let name = &function.name;
    let has = |param| parameter(function, param).is_some();
    let category = CATEGORIES
        .iter()
        .find(|(words, _)| mentions(function, words))
        .map_or("Other", |(_, category)| category);
    let (first, extent) = (function.params.first()?, extent(function));
    let target = &first.name;
    let is_handle =
        |of: &str| matches!(&first.ty, Type::Scalar(Scalar::Handle(known)) if known.ends_with(of));
    match function.api {
        Api::OpenCl if name.starts_with("clEnqueue") && is_handle("cl_command_queue") => {
            Some(match has("event") {
                true => format!(
                    "opencl::commands::enqueue(context, ${target}, $event, Category::{category}, || {extent}, |#event| (CALL, STATUS))"
                ),
                false => format!(
                    "opencl::commands::enqueue_without_event(context, ${target}, Category::{category}, CALL)"
                ),
            })
        }
        Api::LevelZero
            if name.contains("CommandListAppend")
                && is_handle("command_list_handle_t")
                && function.returns == Returns::Status =>
        {
            Some(append(function, target, &format!("Work(Category::{category}, {extent})")))
        }
        _ => None,
    }
}

fn mentions(function: &Function, words: &[&str]) -> bool {
    words.iter().any(|word| function.name.contains(word))
}

/// The hook for a Level Zero append, which is `work` unless it is of another kind.
fn append(function: &Function, list: &str, work: &str) -> String {
    let has = |param| parameter(function, param).is_some();
    let is_reset = mentions(function, &["EventReset"]);
    let event = ["hSignalEvent", "hEvent"].into_iter().find(|&event| has(event) && !is_reset);
    let kind = match event {
        _ if is_reset => "Reset($hEvent)",
        Some(_) if !mentions(function, NOT_WORK) => work,
        _ if mentions(function, &["Prefetch", "Advise"]) => "Hint",
        _ => "Signal",
    };
    let waits = match () {
        _ if has("phWaitEvents") => "($numWaitEvents, $phWaitEvents)",
        _ if mentions(function, &["WaitOnEvents"]) => "($numEvents, $phEvents)",
        _ if mentions(function, &["Wait"]) => "(1, std::ptr::null())",
        _ => "(0, std::ptr::null())",
    };
    let operation = listed(OPERATIONS, function)
        .map_or("None".to_owned(), |text| format!("Some(level_zero::twins::Operation::{text})"));
    let (event, register) = event
        .map_or(("Handle::NULL".into(), "_".into()), |it| (format!("${it}"), format!("#{it}")));
    format!(
        "level_zero::appends::Append {{ context, list: ${list}, kind: level_zero::appends::Kind::{kind}, event: {event}, waits: {waits}, operation: &|| {operation} }}.run(&|{register}| CALL)"
    )
}

/// How much the command has to do, by the first of these whose parameters it has.
fn extent(function: &Function) -> &'static str {
    const EXTENTS: &[&str] = &[
        "Extent::Range { kernel: $kernel, dimensions: $work_dim, global: $global_work_size, group: $local_work_size }",
        "Extent::Kernel($kernel)",
        "Extent::Groups { kernel: $hKernel, counts: $pLaunchFuncArgs.cast(), size: std::ptr::null() }",
        "Extent::Groups { kernel: $hKernel, counts: $pGroupCounts.cast(), size: std::ptr::null() }",
        "Extent::Groups { kernel: $hKernel, counts: (&raw const #groupCounts).cast(), size: (&raw const #groupSizes).cast() }",
        "Extent::Kernel($hKernel)",
        "Extent::Image { image: $image, region: $region }",
        "Extent::Image { image: $src_image, region: $region }",
        "Extent::Image { image: $dst_image, region: $region }",
        "Extent::ImageRegion { image: $hSrcImage, region: $pSrcRegion.cast() }",
        "Extent::ImageRegion { image: $hDstImage, region: $pDstRegion.cast() }",
        "Extent::ImageRegion { image: $hSrcImage, region: std::ptr::null() }",
        "Extent::Box($region)",
        "Extent::CopyRegion($dstRegion.cast())",
        "Extent::Bytes($size)",
    ];
    let fits = |text: &&&str| references(text).all(|(_, name)| parameter(function, name).is_some());
    EXTENTS.iter().find(fits).copied().unwrap_or("Extent::None")
}

/// Each `$name` and `#name` in a hook's text, by its place.
fn references(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices(['$', '#']).map(|(at, _)| {
        let name = text[at + 1..].split(|c: char| !c.is_alphanumeric() && c != '_').next();
        (at, name.unwrap_or_default())
    })
}

fn expand(table: &Table, function: &Function, text: &str) -> String {
    let (mut code, mut copied) = (String::new(), 0);
    for (at, name) in references(text) {
        let found = parameter(function, name);
        let (register, ty) =
            found.unwrap_or_else(|| panic!("{} has no parameter {name}", function.name));
        code += &text[copied..at];
        code += &match typed(table, ty).as_str() {
            _ if text[at..].starts_with('#') => register,
            "Handle" => format!("Handle({register} as usize)"),
            ty => format!("({register} as {ty})"),
        };
        copied = at + 1 + name.len();
    }
    (code + &text[copied..]).replace(".capacity", "_capacity")
}
