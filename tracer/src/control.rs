//! Pauses and resumes recording: from code, by the clock, or as a file in the trace's folder asks.
//!
//! The state is in statics, so that it holds before the session begins and in a forked child.

pub(crate) mod gate;
pub(crate) mod selection;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use xputrace_format::capture::{self, REQUESTS_FILE};
use xputrace_format::note::Note;
use xputrace_format::settings::START_VARIABLE;

use crate::guard::guarded;
use crate::os::{clock, files, process};
use crate::recorder::record_note;
use crate::session::Session;
use crate::settings;
use crate::sync::Lock;
use gate::Gates;

/// How often the file of requests is looked at, on a local disk and on one that a cluster shares.
const LOCAL_PERIOD: Duration = Duration::from_millis(100);
const REMOTE_PERIOD: Duration = Duration::from_secs(1);
const NEVER: u64 = u64::MAX;

static IS_PAUSED: AtomicBool = AtomicBool::new(false);
static CHANGES: AtomicU64 = AtomicU64::new(0);
/// When the clock is to change that, in nanoseconds since 1970.
static CHANGES_AT: AtomicU64 = AtomicU64::new(NEVER);
/// How many bytes of the file of requests have been followed.
static FOLLOWED_BYTES: AtomicU64 = AtomicU64::new(0);
/// When the program itself last asked for a pause or its end.
static ASKED_AT: AtomicU64 = AtomicU64::new(0);

/// Stops recording in every thread of this process. Pauses do not nest.
pub fn pause() {
    request(true);
}

/// Ends a pause, whatever began it.
pub fn resume() {
    request(false);
}

#[inline(always)]
pub fn is_paused() -> bool {
    IS_PAUSED.load(SeqCst)
}

/// For whoever samples now and then, and must not lose what came just before a pause.
#[derive(Default)]
pub(crate) struct PauseWatch(u64);

impl PauseWatch {
    /// Whether recording was on at some time since this was last asked.
    pub fn has_recorded(&mut self) -> bool {
        let (is_paused, changes) = (is_paused(), CHANGES.load(SeqCst));
        std::mem::replace(&mut self.0, changes) != changes || !is_paused
    }
}

fn request(is_paused: bool) {
    crate::prepare();
    guarded(|| {
        follow_the_clock();
        ASKED_AT.store(now(), SeqCst);
        set(is_paused, now());
        Session::existing()?.control.take_change().map(|note| record_note(&note))
    });
}

fn now() -> u64 {
    nanos(SystemTime::now())
}

fn nanos(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

fn after(time: u64, span: Option<Duration>) -> u64 {
    span.map_or(NEVER, |span| time.saturating_add(span.as_nanos() as u64))
}

fn set(is_paused: bool, at: u64) {
    if IS_PAUSED.swap(is_paused, SeqCst) != is_paused {
        CHANGES.fetch_add(1, SeqCst);
        CHANGES_AT.store(after(at, settings().duration.filter(|_| !is_paused)), SeqCst);
    }
}

fn follow_the_clock() {
    let take_if_due = |at| (at != NEVER && at <= now()).then_some(NEVER);
    while let Ok(at) = CHANGES_AT.fetch_update(SeqCst, SeqCst, take_if_due) {
        set(!is_paused(), at);
    }
}

/// As the library is loaded.
pub(crate) fn read_settings() {
    let (delay, duration) = (settings().delay, settings().duration);
    IS_PAUSED.store(settings().start_paused || delay.is_some(), SeqCst);
    if let Some(span) = if is_paused() { delay } else { duration } {
        // Children inherit the start, so that all record the same stretch.
        let inherited = std::env::var(START_VARIABLE).ok().and_then(|text| text.parse().ok());
        let start = inherited.unwrap_or_else(now);
        if inherited.is_none() {
            process::set_variable(START_VARIABLE, start.to_string().as_ref());
        }
        CHANGES_AT.store(after(start, Some(span)), SeqCst);
    }
}

#[derive(Default)]
pub(crate) struct Control {
    gates: Gates,
    /// Whether the trace has been told of a pause that still lasts. Its holder sets the gates.
    is_noted_as_paused: Lock<bool>,
    trace_file: OnceLock<PathBuf>,
    /// The process's age when requests were last looked for.
    looked_at: Lock<Duration>,
}

impl Control {
    /// As the trace's file is made. A request may be older than the process, and than the
    /// program's own, and its duration may be over.
    pub fn begin(&self, trace_file: &Path) {
        self.trace_file.get_or_init(|| trace_file.to_owned());
        follow_the_clock();
        let written =
            trace_file.with_file_name(REQUESTS_FILE).metadata().and_then(|it| it.modified());
        if let Ok(at) = written.map(|at| nanos(at).min(now())) {
            self.follow_requests(false, Some(at).filter(|&at| at >= ASKED_AT.load(SeqCst)));
            follow_the_clock();
        }
    }

    /// For a call that found its gate unset.
    pub fn set_gates(&self) {
        follow_the_clock();
        if let Some(note) = self.change(true) {
            record_note(&note);
        }
    }

    /// Makes a pause or its end take effect, and gives the note that the trace then needs.
    pub fn take_change(&self) -> Option<Note> {
        self.change(false)
    }

    fn change(&self, are_gates_unset: bool) -> Option<Note> {
        let mut noted = self.is_noted_as_paused.lock();
        let (is_paused, at) = (is_paused(), clock::now());
        let has_changed = std::mem::replace(&mut *noted, is_paused) != is_paused;
        if has_changed || are_gates_unset {
            self.gates.set(is_paused);
        }
        has_changed.then_some(Note::Pause { at, is_paused })
    }

    /// For the flusher, which may wait on the disk. Returns how soon to be called again.
    pub fn watch(&self, age: Duration, is_local: bool) -> Duration {
        let period = if is_local { LOCAL_PERIOD } else { REMOTE_PERIOD };
        follow_the_clock();
        if let Some(mut looked_at) = self.looked_at.try_lock().filter(|at| age >= **at + period) {
            *looked_at = age;
            self.follow_requests(!is_local, Some(now()));
        }
        period.min(Duration::from_nanos(CHANGES_AT.load(SeqCst).saturating_sub(now())))
    }

    /// With no time at which they were made, they are passed over.
    fn follow_requests(&self, asks_server: bool, made_at: Option<u64>) -> Option<()> {
        let own = self.trace_file.get()?;
        let (path, followed) = (own.with_file_name(REQUESTS_FILE), FOLLOWED_BYTES.load(SeqCst));
        // Opening it would take the lowest free descriptor for a moment, so that is rarely done.
        let size = files::size_of_file(&path, asks_server).filter(|&size| size != followed)?;
        let text = std::fs::read_to_string(path).ok()?;
        // One that has shrunk was made anew.
        let mut followed = if size < followed { 0 } else { followed as usize };
        for line in text.get(followed..)?.split_inclusive('\n').filter(|it| it.ends_with('\n')) {
            followed += line.len();
            let asks = |&is_paused: &bool| {
                [None, Some(&**own)].iter().any(|&file| line == capture::request(is_paused, file))
            };
            if let Some((is_paused, at)) = [true, false].into_iter().find(asks).zip(made_at) {
                set(is_paused, at);
            }
        }
        FOLLOWED_BYTES.store(followed as u64, SeqCst);
        Some(())
    }
}
