//! What the tracer knows of functions beyond their roles in the table. It is not in the table,
//! whose lines go into traces, since no reader needs it.

use xputrace_schema::{Function, Role};

/// Besides waits and polls, programs call these for each launch.
pub const FREQUENT: &[&str] = &[
    "clEnqueueNDRangeKernel",
    "clFlush",
    "clGetEventInfo",
    "clGetEventProfilingInfo",
    "clReleaseEvent",
    "clReleaseMemObject",
    "clRetainEvent",
    "clRetainMemObject",
    "clSetKernelArg",
    "clSetKernelArgDevicePointerEXT",
    "clSetKernelArgMemPointerINTEL",
    "clSetKernelArgSVMPointer",
    "clSetKernelArgSVMPointerARM",
    "zeCommandListAppendLaunchKernel",
    "zeCommandListAppendLaunchKernelIndirect",
    "zeCommandListAppendLaunchKernelWithArguments",
    "zeCommandListAppendLaunchKernelWithParameters",
    "zeEventHostReset",
    "zeEventHostSignal",
    "zeEventQueryKernelTimestamp",
    "zeEventQueryKernelTimestampsExt",
    "zeEventQueryTimestampsExp",
    "zeFenceReset",
    "zeGraphSetArgumentValue",
    "zeGraphSetArgumentValue2",
    "zeKernelSetArgumentValue",
    "zeKernelSetCacheConfig",
    "zeKernelSetGlobalOffsetExp",
    "zeKernelSetGroupSize",
    "zeKernelSetIndirectAccess",
];

/// Besides those that compile, these calls may load a driver or a compiler.
pub const LOAD_LIBRARIES: &[&str] = &[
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

/// The others' wrappers are small instead of fastest.
pub fn is_frequent(function: &Function) -> bool {
    matches!(function.role, Role::Wait | Role::Poll) || FREQUENT.contains(&&*function.name)
}

pub fn may_load_libraries(function: &Function) -> bool {
    function.role == Role::Compile || LOAD_LIBRARIES.contains(&&*function.name)
}
