//! A device's metric groups, and the values in their raw data.

use std::ptr::null_mut;

use xputrace_format::counters::{Counter, CounterSet, Group, Kind, Source};
use xputrace_format::{CounterSetId, DeviceId};
use ze_sys::*;

use crate::arrays::text;
use crate::ze::{blank, filled, handles};
use crate::{Dispatch, Handle, settings};

/// What `--metrics-per-kernel` measures if no group is named. Failing that, it takes the first.
const DEFAULT_GROUP: &str = "ComputeBasic";

/// Without their counters. The driver must have vouched for `device`.
pub(super) fn list(next: &Dispatch, device: Handle) -> Vec<(Handle, Group)> {
    let describe = |handle| {
        let blank =
            blank!(zet_metric_group_properties_t, ZET_STRUCTURE_TYPE_METRIC_GROUP_PROPERTIES);
        // SAFETY: the driver gave out the handle, and the struct is the one that the call fills.
        let found = filled(blank, |out| unsafe { next.zetMetricGroupGetProperties(handle, out) })?;
        let group = Group {
            name: text(&found.name),
            description: text(&found.description),
            by_time: found.samplingType & ZET_METRIC_GROUP_SAMPLING_TYPE_FLAG_TIME_BASED != 0,
            per_kernel: found.samplingType & ZET_METRIC_GROUP_SAMPLING_TYPE_FLAG_EVENT_BASED != 0,
            counters: Vec::new(),
        };
        Some((handle, group))
    };
    // SAFETY: the device is valid, and the array has room for `count`.
    let all = handles(|count, out| unsafe { next.zetMetricGroupGet(device, count, out) });
    all.into_iter().filter_map(describe).collect()
}

/// In the order of their values.
pub(super) fn counters(next: &Dispatch, group: Handle) -> Vec<Counter> {
    let describe = |handle| {
        let blank = blank!(zet_metric_properties_t, ZET_STRUCTURE_TYPE_METRIC_PROPERTIES);
        // SAFETY: the driver gave out the handle, and the struct is the one that the call fills.
        let found = filled(blank, |out| unsafe { next.zetMetricGetProperties(handle, out) })?;
        let (name, unit) = (text(&found.name), text(&found.resultUnits));
        let kind = kind(found.metricType, &unit);
        Some(Counter { name, unit, kind, description: text(&found.description) })
    };
    // SAFETY: the group is valid, and the array has room for `count`.
    let all = handles(|count, out| unsafe { next.zetMetricGet(group, count, out) });
    all.into_iter().map(|handle| describe(handle).unwrap_or_default()).collect()
}

/// Intel's GPU driver calls an average frequency an event, and both bytes and their rate a
/// throughput. So the unit has a say.
fn kind(of: zet_metric_type_t, unit: &str) -> Kind {
    let unit = unit.to_ascii_lowercase();
    let is_rate = unit.contains(['/', '%'])
        || unit.contains("per")
        || ["hz", "bps"].iter().any(|ending| unit.ends_with(ending));
    match of {
        ZET_METRIC_TYPE_TIMESTAMP => Kind::Timestamp,
        ZET_METRIC_TYPE_FLAG => Kind::Flag,
        ZET_METRIC_TYPE_RATIO => Kind::Level,
        _ if is_rate && !unit.contains("operation") => Kind::Level,
        ZET_METRIC_TYPE_DURATION
        | ZET_METRIC_TYPE_EVENT
        | ZET_METRIC_TYPE_EVENT_WITH_RANGE
        | ZET_METRIC_TYPE_THROUGHPUT => Kind::Amount,
        _ => Kind::Other,
    }
}

/// The place of the group that the settings ask for.
pub(super) fn wanted<'g>(groups: impl Iterator<Item = &'g Group> + Clone) -> Option<usize> {
    let suits = |group: &Group| match settings().metrics_per_kernel {
        true => group.per_kernel,
        false => group.by_time,
    };
    let named = |name: &str| groups.clone().position(|it| suits(it) && it.name == name);
    match &settings().metrics[..] {
        [] => named(DEFAULT_GROUP).or_else(|| groups.clone().position(suits)),
        names => names.iter().find_map(|name| named(name)),
    }
}

type TileReports = (CounterSetId, Vec<Vec<f64>>);

/// The group that is measured on one device.
pub(crate) struct Measured {
    next: &'static Dispatch,
    pub handle: Handle,
    set: CounterSet,
    id: Option<CounterSetId>,
    /// In its place, if the values turn out to come by tile.
    tile_ids: Vec<CounterSetId>,
}

impl Measured {
    /// Activates the wanted group. The driver must have vouched for both handles.
    pub fn activate(
        next: &'static Dispatch,
        context: Handle,
        (device, id): (Handle, DeviceId),
        source: Source,
    ) -> Result<Self, String> {
        let mut groups = list(next, device);
        let place = wanted(groups.iter().map(|(_, group)| group)).ok_or(
            "a device in use has no such group; `xputrace metrics` lists them, and --metrics takes several",
        )?;
        let (handle, group) = groups.swap_remove(place);
        // SAFETY: the handles are valid.
        let result = unsafe { next.zetContextActivateMetricGroups(context, device, 1, &handle) };
        checked("zetContextActivateMetricGroups", result)?;
        let mut counters = counters(next, handle);
        counters.iter_mut().for_each(|counter| counter.description.clear());
        let (group, device) = (group.name, Some(id));
        let set = CounterSet { source, group, device, counters, ..CounterSet::default() };
        Ok(Self { next, handle, id: super::add_set(set.clone()), set, tile_ids: Vec::new() })
    }

