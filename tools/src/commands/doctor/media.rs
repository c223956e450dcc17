//! Finds an installed oneVPL or Media SDK.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::finding::{Finding, Search, install};
use super::library::{self, Opened};

const DISPATCHERS: usize = 2;
const LIBRARIES: [(&str, &str); 4] = [
    ("oneVPL dispatcher", "libvpl.so.2"),
    ("Media SDK dispatcher", "libmfx.so.1"),
    ("oneVPL GPU runtime", "libmfx-gen.so.1.2"),
    ("Media SDK GPU runtime", "libmfxhw64.so.1"),
];

#[derive(Serialize)]
pub struct Part {
    pub role: &'static str,
    /// With links followed, so its name ends in the version.
    pub path: PathBuf,
}

pub fn examine(limit: Duration, findings: &mut Vec<Finding>) -> Result<Vec<Part>> {
    let search = |(role, name): (&str, &str)| {
        Search::new(format!("the {role}, {name}"), library::places(Path::new(name)))
    };
    let open = |&it: &(&str, &str)| library::open(Path::new(it.1), "MFXClose", &search(it), limit);
    let opened = super::at_once(&LIBRARIES, open)?;
    let has_any = |some: &[Opened]| some.iter().any(|it| !matches!(it, Opened::Absent));
    if has_any(&opened[DISPATCHERS..]) && !has_any(&opened[..DISPATCHERS]) {
        let cause = "there is none, so only a program with its own can reach the GPU runtime";
        let fix = install(["libvpl2", "libvpl"]);
        findings.push(search(LIBRARIES[0]).broken("no_loader", cause, fix).lesser());
    }
    let mut parts = Vec::new();
    for ((role, _), opened) in LIBRARIES.into_iter().zip(opened) {
        match opened {
            Opened::At(path) => parts.push(Part { role, path }),
            Opened::Absent => {}
            Opened::Unusable(finding) => findings.push(finding),
        }
    }
    Ok(parts)
}
