//! Tells from a program's file why the tracer cannot get into it.

#![forbid(unsafe_code)]

use std::env;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use elf::abi::{EM_X86_64, PT_INTERP};
use elf::endian::AnyEndian;
use elf::file::Class;
use rustix::fs::{Mode, fgetxattr};
use rustix::process::{getgid, getuid};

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

/// As `execvp` does.
fn locate(program: &Path) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
    };
    if program.as_os_str().as_encoded_bytes().contains(&b'/') {
        return Some(program.to_owned()).filter(is_program);
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(is_program)
}
