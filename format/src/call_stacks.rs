//! Host call stacks, as addresses that a reader can look up in the files they came from.

use std::fs::Metadata;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::{BinaryId, StackId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallStack {
    pub id: StackId,
    /// Innermost first: a file, and an address within the calling instruction, as the file's own
    /// symbols count them. File zero stands for code in no file, with its address in the process.
    pub frames: Vec<(BinaryId, u64)>,
    /// Further frames were left out.
    pub is_cut: bool,
}

/// A program or library that a stack passes through.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Binary {
    pub path: String,
    /// In hexadecimal.
    pub build_id: Option<String>,
    /// In place of a build id: the file's [`stamp`].
    pub stamp: Option<[u64; 2]>,
}

/// A file's size, and when it was last written, in nanoseconds since 1970.
pub fn stamp(file: &Metadata) -> Option<[u64; 2]> {
    Some([file.len(), file.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64])
}
