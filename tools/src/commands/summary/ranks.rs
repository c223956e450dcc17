//! How evenly a job's ranks shared the work, and how well its hosts' clocks agree.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use rangemap::RangeInclusiveSet;
use serde::Serialize;

use super::tables::{Row, write_table};
use crate::model::profile::Profile;
use crate::model::{Clocks, Omits, Time, Trace};
use crate::text::{Escaped, counted, duration, grouped};

const MAX_LAUNCHES: usize = 4;
const MAX_MISSING_RANGES: usize = 8;

#[derive(Default, Serialize)]
pub struct Cluster<'t> {
    /// A script that is recorded as a whole can have several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    launches: Vec<Launch<'t>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    clocks: Option<Clocks<'t>>,
}

#[derive(Serialize)]
struct Launch<'t> {
    launch: &'t str,
    size: Option<u32>,
    /// The first and last of each stretch of ranks that have no file.
    missing: Vec<[u32; 2]>,
    /// Of two ranks or more.
    imbalance: Vec<Spread<'t>>,
    /// The one of `imbalance` whose maximum is the most time above its mean.
    slowest: Option<Spread<'t>>,
    ranks: Vec<RankRow<'t>>,
}

/// With its children.
#[derive(Default, Serialize)]
struct RankRow<'t> {
    rank: u32,
    host: &'t str,
    calls: u64,
    call_ns: Option<u64>,
    device_commands: u64,
    device_ns: u64,
    span_ns: Option<u64>,
    #[serde(skip)]
    span: Option<(Time, Time)>,
}

#[derive(Clone, Copy, Serialize)]
struct Spread<'t> {
    /// A field of [`RankRow`].
    measure: &'static str,
    #[serde(skip)]
    title: &'static str,
    min_ns: u64,
    mean_ns: u64,
    max_ns: u64,
    /// By what share of the mean the maximum exceeds it.
    imbalance: f64,
    /// That has the maximum.
    rank: u32,
    host: &'t str,
}

impl<'t> Cluster<'t> {
    pub fn of(trace: &'t Trace, profile: &Profile) -> Self {
        let mut launches = BTreeMap::<_, BTreeMap<_, RankRow>>::new();
        for (process, totals) in trace.processes().iter().zip(&profile.processes) {
            let facts = &process.definitions().process;
            let Some(rank) = &facts.rank else { continue };
            let ranks = launches.entry((&rank.launch, rank.size)).or_default();
            let row = ranks.entry(rank.number).or_default();
            (row.rank, row.host) = (rank.number, &facts.host);
            row.calls = row.calls.saturating_add(totals.calls);
            if process.has_times() {
                row.call_ns = Some(row.call_ns.unwrap_or(0).saturating_add(totals.call_nanos));
            }
            row.device_commands += totals.commands.count;
            row.device_ns = row.device_ns.saturating_add(totals.commands.total);
            let spans = row.span.into_iter().chain(process.span());
            row.span = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            row.span_ns = row.span.map(|(first, last)| last.since(first));
        }
        let launches = launches.into_iter().map(|((launch, size), ranks)| {
            Launch::new(launch, size, ranks.into_values().collect(), trace.omits())
        });
        Self { launches: launches.collect(), clocks: trace.clocks() }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.launches.iter().take(MAX_LAUNCHES).try_for_each(|launch| launch.write(out))?;
        if let more @ 1.. = self.launches.len().saturating_sub(MAX_LAUNCHES) {
            writeln!(out, "\nand {more} more launches, which --json lists")?;
        }
        let Some(clocks) = &self.clocks else { return Ok(()) };
        let hosts = grouped(clocks.hosts.len() as u64);
        let error = clocks.uncertainty_ns.map_or("an unknown amount".into(), |nanos| {
            format!("up to {}, by their kernels' account", duration(nanos))
        });
        writeln!(
            out,
            "\nClocks: the {hosts} hosts are aligned by their calendars, which differ by {error}"
        )
    }
}

