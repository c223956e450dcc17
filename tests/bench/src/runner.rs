//! Runs programs under tools, checks what was recorded, and deletes it.

use std::env;
use std::ffi::OsStr;
use std::num::NonZeroU32;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::completeness::{self, Summary};
use crate::machine;
use crate::options::Options;
use crate::process::{self, Finished, Usage};
use crate::product::{self, Product};
use crate::tool::{Peer, Tool};
use crate::workload::{Api, Job, Length, Report, Workloads};

pub struct Runner {
    pub options: Options,
    product: Product,
    peers: Vec<Peer>,
    workloads: Workloads,
    scratch: TempDir,
}

/// A workload's run, whose recording was complete.
#[derive(Debug, Default)]
pub struct Run {
    pub report: Report,
    pub usage: Usage,
    pub output_bytes: u64,
}

/// A finished process and its output, which is deleted when this is dropped.
pub struct Recording {
    finished: Finished,
    output: PathBuf,
    _folder: TempDir,
}

impl Recording {
    pub fn output(&self) -> &Path {
        &self.output
    }

    pub fn stdout(&self) -> &str {
        &self.finished.stdout
    }

    pub fn usage(&self) -> Usage {
        self.finished.usage
    }

    pub fn bytes(&self) -> Result<u64> {
        size_of_folder(&self.output)
    }
}

fn size_of_folder(folder: &Path) -> Result<u64> {
    completeness::files_under(folder)?.iter().map(|file| Ok(file.metadata()?.len())).sum()
}

impl Runner {
    pub fn new(options: Options, apis: impl Iterator<Item = Api>) -> Result<Self> {
        let product = Product::beside_this_program()?;
        if !options.no_build {
            product.build()?;
        }
        let parent = path::absolute(options.scratch.as_ref().unwrap_or(&product.folder))?;
        let scratch = TempDir::with_prefix_in("bench-", parent)
            .context("cannot create a folder for traces; name another with --scratch")?;
        let workloads = Workloads::open(options.workloads.as_deref().unwrap_or(scratch.path()))?;
        if options.prepare {
            workloads.floor()?;
            for api in apis {
                workloads.program(api)?;
            }
        }
        let peers = Peer::all_given(&options);
        Ok(Self { options, product, peers, workloads, scratch })
    }

    pub fn describe(&self) -> Result<String> {
        let mut text = format!(
            "{}, {} cores. Traces are written to {}. Figures are medians of {} interleaved rounds, \
             with the lowest and highest in brackets.",
            machine::processor(),
            machine::cores(),
            machine::file_system(self.scratch.path())?,
            self.options.rounds,
        );
        if self.options.shrink > NonZeroU32::MIN {
            text += &format!(" **A trial**: counts are divided by {}.", self.options.shrink);
        }
        Ok(text)
    }

