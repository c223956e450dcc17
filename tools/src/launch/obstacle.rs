//! Tells from a program's file why the tracer cannot get into it, or saw nothing there.

#![forbid(unsafe_code)]

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use elf::abi::{EM_X86_64, PT_INTERP};
use elf::endian::AnyEndian;
use elf::file::Class;
use rustix::fs::{Mode, fgetxattr};
use rustix::process::{getgid, getuid};

use super::layer::DYNAMIC_LINKER;
use crate::api::Api;
use crate::machine::locate;

/// These start a program elsewhere, or with another environment.
const GATEKEEPERS: [&str; 8] =
    ["sudo", "su", "ssh", "docker", "podman", "flatpak", "snap", "sbatch"];

/// What stands in the way, and the remedy.
pub fn obstacle(program: &Path) -> Option<&'static str> {
    let file = File::open(locate(program)?).ok()?;
    let (metadata, elf) =
        (file.metadata().ok()?, elf::ElfStream::<AnyEndian, _>::open_stream(&file).ok()?);
    let (mode, user) = (Mode::from_raw_mode(metadata.mode()), getuid());
    if elf.ehdr.class != Class::ELF64 || elf.ehdr.e_machine != EM_X86_64 {
        Some("it is 32-bit or for another processor; build it for x86-64")
    } else if mode.contains(Mode::SUID) && metadata.uid() != user.as_raw()
        || mode.contains(Mode::SGID) && metadata.gid() != getgid().as_raw()
        || !user.is_root() && fgetxattr(&file, "security.capability", &mut [0_u8; 64]).is_ok()
    {
        Some(
            "it is set-uid, set-gid or has capabilities, so it ignores LD_PRELOAD; run a plain copy of it",
        )
    } else if !elf.segments().iter().any(|segment| segment.p_type == PT_INTERP) {
        Some("it is statically linked, so it ignores LD_PRELOAD; link it dynamically")
    } else {
        None
    }
}

/// For a program with no [`obstacle`] that left no trace: the cause, a semicolon and a remedy.
/// It has no status if it was stopped.
pub fn why_no_calls(program: &Path, status: Option<ExitStatus>) -> String {
    let (linked, name) = (linked_libraries(program), program.file_name().unwrap_or_default());
    let has = |api: &Api| linked.iter().any(|(library, _)| library == api.loader());
    let missing = linked.iter().find(|(_, is_found)| !is_found);
    let failure = status.filter(|status| !status.success());
    match (failure, missing, [Api::Opencl, Api::LevelZero].into_iter().find(has)) {
        (Some(_), Some((library, _)), _) => {
            format!(
                "it needs {library}, which is missing; install it, or add its folder to LD_LIBRARY_PATH"
            )
        }
        (Some(status), ..) => format!("it failed ({status}) before any call; see its own messages"),
        _ if GATEKEEPERS.iter().any(|it| name == *it) => {
            let name = name.display();
            format!(
                "{name} does not pass LD_PRELOAD on; run xputrace under {name}, not {name} under xputrace"
            )
        }
        (.., Some(api)) => {
            format!("it links {} and never called it; check how it picks its device", api.loader())
        }
        _ => "it links no OpenCL or Level Zero loader, and neither it nor a child used one; check \
              how it picks its device, and if its children lose LD_PRELOAD, try --via layer"
            .to_owned(),
    }
}

/// Each with whether it is found. The dynamic linker is asked, and nothing is run.
fn linked_libraries(program: &Path) -> Vec<(String, bool)> {
    let list =
        |path| Command::new(DYNAMIC_LINKER).arg(path).env("LD_TRACE_LOADED_OBJECTS", "1").output();
    let listing = locate(program).and_then(|path| path.canonicalize().and_then(list).ok());
    let listing = String::from_utf8_lossy(listing.as_ref().map_or(&[], |it| &it.stdout));
    let libraries = listing.lines().filter_map(|line| line.trim().split_once(" => "));
    libraries.map(|(name, place)| (name.to_owned(), place != "not found")).collect()
}
