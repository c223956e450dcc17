//! The dispatch tables through which a loader finds the functions.

use std::sync::LazyLock;

use ze_sys::*;

use super::{append::*, device::*, driver::*, event::*, graph::*, image::*, kernel::*};
use super::{launch::*, list::*, memory::*, metrics::*, mutable::*, queue::*, sysman::*};
use crate::config::config;
use crate::ffi::{Fits, Reply, Status, require};

trait Table: Default {
    /// # Safety
    /// `table` has the slots of `version`. It may be shorter than `Self`.
    unsafe fn fill(table: *mut Self, version: ze_api_version_t);
}

fn is_offered(function: &str, since_minor: u32, version: ze_api_version_t) -> bool {
    ZE_API_VERSION_1_0 + since_minor <= version.min(config().api_version)
        && !config().is_missing(function)
}

fn check_request<T>(version: ze_api_version_t, table: *mut T) -> Status {
    require(!table.is_null(), ZE_RESULT_ERROR_INVALID_NULL_POINTER)?;
    require(version >> 16 == 1, ZE_RESULT_ERROR_UNSUPPORTED_VERSION)
}

/// A table of the driver's own, for handles to point to.
fn lasting<T: Table>() -> *mut T {
    let table = Box::into_raw(Box::default());
    // SAFETY: the table is whole.
    unsafe { T::fill(table, ZE_API_VERSION_CURRENT) };
    table
}

