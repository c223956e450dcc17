//! Hashes what each transfer brings to the host, if the user asks for that.
//!
//! The bytes are the transfer's only from its end until the program learns of that end. So they are
//! hashed when the command is collected, and each call that can tell of an end collects first.

mod area;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xputrace_format::note::{Category, MemoryKind};
use xputrace_format::{Checksum, DeviceRecord, HostTicks, Moment, ThreadId};

pub(crate) use self::area::Area;
use crate::calls::Context;
use crate::control::gate;
use crate::guard::guarded;
use crate::recorder::record_device;
use crate::session::Session;
use crate::sync::Lock;
use crate::timing::Effort;

/// Commands in a Level Zero list can run again at any time, so only the oldest are forgotten.
const MAX_TARGETS: usize = 1 << 16;

static IS_ON: AtomicBool = AtomicBool::new(false);

/// The call that enqueued or appended a transfer.
type Key = (HostTicks, ThreadId);

#[derive(Default)]
pub(crate) struct Checksums(Lock<Targets>);

#[derive(Default)]
struct Targets {
    all: BTreeMap<Key, Target>,
    /// Those that have yet to be hashed for the first time.
    awaited: BTreeSet<Key>,
    hashed: u64,
}

#[derive(Clone, Copy)]
enum Target {
    /// A map whose call has yet to return the address.
    Mapping,
    Known {
        area: Area,
        /// False if the memory may hold something else by the time that it is read.
        is_reliable: bool,
    },
}

pub(crate) fn read_setting() {
    IS_ON.store(crate::settings().checksums, Relaxed);
}

#[inline(always)]
pub(crate) fn are_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Its end would never be seen.
fn is_left_out(context: Context) -> bool {
    context.call.is_paused || !crate::settings().admits_api(gate::api_of(context.function))
}

fn key(call: Moment) -> Key {
    (call.at, call.thread)
}

fn with_targets<T>(work: impl FnOnce(&mut Targets) -> T) -> Option<T> {
    let session = Session::existing()?;
    guarded(|| work(&mut session.checksums.0.lock()))
}

impl Targets {
    fn distrust(&mut self, is_spoilt: impl Fn(Area) -> bool) {
        for key in &self.awaited {
            if let Some(Target::Known { area, is_reliable }) = self.all.get_mut(key) {
                *is_reliable &= !is_spoilt(*area);
            }
        }
    }

    fn add(&mut self, key: Key, target: Target) {
        if self.all.len() == MAX_TARGETS {
            self.all.pop_first().map(|(oldest, _)| self.awaited.remove(&oldest));
        }
        self.all.insert(key, target);
        self.awaited.insert(key);
    }
}

/// Before a copy or a read.
#[cold]
#[inline(never)]
pub(crate) fn expect(context: Context, area: &dyn Fn() -> Area) {
    if is_left_out(context) {
        return;
    }
    let is_on_host = |kind| matches!(kind, MemoryKind::Plain | MemoryKind::Host);
    if context.route.is_some_and(|route| !is_on_host(route.to) || route.from == MemoryKind::Plain) {
        return;
    }
    let area = guarded(area).unwrap_or_default();
    with_targets(|targets| {
        targets.distrust(|earlier| earlier.may_overlap(area));
        targets.add(key(context.call.moment()), Target::Known { area, is_reliable: true });
    });
}

/// Before a map for reading that does not block.
#[cold]
#[inline(never)]
pub(crate) fn expect_map(context: Context) {
    if is_left_out(context) {
        return;
    }
    with_targets(|targets| targets.add(key(context.call.moment()), Target::Mapping));
}

#[cold]
#[inline(never)]
pub(crate) fn unmapping(address: *const c_void) {
    with_targets(|targets| targets.distrust(|area| area.may_overlap(Area::plain(address, 1))));
}

#[cold]
#[inline(never)]
pub(crate) fn refused(context: Context) {
    let key = key(context.call.moment());
    with_targets(|targets| (targets.all.remove(&key), targets.awaited.remove(&key)));
}

/// A callback tells the program of an end behind our back.
#[cold]
#[inline(never)]
pub(crate) fn distrust_awaited() {
    with_targets(|targets| targets.distrust(|_| true));
}

/// After a map for reading. The program does not know the address yet, so nothing has changed the
/// bytes of a map that has ended.
#[cold]
#[inline(never)]
pub(crate) fn mapped(context: Context, area: &dyn Fn() -> Area) {
    if is_left_out(context) {
        return;
    }
    let (key, area) = (key(context.call.moment()), guarded(area).unwrap_or_default());
    let has_ended = with_targets(|targets| match targets.all.remove(&key) {
        Some(Target::Mapping) => {
            targets.add(key, Target::Known { area, is_reliable: true });
            false
        }
        _ => true,
    });
    guarded(|| {
        has_ended.filter(|&has_ended| has_ended)?;
        record_device(&DeviceRecord::Checksum(Checksum {
            submitted_by: context.call.moment(),
            sequence: 0,
            label: Session::existing()?.timing.command_label(context, Category::Transfer),
            bytes: area.bytes(),
            hash: area.hash(),
        }));
        Some(())
    });
}

/// Sees each device record as it is written.
#[cold]
#[inline(never)]
pub(crate) fn observe(record: DeviceRecord) {
    let (command, appended_by, has_ended) = match record {
        DeviceRecord::Finished(finished) => (finished.command, finished.appended_by, true),
        DeviceRecord::Untimed(command, _) => (command, None, false),
        _ => return,
    };
    let key = key(appended_by.unwrap_or(command.submitted_by));
    let checksum = with_targets(|targets| {
        let target = *targets.all.get(&key)?;
        targets.hashed += 1;
        targets.awaited.remove(&key);
        if key.0 == command.submitted_by.at {
            targets.all.remove(&key);
        }
        let Target::Known { area, is_reliable } = target else {
            return None;
        };
        Some(Checksum {
            submitted_by: command.submitted_by,
            sequence: command.sequence,
            label: command.label,
            bytes: area.bytes(),
            hash: (has_ended && is_reliable).then(|| area.hash()).flatten(),
        })
    });
    checksum.flatten().inspect(|&checksum| record_device(&DeviceRecord::Checksum(checksum)));
}

/// Before a call that may have told the program of a transfer's end returns.
#[cold]
#[inline(never)]
pub(crate) fn catch_up(effort: Effort) {
    let progress =
        || with_targets(|targets| (!targets.all.is_empty()).then_some(targets.hashed)).flatten();
    // Another thread may be hashing, and take longer than `collect_patiently` waits.
    while let Some(before) = progress() {
        guarded(|| Session::existing().map(|session| session.timing.collect_patiently(effort)));
        if progress() == Some(before) {
            break;
        }
    }
}
