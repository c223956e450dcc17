//! The details that explain a command or a build on the timeline.

use xputrace_format::note::Module;
use xputrace_format::{LabelId, ModuleId, Value};

use crate::model::Process;
use crate::model::facts::{direction, kind_name};

type Details<'p> = Vec<(&'p str, Value<'p>)>;

pub fn describe_command<'p>(process: &'p Process, label: LabelId, out: &mut Details<'p>) {
    let facts = process.facts(label);
    if let Some(resources) = facts.resources {
        add_number(out, "simd_width", resources.simd_width);
        add_number(out, "spill_bytes", resources.spill_bytes);
        add_number(out, "private_bytes", resources.private_bytes);
        add_number(out, "local_bytes", resources.local_bytes);
    }
    if let Some(module) = facts.module {
        describe_module(process, module, out);
    }
    if let Some(route) = facts.route {
        add_text(out, "from", Some(kind_name(route.from)));
        add_text(out, "to", Some(kind_name(route.to)));
        add_text(out, "direction", direction(route));
    }
}

/// The log goes with the call that built, and not with each launch.
pub fn describe_builds<'p>(process: &'p Process, modules: &[ModuleId], out: &mut Details<'p>) {
    let describe = |id| {
        let module = &process.definitions().modules[id];
        let mut fields = Vec::new();
        describe_module(process, module, &mut fields);
        add_text(&mut fields, "log", Some(&module.log));
        Value::Struct { name: "module", fields }
    };
    out.push(("built", Value::List { items: modules.iter().map(describe).collect(), omitted: 0 }));
}

fn describe_module<'p>(process: &Process, module: &'p Module, out: &mut Details<'p>) {
    add_number(out, "module", Some(module.id.0.into()));
    add_text(out, "source_hash", module.source_hash.as_deref());
    add_text(out, "binary_hash", module.binary_hash.as_deref());
    add_text(out, "build_options", Some(&module.options));
    add_number(out, "build_ns", process.build_time(module));
}

fn add_number(out: &mut Details, name: &'static str, number: Option<u64>) {
    out.extend(number.map(|number| (name, Value::Unsigned(number))));
}

fn add_text<'p>(out: &mut Details<'p>, name: &'static str, text: Option<&'p str>) {
    out.extend(text.filter(|text| !text.is_empty()).map(|text| (name, Value::Named(text))));
}
