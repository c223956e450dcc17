//! Runs the hazards on a device, and holds each trace against the program's own readings.

use std::convert::Infallible;

use anyhow::Result;
use serde::Serialize;
use xputrace_format::note::{self, Category};

use super::Options;
use super::drivers::Driver;
use super::finding::{Finding, REPORT_IT, Search};
use crate::model::{DeviceCommand, Outcome, Process, Time, Untimed};
use crate::probe::hazards::{Hazard, Reading, Request};
use crate::probe::{Api, Device, Failure, Kind, Probe, Task};
use crate::text::duration;

/// No crystal is off by this much, so beyond it the driver has stated a wrong rate.
const RATE_TOLERANCE: f64 = 0.01;
/// How far work may be drawn outside the time in which the program knows that it ran.
const PLACEMENT_TOLERANCE_NANOS: u64 = 100_000;

pub struct Subject<'a> {
    pub api: Api,
    /// The one driver to load, if not all.
    pub driver: Option<&'a Driver>,
    pub index: usize,
    pub device: &'a Device,
}

#[derive(Serialize)]
pub struct Check {
    pub hazard: Hazard,
    pub passed: bool,
    /// Zero in one that passed if the device lacks the feature.
    pub commands: usize,
    /// Those whose duration the program read itself.
    pub durations_compared: usize,
    pub clock: Option<Rate>,
}

/// How much faster than stated the device's clock ran, by the host's.
#[derive(Clone, Copy, Serialize)]
pub struct Rate {
    pub error_ppm: f64,
    pub uncertainty_ppm: f64,
}

impl Subject<'_> {
    pub fn check(&self, options: &Options) -> Result<(Vec<Check>, Vec<Finding>)> {
        let (mut checks, mut findings) = (Vec::new(), Vec::new());
        for hazard in Hazard::all(self.api, self.device) {
            let mut check =
                Check { hazard, passed: false, commands: 0, durations_compared: 0, clock: None };
            let finding = self.provoke(&mut check, options)?;
            check.passed = finding.is_none();
            checks.push(check);
            findings.extend(finding);
            // If the plainest fails, the others would only say the same.
            if !options.thorough || !checks[0].passed {
                break;
            }
        }
        Ok((checks, findings))
    }

    fn provoke(&self, check: &mut Check, options: &Options) -> Result<Option<Finding>> {
        let (hazard, note) = (check.hazard, &self.device.note);
        let probe = || {
            let request =
                Request { api: self.api, device: self.index, hazard, follow: options.follow };
            let extra = if hazard == Hazard::Drift { options.follow } else { <_>::default() };
            let mut probe = Probe::new(&Task::Provoke(request), options.timeout + extra)?;
            self.driver.inspect(|driver| driver.isolate(&mut probe.command));
            anyhow::Ok(probe)
        };
        let place = format!("{}, through {}", note.name, self.api.name());
        let search = Search::new(format!("a true trace of {}", hazard.title()), place);
        let mut traced = probe()?;
        let (readings, trace) = match traced.ask_traced::<Vec<Reading>>()? {
            (Ok(readings), Some(trace)) => (readings, trace),
            (Ok(_), None) => {
                return Ok(Some(search.tracer_fault(&Failure::Refused("it left no trace".into()))));
            }
            (Err(failure), _) => {
                let fix = "update the driver, and see `sudo dmesg` for a hung or reset device";
                return Ok(Some(match probe()?.ask::<Vec<Reading>>()? {
                    Ok(_) => search.tracer_fault(&failure),
                    Err(_) => {
                        let finding = search.failed(&failure, fix);
                        Finding {
                            cause: format!("{failure}, and it fails untraced too"),
                            ..finding
                        }
                    }
                }));
            }
        };
        check.commands = readings.len();
        if matches!(hazard, Hazard::Kernel | Hazard::NpuCopy | Hazard::Drift) {
            check.clock = rate(&readings, note);
            if let Some(cause) = clock_fault(check.clock, note) {
                return Ok(Some(search.broken(
                    "wrong_clock",
                    cause,
                    "update the driver and the kernel",
                )));
            }
        }
        let process = &trace.processes()[0];
        let fault = match self.compare(process, &readings) {
            Ok(compared) => {
                check.durations_compared = compared;
                trace.warnings().pop()
            }
            Err(fault) => Some(fault),
        };
        Ok(fault.map(|cause| search.broken("wrong_trace", cause, REPORT_IT)))
    }

    /// Returns how many durations were compared.
    fn compare(&self, process: &Process, readings: &[Reading]) -> Result<usize, String> {
        let mut commands = Vec::new();
        let Ok(()) = process.for_each_device_command(|found| {
            let category = process.label(found.command.label).1;
            let is_work =
                matches!(category, Category::Kernel | Category::Transfer | Category::Fill);
            commands.extend(is_work.then_some(found));
            Ok::<_, Infallible>(())
        });
        if commands.len() != readings.len() {
            return Err(format!(
                "{} commands ran, and the trace has {}",
                readings.len(),
                commands.len()
            ));
        }
        commands.sort_by_key(|found| (found.command.submitted_by.at, found.command.sequence));
        let mut compared = 0;
        for (index, (found, reading)) in commands.iter().zip(readings).enumerate() {
            let name = process.label(found.command.label).0;
            let described =
                |fault| format!("command {} of {}, {name}, {fault}", index + 1, readings.len());
            compared += usize::from(self.compare_one(process, found, reading).map_err(described)?);
        }
        Ok(compared)
    }

    fn compare_one(
        &self,
        process: &Process,
        found: &DeviceCommand,
        reading: &Reading,
    ) -> Result<bool, String> {
        let own = reading.stamps.map(|[start, end]| nanos_between(start, end, &self.device.note));
        let (length, start) = match found.outcome {
            Outcome::Timed { duration, placement: Some(placement) } => (duration, placement.start),
            Outcome::Timed { .. } => return Err("has no place on the host's clock".into()),
            // The tracer times only an NPU's inferences, and some drivers do not stamp every unmap.
            Outcome::Untimed(Untimed::NoStamps)
                if self.device.kind == Kind::Npu || own == Some(0.0) =>
            {
                return Ok(false);
            }
            Outcome::Untimed(why) => return Err(format!("is untimed: {}", why.explanation())),
            Outcome::Pending => return Err("had ended, but is shown as pending".into()),
        };
        if let Some(own) = own.filter(|own| (own - length as f64).abs() > 1.0) {
            return Err(format!(
                "took {own:.0} ns as the program read it, and {length} ns in the trace"
            ));
        }
        let [earliest, latest]: [Time; 2] =
            [reading.earliest, reading.latest].map(|it| process.time_of_raw(it));
        let outside = earliest.since(start).max(start.plus(length).since(latest));
        if outside > PLACEMENT_TOLERANCE_NANOS + (length as f64 * RATE_TOLERANCE) as u64 {
            return Err(format!("is drawn {} outside the time in which it ran", duration(outside)));
        }
        Ok(own.is_some())
    }
}

