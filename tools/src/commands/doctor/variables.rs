//! Finds the variables that hide devices or stop a driver, by listing the devices without each.

use std::env;

use super::drivers::{ALTERNATIVES, VENDOR_PATH, VENDORS};
use super::finding::{Finding, Search};
use crate::probe::{Api, Failure, Inventory};
use crate::text::counted;

const OLD_TRACING: &str = "ZET_ENABLE_API_TRACING_EXP";
/// Intel's OpenCL driver reads some of Level Zero's too.
const OF_BOTH: &[&str] = &[
    "ZE_AFFINITY_MASK",
    "ZE_FLAT_DEVICE_HIERARCHY",
    "ZET_ENABLE_PROGRAM_DEBUGGING",
    "NEOReadDebugKeys",
];
const OF_OPENCL: &[&str] = &[
    VENDORS,
    VENDOR_PATH,
    "OPENCL_LAYERS",
    "POCL_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];
const OF_LEVEL_ZERO: &[&str] = &[
    ALTERNATIVES,
    OLD_TRACING,
    "ZET_ENABLE_METRICS",
    "ZET_ENABLE_PROGRAM_INSTRUMENTATION",
    "ZES_ENABLE_SYSMAN",
    "ZE_ENABLE_NULL_DRIVER",
    "ZE_ENABLE_TRACING_LAYER",
    "ZE_ENABLE_VALIDATION_LAYER",
    "ZEL_LIBRARY_PATH",
];

/// The sets to try without: each suspect that is set, and then all, as one can mask another.
pub fn trials(api: Api) -> Vec<Vec<&'static str>> {
    let own = if api == Api::Opencl { OF_OPENCL } else { OF_LEVEL_ZERO };
    let set = OF_BOTH.iter().chain(own).copied().filter(|name| env::var_os(name).is_some());
    let together = Vec::from_iter(set.clone().filter(|name| !picks_drivers(name)));
    set.map(|name| vec![name]).chain((together.len() > 1).then_some(together)).collect()
}

fn picks_drivers(name: &str) -> bool {
    [VENDORS, VENDOR_PATH, ALTERNATIVES].contains(&name)
}

#[derive(Default)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    /// A driver that has no device is then not to blame.
    pub explains_drivers: bool,
}

/// `counts` has the number of devices in each of the [`trials`].
pub fn judge(api: Api, as_set: &Inventory, counts: &[usize]) -> Verdict {
    let (mut verdict, seen) = (Verdict::default(), as_set.count());
    let mut is_old_tracing_harmless = api == Api::LevelZero;
    for (names, &count) in trials(api).iter().zip(counts).filter(|(_, count)| **count > seen) {
        if names.len() > 1 && verdict.explains_drivers {
            continue;
        }
        let value = |name| env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
        let set = Vec::from_iter(names.iter().map(|name| format!("{name}={}", value(name))));
        let (set, devices) = (set.join(" "), counted(count as u64, "device"));
        let (kind, cause) = match &as_set.devices {
            Ok(_) => ("variable_hides_devices", format!("{set} leaves {seen} of {devices}")),
            // The driver that it names is reported itself.
            Err(Failure::Hung { .. } | Failure::Died { .. }) if picks_drivers(names[0]) => continue,
            Err(failure) => (
                "variable_breaks_start",
                format!("with {set}, {failure}; without, the program gets {devices}"),
            ),
        };
        let search = Search::new(format!("{} devices", api.name()), "the environment");
        let finding = search.broken(kind, cause, format!("unset {}", names.join(" ")));
        // Schedulers hide the devices of other jobs on purpose.
        verdict.findings.push(finding.broken_if(seen == 0));
        verdict.explains_drivers |= !picks_drivers(names[0]);
        is_old_tracing_harmless &= !names.contains(&OLD_TRACING);
    }
    if is_old_tracing_harmless && env::var_os(OLD_TRACING).is_some_and(|value| value == "1") {
        let search = Search::new("variables that change Level Zero", "the environment");
        let cause = format!("{OLD_TRACING}=1 is deprecated, and xputrace does not need it");
        let finding = search.broken("deprecated_variable", cause, format!("unset {OLD_TRACING}"));
        verdict.findings.push(finding.lesser());
    }
    verdict
}
