//! Compares the checksums of what the device handed back to the host.

use std::collections::BTreeMap;
use std::convert::Infallible;

use serde::Serialize;
use xputrace_format::Checksum;

use super::side::{Run, Sides};
use crate::model::Time;

const MAX_KERNELS: usize = 5;

#[derive(Default, Serialize)]
pub struct Contents {
    /// Whether each side has any.
    pub recorded: [bool; 2],
    pub compared: u64,
    pub different: u64,
    /// New transfers without a checksum, or with none in their place on the old side.
    pub unchecked: u64,
    /// Those that differ between the old runs too.
    pub unsteady: u64,
    pub first: Option<Transfer>,
}

#[derive(Serialize)]
pub struct Transfer {
    /// Among the new run's transfers to the host, from 1.
    pub number: usize,
    pub name: String,
    pub bytes: u64,
    pub at_ns: u64,
    /// The last different ones that were submitted before it, latest last.
    pub kernels_before: Vec<String>,
}

struct Found {
    at: Time,
    process: usize,
    checksum: Checksum,
}

/// `None` if neither side has checksums.
pub fn compare(sides: &Sides) -> Option<Contents> {
    let [old, new] = sides.each_ref().map(|side| Vec::from_iter(side.runs.iter().map(transfers)));
    let recorded = [&old, &new].map(|runs| runs.iter().any(|run| !run.is_empty()));
    let old = Vec::from_iter(old.iter().filter(|run| !run.is_empty()).map(|run| by_size(run)));
    let compare =
        |(run, found): (&Run, &Vec<Found>)| Contents { recorded, ..compare_run(&old, run, found) };
    // Wrong results in one run are enough.
    let runs = sides[1].runs.iter().zip(&new).map(compare);
    runs.min_by_key(|run| std::cmp::Reverse((run.different > 0, run.compared)))
        .filter(|_| recorded.contains(&true))
}

fn transfers(run: &Run) -> Vec<Found> {
    let mut found = Vec::new();
    for (index, process) in run.trace.processes().iter().enumerate() {
        let at = |checksum: &Checksum| process.time(checksum.submitted_by.at);
        found.extend(process.checksums().map(|checksum| Found {
            at: at(&checksum),
            process: index,
            checksum,
        }));
    }
    found.sort_by_key(|found| (found.at, found.checksum.sequence));
    found
}

/// The nth transfer of a size is matched with the nth of that size, which no other kind upsets.
fn by_size(transfers: &[Found]) -> BTreeMap<u64, Vec<Option<u64>>> {
    let mut hashes = BTreeMap::<_, Vec<_>>::new();
    for Found { checksum, .. } in transfers {
        hashes.entry(checksum.bytes).or_default().push(checksum.hash);
    }
    hashes
}

fn compare_run(old: &[BTreeMap<u64, Vec<Option<u64>>>], run: &Run, new: &[Found]) -> Contents {
    // Threads and processes may fetch the same results in another order.
    let sorted = |hashes: &Vec<Option<u64>>| {
        let mut hashes = hashes.clone();
        hashes.sort();
        hashes
    };
    let fetchers =
        Vec::from_iter(new.iter().map(|found| (found.process, found.checksum.submitted_by.thread)));
    let has_one_order = fetchers.windows(2).all(|pair| pair[0] == pair[1]);
    let mut reordered = by_size(new);
    reordered.retain(|size, hashes| {
        !has_one_order
            && old.iter().any(|old| old.get(size).is_some_and(|old| sorted(old) == sorted(hashes)))
    });

    let (mut contents, mut seen) = (Contents::default(), BTreeMap::<_, usize>::new());
    for (number, found) in (1..).zip(new) {
        let Checksum { bytes, hash, .. } = found.checksum;
        let nth = *seen.entry(bytes).and_modify(|nth| *nth += 1).or_default();
        let expected = Vec::from_iter(old.iter().filter_map(|old| *old.get(&bytes)?.get(nth)?));
        match hash.zip(expected.first()) {
            None => contents.unchecked += 1,
            Some(_) if reordered.contains_key(&bytes) => contents.compared += 1,
            Some((_, first)) if expected.iter().any(|other| other != first) => {
                contents.unsteady += 1
            }
            Some((hash, &expected)) => {
                contents.compared += 1;
                if hash != expected {
                    contents.different += 1;
                    contents.first.get_or_insert_with(|| describe(run, number, found));
                }
            }
        }
    }
    contents
}

fn describe(run: &Run, number: usize, found: &Found) -> Transfer {
    let process = &run.trace.processes()[found.process];
    let place = (found.checksum.submitted_by.at, found.checksum.sequence);
    let mut last_launches = BTreeMap::new();
    let Ok(()) = process.for_each_device_command(|other| {
        let (name, category) = process.label(other.command.label);
        let own = (other.command.submitted_by.at, other.command.sequence);
        if category.is_kernel() && own < place {
            let last = last_launches.entry(name).or_insert(own);
            *last = own.max(*last);
        }
        Ok::<_, Infallible>(())
    });
    let mut kernels = Vec::from_iter(last_launches);
    kernels.sort_by_key(|&(_, last)| last);
    kernels.drain(..kernels.len().saturating_sub(MAX_KERNELS));
    Transfer {
        number,
        name: process.label(found.checksum.label).0.to_owned(),
        bytes: found.checksum.bytes,
        at_ns: found.at.since(Time(0)),
        kernels_before: kernels.into_iter().map(|(name, _)| name.to_owned()).collect(),
    }
}
