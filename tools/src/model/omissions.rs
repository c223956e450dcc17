//! What a recording left out on purpose, from which no conclusion may be drawn.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use xputrace_format::settings::{Globs, nearest};

use super::{Process, Time, Trace};
use crate::text::{counted, duration, grouped, shell_word};

#[derive(Clone, Copy, Default)]
pub struct Omits {
    /// Stretches of the run were paused or discarded. That implies the rest.
    pub time: bool,
    pub calls: bool,
    pub commands: bool,
    /// Commands are left out, or only counted.
    pub device_times: bool,
}

impl Omits {
    pub fn of<'p>(processes: impl IntoIterator<Item = &'p Process>) -> Self {
        let mut omits = Self::default();
        for definitions in processes.into_iter().map(Process::definitions) {
            let selection = &definitions.selection;
            omits.time |= !definitions.pauses.is_empty() || definitions.discarded_until().is_some();
            omits.calls |= omits.time || selection.filters_calls();
            omits.commands |= omits.time || selection.filters_commands();
            omits.device_times |= omits.commands || selection.timed_one_in.is_some();
        }
        omits
    }

    pub fn anything(self) -> bool {
        self.calls || self.device_times
    }
}

impl Process {
    pub fn omits(&self) -> Omits {
        Omits::of([self])
    }

    pub fn omissions(&self) -> Vec<String> {
        Wording(std::slice::from_ref(self)).sentences()
    }

    /// The flight recorder has discarded what came before.
    pub fn kept_since(&self) -> Option<Time> {
        self.definitions().discarded_until().map(|ticks| self.time(ticks))
    }

    /// The start and end of each pause. The last has no end if it lasts as long as the trace.
    pub fn pauses(&self) -> Vec<(Time, Option<Time>)> {
        let (since, mut pauses) = (self.definitions().discarded_until(), Vec::new());
        for (&at, &is_paused) in self.definitions().pauses.range(since.unwrap_or_default()..) {
            match (pauses.last_mut(), is_paused) {
                (Some((_, end @ None)), false) => *end = Some(self.time(at)),
                (None | Some((_, Some(_))), true) => pauses.push((self.time(at), None)),
                _ => {}
            }
        }
        pauses
    }

    /// A sentence for each setting that leaves something out.
    pub fn selection_notes(&self) -> impl Iterator<Item = String> {
        let selection = &self.definitions().selection;
        let spell = |(option, values): (_, &Vec<String>)| {
            format!("--{option} {}", shell_word(&values.join(",")))
        };
        let filters = (!selection.filters.is_empty())
            .then(|| format!("Filtered by {}", selection.filters.iter().map(spell).join(" ")));
        let timing = selection.timed_one_in.map(|count| match count {
            0 => "Device commands were counted, and not timed".into(),
            _ => format!(
                "Sampled: one in {} of each device command was timed",
                grouped(count.into())
            ),
        });
        filters.into_iter().chain(timing)
    }
}

impl Trace {
    pub fn omits(&self) -> Omits {
        Omits::of(self.processes())
    }

    /// Sentences that every command must show.
    pub fn omissions(&self) -> Vec<String> {
        self.has_told_omissions.store(true, Relaxed);
        Wording(self.processes()).sentences()
    }

    /// Nothing if the command has asked for them itself.
    pub fn untold_omissions(&self) -> Vec<String> {
        if self.has_told_omissions.load(Relaxed) { Vec::new() } else { self.omissions() }
    }
}

struct Wording<'t>(&'t [Process]);

impl Wording<'_> {
    fn sentences(&self) -> Vec<String> {
        let notes = self.0.iter().flat_map(Process::selection_notes).unique();
        let stretches = [self.paused(), self.discarded(), self.unlisted()].into_iter().flatten();
        stretches.chain(notes).chain(self.idle_kernel_filters()).collect()
    }

    fn share(&self, count: usize) -> String {
        match self.0.len() {
            1 => String::new(),
            all => format!(
                " in {} of {} processes, at most",
                grouped(count as u64),
                grouped(all as u64)
            ),
        }
    }

    fn paused(&self) -> Option<String> {
        let total = |process: &Process| {
            let pauses = process.pauses();
            let last = process.span().map(|(_, last)| last).max(process.last_known());
            let length = |&(start, end): &(Time, Option<Time>)| {
                end.or(last).map_or(0, |end| end.since(start))
            };
            let nanos = pauses.iter().map(length).fold(0, u64::saturating_add);
            Some((nanos, pauses.len() as u64, pauses.last()?.1.is_none()))
        };
        let totals = Vec::from_iter(self.0.iter().filter_map(total));
        let &(nanos, count, is_open) = totals.iter().max()?;
        Some(format!(
            "Paused{} {}, for {}{}",
            self.share(totals.len()),
            counted(count, "time"),
            duration(nanos),
            if is_open { " and up to the end" } else { "" },
        ))
    }

    fn discarded(&self) -> Option<String> {
        let ends = Vec::from_iter(self.0.iter().filter_map(Process::kept_since));
        let (share, nanos) = (self.share(ends.len()), ends.iter().max()?.since(Time(0)));
        Some(format!("The flight recorder discarded{share} the first {}", duration(nanos)))
    }

    fn unlisted(&self) -> Option<String> {
        let cut = self.0.iter().filter(|process| process.kept_since().is_some());
        let latest = cut.filter_map(|process| process.definitions().segments.values().next_back());
        let count = latest.map(|segment| segment.unlisted as u64).fold(0, u64::saturating_add);
        (count > 0).then(|| format!("Up to {} may be missing", counted(count, "pending command")))
    }

    /// Only now can a mistyped kernel be told from one that was yet to be made.
    fn idle_kernel_filters(&self) -> Vec<String> {
        let filters = self.0.iter().flat_map(|it| &it.definitions().selection.filters);
        let globs = filters.filter(|(option, _)| option.ends_with("kernel")).flat_map(|it| it.1);
        let labels = self.0.iter().flat_map(|it| it.definitions().labels.values());
        let kernels = labels.filter(|it| it.category.is_kernel());
        let check = |glob: &String| {
            let (globs, names) = (Globs::of([glob]), kernels.clone().map(|label| &*label.name));
            names.clone().all(|name| !globs.matches_kernel(name)).then(|| {
                let nearest = nearest(glob, BTreeSet::from_iter(names));
                let hint = nearest.map(|name| format!("; the nearest is {name}"));
                format!("No kernel matches {glob}{}", hint.unwrap_or_default())
            })
        };
        globs.unique().filter_map(check).collect()
    }
}
