//! Modules, build logs and kernels.

use std::ffi::{c_char, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ze_sys::*;

use crate::config::config;
use crate::context::Context;
use crate::device::{Device, MAX_GROUP_SIZE};
use crate::ffi::*;
use crate::kernel::{Kernel, Module};
use crate::program::{self, Program};

const MAX_COOPERATIVE_GROUPS: u32 = 64;
const PREFERRED_GROUP_SIZE: u32 = 256;

pub struct BuildLog(String);

impl Kind for BuildLog {
    type Opaque = _ze_module_build_log_handle_t;
    const NAME: &str = "build log";
}

entry_points!(
    fn zeModuleCreate(
        context: Handle<Context>,
        device: Handle<Device>,
        desc: In<ze_module_desc_t>,
        module: Out<Handle<Module>>,
        log: Out<Handle<BuildLog>>,
    ) -> Status {
        let context = context.get()?;
        device.get()?;
        let desc = desc.get()?;
        defined(desc.format, ZE_MODULE_FORMAT_NATIVE)?;
        // SAFETY: a field of this call's descriptor.
        let input = unsafe { In::field(desc.pInputModule) };
        input.get()?;
        require(desc.inputSize > 0, ZE_RESULT_ERROR_INVALID_SIZE)?;
        let source = input.slice(desc.inputSize)?;
        module.set_with(|| {
            let source = &*program::amended(source, &config().compiler);
            let program = Program::build(source);
            std::thread::sleep(Duration::from_nanos(program.build_ns));
            if !log.is_null() {
                log.set(Handle::give(Object::new(None, BuildLog(program.log))))?;
            }
            require(!program.failed, ZE_RESULT_ERROR_MODULE_BUILD_FAILURE)?;
            Ok(Handle::create(
                context,
                Module { source: source.to_vec(), kernels: program.kernels },
            ))
        })
    }

    fn zeModuleDestroy(module: Handle<Module>) -> Status {
        module.destroy().map(drop)
    }

    fn zeModuleGetNativeBinary(
        module: Handle<Module>,
        size: Out<usize>,
        binary: Out<u8>,
    ) -> Status {
        binary.list(&size, &module.get()?.source)
    }

    fn zeModuleGetKernelNames(
        module: Handle<Module>,
        count: Out<u32>,
        names: Out<*const c_char>,
    ) -> Status {
        let all: Vec<_> = module.get()?.kernels.iter().map(|kernel| kernel.name.as_ptr()).collect();
        names.list(&count, &all)
    }

    fn zeModuleGetProperties(
        module: Handle<Module>,
        properties: Out<ze_module_properties_t>,
    ) -> Status {
        module.get()?;
        properties.describe(Default::default())
    }

    fn zeModuleBuildLogDestroy(log: Handle<BuildLog>) -> Status {
        log.destroy().map(drop)
    }

    fn zeModuleBuildLogGetString(
        log: Handle<BuildLog>,
        size: Out<usize>,
        text: Out<c_char>,
    ) -> Status {
        text.text(&size, &log.get()?.0)
    }

    fn zeKernelCreate(
        module: Handle<Module>,
        desc: In<ze_kernel_desc_t>,
        kernel: Out<Handle<Kernel>>,
    ) -> Status {
        let (module, desc) = (module.get()?, desc.get()?);
        defined(desc.flags, 0x3)?;
        // SAFETY: a field of this call's descriptor.
        let name = unsafe { In::field(desc.pKernelName) };
        let name = name.text()?;
        let definition = module.kernels.iter().find(|kernel| *kernel.name == *name);
        let definition = definition.ok_or(ZE_RESULT_ERROR_INVALID_KERNEL_NAME)?;
        kernel.set_with(|| Ok(Handle::create(module, Kernel::new(definition.clone()))))
    }

    fn zeKernelDestroy(kernel: Handle<Kernel>) -> Status {
        kernel.destroy().map(drop)
    }

    fn zeKernelSetArgumentValue(
        kernel: Handle<Kernel>,
        index: u32,
        size: usize,
        value: In<c_void>,
    ) -> Status {
        kernel.get()?.set_argument(index, size, &value)
    }

    fn zeKernelSetGroupSize(kernel: Handle<Kernel>, x: u32, y: u32, z: u32) -> Status {
        kernel.get()?.set_group_size([x, y, z])
    }

    fn zeKernelSetGlobalOffsetExp(kernel: Handle<Kernel>, x: u32, _y: u32, _z: u32) -> Status {
        kernel.get()?.global_offset.store(x, Relaxed);
        Ok(())
    }

    fn zeKernelSuggestGroupSize(
        kernel: Handle<Kernel>,
        global_x: u32,
        global_y: u32,
        global_z: u32,
        x: Out<u32>,
        y: Out<u32>,
        z: Out<u32>,
    ) -> Status {
        kernel.get()?;
        let mut room = PREFERRED_GROUP_SIZE;
        for (global, suggestion) in [(global_x, x), (global_y, y), (global_z, z)] {
            require(global > 0, ZE_RESULT_ERROR_INVALID_GLOBAL_WIDTH_DIMENSION)?;
            let divisor = (1..=room).rfind(|size| global % size == 0).unwrap_or(1);
            suggestion.set(divisor)?;
            room /= divisor;
        }
        Ok(())
    }

    fn zeKernelSuggestMaxCooperativeGroupCount(kernel: Handle<Kernel>, count: Out<u32>) -> Status {
        kernel.get()?;
        count.set(MAX_COOPERATIVE_GROUPS)
    }

    fn zeKernelSetIndirectAccess(
        kernel: Handle<Kernel>,
        flags: ze_kernel_indirect_access_flags_t,
    ) -> Status {
        let kernel = kernel.get()?;
        defined(flags, 0x7)?;
        kernel.indirect_access.store(flags, Relaxed);
        Ok(())
    }

    fn zeKernelGetIndirectAccess(
        kernel: Handle<Kernel>,
        flags: Out<ze_kernel_indirect_access_flags_t>,
    ) -> Status {
        flags.set(kernel.get()?.indirect_access.load(Relaxed))
    }

    fn zeKernelGetProperties(
        kernel: Handle<Kernel>,
        properties: Out<ze_kernel_properties_t>,
    ) -> Status {
        let definition = &kernel.get()?.definition;
        properties.describe(ze_kernel_properties_t {
            numKernelArgs: definition.argument_count,
            maxSubgroupSize: definition.simd_width,
            maxNumSubgroups: MAX_GROUP_SIZE / definition.simd_width.max(1),
            localMemSize: definition.local_bytes,
            privateMemSize: definition.private_bytes,
            spillMemSize: definition.spill_bytes,
            ..Default::default()
        })
    }

    fn zeKernelGetName(kernel: Handle<Kernel>, size: Out<usize>, name: Out<c_char>) -> Status {
        name.text(&size, &kernel.get()?.name())
    }

    fn zeKernelGetBinaryExp(kernel: Handle<Kernel>, size: Out<usize>, binary: Out<u8>) -> Status {
        binary.list(&size, format!("{:?}", kernel.get()?.definition).as_bytes())
    }
);
