//! Hashes what each transfer brings to the host, if the user asks for that.
//!
//! The bytes are the transfer's only from its end until the program learns of that end. So they are
//! hashed when the command is collected, and each call that can tell of an end collects first.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xputrace_format::note::{Category, MemoryKind};
use xputrace_format::{Checksum, DeviceRecord, HostTicks, Moment, ThreadId};
use xxhash_rust::xxh3::Xxh3;

use crate::calls::Context;
use crate::guard::guarded;
use crate::os::memory;
use crate::recorder::record_device;
use crate::session::Session;
use crate::sync::Lock;
use crate::timing::Effort;

/// Commands in a Level Zero list can run again at any time, so only the oldest are forgotten.
const MAX_TARGETS: usize = 1 << 16;
const PIECE_BYTES: usize = 256 << 10;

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

struct Target {
    memory: Range<usize>,
    /// False if the memory may hold something else by the time that it is read.
    is_reliable: bool,
}

pub(crate) fn read_setting() {
    IS_ON.store(crate::settings().checksums, Relaxed);
}

#[inline(always)]
pub(crate) fn are_on() -> bool {
    IS_ON.load(Relaxed)
}

fn key(call: Moment) -> Key {
    (call.at, call.thread)
}

fn with_targets<T>(work: impl FnOnce(&mut Targets) -> T) -> Option<T> {
    let session = Session::existing()?;
    guarded(|| work(&mut session.checksums.0.lock()))
}

/// Before the call. With no `bytes`, the transfer is only counted.
#[cold]
pub(crate) fn expect(context: Context, address: *mut c_void, bytes: u64) {
    let is_on_host = |kind| matches!(kind, MemoryKind::Plain | MemoryKind::Host);
    if context.route.is_some_and(|route| !is_on_host(route.to) || route.from == MemoryKind::Plain) {
        return;
    }
    let memory = address as usize..(address as usize).saturating_add(bytes as usize);
    with_targets(|Targets { all, awaited, .. }| {
        for earlier in &*awaited {
            let overlaps = |target: &&mut Target| {
                target.memory.start < memory.end && memory.start < target.memory.end
            };
            if let Some(target) = all.get_mut(earlier).filter(overlaps) {
                target.is_reliable = false;
            }
        }
        if all.len() == MAX_TARGETS {
            all.pop_first().map(|(oldest, _)| awaited.remove(&oldest));
        }
        all.insert(key(context.call.moment()), Target { is_reliable: !memory.is_empty(), memory });
        awaited.insert(key(context.call.moment()));
    });
}

#[cold]
pub(crate) fn refused(context: Context) {
    let key = key(context.call.moment());
    with_targets(|targets| (targets.all.remove(&key), targets.awaited.remove(&key)));
}

/// A callback tells the program of an end behind our back.
#[cold]
pub(crate) fn distrust_awaited() {
    with_targets(|Targets { all, awaited, .. }| {
        for key in &*awaited {
            all.entry(*key).and_modify(|target| target.is_reliable = false);
        }
    });
}

/// After a map for reading. Its address is known only now, which is too late unless it blocked.
#[cold]
pub(crate) fn mapped(context: Context, address: u64, bytes: u64, has_blocked: bool) {
    guarded(|| {
        let memory = address as usize..(address as usize).saturating_add(bytes as usize);
        record_device(&DeviceRecord::Checksum(Checksum {
            submitted_by: context.call.moment(),
            sequence: 0,
            label: Session::existing()?.timing.command_label(context, Category::Transfer),
            bytes,
            hash: has_blocked.then(|| hash(memory)).flatten(),
        }));
        Some(())
    });
}

/// Sees each device record as it is written.
#[cold]
pub(crate) fn observe(record: DeviceRecord) {
    let (command, appended_by, has_ended) = match record {
        DeviceRecord::Finished(finished) => (finished.command, finished.appended_by, true),
        DeviceRecord::Untimed(command, _) => (command, None, false),
        _ => return,
    };
    let key = key(appended_by.unwrap_or(command.submitted_by));
    let checksum = with_targets(|targets| {
        let Target { memory, is_reliable } = targets.all.get(&key)?;
        let checksum = Checksum {
            submitted_by: command.submitted_by,
            sequence: command.sequence,
            label: command.label,
            bytes: memory.len() as u64,
            hash: (has_ended && *is_reliable).then(|| hash(memory.clone())).flatten(),
        };
        targets.hashed += 1;
        targets.awaited.remove(&key);
        if key.0 == command.submitted_by.at {
            targets.all.remove(&key);
        }
        Some(checksum)
    });
    checksum.flatten().inspect(|&checksum| record_device(&DeviceRecord::Checksum(checksum)));
}

/// Before a call that may have told the program of a transfer's end returns.
#[cold]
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

/// `None` if the program has unmapped the memory.
fn hash(range: Range<usize>) -> Option<u64> {
    let (mut hasher, mut buffer) = (Box::new(Xxh3::new()), vec![0; PIECE_BYTES.min(range.len())]);
    for start in range.clone().step_by(PIECE_BYTES) {
        let piece = &mut buffer[..PIECE_BYTES.min(range.end - start)];
        memory::read_checked(start, piece).then(|| hasher.update(piece))?;
    }
    Some(hasher.digest())
}
