//! The program's own ranges and marks, whether they come from `xputrace.h` or from ITT.

mod interned;

use std::cell::Cell;
use std::collections::hash_map::Entry::Vacant;
use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

pub use interned::Interned;
use rustc_hash::FxHashMap;
use xputrace_format::note::Note;
use xputrace_format::ranges::RangeName;
use xputrace_format::record::Tag;
use xputrace_format::{HostTicks, RangeNameId, ThreadId};

use crate::guard::{guarded, guarded_quickly};
use crate::os::clock;
use crate::recorder::{self, append, own_writer};
use crate::ring::Writer;
use crate::session::Session;
use crate::sync::Lock;

const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 200;
const MAX_OVERLAPPED: usize = 1 << 16;
pub const TOO_MANY_NAMES: &std::ffi::CStr = c"(too many names)";

/// Each with the session whose trace has its definition.
static NAMES: Interned<AtomicPtr<Session>, { 1 << 17 }> = Interned::new();

/// A source of ranges. An end is for the innermost range of its own domain.
#[derive(Clone, Copy)]
pub struct Domain<'a> {
    pub id: u32,
    pub name: &'a [u8],
}

impl Domain<'_> {
    pub const HEADER: Self = Self { id: 0, name: b"" };
}

/// Tells the overlapped ranges of a domain apart: what kind of range, and its id.
pub type Key = (u32, [u64; 3]);

/// As much of a name as is kept.
///
/// # Safety
/// It is null or a C string, which outlives the result.
#[inline]
pub unsafe fn text<'a>(name: *const c_char) -> &'a [u8] {
    if name.is_null() {
        return b"(unnamed)";
    }
    // SAFETY: the caller vouches for it.
    unsafe { text_within(name, MAX_NAME_BYTES) }
}

/// # Safety
/// It is a C string or has that many bytes, and outlives the result.
#[inline]
pub unsafe fn text_within<'a>(name: *const c_char, bytes: usize) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    unsafe {
        std::slice::from_raw_parts(name.cast(), libc::strnlen(name, bytes.min(MAX_NAME_BYTES)))
    }
}

#[derive(Clone, Copy)]
struct Open {
    /// Zero if its begin was not recorded.
    start: u64,
    name: u32,
    domain: u32,
}

/// The ranges that a thread has open, outermost first. All zero, it is empty.
#[repr(C)]
pub(crate) struct Nest {
    depth: Cell<usize>,
    open: [Cell<Open>; MAX_DEPTH],
}

impl Nest {
    pub fn clear(&self) {
        self.depth.set(0);
    }

    #[inline]
    fn push(&self, open: Open) {
        if self.depth.get() >= MAX_DEPTH {
            self.remove(0);
            Session::existing()
                .inspect(|session| session.ranges.has_forgotten.store(true, Relaxed));
        }
        self.open[self.depth.get() % MAX_DEPTH].set(open);
        self.depth.set(self.depth.get() + 1);
    }

    #[inline]
    fn remove(&self, at: usize) {
        let later = self.open.get(at..self.depth.get()).unwrap_or_default();
        later.windows(2).for_each(|pair| pair[0].set(pair[1].get()));
        self.depth.set(self.depth.get().saturating_sub(1));
    }
}

pub(crate) struct Ranges {
    overlapped: Lock<FxHashMap<(u32, Key), (Open, ThreadId)>>,
    since: HostTicks,
    has_forgotten: AtomicBool,
    has_dropped: AtomicBool,
}

impl Ranges {
    pub fn new() -> Self {
        let (overlapped, has_forgotten, has_dropped) = Default::default();
        Self { overlapped, since: clock::now(), has_forgotten, has_dropped }
    }

    pub fn problems(&self) -> [(bool, &'static str); 2] {
        [
            (
                self.has_forgotten.load(Relaxed),
                "too many ranges were open at once, and some are shown as if they never ended",
            ),
            (
                self.has_dropped.load(Relaxed),
                "some ranges are missing, since the disk took no more",
            ),
        ]
    }
}

#[inline]
fn room() -> Option<&'static Writer> {
    let writer = recorder::room_for_uncounted();
    if writer.is_none() {
        Session::existing().inspect(|session| session.ranges.has_dropped.store(true, Relaxed));
    }
    writer
}

/// A writer with room, and the id of a name that the trace knows. `None` while paused.
#[inline]
fn prepare(domain: Domain, name: &[u8]) -> Option<(&'static Writer, u32)> {
    static TOO_MANY_DEFINED_IN: AtomicPtr<Session> = AtomicPtr::new(std::ptr::null_mut());
    let session = recorder::is_recording().then(Session::recording)??;
    let session = std::ptr::from_ref(session).cast_mut();
    let entry = NAMES.get(domain.id, name, |_| AtomicPtr::default());
    let (id, defined_in) = entry.map_or((0, &TOO_MANY_DEFINED_IN), |it| (it.id, &it.value));
    if defined_in.load(Relaxed) != session {
        let texts = entry.map_or([b"", TOO_MANY_NAMES.to_bytes()], |_| [domain.name, name]);
        define(id, texts)?;
        defined_in.store(session, Relaxed);
    }
    Some((room()?, id))
}

