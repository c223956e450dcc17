//! Runs the user's program traced, and says what the tracer got of it.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::finding::{Finding, HANGS, Search};
use crate::commands::summary::why_no_kernels;
use crate::launch;
use crate::model::Trace;
use crate::model::profile::Profile;

#[derive(Serialize)]
pub struct Run {
    pub name: String,
    /// Absent if it was not run.
    pub ending: Option<String>,
    pub calls: u64,
    pub timed_commands: u64,
    /// The loaders and drivers that it really loaded.
    pub libraries: Vec<String>,
}

pub fn examine(
    line: &[OsString],
    limit: Duration,
    findings: &mut Vec<Finding>,
) -> Result<Option<Run>> {
    let Some((program, arguments)) = line.split_first() else { return Ok(None) };
    let (path, name) = (Path::new(program), program.to_string_lossy().into_owned());
    let search = Search::new("the program's OpenCL and Level Zero calls", &name);
    let mut run = Run { name, ending: None, calls: 0, timed_commands: 0, libraries: Vec::new() };
    let problems = match launch::obstacle(path) {
        Some(why) => vec![search.explained("untraceable_program", why)],
        None => run.trace(Command::new(program).args(arguments), limit, &search)?,
    };
    findings.extend(problems);
    Ok(Some(run))
}

impl Run {
    fn trace(
        &mut self,
        command: &mut Command,
        limit: Duration,
        search: &Search,
    ) -> Result<Vec<Finding>> {
        let folder = tempfile::tempdir()?;
        launch::trace_plainly(command, folder.path())?;
        // Standard output is the report's.
        let status = match launch::run_within(command.stdout(io::stderr()), limit) {
            Ok(status) => status,
            Err(error) => {
                let fix = "give the path of a program that you may execute";
                return Ok(vec![search.broken("cannot_run", error, fix)]);
            }
        };
        self.ending = Some(status.map_or(format!("stopped after {limit:?}"), |it| it.to_string()));
        let Ok(trace) = Trace::open(folder.path()) else {
            let why = launch::why_no_calls(Path::new(command.get_program()), status);
            return Ok(vec![search.explained("no_calls", &why)]);
        };
        let profile = Profile::of(&trace);
        self.calls = profile.calls.values().map(|calls| calls.count).sum();
        self.timed_commands = profile.whole_commands().map(|(_, it)| it.series.lengths.count).sum();
        let libraries = trace.processes().iter().flat_map(|it| &it.definitions().libraries);
        self.libraries = libraries.map(|library| library.path.clone()).collect();
        self.libraries.sort();
        self.libraries.dedup();

        let no_kernels = why_no_kernels(&trace, &profile);
        let mut findings =
            Vec::from_iter(no_kernels.map(|why| search.explained("no_kernels", &why)));
        if let Some((_, call)) = profile.unfinished.first().filter(|_| status.is_none()) {
            let cause = format!("it was stopped in {call}, since a driver hangs here");
            findings.push(search.broken(HANGS, cause, "mend that driver, or raise --timeout"));
        }
        findings
            .extend(trace.warnings().iter().map(|why| search.explained("incomplete_trace", why)));
        Ok(findings.into_iter().map(Finding::lesser).collect())
    }
}
