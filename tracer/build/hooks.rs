//! Puts together the hand-written code of each call. One with none goes straight to the driver.
//!
//! In a hook's text, `$name` is that parameter with its proper type, and `CALL` is the real call
//! with the registers as they then are, which a closure may shadow as `#name`. `#name.capacity` is
//! how many elements an output array had room for.

use xputrace_schema::{Api, Function, Role};

use crate::signatures::typed;
use crate::wrappers::parameter;
use crate::{
    Table, checksums, commands, facts, level_zero, media, metrics, npu, opencl, overrides,
};

/// Functions, and the text of their hook. The modules' lists are named for when their hooks run:
///
/// - `FIRST`: before the call's entry is recorded.
/// - `BEFORE`: after that. What they declare is there for the later ones.
/// - `AROUND`: in place of the real call, which the hook makes itself, once.
/// - `OUTER`: around the other hooks, which are `INNER`.
/// - `AFTER`, `AFTER_SUCCESS`: once the call has been recorded, before the program goes on.
pub type Hooks = &'static [(&'static [&'static str], &'static str)];

const BEFORE: [Hooks; 2] = [media::BEFORE, facts::BEFORE];
const AROUND: [Hooks; 3] = [opencl::AROUND, level_zero::AROUND, facts::AROUND];
const AFTER_SUCCESS: [Hooks; 4] = [
    opencl::AFTER_SUCCESS,
    level_zero::AFTER_SUCCESS,
    metrics::AFTER_SUCCESS,
    facts::AFTER_SUCCESS,
];

/// Fails the build if a list names a function that the table lacks.
pub fn check(table: &Table) {
    let after = [facts::AFTER, media::AFTER, media::AFTER_WORK];
    let others = [metrics::FIRST, metrics::OUTER, npu::OWN, npu::OUTER, commands::OPERATIONS];
    let hooks = [&BEFORE[..], &AROUND, &AFTER_SUCCESS, &after, &others].concat().concat();
    let lists = hooks.iter().map(|(names, _)| *names);
    for name in lists.chain([overrides::FREQUENT, overrides::LOAD_LIBRARIES]).flatten() {
        assert!(table.functions().any(|function| function.name == *name), "the table lacks {name}");
    }
}

pub fn listed(hooks: Hooks, function: &Function) -> Option<&'static str> {
    hooks.iter().find(|(names, _)| names.contains(&function.name.as_str())).map(|(_, text)| *text)
}

/// Statements for when the call's entry has been recorded.
pub fn before(table: &Table, function: &Function) -> String {
    let routed = |route| format!("let context = Context {{ route: Some({route}), ..context }};");
    let text = facts::route(function).map(routed).unwrap_or_default();
    let mut text = text + &checksums::before(function);
    text.extend(BEFORE.iter().filter_map(|hooks| listed(hooks, function)));
    if function.role == Role::Wait && function.api == Api::OpenCl {
        text += "opencl::cancelling::note_waiting(true);";
    }
    expand(table, function, &text)
}

/// An expression that makes the call, and gives its result.
pub fn call(table: &Table, function: &Function, real: &str, status: &str) -> String {
    let text = AROUND.iter().find_map(|hooks| listed(hooks, function));
    let text = text.map(str::to_owned).or_else(|| commands::hook(function));
    let text = npu::around(function, text.unwrap_or_else(|| "CALL".to_owned()));
    let text = metrics::around(function, text);
    let with_status = format!("{{ let result = {real}; (result, {status}) }}");
    expand(table, function, &text).replace("(CALL, STATUS)", &with_status).replace("CALL", real)
}

/// Statements for when the call has been recorded.
pub fn after(table: &Table, function: &Function) -> String {
    let mut code = expand(table, function, listed(facts::AFTER, function).unwrap_or_default());
    for text in AFTER_SUCCESS.iter().filter_map(|hooks| listed(hooks, function)) {
        code += &format!("if status == 0 {{ {}; }}", expand(table, function, text));
    }
    code += &expand(table, function, listed(media::AFTER, function).unwrap_or_default());
    if let Some(text) = listed(media::AFTER_WORK, function) {
        let has_outputs = media::has_outputs(&function.name);
        code += &format!("if {has_outputs} {{ {}; }}", expand(table, function, text));
    }
    if overrides::may_load_libraries(function) {
        code += "stack::note_libraries();";
    }
    code += match function.role {
        Role::Wait if function.api == Api::OpenCl => "opencl::queues::after_wait();",
        Role::Wait | Role::Poll => "timing::after_call(ticks);",
        // Only a very long one has blocked. Collecting amid launches slows each by 4 µs on an H200.
        Role::Submit => "timing::after_call(ticks / 64);",
        _ => "",
    };
    code + &expand(table, function, &checksums::after(function))
}

/// Each `$name` and `#name` in a hook's text, by its place.
pub fn references(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices(['$', '#']).map(|(at, _)| {
        let name = text[at + 1..].split(|c: char| !c.is_alphanumeric() && c != '_').next();
        (at, name.unwrap_or_default())
    })
}

fn expand(table: &Table, function: &Function, text: &str) -> String {
    let (mut code, mut copied) = (String::new(), 0);
    for (at, name) in references(text) {
        let found = parameter(function, name);
        let (register, ty) =
            found.unwrap_or_else(|| panic!("{} has no parameter {name}", function.name));
        code += &text[copied..at];
        code += &match typed(table, ty).as_str() {
            _ if text[at..].starts_with('#') => register,
            "Handle" => format!("Handle({register} as usize)"),
            ty => format!("({register} as {ty})"),
        };
        copied = at + 1 + name.len();
    }
    (code + &text[copied..]).replace(".capacity", "_capacity")
}
