//! Runs a program untraced and traced, and holds the trace against the driver's truth.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use serde_json::Value;
use xputrace::model::{self, DeviceCommand, Outcome, Process, Untimed};
use xputrace_format::Finished;
use xputrace_tests::{Invocation, Output, Sandbox, Trace};

const START_TOLERANCE_NS: i64 = 5000;

/// A kernel's name or a truth line's kind, and its group count or bytes.
pub type Identity = (String, u64);

/// What became of the program's commands. All that were timed agree with the truth.
#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    pub timed: usize,
    pub untimed: Vec<Untimed>,
    pub pending: usize,
}

struct Truth(Vec<Value>);

impl Truth {
    fn lines(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |line| line["type"] == kind)
    }

    fn fields(&self, kind: &str, field: &str) -> Vec<&Value> {
        self.lines(kind).map(|line| &line[field]).collect()
    }

    /// In the order of submission.
    fn work(&self) -> BTreeMap<Identity, Vec<&Value>> {
        let mut lines = Vec::from_iter(self.lines("command"));
        lines.sort_by_key(|line| (number(&line["submit_ns"]), number(&line["start_ns"])));
        let mut work = BTreeMap::<_, Vec<_>>::new();
        for line in lines {
            let identity = match line["kind"].as_str().unwrap() {
                "signal" | "wait" | "reset" | "lists" | "graph" => continue,
                "kernel" => (line["name"].as_str().unwrap(), number(&line["groups"][0])),
                kind => (kind, line["bytes"].as_u64().unwrap_or(0)),
            };
            work.entry((identity.0.to_owned(), identity.1)).or_default().push(line);
        }
        work
    }
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The kind of truth line that goes with a command's name.
fn kind(name: &str) -> &str {
    match name.strip_prefix("zeCommandListAppend").unwrap_or(name) {
        "MemoryCopy" => "copy",
        "MemoryCopyRegion" => "copy_region",
        "MemoryFill" => "fill",
        "Barrier" => "barrier",
        "ImageCopy" => "image_copy",
        "ImageCopyToMemory" => "image_to_memory",
        "ImageCopyFromMemory" => "image_from_memory",
        "WriteGlobalTimestamp" => "write_timestamp",
        "MemoryPrefetch" => "prefetch",
        "MemAdvise" => "advise",
        kernel => kernel,
    }
}

