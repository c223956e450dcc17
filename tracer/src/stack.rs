//! Names the software that the trace was made on: the process, and the libraries really loaded.

use std::collections::BTreeSet;
use std::ffi::{CString, OsStr};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use xputrace_format::launcher::Rank;
use xputrace_format::note::{Library, Note, Process};

use crate::guard::guarded;
use crate::os::modules::{self, Module};
use crate::os::process;
use crate::recorder::record_note;
use crate::session::Session;
use crate::sync::Lock;

/// The variables that steer loaders, drivers and their compilers start with one of these.
const STEERING_PREFIXES: &[&str] = &[
    "ZE_",
    "ZES_",
    "ZET_",
    "ZEL_",
    "ZEX_",
    "OCL_ICD_",
    "OPENCL_",
    "ONEVPL_",
    "INTEL_MEDIA_RUNTIME",
    "LIBVA_DRIVER",
    "POCL_",
    "NEO_",
    "NEOReadDebugKeys",
    "IGC_",
    "CL_CONFIG_",
    "RUSTICL_",
    "ONEAPI_DEVICE_SELECTOR",
    "SYCL_",
    "UR_L0_",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_CACHE_",
    "GPU_DEVICE_ORDINAL",
    "ROCR_VISIBLE_DEVICES",
];

/// These export nothing that gives them away, so they are known by the start of their file name.
const COMPILERS: &[&str] = &[
    "libigc",
    "libigdfcl",
    "libiga",
    "libopencl-clang",
    "libcommon_clang",
    "libclang-cpp",
    "libLLVM",
    "libnvidia-nvvm",
    "libnvidia-ptxjitcompiler",
    "libnvidia-gpucomp",
    "libamd_comgr",
    "libnpu_driver_compiler",
    "libopenvino_intel_npu_compiler",
];
const DRIVER_PARTS: &[&str] = &["libpocl-devices", "libigdgmm", "libcuda.so", "libhsa-runtime"];

pub(crate) fn invoked_as() -> PathBuf {
    std::env::args_os().next().unwrap_or_else(|| "trace".into()).into()
}

/// Other software uses some of these prefixes too, for its credentials among other things.
fn steers_drivers(name: &str) -> bool {
    let is_secret =
        |part| ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIALS"].contains(&part);
    STEERING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        && !name.split('_').any(is_secret)
}

pub(crate) fn describe_process(run: &str, rank: Option<Rank>, started_unix_ns: u64) -> Process {
    let text = |text: &OsStr| text.to_string_lossy().into_owned();
    let variables = std::env::vars_os().map(|(name, value)| (text(&name), text(&value)));
    Process {
        program: text(std::env::current_exe().unwrap_or_else(|_| invoked_as()).as_os_str()),
        command_line: std::env::args_os().map(|argument| text(&argument)).collect(),
        host: process::host_name(),
        pid: std::process::id(),
        parent_pid: process::parent_id(),
        run: run.to_owned(),
        rank,
        started_unix_ns,
        tracer_version: env!("CARGO_PKG_VERSION").to_owned(),
        environment: variables.filter(|(name, _)| steers_drivers(name)).collect(),
        loss_window_ms: None,
    }
}

#[derive(Default)]
pub(crate) struct Libraries(Lock<Seen>);

#[derive(Default)]
struct Seen {
    loads: u64,
    paths: BTreeSet<CString>,
}

/// Notes the libraries that are new. It follows the calls that load drivers and compilers.
pub(crate) fn note_libraries() {
    guarded(|| {
        // Whoever holds it is doing the same, and may be waiting for a lock that we hold.
        let mut seen = Session::recording()?.libraries.0.try_lock()?;
        let (loads_before, mut found) = (seen.loads, Vec::new());
        modules::visit(|module| {
            seen.loads = module.loads();
            if seen.loads == loads_before {
                return ControlFlow::Break(());
            }
            if seen.paths.insert(module.path().to_owned()) {
                found.extend(describe_library(module));
            }
            ControlFlow::Continue(())
        });
        for mut library in found {
            if let Ok(path) = std::fs::canonicalize(&library.path) {
                library.path = path.to_string_lossy().into_owned();
            }
            record_note(&Note::Library(library));
        }
        Some(())
    });
}

fn describe_library(module: &Module) -> Option<Library> {
    let path = module.path().to_string_lossy().into_owned();
    let name = Path::new(&path).file_name()?.to_str()?;
    let exports = |function| module.function(function).is_some();
    let is_one_of = |names: &[&str]| names.iter().any(|start| name.starts_with(start));
    let role = if module.is_ours() {
        return None;
    } else if exports(c"zelLoaderGetVersions")
        || is_one_of(&["libOpenCL", "libvpl.so", "libmfx.so"])
    {
        "loader"
    } else if exports(c"clInitLayer") || exports(c"zelLoaderGetVersion") {
        "layer"
    } else if exports(c"zeGetGlobalProcAddrTable")
        || exports(c"clGetExtensionFunctionAddress")
        || exports(c"MFXInit")
        || name.ends_with("_drv_video.so")
        || is_one_of(DRIVER_PARTS)
    {
        "driver"
    } else if is_one_of(COMPILERS) {
        "compiler"
    } else {
        return None;
    };
    Some(Library { role: role.to_owned(), build_id: module.build_id().map(hex), path })
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// In the usual groups of 8, 4, 4, 4 and 12 digits.
pub(crate) fn uuid(bytes: &[u8; 16]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| hex(&bytes[range])).join("-")
}

pub(crate) fn pci_address([domain, bus, device, function]: [u32; 4]) -> String {
    format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_variables_that_steer_drivers_are_kept() {
        let names =
            ["ZE_AFFINITY_MASK", "NEOReadDebugKeys", "NEO_API_KEY", "OPENCL_BUILD_TOKEN", "HOME"];
        assert_eq!(names.map(steers_drivers), [true, true, false, false, false]);
    }
}
