//! The hooks of `src/level_zero`, in the notation of [`hooks`](crate::hooks).

use crate::hooks::Hooks;

pub const AROUND: Hooks = &[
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

pub const AFTER_SUCCESS: Hooks = &[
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
