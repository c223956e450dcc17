//! Relates a device's counter to the host's clock.

mod bounds;
mod counter;
mod curve;

use xputrace_format::DeviceTicks;

use super::Time;
use bounds::{Bound, Bounds, Tightest};
pub use counter::{Counter, Unwrapped};
use curve::{CRYSTAL_DRIFT, Curve, MAX_DRIFT, Point};

/// How far a time on the host's clock may be off, from fitting and rounding.
const HOST_NOISE_NANOS: u64 = 1_000;
/// A bound that drift cannot bring this close to the others comes from a nonsensical stamp.
const ABSURD_NANOS: f64 = 10e9;
/// A stamp that seems up to this far after the moment it was seen has not wrapped.
const STEP_BACK_NANOS: i128 = 100_000_000;

/// A command's stamps, and what the host knows about when they were taken.
#[derive(Clone, Copy, Debug)]
pub struct Stamps {
    pub start: DeviceTicks,
    pub end: DeviceTicks,
    /// The start of the submitting call.
    pub submitted: Time,
    /// A time at which it was known to have ended.
    pub seen: Time,
    /// OpenCL only.
    pub stages: Option<StageStamps>,
}

#[derive(Clone, Copy, Debug)]
pub struct StageStamps {
    pub queued: DeviceTicks,
    pub submitted: DeviceTicks,
    pub call_end: Time,
}

impl Stamps {
    /// Its stages, unless the time at which it was queued cannot be true.
    pub fn credible_stages(&self, counter: Counter) -> Option<StageStamps> {
        let stages = self.stages?;
        let until_start = counter.elapsed(stages.queued, self.start);
        let life = float(counter.nanos(until_start + counter.elapsed(self.start, self.end)));
        let window = (self.seen.since(self.submitted) + HOST_NOISE_NANOS) as f64;
        // A driver that does not know repeats the start, or says zero.
        let is_known = stages.queued.0 != 0 && until_start > 0;
        (is_known && life <= window * (1.0 + MAX_DRIFT)).then_some(stages)
    }
}

/// Gathers what a trace says about one device's clock.
pub struct Evidence {
    counter: Counter,
    bounds: Bounds,
    /// The same syncs by the driver's own word, where that is possible.
    by_driver: Bounds,
    syncs: u64,
    syncs_by_driver: u64,
    previous: Option<(Unwrapped, Time)>,
}

impl Evidence {
    pub fn new(counter: Counter) -> Self {
        Self {
            counter,
            bounds: Bounds::default(),
            by_driver: Bounds::default(),
            syncs: 0,
            syncs_by_driver: 0,
            previous: None,
        }
    }

    /// The counter read `ticks` between `before` and `after`; the driver says at `driver`.
    pub fn add_sync(&mut self, ticks: DeviceTicks, before: Time, after: Time, driver: Time) {
        // A driver with no counter gives zero. A true zero is rare, and not missed.
        if ticks.0 == 0 {
            return;
        }
        let device = self.device_nanos(ticks, before);
        self.bounds.add_bracket(device, before, after);
        self.syncs += 1;
        if before.since(driver).max(driver.since(after)) <= HOST_NOISE_NANOS {
            self.by_driver.add_bracket(device, driver, driver);
            self.syncs_by_driver += 1;
        }
    }

    /// For devices with no syncs. Reading an NPU's clock takes a job that would delay the program's.
    pub fn add_bounds(&mut self, stamps: &Stamps) {
        let (counter, end) = (self.counter, self.device_nanos(stamps.end, stamps.seen));
        let before_end = |ticks| end - counter.nanos(counter.elapsed(ticks, stamps.end));
        self.bounds.upper.add(end, stamps.seen);
        match stamps.credible_stages(counter) {
            Some(StageStamps { queued, call_end, .. }) => {
                self.bounds.add_bracket(before_end(queued), stamps.submitted, call_end);
            }
            None => self.bounds.lower.add(before_end(stamps.start), stamps.submitted),
        }
    }

    /// Unwraps a reading by the host time since the one before.
    fn device_nanos(&mut self, reading: DeviceTicks, around: Time) -> i128 {
        let (ticks, then) = self.previous.unwrap_or((reading.0.into(), around));
        let elapsed = self.counter.ticks(i128::from(around.0) - i128::from(then.0));
        let ticks = self.counter.nearest(reading, ticks + elapsed);
        self.previous = Some((ticks, around));
        self.counter.nanos(ticks)
    }

    /// `None` if nothing ties the device to the host.
    pub fn fit(self) -> Option<DeviceClock> {
        // A driver that reads another clock lands in a bracket only by chance.
        let trusts_driver = 10 * self.syncs_by_driver > 9 * self.syncs;
        let bounds = if trusts_driver { self.by_driver } else { self.bounds };
        let mut by_offset: Vec<_> = bounds.lower.iter().collect();
        by_offset.sort_by_key(|bound| bound.offset());
        let origin = *by_offset.get(by_offset.len() / 2)?;
        let points = |bounds: &Tightest| {
            let relative = bounds.iter().map(|bound| Point {
                at: (bound.device - origin.device) as f64,
                offset: (bound.offset() - origin.offset()) as f64,
            });
            let is_sane =
                |point: &Point| point.offset.abs() <= ABSURD_NANOS + MAX_DRIFT * point.at.abs();
            relative.filter(is_sane).collect()
        };
        // Syncs are the tracer's own readings, and deserve more trust than a command's stamps.
        let swing = if self.syncs > 0 { MAX_DRIFT } else { CRYSTAL_DRIFT };
        Some(DeviceClock {
            counter: self.counter,
            curve: Curve::fit(points(&bounds.lower), points(&bounds.upper), swing)?,
            origin,
        })
    }
}

/// No processor converts 128 bits itself, and no true time needs them.
fn float(nanos: i128) -> f64 {
    nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64 as f64
}

pub struct DeviceClock {
    counter: Counter,
    /// The curve counts from here, so that its floats keep nanoseconds.
    origin: Bound,
    curve: Curve,
}

impl DeviceClock {
    pub fn time(&self, ticks: Unwrapped) -> Time {
        let elapsed = self.counter.nanos(ticks) - self.origin.device;
        let offset = self.curve.offset(float(elapsed)).floor() as i64;
        let nanos = i128::from(self.origin.host.0) + elapsed + i128::from(offset);
        Time(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    /// The device's nanoseconds at that time.
    fn device_nanos(&self, time: Time) -> i128 {
        let elapsed = time.0 as f64 - self.origin.host.0 as f64;
        let roughly = elapsed - self.curve.offset(elapsed);
        self.origin.device + i128::from((elapsed - self.curve.offset(roughly)) as i64)
    }

    /// For a reading that has only the low bits of `narrow`.
    pub fn time_near(&self, narrow: Counter, reading: DeviceTicks, around: Time) -> Time {
        self.time(narrow.nearest(reading, self.counter.ticks(self.device_nanos(around))))
    }

    /// The latest count that fits a reading which was taken by `seen`.
    pub fn unwrap(&self, reading: DeviceTicks, seen: Time) -> Unwrapped {
        let device = self.device_nanos(seen);
        let margin = self.counter.ticks(STEP_BACK_NANOS);
        let margin = margin.min(self.counter.period() / 16);
        self.counter.latest(reading, self.counter.ticks(device) + margin)
    }
}