/// Exports each table's getter, and defines `dispatch`, which gathers all tables by API.
/// `slot = function @ N` says that the slot exists from version 1.N on.
macro_rules! tables {
    ($($api:ident { $($field:ident: $table:ident, $getter:ident {
        $($slot:ident = $function:ident @ $minor:literal,)*
    })* })*) => {
        $($(
            impl Table for $table {
                unsafe fn fill(_table: *mut Self, _version: ze_api_version_t) {$(
                    if is_offered(stringify!($function), $minor, _version) {
                        // SAFETY: the slot exists at this version, and no other is touched.
                        unsafe { (&raw mut (*_table).$slot).write(Some($function.into_slot())) };
                    }
                )*}
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $getter(version: ze_api_version_t, table: *mut $table) -> ze_result_t {
                // SAFETY: the caller's table has the slots of the version that it asks for.
                check_request(version, table).map(|()| unsafe { Table::fill(table, version) }).into_c()
            }
        )*)*

        fn dispatch() -> [usize; 4] {
            [$(Box::into_raw(Box::new($api {
                version: config().api_version,
                isValidFlag: 1,
                $($field: lasting::<$table>(),)*
            })) as usize),*]
        }
    };
}

/// The `ze_handle_t` that each object starts with.
pub fn handle_dispatch() -> [usize; 4] {
    static DISPATCH: LazyLock<[usize; 4]> = LazyLock::new(dispatch);
    if config().ddi_handles { *DISPATCH } else { [0; 4] }
}

// In the order of `ze_handle_t`. Old loaders refuse a driver that lacks even an empty table.
tables! {
    ze_dditable_driver_t {
        RTASBuilder: ze_rtas_builder_dditable_t, zeGetRTASBuilderProcAddrTable {}
        RTASBuilderExp: ze_rtas_builder_exp_dditable_t, zeGetRTASBuilderExpProcAddrTable {}
        RTASParallelOperation: ze_rtas_parallel_operation_dditable_t, zeGetRTASParallelOperationProcAddrTable {}
        RTASParallelOperationExp: ze_rtas_parallel_operation_exp_dditable_t, zeGetRTASParallelOperationExpProcAddrTable {}
        Global: ze_global_dditable_t, zeGetGlobalProcAddrTable {
            pfnInit = zeInit @ 0,
            pfnInitDrivers = zeInitDrivers @ 10,
        }
        Driver: ze_driver_dditable_t, zeGetDriverProcAddrTable {
            pfnGet = zeDriverGet @ 0,
            pfnGetApiVersion = zeDriverGetApiVersion @ 0,
            pfnGetProperties = zeDriverGetProperties @ 0,
            pfnGetIpcProperties = zeDriverGetIpcProperties @ 0,
            pfnGetExtensionProperties = zeDriverGetExtensionProperties @ 0,
            pfnGetExtensionFunctionAddress = zeDriverGetExtensionFunctionAddress @ 1,
            pfnGetLastErrorDescription = zeDriverGetLastErrorDescription @ 6,
            pfnGetDefaultContext = zeDriverGetDefaultContext @ 14,
        }
        DriverExp: ze_driver_exp_dditable_t, zeGetDriverExpProcAddrTable {}
        Device: ze_device_dditable_t, zeGetDeviceProcAddrTable {
            pfnGet = zeDeviceGet @ 0,
            pfnGetSubDevices = zeDeviceGetSubDevices @ 0,
            pfnGetProperties = zeDeviceGetProperties @ 0,
            pfnGetComputeProperties = zeDeviceGetComputeProperties @ 0,
            pfnGetModuleProperties = zeDeviceGetModuleProperties @ 0,
            pfnGetCommandQueueGroupProperties = zeDeviceGetCommandQueueGroupProperties @ 0,
            pfnGetMemoryProperties = zeDeviceGetMemoryProperties @ 0,
            pfnGetMemoryAccessProperties = zeDeviceGetMemoryAccessProperties @ 0,
            pfnGetCacheProperties = zeDeviceGetCacheProperties @ 0,
            pfnGetImageProperties = zeDeviceGetImageProperties @ 0,
            pfnGetExternalMemoryProperties = zeDeviceGetExternalMemoryProperties @ 0,
            pfnGetP2PProperties = zeDeviceGetP2PProperties @ 0,
            pfnCanAccessPeer = zeDeviceCanAccessPeer @ 0,
            pfnGetStatus = zeDeviceGetStatus @ 0,
            pfnGetGlobalTimestamps = zeDeviceGetGlobalTimestamps @ 1,
            pfnPciGetPropertiesExt = zeDevicePciGetPropertiesExt @ 3,
            pfnGetRootDevice = zeDeviceGetRootDevice @ 7,
            pfnSynchronize = zeDeviceSynchronize @ 14,
        }
        DeviceExp: ze_device_exp_dditable_t, zeGetDeviceExpProcAddrTable {}
        Context: ze_context_dditable_t, zeGetContextProcAddrTable {
            pfnCreate = zeContextCreate @ 0,
            pfnDestroy = zeContextDestroy @ 0,
            pfnGetStatus = zeContextGetStatus @ 0,
            pfnMakeMemoryResident = zeContextMakeMemoryResident @ 0,
            pfnEvictMemory = zeContextEvictMemory @ 0,
            pfnCreateEx = zeContextCreateEx @ 1,
        }
        CommandQueue: ze_command_queue_dditable_t, zeGetCommandQueueProcAddrTable {
            pfnCreate = zeCommandQueueCreate @ 0,
            pfnDestroy = zeCommandQueueDestroy @ 0,
            pfnExecuteCommandLists = zeCommandQueueExecuteCommandLists @ 0,
            pfnSynchronize = zeCommandQueueSynchronize @ 0,
            pfnGetOrdinal = zeCommandQueueGetOrdinal @ 9,
            pfnGetIndex = zeCommandQueueGetIndex @ 9,
            pfnGetFlags = zeCommandQueueGetFlags @ 17,
            pfnGetMode = zeCommandQueueGetMode @ 17,
            pfnGetPriority = zeCommandQueueGetPriority @ 17,
        }
        CommandList: ze_command_list_dditable_t, zeGetCommandListProcAddrTable {
            pfnCreate = zeCommandListCreate @ 0,
            pfnCreateImmediate = zeCommandListCreateImmediate @ 0,
            pfnDestroy = zeCommandListDestroy @ 0,
            pfnClose = zeCommandListClose @ 0,
            pfnReset = zeCommandListReset @ 0,
            pfnAppendWriteGlobalTimestamp = zeCommandListAppendWriteGlobalTimestamp @ 0,
            pfnAppendBarrier = zeCommandListAppendBarrier @ 0,
            pfnAppendMemoryRangesBarrier = zeCommandListAppendMemoryRangesBarrier @ 0,
            pfnAppendMemoryCopy = zeCommandListAppendMemoryCopy @ 0,
            pfnAppendMemoryFill = zeCommandListAppendMemoryFill @ 0,
            pfnAppendMemoryCopyRegion = zeCommandListAppendMemoryCopyRegion @ 0,
            pfnAppendMemoryCopyFromContext = zeCommandListAppendMemoryCopyFromContext @ 0,
            pfnAppendImageCopy = zeCommandListAppendImageCopy @ 0,
            pfnAppendImageCopyRegion = zeCommandListAppendImageCopyRegion @ 0,
            pfnAppendImageCopyToMemory = zeCommandListAppendImageCopyToMemory @ 0,
            pfnAppendImageCopyFromMemory = zeCommandListAppendImageCopyFromMemory @ 0,
            pfnAppendMemoryPrefetch = zeCommandListAppendMemoryPrefetch @ 0,
            pfnAppendMemAdvise = zeCommandListAppendMemAdvise @ 0,
            pfnAppendSignalEvent = zeCommandListAppendSignalEvent @ 0,
            pfnAppendWaitOnEvents = zeCommandListAppendWaitOnEvents @ 0,
            pfnAppendEventReset = zeCommandListAppendEventReset @ 0,
            pfnAppendQueryKernelTimestamps = zeCommandListAppendQueryKernelTimestamps @ 0,
            pfnAppendLaunchKernel = zeCommandListAppendLaunchKernel @ 0,
            pfnAppendLaunchCooperativeKernel = zeCommandListAppendLaunchCooperativeKernel @ 0,
            pfnAppendLaunchKernelIndirect = zeCommandListAppendLaunchKernelIndirect @ 0,
            pfnAppendLaunchMultipleKernelsIndirect = zeCommandListAppendLaunchMultipleKernelsIndirect @ 0,
            pfnAppendImageCopyToMemoryExt = zeCommandListAppendImageCopyToMemoryExt @ 3,
            pfnAppendImageCopyFromMemoryExt = zeCommandListAppendImageCopyFromMemoryExt @ 3,
            pfnHostSynchronize = zeCommandListHostSynchronize @ 6,
            pfnGetDeviceHandle = zeCommandListGetDeviceHandle @ 9,
            pfnGetContextHandle = zeCommandListGetContextHandle @ 9,
            pfnGetOrdinal = zeCommandListGetOrdinal @ 9,
            pfnImmediateGetIndex = zeCommandListImmediateGetIndex @ 9,
            pfnIsImmediate = zeCommandListIsImmediate @ 9,
            pfnAppendLaunchKernelWithParameters = zeCommandListAppendLaunchKernelWithParameters @ 14,
            pfnAppendLaunchKernelWithArguments = zeCommandListAppendLaunchKernelWithArguments @ 14,
            pfnAppendMemoryCopyWithParameters = zeCommandListAppendMemoryCopyWithParameters @ 16,
            pfnAppendMemoryFillWithParameters = zeCommandListAppendMemoryFillWithParameters @ 16,
            pfnImmediateAppendCommandListsWithParameters = zeCommandListImmediateAppendCommandListsWithParameters @ 16,
            pfnGetFlags = zeCommandListGetFlags @ 17,
            pfnImmediateGetFlags = zeCommandListImmediateGetFlags @ 17,
            pfnImmediateGetMode = zeCommandListImmediateGetMode @ 17,
            pfnImmediateGetPriority = zeCommandListImmediateGetPriority @ 17,
            pfnBeginGraphCaptureExt = zeCommandListBeginGraphCaptureExt @ 17,
            pfnBeginCaptureIntoGraphExt = zeCommandListBeginCaptureIntoGraphExt @ 17,
            pfnIsGraphCaptureEnabledExt = zeCommandListIsGraphCaptureEnabledExt @ 17,
            pfnEndGraphCaptureExt = zeCommandListEndGraphCaptureExt @ 17,
            pfnGetGraphExt = zeCommandListGetGraphExt @ 17,
            pfnAppendGraphExt = zeCommandListAppendGraphExt @ 17,
            pfnAppendHostFunction = zeCommandListAppendHostFunction @ 17,
        }
        CommandListExp: ze_command_list_exp_dditable_t, zeGetCommandListExpProcAddrTable {
            pfnCreateCloneExp = zeCommandListCreateCloneExp @ 9,
            pfnImmediateAppendCommandListsExp = zeCommandListImmediateAppendCommandListsExp @ 9,
            pfnGetNextCommandIdExp = zeCommandListGetNextCommandIdExp @ 9,
            pfnUpdateMutableCommandsExp = zeCommandListUpdateMutableCommandsExp @ 9,
            pfnUpdateMutableCommandSignalEventExp = zeCommandListUpdateMutableCommandSignalEventExp @ 9,
            pfnUpdateMutableCommandWaitEventsExp = zeCommandListUpdateMutableCommandWaitEventsExp @ 9,
            pfnGetNextCommandIdWithKernelsExp = zeCommandListGetNextCommandIdWithKernelsExp @ 10,
            pfnUpdateMutableCommandKernelsExp = zeCommandListUpdateMutableCommandKernelsExp @ 10,
            pfnIsMutableExp = zeCommandListIsMutableExp @ 17,
        }
        Image: ze_image_dditable_t, zeGetImageProcAddrTable {
            pfnCreate = zeImageCreate @ 0,
            pfnDestroy = zeImageDestroy @ 0,
        }
        ImageExp: ze_image_exp_dditable_t, zeGetImageExpProcAddrTable {}
        Mem: ze_mem_dditable_t, zeGetMemProcAddrTable {
            pfnAllocShared = zeMemAllocShared @ 0,
            pfnAllocDevice = zeMemAllocDevice @ 0,
            pfnAllocHost = zeMemAllocHost @ 0,
            pfnFree = zeMemFree @ 0,
            pfnGetAllocProperties = zeMemGetAllocProperties @ 0,
            pfnGetAddressRange = zeMemGetAddressRange @ 0,
            pfnFreeExt = zeMemFreeExt @ 3,
        }
        MemExp: ze_mem_exp_dditable_t, zeGetMemExpProcAddrTable {}
        Fence: ze_fence_dditable_t, zeGetFenceProcAddrTable {
            pfnCreate = zeFenceCreate @ 0,
            pfnDestroy = zeFenceDestroy @ 0,
            pfnHostSynchronize = zeFenceHostSynchronize @ 0,
            pfnQueryStatus = zeFenceQueryStatus @ 0,
            pfnReset = zeFenceReset @ 0,
        }
        EventPool: ze_event_pool_dditable_t, zeGetEventPoolProcAddrTable {
            pfnCreate = zeEventPoolCreate @ 0,
            pfnDestroy = zeEventPoolDestroy @ 0,
            pfnGetIpcHandle = zeEventPoolGetIpcHandle @ 0,
            pfnOpenIpcHandle = zeEventPoolOpenIpcHandle @ 0,
            pfnCloseIpcHandle = zeEventPoolCloseIpcHandle @ 0,
            pfnPutIpcHandle = zeEventPoolPutIpcHandle @ 6,
            pfnGetContextHandle = zeEventPoolGetContextHandle @ 9,
            pfnGetFlags = zeEventPoolGetFlags @ 9,
        }
        Event: ze_event_dditable_t, zeGetEventProcAddrTable {
            pfnCreate = zeEventCreate @ 0,
            pfnDestroy = zeEventDestroy @ 0,
            pfnHostSignal = zeEventHostSignal @ 0,
            pfnHostSynchronize = zeEventHostSynchronize @ 0,
            pfnQueryStatus = zeEventQueryStatus @ 0,
            pfnHostReset = zeEventHostReset @ 0,
            pfnQueryKernelTimestamp = zeEventQueryKernelTimestamp @ 0,
            pfnQueryKernelTimestampsExt = zeEventQueryKernelTimestampsExt @ 6,
            pfnGetEventPool = zeEventGetEventPool @ 9,
            pfnGetSignalScope = zeEventGetSignalScope @ 9,
            pfnGetWaitScope = zeEventGetWaitScope @ 9,
            pfnCounterBasedCreate = zeEventCounterBasedCreate @ 15,
            pfnGetCounterBasedFlags = zeEventGetCounterBasedFlags @ 17,
        }
        EventExp: ze_event_exp_dditable_t, zeGetEventExpProcAddrTable {
            pfnQueryTimestampsExp = zeEventQueryTimestampsExp @ 2,
        }
        Module: ze_module_dditable_t, zeGetModuleProcAddrTable {
            pfnCreate = zeModuleCreate @ 0,
            pfnDestroy = zeModuleDestroy @ 0,
            pfnGetNativeBinary = zeModuleGetNativeBinary @ 0,
            pfnGetKernelNames = zeModuleGetKernelNames @ 0,
            pfnGetProperties = zeModuleGetProperties @ 0,
        }
        ModuleBuildLog: ze_module_build_log_dditable_t, zeGetModuleBuildLogProcAddrTable {
            pfnDestroy = zeModuleBuildLogDestroy @ 0,
            pfnGetString = zeModuleBuildLogGetString @ 0,
        }
        Kernel: ze_kernel_dditable_t, zeGetKernelProcAddrTable {
            pfnCreate = zeKernelCreate @ 0,
            pfnDestroy = zeKernelDestroy @ 0,
            pfnSetGroupSize = zeKernelSetGroupSize @ 0,
            pfnSuggestGroupSize = zeKernelSuggestGroupSize @ 0,
            pfnSuggestMaxCooperativeGroupCount = zeKernelSuggestMaxCooperativeGroupCount @ 0,
            pfnSetArgumentValue = zeKernelSetArgumentValue @ 0,
            pfnSetIndirectAccess = zeKernelSetIndirectAccess @ 0,
            pfnGetIndirectAccess = zeKernelGetIndirectAccess @ 0,
            pfnGetProperties = zeKernelGetProperties @ 0,
            pfnGetName = zeKernelGetName @ 0,
        }
        KernelExp: ze_kernel_exp_dditable_t, zeGetKernelExpProcAddrTable {
            pfnSetGlobalOffsetExp = zeKernelSetGlobalOffsetExp @ 1,
            pfnGetBinaryExp = zeKernelGetBinaryExp @ 11,
        }
        Sampler: ze_sampler_dditable_t, zeGetSamplerProcAddrTable {}
        PhysicalMem: ze_physical_mem_dditable_t, zeGetPhysicalMemProcAddrTable {}
        VirtualMem: ze_virtual_mem_dditable_t, zeGetVirtualMemProcAddrTable {}
        FabricVertexExp: ze_fabric_vertex_exp_dditable_t, zeGetFabricVertexExpProcAddrTable {}
        FabricEdgeExp: ze_fabric_edge_exp_dditable_t, zeGetFabricEdgeExpProcAddrTable {}
        Graph: ze_graph_dditable_t, zeGetGraphProcAddrTable {
            pfnCreateExt = zeGraphCreateExt @ 17,
            pfnGetPrimaryCommandListExt = zeGraphGetPrimaryCommandListExt @ 17,
            pfnSetDestructionCallbackExt = zeGraphSetDestructionCallbackExt @ 17,
            pfnInstantiateExt = zeGraphInstantiateExt @ 17,
            pfnIsEmptyExt = zeGraphIsEmptyExt @ 17,
            pfnDestroyExt = zeGraphDestroyExt @ 17,
        }
        ExecutableGraph: ze_executable_graph_dditable_t, zeGetExecutableGraphProcAddrTable {
            pfnGetSourceGraphExt = zeExecutableGraphGetSourceGraphExt @ 17,
            pfnDestroyExt = zeExecutableGraphDestroyExt @ 17,
        }
    }
    zet_dditable_driver_t {
        MetricProgrammableExp: zet_metric_programmable_exp_dditable_t, zetGetMetricProgrammableExpProcAddrTable {}
        MetricTracerExp: zet_metric_tracer_exp_dditable_t, zetGetMetricTracerExpProcAddrTable {}
        MetricDecoderExp: zet_metric_decoder_exp_dditable_t, zetGetMetricDecoderExpProcAddrTable {}
        Device: zet_device_dditable_t, zetGetDeviceProcAddrTable {}
        DeviceExp: zet_device_exp_dditable_t, zetGetDeviceExpProcAddrTable {}
        Context: zet_context_dditable_t, zetGetContextProcAddrTable {
            pfnActivateMetricGroups = zetContextActivateMetricGroups @ 0,
        }
        CommandList: zet_command_list_dditable_t, zetGetCommandListProcAddrTable {
            pfnAppendMetricQueryBegin = zetCommandListAppendMetricQueryBegin @ 0,
            pfnAppendMetricQueryEnd = zetCommandListAppendMetricQueryEnd @ 0,
        }
        CommandListExp: zet_command_list_exp_dditable_t, zetGetCommandListExpProcAddrTable {}
        Module: zet_module_dditable_t, zetGetModuleProcAddrTable {}
        Kernel: zet_kernel_dditable_t, zetGetKernelProcAddrTable {}
        Metric: zet_metric_dditable_t, zetGetMetricProcAddrTable {
            pfnGet = zetMetricGet @ 0,
            pfnGetProperties = zetMetricGetProperties @ 0,
        }
        MetricExp: zet_metric_exp_dditable_t, zetGetMetricExpProcAddrTable {}
        MetricGroup: zet_metric_group_dditable_t, zetGetMetricGroupProcAddrTable {
            pfnGet = zetMetricGroupGet @ 0,
            pfnGetProperties = zetMetricGroupGetProperties @ 0,
            pfnCalculateMetricValues = zetMetricGroupCalculateMetricValues @ 0,
        }
        MetricGroupExp: zet_metric_group_exp_dditable_t, zetGetMetricGroupExpProcAddrTable {
            pfnCalculateMultipleMetricValuesExp = zetMetricGroupCalculateMultipleMetricValuesExp @ 2,
        }
        MetricStreamer: zet_metric_streamer_dditable_t, zetGetMetricStreamerProcAddrTable {
            pfnOpen = zetMetricStreamerOpen @ 0,
            pfnClose = zetMetricStreamerClose @ 0,
            pfnReadData = zetMetricStreamerReadData @ 0,
        }
        MetricQueryPool: zet_metric_query_pool_dditable_t, zetGetMetricQueryPoolProcAddrTable {
            pfnCreate = zetMetricQueryPoolCreate @ 0,
            pfnDestroy = zetMetricQueryPoolDestroy @ 0,
        }
        MetricQuery: zet_metric_query_dditable_t, zetGetMetricQueryProcAddrTable {
            pfnCreate = zetMetricQueryCreate @ 0,
            pfnDestroy = zetMetricQueryDestroy @ 0,
            pfnReset = zetMetricQueryReset @ 0,
            pfnGetData = zetMetricQueryGetData @ 0,
        }
        TracerExp: zet_tracer_exp_dditable_t, zetGetTracerExpProcAddrTable {}
        Debug: zet_debug_dditable_t, zetGetDebugProcAddrTable {}
    }
    zes_dditable_driver_t {
        Global: zes_global_dditable_t, zesGetGlobalProcAddrTable {
            pfnInit = zesInit @ 5,
        }
        Device: zes_device_dditable_t, zesGetDeviceProcAddrTable {
            pfnEnumPowerDomains = zesDeviceEnumPowerDomains @ 0,
            pfnEnumEngineGroups = zesDeviceEnumEngineGroups @ 0,
            pfnEnumTemperatureSensors = zesDeviceEnumTemperatureSensors @ 0,
            pfnGetProperties = zesDeviceGetProperties @ 0,
            pfnPciGetProperties = zesDevicePciGetProperties @ 0,
            pfnEnumFrequencyDomains = zesDeviceEnumFrequencyDomains @ 0,
            pfnEnumMemoryModules = zesDeviceEnumMemoryModules @ 0,
            pfnGet = zesDeviceGet @ 5,
        }
        DeviceExp: zes_device_exp_dditable_t, zesGetDeviceExpProcAddrTable {}
        Driver: zes_driver_dditable_t, zesGetDriverProcAddrTable {
            pfnGet = zesDriverGet @ 5,
        }
        DriverExp: zes_driver_exp_dditable_t, zesGetDriverExpProcAddrTable {}
        Overclock: zes_overclock_dditable_t, zesGetOverclockProcAddrTable {}
        Scheduler: zes_scheduler_dditable_t, zesGetSchedulerProcAddrTable {}
        PerformanceFactor: zes_performance_factor_dditable_t, zesGetPerformanceFactorProcAddrTable {}
        Power: zes_power_dditable_t, zesGetPowerProcAddrTable {
            pfnGetProperties = zesPowerGetProperties @ 0,
            pfnGetEnergyCounter = zesPowerGetEnergyCounter @ 0,
        }
        Frequency: zes_frequency_dditable_t, zesGetFrequencyProcAddrTable {
            pfnGetProperties = zesFrequencyGetProperties @ 0,
            pfnGetState = zesFrequencyGetState @ 0,
        }
        Engine: zes_engine_dditable_t, zesGetEngineProcAddrTable {
            pfnGetProperties = zesEngineGetProperties @ 0,
            pfnGetActivity = zesEngineGetActivity @ 0,
        }
        Standby: zes_standby_dditable_t, zesGetStandbyProcAddrTable {}
        Firmware: zes_firmware_dditable_t, zesGetFirmwareProcAddrTable {}
        FirmwareExp: zes_firmware_exp_dditable_t, zesGetFirmwareExpProcAddrTable {}
        Memory: zes_memory_dditable_t, zesGetMemoryProcAddrTable {
            pfnGetProperties = zesMemoryGetProperties @ 0,
            pfnGetState = zesMemoryGetState @ 0,
        }
        FabricPort: zes_fabric_port_dditable_t, zesGetFabricPortProcAddrTable {}
        Temperature: zes_temperature_dditable_t, zesGetTemperatureProcAddrTable {
            pfnGetProperties = zesTemperatureGetProperties @ 0,
            pfnGetState = zesTemperatureGetState @ 0,
        }
        Psu: zes_psu_dditable_t, zesGetPsuProcAddrTable {}
        Fan: zes_fan_dditable_t, zesGetFanProcAddrTable {}
        Led: zes_led_dditable_t, zesGetLedProcAddrTable {}
        Ras: zes_ras_dditable_t, zesGetRasProcAddrTable {}
        RasExp: zes_ras_exp_dditable_t, zesGetRasExpProcAddrTable {}
        Diagnostics: zes_diagnostics_dditable_t, zesGetDiagnosticsProcAddrTable {}
        VFManagementExp: zes_vf_management_exp_dditable_t, zesGetVFManagementExpProcAddrTable {}
    }
    zer_dditable_driver_t {
        Global: zer_global_dditable_t, zerGetGlobalProcAddrTable {
            pfnGetLastErrorDescription = zerGetLastErrorDescription @ 14,
            pfnTranslateDeviceHandleToIdentifier = zerTranslateDeviceHandleToIdentifier @ 14,
            pfnTranslateIdentifierToDeviceHandle = zerTranslateIdentifierToDeviceHandle @ 14,
            pfnGetDefaultContext = zerGetDefaultContext @ 14,
        }
    }
}
