//! Metric groups, streamers and queries.

use std::sync::Mutex;

use ze_sys::*;

use super::append::append;
use super::handles;
use crate::command::Operation;
use crate::config::config;
use crate::context::Context;
use crate::device::Device;
use crate::event::Event;
use crate::ffi::*;
use crate::list::List;
use crate::metrics::*;
use crate::{lock, meter, os};

const INVALID: ze_result_t = ZE_RESULT_ERROR_INVALID_ARGUMENT;

fn raw(reports: &[Report]) -> Vec<u8> {
    reports.iter().flatten().flat_map(|word| word.to_le_bytes()).collect()
}

/// One set of values for each tile.
fn calculate(group: &Group, data: &[u8], tiles: u64) -> Status<Vec<zet_typed_value_t>> {
    require(data.len().is_multiple_of(REPORT_BYTES), ZE_RESULT_ERROR_INVALID_SIZE)?;
    let words = Vec::from_iter(data.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
    let mut values = Vec::new();
    for tile in 0..tiles {
        for report in words.as_chunks().0 {
            values.extend(group.metrics.iter().map(|metric| metric.value(report, tile, tiles)));
        }
    }
    Ok(values)
}

fn query_mark(query: Handle<Query>, is_end: bool) -> Status<Operation> {
    let query = query.get()?;
    require(query.group.is_active(), ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE)?;
    Ok(Operation::MetricQuery { query: query.share(), is_end })
}

entry_points!(
    fn zetMetricGroupGet(
        device: Handle<Device>,
        count: Out<u32>,
        groups: Out<Handle<Group>>,
    ) -> Status {
        let all = &unit(device.get()?.index).groups;
        require(meter::is_enabled(), ZE_RESULT_ERROR_UNINITIALIZED)?;
        groups.list(&count, &handles(all))
    }

    fn zetMetricGroupGetProperties(
        group: Handle<Group>,
        out: Out<zet_metric_group_properties_t>,
    ) -> Status {
        let group = group.get()?;
        out.describe(zet_metric_group_properties_t {
            name: c_array(group.name),
            description: c_array(format!("The software driver's {} counters", group.name)),
            samplingType: group.sampling,
            domain: 1,
            metricCount: group.metrics.len() as u32,
            ..Default::default()
        })
    }

    fn zetMetricGet(group: Handle<Group>, count: Out<u32>, metrics: Out<Handle<Metric>>) -> Status {
        metrics.list(&count, &handles(&group.get()?.metrics))
    }

    fn zetMetricGetProperties(metric: Handle<Metric>, out: Out<zet_metric_properties_t>) -> Status {
        let metric = metric.get()?;
        out.describe(zet_metric_properties_t {
            name: c_array(metric.name),
            description: c_array("Computed from the work that ran"),
            tierNumber: 1,
            metricType: metric.kind,
            resultType: metric.value_type(),
            resultUnits: c_array(metric.unit),
            ..Default::default()
        })
    }

    fn zetMetricGroupCalculateMetricValues(
        group: Handle<Group>,
        kind: zet_metric_group_calculation_type_t,
        size: usize,
        data: In<u8>,
        count: Out<u32>,
        values: Out<zet_typed_value_t>,
    ) -> Status {
        defined(kind, ZET_METRIC_GROUP_CALCULATION_TYPE_METRIC_VALUES)?;
        require(config().tiles == 1, INVALID)?;
        values.list(&count, &calculate(group.get()?, data.slice(size)?, 1)?)
    }

    fn zetMetricGroupCalculateMultipleMetricValuesExp(
        group: Handle<Group>,
        kind: zet_metric_group_calculation_type_t,
        size: usize,
        data: In<u8>,
        set_count: Out<u32>,
        total: Out<u32>,
        counts: Out<u32>,
        values: Out<zet_typed_value_t>,
    ) -> Status {
        defined(kind, ZET_METRIC_GROUP_CALCULATION_TYPE_METRIC_VALUES)?;
        let tiles = config().tiles;
        let all = calculate(group.get()?, data.slice(size)?, tiles.into())?;
        counts.list(&set_count, &vec![all.len() as u32 / tiles; tiles as usize])?;
        values.list(&total, &all)
    }

    fn zetContextActivateMetricGroups(
        context: Handle<Context>,
        device: Handle<Device>,
        count: u32,
        groups: In<Handle<Group>>,
    ) -> Status {
        context.get()?;
        let device = device.get()?;
        require(count <= 1, INVALID)?;
        let groups = groups.slice(count as usize).map_err(|_| ZE_RESULT_ERROR_INVALID_SIZE)?;
        let group = groups.first().map(Handle::get).transpose()?;
        group.map_or(Ok(()), |group| group.check(device, BY_TIME | BY_QUERY))?;
        lock(&unit(device.index).usage).active = group.map(Object::share);
        Ok(())
    }

    fn zetMetricStreamerOpen(
        context: Handle<Context>,
        device: Handle<Device>,
        group: Handle<Group>,
        desc: In<zet_metric_streamer_desc_t>,
        notification: Handle<Event>,
        streamer: Out<Handle<Streamer>>,
    ) -> Status {
        let (context, group, period_ns) =
            (context.get()?, group.get()?, desc.get()?.samplingPeriod);
        group.check(device.get()?, BY_TIME)?;
        require(period_ns > 0, INVALID)?;
        require(notification.is_null(), ZE_RESULT_ERROR_UNSUPPORTED_FEATURE)?;
        require(group.is_active(), ZE_RESULT_NOT_READY)?;
        streamer.set_with(|| {
            let mut usage = lock(&group.unit().usage);
            require(!usage.has_streamer, ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE)?;
            require(usage.pools == 0, ZE_RESULT_ERROR_NOT_AVAILABLE)?;
            usage.has_streamer = true;
            let (period_ns, read_until_ns) = (period_ns.into(), Mutex::new(os::now_ns()));
            Ok(Handle::create(context, Streamer { group: group.share(), period_ns, read_until_ns }))
        })
    }

    fn zetMetricStreamerReadData(
        streamer: Handle<Streamer>,
        max_reports: u32,
        size: Out<usize>,
        data: Out<u8>,
    ) -> Status {
        let streamer = streamer.get()?;
        require(streamer.group.is_active(), ZE_RESULT_NOT_READY)?;
        let most = config().metrics.buffer.min(max_reports.into());
        if size.get()? == 0 || data.is_null() {
            return size.set(most as usize * REPORT_BYTES);
        }
        let (reports, has_dropped) = streamer.read(most.min((size.get()? / REPORT_BYTES) as u64));
        data.list(&size, &raw(&reports))?;
        require(!has_dropped, ZE_RESULT_WARNING_DROPPED_DATA)
    }

    fn zetMetricStreamerClose(streamer: Handle<Streamer>) -> Status {
        lock(&streamer.destroy()?.group.unit().usage).has_streamer = false;
        Ok(())
    }

    fn zetMetricQueryPoolCreate(
        context: Handle<Context>,
        device: Handle<Device>,
        group: Handle<Group>,
        desc: In<zet_metric_query_pool_desc_t>,
        pool: Out<Handle<QueryPool>>,
    ) -> Status {
        let (context, group, desc) = (context.get()?, group.get()?, desc.get()?);
        group.check(device.get()?, BY_QUERY)?;
        defined(desc.type_, ZET_METRIC_QUERY_POOL_TYPE_PERFORMANCE)?;
        pool.set_with(|| {
            let mut usage = lock(&group.unit().usage);
            require(!usage.has_streamer, ZE_RESULT_ERROR_NOT_AVAILABLE)?;
            usage.pools += 1;
            Ok(Handle::create(context, QueryPool { group: group.share(), count: desc.count }))
        })
    }

    fn zetMetricQueryPoolDestroy(pool: Handle<QueryPool>) -> Status {
        lock(&pool.destroy()?.group.unit().usage).pools -= 1;
        Ok(())
    }

    fn zetMetricQueryCreate(
        pool: Handle<QueryPool>,
        index: u32,
        query: Out<Handle<Query>>,
    ) -> Status {
        let pool = pool.get()?;
        require(index < pool.count, INVALID)?;
        let new = Query { group: pool.group.clone(), times_ns: Mutex::default() };
        query.set_with(|| Ok(Handle::create(pool, new)))
    }

    fn zetMetricQueryDestroy(query: Handle<Query>) -> Status {
        query.destroy().map(drop)
    }

    fn zetMetricQueryReset(query: Handle<Query>) -> Status {
        *lock(&query.get()?.times_ns) = [None; 2];
        Ok(())
    }

    fn zetMetricQueryGetData(query: Handle<Query>, size: Out<usize>, data: Out<u8>) -> Status {
        let query = query.get()?;
        if size.get()? == 0 {
            return size.set(REPORT_BYTES);
        }
        data.list(&size, &raw(&[query.report().ok_or(ZE_RESULT_NOT_READY)?]))
    }

    fn zetCommandListAppendMetricQueryBegin(list: Handle<List>, query: Handle<Query>) -> Status {
        append(list.get()?, query_mark(query, false)?, Handle::NULL, 0, In::NULL)
    }

    fn zetCommandListAppendMetricQueryEnd(
        list: Handle<List>,
        query: Handle<Query>,
        signal: Handle<Event>,
        wait_count: u32,
        waits: In<Handle<Event>>,
    ) -> Status {
        append(list.get()?, query_mark(query, true)?, signal, wait_count, waits)
    }
);
