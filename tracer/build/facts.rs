//! The hooks of `src/facts`, in the notation of [`hooks`](crate::hooks).

use xputrace_schema::Function;

use crate::hooks::Hooks;
use crate::wrappers::parameter;

pub const BEFORE: Hooks = &[
    (
        &["zeModuleCreate", "zeModuleDynamicLink"],
        "let build = facts::level_zero::Build::default();",
    ),
    (
        &["clBuildProgram"],
        "use facts::opencl_builds::*; let build = Build::begin(context, Handles($num_devices, $device_list), $options, (Others::Headers, Handles::NONE), ($pfn_notify, $user_data));",
    ),
    (
        &["clCompileProgram"],
        "use facts::opencl_builds::*; let build = Build::begin(context, Handles($num_devices, $device_list), $options, (Others::Headers, Handles($num_input_headers, $input_headers)), ($pfn_notify, $user_data));",
    ),
    (
        &["clLinkProgram"],
        "use facts::opencl_builds::*; let build = Build::begin(context, Handles($num_devices, $device_list), $options, (Others::Linked, Handles($num_input_programs, $input_programs)), ($pfn_notify, $user_data));",
    ),
    (&["clReleaseMemObject"], "facts::memory::releasing_buffer($memobj);"),
    (&["zeContextDestroy"], "facts::memory::owner_destroyed($hContext);"),
    (&["zeModuleDestroy"], "facts::level_zero::destroying($hModule);"),
];

pub const AROUND: Hooks = &[
    (&["zeModuleCreate"], "build.run($phBuildLog, |#phBuildLog| CALL)"),
    (&["zeModuleDynamicLink"], "build.run($phLinkLog, |#phLinkLog| CALL)"),
    (
        &["clBuildProgram", "clCompileProgram", "clLinkProgram"],
        "build.run(#pfn_notify, #user_data, |#pfn_notify, #user_data| CALL)",
    ),
    (
        &[
            "zeMemFree",
            "zeMemFreeExt",
            "zeMemCloseIpcHandle",
            "zeVirtualMemFree",
            "clMemFreeINTEL",
            "clMemBlockingFreeINTEL",
            "clSVMFreeWithPropertiesKHR",
        ],
        "facts::memory::free($ptr, || (CALL, STATUS))",
    ),
    (&["clSVMFree", "clSVMFreeARM"], "facts::memory::free($svm_pointer, || (CALL, STATUS))"),
];

pub const AFTER: Hooks = &[
    (&["zeModuleCreate"], "build.created(context, (status, ticks), $hDevice, $desc, $phModule);"),
    (&["zeModuleDynamicLink"], "build.linked(context, (status, ticks), $numModules, $phModules);"),
    (&["clBuildProgram", "clCompileProgram"], "build.returned($program, status, ticks);"),
    (&["clLinkProgram"], "build.returned(Handle(result as usize), status, ticks);"),
];

pub const AFTER_SUCCESS: Hooks = &[
    (
        &["clCreateProgramWithSource"],
        "facts::opencl_builds::created(result, Input::Source, $count, #strings, $lengths)",
    ),
    (
        &["clCreateProgramWithBinary"],
        "facts::opencl_builds::created(result, Input::Binary, $num_devices, #binaries, $lengths)",
    ),
    (
        &["clCreateProgramWithIL", "clCreateProgramWithILKHR"],
        "facts::opencl_builds::created(result, Input::Intermediate, 1, &raw const #il as u64, &#length)",
    ),
    (
        &["clCreateProgramWithBuiltInKernels"],
        "facts::opencl_builds::created(result, Input::Unknown, 0, 0, std::ptr::null())",
    ),
    (
        &["clCreateKernel"],
        "facts::opencl_kernels::created(next, $program, &Handle(result as usize), 1, &1)",
    ),
    (
        &["clCreateKernelsInProgram"],
        "facts::opencl_kernels::created(next, $program, $kernels, $num_kernels, $num_kernels_ret)",
    ),
    (&["clCloneKernel"], "facts::opencl_kernels::cloned($source_kernel, result)"),
    (
        &["clCreateBuffer", "clCreateBufferWithProperties", "clCreateBufferWithPropertiesINTEL"],
        "facts::memory::buffer_created(result, $flags)",
    ),
    (&["clCreateSubBuffer"], "facts::memory::sub_buffer_created(result, $buffer)"),
    (&["clRetainMemObject"], "facts::memory::buffer_retained($memobj)"),
    (&["clEnqueueMapBuffer"], "facts::memory::buffer_mapped($buffer, result, $size)"),
    (&["clEnqueueUnmapMemObject"], "facts::memory::buffer_unmapped($memobj, $mapped_ptr)"),
    (
        &["clEnqueueSVMFree", "clEnqueueSVMFreeARM"],
        "facts::memory::freed_by_queue($num_svm_pointers, $svm_pointers, $pfn_free_func)",
    ),
    (
        &["clHostMemAllocINTEL"],
        "facts::memory::allocated($context, result as _, $size, MemoryKind::Host)",
    ),
    (
        &["clDeviceMemAllocINTEL"],
        "facts::memory::allocated($context, result as _, $size, MemoryKind::Device)",
    ),
    (
        &["clSharedMemAllocINTEL", "clSVMAlloc", "clSVMAllocARM", "clSVMAllocWithPropertiesKHR"],
        "facts::memory::allocated($context, result as _, $size, MemoryKind::Shared)",
    ),
    (&["zeMemAllocHost"], "facts::memory::allocated($hContext, *$pptr, $size, MemoryKind::Host)"),
    (
        &["zeMemAllocDevice", "zeVirtualMemReserve"],
        "facts::memory::allocated($hContext, *$pptr, $size, MemoryKind::Device)",
    ),
    (
        &["zeMemAllocShared"],
        "facts::memory::allocated($hContext, *$pptr, $size, MemoryKind::Shared)",
    ),
    (
        &["zeMemOpenIpcHandle", "zexMemOpenIpcHandles"],
        "facts::level_zero::opened(next, $hContext, *$pptr)",
    ),
    (&["zeModuleGetGlobalPointer"], "facts::level_zero::global_found($hModule, $pptr, $pSize)"),
];

/// The parameters that can be one end of a copy.
const SOURCES: &[&str] = &["srcptr", "src_ptr", "src_buffer", "src_image", "hSrcImage"];
const TARGETS: &[&str] = &["dstptr", "dst_ptr", "dst_buffer", "dst_image", "hDstImage"];
const OBJECTS: &[&str] = &["buffer", "image"];

/// An expression for the route of a function that copies.
pub fn route(function: &Function) -> Option<String> {
    let end = |names: &[&str]| {
        let name = names.iter().find(|name| parameter(function, name).is_some())?;
        Some(match name {
            _ if name.ends_with("ptr") => format!("facts::memory::kind_at(${name})"),
            _ if name.ends_with("buffer") => format!("facts::memory::kind_of_buffer(${name})"),
            _ => "MemoryKind::Image".to_owned(),
        })
    };
    let (from, to) = match &function.name {
        name if name.starts_with("clEnqueueRead") => (end(OBJECTS)?, end(&["ptr"])?),
        name if name.starts_with("clEnqueueWrite") => (end(&["ptr"])?, end(OBJECTS)?),
        _ => (end(SOURCES)?, end(TARGETS)?),
    };
    Some(format!("Route {{ from: {from}, to: {to} }}"))
}
