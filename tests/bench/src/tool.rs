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
            Self::Peer { peer, .. } => peer.name(),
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
