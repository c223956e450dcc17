//! How `record` ends when it runs in each rank of a job.

#![forbid(unsafe_code)]

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use xputrace_format::folder;
use xputrace_format::launcher::Rank;
use xputrace_format::run::{self, CLAIMS_FOLDER, Run};

/// What there is to say once the program has ended.
pub enum Ending {
    Trace(PathBuf),
    NoTrace,
    /// Other ranks may still be writing there.
    Unfinished(PathBuf),
    /// Another rank speaks for this one.
    Nothing,
}

/// No rank waits for another: the last to end speaks for all.
pub(super) fn finish(run: &Run, rank: &Rank, wanted: &Path) -> Ending {
    let Ok(folder) = run.claim_folder(wanted) else { return Ending::Nothing };
    let Some(size) = rank.size else {
        return if rank.number == 0 { Ending::Unfinished(folder) } else { Ending::Nothing };
    };
    let claims = folder.join(CLAIMS_FOLDER);
    run::is_first_to(&folder, &format!("ended/{}", rank.number));
    let ended = fs::read_dir(claims.join("ended")).map_or(0, Iterator::count);
    // In the shell of `srun --pty`, no other rank will ever end here.
    if ended < size as usize && io::stderr().is_terminal() {
        Ending::Unfinished(folder)
    } else if ended < size as usize || !run::is_first_to(&folder, "summarise") {
        Ending::Nothing
    } else if folder::trace_files(&folder).is_ok_and(|files| files.is_empty()) {
        let _ = fs::remove_dir_all(claims).and_then(|()| fs::remove_dir(folder));
        Ending::NoTrace
    } else {
        Ending::Trace(folder)
    }
}
