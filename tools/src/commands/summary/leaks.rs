//! Counts the objects that a process made and had not given up when it exited.
//!
//! Memory is left to the table of allocations, which also knows its size.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::Serialize;
use xputrace_format::schema::{Api, Direction, Function, Pointee, Returns, Scalar, Type};
use xputrace_format::{Detail, FunctionId};

use crate::model::profile::Profile;
use crate::model::{BatchReader, Process, Trace};

const NOT_COUNTED: &[&str] =
    &["cl_mem", "cl_device_id", "ze_image_handle_t", "ze_physical_mem_handle_t"];
const EVENT: &str = "cl_event";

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
        if let Some((object, change)) = functions.get(name).and_then(|function| effect(function)) {
            *balances.entry(object).or_default() +=
                change * i128::from(calls.count.saturating_sub(calls.failed()));
        }
    }
    let leak =
        |(object, balance): (_, i128)| Some(Leak { object, count: balance.try_into().ok()? });
    balances
        .into_iter()
        .filter_map(leak)
        .filter(|leak| leak.count > 0 && !NOT_COUNTED.contains(&leak.object))
        .collect()
}

/// The type of which a call that succeeds leaves the program one more, or one fewer.
fn effect(function: &Function) -> Option<(&str, i128)> {
    let says = |words: &[&str]| words.iter().any(|word| function.name.contains(word));
    let types = || function.params.iter().map(|param| &param.ty);
    match (function.api, &function.returns) {
        (Api::OpenCl, _) if says(&["Enqueue"]) => None,
        (Api::OpenCl, Returns::Value(Scalar::Handle(made)))
            if says(&["Create", "Clone", "Link"]) =>
        {
            Some((made, 1))
        }
        (Api::OpenCl, _) if says(&["Retain"]) => Some((types().find_map(handle)?, 1)),
        (Api::OpenCl, _) if says(&["Release"]) => Some((types().find_map(handle)?, -1)),
        (Api::LevelZero, _) if says(&["Create", "Open"]) && !says(&["Mem"]) => {
            Some((types().find_map(output)?, 1))
        }
        (Api::LevelZero, _) if says(&["Destroy", "CloseIpc"]) && !says(&["Mem"]) => {
            Some((types().filter_map(handle).next_back()?, -1))
        }
        _ => None,
    }
}

fn handle(ty: &Type) -> Option<&str> {
    match ty {
        Type::Scalar(Scalar::Handle(name)) => Some(name),
        _ => None,
    }
}

fn output(ty: &Type) -> Option<&str> {
    match ty {
        Type::Pointer(Direction::Out, to) => match &**to {
            Pointee::One(one) => handle(one),
            _ => None,
        },
        _ => None,
    }
}

/// How many enqueues gave the program an event. Only their arguments tell.
fn enqueued_events(process: &Process) -> u64 {
    let place = |(id, function): (FunctionId, &Function)| {
        let mut on_entry = function.params.iter().filter(|param| param.ty.fits_a_word());
        let place = on_entry.position(|param| output(&param.ty) == Some(EVENT));
        Some((id, place.filter(|_| function.name.contains("Enqueue"))?))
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
