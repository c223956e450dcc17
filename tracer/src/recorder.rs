//! Puts records in the current thread's ring. This is the hot path.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use xputrace_format::note::Note;
use xputrace_format::record::{Header, MAX_RECORD_WORDS, Tag};
use xputrace_format::ring::CAPACITY_WORDS;
use xputrace_format::words::{Count, word_of};
use xputrace_format::{DeviceRecord, HostTicks, Moment, ThreadId};

use crate::capture::{Capture, Compact};
use crate::control::gate::Gate;
use crate::guard::guarded;
use crate::os::{clock, memory, threads};
use crate::ring::{Ring, Writer};
use crate::session::Session;

/// A thread wakes the flusher each time it has written this much.
const WAKE_WORDS: u64 = CAPACITY_WORDS as u64 / 4;

const MAX_AWAITED: usize = 16;

thread_local!(static THREAD: Cell<ThreadId> = const { Cell::new(ThreadId(0)) });

/// The writer of the ring that this thread owns.
#[inline(always)]
pub(crate) fn own_writer() -> Option<&'static Writer> {
    // SAFETY: the word is zero, or has been set by `set_own_writer`.
    unsafe { (threads::own_word() as *const Writer).as_ref() }
}

fn set_own_writer(writer: Option<&'static Writer>) {
    threads::set_own_word(writer.map_or(0, |writer| std::ptr::from_ref(writer) as usize));
}

/// What to count if a record has to be dropped: an index into [`Ring::lost`].
#[derive(Clone, Copy)]
enum Counted {
    AsCall = 0,
    AsDeviceRecord = 1,
    /// An exit: the reader counts the call that it finds still open.
    Already,
}

/// A call whose entry has been recorded, dropped or left out.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    writer: Option<&'static Writer>,
    /// Zero if it is left out, and no hook asks for it.
    start: HostTicks,
    /// The work that it submits is left out too.
    pub is_paused: bool,
}

/// An exit record that is being written.
struct Exit {
    writer: &'static Writer,
    record: *mut u64,
    capture: Capture,
}

impl Exit {
    #[inline(always)]
    fn begin(writer: &'static Writer, end: HostTicks, status: u32) -> Option<Self> {
        let writer = with_room(Some(writer), Counted::Already)?;
        let record = writer.next_record();
        // SAFETY: the writer has room for the longest record, which `Capture` stays within.
        unsafe {
            record.add(1).write(end.0);
            Some(Self { writer, record, capture: Capture::new(record, 2, status == 0) })
        }
    }

    #[inline(always)]
    fn publish(&self, function: u32, tag: Tag, status: u32) {
        let words = self.capture.words();
        // SAFETY: as in `begin`, and these words have been written.
        unsafe {
            self.record.write(Header::new(tag, words, status).marked(function).word());
            self.writer.publish(words);
        }
    }
}

impl Call {
    #[inline(always)]
    pub fn enter<const N: usize>(function: u32, arguments: [u64; N]) -> Self {
        Self::enter_by(Gate::of(function), function, arguments, false)
    }

    /// The entry is in the ring before the driver is called, so a crash or hang shows it.
    #[inline(always)]
    pub fn enter_by<const N: usize>(
        gate: Gate,
        function: u32,
        arguments: [u64; N],
        needs_time: bool,
    ) -> Self {
        if gate == Gate::OPEN
            && let Some(writer) = own_writer().filter(|writer| writer.has_room())
        {
            // SAFETY: the writer has room.
            return unsafe { Self::begin(writer, clock::cycles(), function, &arguments) };
        }
        rarely();
        if gate.is_shut() && !needs_time {
            return Self { writer: None, start: HostTicks(0), is_paused: gate == Gate::PAUSED };
        }
        // Both are copied, so that the path above keeps them in registers.
        let Self { writer, start, is_paused } = Self::enter_slowly(function, &{ arguments });
        Self { writer, start, is_paused }
    }

    #[cold]
    #[inline(never)]
    fn enter_slowly(function: u32, arguments: &[u64]) -> Self {
        let gate = pass_slowly(function);
        let is_paused = gate == Gate::PAUSED || gate == Gate::UNSET && crate::is_paused();
        // The stack is walked first, so that the call's time does not include that.
        let stack = (gate == Gate::OPEN_WITH_STACK).then(crate::call_stacks::capture).flatten();
        let is_wanted = !is_paused && !gate.is_shut();
        let Some(writer) = is_wanted.then(|| with_room(own_writer(), Counted::AsCall)).flatten()
        else {
            return Self { writer: None, start: clock::now(), is_paused };
        };
        // SAFETY: the writer has room.
        let call = unsafe { Self::begin(writer, clock::now(), function, arguments) };
        if let Some((stack, writer)) = stack.and_then(|stack| Some((stack, room_for_uncounted()?)))
        {
            append(writer, Tag::Stack, stack.0, &[]);
        }
        call
    }

