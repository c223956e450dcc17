//! Says why a trace has no kernel and no inference.

use xputrace_format::schema::Role;

use crate::model::Trace;
use crate::model::profile::Profile;

const STARTS: [&str; 7] = [
    "zeInit",
    "zeInitDrivers",
    "zeDriverGet",
    "zeDeviceGet",
    "clGetPlatformIDs",
    "clGetDeviceIDs",
    "clCreateContextFromType",
];
const DOCTOR: &str = "`xputrace doctor` says why";

fn is_launch(function: &str) -> bool {
    ["Launch", "NDRange", "clEnqueueTask", "GraphExecute"].iter().any(|it| function.contains(it))
}

/// A cause, a semicolon and a remedy. `None` if there are some, or the program used neither API.
pub fn why_no_kernels(trace: &Trace, profile: &Profile) -> Option<String> {
    let is_compute = |name: &String| name.starts_with("cl") || name.starts_with("ze");
    if profile.commands.keys().any(|it| it.category.is_kernel())
        || !profile.calls.keys().any(is_compute)
    {
        return None;
    }
    // A program may try one API or platform after another, so only a function that never worked counts.
    let failed = |is_meant: &dyn Fn(&str, Role) -> bool| {
        let calls = profile.calls.iter().filter(|(name, calls)| is_meant(name, calls.role));
        let calls = calls.filter(|(_, calls)| calls.failed() == calls.count);
        let results =
            calls.flat_map(|(name, calls)| calls.failures.iter().map(move |it| (name, it)));
        let (name, (result, _)) = results.min_by_key(|(_, (_, failures))| failures.first)?;
        Some(format!("{name} returned {result}"))
    };
    let definitions = || trace.processes().iter().map(|process| process.definitions());
    let has_device = definitions().any(|it| !it.devices.is_empty());
    let has_queue = definitions().any(|it| !it.queues.is_empty());
    let launch = profile.calls.keys().find(|name| is_launch(name));
    Some(if trace.lacks_records() {
        "records are missing from the trace; see the warnings".to_owned()
    } else if trace.omits().anything() {
        "a filter, a pause or the flight recorder may have left them out; record without it"
            .to_owned()
    } else if let Some(failure) = failed(&|name, _| is_launch(name)) {
        format!("every launch failed: {failure}; `xputrace print --failed` shows the arguments")
    } else if let Some(launch) = launch {
        format!(
            "{launch} was called, but its work was never submitted; execute the list or command buffer"
        )
    } else if definitions().flat_map(|it| it.modules.values()).any(|module| module.failed) {
        "a build failed; `xputrace summary --json` has its log".to_owned()
    } else if let Some((_, call)) = profile.unfinished.first() {
        format!(
            "the program ended in {call}, before any launch; if it hung or crashed there, {DOCTOR}"
        )
    } else if let Some(failure) = failed(&|name, _| STARTS.contains(&name)).filter(|_| !has_queue) {
        format!("the program found no device that it could use: {failure}; {DOCTOR}")
    } else if let Some(failure) =
        failed(&|name, role| role == Role::Compile || name.contains("Create"))
    {
        format!(
            "{failure}, and nothing was launched; `xputrace print --failed` shows the arguments"
        )
    } else if !profile.commands.is_empty() {
        "the program gave its devices only copies, fills and barriers; check that it reaches a launch".to_owned()
    } else if has_device && !has_queue {
        "the program listed devices and made no queue, so it may have fallen back to the CPU; check how it picks its device".to_owned()
    } else {
        "the program launched none; check that it gets that far, and that its children keep LD_PRELOAD".to_owned()
    })
}
