//! Modules, and kernels with the settings that their next launch will use.

use std::borrow::Cow;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use ze_sys::*;

use crate::device::MAX_GROUP_SIZE;
use crate::ffi::{In, Kind, Status, require};
use crate::program::{Definition, MAX_PARAMETERS, Parameter};

pub struct Module {
    pub source: Vec<u8>,
    pub kernels: Vec<Definition>,
}

impl Kind for Module {
    type Opaque = _ze_module_handle_t;
    const NAME: &str = "module";
}

/// Settings are atomics only so that they can be stored through a shared handle without a lock.
pub struct Kernel {
    pub definition: Definition,
    pub indirect_access: AtomicU32,
    pub global_offset: AtomicU32,
    parameters: &'static [Parameter],
    arguments: [AtomicU64; MAX_PARAMETERS],
    group_size: [AtomicU32; 3],
}

impl Kind for Kernel {
    type Opaque = _ze_kernel_handle_t;
    const NAME: &str = "kernel";
}

impl Kernel {
    pub fn new(definition: Definition) -> Self {
        Self {
            parameters: definition.behaviour.parameters(),
            definition,
            indirect_access: AtomicU32::new(0),
            global_offset: AtomicU32::new(0),
            arguments: Default::default(),
            group_size: [1; 3].map(AtomicU32::new),
        }
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.definition.name.to_string_lossy()
    }

    pub fn parameters(&self) -> &'static [Parameter] {
        self.parameters
    }

    /// The argument's bits, or nothing if the kernel's behaviour ignores it.
    #[inline]
    pub fn decode_argument(
        &self,
        index: u32,
        size: usize,
        value: &In<c_void>,
    ) -> Status<Option<u64>> {
        require(
            index < self.definition.argument_count,
            ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
        )?;
        let Some(parameter) = self.parameters.get(index as usize) else {
            return Ok(None);
        };
        let Ok(bytes) = value.bytes(size) else {
            return Ok(Some(0));
        };
        match (parameter, <[u8; 8]>::try_from(bytes), <[u8; 4]>::try_from(bytes)) {
            (Parameter::Buffer | Parameter::Nanoseconds, Ok(wide), _) => {
                Ok(Some(u64::from_ne_bytes(wide)))
            }
            (Parameter::Float | Parameter::Nanoseconds, _, Ok(narrow)) => {
                Ok(Some(u32::from_ne_bytes(narrow).into()))
            }
            _ => Err(ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE),
        }
    }

    #[inline]
    pub fn set_argument(&self, index: u32, size: usize, value: &In<c_void>) -> Status {
        if let Some(bits) = self.decode_argument(index, size, value)? {
            self.arguments[index as usize].store(bits, Relaxed);
        }
        Ok(())
    }

    pub fn arguments(&self) -> [u64; MAX_PARAMETERS] {
        self.arguments.each_ref().map(|argument| argument.load(Relaxed))
    }

    pub fn set_group_size(&self, size: [u32; 3]) -> Status {
        for (setting, length) in self.group_size.iter().zip(checked_group_size(size)?) {
            setting.store(length, Relaxed);
        }
        Ok(())
    }

    pub fn group_size(&self) -> [u32; 3] {
        self.group_size.each_ref().map(|length| length.load(Relaxed))
    }
}

pub fn checked_group_size(size: [u32; 3]) -> Status<[u32; 3]> {
    let items = size.into_iter().fold(1, u32::saturating_mul);
    require((1..=MAX_GROUP_SIZE).contains(&items), ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION)?;
    Ok(size)
}
