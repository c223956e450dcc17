//! Builds the libraries that travel inside the command. Cargo cannot yet make one package depend
//! on another's shared library, so this runs a second cargo.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// Each package, and the file that it builds.
const LIBRARIES: [(&str, &str); 2] =
    [("xputrace-loader-layer", "libtrace.so"), ("xputrace-software-driver", "libze_software.so")];

fn main() -> Result<()> {
    let package = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let workspace = package.parent().context("the package has no workspace")?;
    // The outer cargo holds a lock on its own target folder. This one is above `OUT_DIR`, which
    // differs between builds, tests and lints, so that they share it.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let profile_folder = out.ancestors().nth(3).context("OUT_DIR is too short")?;
    let profile = profile_folder.file_name().unwrap_or_default().to_string_lossy();
    let target_folder = profile_folder.join("embedded");
    let built = build(workspace, &target_folder, &profile)?;

    let mut hasher = DefaultHasher::new();
    let mut inputs = BTreeSet::from([workspace.join("Cargo.lock")]);
    for (_, file) in LIBRARIES {
        let library = built.join(file);
        hasher.write(&fs::read(&library).with_context(|| format!("{file} was not built"))?);
        let rule = fs::read_to_string(library.with_extension("d"))?;
        // Generated files are always newer than the start of this script.
        for source in prerequisites(&rule).filter(|path| !path.starts_with(&target_folder)) {
            let folders = source.ancestors().take_while(|folder| folder.starts_with(workspace));
            let manifests = folders.map(|folder| folder.join("Cargo.toml"));
            inputs.extend(manifests.filter(|manifest| manifest.exists()));
            inputs.insert(source);
        }
    }
    for input in inputs {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    println!("cargo::rustc-env=FUNCTION_NAMES={}", function_names(workspace)?.join(" "));
    println!("cargo::rustc-env=EMBEDDED_FOLDER={}", built.display());
    println!("cargo::rustc-env=EMBEDDED_HASH={:016x}", hasher.finish());
    Ok(())
}

/// Those of the tracer's call tables, against which options are checked.
fn function_names(workspace: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(workspace.join("tracer"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "table") {
            let table = fs::read_to_string(path)?;
            let lines = table.lines().filter(|line| !line.starts_with('#'));
            let heads = lines.filter_map(|line| line.split_once('(')?.0.split_once("fn "));
            names.extend(heads.map(|(_, name)| name.to_owned()));
        }
    }
    names.sort();
    Ok(names)
}

/// Returns the folder that holds the libraries.
fn build(workspace: &Path, target_folder: &Path, profile: &str) -> Result<PathBuf> {
    let target = env::var("TARGET")?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(workspace).args(["build", "--locked", "--target", &target]);
    cargo.args(["--profile", if profile == "debug" { "dev" } else { profile }]);
    for (package, _) in LIBRARIES {
        cargo.args(["--package", package]);
    }
    cargo.env("CARGO_TARGET_DIR", target_folder).env("CARGO_BUILD_BUILD_DIR", target_folder);
    // Clippy would lint these packages a second time.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    ensure!(cargo.status()?.success(), "cannot build the embedded libraries");
    Ok(target_folder.join(target).join(profile))
}

/// The paths after the colon of a rule for make, in which a space is escaped.
fn prerequisites(rule: &str) -> impl Iterator<Item = PathBuf> {
    let paths = rule.split_once(": ").unwrap_or_default().1.replace("\\ ", "\0");
    let paths = paths.split_ascii_whitespace().map(|path| path.replace('\0', " ").into());
    paths.collect::<Vec<_>>().into_iter()
}
