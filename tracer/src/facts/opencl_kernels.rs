//! Gives each OpenCL kernel a label for each device that it was built for.

use std::sync::Arc;

use opencl_sys::*;
use rustc_hash::FxHashMap;
use xputrace_format::note::{Category, Label, Resources};
use xputrace_format::{DeviceId, LabelId};

use super::{opencl_builds, with_session};
use crate::arrays::returned;
use crate::opencl::{ask, ask_bytes, devices};
use crate::session::Session;
use crate::sync::Lock;
use crate::{Dispatch, Handle};

#[derive(Default)]
pub(super) struct State {
    /// An entry lasts until its handle is reused.
    kernels: Lock<FxHashMap<Handle, Arc<Labels>>>,
    devices: Lock<FxHashMap<Handle, Traits>>,
}

pub(super) struct Labels {
    by_device: Vec<(DeviceId, LabelId)>,
    /// For a device that is not listed, such as a part of one that is.
    otherwise: LabelId,
}

/// What is safe to ask about a device. Some drivers abort on a query that they do not know.
#[derive(Clone, Copy)]
pub(super) struct Traits {
    pub id: DeviceId,
    pub gives_binaries: bool,
    tells_spills: bool,
    tells_private_memory: bool,
    has_sub_groups: bool,
}

impl Traits {
    /// The driver must have vouched for `device`.
    pub fn of(session: &Session, next: &Dispatch, device: Handle) -> Self {
        let known = &session.facts.opencl_kernels.devices;
        if let Some(&traits) = known.lock().get(&device) {
            return traits;
        }
        let [name, version] = devices::platform_name_and_version(next, device);
        let has = devices::extensions(next, device);
        // Intel's GPU driver holds each binary already. PoCL would compile every kernel to make one.
        let is_free = name.starts_with("Intel(R) OpenCL") && name.ends_with("Graphics");
        let is_pocl = name == "Portable Computing Language";
        let is_wanted = session.facts.dump.is_on() && !is_pocl;
        let traits = Self {
            id: devices::id_of(&session.timing, next, device),
            gives_binaries: is_free || is_wanted,
            // For any kernel on a CPU, PoCL 3.1 answers 1024 private bytes, and later versions 0.
            tells_spills: has("cl_intel_required_subgroup_size") && !is_pocl,
            tells_private_memory: !is_pocl,
            has_sub_groups: version.as_str() >= "OpenCL 2.1"
                && (has("cl_khr_subgroups") || has("cl_intel_subgroups")),
        };
        known.lock().insert(device, traits);
        traits
    }

    /// Before any argument is set, since those in local memory would be counted too.
    fn resources(self, next: &Dispatch, kernel: Handle, device: Handle) -> Resources {
        let bytes = |query| {
            // SAFETY: the kernel was built for the device, and `ask` passes a buffer of the size
            // that it names.
            ask(|size, value, got| unsafe {
                next.clGetKernelWorkGroupInfo(kernel, device, query, size, value, got)
            })
        };
        let width = |group: u64| {
            let query = CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE;
            // SAFETY: as above, and the input is one size.
            ask::<u64>(|size, value, got| unsafe {
                let input = (&raw const group).cast_mut().cast();
                next.clGetKernelSubGroupInfo(kernel, device, query, 8, input, size, value, got)
            })
        };
        // PoCL's sub-group is as wide as the work group, which says nothing about the code.
        let fixed_width = || width(128).filter(|&found| found > 0 && width(256) == Some(found));
        Resources {
            simd_width: self.has_sub_groups.then(fixed_width).flatten(),
            spill_bytes: self.tells_spills.then(|| bytes(CL_KERNEL_SPILL_MEM_SIZE_INTEL)).flatten(),
            private_bytes: self
                .tells_private_memory
                .then(|| bytes(CL_KERNEL_PRIVATE_MEM_SIZE))
                .flatten(),
            local_bytes: bytes(CL_KERNEL_LOCAL_MEM_SIZE),
        }
    }
}

pub unsafe fn created(
    next: &Dispatch,
    program: Handle,
    kernels: *const Handle,
    capacity: u32,
    count: *const u32,
) {
    with_session(|session| {
        opencl_builds::catch_up(session, program);
        // SAFETY: the call succeeded.
        for &kernel in unsafe { returned(kernels, capacity, count) } {
            remember(session, kernel, describe(session, next, program, kernel));
        }
        Some(())
    });
}

pub fn cloned(original: Handle, clone: u64) {
    with_session(|session| {
        let labels = session.facts.opencl_kernels.kernels.lock().get(&original).cloned();
        remember(session, Handle(clone as usize), labels);
        Some(())
    });
}

/// A new kernel may have the handle of one that is gone.
fn remember(session: &Session, kernel: Handle, labels: Option<Arc<Labels>>) {
    let mut kernels = session.facts.opencl_kernels.kernels.lock();
    match labels {
        Some(labels) => kernels.insert(kernel, labels),
        None => kernels.remove(&kernel),
    };
}

#[inline]
pub fn known_label(kernel: Handle, device: DeviceId) -> Option<LabelId> {
    Session::existing()?.facts.opencl_kernels.kernels.lock().get(&kernel).map(|labels| {
        let found = labels.by_device.iter().find(|(built_for, _)| *built_for == device);
        found.map_or(labels.otherwise, |&(_, label)| label)
    })
}

/// The driver must have just launched `kernel`.
#[inline]
pub fn label(next: &Dispatch, kernel: Handle, device: DeviceId) -> Option<LabelId> {
    let session = Session::existing()?;
    known_label(kernel, device).or_else(|| {
        let labels = describe(session, next, Handle::NULL, kernel)?;
        remember(session, kernel, Some(labels.clone()));
        Some(labels.otherwise)
    })
}

/// Of a kernel whose program is not known, only the name is.
fn describe(
    session: &Session,
    next: &Dispatch,
    program: Handle,
    kernel: Handle,
) -> Option<Arc<Labels>> {
    let Session { facts, timing, .. } = session;
    // SAFETY: the driver has vouched for the kernel, and `ask_bytes` passes a buffer of the size
    // that it names.
    let name = ask_bytes(|size, value, got| unsafe {
        next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, size, value, got)
    })?;
    let mut modules = Vec::new();
    if let Some(known) = facts.programs.lock().get(&program) {
        if let Some(labels) = known.kernels.get(&name) {
            return Some(labels.clone());
        }
        modules.extend(known.modules.iter().map(|(device, built)| (*device, built.id)));
    }
    let for_device = |(device, module)| {
        let traits = Traits::of(session, next, device);
        let (module, resources) = (Some(module), Some(traits.resources(next, kernel, device)));
        let label = Label { category: Category::Kernel, module, resources, ..Label::default() };
        (traits.id, timing.label_with_facts(label, &name))
    };
    let by_device = Vec::from_iter(modules.into_iter().map(for_device));
    let otherwise = match by_device[..] {
        [(_, only)] => only,
        _ => timing.label(Category::Kernel, &name),
    };
    let labels = Arc::new(Labels { by_device, otherwise });
    if let Some(known) = facts.programs.lock().get_mut(&program) {
        known.kernels.insert(name, labels.clone());
    }
    Some(labels)
}
