//! Reads a trace as users do: through `summary`, `print` and `export`.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde_json::Value;
use xputrace_format::folder;

use crate::{Records, Sandbox};

pub struct Trace<'s> {
    sandbox: &'s Sandbox,
    path: PathBuf,
}

impl<'s> Trace<'s> {
    pub(crate) fn new(sandbox: &'s Sandbox, path: PathBuf) -> Self {
        Self { sandbox, path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// One for each process.
    pub fn files(&self) -> Vec<PathBuf> {
        if self.path.is_file() {
            return vec![self.path.clone()];
        }
        folder::trace_files(&self.path).expect("there is no trace")
    }

    /// The summary of a trace that must have no warning, and no dropped record.
    #[track_caller]
    pub fn summary(&self) -> Summary {
        let summary = self.summary_with_warnings();
        assert_eq!(summary.warnings(), [""; 0]);
        assert_eq!((summary.total("lost_calls"), summary.total("lost_device_records")), (0, 0));
        summary
    }

    #[track_caller]
    pub fn summary_with_warnings(&self) -> Summary {
        let output = self.sandbox.xputrace().arg("summary").arg(&self.path).arg("--json").succeed();
        Summary(serde_json::from_str(&output.stdout).unwrap())
    }

    /// The calls that `print` shows, by their start.
    #[track_caller]
    pub fn print(&self) -> Vec<PrintedCall> {
        let output = self.sandbox.xputrace().arg("print").arg(&self.path).succeed();
        output.stdout.lines().filter_map(PrintedCall::parse).collect()
    }

    #[track_caller]
    pub fn export(&self) -> Export {
        let path = self.path.with_extension("json");
        self.sandbox.xputrace().arg("export").arg(&self.path).arg("-o").arg(&path).succeed();
        let mut json: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        fs::remove_file(path).unwrap();
        Export { events: serde_json::from_value(json["traceEvents"].take()).unwrap() }
    }

    /// The raw records of a trace of one process.
    #[track_caller]
    pub fn records(&self) -> Records {
        let files = self.files();
        assert_eq!(files.len(), 1, "{files:?}");
        Records::read(&files[0])
    }
}

/// What `summary --json` wrote. Index it for the fields that have no method.
#[derive(Debug)]
pub struct Summary(Value);

impl Deref for Summary {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Summary {
    /// A field of `totals`.
    #[track_caller]
    pub fn total(&self, name: &str) -> u64 {
        self["totals"][name].as_u64().unwrap()
    }

    pub fn calls(&self, function: &str) -> u64 {
        self.counts("calls").get(function).copied().unwrap_or(0)
    }

    /// Timed device commands of that name.
    pub fn commands(&self, name: &str) -> u64 {
        self.counts("device").get(name).copied().unwrap_or(0)
    }

    /// By name, for the table `calls`, `device`, `pending` or `untimed`.
    pub fn counts(&self, table: &str) -> BTreeMap<&str, u64> {
        let mut counts = BTreeMap::new();
        for row in self[table].as_array().unwrap() {
            let name = row["name"].as_str().unwrap();
            *counts.entry(name).or_default() += row["count"].as_u64().unwrap();
        }
        counts
    }

    /// The first row of that name.
    #[track_caller]
    pub fn row(&self, table: &str, name: &str) -> &Value {
        let row = self[table].as_array().unwrap().iter().find(|row| row["name"] == name);
        row.unwrap_or_else(|| panic!("{name} is not in {:#}", self[table]))
    }

    pub fn warnings(&self) -> Vec<&str> {
        self["warnings"].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect()
    }
}

/// A line of `print`.
#[derive(Debug)]
pub struct PrintedCall {
    pub pid: u32,
    pub thread: u32,
    pub name: String,
    /// From the name on, such as `clFinish(command_queue=0x10) = CL_SUCCESS`.
    pub text: String,
}

impl PrintedCall {
    /// `None` for a stall or a loss.
    fn parse(line: &str) -> Option<Self> {
        let head = &line[..line.find('(')?];
        let (pid, thread) = head.split_whitespace().nth(1)?.split_once('/').unwrap();
        let name = head.split_whitespace().last()?;
        Some(Self {
            pid: pid.parse().unwrap(),
            thread: thread.parse().unwrap(),
            name: name.to_owned(),
            text: line[head.len() - name.len()..].to_owned(),
        })
    }
}

/// What `export` wrote as JSON.
pub struct Export {
    pub events: Vec<Value>,
}

impl Export {
    /// The complete events of the category `api` or `device`, by their start.
    pub fn slices(&self, category: &str) -> Vec<&Value> {
        let is_wanted = |event: &&Value| event["ph"] == "X" && event["cat"] == category;
        let mut slices = Vec::from_iter(self.events.iter().filter(is_wanted));
        slices.sort_by_key(|slice| Self::span(slice).0);
        slices
    }

    /// An event's start and end in nanoseconds.
    pub fn span(event: &Value) -> (i64, i64) {
        let nanos = |micros: f64| (micros * 1e3).round() as i64;
        let start = nanos(event["ts"].as_f64().unwrap());
        (start, start + event["dur"].as_f64().map_or(0, nanos))
    }
}
