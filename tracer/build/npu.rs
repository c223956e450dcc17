//! Reads `npu.table`, and says which calls the `npu` module hooks.

use xputrace_schema::Function;

use crate::hooks::{Hooks, listed};

/// The file as plain schema text, and the code for its extension tables. `first_id` is that of
/// its first function.
pub fn split(source: &str, first_id: usize) -> (String, String) {
    let minor = |version: &str| -> u32 {
        let minor = version.strip_prefix("1.").and_then(|minor| minor.parse().ok());
        minor.unwrap_or_else(|| panic!("npu.table: {version} is no version"))
    };
    let (mut text, mut tables, mut ids) = (String::new(), Vec::new(), first_id..);
    for line in source.lines() {
        match Vec::from_iter(line.splitn(4, ' '))[..] {
            ["extension", name, newest, prefix] => {
                tables.push((name, prefix, minor(newest), String::new()));
            }
            [version, "fn", ..] if version != "#" => {
                let (_, _, newest, slots) = tables.last_mut().expect("a slot is in an extension");
                let (since, is_certain) =
                    (minor(version.trim_end_matches('?')), !version.ends_with('?'));
                let function = ids.next().unwrap_or_default();
                *newest = since.max(*newest);
                *slots += &format!(
                    "Slot {{ function: {function}, since: {since}, is_certain: {is_certain} }},"
                );
                text.extend([&line[version.len() + 1..], "\n"]);
            }
            _ => text.extend([line, "\n"]),
        }
    }
    let rows = String::from_iter(tables.iter().map(|(name, prefix, newest, slots)| {
        format!(
            "Table {{ name: {name:?}, prefix: {prefix:?}, newest: {newest}, slots: &[{slots}] }},"
        )
    }));
    (text, format!("static TABLES: [Table; {}] = [{rows}];", tables.len()))
}

/// The NPU's own functions, for which no other hook runs.
pub const OWN: Hooks = &[
    (
        &["zeGraphCreate"],
        "npu::graphs::create(next, $hContext, $hDevice, npu::graphs::Desc::First($desc), $phGraph, std::ptr::null_mut(), || CALL)",
    ),
    (
        &["zeGraphCreate2"],
        "npu::graphs::create(next, $hContext, $hDevice, npu::graphs::Desc::Second($desc), $phGraph, std::ptr::null_mut(), || CALL)",
    ),
    (
        &["zeGraphCreate3"],
        "npu::graphs::create(next, $hContext, $hDevice, npu::graphs::Desc::Second($desc), $phGraph, $phGraphBuildLog, || CALL)",
    ),
    (&["zeGraphDestroy"], "{ npu::graphs::destroying($hGraph); CALL }"),
    (
        &["zeGraphBuildLogGetString"],
        "npu::twins::get_log(next, $hGraph, ($pSize, $pBuildLog.cast()), || CALL)",
    ),
    (&["zeGraphInitialize"], "npu::graphs::initialize($hGraph, |#hGraph| CALL)"),
    (
        &["zeGraphSetArgumentValue", "zeGraphSetArgumentValue2", "zeGraphEvict"],
        "npu::twins::also_for_twin($hGraph, |#hGraph| CALL)",
    ),
    (
        &["zeAppendGraphInitialize"],
        "npu::appends::graph(context, $hCommandList, npu::appends::Append { graph: #hGraph, query: None, signal: #hSignalEvent, waits: (#numWaitEvents, #phWaitEvents) }, |append| { let (#hGraph, #hSignalEvent, (#numWaitEvents, #phWaitEvents)) = (append.graph, append.signal, append.waits); CALL })",
    ),
    (
        &["zeAppendGraphExecute"],
        "npu::appends::graph(context, $hCommandList, npu::appends::Append { graph: #hGraph, query: Some(#hProfilingQuery), signal: #hSignalEvent, waits: (#numWaitEvents, #phWaitEvents) }, |append| { let (#hGraph, #hProfilingQuery, #hSignalEvent, (#numWaitEvents, #phWaitEvents)) = (append.graph, append.query.unwrap_or(0), append.signal, append.waits); CALL })",
    ),
    (
        &["zeGraphProfilingQueryDestroy"],
        "{ npu::layers::destroying_query($hProfilingQuery); CALL }",
    ),
];

/// Around a core function's other hook, which is `INNER`.
pub const OUTER: Hooks = &[
    (
        &["zeCommandListCreate"],
        "npu::lists::created(next, $hContext, $hDevice, None, $phCommandList, INNER)",
    ),
    (
        &["zeCommandListCreateImmediate"],
        "npu::lists::created(next, $hContext, $hDevice, Some($altdesc), $phCommandList, INNER)",
    ),
    (&["zeCommandListReset"], "{ npu::lists::resetting($hCommandList); INNER }"),
    (&["zeCommandListDestroy"], "{ npu::lists::destroying($hCommandList); INNER }"),
    (&["zeCommandQueueDestroy"], "{ npu::runs::destroying_queue($hCommandQueue); INNER }"),
    (&["zeContextDestroy"], "{ npu::lists::destroying_context($hContext); INNER }"),
    (
        &["zeCommandListGetNextCommandIdExp", "zeCommandListGetNextCommandIdWithKernelsExp"],
        "{ npu::appends::taking_id($hCommandList); INNER }",
    ),
    (
        &["zeCommandQueueExecuteCommandLists"],
        "npu::runs::execute(context, $hCommandQueue, $numCommandLists, $phCommandLists, $hFence, || INNER)",
    ),
    (
        &[
            "zeCommandListImmediateAppendCommandListsExp",
            "zeCommandListImmediateAppendCommandListsWithParameters",
        ],
        "npu::runs::execute(context, $hCommandListImmediate, $numCommandLists, $phCommandLists, Handle::NULL, || INNER)",
    ),
    (&["zeCommandQueueSynchronize"], "npu::runs::wait($hCommandQueue, || INNER)"),
    (&["zeCommandListHostSynchronize"], "npu::runs::wait($hCommandList, || INNER)"),
    (&["zeFenceHostSynchronize", "zeFenceQueryStatus"], "npu::runs::wait($hFence, || INNER)"),
    (&["zeEventHostSynchronize", "zeEventQueryStatus"], "npu::runs::wait($hEvent, || INNER)"),
];

/// A function's whole hook, given the one that it has for other devices.
pub fn around(function: &Function, inner: String) -> String {
    let appends =
        function.name.contains("CommandListAppend") && function.params[0].name == "hCommandList";
    let other_append = appends.then_some("{ npu::appends::other($hCommandList); INNER }");
    match listed(OWN, function).or(listed(OUTER, function)).or(other_append) {
        Some(text) => text.replace("INNER", &inner),
        None => inner,
    }
}
