//! Each call is recorded exactly once, however it reaches the loader.

mod absence;
mod extensions;
mod layers;
mod neighbours;
mod plugins;
mod ways;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use xputrace_tests::{Client, Invocation, Output, Sandbox, Trace, client, product};

/// An API's workload, which launches `increment` and prints each call that it makes.
#[derive(Clone, Copy)]
struct Api {
    workload: &'static str,
    loader: &'static str,
    launch: &'static str,
}

const OPENCL: Api =
    Api { workload: "routes/opencl", loader: "libOpenCL.so.1", launch: "clEnqueueNDRangeKernel" };
const LEVEL_ZERO: Api = Api {
    workload: "routes/level_zero",
    loader: "libze_loader.so.1",
    launch: "zeCommandListAppendLaunchKernel",
};
const APIS: [Api; 2] = [OPENCL, LEVEL_ZERO];

impl Api {
    fn linked(self) -> Client {
        client(self.workload).arg("-DLINKED").arg(format!("-l:{}", self.loader))
    }

    /// It opens the loader, and finds functions by the way that `WAY` names.
    fn unlinked(self) -> Client {
        client(self.workload)
    }

    fn command<'s>(self, sandbox: &'s Sandbox, program: impl AsRef<OsStr>) -> Invocation<'s> {
        let mut command = sandbox.command(program);
        command.software_driver().env("LOADER", self.loader);
        command
    }

    fn host(self, sandbox: &Sandbox) -> Invocation<'_> {
        self.command(sandbox, client("routes/host").build())
    }

    /// The file that the workloads get.
    fn loader_path(self, sandbox: &Sandbox) -> PathBuf {
        let mut list = self.command(sandbox, self.linked().build());
        let listing = list.env("LD_TRACE_LOADED_OBJECTS", "1").succeed().stdout;
        let (_, rest) = listing.split_once(&format!("{} => ", self.loader)).unwrap();
        rest.split_once(" (").unwrap().0.into()
    }

    /// A plugin with a loader of its own under another name, as Python wheels have.
    fn plugin_with_private_loader(self, sandbox: &Sandbox) -> PathBuf {
        let private = self.loader.replace("lib", "own");
        let [loader, plugin] = [&private, "plugin.so"].map(|name| sandbox.path().join(name));
        copy_replacing(&self.loader_path(sandbox), &loader, self.loader, &private);
        let built = self.linked().shared().arg("-Wl,-rpath,$ORIGIN").build();
        copy_replacing(&built, &plugin, self.loader, &private);
        plugin
    }

    /// The trace holds just the calls that the program printed, and each launch is timed.
    #[track_caller]
    fn assert_exactly_once(self, (output, trace): &(Output, Trace)) {
        let mut made = BTreeMap::new();
        for name in output.stdout.lines().filter_map(|line| line.strip_prefix("call ")) {
            *made.entry(name).or_default() += 1;
        }
        let summary = trace.summary();
        assert_eq!(summary.counts("calls"), made);
        assert_eq!(summary.commands("increment"), made[self.launch]);
    }
}

/// The two texts have one length, so no offset in the file moves.
fn copy_replacing(from: &Path, to: &Path, old: &str, new: &str) {
    let mut bytes = fs::read(from).unwrap();
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(old.as_bytes()) {
            bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
        }
    }
    fs::write(to, bytes).unwrap();
}

/// To a loader, a copy is another driver.
fn second_driver(sandbox: &Sandbox) -> PathBuf {
    let copy = sandbox.path().join("libze_second.so");
    fs::copy(&product().software_driver, &copy).unwrap();
    copy
}

fn devices(output: &Output) -> Vec<&str> {
    output.stdout.lines().filter_map(|line| line.strip_prefix("device ")).collect()
}
