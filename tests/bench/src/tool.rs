//! What a workload runs under.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::options::Options;
use crate::workload::Api;

#[derive(Clone, Copy, Debug)]
pub enum Tool<'a> {
    Untraced,
    Floor,
    Xputrace,
    XputraceAsLayer,
    /// Of that function.
    XputraceWithStacks(&'static str),
    Controlled(Control),
    Peer {
        peer: &'a Peer,
        device_timing: bool,
    },
}

impl Tool<'_> {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Untraced => "untraced",
            Self::Floor => "floor",
            Self::Xputrace => "xputrace",
            Self::XputraceAsLayer => "xputrace as a layer",
            Self::XputraceWithStacks(_) => "xputrace with stacks",
            Self::Controlled(control) => control.describe().0,
            Self::Peer { peer, .. } => peer.name(),
        }
    }
}

/// A way to record less.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Control {
    Paused,
    Filtered,
    Flight,
    Sampled,
    Untimed,
}

impl Control {
    /// Its name, and the variable and value that ask for it.
    pub fn describe(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Paused => ("paused", "XPUTRACE_START_PAUSED", "1"),
            Self::Filtered => ("filtered out", "XPUTRACE_EXCLUDE_FUNCTION", "*Arg*"),
            Self::Flight => ("flight recorder", "XPUTRACE_KEEP_SIZE", "4MB"),
            Self::Sampled => ("one in 100 timed", "XPUTRACE_DEVICE_TIMING", "100"),
            Self::Untimed => ("none timed", "XPUTRACE_DEVICE_TIMING", "none"),
        }
    }
}

#[derive(Debug)]
pub struct Peer {
    pub api: Api,
    launcher: PathBuf,
}

impl Peer {
    pub fn all_given(options: &Options) -> Vec<Self> {
        [(Api::OpenCl, &options.cliloader), (Api::LevelZero, &options.unitrace)]
            .into_iter()
            .filter_map(|(api, launcher)| Some(Self { api, launcher: launcher.clone()? }))
            .collect()
    }

    pub fn name(&self) -> &'static str {
        match self.api {
            Api::OpenCl => "CLIntercept",
            Api::LevelZero | Api::Npu | Api::Media => "unitrace",
        }
    }

    /// The fastest settings that still give a timeline. Neither peer keeps arguments in them.
    pub fn command(&self, program: &Path, device_timing: bool, output: &Path) -> Command {
        let mut command = Command::new(&self.launcher);
        match self.api {
            Api::OpenCl => command
                .env("CLI_ChromeTraceBufferingBlockingCallFlush", "0")
                .args(["-q", "-ccl"])
                .args(device_timing.then_some("-cdt"))
                .arg("--dump-dir"),
            Api::LevelZero | Api::Npu | Api::Media => command
                .arg("--chrome-call-logging")
                .args(device_timing.then_some("--chrome-kernel-logging"))
                .arg("--output-dir-path"),
        };
        command.arg(output).arg(program);
        command
    }
}
