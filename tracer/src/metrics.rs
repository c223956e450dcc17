//! Hardware metrics and sysman, if the user asks for them. `docs/metrics.md` explains the scheme.
//!
//! Streamers and queries run in the program's process. What could change its drivers' state runs
//! in a helper process: the [`survey`] that finds whether metrics can work, and all of [`sysman`].

pub(crate) mod groups;
mod sampler;
mod streams;
mod survey;
mod sysman;

use std::ffi::{CStr, CString, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use xputrace_format::CounterSetId;
use xputrace_format::counters::{CounterSet, HELPER_VARIABLE, LIST_JOB, LOADER, Survey};
use xputrace_format::note::Note;

use crate::guard::{self, guarded};
use crate::level_zero::queries;
use crate::os::helper::{self, Helper};
use crate::os::process;
use crate::recorder::record_note;
use crate::session::Session;
use crate::sync::Lock;
use crate::{Dispatch, Handle, calls, settings};

const ENABLING_VARIABLE: &str = "ZET_ENABLE_METRICS";
/// As [`LIST_JOB`], without counters.
const CHECK_JOB: &str = "check";
const SYSMAN_JOB: &str = "sysman";
/// A driver that takes longer than this to start is taken to hang.
const START_LIMIT: Duration = Duration::from_secs(30);
/// The helper keeps that limit itself, and can then say more.
const ANSWER_LIMIT: Duration = START_LIMIT.saturating_add(Duration::from_secs(5));

#[derive(Default)]
pub(crate) struct Metrics {
    /// `None` within if metrics cannot work.
    survey: OnceLock<Option<Survey>>,
    /// The calls that are initialising drivers under our variable.
    enabling: Lock<u32>,
    sets: AtomicU32,
    sampler: sampler::Sampler,
}

/// Says on stderr, and in the trace, why counters are missing.
pub(crate) fn complain(text: &str) {
    process::say(format_args!("{text}"));
    crate::note_problem(text);
}

/// As [`complain`], with what the survey found in the way of metrics.
pub(crate) fn complain_of_driver(text: &str) {
    let survey = Session::existing().and_then(|session| session.metrics.survey.get()?.as_ref());
    complain(&survey.map_or(text.to_owned(), |survey| survey.explain(text)));
}

/// Gives the set its id, and notes it.
pub(crate) fn add_set(set: CounterSet) -> Option<CounterSetId> {
    let id = CounterSetId(Session::existing()?.metrics.sets.fetch_add(1, Relaxed));
    record_note(&Note::Counters(CounterSet { id, ..set }));
    Some(id)
}

/// For the program's loader, or the driver that it uses as one, or else the system's loader.
fn start_helper(job: &str) -> io::Result<Helper> {
    let exporting = |name| helper::module_path(|it| !it.is_ours() && it.function(name).is_some());
    let mut job = OsString::from(format!("{job}:"));
    job.push(exporting(c"zeLoaderInit").or_else(|| exporting(c"zeInit")).unwrap_or(LOADER.into()));
    Helper::start(&job)
}

/// Before a call with which a program begins to use an API.
pub(crate) fn starting() {
    if settings().sysman {
        guarded(|| Session::recording().map(|session| session.metrics.sampler.start_sysman()));
    }
}

/// While one lives, drivers that start have metrics. Children do not inherit the variable.
pub(crate) struct Enabling(&'static Metrics);

/// Before a call that initialises Level Zero's drivers.
pub(crate) fn initializing(next: &'static Dispatch) -> Option<Enabling> {
    starting();
    let metrics = &settings().wants_metrics().then(Session::recording)??.metrics;
    guarded(|| {
        let check = || {
            let checked = survey::check(next);
            checked.inspect_err(|why| complain(&format!("tracing without metrics: {why}"))).ok()
        };
        metrics.survey.get_or_init(check).as_ref()?;
        let mut enabling = metrics.enabling.lock();
        let is_programs = *enabling == 0 && std::env::var_os(ENABLING_VARIABLE).is_some();
        if settings().metrics_per_kernel {
            queries::switch_on(is_programs);
        }
        if is_programs {
            return None;
        } else if *enabling == 0 {
            process::set_variable(ENABLING_VARIABLE, "1".as_ref());
        }
        *enabling += 1;
        Some(Enabling(metrics))
    })?
}

impl Drop for Enabling {
    fn drop(&mut self) {
        let mut enabling = self.0.enabling.lock();
        *enabling -= 1;
        if *enabling == 0 {
            guarded(|| process::remove_variable(ENABLING_VARIABLE));
        }
    }
}

fn streaming() -> Option<&'static Metrics> {
    let metrics = &Session::existing()?.metrics;
    metrics.survey.get()?.as_ref().filter(|_| !settings().metrics_per_kernel).map(|_| metrics)
}

/// The program has made a queue or an immediate list on the device.
pub(crate) fn device_used(next: &'static Dispatch, device: Handle) {
    streaming().map(|metrics| guarded(|| metrics.sampler.start_stream(next, device)));
}

/// The program is about to activate or use metric groups of its own, and gets the hardware.
pub(crate) fn give_way() {
    streaming().map(|metrics| guarded(|| metrics.sampler.end_streams()));
    queries::give_way();
}

pub(crate) const GAVE_WAY: &str =
    "metrics end early, because the program uses metric groups itself";

/// To be called as the library is loaded. In a helper process it does the job, and never returns.
/// `open` loads a Level Zero loader.
pub fn help_if_asked(open: fn(&CStr) -> Option<&'static Dispatch>) {
    let Some(request) = std::env::var_os(HELPER_VARIABLE) else {
        return;
    };
    guard::record_nothing();
    // The helper's loader may open this library again, as its layer.
    if request.is_empty() {
        return;
    }
    process::set_variable(HELPER_VARIABLE, "".as_ref());
    guarded(|| {
        let (job, path) =
            request.as_bytes().split_at(request.as_bytes().iter().position(|&it| it == b':')?);
        let path = CString::new(&path[1..]).ok()?;
        let mut answers = helper::become_helper().ok()?;
        let load = || {
            // Looking one function up has all the others found.
            let has_api = |next: &&Dispatch| {
                calls::function_named(c"zeInit").and_then(|id| next.function(id)).is_some()
            };
            let path_text = path.to_string_lossy();
            open(&path).filter(has_api).ok_or_else(|| {
                format!("{path_text} cannot be loaded; install Level Zero (libze1) and its driver")
            })
        };
        match str::from_utf8(job).ok()? {
            SYSMAN_JOB => sysman::serve(load, &mut answers).ok(),
            job => answer(&mut answers, &survey::take(&load, job == LIST_JOB)).ok(),
        }
    });
    helper::end()
}

fn answer(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    out.write_all(&line)
}
