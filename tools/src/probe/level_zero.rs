//! What the programs that drive Level Zero share.

use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use ze_sys::*;

use super::inventory::{Kind, Listed};
use super::symbols::{self, call};

/// Calls a function that gives an object through its last parameter.
macro_rules! create {
    ($name:ident: $type:ty, $($argument:expr),*) => {{
        let mut object = std::ptr::null_mut();
        $crate::probe::symbols::call!($name: $type, $($argument),*, &mut object);
        object
    }};
}
pub(crate) use create;

/// A descriptor, with the fields that are not zero.
macro_rules! described {
    ($type:ident: $stype:ident $(, $field:ident: $value:expr)*) => {
        $type { stype: $stype, $($field: $value,)* ..Default::default() }
    };
}
pub(crate) use described;

/// A device that a driver has listed.
#[derive(Clone, Copy)]
pub struct Device {
    pub driver: ze_driver_handle_t,
    pub handle: ze_device_handle_t,
    properties: ze_device_properties_t,
}

/// Initialises with `flags`, and lists the devices of every driver.
pub fn devices(flags: ze_init_flags_t) -> Result<Vec<Device>> {
    let (mut drivers, mut all) = ([null_mut(); 16], Vec::new());
    let mut count = drivers.len() as u32;
    // SAFETY: the types are the functions' own, and each output has the room that is stated.
    unsafe {
        call!(zeInit: ze_pfnInit_t, flags);
        call!(zeDriverGet: ze_pfnDriverGet_t, &mut count, drivers.as_mut_ptr());
        for &driver in drivers.iter().take(count as usize) {
            let mut count = 0;
            call!(zeDeviceGet: ze_pfnDeviceGet_t, driver, &mut count, null_mut());
            let mut handles = vec![null_mut(); count as usize];
            call!(zeDeviceGet: ze_pfnDeviceGet_t, driver, &mut count, handles.as_mut_ptr());
            for handle in handles {
                let mut properties =
                    described!(ze_device_properties_t: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
                call!(zeDeviceGetProperties: ze_pfnDeviceGetProperties_t, handle, &mut properties);
                all.push(Device { driver, handle, properties });
            }
        }
    }
    Ok(all)
}

impl Device {
    pub fn name(&self) -> String {
        symbols::text(self.properties.name.map(|byte| byte as u8))
    }

    pub fn kind(&self) -> Kind {
        match self.properties.type_ {
            ZE_DEVICE_TYPE_GPU => Kind::Gpu,
            ZE_DEVICE_TYPE_VPU => Kind::Npu,
            ZE_DEVICE_TYPE_CPU => Kind::Cpu,
            _ => Kind::Other,
        }
    }

    pub(super) fn describe(&self) -> Listed {
        let of = &self.properties;
        let counts = [of.numSlices, of.numSubslicesPerSlice, of.numEUsPerSubslice];
        let compute_units = counts.into_iter().fold(1, u32::saturating_mul);
        Listed { kind: self.kind(), compute_units, extension_versions: Default::default() }
    }
}

/// Does a loader's first steps. Returns the version of the API that the driver has.
pub(super) fn start_alone(library: &Path) -> Result<String> {
    symbols::load(library)?;
    let (mut global, mut table) =
        (ze_global_dditable_t::default(), ze_driver_dditable_t::default());
    let (mut driver, mut version) = (null_mut(), 0);
    let lacks = "the driver's tables are not whole";
    // SAFETY: the types are the functions' own, and the tables are those of the version asked for.
    unsafe {
        call!(zeGetGlobalProcAddrTable: ze_pfnGetGlobalProcAddrTable_t, ZE_API_VERSION_CURRENT, &mut global);
        call!(zeGetDriverProcAddrTable: ze_pfnGetDriverProcAddrTable_t, ZE_API_VERSION_CURRENT, &mut table);
        ensure!(global.pfnInit.context(lacks)?(0) == 0, "the driver does not start");
        table.pfnGet.context(lacks)?(&mut 1, &mut driver);
        ensure!(!driver.is_null(), "the driver has no device");
        table.pfnGetApiVersion.context(lacks)?(driver, &mut version);
    }
    Ok(format!("{}.{}", version >> 16, version & 0xffff))
}
