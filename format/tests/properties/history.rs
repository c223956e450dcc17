//! Random histories of one ring: its records, and what a reader must make of them.

use proptest::collection::vec;
use proptest::prelude::*;
use xputrace_format::note::Note;
use xputrace_format::record::{Header, Tag};
use xputrace_format::{
    ClockSync, Command, DeviceId, DeviceRecord, DeviceTicks, Finished, HostNanos, HostTicks,
    LabelId, Moment, Polls, QueueId, Stages, ThreadId, UntimedReason, Work,
};

/// No other call is to this function, or the next.
const POLLED: u32 = 100;
/// A checkpoint has room for this many open calls of ours.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Debug)]
pub enum Step {
    Enter {
        function: u32,
        inputs: Vec<u64>,
    },
    Exit {
        status: u32,
        outputs: Vec<u64>,
    },
    /// Each bit of `variant` changes one part of the call.
    Poll {
        variant: u32,
        repeats: usize,
    },
    NewThread,
    Device(DeviceRecord),
    Stall,
    Problem(String),
}

/// A call or a stall, as the reader shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub thread: u32,
    /// `None` for a stall.
    pub function: Option<u32>,
    pub start: u64,
    pub end: u64,
    pub status: Option<u32>,
    pub polls: Option<Polls>,
    pub arguments: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub spans: Vec<Span>,
    pub device_records: Vec<(u32, DeviceRecord)>,
    pub problems: std::collections::BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub records: Vec<Vec<u64>>,
    /// With its spans by their start.
    pub contents: Contents,
    thread: u32,
    now: u64,
    /// Indices of spans.
    open: Vec<usize>,
    growing_run: Option<usize>,
}

impl History {
    fn of(steps: Vec<(Step, u64)>) -> Self {
        let mut history = Self::default();
        for (step, pace) in [(Step::NewThread, 1)].into_iter().chain(steps) {
            history.take(step, pace);
        }
        history
    }

    fn take(&mut self, step: Step, pace: u64) {
        match step {
            Step::Enter { function, inputs } if self.open.len() < MAX_DEPTH => {
                let start = self.timed_record(Tag::Enter, function, pace, &inputs);
                let call = self.add_span(Some(function), start, start);
                self.contents.spans[call].arguments = inputs;
                self.open.push(call);
                self.growing_run = None;
            }
            Step::Exit { status, outputs } if !self.open.is_empty() => {
                let end = self.timed_record(Tag::Exit, status, pace, &outputs);
                let call = &mut self.contents.spans[self.open.pop().unwrap()];
                (call.end, call.status) = (end, Some(status));
                call.arguments.extend(outputs);
                self.growing_run = None;
            }
            Step::Enter { .. } | Step::Exit { .. } => {}
            Step::Poll { variant, repeats } => {
                (0..repeats as u64).for_each(|index| self.poll(variant, pace + index % 3));
            }
            Step::NewThread => {
                self.thread += 1;
                self.timed_record(Tag::Thread, self.thread, pace, &[]);
                self.open.clear();
                self.growing_run = None;
            }
            Step::Device(record) => {
                let mut row = Vec::new();
                let kind = record.write_row(|part| row.extend(part));
                self.record(Tag::Device, kind, &row);
                self.contents.device_records.push((self.thread, record));
            }
            Step::Stall => {
                let end = self.now + 2 * pace;
                let start = self.timed_record(Tag::Stall, 0, pace, &[end]);
                self.add_span(None, start, end);
                self.now = end;
            }
            Step::Problem(text) => {
                let mut json = Note::Problem { text: text.clone() }.to_json();
                let length = json.len();
                json.resize(length.next_multiple_of(8), 0);
                let words = json.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
                self.record(Tag::Note, length as u32, &Vec::from_iter(words));
                self.contents.problems.insert(text);
            }
        }
    }

