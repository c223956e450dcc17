//! `doctor` on set-ups that are each broken in one way.

mod devices;
mod drivers;
mod programs;
mod timing;

use std::path::PathBuf;

use serde_json::Value;
use xputrace_tests::{Invocation, Sandbox, client, product};

/// With a time limit that a loaded machine does not reach, and none of this machine's hardware.
fn doctor<'s>(sandbox: &'s Sandbox, only: &str) -> Invocation<'s> {
    let mut command = sandbox.xputrace();
    command
        .args(["doctor", "--json", "--timeout", "100"])
        .env("XPUTRACE_TEST_ROOT", sandbox.path());
    command.args(["--only", only].into_iter().filter(|_| only != "both"));
    command
}

struct Report(Value);

/// The exit status must tell whether something is broken.
#[track_caller]
fn report(command: &mut Invocation) -> Report {
    let output = command.run();
    let report = Report(serde_json::from_str(&output.stdout).expect(&output.stderr));
    assert_eq!(output.status.code(), Some((!report.broken().is_empty()).into()), "{output:?}");
    report
}

impl Report {
    fn findings(&self) -> impl Iterator<Item = &Value> {
        self.0["findings"].as_array().unwrap().iter()
    }

    /// Their kinds.
    fn broken(&self) -> Vec<&str> {
        let broken = self.findings().filter(|finding| finding["severity"] == "broken");
        broken.map(|finding| finding["kind"].as_str().unwrap()).collect()
    }

    /// The parts are of its place, its cause and its fix.
    #[track_caller]
    fn assert_has(&self, kind: &str, parts: [&str; 3]) {
        let has = |finding: &Value| {
            let mut texts =
                ["where", "cause", "fix"].iter().map(|it| finding[it].as_str().unwrap()).zip(parts);
            finding["kind"] == kind
                && finding["looked_for"] != ""
                && texts.all(|(text, part)| text.contains(part))
        };
        assert!(self.findings().any(has), "{:#}", self.0["findings"]);
    }

    #[track_caller]
    fn assert_only_broken(&self, kind: &str, parts: [&str; 3]) {
        self.assert_has(kind, parts);
        assert_eq!(self.broken(), [kind], "{:#}", self.0["findings"]);
    }

    /// Those of the first device of the first API.
    fn checks(&self) -> &[Value] {
        self.0["apis"][0]["devices"][0]["checks"]
            .as_array()
            .unwrap_or_else(|| panic!("{:#}", self.0))
    }
}

/// An OpenCL layer that changes PoCL as its variables say.
pub fn odd_driver() -> PathBuf {
    client("doctor/odd_driver").shared().build()
}

/// Puts the software driver where the loader looks for a driver of that name.
fn install_driver(sandbox: &Sandbox, command: &mut Invocation, name: &str) {
    std::fs::copy(&product().software_driver, sandbox.path().join(name)).unwrap();
    command.env("LD_LIBRARY_PATH", sandbox.path());
}

#[test]
fn a_healthy_machine_is_listed_with_the_hardware_that_two_apis_share() {
    let sandbox = Sandbox::new();
    let alone = report(doctor(&sandbox, "level-zero").software_driver());
    let address = alone.0["apis"][0]["devices"][0]["pci_address"].as_str().unwrap();

    let mut command = doctor(&sandbox, "both");
    command.software_driver().env("ZE_SOFTWARE_DEVICES", "2");
    // The user's own filters must not reach the probes.
    command.env("XPUTRACE_FUNCTION", "clFlush");
    let both = report(command.env("OPENCL_LAYERS", odd_driver()).env("PCI_DOMAIN", &address[..4]));
    assert_eq!(both.broken(), [""; 0], "{:#}", both.0);
    let [opencl, level_zero] = [0, 1].map(|api| &both.0["apis"][api]);
    assert!(opencl["drivers"][0]["path"].as_str().unwrap().contains("libpocl"));
    assert!(level_zero["loader"].as_str().unwrap().contains("libze_loader.so.1"));
    assert_eq!(opencl["devices"][0]["extensions"]["cl_khr_fp64"], "1.0.0");
    assert_eq!(
        level_zero["devices"][0]["extensions"]["ZE_experimental_mutable_command_list"],
        "1.1"
    );
    let pairs = [&opencl["devices"][0], &level_zero["devices"][0], &level_zero["devices"][1]];
    assert_eq!(pairs.map(|it| it["same_hardware_as"].as_u64()), [Some(0), Some(0), None]);
    for device in pairs {
        assert!(device["checks"][0]["durations_compared"].as_u64().unwrap() >= 8, "{device:#}");
    }
    assert_eq!(both.0["media"][0]["role"], "oneVPL dispatcher");
}

#[test]
fn the_text_gives_each_failure_its_four_parts_and_keeps_names_harmless() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path().join("a.icd"), "lib\x1b[2J.so\n").unwrap();
    let mut command = sandbox.xputrace();
    command.args(["doctor", "--only", "opencl"]).env("XPUTRACE_TEST_ROOT", sandbox.path());
    let text = command.env("OCL_ICD_VENDORS", "a.icd").run().stdout;
    let finding = text.split_once("BROKEN: missing library\n").expect(&text).1;
    let labels = finding.lines().take(4).map(|line| line[..14].trim());
    assert_eq!(Vec::from_iter(labels), ["Looked for", "Where", "Cause", "Fix"]);
    assert!(!text.contains('\x1b'), "{text}");
}
