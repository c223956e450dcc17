//! Runs this command again as a child, and takes its answer.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::{SUBCOMMAND, Task};
use crate::launch;
use crate::model::Trace;
use crate::model::profile::Profile;

/// Drivers write to standard output too.
const ANSWER_PREFIX: &str = "xputrace-answer: ";
const MAX_LAST_WORDS: usize = 300;

/// This command, started as it was: through the dynamic linker and its options, if so.
pub fn own_command() -> Result<Command> {
    let mut command = Command::new(env::current_exe().context("cannot find xputrace's own file")?);
    let line = fs::read("/proc/self/cmdline").unwrap_or_default();
    let words = line.strip_suffix(b"\0").unwrap_or_default().split(|&byte| byte == 0);
    let of_linker = words.clone().count().saturating_sub(env::args_os().count());
    command.args(words.skip(1).take(of_linker).map(OsStr::from_bytes)).stdin(Stdio::null());
    Ok(command)
}

/// In the child: does the work, and gives the parent its outcome.
pub fn answer<T: Serialize>(work: impl FnOnce() -> Result<T>) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    let outcome = work().map_err(|error| format!("{error:#}"));
    println!("\n{ANSWER_PREFIX}{}", serde_json::to_string(&outcome)?);
    if outcome.is_err() {
        // A driver's exit code may wait for the very work that has failed.
        // SAFETY: it takes no pointers, and the answer has been written.
        unsafe { libc::_exit(0) }
    }
    Ok(())
}

#[derive(Clone, Debug)]
pub enum Failure {
    /// The child's own account.
    Refused(String),
    Hung {
        limit: Duration,
        call: Option<String>,
    },
    Died {
        status: ExitStatus,
        call: Option<String>,
        last_words: Option<String>,
    },
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Refused(why) => f.write_str(why),
            Self::Hung { limit, call: Some(call) } => {
                write!(f, "{call} had not returned after {limit:?}")
            }
            Self::Hung { limit, call: None } => write!(f, "there was no answer after {limit:?}"),
            Self::Died { status, call, last_words } => {
                let verb = if status.signal().is_some() { "crashed" } else { "ended" };
                write!(f, "the process {verb} ({status})")?;
                call.iter().try_for_each(|call| write!(f, " in {call}"))?;
                last_words.iter().try_for_each(|words| write!(f, ", saying: {words}"))
            }
        }
    }
}

impl std::error::Error for Failure {}

/// An outer error means that no child could be run, and says nothing of a driver.
pub struct Probe {
    pub command: Command,
    limit: Duration,
    /// Holds the child's output and trace.
    folder: TempDir,
}

impl Probe {
    pub fn new(task: &Task, limit: Duration) -> Result<Self> {
        let mut command = own_command()?;
        command.arg(SUBCOMMAND).arg(serde_json::to_string(task)?);
        Self::of(command, limit)
    }

    /// The command must call [`answer`].
    pub fn of(command: Command, limit: Duration) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("xputrace-probe-").tempdir();
        let folder =
            folder.context("cannot make a temporary folder; set TMPDIR to one of yours")?;
        Ok(Self { command, limit, folder })
    }

    pub fn ask<T: DeserializeOwned>(&mut self) -> Result<Result<T, Failure>> {
        let [out, err] = ["out", "err"].map(|name| self.folder.path().join(name));
        self.command.stdout(File::create(&out)?).stderr(File::create(&err)?);
        let ending = launch::run_within(&mut self.command, self.limit);
        let Some(status) = ending.context("cannot start a child process")? else {
            return Ok(Err(Failure::Hung { limit: self.limit, call: None }));
        };
        let [out, err] = [fs::read(out)?, fs::read(err)?];
        let [out, err] = [&out, &err].map(|bytes| String::from_utf8_lossy(bytes));
        if let Some(line) = out.lines().find_map(|line| line.strip_prefix(ANSWER_PREFIX))
            && status.success()
        {
            return Ok(serde_json::from_str::<Result<T, String>>(line)?.map_err(Failure::Refused));
        }
        let last = err.lines().rfind(|line| !line.is_empty() && !line.starts_with("xputrace: "));
        let last_words = last.map(|line| line.chars().take(MAX_LAST_WORDS).collect());
        Ok(Err(Failure::Died { status, call: None, last_words }))
    }

    /// With the child's trace, which lasts as long as `self` and names the call that went wrong.
    pub fn ask_traced<T: DeserializeOwned>(
        &mut self,
    ) -> Result<(Result<T, Failure>, Option<Trace>)> {
        let folder = self.folder.path().join("trace");
        launch::trace_plainly(&mut self.command, &folder)?;
        let mut answer = self.ask()?;
        let trace = Trace::open(&folder).ok();
        if let (Err(failure), Some(trace)) = (&mut answer, &trace) {
            name_the_call(failure, &Profile::of(trace));
        }
        Ok((answer, trace))
    }
}

fn name_the_call(failure: &mut Failure, profile: &Profile) {
    match failure {
        Failure::Hung { call, .. } | Failure::Died { call, .. } => {
            *call = profile.unfinished.first().map(|(_, function)| function.clone());
        }
        Failure::Refused(why) => {
            if let Some((function, _)) = why.split_once(" returned ")
                && let Some(calls) = profile.calls.get(function)
                && let Some((result, _)) = calls.failures.iter().max_by_key(|(_, it)| it.first)
            {
                *why = format!("{function} returned {result}");
            }
        }
    }
}