    /// # Safety
    /// The writer must have room.
    #[inline(always)]
    unsafe fn begin(
        writer: &'static Writer,
        start: HostTicks,
        function: u32,
        arguments: &[u64],
    ) -> Self {
        let (record, words) = (writer.next_record(), arguments.len() + 2);
        // SAFETY: the caller vouches for the room.
        unsafe {
            record.write(Header::new(Tag::Enter, words, function).word());
            record.add(1).write(start.0);
            record.add(2).copy_from_nonoverlapping(arguments.as_ptr(), arguments.len());
            writer.publish(words);
        }
        Self { writer: Some(writer), start, is_paused: false }
    }

    /// Records the end, and whatever `contents` stores. Returns how many ticks the call took.
    #[inline(always)]
    pub fn exit(
        self,
        function: u32,
        tag: Tag,
        status: u32,
        contents: impl FnOnce(&mut Capture),
    ) -> u64 {
        let Some(writer) = self.writer else {
            rarely();
            return if self.start.0 == 0 { 0 } else { clock::now().0.saturating_sub(self.start.0) };
        };
        let end = clock::now();
        if let Some(mut exit) = Exit::begin(writer, end, status) {
            contents(&mut exit.capture);
            exit.publish(function, tag, status);
        }
        end.0.saturating_sub(self.start.0)
    }

    /// As [`enter_by`](Self::enter_by), in a third of the code and a few nanoseconds more.
    #[inline(never)]
    pub fn enter_compactly<const N: usize>(
        function: u32,
        arguments: [u64; N],
        needs_time: bool,
    ) -> Self {
        Self::enter_by(Gate::of(function), function, arguments, needs_time)
    }

    /// As [`exit`](Self::exit), likewise.
    #[inline(always)]
    pub fn exit_compactly(
        self,
        function: u32,
        tag: Tag,
        status: u32,
        contents: impl FnOnce(&mut Compact),
    ) -> u64 {
        #[inline(never)]
        fn begin(call: &Call, status: u32) -> (Option<Exit>, u64) {
            let end = if call.start.0 == 0 { call.start } else { clock::now() };
            let exit = call.writer.and_then(|writer| Exit::begin(writer, end, status));
            (exit, end.0.saturating_sub(call.start.0))
        }
        #[inline(never)]
        fn publish(exit: &Exit, function: u32, tag: Tag, status: u32) {
            exit.publish(function, tag, status);
        }
        let (mut exit, ticks) = begin(&self, status);
        if let Some(exit) = &mut exit {
            contents(&mut Compact(&mut exit.capture));
            publish(exit, function, tag, status);
        }
        ticks
    }

    /// Records the handles that a wait is for, which a hang would otherwise hide.
    pub fn awaits(self, list: u64, count: u64) {
        let mut body = [0; 1 + MAX_AWAITED];
        let stored = count.min(MAX_AWAITED as u64) as usize;
        body[0] = Count::of(stored, count).word();
        // A ring that has no room is left to the exit.
        if let Some(writer) = self.writer.filter(|writer| writer.has_room())
            && memory::read_checked(
                list as usize,
                bytemuck::cast_slice_mut(&mut body[1..1 + stored]),
            )
        {
            append(writer, Tag::Awaited, 0, &body[..=stored]);
        }
    }

    #[inline]
    pub fn moment(self) -> Moment {
        Moment { thread: THREAD.get(), at: self.start }
    }
}

/// Gives the function's gate once it is set, and this thread has an id and a flusher.
#[cold]
fn pass_slowly(function: u32) -> Gate {
    if Gate::of(function) == Gate::UNSET || own_writer().and_then(Writer::ring).is_none() {
        room_for_uncounted();
        guarded(|| Session::existing().map(|session| session.control.set_gates()));
    }
    Gate::of(function)
}

/// Has the compiler keep the branch that calls it out of the hot path.
#[cold]
#[inline]
pub(crate) fn rarely() {}

#[inline(never)]
pub(crate) fn record_device(record: &DeviceRecord) {
    record_device_inline(record);
}

/// For loops over a list's commands: the record then goes from registers to the ring.
#[inline(always)]
pub(crate) fn record_device_inline(record: &DeviceRecord) {
    if crate::checksums::are_on() {
        crate::checksums::observe(*record);
    }
    if let Some(writer) = with_room(own_writer(), Counted::AsDeviceRecord) {
        let (start, mut words) = (writer.next_record(), 1);
        // SAFETY: the writer has room, and a row is a few dozen words at most.
        unsafe {
            let kind = record.write_row(|part| {
                start.add(words).copy_from_nonoverlapping(part.as_ptr(), part.len());
                words += part.len();
            });
            start.write(Header::new(Tag::Device, words, kind).word());
            writer.publish(words);
        }
    }
}

