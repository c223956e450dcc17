//! `xputrace compare`: runs a program under two environments, and diffs the runs.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use xputrace_format::note::Library;
use xputrace_format::{TraceFile, folder};

use super::diff::{self, Outputs};
use crate::launch::{self, Recording, RecordingOptions, TRACER};
use crate::text::say;

/// Sides that differ in one of these were meant to load different drivers.
const SELECTING_VARIABLES: &[&str] = &[
    "LD_LIBRARY_PATH",
    "OCL_ICD_FILENAMES",
    "OCL_ICD_VENDORS",
    "OPENCL_VENDOR_PATH",
    "ZE_ENABLE_ALT_DRIVERS",
];

#[derive(clap::Args)]
#[command(after_help = "The exit status is that of diff.")]
pub struct Options {
    /// Variables for the old runs, as 'NAME=VALUE NAME=VALUE'
    #[arg(long, required = true, value_name = "VARIABLES", value_parser = parse_variables)]
    old: Vec<Variables>,
    /// Variables for the new runs
    #[arg(long, required = true, value_name = "VARIABLES", value_parser = parse_variables)]
    new: Vec<Variables>,
    /// Runs on each side, after one to warm up
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Go on although the variables that choose a driver chose the same
    #[arg(long)]
    same_driver: bool,
    #[command(flatten)]
    recording: RecordingOptions,
    #[command(flatten)]
    outputs: Outputs,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

#[derive(Clone)]
struct Variables(Vec<(String, String)>);

fn parse_variables(text: &str) -> Result<Variables, String> {
    let parse = |word: String| match word.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err(format!("expected NAME=VALUE, and found `{word}`; quote a value that has spaces")),
    };
    let words = shlex::split(text).ok_or("a quote is not closed")?;
    let variables: Vec<_> = words.into_iter().map(parse).collect::<Result<_, _>>()?;
    let pairs = variables.iter().map(|(name, value)| (name.into(), value.into()));
    launch::read_variables(&mut Default::default(), pairs)?;
    Ok(Variables(variables))
}

struct Side<'o> {
    name: &'static str,
    variables: Vec<&'o (String, String)>,
    traces: Vec<PathBuf>,
    has_failed: Cell<bool>,
}

impl Side<'_> {
    fn given(&self, wanted: &str) -> Option<&str> {
        self.variables.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| &**value)
    }

    /// Its values of the variables that either side sets. One that the user did not give may be private.
    fn shown_variables(&self, other: &Self) -> Vec<(String, String)> {
        let shown = |(name, given): &&(String, String)| {
            let inherited =
                env::var_os(name).map(|it| if it == **given { given } else { "inherited" });
            Some((name.clone(), self.given(name).or(inherited)?.to_owned()))
        };
        self.variables.iter().chain(other.variables.iter().rev()).filter_map(shown).collect()
    }
}

const WARM_UP: &str = "warm-up";
const LOG: &str = "output.txt";

/// Removes what an attempt left that got no further than the warm-up. The result keeps others out.
fn take_folder(folder: &Path) -> Result<File> {
    let lock = File::open(folder)?;
    let is_busy = flock(&lock, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK);
    let entries = |folder: &Path| -> io::Result<Vec<PathBuf>> {
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect()
    };
    let warm_up = folder.join(WARM_UP);
    let is_run = |path: &PathBuf| {
        (path.ends_with("old") || path.ends_with("new")) && path.join(LOG).is_file()
    };
    let is_leftover = |path: &PathBuf| {
        *path == warm_up && entries(path).is_ok_and(|runs| runs.iter().all(is_run))
    };
    ensure!(
        !is_busy && entries(folder)?.iter().all(is_leftover),
        "{} is not empty; remove it, or name another folder with -o",
        folder.display()
    );
    if warm_up.exists() {
        fs::remove_dir_all(&warm_up)
            .with_context(|| format!("cannot remove {}", warm_up.display()))?;
    }
    Ok(lock)
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let root = Recording::begin(&options.recording, Path::new(&options.command[0]))?;
    // They may lie in the folder that has just been made.
    options.outputs.check()?;
    let (folder, tracer) = (root.folder(), TRACER.unpack()?);
    let _lock = take_folder(folder)?;
    say(format_args!("keeping the traces and the program's output in {}", folder.display()));
    let mut sides = [("old", &options.old), ("new", &options.new)].map(|(name, given)| Side {
        name,
        variables: given.iter().flat_map(|variables| &variables.0).collect(),
        traces: Vec::new(),
        has_failed: Cell::new(false),
    });

    let warm_up = |side: &Side| {
        say(format_args!("warming up {}", side.name));
        record(options, &tracer, side, &folder.join(WARM_UP).join(side.name))
    };
    check_drivers(
        options,
        &sides,
        [drivers(&warm_up(&sides[0])?)?, drivers(&warm_up(&sides[1])?)?],
    )?;
    for run in 1..=options.runs {
        say(format_args!("run {run} of {}", options.runs));
        // Taking turns to go first cancels a steady drift, and what one run leaves to the next.
        for side in if run % 2 == 1 { [0, 1] } else { [1, 0] } {
            let place = folder.join(sides[side].name).join(run.to_string());
            let trace = record(options, &tracer, &sides[side], &place)?;
            sides[side].traces.push(trace);
        }
    }
    let [old, new] = &sides;
    let variables = [old.shown_variables(new), new.shown_variables(old)];
    diff::compare([&old.traces, &new.traces], variables, new.has_failed.get(), &options.outputs)
}

