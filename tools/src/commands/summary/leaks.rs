//! Counts the objects that a process made and had not given up when it exited.
//!
//! Memory is left to the table of allocations, which also knows its size.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::Serialize;
use xputrace_format::schema::Function;
use xputrace_format::{Detail, FunctionId};

use crate::model::objects::{Change, EVENT, Effect, UNCOUNTED_TYPES};
use crate::model::profile::Profile;
use crate::model::{BatchReader, Process, Trace};

#[derive(Serialize)]
pub struct Leak<'t> {
    /// The handle's C type.
    pub object: &'t str,
    /// In OpenCL, references.
    pub count: u64,
}

/// Empty unless the trace has every call up to every exit.
pub fn find<'t>(trace: &'t Trace, profile: &Profile) -> Vec<Leak<'t>> {
    if trace.lacks_records()
        || trace.omits().calls
        || trace.processes().iter().any(|process| process.definitions().end.is_none())
    {
        return Vec::new();
    }
    let functions =
        trace.processes().iter().flat_map(|process| process.definitions().schema.functions());
    let functions = BTreeMap::from_iter(functions.map(|(_, function)| (&function.name, function)));
    let events: u64 = trace.processes().iter().map(enqueued_events).sum();
    let mut balances = BTreeMap::from([(EVENT, i128::from(events))]);
    for (name, calls) in &profile.calls {
        if let Some(Effect { object, change, .. }) =
            functions.get(name).and_then(|it| Effect::of(it))
        {
            let change = match change {
                Change::Made | Change::Retained => 1,
                Change::Released => -1,
                Change::MadeIfAsked(_) => 0,
            };
            *balances.entry(object).or_default() +=
                change * i128::from(calls.count.saturating_sub(calls.failed()));
        }
    }
    let leak =
        |(object, balance): (_, i128)| Some(Leak { object, count: balance.try_into().ok()? });
    balances
        .into_iter()
        .filter_map(leak)
        .filter(|leak| leak.count > 0 && !UNCOUNTED_TYPES.contains(&leak.object))
        .collect()
}

/// How many enqueues gave the program an event. Only their arguments tell.
fn enqueued_events(process: &Process) -> u64 {
    let place = |(id, function): (FunctionId, &Function)| match Effect::of(function)?.change {
        Change::MadeIfAsked(place) => Some((id, place)),
        _ => None,
    };
    let places = Vec::from_iter(process.definitions().schema.functions().filter_map(place));
    let parts = Vec::from_iter(process.parts().filter(|_| !places.is_empty()));
    let count = |reader: &mut _, part| {
        let batch = BatchReader::read(reader, part, Detail::Arguments);
        let calls = batch.calls().map(|call| call.stored).filter(|call| call.status == Some(0));
        let pointers = calls.filter_map(|call| {
            call.arguments.get(places.iter().find(|(id, _)| *id == call.function)?.1)
        });
        pointers.filter(|&&pointer| pointer != 0).count() as u64
    };
    parts.into_par_iter().map_init(BatchReader::default, count).sum()
}
