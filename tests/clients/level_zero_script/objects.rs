//! The statements that make and destroy named objects.

use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use ze_sys::*;

use crate::Statement;

pub const BUFFER_BYTES: usize = 1 << 20;
const KERNELS: &str = "spin busy\nother busy\nhold hold\n";
/// The same kernels, for a real driver that compiles OpenCL C.
const KERNEL_SOURCE: &str = "kernel void spin(ulong ns) {} kernel void other(ulong ns) {} kernel void hold(global uint *x) {}";
const FORMAT_OPENCL_C: ze_module_format_t = 3;

type Destructor = Box<dyn FnOnce()>;

pub struct Objects {
    driver: ze_driver_handle_t,
    pub context: ze_context_handle_t,
    /// The flag of `hold`, a source, and a destination.
    pub buffers: [*mut c_void; 3],
    handles: HashMap<String, *mut c_void>,
    destructors: Vec<(String, Destructor)>,
}

/// Keeps a handle under a name, and how to destroy it.
macro_rules! keep {
    ($objects:expr, $name:expr, $destroy:ident, $handle:expr) => {{
        let handle: *mut _ = $handle;
        $objects.destructors.push(($name.to_string(), Box::new(move || ze!($destroy(handle)))));
        $objects.handles.insert($name.to_string(), handle.cast());
        handle
    }};
}

impl Objects {
    pub fn new() -> Self {
        ze!(Init(0));
        let driver = make!(DriverGet(&mut 1));
        let context = make!(ContextCreate(driver, &desc!(context_desc)));
        let buffers = [(); 3].map(|()| {
            let buffer: *mut c_void =
                make!(MemAllocHost(context, &desc!(host_mem_alloc_desc), BUFFER_BYTES, 64));
            unsafe { buffer.write_bytes(0, BUFFER_BYTES) };
            buffer
        });
        Self { driver, context, buffers, handles: HashMap::new(), destructors: Vec::new() }
    }

    pub fn get<T>(&self, name: &str) -> *mut T {
        self.find(name).unwrap_or_else(|| panic!("there is no {name}"))
    }

    pub fn find<T>(&self, name: &str) -> Option<*mut T> {
        self.handles.get(name).map(|handle| handle.cast())
    }

    /// By the options `device` and `tile`.
    pub fn device(&self, statement: &Statement) -> ze_device_handle_t {
        let mut devices = [null_mut(); 8];
        ze!(DeviceGet(self.driver, &mut 8, devices.as_mut_ptr()));
        let root = devices[statement.integer("device").unwrap_or(0) as usize];
        statement.integer("tile").map_or(root, |tile| {
            ze!(DeviceGetSubDevices(root, &mut 8, devices.as_mut_ptr()));
            devices[tile as usize]
        })
    }

    pub fn kernel(&mut self, name: &CStr) -> ze_kernel_handle_t {
        let key = format!("kernel {name:?}");
        self.find(&key).unwrap_or_else(|| {
            let module = self.find("module").unwrap_or_else(|| self.build(0, KERNELS));
            let desc = desc!(kernel_desc, pKernelName: name.as_ptr());
            let kernel = keep!(self, key, KernelDestroy, make!(KernelCreate(module, &desc)));
            ze!(KernelSetGroupSize(kernel, 2, 1, 1));
            kernel
        })
    }

    fn build(&mut self, format: ze_module_format_t, text: &str) -> ze_module_handle_t {
        let (text, mut module) = (format!("{text}\0"), null_mut());
        let size = text.len() - usize::from(format != FORMAT_OPENCL_C);
        let desc = desc!(module_desc, format: format, inputSize: size, pInputModule: text.as_ptr());
        let device = make!(DeviceGet(self.driver, &mut 1));
        ze!(ModuleCreate(self.context, device, &desc, &mut module, null_mut()));
        keep!(self, "module", ModuleDestroy, module)
    }

