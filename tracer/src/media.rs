//! oneVPL and Media SDK: follows each asynchronous operation to the wait that sees it end.
//! These APIs have no device timestamps, so the host's times are all that there is.
//!
//! Hooks run after a call that did its work, and so rely on its pointers as the runtime did.

mod pending;
mod surfaces;

use std::collections::BTreeMap;

pub(crate) use xputrace_format::media::Kind;
use xputrace_format::media::{End, Frames, Operation, Outcome, Stream, status};
use xputrace_format::settings::Api;
use xputrace_format::{DeviceRecord, HostTicks, Moment};

use crate::calls::Context;
use crate::guard::guarded;
use crate::recorder::record_device;
use crate::session::Session;
use crate::sync::Lock;
use crate::{Dispatch, Handle};
use pending::{Chain, Key, Pending};
pub(crate) use surfaces::{map_waits, word};

#[derive(Default)]
pub(crate) struct Media {
    state: Lock<State>,
    interfaces: surfaces::Interfaces,
}

#[derive(Default)]
struct State {
    sessions: BTreeMap<usize, MediaSession>,
    session_count: u32,
    operation_count: u64,
    pending: Pending,
}

pub(crate) struct MediaSession {
    number: u32,
    /// The number of the session that it has joined, or its own. Sync points are unique in that.
    scheduler: u32,
    configured: BTreeMap<Kind, Frames>,
}

impl State {
    fn session(&mut self, handle: Handle) -> &mut MediaSession {
        self.sessions.entry(handle.0).or_insert_with(|| {
            self.session_count += 1;
            let number = self.session_count;
            MediaSession { number, scheduler: number, configured: BTreeMap::new() }
        })
    }
}

fn with_state<T>(work: impl FnOnce(&mut State) -> T) -> Option<T> {
    guarded(|| Some(work(&mut Session::recording()?.media.state.lock())))?
}

/// # Safety
/// `parameters` is null or an `mfxVideoParam`.
pub(crate) unsafe fn configured(session: Handle, kind: Kind, parameters: u64) {
    // SAFETY: the caller vouches for it.
    let frames = unsafe { surfaces::frames_of_codec(parameters) }.unwrap_or_default();
    with_state(|state| state.session(session).configured.insert(kind, frames));
}

/// A session that leaves its parent joins itself.
pub(crate) fn joined(parent: Handle, child: Handle) {
    with_state(|state| state.session(child).scheduler = state.session(parent).number);
}

/// Before the call, since another thread may get the handle as soon as it is free.
pub(crate) fn closing(session: Handle) -> Option<MediaSession> {
    with_state(|state| state.sessions.remove(&session.0))?
}

pub(crate) fn closed(session: Handle, closing: Option<MediaSession>, is_closed: bool) {
    let Some(known) = closing else { return };
    with_state(|state| match is_closed {
        true => state.pending.abandon(known.number),
        false => _ = state.sessions.insert(session.0, known),
    });
}

/// The runtime has given the program an empty surface.
///
/// # Safety
/// `surface` is null, or one that the runtime made.
pub(crate) unsafe fn handed_out(next: &'static Dispatch, surface: u64) {
    with_state(|state| state.pending.forget(Key::Surface(surface)));
    // SAFETY: the caller vouches for it.
    unsafe { surfaces::watch(next, surface) };
}

/// Surfaces are addresses, and zero where there is none.
pub(crate) struct Submission {
    pub kind: Kind,
    pub input: u64,
    pub output: u64,
    /// The runtime made `output`, so it has an interface.
    pub is_runtimes: bool,
}

impl Submission {
    pub fn of(kind: Kind) -> Self {
        Self { kind, input: 0, output: 0, is_runtimes: false }
    }

    /// A call that gives no sync point has only taken its input in.
    ///
    /// # Safety
    /// The surfaces are real, and `place` is null or holds a sync point.
    pub unsafe fn with_sync_point(self, context: Context, session: Handle, place: u64) {
        // SAFETY: the caller vouches for both.
        unsafe {
            if let sync_point @ 1.. = word(place) {
                self.record(context, session, Some(sync_point));
            }
        }
    }

