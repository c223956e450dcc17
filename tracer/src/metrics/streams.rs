//! One device's metric group, sampled by time.

use std::ptr::null_mut;
use std::time::{Duration, Instant};

use xputrace_format::counters::{Row, Sample, Source};
use ze_sys::*;

use super::groups::{Measured, checked};
use crate::control::PauseWatch;
use crate::level_zero::devices::{self, Identity};
use crate::os::clock;
use crate::recorder::record_counters;
use crate::ze::{blank, make};
use crate::{Dispatch, Handle, settings};

const DEFAULT_PERIOD: Duration = Duration::from_millis(10);
/// Intel's GPU driver sizes its buffer for twice this many reports.
const BUFFERED_REPORTS: u32 = 8192;

pub(super) struct Stream {
    next: &'static Dispatch,
    device: Handle,
    identity: Identity,
    /// Our own, so that the program's may come and go.
    context: Handle,
    streamer: Handle,
    group: Measured,
    period_ns: u64,
    last_read: Instant,
    pauses: PauseWatch,
    raw: Vec<u8>,
}

impl Stream {
    pub fn open(
        next: &'static Dispatch,
        device: Handle,
        identity: Identity,
    ) -> Result<Self, String> {
        let desc = blank!(ze_context_desc_t, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
        let create = |driver| {
            // SAFETY: the driver's handle is valid.
            make(|out| unsafe { next.zeContextCreate(driver, (&raw const desc).cast(), out) })
        };
        let context =
            identity.driver.non_null().and_then(create).ok_or("no context can be made")?;
        let open = || {
            let group = Measured::activate(next, context, (device, identity.id), Source::Stream)?;
            let period = settings().counter_period.unwrap_or(DEFAULT_PERIOD);
            let mut desc = zet_metric_streamer_desc_t {
                notifyEveryNReports: BUFFERED_REPORTS,
                samplingPeriod: period.as_nanos().clamp(1000, u32::MAX.into()) as u32,
                ..blank!(zet_metric_streamer_desc_t, ZET_STRUCTURE_TYPE_METRIC_STREAMER_DESC)
            };
            let (mut streamer, none) = (Handle::NULL, Handle::NULL);
            // SAFETY: the handles are valid, and both pointers are valid to write.
            checked("zetMetricStreamerOpen", unsafe {
                let desc = (&raw mut desc).cast();
                next.zetMetricStreamerOpen(context, device, group.handle, desc, none, &mut streamer)
            })?;
            // The driver has put in the period that it can do.
            let (period_ns, last_read, raw) =
                (desc.samplingPeriod.max(1).into(), Instant::now(), Vec::new());
            Ok(Self {
                next,
                device,
                identity,
                context,
                streamer,
                group,
                period_ns,
                last_read,
                pauses: PauseWatch::default(),
                raw,
            })
        };
        // SAFETY: the context is ours, and holds nothing.
        open().inspect_err(|_| _ = unsafe { next.zeContextDestroy(context) })
    }

    pub fn period(&self) -> Duration {
        Duration::from_nanos(self.period_ns)
    }

    /// Records the reports that have come.
    pub fn read(&mut self) -> Result<(), String> {
        let (next, most, mut size) = (self.next, 2 * BUFFERED_REPORTS, 0);
        // SAFETY: the streamer is open, and the buffer has room for `size`.
        let result = unsafe {
            let mut result =
                next.zetMetricStreamerReadData(self.streamer, most, &mut size, null_mut());
            if size > 0 {
                if self.raw.len() < size as usize {
                    // It is megabytes long, and only pages that are written to take memory.
                    self.raw = vec![0; size as usize];
                }
                let raw = self.raw.as_mut_ptr().cast();
                result = next.zetMetricStreamerReadData(self.streamer, most, &mut size, raw);
            }
            result
        };
        let (end, elapsed) = (clock::now(), self.last_read.elapsed());
        let has_overflowed = result == ZE_RESULT_WARNING_DROPPED_DATA;
        if !has_overflowed {
            checked("zetMetricStreamerReadData", result)?;
        }
        if size == 0 {
            return Ok(());
        }
        self.last_read += elapsed;
        let (tiles, has_gaps) =
            self.group.decode(&self.raw[..self.raw.len().min(size as usize)])?;
        if !self.pauses.has_recorded() {
            return Ok(());
        }
        for (set, reports) in tiles {
            let count = reports.len() as u64;
            if has_overflowed || has_gaps {
                let due = elapsed.as_nanos() as u64 / self.period_ns;
                record_counters(&Row::Dropped { set, count: due.saturating_sub(count).max(1) });
            }
            for (later, values) in (0..count).rev().zip(reports) {
                let (earlier_ns, length_ns) = (later * self.period_ns, self.period_ns);
                let sample =
                    Sample { set, end, earlier_ns, length_ns, values, ..Sample::default() };
                record_counters(&Row::Sample(sample));
            }
        }
        // Reading an NPU's clock takes a job, which would delay the program's.
        if self.identity.can_stamp {
            devices::read_clock(next, self.device, self.identity.id);
        }
        Ok(())
    }

    /// The group stays active, which costs nothing: deactivating would take all others with it.
    pub fn close(self) {
        // SAFETY: both are ours.
        unsafe {
            self.next.zetMetricStreamerClose(self.streamer);
            self.next.zeContextDestroy(self.context);
        }
    }
}