/// For what has no function. Like a call, it starts the thread that can end a pause.
#[inline]
pub(crate) fn is_recording() -> bool {
    if Gate::of(u32::MAX) == Gate::UNSET {
        pass_slowly(u32::MAX);
    }
    !crate::is_paused()
}

/// For a record that is neither a call nor device work.
#[inline(always)]
pub(crate) fn room_for_uncounted() -> Option<&'static Writer> {
    with_room(own_writer(), Counted::Already)
}

/// Valid once the thread has a ring.
pub(crate) fn thread() -> ThreadId {
    THREAD.get()
}

pub(crate) fn record_counters(row: &xputrace_format::counters::Row) {
    if let Some(writer) = with_room(own_writer(), Counted::AsDeviceRecord) {
        let (kind, words) = row.to_words();
        append(writer, Tag::Device, kind, &words);
    }
}

pub(crate) fn record_note(note: &Note) {
    if let Some(writer) = with_room(own_writer(), Counted::AsDeviceRecord) {
        append_note(writer, note);
    }
}

pub(crate) fn append_note(writer: &Writer, note: &Note) {
    let json = note.to_json();
    append(writer, Tag::Note, json.len() as u32, &json.chunks(8).map(word_of).collect::<Vec<_>>());
}

#[inline]
pub(crate) fn append(writer: &Writer, tag: Tag, payload: u32, body: &[u64]) {
    assert!(writer.has_room() && body.len() < MAX_RECORD_WORDS);
    let record = writer.next_record();
    // SAFETY: the assertion shows that the record fits.
    unsafe {
        record.write(Header::new(tag, body.len() + 1, payload).word());
        record.add(1).copy_from_nonoverlapping(body.as_ptr(), body.len());
        writer.publish(body.len() + 1);
    }
}

#[inline(always)]
fn with_room(writer: Option<&'static Writer>, counted: Counted) -> Option<&'static Writer> {
    writer.filter(|writer| writer.has_room()).or_else(|| make_room(counted))
}

/// The slow path: a thread's first record, a flusher to wake, or a full ring.
#[cold]
#[inline(never)]
fn make_room(counted: Counted) -> Option<&'static Writer> {
    let session = Session::recording()?;
    guarded(|| {
        let ring = match own_writer().and_then(Writer::ring) {
            Some(ring) => ring,
            None => attach(session)?,
        };
        let has_room = session.flusher.make_room(session, ring, SLOW_PATH_WORDS);
        let writer = ring.writer;
        let Some(waited_since) = has_room else {
            ring.lost().get(counted as usize).map(|lost| lost.fetch_add(1, Relaxed));
            IS_DROPPING.set(true);
            return None;
        };
        writer.allow(WAKE_WORDS);
        if IS_NEW.replace(false) {
            let id = THREAD.get();
            append(writer, Tag::Thread, id.0, &[clock::now().0]);
            append_note(writer, &Note::Thread { id, name: crate::ranges::thread_name() });
        }
        let lost = ring.lost().map(|lost| lost.load(Relaxed));
        if IS_DROPPING.replace(false) || lost != [0, 0] {
            append(writer, Tag::Loss, 0, &lost);
            ring.lost().iter().for_each(|lost| lost.store(0, Relaxed));
        }
        if let Some(start) = waited_since {
            append(writer, Tag::Stall, 0, &[start.0, clock::now().0]);
        }
        Some(writer)
    })?
}

/// More than the slow path's own records take.
const SLOW_PATH_WORDS: u64 = 256;

thread_local! {
    /// The ring has yet to be told of its new owner.
    static IS_NEW: Cell<bool> = const { Cell::new(false) };
    static IS_DROPPING: Cell<bool> = const { Cell::new(false) };
}

fn attach(session: &'static Session) -> Option<&'static Ring> {
    let ring = session.rings.take(&session.disk)?;
    ring.writer.allow(0);
    ring.writer.nest.clear();
    set_own_writer(Some(ring.writer));
    THREAD.set(threads::id());
    IS_NEW.set(true);
    Some(ring)
}

/// Gives the ring back as the thread ends. A later call from a destructor takes one again.
pub(crate) extern "C" fn detach(_: *mut c_void) {
    guarded(|| Session::existing().map(|session| session.timing.opencl.notice_ended_thread()));
    let ring = own_writer().and_then(Writer::ring);
    set_own_writer(None);
    if let (Some(ring), Some(session)) = (ring, Session::existing()) {
        guarded(|| {
            session.rings.give_back(ring);
            session.flusher.notice_ended_thread(session);
        });
    }
}

/// Sends this thread's next record down the slow path.
pub(crate) fn interrupt_this_thread() {
    own_writer().inspect(|writer| writer.allow(0));
}