    pub fn peer(&self, api: Api, device_timing: bool) -> Option<Tool<'_>> {
        let peer = self.peers.iter().find(|peer| peer.api == api)?;
        Some(Tool::Peer { peer, device_timing })
    }

    pub fn operations(&self, full_count: u64) -> Length {
        Length::Operations(full_count.div_ceil(self.options.shrink.get().into()))
    }

    pub fn idle_program(&self) -> Result<PathBuf> {
        self.workloads.idle()
    }

    pub fn clblast_program(&self) -> Result<PathBuf> {
        self.workloads.clblast()
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn rounds(&self) -> usize {
        self.options.rounds.get() as usize
    }

    pub fn run(&self, tool: Tool, job: Job) -> Result<Run> {
        self.run_and_check(tool, job).with_context(|| format!("{} ({})", tool.name(), job.mode))
    }

    fn run_and_check(&self, tool: Tool, job: Job) -> Result<Run> {
        let program = self.workloads.program(job.api)?;
        let recording = self.record(tool, job.api, &program, &job.arguments())?;
        let report = Report::parse(&recording.finished.stdout)?;
        match tool {
            Tool::Untraced => {}
            Tool::Floor => completeness::check_floor(&recording.output, &report)?,
            // A process that makes no call leaves no trace.
            Tool::Xputrace if report.calls == 0 => {}
            Tool::Xputrace | Tool::XputraceAsLayer => {
                self.summary(&recording)?.check_against(&report)?
            }
            Tool::XputraceWithStacks(function) => {
                self.summary(&recording)?.check_stacks(&report, function)?
            }
            Tool::Controlled(control) => {
                self.summary(&recording)?.check_control(&report, control)?
            }
            // unitrace calls `zeInit` first, and the loader passes on only the first such call.
            Tool::Peer { .. } if report.repeated_call == "zeInit" => {}
            Tool::Peer { .. } => completeness::check_peer(&recording.output, &report)?,
        }
        let output_bytes = match tool {
            Tool::Untraced | Tool::Floor => 0,
            _ => recording.bytes()?,
        };
        Ok(Run { report, usage: recording.finished.usage, output_bytes })
    }

    /// Runs any program, and leaves checking the output to the caller.
    pub fn record(
        &self,
        tool: Tool,
        api: Api,
        program: &Path,
        arguments: &[String],
    ) -> Result<Recording> {
        self.record_with(&[], tool, api, program, arguments)
    }

    pub fn record_with(
        &self,
        variables: &[(&str, PathBuf)],
        tool: Tool,
        api: Api,
        program: &Path,
        arguments: &[String],
    ) -> Result<Recording> {
        let folder = TempDir::new_in(self.scratch.path())?;
        let output = folder.path().join("output");
        let mut command = self.command(tool, program, &output)?;
        command.envs(variables.iter().cloned());
        use_default_settings(&mut command);
        if api == Api::Npu {
            command.env("ZE_SOFTWARE_NPU", "1");
        }
        if api == Api::Media {
            command.env("LD_LIBRARY_PATH", program.parent().unwrap_or(program));
        } else if api != Api::OpenCl {
            self.select_level_zero_stack(&mut command)?;
        }
        let finished = process::run(command.args(arguments))?;
        Ok(Recording { finished, output, _folder: folder })
    }

    /// Traces the job once for each rank, one after the other, into one trace.
    pub fn record_ranks(&self, job: Job, ranks: u32) -> Result<Recording> {
        let each = format!(
            r#"for rank in $(seq 0 {}); do PMI_RANK=$rank PMI_SIZE={ranks} "$0" "$@" || exit; done"#,
            ranks - 1
        );
        let program = self.workloads.program(job.api)?.display().to_string();
        let arguments = [vec!["-c".into(), each, program], job.arguments()].concat();
        self.record(Tool::Xputrace, job.api, Path::new("sh"), &arguments)
    }

    /// Runs `xputrace` in an empty folder, and discards what it writes. Gives the size of that too.
    pub fn time_command(&self, arguments: &[&OsStr]) -> Result<(Usage, u64)> {
        let folder = TempDir::new_in(self.scratch.path())?;
        let mut command = Command::new(self.product.file(product::COMMAND)?);
        // `diff` gives a verdict by its status.
        let statuses: &[i32] = if arguments[0] == "diff" { &[0, 2] } else { &[0] };
        command.args(arguments).current_dir(&folder).stdout(Stdio::null());
        Ok((process::time(&mut command, statuses)?, size_of_folder(folder.path())?))
    }

    pub fn summary_of(&self, job: Job) -> Result<Summary> {
        let program = self.workloads.program(job.api)?;
        self.summary(&self.record(Tool::Xputrace, job.api, &program, &job.arguments())?)
    }

    pub fn summary(&self, recording: &Recording) -> Result<Summary> {
        let mut command = Command::new(self.product.file(product::COMMAND)?);
        let finished = process::run(command.arg("summary").arg(&recording.output).arg("--json"))?;
        serde_json::from_str(&finished.stdout).context("cannot read the trace's summary")
    }

    fn command(&self, tool: Tool, program: &Path, output: &Path) -> Result<Command> {
        let mut command = Command::new(program);
        let (library, output_variable) = match tool {
            Tool::Untraced => return Ok(command),
            Tool::Peer { peer, device_timing } => {
                return Ok(peer.command(program, device_timing, output));
            }
            Tool::XputraceAsLayer => {
                let mut record = Command::new(self.product.file(product::COMMAND)?);
                record.args(["record", "--via", "layer", "-o"]).arg(output).arg(program);
                return Ok(record);
            }
            Tool::XputraceWithStacks(function) => {
                command.env("XPUTRACE_STACKS", function);
                (self.product.file(product::LIBRARY)?, "XPUTRACE_OUTPUT")
            }
            Tool::Controlled(control) => {
                let (_, variable, value) = control.describe();
                command.env(variable, value);
                (self.product.file(product::LIBRARY)?, "XPUTRACE_OUTPUT")
            }
            Tool::Floor => (self.workloads.floor()?, "FLOOR_COUNT_FILE"),
            Tool::Xputrace => (self.product.file(product::LIBRARY)?, "XPUTRACE_OUTPUT"),
        };
        command.env("LD_PRELOAD", library).env(output_variable, output);
        Ok(command)
    }

    fn select_level_zero_stack(&self, command: &mut Command) -> Result<()> {
        command.env("ZE_ENABLE_ALT_DRIVERS", self.product.file(product::SOFTWARE_DRIVER)?);
        if let Some(loader) = &self.options.level_zero_loader {
            let inherited = env::var_os("LD_LIBRARY_PATH");
            let folders =
                [loader.clone()].into_iter().chain(inherited.iter().flat_map(env::split_paths));
            command.env("LD_LIBRARY_PATH", env::join_paths(folders)?);
        }
        Ok(())
    }
}

/// Hides whatever the caller's shell has set for the tracer and the software driver.
fn use_default_settings(command: &mut Command) {
    for (name, _) in env::vars_os() {
        let is_setting = ["XPUTRACE_", "ZE_SOFTWARE_"]
            .iter()
            .any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
        if is_setting && command.get_envs().all(|(set_here, _)| set_here != name) {
            command.env_remove(name);
        }
    }
}

/// Measures every contender once a round, and returns each one's results in the order of the
/// rounds. Each round starts one contender later, so that none always runs in another's wake.
pub fn interleave<C, T>(
    rounds: usize,
    contenders: &[C],
    mut measure: impl FnMut(&C) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut results: Vec<Vec<T>> = contenders.iter().map(|_| Vec::new()).collect();
    for round in 0..rounds {
        for turn in 0..contenders.len() {
            let index = (round + turn) % contenders.len();
            results[index].push(measure(&contenders[index])?);
        }
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contenders_take_turns_to_go_first() -> Result<()> {
        let mut clock = 0..;
        let results = interleave(2, &["a", "b", "c"], |_| Ok(clock.next().unwrap()))?;
        assert_eq!(results, [[0, 5], [1, 3], [2, 4]]);
        Ok(())
    }
}
