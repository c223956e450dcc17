//! Opens a library in a child, and words the dynamic linker's complaint.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::finding::{Finding, Search};
use crate::probe::{Failure, Probe, Task};
use crate::text::shell_word;

const NOT_FOUND: &str = ": cannot open shared object file: No such file";

pub enum Opened {
    /// With links followed.
    At(PathBuf),
    Absent,
    Unusable(Finding),
}

/// Where the dynamic linker looks for it.
pub fn places(library: &Path) -> String {
    match std::env::var("LD_LIBRARY_PATH") {
        _ if library.components().count() > 1 => library.display().to_string(),
        Ok(path) if !path.is_empty() => {
            format!("LD_LIBRARY_PATH ({path}), /etc/ld.so.cache and the system's folders")
        }
        _ => "/etc/ld.so.cache and the system's folders".to_owned(),
    }
}

/// It must have the function `export`.
pub fn open(library: &Path, export: &str, search: &Search, limit: Duration) -> Result<Opened> {
    let task = Task::Open { library: library.into(), export: export.into() };
    let failure = match Probe::new(&task, limit)?.ask()? {
        Ok(path) => return Ok(Opened::At(path)),
        Err(failure) => failure,
    };
    let name = library.to_string_lossy();
    let reinstall = format!("install {name} again, in a build for this system");
    let Failure::Refused(complaint) = &failure else {
        return Ok(Opened::Unusable(search.failed(&failure, reinstall)));
    };
    Ok(Opened::Unusable(match complaint.split_once(NOT_FOUND) {
        Some((missing, _)) if missing == name => return Ok(Opened::Absent),
        Some((missing, _)) => missing_dependency(search, &name, missing),
        // Systems that run 32-bit programs too have a driver for each.
        None if complaint.contains("wrong ELF class") => {
            search.broken("32_bit_library", complaint, reinstall).lesser()
        }
        None if complaint.ends_with("Permission denied") => search.broken(
            "no_permission",
            complaint,
            format!("sudo chmod a+r {}", shell_word(&name)),
        ),
        None => search.broken("unusable_library", complaint, reinstall),
    }))
}

fn missing_dependency(search: &Search, user: &str, missing: &str) -> Finding {
    search.broken(
        "missing_dependency",
        format!("{user} needs {missing}, which is not in {}", places(Path::new(missing))),
        format!(
            "install the package that `apt-file search {0}` or `dnf provides '*/{0}'` names, or \
             add its folder to LD_LIBRARY_PATH",
            shell_word(missing)
        ),
    )
}
