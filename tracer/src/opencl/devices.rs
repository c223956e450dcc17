//! Notes OpenCL's devices and loader.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use opencl_sys::*;
use xputrace_format::DeviceId;
use xputrace_format::note::{Device, Loader, Note};

use super::{Query, ask, ask_bytes, gaps};
use crate::arrays::returned;
use crate::guard::guarded;
use crate::recorder::record_note;
use crate::session::Session;
use crate::timing::Timing;
use crate::{Dispatch, Handle, stack};

const LOADER_VERSION: u32 = 2;
const LOADER_NAME: u32 = 3;
const MAX_TEXT_BYTES: usize = 1024;
const MAX_EXTENSIONS_BYTES: usize = 16 << 10;

fn ask_text(query: impl Query) -> String {
    let bytes = ask_bytes(query).unwrap_or_default();
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT_BYTES)]).trim().to_owned()
}

type LoaderInfo = unsafe extern "C" fn(u32, u64, *mut c_void, *mut u64) -> i32;

/// Only an ICD loader has it.
pub(super) fn loader_info(next: &Dispatch) -> Option<LoaderInfo> {
    // SAFETY: the name is a C string, and `cl_loader_info` gives the function this signature.
    unsafe {
        let name = c"clGetICDLoaderInfoOCLICD";
        std::mem::transmute::<*mut c_void, Option<LoaderInfo>>(
            next.clGetExtensionFunctionAddress(name.as_ptr().cast()),
        )
    }
}

pub unsafe fn platforms_found(
    next: &Dispatch,
    platforms: *const Handle,
    capacity: u32,
    count: *const u32,
) {
    note_loader(next);
    // SAFETY: the call succeeded.
    for &platform in unsafe { returned(platforms, capacity, count) } {
        gaps::look_at(next, platform);
    }
}

fn note_loader(next: &Dispatch) {
    guarded(|| {
        if Session::recording()?.timing.opencl.has_noted_loader.swap(true, Relaxed) {
            return None;
        }
        let info = loader_info(next)?;
        // SAFETY: `ask_text` passes a buffer of the size that it names.
        let text = |query| ask_text(|size, value, got| unsafe { info(query, size, value, got) });
        record_note(&Note::Loader(Loader {
            name: text(LOADER_NAME),
            version: text(LOADER_VERSION),
        }));
        Some(())
    });
}

pub unsafe fn found(next: &Dispatch, devices: *const Handle, capacity: u32, count: *const u32) {
    guarded(|| {
        let timing = &Session::recording()?.timing;
        // SAFETY: the call succeeded.
        for &device in unsafe { returned(devices, capacity, count) } {
            gaps::look_at(next, device);
            id_of(timing, next, device);
        }
        Some(())
    });
}

/// The driver must have vouched for `device`.
pub(crate) fn id_of(timing: &Timing, next: &Dispatch, device: Handle) -> DeviceId {
    let mut devices = timing.opencl.devices.lock();
    *devices.entry(device).or_insert_with(|| timing.add_device(describe(next, device)))
}

pub(super) fn device_info(next: &Dispatch, device: Handle, query: u32) -> impl Query {
    // SAFETY: the device is valid, and each caller passes a buffer of the size that it names.
    move |size, value, got| unsafe { next.clGetDeviceInfo(device, query, size, value, got) }
}

pub(crate) fn platform_name_and_version(next: &Dispatch, device: Handle) -> [String; 2] {
    let platform = ask::<Handle>(device_info(next, device, CL_DEVICE_PLATFORM)).unwrap_or_default();
    [CL_PLATFORM_NAME, CL_PLATFORM_VERSION].map(|query| {
        // SAFETY: as in `device_info`.
        ask_text(|size, value, got| unsafe {
            next.clGetPlatformInfo(platform, query, size, value, got)
        })
    })
}

/// Tells whether the device has an extension.
pub(crate) fn extensions(next: &Dispatch, device: Handle) -> impl Fn(&str) -> bool {
    let names = ask_bytes(device_info(next, device, CL_DEVICE_EXTENSIONS)).unwrap_or_default();
    move |wanted| names.split(|&byte| byte == b' ').any(|name| name == wanted.as_bytes())
}

fn extension_versions(next: &Dispatch, device: Handle) -> BTreeMap<String, String> {
    let names = ask_bytes(device_info(next, device, CL_DEVICE_EXTENSIONS)).unwrap_or_default();
    let names = String::from_utf8_lossy(&names[..names.len().min(MAX_EXTENSIONS_BYTES)]);
    names.split_whitespace().map(|name| (name.to_owned(), "present".to_owned())).collect()
}

fn describe(next: &Dispatch, device: Handle) -> Device {
    let of_device = |query| device_info(next, device, query);
    // Some drivers abort on a query that they do not know.
    let has = extensions(next, device);
    let uuid = has("cl_khr_device_uuid").then(|| ask(of_device(CL_DEVICE_UUID_KHR))).flatten();
    let pci =
        has("cl_khr_pci_bus_info").then(|| ask(of_device(CL_DEVICE_PCI_BUS_INFO_KHR))).flatten();
    Device {
        api: "OpenCL".to_owned(),
        name: ask_text(of_device(CL_DEVICE_NAME)),
        uuid: uuid.as_ref().map(stack::uuid),
        pci_address: pci.map(stack::pci_address),
        driver_version: ask_text(of_device(CL_DRIVER_VERSION)),
        platform: platform_name_and_version(next, device).join(", "),
        extensions: extension_versions(next, device),
        ticks_per_second: 1_000_000_000,
        valid_bits: 64,
        ..Device::default()
    }
}
