//! Finds the same device work in all runs of both sides.
//!
//! What is alike in every fact is matched first. What is left is matched by fewer and fewer facts,
//! so a kernel is still found when the driver built it differently or chose another group size.

use std::collections::BTreeMap;

use xputrace_format::note::{Category, Route};

use super::side::{Sides, differ_in_api};
use crate::model::facts;
use crate::model::profile::{Build, Commands, Identity};

#[derive(Default)]
pub struct Matched<'p> {
    /// On each side, those that have it.
    pub runs: [Vec<(&'p Identity, Commands)>; 2],
    /// If it was told from the same work on another device of that name.
    pub device_number: Option<u32>,
}

struct Entry<'p> {
    side: usize,
    run: usize,
    identity: &'p Identity,
    commands: &'p Commands,
}

/// Each forgets more than the one before.
const FORGETTING: [fn(&mut Identity); 5] = [
    |key| key.build.binary_hash = None,
    |key| {
        key.device.clear();
        key.build = Build { source_hash: key.build.source_hash.take(), ..Build::default() };
    },
    |key| key.device_number = None,
    |key| key.work.iter_mut().for_each(|work| work.group_size = [0; 3]),
    |key| key.build = Build::default(),
];

pub fn match_commands(sides: &Sides) -> Vec<Matched<'_>> {
    let mut left = Vec::new();
    for (side, runs) in sides.iter().enumerate() {
        for (run, found) in runs.runs.iter().enumerate() {
            let timed = found
                .profile
                .commands
                .iter()
                .filter(|(_, commands)| commands.series.lengths.count > 0);
            for (identity, commands) in timed {
                let key =
                    if differ_in_api(sides) { in_any_api(identity) } else { identity.clone() };
                left.push((key, Entry { side, run, identity, commands }));
            }
        }
    }
    let all_runs = sides[0].runs.len() + sides[1].runs.len();
    let mut matches = Vec::new();
    for (step, forget) in FORGETTING.iter().enumerate() {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (mut key, entry) in left.drain(..) {
            forget(&mut key);
            let group = if step == 0 { without_graph_number(&key) } else { key.clone() };
            groups.entry(group).or_default().push((key, entry));
        }
        for mut entries in groups.into_values() {
            let place = |(_, entry): &(_, Entry)| (entry.side, entry.run);
            entries.sort_by_key(place);
            let runs = Vec::from_iter(entries.chunk_by(|a, b| place(a) == place(b)));
            if runs.len() == all_runs || step == FORGETTING.len() - 1 {
                matches.push(merge(&runs));
            } else {
                left.extend(entries);
            }
        }
    }
    matches
}

fn merge<'p>(runs: &[&[(Identity, Entry<'p>)]]) -> Matched<'p> {
    let mut matched = Matched::default();
    for entries in runs {
        let mut commands = Commands::default();
        entries.iter().for_each(|(_, entry)| commands.merge(entry.commands));
        let (key, first) = &entries[0];
        matched.runs[first.side].push((first.identity, commands));
        matched.device_number = key.device_number;
    }
    matched
}

/// Graphs with the same arguments are numbered as they are made, which threads do in any order.
/// Their hashes and flags tell them apart as well.
fn without_graph_number(key: &Identity) -> Identity {
    let is_numbered = |(_, number): &(_, &str)| {
        key.category == Category::Inference
            && key.build.source_hash.is_some()
            && number.parse::<u32>().is_ok()
    };
    let name = key.name.rsplit_once('.').filter(is_numbered).map_or(&*key.name, |(name, _)| name);
    Identity { name: name.to_owned(), ..key.clone() }
}

/// The APIs have different names for copies and fills, and different kinds of host memory.
fn in_any_api(identity: &Identity) -> Identity {
    let name = match (identity.category, identity.route) {
        (Category::Transfer, Some(route)) => direction(route),
        (Category::Fill, _) => "fill".into(),
        _ => identity.name.clone(),
    };
    Identity { name, route: None, device_number: None, ..identity.clone() }
}

pub fn direction(route: Route) -> String {
    let by_kinds = || format!("{} to {}", facts::kind_name(route.from), facts::kind_name(route.to));
    facts::direction(route).map_or_else(by_kinds, |direction| direction.replace('_', " "))
}
