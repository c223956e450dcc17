//! Spells the report for a terminal.

use std::io::{self, Write};

use super::Report;
use super::drivers::{Driver, Source};
use super::finding::{Finding, Severity};
use super::stack::{Device, Stack};
use super::timing::{Check, Rate};
use crate::probe::Api;
use crate::text::{Escaped, counted};

const WIDTH: usize = 100;

/// Lines with a label each.
#[derive(Default)]
struct Page(Vec<String>);

impl Page {
    fn heading(&mut self, title: impl Into<String>) {
        self.0.extend([String::new(), title.into()]);
    }

    fn line(&mut self, label: &str, text: impl AsRef<str>) {
        self.0.push(format!("  {label:<12}{}", text.as_ref()));
    }

    /// Fills lines with the items.
    fn list(&mut self, mut label: &str, items: impl Iterator<Item = String>) {
        let mut lines = Vec::<String>::new();
        for item in items {
            match lines.last_mut().filter(|line| line.len() + item.len() < WIDTH) {
                Some(line) => line.extend([", ", &item]),
                None => lines.push(item),
            }
        }
        lines.into_iter().for_each(|line| self.line(std::mem::take(&mut label), line));
    }
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let kernel = report.kernel.as_deref().unwrap_or("of an unknown version");
    let container = if report.in_container { ", in a container" } else { "" };
    let mut page = Page(vec![format!("xputrace {} on Linux {kernel}{container}", report.xputrace)]);
    page.list(
        "Variables",
        report.environment.iter().map(|(name, value)| format!("{name}={value}")),
    );
    for card in &report.hardware {
        let [driver, node] =
            [&card.kernel_driver, &card.node].map(|it| it.as_deref().unwrap_or("none"));
        page.line(
            "Hardware",
            format!(
                "{}, device {}, kernel driver {driver}, file {node}",
                card.title(),
                card.pci_id
            ),
        );
    }
    if report.hardware.is_empty() {
        page.line("Hardware", "no Intel GPU or NPU");
    }
    report.apis.iter().for_each(|stack| add_stack(&mut page, stack));
    if let Some(metrics) = &report.metrics {
        page.heading("Metrics");
        page.list("Groups", metrics.groups.iter().cloned());
        page.list("Unusable", metrics.failure.iter().cloned());
    }
    if report.apis.len() > 1 {
        page.heading("Media");
        report.media.iter().for_each(|part| {
            page.line("Library", format!("{} ({})", part.path.display(), part.role))
        });
        if report.media.is_empty() {
            page.line("Library", "neither oneVPL nor Media SDK is installed");
        }
    }
    if let Some(run) = &report.program {
        page.heading(format!("Program {}", run.name));
        let (calls, timed) =
            (counted(run.calls, "call"), counted(run.timed_commands, "timed device command"));
        page.line(
            "Run",
            run.ending.as_ref().map_or("no".into(), |ending| format!("{calls}, {timed}; {ending}")),
        );
        run.libraries.iter().for_each(|library| page.line("Loaded", library));
    }
    report.findings.iter().for_each(|finding| add_finding(&mut page, finding));
    let broken = report.findings.iter().filter(|it| it.severity == Severity::Broken).count() as u64;
    let warnings = counted(report.findings.len() as u64 - broken, "warning");
    page.heading(match broken {
        0 if report.findings.is_empty() => "Nothing is broken.".to_owned(),
        0 => format!("Nothing is broken; {warnings}."),
        _ => format!("{} and {warnings}.", counted(broken, "failure")),
    });
    page.0.iter().try_for_each(|line| writeln!(out, "{}", Escaped(line)))
}

fn add_stack(page: &mut Page, stack: &Stack) {
    page.heading(stack.api.name());
    let absent = format!("no usable {}", stack.api.loader());
    page.line("Loader", stack.loader.as_ref().map_or(absent, |path| path.display().to_string()));
    page.list("", stack.loader_versions.iter().map(|it| format!("{} {}", it.name, it.version)));
    stack.drivers.iter().for_each(|driver| page.line("Driver", driver_line(driver)));
    if stack.drivers.is_empty() {
        page.line("Driver", "none is installed");
    }
    for (index, device) in stack.devices.iter().enumerate() {
        add_device(page, stack.api, index, device);
    }
}

fn driver_line(Driver { name, source, path, devices, .. }: &Driver) -> String {
    let source = match source {
        Source::IcdFile(file) => format!(", from {}", file.display()),
        Source::Variable(variable) => format!(", from {variable}"),
        Source::KnownName => String::new(),
    };
    let state = path
        .as_ref()
        .map_or("cannot be opened".into(), |_| counted(devices.len() as u64, "device"));
    format!("{}{source}: {state}", path.as_ref().unwrap_or(name).display())
}

fn add_device(page: &mut Page, api: Api, index: usize, device: &Device) {
    let (listed, note) = (&device.listed, &device.listed.note);
    page.heading(format!("{} device {index}: {} ({})", api.name(), note.name, listed.kind.name()));
    page.line("Driver", format!("{}; {}", note.driver_version, note.platform));
    let other = if api == Api::Opencl { Api::LevelZero } else { Api::Opencl };
    let identity = [
        note.uuid.as_ref().map(|uuid| format!("UUID {uuid}")),
        note.pci_address.as_ref().map(|address| format!("PCI {address}")),
        device
            .same_hardware_as
            .map(|it| format!("the same hardware as {} device {it}", other.name())),
    ];
    page.list("Identity", identity.into_iter().flatten());
    let extension =
        |(name, version): (&String, &String)| format!("{name} {version}").replace(" present", "");
    page.list("Extensions", note.extensions.iter().map(extension));
    for check in &device.checks {
        let (label, details) = match check {
            Check { passed: false, .. } => ("FAILED", "see below".to_owned()),
            Check { commands: 0, .. } => ("Skipped", "the device has none".to_owned()),
            _ => ("Passed", details(check)),
        };
        page.line(label, format!("{}: {details}", check.hazard.title()));
    }
}

fn details(check: &Check) -> String {
    let mut parts = vec![counted(check.commands as u64, "command")];
    let equal = counted(check.durations_compared as u64, "duration");
    parts.extend((check.durations_compared > 0).then(|| format!("{equal} as the program read")));
    parts.extend(check.clock.map(|Rate { error_ppm, uncertainty_ppm }| {
        format!("clock {error_ppm:+.0} ± {:.0} ppm", uncertainty_ppm.ceil())
    }));
    parts.join(", ")
}

fn add_finding(page: &mut Page, finding: &Finding) {
    let severity = if finding.severity == Severity::Broken { "BROKEN" } else { "Warning" };
    page.heading(format!("{severity}: {}", finding.kind.replace('_', " ")));
    page.line("Looked for", &finding.looked_for);
    page.line("Where", &finding.place);
    page.line("Cause", &finding.cause);
    page.line("Fix", &finding.fix);
}