    pub fn manage(&mut self, statement: &Statement) -> Option<()> {
        let (context, name) = (self.context, statement.words.get(1).copied().unwrap_or(""));
        let queue_desc = desc!(
            command_queue_desc,
            ordinal: statement.flag("copy", 1),
            flags: statement.flag("in-order", ZE_COMMAND_QUEUE_FLAG_IN_ORDER),
            mode: statement.flag("synchronous", ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS)
        );
        match statement.words[0] {
            "opencl-c" => _ = self.build(FORMAT_OPENCL_C, KERNEL_SOURCE),
            "immediate" => {
                let device = self.device(statement);
                let list = make!(CommandListCreateImmediate(context, device, &queue_desc));
                keep!(self, name, CommandListDestroy, list);
            }
            "queue" => {
                let queue = make!(CommandQueueCreate(context, self.device(statement), &queue_desc));
                keep!(self, name, CommandQueueDestroy, queue);
                let fence = make!(FenceCreate(queue, &desc!(fence_desc)));
                keep!(self, format!("{name}.fence"), FenceDestroy, fence);
            }
            "list" => {
                let mutable = desc!(mutable_command_list_exp_desc);
                let desc = desc!(
                    command_list_desc,
                    pNext: if statement.has("mutable") { (&raw const mutable).cast() } else { null() },
                    commandQueueGroupOrdinal: queue_desc.ordinal,
                    flags: statement.flag("in-order", ZE_COMMAND_LIST_FLAG_IN_ORDER)
                        | statement.flag("cloneable", ZE_COMMAND_LIST_FLAG_EXP_CLONEABLE)
                );
                let list = make!(CommandListCreate(context, self.device(statement), &desc));
                keep!(self, name, CommandListDestroy, list);
            }
            "clone" => {
                let clone = make!(CommandListCreateCloneExp(self.get(statement.words[2])));
                keep!(self, name, CommandListDestroy, clone);
            }
            "capture" => ze!(CommandListBeginGraphCaptureExt(self.get(name), null_mut())),
            "graph" => {
                let graph =
                    make!(CommandListEndGraphCaptureExt(self.get(statement.words[2]), null_mut()));
                keep!(self, format!("{name}.source"), GraphDestroyExt, graph);
                keep!(
                    self,
                    name,
                    ExecutableGraphDestroyExt,
                    make!(GraphInstantiateExt(graph, null_mut()))
                );
            }
            "image" => {
                let layout = ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8;
                let format = ze_image_format_t { layout, ..Default::default() };
                let desc = desc!(image_desc, type_: ZE_IMAGE_TYPE_2D, format: format, width: 256, height: 9);
                keep!(
                    self,
                    name,
                    ImageDestroy,
                    make!(ImageCreate(context, self.device(statement), &desc))
                );
            }
            "event" => self.make_event(statement),
            "destroy" => {
                let index = self.destructors.iter().rposition(|(known, _)| known == name)?;
                self.destructors.remove(index).1();
            }
            _ => return None,
        }
        Some(())
    }

    /// Each event has a pool of its own. An `opened` one is in a pool that came by an IPC handle.
    fn make_event(&mut self, statement: &Statement) {
        let (context, name) = (self.context, statement.words[1]);
        let on_any_list =
            ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE | ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE;
        if statement.has("counter") {
            let stamps = statement.flag("stamps", ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP);
            let flags = on_any_list | ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE | stamps;
            let desc = desc!(event_counter_based_desc, flags: flags);
            let event = make!(EventCounterBasedCreate(context, self.device(statement), &desc));
            keep!(self, name, EventDestroy, event);
            return;
        }
        let counters = ze_event_pool_counter_based_exp_desc_t {
            stype: ZE_STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC,
            pNext: null(),
            flags: on_any_list,
        };
        let desc = desc!(
            event_pool_desc,
            pNext: if statement.has("counter-pool") { (&raw const counters).cast() } else { null() },
            count: 1,
            flags: (ZE_EVENT_POOL_FLAG_HOST_VISIBLE - statement.flag("device-only", 1))
                | statement.flag("stamps", ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP)
                | statement.flag("mapped", ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP)
                | statement.flag("ipc", ZE_EVENT_POOL_FLAG_IPC)
        );
        let pool_name = format!("{name}.pool");
        let mut pool = make!(EventPoolCreate(context, &desc, 0, null_mut()));
        keep!(self, pool_name, EventPoolDestroy, pool);
        if statement.has("opened") {
            let shared = make!(EventPoolGetIpcHandle(pool));
            pool = make!(EventPoolOpenIpcHandle(context, shared));
            keep!(self, pool_name, EventPoolCloseIpcHandle, pool);
        }
        keep!(self, name, EventDestroy, make!(EventCreate(pool, &desc!(event_desc))));
    }

    pub fn destroy_all(self) {
        self.destructors.into_iter().rev().for_each(|(_, destroy)| destroy());
        self.buffers.into_iter().for_each(|buffer| ze!(MemFree(self.context, buffer)));
        ze!(ContextDestroy(self.context));
    }
}
