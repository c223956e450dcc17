//! Shell completions and man pages, made from the commands' definitions.

#![forbid(unsafe_code)]

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Command;
pub use clap_complete::Shell;

pub fn completions(mut command: Command, shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "xputrace", &mut script);
    super::to_stdout(|out| out.write_all(&script))
}

pub fn man_pages(command: Command, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .with_context(|| format!("cannot write to {}; name a writable folder", folder.display()))
}