    /// For each tile, its set and its reports' values. Also whether the driver missed some.
    pub fn decode(&mut self, raw: &[u8]) -> Result<(Vec<TileReports>, bool), String> {
        let (result, counts, values) = self.calculate(raw);
        let has_dropped = result == ZE_RESULT_WARNING_DROPPED_DATA;
        if !has_dropped {
            checked("zetMetricGroupCalculateMetricValues", result)?;
        }
        let (mut values, mut tiles) = (values.iter().map(number), Vec::new());
        for (tile, &count) in counts.iter().enumerate() {
            if counts.len() > 1 && tile == self.tile_ids.len() {
                let set = CounterSet { tile: Some(tile as u32), ..self.set.clone() };
                self.tile_ids.extend(super::add_set(set));
            }
            let id = self.tile_ids.get(tile).copied().or(self.id);
            let values = Vec::from_iter(values.by_ref().take(count as usize));
            let reports = values.chunks_exact(self.set.counters.len().max(1)).map(Vec::from);
            tiles.extend(id.map(|id| (id, reports.collect())));
        }
        Ok((tiles, has_dropped))
    }

    /// The result, how many values each tile has, and those values.
    fn calculate(&self, raw: &[u8]) -> (u32, Vec<u32>, Vec<zet_typed_value_t>) {
        let (next, group, kind) =
            (self.next, self.handle, ZET_METRIC_GROUP_CALCULATION_TYPE_METRIC_VALUES);
        let (size, raw) = (raw.len() as u64, raw.as_ptr().cast_mut().cast());
        let (mut sets, mut total) = (0, 0);
        // SAFETY: the data is this group's, and each array has room for its count.
        unsafe {
            let by_tile = |sets, total, counts, values| {
                next.zetMetricGroupCalculateMultipleMetricValuesExp(
                    group, kind, size, raw, sets, total, counts, values,
                )
            };
            let whole = |total, values| {
                next.zetMetricGroupCalculateMetricValues(group, kind, size, raw, total, values)
            };
            let mut result = by_tile(&raw mut sets, &raw mut total, null_mut(), null_mut());
            // The NPU's driver has only the older function.
            let has_tiles = sets > 0;
            if !has_tiles {
                result = whole(&raw mut total, null_mut());
            }
            if total == 0 {
                return (result, Vec::new(), Vec::new());
            }
            let mut counts = vec![0; sets.max(1) as usize];
            let mut values = vec![zet_typed_value_t::default(); total as usize];
            let out = values.as_mut_ptr().cast();
            if has_tiles {
                result = by_tile(&raw mut sets, &raw mut total, counts.as_mut_ptr(), out);
            } else {
                result = whole(&raw mut total, out);
                counts[0] = total;
            }
            (result, counts, values)
        }
    }
}

fn number(typed: &zet_typed_value_t) -> f64 {
    // SAFETY: the type says which field was written, and the rest was zero.
    unsafe {
        match typed.type_ {
            ZET_VALUE_TYPE_UINT32 => typed.value.ui32.into(),
            ZET_VALUE_TYPE_UINT64 => typed.value.ui64 as f64,
            ZET_VALUE_TYPE_FLOAT32 => typed.value.fp32.into(),
            ZET_VALUE_TYPE_FLOAT64 => typed.value.fp64,
            ZET_VALUE_TYPE_BOOL8 => u8::from(typed.value.b8 != 0).into(),
            _ => f64::NAN,
        }
    }
}

pub(crate) fn checked(function: &str, result: u32) -> Result<(), String> {
    let meaning = match result {
        ZE_RESULT_SUCCESS => return Ok(()),
        ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE | ZE_RESULT_ERROR_NOT_AVAILABLE => {
            " (the counters are in use; stop the other profiler)"
        }
        ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS => " (no permission)",
        ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE => " (a dependency is unavailable)",
        ZE_RESULT_ERROR_UNINITIALIZED => " (no driver started)",
        ZE_RESULT_ERROR_UNSUPPORTED_FEATURE => " (not supported)",
        _ => "",
    };
    Err(format!("{function} returned {result:#x}{meaning}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_never_an_amount_whatever_its_type() {
        for (of, unit, expected) in [
            (ZET_METRIC_TYPE_EVENT, "MHz", Kind::Level),
            (ZET_METRIC_TYPE_THROUGHPUT, "GBpS", Kind::Level),
            (ZET_METRIC_TYPE_DURATION, "percent", Kind::Level),
            (ZET_METRIC_TYPE_THROUGHPUT, "bytes", Kind::Amount),
            (ZET_METRIC_TYPE_EVENT, "operations", Kind::Amount),
            (ZET_METRIC_TYPE_RAW, "", Kind::Other),
        ] {
            assert_eq!(kind(of, unit), expected, "{unit}");
        }
    }
}
