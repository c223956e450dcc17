//! The binaries under test, which lie beside this program.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

pub const LIBRARY: &str = "libtrace.so";
pub const COMMAND: &str = "xputrace";
pub const SOFTWARE_DRIVER: &str = "libze_software.so";

pub struct Product {
    pub folder: PathBuf,
}

impl Product {
    pub fn beside_this_program() -> Result<Self> {
        let mut folder = env::current_exe().context("cannot find this program's folder")?;
        folder.pop();
        Ok(Self { folder })
    }

    pub fn build(&self) -> Result<()> {
        // A debug build would go on to measure whatever lies in the debug folder.
        ensure!(!cfg!(debug_assertions), "run the benchmark with --release");
        let status = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args(["build", "--release", "-p", "xputrace"])
            .arg("--target-dir")
            .arg(self.folder.parent().unwrap_or(Path::new("/")))
            .status()
            .context("cannot run cargo in the source folder; pass --no-build to skip building")?;
        ensure!(status.success(), "cargo could not build xputrace");
        // The command's build script has built the libraries that it carries.
        let target = format!("embedded/{}-unknown-linux-gnu/release", env::consts::ARCH);
        for library in [LIBRARY, SOFTWARE_DRIVER] {
            fs::copy(self.folder.join(&target).join(library), self.folder.join(library))
                .with_context(|| format!("cannot copy {library}"))?;
        }
        Ok(())
    }

    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        ensure!(path.is_file(), "{} is missing", path.display());
        Ok(path)
    }
}
