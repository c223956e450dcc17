//! `xputrace header`: prints `xputrace.h`, since `cargo install` delivers only the command.

#![forbid(unsafe_code)]

use std::io::Write;

pub fn run() -> anyhow::Result<()> {
    super::to_stdout(|out| out.write_all(include_bytes!("../../../include/xputrace.h")))
}
