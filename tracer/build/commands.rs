//! Derives the hook of a function that hands a device one command, from its name and parameters.

use xputrace_schema::{Api, Function, Returns, Scalar, Type};

use crate::hooks::{Hooks, listed, references};
use crate::wrappers::parameter;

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
pub const OPERATIONS: Hooks = &[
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

/// `None` if the function is no such one.
pub fn hook(function: &Function) -> Option<String> {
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
