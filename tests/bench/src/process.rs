//! Runs a process to its end, and tells what it used.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// Covers all of a process's threads, its exit, and the children that it waited for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub wall: Duration,
    pub cpu: Duration,
    pub peak_resident_bytes: u64,
}

pub struct Finished {
    pub usage: Usage,
    pub stdout: String,
}

/// Fails, with the end of the process's stderr, unless the process succeeds.
pub fn run(command: &mut Command) -> Result<Finished> {
    // Files, because a pipe would need a reader running beside the measured process.
    let stdout = tempfile::tempfile()?;
    let usage = time(command.stdout(stdout.try_clone()?), &[0])?;
    Ok(Finished { usage, stdout: text_of(stdout)? })
}

/// The same for any of these statuses, with the output left to the caller.
pub fn time(command: &mut Command, statuses: &[i32]) -> Result<Usage> {
    let program = command.get_program().display().to_string();
    let stderr = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stderr(stderr.try_clone()?);

    let start = Instant::now();
    let child = command.spawn().with_context(|| format!("cannot start {program}"))?;
    let (status, used) = wait_with_usage(child)?;
    let wall = start.elapsed();

    let is_expected = status.code().is_some_and(|code| statuses.contains(&code));
    ensure!(is_expected, "{program} ended with {status}: {}", last_lines(&text_of(stderr)?));
    Ok(Usage {
        wall,
        cpu: duration(used.ru_utime) + duration(used.ru_stime),
        peak_resident_bytes: used.ru_maxrss as u64 * 1024,
    })
}

fn wait_with_usage(child: Child) -> io::Result<(ExitStatus, libc::rusage)> {
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, for which zero is valid.
    let mut used: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals, and nothing else can wait for a child we own.
    if unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut used) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((ExitStatus::from_raw(status), used))
}

fn duration(time: libc::timeval) -> Duration {
    Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
}

fn text_of(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(5)..].join(" / ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_carries_the_status_and_the_message() {
        let failure = run(Command::new("sh").args(["-c", "echo no device >&2; exit 3"]));
        let message = failure.err().unwrap().to_string();
        assert_eq!(message, "sh ended with exit status: 3: no device");
    }
}