    unsafe fn record(self, context: Context, session: Handle, sync_point: Option<u64>) {
        // SAFETY: the caller vouches for the surface.
        let made = unsafe {
            if self.is_runtimes {
                surfaces::watch(context.next, self.output);
            }
            surfaces::frames_of_surface(self.output)
        };
        let is_wanted = !context.call.is_paused && crate::settings().admits_api(Api::Media);
        let operation = with_state(|state| {
            let session = state.session(session);
            let configured = session.configured.get(&self.kind).copied().unwrap_or_default();
            let frames = Frames { codec: configured.codec, ..made.unwrap_or(configured) };
            let stream = Stream { session: session.number, kind: self.kind, frames };
            let keys = [
                sync_point.map(|sync_point| Key::SyncPoint(session.scheduler, sync_point)),
                made.map(|_| Key::Surface(self.output)),
            ];
            // One that is left out has no call. It is followed all the same, as a link in a chain.
            let submitted_by = if is_wanted { context.call.moment() } else { Moment::default() };
            let sequence = state.operation_count;
            let operation = Operation { stream, sequence, submitted_by, end: None };
            state.operation_count += 1;
            state.pending.add(operation, keys, Key::Surface(self.input));
            operation
        });
        operation
            .filter(|_| is_wanted)
            .inspect(|&operation| record_device(&DeviceRecord::Media(operation)));
    }
}

/// An operation that has no sync point, and is waited for through its surface.
///
/// # Safety
/// `output` is null, or a surface that the runtime made.
pub(crate) unsafe fn made(context: Context, session: Handle, kind: Kind, input: u64, output: u64) {
    if output != 0 {
        // SAFETY: the caller vouches for it.
        unsafe {
            Submission { kind, input, output, is_runtimes: true }.record(context, session, None)
        };
    }
}

/// # Safety
/// `array` is null or an `mfxSurfaceArray`.
pub(crate) unsafe fn made_channels(context: Context, session: Handle, array: u64) {
    // SAFETY: the caller vouches for the array, and the runtime for what is in it.
    unsafe {
        for output in surfaces::in_array(array) {
            made(context, session, Kind::DecodeVpp, 0, output);
        }
    }
}

/// This and the next are for before the wait: once that is over, the key may be another's.
pub(crate) fn of_sync_point(session: Handle, sync_point: Handle) -> Option<Chain> {
    with_state(|state| {
        let scheduler = state.sessions.get(&session.0)?.scheduler;
        state.pending.get(Key::SyncPoint(scheduler, sync_point.0 as u64))
    })?
}

pub(crate) fn of_surface(surface: u64) -> Option<Chain> {
    with_state(|state| state.pending.get(Key::Surface(surface)))?
}

pub(crate) fn waited(context: Context, awaited: Option<Chain>, result: i32, ticks: u64) {
    use status::*;
    let outcomes: &[Outcome] = match result {
        // The operation goes on, or the call was refused.
        IN_EXECUTION | DEVICE_BUSY | PARTIAL_OUTPUT => return,
        NULL_PTR | INVALID_HANDLE | NOT_INITIALIZED => return,
        0.. => &[Outcome::Awaited, Outcome::Chained],
        _ => &[Outcome::Failed],
    };
    let Some(chain) = awaited else { return };
    let seen_by = context.call.moment();
    let at = HostTicks(seen_by.at.0 + ticks);
    guarded(|| {
        for (place, link) in chain.iter().enumerate().rev() {
            if let Some(&outcome) = outcomes.get(place.min(1))
                && let Some(operation) = with_state(|state| state.pending.end(link)).flatten()
                && operation.submitted_by != Moment::default()
            {
                let end = Some(End { outcome, seen_by, at });
                record_device(&DeviceRecord::Media(Operation { end, ..operation }));
            }
        }
    });
}
