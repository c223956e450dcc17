//! Relates traces to the processes of this machine.

#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use xputrace_format::{FILE_EXTENSION, ring};

use crate::model::Process;

/// The trace that a name or a process id stands for.
pub fn resolve(target: &Path) -> Result<PathBuf> {
    let pid = target.to_str().and_then(|text| text.parse().ok());
    let Some(pid) = pid.filter(|_| !target.exists()) else {
        return Ok(target.to_owned());
    };
    let files = files_in_use(pid).with_context(|| {
        format!("cannot look into process {pid}; name a process of yours, or a trace's folder")
    })?;
    // A forked child also has its parent's descriptors.
    let is_own = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().contains(&format!("-{pid}-")))
    };
    if let Some(file) = files.iter().find(|path| is_own(path)).or(files.first()) {
        return Ok(file.clone());
    }
    // The id that a shell tells is that of `xputrace record`, a script or a launcher.
    let files = descendants(pid).into_iter().flat_map(files_in_use).flatten();
    let folders = BTreeSet::from_iter(files.filter_map(|file| Some(file.parent()?.to_owned())));
    match &Vec::from_iter(folders)[..] {
        [] => bail!(
            "process {pid} has no trace; run it under `xputrace record`, and let it make a call"
        ),
        [folder] => Ok(folder.clone()),
        [one, other, ..] => bail!(
            "the children of process {pid} write several traces, such as {} and {}; name one",
            one.display(),
            other.display()
        ),
    }
}

fn descendants(ancestor: u32) -> Vec<u32> {
    let with_parent = |entry: fs::DirEntry| {
        let pid: u32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?).into_owned();
        // After the name, which may hold anything, come the state and the parent.
        Some((stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse::<u32>().ok()?, pid))
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut children = entries.filter_map(with_parent).into_group_map();
    let (mut found, mut next) = (children.remove(&ancestor).unwrap_or_default(), 0);
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}

pub fn is_running(process: &Process) -> bool {
    let files = files_in_use(process.definitions().process.pid).unwrap_or_default();
    files.iter().any(|file| file.file_name() == process.path().file_name())
}

/// The trace files that a process has open, or whose rings it has mapped.
fn files_in_use(pid: u32) -> std::io::Result<Vec<PathBuf>> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))?.flatten();
    let open = descriptors.flat_map(|descriptor| fs::read_link(descriptor.path()));
    let maps = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/maps"))?).into_owned();
    let mapped = maps.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    let is_ours = |path: &PathBuf| {
        path.extension()
            .is_some_and(|ending| ending == FILE_EXTENSION || ending == ring::FILE_EXTENSION)
    };
    Ok(open.chain(mapped).filter(is_ours).map(|path| path.with_extension(FILE_EXTENSION)).collect())
}
