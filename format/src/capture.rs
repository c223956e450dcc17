//! What a trace says of the records that were left out on purpose, and the files by which a
//! recording is steered and kept short.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::settings::{Choice, DeviceTiming, Globs, Settings};
use crate::{Command, HostTicks};

/// In a trace's folder. Each line is a [`request`], which processes follow in order.
pub const REQUESTS_FILE: &str = "requests";

/// The line that pauses or resumes the process of one trace file, or else all.
pub fn request(is_paused: bool, file: Option<&Path>) -> String {
    let name = file.and_then(Path::file_name).map_or("*".into(), |name| name.to_string_lossy());
    format!("{} {name}\n", if is_paused { "pause" } else { "resume" })
}

/// Where the flight recorder keeps the segments of a trace file, which are named by their numbers.
pub fn segments_folder(file: &Path) -> PathBuf {
    file.with_extension("segments")
}

/// The settings that decide what a trace can lack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// By option, such as `exclude-function`.
    pub filters: BTreeMap<String, Vec<String>>,
    /// Zero if no command is timed, and absent if all are.
    pub timed_one_in: Option<u32>,
    /// The flight recorder is on.
    pub has_segments: bool,
    /// Transfers to the host are hashed, if there are any.
    pub has_checksums: bool,
}

impl Selection {
    pub fn of(settings: &Settings) -> Self {
        let filters = [
            ("api", settings.api.iter().map(|api| api.word().into()).collect()),
            ("exclude-api", settings.exclude_api.iter().map(|api| api.word().into()).collect()),
            ("function", settings.function.0.patterns()),
            ("exclude-function", settings.exclude_function.0.patterns()),
            ("kernel", settings.kernel.patterns()),
            ("exclude-kernel", settings.exclude_kernel.patterns()),
        ];
        let given = filters.into_iter().filter(|(_, values)| !values.is_empty());
        Self {
            filters: given.map(|(option, values)| (option.into(), values)).collect(),
            timed_one_in: match settings.device_timing {
                DeviceTiming::All => None,
                DeviceTiming::OneIn(count) => Some(count),
                DeviceTiming::None => Some(0),
            },
            has_segments: settings.keep_time.is_some() || settings.keep_size.is_some(),
            has_checksums: settings.checksums,
        }
    }

    pub fn filters_calls(&self) -> bool {
        self.filters.keys().any(|option| !option.ends_with("kernel"))
    }

    pub fn filters_commands(&self) -> bool {
        self.filters.keys().any(|option| !option.ends_with("function"))
    }
}

/// Heads a segment, with what a reader would otherwise learn from the segments before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Segment {
    /// From one.
    pub number: u64,
    /// All that was recorded from then on is in this segment, a later one, or a ring.
    pub since: HostTicks,
    /// That of each ring's last chunk in earlier segments.
    pub serials: Vec<(u32, u64)>,
    /// The oldest commands that they have no end of, and how many more there are.
    pub pending: Vec<Command>,
    pub unlisted: usize,
}

impl Globs {
    /// A mangled name also matches by any one identifier in it: `Reduce` matches `_ZTS6Reduce`.
    pub fn matches_kernel(&self, name: &str) -> bool {
        let mut rest = name.strip_prefix("_Z").unwrap_or_default();
        let mut identifiers = std::iter::from_fn(|| {
            let number = rest.trim_start_matches(|c: char| !c.is_ascii_digit());
            let (length, after) = number.split_at(number.find(|c: char| !c.is_ascii_digit())?);
            // A number that is no length, as in the substitution `S1_`, is passed over.
            let length = length.parse().ok().filter(|_| !after.starts_with('_')).unwrap_or(0);
            let identifier;
            (identifier, rest) = after.split_at_checked(length)?;
            Some(identifier)
        });
        self.matches(name) || identifiers.any(|identifier| self.matches(identifier))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mangled_kernel_matches_by_its_identifiers() {
        let matches = |glob, name| Globs::of([glob]).matches_kernel(name);
        assert!(matches("Reduce", "_ZTS6Reduce") && matches("*Red*", "_ZTS6Reduce"));
        assert!(matches("gemm2", "_ZTSN4blasIS1_E5gemm2E"));
        assert!(!matches("Reduce", "_ZTS9ReduceAll") && !matches("Reduce", "x6Reduce"));
    }
}