impl<'t> Launch<'t> {
    fn new(launch: &'t str, size: Option<u32>, ranks: Vec<RankRow<'t>>, omits: Omits) -> Self {
        let present = RangeInclusiveSet::from_iter(ranks.iter().map(|row| row.rank..=row.rank));
        let highest = ranks.last().map_or(0, |row| row.rank);
        let all = 0..=size.map_or(highest, |size| size.saturating_sub(1));
        let missing = present.gaps(&all).map(|gap| [*gap.start(), *gap.end()]).collect();
        let spreads = [
            Spread::of(&ranks, "span_ns", "time from first to last call", |row| row.span_ns),
            Spread::of(&ranks, "call_ns", "time in calls", |row| row.call_ns),
            Spread::of(&ranks, "device_ns", "device time", |row| Some(row.device_ns)),
        ];
        let partial = [omits.calls, omits.calls, omits.device_times];
        let whole = spreads.into_iter().zip(partial).filter(|(_, is_partial)| !is_partial);
        let imbalance = Vec::from_iter(whole.filter_map(|(spread, _)| spread));
        let excess = |spread: &Spread| spread.max_ns - spread.mean_ns;
        let slowest = imbalance.iter().copied().max_by_key(excess).filter(|it| excess(it) > 0);
        Self { launch, size, missing, imbalance, slowest, ranks }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let hosts = BTreeSet::from_iter(self.ranks.iter().map(|row| row.host)).len();
        let (ranks, hosts) =
            (counted(self.ranks.len() as u64, "rank"), counted(hosts as u64, "host"));
        writeln!(out, "\nLaunch {}: {ranks} on {hosts}", Escaped(self.launch))?;
        if !self.missing.is_empty() {
            let shown = self.missing.iter().take(MAX_MISSING_RANGES).map(|[first, last]| {
                if first == last { first.to_string() } else { format!("{first}-{last}") }
            });
            let more = (self.missing.len() > MAX_MISSING_RANGES).then(|| "...".into());
            let ranks = Vec::from_iter(shown.chain(more)).join(", ");
            writeln!(
                out,
                "Missing ranks: {ranks}. They made no traced call, or their files are elsewhere."
            )?;
        }
        let percent = |spread: &Spread| format!("{:.1}%", 100.0 * spread.imbalance);
        let rows = self.imbalance.iter().map(|spread| {
            let [min, mean, max] = [spread.min_ns, spread.mean_ns, spread.max_ns].map(duration);
            Row {
                name: spread.title.into(),
                cells: [min, mean, max, percent(spread), spread.rank.to_string()],
            }
        });
        let headings = ["Min", "Mean", "Max", "Imbalance", "Max in rank"];
        write_table(out, "For each rank", headings, rows.collect())?;
        self.slowest.map_or(Ok(()), |spread @ Spread { rank, host, title, .. }| {
            let (host, above) = (Escaped(host), percent(&spread));
            writeln!(
                out,
                "\nSlowest: rank {rank} on {host}, whose {title} is {above} above the mean"
            )
        })
    }
}

impl<'t> Spread<'t> {
    fn of(
        ranks: &[RankRow<'t>],
        measure: &'static str,
        title: &'static str,
        nanos: impl Fn(&RankRow) -> Option<u64>,
    ) -> Option<Self> {
        let known = Vec::from_iter(ranks.iter().filter_map(|row| Some((nanos(row)?, row))));
        let &(max_ns, &RankRow { rank, host, .. }) = known.iter().rev().max_by_key(|it| it.0)?;
        let min_ns = known.iter().map(|it| it.0).min()?;
        let (sum, count) = (known.iter().map(|it| u128::from(it.0)).sum::<u128>(), known.len());
        let mean_ns = (sum / count as u128) as u64;
        let imbalance = max_ns as f64 * count as f64 / sum as f64 - 1.0;
        let spread = Self { measure, title, min_ns, mean_ns, max_ns, imbalance, rank, host };
        (count > 1 && sum > 0).then_some(spread)
    }
}
