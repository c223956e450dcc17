//! Which run a process belongs to, and how ranks that cannot talk agree on its folder: by claims,
//! which are files that only one of them can create.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::folder;
use crate::launcher::Rank;

/// Within a trace's folder. Readers do not need it.
pub const CLAIMS_FOLDER: &str = ".claims";
/// With its number, starts the name of a rank's file.
pub const RANK_PREFIX: &str = "rank";
/// The deed of telling the user where the trace is.
pub const ANNOUNCE: &str = "announce";
const RUN_CLAIM: &str = "run";
/// For a claim that has been created and not yet written, each 10 ms long.
const MAX_WAITS: u32 = 500;

#[derive(Clone)]
pub struct Run {
    pub id: String,
    /// If the id is a launcher's: the rank that took it, with a random token. Launchers reuse ids,
    /// and a second run then finds its ranks claimed.
    seat: Option<(u32, String)>,
}

impl Run {
    /// The launch's, if it has other ranks.
    pub fn new(rank: Option<&Rank>) -> Self {
        let random = folder::new_run_id();
        match rank.filter(|rank| rank.has_peers()) {
            Some(rank) => Self { id: rank.launch.clone(), seat: Some((rank.number, random)) },
            None => Self { id: random, seat: None },
        }
    }

    pub fn from_variable(text: &str) -> Self {
        match Vec::from_iter(text.split('#'))[..] {
            [id, rank, token] if rank.parse::<u32>().is_ok() => {
                Self { id: id.into(), seat: rank.parse().ok().zip(Some(token.into())) }
            }
            _ => Self { id: text.into(), seat: None },
        }
    }

    /// For [`folder::RUN_VARIABLE`].
    pub fn to_variable(&self) -> String {
        match &self.seat {
            Some((rank, token)) => format!("{}#{rank}#{token}", self.id),
            None => self.id.clone(),
        }
    }

    pub fn is_launchers(&self) -> bool {
        self.seat.is_some()
    }

    /// An id that no other run has, even one with the same launcher's id.
    pub fn unique_id(&self, claimed: &Path) -> io::Result<String> {
        match &self.seat {
            Some((_, token)) => claim(&claimed.join(CLAIMS_FOLDER).join("id"), token),
            None => Ok(self.id.clone()),
        }
    }

    /// Makes `wanted`, or the first numbered folder that no other run has. All ranks get the same.
    pub fn claim_folder(&self, wanted: &Path) -> io::Result<PathBuf> {
        for candidate in folder::numbered(wanted) {
            let claims = candidate.join(CLAIMS_FOLDER);
            let is_new = !claims.join(RUN_CLAIM).exists();
            if is_new && folder::holds_files_of_another_run(&candidate, &self.id)? {
                continue;
            }
            // The launcher itself may have made calls, and announced the folder.
            let is_of_no_rank = |file: &PathBuf| {
                !file.file_name().unwrap_or_default().to_string_lossy().starts_with(RANK_PREFIX)
            };
            if is_new
                && folder::trace_files(&candidate)
                    .is_ok_and(|files| files.iter().any(is_of_no_rank))
            {
                is_first_to(&candidate, ANNOUNCE);
            }
            let claim_seat = |(rank, token): &(u32, String)| {
                claim(&claims.join(rank.to_string()), token).map(|owner| owner == *token)
            };
            if claim(&claims.join(RUN_CLAIM), &self.id)? == self.id
                && self.seat.as_ref().map_or(Ok(true), claim_seat)?
            {
                return Ok(candidate);
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }
}

pub(crate) fn is_claimed_by_another(folder: &Path, run: &str) -> bool {
    fs::read(folder.join(CLAIMS_FOLDER).join(RUN_CLAIM))
        .is_ok_and(|owner| !owner.is_empty() && owner != run.as_bytes())
}

/// True for one of all the processes that ask.
pub fn is_first_to(folder: &Path, deed: &str) -> bool {
    create(&folder.join(CLAIMS_FOLDER).join(deed)).is_ok()
}

/// The owner that the file names: this one, if it was not there. Empty if its writer has died.
pub fn claim(path: &Path, owner: &str) -> io::Result<String> {
    match create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_file() => {}
        created => {
            let written = created?.write_all(owner.as_bytes());
            return written.map(|()| owner.into()).inspect_err(|_| drop(fs::remove_file(path)));
        }
    }
    for _ in 0..MAX_WAITS {
        match fs::read_to_string(path)? {
            found if found.is_empty() => std::thread::sleep(Duration::from_millis(10)),
            found => return Ok(found),
        }
    }
    Ok(String::new())
}

/// With its folders, for its owner alone.
fn create(path: &Path) -> io::Result<File> {
    let (mut folders, mut options) = (DirBuilder::new(), File::options());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    folders.recursive(true).create(path.parent().unwrap_or(path))?;
    options.write(true).create_new(true).open(path)
}
