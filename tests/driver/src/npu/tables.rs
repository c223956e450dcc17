//! The NPU's extensions and their tables.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::sync::Mutex;

use ze_sys::npu::*;
use ze_sys::*;

use super::graph::*;
use super::inference::*;
use super::loader::unwrapped;
use super::profiling::*;
use super::settings;
use crate::context::Context;
use crate::ffi::*;
use crate::lock;
use crate::os::{PAGE_SIZE, Pages};

const NEWEST_PUBLISHED: u32 = 18;
const INVENTED_SLOTS: usize = 256;

/// Names, each with its minor version.
pub fn extensions() -> Vec<(Vec<u8>, u32)> {
    let (settings, bytes) = (settings(), |name: &CStr| name.to_bytes().to_vec());
    let mut all = vec![
        (bytes(GRAPH_EXTENSION), settings.graph_minor),
        (bytes(PROFILING_EXTENSION), 0),
        (ZE_MUTABLE_COMMAND_LIST_EXP_NAME.to_vec(), 1),
        (bytes(QUEUE_EXTENSION), 1),
        (bytes(CONTEXT_EXTENSION), 0),
    ];
    let suffixed = |minor| (format!("ZE_extension_graph_1_{minor}").into_bytes(), minor);
    all.extend((2..=settings.graph_minor.min(8)).map(suffixed));
    all.extend(settings.has_driver_extension.then(|| (bytes(DRIVER_EXTENSION), 0)));
    all
}

macro_rules! slots {
    ($($function:ident),*) => { vec![$($function as usize),*] };
}

fn graph_slots(minor: u32) -> Vec<usize> {
    let additions = [
        (0, slots![zeGraphCreate, zeGraphDestroy, zeGraphGetProperties]),
        (0, slots![zeGraphGetArgumentProperties, zeGraphSetArgumentValue]),
        (0, slots![zeAppendGraphInitialize, zeAppendGraphExecute]),
        (0, slots![zeGraphGetNativeBinary, zeDeviceGetGraphProperties]),
        (1, slots![zeGraphGetArgumentMetadata, zeGraphGetArgumentProperties2]),
        (2, slots![zeGraphGetArgumentProperties3]),
        (3, slots![zeGraphQueryNetworkCreate, zeGraphQueryNetworkDestroy]),
        (3, slots![zeGraphQueryNetworkGetSupportedLayers]),
        (4, slots![zeGraphBuildLogGetString]),
        (5, slots![zeGraphCreate2, zeGraphQueryNetworkCreate2, zeGraphQueryContextMemory]),
        (6, slots![zeDeviceGetGraphProperties2]),
        (7, slots![zeGraphGetNativeBinary2]),
        (8, slots![zeGraphGetProperties2, zeGraphInitialize]),
        (11, slots![zeGraphCompilerGetSupportedOptions, zeGraphCompilerIsOptionSupported]),
        (12, slots![zeGraphCreate3, zeGraphGetProperties3]),
        (12, slots![zeGraphBuildLogGetString2, zeGraphBuildLogDestroy]),
        (15, slots![zeGraphSetArgumentValue2]),
        (16, slots![zeGraphEvict]),
    ];
    let offered = additions.into_iter().filter(|&(since, _)| since <= minor);
    let mut slots = Vec::from_iter(offered.flat_map(|(_, functions)| functions));
    if minor > NEWEST_PUBLISHED {
        slots.resize(INVENTED_SLOTS, 0);
        slots[31] = invented::<31> as *const () as usize;
        slots[33] = invented::<33> as *const () as usize;
        slots[34] = zeGraphCreate2 as usize;
        slots[35] = zeGraphSetArgumentValue as usize;
        slots[255] = invented::<255> as *const () as usize;
    }
    slots
}

/// By value, so that C passes it on the stack.
#[repr(C)]
struct StackWords([u64; 16]);

/// A function of a version yet to come. It stores its other 29 arguments, and returns its slot.
#[allow(clippy::too_many_arguments)]
#[rustfmt::skip]
extern "C" fn invented<const SLOT: u32>(
    seen: Out<[u64; 29]>, a: u64, b: u64, c: u64, d: u64, e: u64,
    f: f64, g: f64, h: f64, i: f64, j: f64, k: f64, l: f64, m: f64,
    stack: StackWords,
) -> u32 {
    let all = [&[a, b, c, d, e][..], &[f, g, h, i, j, k, l, m].map(f64::to_bits), &stack.0].concat();
    seen.set_if_wanted(std::array::from_fn(|index| all[index]));
    SLOT
}

/// Each table is refilled at every lookup, and ends where readable memory does.
pub fn find_table(name: &CStr) -> Status<Address> {
    static TABLES: Mutex<BTreeMap<&CStr, Pages>> = Mutex::new(BTreeMap::new());
    let others = [
        (
            PROFILING_EXTENSION,
            slots![
                zeGraphProfilingPoolCreate,
                zeGraphProfilingPoolDestroy,
                zeGraphProfilingQueryCreate,
                zeGraphProfilingQueryDestroy,
                zeGraphProfilingQueryGetData,
                zeDeviceGetProfilingDataProperties,
                zeGraphProfilingLogGetString
            ],
        ),
        (QUEUE_EXTENSION, slots![zeCommandQueueSetWorkloadType]),
        (CONTEXT_EXTENSION, slots![zeContextSetProperties, zeContextReleaseMemory]),
        (DRIVER_EXTENSION, slots![zeDriverGetExtension]),
    ];
    let (name, slots) = match name.to_bytes().starts_with(GRAPH_EXTENSION.to_bytes()) {
        true => (GRAPH_EXTENSION, graph_slots(settings().graph_minor)),
        false => others
            .into_iter()
            .find(|known| known.0 == name)
            .ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?,
    };
    require(
        name != DRIVER_EXTENSION || settings().has_driver_extension,
        ZE_RESULT_ERROR_INVALID_ARGUMENT,
    )?;
    let mut tables = lock(&TABLES);
    let pages = tables
        .entry(name)
        .or_insert_with(|| Pages::map(2 * PAGE_SIZE).expect("two pages are free"));
    let end = pages.address() + PAGE_SIZE;
    let table = end - size_of_val(&slots[..]);
    // SAFETY: both ranges lie in the two pages, which are never unmapped.
    unsafe {
        libc::mprotect(end as *mut c_void, PAGE_SIZE, libc::PROT_NONE);
        (table as *mut usize).copy_from(slots.as_ptr(), slots.len());
    }
    Ok(Address(table))
}

entry_points!(
    fn zeCommandQueueSetWorkloadType(queue: Address, workload: u32) -> Status {
        require(queue.0 != 0, ZE_RESULT_ERROR_INVALID_NULL_HANDLE)?;
        defined(workload, 1)
    }

    fn zeContextSetProperties(
        context: Handle<Context>,
        properties: In<ContextProperties>,
    ) -> Status {
        unwrapped(context).get()?;
        defined(properties.get()?.options, 1)
    }

    fn zeContextReleaseMemory(context: Handle<Context>) -> Status {
        unwrapped(context).get().map(drop)
    }

    fn zeDriverGetExtension(_driver: Address, request: In<ExtensionRequest>) -> Status {
        let request = request.get()?;
        // SAFETY: fields of this call's descriptor.
        let (name, table) = unsafe { (In::field(request.name), Out::field(request.table.cast())) };
        table.set_with(|| find_table(name.text()?))
    }
);
