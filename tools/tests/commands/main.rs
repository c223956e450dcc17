//! Runs the command on traces that are built record by record.

mod builder;
mod cluster;
mod device_time;
mod diff;
mod energy;
mod export;
mod launching;
mod manual;
mod parquet;
mod ranges;
mod reading;
mod samples;
mod timelines;

use std::process::{Command, Output};

use tempfile::TempDir;

use builder::Builder;

/// A folder in which these processes are the trace called `trace`.
fn folder_with(processes: impl IntoIterator<Item = Builder>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for process in processes {
        process.write(&folder.path().join("trace"));
    }
    folder
}

fn xputrace(folder: &TempDir) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xputrace"));
    command.current_dir(folder).env("TZ", "UTC").env_remove("XPUTRACE_OUTPUT");
    command.env("XDG_CACHE_HOME", folder.path().join("cache"));
    command
}

fn run(folder: &TempDir, arguments: &str) -> Output {
    xputrace(folder).args(arguments.split(' ')).output().unwrap()
}

/// All that a user would see.
fn transcript(folder: &TempDir, arguments: &str) -> String {
    let Output { status, stdout, stderr } = run(folder, arguments);
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    format!("$ xputrace {arguments}\n{stdout}--- stderr\n{stderr}--- {status}\n")
}

fn summary_json(folder: &TempDir) -> serde_json::Value {
    serde_json::from_slice(&run(folder, "summary trace --json").stdout).unwrap()
}
