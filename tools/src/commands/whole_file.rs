//! Writes a file that appears whole or not at all, and that only its owner can read.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, linkat};

/// Where the file system allows it, the file has no name until it is whole, so that not even a
/// kill leaves anything behind.
pub fn write(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let folder = folder_of(path);
    let (mut options, mut builder) = (File::options(), tempfile::Builder::new());
    options.write(true).mode(0o600);
    builder.prefix(".xputrace-");
    let unnamed = options.clone().custom_flags(libc::O_TMPFILE).open(folder);
    let unnamed = unnamed.map(|file| (format!("/proc/self/fd/{}", file.as_raw_fd()), file));
    let named = match unnamed {
        Ok((link, file)) if Path::new(&link).exists() => {
            fill(&file)?;
            let name = |path: &Path| Ok(linkat(CWD, &link, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
            builder.make_in(folder, name)?.into_temp_path()
        }
        _ => {
            let file = builder.make_in(folder, |path| options.create_new(true).open(path))?;
            fill(file.as_file())?;
            file.into_temp_path()
        }
    };
    named.persist(path).map_err(|failure| failure.error)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}