/// Fails unless the traced run behaves as the untraced one, and its trace has each command once.
#[track_caller]
pub fn compare<'s>(
    sandbox: &Sandbox,
    program: &mut Invocation<'s>,
) -> (Verdict, Output, Trace<'s>) {
    program.software_driver();
    if let Some(folder) = super::other_loader() {
        program.env("LD_LIBRARY_PATH", folder);
    }
    let truth = |name| {
        let text = std::fs::read_to_string(sandbox.path().join(name)).unwrap();
        Truth(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    };
    let untraced = program.env("ZE_SOFTWARE_TRUTH", "untraced.jsonl").succeed();
    let (output, trace) = program.env("ZE_SOFTWARE_TRUTH", "traced.jsonl").trace();
    let (alone, traced) = (truth("untraced.jsonl"), truth("traced.jsonl"));
    assert_eq!(untraced.stdout, output.stdout);
    let others = output.stderr.lines().filter(|line| !line.starts_with("xputrace: "));
    assert_eq!(untraced.stderr.lines().count(), others.count(), "{}", output.stderr);
    assert_eq!(alone.fields("violation", "rule"), traced.fields("violation", "rule"));
    assert_eq!(alone.fields("wait", "function"), traced.fields("wait", "function"));

    let read = model::Trace::open(trace.path()).unwrap();
    let verdict = Comparison::new(&read.processes()[0], &traced).judge(&trace, &alone);
    assert_eq!(read.warnings(), [""; 0]);
    (verdict, output, trace)
}

struct Comparison<'t> {
    process: &'t Process,
    truth: &'t Truth,
    work: BTreeMap<Identity, Vec<&'t Value>>,
    /// Pairs of the trace's queue and the driver's.
    queues: BTreeSet<(u32, &'t str)>,
    /// Pairs of the trace's device, and the driver's with its tile.
    devices: BTreeSet<(u32, (u64, Option<u64>))>,
}

impl<'t> Comparison<'t> {
    fn new(process: &'t Process, truth: &'t Truth) -> Self {
        Self {
            process,
            truth,
            work: truth.work(),
            queues: BTreeSet::new(),
            devices: BTreeSet::new(),
        }
    }

    fn judge(mut self, trace: &Trace, alone: &Truth) -> Verdict {
        let mut commands = Vec::new();
        let Ok(()) = self.process.for_each_device_command(|command| {
            commands.push(command);
            Ok::<_, Infallible>(())
        });
        commands.sort_by_key(|it| (it.command.submitted_by.at, it.command.sequence));
        let finished = trace.records().finished();
        let (mut verdict, mut ended) = (Verdict::default(), BTreeMap::new());
        for shown in &commands {
            match shown.outcome {
                Outcome::Pending => {
                    verdict.pending += 1;
                    continue;
                }
                Outcome::Untimed(reason) => verdict.untimed.push(reason),
                Outcome::Timed { .. } => {
                    let key = |it: &Finished| (it.command.queue, it.command.sequence);
                    let wanted = (shown.command.queue, shown.command.sequence);
                    self.check(
                        shown,
                        &finished[finished.binary_search_by_key(&wanted, key).unwrap()],
                    );
                    verdict.timed += 1;
                }
            }
            *ended
                .entry(kind(self.process.label(shown.command.label).0).to_owned())
                .or_insert(0) += 1;
        }
        let mut expected = BTreeMap::new();
        for ((kind, _), lines) in alone.work() {
            *expected.entry(kind).or_insert(0) += lines.len();
        }
        if self.process.omits().commands {
            expected.retain(|kind, _| ended.contains_key(kind));
            expected.iter_mut().for_each(|(kind, count)| *count = ended[kind].min(*count));
        }
        assert_eq!(ended, expected, "commands in the trace, and in the untraced run");
        assert_one_to_one(&self.queues);
        assert_one_to_one(&self.devices);
        verdict
    }

    /// Finds the command's own truth line, which no other command may then have.
    fn check(&mut self, shown: &DeviceCommand, raw: &Finished) {
        let Outcome::Timed { duration, placement: Some(placement) } = shown.outcome else {
            panic!("{shown:?} has no place on the host's clock");
        };
        let (process, work) = (self.process, shown.work);
        let name = kind(process.label(shown.command.label).0);
        // The host does not know the group count of an indirect launch, for which scripts use 1.
        let size =
            work.global_size[0].checked_div(work.group_size[0]).map_or(work.bytes, |it| it.max(1));
        let clock = self.truth.lines("clock").next().unwrap();
        let mask = u64::MAX >> (64 - number(&clock["kernel_bits"]));
        let stamps =
            |line: &Value| [&line["start_tick"], &line["end_tick"]].map(|it| number(it) & mask);
        let lines = self.work.entry((name.to_owned(), size)).or_default();
        let found = lines.iter().position(|line| stamps(line) == [raw.start.0, raw.end.0]);
        let line =
            lines.remove(found.unwrap_or_else(|| panic!("no {name} of {size} ran as {raw:?}")));

        let ticks = number(&line["end_tick"]) - number(&line["start_tick"]);
        let nominal = ticks as f64 * 1e9 / number(&clock["hz"]) as f64;
        assert!((duration as f64 - nominal).abs() <= 1.0, "{duration} ns for {line}");
        let at = shown.command.submitted_by.at;
        let (submitted, raw_submitted) =
            (process.time(at), process.definitions().clock.nanos(at).0);
        assert!(placement.start >= submitted, "{shown:?} starts before its submission");
        let error = (raw_submitted + placement.start.since(submitted)) as i64
            - number(&line["start_ns"]) as i64;
        assert!(error.abs() <= START_TOLERANCE_NS, "the start is off by {error} ns for {line}");

        // Another run's times would be from another call.
        let true_submission = number(&line["submit_ns"]);
        assert!(
            true_submission + 1000 >= raw_submitted,
            "{shown:?} has an earlier run's times: {line}"
        );
        let is_skipped = |other: &&Value| {
            (raw_submitted + 1000..true_submission).contains(&number(&other["submit_ns"]))
        };
        assert!(
            name == "barrier" || !lines.iter().any(is_skipped),
            "{shown:?} has a later run's times: {line}"
        );

        self.queues.insert((shown.command.queue.0, line["queue"].as_str().unwrap()));
        let device = process.device_of(shown.command.queue).unwrap();
        assert_eq!(device.parent.is_some(), !line["tile"].is_null());
        self.devices.insert((device.id.0, (number(&line["device"]), line["tile"].as_u64())));
    }
}

fn assert_one_to_one<T: Ord + std::fmt::Debug>(pairs: &BTreeSet<(u32, T)>) {
    let ours = BTreeSet::from_iter(pairs.iter().map(|(ours, _)| ours));
    let theirs = BTreeSet::from_iter(pairs.iter().map(|(_, theirs)| theirs));
    assert!(ours.len() == pairs.len() && theirs.len() == pairs.len(), "{pairs:?}");
}
