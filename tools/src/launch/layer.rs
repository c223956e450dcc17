//! Has the loaders open the tracer as a layer, for programs that `LD_PRELOAD` cannot reach.
//!
//! Level Zero has no slot for a third layer, so a link to the tracer takes the name of its tracing
//! layer, in a folder that is searched first.

#![forbid(unsafe_code)]

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use xputrace_format::counters::LOADER;

use super::recording::append_to_list;
use crate::machine;

const TRACING_LAYER: &str = "libze_tracing_layer.so.1";
const ENABLE_VARIABLE: &str = "ZE_ENABLE_TRACING_LAYER";
/// Where newer loaders look for their layers, and the static stub for the loader.
const FOLDER_VARIABLE: &str = "ZEL_LIBRARY_PATH";
pub(super) const DYNAMIC_LINKER: &str = "/lib64/ld-linux-x86-64.so.2";

pub fn apply(command: &mut Command, tracer: &Path) -> Result<()> {
    ensure!(
        env::var_os(ENABLE_VARIABLE).is_none_or(|value| value != "1"),
        "--via layer would displace Level Zero's tracing layer, which {ENABLE_VARIABLE} asks for; \
         unset it, or use --via preload"
    );
    command.env(xputrace_format::settings::LIBRARY_VARIABLE, tracer);
    // The last is the outermost.
    append_to_list(command, "OPENCL_LAYERS", tracer);

    // The folders stay, because a program's children may outlive it.
    let folder = tracer.with_file_name("layer");
    link(tracer, &folder, TRACING_LAYER.as_ref())?;
    let mut search_path = folder.into_os_string();
    if let Some(inherited) = machine::variable("LD_LIBRARY_PATH") {
        search_path.extend([":".as_ref(), inherited.as_os_str()]);
    }
    // Links are followed, as they are for `$ORIGIN`.
    let program =
        machine::locate(command.get_program().as_ref()).and_then(|it| it.canonicalize().ok());
    let layers_folder = machine::variable(FOLDER_VARIABLE).map(PathBuf::from);
    if let Some(real) = layers_folder.or_else(|| folder_ahead(&program?, &search_path, tracer)) {
        command.env(FOLDER_VARIABLE, mirror(&real, tracer)?);
    }
    command.env("LD_LIBRARY_PATH", search_path).env(ENABLE_VARIABLE, "1");
    Ok(())
}

/// The loader's folder, if a `DT_RPATH` has the real tracing layer found ahead of the search path.
fn folder_ahead(program: &Path, search_path: &OsStr, tracer: &Path) -> Option<PathBuf> {
    // A script has no search path of its own, and neither has this command.
    let loader = resolve(LOADER, program, search_path)
        .or_else(|| resolve(LOADER, &env::current_exe().ok()?, search_path))?;
    let is_real = |layer: PathBuf| layer.canonicalize().ok() != tracer.canonicalize().ok();
    let finds_real = |user: &Path| resolve(TRACING_LAYER, user, search_path).is_some_and(is_real);
    (finds_real(&loader) || finds_real(program)).then(|| loader.with_file_name(""))
}

/// Asks the dynamic linker which file `user` would get for a library's name. Nothing is run.
fn resolve(name: &str, user: &Path, search_path: &OsStr) -> Option<PathBuf> {
    let mut linker = Command::new(DYNAMIC_LINKER);
    linker.arg("--list").arg(user).env("LD_PRELOAD", name).env("LD_LIBRARY_PATH", search_path);
    let listing = String::from_utf8(linker.output().ok()?.stdout).ok()?;
    listing.lines().find_map(|line| {
        let found = line.trim_start().strip_prefix(name)?.strip_prefix(" => ")?;
        Some(found.rsplit_once(" (")?.0.into())
    })
}

/// A folder like `real`, but for its tracing layer. The loader, its validation layer and what they
/// find beside themselves thus stay the same files.
fn mirror(real: &Path, tracer: &Path) -> Result<PathBuf> {
    let cannot_read = || format!("cannot read the Level Zero loader's folder, {}", real.display());
    let real = real.canonicalize().with_context(cannot_read)?;
    let mut hasher = DefaultHasher::new();
    real.hash(&mut hasher);
    let folder = tracer.with_file_name(format!("layer-{:016x}", hasher.finish()));
    link(tracer, &folder, TRACING_LAYER.as_ref())?;
    for entry in fs::read_dir(&real).with_context(cannot_read)? {
        let name = entry?.file_name();
        link(&real.join(&name), &folder, &name)?;
    }
    Ok(folder)
}

/// Keeps a link of that name, if there is one.
fn link(target: &Path, folder: &Path, name: &OsStr) -> Result<()> {
    match fs::create_dir_all(folder).and_then(|()| symlink(target, folder.join(name))) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome.with_context(|| format!("cannot make a link in {}", folder.display())),
    }
}
