//! Proves that a run recorded everything. A tool that skipped work would look fast.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::tool::Control;
use crate::workload::Report;

/// The part of `xputrace summary --json` that is checked.
#[derive(Debug, Deserialize)]
pub struct Summary {
    pub counters: Option<serde_json::Value>,
    pub totals: Totals,
    calls: Vec<CallCount>,
    #[serde(default)]
    ranges: Vec<CallCount>,
    #[serde(default)]
    call_sites: Vec<CallCount>,
    #[serde(default)]
    npu: serde_json::Value,
    #[serde(default)]
    omissions: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct Totals {
    pub calls: u64,
    pub device_commands: u64,
    pub device_ns: u64,
    lost_calls: u64,
    untimed_commands: u64,
    pending_commands: u64,
}

#[derive(Debug, Deserialize)]
struct CallCount {
    name: String,
    count: u64,
    total_ns: Option<u64>,
}

impl Summary {
    pub fn check_against(&self, report: &Report) -> Result<()> {
        self.check_commands(report.kernels + report.barriers)?;
        let repeated = match report.repeated_call.as_str() {
            "range" => self.ranges.iter().map(|range| range.count).sum(),
            function => self.count_calls(|name| name == function),
        };
        expect(&report.repeated_call, repeated, report.repeated_calls)?;
        expect("calls", self.totals.calls, report.calls)
    }

    pub fn check_stacks(&self, report: &Report, function: &str) -> Result<()> {
        let with_stack = self.call_sites.iter().map(|site| site.count).sum();
        expect("calls with a stack", with_stack, self.count_calls(|name| name == function))?;
        self.check_against(report)
    }

    /// It must have left out what it was told to, and nothing else.
    pub fn check_control(&self, report: &Report, control: Control) -> Result<()> {
        let (totals, commands) = (&self.totals, report.kernels + report.barriers);
        expect("lost calls", totals.lost_calls, 0)?;
        match control {
            Control::Flight if self.omissions.is_empty() => self.check_against(report),
            Control::Flight => {
                ensure!(
                    (1..report.calls).contains(&totals.calls),
                    "{} calls were kept",
                    totals.calls
                );
                Ok(())
            }
            Control::Paused => expect("records", totals.calls + totals.device_commands, 0),
            Control::Filtered => {
                expect("filtered calls", self.count_calls(|name| name == report.repeated_call), 0)
            }
            Control::Sampled | Control::Untimed => {
                let (timed, wanted) = (
                    totals.device_commands,
                    if control == Control::Sampled { commands / 100 } else { 0 },
                );
                // The first two of each name are timed besides.
                ensure!(timed.abs_diff(wanted) <= 6, "{timed} of {commands} commands were timed");
                expect("commands", timed + totals.untimed_commands, commands)?;
                expect("calls", totals.calls, report.calls)
            }
        }
    }

    /// How long the call took, and the driver within it.
    pub fn only_graph_creation(&self) -> Option<(u64, u64)> {
        let call =
            self.calls.iter().find(|call| call.name == "zeGraphCreate2" && call.count == 1)?;
        call.total_ns.zip(self.npu["graphs"][0]["build_ns"].as_u64())
    }

    /// For an OpenCL program that does not say what it did.
    pub fn check_every_enqueue_is_timed(&self) -> Result<()> {
        let enqueues = self.count_calls(|name| name.starts_with("clEnqueue"));
        ensure!(enqueues > 0, "the program enqueued nothing");
        self.check_commands(enqueues)
    }

    fn check_commands(&self, expected: u64) -> Result<()> {
        expect("lost calls", self.totals.lost_calls, 0)?;
        expect("untimed commands", self.totals.untimed_commands, 0)?;
        expect("pending commands", self.totals.pending_commands, 0)?;
        expect("device commands", self.totals.device_commands, expected)
    }

    fn count_calls(&self, is_wanted: impl Fn(&str) -> bool) -> u64 {
        let wanted = self.calls.iter().filter(|call| is_wanted(&call.name));
        wanted.map(|call| call.count).sum()
    }
}

pub fn check_floor(count_file: &Path, report: &Report) -> Result<()> {
    let count = fs::read_to_string(count_file).context("the floor was not loaded")?;
    expect(&report.repeated_call, count.parse()?, report.repeated_calls)
}

/// Both peers write Chrome JSON with one event a line. They may add events of their own.
pub fn check_peer(output: &Path, report: &Report) -> Result<()> {
    let names = [(&report.repeated_call, report.repeated_calls), (&report.kernel, report.kernels)];
    for (name, expected) in names.into_iter().filter(|(_, expected)| *expected > 0) {
        let mut found = 0;
        for path in files_under(output)? {
            found += count_events(BufReader::new(File::open(path)?), name)?;
        }
        expect(name, found.min(expected), expected)?;
    }
    Ok(())
}

fn count_events(json: impl BufRead, name: &str) -> Result<u64> {
    // With the quote, a launch call that mentions its kernel does not count as the kernel.
    let start_of_name = format!("\"{name}");
    json.lines().map(|line| Ok(u64::from(line?.contains(&start_of_name)))).sum()
}

pub fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    if folder.exists() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.is_dir() {
                files.extend(files_under(&path)?);
            } else {
                files.push(path);
            }
        }
    }
    Ok(files)
}

fn expect(what: &str, found: u64, expected: u64) -> Result<()> {
    ensure!(found == expected, "{what}: expected {expected}, but the recording has {found}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn summary_with(total: &str, value: u64) -> Summary {
        let mut summary = json!({
            "totals": {"calls": 12, "device_commands": 10, "device_ns": 50, "lost_calls": 0,
                       "untimed_commands": 0, "pending_commands": 0},
            "calls": [{"name": "clEnqueueTask", "count": 10}, {"name": "clFinish", "count": 2}],
        });
        summary["totals"][total] = value.into();
        serde_json::from_value(summary).unwrap()
    }

    fn report() -> Report {
        Report {
            kernel: "scale".into(),
            repeated_call: "clEnqueueTask".into(),
            calls: 12,
            repeated_calls: 10,
            kernels: 10,
            ..Report::default()
        }
    }

    #[test]
    fn a_whole_trace_passes() -> Result<()> {
        let summary = summary_with("calls", 12);
        summary.check_against(&report())?;
        summary.check_every_enqueue_is_timed()
    }

    #[test]
    fn any_wrong_total_fails() {
        for total in
            ["calls", "device_commands", "lost_calls", "untimed_commands", "pending_commands"]
        {
            assert!(summary_with(total, 1).check_against(&report()).is_err(), "{total}");
        }
    }

    #[test]
    fn a_peer_must_have_both_the_launches_and_the_kernels() -> Result<()> {
        let output = tempfile::tempdir()?;
        let write = |file, event: &str| fs::write(output.path().join(file), event.repeat(10));
        write("host.json", "{\"name\":\"clEnqueueTask( scale )\"},\n")?;
        let error = check_peer(output.path(), &report()).unwrap_err();
        assert_eq!(error.to_string(), "scale: expected 10, but the recording has 0");

        write("device.json", "{\"name\": \"scale\"},\n")?;
        check_peer(output.path(), &report())
    }
}