/// Returns the trace. A new run may fail, since that is for the diff to show.
fn record(options: &Options, tracer: &Path, side: &Side, folder: &Path) -> Result<PathBuf> {
    let program = Path::new(&options.command[0]);
    let mut moved = options.recording.clone();
    moved.settings.output = Some(folder.into());
    let recording = Recording::begin(&moved, program)?;
    let log = folder.join(LOG);
    let output = File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
    let mut command = Command::new(program);
    command
        .args(&options.command[1..])
        .envs(side.variables.iter().map(|(name, value)| (name, value)));
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
    recording.apply(&mut command, tracer)?;
    let status = launch::supervise(&mut command)
        .with_context(|| format!("cannot run {}", program.display()))?;

    let failure = || format!("the {} run ended with {status}; see {}", side.name, log.display());
    ensure!(!was_interrupted(status) && (status.success() || side.name == "new"), failure());
    if !status.success() {
        say(failure());
        side.has_failed.set(true);
        let note = folder.join(diff::FAILURE_FILE);
        fs::write(&note, format!("{status}\n"))
            .with_context(|| format!("cannot write {}", note.display()))?;
    }
    recording.finish().with_context(|| {
        format!("the {} run made no OpenCL or Level Zero call; see {}", side.name, log.display())
    })
}

fn was_interrupted(status: ExitStatus) -> bool {
    matches!(status.signal(), Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP | libc::SIGQUIT))
}

/// What a warm-up run loaded, and what it used.
#[derive(Default)]
struct Drivers {
    libraries: BTreeSet<Library>,
    /// The name, platform and driver version of each device that it made a queue for.
    devices: BTreeSet<[String; 3]>,
}

/// The model is not used here: it starts threads, which would take the next run's signals.
fn drivers(trace: &Path) -> io::Result<Drivers> {
    let mut drivers = Drivers::default();
    for file in folder::trace_files(trace)?.iter().filter_map(|path| TraceFile::open(path).ok()) {
        let facts = file.definitions();
        drivers.libraries.extend(facts.libraries.iter().filter(|it| it.role == "driver").cloned());
        let used = facts.queues.values().filter_map(|queue| facts.devices.get(&queue.device));
        drivers
            .devices
            .extend(used.map(|it| [&it.name, &it.platform, &it.driver_version].map(String::clone)));
    }
    Ok(drivers)
}

fn check_drivers(options: &Options, sides: &[Side; 2], drivers: [Drivers; 2]) -> Result<()> {
    let [old, new] = drivers.each_ref().map(|drivers| &drivers.libraries);
    let list = |libraries: &BTreeSet<Library>| {
        Vec::from_iter(libraries.iter().map(|library| &*library.path)).join(", ")
    };
    if let Some((side, _)) = sides.iter().zip([old, new]).find(|(_, loaded)| loaded.is_empty()) {
        bail!("the {0} run loaded no driver; check the paths in --{0}", side.name);
    }
    if old != new {
        for (side, loaded) in sides.iter().zip([old, new]) {
            say(format_args!("{} loads {}", side.name, list(loaded)));
        }
        // A loader may add a driver to the installed ones, and a program then takes the first.
        let only_adds = old.is_subset(new) || new.is_subset(old);
        let used = drivers[0].devices.first().filter(|_| drivers[0].devices == drivers[1].devices);
        if let Some([name, _, version]) = used.filter(|_| only_adds && !options.same_driver) {
            bail!(
                "one side only adds a driver, and both use {name} with driver {version}; \
                 have each side load its own alone, or go on with --same-driver"
            );
        }
        return Ok(());
    }
    match SELECTING_VARIABLES.iter().find(|name| sides[0].given(name) != sides[1].given(name)) {
        Some(name) if !options.same_driver => bail!(
            "both sides load {}, although {name} differs; correct it, or go on with --same-driver",
            list(old)
        ),
        _ => say(format_args!("both sides load the same drivers: {}", list(old))),
    }
    Ok(())
}
