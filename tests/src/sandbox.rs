//! Runs commands in a temporary folder, with a clean environment and a time limit.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

use crate::product::profile_folder;
use crate::{Trace, product};

/// Only there to end a hang, so it leaves room for a loaded machine.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The working folder of a test's commands. It is kept, and named, if the test fails.
pub struct Sandbox {
    folder: TempDir,
    traces: Cell<u32>,
}

impl Sandbox {
    #[expect(clippy::new_without_default, reason = "it makes a folder")]
    pub fn new() -> Self {
        let parent = fs::canonicalize(std::env::temp_dir()).unwrap();
        let folder = tempfile::Builder::new().prefix("xputrace-test-").tempdir_in(parent).unwrap();
        Self { folder, traces: Cell::new(0) }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Sorted.
    pub fn file_names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// It inherits only `PATH`, and sees PoCL as the one OpenCL driver.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Invocation<'_> {
        let mut command = Command::new(program);
        command.current_dir(self.path()).env_clear().process_group(0).stdin(Stdio::null());
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        // What is cached there serves all tests, and stays out of their folders.
        let home = profile_folder().join("test-home");
        fs::create_dir_all(&home).unwrap();
        command.env("HOME", home).env("OCL_ICD_VENDORS", "pocl.icd");
        // SAFETY: it makes only async-signal-safe calls.
        unsafe { command.pre_exec(reset_signals) };
        Invocation { sandbox: self, command }
    }

    pub fn xputrace(&self) -> Invocation<'_> {
        self.command(&product().command)
    }

    /// A trace's folder or file, relative to the sandbox. It need not exist yet.
    pub fn trace(&self, name: impl AsRef<Path>) -> Trace<'_> {
        Trace::new(self, self.path().join(name))
    }

    fn next_trace(&self) -> PathBuf {
        self.traces.set(self.traces.get() + 1);
        self.path().join(format!("trace{}", self.traces.get()))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("the test's files are in {}", self.path().display());
        }
    }
}

/// A command that has yet to run. It can be run untraced first, and then traced.
pub struct Invocation<'s> {
    sandbox: &'s Sandbox,
    command: Command,
}

impl<'s> Invocation<'s> {
    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.command.args(arguments);
        self
    }

    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.command.env(name, value);
        self
    }

    /// Has the Level Zero loader load the software driver, and no other. The loader is the
    /// system's, or the one in the folder that `XPUTRACE_TEST_LOADER` names.
    pub fn software_driver(&mut self) -> &mut Self {
        if let Some(folder) = std::env::var_os("XPUTRACE_TEST_LOADER") {
            self.env("LD_LIBRARY_PATH", folder);
        }
        self.env("ZE_ENABLE_ALT_DRIVERS", &product().software_driver)
    }

    /// Adds to the end of `LD_PRELOAD`, unless it is there.
    pub fn preload(&mut self, library: &Path) -> &mut Self {
        let list = self.command.get_envs().find(|(name, _)| *name == "LD_PRELOAD");
        let mut list: Vec<_> =
            list.and_then(|(_, list)| list).into_iter().flat_map(std::env::split_paths).collect();
        if !list.iter().any(|listed| listed == library) {
            list.push(library.to_owned());
        }
        self.env("LD_PRELOAD", std::env::join_paths(list).unwrap())
    }

    /// Preloads `libtrace.so`, and leaves the trace's name to it.
    pub fn preload_tracer(&mut self) -> &mut Self {
        self.preload(&product().library)
    }

    /// Makes later runs traced, into a new folder.
    pub fn prepare_trace(&mut self) -> Trace<'s> {
        let trace = self.sandbox.trace(self.sandbox.next_trace());
        self.preload_tracer().env("XPUTRACE_OUTPUT", trace.path());
        trace
    }

    /// Runs it traced. It must succeed.
    #[track_caller]
    pub fn trace(&mut self) -> (Output, Trace<'s>) {
        let trace = self.prepare_trace();
        (self.succeed(), trace)
    }

    /// Runs it untraced and then traced. Both must succeed, and print the same.
    #[track_caller]
    pub fn trace_unchanged(&mut self) -> (Output, Trace<'s>) {
        let untraced = self.succeed();
        let (traced, trace) = self.trace();
        let changed = untraced.stdout.lines().zip(traced.stdout.lines()).filter(|(a, b)| a != b);
        assert_eq!(Vec::from_iter(changed), [], "lines differ: (untraced, traced)");
        assert_eq!(untraced.stdout, traced.stdout);
        (traced, trace)
    }

    #[track_caller]
    pub fn succeed(&mut self) -> Output {
        let output = self.run();
        let Output { status, stdout, stderr } = &output;
        assert!(status.success(), "{:?}: {status}\n{stdout}\n{stderr}", self.command);
        output
    }

    /// Runs it to its end, whatever its status.
    pub fn run(&mut self) -> Output {
        self.start(Stdio::null()).wait()
    }

    /// Starts it with a pipe as its input, for [`Running::send_line`].
    pub fn spawn(&mut self) -> Running {
        self.start(Stdio::piped())
    }

    fn start(&mut self, stdin: Stdio) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let appender = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        self.command.stdin(stdin).stdout(appender(&stdout)).stderr(appender(&stderr));
        let child = self.command.spawn().unwrap_or_else(|error| {
            let program = self.command.get_program();
            panic!("cannot run {program:?}: {error}; tests/run installs what the tests need")
        });
        Running { child, stdout, stderr }
    }
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Dropping it before its end kills the process and its children.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: i32) {
        assert_eq!(kill(self.pid() as i32, signal), 0);
    }

    pub fn send_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn output_so_far(&self) -> String {
        read(&self.stdout)
    }

    /// Waits until it has written `text` to stdout.
    pub fn wait_for_output(&mut self, text: &str) {
        wait_until(text, || {
            let (ended, found) =
                (self.child.try_wait().unwrap(), read(&self.stdout).contains(text));
            assert!(found || ended.is_none(), "{ended:?} before {text:?}:\n{}", read(&self.stderr));
            found
        });
    }

    pub fn wait(mut self) -> Output {
        wait_until("the process's end", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        Output { status, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            kill(-(self.pid() as i32), libc::SIGKILL);
            let _ = self.child.wait();
            eprintln!("killed a process that wrote:\n{}{}", read(&self.stdout), read(&self.stderr));
        }
    }
}

/// Polls, and fails the test at the time limit.
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < TIME_LIMIT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2) + start.elapsed().min(TIME_LIMIT / 100) / 20);
    }
}

/// A test run that was started in the background or under `nohup` ignores some.
fn reset_signals() -> std::io::Result<()> {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: the default is a valid disposition for each.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(())
}

fn kill(target: i32, signal: i32) -> i32 {
    // SAFETY: it takes no pointers.
    unsafe { libc::kill(target, signal) }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
