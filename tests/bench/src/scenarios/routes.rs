//! What a call costs by each route, and what the hook on `dlsym` costs everyone else.

use anyhow::Result;

use super::loop_cost::LoopCost;
use super::{Findings, calls};
use crate::markdown::Table;
use crate::runner::Runner;
use crate::samples::Samples;
use crate::target::{LOOKUP_TIME, ROUTE_TIME};
use crate::tool::Tool;
use crate::workload::{Api, Job};

const CALLS: u64 = 10_000_000;
const LOOKUPS: u64 = 1_000_000;

/// For each tool and mode, the time of an operation with no tool, and what the tool adds.
fn measure(
    runner: &Runner,
    api: Api,
    count: u64,
    cases: &[(Tool, &'static str)],
) -> Result<Vec<(Samples, Samples)>> {
    let pair = |&(tool, mode)| {
        let job = Job::new(api, mode).lasting(runner.operations(count));
        [(Tool::Untraced, job), (tool, job)]
    };
    let costs = LoopCost::measure(runner, &Vec::from_iter(cases.iter().flat_map(pair)))?;
    let times =
        |pair: &[LoopCost]| (pair[0].loop_nanos.clone(), pair[1].beyond(&pair[0]).loop_nanos);
    Ok(costs.chunks(2).map(times).collect())
}

pub fn compare(runner: &Runner, api: Api) -> Result<Findings> {
    let mut routes = vec![
        ("linked", (Tool::Xputrace, calls::MODE)),
        ("`dlsym`", (Tool::Xputrace, "arguments-by-lookup")),
        ("layer", (Tool::XputraceAsLayer, calls::MODE)),
    ];
    if api == Api::LevelZero {
        routes.push(("dispatch table", (Tool::Xputrace, "arguments-by-table")));
    }
    let (names, cases): (Vec<_>, Vec<_>) = routes.into_iter().unzip();
    let times = measure(runner, api, CALLS, &cases)?;
    let mut table = Table::new(["Route", "Untraced, ns", "Added, ns", "More than linked, ns"]);
    let extras = Vec::from_iter(times.iter().map(|(_, added)| added.beyond(&times[0].1)));
    for ((name, (untraced, added)), extra) in names.into_iter().zip(&times).zip(&extras) {
        table.row(name, [untraced, added, extra].map(Samples::to_string));
    }
    Ok(Findings {
        setting: "The loop that sets a kernel's arguments, by each route.".to_owned(),
        table,
        verdicts: vec![ROUTE_TIME.judge(extras[1..].iter().map(Samples::median).reduce(f64::max))],
    })
}

pub fn unrelated_lookups(runner: &Runner, api: Api) -> Result<Findings> {
    let names = ["close", "zero_fill", "clBogus"];
    let times = measure(runner, api, LOOKUPS, &names.map(|name| (Tool::Xputrace, name)))?;
    let mut table = Table::new(["Name", "Untraced, ns", "Added, ns"]);
    for (name, (untraced, added)) in names.into_iter().zip(&times) {
        table.row(name, [untraced, added].map(Samples::to_string));
    }
    let worst = times.iter().map(|(_, added)| added.median()).reduce(f64::max);
    Ok(Findings {
        setting:
            "`dlsym` on the loader, of names that start as the APIs' do. Only `close` is found."
                .to_owned(),
        table,
        verdicts: vec![LOOKUP_TIME.judge(worst)],
    })
}
