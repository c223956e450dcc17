//! Notes Level Zero's modules, and what the compiler made of their kernels.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::ControlFlow;

use xputrace_format::LabelId;
use xputrace_format::note::{Category, Input, Label, MemoryKind, Module, Note, Resources};
use ze_sys::*;

use super::code::{Built, MAX_ANSWER_BYTES, Sources};
use super::{Facts, Origin, memory, with_session};
use crate::arrays::{c_string, elements};
use crate::calls::Context;
use crate::os::modules;
use crate::recorder::record_note;
use crate::session::Session;
use crate::{Dispatch, Handle};

/// A call that can give a log. We ask for one whether or not the program does.
#[derive(Default)]
pub struct Build {
    log: Cell<Handle>,
    is_ours: Cell<bool>,
}

impl Build {
    /// `call` takes the place for the log.
    pub unsafe fn run(&self, theirs: *mut Handle, call: impl FnOnce(u64) -> u64) -> u64 {
        if Session::recording().is_none() {
            return call(theirs as u64);
        }
        // The program's place may hold anything, and a driver that fails need not fill it.
        let result = call(self.log.as_ptr() as u64);
        self.is_ours.set(theirs.is_null());
        if !theirs.is_null() && (self.log.get() != Handle::NULL || result as u32 == 0) {
            // SAFETY: the driver would have written there.
            unsafe { theirs.write_unaligned(self.log.get()) };
        }
        result
    }

    pub unsafe fn created(
        &self,
        context: Context,
        (status, ticks): (u32, u64),
        device: Handle,
        desc: *const c_void,
        module: *const Handle,
    ) {
        with_session(|Session { facts, .. }| {
            let (next, origin) = (context.next, Origin::of(context));
            let log = self.take_log(next, status, || is_wrapped(next, DEVICE, device))?;
            // SAFETY: the driver got as far as building, so it has read the descriptor.
            let (sources, options) =
                unsafe { read(facts, desc.cast::<ze_module_desc_t>().as_ref()?) };
            let mut note = facts.new_module(origin, origin.after(ticks), &options, &log);
            sources.describe(&mut note);
            note.device = crate::level_zero::device_id(next, device);
            note.failed = status != ZE_RESULT_SUCCESS;
            if !note.failed {
                // SAFETY: the call succeeded, and made the module. Intel's GPU driver only copies
                // out a binary that it holds.
                let (module, binary) = unsafe {
                    let get = |size, bytes| next.zeModuleGetNativeBinary(*module, size, bytes);
                    (*module, fetch(get))
                };
                note.binary_hash = facts.dump.take_binary(&binary);
                facts.level_zero_modules.lock().insert(module, Built { id: note.id, sources });
            }
            record_note(&Note::Module(note));
            Some(())
        });
    }

    pub unsafe fn linked(
        &self,
        context: Context,
        (status, ticks): (u32, u64),
        count: u32,
        modules: *const Handle,
    ) {
        with_session(|Session { facts, .. }| {
            // SAFETY: this is used only if the driver got as far as linking them.
            let inputs = || unsafe { elements(modules, count) }.iter();
            let (next, origin) = (context.next, Origin::of(context));
            let wraps = || inputs().any(|&module| is_wrapped(next, MODULE, module));
            let log = self.take_log(next, status, wraps)?;
            let note = facts.new_module(origin, origin.after(ticks), &[], &log);
            let mut note = Module { failed: status != ZE_RESULT_SUCCESS, ..note };
            let known = facts.level_zero_modules.lock();
            Sources::of_link(inputs().map(|module| known.get(module).cloned()), &mut note)
                .describe(&mut note);
            drop(known);
            record_note(&Note::Module(note));
            Some(())
        });
    }

    /// `None` if the call was refused before anything was built.
    fn take_log(&self, next: &Dispatch, status: u32, wraps: impl Fn() -> bool) -> Option<Vec<u8>> {
        let outcomes = [
            ZE_RESULT_SUCCESS,
            ZE_RESULT_ERROR_MODULE_BUILD_FAILURE,
            ZE_RESULT_ERROR_MODULE_LINK_FAILURE,
            ZE_RESULT_ERROR_INVALID_NATIVE_BINARY,
        ];
        outcomes.contains(&status).then_some(())?;
        let Some(log) = self.log.get().non_null() else {
            return Some(Vec::new());
        };
        // After a failure, loaders 1.8 to 1.33 leave the log's handle unwrapped, and crash on it.
        if status != ZE_RESULT_SUCCESS && wraps() {
            return Some(b"[the loader wraps handles, and so gives no log of a failure]".to_vec());
        }
        // SAFETY: the driver has just made the log, and `fetch` passes a buffer of the size that it names.
        unsafe {
            let text = fetch(|size, bytes| next.zeModuleBuildLogGetString(log, size, bytes));
            if self.is_ours.get() {
                next.zeModuleBuildLogDestroy(log);
            }
            Some(text)
        }
    }
}

/// Values of `zel_handle_type_t`.
const DEVICE: u32 = 1;
const MODULE: u32 = 9;

