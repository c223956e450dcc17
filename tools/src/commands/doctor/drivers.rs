//! Finds the drivers that each API's loader would try.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tempfile::TempDir;

use super::finding::{Finding, Search};
use super::library::{self, Opened};
use crate::machine;
use crate::probe::{Api, Kind};
use crate::text::shell_word;

pub const VENDORS: &str = "OCL_ICD_VENDORS";
pub const VENDOR_PATH: &str = "OPENCL_VENDOR_PATH";
pub const ALTERNATIVES: &str = "ZE_ENABLE_ALT_DRIVERS";
/// Only Khronos' loader reads it.
pub const FILENAMES: &str = "OCL_ICD_FILENAMES";
const LEVEL_ZERO_DRIVERS: [&str; 4] = [
    "libze_intel_gpu.so.1",
    "libze_intel_gpu_legacy1.so.1",
    "libze_intel_vpu.so.1",
    "libze_intel_npu.so.1",
];

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    IcdFile(PathBuf),
    Variable(&'static str),
    /// The loader has a list of names to try.
    KnownName,
}

#[derive(Serialize)]
pub struct Driver {
    #[serde(skip)]
    api: Api,
    pub name: PathBuf,
    pub source: Source,
    /// Absent if it cannot be opened.
    pub path: Option<PathBuf>,
    /// The names of those that it has when it is the only driver.
    pub devices: Vec<String>,
    /// Has an ICD file for it alone.
    #[serde(skip)]
    own_folder: TempDir,
}

fn given(variable: &str) -> Option<String> {
    machine::variable(variable)?.into_string().ok()
}

/// Those that are installed, and what keeps any from being opened.
pub fn find(api: Api, limit: Duration) -> Result<(Vec<Driver>, Vec<Finding>)> {
    let (mut drivers, mut findings) = (Vec::new(), Vec::new());
    let listed = |variable, separator| {
        let list = given(variable)?;
        let names = list.split(separator).filter(|name| !name.is_empty());
        Some(Vec::from_iter(names.map(|name| (name.into(), Source::Variable(variable)))))
    };
    let named = match api {
        Api::Opencl => {
            listed(FILENAMES, ':').into_iter().flatten().chain(vendors(&mut findings)).collect()
        }
        Api::LevelZero => listed(ALTERNATIVES, ',').unwrap_or_else(|| {
            LEVEL_ZERO_DRIVERS.map(|name| (name.into(), Source::KnownName)).into()
        }),
    };
    for (name, source) in named {
        let own_folder = tempfile::tempdir()?;
        drivers.push(Driver { api, name, source, path: None, devices: Vec::new(), own_folder });
    }
    let export = match api {
        Api::Opencl => "clGetExtensionFunctionAddress",
        Api::LevelZero => "zeGetGlobalProcAddrTable",
    };
    let opened =
        super::at_once(&drivers, |it| library::open(&it.name, export, &it.search(), limit))?;
    let mut installed = Vec::new();
    for (mut driver, opened) in drivers.into_iter().zip(opened) {
        match (opened, &driver.source) {
            (Opened::At(path), _) => {
                fs::write(
                    driver.own_folder.path().join("own.icd"),
                    format!("{}\n", path.display()),
                )?;
                driver.path = Some(path);
            }
            (Opened::Absent, Source::KnownName) => continue,
            (Opened::Absent, _) => {
                let mut cause = format!("it names {:?}, and there is no such file", driver.name);
                if driver.name.components().count() == 1 {
                    cause += &format!(" in {}", library::places(&driver.name));
                }
                let fix = format!("install that driver again, or {}", driver.removal());
                findings.push(driver.search().broken("missing_library", cause, fix));
            }
            (Opened::Unusable(finding), _) => findings.push(finding),
        }
        installed.push(driver);
    }
    Ok((installed, findings))
}

/// By the rules of ocl-icd, which include those of Khronos' loader.
fn vendors(findings: &mut Vec<Finding>) -> Vec<(PathBuf, Source)> {
    let usual = PathBuf::from(given(VENDOR_PATH).unwrap_or("/etc/OpenCL/vendors".into()));
    let is_icd = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "icd");
    let in_folder = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        Vec::from_iter(entries.map(|entry| entry.path()).filter(is_icd))
    };
    let mut files = match given(VENDORS).map(PathBuf::from) {
        None => in_folder(&usual),
        Some(folder) if folder.is_dir() => in_folder(&folder),
        Some(file) if is_icd(&file) && usual.join(&file).exists() => vec![usual.join(file)],
        Some(file) if is_icd(&file) => vec![file],
        Some(library) => return vec![(library, Source::Variable(VENDORS))],
    };
    files.sort();
    let read = |file: PathBuf| {
        let search = Search::new("the name of an OpenCL driver", file.display());
        let word = shell_word(&file.to_string_lossy()).into_owned();
        let (cause, fix) = match fs::read_to_string(&file) {
            // The loaders drop the newline and nothing else.
            Ok(text) => match text.split('\n').next().unwrap_or_default() {
                "" => ("it names no library".into(), format!("sudo rm {word}")),
                name if name.trim_end() != name => (
                    format!("the name {name:?} ends in white space"),
                    format!(r"sudo sed -i 's/\s*$//' {word}"),
                ),
                name => return Some((name.into(), Source::IcdFile(file))),
            },
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                (error.to_string(), format!("sudo chmod a+r {word}"))
            }
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                ("it is not plain text".into(), format!("sudo rm {word}"))
            }
            Err(error) if file.is_dir() => (error.to_string(), format!("sudo rmdir {word}")),
            Err(error) if file.is_symlink() => (error.to_string(), format!("sudo rm {word}")),
            Err(error) => (error.to_string(), format!("unset {VENDORS}")),
        };
        findings.push(search.broken("bad_icd_file", cause, fix));
        None
    };
    files.into_iter().filter_map(read).collect()
}

impl Driver {
    pub fn search(&self) -> Search {
        let place = match &self.source {
            Source::IcdFile(file) => file.display().to_string(),
            Source::Variable(variable) => format!("the variable {variable}"),
            Source::KnownName => library::places(&self.name),
        };
        Search::new(format!("the {} driver {}", self.api.name(), self.name.display()), place)
    }

    /// How to keep the loader from it.
    pub fn removal(&self) -> String {
        match &self.source {
            Source::IcdFile(file) => format!("sudo rm {}", shell_word(&file.to_string_lossy())),
            Source::Variable(variable) => format!("unset {variable}"),
            Source::KnownName => format!("remove the package of {}", self.name.display()),
        }
    }

    /// Makes it the only driver that the command's loader tries.
    pub fn isolate(&self, command: &mut Command) {
        match self.api {
            // Older loaders of Khronos' need the slash.
            Api::Opencl => {
                command.env(VENDORS, self.own_folder.path().join("")).env_remove(FILENAMES)
            }
            Api::LevelZero => command.env(ALTERNATIVES, self.path.as_ref().unwrap_or(&self.name)),
        };
    }

    /// The kind of Intel's hardware that it is made for.
    pub fn serves(&self) -> Option<Kind> {
        let name = self.name.file_name()?.to_str()?;
        let is = |starts: [&str; 2]| starts.iter().any(|start| name.starts_with(start));
        (is(["libigdrcl", "libze_intel_gpu"]).then_some(Kind::Gpu)).or(is([
            "libze_intel_npu",
            "libze_intel_vpu",
        ])
        .then_some(Kind::Npu))
    }
}
