//! The hooks of `src/opencl`, in the notation of [`hooks`](crate::hooks).

use crate::hooks::Hooks;

pub const AROUND: Hooks = &[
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
];

pub const AFTER_SUCCESS: Hooks = &[
    (
        &["clGetPlatformIDs"],
        "opencl::devices::platforms_found(next, $platforms, $num_entries, $num_platforms)",
    ),
    (&["clCreateContextFromType"], "opencl::gaps::look_at(next, Handle(result as usize))"),
    (&["clGetDeviceIDs"], "opencl::devices::found(next, $devices, $num_entries, $num_devices)"),
];
