//! The probes of one device in one context, and the reading of their counters.

use std::sync::Arc;

use xputrace_format::LabelId;
use xputrace_format::counters::{Row, Sample};
use ze_sys::*;

use super::{Probe, accepted, missing};
use crate::level_zero::contexts::{event_in, new_pool};
use crate::metrics::complain_of_driver;
use crate::metrics::groups::{Measured, checked};
use crate::os::clock;
use crate::recorder::record_counters;
use crate::ze::{make, ok};
use crate::{Dispatch, Handle};

const POOL_PROBES: u32 = 256;
/// Beyond this many probes in use on a device, kernels go unmeasured.
const MAX_PROBES: usize = 1 << 14;

pub(super) struct Bank {
    next: &'static Dispatch,
    group: Measured,
    /// Of queries, and of events.
    pools: Vec<[Handle; 2]>,
    probes: Vec<Arc<Probe>>,
    /// Where the search for a free probe goes on.
    cursor: usize,
    is_full: bool,
}

impl Bank {
    pub fn new(next: &'static Dispatch, group: Measured) -> Self {
        Self { next, group, pools: Vec::new(), probes: Vec::new(), cursor: 0, is_full: false }
    }

    /// `key` is the bank's context and device.
    pub fn take_probe(&mut self, key: [Handle; 2]) -> Option<Arc<Probe>> {
        self.free_probe().or_else(|| {
            (!self.is_full && self.probes.len() < MAX_PROBES).then_some(())?;
            if let Err(why) = self.add_pool(key) {
                self.is_full = true;
                complain_of_driver(&missing(&why));
            }
            self.free_probe()
        })
    }

    pub fn is_idle(&self) -> bool {
        self.probes.iter().all(|probe| Arc::strong_count(probe) == 1)
    }

    fn free_probe(&mut self) -> Option<Arc<Probe>> {
        let mut places = (self.cursor..self.probes.len()).chain(0..self.cursor);
        self.cursor = places.find(|&place| Arc::strong_count(&self.probes[place]) == 1)?;
        Some(self.probes[self.cursor].clone())
    }

    fn add_pool(&mut self, bank @ [context, device]: [Handle; 2]) -> Result<(), String> {
        let (next, count, mut pools) = (self.next, POOL_PROBES, [Handle::NULL; 2]);
        let of_queries = zet_metric_query_pool_desc_t {
            stype: ZET_STRUCTURE_TYPE_METRIC_QUERY_POOL_DESC,
            type_: ZET_METRIC_QUERY_POOL_TYPE_PERFORMANCE,
            count,
            ..Default::default()
        };
        // SAFETY: the program has a list on this context and device, and the rest is ours.
        unsafe {
            let desc = (&raw const of_queries).cast();
            let result = next.zetMetricQueryPoolCreate(
                context,
                device,
                self.group.handle,
                desc,
                &mut pools[0],
            );
            checked("zetMetricQueryPoolCreate", result)?;
            pools[1] = new_pool(next, context, 0, count).unwrap_or_default();
            self.pools.push(pools);
            for index in 0..count {
                let query = make(|out| next.zetMetricQueryCreate(pools[0], index, out));
                let query = query.ok_or("zetMetricQueryCreate failed")?;
                let event = pools[1].non_null().and_then(|pool| event_in(next, pool, index));
                let Some(event) = event else {
                    next.zetMetricQueryDestroy(query);
                    return Err("no event can be made".into());
                };
                self.probes.push(Arc::new(Probe { next, bank, query, event }));
            }
        }
        Ok(())
    }

    /// A launch that gets no row is counted as unmeasured by the reader.
    pub fn record(&mut self, query: Handle, label: LabelId) -> Option<()> {
        let mut size = 0;
        // SAFETY: the query is ours and has ended, and the buffer has room for `size`.
        let raw = unsafe {
            let result = self.next.zetMetricQueryGetData(query, &mut size, std::ptr::null_mut());
            accepted("zetMetricQueryGetData", result)?;
            let mut raw = vec![0_u8; size as usize];
            ok(self.next.zetMetricQueryGetData(query, &mut size, raw.as_mut_ptr().cast()))?;
            raw.truncate(size as usize);
            raw
        };
        let (tiles, _) = self.group.decode(&raw).ok().filter(|(_, has_gaps)| !has_gaps)?;
        let end = clock::coarse_now();
        for (set, reports) in tiles {
            for values in reports {
                record_counters(&Row::Sample(Sample {
                    set,
                    label,
                    end,
                    values,
                    ..Sample::default()
                }));
            }
        }
        Some(())
    }

    pub fn destroy(self) {
        // SAFETY: all of these are ours, and each goes before what it was made from.
        unsafe {
            for probe in &self.probes {
                self.next.zetMetricQueryDestroy(probe.query);
                self.next.zeEventDestroy(probe.event);
            }
            for &[queries, events] in &self.pools {
                self.next.zetMetricQueryPoolDestroy(queries);
                events.non_null().map(|events| self.next.zeEventPoolDestroy(events));
            }
        }
    }
}
