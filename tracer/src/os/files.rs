//! Files that stay out of the program's way, and out of its harm.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Programs count on getting the lowest free descriptors, and `select` needs them below 1024.
const LOWEST_DESCRIPTOR: i32 = 960;

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A file that only its owner can read. It outlasts a program that closes every descriptor.
pub struct PrivateFile {
    /// Never closed unless it is known to be still ours.
    file: ManuallyDrop<File>,
    path: PathBuf,
    identity: (u64, u64),
}

impl PrivateFile {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        let file = out_of_the_way(options().create_new(true).mode(0o600).open(&path)?);
        Ok(Self { identity: identity(&file)?, file: ManuallyDrop::new(file), path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn is_still_open(&self) -> bool {
        identity(&self.file).is_ok_and(|identity| identity == self.identity)
    }

    pub fn file(&mut self) -> io::Result<&File> {
        if !self.is_still_open() {
            let file = out_of_the_way(options().open(&self.path)?);
            if identity(&file)? != self.identity {
                return Err(io::Error::other("the file was replaced"));
            }
            self.file = ManuallyDrop::new(file);
        }
        Ok(&self.file)
    }

    pub fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        check_size_limit(offset + bytes.len() as u64)?;
        let file = self.file()?;
        file.write_all_at(bytes, offset).inspect_err(|_| drop(file.set_len(offset)))
    }

    /// An error if nobody could ever read what is written.
    pub fn check_not_removed(&mut self) -> io::Result<()> {
        match self.file()?.metadata()?.nlink() {
            0 => Err(io::Error::new(io::ErrorKind::NotFound, "its file has been removed")),
            _ => Ok(()),
        }
    }

    /// Something that waits until all that has been written is on the disk. It borrows nothing, so
    /// writing can go on meanwhile.
    pub fn syncer(&mut self) -> io::Result<impl FnOnce() -> io::Result<()> + use<>> {
        let descriptor = self.file()?.as_raw_fd();
        // SAFETY: the call takes only a number, and harms no file that has taken it over.
        Ok(move || match check(unsafe { libc::fdatasync(descriptor) }) {
            Err(error)
                if matches!(
                    error.raw_os_error(),
                    Some(libc::EIO | libc::ENOSPC | libc::EDQUOT)
                ) =>
            {
                Err(error)
            }
            _ => Ok(()),
        })
    }

    /// Extends the file with blocks that are really there, so that a store through a mapping
    /// cannot raise `SIGBUS` on a full disk.
    pub fn preallocate(&mut self, offset: u64, bytes: usize) -> io::Result<()> {
        check_size_limit(offset + bytes as u64)?;
        let file = self.file()?;
        // SAFETY: the call takes only numbers.
        check(unsafe { libc::fallocate(file.as_raw_fd(), 0, offset as i64, bytes as i64) })
            .inspect_err(|_| drop(file.set_len(offset)))
    }

    pub fn file_system(&mut self) -> io::Result<FileSystem> {
        let mut facts = MaybeUninit::<libc::statfs>::uninit();
        // SAFETY: `facts` is valid to write.
        check(unsafe { libc::fstatfs(self.file()?.as_raw_fd(), facts.as_mut_ptr()) })?;
        // SAFETY: the call succeeded, so it filled `facts`.
        let facts = unsafe { facts.assume_init() };
        let in_place = [
            libc::EXT4_SUPER_MAGIC,
            libc::XFS_SUPER_MAGIC,
            libc::TMPFS_MAGIC,
            libc::OVERLAYFS_SUPER_MAGIC,
        ];
        Ok(FileSystem {
            suits_shared_mappings: in_place.contains(&facts.f_type),
            bytes: facts.f_blocks.saturating_mul(facts.f_bsize as u64),
            free_bytes: facts.f_bavail.saturating_mul(facts.f_bsize as u64),
        })
    }

    pub fn remove(mut self) {
        let _ = std::fs::remove_file(&self.path);
        if self.is_still_open() {
            // SAFETY: `self` is consumed, so the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

/// Tells the size of this process, until the program closes its descriptor.
pub struct MemoryGauge {
    file: ManuallyDrop<File>,
    identity: (u64, u64),
}

impl MemoryGauge {
    pub fn open() -> io::Result<Self> {
        let file = out_of_the_way(File::open("/proc/self/statm")?);
        Ok(Self { identity: identity(&file)?, file: ManuallyDrop::new(file) })
    }

    /// Without mapped files, and so without the tracer's rings.
    pub fn private_resident_bytes(&self) -> Option<u64> {
        identity(&self.file).ok().filter(|&identity| identity == self.identity)?;
        let mut line = [0; 256];
        let length = self.file.read_at(&mut line, 0).ok()?;
        let mut pages =
            str::from_utf8(&line[..length]).ok()?.split(' ').skip(1).map(str::parse::<u64>);
        let (resident, shared) = (pages.next()?.ok()?, pages.next()?.ok()?);
        // All are zero once the main thread has ended.
        (resident > shared).then(|| (resident - shared) * super::memory::PAGE_BYTES as u64)
    }
}

pub struct FileSystem {
    /// Local, and overwrites blocks in place. Elsewhere a store through a mapping can wait for a
    /// server, or need a new block and find none.
    pub suits_shared_mappings: bool,
    pub bytes: u64,
    pub free_bytes: u64,
}

fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    options
}

pub(super) fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

pub(super) fn out_of_the_way(file: File) -> File {
    let lowest = limit(libc::RLIMIT_NOFILE).saturating_sub(8).min(LOWEST_DESCRIPTOR as u64);
    // SAFETY: the call takes only numbers.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest as i32) } {
        -1 => file,
        // SAFETY: the descriptor is new, so nothing else owns it.
        moved => unsafe { File::from_raw_fd(moved) },
    }
}

/// It takes no descriptor. A network file system caches sizes, and the absence of a name until its
/// folder is seen to change, for up to a minute, unless it is told to ask its server.
pub fn size_of_file(path: &Path, asks_server: bool) -> Option<u64> {
    for path in [path.parent()?, path].into_iter().filter(|_| asks_server) {
        let name = std::ffi::CString::new(path.as_os_str().as_encoded_bytes()).ok()?;
        let (mut facts, wanted) = (MaybeUninit::<libc::statx>::uninit(), libc::STATX_BASIC_STATS);
        let (here, fresh) = (libc::AT_FDCWD, libc::AT_STATX_FORCE_SYNC);
        // SAFETY: the name ends in a zero, and `facts` is valid to write.
        unsafe { libc::statx(here, name.as_ptr(), fresh, wanted, facts.as_mut_ptr()) };
    }
    path.metadata().ok().filter(|facts| facts.is_file()).map(|facts| facts.len())
}

pub fn size_limit() -> u64 {
    limit(libc::RLIMIT_FSIZE)
}

/// Passing the limit would raise `SIGXFSZ`, which kills the program.
pub fn check_size_limit(size: u64) -> io::Result<()> {
    if size > size_limit() {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    Ok(())
}

pub(super) fn limit(resource: libc::__rlimit_resource_t) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is valid to write.
    unsafe { libc::getrlimit(resource, &mut limit) };
    limit.rlim_cur
}

fn check(result: i32) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