    fn poll(&mut self, variant: u32, pace: u64) {
        let [function, status, input, output] = [0, 1, 2, 3].map(|bit| variant >> bit & 1);
        let (function, arguments) = (POLLED + function, vec![input.into(), output.into()]);
        let start = self.timed_record(Tag::Enter, function, pace, &arguments[..1]);
        let end = self.timed_record(Tag::PollExit, status, pace, &arguments[1..]);
        let run = self.growing_run.map(|index| &mut self.contents.spans[index]).filter(|run| {
            (run.function, run.status, &run.arguments) == (Some(function), Some(status), &arguments)
        });
        if let Some(run) = run {
            let first = run.end - run.start;
            let one = Polls { count: 1, total: first, shortest: first, longest: first };
            let Polls { count, total, shortest, longest } = run.polls.unwrap_or(one);
            let (shortest, longest) = (shortest.min(pace), longest.max(pace));
            run.polls = Some(Polls { count: count + 1, total: total + pace, shortest, longest });
            run.end = end;
        } else {
            let index = self.add_span(Some(function), start, end);
            let call = &mut self.contents.spans[index];
            (call.status, call.arguments) = (Some(status), arguments);
            self.growing_run = Some(index);
        }
    }

    fn add_span(&mut self, function: Option<u32>, start: u64, end: u64) -> usize {
        let thread = self.thread;
        self.contents.spans.push(Span { thread, function, start, end, ..Span::default() });
        self.contents.spans.len() - 1
    }

    /// Lets `pace` ticks pass, and returns the record's time.
    fn timed_record(&mut self, tag: Tag, payload: u32, pace: u64, rest: &[u64]) -> u64 {
        self.now += pace;
        self.record(tag, payload, &[&[self.now], rest].concat());
        self.now
    }

    fn record(&mut self, tag: Tag, payload: u32, body: &[u64]) {
        self.records.push([&[Header::new(tag, body.len() + 1, payload).word()], body].concat());
    }
}

/// Of every width, since columns store each in another way.
fn word() -> impl Strategy<Value = u64> {
    prop_oneof![
        0..3_u64,
        Just(u64::MAX),
        (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift),
    ]
}

fn device_record() -> impl Strategy<Value = DeviceRecord> {
    (0..5, vec(word(), 20)).prop_map(|(kind, words)| {
        let mut words = words.into_iter();
        let mut next = || words.next().unwrap();
        let moment =
            |thread: u64, at| Moment { thread: ThreadId(thread as u32 | 1), at: HostTicks(at) };
        let command = Command {
            queue: QueueId(next() as u32),
            sequence: next(),
            label: LabelId(next() as u32),
            submitted_by: moment(next(), next()),
        };
        let reasons = {
            use UntimedReason::*;
            [Other, Failed, NoStamps, WouldInterfere, Overwritten]
        };
        match kind {
            0 => DeviceRecord::Submitted(command),
            1 => DeviceRecord::Untimed(command, reasons[next() as usize % reasons.len()]),
            2 => DeviceRecord::ClockSync(ClockSync {
                device: DeviceId(next() as u32),
                ticks: DeviceTicks(next()),
                before: HostTicks(next()),
                after: HostTicks(next()),
                driver_host_time: HostNanos(next()),
            }),
            _ => DeviceRecord::Finished(Finished {
                command,
                work: Work {
                    global_size: [next(), next(), next()],
                    group_size: [next(), next(), next()],
                    bytes: next(),
                },
                start: DeviceTicks(next()),
                end: DeviceTicks(next()),
                seen: HostTicks(next()),
                stages: (kind == 3).then(|| Stages {
                    queued: DeviceTicks(next()),
                    submitted: DeviceTicks(next()),
                    call_end: HostTicks(next()),
                }),
                appended_by: (kind == 4 && next() % 2 == 0).then(|| moment(next(), next())),
            }),
        }
    })
}

pub fn history(most_steps: usize) -> impl Strategy<Value = History> {
    let (status, variant) = (prop_oneof![Just(0), any::<u32>()], prop_oneof![Just(0), 0..16_u32]);
    let step = prop_oneof![
        8 => (0..4_u32, vec(word(), 0..4))
            .prop_map(|(function, inputs)| Step::Enter { function, inputs }),
        9 => (status, vec(word(), 0..4)).prop_map(|(status, outputs)| Step::Exit { status, outputs }),
        6 => (variant, 1..5_usize).prop_map(|(variant, repeats)| Step::Poll { variant, repeats }),
        1 => Just(Step::NewThread),
        4 => device_record().prop_map(Step::Device),
        1 => Just(Step::Stall),
        1 => vec(any::<char>(), 0..12).prop_map(|text| Step::Problem(String::from_iter(text))),
    ];
    let pace = prop_oneof![4 => 1..100_u64, 1 => 1..1_u64 << 44];
    vec((step, pace), 1..most_steps).prop_map(History::of)
}
