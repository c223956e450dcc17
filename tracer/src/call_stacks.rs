//! Host call stacks of chosen functions. Each is defined once, and calls carry its id.

use std::collections::HashMap;
use std::ops::ControlFlow::{Break, Continue};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xputrace_format::call_stacks::{Binary, CallStack, stamp};
use xputrace_format::note::Note;
use xputrace_format::{BinaryId, StackId};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::os::{forks, modules, unwind};
use crate::recorder::record_note;
use crate::session::Session;
use crate::stack::hex;
use crate::sync::Lock;

const MAX_FRAMES: usize = 64;
const MAX_STACKS: usize = 1 << 15;

#[derive(Default)]
pub(crate) struct CallStacks {
    known: Lock<Known>,
    is_full: AtomicBool,
}

#[derive(Default)]
struct Known {
    /// By a hash of the addresses in the process, and of how many libraries it had loaded.
    by_addresses: HashMap<u128, StackId>,
    by_frames: HashMap<Vec<(BinaryId, u64)>, StackId>,
    binaries: HashMap<Binary, BinaryId>,
}

/// The stack of the program's current call.
#[cold]
#[inline(never)]
pub(crate) fn capture() -> Option<StackId> {
    crate::guarded(|| Session::recording()?.call_stacks.capture())?
}

impl CallStacks {
    pub fn problem(&self) -> (bool, &'static str) {
        (self.is_full.load(Relaxed), "some calls lack their stack, since too many stacks differ")
    }

    fn capture(&self) -> Option<StackId> {
        let mut buffer = [0; MAX_FRAMES + 1];
        let (count, loads) = forks::postponing(|| {
            (unwind::callers(&mut buffer), modules::visit(|module| Break(module.loads())))
        });
        let addresses = &buffer[..count];
        // Another library may since have been loaded at the same addresses.
        let hash = xxh3_128_with_seed(bytemuck::cast_slice(addresses), loads?);
        if let Some(&id) = self.known.lock().by_addresses.get(&hash) {
            return Some(id);
        }
        let located = addresses.iter().take(MAX_FRAMES).copied().map(locate).collect();
        let mut notes = Vec::new();
        let id = self.known.lock().add(hash, located, addresses.len() > MAX_FRAMES, &mut notes);
        self.is_full.fetch_or(id.is_none(), Relaxed);
        notes.iter().for_each(record_note);
        id
    }
}

impl Known {
    fn add(
        &mut self,
        hash: u128,
        located: Vec<(Option<Binary>, u64)>,
        is_cut: bool,
        notes: &mut Vec<Note>,
    ) -> Option<StackId> {
        let mut id_of = |binary: Binary| {
            let id = BinaryId(self.binaries.len() as u32 + 1);
            *self.binaries.entry(binary).or_insert_with_key(|binary| {
                notes.push(Note::Binary { id, binary: binary.clone() });
                id
            })
        };
        let frame =
            |(binary, address): (Option<_>, _)| (binary.map_or(BinaryId(0), &mut id_of), address);
        let frames = Vec::from_iter(located.into_iter().map(frame));
        let id = match self.by_frames.get(&frames) {
            Some(&id) => id,
            None if self.by_frames.len() >= MAX_STACKS => return None,
            None => {
                let id = StackId(self.by_frames.len() as u32 + 1);
                self.by_frames.insert(frames.clone(), id);
                notes.push(Note::CallStack(CallStack { id, frames, is_cut }));
                id
            }
        };
        if self.by_addresses.len() >= 2 * MAX_STACKS {
            self.by_addresses.clear();
        }
        self.by_addresses.insert(hash, id);
        Some(id)
    }
}

/// The file that holds an address, and the address as that file counts.
fn locate(address: usize) -> (Option<Binary>, u64) {
    let found = modules::visit(|module| match module.contains(address as *const _) {
        true => Break((module.path().to_owned(), module.build_id().map(hex), module.bias())),
        false => Continue(()),
    });
    let Some((path, build_id, bias)) = found else { return (None, address as u64) };
    let path = match Path::new(std::ffi::OsStr::from_bytes(path.to_bytes())) {
        program if program == Path::new("") => std::env::current_exe().unwrap_or_default(),
        // The program may have changed its folder since it opened a library by a relative path.
        library => (std::path::absolute(library).ok().filter(|path| path.exists()))
            .or_else(|| library.is_relative().then(|| modules::mapped_file(address))?)
            .unwrap_or_else(|| PathBuf::from(library)),
    };
    let stamp = build_id.is_none().then(|| stamp(&path.metadata().ok()?)).flatten();
    let binary = Binary { path: path.to_string_lossy().into_owned(), build_id, stamp };
    (Some(binary), (address as u64).wrapping_sub(bias))
}