#[cold]
fn define(id: u32, texts: [&[u8]; 2]) -> Option<()> {
    let writer = room()?;
    guarded(|| {
        let [domain, name] = texts.map(|text| String::from_utf8_lossy(text).into_owned());
        let note = Note::RangeName(RangeName { id: RangeNameId(id), domain, name });
        recorder::append_note(writer, &note);
    })
}

/// `thread` is zero for a range that nests.
#[inline]
fn record_begin(domain: Domain, (writer, name): (&Writer, u32), start: u64, thread: u32) -> Open {
    append(writer, Tag::RangeBegin, name, &[start, thread.into()]);
    Open { start, name, domain: domain.id }
}

/// A range whose begin was recorded gets its end also during a pause.
#[inline]
fn record_end(open: Open, end: u64, thread: u32) {
    if let Some(writer) = room() {
        append(writer, Tag::RangeEnd, open.name, &[open.start, end, thread.into()]);
    }
}

/// Never at its start, which would make it a mark.
#[inline]
fn end_of(open: Open) -> u64 {
    clock::now().0.max(open.start + 1)
}

#[inline]
pub fn begin(domain: Domain, name: &[u8]) {
    match prepare(domain, name) {
        Some(ready) => ready.0.nest.push(record_begin(domain, ready, clock::now().0, 0)),
        None => begin_unrecorded(domain),
    }
}

/// Keeps the next [`end`] from ending the range around this one.
pub fn begin_unrecorded(domain: Domain) {
    // A thread with no ring has no range around this one.
    if let Some(writer) = own_writer().filter(|writer| writer.ring().is_some()) {
        writer.nest.push(Open { start: 0, name: 0, domain: domain.id });
    }
}

#[inline]
pub fn end(domain: u32) {
    let Some(Writer { nest, .. }) = own_writer() else { return };
    let all = nest.open.get(..nest.depth.get()).unwrap_or_default();
    let Some(at) = all.iter().rposition(|open| open.get().domain == domain) else { return };
    let open = all[at].get();
    nest.remove(at);
    if open.start != 0 {
        let is_innermost = at + 1 == all.len();
        record_end(open, end_of(open), if is_innermost { 0 } else { recorder::thread().0 });
    }
}

/// Begins an overlapped range, unless one with that key is open.
pub fn start(domain: Domain, key: Key, name: &[u8]) {
    guarded_quickly(|| {
        let ready = prepare(domain, name)?;
        let (ranges, thread) = (&Session::existing()?.ranges, recorder::thread());
        let mut overlapped = ranges.overlapped.lock();
        let has_room = overlapped.len() < MAX_OVERLAPPED;
        if let Vacant(place) = overlapped.entry((domain.id, key)) {
            let open = record_begin(domain, ready, clock::now().0, thread.0);
            match has_room {
                true => drop(place.insert((open, thread))),
                false => ranges.has_forgotten.store(true, Relaxed),
            }
        }
        Some(())
    });
}

fn take(domain: u32, key: Key) -> Option<(Open, ThreadId)> {
    guarded_quickly(|| Session::existing()?.ranges.overlapped.lock().remove(&(domain, key)))?
}

pub fn stop(domain: u32, key: Key) {
    take(domain, key).inspect(|(open, thread)| record_end(*open, end_of(*open), thread.0));
}

/// For an overlapped range that turns out to have no end, and so to be a mark.
pub fn make_mark(domain: u32, key: Key) {
    take(domain, key).inspect(|(open, thread)| record_end(*open, open.start, thread.0));
}

pub fn mark(domain: Domain, name: &[u8]) {
    if let Some((writer, name)) = prepare(domain, name) {
        append(writer, Tag::RangeBegin, name, &[clock::now().0]);
    }
}

/// A time for [`submit`].
pub fn now() -> u64 {
    // The clock is chosen as the session starts.
    Session::recording().map_or(0, |_| clock::now().0)
}

/// Records a range that is over. Times that cannot have come from [`now`] are refused.
pub fn submit(domain: Domain, name: &[u8], start: u64, end: u64) {
    let is_credible = |session: &Session| session.ranges.since.0 <= start && start < end;
    if Session::existing().is_some_and(is_credible)
        && end <= now()
        && let Some(ready) = prepare(domain, name)
    {
        let thread = recorder::thread().0;
        record_end(record_begin(domain, ready, start, thread), end, thread);
    }
}

thread_local!(static THREAD_NAME: Cell<&'static [u8]> = const { Cell::new(b"") });

/// Names this thread in the trace only. A thread that records nothing takes no ring for it.
pub fn name_thread(name: &'static [u8]) {
    THREAD_NAME.set(name);
    if own_writer().and_then(Writer::ring).is_some() {
        guarded(|| {
            recorder::record_note(&Note::Thread { id: recorder::thread(), name: thread_name() })
        });
    }
}

pub(crate) fn thread_name() -> String {
    match THREAD_NAME.get() {
        [] => crate::os::threads::name(),
        given => String::from_utf8_lossy(given).into_owned(),
    }
}
