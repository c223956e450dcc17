//! The hooks of metrics and sysman.

use xputrace_schema::Function;

use crate::hooks::{Hooks, listed};

/// Starting a helper must not count as the call's time.
pub const FIRST: Hooks = &[
    (&["zeInit", "zeInitDrivers"], "let _enabling = metrics::initializing(next);"),
    (&["clGetPlatformIDs", "clGetDeviceIDs", "clCreateContextFromType"], "metrics::starting();"),
    (&["MFXInit", "MFXInitEx", "MFXInitialize", "MFXLoad"], "metrics::starting();"),
    (
        &["zetContextActivateMetricGroups", "zetMetricStreamerOpen", "zetMetricQueryPoolCreate"],
        "metrics::give_way();",
    ),
    // By the time that a program activates a group, its lists might hold queries of ours.
    (&["zetMetricGroupGet"], "level_zero::queries::give_way();"),
];

pub const AFTER_SUCCESS: Hooks = &[(
    &["zeCommandQueueCreate", "zeCommandListCreateImmediate"],
    "metrics::device_used(next, $hDevice)",
)];

pub const OUTER: Hooks = &[
    (
        &["zeCommandQueueExecuteCommandLists"],
        "level_zero::queries::execute($hCommandQueue, $numCommandLists, $phCommandLists, || INNER)",
    ),
    (
        &[
            "zeCommandListImmediateAppendCommandListsExp",
            "zeCommandListImmediateAppendCommandListsWithParameters",
        ],
        "level_zero::queries::execute($hCommandListImmediate, $numCommandLists, $phCommandLists, || INNER)",
    ),
    (
        &["zeCommandListGetNextCommandIdExp", "zeCommandListGetNextCommandIdWithKernelsExp"],
        "{ level_zero::queries::npu::taking_id($hCommandList); INNER }",
    ),
    (&["zeCommandListClose"], "{ level_zero::queries::npu::closing($hCommandList); INNER }"),
    (
        &["zeAppendGraphExecute"],
        "level_zero::queries::npu::inference($hCommandList, $hGraph, $hSignalEvent, ($numWaitEvents, $phWaitEvents), |#hSignalEvent| INNER)",
    ),
];

pub fn around(function: &Function, inner: String) -> String {
    let outer = listed(OUTER, function);
    outer.map_or(inner.clone(), |text| text.replace("INNER", &inner))
}