/// Whether the handle is the loader's stand-in for the driver's. The driver must have accepted it.
fn is_wrapped(next: &Dispatch, kind: u32, handle: Handle) -> bool {
    type Translate = unsafe extern "C" fn(u32, Handle, *mut Handle) -> u32;
    let Some(translate) = next.find(c"zelLoaderTranslateHandle") else {
        // Either a driver with no loader, or a loader that we cannot ask.
        let is_loader = |module: &modules::Module| match module.function(c"zelLoaderGetVersions") {
            Some(_) if !module.is_ours() => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        return modules::visit(is_loader).is_some();
    };
    let mut inner = Handle::NULL;
    // SAFETY: the loader's header gives the function this signature, and the handle is of that kind.
    unsafe {
        std::mem::transmute::<*mut c_void, Translate>(translate.as_ptr())(kind, handle, &mut inner)
    };
    inner != handle
}

/// Asks for the size, and then for the bytes. Empty if either fails.
fn fetch(get: impl Fn(*mut u64, *mut c_void) -> u32) -> Vec<u8> {
    let mut size = 0;
    if get(&mut size, std::ptr::null_mut()) != 0 || !(1..=MAX_ANSWER_BYTES).contains(&size) {
        return Vec::new();
    }
    let mut bytes = vec![0_u8; size as usize];
    if get(&mut size, bytes.as_mut_ptr().cast()) == 0 { bytes } else { Vec::new() }
}

/// A module's sources and options.
///
/// # Safety
/// The driver must have accepted `desc`.
unsafe fn read(facts: &Facts, desc: &ze_module_desc_t) -> (Sources, Vec<u8>) {
    /// What Intel's GPU driver takes as OpenCL C.
    const FORMAT_OPENCL_C: u32 = 3;
    let input = match desc.format {
        ZE_MODULE_FORMAT_IL_SPIRV => Input::Intermediate,
        ZE_MODULE_FORMAT_NATIVE => Input::Binary,
        FORMAT_OPENCL_C => Input::Source,
        _ => Input::Unknown,
    };
    // SAFETY: the caller vouches for the descriptor, its chain, and what they point to.
    unsafe {
        let link = |next: *const c_void| next.cast::<ze_base_desc_t>().as_ref();
        let program = std::iter::successors(link(desc.pNext), |found| link(found.pNext))
            .find(|found| found.stype == ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC)
            .map(|found| &*std::ptr::from_ref(found).cast::<ze_module_program_exp_desc_t>());
        let (codes, sizes, options) = match program {
            Some(program) => (
                elements(program.pInputModules, program.count),
                elements(program.inputSizes, program.count),
                elements(program.pBuildFlags, program.count),
            ),
            None => (&[desc.pInputModule][..], &[desc.inputSize][..], &[desc.pBuildFlags][..]),
        };
        let hash = |(&code, &size)| facts.dump.take(input, &[elements::<u8>(code, size)]);
        let hashes = codes.iter().zip(sizes).map(hash).collect();
        let options = Vec::from_iter(options.iter().map(|&options| c_string(options)));
        (Sources { input, hashes }, options.join(&b' '))
    }
}

/// # Safety
/// The driver must have just made `kernel` from `module` and `desc`.
pub unsafe fn kernel_label(
    next: &Dispatch,
    module: Handle,
    desc: *const c_void,
    kernel: Handle,
) -> Option<LabelId> {
    with_session(|Session { facts, timing, .. }| {
        let stype = ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES;
        let mut found = ze_kernel_properties_t { stype, ..Default::default() };
        // SAFETY: the caller vouches for both.
        let (name, status) = unsafe {
            (
                c_string(desc.cast::<ze_kernel_desc_t>().as_ref()?.pKernelName),
                next.zeKernelGetProperties(kernel, (&raw mut found).cast()),
            )
        };
        let resources = (status == ZE_RESULT_SUCCESS).then(|| Resources {
            simd_width: Some(found.maxSubgroupSize.into()).filter(|&width| width > 0),
            spill_bytes: Some(found.spillMemSize.into()),
            private_bytes: Some(found.privateMemSize.into()),
            local_bytes: Some(found.localMemSize.into()),
        });
        let module = facts.level_zero_modules.lock().get(&module).map(|module| module.id);
        let label = Label { category: Category::Kernel, module, resources, ..Label::default() };
        Some(timing.label_with_facts(label, name))
    })
}

/// For memory that the program did not allocate itself, whose kind and size only the driver knows.
pub fn opened(next: &Dispatch, context: Handle, address: *mut c_void) {
    with_session(|_| {
        let stype = ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES;
        let mut found = ze_memory_allocation_properties_t { stype, ..Default::default() };
        let (mut base, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: the driver has just given out the address, in that context.
        let statuses = unsafe {
            let no_device = std::ptr::null_mut();
            [
                next.zeMemGetAllocProperties(context, address, (&raw mut found).cast(), no_device),
                next.zeMemGetAddressRange(context, address, &mut base, &mut size),
            ]
        };
        let kind = match found.type_ {
            ZE_MEMORY_TYPE_DEVICE => MemoryKind::Device,
            ZE_MEMORY_TYPE_SHARED => MemoryKind::Shared,
            _ => MemoryKind::Host,
        };
        (statuses == [ZE_RESULT_SUCCESS; 2] && found.type_ != ZE_MEMORY_TYPE_UNKNOWN)
            .then(|| memory::allocated(context, base, size, kind))
    });
}

/// A module's variable lies on the device. Of one whose size was not asked for, we know the start.
pub unsafe fn global_found(module: Handle, address: *const *mut c_void, size: *const u64) {
    // SAFETY: the call succeeded, and filled those that are not null.
    if let (Some(&address), size) = unsafe { (address.as_ref(), size.as_ref()) } {
        memory::allocated(module, address, size.copied().unwrap_or(1), MemoryKind::Device);
    }
}

pub fn destroying(module: Handle) {
    with_session(|session| session.facts.level_zero_modules.lock().remove(&module));
    memory::owner_destroyed(module);
}
