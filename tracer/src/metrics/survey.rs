//! Finds whether metrics can work. Where they cannot, `ZET_ENABLE_METRICS=1` makes Intel's GPU
//! driver fail to start. So two child processes list the devices, one with it and one without.

use std::path::PathBuf;

use xputrace_format::counters::{MetricDevice, Survey};
use xputrace_format::settings::{DeviceTiming, nearest};
use ze_sys::*;

use super::groups::{self, checked};
use super::{CHECK_JOB, ENABLING_VARIABLE, START_LIMIT, start_helper};
use crate::arrays::text;
use crate::os::{helper, process};
use crate::ze::{blank, filled, handles};
use crate::{Dispatch, Handle, calls, settings};

const INTEL: u32 = 0x8086;

type Devices = Result<Vec<MetricDevice>, String>;

/// In the program's process. The error says why it must run without metrics.
pub(super) fn check(next: &Dispatch) -> Result<Survey, String> {
    if calls::function_named(c"zetMetricGroupGet").and_then(|id| next.function(id)).is_none() {
        return Err("the loader's metric functions are out of reach; use --via preload".into());
    }
    if std::env::var_os(ENABLING_VARIABLE).is_some_and(|value| value != "1") {
        return Err(format!("{ENABLING_VARIABLE} is set, and not to 1; unset it"));
    }
    if settings().metrics_per_kernel && settings().device_timing == DeviceTiming::None {
        return Err("only timed launches are measured; leave out --device-timing none".into());
    }
    let answer = start_helper(CHECK_JOB)
        .and_then(|helper| Ok(serde_json::from_slice(&helper.answer(super::ANSWER_LIMIT)?)?));
    let survey: Survey = answer.map_err(|error| format!("cannot check that they work: {error}"))?;
    if let Some(failure) = &survey.failure {
        return Err(survey.explain(failure));
    }
    if survey.devices.iter().any(|device| groups::wanted(device.groups.iter()).is_some()) {
        return Ok(survey);
    }
    let given = settings().metrics.join(" or ");
    let names = survey.devices.iter().flat_map(|device| &device.groups).map(|it| it.name.as_str());
    let way = if settings().metrics_per_kernel { "per kernel" } else { "by time" };
    Err(format!(
        "no device has a group {given} to sample {way}; the nearest is {}, and `xputrace metrics` lists all",
        nearest(&given, names).unwrap_or_default()
    ))
}

/// In the helper.
pub(super) fn take(
    load: &dyn Fn() -> Result<&'static Dispatch, String>,
    has_counters: bool,
) -> Survey {
    let start = |is_enabled: bool| {
        helper::in_child(START_LIMIT, move || {
            process::set_variable(ENABLING_VARIABLE, if is_enabled { "1" } else { "0" }.as_ref());
            let devices = load().and_then(|next| devices(next, is_enabled, has_counters));
            serde_json::to_vec(&devices).unwrap_or_default()
        })
    };
    let [without, with] = [false, true].map(start).map(|child| -> Devices {
        let output = child.map_err(|error| format!("no process can be started: {error}"))?();
        serde_json::from_slice(&output).map_err(|_| "the driver crashed or hung".to_owned())?
    });
    let has_gpu = without.iter().flatten().any(|device| device.is_intel_gpu);
    let has_groups = with.iter().flatten().any(|it| it.is_intel_gpu && !it.groups.is_empty());
    Survey {
        failure: failure(&without, &with),
        devices: with.unwrap_or_default(),
        obstacles: if has_gpu { obstacles(has_groups) } else { Vec::new() },
    }
}

fn failure(without: &Devices, with: &Devices) -> Option<String> {
    let count =
        |devices: &[MetricDevice], name| devices.iter().filter(|it| it.name == name).count();
    Some(match (without, with) {
        (Err(why), _) => format!("Level Zero does not start: {why}"),
        (Ok(none), _) if none.is_empty() => "Level Zero finds no device".into(),
        (_, Err(why)) => format!("with {ENABLING_VARIABLE}=1, {why}"),
        (Ok(all), Ok(left)) => {
            match all.iter().find(|it| count(left, &*it.name) < count(all, &*it.name)) {
                Some(gone) => format!("with {ENABLING_VARIABLE}=1, {} vanishes", gone.name),
                None if left.iter().all(|it| it.groups.is_empty()) => {
                    "no device has metric groups".into()
                }
                None => return None,
            }
        }
    })
}

/// Every root device, by way of `zeInit`.
pub(super) fn root_devices(next: &Dispatch) -> Result<Vec<Handle>, String> {
    // SAFETY: each handle comes from the call before, and each array has room for its count.
    unsafe {
        checked("zeInit", next.zeInit(0))?;
        let drivers = handles(|count, out| next.zeDriverGet(count, out));
        let of = |driver| handles(|count, out| next.zeDeviceGet(driver, count, out));
        Ok(drivers.into_iter().flat_map(of).collect())
    }
}

fn devices(next: &Dispatch, is_enabled: bool, has_counters: bool) -> Devices {
    let describe = |device| {
        let blank = blank!(ze_device_properties_t, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
        // SAFETY: the driver gave out the handle, and the struct is the one that the call fills.
        let found = filled(blank, |out| unsafe { next.zeDeviceGetProperties(device, out) })?;
        let mut groups = if is_enabled { groups::list(next, device) } else { Vec::new() };
        for (handle, group) in groups.iter_mut().filter(|_| has_counters) {
            group.counters = groups::counters(next, *handle);
        }
        Some(MetricDevice {
            name: text(&found.name),
            is_intel_gpu: found.vendorId == INTEL && found.type_ == ZE_DEVICE_TYPE_GPU,
            groups: groups.into_iter().map(|(_, group)| group).collect(),
        })
    };
    Ok(root_devices(next)?.into_iter().filter_map(describe).collect())
}

/// What Intel's GPU driver needs for metrics, and lacks. If it has groups, it found its libraries.
fn obstacles(has_groups: bool) -> Vec<String> {
    let root = PathBuf::from(std::env::var_os("XPUTRACE_TEST_ROOT").unwrap_or("/".into()));
    let mut found = Vec::new();
    for name in ["dev.i915.perf_stream_paranoid", "dev.xe.observation_paranoid"] {
        let value = std::fs::read_to_string(root.join("proc/sys").join(name.replace('.', "/")));
        if value.is_ok_and(|value| value.trim() != "0") {
            found.push(format!("{name} keeps counters from users; run `sudo sysctl {name}=0`"));
        }
    }
    for (names, package) in [
        (&[c"libigdmd.so.1", c"libmd.so.1"][..], "intel-metrics-discovery"),
        (&[c"libigdml.so.1"], "intel-metrics-library"),
    ] {
        if !has_groups && !names.iter().any(|name| helper::can_load(name)) {
            found.push(format!(
                "{} cannot be loaded; install {package}",
                names[0].to_string_lossy()
            ));
        }
    }
    found
}
