//! Opens the files of a trace, and puts their processes on one clock.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use rayon::prelude::*;
use xputrace_format::{FILE_EXTENSION, OpenError, SharedEntries, TraceFile, folder};

use super::{Clocks, Process};
use crate::text::counted;

/// Processes whose clocks differ by more do not share a boot, whatever their hosts are called.
const SAME_BOOT_NANOS: u64 = 60_000_000_000;

#[derive(Debug, thiserror::Error)]
pub enum OpenFailure {
    #[error("cannot read {}: {cause}; {}", path.display(), remedy(cause))]
    Unreadable { path: PathBuf, cause: OpenError },
    #[error(
        "{} holds no .{FILE_EXTENSION} file; name the folder that was printed when the program \
         ran. One that makes no call leaves none, and `xputrace doctor -- CMD` says why",
        .0.display()
    )]
    NoTrace(PathBuf),
}

fn remedy(cause: &OpenError) -> &'static str {
    match cause {
        OpenError::Io(error) if error.kind() == ErrorKind::PermissionDenied => {
            "ask its owner for access"
        }
        OpenError::Io(_) | OpenError::Foreign => {
            "name a trace's folder or one of its .xtrace files"
        }
        OpenError::Empty | OpenError::CutOff => "copy or record it again",
        OpenError::NewerFormat { .. } => "update xputrace",
    }
}

pub struct Trace {
    /// By rank, and then in the order in which they began. There is one at least.
    processes: Vec<Process>,
    skipped: Vec<OpenFailure>,
    pub(super) has_told_omissions: AtomicBool,
}

impl Trace {
    /// Opens a folder or one file.
    pub fn open(path: &Path) -> Result<Self, OpenFailure> {
        let unreadable =
            |path: &Path, cause| OpenFailure::Unreadable { path: path.to_owned(), cause };
        let paths = files_of(path).map_err(|error| unreadable(path, error.into()))?;
        let shared = SharedEntries::default();
        let open = |path: &PathBuf| match TraceFile::open_sharing(path, &shared) {
            Ok(file) => Ok(Process::new(file)),
            Err(cause) => Err(unreadable(path, cause)),
        };
        let (mut processes, mut skipped) = (Vec::new(), Vec::new());
        for opened in paths.par_iter().map(open).collect::<Vec<_>>() {
            match opened {
                Ok(process) => processes.push(process),
                Err(failure) => skipped.push(failure),
            }
        }
        if processes.is_empty() {
            let first = skipped.into_iter().next();
            return Err(first.unwrap_or_else(|| OpenFailure::NoTrace(path.to_owned())));
        }
        processes
            .sort_by_key(|process| (process.rank(), process.definitions().process.started_unix_ns));
        let mut trace = Self { processes, skipped, has_told_omissions: false.into() };
        let has_several_hosts = trace.has_several_hosts();
        align(&mut trace.processes, has_several_hosts);
        Ok(trace)
    }

    /// Several runs as one trace, each with a name and a delay in nanoseconds.
    pub fn side_by_side(runs: impl Iterator<Item = (&'static str, Self, u64)>) -> Self {
        let mut processes = Vec::new();
        for (name, run, delay) in runs {
            for mut process in run.processes {
                process.raw_origin = process.raw_origin.saturating_sub_unsigned(delay);
                process.run_name = Some(name);
                processes.push(process);
            }
        }
        Self { processes, skipped: Vec::new(), has_told_omissions: false.into() }
    }

    /// Whether files, chunks or records are missing, as far as it has been read.
    pub fn lacks_records(&self) -> bool {
        let lacks = |process: &Process| {
            !process.file.warnings().is_empty()
                || process.losses() != (0, 0)
                || process.findings.has_unreadable_chunks()
        };
        !self.skipped.is_empty() || self.processes.iter().any(lacks)
    }

    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    pub fn has_several_hosts(&self) -> bool {
        self.distinct(|process| &process.definitions().process.host) > 1
    }

    /// Reading finds more of them, so ask last.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.skipped.iter().map(ToString::to_string).collect();
        if let runs @ 2.. = self.distinct(|process| &process.definitions().process.run) {
            warnings.push(format!("the folder mixes the files of {runs} runs"));
        }
        warnings.extend(self.clocks().iter().flat_map(Clocks::warnings));
        let mut files_by_warning = BTreeMap::<_, Vec<_>>::new();
        for process in &self.processes {
            for warning in process.warnings() {
                let files = files_by_warning.entry(warning).or_default();
                files.push(process.path().display());
            }
        }
        for (warning, files) in files_by_warning {
            warnings.push(match files.len() as u64 - 1 {
                0 => format!("{}: {warning}", files[0]),
                more => format!("{} and {}: {warning}", files[0], counted(more, "other file")),
            });
        }
        warnings
    }

    fn distinct(&self, fact: impl Fn(&Process) -> &String) -> usize {
        let known = self.processes.iter().map(fact);
        let known = known.filter(|fact| !fact.is_empty());
        known.collect::<BTreeSet<_>>().len()
    }
}

fn files_of(path: &Path) -> io::Result<Vec<PathBuf>> {
    match path.metadata()? {
        found if found.is_dir() => folder::trace_files(path),
        found if found.is_file() => Ok(vec![path.to_owned()]),
        _ => Err(io::Error::other("it is neither a file nor a folder")),
    }
}

/// The processes of a lone host share its raw clock exactly. Those of several hosts follow the
/// calendar, as ranks always do, so that a rank's times are the same when its file is read alone.
fn align(processes: &mut [Process], has_several_hosts: bool) {
    let is_cluster = has_several_hosts || processes.iter().any(|process| process.rank().is_some());
    let mut epochs_by_host = HashMap::<String, Vec<i64>>::new();
    for process in processes.iter_mut() {
        process.is_of_cluster = is_cluster;
        let Some(pair) = process.definitions().clock.last_pair() else {
            continue;
        };
        let own = pair.monotonic_raw.0.wrapping_sub(pair.unix_ns) as i64;
        if is_cluster {
            process.file.follow_calendar();
            process.raw_origin = own;
            continue;
        }
        let host = process.definitions().process.host.clone();
        let epochs = epochs_by_host.entry(host).or_default();
        let mut known = epochs.iter().copied();
        let shared = known.find(|epoch| epoch.abs_diff(own) < SAME_BOOT_NANOS);
        epochs.extend(shared.is_none().then_some(own));
        process.raw_origin = shared.unwrap_or(own);
    }
    let start = |process: &Process| {
        let recording_began = process.time(process.definitions().clock.first_pair()?.ticks);
        let first_call = process.span().map_or(recording_began, |(first, _)| first);
        // Device work may be left of calls that damage took, or that were left out.
        Some(match process.file.warnings() {
            [] if !process.omits().anything() => first_call,
            _ => first_call.min(recording_began),
        })
    };
    let zero = processes.iter().filter_map(start).min().unwrap_or_default();
    for process in processes.iter_mut().filter(|process| process.has_times()) {
        process.raw_origin = process.raw_origin.saturating_add(zero.0);
    }
}
