//! `xputrace lib-path`: where `libtrace.so` is.

#![forbid(unsafe_code)]

use std::io::Write;

use anyhow::Result;

use crate::launch::TRACER;

pub fn run() -> Result<()> {
    let path = TRACER.unpack()?;
    super::to_stdout(|out| {
        out.write_all(path.as_os_str().as_encoded_bytes())?;
        writeln!(out)
    })
}
