//! Runs a program that may hang.

#![forbid(unsafe_code)]

use std::io;
use std::process::{Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

const POLL_PERIOD: Duration = Duration::from_millis(5);
/// One that is stuck in the kernel does not even die.
const DYING_TIME: Duration = Duration::from_secs(2);

/// `None` if it had to be killed.
pub fn run_within(command: &mut Command, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let (mut child, start) = (command.spawn()?, Instant::now());
    let mut is_killed = false;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok((!is_killed).then_some(status));
        }
        match start.elapsed().checked_sub(limit) {
            Some(_) if !is_killed => is_killed = child.kill().map(|()| true)?,
            Some(overdue) if overdue > DYING_TIME => return Ok(None),
            _ => sleep(POLL_PERIOD),
        }
    }
}
