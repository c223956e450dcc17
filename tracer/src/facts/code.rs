//! Sources and binaries: their hashes, and the files that `--dump-kernels` saves them in.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, io};

use xputrace_format::note::{Input, Module};
use xputrace_format::{ModuleId, folder};
use xxhash_rust::xxh3::Xxh3Default;

use crate::os::files::{self, PrivateFile};
use crate::output::has_space_for;
use crate::session::{Session, note_problem};

/// A note must fit in one record.
const MAX_LISTED: usize = 1024;
/// No compiler's output or log is this large, so a driver that says so is wrong.
pub(super) const MAX_ANSWER_BYTES: u64 = 1 << 30;

/// The hashes of what went into a build. It is empty if that is not known.
#[derive(Clone, Default)]
pub(super) struct Sources {
    pub input: Input,
    pub hashes: Vec<u64>,
}

/// A module that kernels can be made from, or that can be linked.
#[derive(Clone)]
pub(super) struct Built {
    pub id: ModuleId,
    pub sources: Sources,
}

impl Sources {
    /// Fills in the note for a link of `modules`, and gives its sources.
    pub fn of_link(modules: impl IntoIterator<Item = Option<Built>>, note: &mut Module) -> Self {
        let modules = modules.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default();
        note.linked = modules.iter().take(MAX_LISTED).map(|module| module.id).collect();
        let hashes = modules.into_iter().flat_map(|module| module.sources.hashes).collect();
        Self { input: Input::Link, hashes }
    }

    pub fn describe(&self, note: &mut Module) {
        note.input = self.input;
        match self.hashes[..] {
            [] => {}
            [only] => note.source_hash = Some(hexadecimal(only)),
            _ => {
                let bytes = self.hashes.iter().map(|hash| hash.to_le_bytes());
                note.source_hash = Some(hexadecimal(hash(bytes)));
                note.parts =
                    self.hashes.iter().take(MAX_LISTED).copied().map(hexadecimal).collect();
            }
        }
    }
}

fn hash(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> u64 {
    let mut hasher = Xxh3Default::new();
    pieces.into_iter().for_each(|piece| hasher.update(piece.as_ref()));
    hasher.digest()
}

fn hexadecimal(hash: u64) -> String {
    format!("{hash:016x}")
}

pub(crate) struct Dump {
    is_on: bool,
    /// Known once the trace has its file.
    folder: OnceLock<PathBuf>,
    has_failed: AtomicBool,
}

impl Dump {
    pub(super) fn new() -> Self {
        let is_on = crate::settings().dump_kernels;
        Self { is_on, folder: OnceLock::new(), has_failed: AtomicBool::new(false) }
    }

    pub fn place_beside(&self, trace_file: &Path) {
        self.folder.get_or_init(|| trace_file.with_file_name(folder::KERNELS_FOLDER));
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// The hash of the pieces as one text, which is saved if kernels are dumped.
    pub fn take(&self, input: Input, pieces: &[&[u8]]) -> u64 {
        let hash = hash(pieces);
        let ending = match input {
            Input::Source => "cl",
            Input::Intermediate => "spv",
            _ => "bin",
        };
        if self.is_on
            && let Err(error) =
                self.save(format!("{}.{ending}", hexadecimal(hash)), pieces.concat())
            && !self.has_failed.swap(true, Relaxed)
        {
            note_problem(&format!("some kernels were not saved: {error}"));
        }
        hash
    }

    fn save(&self, name: String, bytes: Vec<u8>) -> io::Result<()> {
        let disk = Session::existing().map(|session| &session.disk).filter(|disk| !disk.is_hung());
        let saved = (disk.zip(self.folder.get().cloned()))
            .and_then(|(disk, folder)| disk.run(move || save(&folder, &name, &bytes), || {}));
        saved.unwrap_or_else(|| Err(io::Error::other("the disk does not answer")))
    }

    pub fn take_binary(&self, binary: &[u8]) -> Option<String> {
        (!binary.is_empty()).then(|| hexadecimal(self.take(Input::Binary, &[binary])))
    }
}

/// The file appears whole, whichever of the run's threads and processes get here at once.
fn save(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let path = folder.join(name);
    if path.exists() {
        return Ok(());
    }
    files::create_private_folder(folder)?;
    let mut file = PrivateFile::create(folder.join(format!(".{}", folder::new_run_id())))?;
    let outcome = has_space_for(&mut file, bytes.len() as u64)
        .and_then(|()| file.write_at(bytes, 0))
        .and_then(|()| fs::rename(file.path(), path));
    file.remove();
    outcome
}
