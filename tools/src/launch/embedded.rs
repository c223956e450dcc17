//! The libraries that travel inside the command, since `cargo install` delivers only programs.

#![forbid(unsafe_code)]

use std::fs::{self, DirBuilder, Metadata};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Result, bail, ensure};
use rustix::fs::{Mode, StatVfsMountFlags};
use rustix::process::geteuid;

pub struct Library {
    file_name: &'static str,
    bytes: &'static [u8],
}

pub static TRACER: Library = Library {
    file_name: "libtrace.so",
    bytes: include_bytes!(concat!(env!("EMBEDDED_FOLDER"), "/libtrace.so")),
};

pub static SOFTWARE_DRIVER: Library = Library {
    file_name: "libze_software.so",
    bytes: include_bytes!(concat!(env!("EMBEDDED_FOLDER"), "/libze_software.so")),
};

impl Library {
    /// Returns a path that `LD_PRELOAD` can take, and that no other user can change.
    pub fn unpack(&self) -> Result<PathBuf> {
        let mut refusals = Vec::new();
        for cache in caches() {
            match self.unpack_in(&cache) {
                Ok(path) => return Ok(path),
                Err(cause) => refusals.push(format!("{}: {cause}", cache.display())),
            }
        }
        bail!(
            "cannot unpack {} ({}); set XDG_CACHE_HOME to a folder of your own",
            self.file_name,
            refusals.join("; ")
        )
    }

    fn unpack_in(&self, cache: &Path) -> Result<PathBuf> {
        make_private(cache)?;
        let folder = cache.join(env!("EMBEDDED_HASH"));
        let path = folder.join(self.file_name);
        if !fs::read(&path).is_ok_and(|found| found == self.bytes) {
            make_private(&folder)?;
            // A running program may have the old file mapped, and another may be unpacking too.
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(self.bytes)?;
            file.persist(&path)?;
        }
        Ok(path)
    }
}

/// A folder that is private to the user, if one can be had.
pub fn cache_folder() -> Option<PathBuf> {
    caches().find(|cache| make_private(cache).is_ok())
}

/// In order of preference.
fn caches() -> impl Iterator<Item = PathBuf> {
    let own = [
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from),
        env::var_os("HOME").map(|home| Path::new(&home).join(".cache")),
        env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from),
    ];
    let own = own.into_iter().flatten().map(|base| base.join("xputrace"));
    let shared = [env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
    let shared = shared.map(|base| base.join(format!("xputrace-{}", geteuid().as_raw())));
    own.chain(shared).filter(|cache| cache.is_absolute())
}

fn make_private(folder: &Path) -> Result<()> {
    // The dynamic linker splits its list at spaces and colons, and expands `$`.
    let bytes = folder.as_os_str().as_encoded_bytes();
    ensure!(!bytes.iter().any(|byte| b" :$".contains(byte)), "LD_PRELOAD cannot take this path");

    let user = geteuid().as_raw();
    let has = |found: &Metadata, mode: Mode| found.mode() & mode.bits() != 0;
    let existing =
        folder.ancestors().skip(1).filter_map(|path| Some((path, path.metadata().ok()?)));
    for (index, (path, found)) in existing.enumerate() {
        // Further up, a container may show the system's own folders as a stranger's.
        let is_strangers = index == 0 && ![user, 0].contains(&found.uid());
        let is_open = is_strangers || has(&found, Mode::WOTH);
        ensure!(!is_open || has(&found, Mode::SVTX), "others can change {}", path.display());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = folder.symlink_metadata()?;
    let is_private = found.is_dir() && found.uid() == user && !has(&found, Mode::RWXG | Mode::RWXO);
    ensure!(is_private, "it is not private to you");
    let mount = rustix::fs::statvfs(folder).map_err(io::Error::from)?.f_flag;
    ensure!(!mount.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
    Ok(())
}
