//! The life of one process's recording: it starts at the first traced call and ends in `exit`.
//! A forked child finds no session, and starts its own.

use std::ffi::c_void;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::*};
use std::time::{Duration, Instant};

use xputrace_format::capture::Selection;
use xputrace_format::launcher::{self, Rank};
use xputrace_format::note::{ClockPair, Note, Process};
use xputrace_format::run::{self, Run};
use xputrace_format::{Encoder, folder};

use crate::call_stacks::CallStacks;
use crate::checksums::{self, Checksums};
use crate::control::{self, Control};
use crate::disk::Disk;
use crate::facts::Facts;
use crate::flusher::{Flusher, LOSS_WINDOW};
use crate::guard::{self, guarded};
use crate::os::{clock, memory, process};
use crate::output::Output;
use crate::ranges::Ranges;
use crate::recorder;
use crate::rings::Rings;
use crate::stack::{self, Libraries};
use crate::timing::Timing;

pub(crate) struct Session {
    pub started: Instant,
    pub control: Control,
    pub disk: Disk,
    pub rings: Rings,
    pub flusher: Flusher,
    pub libraries: Libraries,
    pub timing: Timing,
    pub facts: Facts,
    pub metrics: crate::metrics::Metrics,
    pub checksums: Checksums,
    pub ranges: Ranges,
    pub call_stacks: CallStacks,
    pub media: crate::media::Media,
    pid: u32,
}

/// Where this run's trace goes. It is settled before the program can change its folder.
struct Settings {
    folder: PathBuf,
    run: Run,
    rank: Option<Rank>,
}

impl Settings {
    /// Whether the run has processes that this one cannot tell anything.
    fn has_peers(&self) -> bool {
        self.run.is_launchers() || self.rank.as_ref().is_some_and(Rank::has_peers)
    }
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

/// All zero at first, and again in a forked child.
struct Slot {
    state: AtomicU32,
    session: AtomicPtr<Session>,
}

const UNSTARTED: u32 = 0;
const STARTING: u32 = 1;
const SETTLED: u32 = 2;

static SLOT: AtomicPtr<Slot> = AtomicPtr::new(std::ptr::null_mut());

/// A forked child finds its parent's session here.
static LATEST: AtomicPtr<Session> = AtomicPtr::new(std::ptr::null_mut());

/// To be called as the library is loaded. It makes no file and no thread.
pub fn prepare() {
    guarded(settings);
}

/// Tells the reader of the trace that something is missing from it.
pub fn note_problem(text: &str) {
    guarded(|| recorder::record_note(&Note::Problem { text: text.to_owned() }));
}

fn settings() -> &'static Settings {
    SETTINGS.get_or_init(|| {
        guard::report_panics();
        process::at_exit(close);
        crate::os::threads::watch_main();
        checksums::read_setting();
        crate::os::forks::watch();
        control::read_settings();
        let given = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let named = crate::settings().output.clone();
        let rank = Rank::of_this_process();
        let default_name = || folder::default_name(&stack::invoked_as(), rank.as_ref()).into();
        let wanted = named.clone().unwrap_or_else(default_name);
        let folder = std::path::absolute(&wanted).unwrap_or(wanted);
        // Children inherit both, and so join this trace from any working folder.
        if named.as_ref() != Some(&folder) {
            process::set_variable(folder::OUTPUT_VARIABLE, folder.as_os_str());
        }
        let run = given(folder::RUN_VARIABLE).map(|run| Run::from_variable(&run.to_string_lossy()));
        let run = run.unwrap_or_else(|| {
            let run = Run::new(rank.as_ref());
            process::set_variable(folder::RUN_VARIABLE, run.to_variable().as_ref());
            run
        });
        for (name, value) in launcher::forwarding_variables() {
            process::set_variable(name, value.as_ref());
        }
        Settings { folder, run, rank }
    })
}

/// Only ranks ask, since a service's system call filter may kill a process that does.
pub(crate) fn calendar_error() -> Option<Note> {
    settings().has_peers().then(clock::calendar_error)?.map(Note::CalendarError)
}

