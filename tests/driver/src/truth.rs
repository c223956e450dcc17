//! The truth file: JSON lines of what really happened. README.md lists the fields.

use std::fmt::{self, Display, Write};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

use crate::config::config;
use crate::os::{self, SharedLog};

static LOG: OnceLock<SharedLog> = OnceLock::new();
static PENDING_COMMANDS: AtomicU64 = AtomicU64::new(0);

pub fn open(path: &Path) -> io::Result<()> {
    let log = SharedLog::open(path)?;
    LOG.get_or_init(|| log);
    Ok(())
}

#[inline(always)]
pub fn enabled() -> bool {
    LOG.get().is_some()
}

/// A misuse that would hurt on real hardware.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    DestroyedObject,
    ChangedList,
    FreedMemory,
    BadAddress,
    Leak,
    CopyOnlyList,
    ListState,
    CounterBasedEvent,
    NoTimestamps,
    ForeignObject,
}

impl Rule {
    #[cold]
    pub fn broken(self, detail: impl Display) {
        let name = match self {
            Self::DestroyedObject => "destroyed-object",
            Self::ChangedList => "changed-list",
            Self::FreedMemory => "freed-memory",
            Self::BadAddress => "bad-address",
            Self::Leak => "leak",
            Self::CopyOnlyList => "copy-only-list",
            Self::ListState => "list-state",
            Self::CounterBasedEvent => "counter-based-event",
            Self::NoTimestamps => "no-timestamps",
            Self::ForeignObject => "foreign-object",
        };
        if enabled() {
            Line::new("violation").text("rule", name).text("detail", &detail.to_string()).write();
        }
    }
}

/// Notes a synchronise call that is allowed to block.
pub fn host_wait(function: &str, timeout: u64, is_ready: impl FnOnce() -> bool) {
    if enabled() && timeout != 0 {
        Line::new("wait")
            .text("function", function)
            .value("tid", os::thread_id())
            .value("timeout", timeout)
            .value("blocked", !is_ready())
            .write();
    }
}

pub fn commands_submitted(count: u64) {
    PENDING_COMMANDS.fetch_add(count, Relaxed);
}

pub fn command_finished() {
    PENDING_COMMANDS.fetch_sub(1, Relaxed);
}

pub fn forget_pending() {
    PENDING_COMMANDS.store(0, Relaxed);
}

pub fn report_exit() {
    Line::new("exit").value("pending", PENDING_COMMANDS.load(Relaxed)).write();
}

/// One JSON object in the making.
#[must_use]
pub struct Line(String);

impl Line {
    pub fn new(line_type: &str) -> Self {
        let mut text = String::with_capacity(512);
        text.extend(["{\"type\":\"", line_type, "\""]);
        Self(text).value("pid", std::process::id()).text("driver", &config().library)
    }

    /// Adds something that already displays as JSON.
    pub fn value(mut self, key: &str, value: impl Display) -> Self {
        write!(self.0, ",\"{key}\":{value}").expect("writing to a string cannot fail");
        self
    }

    pub fn optional(self, key: &str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.value(key, value),
            None => self.value(key, "null"),
        }
    }

    pub fn text(self, key: &str, text: &str) -> Self {
        self.value(key, Quoted(text))
    }

    pub fn array(self, key: &str, items: impl IntoIterator<Item: Display>) -> Self {
        let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
        self.value(key, format_args!("[{}]", items.join(",")))
    }

    pub fn write(mut self) {
        static COMPLAINT: Once = Once::new();
        self.0.push_str("}\n");
        if let Some(Err(error)) = LOG.get().map(|log| log.append(&self.0)) {
            COMPLAINT.call_once(|| {
                eprintln!("software Level Zero driver: the truth file is incomplete: {error}");
            });
        }
    }
}

/// Displays as a JSON string.
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' => write!(out, "\\{character}")?,
                ..' ' => write!(out, "\\u{:04x}", character as u32)?,
                _ => out.write_char(character)?,
            }
        }
        out.write_char('"')
    }
}

/// Displays a handle as a JSON string.
pub struct Hex(pub usize);

impl Display for Hex {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "\"{:#x}\"", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_kernel_name_stays_valid_json() {
        assert_eq!(Quoted("a\"b\\c\né").to_string(), r#""a\"b\\c\u000aé""#);
    }
}
