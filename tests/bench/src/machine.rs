//! Facts about this machine that the figures depend on.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result};

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

pub fn processor() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    info.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == "model name")
        .map_or(std::env::consts::ARCH, |(_, name)| name.trim())
        .to_owned()
}

pub fn file_system(folder: &Path) -> Result<String> {
    let mounts = fs::read_to_string("/proc/self/mounts").context("cannot read the mount table")?;
    let kind = mounted_kind(&mounts, &folder.canonicalize()?).unwrap_or("an unknown file system");
    Ok(match kind {
        "tmpfs" | "ramfs" => format!("{kind}, which is **not a real disk**"),
        _ => kind.to_owned(),
    })
}

fn mounted_kind<'a>(mounts: &'a str, folder: &Path) -> Option<&'a str> {
    mounts
        .lines()
        .filter_map(|line| {
            let mut fields = line.split(' ').skip(1);
            Some((fields.next()?, fields.next()?))
        })
        .filter(|(mount_point, _)| folder.starts_with(mount_point))
        .max_by_key(|(mount_point, _)| mount_point.len())
        .map(|(_, kind)| kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_mount_above_a_folder_holds_it() {
        let mounts = "none /tmp tmpfs rw 0 0\n/dev/sda / ext4 rw 0 0\n";
        assert_eq!(mounted_kind(mounts, Path::new("/tmp/a")), Some("tmpfs"));
        assert_eq!(mounted_kind(mounts, Path::new("/tmp2")), Some("ext4"));
    }
}
