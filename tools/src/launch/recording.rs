//! Picks the folder of a new trace, and tells a program to write there.

#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use xputrace_format::folder::{self, OUTPUT_VARIABLE, RUN_VARIABLE};
use xputrace_format::launcher::Rank;
use xputrace_format::run::{CLAIMS_FOLDER, Run};
use xputrace_format::settings::{ITT_VARIABLE, Via};

use super::{Ending, RecordingOptions, ranks};
use crate::machine;

/// Gives the program a variable's inherited paths, and then `path`.
pub(super) fn append_to_list(command: &mut Command, variable: &str, path: &Path) {
    let given = command.get_envs().find(|(name, _)| *name == variable).and_then(|(_, list)| list);
    let mut list = given.map(OsString::from).or_else(|| env::var_os(variable)).unwrap_or_default();
    if !list.is_empty() {
        list.push(":");
    }
    list.push(path);
    command.env(variable, list);
}

/// Has the program traced into a new folder with the default settings, whatever the user's are.
pub fn trace_plainly(command: &mut Command, folder: &Path) -> anyhow::Result<()> {
    for setting in xputrace_format::settings::TABLE {
        command.env_remove(setting.variable());
    }
    append_to_list(command, "LD_PRELOAD", &super::TRACER.unpack()?);
    command.env(OUTPUT_VARIABLE, folder).env(RUN_VARIABLE, folder::new_run_id());
    Ok(())
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{} holds the trace of another run; remove it, or name another folder with -o", .0.display())]
    Taken(PathBuf),
    #[error("cannot write to {}: {cause}; name a writable folder with -o", folder.display())]
    Unwritable { folder: PathBuf, cause: io::Error },
}

/// Removes a folder that it made, if nothing was written there.
pub struct Recording {
    /// As the user knows it.
    folder: PathBuf,
    is_new: bool,
    run: Run,
    rank: Option<Rank>,
    options: RecordingOptions,
}

impl Recording {
    /// In one of several ranks it refuses no folder, since that would end the job, and neither
    /// makes nor removes one: the library does as it would without us.
    pub fn begin_or_join(options: &RecordingOptions, program: &Path) -> Result<Self, Refusal> {
        let Some(rank) = Rank::of_this_process().filter(Rank::has_peers) else {
            return Self::begin(options, program);
        };
        let (named, run) = (options.settings.output.clone(), Run::new(Some(&rank)));
        let folder = named.unwrap_or_else(|| folder::default_name(program, Some(&rank)).into());
        Ok(Self { folder, is_new: false, run, rank: Some(rank), options: options.clone() })
    }

    /// Makes the folder at once, so that runs which start together get one each.
    pub fn begin(options: &RecordingOptions, program: &Path) -> Result<Self, Refusal> {
        let named = options.settings.output.as_ref();
        let wanted =
            named.map_or_else(|| folder::default_name(program, None).into(), PathBuf::from);
        let unwritable = |cause| Refusal::Unwritable { folder: wanted.clone(), cause };
        let mut builder = DirBuilder::new();
        builder.mode(0o700);
        let mut recording = Self {
            folder: wanted.clone(),
            is_new: false,
            run: Run::new(None),
            rank: None,
            options: options.clone(),
        };
        if named.is_some() {
            if folder::holds_files_of_another_run(&wanted, &recording.run.id).map_err(unwritable)? {
                return Err(Refusal::Taken(wanted));
            }
            // `rm FOLDER/*` leaves them.
            let _ = fs::remove_dir_all(wanted.join(CLAIMS_FOLDER));
            recording.is_new = !wanted.exists();
            builder.recursive(true).create(&wanted).map_err(unwritable)?;
        } else {
            for candidate in folder::numbered(&wanted) {
                match builder.create(&candidate) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                    outcome => outcome.map_err(unwritable)?,
                }
                (recording.folder, recording.is_new) = (candidate, true);
                break;
            }
        }
        tempfile::tempfile_in(&recording.folder).map_err(unwritable)?;
        Ok(recording)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn apply(&self, command: &mut Command, tracer: &Path) -> anyhow::Result<()> {
        command.envs(self.options.variables.iter().cloned());
        match self.options.settings.via {
            // Some libraries, such as the sanitizers', must stay first.
            Via::Preload => append_to_list(command, "LD_PRELOAD", tracer),
            Via::Layer => super::layer::apply(command, tracer)?,
        }
        command.env(OUTPUT_VARIABLE, std::path::absolute(&self.folder)?);
        command.env(RUN_VARIABLE, self.run.to_variable());
        // The library does the same, but only after the constructors of the program's libraries.
        if self.options.settings.itt && machine::variable(ITT_VARIABLE).is_none() {
            command.env(ITT_VARIABLE, tracer);
        }
        Ok(())
    }

    pub fn end(self) -> Ending {
        match &self.rank {
            Some(rank) => ranks::finish(&self.run, rank, &self.folder),
            None => self.finish().map_or(Ending::NoTrace, Ending::Trace),
        }
    }

    /// Where the trace is, if there is one. The library moves to a numbered folder if another run
    /// gets there first.
    pub fn finish(self) -> Option<PathBuf> {
        let is_ours = |candidate: &PathBuf| {
            folder::trace_files(candidate).is_ok_and(|files| !files.is_empty())
                && matches!(folder::holds_another_run(candidate, &self.run.id), Ok(false))
        };
        let mut candidates = folder::numbered(&self.folder).take_while(|path| path.exists());
        candidates.find(is_ours)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if self.is_new {
            // This fails, as it should, if the folder holds anything.
            let _ = fs::remove_dir(&self.folder);
        }
    }
}
