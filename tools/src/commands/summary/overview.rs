//! What a summary says of the run as a whole: wall time, devices, failures, leaks and findings.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::findings::{self, Finding};
use super::leaks::{self, Leak};
use super::tables::{Row, write_table};
use crate::model::profile::{Activity, Profile};
use crate::model::{Time, Trace};
use crate::text::{Escaped, bytes, duration, grouped, numbered};

#[derive(Default, Serialize)]
pub struct Overview<'t> {
    /// Empty if no time is known, or anything was left out.
    wall_ns: BTreeMap<Activity, u64>,
    utilisation: Vec<Utilisation>,
    /// The most that a sample of one process showed.
    peak_resident_bytes: Option<u64>,
    /// Earliest first.
    failures: Vec<Failure>,
    leaks: Vec<Leak<'t>>,
    findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    why_no_kernels: Option<String>,
}

/// Between a device's first command and its last.
#[derive(Serialize)]
struct Utilisation {
    device: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    number: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<String>,
    busy_ns: u64,
    idle_ns: u64,
}

#[derive(Serialize)]
struct Failure {
    name: String,
    result: String,
    count: u64,
    first_ns: Option<u64>,
}

impl<'t> Overview<'t> {
    pub fn of(trace: &'t Trace, profile: &Profile) -> Self {
        let mut failures = Vec::new();
        for (name, calls) in &profile.calls {
            failures.extend(calls.failures.iter().map(|(result, found)| {
                Failure {
                    name: name.clone(),
                    result: result.clone(),
                    count: found.count,
                    first_ns: trace.processes()[found.first.process]
                        .has_times()
                        .then(|| found.first.start.since(Time(0))),
                }
            }));
        }
        failures.sort_by_key(|failure| failure.first_ns);
        let omits = trace.omits();
        let activities =
            Activity::ALL.into_iter().filter(|_| profile.span.is_some() && !omits.anything());
        let has_all_samples = trace.processes().iter().all(|it| it.kept_since().is_none());
        let resident =
            trace.processes().iter().flat_map(|process| process.definitions().resident.values());
        let utilisation =
            profile.devices.iter().filter(|_| !omits.device_times).map(|device| Utilisation {
                device: device.name.clone(),
                number: device.number,
                host: device.host.clone(),
                busy_ns: device.busy_nanos,
                idle_ns: device.idle_nanos(),
            });
        Self {
            wall_ns: activities.map(|activity| (activity, profile.split.of(activity))).collect(),
            utilisation: utilisation.collect(),
            peak_resident_bytes: resident.copied().max().filter(|_| has_all_samples),
            failures,
            leaks: leaks::find(trace, profile),
            findings: findings::find(trace, profile),
            why_no_kernels: super::why_no_kernels(trace, profile),
        }
    }

    pub fn write_tables(&self, out: &mut impl Write) -> io::Result<()> {
        let share =
            |part: u64, whole: u64| format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64);
        let wall = self.wall_ns.values().sum();
        let rows = self.wall_ns.iter().map(|(activity, &nanos)| Row {
            name: activity.name().into(),
            cells: [duration(nanos), share(nanos, wall)],
        });
        write_table(out, "Wall time", ["Total", "Share"], rows.collect())?;
        let are_many = self.utilisation.len() > super::stack::MAX_DEVICES;
        let rows =
            self.utilisation.chunk_by(|a, b| are_many && a.device == b.device).map(|alike| {
                let mean = |nanos: fn(&Utilisation) -> u64| {
                    alike.iter().map(nanos).fold(0, u64::saturating_add) / alike.len() as u64
                };
                let (busy, idle) = (mean(|one| one.busy_ns), mean(|one| one.idle_ns));
                let Utilisation { device, number, host, .. } = &alike[0];
                let title = numbered(device, *number);
                let name = match (alike.len(), host) {
                    (1, None) => title.into(),
                    (1, Some(host)) => format!("{title} on {host}").into(),
                    (count, _) => format!("{device}, mean of {}", grouped(count as u64)).into(),
                };
                Row {
                    name,
                    cells: [duration(busy), duration(idle), share(busy, busy.saturating_add(idle))],
                }
            });
        write_table(out, "Device", ["Busy", "Idle", "Busy share"], rows.collect())?;
        let rows = self.failures.iter().map(|failure| Row {
            name: (&failure.name).into(),
            cells: [
                failure.result.clone(),
                grouped(failure.count),
                failure.first_ns.map_or("?".into(), duration),
            ],
        });
        write_table(out, "Failed call", ["Result", "Count", "First at"], rows.collect())?;
        let rows = self
            .leaks
            .iter()
            .map(|leak| Row { name: leak.object.into(), cells: [grouped(leak.count)] });
        write_table(out, "Never released", ["Count"], rows.collect())?;
        self.peak_resident_bytes
            .map_or(Ok(()), |peak| writeln!(out, "\nPeak resident memory: {}", bytes(peak)))
    }

    pub fn write_findings(&self, out: &mut impl Write) -> io::Result<()> {
        if let Some(why) = &self.why_no_kernels {
            writeln!(out, "\nThe trace has no kernel: {}.", Escaped(why))?;
        }
        if !self.findings.is_empty() {
            writeln!(out, "\nFindings, with their cost:")?;
        }
        self.findings.iter().try_for_each(|Finding { cost_ns, text, advice, .. }| {
            writeln!(out, "{:>9}  {}.\n{:11}{advice}", duration(*cost_ns), Escaped(text), "")
        })
    }
}