impl Session {
    /// The session, even one that has stopped recording.
    #[inline]
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: both are null or leaked. Acquire pairs with the stores in `start`.
        unsafe { SLOT.load(Acquire).as_ref()?.session.load(Acquire).as_ref() }
    }

    /// For exit handlers: the child of `vfork` shares its parent's memory, and must leave it be.
    pub fn of_this_process() -> Option<&'static Self> {
        Self::existing().filter(|session| session.pid == std::process::id())
    }

    /// The session, which this starts if need be. `None` if nothing is being recorded.
    #[inline]
    pub fn recording() -> Option<&'static Self> {
        if guard::is_broken() { None } else { Self::existing().or_else(Self::start) }
    }

    #[cold]
    fn start() -> Option<&'static Self> {
        if SLOT.load(Relaxed).is_null() {
            // SAFETY: a slot may be all zero.
            let slot: *const Slot =
                guarded(|| unsafe { memory::zeroed_in_children::<Slot>() })?.ok()?;
            let _ = SLOT.compare_exchange(std::ptr::null_mut(), slot.cast_mut(), Release, Relaxed);
        }
        // SAFETY: it has been set, and is never freed.
        let slot = unsafe { &*SLOT.load(Acquire) };
        if slot.state.load(Acquire) == UNSTARTED
            && slot.state.compare_exchange(UNSTARTED, STARTING, Acquire, Acquire).is_ok()
        {
            if let Some(session) = guarded(Self::create).flatten() {
                slot.session.store(std::ptr::from_ref(session).cast_mut(), Release);
            }
            slot.state.store(SETTLED, Release);
        }
        while slot.state.load(Acquire) == STARTING {
            guarded(|| std::thread::sleep(Duration::from_micros(100)));
        }
        Self::existing()
    }

    fn create() -> Option<&'static Self> {
        clock::choose();
        let (started, first_pair) = (Instant::now(), clock::pair());
        let session = &*Box::leak(Box::new(Self {
            started,
            control: Control::default(),
            disk: Disk::default(),
            rings: Rings::new().inspect_err(complain).ok()?,
            flusher: Flusher::default(),
            libraries: Libraries::default(),
            timing: Timing::default(),
            facts: Facts::new(),
            metrics: Default::default(),
            checksums: Checksums::default(),
            ranges: Ranges::new(),
            call_stacks: CallStacks::default(),
            media: Default::default(),
            pid: std::process::id(),
        }));
        let parent = LATEST.swap(std::ptr::from_ref(session).cast_mut(), AcqRel);
        // SAFETY: it is null or leaked.
        if let Some(parent) = unsafe { parent.as_ref() } {
            session.timing.opencl.inherit(&parent.timing.opencl);
        }
        let Settings { run, rank, .. } = settings();
        let process = stack::describe_process(&run.id, rank.clone(), first_pair.unix_ns);
        let open = move || {
            let output = session.open(process, first_pair).inspect_err(complain).ok();
            session.flusher.set_output(output)
        };
        // While the disk hangs, records wait in memory.
        session.disk.run(open, || {}).unwrap_or(true).then_some(session)
    }

    fn open(&self, mut process: Process, first_pair: ClockPair) -> io::Result<Output> {
        let Settings { folder, run, rank } = settings();
        let rank = rank.as_ref().map(|rank| rank.number);
        let mut output = match settings().has_peers() {
            true => {
                let claimed = run.claim_folder(folder)?;
                process.run = run.unique_id(&claimed)?;
                Output::create_for_rank(&claimed, &run.id, rank)?
            }
            false => Output::create(folder, &run.id)?,
        };
        let path = output.path();
        if output.suits_shared_mappings() {
            self.rings.create_file(&path);
        }
        process.loss_window_ms =
            (!self.rings.are_durable()).then_some(LOSS_WINDOW.as_millis() as u32);
        let mut notes =
            vec![Note::Process(process), Note::Clock(first_pair), Note::Clock(clock::pair())];
        notes.extend(calendar_error());
        let selection = Selection::of(crate::settings());
        let has_segments = selection.has_segments;
        notes.extend((selection != Selection::default()).then_some(Note::Selection(selection)));
        let written =
            Encoder::new().and_then(|mut encoder| output.write_notes(&mut encoder, &notes));
        if let Err(error) = written
            .and_then(|()| if has_segments { output.start_flight_recorder() } else { Ok(()) })
        {
            self.rings.remove_file();
            output.discard();
            return Err(error);
        }
        self.control.begin(&path);
        self.facts.dump.place_beside(&path);
        announce(folder, &path);
        Ok(output)
    }

    /// What makes the trace incomplete in ways that cannot be counted.
    pub fn problems(&self) -> impl Iterator<Item = &'static str> {
        let problems = [
            (guard::is_broken(), "recording stopped early because of a bug in the tracer"),
            (
                self.rings.missed_a_thread(),
                "some calls are missing, because a thread could get no memory to record in",
            ),
        ];
        problems
            .into_iter()
            .chain(self.ranges.problems())
            .chain([self.call_stacks.problem()])
            .filter_map(|(happened, text)| happened.then_some(text))
    }
}

fn complain(error: &io::Error) {
    process::say(format_args!(
        "cannot write to {}: {error}; nothing is recorded; set {} to a writable folder",
        settings().folder.display(),
        folder::OUTPUT_VARIABLE,
    ));
}

/// One line for the whole run, from the process that comes first.
fn announce(wanted: &Path, file: &Path) {
    let folder = file.parent().unwrap_or(wanted);
    let written = |path: &PathBuf| Some((path.metadata().ok()?.created().ok()?, path.clone()));
    let is_first = if settings().has_peers() {
        run::is_first_to(folder, run::ANNOUNCE)
    } else {
        let files = folder::trace_files(folder).unwrap_or_default();
        files.iter().filter_map(written).min().is_none_or(|(_, first)| first == file)
    };
    if !is_first {
        return;
    }
    crate::settings::say_mistakes();
    if folder == wanted {
        process::say(format_args!("recording to {}", folder.display()));
    } else {
        process::say(format_args!(
            "recording to {}, because {} holds another trace",
            folder.display(),
            wanted.display()
        ));
    }
}

/// Runs last in `exit`, and again if something later still makes calls.
pub(crate) extern "C" fn close(_: *mut c_void) {
    if let Some(session) = Session::of_this_process() {
        guarded(|| session.flusher.close(session));
        recorder::interrupt_this_thread();
    }
}
