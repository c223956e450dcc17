//! Compares the checksums of what the device handed back to the host.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;

use itertools::Itertools;
use serde::Serialize;
use xputrace_format::Checksum;

use super::side::{Run, Sides};
use crate::model::Time;

const MAX_KERNELS: usize = 5;

#[derive(Default, Serialize)]
pub struct Contents {
    /// Whether each side was recorded with them.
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
    /// Among the transfers to the host of its rank in the new run, from 1.
    pub number: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    pub name: String,
    pub bytes: u64,
    pub at_ns: u64,
    /// The last different ones that were submitted before it, latest last.
    pub kernels_before: Vec<String>,
}

struct Found {
    at: Time,
    process: usize,
    rank: Option<u32>,
    checksum: Checksum,
}

/// A rank and a size.
type Kind = (Option<u32>, u64);
type Hashes = BTreeMap<Kind, Vec<Option<u64>>>;

impl Found {
    fn kind(&self) -> Kind {
        (self.rank, self.checksum.bytes)
    }
}

/// `None` if neither side has checksums.
pub fn compare(sides: &Sides) -> Option<Contents> {
    let [old, new] = sides.each_ref().map(|side| Vec::from_iter(side.runs.iter().map(transfers)));
    let recorded = [(&sides[0], &old), (&sides[1], &new)].map(|(side, runs)| {
        let was_asked = side.processes().any(|it| it.definitions().selection.has_checksums);
        was_asked || runs.iter().any(|run| !run.is_empty())
    });
    let old = Vec::from_iter(old.iter().filter(|run| !run.is_empty()).map(|run| by_kind(run)));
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
            rank: run.rank(index),
            checksum,
        }));
    }
    found.sort_by_key(|found| (found.at, found.checksum.sequence));
    found
}

/// The nth transfer of a size is matched with the nth of that size, which no other kind upsets.
fn by_kind(transfers: &[Found]) -> Hashes {
    let mut hashes = Hashes::new();
    for found in transfers {
        hashes.entry(found.kind()).or_default().push(found.checksum.hash);
    }
    hashes
}

/// Each hash that `model` has too goes to its place there. The others fill the gaps in their order.
fn aligned(hashes: &[Option<u64>], model: &[Option<u64>]) -> Vec<Option<u64>> {
    let take = |counts: &mut HashMap<u64, usize>, hash: &u64| {
        counts.get_mut(hash).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    };
    let mut spare = hashes.iter().flatten().copied().counts();
    let placed = Vec::from_iter(model.iter().map(|hash| hash.filter(|it| take(&mut spare, it))));
    let mut rest = hashes.iter().filter(|hash| hash.is_none_or(|it| take(&mut spare, &it)));
    let mut aligned = Vec::from_iter(placed.into_iter().map(|hash| hash.or_else(|| *rest.next()?)));
    aligned.extend(rest);
    aligned
}

/// Where a rank has several threads or processes, they may fetch the same results in another order.
fn in_order_of(new: &[Found], old: &[Hashes]) -> Vec<Hashes> {
    let fetcher = |found: &Found| (found.rank, found.process, found.checksum.submitted_by.thread);
    let fetchers = new.iter().map(fetcher).unique().counts_by(|(rank, ..)| rank);
    let mut old = old.to_vec();
    for (kind, mut model) in by_kind(new).into_iter().filter(|((rank, _), _)| fetchers[rank] > 1) {
        for (number, hashes) in old.iter_mut().filter_map(|run| run.get_mut(&kind)).enumerate() {
            *hashes = aligned(hashes, &model);
            // The old runs must also line up where the new one is wrong.
            if number == 0 {
                model.clone_from(hashes);
            }
        }
    }
    old
}

fn compare_run(old: &[Hashes], run: &Run, new: &[Found]) -> Contents {
    let old = in_order_of(new, old);
    let (mut contents, mut seen) = (Contents::default(), BTreeMap::<_, usize>::new());
    for (index, found) in new.iter().enumerate() {
        let kind = found.kind();
        let nth = *seen.entry(kind).and_modify(|nth| *nth += 1).or_default();
        let expected = Vec::from_iter(old.iter().filter_map(|old| *old.get(&kind)?.get(nth)?));
        match found.checksum.hash.zip(expected.first()) {
            None => contents.unchecked += 1,
            Some((_, first)) if expected.iter().any(|other| other != first) => {
                contents.unsteady += 1
            }
            Some((hash, &expected)) => {
                contents.compared += 1;
                if hash != expected {
                    contents.different += 1;
                    let of_rank = new[..=index].iter().filter(|other| other.rank == found.rank);
                    contents.first.get_or_insert_with(|| describe(run, of_rank.count(), found));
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
        rank: found.rank,
        name: process.label(found.checksum.label).0.to_owned(),
        bytes: found.checksum.bytes,
        at_ns: found.at.since(Time(0)),
        kernels_before: kernels.into_iter().map(|(name, _)| name.to_owned()).collect(),
    }
}
