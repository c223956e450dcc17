//! Picks the lines that `print` shows: those that pass every filter given.

use xputrace_format::{ThreadId, Value};

use crate::model::ranges::Range;
use crate::model::{HostCall, HostEvent, Part, Process, Selection, Time, contains_any};

#[derive(clap::Args)]
pub struct Filter {
    /// Only functions whose name contains one of these, in any case
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    function: Vec<String>,
    /// Only these threads, by the id that the lines show
    #[arg(short, long, value_name = "ID", value_delimiter = ',')]
    thread: Vec<u32>,
    /// Only calls that take or give this handle or address
    #[arg(long, value_name = "HEX", value_parser = parse_handle)]
    handle: Option<u64>,
    /// Only calls that failed, or never returned
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    pub selection: Selection,
}

fn parse_handle(text: &str) -> Result<u64, &'static str> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16)
        .map_err(|_| "expected a handle such as 0x55fa6a90")
}

impl Filter {
    /// A loss passes the filters for calls, since it may have taken one that would. The selection's
    /// names and APIs are applied to a call as it is spelled.
    pub fn admits(&self, part: &Part, event: &HostEvent) -> bool {
        let (start, end, is_wanted) = match event {
            HostEvent::Call(call) => {
                (call.start, call.has_returned().then_some(call.end), self.admits_call(part, call))
            }
            HostEvent::Stall { start, end } => (*start, Some(*end), !self.picks_calls()),
            HostEvent::Loss { at, .. } => (*at, Some(*at), true),
        };
        is_wanted && self.admits_place(part.process, part.thread(), start, end)
    }

    pub fn admits_range(&self, process: &Process, range: &Range) -> bool {
        !self.picks_calls()
            && self.selection.admits_name(process.range_name(range.name).1)
            && self.admits_place(process, range.thread, range.start, range.last())
    }

    fn picks_calls(&self) -> bool {
        !self.function.is_empty() || self.handle.is_some() || self.failed
    }

    fn admits_place(
        &self,
        process: &Process,
        thread: ThreadId,
        start: Time,
        end: Option<Time>,
    ) -> bool {
        (self.thread.is_empty() || self.thread.contains(&thread.0))
            && self.selection.admits_span(process, start, end)
            && self.selection.admits_process(process)
    }

    fn admits_call(&self, part: &Part, call: &HostCall) -> bool {
        (!self.failed || !call.has_returned() || part.process.is_failure(&call.stored))
            && self.handle.is_none_or(|handle| mentions(call, handle))
            && (self.function.is_empty() || contains_any(&call.name(), &self.function))
    }
}

fn mentions(call: &HostCall, handle: u64) -> bool {
    // Decoding is slow, and most calls do not have the word at all.
    let decoded = call.stored.arguments.contains(&handle).then(|| call.decode()).flatten();
    decoded.is_some_and(|decoded| {
        let arguments = decoded.arguments.iter().map(|argument| &argument.value);
        arguments.chain(&decoded.returned).any(|value| holds(value, handle))
    })
}

fn holds(value: &Value, handle: u64) -> bool {
    match value {
        Value::Handle(word) | Value::Address(word) | Value::Bits { bits: word, .. } => {
            *word == handle
        }
        Value::List { items, .. } => items.iter().any(|item| holds(item, handle)),
        Value::Struct { fields, .. } => fields.iter().any(|(_, field)| holds(field, handle)),
        Value::Properties(pairs) => pairs.iter().any(|&(_, word)| word == handle),
        _ => false,
    }
}