fn nanos_between(earlier: u64, later: u64, device: &note::Device) -> f64 {
    let mask = u64::MAX >> (64 - device.valid_bits.clamp(1, 64));
    (later.wrapping_sub(earlier) & mask) as f64 * 1e9 / device.ticks_per_second as f64
}

/// Between an early and a late command, each the one whose time on the host is known best.
fn rate(readings: &[Reading], device: &note::Device) -> Option<Rate> {
    let width = |&index: &usize| readings[index].latest - readings[index].earliest;
    let (count, third) = (readings.len(), readings.len() / 3);
    let (first, last) = ((0..third).min_by_key(width)?, (count - third..count).min_by_key(width)?);
    // Step by step, since the counter may wrap more than once.
    let step =
        |pair: &[Reading]| Some(nanos_between(pair[0].stamps?[0], pair[1].stamps?[0], device));
    let on_device: f64 = readings[first..=last].windows(2).map(step).sum::<Option<_>>()?;
    let shortest = (readings[last].earliest - readings[first].latest) as f64;
    let longest = (readings[last].latest - readings[first].earliest) as f64;
    let (high, low) = (on_device / shortest - 1.0, on_device / longest - 1.0);
    let rate =
        Rate { error_ppm: (high + low) / 2.0 * 1e6, uncertainty_ppm: (high - low) / 2.0 * 1e6 };
    rate.error_ppm.is_finite().then_some(rate)
}

fn clock_fault(rate: Option<Rate>, device: &note::Device) -> Option<String> {
    let Some(Rate { error_ppm, uncertainty_ppm }) = rate else {
        return Some("the driver does not state the rate of the device's clock".into());
    };
    (error_ppm.abs() - uncertainty_ppm > RATE_TOLERANCE * 1e6).then(|| {
        let (stated, share) = (device.ticks_per_second, 100.0 + error_ppm / 1e4);
        format!("the device's clock runs at {share:.0}% of the {stated} Hz that its driver states, so every duration is off")
    })
}
